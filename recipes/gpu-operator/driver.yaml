# The NVIDIADriver of a linked chart. It reads the chart's own value keys.
apiVersion: nvidia.com/v1alpha1
kind: NVIDIADriver
metadata:
  name: default
spec:
  repository: {{values.driver.repository}}
  image: {{values.driver.image}}
  version: "{{values.driver.version}}"
  driverType: {{values.driver.nvidiaDriverCRD.driverType}}
  kernelModuleType: {{values.driver.kernelModuleType}}
  usePrecompiled: {{values.driver.usePrecompiled}}
  rdma:
    enabled: {{values.driver.rdma.enabled}}
    useHostMofed: {{values.driver.rdma.useHostMofed}}
  manager: {{optional values.driver.manager}}
  imagePullSecrets: {{optional values.driver.imagePullSecrets}}
  args: {{optional values.driver.args}}
  env: {{optional values.driver.env}}
  secretEnv: {{optional values.driver.secretEnv}}
  resources: {{optional values.driver.resources}}
  startupProbe: {{optional values.driver.startupProbe}}
  readinessProbe: {{optional values.driver.readinessProbe}}
  livenessProbe: {{optional values.driver.livenessProbe}}
  labels: {{optional values.daemonsets.labels}}
  annotations: {{optional values.daemonsets.annotations}}
  tolerations: {{optional values.daemonsets.tolerations}}
  {{#if values.driver.repoConfig.configMapName}}
  repoConfig:
    name: {{values.driver.repoConfig.configMapName}}
  {{/if}}
  {{#if values.driver.certConfig.name}}
  certConfig:
    name: {{values.driver.certConfig.name}}
  {{/if}}
  {{#if values.driver.kernelModuleConfig.name}}
  kernelModuleConfig:
    name: {{values.driver.kernelModuleConfig.name}}
  {{/if}}
  {{#if values.driver.virtualTopology.config}}
  virtualTopologyConfig:
    name: {{values.driver.virtualTopology.config}}
  {{/if}}
  {{#if (or values.driver.licensingConfig.secretName values.driver.licensingConfig.configMapName)}}
  licensingConfig:
    nlsEnabled: {{values.driver.licensingConfig.nlsEnabled}}
    secretName: {{optional values.driver.licensingConfig.secretName}}
    {{#unless values.driver.licensingConfig.secretName}}
    name: {{values.driver.licensingConfig.configMapName}}
    {{/unless}}
  {{/if}}
  gdrcopy:
    enabled: {{values.gdrcopy.enabled}}
    repository: {{optional values.gdrcopy.repository}}
    image: {{optional values.gdrcopy.image}}
    version: "{{optional values.gdrcopy.version}}"
    imagePullPolicy: {{optional values.gdrcopy.imagePullPolicy}}
    imagePullSecrets: {{optional values.gdrcopy.imagePullSecrets}}
    args: {{optional values.gdrcopy.args}}
    env: {{optional values.gdrcopy.env}}
  {{#if values.gds.enabled}}
  gds:
    enabled: true
    repository: {{optional values.gds.repository}}
    image: {{optional values.gds.image}}
    version: "{{optional values.gds.version}}"
    imagePullPolicy: {{optional values.gds.imagePullPolicy}}
    imagePullSecrets: {{optional values.gds.imagePullSecrets}}
    args: {{optional values.gds.args}}
    env: {{optional values.gds.env}}
  {{/if}}
  {{#if (satisfies chart.version ">= 26.7")}}
  default: true
  {{#if values.driver.hostNetwork}}
  hostNetwork: true
  {{/if}}
  upgradePolicy:
    autoUpgrade: {{values.driver.upgradePolicy.autoUpgrade}}
    maxParallelUpgrades: {{values.driver.upgradePolicy.maxParallelUpgrades}}
    maxUnavailable: {{values.driver.upgradePolicy.maxUnavailable}}
    waitForCompletion:
      timeoutSeconds: {{values.driver.upgradePolicy.waitForCompletion.timeoutSeconds}}
      podSelector: {{optional values.driver.upgradePolicy.waitForCompletion.podSelector}}
    podDeletion: {{values.driver.upgradePolicy.gpuPodDeletion}}
    drain:
      enable: {{values.driver.upgradePolicy.drain.enable}}
      force: {{values.driver.upgradePolicy.drain.force}}
      deleteEmptyDir: {{values.driver.upgradePolicy.drain.deleteEmptyDir}}
      timeoutSeconds: {{values.driver.upgradePolicy.drain.timeoutSeconds}}
      podSelector: {{optional values.driver.upgradePolicy.drain.podSelector}}
  {{else}}
  nodeSelector: {{optional values.driver.nvidiaDriverCRD.nodeSelector}}
  {{/if}}

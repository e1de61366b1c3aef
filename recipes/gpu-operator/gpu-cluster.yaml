# The GPUCluster of a linked chart. It reads the chart's own value keys.
apiVersion: nvidia.com/v1alpha1
kind: GPUCluster
metadata:
  name: gpu-cluster
spec:
  daemonsets: {{values.daemonsets}}
  hostPaths:
    driverInstallDir: {{optional values.hostPaths.driverInstallDir}}
    kubeletRootDir: {{optional values.hostPaths.kubeletRootDir}}
  draDriver:
    repository: {{optional values.draDriver.repository}}
    image: {{optional values.draDriver.image}}
    version: "{{optional values.draDriver.version}}"
    imagePullPolicy: {{optional values.draDriver.imagePullPolicy}}
    imagePullSecrets: {{optional values.draDriver.imagePullSecrets}}
    featureGates: {{optional values.draDriver.featureGates}}
    {{#if values.draDriver.gpus.kubeletPlugin}}
    gpus:
      kubeletPlugin: {{values.draDriver.gpus.kubeletPlugin}}
    {{/if}}
    computeDomains:
      enabled: {{values.draDriver.computeDomains.enabled}}
      controller: {{optional values.draDriver.computeDomains.controller}}
      kubeletPlugin: {{optional values.draDriver.computeDomains.kubeletPlugin}}
  dcgm:
    enabled: {{values.dcgm.enabled}}
    repository: {{optional values.dcgm.repository}}
    image: {{optional values.dcgm.image}}
    version: "{{optional values.dcgm.version}}"
    imagePullPolicy: {{optional values.dcgm.imagePullPolicy}}
    imagePullSecrets: {{optional values.dcgm.imagePullSecrets}}
    args: {{optional values.dcgm.args}}
    env: {{optional values.dcgm.env}}
    resources: {{optional values.dcgm.resources}}
    {{#if values.dcgm.hostNetwork}}
    hostNetwork: true
    {{/if}}
  dcgmExporter:
    enabled: {{values.dcgmExporter.enabled}}
    repository: {{optional values.dcgmExporter.repository}}
    image: {{optional values.dcgmExporter.image}}
    version: "{{optional values.dcgmExporter.version}}"
    imagePullPolicy: {{optional values.dcgmExporter.imagePullPolicy}}
    imagePullSecrets: {{optional values.dcgmExporter.imagePullSecrets}}
    args: {{optional values.dcgmExporter.args}}
    env: {{optional values.dcgmExporter.env}}
    resources: {{optional values.dcgmExporter.resources}}
    {{#if values.dcgmExporter.hostNetwork}}
    hostNetwork: true
    {{/if}}
    {{#if values.dcgmExporter.hostPID}}
    hostPID: true
    {{/if}}
    annotations: {{optional values.dcgmExporter.annotations}}
    service: {{optional values.dcgmExporter.service}}
    serviceMonitor: {{optional values.dcgmExporter.serviceMonitor}}
    hpcJobMapping: {{optional values.dcgmExporter.hpcJobMapping}}
    {{#if values.dcgmExporter.enablePodLabels}}
    enablePodLabels: true
    {{/if}}
    {{#if values.dcgmExporter.enablePodUID}}
    enablePodUID: true
    {{/if}}
    podLabelAllowlistRegex: {{optional values.dcgmExporter.podLabelAllowlistRegex}}
    {{#if values.dcgmExporter.config.name}}
    config:
      name: {{values.dcgmExporter.config.name}}
    {{/if}}

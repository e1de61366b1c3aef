kind: Component
name: gpu-operator
description: NVIDIA's driver and GPU allocation, by device plugin or by DRA
namespace: gpu-operator
namespaceLabels:
  # The driver and its helpers run privileged.
  pod-security.kubernetes.io/enforce: privileged
chart: {repository: https://helm.ngc.nvidia.com/nvidia, name: gpu-operator, version: v26.7.0}
# The standalone DRA driver ships them too, and a linked chart's copy cannot be left out.
owns: [CustomResourceDefinition/computedomain*]
values:
  driver:
    # An NVIDIADriver of its own keeps the driver loaded through a change of GPU mode.
    nvidiaDriverCRD: {enabled: true}
---
kind: Chart
name: gpu-operator
byVersion:
  - {versions: "26.7", supports: ">= 1.33, <= 1.36"}
  - versions: "25.10"
    supports: ">= 1.30, <= 1.35"
    source: {repository: &git https://github.com/NVIDIA/gpu-operator, tag: vVERSION, path: &path deployments/gpu-operator, submodules: broken}
kinds:
  nvidia.com/GPUCluster:
    finalizer: gpucluster.nvidia.com/dra-resourceclaim
    ready: {field: state, equals: [ready]}
  nvidia.com/ClusterPolicy:
    ready: {field: state, equals: [ready]}
  nvidia.com/NVIDIADriver:
    ready: {field: state, equals: [ready]}
  resource.nvidia.com/ComputeDomain:
    finalizer: resource.nvidia.com/computeDomain
exclusive:
  - [nvidia.com/GPUCluster, nvidia.com/ClusterPolicy]
againstSwitching: NVIDIA supports a GPUCluster only as a new installation, and no switch on a running cluster
disruptive:
  - what: the GPU driver
    effect: GPU pods are evicted node by node, and the operator's resources are not ready until the last node is done
    sections:
      - {kind: nvidia.com/NVIDIADriver, path: spec, except: [upgradePolicy]}
      - {kind: nvidia.com/ClusterPolicy, path: spec.driver, except: [upgradePolicy], unless: spec.driver.useNvidiaDriverCRD}
      - {path: driver, except: [upgradePolicy], unless: driver.nvidiaDriverCRD.enabled}
      - {kind: ConfigMap, path: data, containing: NVreg_}
  - what: the container toolkit
    effect: the container runtime is reconfigured and restarted on every GPU node, and running jobs can lose their GPUs
    sections:
      - {kind: nvidia.com/ClusterPolicy, path: spec.toolkit}
      - {path: toolkit}
  - what: the MIG layout
    effect: GPUs are partitioned anew or offered under other names, which stops or strands the jobs on them
    sections:
      - {kind: nvidia.com/ClusterPolicy, path: spec.mig}
      - {kind: nvidia.com/ClusterPolicy, path: spec.migManager.config.default}
      - {kind: nvidia.com/ClusterPolicy, path: spec.migManager.config.name}
      - {path: mig}
      - {path: migManager.config}
      - {kind: ConfigMap, path: data, containing: "mig-configs:"}
hooks:
  Job/*upgrade-crd: {action: drop, because: the CRD stage updates the CRDs}
  Job/*cleanup-gpucluster: {action: drop, because: a removal prunes the GPUCluster before its operator}
scheduling:
  system:
    nodeSelector: [operator.nodeSelector, node-feature-discovery.master.nodeSelector, node-feature-discovery.gc.nodeSelector]
    tolerations: [operator.tolerations, node-feature-discovery.master.tolerations, node-feature-discovery.gc.tolerations]
  gpu:
    # The operator places its agents by the labels that node discovery sets, so it takes no selector.
    tolerations: [daemonsets.tolerations, node-feature-discovery.worker.tolerations]
    keeps:
      daemonsets.tolerations: [&gpu {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
      node-feature-discovery.worker.tolerations: [*gpu, {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}]
images:
  variables: ["*_IMAGE"]
  resources:
    nvidia.com/GPUCluster: &parts ["repository/image:version", image]
    nvidia.com/NVIDIADriver: *parts
    # Kata's runtime classes name their artifacts by `url`.
    nvidia.com/ClusterPolicy: ["repository/image:version", image, url]
  suffixes:
    - {kind: nvidia.com/NVIDIADriver, when: spec.usePrecompiled, tags: [spec.version], suffix: -<kernel>-<os>}
    - {kind: nvidia.com/NVIDIADriver, tags: [spec.version, spec.gds.version, spec.gdrcopy.version], suffix: -<os>}
    - {kind: nvidia.com/ClusterPolicy, when: spec.driver.usePrecompiled, tags: [spec.driver.version], suffix: -<kernel>-<os>}
    - kind: nvidia.com/ClusterPolicy
      tags: [spec.driver.version, spec.gds.version, spec.gdrcopy.version, spec.vgpuManager.version]
      suffix: -<os>
linked:
  source: {repository: *git, tag: vVERSION, path: *path, submodules: elsewhere}
  pins:
    operator.upgradeCRD: false
    operator.cleanupCRD: false
    node-feature-discovery.postDeleteCleanup: false
  tolerated:
    Job/gpu-operator-cleanup-gpucluster: it has no switch, and deletes a GPUCluster that an earlier step of the removal has already deleted
  replaces:
    - switch: gpuCluster.deployCR
      versions: ">= 26.7"
      manifest: gpu-cluster.yaml
      covers: [draDriver, dcgm, dcgmExporter, hostPaths]
      passes: [dcgmExporter.config]
    - switch: driver.nvidiaDriverCRD.deployDefaultCR
      when: [driver.enabled, driver.nvidiaDriverCRD.enabled]
      manifest: driver.yaml
      covers: [driver, gds, gdrcopy]

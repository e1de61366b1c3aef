kind: Component
name: nvidia-dra-driver-gpu
description: ComputeDomains for NVLink between nodes, beside the device plugin
namespace: nvidia-dra-driver
namespaceLabels:
  # The kubelet plugin runs privileged.
  pod-security.kubernetes.io/enforce: privileged
chart: {repository: oci://registry.k8s.io/dra-driver-nvidia/charts, name: dra-driver-nvidia-gpu, version: 0.4.1}
# gpu-operator ships the same CRDs, and only a rendered copy can be left out.
charts: rendered
dependsOn: [gpu-operator]
# Before Kubernetes 1.34, the cluster must list its beta of `resource.k8s.io` under `provides`.
requires:
  kubernetes: ">= 1.32"
  because: earlier versions have no Dynamic Resource Allocation that it can use
values:
  # Where gpu-operator puts the driver.
  nvidiaDriverRoot: /run/nvidia/driver
  # The device plugin hands out the GPUs; `gpuMode: dra` is the way to change that.
  resources:
    gpus: {enabled: false}
  # The chart asks for a control-plane node, which managed clusters do not have.
  controller: {affinity: null}
  kubeletPlugin:
    tolerations:
      - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
byVersion:
  # The version numbers started again when the chart was renamed.
  - {versions: ">= 25", chart: {repository: https://helm.ngc.nvidia.com/nvidia, name: nvidia-dra-driver-gpu}}
  # The objects keep their names and selectors across that.
  - {versions: "< 25", values: {nameOverride: nvidia-dra-driver-gpu}}
  # The operator restarts the plugin around a change of driver or MIG layout. Earlier ones do not set this label.
  - of: gpu-operator
    versions: ">= 26.7"
    values:
      kubeletPlugin:
        nodeSelector: {nvidia.com/gpu.deploy.client: "true"}
---
kind: Chart
name: nvidia-dra-driver-gpu
otherNames: [dra-driver-nvidia-gpu]
byVersion:
  - versions: "< 25"
    source: {repository: https://github.com/kubernetes-sigs/dra-driver-nvidia-gpu, tag: vVERSION, path: deployments/helm/dra-driver-nvidia-gpu}
kinds:
  # Its readiness follows the workloads that use it, so nothing waits for it.
  resource.nvidia.com/ComputeDomain: {finalizer: resource.nvidia.com/computeDomain}
scheduling:
  system:
    nodeSelector: [controller.nodeSelector, webhook.nodeSelector]
    tolerations: [controller.tolerations, webhook.tolerations]
  gpu:
    nodeSelector: [kubeletPlugin.nodeSelector]
    tolerations: [kubeletPlugin.tolerations]
images:
  variables: [IMAGE_NAME]
linked:
  source: {repository: https://github.com/NVIDIA/k8s-dra-driver-gpu, tag: vVERSION, path: deployments/helm/nvidia-dra-driver-gpu}

kind: Component
name: topograph
description: Labels GPU nodes with their network topology; it needs access to the cloud's API, or `provider.name`
namespace: topograph
chart: {repository: https://NVIDIA.github.io/topograph, name: topograph, version: 1.0.0}
values:
  # The chart's default provider is for tests, and reports a topology that does not exist.
  # For an empty name, Helm's error lists the providers.
  provider: {name: ""}
  nodeObserver:
    topograph:
      trigger: {nodeSelector: &gpu {nvidia.com/gpu.present: "true"}}
  nodeDataBroker:
    nodeSelector: *gpu
    tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
---
kind: Chart
name: topograph
scheduling:
  system:
    nodeSelector: [nodeSelector, nodeObserver.nodeSelector]
    tolerations: [tolerations, nodeObserver.tolerations]
  gpu:
    tolerations: [nodeDataBroker.tolerations]

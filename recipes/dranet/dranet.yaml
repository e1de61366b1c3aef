kind: Component
name: dranet
description: Network cards for pods through DRA; the container runtime must have NRI enabled
namespace: kube-system
chart: {repository: oci://registry.k8s.io/networking/charts, name: dranet, version: 1.4.0}
requires:
  kubernetes: ">= 1.34"
  because: it uses resource.k8s.io/v1
values:
  # The chart would tolerate every taint.
  tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
---
kind: Chart
name: dranet
scheduling:
  gpu:
    nodeSelector: [nodeSelector]
    tolerations: [tolerations]

kind: Component
name: k8s-ephemeral-storage-metrics
description: Metrics on the local disk space that pods use
namespace: monitoring
chart:
  repository: https://jmcgrath207.github.io/k8s-ephemeral-storage-metrics/chart
  name: k8s-ephemeral-storage-metrics
  version: 1.19.2
---
kind: Chart
name: k8s-ephemeral-storage-metrics
scheduling:
  # By default one pod asks the API server about every node.
  system:
    nodeSelector: [nodeSelector]
    tolerations: [tolerations]

kind: Component
name: aws-efa
# No overlay adds it: its pod crashes on a node that was launched without an adapter.
description: Elastic Fabric Adapters for pods, on EC2 nodes that were launched with them
namespace: kube-system
release: aws-efa-k8s-device-plugin
chart: {repository: https://aws.github.io/eks-charts, name: aws-efa-k8s-device-plugin, version: v0.5.30}
values:
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
---
kind: Chart
name: aws-efa-k8s-device-plugin
scheduling:
  gpu:
    nodeSelector: [nodeSelector]
    tolerations: [tolerations]

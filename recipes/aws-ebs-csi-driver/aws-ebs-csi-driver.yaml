kind: Component
name: aws-ebs-csi-driver
# No overlay adds it: the controller is not ready until it has an IAM role.
description: EBS volumes; its ServiceAccount ebs-csi-controller-sa needs an IAM role
namespace: kube-system
chart: {repository: https://kubernetes-sigs.github.io/aws-ebs-csi-driver, name: aws-ebs-csi-driver, version: 2.55.0}
values:
  # The chart's own lists hold tolerations without a key.
  controller:
    tolerations:
      - {key: CriticalAddonsOnly, operator: Exists}
  node:
    tolerateAllTaints: false
    tolerations:
      - {key: CriticalAddonsOnly, operator: Exists}
      - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
---
kind: Chart
name: aws-ebs-csi-driver
scheduling:
  system:
    nodeSelector: [controller.nodeSelector]
    tolerations: [controller.tolerations, node.tolerations]
  gpu:
    tolerations: [node.tolerations]
linked:
  pins:
    helmTester.enabled: false

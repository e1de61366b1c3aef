kind: Component
name: skyhook-operator
description: Applies packages of operating system settings to nodes
namespace: skyhook
namespaceLabels:
  # Packages run privileged, to change the host.
  pod-security.kubernetes.io/enforce: privileged
chart: {repository: https://helm.ngc.nvidia.com/nvidia/skyhook, name: skyhook-operator, version: v0.14.0}
requires:
  kubernetes: ">= 1.30"
  because: its chart allows no earlier version
---
kind: Chart
name: skyhook-operator
kinds:
  skyhook.nvidia.com/Skyhook:
    finalizer: skyhook.nvidia.com/skyhook
    ready: {field: status, equals: [complete]}
hooks:
  Job/*skyhook-cleanup: {action: drop, because: "it deletes every Skyhook in the cluster, whoever made it"}
scheduling:
  system:
    nodeSelector: [controllerManager.selectors]
    tolerations: [controllerManager.tolerations]
images:
  variables: ["*_IMAGE"]
  resources:
    skyhook.nvidia.com/Skyhook: ["image:version", agentImageOverride]
linked:
  pins:
    cleanup.enabled: false
  tolerated:
    Job/*webhook-cleanup: its only switch is that of the webhooks, and it deletes just those and their certificate

kind: Component
name: skyhook-operator
description: Applies packages of operating system settings to nodes
namespace: skyhook
namespaceLabels:
  # Packages run privileged, to change the host.
  pod-security.kubernetes.io/enforce: privileged
chart: {repository: https://helm.ngc.nvidia.com/nvidia/skyhook, name: skyhook-operator, version: v0.15.1}
---
kind: Chart
name: skyhook-operator
otherNames: [nodewright]
kinds:
  skyhook.nvidia.com/Skyhook:
    finalizer: skyhook.nvidia.com/skyhook
    ready: {field: status, equals: [complete]}
  # Its name in the renamed chart.
  nodewright.nvidia.com/NodeWright:
    finalizer: nodewright.nvidia.com/nodewright
    ready: {field: status, equals: [complete]}
disruptive:
  - what: node tuning
    effect: its packages run again on the nodes, and one with an interrupt drains them and may reboot them
    atInstall: true
    sections:
      - {kind: skyhook.nvidia.com/Skyhook, path: spec.packages}
      - {kind: skyhook.nvidia.com/Skyhook, path: spec.nodeSelectors}
      - {kind: nodewright.nvidia.com/NodeWright, path: spec.packages}
      - {kind: nodewright.nvidia.com/NodeWright, path: spec.nodeSelectors}
hooks:
  Job/*skyhook-cleanup: {action: drop, because: "it deletes every Skyhook in the cluster, whoever made it"}
scheduling:
  system:
    nodeSelector: [controllerManager.selectors]
    tolerations: [controllerManager.tolerations]
images:
  variables: ["*_IMAGE"]
  resources:
    skyhook.nvidia.com/Skyhook: &parts ["image:version", agentImageOverride]
    nodewright.nvidia.com/NodeWright: *parts
linked:
  pins:
    cleanup.enabled: false
  tolerated:
    Job/*webhook-cleanup: its only switch is that of the webhooks, and it deletes just those and their certificate

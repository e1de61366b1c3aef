kind: Component
name: node-feature-discovery
description: Labels nodes with their hardware, separately from the GPU Operator
namespace: node-feature-discovery
namespaceLabels:
  # The worker reads the host.
  pod-security.kubernetes.io/enforce: privileged
chart: {repository: oci://registry.k8s.io/nfd/charts, name: node-feature-discovery, version: 0.19.0}
conflictsWith:
  gpu-operator: "both would label the nodes, unless the criterion `nodeDiscovery: standalone` switches the operator's copy off"
values:
  worker:
    tolerations:
      - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
    config:
      sources:
        pci:
          # NVIDIA's operators look for network and display devices, labelled by vendor alone.
          deviceClassWhitelist: ["02", "03"]
          deviceLabelFields: [vendor]
---
kind: Chart
name: node-feature-discovery
kinds:
  nfd.k8s-sigs.io/NodeFeature: {}
  nfd.k8s-sigs.io/NodeFeatureGroup: {}
  nfd.k8s-sigs.io/NodeFeatureRule: {}
scheduling:
  system:
    nodeSelector: [master.nodeSelector, gc.nodeSelector]
    tolerations: [master.tolerations, gc.tolerations]
  gpu:
    # The worker is what finds the GPU nodes, so it takes no selector.
    tolerations: [worker.tolerations, topologyUpdater.tolerations]
linked:
  source: {repository: https://github.com/kubernetes-sigs/node-feature-discovery, tag: vVERSION, path: deployment/helm/node-feature-discovery}
  pins:
    postDeleteCleanup: false

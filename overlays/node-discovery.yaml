kind: Overlay
name: standalone-node-discovery
description: Runs node-feature-discovery in place of the GPU Operator's copy
match: {nodeDiscovery: standalone}
components:
  gpu-operator:
    ifPresent: true
    dependsOn: [node-feature-discovery]
    values:
      nfd: {enabled: false}
  # The component again, less its conflict with gpu-operator, which a layer cannot lift.
  node-feature-discovery:
    standalone: true
    namespaceLabels: {pod-security.kubernetes.io/enforce: privileged}
    chart: {repository: oci://registry.k8s.io/nfd/charts, name: node-feature-discovery, version: 0.19.0}
    values:
      worker:
        tolerations:
          - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
        config:
          sources:
            pci: {deviceClassWhitelist: ["02", "03"], deviceLabelFields: [vendor]}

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
  node-feature-discovery:
    conflictsWith: {gpu-operator: null}

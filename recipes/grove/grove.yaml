kind: Component
name: grove
description: PodCliqueSets, for inference with several roles; gang scheduling needs KAI or Volcano
namespace: grove
chart: {repository: oci://ghcr.io/ai-dynamo/grove, name: grove-charts, version: v0.1.0-alpha.11}
---
kind: Chart
name: grove-charts
kinds:
  # The operator reports no condition for readiness on any of these kinds.
  grove.io/PodCliqueSet: {finalizer: grove.io/podcliqueset.grove.io}
  grove.io/PodClique: {finalizer: grove.io/podclique.grove.io}
  grove.io/PodCliqueScalingGroup: {finalizer: grove.io/podcliquescalinggroup.grove.io}
  grove.io/ClusterTopologyBinding: {}
scheduling:
  system:
    nodeSelector: [nodeSelector]
    tolerations: [tolerations]
images:
  variables: [GROVE_INIT_CONTAINER_IMAGE]

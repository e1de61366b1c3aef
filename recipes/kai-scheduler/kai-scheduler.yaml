kind: Component
name: kai-scheduler
description: Gang scheduling and fair shares of GPUs, for pods that name it as their scheduler
namespace: kai-scheduler
chart: {repository: oci://ghcr.io/kai-scheduler/kai-scheduler, name: kai-scheduler, version: v0.17.0}
charts: rendered
conflictsWith:
  kueue: each keeps its own quotas, so by default both would promise the same GPUs
# GPUs reach pods through CDI, and not every cluster has a RuntimeClass for them.
byVersion:
  - {versions: "<= 0.13.0", chart: {repository: oci://ghcr.io/nvidia/kai-scheduler}}
  - {versions: "< 0.17", values: {admission: {gpuPodRuntimeClassName: ""}}}
  - versions: ">= 0.17"
    values:
      admission: {gpuFractionRuntimeClassName: ""}
      # The Config is an ordinary object, and not a text that a hook applies.
      kaiConfig: {render: true}
      kaiConfigDeployer: {enabled: false}
patches:
  # A shard that was kept would leave its scheduler running after removal.
  - target: SchedulingShard/default
    merge: {metadata: {annotations: {helm.sh/resource-policy: null}}}
---
kind: Chart
name: kai-scheduler
kinds:
  # It brings up the webhook that admits Queues, so it goes a stage ahead of them.
  kai.scheduler/Config: {stage: withOperator, ready: &ready {condition: Ready}}
  kai.scheduler/SchedulingShard: {ready: *ready}
  scheduling.run.ai/Queue: {}
hooks:
  Job/crd-upgrader: {action: drop, because: the CRD stage updates the CRDs}
  Job/topology-migration: {action: drop, because: only an upgrade from a release that used Kueue's Topologies needs it}
  Job/post-delete-cleanup: {action: drop, because: it deletes every Deployment in the namespace kai-scheduler}
scheduling:
  system:
    nodeSelector: [global.nodeSelector]
    tolerations: [global.tolerations]
images:
  variables: [MS_REPOSITORY]
  resources:
    kai.scheduler/Config: ["repository/name:tag"]
linked:
  refuse: it has hooks with no switch, and renders its Queues only at install

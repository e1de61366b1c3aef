kind: Component
name: volcano
description: Gang scheduling and queues, for pods that name Volcano as their scheduler
namespace: volcano-system
chart: {repository: https://volcano-sh.github.io/helm-charts, name: volcano, version: 1.15.1}
conflictsWith:
  kueue: &quotas each keeps its own quotas, so by default both would promise the same GPUs
  kai-scheduler: *quotas
---
kind: Chart
name: volcano
byVersion:
  - {versions: "1.15", supports: "<= 1.35"}
kinds:
  # An administrator may close a queue on purpose.
  scheduling.volcano.sh/Queue: {ready: {field: state, equals: [Open, Closing, Closed]}}
  scheduling.volcano.sh/PodGroup: {}
  batch.volcano.sh/Job: {}
  batch.volcano.sh/CronJob: {}
hooks:
  Job/*admission-init: {action: run, because: it creates the certificate that the webhook mounts}
scheduling:
  system:
    nodeSelector: [custom.default_ns]
    tolerations: [custom.default_tolerations]

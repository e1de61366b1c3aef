kind: Component
name: slurm-operator
description: Slinky's operator, which runs Slurm clusters as pods; it needs cert-manager
namespace: slinky
chart: {repository: oci://ghcr.io/slinkyproject/charts, name: slurm-operator, version: 1.2.1}
values:
  crds: {enabled: true}
---
kind: Chart
name: slurm-operator
kinds:
  # The operator reports no condition for readiness on any of these kinds.
  slinky.slurm.net/NodeSet: {finalizer: nodeset.slinky.slurm.net/reservation}
  # The PVC with Slurm's state belongs to a StatefulSet, so it stays when the Controller is deleted.
  slinky.slurm.net/Controller: {holdsData: false}
  slinky.slurm.net/Accounting: {}
  slinky.slurm.net/LoginSet: {}
  slinky.slurm.net/RestApi: {}
  slinky.slurm.net/Token: {}
scheduling:
  system:
    nodeSelector: [operator.nodeSelector, webhook.nodeSelector]
    tolerations: [operator.tolerations, webhook.tolerations]
images:
  resources:
    slinky.slurm.net/Accounting: [image]
    slinky.slurm.net/Controller: [image]
    slinky.slurm.net/LoginSet: [image]
    slinky.slurm.net/NodeSet: [image]
    slinky.slurm.net/RestApi: [image]

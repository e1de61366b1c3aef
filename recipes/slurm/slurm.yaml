kind: Component
name: slurm
description: A Slurm cluster with one GPU worker; its controller needs a default StorageClass
namespace: slurm
namespaceLabels:
  # slurmd runs privileged.
  pod-security.kubernetes.io/enforce: privileged
chart: {repository: oci://ghcr.io/slinkyproject/charts, name: slurm, version: 1.2.1}
values:
  configFiles:
    gres.conf: |
      AutoDetect=nvidia
  controller:
    # The chart's helper containers would use `alpine:latest`.
    logfile: &alpine {image: {tag: "3.23.3"}}
  loginsetDefaults:
    initconf: *alpine
    # The chart would open SSH on a public load balancer.
    service: {spec: {type: ClusterIP}}
  nodesetDefaults:
    logfile: *alpine
    podSpec:
      tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
  nodesets:
    gpu:
      # A privileged pod sees every GPU of its node, so a worker must claim them all. Slurm needs the same count.
      slurmd: {resources: {limits: {nvidia.com/gpu: 8}}}
      extraConfMap: {Gres: ["gpu:8"]}
  partitions:
    all: {enabled: true}
---
kind: Chart
name: slurm
disruptive:
  - what: a set of Slurm workers
    effect: their pods are replaced or deleted; unless the whole set is removed, Slurm first waits for their jobs to end
    addingIsSafe: true
    sections:
      - {kind: slinky.slurm.net/NodeSet, path: spec.replicas, lowering: true}
      - {kind: slinky.slurm.net/NodeSet, path: spec.slurmd}
      - {kind: slinky.slurm.net/NodeSet, path: spec.logfile}
      - {kind: slinky.slurm.net/NodeSet, path: spec.ssh}
      - {kind: slinky.slurm.net/NodeSet, path: spec.template}
      - {kind: slinky.slurm.net/NodeSet, path: spec.extraConf}
scheduling:
  system:
    nodeSelector:
      - controller.podSpec.nodeSelector
      - restapi.podSpec.nodeSelector
      - accounting.podSpec.nodeSelector
      - loginsetDefaults.podSpec.nodeSelector
    tolerations:
      - controller.podSpec.tolerations
      - restapi.podSpec.tolerations
      - accounting.podSpec.tolerations
      - loginsetDefaults.podSpec.tolerations
  gpu:
    nodeSelector: [nodesetDefaults.podSpec.nodeSelector]
    tolerations: [nodesetDefaults.podSpec.tolerations]

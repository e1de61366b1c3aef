kind: Component
name: lws
description: LeaderWorkerSets, for a model that spans several nodes
namespace: lws-system
chart: {repository: oci://registry.k8s.io/lws/charts, name: lws, version: v0.10.0}
---
kind: Chart
name: lws
kinds:
  # A pod that is recreated needs the operator's webhook, to learn its leader's address.
  leaderworkerset.x-k8s.io/LeaderWorkerSet: {needsOperator: true, ready: {condition: Available}}
scheduling:
  system:
    nodeSelector: [nodeSelector]
    tolerations: [tolerations]

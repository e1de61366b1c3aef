kind: Component
name: kuberay-operator
description: Ray clusters, jobs and services
namespace: kuberay
chart: {repository: https://ray-project.github.io/kuberay-helm, name: kuberay-operator, version: 1.7.0}
---
kind: Chart
name: kuberay-operator
kinds:
  # A cluster or a job may rightly sit suspended in a queue, so nothing waits for either.
  ray.io/RayCluster:
    finalizer: ray.io/gcs-ft-redis-cleanup-finalizer
    autoscaled:
      - when: spec.enableInTreeAutoscaling
        paths: [spec.workerGroupSpecs.*.replicas, spec.workerGroupSpecs.*.scaleStrategy]
  # The autoscaler of a RayJob or a RayService changes only the RayCluster that the operator creates for it.
  ray.io/RayJob: {finalizer: ray.io/rayjob-finalizer}
  ray.io/RayService: {finalizer: ray.io/rayservice-finalizer, ready: {condition: Ready}}
scheduling:
  system:
    nodeSelector: [nodeSelector]
    tolerations: [tolerations]
linked:
  source: {repository: https://github.com/ray-project/kuberay, tag: vVERSION, path: helm-chart/kuberay-operator}

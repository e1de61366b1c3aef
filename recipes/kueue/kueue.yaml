kind: Component
name: kueue
description: Queues and quotas for jobs, in namespaces labelled kueue-managed=true
namespace: kueue-system
chart: {repository: oci://registry.k8s.io/kueue/charts, name: kueue, version: 0.19.2}
values:
  managerConfig:
    # The webhooks take this selector too. They fail closed, so without it a Kueue that is down
    # would stop every other component's pods. Without the mapping, it refuses a job that claims a GPU by DRA.
    # The chart takes one string: an override must repeat it.
    controllerManagerConfigYaml: |
      apiVersion: config.kueue.x-k8s.io/v1beta2
      kind: Configuration
      managedJobsNamespaceSelector:
        matchLabels: {kueue-managed: "true"}
      integrations:
        frameworks:
          - batch/job
          - deployment
          - jobset.x-k8s.io/jobset
          - leaderworkerset.x-k8s.io/leaderworkerset
          - pod
          - ray.io/raycluster
          - ray.io/rayjob
          - ray.io/rayservice
          - statefulset
          - trainer.kubeflow.org/trainjob
      resources:
        deviceClassMappings:
          - {name: nvidia.com/gpu, deviceClassNames: [gpu.nvidia.com]}
      controller:
        groupKindConcurrency: {Job.batch: 5, Pod: 5, Workload.kueue.x-k8s.io: 10}
---
kind: Chart
name: kueue
kinds:
  kueue.x-k8s.io/ClusterQueue: {finalizer: &in-use kueue.x-k8s.io/resource-in-use, ready: &active {condition: Active}}
  kueue.x-k8s.io/LocalQueue: {ready: *active}
  kueue.x-k8s.io/AdmissionCheck: {finalizer: *in-use, ready: *active}
  kueue.x-k8s.io/ResourceFlavor: {finalizer: *in-use}
  kueue.x-k8s.io/Topology: {finalizer: *in-use}
  kueue.x-k8s.io/Workload: {finalizer: *in-use}
# Its webhooks match every pod and Job, and leave those without a queue alone.
injects: [kueue.x-k8s.io/queue-name]
scheduling:
  system:
    nodeSelector: [controllerManager.nodeSelector, kueueViz.backend.nodeSelector, kueueViz.frontend.nodeSelector]
    tolerations: [controllerManager.tolerations, kueueViz.backend.tolerations, kueueViz.frontend.tolerations]

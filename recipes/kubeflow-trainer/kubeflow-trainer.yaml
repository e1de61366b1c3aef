kind: Component
name: kubeflow-trainer
description: TrainJobs and JobSets, with the torch-distributed runtime
namespace: kubeflow
chart: {repository: oci://ghcr.io/kubeflow/charts, name: kubeflow-trainer, version: 2.3.0}
values:
  # Read by torch-distributed.yaml, not by the chart.
  torchRuntime:
    image: pytorch/pytorch:2.9.1-cuda12.8-cudnn9-runtime
    nodes: 1
    # Only some providers add this to a pod that asks for a GPU.
    tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
manifests: [torch-distributed.yaml]
---
kind: Chart
name: kubeflow-trainer
kinds:
  trainer.kubeflow.org/ClusterTrainingRuntime: {finalizer: trainer.kubeflow.org/resource-in-use}
  trainer.kubeflow.org/TrainingRuntime: {finalizer: trainer.kubeflow.org/resource-in-use}
  # A runtime's finalizer stays for as long as a TrainJob refers to it.
  trainer.kubeflow.org/TrainJob: {needsOperator: true}
  jobset.x-k8s.io/JobSet: {}
scheduling:
  system:
    nodeSelector: [manager.nodeSelector, jobset.controller.nodeSelector]
    tolerations: [manager.tolerations, jobset.controller.tolerations]
linked:
  pins:
    # The chart installs its runtimes with a Job, so that no controller would track them.
    runtimes.defaultEnabled: false

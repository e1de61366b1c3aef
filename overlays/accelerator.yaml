kind: Overlay
name: gb200
description: Adds ComputeDomains, which NVLink between nodes needs, and trains with an image for arm64
match: {accelerator: gb200}
components:
  nvidia-dra-driver-gpu: {}
  kubeflow-trainer:
    ifPresent: true
    values:
      torchRuntime: {image: "nvcr.io/nvidia/pytorch:25.10-py3"}
---
kind: Overlay
name: gke-gb200
description: Tolerates the taint that GKE gives arm64 nodes
match: {service: gke, accelerator: gb200}
components:
  gpu-operator:
    ifPresent: true
    values:
      daemonsets: &tolerant
        tolerations:
          - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
          - {key: kubernetes.io/arch, operator: Equal, value: arm64, effect: NoSchedule}
      node-feature-discovery: {worker: *tolerant}
  node-feature-discovery: {ifPresent: true, values: {worker: *tolerant}}
  nvidia-dra-driver-gpu: {ifPresent: true, values: {kubeletPlugin: *tolerant}}
  kubeflow-trainer: {ifPresent: true, values: {torchRuntime: *tolerant}}
  kube-prometheus-stack: {ifPresent: true, values: {prometheus-node-exporter: *tolerant}}
---
kind: Overlay
name: gb200-dra
description: Leaves ComputeDomains to the GPUCluster
match: {accelerator: gb200, gpuMode: dra}
components:
  nvidia-dra-driver-gpu: {ifPresent: true, enabled: false}
---
kind: Overlay
name: eks-h200
description: Runs an older EFA plugin on H200 instances, which its chart does not list
match: {service: eks, accelerator: h200}
components:
  aws-efa:
    ifPresent: true
    byVersion:
      - versions: "< 0.5.30"
        values:
          supportedInstanceLabels:
            values: [p5e.48xlarge, p5en.48xlarge]
---
kind: Overlay
name: eks-l40
description: Runs an older EFA plugin on L40S instances, which its chart does not list
match: {service: eks, accelerator: l40}
components:
  aws-efa:
    ifPresent: true
    byVersion:
      - versions: "< 0.5.30"
        values:
          supportedInstanceLabels:
            values: [g6e.8xlarge, g6e.12xlarge, g6e.16xlarge, g6e.24xlarge, g6e.48xlarge]
---
kind: Overlay
name: eks-gb200
description: A driver that works with EFA on GB200 instances, and an older EFA plugin there
match: {service: eks, accelerator: gb200}
components:
  gpu-operator:
    ifPresent: true
    manifests: [gb200-module-parameters.yaml]
    values:
      # With 595.91.07, which has no such parameter, NCCL aborts over EFA.
      driver: {version: "580.173.02", kernelModuleConfig: {name: nvidia-module-parameters}}
  aws-efa:
    ifPresent: true
    byVersion:
      - versions: "< 0.5.30"
        values:
          supportedInstanceLabels:
            values: [p6e-gb200.36xlarge]
---
kind: Overlay
name: eks-b200
description: Requires an EFA plugin that supports B200 instances
match: {service: eks, accelerator: b200}
components:
  aws-efa:
    ifPresent: true
    requires:
      chart: ">= 0.5.10"
      because: earlier plugins take the NVLink controllers of a B200 instance for adapters

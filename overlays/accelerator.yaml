kind: Overlay
name: gb200
description: Adds ComputeDomains, which NVLink between nodes needs, trains with an image for arm64, and assumes four GPUs in a node
match: {accelerator: [gb200, gb300]}
components:
  nvidia-dra-driver-gpu: {}
  kubeflow-trainer:
    ifPresent: true
    values:
      torchRuntime: {image: "nvcr.io/nvidia/pytorch:25.10-py3"}
  slurm:
    ifPresent: true
    values:
      nodesets:
        gpu:
          slurmd: {resources: {limits: {nvidia.com/gpu: 4}}}
          extraConfMap: {Gres: ["gpu:4"]}
---
kind: Overlay
name: gke-gb200
description: Tolerates the taint that GKE gives arm64 nodes
match: {service: gke, accelerator: [gb200, gb300]}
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
  slurm: {ifPresent: true, values: {nodesetDefaults: {podSpec: *tolerant}}}
  topograph: {ifPresent: true, values: {nodeDataBroker: *tolerant}}
  dranet: {ifPresent: true, values: *tolerant}
---
kind: Overlay
name: gb200-dra
description: Leaves ComputeDomains to the GPUCluster
match: {accelerator: [gb200, gb300], gpuMode: dra}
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
match: {service: eks, accelerator: [l40, l40s]}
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
---
kind: Overlay
name: blackwell
description: Requires a GPU Operator that supports the GPU
match: {accelerator: [b300, gb300, rtx-pro-6000]}
components:
  gpu-operator:
    ifPresent: true
    requires:
      chart: ">= 25.10"
      because: NVIDIA supports this GPU from that version on
---
kind: Overlay
name: b300
description: Trains with an image that has CUDA 13, which this GPU needs
match: {accelerator: b300}
components:
  kubeflow-trainer:
    ifPresent: true
    values:
      torchRuntime: {image: "nvcr.io/nvidia/pytorch:25.10-py3"}
---
kind: Overlay
name: eks-b300
description: Requires an EFA plugin that supports P6-B300 and G7e instances
match: {service: eks, accelerator: [b300, rtx-pro-6000]}
components:
  aws-efa:
    ifPresent: true
    requires:
      chart: ">= 0.5.23"
      because: earlier charts do not run their plugin on these instance types
---
kind: Overlay
name: eks-gb300
description: A driver that works with EFA on GB300 instances, and an EFA plugin that supports them
match: {service: eks, accelerator: gb300}
components:
  gpu-operator:
    ifPresent: true
    # GB300 instances need the same driver and the same parameter as GB200 instances.
    manifests: [gb200-module-parameters.yaml]
    values:
      driver: {version: "580.173.02", kernelModuleConfig: {name: nvidia-module-parameters}}
  aws-efa:
    ifPresent: true
    requires:
      chart: ">= 0.5.24"
      because: earlier charts do not run their plugin on this instance type
---
kind: Overlay
name: gke-gb300
description: Requires a version of GKE that has A4X Max nodes
match: {service: gke, accelerator: gb300}
requires:
  kubernetes: ">= 1.34.3"
  because: earlier versions of GKE cannot run GB300 nodes

kind: Criterion
name: service
values: [eks, gke, aks, oke, kind, bare-metal, rke2]
---
kind: Criterion
name: accelerator
values: [a100, h100, h200, b200, b300, gb200, gb300, l40, l40s, rtx-pro-6000]
---
kind: Criterion
name: os
values: [ubuntu, rhel, cos, amazonlinux, oraclelinux]
---
# Whether the GPU nodes were made with their provider's NVIDIA software, or leave that to the GPU Operator.
kind: Criterion
name: gpuStack
values: [provider, operator]
---
kind: Criterion
name: platform
values: [kubeflow, ray, nim, slurm, kserve]
---
kind: Criterion
name: gpuMode
values: [device-plugin, dra]
---
kind: Criterion
name: monitoring
values: [prometheus]
---
kind: Criterion
name: scheduler
values: [kai, kueue, volcano]
---
kind: Criterion
name: nodeDiscovery
values: [standalone]

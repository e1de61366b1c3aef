kind: Overlay
name: dra
description: A GPUCluster in place of the ClusterPolicy
match: {gpuMode: dra}
requires:
  kubernetes: ">= 1.34"
  because: earlier versions do not serve Dynamic Resource Allocation by default
components:
  gpu-operator:
    ifPresent: true
    requires:
      chart: ">= 26.7"
      because: earlier versions have no GPUCluster
    obstacles:
      - name: dra-patch-release
        unless: {kubernetes: ">= 1.34.2"}
        because: "cannot run a GPUCluster: NVIDIA's DRA driver does not work before 1.34.2"
        instead: "use Kubernetes 1.34.2 or later, or `gpuMode: device-plugin`"
        wayOut: upgrade it to Kubernetes 1.34.2 or later
    manifests: [gpu-device-class.yaml]
    values:
      clusterPolicy: {deployCR: false}
      gpuCluster: {deployCR: true}
  nvidia-dra-driver-gpu:
    ifPresent: true
    conflictsWith:
      gpu-operator: "with `gpuMode: dra` the operator runs this same driver itself"
  kubeflow-trainer:
    ifPresent: true
    obstacles:
      - name: trainjob-under-dra
        unless: {kubernetes: ">= 1.36"}
        because: "cannot run a TrainJob: it asks for nvidia.com/gpu, and with `gpuMode: dra` nothing offers that before Kubernetes 1.36"
        instead: "set `gpuMode: device-plugin`, or use Kubernetes 1.36"
        wayOut: "upgrade it to Kubernetes 1.36 and set `kubernetes`, or train on a new cluster with `gpuMode: device-plugin`"
  kai-scheduler:
    ifPresent: true
    obstacles:
      - name: kai-under-dra
        unless: {chart: ">= 0.17", kubernetes: "< 1.36"}
        because: "cannot run its GPU jobs through KAI: before v0.17 it keeps pods that ask for nvidia.com/gpu off DRA nodes"
        instead: use KAI v0.17.0 or later
---
kind: Overlay
name: gke-dra
description: Refuses a new GPUCluster on GKE
match: {service: gke, gpuMode: dra}
components:
  gpu-operator:
    ifPresent: true
    obstacles:
      - name: dra-on-gke
        because: "cannot rely on `gpuMode: dra`: NVIDIA has no procedure for a GPUCluster on GKE, and it installs no toolkit"
        instead: "set `gpuMode: device-plugin`"
        wayOut: "move its jobs to a new cluster with `gpuMode: device-plugin`"
---
kind: Overlay
name: oke-provider-dra
description: Refuses a new GPUCluster beside OKE's device plugin
match: {service: oke, gpuStack: provider, gpuMode: dra}
components:
  gpu-operator:
    ifPresent: true
    obstacles:
      - name: dra-beside-a-device-plugin
        because: "cannot use `gpuMode: dra`: beside the device plugin of OKE's add-on, each GPU would be handed out twice"
        instead: "set `gpuMode: device-plugin`"
        wayOut: switch off the add-on NvidiaGpuPlugin, and then accept this
---
kind: Overlay
name: slurm-dra
description: Refuses new Slurm workers where nothing offers their GPUs
match: {platform: slurm, gpuMode: dra}
components:
  slurm:
    ifPresent: true
    obstacles:
      - name: slurm-under-dra
        unless: {kubernetes: ">= 1.36"}
        because: "cannot run a Slurm worker: it asks for nvidia.com/gpu, and with `gpuMode: dra` nothing offers that before Kubernetes 1.36"
        instead: "set `gpuMode: device-plugin`, or use Kubernetes 1.36"

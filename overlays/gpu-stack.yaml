kind: Overlay
name: provider
description: Uses the driver and the toolkit that the nodes come with
match: {gpuStack: provider}
components:
  gpu-operator:
    ifPresent: true
    values:
      driver: {enabled: false}
      toolkit: {enabled: false}
  nvidia-dra-driver-gpu:
    ifPresent: true
    values: {nvidiaDriverRoot: /}
---
kind: Overlay
name: aks-provider
description: Names the runtime that AKS has configured
match: {service: aks, gpuStack: provider}
components:
  gpu-operator:
    ifPresent: true
    values:
      operator: {runtimeClass: nvidia-container-runtime}
---
kind: Overlay
name: aks-operator
description: Has the toolkit start from containerd's own file, or nodes go NotReady
match: {service: aks, gpuStack: operator}
components:
  gpu-operator:
    ifPresent: true
    values:
      toolkit:
        env: [{name: RUNTIME_CONFIG_SOURCE, value: file}]
---
kind: Overlay
name: gke-provider
description: Uses GKE's driver and device plugin. GKE has no toolkit
match: {service: gke, gpuStack: provider}
components:
  gpu-operator:
    ifPresent: true
    values:
      devicePlugin: {enabled: false}
      hostPaths: {driverInstallDir: &driver /home/kubernetes/bin/nvidia}
      toolkit: {enabled: true, installDir: *driver}
  nvidia-dra-driver-gpu:
    ifPresent: true
    values: {nvidiaDriverRoot: *driver}
---
kind: Overlay
name: cos-provider
description: Installs the toolkit, which Container-Optimized OS lacks
match: {os: cos, gpuStack: provider}
components:
  gpu-operator:
    ifPresent: true
    values:
      toolkit: {enabled: true}
  nvidia-dra-driver-gpu:
    ifPresent: true
    values: {nvidiaDriverRoot: /home/kubernetes/bin/nvidia}
---
kind: Overlay
name: oke-provider
description: Uses the device plugin of OKE's add-on
match: {service: oke, gpuStack: provider}
components:
  gpu-operator:
    ifPresent: true
    values:
      devicePlugin: {enabled: false}
---
kind: Overlay
name: amazonlinux-operator
description: Refuses a new cluster that wants the operator's driver on Amazon Linux
match: {os: amazonlinux, gpuStack: operator}
components:
  gpu-operator:
    ifPresent: true
    obstacles:
      - name: driver-image
        because: "cannot get a GPU driver: NVIDIA has no driver image for Amazon Linux"
        instead: "use Amazon's NVIDIA image with `gpuStack: provider`, or `os: ubuntu`"
---
kind: Overlay
name: oraclelinux-operator
description: Refuses a new cluster that wants the operator's driver on Oracle Linux
match: {os: oraclelinux, gpuStack: operator}
components:
  gpu-operator:
    ifPresent: true
    obstacles:
      - name: driver-image
        because: "cannot get a GPU driver: NVIDIA has no driver image for Oracle Linux"
        instead: "use Oracle's GPU image with `gpuStack: provider`, or `os: ubuntu`"

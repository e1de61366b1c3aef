kind: Overlay
name: eks
description: Asks for the nodes' system, and does not monitor the control plane, which EKS hides
match: {service: eks}
components:
  gpu-operator:
    ifPresent: true
    obstacles:
      - name: eks-os
        unless: {criteria: [os, gpuStack]}
        because: "cannot be given the right GPU driver without the criterion `os`: on EKS, only some node images bring one"
        instead: "set `os: amazonlinux` for Amazon's NVIDIA image, or `os: ubuntu` or `os: rhel` for the operator's driver"
  kube-prometheus-stack:
    ifPresent: true
    values:
      kubeControllerManager: {enabled: false}
      kubeEtcd: {enabled: false}
      kubeScheduler: {enabled: false}
---
kind: Overlay
name: aks
description: Assumes the default node pool, and does not monitor the control plane, which AKS hides
match: {service: aks}
assumes: {gpuStack: provider}
components:
  kube-prometheus-stack:
    ifPresent: true
    values:
      kubeControllerManager: {enabled: false}
      kubeEtcd: {enabled: false}
      kubeScheduler: {enabled: false}
---
kind: Overlay
name: oke
description: Assumes the default node pool, and does not monitor the control plane, which OKE hides
match: {service: oke}
assumes: {gpuStack: provider}
components:
  kube-prometheus-stack:
    ifPresent: true
    values:
      kubeControllerManager: {enabled: false}
      kubeEtcd: {enabled: false}
      kubeScheduler: {enabled: false}
---
kind: Overlay
name: gke
description: Assumes the default node pool, and asks for its system; quotas for critical pods, and GKE's containerd, DNS and hidden control plane
match: {service: gke}
assumes: {gpuStack: provider}
components:
  gpu-operator:
    ifPresent: true
    obstacles:
      - name: gke-os
        unless: {criteria: [os]}
        because: "cannot be set up for its GPUs without the criterion `os`: on GKE, the driver and the paths depend on the node image"
        instead: "set `os: cos`, which is GKE's default, or `os: ubuntu`"
    manifests: [gke-quota.yaml]
    values:
      toolkit:
        # From GKE 1.33 on, the toolkit breaks containerd's configuration unless it starts from the file.
        env: [{name: RUNTIME_CONFIG_SOURCE, value: file}]
  network-operator: {ifPresent: true, manifests: [gke-quota.yaml]}
  nvidia-dra-driver-gpu: {ifPresent: true, manifests: [gke-quota.yaml]}
  kube-prometheus-stack:
    ifPresent: true
    values:
      kubeControllerManager: {enabled: false}
      kubeEtcd: {enabled: false}
      kubeScheduler: {enabled: false}
      coreDns: {enabled: false}
      kubeDns: {enabled: true}
---
kind: Overlay
name: kind
description: Uses the host's driver, and a toolkit that the nodes already have
match: {service: kind}
components:
  gpu-operator:
    ifPresent: true
    values:
      # The nodes are containers that share the host's kernel.
      driver: {enabled: false}
      toolkit: {enabled: false}
  nvidia-dra-driver-gpu:
    ifPresent: true
    values: {nvidiaDriverRoot: /}
  kube-prometheus-stack:
    ifPresent: true
    values:
      # These listen on the node's loopback address only.
      kubeControllerManager: {enabled: false}
      kubeEtcd: {enabled: false}
      kubeScheduler: {enabled: false}
      kubeProxy: {enabled: false}
---
kind: Overlay
name: rke2
description: Uses RKE2's containerd, and does not monitor the control plane, which listens on loopback
match: {service: rke2}
components:
  gpu-operator:
    ifPresent: true
    values:
      toolkit:
        # Do not set CONTAINERD_CONFIG to RKE2's template: the node would break at its next reboot.
        env: [{name: CONTAINERD_SOCKET, value: /run/k3s/containerd/containerd.sock}]
  kube-prometheus-stack:
    ifPresent: true
    values:
      kubeControllerManager: {enabled: false}
      kubeEtcd: {enabled: false}
      kubeScheduler: {enabled: false}
      kubeProxy: {enabled: false}

kind: Overlay
name: eks
description: Does not monitor the control plane, which EKS hides
match: {service: eks}
components:
  kube-prometheus-stack:
    ifPresent: true
    values:
      kubeControllerManager: {enabled: false}
      kubeEtcd: {enabled: false}
      kubeScheduler: {enabled: false}
---
kind: Overlay
name: aks
description: Does not monitor the control plane, which AKS hides
match: {service: aks}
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
description: Does not monitor the control plane, which OKE hides
match: {service: oke}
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
description: Quotas for critical pods, and GKE's containerd, DNS and hidden control plane
match: {service: gke}
components:
  gpu-operator:
    ifPresent: true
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

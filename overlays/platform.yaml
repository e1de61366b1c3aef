kind: Overlay
name: kubeflow
description: Adds Kubeflow Trainer
match: {platform: kubeflow}
components: [kubeflow-trainer]
---
kind: Overlay
name: nim
description: Adds the NIM Operator
match: {platform: nim}
components: [cert-manager, k8s-nim-operator]
---
kind: Overlay
name: ray
description: Adds KubeRay
match: {platform: ray}
components: [kuberay-operator]
---
kind: Overlay
name: slurm
description: Adds Slinky and a Slurm cluster
match: {platform: slurm}
components: [cert-manager, gpu-operator, slurm-operator, slurm]
---
kind: Overlay
name: kserve
description: Adds KServe and its runtimes
match: {platform: kserve}
components: [cert-manager, gpu-operator, kserve-crd, kserve, kserve-runtimes]

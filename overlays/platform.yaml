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

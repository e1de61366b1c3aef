kind: Recipe
name: training
description: GPUs and Kubeflow Trainer
components: [gpu-operator, kubeflow-trainer]
---
kind: Recipe
name: inference
description: GPUs and the NIM Operator
components: [cert-manager, gpu-operator, k8s-nim-operator]

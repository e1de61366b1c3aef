kind: Component
name: kserve
description: InferenceServices as plain Deployments; it needs cert-manager and kserve-crd
namespace: kserve
chart: {repository: oci://ghcr.io/kserve/charts, name: kserve-resources, version: v0.20.0}
values:
  kserve:
    controller:
      # The chart's default needs Knative and Istio.
      deploymentMode: Standard
      # Otherwise each model gets an Ingress without authentication, under example.com.
      gateway: {disableIngressCreation: true}
---
kind: Chart
name: kserve-resources
kinds:
  serving.kserve.io/InferenceService:
    finalizer: inferenceservice.finalizers
    ready: {condition: Ready, builtIntoArgocd: true}
  serving.kserve.io/TrainedModel: {finalizer: trainedmodel.finalizer, ready: {condition: Ready}}
  serving.kserve.io/InferenceGraph: {ready: {condition: Ready}}
  serving.kserve.io/ClusterServingRuntime: {}
  serving.kserve.io/ServingRuntime: {}
  serving.kserve.io/ClusterStorageContainer: {}
scheduling:
  system:
    nodeSelector: [kserve.controller.nodeSelector]
    tolerations: [kserve.controller.tolerations]
images:
  configMaps:
    inferenceservice-config: ["image:defaultImageVersion", defaultJobImage]
  resources:
    serving.kserve.io/ClusterStorageContainer: [image]
    serving.kserve.io/InferenceService: [image]

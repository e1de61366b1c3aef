kind: Component
name: k8s-nim-operator
description: NIM inference services and NeMo microservices
namespace: nim-operator
chart: {repository: https://helm.ngc.nvidia.com/nvidia, name: k8s-nim-operator, version: 3.1.2}
---
kind: Chart
name: k8s-nim-operator
kinds:
  apps.nvidia.com/NIMService: {finalizer: finalizer.nimservice.apps.nvidia.com, ready: &ready {field: state, equals: [Ready]}}
  apps.nvidia.com/NIMCache: {finalizer: finalizer.nimcache.apps.nvidia.com, ready: *ready}
  apps.nvidia.com/NIMPipeline: {finalizer: finalizer.nimpipeline.apps.nvidia.com, ready: *ready}
  apps.nvidia.com/NIMBuild: {finalizer: finalizer.nimbuild.apps.nvidia.com, ready: *ready}
  apps.nvidia.com/NemoCustomizer: {finalizer: finalizer.nemocustomizer.apps.nvidia.com, ready: *ready}
  apps.nvidia.com/NemoDatastore: {finalizer: finalizer.nemodatastore.apps.nvidia.com, ready: *ready}
  apps.nvidia.com/NemoEvaluator: {finalizer: finalizer.nemoevaluator.apps.nvidia.com, ready: *ready}
  apps.nvidia.com/NemoEntitystore: {finalizer: finalizer.NemoEntitystore.apps.nvidia.com, ready: *ready}
  apps.nvidia.com/NemoGuardrail: {finalizer: finalizer.NemoGuardrail.apps.nvidia.com, ready: *ready}
hooks:
  Job/*upgrade-crd: {action: drop, because: the CRD stage updates the CRDs}
scheduling:
  system:
    nodeSelector: [operator.nodeSelector]
    tolerations: [operator.tolerations]
images:
  resources:
    apps.nvidia.com/NIMService: &parts ["repository:tag"]
    apps.nvidia.com/NIMPipeline: *parts
    apps.nvidia.com/NemoCustomizer: *parts
    apps.nvidia.com/NemoDatastore: *parts
    apps.nvidia.com/NemoEvaluator: *parts
    apps.nvidia.com/NemoEntitystore: *parts
    apps.nvidia.com/NemoGuardrail: *parts
    apps.nvidia.com/NIMCache: [modelPuller]
linked:
  source: {repository: https://github.com/NVIDIA/k8s-nim-operator, tag: vVERSION, path: deployments/helm/k8s-nim-operator}
  pins:
    operator.upgradeCRD: false

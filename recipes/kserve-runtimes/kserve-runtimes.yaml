kind: Component
name: kserve-runtimes
description: KServe's ClusterServingRuntimes, such as those for Hugging Face, vLLM and Triton
namespace: kserve
chart: {repository: oci://ghcr.io/kserve/charts, name: kserve-runtime-configs, version: v0.20.0}
values:
  kserve:
    servingruntime: {enabled: true}
---
kind: Chart
name: kserve-runtime-configs
disruptive:
  - what: a serving runtime
    effect: the pods of each InferenceService that uses the runtime are replaced, and load their models again
    addingIsSafe: true
    sections:
      - {kind: serving.kserve.io/ClusterServingRuntime, path: spec, except: [supportedModelFormats, protocolVersions]}

kind: Component
name: kserve-crd
description: KServe's CRDs
namespace: kserve
chart: {repository: oci://ghcr.io/kserve/charts, name: kserve-crd, version: v0.20.0}
---
kind: Chart
name: kserve-crd

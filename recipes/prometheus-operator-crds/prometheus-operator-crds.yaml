kind: Component
name: prometheus-operator-crds
description: The Prometheus Operator's CRDs alone, so that charts can ship monitors
namespace: monitoring
chart: {repository: https://prometheus-community.github.io/helm-charts, name: prometheus-operator-crds, version: 27.0.0}
---
kind: Chart
name: prometheus-operator-crds
kinds: {}

kind: Component
name: prometheus-adapter
description: Prometheus metrics for the HorizontalPodAutoscaler
namespace: monitoring
chart: {repository: https://prometheus-community.github.io/helm-charts, name: prometheus-adapter, version: 5.3.0}
dependsOn: [kube-prometheus-stack]
values:
  # The operator gives this Service the same name under any release.
  prometheus: {url: http://prometheus-operated.monitoring.svc, port: 9090}
---
kind: Chart
name: prometheus-adapter
scheduling:
  system:
    nodeSelector: [nodeSelector]
    tolerations: [tolerations]

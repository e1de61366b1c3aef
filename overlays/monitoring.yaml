kind: Overlay
name: prometheus
description: Adds Prometheus, which scrapes the GPU metrics
match: {monitoring: prometheus}
components:
  kube-prometheus-stack: {}
  gpu-operator:
    ifPresent: true
    values:
      dcgmExporter:
        # A metric keeps the name of the pod that uses the GPU, not the exporter's.
        serviceMonitor: {enabled: true, honorLabels: true}

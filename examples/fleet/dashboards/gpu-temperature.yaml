apiVersion: v1
kind: ConfigMap
metadata:
  name: gpu-temperature
  labels: {grafana_dashboard: "1"}
data:
  gpu-temperature.json: |
    {
      "title": "GPU temperature",
      "panels": [
        {
          "type": "timeseries",
          "targets": [{"expr": "max by (Hostname, gpu) (DCGM_FI_DEV_GPU_TEMP)", "legendFormat": "{{Hostname}} {{gpu}}"}]
        }
      ]
    }

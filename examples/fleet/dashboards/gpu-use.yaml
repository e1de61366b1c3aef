apiVersion: v1
kind: ConfigMap
metadata:
  name: gpu-use
  labels: {grafana_dashboard: "1"}
data:
  gpu-use.json: |
    {
      "title": "GPU use",
      "panels": [
        {
          "type": "timeseries",
          "targets": [{"expr": "avg by (namespace) (DCGM_FI_DEV_GPU_UTIL)", "legendFormat": "{{namespace}}"}]
        }
      ]
    }

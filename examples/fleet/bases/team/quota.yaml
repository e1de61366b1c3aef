apiVersion: v1
kind: ResourceQuota
metadata:
  name: gpus
spec:
  hard: {requests.nvidia.com/gpu: "16"}

repository: https://git.example.com/platform/fleet.git
vars:
  domain: "{{cluster.name}}.gpu.example.com"
  portalReplicas: 1
argocd:
  labels: {ring: "{{cluster.criteria.ring}}"}
  annotations: {notifications.argoproj.io/subscribe.on-sync-failed.slack: gpu-platform}

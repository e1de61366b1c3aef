kind: Cluster
name: h100-eks
recipe: training
criteria:
  service: eks
  accelerator: h100
  os: ubuntu
  platform: kubeflow
  gpuMode: device-plugin
kubernetes: "1.34"
# Linked charts need no Helm. `rendered` writes every object to Git, where it can be reviewed.
charts: linked

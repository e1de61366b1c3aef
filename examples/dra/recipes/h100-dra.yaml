# A GPUCluster in place of the ClusterPolicy. From Kubernetes 1.36 on, a TrainJob gets its GPUs by DRA.
kind: Cluster
name: h100-dra
recipe: training
criteria:
  service: eks
  accelerator: h100
  os: ubuntu
  gpuMode: dra
kubernetes: "1.36"
charts: linked

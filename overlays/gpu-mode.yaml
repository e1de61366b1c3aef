kind: Overlay
name: dra
description: A GPUCluster in place of the ClusterPolicy
match: {gpuMode: dra}
requires:
  kubernetes: ">= 1.34"
  because: earlier versions do not serve Dynamic Resource Allocation by default
components:
  gpu-operator:
    ifPresent: true
    requires:
      chart: ">= 26.7"
      because: earlier versions have no GPUCluster
    values:
      clusterPolicy: {deployCR: false}
      gpuCluster: {deployCR: true}
  nvidia-dra-driver-gpu:
    ifPresent: true
    conflictsWith:
      gpu-operator: "with `gpuMode: dra` the operator runs this same driver itself"

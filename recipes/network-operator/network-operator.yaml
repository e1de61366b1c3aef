kind: Component
name: network-operator
description: The operator for NVIDIA's network cards; it does nothing until you add a NicClusterPolicy
namespace: nvidia-network-operator
namespaceLabels:
  # The driver and the device plugins run privileged.
  pod-security.kubernetes.io/enforce: privileged
chart: {repository: https://helm.ngc.nvidia.com/nvidia, name: network-operator, version: 26.4.1}
values:
  # A cluster runs one node discovery: that of gpu-operator, or node-feature-discovery.
  nfd: {enabled: false}
---
kind: Chart
name: network-operator
kinds:
  mellanox.com/NicClusterPolicy: {ready: &ready {field: state, equals: [ready]}}
  mellanox.com/NicNodePolicy: {ready: *ready}
  mellanox.com/HostDeviceNetwork: {ready: *ready}
  mellanox.com/IPoIBNetwork: {ready: *ready}
  mellanox.com/MacvlanNetwork: {ready: *ready}
  # These belong to subcharts that are off by default.
  sriovnetwork.openshift.io/SriovNetwork: &network {finalizer: netattdef.finalizers.sriovnetwork.openshift.io}
  sriovnetwork.openshift.io/SriovIBNetwork: *network
  sriovnetwork.openshift.io/OVSNetwork: *network
  sriovnetwork.openshift.io/SriovNetworkPoolConfig: {finalizer: poolconfig.finalizers.sriovnetwork.openshift.io}
  sriovnetwork.openshift.io/SriovOperatorConfig: {finalizer: operatorconfig.finalizers.sriovnetwork.openshift.io}
  maintenance.nvidia.com/NodeMaintenance: {finalizer: maintenance.nvidia.com/finalizer}
disruptive:
  - what: the network driver
    effect: it is reloaded node by node, which breaks running jobs' RDMA connections
    atInstall: true
    sections:
      - {kind: mellanox.com/NicClusterPolicy, path: spec.ofedDriver, except: [upgradePolicy]}
      - {kind: mellanox.com/NicNodePolicy, path: spec.ofedDriver, except: [upgradePolicy]}
hooks:
  Job/*upgrade-crd: {action: drop, because: the CRD stage updates the CRDs}
  Job/*keep-ncp: {action: drop, because: "it shields a NicClusterPolicy from Helm, which does not run here"}
scheduling:
  # The agents take their tolerations from the NicClusterPolicy.
  system:
    nodeSelector: [operator.nodeSelector, node-feature-discovery.master.nodeSelector, node-feature-discovery.gc.nodeSelector]
    tolerations: [operator.tolerations, node-feature-discovery.master.tolerations, node-feature-discovery.gc.tolerations]
  gpu:
    tolerations: [node-feature-discovery.worker.tolerations]
    keeps:
      node-feature-discovery.worker.tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
        - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
        - {key: node-role.kubernetes.io/master, operator: Exists, effect: NoSchedule}
images:
  variables: ["*_IMAGE"]
  resources:
    mellanox.com/NicClusterPolicy: ["repository/image:version"]
    mellanox.com/NicNodePolicy: ["repository/image:version"]
  suffixes:
    - {kind: mellanox.com/NicClusterPolicy, when: &precompiled spec.ofedDriver.forcePrecompiled, tags: &ofed [spec.ofedDriver.version], suffix: -<kernel>-<os>-<arch>}
    - {kind: mellanox.com/NicClusterPolicy, tags: *ofed, suffix: -<os>-<arch>}
    - {kind: mellanox.com/NicNodePolicy, when: *precompiled, tags: *ofed, suffix: -<kernel>-<os>-<arch>}
    - {kind: mellanox.com/NicNodePolicy, tags: *ofed, suffix: -<os>-<arch>}
linked:
  source: {repository: https://github.com/Mellanox/network-operator, tag: vVERSION, path: deployment/network-operator}
  pins:
    upgradeCRDs: false
    node-feature-discovery.postDeleteCleanup: false
  tolerated:
    Job/network-operator-keep-ncp: it has no switch, and only annotates a NicClusterPolicy that Helm installed

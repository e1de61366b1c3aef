kind: Overlay
name: cos
description: Uses the driver that GKE installs, and the paths that can be written
match: {os: cos}
components:
  gpu-operator:
    ifPresent: true
    values:
      # NVIDIA has no driver image for this system.
      driver: {enabled: false}
      hostPaths: {driverInstallDir: &driver /home/kubernetes/bin/nvidia}
      toolkit: {installDir: *driver}
  nvidia-dra-driver-gpu:
    ifPresent: true
    values: {nvidiaDriverRoot: *driver}
  skyhook-operator:
    ifPresent: true
    values:
      controllerManager:
        manager:
          # Nothing can be run from /var, and /etc is reset at each boot.
          env: {copyDirRoot: /etc/skyhook, reapplyOnReboot: "true"}
---
kind: Overlay
name: amazonlinux
description: Uses the driver and the toolkit of Amazon's NVIDIA image
match: {os: amazonlinux}
components:
  gpu-operator:
    ifPresent: true
    values:
      driver: {enabled: false}
      toolkit: {enabled: false}
  nvidia-dra-driver-gpu:
    ifPresent: true
    values: {nvidiaDriverRoot: /}
---
kind: Overlay
name: oraclelinux
description: Assumes that the nodes have Oracle's GPU image
match: {os: oraclelinux}
assumes: {gpuStack: provider}

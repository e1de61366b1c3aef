kind: Overlay
name: eks-cos
description: Refuses Container-Optimized OS on EKS
match: {service: eks, os: cos}
refuse: Container-Optimized OS gets its GPU driver from GKE
---
kind: Overlay
name: aks-cos
description: Refuses Container-Optimized OS on AKS
match: {service: aks, os: cos}
refuse: Container-Optimized OS gets its GPU driver from GKE
---
kind: Overlay
name: oke-cos
description: Refuses Container-Optimized OS on OKE
match: {service: oke, os: cos}
refuse: Container-Optimized OS gets its GPU driver from GKE
---
kind: Overlay
name: kind-cos
description: Refuses Container-Optimized OS on kind
match: {service: kind, os: cos}
refuse: Container-Optimized OS gets its GPU driver from GKE
---
kind: Overlay
name: bare-metal-cos
description: Refuses Container-Optimized OS on bare metal
match: {service: bare-metal, os: cos}
refuse: Container-Optimized OS gets its GPU driver from GKE
---
kind: Overlay
name: rke2-cos
description: Refuses Container-Optimized OS on RKE2
match: {service: rke2, os: cos}
refuse: Container-Optimized OS gets its GPU driver from GKE
---
kind: Overlay
name: gke-amazonlinux
description: Refuses Amazon Linux on GKE
match: {service: gke, os: amazonlinux}
refuse: GKE has no node image with Amazon Linux
---
kind: Overlay
name: gke-rhel
description: Refuses RHEL on GKE
match: {service: gke, os: rhel}
refuse: GKE has no node image with RHEL
---
kind: Overlay
name: aks-amazonlinux
description: Refuses Amazon Linux on AKS
match: {service: aks, os: amazonlinux}
refuse: AKS has no node image with Amazon Linux
---
kind: Overlay
name: aks-rhel
description: Refuses RHEL on AKS
match: {service: aks, os: rhel}
refuse: AKS has no node image with RHEL
---
kind: Overlay
name: gke-oraclelinux
description: Refuses Oracle Linux on GKE
match: {service: gke, os: oraclelinux}
refuse: GKE has no node image with Oracle Linux
---
kind: Overlay
name: aks-oraclelinux
description: Refuses Oracle Linux on AKS
match: {service: aks, os: oraclelinux}
refuse: AKS has no node image with Oracle Linux
---
kind: Overlay
name: gke-aws
description: Refuses the components for EC2 on GKE
match: {service: gke}
components:
  aws-efa: &ec2 {ifPresent: true, refuse: it needs EC2 nodes}
  aws-ebs-csi-driver: *ec2
---
kind: Overlay
name: aks-aws
description: Refuses the components for EC2 on AKS
match: {service: aks}
components:
  aws-efa: &ec2 {ifPresent: true, refuse: it needs EC2 nodes}
  aws-ebs-csi-driver: *ec2
---
kind: Overlay
name: oke-aws
description: Refuses the components for EC2 on OKE
match: {service: oke}
components:
  aws-efa: &ec2 {ifPresent: true, refuse: it needs EC2 nodes}
  aws-ebs-csi-driver: *ec2

kind: Overlay
name: eks-add-ons
description: Points Topograph at the EC2 API
match: {service: eks}
components:
  topograph: {ifPresent: true, values: {provider: {name: aws}}}
---
kind: Overlay
name: gke-add-ons
description: Points Topograph at Google's API, and gives Volcano a quota for critical pods
match: {service: gke}
components:
  topograph: {ifPresent: true, values: {provider: {name: gcp}}}
  volcano: {ifPresent: true, manifests: [gke-quota.yaml]}
---
kind: Overlay
name: oke-add-ons
description: Points Topograph at Oracle's API
match: {service: oke}
components:
  topograph: {ifPresent: true, values: {provider: {name: oci}}}

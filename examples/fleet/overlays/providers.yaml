# The node pools are made without the providers' drivers, so that the rings decide the version.
kind: Overlay
assumes: {gpuStack: operator}
---
# How the portal gets its cloud identity. Each cluster names its own `account`.
kind: Overlay
match: {service: eks}
vars:
  identity: {eks.amazonaws.com/role-arn: "arn:aws:iam::{{vars.account}}:role/{{cluster.name}}-portal"}
---
kind: Overlay
match: {service: gke}
vars:
  identity: {iam.gke.io/gcp-service-account: "portal@{{vars.account}}.iam.gserviceaccount.com"}
---
kind: Overlay
match: {service: aks}
vars:
  identity: {azure.workload.identity/client-id: "{{vars.account}}"}

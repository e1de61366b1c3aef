kind: Component
name: agentgateway-crds
description: agentgateway's CRDs
namespace: agentgateway-system
chart: {repository: oci://cr.agentgateway.dev/charts, name: agentgateway-crds, version: v1.4.1}
---
kind: Chart
name: agentgateway-crds

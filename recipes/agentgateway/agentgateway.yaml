kind: Component
name: agentgateway
description: A Gateway API controller for models and agents; it needs gateway-api and agentgateway-crds
namespace: agentgateway-system
chart: {repository: oci://cr.agentgateway.dev/charts, name: agentgateway, version: v1.4.1}
# The chart has no resource of these CRDs, so the order cannot be inferred.
dependsOn: [gateway-api, agentgateway-crds]
---
kind: Chart
name: agentgateway
kinds:
  agentgateway.dev/AgentgatewayBackend: {}
  agentgateway.dev/AgentgatewayModel: {}
  agentgateway.dev/AgentgatewayParameters: {}
  agentgateway.dev/AgentgatewayPolicy: {}
scheduling:
  system:
    nodeSelector: [nodeSelector]
    tolerations: [tolerations]
images:
  variables: ["AGW_PROXY_IMAGE_REGISTRY/AGW_PROXY_IMAGE_REPOSITORY:AGW_PROXY_IMAGE_TAG"]

kind: Component
name: gateway-api
description: The CRDs of the Gateway API's standard channel, from its Git repository
# The component has no namespaced object.
namespace: kube-system
files: ["https://github.com/kubernetes-sigs/gateway-api//config/crd/standard?ref=v1.6.1"]

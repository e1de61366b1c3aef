# Not a chart of its own: `bringsKinds` in any Chart document counts for every cluster.
# An operator creates CRDs for each resource of these kinds.
kind: Chart
name: common-brought-kinds
kinds:
  templates.gatekeeper.sh/ConstraintTemplate:
    bringsKinds: ["constraints.gatekeeper.sh/{spec.crd.spec.names.kind}"]
  apiextensions.crossplane.io/CompositeResourceDefinition:
    bringsKinds: ["{spec.group}/{spec.names.kind}", "{spec.group}/{spec.claimNames.kind}"]
  pkg.crossplane.io/Provider:
    bringsKinds: ["*.crossplane.io/*", "*.upbound.io/*", "*"]
  pkg.crossplane.io/Configuration:
    bringsKinds: ["*"]
  kro.run/ResourceGraphDefinition:
    bringsKinds: ["kro.run/{spec.schema.kind}", "{spec.schema.group}/{spec.schema.kind}"]
  operators.coreos.com/Subscription:
    bringsKinds: ["*"]
  olm.operatorframework.io/ClusterExtension:
    bringsKinds: ["*"]

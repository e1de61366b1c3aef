kind: Component
name: gatekeeper
description: Admission policies in Rego or CEL; it denies nothing until you add a constraint
namespace: gatekeeper-system
# The chart would set these labels with a Job.
namespaceLabels:
  admission.gatekeeper.sh/ignore: no-self-managing
  pod-security.kubernetes.io/enforce: restricted
  pod-security.kubernetes.io/enforce-version: v1.24
chart: {repository: https://open-policy-agent.github.io/gatekeeper/charts, name: gatekeeper, version: 3.23.0}
values:
  postInstall:
    labelNamespace: {enabled: false}
---
kind: Chart
name: gatekeeper
kinds:
  # brought-kinds.yaml says which CRD a template brings.
  templates.gatekeeper.sh/ConstraintTemplate: {}
hooks:
  Job/*update-crds-hook: {action: drop, because: the CRD stage updates the CRDs}
  Job/*probe-webhook-post-install: {action: drop, because: later stages wait for the webhook and retry}
scheduling:
  system:
    nodeSelector: [controllerManager.nodeSelector, audit.nodeSelector]
    tolerations: [controllerManager.tolerations, audit.tolerations]

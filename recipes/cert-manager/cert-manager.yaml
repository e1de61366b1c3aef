kind: Component
name: cert-manager
description: Certificates for webhooks
namespace: cert-manager
chart: {repository: https://charts.jetstack.io, name: cert-manager, version: v1.21.1}
values:
  crds: {enabled: true}
---
kind: Chart
name: cert-manager
byVersion:
  - {versions: "1.21", supports: ">= 1.33, <= 1.36"}
  - {versions: "1.20", supports: ">= 1.32, <= 1.35"}
  - {versions: "1.19", supports: ">= 1.31, <= 1.35"}
  - {versions: ">= 1.17, <= 1.18", supports: ">= 1.29, <= 1.33"}
kinds:
  # Both controllers know when these are ready.
  cert-manager.io/Certificate: {stage: withWorkload}
  cert-manager.io/Issuer: {stage: withWorkload}
  cert-manager.io/ClusterIssuer: {stage: withWorkload}
  acme.cert-manager.io/Challenge: {finalizer: acme.cert-manager.io/finalizer}
injects: [cert-manager.io/inject-ca-from, cert-manager.io/inject-ca-from-secret, cert-manager.io/inject-apiserver-ca]
hooks:
  Job/*startupapicheck: {action: drop, because: later stages wait for the webhook and retry}
scheduling:
  system:
    nodeSelector: [nodeSelector, webhook.nodeSelector, cainjector.nodeSelector]
    tolerations: [tolerations, webhook.tolerations, cainjector.tolerations]
images:
  arguments: [--acme-http01-solver-image]
linked:
  pins:
    startupapicheck.enabled: false

kind: Component
name: sealed-secrets
description: Turns SealedSecrets, which are safe to keep in Git, into Secrets
namespace: sealed-secrets
chart: {repository: https://bitnami.github.io/sealed-secrets, name: sealed-secrets, version: 2.19.1}
---
kind: Chart
name: sealed-secrets
kinds:
  bitnami.com/SealedSecret: {}
scheduling:
  system:
    nodeSelector: [nodeSelector]
    tolerations: [tolerations]

kind: Component
name: external-secrets
description: Creates Secrets from a vault; it does nothing until you add a SecretStore
namespace: external-secrets
chart: {repository: https://charts.external-secrets.io, name: external-secrets, version: 2.9.0}
---
kind: Chart
name: external-secrets
byVersion:
  - {versions: "2.9", supports: "1.36"}
  - {versions: "2.8", supports: ">= 1.35, <= 1.36"}
kinds:
  external-secrets.io/ExternalSecret:
    finalizer: externalsecrets.external-secrets.io/externalsecret-cleanup
    ready: &ready {condition: Ready, builtIntoArgocd: true}
  external-secrets.io/ClusterExternalSecret:
    finalizer: externalsecrets.external-secrets.io/clusterexternalsecret-cleanup
    ready: *ready
  # A store has its finalizer while a PushSecret that deletes its remote secret uses the store.
  external-secrets.io/SecretStore: &store {finalizer: secretstore.externalsecrets.io/finalizer, ready: *ready}
  external-secrets.io/ClusterSecretStore: *store
  external-secrets.io/PushSecret: {finalizer: pushsecret.externalsecrets.io/finalizer, ready: *ready}
  external-secrets.io/ClusterPushSecret: {ready: {condition: Ready}}
  generators.external-secrets.io/GeneratorState: {finalizer: generatorstate.externalsecrets.io/finalizer}
scheduling:
  system:
    nodeSelector: [global.nodeSelector]
    tolerations: [global.tolerations]

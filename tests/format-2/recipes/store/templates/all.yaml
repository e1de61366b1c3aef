---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: stores.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Store, plural: stores}
  versions:
    - {name: v1, served: true, storage: true, subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: store-operator}
spec:
  selector: {matchLabels: {app: store-operator}}
  template:
    metadata: {labels: {app: store-operator}}
    spec: {containers: [{name: main, image: "example.com/store-operator:1"}]}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent}
spec:
  selector: {matchLabels: {app: agent}}
  template:
    metadata: {labels: {app: agent}}
    spec: {containers: [{name: main, image: "example.com/agent:1"}]}
---
apiVersion: example.com/v1
kind: Store
metadata: {name: main}
spec: {size: 1}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: steps}
data: {run: one}
---
apiVersion: batch/v1
kind: Job
metadata: {name: prepare, annotations: {helm.sh/hook: "pre-install,pre-upgrade"}}
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, image: "example.com/prepare:1"}]
      volumes: [{name: v, configMap: {name: steps}}]

# Outside kube-system, GKE admits a pod of these priorities only under a quota that names them.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: critical-pods
spec:
  # Several agents run on each node, and the count is not meant to limit them.
  hard: {pods: "100000"}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [system-cluster-critical, system-node-critical]}

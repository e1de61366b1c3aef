# What the public charts need besides the values that Helm itself needs, by the name of the chart.
# `needs` lists the charts that bring their prerequisites. `pasted` is what the hints of a first compile offer.
aws-load-balancer-controller: {needs: [cert-manager], pasted: {enableCertManager: true}}
dcgm-exporter: {needs: [prometheus-operator-crds]}
etcd: {pasted: {auth: {token: {privateKey: {existingSecret: etcd-jwt-token-existing}}}}}
gpu-operator-charts: {needs: [cert-manager]}
kserve-llmisvc-resources: {needs: [cert-manager, kserve-crd]}
kserve-resources: {needs: [cert-manager, kserve-crd]}
mariadb-cluster: {needs: [mariadb-operator-crds]}
opentelemetry-kube-stack: {needs: [cert-manager]}
rook-ceph-cluster: {needs: [rook-ceph]}
slurm: {needs: [slurm-operator-crds]}
slurm-operator: {needs: [cert-manager]}
vertical-pod-autoscaler:
  pasted: {admissionController: {tls: {existingSecret: vertical-pod-autoscaler-admission-controller-tls-existing}}}

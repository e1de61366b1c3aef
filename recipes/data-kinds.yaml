# Not a chart of its own: any facts' `holdsData` counts for every cluster.
# These are common kinds whose specs do not show whether deleting one deletes data.
kind: Chart
name: common-data-kinds
kinds:
  ceph.rook.io/CephBlockPool: {holdsData: true}
  ceph.rook.io/CephCluster: {holdsData: true}
  ceph.rook.io/CephFilesystem: {holdsData: true}
  ceph.rook.io/CephObjectStore: {holdsData: true}
  elasticsearch.k8s.elastic.co/Elasticsearch: {holdsData: true}
  longhorn.io/Volume: {holdsData: true}
  objectbucket.io/ObjectBucketClaim: {holdsData: true}
  rabbitmq.com/RabbitmqCluster: {holdsData: true}
  argoproj.io/ClusterWorkflowTemplate: {holdsData: false}
  argoproj.io/CronWorkflow: {holdsData: false}
  argoproj.io/WorkflowTemplate: {holdsData: false}
  kyverno.io/ClusterPolicy: {holdsData: false}
  kyverno.io/Policy: {holdsData: false}

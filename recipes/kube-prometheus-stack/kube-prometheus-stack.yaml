kind: Component
name: kube-prometheus-stack
description: Prometheus, Alertmanager and the node and cluster exporters
namespace: monitoring
namespaceLabels:
  # The node exporter reads the host.
  pod-security.kubernetes.io/enforce: privileged
chart: {repository: https://prometheus-community.github.io/helm-charts, name: kube-prometheus-stack, version: 82.8.0}
charts: rendered
# prometheus-operator-crds ships them too, and the operator should get those of its own version.
owns: [CustomResourceDefinition/*]
values:
  # It needs a password. To have it, create a Secret and name that in `grafana.admin.existingSecret`.
  grafana: {enabled: false}
  alertmanager:
    # Receivers hold credentials, so `alertmanager.config` is not used. Alerts go nowhere until
    # the Secret alertmanager-kube-prometheus-stack-alertmanager is created outside Git.
    alertmanagerSpec: {useExistingSecret: true}
  prometheus:
    # Data lasts as long as the pod, unless `storageSpec` names a storage class of the site.
    prometheusSpec:
      # Other components' monitors and rules do not carry this release's label.
      serviceMonitorSelectorNilUsesHelmValues: false
      podMonitorSelectorNilUsesHelmValues: false
      probeSelectorNilUsesHelmValues: false
      ruleSelectorNilUsesHelmValues: false
      scrapeConfigSelectorNilUsesHelmValues: false
  prometheus-node-exporter:
    # The chart would tolerate every taint.
    tolerations:
      - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
---
kind: Chart
name: kube-prometheus-stack
kinds:
  # No finalizers while the operator's StatusForConfigurationResources gate is off, as it is by default.
  # Argo CD knows when a Prometheus is ready. The claims of all four stay, unless their retention policy says otherwise.
  monitoring.coreos.com/Prometheus: {holdsData: false}
  monitoring.coreos.com/PrometheusAgent: &server {ready: {condition: Available}, holdsData: false}
  monitoring.coreos.com/Alertmanager: *server
  monitoring.coreos.com/ThanosRuler: *server
  monitoring.coreos.com/AlertmanagerConfig: {}
  # No workload needs these, so none has to wait for this operator.
  monitoring.coreos.com/PodMonitor: &late {stage: resources}
  monitoring.coreos.com/Probe: *late
  monitoring.coreos.com/PrometheusRule: *late
  monitoring.coreos.com/ScrapeConfig: *late
  monitoring.coreos.com/ServiceMonitor: *late
hooks:
  Job/*admission-create: {action: run, because: it makes the certificate that the operator mounts}
  Job/*admission-patch: {action: run, because: it gives the webhooks that certificate's CA}
  Job/*crds-upgrade: {action: drop, because: the CRD stage updates the CRDs}
  ConfigMap/*crds-upgrade: {action: drop, because: the CRD stage updates the CRDs}
scheduling:
  system:
    nodeSelector:
      - prometheusOperator.nodeSelector
      - prometheusOperator.admissionWebhooks.patch.nodeSelector
      - prometheusOperator.admissionWebhooks.deployment.nodeSelector
      - prometheus.prometheusSpec.nodeSelector
      - alertmanager.alertmanagerSpec.nodeSelector
      - thanosRuler.thanosRulerSpec.nodeSelector
      - kube-state-metrics.nodeSelector
      - grafana.nodeSelector
    tolerations:
      - prometheusOperator.tolerations
      - prometheusOperator.admissionWebhooks.patch.tolerations
      - prometheusOperator.admissionWebhooks.deployment.tolerations
      - prometheus.prometheusSpec.tolerations
      - alertmanager.alertmanagerSpec.tolerations
      - thanosRuler.thanosRulerSpec.tolerations
      - kube-state-metrics.tolerations
      - grafana.tolerations
      - prometheus-node-exporter.tolerations
  gpu:
    tolerations: [prometheus-node-exporter.tolerations]
images:
  arguments: [--prometheus-config-reloader, "--*-default-base-image"]
  resources:
    monitoring.coreos.com/Alertmanager: [image]
    monitoring.coreos.com/Prometheus: [image]
    monitoring.coreos.com/PrometheusAgent: [image]
    monitoring.coreos.com/ThanosRuler: [image]
linked:
  refuse: it can make up a new Grafana password at every sync, and no contract can rule that out

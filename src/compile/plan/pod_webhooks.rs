//! Tells whether an admission webhook would change or refuse a workload, or the workload's pods.

use serde_json::{Value, json};

use super::servers::{device_domains, matches_resource};
use crate::base::json::{entries, is_truthy, items, text};
use crate::kubernetes::Object;
use crate::kubernetes::selector::selects;

/// A workload, with the labels of its namespace.
pub struct Subject<'a> {
    pub workload: &'a Object,
    pub namespace_labels: Value,
}

impl<'a> Subject<'a> {
    pub fn new(workload: &'a Object, namespace: Option<&Object>) -> Self {
        let mut namespace_labels = json!({"kubernetes.io/metadata.name": workload.id.namespace});
        for (key, value) in namespace.and_then(|each| each.metadata.get("labels")).into_iter().flat_map(entries) {
            namespace_labels[key] = value.clone();
        }
        Self { workload, namespace_labels }
    }

    /// Returns the metadata of the workload and of its pods, each with the group and the resource that rules name.
    fn requests(&self) -> [(&str, String, Value); 2] {
        let Object { id, metadata, .. } = self.workload;
        let template = self.workload.pod_spec_pointer().unwrap_or_default().trim_end_matches("/spec");
        let of_pods = self.workload.body.value().pointer(&format!("{template}/metadata")).cloned().unwrap_or_default();
        let own = (id.kind.group(), format!("{}s", id.kind.kind().to_lowercase()), json!(metadata));
        [own.clone(), if id.is("Pod") { own } else { ("", "pods".into(), of_pods) }]
    }

    /// Whether the workload, or its pods, have one of these keys as a label or an annotation.
    pub fn has_any_key(&self, keys: &[String]) -> bool {
        let has = |metadata: &Value, key: &String| {
            ["labels", "annotations"].iter().any(|field| metadata[field].get(key).is_some())
        };
        self.requests().iter().any(|(_, _, metadata)| keys.iter().any(|key| has(metadata, key)))
    }

    pub fn is_affected_by(&self, configuration: &Object, webhook: &Value) -> bool {
        let is_mutating = configuration.id.kind.kind().starts_with("Mutating");
        let selectors = [&webhook["namespaceSelector"], &webhook["objectSelector"]];
        // Cluster infrastructure, such as DNS, may be what the webhook itself needs.
        let is_exempt = self.workload.id.namespace.as_deref() == Some("kube-system") && !is_opt_in(webhook);
        if (!is_mutating && webhook["failurePolicy"] == "Ignore")
            || is_exempt
            || !selects(selectors[0], &self.namespace_labels)
        {
            return false;
        }
        self.requests().iter().any(|(group, resource, metadata)| {
            let has = |list: &Value, wanted: &str| items(list).iter().any(|each| each == wanted || each == "*");
            let is_listed = |rule: &Value| {
                has(&rule["apiGroups"], group)
                    && has(&rule["operations"], "CREATE")
                    && rule["scope"] != "Cluster"
                    && items(&rule["resources"]).iter().any(|each| matches_resource(text(each), resource))
            };
            items(&webhook["rules"]).iter().any(is_listed) && selects(selectors[1], &metadata["labels"])
        })
    }
}

/// Whether a webhook affects only the namespaces or objects that have a certain label.
pub fn is_opt_in(webhook: &Value) -> bool {
    [&webhook["namespaceSelector"], &webhook["objectSelector"]].into_iter().any(asks_for_a_label)
}

/// Whether a workload needs a volume or a device, which any other workload may have to provide first.
pub fn needs_a_driver(workload: &Object) -> bool {
    let volumes = workload.pod_spec().map(|pod| items(&pod["volumes"])).unwrap_or_default();
    volumes
        .iter()
        .any(|volume| ["persistentVolumeClaim", "ephemeral", "csi"].iter().any(|kind| volume[kind].is_object()))
        || is_truthy(&workload.field("spec")["volumeClaimTemplates"])
        || !device_domains(workload).is_empty()
}

fn asks_for_a_label(selector: &Value) -> bool {
    let is_positive = |expression: &Value| ["In", "Exists"].contains(&text(&expression["operator"]));
    is_truthy(&selector["matchLabels"]) || items(&selector["matchExpressions"]).iter().any(is_positive)
}

#[cfg(test)]
mod tests {
    use crate::testing::objects::{deployment, manifest, webhook};
    use crate::testing::sandbox::Sandbox;

    const WAIT: &str = "Deployment/injector: the webhook a.example.com must be ready";

    fn project(kind: &str, resource: &str, fields: &str) -> Sandbox {
        let rules = format!(
            "rules: [{{apiGroups: ['*'], apiVersions: ['*'], operations: [CREATE], resources: [{resource}]}}], {fields}"
        );
        let objects = deployment("injector", "")
            + &manifest("v1", "Service", "injector", "", "spec: {selector: {app: injector}, ports: [{port: 443}]}")
            + &manifest(
                "admissionregistration.k8s.io/v1",
                &format!("{kind}WebhookConfiguration"),
                "w",
                "",
                &webhook("injector", &rules),
            );
        Sandbox::of(&objects).manifests("web", &deployment("web", ""))
    }

    fn follows(project: Sandbox) -> bool {
        let plan = project.plan();
        let has_edge = plan.edges_of("web").iter().any(|edge| edge.starts_with("w: "));
        assert_eq!(plan.waits_of("w") == [WAIT], has_edge);
        has_edge
    }

    #[test]
    fn a_workload_follows_a_webhook_that_would_change_or_refuse_it() {
        let by_namespace = project("Mutating", "pods", "namespaceSelector: {matchLabels: {sidecars: enabled}}");
        assert!(follows(by_namespace.clone().set("web", "namespaceLabels: {sidecars: enabled}")));
        assert!(!follows(by_namespace));
        let by_pod = |values: &str| {
            format!("objectSelector: {{matchExpressions: [{{key: app, operator: In, values: [{values}]}}]}}")
        };
        assert!(follows(project("Mutating", "pods", &by_pod("web"))));
        assert!(!follows(project("Mutating", "pods", &by_pod("other"))));
        assert!(follows(project("Mutating", "pods", "failurePolicy: Ignore")));
        assert!(follows(project("Validating", "deployments", "")));
        assert!(!follows(project("Validating", "deployments", "failurePolicy: Ignore")));
        assert!(!follows(project("Validating", "configmaps", "")));
    }

    #[test]
    fn unless_that_makes_a_cycle_or_the_webhook_is_known_to_leave_it_alone() {
        let all_pods = project("Mutating", "pods", "");
        assert!(!follows(all_pods.clone().set("w", "dependsOn: [web]")));
        assert!(!follows(all_pods.clone().set("web", "namespace: kube-system")));
        let stateful = all_pods.world.work_tree["recipes/w.yaml"].replace(
            "spec: {containers",
            "spec: {volumes: [{name: v, persistentVolumeClaim: {claimName: c}}], containers",
        );
        assert!(!follows(all_pods.clone().manifests("w", &stateful)));
        let described =
            all_pods.set("w", "manifests: null, files: [w.yaml]").facts("w", "injects: [example.com/queue]");
        assert!(!follows(described.clone()));
        assert!(follows(
            described
                .manifests("web", &deployment("web", "").replace("  labels: {", "  labels: {example.com/queue: a, "))
        ));
    }
}

//! Generates the Jobs that create and update a component's generated Secrets. They are hooks, and are planned as such.
//!
//! The first Job can only create the Secrets. The second Job exists only after a change to their keys or settings.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::script::{self, Scripts};
use crate::base::digest::Digest;
use crate::compile::stack::Stack;
use crate::compile::transform::expanded::Expanded;
use crate::compile::transform::formula::GeneratedSecret;
use crate::kubernetes::Object;
use crate::kubernetes::apis::{ADMISSION_API_VERSION, ADMISSION_POLICIES_SINCE, RBAC};
use crate::kubernetes::network::may_be_cni;
use crate::language::Target;
use crate::store::{GENERATES, GuardPod};

/// The label of every generated Secret.
const GENERATED: &str = "aicr.dev/generated";
const PURPOSE: &str = "secret-generator";
/// Lower than any weight in a chart, because the chart's own hooks may read the Secrets.
const WEIGHT: i64 = i32::MIN as i64;

pub fn objects(stack: &Stack, target: Target, expanded: &Expanded) -> Vec<Object> {
    let secrets = &expanded.generated;
    if secrets.is_empty() {
        return Vec::new();
    }
    let pod = GuardPod::new(stack.settings.guard(target), &stack.cluster);
    let maker = Maker { expanded, scripts: script::write(secrets), pod };
    let mut create_rules = vec![(json!(["create"]), false)];
    if maker.scripts.create_reads {
        create_rules.push((json!(["get"]), true));
    }
    let mut documents = maker.settings();
    documents.extend(maker.job("create", "pre-install,pre-upgrade", &maker.scripts.create, &create_rules));
    documents.extend(maker.job("update", "pre-upgrade", &maker.scripts.update, &[(json!(["get", "patch"]), true)]));
    // A component with its own AppProject or ServiceAccount may lack the rights for a cluster-scoped policy.
    let spec = &expanded.component.spec.node;
    let is_confined = spec.find(&["argocd", "project"]).or(spec.find(&["flux", "serviceAccountName"])).is_some();
    if stack.cluster.kubernetes.minor() >= ADMISSION_POLICIES_SINCE && !is_confined {
        documents.extend(maker.policy());
    }
    documents.into_iter().map(Object::generated).collect()
}

struct Maker<'a> {
    expanded: &'a Expanded<'a>,
    scripts: Scripts,
    pod: GuardPod,
}

impl Maker<'_> {
    fn name(&self, verb: &str) -> String {
        format!("aicr-{verb}-secrets-{}", self.expanded.component.name)
    }

    /// The Jobs run beside the first Secret, where the component's own namespace may not exist.
    fn namespace(&self) -> &str {
        namespace_of(&self.expanded.generated[0])
    }

    fn head(&self, api_version: &str, kind: &str, name: &str, namespace: Option<&str>, events: &str) -> Value {
        let annotations = json!({"helm.sh/hook": events, "helm.sh/hook-weight": WEIGHT.to_string()});
        let mut head = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}});
        let metadata = json!({"namespace": namespace, "labels": self.labels(), "annotations": annotations});
        json_patch::merge(&mut head["metadata"], &metadata);
        head
    }

    fn labels(&self) -> Value {
        self.pod.labels(PURPOSE)
    }

    fn settings_name(&self, secret: usize) -> String {
        let id = &self.expanded.generated[secret].object.id;
        if id.namespace.as_deref() == Some(self.namespace()) {
            return format!("aicr-settings-{}", id.name);
        }
        Digest::of_data(id).name_after(&format!("aicr-settings-{}", id.name))
    }

    /// Returns the Secrets that hold everything in the generated Secrets that is not random.
    fn settings(&self) -> Vec<Value> {
        let mut secrets: BTreeMap<usize, Value> = BTreeMap::new();
        for piece in &self.scripts.texts {
            let name = self.settings_name(piece.secret);
            let new = || self.head("v1", "Secret", &name, Some(self.namespace()), "pre-install,pre-upgrade");
            secrets.entry(piece.secret).or_insert_with(new)["stringData"][&piece.name] = json!(piece.text);
        }
        secrets.into_values().collect()
    }

    /// Returns a Job with its ServiceAccount and roles. Each rule has its verbs, and whether it names the Secrets.
    fn job(&self, verb: &str, events: &str, script: &str, rules: &[(Value, bool)]) -> Vec<Value> {
        let (name, secrets) = (self.name(verb), &self.expanded.generated);
        let mut documents = vec![self.head("v1", "ServiceAccount", &name, Some(self.namespace()), events)];
        for namespace in BTreeSet::from_iter(secrets.iter().map(namespace_of)) {
            let in_namespace = secrets.iter().filter(|secret| namespace_of(secret) == namespace);
            let names: Vec<_> = in_namespace.map(|secret| &secret.object.id.name).collect();
            let [mut role, mut binding] = ["Role", "RoleBinding"]
                .map(|kind| self.head(&format!("{RBAC}/v1"), kind, &name, Some(namespace), events));
            let rule = |(verbs, is_by_name): &(Value, bool)| match is_by_name {
                true => json!({"apiGroups": [""], "resources": ["secrets"], "resourceNames": names, "verbs": verbs}),
                false => json!({"apiGroups": [""], "resources": ["secrets"], "verbs": verbs}),
            };
            role["rules"] = rules.iter().map(rule).collect();
            binding["roleRef"] = json!({"apiGroup": RBAC, "kind": "Role", "name": name});
            binding["subjects"] = json!([{"kind": "ServiceAccount", "name": name, "namespace": self.namespace()}]);
            documents.extend([role, binding]);
        }
        let mut job = self.head("batch/v1", "Job", &name, Some(self.namespace()), events);
        if verb == "create" {
            job["metadata"]["annotations"][GENERATES] = self.qualified_names().join(",").into();
        }
        job["spec"] = json!({"template": self.template(&name, script)});
        documents.push(job);
        documents
    }

    fn qualified_names(&self) -> Vec<String> {
        self.expanded
            .generated
            .iter()
            .map(|secret| format!("{}/{}", namespace_of(secret), secret.object.id.name))
            .collect()
    }

    fn template(&self, service_account: &str, script: &str) -> Value {
        let mut variables = vec![json!({"name": "HOME", "value": "/tmp"})];
        for (index, secret) in self.expanded.generated.iter().enumerate() {
            variables.push(json!({"name": format!("MANIFEST_{}", index + 1), "value": manifest_of(secret)}));
        }
        for (index, piece) in self.scripts.texts.iter().enumerate() {
            let reference = json!({"name": self.settings_name(piece.secret), "key": piece.name});
            variables.push(json!({"name": format!("TEXT_{}", index + 1), "valueFrom": {"secretKeyRef": reference}}));
        }
        let mut template = self.pod.template(PURPOSE);
        let pod = &mut template["spec"];
        pod["serviceAccountName"] = service_account.into();
        json_patch::merge(
            &mut pod["containers"][0],
            &json!({"name": "generate", "command": ["sh", "-c", script], "env": variables}),
        );
        // The pod network does not exist until this component runs.
        if self.expanded.objects.iter().any(may_be_cni) {
            json_patch::merge(pod, &json!({"hostNetwork": true, "tolerations": [{"operator": "Exists"}]}));
        }
        template
    }

    /// RBAC cannot limit `create` to a name, so an admission policy does.
    fn policy(&self) -> [Value; 2] {
        let name = self.name("create");
        let user = json!(format!("system:serviceaccount:{}:{name}", self.namespace()));
        let expression = format!("request.namespace + '/' + object.metadata.name in {}", json!(self.qualified_names()));
        let policy = json!({
            "matchConstraints": {"resourceRules": [
                {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["secrets"]},
            ]},
            "matchConditions": [{"name": "generator", "expression": format!("request.userInfo.username == {user}")}],
            "validations": [{"expression": expression, "message": "this Job may create only its component's generated Secrets"}],
        });
        let binding = json!({"policyName": name, "validationActions": ["Deny"]});
        [("ValidatingAdmissionPolicy", policy), ("ValidatingAdmissionPolicyBinding", binding)].map(|(kind, spec)| {
            let mut document = self.head(ADMISSION_API_VERSION, kind, &name, None, "pre-install,pre-upgrade");
            document["spec"] = spec;
            document
        })
    }
}

fn namespace_of(secret: &GeneratedSecret) -> &str {
    secret.object.id.namespace.as_deref().unwrap_or_default()
}

/// Returns a Secret without its data, as JSON that ends with `metadata`.
fn manifest_of(secret: &GeneratedSecret) -> String {
    let object = &secret.object;
    let settings = secret
        .keys
        .iter()
        .filter(|(_, formula)| formula.has_text() && formula.randoms().is_empty())
        .map(|(key, _)| key.as_str());
    // The version labels would go stale, or else the Jobs would run at every upgrade.
    let additions = json!({
        "labels": {GENERATED: "true", "helm.sh/chart": null, "chart": null, "app.kubernetes.io/version": null},
        "annotations": {"aicr.dev/settings": Vec::from_iter(settings).join(" ")},
    });
    let mut metadata = json!({});
    for fields in [&json!(object.metadata), &additions] {
        json_patch::merge(&mut metadata, fields);
    }
    if let Some(annotations) = metadata["annotations"].as_object_mut() {
        annotations.retain(|key, _| !key.starts_with("helm.sh/") && !key.starts_with("argocd.argoproj.io/"));
    }
    let mut manifest = json!({"apiVersion": "v1", "kind": "Secret"});
    let fields = json!({"type": object.field("type"), "immutable": object.field("immutable"), "metadata": metadata});
    json_patch::merge(&mut manifest, &fields);
    // The kubelet would expand `$(NAME)` in a variable.
    manifest.to_string().replace('$', "\\u0024")
}

//! Generates the admission policies that enforce the gates. One Application holds them and the gates' namespace.
//!
//! That Application syncs independently of the others. A gate still cannot open early: its namespace is created last,
//! and one policy rejects every key that has no binding yet.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::common::{COMPARE_OPTIONS, WAVE};
use super::gates::{CHART_KEY, GATE_LABEL, Parameter, kind_label, qualified};
use super::keep_list;
use crate::base::diagnostic::{Diagnostic, Result};
use crate::compile::emit::emitter::Emitter;
use crate::compile::emit::manifest::ARGOCD_SYNC_OPTIONS;
use crate::compile::emit::readiness;
use crate::compile::stack::Stack;
use crate::kubernetes::GroupKind;
use crate::kubernetes::apis::{self, ADMISSION_API_VERSION, ADMISSION_POLICIES_SINCE};
use crate::store::DIGEST;

pub const POLICY: &str = "ValidatingAdmissionPolicy";
pub const BINDING: &str = "ValidatingAdmissionPolicyBinding";
/// The prefix of the message with which the API server rejects a closed gate.
pub const WAITING: &str = "waiting for ";
const BINDING_WAVE: i64 = -2;
const KNOWN_KEYS_WAVE: i64 = -1;

pub fn refuse_old_kubernetes(stack: &Stack) -> Result<()> {
    let cluster = &stack.cluster;
    if cluster.kubernetes.minor() >= ADMISSION_POLICIES_SINCE {
        return Ok(());
    }
    let (name, version) = (&cluster.name, &cluster.kubernetes);
    Diagnostic::error(format!(
        "the cluster `{name}` runs Kubernetes {version}, and output for Argo CD needs 1.{ADMISSION_POLICIES_SINCE} or later"
    ))
    .at(cluster.node.place(&["kubernetes"]))
    .hint("ValidatingAdmissionPolicies enforce the order; upgrade the cluster, or compile it with `--target flux`")
    .into()
}

/// Returns the policies, the bindings and the namespace. `parameters` covers all gates of the cluster.
pub fn objects(emitter: &Emitter, parameters: &BTreeSet<Parameter>, has_keep_lists: bool) -> Vec<Value> {
    let namespace = &emitter.system_namespace();
    // Any served version of a kind can read all its objects, so one policy per kind is enough.
    let mut kinds: BTreeMap<_, _> =
        parameters.iter().map(|each| (each.kind.clone(), each.api_version.as_str())).collect();
    let mut objects = Vec::new();
    if has_keep_lists {
        kinds.insert(GroupKind::new("PodTemplate"), "v1");
        let name = policy_name(namespace, "keep");
        let (policy, binding) = keep_list::policy_and_binding(&name, namespace);
        objects.extend([object(POLICY, &name, BINDING_WAVE, policy), object(BINDING, &name, BINDING_WAVE, binding)]);
    }
    for (kind, api_version) in &kinds {
        objects.extend(policy_for(emitter, kind, api_version));
    }
    objects.extend(parameters.iter().map(|parameter| binding_for(namespace, parameter)));
    objects.extend(known_keys(namespace, parameters));
    objects.push(retained(emitter.system_namespace_object()));
    objects
}

fn policy_name(namespace: &str, suffix: &str) -> String {
    format!("{namespace}.{suffix}").to_lowercase()
}

fn gates_with(namespace: &str, label: &str) -> Value {
    json!({
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
        "objectSelector": {"matchLabels": {label: "true"}},
        "resourceRules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"], "resources": ["configmaps"]}],
    })
}

/// Returns the policy that checks awaited objects of one kind. It checks only the gate keys that are new or changed.
fn policy_for(emitter: &Emitter, kind: &GroupKind, api_version: &str) -> Vec<Value> {
    let namespace = &emitter.system_namespace();
    let name = policy_name(namespace, &qualified(kind));
    let key = format!("'{}_' + params.metadata.?namespace.orValue('') + '_' + params.metadata.name", qualified(kind));
    let changed = "object.?data.orValue({}).filter(key, oldObject == null || oldObject.?data[?key].orValue('') != object.data[key])";
    let mut variables = vec![variable("key", &key), variable("changed", changed)];
    let mut is_awaited = "variables.key in variables.changed".to_owned();
    if matches!(kind.as_str(), "apps/Deployment" | "apps/StatefulSet") {
        // Argo CD names the Application in an annotation or in a label, depending on its tracking method.
        let owners = "[params.metadata.?annotations[?'argocd.argoproj.io/tracking-id'].orValue('').split(':')[0]] +\n\
                          params.metadata.?labels.orValue({}).map(label, params.metadata.labels[label])";
        variables.push(variable("owners", owners));
        is_awaited += &format!(
            " ||\nvariables.owners.exists(owner, '{CHART_KEY}' + owner.split('_')[owner.split('_').size() - 1] in variables.changed)"
        );
    }
    variables.push(variable("isAwaited", &is_awaited));
    let has_digest = format!(
        "!(variables.key in variables.changed) ||\nobject.data[variables.key] in ['any', params.metadata.?annotations[?'{DIGEST}'].orValue('')]"
    );
    let mut validations = vec![validation(kind, &has_digest, "to be synced to this commit")];
    if let Some(ready) = readiness::expression(emitter.options.project, kind, "params.") {
        validations.push(validation(kind, &format!("!variables.isAwaited ||\n{ready}"), "to be ready"));
    }
    let spec = json!({
        "paramKind": {"apiVersion": api_version, "kind": kind.kind()},
        "matchConstraints": gates_with(namespace, &kind_label(kind)),
        "variables": variables,
        "validations": validations,
    });
    let policy = object(POLICY, &name, BINDING_WAVE, spec);
    if apis::is_custom(kind) {
        return vec![policy];
    }
    // When the last binding for a built-in parameter kind is deleted, the API server stops watching that kind until
    // it restarts (kubernetes/kubernetes#130887). This binding matches nothing, and is never deleted.
    let spec = json!({
        "policyName": name,
        "validationActions": ["Deny"],
        "matchResources": {"objectSelector": {"matchLabels": {GATE_LABEL: "never"}}},
    });
    vec![retained(policy), retained(object(BINDING, &name, BINDING_WAVE, spec))]
}

/// Returns the binding for one gate key. A missing object closes the gate, but a linked chart may lack a workload kind.
fn binding_for(namespace: &str, parameter: &Parameter) -> Value {
    let policy = policy_name(namespace, &qualified(&parameter.kind));
    let (mut reference, suffix) = match &parameter.name {
        Some(name) => (json!({"name": name, "parameterNotFoundAction": "Deny"}), name.as_str()),
        None => (json!({"selector": {}, "parameterNotFoundAction": "Allow"}), &parameter.key[CHART_KEY.len()..]),
    };
    let mut name = policy.clone();
    if let Some(namespace) = &parameter.namespace {
        reference["namespace"] = json!(namespace);
        name += &format!(".{namespace}");
    }
    name += &format!("{}.{suffix}", if parameter.name.is_some() { "" } else { ".all-of" });
    let spec = json!({
        "policyName": policy,
        "validationActions": ["Deny"],
        "paramRef": reference,
        "matchResources": {"objectSelector": {"matchLabels": {parameter.label(): "true"}}},
    });
    object(BINDING, &name, BINDING_WAVE, spec)
}

/// Returns the policy, with its binding, that rejects a gate until the bindings for all the gate's keys exist.
fn known_keys(namespace: &str, parameters: &BTreeSet<Parameter>) -> [Value; 2] {
    let name = policy_name(namespace, "gates");
    let keys: BTreeSet<_> = parameters.iter().map(|parameter| format!("  '{}'", parameter.key)).collect();
    let expression = format!("object.?data.orValue({{}}).all(key, key in [\n{}\n])", Vec::from_iter(keys).join(",\n"));
    let message = format!("{WAITING}Application/{namespace} to be synced to this commit");
    let policy = json!({
        "matchConstraints": gates_with(namespace, GATE_LABEL),
        "validations": [{"expression": expression, "message": message}],
    });
    let binding = json!({"policyName": name, "validationActions": ["Deny"]});
    [object(BINDING, &name, BINDING_WAVE, binding), object(POLICY, &name, KNOWN_KEYS_WAVE, policy)]
}

fn variable(name: &str, expression: &str) -> Value {
    json!({"name": name, "expression": expression})
}

fn validation(kind: &GroupKind, expression: &str, goal: &str) -> Value {
    let subject = match kind.as_str() {
        "PodTemplate" => "the marker ' + params.metadata.name + '".to_owned(),
        kind_name => format!(
            "{}/' + params.metadata.name + (has(params.metadata.namespace) ? ' in ' + params.metadata.namespace : '') + '",
            kind_name.rsplit('/').next().unwrap_or_default()
        ),
    };
    json!({"expression": expression, "messageExpression": format!("'{WAITING}{subject} {goal}'")})
}

fn object(kind: &str, name: &str, wave: i64, spec: Value) -> Value {
    let metadata = json!({"name": name, "annotations": {WAVE: wave.to_string()}});
    json!({"apiVersion": ADMISSION_API_VERSION, "kind": kind, "metadata": metadata, "spec": spec})
}

fn retained(mut object: Value) -> Value {
    let annotations = json!({ARGOCD_SYNC_OPTIONS: "Prune=false,Delete=false", COMPARE_OPTIONS: "IgnoreExtraneous"});
    json_patch::merge(&mut object, &json!({"metadata": {"annotations": annotations}}));
    object
}

//! Admission policies that deny a request for as long as resources of some kind exist.

use serde_json::{Value, json};

use crate::kubernetes::{Crd, Object};

/// A policy and bindings that deny the requests in `rules` while `expression` is false of any resource of
/// `watched`. A namespaced kind is watched only in `namespaces`.
pub fn denial(
    name: &str,
    watched: &Crd,
    namespaces: &[&str],
    rules: &Value,
    expression: &str,
    message: &str,
) -> Vec<Object> {
    let api_version = "admissionregistration.k8s.io/v1";
    let version = watched.versions.first().map_or("v1", String::as_str);
    let policy = json!({
        "apiVersion": api_version,
        "kind": "ValidatingAdmissionPolicy",
        "metadata": {"name": name},
        "spec": {
            "failurePolicy": "Fail",
            "paramKind": {"apiVersion": format!("{}/{version}", watched.kind.group()), "kind": watched.kind.kind()},
            "matchConstraints": rules,
            "validations": [{"expression": expression, "message": message}],
        },
    });
    let binding = |namespace: Option<&&str>| {
        let mut reference = json!({"selector": {}, "parameterNotFoundAction": "Allow"});
        if let Some(namespace) = namespace {
            reference["namespace"] = json!(namespace);
        }
        json!({
            "apiVersion": api_version,
            "kind": "ValidatingAdmissionPolicyBinding",
            "metadata": {"name": namespace.map_or(name.to_owned(), |namespace| format!("{name}.{namespace}"))},
            "spec": {"policyName": name, "validationActions": ["Deny"], "paramRef": reference},
        })
    };
    let bindings =
        if namespaces.is_empty() { vec![binding(None)] } else { namespaces.iter().map(Some).map(binding).collect() };
    [policy].into_iter().chain(bindings).map(Object::generated).collect()
}

/// Denies the creation of one kind while a resource of another exists or is terminating.
pub fn exclusion(created: &Crd, existing: &Crd) -> Vec<Object> {
    let rules = json!({"resourceRules": [
        {"apiGroups": [created.kind.group()], "apiVersions": ["*"], "operations": ["CREATE"], "resources": [created.plural]},
    ]});
    let name = format!("aicr-no-{}-beside-{}", created.plural, existing.plural);
    let message = format!("a {} cannot be created while a {} exists", created.kind.kind(), existing.kind.kind());
    denial(&name, existing, &[], &rules, "params == null", &message)
}

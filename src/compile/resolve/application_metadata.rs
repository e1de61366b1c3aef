//! Checks the labels and annotations that a project gives its Applications, or all of its objects.

use std::collections::BTreeSet;

use serde_json::json;

use crate::base::diagnostic::{Diagnostic, Report};
use crate::base::yaml::{self, Node};
use crate::kubernetes::{KubernetesVersion, schema};
use crate::secrets;

/// `owner` is the node with the `argocd` field: a cluster's settings or a component.
pub fn check(owner: &Node, kubernetes: &KubernetesVersion, secret_vars: &BTreeSet<String>, report: &mut Report) {
    const RESERVED: [&str; 3] = ["aicr.dev/", "argocd.argoproj.io/", "app.kubernetes.io/instance"];
    for path in [&["argocd", "labels"][..], &["argocd", "annotations"], &["labels"]] {
        let Some(written) = owner.find(path).map(Node::without_nulls) else { continue };
        let field = path[path.len() - 1];
        for (key, value) in written.entries() {
            let entry = json!({key: value.to_value()});
            let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "any", field: entry}});
            let (problem, hint) = if RESERVED.iter().any(|start| key.starts_with(start)) {
                (
                    "is reserved: it controls how an Application is tracked, ordered or deleted".into(),
                    "use a key of your own",
                )
            } else if let Some(violation) = schema::built_in::violations(kubernetes, &object).into_iter().next() {
                (violation.problem, "the API server would reject the object")
            } else if !secrets::find_certain_secrets(&entry, secret_vars, &yaml::documents_in).is_empty() {
                ("holds a credential, which would be written to Git".into(), "put the credential in a Secret")
            } else {
                continue;
            };
            let error = Diagnostic::error(format!("`{key}` under `{}` {problem}", path.join(".")));
            report.push(error.at(&value.span).hint(hint).unquoted());
        }
    }
}

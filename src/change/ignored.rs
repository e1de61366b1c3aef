//! The fields of an object that its Application or Kustomization leaves alone.

use serde_json::Value;

use crate::base::json::{items, text};
use crate::kubernetes::ObjectId;

/// As JSON pointers. `child` is the Application or Kustomization.
pub fn ignored_paths<'a>(child: &'a Value, id: &ObjectId) -> Vec<&'a str> {
    let of_argocd = items(&child["spec"]["ignoreDifferences"]).iter().map(|rule| (rule, &rule["jsonPointers"]));
    let of_flux = items(&child["spec"]["ignore"]).iter().map(|rule| (&rule["target"], &rule["paths"]));
    let mut paths = Vec::new();
    for (target, pointers) in of_argocd.chain(of_flux) {
        if selects(target, id) {
            paths.extend(items(pointers).iter().map(text));
        }
    }
    paths
}

fn selects(target: &Value, id: &ObjectId) -> bool {
    let namespace = id.namespace.as_deref().unwrap_or_default();
    let parts = [("group", id.kind.group()), ("kind", id.kind.kind()), ("namespace", namespace), ("name", &id.name)];
    parts.into_iter().all(|(field, own)| {
        // For Flux, each is escaped as a regular expression.
        let wanted = text(&target[field]).replace('\\', "");
        ["", "*", own].contains(&wanted.as_str())
    })
}

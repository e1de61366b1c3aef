//! Reads RBAC rules to tell what a workload does with a custom kind.

use serde_json::Value;

use crate::base::json::{items, text};
use crate::kubernetes::apis::RBAC;
use crate::kubernetes::{Crd, Object, ObjectId};

/// Whether a role may write a kind's status or finalizers, as only an operator does.
pub fn may_reconcile(role: &Object, crd: &Crd) -> bool {
    let subresources = [format!("{}/status", crd.plural), format!("{}/finalizers", crd.plural)];
    subresources.iter().any(|resource| grants(role, crd.kind.group(), resource, &["update", "patch"]))
}

pub fn may_write(role: &Object, crd: &Crd) -> bool {
    grants(role, crd.kind.group(), &crd.plural, &["update", "patch"])
}

pub fn may_watch(role: &Object, crd: &Crd) -> bool {
    grants(role, crd.kind.group(), &crd.plural, &["watch"]) || grants(role, "*", "*", &["watch"])
}

pub fn may_update_webhooks(role: &Object, configuration: &ObjectId) -> bool {
    let resource = format!("{}s", configuration.kind.kind().to_lowercase());
    grants(role, configuration.kind.group(), &resource, &["update", "patch"])
}

/// Whether a role, or a binding to `cluster-admin`, allows creating CRDs.
pub fn may_create_crds(object: &Object) -> bool {
    let binds_admin = object.id.kind.group() == RBAC && object.field("roleRef")["name"] == "cluster-admin";
    binds_admin
        || grants(object, "apiextensions.k8s.io", "customresourcedefinitions", &["create"])
        || grants(object, "*", "*", &["create"])
}

/// Whether a role grants any of `verbs`. The rule must name `group`, since a wildcard says nothing about purpose.
fn grants(role: &Object, group: &str, resource: &str, verbs: &[&str]) -> bool {
    let grants_it = |rule: &Value| {
        items(&rule["apiGroups"]).iter().any(|each| each == group)
            && items(&rule["resources"]).iter().any(|each| each == resource || each == "*")
            && items(&rule["verbs"]).iter().any(|verb| verb == "*" || verbs.contains(&text(verb)))
    };
    role.id.kind.group() == RBAC && items(role.field("rules")).iter().any(grants_it)
}

//! The checks that every object gets.

use std::collections::BTreeMap;

use super::blame::Owned;
use crate::base::diagnostic::{Diagnostic, Report};
use crate::base::words::join;
use crate::compile::plan::operators::Operators;
use crate::compile::stack::Stack;
use crate::inventory::TASK_NAME;
use crate::kubernetes::{Object, ObjectId, apis, glob};

/// `unstable` has the objects that came out differently in a second render, by their first names.
pub fn refuse_unstable(owned: Owned, unstable: &BTreeMap<ObjectId, String>, report: &mut Report) {
    let Owned { component, object } = owned;
    let name = object.annotation(TASK_NAME).unwrap_or(&object.id.name).to_owned();
    let original = ObjectId { name, ..object.id.clone() };
    let Some(field) = unstable.get(&original) else { return };
    let error =
        Diagnostic::error(format!("`{}` renders differently each time: `{field}` of {original}", component.name)).hint(
            "a template makes up a password, certificate or time; \
         use the chart's option for an existing Secret or for issued certificates",
        );
    report.push(owned.point_at(error, &["kind"]));
}

pub fn refuse_secret_payload(owned: Owned, report: &mut Report) {
    let Owned { component, object } = owned;
    let (owner, name) = (&component.name, &object.id.name);
    let has_payload = object.id.is("Secret") && object.body.injected.is_none();
    let is_allowed =
        component.spec.allow_secrets.iter().any(|pattern| glob(pattern.trim_start_matches("Secret/"), name));
    if has_payload && !is_allowed {
        let error =
            Diagnostic::error(format!("the Secret {name} of `{owner}` has a payload, which would be written to Git"))
                .hint("create the Secret outside Git, and use the chart's option for an existing one")
                .hint(format!("or, if it holds nothing secret, add to `{owner}`:  allowSecrets: [{name}]"));
        report.push(owned.point_at(error, &["kind"]));
    }
}

pub fn refuse_unserved_version(owned: Owned, stack: &Stack, operators: &Operators, report: &mut Report) {
    let Object { id, api_version, .. } = owned.object;
    let (server, served): (String, Vec<String>) = if let Some(definition) = operators.definitions.get(&id.kind) {
        ("its CRD".into(), definition.crd.api_versions().collect())
    } else if apis::is_custom(&id.kind) || stack.provides(api_version, id.kind.kind()) {
        return;
    } else {
        let kubernetes = &stack.cluster.kubernetes;
        let of_kind = apis::served_by(kubernetes).filter(|api| api.kind.kind() == id.kind.kind());
        (format!("Kubernetes {kubernetes}"), of_kind.map(|api| api.api_version.to_owned()).collect())
    };
    if served.contains(api_version) {
        return;
    }
    let hint = if served.is_empty() {
        format!(
            "switch it off, or pick another version in the values; \
             if the cluster does serve this one, add:  provides: [{api_version}]"
        )
    } else {
        format!("use {}", join(served))
    };
    let error = Diagnostic::error(format!("{id} is {api_version}, which {server} does not serve")).hint(hint);
    report.push(owned.point_at(error, &["apiVersion"]));
}

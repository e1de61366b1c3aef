//! Explains why the API server rejects a gate under Argo CD.

use serde_json::Value;

use super::committed::Committed;
use crate::base::diagnostic::Result;
use crate::base::json::text;
use crate::base::yaml;
use crate::compile::emit::argocd::gates::FILE;
use crate::compile::emit::argocd::policies::{BINDING, POLICY, WAITING};
use crate::kubernetes::status::name_of;
use crate::kubernetes::{GroupKind, ObjectId, group_of};
use crate::store::{SYSTEM, system_namespace};

pub struct ClosedGate {
    /// Starts with "waiting for".
    pub reason: String,
    /// The `apiVersion` and identity of an awaited object that the API server says it cannot find.
    pub missing: Option<(String, ObjectId)>,
}

/// Returns what the gate is waiting for, or `None` if the rejection is a real error.
pub fn explain(output: &Committed, rejected: &ObjectId, message: &str) -> Result<Option<ClosedGate>> {
    let namespace = system_namespace(&output.inventory.cluster);
    if rejected.namespace.as_ref() != Some(&namespace) {
        return Ok(None);
    }
    let closed = |reason| Ok(Some(ClosedGate { reason, missing: None }));
    if message.contains(&format!("namespaces \"{namespace}\" not found")) {
        return closed(format!("{WAITING}Application/{namespace} to create its namespace"));
    }
    if !message.contains(&format!("{POLICY} '{namespace}.")) {
        return Ok(None);
    }
    if let Some(start) = message.find(&format!("request: {WAITING}")) {
        return closed(message[start + "request: ".len()..].replacen("the marker ", "the stage ", 1));
    }
    let path = output.folder(&format!("applications/{SYSTEM}/{FILE}"));
    let objects = yaml::documents_in(&output.place.store.read(&path)?.unwrap_or_default());
    let is_named = |each: &&Value, kind: &str, role: &str| {
        each["kind"] == kind && message.contains(&format!("{role} '{}'", name_of(each)))
    };
    let Some(policy) = objects.iter().find(|each| is_named(each, POLICY, POLICY)) else { return Ok(None) };
    let (api_version, kind) =
        (text(&policy["spec"]["paramKind"]["apiVersion"]), text(&policy["spec"]["paramKind"]["kind"]));
    let Some(binding) = objects.iter().find(|each| is_named(each, BINDING, "binding")) else {
        return closed(format!("{WAITING}the API server to serve the kind {kind}"));
    };
    let reference = &binding["spec"]["paramRef"];
    let id = ObjectId {
        kind: GroupKind::of(group_of(api_version), kind),
        namespace: reference["namespace"].as_str().map(str::to_owned),
        name: reference["name"].as_str().unwrap_or("*").to_owned(),
    };
    if !message.contains("failed to configure binding") {
        return closed(format!("{WAITING}{id} to report its status"));
    }
    // An Application records in a PodTemplate that it has applied its stage.
    let reason = if id.is("PodTemplate") {
        format!("{WAITING}the stage {} to be applied", id.name)
    } else {
        format!("{WAITING}{id} to be created")
    };
    Ok(Some(ClosedGate { reason, missing: Some((api_version.into(), id)) }))
}

//! Dry-runs each object the way Argo CD or Flux would apply it.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::base::diagnostic::Result;
use crate::base::json::items;
use crate::base::words::pattern;
use crate::compile::emit::manifest::ObjectPolicy;
use crate::compile::emit::{argocd, flux};
use crate::host::kubernetes::{ApiClient, DryRun, NOT_SERVED};
use crate::kubernetes::Object;
use crate::language::AllowedFields;
use crate::language::Target;
use crate::review::live::{
    LiveAction, LiveChange, as_controller_would_update, differences, keep_live_fields, live_change, merged,
};
use crate::secrets::{Mask, payloads_in};

/// An object of the output.
pub struct Desired<'a> {
    pub stage: &'a str,
    pub object: &'a Object,
    pub policy: &'a ObjectPolicy,
    /// The JSON pointers of the fields that the controller leaves as they are on the cluster.
    pub ignored_paths: Vec<&'a str>,
    pub allowed: AllowedFields,
}

pub struct DryRunner<'a> {
    cluster: &'a ApiClient,
    target: Target,
    /// Each desired object, with the live object if it exists.
    pub objects: Vec<(&'a Desired<'a>, Option<Value>)>,
    /// Hides the data of both the desired and the live Secrets.
    pub mask: Mask,
}

impl<'a> DryRunner<'a> {
    pub fn new(cluster: &'a ApiClient, target: Target, desired: &'a [Desired<'a>]) -> Result<Self> {
        let mut objects = Vec::new();
        let mut payloads = BTreeSet::new();
        for each in desired {
            let live = cluster.get(&each.object.api_version, &each.object.id)?;
            if each.object.body.crd.is_none() {
                for document in live.iter().chain([&each.object.to_value()]) {
                    payloads.extend(payloads_in(document).into_iter().chain(each.allowed.strings_in(document)));
                }
            }
            objects.push((each, live));
        }
        Ok(Self { cluster, target, objects, mask: Mask { payloads, ..Mask::default() } })
    }

    pub fn change(&self, desired: &Desired, live: Option<&Value>) -> Result<Option<LiveChange>> {
        let Desired { stage, object, policy, ignored_paths, .. } = desired;
        if object.encrypted_file().is_some() {
            let action = if live.is_some() { LiveAction::Encrypted } else { LiveAction::Added };
            return Ok(Some(LiveChange::new(stage, object, action)));
        }
        let mut document = object.to_value();
        if let Some(live) = live {
            if policy.is_create_only {
                return Ok(None);
            }
            keep_live_fields(&mut document, live, ignored_paths);
        }
        let manager = match self.target {
            Target::ArgoCd => argocd::common::FIELD_MANAGER,
            Target::Flux => flux::common::FIELD_MANAGER,
        };
        let updated = live.and_then(|live| as_controller_would_update(self.target, policy, live, &document));
        let id = &object.id;
        let collection = self.cluster.collection(&object.api_version, id.kind.kind(), id.namespace.as_deref())?;
        let response = match live.zip(updated.as_ref()) {
            Some((live, updated)) => collection.try_update(&id.name, [live, updated], manager)?,
            None => collection.try_apply(&id.name, &document, manager)?,
        };
        Ok(match (response, live) {
            (DryRun::Stored(_), None) => Some(LiveChange::new(stage, object, LiveAction::Added)),
            (DryRun::Stored(result), Some(live)) => self.compared(desired, live, &result),
            (DryRun::Refused(reason), _) => Some(self.refused(desired, live, &reason, &document)),
        })
    }

    fn compared(&self, desired: &Desired, live: &Value, result: &Value) -> Option<LiveChange> {
        let found = differences(live, result);
        if found.is_empty() {
            return None;
        }
        Some(live_change(
            desired.stage,
            (desired.object, desired.allowed.is_whole_object),
            live,
            &found,
            &self.mask.payloads,
        ))
    }

    fn refused(&self, desired: &Desired, live: Option<&Value>, reason: &str, sent: &Value) -> LiveChange {
        let Desired { stage, object, policy, .. } = desired;
        if let Some(earlier) = self.prerequisite(object, reason) {
            // The dry run failed, so only the fields that the output sets can be compared.
            let guess = live.and_then(|live| {
                let result = as_controller_would_update(self.target, policy, live, sent)
                    .unwrap_or_else(|| merged(live.clone(), sent));
                self.compared(desired, live, &result)
            });
            let action = if live.is_some() { LiveAction::Changed } else { LiveAction::Added };
            let change = guess.unwrap_or_else(|| LiveChange::new(stage, object, action));
            let reason = format!("the API server cannot validate it until {} is applied", earlier.id.selector());
            return LiveChange { reason: Some(reason), ..change };
        }
        if live.is_some() && policy.is_replaced && reason.contains("immutable") {
            return LiveChange::new(stage, object, LiveAction::Replaced);
        }
        let is_unchecked = reason.contains("failed calling webhook") || reason.contains("does not support dry run");
        let action = if is_unchecked { LiveAction::Unknown } else { LiveAction::Refused };
        let reason = self.mask.words(&without_values(object, reason));
        LiveChange { reason: Some(reason), ..LiveChange::new(stage, object, action) }
    }

    /// Returns the object in the output that must be applied before the API server can accept `object`:
    /// a new Namespace, ServiceAccount or class, or a new version of a CRD.
    fn prerequisite(&self, object: &Object, reason: &str) -> Option<&'a Object> {
        let is_of_schema = reason.contains(NOT_SERVED)
            || reason.contains("field not declared in schema")
            || reason.contains("unknown field");
        let is_missing = |other: &Object| {
            let is_named = reason.contains(&format!("\"{}\" not found", other.id.name))
                || reason.contains(&format!("{} was found", other.id.name));
            is_named && reason.to_lowercase().contains(&other.id.kind.kind().to_lowercase())
        };
        for (Desired { object: other, .. }, live) in &self.objects {
            let matters = match (other.crd_version_for(object), live) {
                (Some(_), None) => true,
                (Some(version), Some(live)) => {
                    let is_same = |old: &Value| old["name"] == version["name"] && old["schema"] == version["schema"];
                    let is_new = !items(&live["spec"]["versions"]).iter().any(is_same);
                    is_new && (is_of_schema || reason.contains(" is invalid: "))
                }
                (None, None) => is_missing(other),
                (None, Some(_)) => false,
            };
            if matters {
                return Some(other);
            }
        }
        None
    }
}

/// Strips quoted values from an API server error. They can be a whole spec, or Secret data that the mask misses.
fn without_values(object: &Object, reason: &str) -> String {
    static VALUE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?s)Invalid value: (?:[\w.&]*\{.*\}|\[.*\]): "));
    match reason.split_once(": Invalid value") {
        Some((field, _)) if object.id.is("Secret") => format!("{field}: Invalid value"),
        _ => VALUE.replace_all(reason, "").into_owned(),
    }
}

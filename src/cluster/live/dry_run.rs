//! Applies each object as its controller would, by dry run.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::base::diagnostic::Result;
use crate::base::json::items;
use crate::base::words::pattern;
use crate::compile::emit::manifest::ObjectPolicy;
use crate::compile::emit::{argocd, flux};
use crate::host::kubernetes::{ApiClient, DryRun};
use crate::kubernetes::Object;
use crate::language::Target;
use crate::review::live::{LiveAction, LiveChange, as_updated, change_of, differences, keep_live_fields, merged};
use crate::secrets::{Mask, payloads_in};

/// An object of the output.
pub struct Wanted<'a> {
    pub stage: &'a str,
    pub object: &'a Object,
    pub policy: &'a ObjectPolicy,
    /// The JSON pointers of the fields that the controller leaves as they are on the cluster.
    pub ignored_paths: Vec<&'a str>,
    /// Whether `allowSecrets` names it.
    pub is_allowed_secrets: bool,
}

pub struct Trial<'a> {
    cluster: &'a ApiClient,
    target: Target,
    /// Each with the live object, if there is one.
    pub objects: Vec<(&'a Wanted<'a>, Option<Value>)>,
    /// Of the Secrets of both sides.
    pub mask: Mask,
}

impl<'a> Trial<'a> {
    pub fn new(cluster: &'a ApiClient, target: Target, wanted: &'a [Wanted<'a>]) -> Result<Self> {
        let mut objects = Vec::new();
        let mut payloads = BTreeSet::new();
        for each in wanted {
            let live = cluster.get(&each.object.api_version, &each.object.id)?;
            if each.object.body.crd.is_none() {
                payloads.extend(live.iter().chain([&each.object.to_value()]).flat_map(payloads_in));
            }
            objects.push((each, live));
        }
        Ok(Self { cluster, target, objects, mask: Mask { payloads, ..Mask::default() } })
    }

    pub fn change(&self, wanted: &Wanted, live: Option<&Value>) -> Result<Option<LiveChange>> {
        let Wanted { stage, object, policy, ignored_paths, .. } = wanted;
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
        let updated = live.and_then(|live| as_updated(self.target, policy, live, &document));
        let id = &object.id;
        let collection = self.cluster.collection(&object.api_version, id.kind.kind(), id.namespace.as_deref())?;
        let answer = match live.zip(updated.as_ref()) {
            Some((live, updated)) => collection.try_update(&id.name, [live, updated], manager)?,
            None => collection.try_apply(&id.name, &document, manager)?,
        };
        Ok(match (answer, live) {
            (DryRun::Stored(_), None) => Some(LiveChange::new(stage, object, LiveAction::Added)),
            (DryRun::Stored(result), Some(live)) => self.compared(wanted, live, &result),
            (DryRun::Refused(reason), _) => Some(self.refused(wanted, live, &reason, &document)),
        })
    }

    fn compared(&self, wanted: &Wanted, live: &Value, result: &Value) -> Option<LiveChange> {
        let found = differences(live, result);
        if found.is_empty() {
            return None;
        }
        Some(change_of(wanted.stage, (wanted.object, wanted.is_allowed_secrets), live, &found, &self.mask.payloads))
    }

    fn refused(&self, wanted: &Wanted, live: Option<&Value>, reason: &str, sent: &Value) -> LiveChange {
        let Wanted { stage, object, policy, .. } = wanted;
        if let Some(earlier) = self.comes_first(object, reason) {
            // Without the server, only the fields that the output sets can be compared.
            let guess = live.and_then(|live| {
                let result = as_updated(self.target, policy, live, sent).unwrap_or_else(|| merged(live.clone(), sent));
                self.compared(wanted, live, &result)
            });
            let action = if live.is_some() { LiveAction::Changed } else { LiveAction::Added };
            let change = guess.unwrap_or_else(|| LiveChange::new(stage, object, action));
            let reason = format!("the API server cannot validate it until {} is applied", earlier.id.selector());
            return LiveChange { reason: Some(reason), ..change };
        }
        if live.is_some() && policy.is_replaced && reason.contains("immutable") {
            return LiveChange::new(stage, object, LiveAction::Replaced);
        }
        let is_unjudged = reason.contains("failed calling webhook") || reason.contains("does not support dry run");
        let action = if is_unjudged { LiveAction::Unknown } else { LiveAction::Refused };
        let reason = self.mask.words(&without_values(object, reason));
        LiveChange { reason: Some(reason), ..LiveChange::new(stage, object, action) }
    }

    /// The object of the output that the server misses: a new namespace, account or class, or a new version of a CRD.
    fn comes_first(&self, object: &Object, reason: &str) -> Option<&'a Object> {
        let is_of_schema = reason.contains("does not serve")
            || reason.contains("field not declared in schema")
            || reason.contains("unknown field");
        let is_missed = |other: &Object| {
            let is_named = reason.contains(&format!("\"{}\" not found", other.id.name))
                || reason.contains(&format!("{} was found", other.id.name));
            is_named && reason.to_lowercase().contains(&other.id.kind.kind().to_lowercase())
        };
        for (Wanted { object: other, .. }, live) in &self.objects {
            let matters = match (other.crd_version_for(object), live) {
                (Some(_), None) => true,
                (Some(version), Some(live)) => {
                    let is_same = |old: &Value| old["name"] == version["name"] && old["schema"] == version["schema"];
                    let is_new = !items(&live["spec"]["versions"]).iter().any(is_same);
                    is_new && (is_of_schema || reason.contains(" is invalid: "))
                }
                (None, None) => is_missed(other),
                (None, Some(_)) => false,
            };
            if matters {
                return Some(other);
            }
        }
        None
    }
}

/// The server quotes what it refuses. That may be a whole spec, or a part of a payload that no mask knows.
fn without_values(object: &Object, reason: &str) -> String {
    static VALUE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?s)Invalid value: (?:[\w.&]*\{.*\}|\[.*\]): "));
    match reason.split_once(": Invalid value") {
        Some((field, _)) if object.id.is("Secret") => format!("{field}: Invalid value"),
        _ => VALUE.replace_all(reason, "").into_owned(),
    }
}

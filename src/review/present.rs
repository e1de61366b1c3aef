//! Formats differences for a report, with secrets hidden.

use std::collections::BTreeSet;

use serde_json::Value;

use super::findings::FieldChange;
use crate::base::fields::{Difference, FieldPath, Step};
use crate::base::yaml;
use crate::kubernetes::Object;
use crate::kubernetes::apis::{CRD, RBAC};
use crate::secrets::{self, HIDDEN, Mask};

/// Whether a change only follows from a new version number, or changes how a CRD is documented or displayed.
pub fn is_cosmetic(change: &Difference, object: &Object) -> bool {
    let mut names = change.path.names().rev();
    let (last, parent) = (names.next().unwrap_or_default(), names.next().unwrap_or_default());
    let is_selector = change.path.names().any(|name| name == "selector");
    match parent {
        "labels" => !is_selector && ["helm.sh/chart", "app.kubernetes.io/version", "chart", "version"].contains(&last),
        "annotations" => last.ends_with("/version"),
        _ if !object.id.is(CRD) || parent == "properties" => false,
        _ => {
            // A list is atomic by default.
            let states_default =
                last == "x-kubernetes-list-type" && change.before.is_none() && change.after == Some("atomic".into());
            last == "description"
                || states_default
                || change.path.names().any(|name| name == "additionalPrinterColumns")
        }
    }
}

const CONTROL_PREFIXES: [&str; 3] = ["aicr.dev/", "argocd.argoproj.io/", "kustomize.toolkit.fluxcd.io/"];

pub fn without_control_annotations(document: &Value) -> Value {
    let mut plain = document.clone();
    if let Some(Value::Object(annotations)) = plain.pointer_mut("/metadata/annotations") {
        annotations.retain(|key, _| !CONTROL_PREFIXES.iter().any(|prefix| key.starts_with(prefix)));
        if annotations.is_empty() {
            json_patch::merge(&mut plain, &serde_json::json!({"metadata": {"annotations": null}}));
        }
    }
    plain
}

/// Whether a change concerns only the annotations of `aicr` and of the controllers.
pub fn is_control_annotation(change: &Difference) -> bool {
    let is_ours = |entry: &Difference| CONTROL_PREFIXES.iter().any(|prefix| entry.path.last_name().starts_with(prefix));
    change.path.is_under("metadata.annotations") && change.entries().iter().all(is_ours)
}

/// Shows the changes to one object, or to one linked chart's values.
pub struct Presenter {
    mask: Mask,
}

impl Presenter {
    /// Hides `payloads` wherever they appear, and the possibly secret values in `sides`, the documents being compared.
    /// Set `hides_all` for an object that `allowSecrets` names, because any string in it may be the credential.
    pub fn new<'a>(payloads: &BTreeSet<String>, sides: impl IntoIterator<Item = &'a Value>, hides_all: bool) -> Self {
        let mut mask = Mask { payloads: payloads.clone(), ..Mask::default() };
        for side in sides {
            mask.values.extend(secrets::possible_secrets_in(side));
            if hides_all {
                mask.values.extend(secrets::all_strings_in(side));
            }
        }
        Self { mask }
    }

    /// Returns the fields to show for one difference. A mapping or list is split into its changed entries.
    pub fn object_fields(&self, change: &Difference, object: &Object) -> Vec<FieldChange> {
        if object.id.kind.group() == RBAC && change.path.is_under("rules") {
            return change.entries().iter().map(verbs_field).collect();
        }
        if object.id.is(CRD) && change.path.is_under("spec.versions") && change.path.0.len() == 3 {
            let role = |version: &Value| if version["storage"] == true { "the storage version" } else { "a version" };
            return vec![field_change(&change.path, change, |version| role(version).into())];
        }
        if object.id.is(CRD) && is_whole_field(change) {
            return vec![self.schema_field(change)];
        }
        if object.id.is(CRD) {
            return change.entries().iter().map(|entry| self.schema_field(entry)).collect();
        }
        let is_payload = object.id.is("Secret") && !change.path.is_under("metadata") && !change.path.is_under("type");
        self.fields(change, is_payload)
    }

    pub fn fields(&self, change: &Difference, is_secret: bool) -> Vec<FieldChange> {
        change.entries().iter().map(|entry| self.field(entry, is_secret)).collect()
    }

    /// Shows a CRD schema change under the path of the field that it describes. A whole field is shown as its type.
    fn schema_field(&self, change: &Difference) -> FieldChange {
        const SCAFFOLDING: [&str; 3] = ["schema", "openAPIV3Schema", "properties"];
        let mut path = change.path.clone();
        path.0.retain(|step| !matches!(step, Step::Field(name) if SCAFFOLDING.contains(&name.as_str())));
        if is_whole_field(change) {
            field_change(&path, change, |schema| schema["type"].as_str().unwrap_or("field").to_owned())
        } else {
            field_change(&path, change, |schema| self.value(schema))
        }
    }

    pub fn field(&self, change: &Difference, is_secret: bool) -> FieldChange {
        let show = |value: &Value| if is_secret { HIDDEN.into() } else { self.value(value) };
        let (mut before, mut after) = (change.before.as_ref().map(show), change.after.as_ref().map(show));
        if let (Some(old), Some(new)) = (&mut before, &mut after)
            && (old.contains('\n') || new.contains('\n'))
        {
            (*old, *new) = differing_lines(old, new);
        }
        // Hide both sides if they differ only in a hidden part, or if a secret replaces what was likely a secret too.
        let is_hidden = |side: &Option<String>| side.as_ref().is_some_and(|text| text.contains(HIDDEN));
        if before == after || (before.is_some() && !is_hidden(&before) && is_hidden(&after)) {
            (before, after) = (Some(HIDDEN.into()), Some(HIDDEN.into()));
        }
        FieldChange { path: self.mask.words(&change.path.to_string()), before, after }
    }

    pub fn masked(&self, value: &Value) -> Value {
        self.mask.value(value)
    }

    /// Returns a value as one line of YAML, or `None` if any part of it must be hidden.
    pub fn unless_secret(&self, value: &Value) -> Option<String> {
        if self.mask.value(value) == *value { Some(yaml::write_on_one_line(value)) } else { None }
    }

    fn value(&self, value: &Value) -> String {
        match self.mask.value(value) {
            // A string that could be mistaken for another type keeps its quotes.
            Value::String(text) if serde_json::from_str::<Value>(&text).is_err() && !text.is_empty() => text,
            other => other.to_string(),
        }
    }
}

fn is_whole_field(change: &Difference) -> bool {
    change.path.names().nth_back(1) == Some("properties")
}

/// Nothing is hidden here: verbs on `secrets` or on a `token` are not credentials.
fn verbs_field(change: &Difference) -> FieldChange {
    field_change(&change.path, change, |verbs| verbs.as_str().map_or_else(|| verbs.to_string(), str::to_owned))
}

fn field_change(path: &FieldPath, change: &Difference, show: impl Fn(&Value) -> String) -> FieldChange {
    let Difference { before, after, .. } = change;
    FieldChange { path: path.to_string(), before: before.as_ref().map(&show), after: after.as_ref().map(&show) }
}

/// Returns the lines that only `old` has, and the lines that only `new` has.
fn differing_lines(old: &str, new: &str) -> (String, String) {
    let diff = similar::TextDiff::from_lines(old, new);
    let side = |tag| diff.iter_all_changes().filter(|line| line.tag() == tag).map(|line| line.value()).collect();
    (side(similar::ChangeTag::Delete), side(similar::ChangeTag::Insert))
}

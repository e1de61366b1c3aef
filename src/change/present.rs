//! Turns a raw change into what a reviewer may and wants to see.

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine;
use serde_json::Value;

use super::{FieldChange, VersionChange, Versioned};
use crate::base::fields::{Difference, Step};
use crate::base::json::{items, text};
use crate::base::secrets::{self, HIDDEN};
use crate::base::words::join;
use crate::kubernetes::Object;
use crate::kubernetes::apis::{CRD, RBAC};

/// An object as it is compared. A role's rules have no key and no order, so they become the verbs on each resource.
pub fn comparable(object: &Object) -> Value {
    let mut value = object.to_value();
    if object.id.kind.group() != RBAC || !value["rules"].is_array() {
        return value;
    }
    let mut grants: BTreeMap<String, BTreeSet<&str>> = BTreeMap::new();
    for rule in items(object.field("rules")) {
        let listed = |field: &str| items(&rule[field]).iter().map(text);
        let names: BTreeSet<_> = listed("resourceNames").collect();
        let names = if names.is_empty() { String::new() } else { format!(" named {}", join(names)) };
        let resources = listed("apiGroups").flat_map(|group| {
            listed("resources")
                .map(move |resource| if group.is_empty() { resource.into() } else { format!("{group}/{resource}") })
        });
        for resource in resources.chain(listed("nonResourceURLs").map(str::to_owned)) {
            grants.entry(resource + &names).or_default().extend(listed("verbs"));
        }
    }
    value["rules"] = grants.into_iter().map(|(resource, verbs)| (resource, join(verbs))).collect();
    value
}

/// Whether a change only follows from a new version number, or rewords documentation.
pub fn is_churn(change: &Difference, object: &Object) -> bool {
    let mut names = change.path.names().rev();
    let (last, parent) = (names.next().unwrap_or_default(), names.next().unwrap_or_default());
    let is_selector = change.path.names().any(|name| name == "selector");
    match parent {
        "labels" => !is_selector && ["helm.sh/chart", "app.kubernetes.io/version", "chart", "version"].contains(&last),
        "annotations" => last.ends_with("/version"),
        _ => object.id.is(CRD) && last == "description" && parent != "properties",
    }
}

pub struct Presenter {
    /// The payloads of Secrets, which are hidden wherever else they turn up.
    secrets: Vec<String>,
}

impl Presenter {
    pub fn hiding(objects: impl Iterator<Item = Object>) -> Self {
        /// Hiding every `1` or `true` would hide the whole report.
        const SHORTEST: usize = 6;
        let mut payloads = Vec::new();
        for secret in objects {
            for value in ["data", "stringData"]
                .into_iter()
                .filter_map(|key| secret.field(key).as_object())
                .flat_map(|all| all.values().map(text))
            {
                let decoded = base64::engine::general_purpose::STANDARD
                    .decode(value)
                    .ok()
                    .and_then(|bytes| String::from_utf8(bytes).ok());
                payloads.extend(decoded.into_iter().chain([value.to_owned()]).filter(|each| each.len() >= SHORTEST));
            }
        }
        payloads.sort_by_key(|each| std::cmp::Reverse(each.len()));
        Self { secrets: payloads }
    }

    pub fn object_field(&self, change: &Difference, object: &Object) -> FieldChange {
        if object.id.kind.group() == RBAC && change.path.is_under("rules") {
            // Verbs on `secrets` or on a `token` are not credentials.
            let verbs = |value: &Option<Value>| {
                value.as_ref().map(|value| value.as_str().map_or_else(|| value.to_string(), str::to_owned))
            };
            return FieldChange {
                path: change.path.to_string(),
                before: verbs(&change.before),
                after: verbs(&change.after),
            };
        }
        if !object.id.is(CRD) {
            return self.field(
                change,
                object.id.is("Secret") && !change.path.is_under("metadata") && !change.path.is_under("type"),
            );
        }
        // A schema reads best as the path of the field that it describes, and a new field needs no more than its type.
        let mut path = change.path.clone();
        let is_whole_field = path.names().nth_back(1) == Some("properties");
        path.0.retain(|step| !matches!(step, Step::Field(name) if ["schema", "openAPIV3Schema", "properties"].contains(&name.as_str())));
        let brief = |schema: &Option<Value>| match schema {
            Some(schema) if is_whole_field => Some(schema["type"].as_str().unwrap_or("field").to_owned()),
            other => other.as_ref().map(|value| self.value(value, false)),
        };
        FieldChange { path: path.to_string(), before: brief(&change.before), after: brief(&change.after) }
    }

    pub fn field(&self, change: &Difference, is_secret: bool) -> FieldChange {
        let mut names = change.path.names().rev();
        let name = names.next().filter(|last| *last != "value").or_else(|| names.next()).unwrap_or_default();
        let is_hidden = is_secret || secrets::may_be_credential(name);
        let [mut before, mut after] =
            [&change.before, &change.after].map(|value| value.as_ref().map(|value| self.value(value, is_hidden)));
        if let (Some(old), Some(new)) = (&mut before, &mut after)
            && (old.contains('\n') || new.contains('\n'))
        {
            let lines = similar::TextDiff::from_lines(old.as_str(), new.as_str());
            let side = |tag| {
                lines.iter_all_changes().filter(|line| line.tag() == tag).map(|line| line.value()).collect::<String>()
            };
            (*old, *new) = (side(similar::ChangeTag::Delete), side(similar::ChangeTag::Insert));
        }
        // What differs may be just what was hidden.
        if before == after {
            (before, after) = (Some(HIDDEN.into()), Some(HIDDEN.into()));
        }
        FieldChange { path: self.redacted(change.path.to_string()), before, after }
    }

    /// A container's image that changes.
    pub fn image(&self, change: &Difference, object: &Object) -> Option<VersionChange> {
        let is_image = change.path.names().next_back() == Some("image") && object.pod_spec().is_some();
        let (before, after) =
            (change.before.as_ref()?.as_str()?, change.after.as_ref().filter(|_| is_image)?.as_str()?);
        let split = |image: &str| {
            let name_start = image.rfind('/').map_or(0, |slash| slash + 1);
            let (name, tag) =
                image.split_at(image[name_start..].find([':', '@']).map_or(image.len(), |offset| name_start + offset));
            (name.to_owned(), tag.trim_start_matches(':').to_owned())
        };
        let ((old_name, old_tag), (name, tag)) = (split(before), split(after));
        let before = if old_name == name { old_tag } else { before.to_owned() };
        Some(VersionChange {
            kind: Versioned::Image,
            name: self.redacted(name),
            before: self.redacted(before),
            after: self.redacted(tag),
        })
    }

    fn redacted(&self, text: String) -> String {
        self.secrets.iter().fold(text, |text, secret| text.replace(secret, HIDDEN))
    }

    fn value(&self, value: &Value, is_hidden: bool) -> String {
        match self.masked(value, is_hidden) {
            // Text that could pass for another type keeps its quotes.
            Value::String(text) if serde_json::from_str::<Value>(&text).is_err() && !text.is_empty() => text,
            other => other.to_string(),
        }
    }

    fn masked(&self, value: &Value, is_hidden: bool) -> Value {
        match value {
            Value::String(_) | Value::Number(_) if is_hidden && value != "" => HIDDEN.into(),
            _ if secrets::is_embedded_secret(value) => HIDDEN.into(),
            Value::String(text) => secrets::without_credentials(&self.redacted(text.clone())).into(),
            Value::Array(all) => all.iter().map(|item| self.masked(item, is_hidden)).collect(),
            Value::Object(fields) => {
                let hides = |key: &str| {
                    is_hidden || secrets::may_be_credential(if key == "value" { text(&value["name"]) } else { key })
                };
                fields.iter().map(|(key, field)| (key.clone(), self.masked(field, hides(key)))).collect()
            }
            other => other.clone(),
        }
    }
}

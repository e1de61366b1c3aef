//! Finds the credentials that would be written to Git.

use std::cell::LazyCell;
use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::blame::{Owned, original_id};
use super::objects::MOST_FOR_ONE_OBJECT;
use super::trial::has_payload;
use crate::base::json::{entries, text};
use crate::base::yaml;
use crate::compile::helm::Helm;
use crate::compile::transform::Expanded;
use crate::compile::transform::formula::PLACEHOLDER;
use crate::kubernetes::{Object, Origin};
use crate::language::Patch;
use crate::secrets;
use crate::secrets::settings::{Authors, holds_only_settings};

/// A credential that would be written to Git.
pub struct Leak<'a> {
    pub owned: Owned<'a>,
    /// The field that holds the credential. Empty for the data of a Secret.
    pub path: Vec<String>,
}

/// Returns the paths of the credentials in an object. The strings in `known` are secret under any field name.
/// The name of a Secret that one of `neighbours` refers to is no credential.
pub fn find(Owned { component, object }: Owned, known: &BTreeSet<String>, neighbours: &[Owned]) -> Vec<Vec<String>> {
    let allowed = component.spec.allowed_fields(&original_id(object));
    if object.body.crd.is_some() || allowed.is_whole_object {
        return Vec::new();
    }
    let document = object.to_value();
    let is_key_allowed = |field: &str, key: &String| allowed.covers(&document, &[field.into(), key.clone()]);
    let is_data_allowed =
        |field: &&str| entries(&document[field]).all(|(key, value)| value == "" || is_key_allowed(field, key));
    if has_payload(object) && !["data", "stringData"].iter().all(is_data_allowed) {
        return vec![Vec::new()];
    }
    let names_a_secret = |path: &[String]| {
        let value = path.iter().fold(&document, |value, key| {
            key.parse().ok().and_then(|index: usize| value.get(index)).unwrap_or(&value[key])
        });
        let mut mentioning = neighbours.iter().filter(|each| each.object.body.json().contains(text(value)));
        // A single word, such as `postgres`, may be both a name and a password.
        text(value).contains('-')
            && mentioning.any(|each| secrets::secret_names_in(each.object.body.value()).contains(text(value)))
    };
    let mut found = secrets::find_certain_secrets(&document, known, &yaml::documents_in);
    found.retain(|path| !allowed.covers(&document, path) && !names_a_secret(path));
    found.truncate(MOST_FOR_ONE_OBJECT);
    found
}

/// Returns a Secret of a chart without the values that are only settings. Returns any other object as it is.
pub fn without_settings(helm: &dyn Helm, expanded: &Expanded, object: &Object, known: &BTreeSet<String>) -> Object {
    let component = expanded.component;
    let is_generated = expanded.generated.iter().any(|each| each.object.id == object.id);
    let is_opaque = || is_generated || ["", "Opaque"].contains(&text(object.field("type")));
    let is_allowed = || component.spec.allowed_fields(&object.id).is_whole_object;
    let sets_data = |patch: &Patch| {
        object.id.matches(&patch.target)
            && ["data", "stringData"].iter().any(|field| {
                let written = json!(patch).to_string();
                written.contains(&format!("\"{field}\"")) || written.contains(&format!("\"/{field}"))
            })
    };
    let is_the_charts = || matches!(object.origin, Origin::Chart(_)) && !component.spec.patches.iter().any(sets_data);
    if !has_payload(object) || !is_the_charts() || !is_opaque() || is_allowed() {
        return object.clone();
    }
    let chart_text = LazyCell::new(|| {
        let files = expanded.renders.iter().flat_map(|render| helm.chart_files(&render.chart)).flatten();
        let used = files.filter(|(name, _)| !name.ends_with(".md") && !name.contains("crds/"));
        used.map(|(_, bytes)| String::from_utf8_lossy(&bytes).into_owned()).collect::<String>()
    });
    let names = format!("{} {}", component.release, component.namespace);
    let chart_has = |word: &str| names.contains(word) || chart_text.contains(word);
    let authors = Authors { chart_has: &chart_has, values: &component.values.to_value(), known };
    let mut document = object.to_value();
    for field in ["data", "stringData"] {
        for (key, value) in document.get_mut(field).and_then(Value::as_object_mut).into_iter().flatten() {
            let content =
                if field == "data" { secrets::decoded(text(value)) } else { value.as_str().map(str::to_owned) };
            if content
                .is_some_and(|content| holds_only_settings(key, &content, content.contains(PLACEHOLDER), &authors))
            {
                *value = "".into();
            }
        }
    }
    object.with_document(document)
}

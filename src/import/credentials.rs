//! Keeps credentials out of the files that `import` writes, since those go to Git.

use std::collections::BTreeSet;

use serde_json::Value;

use super::model::OldCluster;
use super::places::place;
use super::values::map_strings;
use crate::base::diagnostic::Report;
use crate::base::json::{pointer_to, text};
use crate::base::words::join;
use crate::base::yaml;
use crate::kubernetes::ObjectId;
use crate::kubernetes::apis::CRD;
use crate::language::references_in;
use crate::secrets;

/// Marks a value that the old tool reads from a secret store. Helmfile would look up a `ref+` in its place.
pub const UNRESOLVED: &str = "left-out+";

/// A shorter secret is too common as a part of other strings.
const SHORTEST: usize = 4;

/// Returns the paths of the credentials, and of the values that are encrypted or refer to a secret store.
pub fn paths_in(value: &Value, known: &BTreeSet<String>) -> Vec<Vec<String>> {
    let mut known = known | &secrets::distinctive_secrets(value);
    let mut has_reference = |text: &str| {
        let is_reference =
            text.contains("ENC[") || ((text.contains("ref+") || text.contains(UNRESOLVED)) && text.contains("://"));
        known.extend(is_reference.then(|| text.to_owned()));
        Value::Null
    };
    map_strings(value, &mut has_reference);
    let mut paths = secrets::find_certain_secrets(value, &known, &yaml::documents_in);
    paths.retain(|path| value.pointer(&pointer_to(path)).is_some_and(|found| found != ""));
    paths
}

/// Returns the strings of `value` that contain a secret. Even a plain word counts.
fn strings_around(embedded: &BTreeSet<String>, value: &Value) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    map_strings(value, &mut |text| {
        if embedded.iter().any(|secret| text == secret || (secret.len() >= SHORTEST && text.contains(secret))) {
            found.insert(text.to_owned());
        }
        Value::Null
    });
    found
}

/// Replaces each credential of a cluster by a variable that no file defines, so that nothing compiles without a person.
pub fn leave_out(cluster: &mut OldCluster, report: &mut Report) {
    let OldCluster { components, left_out, known_secrets, embedded_secrets, .. } = cluster;
    let numbers = embedded_secrets.iter().filter(|secret| secret.len() >= SHORTEST && secret.parse::<u64>().is_ok());
    let known = BTreeSet::from_iter(known_secrets.iter().chain(numbers).cloned());
    let credentials_in = |value: &Value| paths_in(value, &(&known | &strings_around(embedded_secrets, value)));
    for (name, component) in components {
        let mut patches = component.fields.get("patches").cloned().unwrap_or_default();
        for (kind, value) in [("value", &mut component.values), ("patch", &mut patches)] {
            let mut listed = Vec::new();
            for path in credentials_in(value) {
                let Some(found) = value.pointer_mut(&pointer_to(&path)) else { continue };
                if !references_in(text(found)).is_empty() {
                    continue;
                }
                let variable = format!("leftOut-{name}-{}", path.join("-"))
                    .replace(|each: char| !each.is_ascii_alphanumeric(), "-");
                left_out.insert(variable.clone(), std::mem::replace(found, format!("{{{{vars.{variable}}}}}").into()));
                listed.push(format!("`{}`", path.join(".")));
            }
            if !listed.is_empty() {
                report.push(place(
                    format!("a {kind} of `{name}` is a credential or comes from a secret store, and was not written: {}", join(listed)),
                    format!("delete each line with {{{{vars.leftOut-{name}-…}}}}. If the chart then has no Secret or generates one, point it at a Secret of your own; `aicr plan` says how"),
                ));
            }
        }
        if !patches.is_null() {
            component.set("patches", patches);
        }
        for object in std::mem::take(&mut component.objects) {
            let id = ObjectId::of(&object);
            if id.is(CRD) || credentials_in(&object).is_empty() {
                component.objects.push(object);
                continue;
            }
            // The cluster keeps such a Secret, so the proof need not have it.
            component.manifests.retain(|each| each.id != id || !id.is("Secret"));
            report.push(place(
                format!("{id} of `{name}` holds a credential, and was not written"),
                "the cluster keeps the object; add it to the component with the credential in a SOPS file, a SealedSecret or an ExternalSecret",
            ));
        }
    }
    cluster.drop_empty_components();
}

//! Refuses credentials that would be written to Git, and objects that differ at each render. Each cause gets one error.
//!
//! All errors of a component offer the same lines of YAML, so that the user pastes each line only once.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::blame::{Owned, original_id};
use super::existing_secret::{self, ExistingSecret, has_payload, keys_needed, keys_of};
use super::objects::MOST_FOR_ONE_OBJECT;
use crate::base::diagnostic::{Diagnostic, Report};
use crate::base::fields::{FieldPath, Step};
use crate::base::json::{entries, text};
use crate::base::words::join;
use crate::base::yaml::{self, Node};
use crate::compile::helm::Helm;
use crate::compile::transform::Expanded;
use crate::compile::transform::variation::first_field;
use crate::kubernetes::{Object, Origin};
use crate::language::{ValuePath, field_name};
use crate::secrets;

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
    let is_data_allowed = |field: &&str| entries(&document[field]).all(|(key, _)| is_key_allowed(field, key));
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

/// A Secret that must not be written to Git.
struct RefusedSecret<'a> {
    owned: Owned<'a>,
    is_random: bool,
    replacement: Option<ExistingSecret>,
    /// If there is no `replacement`: the values that each read some of the Secret's keys from an existing Secret.
    partial: BTreeSet<ValuePath>,
    /// The names of other Secrets that the same `replacement` removes.
    others: Vec<&'a str>,
}

/// Reports the `unstable` objects, which differed in a second render, and the `leaks` found in the other objects.
pub fn refuse(helm: &dyn Helm, expanded: &Expanded, unstable: &[Owned], leaks: &[Leak], report: &mut Report) {
    let (random, varying): (Vec<Owned>, Vec<Owned>) = unstable.iter().partition(|owned| has_payload(owned.object));
    let fields_of = |owned: &Owned| expanded.unstable[&original_id(owned.object)].as_slice();
    let (derived, others): (Vec<Owned>, Vec<Owned>) =
        varying.iter().partition(|owned| !random.is_empty() && fields_of(owned).iter().all(may_derive_from_secret));
    let written = leaks.iter().filter(|leak| leak.path.is_empty()).map(|leak| (leak.owned, false));
    let secrets = group(helm, expanded, random.iter().map(|owned| (*owned, true)).chain(written));
    let suggestions = Suggestions::new(expanded, &secrets, &varying, leaks);

    for secret in &secrets {
        report.push(refuse_secret(expanded, secret, &derived, &suggestions));
    }
    for owned in others {
        let (name, id) = (&owned.component.name, original_id(owned.object));
        let message = format!("`{name}` renders differently each time: `{}` of {id}", first_field(fields_of(&owned)));
        let mut error = Diagnostic::error(message).hint(
            "the chart generates a password, certificate or timestamp; set a fixed one or turn it off in the values",
        );
        if let Some(patches) = &suggestions.patches {
            error = error.hint(format!("or remove the annotations that change, by adding to `{name}`:  {patches}"));
        }
        report.push(owned.point_at(error, &["kind"]));
    }
    for Leak { owned, path } in leaks.iter().filter(|leak| !leak.path.is_empty()) {
        let document = owned.object.to_value();
        let variable =
            document.pointer(&format!("/{}/name", path[..path.len() - 1].join("/"))).and_then(|name| name.as_str());
        let field = format!("`{}`{}", path.join("."), variable.map(|name| format!(" ({name})")).unwrap_or_default());
        let message = format!("{field} of {} holds a credential, which would be written to Git", owned.object.id);
        let error = Diagnostic::error(message).hint("move the credential to a Secret outside Git, and refer to it");
        let error = error.hint(&suggestions.allow_hint).unquoted();
        report.push(owned.point_at(error, &Vec::from_iter(path.iter().map(String::as_str))));
    }
}

/// Whether a field may be derived from a Secret: an annotation such as a checksum, or a `caBundle`.
fn may_derive_from_secret(field: &FieldPath) -> bool {
    is_annotation(field) || field.last_name() == "caBundle"
}

fn is_annotation(field: &FieldPath) -> bool {
    field.names().nth_back(1) == Some("annotations") && field.0.iter().all(|step| matches!(step, Step::Field(_)))
}

/// Groups the Secrets that one chart value replaces, so that they get one error. The flag marks a random Secret.
fn group<'a>(
    helm: &dyn Helm,
    expanded: &Expanded,
    all: impl Iterator<Item = (Owned<'a>, bool)>,
) -> Vec<RefusedSecret<'a>> {
    let main = expanded.renders.iter().find(|render| Some(&render.chart) == expanded.component.chart.as_ref());
    let mut groups: Vec<RefusedSecret> = Vec::new();
    for (owned, is_random) in all {
        let name = owned.object.id.name.as_str();
        let request = main.filter(|main| is_from_chart(owned.object, &main.chart.name));
        let goes_with =
            |group: &&mut RefusedSecret| group.replacement.as_ref().is_some_and(|each| !each.remaining.contains(name));
        match groups.iter_mut().find(goes_with) {
            Some(group) if request.is_some() => group.others.push(name),
            _ => {
                let mut partial = BTreeSet::new();
                let replacement =
                    request.and_then(|request| existing_secret::find(helm, request, owned.object, &mut partial));
                groups.push(RefusedSecret { owned, is_random, replacement, partial, others: Vec::new() });
            }
        }
    }
    groups
}

fn is_from_chart(object: &Object, chart: &str) -> bool {
    matches!(&object.origin, Origin::Chart(file) if file.split('/').next() == Some(chart))
}

/// The lines of YAML that the hints tell the user to add to the component.
struct Suggestions {
    values: String,
    omit: String,
    /// Patches that remove the varying annotations. `None` if nothing varies, or if other fields vary too.
    patches: Option<String>,
    /// Whether `omit` and `patches` together make the render stable.
    can_omit: bool,
    /// The complete hint that offers `allowSecrets`.
    allow_hint: String,
}

impl Suggestions {
    fn new(expanded: &Expanded, secrets: &[RefusedSecret], varying: &[Owned], leaks: &[Leak]) -> Self {
        let mut values = json!({});
        for replacement in secrets.iter().filter_map(|secret| secret.replacement.as_ref()) {
            json_patch::merge(&mut values, &replacement.values);
        }
        let irreplaceable = secrets.iter().filter(|secret| secret.replacement.is_none());
        let omitted: Vec<_> = irreplaceable.map(|secret| secret.owned.object.id.selector()).collect();
        let patches: Option<Vec<_>> =
            varying.iter().map(|owned| without_varying_annotations(expanded, owned.object)).collect();
        let name_of = |Leak { owned, path }: &Leak| {
            if path.is_empty() {
                owned.object.id.name.clone()
            } else {
                format!("{}#{}", original_id(owned.object).selector(), field_name(&owned.object.to_value(), path))
            }
        };
        let allowed: BTreeSet<_> = leaks.iter().map(name_of).collect();
        let condition = if allowed.len() > 1 { "none of these is" } else { "this is not" };
        Self {
            values: format!("values: {}", yaml::write_on_one_line(&values)),
            omit: format!("omit: {}", yaml::write_on_one_line(&json!(omitted))),
            can_omit: patches.is_some(),
            patches: patches
                .filter(|all| !all.is_empty())
                .map(|all| format!("patches: {}", yaml::write_on_one_line(&all.into()))),
            allow_hint: format!(
                "or, if {condition} a real secret, add to `{}`:  allowSecrets: {}",
                expanded.component.name,
                yaml::write_on_one_line(&json!(allowed))
            ),
        }
    }
}

/// Returns a patch that removes an object's varying annotations, or `None` if any other field varies.
fn without_varying_annotations(expanded: &Expanded, object: &Object) -> Option<Value> {
    let id = original_id(object);
    let fields = &expanded.unstable[&id];
    if fields.is_empty() || !fields.iter().all(is_annotation) {
        return None;
    }
    let mut patch = Node::empty(&expanded.component.spec.node.span);
    for field in fields {
        patch.set(&Vec::from_iter(field.names()), Node::new(Value::Null, &patch.span));
    }
    Some(json!({"target": id.selector(), "merge": patch.to_value()}))
}

fn refuse_secret(
    expanded: &Expanded,
    secret: &RefusedSecret,
    derived: &[Owned],
    suggestions: &Suggestions,
) -> Diagnostic {
    let Owned { component, object } = secret.owned;
    let (owner, name) = (&component.name, &object.id.name);
    let mut message = if secret.is_random {
        let is_certificate = keys_of(object).iter().any(|key| key.ends_with(".crt"));
        let data = if is_certificate { "a new certificate" } else { "new data" };
        format!("`{owner}` renders differently each time: its chart generates {data} for the Secret {name}")
    } else {
        format!("the Secret {name} of `{owner}` contains data, which would be written to Git")
    };
    let mut dependants: Vec<_> = secret.others.iter().map(|other| format!("Secret/{other}")).collect();
    if secret.is_random {
        dependants.extend(derived.iter().map(|owned| original_id(owned.object).selector()));
    }
    if !dependants.is_empty() {
        message += &format!("\nthe same cause affects {}", join(dependants));
    }
    let create = |name: &str, keys: &BTreeSet<String>| {
        let namespace = object.id.namespace.as_deref().unwrap_or_default();
        let how = "as a SealedSecret, as an ExternalSecret or by hand";
        format!("create the Secret {name} in {namespace} {how}, with the keys: {}", join(keys))
    };
    let mut error = Diagnostic::error(message);
    if let Some(replacement) = &secret.replacement {
        error = error.hint(create(&replacement.name, &replacement.keys));
        error = error.hint(format!(
            "then set the chart's `{}` to that Secret, by merging into `{owner}`:  {}",
            replacement.path, suggestions.values
        ));
    } else if secret.is_random && !suggestions.can_omit {
        error = error.hint(
            "set the chart's value for using cert-manager or an existing Secret; `helm show values` lists the values",
        );
    } else if matches!(object.origin, Origin::Manifest(_)) {
        error = error.hint(create(name, &keys_needed(&expanded.objects, name, object)));
        error =
            error.hint(format!("then delete this Secret from its file, or add to `{owner}`:  {}", suggestions.omit));
    } else {
        error = error
            .hint(create(name, &keys_needed(&expanded.objects, name, object)))
            .hint(format!("then add to `{owner}`:  {}", suggestions.omit));
        if secret.is_random
            && let Some(patches) = &suggestions.patches
        {
            error = error.hint(format!("and also add:  {patches}"));
        }
    }
    if secret.replacement.is_none() && !secret.partial.is_empty() {
        error = error
            .hint(format!("or read the keys from your own Secrets, by setting the chart's {}", join(&secret.partial)));
    }
    if !secret.is_random {
        error = error.hint(&suggestions.allow_hint);
    }
    secret.owned.point_at(error, &["kind"])
}

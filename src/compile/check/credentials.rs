//! Refuses credentials that would be written to Git, and objects that differ at each render. Each cause gets one error.
//!
//! All errors of a component offer the same lines of YAML, so that the user pastes each line only once.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::blame::{Owned, original_id};
use super::certificates::{self, has_certificate};
use super::existing_secret::{self, ExistingSecret, keys_needed};
use super::leaks::Leak;
use super::trial::{Trial, has_payload};
use crate::base::diagnostic::{Diagnostic, Report};
use crate::base::fields::FieldPath;
use crate::base::words::join;
use crate::base::yaml::{self, Node};
use crate::compile::helm::Helm;
use crate::compile::transform::Expanded;
use crate::compile::transform::random::is_annotation;
use crate::compile::transform::variation::first_field;
use crate::kubernetes::{Object, Origin};
use crate::language::{ValuePath, field_name};

/// The keys that cert-manager writes.
const TLS_KEYS: [&str; 3] = ["ca.crt", "tls.crt", "tls.key"];

/// What takes the place of a Secret. A test render has proved the values of each.
enum Replacement {
    Existing(ExistingSecret),
    /// The chart's own switch for cert-manager.
    Switch(Vec<ValuePath>, Value),
    /// A Certificate that the user adds, because the chart has no switch.
    Certificate,
    /// A Secret of the same name that the user creates.
    Omit,
}

/// A Secret that must not be written to Git.
struct RefusedSecret<'a> {
    owned: Owned<'a>,
    is_random: bool,
    replacement: Replacement,
    /// For `Omit`: the values that each read some of the Secret's keys from an existing Secret.
    partial: BTreeSet<ValuePath>,
    /// The names of other Secrets that the same `replacement` removes.
    others: Vec<&'a str>,
}

/// Reports the `unstable` objects, which differed in a second render, and the `leaks` found in the other objects.
pub fn refuse<'a>(
    helm: &dyn Helm,
    expanded: &'a Expanded,
    unstable: &[Owned<'a>],
    leaks: &[Leak<'a>],
    report: &mut Report,
) {
    let (random, varying): (Vec<Owned>, Vec<Owned>) = unstable.iter().partition(|owned| has_payload(owned.object));
    let fields_of = |owned: &Owned| expanded.unstable[&original_id(owned.object)].as_slice();
    let (derived, others): (Vec<Owned>, Vec<Owned>) =
        varying.iter().partition(|owned| !random.is_empty() && fields_of(owned).iter().all(may_derive_from_secret));
    // The outline of a generated Secret lacks the generated keys, which a replacement needs too.
    let whole = |owned: Owned<'a>| {
        let generated = expanded.generated.iter().find(|each| each.object.id == owned.object.id);
        Owned { object: generated.map_or(owned.object, |each| &each.object), ..owned }
    };
    let written = leaks.iter().filter(|leak| leak.path.is_empty()).map(|leak| (whole(leak.owned), false));
    let has_bundles = varying.iter().any(|owned| has_bundle(expanded, owned.object));
    let secrets =
        group(helm, expanded, random.iter().map(|owned| (*owned, true)).chain(written).collect(), has_bundles);
    let suggestions = Suggestions::new(expanded, &secrets, &varying, leaks);

    for secret in &secrets {
        report.push(refuse_secret(expanded, secret, &derived, &suggestions));
    }
    for owned in others {
        let (name, id) = (&owned.component.name, original_id(owned.object));
        let message = format!("`{name}` renders differently each time: `{}` of {id}", first_field(fields_of(&owned)));
        let mut error = Diagnostic::error(message).hint(
            "the chart generates a password, certificate or timestamp outside a Secret; set a fixed one or turn it off in the values",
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

fn has_bundle(expanded: &Expanded, object: &Object) -> bool {
    expanded.unstable[&original_id(object)].iter().any(|field| field.last_name() == "caBundle")
}

/// Whether a field may be derived from a Secret: an annotation such as a checksum, or a `caBundle`.
fn may_derive_from_secret(field: &FieldPath) -> bool {
    is_annotation(field) || field.last_name() == "caBundle"
}

/// Groups the Secrets that one chart value replaces, so that they get one error. The flag marks a random Secret.
/// Each replacement is tried on top of the earlier ones, so that all of them work together.
fn group<'a>(
    helm: &dyn Helm,
    expanded: &Expanded,
    all: Vec<(Owned<'a>, bool)>,
    has_bundles: bool,
) -> Vec<RefusedSecret<'a>> {
    let main = expanded.renders.iter().find(|render| Some(&render.chart) == expanded.component.chart.as_ref());
    let mut trial = if all.is_empty() { None } else { main.and_then(|request| Trial::of(helm, request.clone())) };
    let mut groups: Vec<RefusedSecret> = Vec::new();
    let mut replaced = BTreeSet::new();
    for (index, &(owned, is_random)) in all.iter().enumerate() {
        let secret = owned.object;
        if replaced.contains(&index) {
            continue;
        }
        let mut refused = RefusedSecret {
            owned,
            is_random,
            replacement: Replacement::Omit,
            partial: BTreeSet::new(),
            others: Vec::new(),
        };
        let is_certificate = is_random && has_certificate(secret);
        let has_standard_keys =
            keys_needed(&expanded.objects, &secret.id.name, secret).iter().all(|key| TLS_KEYS.contains(&key.as_str()));
        let before = trial.as_ref().filter(|trial| is_from_chart(secret, &trial.request.chart.name));
        let mut after = None;
        if is_certificate
            && let Some((paths, values, rendered)) = before.and_then(|before| certificates::find_switch(before, secret))
        {
            (refused.replacement, after) = (Replacement::Switch(paths, values), Some(rendered));
        } else if is_certificate
            && has_bundles
            && has_standard_keys
            && groups.iter().all(|each| !matches!(each.replacement, Replacement::Certificate))
        {
            refused.replacement = Replacement::Certificate;
        } else if let Some((existing, rendered)) =
            before.and_then(|before| existing_secret::find(before, secret, &mut refused.partial))
        {
            (refused.replacement, after) = (Replacement::Existing(existing), Some(rendered));
        }
        if let (Some(before), Some(after)) = (before, &after) {
            for (other, (Owned { object, .. }, _)) in all.iter().enumerate().skip(index + 1) {
                if before.has_secret(&object.id.name) && !after.has_secret(&object.id.name) && replaced.insert(other) {
                    refused.others.push(&object.id.name);
                }
            }
        }
        trial = after.or(trial);
        groups.push(refused);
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
        let (mut omitted, mut issued) = (Vec::new(), None);
        for RefusedSecret { owned, replacement, .. } in secrets {
            match replacement {
                Replacement::Existing(ExistingSecret { values: changed, .. }) | Replacement::Switch(_, changed) => {
                    json_patch::merge(&mut values, changed)
                }
                Replacement::Certificate | Replacement::Omit => omitted.push(owned.object.id.selector()),
            }
            if issued.is_none() && matches!(replacement, Replacement::Certificate) {
                issued = Some(owned.object);
            }
        }
        let patches: Option<Vec<_>> =
            varying.iter().map(|owned| stabilising_patches(expanded, owned.object, issued)).collect();
        let patches = patches.map(|all| all.concat());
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

/// Returns the patches that remove an object's varying annotations, and that have the CA of `issued` injected.
/// Returns `None` if any other field varies.
fn stabilising_patches(expanded: &Expanded, object: &Object, issued: Option<&Object>) -> Option<Vec<Value>> {
    let id = original_id(object);
    let fields = &expanded.unstable[&id];
    if fields.is_empty()
        || !fields.iter().all(|field| is_annotation(field) || (issued.is_some() && may_derive_from_secret(field)))
    {
        return None;
    }
    let mut patches = Vec::new();
    let mut patch = Node::empty(&expanded.component.spec.node.span);
    for field in fields.iter().filter(|field| is_annotation(field)) {
        patch.set(&Vec::from_iter(field.names()), Node::new(Value::Null, &patch.span));
    }
    if patch.entries().next().is_some() {
        patches.push(json!({"target": id.selector(), "merge": patch.to_value()}));
    }
    if has_bundle(expanded, object)
        && let Some(secret) = issued
    {
        patches.extend(certificates::injection_patches(secret, object));
    }
    Some(patches)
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
        let data =
            if has_certificate(object) { "a new certificate" } else { "a key or a hash that a Job cannot generate" };
        format!("`{owner}` renders differently each time: for the Secret {name}, its chart generates {data}")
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
    let mut error = Diagnostic::error(message);
    error.hints = hints(expanded, secret, derived, suggestions);
    if matches!(secret.replacement, Replacement::Omit) && !secret.partial.is_empty() {
        error = error
            .hint(format!("or read the keys from your own Secrets, by setting the chart's {}", join(&secret.partial)));
    }
    if !secret.is_random {
        error = error.hint(&suggestions.allow_hint);
    }
    secret.owned.point_at(error, &["kind"])
}

fn hints(expanded: &Expanded, secret: &RefusedSecret, derived: &[Owned], suggestions: &Suggestions) -> Vec<String> {
    let Owned { component, object } = secret.owned;
    let (owner, Suggestions { values, omit, .. }) = (&component.name, suggestions);
    let create = |name: &str, keys: &BTreeSet<String>| {
        let namespace = object.id.namespace.as_deref().unwrap_or_default();
        let how = "as a SealedSecret, as an ExternalSecret or by hand";
        format!("create the Secret {name} in {namespace} {how}, with the keys: {}", join(keys))
    };
    let has_issuer = expanded.renders.iter().any(|render| render.apis.contains(certificates::API_VERSION));
    let add_issuer = "and add cert-manager to the cluster's `components`:  cert-manager: {}".to_owned();
    let add_issuer = if has_issuer { None } else { Some(add_issuer) };
    let add_patches = match &suggestions.patches {
        Some(patches) if secret.is_random => Some(format!("and also add:  {patches}")),
        _ => None,
    };
    let mut hints = Vec::new();
    match &secret.replacement {
        Replacement::Existing(ExistingSecret { path, name, keys, .. }) => {
            hints.push(create(name, keys));
            hints.push(format!("then set the chart's `{path}` to that Secret, by merging into `{owner}`:  {values}"));
        }
        Replacement::Switch(paths, _) => {
            let paths = join(paths.iter().map(|path| format!("`{path}`")));
            hints.push(format!("have cert-manager issue it with the chart's {paths}, by merging into `{owner}`:  {values}"));
            hints.extend(add_issuer);
        }
        Replacement::Certificate => {
            let holders = Vec::from_iter(derived.iter().map(|owned| owned.object).filter(|each| has_bundle(expanded, each)));
            let manifests = yaml::write_on_one_line(&certificates::manifests(object, &holders));
            hints.push(format!("the chart has no switch for cert-manager, so save this as {owner}-certificate.yaml:  {manifests}"));
            hints.push(format!("then add to `{owner}`:  files: [{owner}-certificate.yaml]"));
            hints.push(format!("and also add:  {omit}"));
            hints.extend(add_patches.into_iter().chain(add_issuer));
        }
        Replacement::Omit if secret.is_random && !suggestions.can_omit => hints.push(format!(
            "create the Secret yourself, list it under `omit`, and set the fields that follow from it with `patches`: {}",
            join(derived.iter().map(|owned| owned.object.id.selector()))
        )),
        Replacement::Omit => {
            hints.push(create(&object.id.name, &keys_needed(&expanded.objects, &object.id.name, object)));
            let or_delete = if matches!(object.origin, Origin::Manifest(_)) { "delete this Secret from its file, or " } else { "" };
            hints.push(format!("then {or_delete}add to `{owner}`:  {omit}"));
            hints.extend(add_patches);
        }
    }
    hints
}

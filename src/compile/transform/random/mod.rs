//! Makes a chart that calls random functions give the same output each time.
//!
//! In the render for output, each random function returns a fixed sample. That is right for a checksum or for a Job's
//! name. A Secret leaves the output, and a Job creates it in the cluster with real random values.

mod jobs;
mod script;

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::{Value, json};

use super::expanded::Expanded;
use super::formula::{Formula, GeneratedSecret, Part, Random, Source};
use super::variation::differing_objects;
use crate::base::diagnostic::Result;
use crate::base::digest::Digest;
use crate::base::fields::{FieldPath, Step};
use crate::base::json::{entries, text};
use crate::compile::helm::render::RenderMode;
use crate::compile::stack::Stack;
use crate::kubernetes::{Object, ObjectId};
use crate::language::Target;
use crate::secrets;

const POD_ANNOTATIONS: &str = "spec.template.metadata.annotations";
/// A variable of the Job holds each part of a Secret, and Linux limits a variable to 128 KiB.
const LONGEST_VALUE: usize = 120_000;

/// Renders the component in another mode. Returns `None` if a chart fails in that mode.
pub type RenderIn<'a> = &'a dyn Fn(RenderMode) -> Result<Option<Vec<Object>>>;

/// Takes every object out of `expanded.unstable` whose random fields can be fixed or generated.
/// `repeat` has the objects of a render with real random values. Returns the objects that generate the Secrets.
pub fn resolve(
    stack: &Stack,
    target: Target,
    expanded: &mut Expanded,
    repeat: &[Object],
    render_in: RenderIn,
) -> Result<Vec<Object>> {
    let Some(with_samples) = render_in(RenderMode::Samples)? else { return Ok(Vec::new()) };
    // These objects have a certificate or the time, for which there is no sample.
    let without_samples = differing_objects(&expanded.objects, &with_samples);
    let has_samples = |id: &ObjectId| expanded.unstable.contains_key(id) && !without_samples.contains_key(id);
    let (random_secrets, others): (Vec<_>, Vec<_>) = expanded
        .objects
        .iter()
        .filter(|object| has_samples(&object.id))
        .cloned()
        .partition(|object| object.id.is("Secret"));
    for object in others {
        if expanded.unstable[&object.id]
            .iter()
            .all(|field| is_harmless_annotation(&object, field, repeat) || is_name_of_job(&object, field))
        {
            follow_configuration(&mut expanded.objects, &object, &expanded.unstable[&object.id]);
            expanded.unstable.remove(&object.id);
        }
    }
    let random_secrets = Vec::from_iter(random_secrets.into_iter().filter(is_installed));
    if random_secrets.is_empty() {
        return Ok(Vec::new());
    }
    let traced = render_in(RenderMode::Trace)?.unwrap_or_default();
    for object in random_secrets {
        let [its_trace, its_repeat] =
            [&traced[..], repeat].map(|objects| objects.iter().find(|each| each.id == object.id));
        let is_in_data = |field: &FieldPath| field.is_under("data") || field.is_under("stringData");
        if expanded.unstable[&object.id]
            .iter()
            .all(|field| is_in_data(field) || is_harmless_annotation(&object, field, repeat))
            && let Some(keys) = its_trace.zip(its_repeat).and_then(|(traced, repeat)| formulas(&object, traced, repeat))
        {
            expanded.unstable.remove(&object.id);
            expanded.objects.retain(|each| each.id != object.id);
            expanded.generated.push(GeneratedSecret { object, keys });
        }
    }
    Ok(jobs::objects(stack, target, expanded))
}

pub fn is_annotation(field: &FieldPath) -> bool {
    field.names().nth_back(1) == Some("annotations") && field.0.iter().all(|step| matches!(step, Step::Field(_)))
}

/// Whether an annotation only tells one render from another: it is a checksum, or a random word on a pod.
/// Any other annotation may carry a password, for which the sample must never stand in.
fn is_harmless_annotation(object: &Object, field: &FieldPath, repeat: &[Object]) -> bool {
    let is_same = |other: &&Object| other.id == object.id;
    let document = repeat.iter().find(is_same).unwrap_or(object).to_value();
    let value = text(field.names().fold(&document, |value, key| &value[key]));
    let is_word = value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_+/=".contains(&byte));
    let is_checksum = ["checksum", "hash", "sha"].iter().any(|word| field.last_name().to_lowercase().contains(word));
    let is_password =
        |secret: &Object| secrets::payloads_in(&secret.to_value()).iter().any(|payload| payload.contains(value));
    // A short word could be in a Secret by chance.
    let is_shared = || value.len() >= 8 && repeat.iter().filter(|each| each.id.is("Secret")).any(is_password);
    is_annotation(field) && is_word && (is_checksum || (field.is_under(POD_ANNOTATIONS) && !is_shared()))
}

/// A Job gets a name of its own for each run, so it needs no random suffix.
fn is_name_of_job(object: &Object, field: &FieldPath) -> bool {
    object.is_job_or_pod() && field.last_name() == "name" && field.names().nth_back(1) == Some("metadata")
}

/// Whether Helm creates an object at an install, and not only for a test or a removal.
fn is_installed(object: &Object) -> bool {
    object.annotation("helm.sh/hook").is_none_or(|events| events.contains("-install") || events.contains("-upgrade"))
}

/// A random annotation on a pod restarts the pod at every upgrade, so that it reads its new configuration.
/// This replaces such an annotation with a checksum of the configuration. A chart's own checksum stays.
fn follow_configuration(objects: &mut [Object], workload: &Object, fields: &[FieldPath]) {
    const SHORTEST_CHECKSUM: usize = 32;
    let is_read = |each: &&Object| {
        (each.id.is("ConfigMap") || each.id.is("Secret"))
            && workload.body.json().contains(&json!(each.id.name).to_string())
    };
    let checksum = Digest::of(objects.iter().filter(is_read).map(|each| each.body.json()));
    let mut document = workload.to_value();
    for field in fields.iter().filter(|field| field.is_under(POD_ANNOTATIONS)) {
        let value = &mut document["spec"]["template"]["metadata"]["annotations"][field.last_name()];
        if text(value).len() < SHORTEST_CHECKSUM || !text(value).bytes().all(|byte| byte.is_ascii_hexdigit()) {
            *value = checksum.short().into();
        }
    }
    for object in objects.iter_mut().filter(|object| object.id == workload.id) {
        *object = workload.with_document(document.clone());
    }
}

/// Returns the formula of each key, or `None` unless every formula gives exactly what Helm rendered from the samples.
fn formulas(secret: &Object, traced: &Object, repeat: &Object) -> Option<BTreeMap<String, Formula>> {
    let is_plain = |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
    let mut keys = BTreeMap::new();
    for field in ["data", "stringData"] {
        let bytes = |value: &Value| match field {
            "data" => BASE64.decode(text(value).replace(['\r', '\n'], "").as_bytes()).ok(),
            _ => Some(text(value).as_bytes().to_vec()),
        };
        for (key, value) in entries(secret.field(field)) {
            if !is_plain(key) || !(value.is_string() || value.is_null()) {
                return None;
            }
            let sample = bytes(value)?;
            let formula = match drawn_digit_by_digit(&sample, &bytes(&repeat.field(field)[key]).unwrap_or_default()) {
                Some(formula) => formula,
                None if field == "data" => Formula::parse(text(&traced.field(field)[key]))?.decoded()?,
                None => Formula::parse(text(&traced.field(field)[key]))?,
            };
            if formula.sample()? != sample || sample.len() > LONGEST_VALUE {
                return None;
            }
            keys.insert(key.clone(), formula);
        }
    }
    let names = [&secret.id.name[..], secret.id.namespace.as_deref()?];
    if names.into_iter().all(is_plain) { Some(keys) } else { None }
}

/// Templates have no function for hexadecimal strings, so charts compute each digit from a random number.
/// Arithmetic leaves no token, but the sample 9999 makes every digit an `f`.
fn drawn_digit_by_digit(sample: &[u8], repeat: &[u8]) -> Option<Formula> {
    const SHORTEST: usize = 16;
    let is_hexadecimal = repeat.len() == sample.len() && repeat != sample && repeat.iter().all(u8::is_ascii_hexdigit);
    if sample.len() < SHORTEST || sample.iter().any(|digit| *digit != b'f') || !is_hexadecimal {
        return None;
    }
    let id = String::from_utf8_lossy(repeat).into_owned();
    Some(Formula(vec![Part::Random(Random { id, source: Source::Hexadecimal, length: sample.len() })]))
}

//! Compares a component's objects with those of another render of its charts.

use std::collections::{BTreeMap, BTreeSet};

use crate::base::fields::{self, FieldPath, Step};
use crate::compile::helm::render::RenderMode;
use crate::compile::helm::renderer::Render;
use crate::kubernetes::{Object, ObjectId};

/// An object that differs between a plain install and another render mode.
pub struct Variation {
    pub mode: RenderMode,
    pub object: ObjectId,
    /// The first field that differs, or `None` if the object exists only in that render mode.
    pub field: Option<String>,
}

pub fn variations(mode: RenderMode, renders: &[&Render], usual: &[Object], other: &[Object]) -> Vec<Variation> {
    let absent: Vec<_> = usual.iter().filter(|object| other.iter().all(|each| each.id != object.id)).collect();
    // A template that looks up one of its own objects only avoids creating it twice. An apply adopts that object.
    let is_looked_up = |object: &Object| {
        let kind = object.id.kind.kind();
        mode == RenderMode::Lookups && renders.iter().any(|render| render.analysis.modes.mention(kind))
    };
    let templates: BTreeSet<_> =
        absent.iter().filter(|object| is_looked_up(object)).map(|object| object.origin.to_string()).collect();
    // Helm creates a hook, a Job or a kept object once and leaves it in place. So does aicr.
    let is_created_once = |id: &ObjectId| {
        absent.iter().filter(|object| object.id == *id).any(|object| {
            ["helm.sh/resource-policy", "helm.sh/hook"].iter().any(|key| object.annotation(key).is_some())
                || object.is_job_or_pod()
                || templates.contains(&object.origin.to_string())
        })
    };
    let differing = differing_objects(usual, other).into_iter().filter(|(id, _)| !is_created_once(id));
    let differing = differing.map(|(object, fields)| (object, Some(first_field(&fields))));
    let is_new =
        |each: &&Object| usual.iter().all(|object| object.id != each.id) && renamed(each, other, usual).is_none();
    let added = other.iter().filter(is_new);
    let all = differing.chain(added.map(|object| (object.id.clone(), None)));
    all.map(|(object, field)| Variation { mode, object, field }).collect()
}

/// Returns the objects of `first` that are missing or different in `second`, each with the fields that differ.
pub fn differing_objects(first: &[Object], second: &[Object]) -> BTreeMap<ObjectId, Vec<FieldPath>> {
    let mut differing = BTreeMap::new();
    for object in first {
        let same_id: Vec<_> = second.iter().filter(|other| other.id == object.id).collect();
        if same_id.iter().any(|other| other.metadata == object.metadata && other.body.json() == object.body.json()) {
            continue;
        }
        let fields = match same_id.first().copied().or_else(|| renamed(object, first, second)) {
            None => vec![FieldPath(["metadata", "name"].map(|name| Step::Field(name.into())).into())],
            Some(other) => {
                fields::compare(&object.to_value(), &other.to_value()).into_iter().map(|each| each.path).collect()
            }
        };
        differing.insert(object.id.clone(), fields);
    }
    differing
}

/// Returns the Jobs of `usual` that another render lacks. A Job whose name is random is not among them.
pub fn missing_jobs(
    usual: &[Object],
    other: &[Object],
    unstable: &BTreeMap<ObjectId, Vec<FieldPath>>,
) -> Vec<ObjectId> {
    let jobs = usual.iter().filter(|job| job.is_job_or_pod() && !unstable.contains_key(&job.id));
    jobs.filter(|job| other.iter().all(|each| each.id != job.id)).map(|job| job.id.clone()).collect()
}

/// Returns the Job of `other` that is a Job of `own` under another name, as happens if the name is random.
fn renamed<'a>(job: &Object, own: &[Object], other: &'a [Object]) -> Option<&'a Object> {
    let is_like = |each: &&Object| each.id.kind == job.id.kind && each.origin.to_string() == job.origin.to_string();
    if !job.is_job_or_pod() || own.iter().filter(is_like).count() != other.iter().filter(is_like).count() {
        return None;
    }
    other.iter().filter(is_like).nth(own.iter().filter(is_like).position(|each| each.id == job.id)?)
}

/// Describes the first differing field for a message.
pub fn first_field(fields: &[FieldPath]) -> String {
    fields.first().map_or("the order of its fields".into(), ToString::to_string)
}

//! Compares a component's objects with those of another render of its charts.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::base::fields::{self, FieldPath, Step};
use crate::compile::helm::render::{Occasion, Rendered};
use crate::compile::helm::renderer::Render;
use crate::compile::sources::source::Product;
use crate::kubernetes::{Object, ObjectId};

/// How an object is rendered on another occasion than an install without a cluster.
pub struct Variation {
    pub occasion: Occasion,
    pub object: ObjectId,
    /// The first field that differs; none if only that occasion has the object.
    pub field: Option<String>,
}

/// All of a component's objects, with the renders that `pick` gives in place of the usual ones, if it gives any.
pub fn with_other_renders(
    product: &Product,
    renders: &[&Render],
    pick: &dyn Fn(&Render) -> Option<Arc<Rendered>>,
) -> Option<Vec<Object>> {
    renders.iter().find_map(|render| pick(render))?;
    let mut objects = product.objects.clone();
    for render in renders {
        objects.extend(pick(render).unwrap_or(render.result.clone()).objects.iter().cloned());
    }
    Some(objects)
}

pub fn variations(occasion: Occasion, usual: &[Object], other: &[Object]) -> Vec<Variation> {
    // Once Helm has made such an object it leaves it there, as we do.
    let is_made_once = |id: &ObjectId| {
        let stays = |object: &Object| {
            ["helm.sh/resource-policy", "helm.sh/hook"].iter().any(|key| object.annotation(key).is_some())
        };
        other.iter().all(|each| each.id != *id)
            && usual.iter().any(|each| each.id == *id && (stays(each) || each.is_task()))
    };
    let differing = differing_objects(usual, other).into_iter().filter(|(id, _)| !is_made_once(id));
    let differing = differing.map(|(object, fields)| (object, Some(first_field(&fields))));
    let further = other.iter().filter(|each| usual.iter().all(|object| object.id != each.id));
    let all = differing.chain(further.map(|object| (object.id.clone(), None)));
    all.map(|(object, field)| Variation { occasion, object, field }).collect()
}

/// The objects of `first` that `second` lacks or has otherwise, each with the fields that differ.
pub fn differing_objects(first: &[Object], second: &[Object]) -> BTreeMap<ObjectId, Vec<FieldPath>> {
    let mut differing = BTreeMap::new();
    for object in first {
        let namesakes: Vec<_> = second.iter().filter(|other| other.id == object.id).collect();
        if namesakes.iter().any(|other| other.metadata == object.metadata && other.body.json() == object.body.json()) {
            continue;
        }
        let fields = match namesakes.first() {
            None => vec![FieldPath(["metadata", "name"].map(|name| Step::Field(name.into())).into())],
            Some(other) => {
                fields::compare(&object.to_value(), &other.to_value()).into_iter().map(|each| each.path).collect()
            }
        };
        differing.insert(object.id.clone(), fields);
    }
    differing
}

/// For messages.
pub fn first_field(fields: &[FieldPath]) -> String {
    fields.first().map_or("the order of its fields".into(), ToString::to_string)
}

//! Proves a suggested change to a chart's values by rendering the chart with it.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value;

use crate::base::json::{entries, text};
use crate::compile::helm::Helm;
use crate::compile::helm::render::{RenderMode, RenderRequest};
use crate::compile::plan::lookup::Lookup;
use crate::compile::plan::usage::missing_inputs;
use crate::compile::transform::variation::differing_objects;
use crate::kubernetes::Object;

/// A chart with the values that have been suggested so far.
#[derive(Clone)]
pub struct Trial<'a> {
    pub helm: &'a dyn Helm,
    pub request: RenderRequest,
    pub objects: Vec<Object>,
}

impl<'a> Trial<'a> {
    /// Returns `None` if the chart fails.
    pub fn of(helm: &'a dyn Helm, request: RenderRequest) -> Option<Self> {
        Some(Self { helm, objects: objects_of(helm, &request)?, request })
    }

    pub fn with(&self, values: &Value) -> Option<Self> {
        let mut all = Value::clone(&self.request.values);
        json_patch::merge(&mut all, values);
        Self::of(self.helm, RenderRequest { values: Arc::new(all), ..self.request.clone() })
    }

    /// Whether the chart renders a Secret of this name with data.
    pub fn has_secret(&self, name: &str) -> bool {
        self.objects.iter().any(|object| has_payload(object) && object.id.name == name)
    }

    /// Returns the Secrets and ConfigMaps that a pod or a resource needs, and that nothing creates.
    pub fn missing(&self) -> BTreeSet<&str> {
        let readers = self.objects.iter().filter(|object| object.body.crd.is_none());
        let lookup = Lookup::of(&self.objects);
        readers.flat_map(|reader| missing_inputs(&self.objects, &lookup, reader)).map(|(_, name)| name).collect()
    }

    /// Whether the chart's webhooks would go on trusting a new CA, although no Secret has a new certificate any more.
    pub fn has_orphaned_ca(&self) -> bool {
        let Some(repeat) = objects_of(self.helm, &self.request.repeated(RenderMode::Samples)) else { return true };
        let varying = differing_objects(&self.objects, &repeat);
        varying.values().flatten().any(|field| field.last_name() == "caBundle")
            && !varying.keys().any(|id| id.is("Secret"))
    }
}

fn objects_of(helm: &dyn Helm, request: &RenderRequest) -> Option<Vec<Object>> {
    let mut objects = helm.render(request).ok()?.objects.clone();
    for object in objects.iter_mut().filter(|object| object.id.namespace.is_none()) {
        object.set_namespace(Some(request.namespace.as_str()));
    }
    Some(objects)
}

pub fn has_payload(object: &Object) -> bool {
    object.id.is("Secret") && object.body.injected.is_none()
}

/// Returns the keys of a Secret whose values are not empty.
pub fn keys_of(secret: &Object) -> BTreeSet<String> {
    let all = entries(secret.field("data")).chain(entries(secret.field("stringData")));
    all.filter(|(_, value)| !text(value).is_empty()).map(|(key, _)| key.clone()).collect()
}

//! Hides the credentials in a cluster's objects, for the commands that print whole objects or compare them.

use std::collections::BTreeSet;

use serde_json::Value;

use super::present::Presenter;
use crate::compile::trace::Trace;
use crate::kubernetes::ObjectId;
use crate::kubernetes::apis::{CRD, RBAC};
use crate::secrets::{HIDDEN, payloads_in};

pub struct Hider {
    payloads: BTreeSet<String>,
    /// The objects that `allowSecrets` names as a whole. Any string in them may be the credential.
    allowed: BTreeSet<ObjectId>,
}

impl Hider {
    /// `secret_vars` are hidden wherever they appear, and so is the data of each Secret in `trace` or `others`.
    pub fn new(trace: &Trace, secret_vars: BTreeSet<String>, others: impl Iterator<Item = Value>) -> Self {
        let mut hider = Self { payloads: secret_vars, allowed: BTreeSet::new() };
        for traced in trace.objects.iter().filter(|traced| traced.edited.body.crd.is_none()) {
            for document in traced.unpatched.iter().chain([&traced.edited]).map(|object| object.to_value()) {
                hider.payloads.extend(payloads_in(&document).into_iter().chain(traced.allowed.strings_in(&document)));
            }
            if traced.allowed.is_whole_object {
                let planned = traced.planned.iter().map(|(_, planned)| planned);
                hider.allowed.extend(planned.chain([&traced.edited]).map(|object| object.id.clone()));
            }
        }
        hider.payloads.extend(others.flat_map(|document| payloads_in(&document)));
        hider
    }

    /// Returns a presenter for versions of one object.
    pub fn presenter(&self, id: &ObjectId, versions: &[&Value]) -> Presenter {
        let has_only_names = id.is(CRD) || id.kind.group() == RBAC;
        let sides = if has_only_names { &[] } else { versions };
        Presenter::new(&self.payloads, sides.iter().copied(), self.allowed.contains(id) && !id.is("Secret"))
    }

    /// `id` is the object's identity in its source. That identity stays readable.
    pub fn hidden(&self, id: &ObjectId, document: &Value) -> Value {
        if id.is(CRD) {
            return document.clone();
        }
        let mut hidden = self.presenter(id, &[document]).masked(document);
        for pointer in ["/apiVersion", "/kind", "/metadata/name", "/metadata/namespace"] {
            if let Some((field, original)) = hidden.pointer_mut(pointer).zip(document.pointer(pointer)) {
                *field = original.clone();
            }
        }
        if id.is("Secret") {
            for field in ["data", "stringData"] {
                for (_, value) in hidden.get_mut(field).and_then(Value::as_object_mut).into_iter().flatten() {
                    *value = HIDDEN.into();
                }
            }
        }
        hidden
    }
}

//! The part of an object below its metadata.

use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::apis::CRD;
use super::crd::Crd;
use super::injected::{InjectedField, take_injected_field};
use super::names::GroupKind;
use crate::base::digest::Digest;
use crate::base::memo::Memo;
use crate::base::yaml;

/// Held as text and parsed on demand: nine tenths of a stack is CRD schemas that planning never reads.
#[derive(Debug, Serialize, Deserialize)]
pub struct Body {
    yaml: Arc<str>,
    json: String,
    pub crd: Option<Crd>,
    pub injected: Option<InjectedField>,
    #[serde(skip)]
    parsed: OnceLock<Value>,
    #[serde(skip, default = "few_digests")]
    digests: Memo<String, Digest>,
}

fn few_digests() -> Memo<String, Digest> {
    Memo::of_last(2)
}

impl Body {
    pub fn new(kind: &GroupKind, fields: Map<String, Value>) -> Self {
        let is_empty = fields.is_empty();
        let mut value = Value::Object(fields);
        let injected = take_injected_field(kind, &mut value);
        Self {
            yaml: if is_empty { Arc::default() } else { yaml::write(&value).into() },
            json: value.to_string(),
            crd: (kind.as_str() == CRD).then(|| Crd::from_spec(&value["spec"])),
            injected,
            parsed: OnceLock::new(),
            digests: few_digests(),
        }
    }

    pub fn yaml(&self) -> &Arc<str> {
        &self.yaml
    }

    /// The hash of its YAML after a head. Every cluster of a fleet asks for the same ones.
    pub fn digest_after(&self, head: &str) -> Digest {
        const WORTH_REMEMBERING: usize = 8192;
        let digest = || Digest::of([head, &self.yaml]);
        if self.yaml.len() < WORTH_REMEMBERING { digest() } else { self.digests.get(head.to_owned(), digest) }
    }

    pub fn json(&self) -> &str {
        &self.json
    }

    pub fn value(&self) -> &Value {
        self.parsed.get_or_init(|| serde_json::from_str(&self.json).expect("this JSON was written from a value"))
    }
}

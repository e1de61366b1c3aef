//! The fields of an object other than `apiVersion`, `kind` and `metadata`.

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

/// Stored serialized and parsed on demand, because about 90% of a cluster's output is CRD schemas that planning skips.
#[derive(Debug, Serialize, Deserialize)]
pub struct Body {
    yaml: Arc<str>,
    json: String,
    pub crd: Option<Crd>,
    pub injected: Option<InjectedField>,
    #[serde(skip)]
    parsed: OnceLock<Value>,
    /// For a CRD, the body without its blank fields, if it has any. Every cluster needs this, and a CRD is large.
    #[serde(skip)]
    pub(super) stored: OnceLock<Option<Arc<Body>>>,
    #[serde(skip, default = "digest_cache")]
    digests: Memo<String, Digest>,
}

fn digest_cache() -> Memo<String, Digest> {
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
            stored: OnceLock::new(),
            digests: digest_cache(),
        }
    }

    pub fn yaml(&self) -> &Arc<str> {
        &self.yaml
    }

    /// Hashes `head` followed by the body's YAML. Cached for large bodies, because every cluster needs the same hashes.
    pub fn digest_after(&self, head: &str) -> Digest {
        const MIN_CACHED_BYTES: usize = 8192;
        let digest = || Digest::of([head, &self.yaml]);
        if self.yaml.len() < MIN_CACHED_BYTES { digest() } else { self.digests.get(head.to_owned(), digest) }
    }

    pub fn json(&self) -> &str {
        &self.json
    }

    pub fn value(&self) -> &Value {
        self.parsed.get_or_init(|| serde_json::from_str(&self.json).expect("this JSON was written from a value"))
    }
}

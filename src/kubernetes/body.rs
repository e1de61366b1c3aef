//! The part of an object below its metadata.

use std::sync::OnceLock;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{CRD, Object, items, text};
use crate::base::digest::Digest;
use crate::base::yaml;
use crate::language::{Crd, GroupKind, InjectedField, Scope, is_truthy};

/// Held as text and parsed on demand: nine tenths of a stack is CRD schemas that planning never reads.
#[derive(Debug, Serialize, Deserialize)]
pub struct Body {
    yaml: String,
    json: String,
    pub crd: Option<Crd>,
    pub injected: Option<InjectedField>,
    #[serde(skip)]
    parsed: OnceLock<Value>,
}

impl Body {
    pub fn new(kind: &GroupKind, fields: Map<String, Value>) -> Self {
        let is_empty = fields.is_empty();
        let mut value = Value::Object(fields);
        let injected = settle_injected(kind, &mut value);
        Self {
            yaml: if is_empty { String::new() } else { yaml::write(&value) },
            json: value.to_string(),
            crd: (kind.as_str() == CRD).then(|| summarise_crd(&value["spec"])),
            injected,
            parsed: OnceLock::new(),
        }
    }

    pub fn yaml(&self) -> &str {
        &self.yaml
    }

    pub fn json(&self) -> &str {
        &self.json
    }

    /// If this is a resource's CRD, its entry for that resource's version.
    pub fn version_for(&self, resource: &Object) -> Option<&Value> {
        self.crd.as_ref().filter(|crd| crd.kind == resource.id.kind)?;
        let wanted = resource.api_version.rsplit('/').next();
        items(&self.value()["spec"]["versions"]).iter().find(|version| version["name"].as_str() == wanted)
    }

    pub fn value(&self) -> &Value {
        self.parsed.get_or_init(|| serde_json::from_str(&self.json).expect("this JSON was written from a value"))
    }
}

fn summarise_crd(spec: &Value) -> Crd {
    let mut served: Vec<_> = items(&spec["versions"]).iter().filter(|version| version["served"] == true).collect();
    served.sort_by_key(|version| version["storage"] != true);
    Crd {
        kind: GroupKind::of(text(&spec["group"]), text(&spec["names"]["kind"])),
        plural: text(&spec["names"]["plural"]).to_owned(),
        scope: if spec["scope"] == "Cluster" { Scope::Cluster } else { Scope::Namespaced },
        versions: served.iter().map(|version| text(&version["name"]).to_owned()).collect(),
        spec: Digest::of_data(spec).short().to_owned(),
    }
}

/// Finds the field that the cluster fills in, and removes a placeholder CA bundle, which Git
/// and an injector would otherwise overwrite in turn for ever.
fn settle_injected(kind: &GroupKind, body: &mut Value) -> Option<InjectedField> {
    let awaits_bundle = |holder: Option<&mut Value>| {
        let Some(holder) = holder.and_then(Value::as_object_mut) else { return false };
        // No certificate is this short; placeholders are a newline or a word in base64.
        let is_placeholder = holder.get("caBundle").is_none_or(|bundle| text(bundle).len() < 64);
        if is_placeholder {
            holder.shift_remove("caBundle");
        }
        is_placeholder
    };
    let (field, is_injected) = match kind.as_str() {
        "admissionregistration.k8s.io/MutatingWebhookConfiguration"
        | "admissionregistration.k8s.io/ValidatingWebhookConfiguration" => {
            let webhooks = body.get_mut("webhooks")?.as_array_mut()?;
            let total = webhooks.len();
            let waiting =
                webhooks.iter_mut().filter_map(|each| awaits_bundle(each.get_mut("clientConfig")).then_some(()));
            (InjectedField::WebhookCaBundle, waiting.count() == total)
        }
        CRD => (
            InjectedField::ConversionCaBundle,
            awaits_bundle(body.pointer_mut("/spec/conversion/webhook/clientConfig")),
        ),
        "apiregistration.k8s.io/APIService" => (
            InjectedField::ServiceCaBundle,
            body["spec"]["insecureSkipTLSVerify"] != true && awaits_bundle(body.get_mut("spec")),
        ),
        "rbac.authorization.k8s.io/ClusterRole" => {
            (InjectedField::AggregatedRules, is_truthy(&body["aggregationRule"]))
        }
        "Secret" => {
            let mut values =
                ["data", "stringData"].into_iter().filter_map(|key| body[key].as_object()).flat_map(Map::values);
            (InjectedField::SecretData, values.all(|value| value.is_null() || value == ""))
        }
        _ => return None,
    };
    is_injected.then_some(field)
}

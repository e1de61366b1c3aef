//! Fields that a controller in the cluster sets, such as CA bundles.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::apis::CRD;
use super::names::GroupKind;
use crate::base::json::{entries, is_truthy, text};

/// A field that is set in the cluster, such as an injected CA bundle. Argo CD or Flux must not diff or reset it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Injected {
    pub kind: GroupKind,
    pub name: String,
    pub field: InjectedField,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum InjectedField {
    WebhookCaBundle,
    ConversionCaBundle,
    ServiceCaBundle,
    SecretData,
    AggregatedRules,
}

/// Returns the field that is set in the cluster, if any.
/// Also removes a placeholder CA bundle. Otherwise Argo CD or Flux would keep overwriting the injected bundle.
pub fn take_injected_field(kind: &GroupKind, body: &mut Value) -> Option<InjectedField> {
    let (field, is_injected) = match kind.as_str() {
        "admissionregistration.k8s.io/MutatingWebhookConfiguration"
        | "admissionregistration.k8s.io/ValidatingWebhookConfiguration" => {
            let mut all_lack_bundles = true;
            for webhook in body.get_mut("webhooks")?.as_array_mut()? {
                all_lack_bundles &= clear_placeholder_bundle(webhook.get_mut("clientConfig"));
            }
            (InjectedField::WebhookCaBundle, all_lack_bundles)
        }
        CRD => {
            let client_config = body.pointer_mut("/spec/conversion/webhook/clientConfig");
            (InjectedField::ConversionCaBundle, clear_placeholder_bundle(client_config))
        }
        "apiregistration.k8s.io/APIService" => {
            let verifies_tls = body["spec"]["insecureSkipTLSVerify"] != true;
            (InjectedField::ServiceCaBundle, verifies_tls && clear_placeholder_bundle(body.get_mut("spec")))
        }
        "rbac.authorization.k8s.io/ClusterRole" => {
            (InjectedField::AggregatedRules, is_truthy(&body["aggregationRule"]))
        }
        "Secret" => {
            let mut payload = entries(&body["data"]).chain(entries(&body["stringData"]));
            (InjectedField::SecretData, payload.all(|(_, value)| value.is_null() || value == ""))
        }
        _ => return None,
    };
    is_injected.then_some(field)
}

/// Removes a `caBundle` that is not a certificate. Returns whether `config` now has no `caBundle`.
fn clear_placeholder_bundle(config: Option<&mut Value>) -> bool {
    /// Placeholders are a newline or a word in base64.
    const SHORTEST_CERTIFICATE: usize = 64;
    let Some(Value::Object(config)) = config else { return false };
    if config.get("caBundle").is_some_and(|bundle| text(bundle).len() >= SHORTEST_CERTIFICATE) {
        return false;
    }
    config.shift_remove("caBundle");
    true
}

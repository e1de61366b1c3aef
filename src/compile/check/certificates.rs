//! Finds a way to have cert-manager issue a certificate that a chart would generate at each render.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Value, json};

use super::trial::Trial;
use crate::base::json::{entries, text};
use crate::compile::helm::analysis::ChartAnalysis;
use crate::compile::helm::render::RenderRequest;
use crate::compile::helm::template_text::{WORD, actions, is_template, templates};
use crate::kubernetes::Object;
use crate::language::ValuePath;

pub const API_VERSION: &str = "cert-manager.io/v1";
const MOST_SWITCHES: usize = 10;
/// How many of the likeliest switches are also tried in pairs, as when one turns the chart's own generator off.
const MOST_IN_PAIRS: usize = 4;

pub fn has_certificate(secret: &Object) -> bool {
    const ENCODED_START: &str = "LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0t";
    secret.body.json().contains(ENCODED_START) || secret.body.json().contains("-----BEGIN CERTIFICATE")
}

/// One value to try.
#[derive(Clone)]
struct Switch {
    keys: Vec<String>,
    value: Value,
    likelihood: usize,
}

/// Returns the paths and the values that make the chart render a Certificate in place of `secret`, and that render.
pub fn find_switch<'a>(before: &Trial<'a>, secret: &Object) -> Option<(Vec<ValuePath>, Value, Trial<'a>)> {
    let analysis = before.helm.chart_analysis(&before.request.chart).ok()?;
    let files = before.helm.chart_files(&before.request.chart).ok()?;
    // The words in the templates that mention cert-manager, or that generate a certificate.
    let mut nearby = BTreeSet::new();
    for (_, template) in templates(&files).filter(|(name, _)| is_template(name)) {
        if ["cert-manager.io/v", "inject-ca-from", "genCA", "genSelfSignedCert"]
            .iter()
            .any(|sign| template.contains(sign))
        {
            nearby.extend(
                actions(&template).flat_map(|action| WORD.find_iter(action)).map(|word| word.as_str().to_owned()),
            );
        }
    }
    let mut values = analysis.defaults().clone();
    json_patch::merge(&mut values, &before.request.values);
    let mut switches = Vec::new();
    add_switches(&analysis, &values, &[], &nearby, &mut switches);
    switches.sort_by_key(|switch| (Reverse(switch.likelihood), switch.keys.len()));
    switches.truncate(MOST_SWITCHES);
    let mut attempts: Vec<Vec<&Switch>> = switches.iter().map(|switch| vec![switch]).collect();
    for (index, second) in switches.iter().enumerate().take(MOST_IN_PAIRS) {
        attempts.extend(switches[..index].iter().map(|first| vec![first, second]));
    }

    let mut apis = BTreeSet::clone(&before.request.apis);
    apis.extend(["", "/Certificate", "/Issuer", "/ClusterIssuer"].map(|kind| format!("{API_VERSION}{kind}")));
    let with_apis =
        Trial { request: RenderRequest { apis: Arc::new(apis), ..before.request.clone() }, ..before.clone() };
    let certificates =
        |trial: &Trial| trial.objects.iter().filter(|each| each.id.is("cert-manager.io/Certificate")).count();
    for attempt in attempts {
        let mut changed = json!({});
        for Switch { keys, value, .. } in &attempt {
            json_patch::merge(&mut changed, &keys.iter().rev().fold(value.clone(), |inner, key| json!({key: inner})));
        }
        let Some(after) = with_apis.with(&changed) else { continue };
        let is_replaced = !after.has_secret(&secret.id.name) && certificates(&after) > certificates(before);
        if is_replaced && after.missing().is_subset(&before.missing()) && !after.has_orphaned_ca() {
            return Some((attempt.iter().map(|switch| ValuePath::from_keys(&switch.keys)).collect(), changed, after));
        }
    }
    None
}

fn add_switches(
    analysis: &ChartAnalysis,
    values: &Value,
    parents: &[&str],
    nearby: &BTreeSet<String>,
    found: &mut Vec<Switch>,
) {
    let keys: BTreeSet<_> =
        entries(values).map(|(key, _)| key.as_str()).chain(analysis.keys_read_under(parents)).collect();
    for key in keys {
        let path = [parents, &[key]].concat();
        let lower = path.concat().to_lowercase().replace(['-', '_'], "");
        let has = |words: &[&str]| usize::from(words.iter().any(|word| lower.contains(word)));
        let is_nearby = analysis.own_keys(&path).iter().rev().take(2).all(|each| nearby.contains(*each));
        let likelihood = 4 * has(&["certmanager"])
            + 2 * has(&["issuer", "generate"])
            + has(&["cert", "tls"])
            + 2 * usize::from(is_nearby);
        let mut add = |value: Value, likelihood| {
            found.push(Switch { keys: path.iter().map(|key| (*key).to_owned()).collect(), value, likelihood })
        };
        match &values[key] {
            Value::Object(_) => add_switches(analysis, &values[key], &path, nearby, found),
            _ if likelihood < 2 => {}
            // `insecureSkipTLSVerify` and the like are no way out.
            _ if has(&["insecure", "skip"]) > 0 => {}
            Value::Bool(is_on) => add(json!(!is_on), likelihood),
            Value::Null if values.get(key).is_none() => add(json!(true), likelihood - 1),
            Value::String(method) if !method.is_empty() && is_nearby => {
                for word in
                    nearby.iter().filter(|word| ["cert-manager", "certmanager"].contains(&word.to_lowercase().as_str()))
                {
                    add(json!(word), likelihood + usize::from(word.contains('-') || *word == word.to_lowercase()));
                }
            }
            _ => {}
        }
    }
}

/// Returns the JSON pointer to each `caBundle` of an object, with the Service that the bundle is for.
fn bundles_in(object: &Object) -> Vec<(String, Value)> {
    let of_webhooks = (0..object.webhooks().len()).map(|index| format!("/webhooks/{index}/clientConfig"));
    let mut bundles = Vec::new();
    for pointer in of_webhooks.chain(["/spec/conversion/webhook/clientConfig".into(), "/spec".into()]) {
        if let Some(holder) = object.body.value().pointer(&pointer).filter(|holder| holder["caBundle"].is_string()) {
            bundles.push((format!("{pointer}/caBundle"), holder["service"].clone()));
        }
    }
    bundles
}

/// Returns the patch that removes each `caBundle` of an object.
pub fn bundle_removal(holder: &Object) -> Value {
    let removals: Value =
        bundles_in(holder).into_iter().map(|(path, _)| json!({"op": "remove", "path": path})).collect();
    json!({"target": holder.id.selector(), "json": removals})
}

/// Returns the patches with which cert-manager injects the CA of the Certificate named after `secret`.
pub fn injection_patches(secret: &Object, holder: &Object) -> [Value; 2] {
    let source = format!("{}/{}", secret.id.namespace.as_deref().unwrap_or_default(), secret.id.name);
    let merge = json!({"metadata": {"annotations": {"cert-manager.io/inject-ca-from": source}}});
    [bundle_removal(holder), json!({"target": holder.id.selector(), "merge": merge})]
}

/// Returns a self-signed Issuer and a Certificate for the Services that `holders` call, as a `List`.
pub fn manifests(secret: &Object, holders: &[&Object]) -> Value {
    let services = holders.iter().flat_map(|holder| bundles_in(holder)).filter(|(_, service)| service.is_object());
    let hosts: BTreeSet<_> =
        services.map(|(_, each)| format!("{}.{}.svc", text(&each["name"]), text(&each["namespace"]))).collect();
    let name = &secret.id.name;
    let object = |kind: &str, spec: Value| json!({"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name, "namespace": secret.id.namespace}, "spec": spec});
    let certificate = json!({"secretName": name, "dnsNames": hosts, "issuerRef": {"name": name}});
    json!({"apiVersion": "v1", "kind": "List", "items": [object("Issuer", json!({"selfSigned": {}})), object("Certificate", certificate)]})
}

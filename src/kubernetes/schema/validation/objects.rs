//! Validation rules that need the whole object.

use serde_json::Value;

use super::found::{LABEL, LABEL_KEY, SUBDOMAIN, is_missing};
use super::pods;
use crate::base::json::{entries, is_truthy, items, text};
use crate::kubernetes::apis;
use crate::kubernetes::object::ObjectId;
use crate::kubernetes::schema::formats::matches;
use crate::kubernetes::schema::violation::Violations;

/// Validates an object whose nested values have already passed validation.
pub fn check_object(object: &Value, found: &mut Violations) {
    let id = ObjectId::of(object);
    check_name(&id, found);
    let is_valid = id.namespace.as_ref().is_none_or(|namespace| matches(LABEL, namespace));
    let problem = "must be at most 63 lower-case letters and digits, with dashes only in between";
    found.require(is_valid, &["metadata", "namespace"], problem);
    let spec = &object["spec"];
    if id.kind.group() == "apps" {
        let policy = &spec["template"]["spec"]["restartPolicy"];
        let is_valid = is_missing(policy) || policy == "Always";
        found.require(is_valid, &["spec", "template", "spec", "restartPolicy"], "must be Always");
        let selector = &spec["selector"];
        let selects_all = !is_truthy(&selector["matchLabels"]) && !is_truthy(&selector["matchExpressions"]);
        found.require(selector.is_null() || !selects_all, &["spec", "selector"], "must not be empty");
        for (key, value) in entries(&selector["matchLabels"]) {
            let is_valid = spec["template"]["metadata"]["labels"][key] == *value;
            found.require(is_valid, &["spec", "selector", "matchLabels", key], "must match the pod template's label");
        }
    }
    if let Some(path) = path_of_pod(&id) {
        let pod = path.iter().fold(object, |value, key| &value[key]);
        pods::check_mounts(pod, items(&spec["volumeClaimTemplates"]), path, found);
    }
    if id.is(apis::CRD) {
        let name = format!("{}.{}", text(&spec["names"]["plural"]), text(&spec["group"]));
        found.require(id.name == name, &["metadata", "name"], &format!("must be {name}"));
    }
    check_annotations(object, found);
    if id.is("ConfigMap") || id.is("Secret") {
        check_data(&id, object, found);
    }
}

fn check_name(id: &ObjectId, found: &mut Violations) {
    const WITH_SUBDOMAINS: [&str; 4] = ["apps", "batch", "autoscaling", "scheduling.k8s.io"];
    let group = id.kind.group();
    let (pattern, longest) = match id.kind.as_str() {
        "Namespace" | "Service" | "apps/StatefulSet" => (LABEL, 63),
        "batch/CronJob" => (SUBDOMAIN, 52),
        "ConfigMap" | "Secret" | "ServiceAccount" | "Pod" | "PersistentVolumeClaim" => (SUBDOMAIN, 253),
        "networking.k8s.io/Ingress" | "networking.k8s.io/NetworkPolicy" => (SUBDOMAIN, 253),
        _ if WITH_SUBDOMAINS.contains(&group) || !apis::is_built_in_group(group) => (SUBDOMAIN, 253),
        _ => return,
    };
    // An extension API server, as in OpenShift, may allow names with a colon.
    let is_valid = (matches(pattern, &id.name) && id.name.len() <= longest)
        || (apis::is_custom(&id.kind) && id.name.contains(':'));
    let symbols = if pattern == LABEL { "dashes" } else { "dashes or dots" };
    let problem = format!("must be at most {longest} lower-case letters and digits, with {symbols} only in between");
    found.require(is_valid, &["metadata", "name"], &problem);
}

fn path_of_pod(id: &ObjectId) -> Option<&'static [&'static str]> {
    match id.kind.as_str() {
        "Pod" => Some(&["spec"]),
        "batch/CronJob" => Some(&["spec", "jobTemplate", "spec", "template", "spec"]),
        "apps/Deployment" | "apps/DaemonSet" | "apps/StatefulSet" | "batch/Job" => Some(&["spec", "template", "spec"]),
        _ => None,
    }
}

fn check_annotations(object: &Value, found: &mut Violations) {
    const MOST_BYTES: usize = 256 << 10;
    let mut bytes = 0;
    for (key, value) in entries(&object["metadata"]["annotations"]) {
        let is_valid = matches(LABEL_KEY, &key.to_lowercase());
        found.require(is_valid, &["metadata", "annotations", key], "is not a valid annotation key");
        bytes += key.len() + text(value).len();
    }
    let problem = format!("have {bytes} bytes, and the limit is 256 KiB");
    found.require(bytes <= MOST_BYTES, &["metadata", "annotations"], &problem);
}

fn check_data(id: &ObjectId, object: &Value, found: &mut Violations) {
    const MOST_BYTES: usize = 1 << 20;
    let mut bytes = 0;
    for field in ["data", "binaryData", "stringData"] {
        let is_encoded = field == "binaryData" || (field == "data" && id.is("Secret"));
        for (key, value) in entries(&object[field]) {
            let problem = "is not a valid key: use only letters, digits, `-`, `_` and `.`";
            let shown_key = key.split([':', ' ', '=']).next().unwrap_or_default();
            found.require(matches("^[-._a-zA-Z0-9]{1,253}$", key), &[field, shown_key], problem);
            bytes += if is_encoded { text(value).trim_end_matches('=').len() * 3 / 4 } else { text(value).len() };
        }
    }
    found.require(bytes <= MOST_BYTES, &["data"], &format!("has {bytes} bytes, and the limit is 1 MiB"));
    let needed: &[&str] = match text(&object["type"]) {
        "kubernetes.io/tls" => &["tls.crt", "tls.key"],
        "kubernetes.io/dockerconfigjson" => &[".dockerconfigjson"],
        _ => &[],
    };
    for key in needed {
        let has_key = object["data"].get(key).or(object["stringData"].get(key)).is_some();
        found.require(has_key, &["type"], &format!("requires the key {key} in `data` or `stringData`"));
    }
}

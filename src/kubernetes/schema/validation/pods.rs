//! Validation rules for pod specs, containers and volumes.

use serde_json::Value;

use super::found::{LABEL, check_labels, check_port_names, is_missing};
use crate::base::json::{entries, items, text};
use crate::kubernetes::quantity::{amount_of, exceeds};
use crate::kubernetes::schema::formats::matches;
use crate::kubernetes::schema::violation::Violations;

pub fn check(type_name: &str, value: &Value, found: &mut Violations) {
    match type_name {
        "PodSpec" => check_pod(value, found),
        "Container" => {
            check_name(value, found);
            check_container(value, found);
        }
        "Volume" => check_name(value, found),
        "VolumeMount" => {
            found.require(!text(&value["subPath"]).starts_with('/'), &["subPath"], "must not start with /")
        }
        "Toleration" => {
            let is_valid = value["operator"] != "Exists" || is_missing(&value["value"]);
            found.require(is_valid, &["value"], "must be empty with `operator: Exists`");
            let is_valid = value["tolerationSeconds"].is_null() || value["effect"] == "NoExecute";
            found.require(is_valid, &["tolerationSeconds"], "needs `effect: NoExecute`");
        }
        "SecurityContext" => {
            let is_valid = value["privileged"] != true || value["allowPrivilegeEscalation"] != false;
            found.require(is_valid, &["allowPrivilegeEscalation"], "cannot be false in a privileged container");
        }
        "ObjectFieldSelector" => {
            const FIELDS: &str = r"^(metadata\.(name|namespace|uid|(labels|annotations)(\['.+'\])?)|spec\.(nodeName|host|serviceAccountName)|status\.(hostIP|podIP)s?)$";
            let is_valid = matches(FIELDS, text(&value["fieldPath"]));
            found.require(is_valid, &["fieldPath"], "is not a field that the downward API exposes");
        }
        "ResourceRequirements" => check_resources(value, found),
        _ => {}
    }
}

fn check_name(value: &Value, found: &mut Violations) {
    let is_valid = is_missing(&value["name"]) || matches(LABEL, text(&value["name"]));
    found.require(is_valid, &["name"], "must be at most 63 lower-case letters, digits and dashes");
}

fn check_container(container: &Value, found: &mut Violations) {
    check_port_names(container, found);
    for probe in ["livenessProbe", "startupProbe"] {
        let is_valid = container[probe]["successThreshold"].as_i64().is_none_or(|threshold| threshold <= 1);
        found.require(is_valid, &[probe, "successThreshold"], "must be 1");
    }
}

fn check_pod(value: &Value, found: &mut Violations) {
    check_labels(value, "nodeSelector", found);
    let is_unique = |first: &Value| items(&value["containers"]).iter().all(|each| each["name"] != first["name"]);
    let is_valid = items(&value["initContainers"]).iter().all(is_unique);
    found.require(is_valid, &["initContainers"], "must not reuse a name from `containers`");
    for (index, container) in items(&value["initContainers"]).iter().enumerate() {
        for field in ["livenessProbe", "readinessProbe", "startupProbe", "lifecycle"] {
            let is_valid = container[field].is_null() || container["restartPolicy"] == "Always";
            found.require(is_valid, &["initContainers", &index.to_string(), field], "needs `restartPolicy: Always`");
        }
    }
    if value["hostNetwork"] == true {
        for (index, container) in items(&value["containers"]).iter().enumerate() {
            for port in items(&container["ports"]) {
                let is_valid = port["hostPort"].as_i64().is_none_or(|host| host == 0 || port["containerPort"] == host);
                let path = ["containers", &index.to_string(), "ports"];
                found.require(is_valid, &path, "must have the same `hostPort` and `containerPort` with `hostNetwork`");
            }
        }
    }
}

fn check_resources(value: &Value, found: &mut Violations) {
    let is_extended = |resource: &str| resource.contains('/') && !resource.contains("kubernetes.io/");
    for (resource, request) in entries(&value["requests"]) {
        let Some(request) = amount_of(request) else { continue };
        let limit = amount_of(&value["limits"][resource]);
        let is_within_limit = limit.is_none_or(|limit| !exceeds(request, limit));
        found.require(is_within_limit, &["requests", resource], "is above its limit");
        let reaches_limit = limit.is_some_and(|limit| !exceeds(limit, request));
        found.require(!is_extended(resource) || reaches_limit, &["requests", resource], "needs an equal limit");
    }
    for (resource, limit) in entries(&value["limits"]).filter(|(resource, _)| is_extended(resource)) {
        let is_integer = amount_of(limit).is_none_or(|limit| limit.fract() == 0.0);
        found.require(is_integer, &["limits", resource], "must be an integer");
    }
    for list in ["requests", "limits"] {
        for (resource, _) in entries(&value[list]) {
            // Before Kubernetes 1.29, PVCs also use this type, so `storage` is allowed.
            let is_known = matches("/|^(cpu|memory|ephemeral-storage|storage|hugepages-.+)$", resource);
            let problem = "is not a standard resource; an extended resource needs a domain, as in nvidia.com/gpu";
            found.require(is_known, &[list, resource], problem);
        }
    }
}

/// Checks that each mount names a volume. `pvc_templates` are a StatefulSet's `volumeClaimTemplates`.
pub fn check_mounts(pod: &Value, pvc_templates: &[Value], path: &[&str], found: &mut Violations) {
    let mut volumes = Vec::from_iter(items(&pod["volumes"]).iter().map(|volume| &volume["name"]));
    volumes.extend(pvc_templates.iter().map(|pvc| &pvc["metadata"]["name"]));
    for list in ["initContainers", "containers"] {
        for (index, container) in items(&pod[list]).iter().enumerate() {
            for name in items(&container["volumeMounts"]).iter().map(|mount| &mount["name"]) {
                let index = index.to_string();
                let path = [path, &[list, &index, "volumeMounts"]].concat();
                found.require(volumes.contains(&name), &path, &format!("names {name}, which is not in `volumes`"));
            }
        }
    }
}

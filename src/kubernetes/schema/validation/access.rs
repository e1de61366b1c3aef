//! The rules for reaching a workload, and for permissions.

use serde_json::Value;

use super::found::{Found, LABEL, SUBDOMAIN, is_missing};
use crate::base::json::{is_truthy, items, text};
use crate::kubernetes::schema::formats::matches;

pub fn check(type_name: &str, value: &Value, found: &mut Found) {
    match type_name {
        "ServiceSpec" => check_service(value, found),
        "ServicePort" if !is_missing(&value["name"]) => {
            found.require(
                matches(LABEL, text(&value["name"])),
                &["name"],
                "must be lower-case letters, digits and dashes",
            );
        }
        "HTTPIngressPath" if value["pathType"] != "ImplementationSpecific" => {
            found.require(text(&value["path"]).starts_with('/'), &["path"], "must start with /");
        }
        "IngressRule" if !is_missing(&value["host"]) => {
            let is_valid = matches(SUBDOMAIN, text(&value["host"]).trim_start_matches("*."));
            found.require(is_valid, &["host"], "must be a host's name in lower case, without a scheme or port");
        }
        "IPBlock" if !is_missing(&value["cidr"]) => {
            found.require(text(&value["cidr"]).contains('/'), &["cidr"], "needs a length, as in 10.0.0.1/32");
        }
        // Without its server, it can only be meant to set some fields of one that exists.
        "MutatingWebhook" | "ValidatingWebhook" if !value["clientConfig"].is_null() => {
            for field in ["name", "sideEffects", "admissionReviewVersions"] {
                found.require(!is_missing(&value[field]), &[field], "is required");
            }
        }
        "PolicyRule" if is_missing(&value["nonResourceURLs"]) => {
            found.require(!is_missing(&value["apiGroups"]), &["apiGroups"], r#"is required; the core group is """#);
            found.require(!is_missing(&value["resources"]), &["resources"], "is required");
        }
        "Role" => {
            let is_valid = items(&value["rules"]).iter().all(|rule| is_missing(&rule["nonResourceURLs"]));
            found.require(is_valid, &["rules"], "can have `nonResourceURLs` only in a ClusterRole");
        }
        "RoleBinding" => check_subjects(value, false, found),
        "ClusterRoleBinding" => {
            found.require(value["roleRef"]["kind"] != "Role", &["roleRef", "kind"], "must be ClusterRole");
            check_subjects(value, true, found);
        }
        _ => {}
    }
}

fn check_subjects(binding: &Value, is_for_the_cluster: bool, found: &mut Found) {
    for (index, subject) in items(&binding["subjects"]).iter().enumerate() {
        let index = index.to_string();
        found.require(!is_missing(&subject["name"]), &["subjects", &index, "name"], "is required");
        if subject["kind"] == "ServiceAccount" {
            found.require(
                is_missing(&subject["apiGroup"]),
                &["subjects", &index, "apiGroup"],
                "must be empty for an account",
            );
            let has_namespace = !is_for_the_cluster || !is_missing(&subject["namespace"]);
            found.require(has_namespace, &["subjects", &index, "namespace"], "is required");
        }
    }
}

fn check_service(spec: &Value, found: &mut Found) {
    let ports = items(&spec["ports"]);
    let needs_ports = spec["type"] != "ExternalName" && spec["clusterIP"] != "None" && spec["clusterIPs"][0] != "None";
    found.require(!needs_ports || !ports.is_empty(), &["ports"], "is required");
    found.require(
        ports.len() < 2 || ports.iter().all(|port| !is_missing(&port["name"])),
        &["ports"],
        "must each have a name",
    );
    let is_internal = is_missing(&spec["type"]) || spec["type"] == "ClusterIP";
    let has_node_port = ports.iter().any(|port| is_truthy(&port["nodePort"]));
    found.require(!is_internal || !has_node_port, &["ports"], "cannot have a `nodePort` in a ClusterIP Service");
    let is_reached_from_outside = !is_internal || !is_missing(&spec["externalIPs"]);
    found.require(
        is_reached_from_outside || is_missing(&spec["externalTrafficPolicy"]),
        &["externalTrafficPolicy"],
        "cannot be set in a ClusterIP Service",
    );
    let needs_an_address = spec["type"] == "NodePort" || spec["type"] == "LoadBalancer";
    found.require(
        !needs_an_address || spec["clusterIP"] != "None",
        &["clusterIP"],
        "cannot be None in a Service of this type",
    );
    found.unique_names(spec, "ports");
    found.labels(spec, "selector");
}

//! Validation rules for Services, Ingresses, NetworkPolicies, webhooks and RBAC.

use serde_json::Value;

use super::found::{LABEL, SUBDOMAIN, check_labels, check_port_names, is_missing};
use crate::base::json::{is_truthy, items, text};
use crate::kubernetes::schema::formats::matches;
use crate::kubernetes::schema::violation::Violations;

pub fn check(type_name: &str, value: &Value, found: &mut Violations) {
    match type_name {
        "ServiceSpec" => check_service(value, found),
        "ServicePort" if !is_missing(&value["name"]) => {
            let is_valid = matches(LABEL, text(&value["name"]));
            found.require(is_valid, &["name"], "must be lower-case letters, digits and dashes");
        }
        "HTTPIngressPath" if value["pathType"] != "ImplementationSpecific" => {
            found.require(text(&value["path"]).starts_with('/'), &["path"], "must start with /");
        }
        "IngressRule" if !is_missing(&value["host"]) => {
            let is_valid = matches(SUBDOMAIN, text(&value["host"]).trim_start_matches("*."));
            found.require(is_valid, &["host"], "must be a lower-case host name, without a scheme or port");
        }
        "IPBlock" if !is_missing(&value["cidr"]) => {
            found.require(text(&value["cidr"]).contains('/'), &["cidr"], "needs a prefix length, as in 10.0.0.1/32");
        }
        // A webhook without `clientConfig` can only be meant to set fields of an existing webhook.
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

fn check_subjects(binding: &Value, is_for_the_cluster: bool, found: &mut Violations) {
    for (index, subject) in items(&binding["subjects"]).iter().enumerate() {
        let index = index.to_string();
        found.require(!is_missing(&subject["name"]), &["subjects", &index, "name"], "is required");
        if subject["kind"] == "ServiceAccount" {
            let has_no_group = is_missing(&subject["apiGroup"]);
            found.require(has_no_group, &["subjects", &index, "apiGroup"], "must be empty for a ServiceAccount");
            let has_namespace = !is_for_the_cluster || !is_missing(&subject["namespace"]);
            found.require(has_namespace, &["subjects", &index, "namespace"], "is required");
        }
    }
}

fn check_service(spec: &Value, found: &mut Violations) {
    let ports = items(&spec["ports"]);
    let needs_ports = spec["type"] != "ExternalName" && spec["clusterIP"] != "None" && spec["clusterIPs"][0] != "None";
    found.require(!needs_ports || !ports.is_empty(), &["ports"], "is required");
    let are_named = ports.iter().all(|port| !is_missing(&port["name"]));
    found.require(ports.len() < 2 || are_named, &["ports"], "must each have a name if there is more than one port");
    let is_internal = is_missing(&spec["type"]) || spec["type"] == "ClusterIP";
    let has_node_port = ports.iter().any(|port| is_truthy(&port["nodePort"]));
    found.require(!is_internal || !has_node_port, &["ports"], "cannot have a `nodePort` in a ClusterIP Service");
    let is_reached_from_outside = !is_internal || !is_missing(&spec["externalIPs"]);
    let is_valid = is_reached_from_outside || is_missing(&spec["externalTrafficPolicy"]);
    found.require(is_valid, &["externalTrafficPolicy"], "cannot be set in a ClusterIP Service");
    if spec["type"] == "NodePort" || spec["type"] == "LoadBalancer" {
        let problem = "cannot be None in a NodePort or LoadBalancer Service";
        found.require(spec["clusterIP"] != "None", &["clusterIP"], problem);
    }
    check_port_names(spec, found);
    check_labels(spec, "selector", found);
}

//! The commonest rules that the API server has for its own kinds beyond their fields' types.
//! `tests/cluster/built_in.rs` holds each against a real one.

use serde_json::Value;

use super::formats::matches;
use super::violation::Violation;
use crate::base::json::{entries, is_truthy, items, text};
use crate::base::words::join;
use crate::kubernetes::apis;
use crate::kubernetes::object::ObjectId;
use crate::kubernetes::quantity::{amount_of, exceeds};

/// OpenAPI calls more fields required than the server asks for.
const REQUIRED: &[(&str, &[&str])] = &[
    ("Container", &["name", "image"]),
    ("ContainerPort", &["containerPort"]),
    ("EnvVar", &["name"]),
    ("ConfigMapKeySelector", &["key"]),
    ("SecretKeySelector", &["key"]),
    ("HTTPGetAction", &["port"]),
    ("TCPSocketAction", &["port"]),
    ("PodSpec", &["containers"]),
    ("Volume", &["name"]),
    ("VolumeMount", &["name", "mountPath"]),
    ("PersistentVolumeClaimVolumeSource", &["claimName"]),
    ("LabelSelectorRequirement", &["key", "operator"]),
    ("PodAffinityTerm", &["topologyKey"]),
    ("CronJobSpec", &["schedule", "jobTemplate"]),
    ("ServicePort", &["port"]),
    ("HTTPIngressPath", &["pathType", "backend"]),
    ("RoleBinding", &["roleRef"]),
    ("ClusterRoleBinding", &["roleRef"]),
    ("RoleRef", &["kind", "name"]),
    ("Subject", &["kind"]),
    ("PolicyRule", &["verbs"]),
    ("StorageClass", &["provisioner"]),
    ("CronJob", &["spec"]),
    ("JobTemplateSpec", &["spec"]),
    ("Service", &["spec"]),
    ("Ingress", &["spec"]),
    ("HTTPIngressRuleValue", &["paths"]),
    ("IngressServiceBackend", &["name", "port"]),
];

const CHOICES: &[(&str, &str, &[&str])] = &[
    ("Container", "imagePullPolicy", &["Always", "IfNotPresent", "Never"]),
    ("ContainerPort", "protocol", &["TCP", "UDP", "SCTP"]),
    ("ServicePort", "protocol", &["TCP", "UDP", "SCTP"]),
    ("PodSpec", "restartPolicy", &["Always", "OnFailure", "Never"]),
    ("Toleration", "effect", &["NoSchedule", "PreferNoSchedule", "NoExecute"]),
    ("Toleration", "operator", &["Equal", "Exists", "Lt", "Gt"]),
    ("RoleRef", "kind", &["Role", "ClusterRole"]),
    ("RoleRef", "apiGroup", &[apis::RBAC]),
    ("Subject", "kind", &["ServiceAccount", "User", "Group"]),
    ("ServiceSpec", "type", &["ClusterIP", "NodePort", "LoadBalancer", "ExternalName"]),
    ("DeploymentStrategy", "type", &["RollingUpdate", "Recreate"]),
    ("HTTPIngressPath", "pathType", &["Exact", "Prefix", "ImplementationSpecific"]),
    ("LabelSelectorRequirement", "operator", &["In", "NotIn", "Exists", "DoesNotExist"]),
];

/// Types that need at least one of some fields.
const ONE_OF: &[(&str, &[&str])] = &[
    ("Probe", &["exec", "httpGet", "tcpSocket", "grpc"]),
    ("EnvVarSource", &["fieldRef", "resourceFieldRef", "configMapKeyRef", "secretKeyRef", "fileKeyRef"]),
    ("Toleration", &["key", "operator"]),
    ("IngressSpec", &["rules", "defaultBackend"]),
    ("IngressBackend", &["service", "resource"]),
    ("ServiceBackendPort", &["name", "number"]),
];

/// Fields of which a type takes at most one.
const AT_MOST_ONE: &[(&str, &[&str])] = &[
    ("Probe", &["exec", "httpGet", "tcpSocket", "grpc"]),
    ("EnvVar", &["value", "valueFrom"]),
    ("Volume", &["configMap", "secret", "emptyDir", "hostPath", "persistentVolumeClaim", "projected", "csi", "nfs"]),
    ("PodDisruptionBudgetSpec", &["minAvailable", "maxUnavailable"]),
];

/// Fields that take a port's number or its name.
const PORTS: &[(&str, &str)] = &[
    ("ContainerPort", "containerPort"),
    ("ContainerPort", "name"),
    ("ServicePort", "port"),
    ("ServicePort", "targetPort"),
    ("ServiceBackendPort", "number"),
    ("HTTPGetAction", "port"),
    ("TCPSocketAction", "port"),
];

const LABEL: &str = "^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$";
const SUBDOMAIN: &str = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$";
const LABEL_VALUE: &str = "^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$";
const LABEL_KEY: &str = "^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$";

#[derive(Default)]
struct Found(Vec<Violation>);

impl Found {
    fn require(&mut self, holds: bool, path: &[&str], problem: &str) {
        if !holds {
            let path = path.iter().map(|key| (*key).to_owned()).collect();
            self.0.push(Violation { path, problem: problem.into(), hint: None });
        }
    }

    fn labels(&mut self, value: &Value, field: &str) {
        for (key, label) in entries(&value[field]) {
            self.require(matches(LABEL_KEY, key), &[field, key], "is not a valid name for a label");
            let problem = "must be at most 63 letters, digits and inner `-`, `_` or `.`";
            self.require(matches(LABEL_VALUE, text(label)), &[field, key], problem);
        }
    }
}

fn is_missing(value: &Value) -> bool {
    value.is_null() || value == "" || value.as_array().is_some_and(Vec::is_empty)
}

/// Whether it lacks so much that it can only be meant to set some fields of a workload that exists.
pub fn is_partial_workload(object: &Value) -> bool {
    let is_workload = object["apiVersion"] == "apps/v1" && object["kind"] != "ControllerRevision";
    is_workload && (object["spec"]["selector"].is_null() || object["spec"]["template"].is_null())
}

/// For a mapping of the named type, whose fields have the right types.
pub fn of_part(type_name: &str, value: &Value) -> Vec<Violation> {
    let mut found = Found::default();
    for field in REQUIRED.iter().filter(|(name, _)| *name == type_name).flat_map(|(_, fields)| *fields) {
        found.require(!is_missing(&value[field]), &[field], "is required");
    }
    for (_, field, choices) in CHOICES.iter().filter(|(name, ..)| *name == type_name) {
        let is_valid = is_missing(&value[field]) || choices.contains(&text(&value[field]));
        found.require(is_valid, &[field], &format!("must be one of {}", join(*choices)));
    }
    for (_, fields) in ONE_OF.iter().filter(|(name, _)| *name == type_name) {
        let has_one = fields.iter().any(|field| !is_missing(&value[field]));
        found.require(has_one, &[], &format!("needs one of {}", join(*fields)));
    }
    for (_, fields) in AT_MOST_ONE.iter().filter(|(name, _)| *name == type_name) {
        let given: Vec<_> = fields.iter().filter(|field| !is_missing(&value[**field])).collect();
        found.require(given.len() < 2, &[], &format!("takes only one of {}", join(&given)));
    }
    for (_, field) in PORTS.iter().filter(|(name, _)| *name == type_name) {
        let port = &value[field];
        let is_name =
            matches("^[a-z0-9]+(-[a-z0-9]+)*$", text(port)) && matches("[a-z]", text(port)) && text(port).len() <= 15;
        let is_valid = is_missing(port) || is_name || port.as_i64().is_some_and(|number| (0..=65535).contains(&number));
        found.require(
            is_valid,
            &[field],
            "must be a number up to 65535 without quotes, or a name of at most 15 characters",
        );
    }
    check_values(type_name, value, &mut found);
    found.0
}

fn check_values(type_name: &str, value: &Value, found: &mut Found) {
    let name = text(&value["name"]);
    match type_name {
        "ObjectMeta" => found.labels(value, "labels"),
        "LabelSelector" => found.labels(value, "matchLabels"),
        "PodSpec" => check_pod(value, found),
        "Container" | "Volume" if !name.is_empty() => {
            found.require(matches(LABEL, name), &["name"], "must be at most 63 lower-case letters, digits and dashes");
        }
        "ServiceSpec" => check_service(value, found),
        "HTTPIngressPath" if value["pathType"] != "ImplementationSpecific" => {
            found.require(text(&value["path"]).starts_with('/'), &["path"], "must start with /");
        }
        "RollingUpdateDeployment" => {
            for field in ["maxSurge", "maxUnavailable"] {
                let is_valid = value[field].as_str().is_none_or(|text| matches("^[0-9]+%$", text));
                found.require(is_valid, &[field], "must be a number without quotes, or a percentage");
            }
        }
        "CronJobSpec" => {
            let schedule = text(&value["schedule"]);
            let is_valid =
                schedule.is_empty() || schedule.contains(['@', '=']) || schedule.split_whitespace().count() == 5;
            found.require(is_valid, &["schedule"], "must have five fields");
        }
        "Toleration" => found.require(
            value["operator"] != "Exists" || is_missing(&value["value"]),
            &["value"],
            "cannot go with `Exists`",
        ),
        "ClusterRoleBinding" => {
            let has_namespace =
                |subject: &Value| subject["kind"] != "ServiceAccount" || !is_missing(&subject["namespace"]);
            found.require(
                items(&value["subjects"]).iter().all(has_namespace),
                &["subjects"],
                "must name each account's namespace",
            );
        }
        "ResourceRequirements" => check_resources(value, found),
        "DeploymentStrategy" => {
            let has_both = value["type"] == "Recreate" && !value["rollingUpdate"].is_null();
            found.require(!has_both, &["rollingUpdate"], "cannot go with `type: Recreate`");
        }
        "JobSpec" => {
            let policy = &value["template"]["spec"]["restartPolicy"];
            let is_valid = policy == "Never" || policy == "OnFailure";
            found.require(is_valid, &["template", "spec", "restartPolicy"], "must be Never or OnFailure");
        }
        _ => {}
    }
}

fn check_pod(value: &Value, found: &mut Found) {
    found.labels(value, "nodeSelector");
    let is_unique = |first: &Value| items(&value["containers"]).iter().all(|each| each["name"] != first["name"]);
    found.require(
        items(&value["initContainers"]).iter().all(is_unique),
        &["initContainers"],
        "must not have a container's name",
    );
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
}

fn check_resources(value: &Value, found: &mut Found) {
    let is_device = |resource: &str| resource.contains('/') && !resource.contains("kubernetes.io/");
    for (resource, request) in entries(&value["requests"]) {
        let Some(request) = amount_of(request) else { continue };
        let limit = amount_of(&value["limits"][resource]);
        found.require(
            limit.is_none_or(|limit| !exceeds(request, limit)),
            &["requests", resource],
            "is above its limit",
        );
        found.require(
            !is_device(resource) || limit.is_some_and(|limit| !exceeds(limit, request)),
            &["requests", resource],
            "needs an equal limit",
        );
    }
    for (resource, limit) in entries(&value["limits"]).filter(|(resource, _)| is_device(resource)) {
        found.require(
            amount_of(limit).is_none_or(|limit| limit.fract() == 0.0),
            &["limits", resource],
            "must be a whole number",
        );
    }
}

/// For a whole object, whose parts are valid.
pub fn of_object(object: &Value) -> Vec<Violation> {
    let mut found = Found::default();
    let id = ObjectId::of(object);
    check_name(&id, &mut found);
    let is_valid = id.namespace.as_ref().is_none_or(|namespace| matches(LABEL, namespace));
    found.require(
        is_valid,
        &["metadata", "namespace"],
        "must be at most 63 lower-case letters, digits and inner dashes",
    );
    let spec = &object["spec"];
    if id.kind.group() == "apps" {
        let policy = &spec["template"]["spec"]["restartPolicy"];
        found.require(
            is_missing(policy) || policy == "Always",
            &["spec", "template", "spec", "restartPolicy"],
            "must be Always",
        );
        for (key, value) in entries(&spec["selector"]["matchLabels"]) {
            let path = ["spec", "selector", "matchLabels", key];
            found.require(
                spec["template"]["metadata"]["labels"][key] == *value,
                &path,
                "is not among the template's labels",
            );
        }
    }
    // The server does not hold a StatefulSet's mounts against its volumes.
    if ["apps/Deployment", "apps/DaemonSet", "batch/Job"].contains(&id.kind.as_str()) {
        check_mounts(&spec["template"]["spec"], &mut found);
    }
    if id.is("ConfigMap") || id.is("Secret") {
        check_data(&id, object, &mut found);
    }
    found.0
}

fn check_name(id: &ObjectId, found: &mut Found) {
    const WITH_SUBDOMAINS: [&str; 4] = ["apps", "batch", "autoscaling", "scheduling.k8s.io"];
    let (pattern, longest) = match id.kind.as_str() {
        "Namespace" | "Service" => (LABEL, 63),
        "batch/CronJob" => (SUBDOMAIN, 52),
        "ConfigMap" | "Secret" | "ServiceAccount" | "Pod" | "networking.k8s.io/Ingress" => (SUBDOMAIN, 253),
        _ if WITH_SUBDOMAINS.contains(&id.kind.group()) || !apis::is_built_in_group(id.kind.group()) => {
            (SUBDOMAIN, 253)
        }
        _ => return,
    };
    // An extension server, as OpenShift has, makes its own rules for names with a colon.
    let is_valid = (matches(pattern, &id.name) && id.name.len() <= longest)
        || (apis::is_custom(&id.kind) && id.name.contains(':'));
    let problem = format!("must be at most {longest} lower-case letters, digits and inner dashes");
    found.require(is_valid, &["metadata", "name"], &problem);
}

fn check_mounts(pod: &Value, found: &mut Found) {
    for list in ["initContainers", "containers"] {
        for (index, container) in items(&pod[list]).iter().enumerate() {
            for mount in items(&container["volumeMounts"]) {
                let has_volume = items(&pod["volumes"]).iter().any(|volume| volume["name"] == mount["name"]);
                let path = ["spec", "template", "spec", list, &index.to_string(), "volumeMounts"];
                found.require(has_volume, &path, &format!("names {}, which is no volume of the pod", mount["name"]));
            }
        }
    }
}

fn check_data(id: &ObjectId, object: &Value, found: &mut Found) {
    const MOST_BYTES: usize = 1 << 20;
    let mut bytes = 0;
    for field in ["data", "binaryData", "stringData"] {
        let is_encoded = field == "binaryData" || (field == "data" && id.is("Secret"));
        for (key, value) in entries(&object[field]) {
            let problem = "must be named with letters, digits, `-`, `_` and `.`";
            found.require(
                matches("^[-._a-zA-Z0-9]{1,253}$", key),
                &[field, key.split([':', ' ', '=']).next().unwrap_or_default()],
                problem,
            );
            bytes += if is_encoded { text(value).trim_end_matches('=').len() * 3 / 4 } else { text(value).len() };
        }
    }
    found.require(bytes <= MOST_BYTES, &["data"], &format!("has {bytes} bytes, and the limit is 1 MiB"));
}

//! Table-driven validation rules, keyed by OpenAPI type name.

use serde_json::Value;

use super::found::is_missing;
use crate::base::json::text;
use crate::base::words::join;
use crate::kubernetes::apis;
use crate::kubernetes::schema::formats::matches;
use crate::kubernetes::schema::violation::Violations;

/// Required fields. The OpenAPI documents are not used, because they require more than the API server does.
const REQUIRED: &[(&str, &[&str])] = &[
    ("Container", &["name", "image"]),
    ("ContainerPort", &["containerPort"]),
    ("EnvVar", &["name"]),
    ("ConfigMapKeySelector", &["name", "key"]),
    ("SecretKeySelector", &["name", "key"]),
    ("ConfigMapEnvSource", &["name"]),
    ("SecretEnvSource", &["name"]),
    ("ConfigMapVolumeSource", &["name"]),
    ("SecretVolumeSource", &["secretName"]),
    ("HostPathVolumeSource", &["path"]),
    ("KeyToPath", &["key", "path"]),
    ("PersistentVolumeClaimSpec", &["accessModes", "resources"]),
    ("TopologySpreadConstraint", &["maxSkew", "topologyKey", "whenUnsatisfiable"]),
    ("WeightedPodAffinityTerm", &["weight"]),
    ("PreferredSchedulingTerm", &["weight"]),
    ("HorizontalPodAutoscalerSpec", &["scaleTargetRef", "maxReplicas"]),
    ("RuntimeClass", &["handler"]),
    ("IPBlock", &["cidr"]),
    ("CustomResourceDefinitionVersion", &["name", "schema"]),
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
    ("NodeSelectorRequirement", "operator", &["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]),
    ("HTTPGetAction", "scheme", &["HTTP", "HTTPS"]),
    ("PodSpec", "dnsPolicy", &["ClusterFirst", "ClusterFirstWithHostNet", "Default", "None"]),
    (
        "HostPathVolumeSource",
        "type",
        &["Directory", "DirectoryOrCreate", "File", "FileOrCreate", "Socket", "CharDevice", "BlockDevice"],
    ),
    ("TopologySpreadConstraint", "whenUnsatisfiable", &["DoNotSchedule", "ScheduleAnyway"]),
    ("CronJobSpec", "concurrencyPolicy", &["Allow", "Forbid", "Replace"]),
    ("DaemonSetUpdateStrategy", "type", &["RollingUpdate", "OnDelete"]),
    ("StatefulSetSpec", "podManagementPolicy", &["OrderedReady", "Parallel"]),
    ("ServiceSpec", "externalTrafficPolicy", &["Cluster", "Local"]),
    ("NetworkPolicyPort", "protocol", &["TCP", "UDP", "SCTP"]),
    ("StorageClass", "reclaimPolicy", &["Delete", "Retain"]),
    ("StorageClass", "volumeBindingMode", &["Immediate", "WaitForFirstConsumer"]),
    ("MutatingWebhook", "failurePolicy", &["Fail", "Ignore"]),
    ("ValidatingWebhook", "failurePolicy", &["Fail", "Ignore"]),
];

/// Groups of fields of which at least one must be set.
const ONE_OF: &[(&str, &[&str])] = &[
    ("Probe", &["exec", "httpGet", "tcpSocket", "grpc"]),
    ("EnvVarSource", &["fieldRef", "resourceFieldRef", "configMapKeyRef", "secretKeyRef", "fileKeyRef"]),
    ("Toleration", &["key", "operator"]),
    ("IngressSpec", &["rules", "defaultBackend"]),
    ("IngressBackend", &["service", "resource"]),
    ("ServiceBackendPort", &["name", "number"]),
];

/// Groups of fields of which at most one may be set.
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

/// Integer fields, with their minimum and maximum.
const RANGES: &[(&str, &str, i64, i64)] = &[
    ("ContainerPort", "containerPort", 1, 65535),
    ("ServicePort", "port", 1, 65535),
    ("WeightedPodAffinityTerm", "weight", 1, 100),
    ("PreferredSchedulingTerm", "weight", 1, 100),
];

/// Fields that hold a file mode.
const MODES: &[(&str, &str)] = &[
    ("ConfigMapVolumeSource", "defaultMode"),
    ("SecretVolumeSource", "defaultMode"),
    ("ProjectedVolumeSource", "defaultMode"),
    ("KeyToPath", "mode"),
];

/// Fields that take a number or a percentage.
const NUMBER_OR_PERCENT: &[(&str, &[&str])] = &[
    ("RollingUpdateDeployment", &["maxSurge", "maxUnavailable"]),
    ("RollingUpdateDaemonSet", &["maxSurge", "maxUnavailable"]),
    ("PodDisruptionBudgetSpec", &["minAvailable", "maxUnavailable"]),
];

pub fn check(type_name: &str, value: &Value, found: &mut Violations) {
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
        found.require(given.len() < 2, &[], &format!("accepts only one of {}", join(&given)));
    }
    check_numbers(type_name, value, found);
}

fn check_numbers(type_name: &str, value: &Value, found: &mut Violations) {
    for (_, field) in PORTS.iter().filter(|(name, _)| *name == type_name) {
        let port = &value[field];
        let is_name =
            matches("^[a-z0-9]+(-[a-z0-9]+)*$", text(port)) && matches("[a-z]", text(port)) && text(port).len() <= 15;
        let is_valid = is_missing(port) || is_name || port.as_i64().is_some_and(|number| (0..=65535).contains(&number));
        let problem = "must be a number up to 65535 without quotes, or a name of at most 15 characters";
        found.require(is_valid, &[field], problem);
    }
    for (_, field, least, most) in RANGES.iter().filter(|(name, ..)| *name == type_name) {
        let is_valid = value[field].as_i64().is_none_or(|number| (*least..=*most).contains(&number));
        found.require(is_valid, &[field], &format!("must be from {least} to {most}"));
    }
    for (_, field) in MODES.iter().filter(|(name, _)| *name == type_name) {
        let is_valid = value[field].as_i64().is_none_or(|mode| (0..=0o777).contains(&mode));
        found.require(is_valid, &[field], "must be at most 0777; write it with a leading 0, as in 0644");
    }
    for field in NUMBER_OR_PERCENT.iter().filter(|(name, _)| *name == type_name).flat_map(|(_, fields)| *fields) {
        let is_valid = value[field].as_str().is_none_or(|text| matches("^[0-9]+%$", text));
        found.require(is_valid, &[field], "must be a number without quotes, or a percentage");
    }
}

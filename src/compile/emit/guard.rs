//! Generates the read-only guard Job, which blocks a removal while resources still need what would be pruned.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde_json::{Value, json};

use crate::base::digest::Digest;
use crate::compile::plan::retries::UNLIMITED_BACKOFF;
use crate::kubernetes::apis::RBAC;
use crate::store::GUARD;
use crate::store::{GUARD_JOB, GuardPod, resource_in_key};

/// A condition that a guard Job waits for. Each variant is a function in `guard.sh`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Condition {
    /// An Application's marker PodTemplate shows that all its objects were pruned.
    Emptied { namespace: String, marker: String },
    /// The resource with this key no longer exists.
    Gone(String),
    /// No resource of the CRD is left. With `if_finalized`, only resources that have a finalizer count.
    Unused { crd: String, if_finalized: bool },
}

impl Condition {
    /// Returns what the Job must be allowed to read: the API group, the resource and, for `get`, the name.
    fn reads(&self) -> Vec<(&str, &str, Option<&str>)> {
        let (crd, name) = match self {
            Self::Emptied { marker, .. } => return vec![("", "podtemplates", Some(marker))],
            Self::Gone(resource) => {
                let (crd, _, name) = resource_in_key(resource);
                (crd, Some(name))
            }
            Self::Unused { crd, .. } => (crd.as_str(), None),
        };
        let (plural, group) = crd.split_once('.').unwrap_or_default();
        vec![(group, plural, name), ("apiextensions.k8s.io", "customresourcedefinitions", Some(crd))]
    }
}

/// Formats an argument for `guard.sh`, which splits it at spaces. Kubernetes allows no spaces in these names.
impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Emptied { namespace, marker } => write!(f, "emptied {namespace} {marker}"),
            Self::Gone(resource) => write!(f, "gone {resource}"),
            Self::Unused { crd, if_finalized: true } => write!(f, "unused {crd} finalized"),
            Self::Unused { crd, if_finalized: false } => write!(f, "unused {crd} all"),
        }
    }
}

/// What one guard Job waits for.
#[derive(Clone, Default)]
pub struct Guard {
    pub conditions: BTreeSet<Condition>,
    /// The resources that `Unused` does not count, as `crd namespace/name`.
    pub ignored: BTreeSet<String>,
    /// `Unused` also does not count a resource whose owner is of one of these kinds.
    pub ignored_owners: Vec<String>,
}

impl Guard {
    /// Returns the ServiceAccount, ClusterRole, ClusterRoleBinding and Job, in that order and named after `step`.
    pub fn objects(&self, pod: &GuardPod, namespace: &str, step: &str) -> [Value; 4] {
        let name = format!("{GUARD_JOB}{step}");
        let labels = pod.labels(GUARD);
        let template = self.template(pod, &name);
        // A Job's pod template is immutable, so another template needs another name.
        let job_name = Digest::of_data(&template).name_after(&name);
        [
            json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name, "namespace": namespace, "labels": labels}}),
            json!({"apiVersion": format!("{RBAC}/v1"), "kind": "ClusterRole", "metadata": {"name": name, "labels": labels}, "rules": self.rules()}),
            json!({
                "apiVersion": format!("{RBAC}/v1"),
                "kind": "ClusterRoleBinding",
                "metadata": {"name": name, "labels": labels},
                "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": name},
                "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": namespace}],
            }),
            json!({
                "apiVersion": "batch/v1",
                "kind": "Job",
                "metadata": {"name": job_name, "namespace": namespace, "labels": labels},
                "spec": {"backoffLimit": UNLIMITED_BACKOFF, "template": template},
            }),
        ]
    }

    fn rules(&self) -> Vec<Value> {
        let mut named: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        let mut listed = BTreeSet::new();
        for (group, resource, object) in self.conditions.iter().flat_map(Condition::reads) {
            match object {
                Some(object) => named.entry((group, resource)).or_default().insert(object),
                None => listed.insert((group, resource)),
            };
        }
        let mut rules = Vec::new();
        for (group, resource) in listed {
            rules.push(json!({"apiGroups": [group], "resources": [resource], "verbs": ["get", "list"]}));
        }
        for ((group, resource), names) in named {
            rules
                .push(json!({"apiGroups": [group], "resources": [resource], "resourceNames": names, "verbs": ["get"]}));
        }
        rules
    }

    fn template(&self, pod: &GuardPod, service_account: &str) -> Value {
        let variables = [
            ("HOME", "/tmp".to_owned()),
            ("OURS", self.ignored.iter().map(String::as_str).collect::<Vec<_>>().join(",")),
            ("OWNERS", self.ignored_owners.join(" ")),
        ];
        let variables = variables.iter().filter(|(_, value)| !value.is_empty());
        let mut template = pod.template(GUARD);
        template["spec"]["serviceAccountName"] = service_account.into();
        let container = &mut template["spec"]["containers"][0];
        container["args"] = self.conditions.iter().map(ToString::to_string).collect();
        container["env"] = variables.map(|(name, value)| json!({"name": name, "value": value})).collect();
        container["command"] = json!(["sh", "-c", include_str!("guard.sh"), "wait"]);
        template
    }
}

//! Jobs that wait for something in the cluster, for both targets. They can only read.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Write};

use serde_json::{Value, json};

use crate::base::digest::Digest;
use crate::inventory::GuardedKind;
use crate::kubernetes::apis::RBAC;
use crate::language::{Cluster, SharedSettings, Target};

/// So many attempts that a Job never fails for good.
pub const ENDLESS: u32 = 1_000_000;

/// One object, as kubectl and a role name it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address {
    pub group: String,
    /// `None` for a kind whose CRD is not in the stack.
    pub plural: Option<String>,
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Marker {
    pub namespace: String,
    pub name: String,
}

/// Each is a function of `waiter.sh`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Condition {
    /// The marker has this digest.
    Applied(Marker, String),
    /// The workloads that came with the marker have rolled out.
    Chart(Marker),
    /// The workload has this digest and has rolled out.
    Workload(Address, String),
    /// The object has this digest, if one is given, and its status has one of these fields or conditions.
    State(Address, Option<String>, Vec<(String, String)>),
    Removed(Marker),
    /// No resource of the CRD is left; or, if the flag is set, none with a finalizer.
    Unused(String, bool),
    /// Resources of the CRD may be listed.
    Readable(String),
}

impl Condition {
    pub fn unused(guarded: &GuardedKind) -> Self {
        Self::Unused(guarded.crd.clone(), guarded.if_finalized)
    }

    /// What must be allowed, as group, resource and, for `get`, the name.
    fn reads(&self) -> Vec<(&str, &str, Option<&str>)> {
        match self {
            Self::Applied(marker, _) | Self::Removed(marker) => vec![("", "podtemplates", Some(&marker.name))],
            Self::Chart(_) => vec![("apps", "deployments", None), ("apps", "statefulsets", None)],
            Self::Workload(address, _) | Self::State(address, ..) => {
                vec![(&address.group, address.plural.as_deref().unwrap_or("*"), Some(&address.name))]
            }
            Self::Unused(crd, _) | Self::Readable(crd) => {
                let (plural, group) = crd.split_once('.').unwrap_or_default();
                vec![(group, plural, None), ("apiextensions.k8s.io", "customresourcedefinitions", Some(crd))]
            }
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.plural.as_ref().unwrap_or(&self.kind))?;
        if !self.group.is_empty() {
            write!(f, ".{}", self.group)?;
        }
        write!(f, " {} {}", self.namespace.as_deref().unwrap_or("-"), self.name)
    }
}

/// The script splits this at spaces. Names have none, and values are escaped.
impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Applied(Marker { namespace, name }, digest) => write!(f, "applied {namespace} {name} {digest}"),
            Self::Chart(Marker { namespace, name }) => write!(f, "chart {namespace} {name}"),
            Self::Workload(address, digest) => write!(f, "workload {address} {digest}"),
            Self::State(address, digest, rules) => {
                write!(f, "state {address} {}", digest.as_deref().unwrap_or("-"))?;
                for (field, value) in rules {
                    write!(f, " {field}={}", query_escaped(value))?;
                }
                Ok(())
            }
            Self::Removed(Marker { namespace, name }) => write!(f, "removed {namespace} {name}"),
            Self::Unused(crd, if_finalized) => {
                write!(f, "unused {crd} {}", if *if_finalized { "finalized" } else { "all" })
            }
            Self::Readable(crd) => write!(f, "readable {crd}"),
        }
    }
}

/// As Go's `urlquery` writes it.
fn query_escaped(text: &str) -> String {
    let mut escaped = String::new();
    for byte in text.bytes() {
        match byte {
            b' ' => escaped.push('+'),
            _ if byte.is_ascii_alphanumeric() || b"-_.~".contains(&byte) => escaped.push(char::from(byte)),
            _ => drop(write!(escaped, "%{byte:02X}")),
        }
    }
    escaped
}

/// What a wait is for.
#[derive(Clone, Default)]
pub struct Waiting {
    pub conditions: BTreeSet<Condition>,
    /// Resources that do not count as using their kind, as `crd namespace/name`.
    pub overlooked: BTreeSet<String>,
    /// Kinds whose resources' own resources do not count either.
    pub overlooked_owners: Vec<String>,
}

/// Makes the objects of the waits in one namespace.
pub struct Waiter<'a> {
    pub settings: &'a SharedSettings,
    pub target: Target,
    pub cluster: &'a Cluster,
    pub namespace: &'a str,
    /// Of the account and its role.
    pub name: String,
}

impl Waiter<'_> {
    /// An account that may read what the conditions name.
    pub fn access<'c>(&self, conditions: impl IntoIterator<Item = &'c Condition>) -> Vec<Value> {
        let (name, namespace) = (&self.name, self.namespace);
        let mut named: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        let mut listed = BTreeSet::new();
        for (group, resource, object) in conditions.into_iter().flat_map(Condition::reads) {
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
        vec![
            json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name, "namespace": namespace}}),
            json!({"apiVersion": format!("{RBAC}/v1"), "kind": "ClusterRole", "metadata": {"name": name}, "rules": rules}),
            json!({
                "apiVersion": format!("{RBAC}/v1"),
                "kind": "ClusterRoleBinding",
                "metadata": {"name": name},
                "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": name},
                "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": namespace}],
            }),
        ]
    }

    /// A Job that waits for as long as it takes. It is named after its pod, whose spec is immutable.
    pub fn job(&self, waiting: &Waiting) -> Value {
        let pod = self.pod(waiting);
        // A sidecar would keep the Job from ending.
        let metadata =
            json!({"labels": {"sidecar.istio.io/inject": "false"}, "annotations": {"linkerd.io/inject": "disabled"}});
        json!({
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": {"name": Digest::of_data(&(&self.name, &pod)).name_after(&self.name), "namespace": self.namespace},
            "spec": {"backoffLimit": ENDLESS, "template": {"metadata": metadata, "spec": pod}},
        })
    }

    /// The account and the Job of one wait.
    pub fn objects(&self, waiting: &Waiting) -> Vec<Value> {
        let mut objects = self.access(&waiting.conditions);
        objects.push(self.job(waiting));
        objects
    }

    /// A Job that shows, long before any removal, that a guard of these kinds can start and may read them.
    pub fn rehearsal(&self, kinds: &[GuardedKind]) -> Vec<Value> {
        let conditions = kinds.iter().map(|guarded| Condition::Readable(guarded.crd.clone())).collect();
        self.objects(&Waiting { conditions, ..Waiting::default() })
    }

    fn pod(&self, waiting: &Waiting) -> Value {
        const NOBODY: u32 = 65534;
        let (image, pull_secrets) = match self.target {
            Target::ArgoCd => (&self.settings.argocd.guard_image, &self.settings.argocd.guard_pull_secrets),
            Target::Flux => (&self.settings.flux.guard_image, &self.settings.flux.guard_pull_secrets),
        };
        let variables = [
            ("HOME", "/tmp".to_owned()),
            ("OURS", waiting.overlooked.iter().map(String::as_str).collect::<Vec<_>>().join(",")),
            ("OWNERS", waiting.overlooked_owners.join(" ")),
        ];
        let variables = variables.iter().filter(|(_, value)| !value.is_empty());
        let mut pod = json!({
            "serviceAccountName": self.name,
            "restartPolicy": "OnFailure",
            "terminationGracePeriodSeconds": 1,
            "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
            "containers": [{
                "name": "wait",
                "image": image,
                "args": waiting.conditions.iter().map(ToString::to_string).collect::<Value>(),
                "env": variables.map(|(name, value)| json!({"name": name, "value": value})).collect::<Value>(),
                "command": ["sh", "-c", include_str!("waiter.sh"), "wait"],
                "resources": {"requests": {"cpu": "10m", "memory": "64Mi"}, "limits": {"cpu": "500m", "memory": "512Mi"}},
                "securityContext": {"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}},
                "volumeMounts": [{"name": "home", "mountPath": "/tmp"}],
            }],
            "volumes": [{"name": "home", "emptyDir": {}}],
        });
        // OpenShift gives each pod a user of its namespace, and rejects any other.
        if !self.cluster.provides.iter().any(|api| api.contains(".openshift.io/")) {
            pod["securityContext"]["runAsUser"] = NOBODY.into();
        }
        if !pull_secrets.is_empty() {
            pod["imagePullSecrets"] = pull_secrets.iter().map(|name| json!({"name": name})).collect();
        }
        let system = &self.cluster.scheduling.system;
        if !system.node_selector.is_empty() {
            pod["nodeSelector"] = json!(system.node_selector);
        }
        if !system.tolerations.is_empty() {
            pod["tolerations"] = json!(system.tolerations);
        }
        pod
    }
}

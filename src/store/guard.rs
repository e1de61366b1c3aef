//! The pod of a Job that aicr adds, such as a guard.
//! The inventory records its settings, so that `preflight` can check that it could run.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::base::json::is_default;
use crate::language::{Cluster, ContainerResources, GuardSettings, Toleration};

pub const GUARD: &str = "guard";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct GuardPod {
    pub image: String,
    #[serde(skip_serializing_if = "is_default")]
    pub pull_secrets: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    labels: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "is_default")]
    resources: ContainerResources,
    #[serde(skip_serializing_if = "is_default")]
    pub node_selector: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "is_default")]
    pub tolerations: Vec<Toleration>,
    /// OpenShift gives each pod a user ID from its namespace's range, and rejects any other.
    #[serde(skip_serializing_if = "is_default")]
    openshift: bool,
}

impl GuardPod {
    pub fn new(settings: &GuardSettings, cluster: &Cluster) -> Self {
        let system = &cluster.scheduling.system;
        Self {
            image: settings.image.clone(),
            pull_secrets: settings.pull_secrets.clone(),
            labels: settings.labels.clone(),
            resources: settings.resources.clone(),
            node_selector: system.node_selector.clone(),
            tolerations: [system.tolerations.as_slice(), &settings.tolerations].concat(),
            openshift: cluster.provides.iter().any(|api| api.contains(".openshift.io/")),
        }
    }

    /// Returns the labels for every object of the Job. `purpose` is [`GUARD`] for a guard.
    pub fn labels(&self, purpose: &str) -> Value {
        let mut labels = json!({
            "app.kubernetes.io/name": format!("aicr-{purpose}"),
            "app.kubernetes.io/component": purpose,
            "app.kubernetes.io/part-of": "aicr",
            "app.kubernetes.io/managed-by": "aicr",
        });
        json_patch::merge(&mut labels, &json!(self.labels));
        labels
    }

    /// Returns the pod template, without a ServiceAccount or a command.
    pub fn template(&self, purpose: &str) -> Value {
        const NOBODY: u32 = 65534;
        let mut resources =
            json!({"requests": {"cpu": "50m", "memory": "128Mi"}, "limits": {"cpu": "500m", "memory": "512Mi"}});
        json_patch::merge(&mut resources, &json!(self.resources));
        let mut spec = json!({
            "restartPolicy": "OnFailure",
            "terminationGracePeriodSeconds": 1,
            "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
            "containers": [{
                "name": "wait",
                "image": self.image,
                "resources": resources,
                "securityContext": {"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}},
                "volumeMounts": [{"name": "home", "mountPath": "/tmp"}],
            }],
            "volumes": [{"name": "home", "emptyDir": {}}],
        });
        if !self.openshift {
            spec["securityContext"]["runAsUser"] = NOBODY.into();
        }
        if !self.pull_secrets.is_empty() {
            spec["imagePullSecrets"] = self.pull_secrets.iter().map(|name| json!({"name": name})).collect();
        }
        if !self.node_selector.is_empty() {
            spec["nodeSelector"] = json!(self.node_selector);
        }
        if !self.tolerations.is_empty() {
            spec["tolerations"] = json!(self.tolerations);
        }
        // A sidecar would keep the Job from finishing.
        let mut labels = self.labels(purpose);
        labels["sidecar.istio.io/inject"] = "false".into();
        json!({"metadata": {"labels": labels, "annotations": {"linkerd.io/inject": "disabled"}}, "spec": spec})
    }
}

//! What operators would do. One acts only while its Deployment has a ready pod. Those of the real charts act
//! with that Deployment's own ServiceAccount, so they need their RBAC too.
//!
//! Each kind of `example.com` is served by the Deployment `KIND-operator`. A resource's `spec.secret` has that
//! Secret made, `spec.storage` has the claims of that class bound, and `spec.device` has a node offer that.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::Process;
use super::api::Api;
use super::kubelet::{BROKEN, NODE, command_as};
use crate::support::{items, text};

pub const GPU_OPERATOR: &str = "/apis/apps/v1/namespaces/gpu-operator/deployments/gpu-operator";
pub const TRAINER: &str = "/apis/apps/v1/namespaces/kubeflow/deployments/kubeflow-trainer-controller-manager";
pub const NIM_OPERATOR: &str = "/apis/apps/v1/namespaces/nim-operator/deployments/k8s-nim-operator";
/// Its stand-in makes an empty Secret for each SealedSecret.
pub const SEALED_SECRETS: &str = "/apis/apps/v1/namespaces/sealed-secrets/deployments/sealed-secrets";
/// What the stand-in makes for a GPUCluster, owned by it, in place of its DaemonSets.
pub const OPERAND: &str = "/api/v1/namespaces/gpu-operator/configmaps/operand";

/// A kind's group and version, plural, operator, finalizer and ready state.
type Served<'a> = (&'a str, &'a str, &'a str, Option<&'a str>, Option<&'a str>);

const KINDS: [Served; 5] = [
    (
        "nvidia.com/v1alpha1",
        "gpuclusters",
        GPU_OPERATOR,
        Some("gpucluster.nvidia.com/dra-resourceclaim"),
        Some("ready"),
    ),
    ("nvidia.com/v1alpha1", "nvidiadrivers", GPU_OPERATOR, None, Some("ready")),
    ("nvidia.com/v1", "clusterpolicies", GPU_OPERATOR, None, Some("ready")),
    (
        "trainer.kubeflow.org/v1alpha1",
        "clustertrainingruntimes",
        TRAINER,
        Some("trainer.kubeflow.org/resource-in-use"),
        None,
    ),
    ("apps.nvidia.com/v1alpha1", "nimservices", NIM_OPERATOR, Some("finalizer.nimservice.apps.nvidia.com"), None),
];

/// A namespaced CRD of `example.com/v1` that takes any field.
pub fn open_crd(kind: &str) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let version =
        json!({"name": "v1", "served": true, "storage": true, "schema": schema, "subresources": {"status": {}}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.example.com")},
        "spec": {"group": "example.com", "names": {"kind": kind, "plural": plural}, "scope": "Namespaced", "versions": [version]},
    })
}

pub struct Operators {
    pub api: Api,
    pub folder: PathBuf,
    /// How long finalizing takes.
    pub finalizing: Arc<Mutex<Duration>>,
    /// The real GPU Operator, to run in place of the stand-in for its kinds.
    pub gpu_operator: Option<PathBuf>,
    pub running_gpu_operator: Option<Process>,
    pub is_trainer_real: bool,
    pub going_since: BTreeMap<String, Instant>,
}

fn path(base: &str, plural: &str, object: &Value) -> String {
    let scope = object["metadata"]["namespace"]
        .as_str()
        .map(|namespace| format!("/namespaces/{namespace}"))
        .unwrap_or_default();
    format!("/apis/{base}{scope}/{plural}/{}", text(&object["metadata"]["name"]))
}

impl Operators {
    pub fn step(&mut self) {
        let mut deployments = self.api.list("/apis/apps/v1/deployments");
        // The real one reports on a ClusterPolicy before its own probe has passed.
        if self.gpu_operator.is_none()
            && deployments.iter().any(|each| path("apps/v1", "deployments", each) == GPU_OPERATOR)
        {
            for policy in
                self.api.list("/apis/nvidia.com/v1/clusterpolicies").iter().filter(|each| each["status"].is_null())
            {
                self.report(&self.api, &path("nvidia.com/v1", "clusterpolicies", policy), policy, "notReady");
            }
        }
        deployments.retain(|each| each["status"]["readyReplicas"].is_number());
        let find = |wanted: &str| deployments.iter().find(|each| path("apps/v1", "deployments", each) == wanted);
        if let Some(binary) = self.gpu_operator.clone() {
            self.run_gpu_operator(binary, find(GPU_OPERATOR));
        }
        for (base, plural, operator, finalizer, ready) in KINDS {
            let is_real = (operator == GPU_OPERATOR && self.gpu_operator.is_some())
                || (operator == TRAINER && self.is_trainer_real);
            if is_real {
                continue;
            }
            let Some(deployment) = find(operator) else { continue };
            let account = self.api.as_account(
                text(&deployment["metadata"]["namespace"]),
                text(&deployment["spec"]["template"]["spec"]["serviceAccountName"]),
            );
            for resource in self.api.list(&format!("/apis/{base}/{plural}")) {
                self.reconcile(&account, &path(base, plural, &resource), &resource, finalizer, ready);
            }
        }
        if find(SEALED_SECRETS).is_some() {
            for sealed in self.api.list("/apis/bitnami.com/v1alpha1/sealedsecrets") {
                self.provide(&json!({"metadata": sealed["metadata"], "spec": {"secret": sealed["metadata"]["name"]}}));
            }
        }
        for kind in deployments.iter().filter_map(|each| text(&each["metadata"]["name"]).strip_suffix("-operator")) {
            let plural = format!("{kind}s");
            for resource in self.api.list(&format!("/apis/example.com/v1/{plural}")) {
                self.provide(&resource);
                let path = path("example.com/v1", &plural, &resource);
                self.reconcile(&self.api.clone(), &path, &resource, Some("example.com/drain"), Some("ready"));
            }
        }
    }

    fn run_gpu_operator(&mut self, binary: PathBuf, deployment: Option<&Value>) {
        let Some(deployment) = deployment else { return self.running_gpu_operator = None };
        if self.running_gpu_operator.is_none()
            && let Some(mut command) =
                command_as(&self.api, &self.folder, deployment, &deployment["spec"]["template"]["spec"], binary)
        {
            command.args(["--metrics-bind-address=0", "--health-probe-bind-address=0"]);
            self.running_gpu_operator = Some(Process::start(&mut command, &self.folder.join("gpu-operator.log")));
        }
    }

    fn provide(&self, resource: &Value) {
        let spec = &resource["spec"];
        if spec["secret"].is_string() {
            let metadata = json!({"name": spec["secret"], "namespace": resource["metadata"]["namespace"]});
            self.api.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata}));
        }
        if let Some(device) = spec["device"].as_str() {
            let _ = self.api.patch(&format!("{NODE}/status"), &json!({"status": {"capacity": {device: "8"}}}));
        }
        let claims =
            if spec["storage"].is_string() { self.api.list("/api/v1/persistentvolumeclaims") } else { Vec::new() };
        for claim in claims
            .iter()
            .filter(|each| each["spec"]["storageClassName"] == spec["storage"] && each["status"]["phase"] != "Bound")
        {
            let metadata = &claim["metadata"];
            let volume = json!({
                "storageClassName": spec["storage"],
                "accessModes": claim["spec"]["accessModes"],
                "capacity": claim["spec"]["resources"]["requests"],
                "hostPath": {"path": "/unused"},
                "claimRef": {"namespace": metadata["namespace"], "name": metadata["name"], "uid": metadata["uid"]},
            });
            let _ = self
                .api
                .post("/api/v1/persistentvolumes", &json!({"metadata": {"name": metadata["uid"]}, "spec": volume}));
        }
    }

    fn reconcile(&mut self, account: &Api, path: &str, resource: &Value, finalizer: Option<&str>, ready: Option<&str>) {
        let metadata = &resource["metadata"];
        let set_finalizers = |finalizers: Vec<&str>| {
            account.patch(
                path,
                &json!({"metadata": {"resourceVersion": metadata["resourceVersion"], "finalizers": finalizers}}),
            )
        };
        let finalizers: Vec<_> = items(&metadata["finalizers"]).iter().map(text).collect();
        if metadata["deletionTimestamp"].is_string() {
            let duration = *self.finalizing.lock().unwrap();
            if self.going_since.entry(metadata["uid"].to_string()).or_insert_with(Instant::now).elapsed() >= duration {
                let _ = set_finalizers(finalizers.into_iter().filter(|each| Some(*each) != finalizer).collect());
            }
        } else if let Some(finalizer) = finalizer.filter(|finalizer| !finalizers.contains(finalizer)) {
            if resource["kind"] == "GPUCluster" {
                let owner = json!({"apiVersion": resource["apiVersion"], "kind": "GPUCluster", "name": metadata["name"], "uid": metadata["uid"], "blockOwnerDeletion": true});
                let metadata = json!({"name": "operand", "namespace": "gpu-operator", "ownerReferences": [owner]});
                self.api.apply(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}));
            }
            let _ = set_finalizers([finalizers, vec![finalizer]].concat());
        } else if let Some(state) = ready.map(|ready| if self.can_work(resource) { ready } else { "notReady" })
            && resource["status"]["state"] != state
        {
            self.report(account, path, resource, state);
        }
    }

    fn report(&self, account: &Api, path: &str, resource: &Value, state: &str) {
        let mut status = json!({"state": state});
        if resource["kind"] == "ClusterPolicy" {
            let is_ready = if state == "ready" { "True" } else { "False" };
            let since = &resource["metadata"]["creationTimestamp"];
            status["conditions"] = json!([{"type": "Ready", "status": is_ready, "reason": "Test", "message": "", "lastTransitionTime": since}]);
        }
        let _ = account.patch(&format!("{path}/status"), &json!({"status": status}));
    }

    /// The toolkit and the plugin of a ClusterPolicy wait for the driver.
    fn can_work(&self, resource: &Value) -> bool {
        let driver = &resource["spec"]["driver"];
        let needs_driver = driver["enabled"] == true && driver["useNvidiaDriverCRD"] == true;
        let lacks_driver = needs_driver && self.api.list("/apis/nvidia.com/v1alpha1/nvidiadrivers").is_empty();
        !lacks_driver && !resource["spec"].to_string().contains(BROKEN)
    }
}

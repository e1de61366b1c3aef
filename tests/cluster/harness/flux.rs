//! The real Flux: its source-, kustomize- and helm-controller.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::api::{Api, has_condition, is_observed};
use super::kubernetes::Kubernetes;
use super::{Process, free_port};
use crate::support::{Run, items, parse_all, text};

pub const KUSTOMIZATIONS: &str = "/apis/kustomize.toolkit.fluxcd.io/v1/namespaces/flux-system/kustomizations";

pub fn binaries() -> Option<Vec<PathBuf>> {
    ["source-controller", "kustomize-controller", "helm-controller"]
        .iter()
        .map(|name| which::which(name).ok())
        .collect()
}

/// Flux's CRDs, namespace and accounts, as its command line prints them.
pub fn installation(cluster: &Kubernetes) -> Vec<Value> {
    let printed = Run::of(cluster.command("flux").args(["install", "--export"])).ok().stdout;
    let mut documents = parse_all(&printed);
    let kinds = ["Namespace", "CustomResourceDefinition", "ServiceAccount", "ClusterRoleBinding"];
    documents.retain(|document| kinds.contains(&text(&document["kind"])));
    // The command line at hand is of Flux 2.8, and `ignore` came with 2.9.
    for crd in documents.iter_mut().filter(|each| each["spec"]["names"]["kind"] == "Kustomization") {
        let fields = &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"];
        if fields["ignore"].is_null() {
            fields["ignore"] =
                json!({"type": "array", "items": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        }
    }
    documents
}

/// A multi-tenancy lockdown has everything without an account of its own act as one that may do nothing.
pub fn start(cluster: &Kubernetes, binaries: &[PathBuf], is_locked_down: bool) -> Vec<Process> {
    let address = || format!("127.0.0.1:{}", free_port());
    let started = binaries.iter().map(|binary| {
        let name = binary.file_name().unwrap().to_string_lossy();
        let mut command = cluster.command(binary);
        command.env("RUNTIME_NAMESPACE", "flux-system").args([
            "--metrics-addr=0",
            "--health-addr",
            &address(),
            "--requeue-dependency=1s",
            "--max-retry-delay=5s",
        ]);
        if name == "source-controller" {
            let (storage, folder) = (address(), cluster.folder().join("artifacts"));
            std::fs::create_dir(&folder).unwrap();
            command.args(["--storage-addr", &storage, "--storage-adv-addr", &storage, "--storage-path"]).arg(folder);
        } else {
            // A remote test cluster's certificate is its own.
            command.arg("--insecure-kubeconfig-tls");
            if is_locked_down {
                command.args(["--default-service-account=default", "--no-cross-namespace-refs=true"]);
            }
        }
        cluster.spawn(&mut command, &name)
    });
    started.collect()
}

/// All but the one that only watches, which is never Ready while a node is down.
fn stages(api: &Api) -> Vec<Value> {
    let mut all = api.list(KUSTOMIZATIONS);
    all.retain(|each| each["metadata"]["labels"]["aicr.dev/stage"] != "health");
    all
}

/// Passes once every stage is Ready, and those that read our repository are at `commit`.
pub fn synced(api: &Api, root: &str, commit: &str) -> Result<(), String> {
    let all = stages(api);
    let unsettled = all.iter().filter(|each| {
        let is_behind = each["spec"]["sourceRef"]["name"] == root
            && !text(&each["status"]["lastAppliedRevision"]).ends_with(commit);
        is_behind
            || !is_observed(each)
            || !has_condition(each, "Ready")
            || each["metadata"]["deletionTimestamp"].is_string()
    });
    let describe = |each: &Value| {
        let messages: Vec<_> =
            items(&each["status"]["conditions"]).iter().map(|condition| text(&condition["message"])).collect();
        format!("\n{} {messages:?}", each["metadata"]["name"])
    };
    Some(unsettled.map(describe).collect::<String>())
        .filter(|state| !state.is_empty() || all.is_empty())
        .map_or(Ok(()), Err)
}

/// The Kustomizations that are suspended, going or failing. One that reconciles, or waits for one that does, is fine.
pub fn trouble(api: &Api) -> Vec<String> {
    let is_failure = |condition: &Value| {
        condition["type"] == "Ready" && condition["status"] == "False" && condition["reason"] != "DependencyNotReady"
    };
    let mut found = Vec::new();
    for each in stages(api) {
        let conditions = &each["status"]["conditions"];
        if each["spec"]["suspend"] == true
            || each["metadata"]["deletionTimestamp"].is_string()
            || items(conditions).iter().any(is_failure)
        {
            found.push(format!("{} {conditions}", each["metadata"]["name"]));
        }
    }
    found
}

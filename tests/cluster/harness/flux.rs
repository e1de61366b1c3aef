//! The real Flux: its source-, kustomize- and helm-controller.

use std::path::PathBuf;

use serde_json::Value;

use super::api::{Api, has_condition, is_rolled_out};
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
    parse_all(&printed)
        .into_iter()
        .filter(|document| {
            ["Namespace", "CustomResourceDefinition", "ServiceAccount", "ClusterRoleBinding"]
                .contains(&text(&document["kind"]))
        })
        .collect()
}

pub fn start(cluster: &Kubernetes, binaries: &[PathBuf]) -> Vec<Process> {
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
        }
        cluster.spawn(&mut command, &name)
    });
    started.collect()
}

/// Passes once every Kustomization is Ready, and those that read our repository are at `commit`.
pub fn settled(api: &Api, root: &str, commit: &str) -> Result<(), String> {
    let all = api.list(KUSTOMIZATIONS);
    let unsettled = all.iter().filter(|each| {
        let is_behind = each["spec"]["sourceRef"]["name"] == root
            && !text(&each["status"]["lastAppliedRevision"]).ends_with(commit);
        is_behind
            || !is_rolled_out(each)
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
    for each in api.list(KUSTOMIZATIONS) {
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

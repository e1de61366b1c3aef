//! The real Argo CD: its repo-server and application controller, with Redis.

use std::net::TcpStream;
use std::path::Path;

use serde_json::{Value, json};

use super::api::{Api, namespace};
use super::kubernetes::Kubernetes;
use super::{Process, free_port, until};
use crate::support::{items, parse_all, text};

pub const APPLICATIONS: &str = "/apis/argoproj.io/v1alpha1/namespaces/argocd/applications";

/// The documents of Argo CD's own `install.yaml`, if `AICR_TEST_ARGOCD_INSTALL` names one.
fn installation() -> Option<Vec<Value>> {
    Some(parse_all(&std::fs::read_to_string(std::env::var_os("AICR_TEST_ARGOCD_INSTALL")?).unwrap()))
}

/// Argo CD's own CRDs, or else ones that take any field.
pub fn crds() -> Vec<Value> {
    if let Some(documents) = installation() {
        return documents.into_iter().filter(|document| document["kind"] == "CustomResourceDefinition").collect();
    }
    let open = |kind: &str| {
        let plural = format!("{}s", kind.to_lowercase());
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{plural}.argoproj.io")},
            "spec": {
                "group": "argoproj.io",
                "names": {"kind": kind, "plural": plural},
                "scope": "Namespaced",
                "versions": [{"name": "v1alpha1", "served": true, "storage": true, "schema": schema}],
            },
        })
    };
    ["Application", "AppProject"].map(open).into()
}

pub fn start(cluster: &Kubernetes, binary: &Path, resync_seconds: u32) -> Vec<Process> {
    let api = &cluster.api;
    let metadata =
        |name: &str| json!({"name": name, "namespace": "argocd", "labels": {"app.kubernetes.io/part-of": "argocd"}});
    let documents = installation().expect("the real Argo CD needs AICR_TEST_ARGOCD_INSTALL, for its stock argocd-cm");
    let stock = documents.iter().find(|each| each["metadata"]["name"] == "argocd-cm").unwrap();
    let settings = [
        namespace("argocd"),
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata("argocd-cm"), "data": stock["data"]}),
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata("argocd-secret"), "stringData": {"server.secretkey": "test"}}),
    ];
    api.apply_all(&crds());
    api.apply_all(&settings);
    until("Argo CD's API", || api.exists(APPLICATIONS));

    let [redis, repositories, metrics, controller_metrics] = [(); 4].map(|()| free_port().to_string());
    let (redis_address, repositories_address) = (format!("127.0.0.1:{redis}"), format!("127.0.0.1:{repositories}"));
    let redis = cluster
        .spawn(cluster.command("redis-server").args(["--bind", "127.0.0.1", "--port", &redis, "--save", ""]), "redis");
    let part = |name: &str| {
        let mut command = cluster.command(binary);
        command.env("ARGOCD_BINARY_NAME", name).env("ARGOCD_GPG_ENABLED", "false").args(["--redis", &redis_address]);
        for variable in
            ["ARGOCD_ASK_PASS_SOCK", "ARGOCD_PLUGINSOCKFILEPATH", "ARGOCD_TLS_DATA_PATH", "ARGOCD_SSH_DATA_PATH"]
        {
            command.env(variable, cluster.folder().join(variable.to_lowercase()));
        }
        command
    };
    let mut server = part("argocd-repo-server");
    server.args([
        "--address=127.0.0.1",
        "--port",
        &repositories,
        "--metrics-address=127.0.0.1",
        "--metrics-port",
        &metrics,
        "--revision-cache-expiration=2s",
    ]);
    let server = cluster.spawn(&mut server, "repo-server");
    until("the repo-server", || {
        TcpStream::connect(&repositories_address).is_ok() && TcpStream::connect(&redis_address).is_ok()
    });
    let mut controller = part("argocd-application-controller");
    controller.env("ARGOCD_FAKE_IN_CLUSTER", "true").env("ARGOCD_SYNC_WAVE_DELAY", "1");
    controller.args([
        "--namespace=argocd",
        "--repo-server",
        &repositories_address,
        "--metrics-port",
        &controller_metrics,
    ]);
    controller.args([
        &format!("--app-resync={resync_seconds}"),
        "--app-resync-jitter=0",
        "--repo-error-grace-period-seconds=0",
    ]);
    vec![cluster.spawn(&mut controller, "application-controller"), server, redis]
}

/// Switches Jsonnet off unless it is needed, and names a registry that is reached without TLS.
pub fn configure(api: &Api, needs_jsonnet: bool, registry: Option<&str>) {
    let data = json!({"data": {"jsonnet.enable": needs_jsonnet.to_string()}});
    api.patch("/api/v1/namespaces/argocd/configmaps/argocd-cm", &data).unwrap();
    if let Some(url) = registry {
        let metadata = json!({"name": "registry", "namespace": "argocd", "labels": {"argocd.argoproj.io/secret-type": "repository"}});
        let fields = json!({"name": "registry", "url": url, "type": "helm", "enableOCI": "true", "insecureOCIForceHttp": "true"});
        api.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": fields}));
    }
}

/// Does to one Application what a webhook does.
pub fn refresh(api: &Api, name: &str) {
    let _ = api.patch(
        &format!("{APPLICATIONS}/{name}"),
        &json!({"metadata": {"annotations": {"argocd.argoproj.io/refresh": "normal"}}}),
    );
}

/// Passes once every Application has synced `commit`.
pub fn synced(api: &Api, commit: &str) -> Result<(), String> {
    let all = api.list(APPLICATIONS);
    let unsettled = all.iter().filter(|application| {
        let sync = &application["status"]["sync"];
        let is_at_commit = sync["revision"] == commit || items(&sync["revisions"]).iter().any(|each| each == commit);
        let is_of_spec = ["source", "sources"].iter().all(|field| {
            application["spec"][field].is_null() || application["spec"][field] == sync["comparedTo"][field]
        });
        // One that reads only a chart's repository, as format 1 had them, is at no commit of ours.
        let reads_git = application["spec"].to_string().contains("ops.git");
        (reads_git && !is_at_commit)
            || !is_of_spec
            || sync["status"] != "Synced"
            || application["operation"].is_object()
    });
    let describe = |application: &Value| {
        let status = &application["status"];
        let drifted = items(&status["resources"])
            .iter()
            .filter(|each| each["status"] == "OutOfSync")
            .map(|each| text(&each["name"]));
        let (sync, health, operation) =
            (&status["sync"]["status"], &status["health"]["status"], &status["operationState"]["message"]);
        format!(
            "\n{} {sync} {health} {operation} {} {:?}",
            application["metadata"]["name"],
            status["conditions"],
            drifted.take(4).collect::<Vec<_>>()
        )
    };
    Some(unsettled.map(describe).collect::<String>())
        .filter(|state| !state.is_empty() || all.is_empty())
        .map_or(Ok(()), Err)
}

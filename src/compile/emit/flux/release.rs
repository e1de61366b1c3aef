//! A linked chart as a HelmRelease and its source.

use serde_json::{Value, json};

use super::common::{INTERVAL, SOURCE_API_VERSION, kubeconfig, timeouts};
use crate::base::yaml;
use crate::compile::emit::emitter::Emitter;
use crate::compile::plan::stage::{Planned, Policy, Stage};
use crate::compile::sources::link::ChartLink;
use crate::kubernetes::{Injected, InjectedField, Object};

pub fn objects(emitter: &mut Emitter, stage: &Stage, link: &ChartLink) -> Vec<Planned> {
    let name = stage.id.deployed_as(emitter.name());
    let (chart, version) = (&link.contract.chart, &link.contract.version);
    let mut spec =
        json!({"releaseName": link.release, "targetNamespace": link.namespace, "storageNamespace": link.namespace});
    if !link.contract.workloads {
        // A chart of CRDs alone has no namespace of its own to keep Helm's record in.
        spec["storageNamespace"] = "kube-system".into();
    }
    let (kind, source) = if link.repository.starts_with("oci://") {
        spec["chartRef"] = json!({"kind": "OCIRepository", "name": name});
        let layer = json!({"mediaType": "application/vnd.cncf.helm.chart.content.v1.tar+gzip", "operation": "copy"});
        (
            "OCIRepository",
            json!({"url": format!("{}/{chart}", link.repository), "ref": {"tag": version.replace('+', "_")}, "layerSelector": layer, "interval": "24h"}),
        )
    } else {
        spec["chart"] = json!({"spec": {"chart": chart, "version": version, "sourceRef": {"kind": "HelmRepository", "name": name}}});
        ("HelmRepository", json!({"url": link.repository, "interval": INTERVAL}))
    };
    let (timeout, retry) = timeouts(emitter);
    let crds = if link.skips_crd_folders { "Skip" } else { "CreateReplace" };
    // Remediation would uninstall or roll back; a retry leaves what runs alone.
    let action = |event: &str| {
        let is_hooked = link.has_hook_for(event);
        json!({"crds": crds, "disableHooks": !is_hooked, "strategy": {"name": "RetryOnFailure", "retryInterval": retry}})
    };
    let injected = &link.contract.injected;
    json_patch::merge(
        &mut spec,
        &json!({
            "kubeConfig": kubeconfig(emitter),
            "interval": INTERVAL,
            "timeout": timeout,
            "install": action("install"),
            "upgrade": action("upgrade"),
            "rollback": {"disableHooks": true},
            "uninstall": {"disableHooks": true},
            "driftDetection": {"mode": "enabled", "ignore": injected.iter().map(ignore_rule).collect::<Value>()},
            "postRenderers": [{"kustomize": {"patches": injected.iter().filter_map(empty_secret).chain([keep_crds()]).collect::<Value>()}}],
        }),
    );
    spec["values"] = link.values.clone();
    let documents = [(SOURCE_API_VERSION, kind, source), ("helm.toolkit.fluxcd.io/v2", "HelmRelease", spec)];
    let planned = documents.map(|(api_version, kind, spec)| {
        let document =
            json!({"apiVersion": api_version, "kind": kind, "metadata": emitter.metadata(kind, &name), "spec": spec});
        Planned::new(Object::generated(document), Policy::Managed)
    });
    planned.into()
}

fn ignore_rule(injected: &Injected) -> Value {
    let path = match injected.field {
        // A JSON pointer has no wildcard for "each webhook".
        InjectedField::WebhookCaBundle => "/webhooks",
        InjectedField::ConversionCaBundle => "/spec/conversion/webhook/clientConfig/caBundle",
        InjectedField::ServiceCaBundle => "/spec/caBundle",
        InjectedField::SecretData => "/data",
        InjectedField::AggregatedRules => "/rules",
    };
    json!({"paths": [path], "target": {"kind": injected.kind.kind(), "name": injected.name}})
}

/// Helm uninstalls a templated CRD, and every resource with it, unless it is marked.
fn keep_crds() -> Value {
    let patch = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "any", "annotations": {"helm.sh/resource-policy": "keep"}},
    });
    json!({"target": {"kind": "CustomResourceDefinition"}, "patch": yaml::write(&patch)})
}

/// Without its empty keys, an upgrade cannot wipe what the operator has put in a Secret.
fn empty_secret(injected: &Injected) -> Option<Value> {
    let patch = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": injected.name}, "data": null});
    (injected.field == InjectedField::SecretData)
        .then(|| json!({"target": {"kind": "Secret", "name": injected.name}, "patch": yaml::write(&patch)}))
}

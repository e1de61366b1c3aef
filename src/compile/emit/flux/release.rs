//! Expresses a linked chart as a HelmRelease and a HelmRepository.

use serde_json::{Value, json};

use super::common::{
    RELEASE_API_VERSION, SOURCE_API_VERSION, Side, TIMEOUT, add_access, add_identity, ignore_rule, retry_interval,
};
use crate::base::yaml;
use crate::compile::emit::emitter::Emitter;
use crate::compile::plan::stage::Stage;
use crate::compile::sources::link::ChartLink;
use crate::kubernetes::{Injected, InjectedField, Object};
use crate::language::ResourceSummary;

pub fn objects(emitter: &mut Emitter, stage: &Stage, link: &ChartLink) -> [Object; 2] {
    let name = stage.id.deployed_as(emitter.name());
    let component = stage.id.component.as_ref();
    let settings = emitter.kustomization_settings(component);
    let (chart, version) = (&link.contract.chart, &link.contract.version);
    let mut spec =
        json!({"releaseName": link.release, "targetNamespace": link.namespace, "storageNamespace": link.namespace});
    if !link.contract.workloads {
        // A chart with only CRDs has no namespace of its own for Helm's release Secret.
        spec["storageNamespace"] = "kube-system".into();
    }
    // With an OCIRepository, helm-controller would append the digest to the chart's version, and so to image tags.
    spec["chart"] =
        json!({"spec": {"chart": chart, "version": version, "sourceRef": {"kind": "HelmRepository", "name": name}}});
    let mut source = json!({"url": link.repository, "interval": settings.interval});
    if link.repository.starts_with("oci://") {
        source["type"] = "oci".into();
    }
    add_access(emitter, &link.repository, false, &mut source);
    add_identity(emitter, &settings, Side::Workload, &mut spec);
    let retry = retry_interval(emitter, component);
    // Each retry starts a hook from the beginning, so a hook needs time to finish.
    let has_hooks = link.has_hook_for("install") || link.has_hook_for("upgrade");
    let timeout = if has_hooks { format!("{}s", emitter.timeout(component)) } else { TIMEOUT.into() };
    let crds = if link.skips_crd_folders { "Skip" } else { "CreateReplace" };
    // Remediation would uninstall or roll back the release. A retry leaves running workloads alone.
    let action = |event: &str| {
        let has_hook = link.has_hook_for(event);
        json!({"crds": crds, "disableHooks": !has_hook, "strategy": {"name": "RetryOnFailure", "retryInterval": retry}})
    };
    let injected = &link.injected;
    let secrets = injected.iter().filter(|each| each.field == InjectedField::SecretData);
    json_patch::merge(
        &mut spec,
        &json!({
            "interval": settings.interval,
            "timeout": timeout,
            "waitStrategy": {"name": "poller"},
            "healthCheckExprs": always_healthy_checks(link),
            "install": action("install"),
            "upgrade": action("upgrade"),
            "rollback": {"disableHooks": true},
            "uninstall": {"disableHooks": true},
            "driftDetection": {"mode": "enabled", "ignore": injected.iter().map(injected_rule).chain(stage.ignored.iter().map(ignore_rule)).collect::<Value>()},
            "postRenderers": [{"kustomize": {"patches": secrets.map(empty_secret).chain([keep_crds()]).collect::<Value>()}}],
        }),
    );
    spec["values"] = link.values.clone();
    let documents = [(SOURCE_API_VERSION, "HelmRepository", source), (RELEASE_API_VERSION, "HelmRelease", spec)];
    documents.map(|(api_version, kind, spec)| {
        let metadata = emitter.metadata(kind, &name);
        Object::generated(json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}))
    })
}

/// Returns health checks that always pass, because Helm would otherwise wait for every object of a chart. That wait
/// never ends if a node is down, a PVC is unused, or a custom resource needs a resource from a later stage.
fn always_healthy_checks(link: &ChartLink) -> Value {
    let check = |api_version: &str, kind: &str| json!({"apiVersion": api_version, "kind": kind, "current": "true"});
    let mut checks = vec![check("apps/v1", "DaemonSet"), check("v1", "PersistentVolumeClaim"), check("v1", "Service")];
    for ResourceSummary { kind, version, .. } in &link.resources {
        checks.push(check(&format!("{}/{version}", kind.group()), kind.kind()));
    }
    checks.into()
}

fn injected_rule(injected: &Injected) -> Value {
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

/// Returns a patch that keeps CRDs. Helm would otherwise uninstall a templated CRD, and all its resources with it.
fn keep_crds() -> Value {
    let patch = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "any", "annotations": {"helm.sh/resource-policy": "keep"}},
    });
    json!({"target": {"kind": "CustomResourceDefinition"}, "patch": yaml::write(&patch)})
}

/// Returns a patch that drops a Secret's empty `data`, so that an upgrade cannot wipe what the operator wrote there.
fn empty_secret(injected: &Injected) -> Value {
    let patch = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": injected.name}, "data": null});
    json!({"target": {"kind": "Secret", "name": injected.name}, "patch": yaml::write(&patch)})
}

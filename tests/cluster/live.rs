//! `preflight`, and what `teardown` does when it cannot see, through a proxy that injects faults.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::api::{Api, kubeconfig, namespace};
use crate::harness::kubernetes::Kubernetes;
use crate::harness::proxy::{HANG, Proxy};
use crate::harness::{argocd_crds, until};
use crate::support::server::{Reply, Server, header};
use crate::support::{CONFIG_MAP, Project, crd, deployment, parse, to_yaml};

fn widget(namespace: &str, name: &str) -> Value {
    json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": name, "namespace": namespace, "finalizers": ["example.com/drain"]}})
}

fn namespaced(kind: &str) -> String {
    crd(kind, "").replace("scope: Cluster", "scope: Namespaced")
}

/// A compiled cluster `c` with an operator `w` and its own Widget, and a component `plain` without CRDs.
fn project(cluster: &Kubernetes) -> Project {
    let mut project = Project::of_manifests(
        &format!("{}{}---\n{}", namespaced("Widget"), deployment("operator", ""), to_yaml(&widget("w", "ours"))),
        "",
    );
    project.write("recipes/plain.yaml", CONFIG_MAP);
    project.components("w: {manifests: [objects.yaml]}, plain: {manifests: [plain.yaml]}");
    project.compile();
    project.environment.insert("KUBECONFIG", cluster.kubeconfig.to_string_lossy().into());
    project
}

fn install(api: &Api) {
    api.apply_all(&[parse(&namespaced("Widget")), namespace("w"), namespace("team"), widget("w", "ours")]);
}

#[test]
#[ignore = "needs a cluster"]
fn preflight_finds_what_would_be_stranded() {
    let cluster = Kubernetes::bare();
    let (api, project) = (&cluster.api, project(&cluster));
    project.aicr("preflight c").ok().says("clear");
    install(api);
    let mut owned = widget("w", "made-by-ours");
    owned["metadata"]["ownerReferences"] = json!([{"apiVersion": "example.com/v1", "kind": "Widget", "name": "ours", "uid": api.uid(&api.path_of(&widget("w", "ours")).unwrap())}]);
    api.apply(&owned);
    project.aicr("preflight c").ok();

    let path = api.path_of(&api.apply(&widget("team", "ours"))).unwrap();
    project
        .aicr("preflight c --context test")
        .refused("kubectl --context test delete widgets.example.com ours -n team");
    project.aicr("preflight c --component plain").ok();
    api.delete(&path).unwrap();
    project.aicr("preflight c --timeout 1").refused("still terminating");
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| project.aicr("preflight c"));
        std::thread::sleep(Duration::from_secs(2));
        api.patch(&path, &json!({"metadata": {"finalizers": null}})).unwrap();
        waiting.join().unwrap().ok();
    });

    // A CRD of the component's group that the inventory does not know, with more resources than fit a page.
    api.apply(&parse(&namespaced("Gadget")));
    for index in 0..510 {
        api.apply(&json!({"apiVersion": "example.com/v1", "kind": "Gadget", "metadata": widget("team", &format!("g{index}"))["metadata"]}));
    }
    project.aicr("preflight c --component w").refused("would leave 510 resources stuck in Terminating");
    project.aicr("preflight c --context other").exits(3);
}

#[test]
#[ignore = "needs a cluster"]
fn preflight_finds_why_the_guard_could_not_run() {
    let cluster = Kubernetes::bare();
    let (api, project) = (&cluster.api, project(&cluster));
    project.aicr("preflight c").ok().says("the namespace c-aicr-system does not exist yet");
    api.apply(&namespace("c-aicr-system"));
    project.aicr("preflight c").ok().says("the guard Job would be admitted");

    let node = json!({"taints": [{"key": "infra", "effect": "NoSchedule"}]});
    let rules = json!([{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}]);
    let wants_label = json!([{"expression": "'team' in object.metadata.labels", "message": "it has no team"}]);
    let admission = "admissionregistration.k8s.io/v1";
    for (api_version, kind, spec) in [
        ("v1", "Node", node),
        (
            admission,
            "ValidatingAdmissionPolicy",
            json!({"matchConstraints": {"resourceRules": rules}, "validations": wants_label}),
        ),
        (admission, "ValidatingAdmissionPolicyBinding", json!({"policyName": "one", "validationActions": ["Deny"]})),
    ] {
        api.apply(&json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "one"}, "spec": spec}));
    }
    project.append("aicr.yaml", "argocd:\n  guardPullSecrets: [mirror]\n");
    project.compile();
    until("the policy to be in force", || project.aicr("preflight c").text().contains("it has no team"));
    project.aicr("preflight c").refused("such as infra on one").says("its pull Secret mirror is not in the namespace");
    project.aicr("preflight c --component plain").ok();

    api.apply(
        &json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "mirror", "namespace": "c-aicr-system"}}),
    );
    project.append("aicr.yaml", "  guardLabels: {team: a}\n  guardTolerations: [{key: infra, operator: Exists}]\n");
    project.compile();
    project.aicr("preflight c").ok().says("the guard Job would be admitted");
}

#[test]
#[ignore = "needs a cluster"]
fn an_error_is_never_read_as_nothing_there() {
    let cluster = Kubernetes::bare();
    let api = cluster.api.clone();
    let mut project = project(&cluster);
    install(&api);
    let metadata = json!({"name": "c-w", "namespace": "argocd", "labels": {"aicr.dev/cluster": "c", "aicr.dev/stage": "w", "aicr.dev/component": "w"}});
    let spec = project.yaml("out/argocd/c/apps/w.yaml")["spec"].take();
    let application =
        json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": metadata, "spec": spec});
    api.apply_all(&argocd_crds());
    api.apply_all(&[namespace("argocd"), application.clone()]);

    let proxy = Proxy::start(&api, &mut project);
    let users = api.path_of(&api.apply(&widget("team", "theirs"))).unwrap();
    for status in [502, 429, 401, HANG] {
        proxy.fail("/widgets", status, 2);
        project.aicr("preflight c --request-timeout 2").refused("theirs -n team");
    }
    for (part, status) in [
        ("/v1/widgets", 502),
        ("/v1/widgets", 403),
        ("/v1/widgets", 200),
        ("definitions/widgets", 404),
        ("definitions?", 401),
    ] {
        proxy.fail(part, status, usize::MAX);
        project.aicr("teardown c --yes --delete-crds --request-timeout 2").exits(3).says("could not verify");
    }
    assert!(proxy.take_requests().iter().all(|each| each.starts_with("GET ")));

    // The check passes, and the fault starts before the operator is removed.
    for path in [users, api.path_of(&widget("w", "ours")).unwrap()] {
        api.patch(&path, &json!({"metadata": {"finalizers": null}})).unwrap();
    }
    proxy.fail("/applications/c", 429, 3);
    std::thread::scope(|scope| {
        let teardown = scope.spawn(|| project.aicr("teardown c --yes --request-timeout 2"));
        until("the teardown to start", || proxy.fault.lock().unwrap().times < 3);
        proxy.fail("/widgets", 502, usize::MAX);
        teardown.join().unwrap().exits(3);
    });
    assert!(
        !proxy.take_requests().iter().any(|each| each.starts_with("DELETE "))
            && api.exists(&api.path_of(&application).unwrap())
    );

    proxy.fail("", 0, 0);
    let service = json!({"service": {"namespace": "w", "name": "gone"}});
    let webhook = json!({"name": "a.example.com", "clientConfig": service, "sideEffects": "None", "admissionReviewVersions": ["v1"]});
    api.apply(&json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration", "metadata": {"name": "left"}, "webhooks": [webhook]}));
    std::thread::scope(|scope| {
        let teardown = scope.spawn(|| project.aicr("teardown c --yes"));
        // As Argo CD would, once it has deleted the Application's objects.
        let path = api.path_of(&application).unwrap();
        until("the Application's deletion", || api.is_terminating(&path));
        api.patch(&path, &json!({"metadata": {"finalizers": null}})).unwrap();
        let run = teardown.join().unwrap().refused("points to a deleted Service: validatingwebhookconfigurations left");
        run.says("retained: the CRD widgets.example.com, with 2 resources");
    });
    assert!(!api.exists(&api.path_of(&application).unwrap()));
}

#[test]
#[ignore = "needs a cluster"]
fn a_kubeconfig_that_kubectl_takes_is_taken_and_a_busy_server_is_waited_for() {
    let cluster = Kubernetes::bare();
    let mut project = project(&cluster);
    install(&cluster.api);
    project.run("openssl", "req -new -newkey rsa:2048 -nodes -keyout ../key -subj /CN=old -out ../request");
    project.run("openssl", "x509 -req -in ../request -signkey ../key -out ../certificate");
    let is_version_1 = || project.run("openssl", "x509 -in ../certificate -text").contains("Version: 1");
    if !is_version_1() {
        // OpenSSL 3.2 and later make such a certificate only with this new flag.
        project.run("openssl", "req -x509v1 -config /dev/null -key ../key -subj /CN=old -out ../certificate");
    }
    assert!(is_version_1());
    let mut config = parse(&std::fs::read_to_string(&cluster.kubeconfig).unwrap());
    config["users"][0]["user"]["client-certificate"] = "certificate".into();
    config["users"][0]["user"]["client-key"] = "key".into();
    project.write("../old", &to_yaml(&config));
    project.environment.insert("KUBECONFIG", "../missing:../old".into());
    project.aicr("preflight c").ok();

    let (times, upstream) = (Arc::new(Mutex::new(Vec::new())), cluster.api.clone());
    let seen = times.clone();
    let proxy = Server::start(move |request, body| {
        let mut seen = seen.lock().unwrap();
        seen.push(std::time::Instant::now());
        if seen.len() <= 6 {
            let headers = Vec::from_iter((seen.len() == 1).then(|| ("Retry-After".into(), "2".into())));
            return Reply { status: 429, headers, body: Vec::new() };
        }
        let headers = [("Accept", &*header(request, "Accept")), ("Content-Type", "application/json")];
        let (status, text) = upstream.raw("GET", request.url(), headers, &body);
        Reply::new(status, "application/json", text)
    });
    project.write("../old", &kubeconfig(&format!("http://{}", proxy.address), "any"));
    project.aicr("preflight c").ok();
    let times = times.lock().unwrap();
    assert!(times[1] - times[0] >= Duration::from_secs(2));
}

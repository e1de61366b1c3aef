//! The order and the guards while something is broken. The output of format 2 must fail in the same outages.

use std::time::{Duration, Instant};

use aicr::Target;
use serde_json::{Value, json};

use crate::charts::*;
use crate::harness::api::{is_rolled_out, namespace};
use crate::harness::kubelet::BROKEN;
use crate::harness::webhooks::REJECT;
use crate::harness::world::{Setup, World};
use crate::harness::{throughout, until};
use crate::support::{deployment, manifest, parse, resource, text};

crate::on_both_targets!(
    a_hotfix_lands_and_an_operator_is_kept,
    format_2_fails_in_the_same_outages,
    webhooks_and_policies_that_are_down_do_not_prolong_an_outage
);

const HOTFIX_HELD: &str = "a hotfix waited for a dependency that had not changed";
const STRANDED: &str = "the operator was deleted under a user's resource";

fn happens_within(seconds: u64, mut is_done: impl FnMut() -> bool) -> bool {
    let started = Instant::now();
    while started.elapsed() < Duration::from_secs(seconds) {
        if is_done() {
            return true;
        }
        std::thread::sleep(Duration::from_millis(400));
    }
    false
}

fn has_image(world: &World, path: &str, image: &str) -> bool {
    world.api.get(path).is_some_and(|live| live["spec"].to_string().contains(image))
}

/// Has the API server deny each update of a Deployment in one namespace, unless it has the image `drifted`.
fn deny_updates(world: &World, namespace: &str) {
    let rule = "{apiGroups: [apps], apiVersions: [v1], operations: [UPDATE], resources: [deployments]}";
    let selector = format!("namespaceSelector: {{matchLabels: {{kubernetes.io/metadata.name: {namespace}}}}}");
    let allows_only_drift = "object.spec.template.spec.containers[0].image == 'drifted'";
    let policy = format!(
        "spec: {{matchConstraints: {{{selector}, resourceRules: [{rule}]}}, validations: [{{expression: \"{allows_only_drift}\"}}]}}"
    );
    let binding = "spec: {policyName: frozen, validationActions: [Deny]}";
    for (kind, body) in [("ValidatingAdmissionPolicy", policy.as_str()), ("ValidatingAdmissionPolicyBinding", binding)]
    {
        world.api.apply(&parse(&manifest("admissionregistration.k8s.io/v1", kind, "frozen", "", body)));
    }
    let unchanged = json!({"metadata": {"annotations": {"test/probe": "yes"}}});
    let path = format!("{}?dryRun=All", deployment_path(namespace, "widget-operator"));
    until("the policy to be in force", || world.api.patch(&path, &unchanged).is_err());
}

/// The project of `tests/format-2` goes through two outages. Returns what went wrong.
fn faults_in_outages(target: Target, is_format_2: bool) -> Vec<&'static str> {
    let world = World::start(Setup { is_node_down: false, ..Setup::of(target) });
    let (api, project) = (&world.api, &world.project);
    let publish = |case: &str, tag: &str| {
        if is_format_2 {
            project.write_released_output(2, &format!("{target}-{case}"));
            project.replace(&format!("out/{target}/lab/manifests/app/operator/deployment_app_web.yaml"), "web:1", tag);
        } else {
            let path = "recipes/app/templates/all.yaml";
            project.write(path, &project.read(path).replace("web:1", tag));
            project.compile();
        }
        world.push();
    };
    project.write_released_sources(2);
    publish("own", "web:1");
    world.settle();
    let mut faults = Vec::new();

    let store = deployment_path("store", "store-operator");
    world.crash("store-operator", true);
    until("the crash", || !is_rolled_out(&api.get(&store).unwrap()));
    publish("own", "hotfix");
    if !happens_within(45, || has_image(&world, &deployment_path("app", "web"), "hotfix")) {
        faults.push(HOTFIX_HELD);
    }
    world.crash("store-operator", false);

    let operator = deployment_path("leaving", "widget-operator");
    users_resource(&world, "Widget");
    if world.is_flux() {
        world.delete_root();
    } else {
        // Argo CD retries the self-heal of the Deployment, and the retry takes the removal before the root has seen it.
        deny_updates(&world, "leaving");
        let drift = json!({"spec": {"template": {"spec": {"containers": [{"name": "main", "image": "drifted"}]}}}});
        api.patch(&operator, &drift).unwrap();
        until("the self-heal to be denied", || world.synced().is_err_and(|state| state.contains("frozen")));
        world.pause_root(true);
        project.replace("recipes/lab.yaml", "  leaving: {chart: {path: leaving}}\n", "");
        publish("own-removing", "hotfix");
        world.refresh_children();
    }
    if happens_within(25, || !api.exists(&operator)) {
        faults.push(STRANDED);
    }
    faults
}

fn a_hotfix_lands_and_an_operator_is_kept(target: Target) {
    assert_eq!(faults_in_outages(target, false), [""; 0]);
}

fn format_2_fails_in_the_same_outages(target: Target) {
    assert_eq!(faults_in_outages(target, true), [HOTFIX_HELD, STRANDED]);
}

/// `argocd-cm` calls every Job healthy. Says whether a removal then deletes the operator under a user's resource.
fn is_guard_skipped_by_a_health_override(is_format_2: bool) -> bool {
    let world = World::start(Setup { is_node_down: false, ..Setup::of(Target::ArgoCd) });
    let project = &world.project;
    let publish = |case: &str| {
        if is_format_2 {
            project.write_released_output(2, case);
        } else {
            project.compile();
        }
        world.push();
    };
    project.write_released_sources(2);
    publish("argocd-own");
    world.settle();
    users_resource(&world, "Widget");
    world.call_every_job_healthy();
    project.replace("recipes/lab.yaml", "  leaving: {chart: {path: leaving}}\n", "");
    publish("argocd-own-removing");
    happens_within(40, || !world.api.exists(&deployment_path("leaving", "widget-operator")))
}

#[test]
#[ignore = "needs a cluster"]
fn a_health_override_in_argocd_does_not_skip_a_guard() {
    assert!(!is_guard_skipped_by_a_health_override(false));
}

#[test]
#[ignore = "needs a cluster"]
fn a_health_override_in_argocd_skips_the_guard_of_format_2() {
    assert!(is_guard_skipped_by_a_health_override(true));
}

fn annotated_for_rejection(manifest: &str) -> String {
    manifest.replacen("metadata: {", &format!("metadata: {{annotations: {{{REJECT}: 'yes'}}, "), 1)
}

fn webhooks_and_policies_that_are_down_do_not_prolong_an_outage(target: Target) {
    let world = World::start(Setup::of(target));
    let api = &world.api;
    let recreated =
        |workload: String| workload.replace("spec:\n  selector", "spec:\n  strategy: {type: Recreate}\n  selector");
    let base = recreated(operator("Widget")) + &webhook("base", "widget-operator", "example.com", "'*/*'", "");
    let only_app = "namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: app}}";
    let policy = deployment("engine", "") + &webhook("policy", "engine", "apps", "deployments", only_app);
    let app = resource("Widget", "used", "size: 1") + &deployment("worker", "");
    let publish = |base: &str, app: &str| {
        let mut components = charts(&world, &[("base", base.into()), ("policy", policy.clone()), ("app", app.into())]);
        components["app"]["dependsOn"] = json!(["policy"]);
        world.deploy("dra", &components);
    };
    let was_called = |service: &str, answer: &str| {
        world.cluster.webhook_calls().iter().any(|(namespace, got)| namespace == service && *got == answer)
    };
    api.apply(&namespace("app"));
    let start = api.revision();
    publish(&base, &app);
    world.settle();
    assert!(was_called("base", "allowed") && !was_called("base", "down"), "the Widget came before its webhook");
    let is_ours = |pod: &Value| text(&pod["metadata"]["name"]).starts_with("aicr-");
    assert!(!api.list("/api/v1/pods").iter().any(is_ours), "the install started a pod of ours");

    // The policy engine is down when a commit adds a Deployment, and a PVC that cannot bind without it.
    world.crash("engine", true);
    until("the crash", || !is_rolled_out(&api.get(&deployment_path("policy", "engine")).unwrap()));
    let app = app + &deployment("web", "") + &claim("data", "lazy");
    publish(&base, &app);
    until("the Deployment to be rejected", || was_called("policy", "down"));
    world.crash("engine", false);
    let web = deployment_path("app", "web");
    assert!(happens_within(60, || api.exists(&web)), "a correct commit did not land once the fault was over");

    // One commit has a rejected object beside one that never becomes ready, and the next commit fixes both.
    let stuck = deployment("db", "").replace("Deployment", "StatefulSet").replace("db:1", BROKEN);
    publish(&base, &(app.clone() + &stuck + &annotated_for_rejection(&deployment("extra", ""))));
    until("the rejection", || was_called("policy", "rejected"));
    let app = app.replace("web:1", "web:2");
    publish(&base, &app);
    assert!(happens_within(60, || has_image(&world, &web, "web:2")), "the fix did not land");

    let (operator, used) = (deployment_path("base", "widget-operator"), resource_path("app", "widgets", "used"));
    publish(&base.replace("operator:1", BROKEN), &app.replace("size: 1", "size: 2"));
    until("the bad upgrade", || has_image(&world, &operator, BROKEN));
    throughout(5, "the resource waits", || api.get(&used).unwrap()["spec"]["size"] == 1);
    world.revert();
    assert!(happens_within(60, || has_image(&world, &operator, "operator:1")), "the rollback did not land");
    world.settle();
    assert!(api.history(&used, start).iter().all(|event| event.object["spec"]["size"] == 1));
}

//! The order on a cluster where a node is down, a claim is unbound and a workload never starts.

use std::io::Write;
use std::time::Instant;

use aicr::Target;
use serde_json::{Value, json};

use crate::charts::*;
use crate::harness::api::{Event, is_rolled_out};
use crate::harness::kubelet::BROKEN;
use crate::harness::world::{LAB, Setup, World};
use crate::harness::{throughout, until};
use crate::scenarios::tidy;
use crate::support::{deployment, hook, job, manifest, parse, resource, weighted};

crate::on_both_targets!(installs_and_upgrades, trouble_stays_where_it_is, both_ends_of_an_edge_change_in_order);

fn is_ready(event: &Event) -> bool {
    is_rolled_out(&event.object)
}

/// An operator whose chart also has all that never becomes ready, and a client of its own resource.
fn store() -> String {
    [
        operator("Store"),
        resource("Store", "main", "secret: login"),
        deployment("client", &reads_secret("login")),
        deployment("stuck", "").replace("stuck:1", BROKEN),
        agent("agent"),
        claim("archive", "lazy"),
        manifest("v1", "Service", "public", "", "spec: {type: LoadBalancer, ports: [{port: 80}]}"),
    ]
    .concat()
}

/// An operator whose resource brings storage and devices.
fn disks() -> String {
    let class = manifest("storage.k8s.io/v1", "StorageClass", "fast", "", "provisioner: example.com/disk");
    operator("Pool") + &class + &resource("Pool", "fast", "storage: fast, device: example.com/gpu")
}

/// Fields that others own: an autoscaler's, a webhook controller's, and one under `ignore`.
fn owned_by_others() -> String {
    let target = "scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}";
    let webhook = "webhooks:\n- name: check.example.com\n  admissionReviewVersions: [v1]\n  sideEffects: None\n  \
                   clientConfig: {service: {name: web, namespace: scaled}}\n  {{- if .Release.IsInstall }}\n  failurePolicy: Ignore\n  {{- end }}";
    deployment("web", "").replace("spec:\n  selector", "spec:\n  replicas: 1\n  selector")
        + &manifest(
            "autoscaling/v2",
            "HorizontalPodAutoscaler",
            "web",
            "",
            &format!("spec: {{{target}, minReplicas: 2, maxReplicas: 9}}"),
        )
        + &manifest(
            "admissionregistration.k8s.io/v1",
            "ValidatingWebhookConfiguration",
            "check",
            "labels: {from: 'web:1'}",
            webhook,
        )
        .replace("web:1", "first")
        + &manifest("v1", "ConfigMap", "tuned", "", "data: {theirs: ours, ours: first}")
}

/// A setup Job that works on a hook of lower weight, and a later Job that installs a CRD.
fn flows() -> String {
    let warm = agent("warm").replace("{name: warm}", &format!("{{name: warm, {}}}", hook("pre-install,pre-upgrade")));
    let prepare = with_container_fields(
        &job("prepare", "pre-install,pre-upgrade", ""),
        "args: [await=/apis/apps/v1/namespaces/flows/daemonsets/warm]",
    );
    let crds = with_container_fields(&job("crds", "pre-install", ""), "args: [install=Flow]");
    weighted(&warm, "-5") + &weighted(&prepare, "5") + &weighted(&crds, "6") + &deployment("flow-operator", "")
}

/// An operator with a webhook for its kind, an agent, and a resource of its own.
fn issuer() -> String {
    let configuration = webhook("issuer", "cert-operator", "example.com", "certs", "");
    operator("Cert") + &configuration + &agent("agent") + &resource("Cert", "own", "")
}

/// A policy does what a webhook does while its pod is ready but has no certificate yet. Returns its binding.
fn reject_certs(world: &World) -> String {
    let rules =
        "{resourceRules: [{apiGroups: [example.com], apiVersions: [v1], operations: [CREATE], resources: [certs]}]}";
    let policy = format!("spec: {{matchConstraints: {rules}, validations: [{{expression: 'false'}}]}}");
    let binding = "spec: {policyName: not-yet, validationActions: [Deny]}";
    let objects = [("ValidatingAdmissionPolicy", policy.as_str()), ("ValidatingAdmissionPolicyBinding", binding)];
    let objects =
        objects.map(|(kind, body)| parse(&manifest("admissionregistration.k8s.io/v1", kind, "not-yet", "", body)));
    world.api.apply_all(&objects);
    world.api.path_of(&objects[1]).unwrap()
}

fn installs_and_upgrades(target: Target) {
    let world = World::start(Setup::of(target));
    let api = &world.api;
    let templates = [
        ("store", store()),
        ("user", resource("Store", "peers", "secret: peers") + &deployment("user", &reads_secret("peers"))),
        ("disks", disks()),
        (
            "db",
            claim("data", "fast")
                + &deployment("db", "volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]")
                + &deployment("cache", "").replace("kind: Deployment", "kind: StatefulSet")
                + &claim("unused", "lazy"),
        ),
        ("model", with_container_fields(&deployment("model", ""), "resources: {limits: {example.com/gpu: 1}}")),
        ("next", deployment("next", "")),
        ("scaled", owned_by_others()),
        ("flows", flows()),
        ("runs", resource("Flow", "one", "")),
        ("issuer", issuer()),
        ("agents", resource("Cert", "tls", "secret: tls") + &agent("agent")),
    ];
    let mut components = charts(&world, &templates);
    components["next"]["dependsOn"] = json!(["db"]);
    components["scaled"]["ignore"] = json!([{"target": "ConfigMap/tuned", "paths": ["/data/theirs"]}]);
    components["flows"]["installsCrds"] =
        json!([{"kind": "example.com/Flow", "plural": "flows", "version": "v1", "scope": "Namespaced"}]);
    let rejection = reject_certs(&world);
    let start = world.deploy("dra", &components);
    until("the agents", || {
        ["issuer", "agents"].iter().any(|each| api.exists(&format!("/apis/apps/v1/namespaces/{each}/daemonsets/agent")))
    });
    until("the issuer", || {
        api.get(&deployment_path("issuer", "cert-operator")).is_some_and(|live| is_rolled_out(&live))
    });
    throughout(20, "the webhook is not answering yet", || !api.exists(&resource_path("issuer", "certs", "own")));
    api.delete(&rejection).unwrap();
    world.settle();
    let store_operator = api.first(&deployment_path("store", "store-operator"), start, is_ready);
    assert!(store_operator < api.created(&resource_path("store", "stores", "main"), start));
    assert!(store_operator < api.created(&resource_path("user", "stores", "peers"), start));
    assert!(
        api.first(&deployment_path("db", "db"), start, is_ready) < api.created(&deployment_path("next", "next"), start)
    );
    assert!(
        api.first(&deployment_path("flows", "flow-operator"), start, is_ready)
            < api.created(&resource_path("runs", "flows", "one"), start)
    );
    let cache = api.first("/apis/apps/v1/namespaces/db/statefulsets/cache", start, is_ready);
    assert!(cache < api.created(&deployment_path("next", "next"), start));
    assert!(!is_rolled_out(&api.get(&deployment_path("store", "stuck")).unwrap()));
    assert!(!world.is_real() || !world.looks_healthy(), "the controller hides what is unready");

    let (web, tuned) = (deployment_path("scaled", "web"), settings_path("scaled", "tuned"));
    let webhook = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/check";
    until("the autoscaler", || api.get(&web).unwrap()["spec"]["replicas"] == 2);
    let mut webhooks = api.get(webhook).unwrap()["webhooks"].take();
    webhooks[0]["failurePolicy"] = "Fail".into();
    api.patch(webhook, &json!({"webhooks": webhooks})).unwrap();
    api.patch(&tuned, &json!({"data": {"theirs": "theirs"}})).unwrap();

    let start = api.revision();
    for (name, template) in &templates {
        world.project.chart(name, &template.replace(":1\"", ":2\"").replace("first", "second"));
    }
    world.deploy("dra", &components);
    world.settle();
    for (namespace, name) in
        [("store", "client"), ("user", "user"), ("model", "model"), ("next", "next"), ("flows", "flow-operator")]
    {
        assert!(
            api.get(&deployment_path(namespace, name)).unwrap()["spec"].to_string().contains(&format!("{name}:2")),
            "{name}"
        );
    }
    assert!(api.history(&web, start).iter().all(|event| event.object["spec"]["replicas"] == 2));
    let live = api.get(webhook).unwrap();
    assert_eq!([&live["webhooks"][0]["failurePolicy"], &live["metadata"]["labels"]["from"]], ["Fail", "second"]);
    assert_eq!(api.get(&tuned).unwrap()["data"], json!({"theirs": "theirs", "ours": "second"}));
    assert_eq!(world.argocd_errors(start), [].into());
}

/// Changes the component `third`, and says how long that took to arrive.
fn change_third(world: &World, components: &Value, value: &str) -> f32 {
    world.project.chart("third", &settings("third", value));
    world.deploy("dra", components);
    let pushed = Instant::now();
    until("the unrelated change", || {
        world.api.get(&settings_path("third", "third")).is_some_and(|live| live["data"]["value"] == value)
    });
    pushed.elapsed().as_secs_f32()
}

fn trouble_stays_where_it_is(target: Target) {
    let world = World::start(Setup::of(target));
    let api = &world.api;
    let sick = operator("Gadget") + &resource("Gadget", "one", "size: 1");
    let leaving = operator("Widget") + &resource("Widget", "own", "");
    let mut components =
        charts(&world, &[("sick", sick.clone()), ("leaving", leaving), ("third", settings("third", "0"))]);
    world.deploy("dra", &components);
    world.settle();
    let when_healthy = ["1", "2", "3"].map(|value| change_third(&world, &components, value));

    let users = users_resource(&world, "Widget");
    world.project.chart("sick", &sick.replace("operator:1", BROKEN).replace("size: 1", "size: 2"));
    components.as_object_mut().unwrap().remove("leaving");
    let start = world.deploy("dra", &components);
    until("the guard to name the resource", || world.guard_logs().contains("team/theirs"));
    until("the broken operator", || {
        api.get(&deployment_path("sick", "gadget-operator")).unwrap()["spec"].to_string().contains(BROKEN)
    });
    let in_trouble = ["4", "5", "6"].map(|value| change_third(&world, &components, value));
    let _ = writeln!(
        std::io::stderr(),
        "{target}: a change took {when_healthy:.0?} s when healthy, and {in_trouble:.0?} s in trouble"
    );

    let (gadget, own) = (resource_path("sick", "gadgets", "one"), resource_path("leaving", "widgets", "own"));
    let size = || api.get(&gadget).unwrap()["spec"]["size"].as_u64().unwrap();
    assert!(size() == 1 && api.exists(&own) && !api.is_terminating(&own), "what was to be held has gone ahead");
    world.project.chart("sick", &sick.replace("size: 1", "size: 2"));
    world.deploy("dra", &components);
    until("the fix to get through", || size() == 2);

    // What our own resource owns is deleted with it, and needs the operator for longer.
    let mut owned = parse(&resource("Widget", "owned", "").replace("owned}", "owned, namespace: leaving}"));
    owned["metadata"]["ownerReferences"] =
        json!([{"apiVersion": "example.com/v1", "kind": "Widget", "name": "own", "uid": api.uid(&own)}]);
    let owned = api.path_of(&api.apply(&owned)).unwrap();
    until("the finalizer", || api.get(&owned).unwrap()["metadata"]["finalizers"].is_array());
    api.delete(&users).unwrap();
    let widget_operator = deployment_path("leaving", "widget-operator");
    until("the removal to finish by itself", || !api.exists(&widget_operator));
    assert!(!api.exists(&owned), "stranded: what our resource owned");
    assert!([&users, &own, &owned, &widget_operator].map(|path| api.deleted(path, start)).is_sorted());

    // An operator that crashes later holds back neither its resources nor its own fix.
    world.crash("gadget-operator:1", true);
    until("the crash", || !is_rolled_out(&api.get(&deployment_path("sick", "gadget-operator")).unwrap()));
    world.project.chart("sick", &sick.replace("size: 1", "size: 3"));
    world.deploy("dra", &components);
    until("a change to the resource alone", || size() == 3);
    world.project.chart("sick", &sick.replace("size: 1", "size: 4").replace("operator:1", "operator:2"));
    world.deploy("dra", &components);
    until("the fix to get through", || size() == 4);
    world.settle();
}

fn both_ends_of_an_edge_change_in_order(target: Target) {
    let world = World::start(Setup::of(target));
    let api = &world.api;
    let templates = [
        (
            "base",
            operator("Widget") + &resource("Widget", "own", "size: 1") + &agent("agent") + &settings("steps", "one"),
        ),
        ("user", resource("Widget", "used", "size: 1")),
        ("after", settings("after", "size: 1")),
    ];
    let mut components = charts(&world, &templates);
    components["after"]["dependsOn"] = json!(["base"]);
    world.project.write("recipes/facts.yaml", "kind: Chart\nname: base\nkinds: {example.com/Widget: {finalizer: example.com/drain, ready: {field: state, equals: [ready]}}}\n");
    let start = world.deploy("dra", &components);
    world.settle();
    let (own, used, after) = (
        resource_path("base", "widgets", "own"),
        resource_path("user", "widgets", "used"),
        settings_path("after", "after"),
    );
    assert!(api.first(&own, start, |event| event.object["status"]["state"] == "ready") < api.created(&after, start));

    // Argo CD's root would replace the Application, and so end the pause.
    world.pause_root(!world.is_flux());
    world.pause(&format!("{LAB}-base"), true);
    for (name, template) in &templates {
        world.project.chart(name, &template.replace("size: 1", "size: 2").replace("operator:1", "operator:2"));
    }
    let start = world.deploy("dra", &components);
    world.refresh_children();
    let is_new = |object: &Value| [&object["spec"], &object["data"]].iter().any(|part| part.to_string().contains('2'));
    throughout(15, "the dependants wait", || [&used, &after].iter().all(|path| !is_new(&api.get(path).unwrap())));
    world.pause(&format!("{LAB}-base"), false);
    world.pause_root(false);
    world.settle();
    let base_operator = deployment_path("base", "widget-operator");
    let rolled_out = api.first(&base_operator, start, |event| {
        is_ready(event) && event.object["spec"].to_string().contains("operator:2")
    });
    let changed = |path: &str| api.first(path, start, |event| is_new(&event.object));
    assert!(rolled_out < changed(&used) && rolled_out < changed(&own) && changed(&own) < changed(&after));
    assert_eq!(world.argocd_errors(start), [].into());

    // A setup stage comes and goes, and takes an object from the operator's stage and gives it back.
    let mounts = "volumes: [{name: v, configMap: {name: steps}}]";
    let uids = || [api.uid(&own), api.uid(&settings_path("base", "steps"))];
    let before = uids();
    let template = world.project.read("recipes/base/templates/all.yaml");
    for (extra, size) in [(job("certify", "pre-install,pre-upgrade", mounts), 3), (String::new(), 4)] {
        world.project.chart("base", &(template.replace("size: 2", &format!("size: {size}")) + &extra));
        world.deploy("dra", &components);
        world.settle();
        assert_eq!((uids(), api.get(&own).unwrap()["spec"]["size"].take()), (before.clone(), json!(size)));
    }
    tidy(&world);
    assert_eq!(uids(), before);

    let start = world.deploy("dra", &json!({}));
    until("the operator to go", || !api.exists(&base_operator));
    assert!(!api.exists(&used) && !api.exists(&own), "stranded");
    assert!(api.deleted(&used, start) < api.deleted(&base_operator, start));
    assert!([&after, &own, &base_operator].map(|path| api.deleted(path, start)).is_sorted());
}

#[test]
#[ignore = "needs the real controller"]
fn with_kustomize_off_the_real_argocd_stops_and_says_why() {
    let world = World::start(Setup::of(Target::ArgoCd));
    assert!(world.is_real(), "this test needs the controller's binaries");
    let store = operator("Store") + &resource("Store", "main", "");
    world.deploy("dra", &charts(&world, &[("store", store.clone())]));
    world.settle();
    let off = json!({"data": {"kustomize.enable": "false"}});
    world.control.patch("/api/v1/namespaces/argocd/configmaps/argocd-cm", &off).unwrap();
    // Argo CD renders a folder again only after a commit that changes the folder.
    let changed = store.replace("operator:1", "operator:2") + &resource("Store", "second", "");
    world.deploy("dra", &charts(&world, &[("store", changed)]));
    until("the reason", || json!(world.stages()).to_string().contains("This folder needs Kustomize"));
    let paths = [deployment_path("store", "store-operator"), resource_path("store", "stores", "main")];
    throughout(20, "nothing is pruned", || {
        paths.iter().all(|path| world.api.exists(path) && !world.api.is_terminating(path))
    });
}

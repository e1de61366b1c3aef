//! `status`: on the real controllers, and without them on Applications whose status a test writes.

use std::time::Duration;

use aicr::{Delivery, Target};
use serde_json::{Value, json};

use crate::charts::*;
use crate::harness::api::{Api, namespace};
use crate::harness::argocd::APPLICATIONS;
use crate::harness::kubelet::Kubelet;
use crate::harness::kubernetes::Kubernetes;
use crate::harness::operators::open_crd;
use crate::harness::proxy::Proxy;
use crate::harness::world::{LAB, Setup, World};
use crate::harness::{Loop, argocd_crds, eventually};
use crate::support::git::with_origin;
use crate::support::{CONFIG_MAP, Project, deployment, items, parse, resource, text};

/// Waits until the holdups are these, each as the parts that `STATE COMPONENT OBJECT REASON` must contain.
#[track_caller]
fn expect(project: &Project, flags: &str, expected: &[&[&str]]) {
    eventually("those holdups", || {
        let run = project.aicr(&format!("status {flags} --format json"));
        assert!(run.status <= 1, "{}", run.text());
        let line = |each: &Value| ["state", "component", "object", "reason"].map(|key| text(&each[key])).join(" ");
        let lines = Vec::from_iter(items(&run.json()["clusters"][0]["holdups"]).iter().map(line));
        let is_there = |parts: &&[&str]| lines.iter().any(|line| parts.iter().all(|part| line.contains(part)));
        assert_eq!(run.status, i32::from(!lines.is_empty()));
        if lines.len() == expected.len() && expected.iter().all(is_there) { Ok(()) } else { Err(run.text()) }
    });
    println!("{}", project.aicr(&format!("status {flags}")).text());
}

fn with_login_variable(workload: &str) -> String {
    with_container_fields(workload, "envFrom: [{secretRef: {name: login}}]")
}

fn login(namespace: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login", "namespace": namespace}})
}

fn broken(workload: &str) -> String {
    workload.replace(":1\"", ":broken\"")
}

fn names_each_cause(target: Target, is_remote: bool) {
    let world = World::start(Setup { is_remote, ..Setup::of(target) });
    assert!(world.is_real(), "this test needs the controller's binaries");
    let (project, api) = (&world.project, &world.api);
    let flags = if is_remote { "lab --context test --controller-context hub" } else { "lab" };
    let describe = |base: &str, web: &str| {
        charts(&world, &[("base", base.into()), ("user", resource("Widget", "used", "size: 1")), ("web", web.into())])
    };
    let (base, web) = (operator("Widget"), deployment("web", "") + &agent("agent") + &settings("colour", "red"));

    world.describe("dra", &describe(&broken(&base), &with_login_variable(&deployment("web", ""))), &[]).ok();
    project.commit_all();
    expect(project, flags, &[&["no-bootstrap"], &["no-bootstrap", "/lab in"]]);
    world.push();
    let image = ["unready base Deployment/widget-operator in base", "ImagePullBackOff", "widget-operator:broken"];
    let secret = ["unready web Deployment/web in web", r#"secret "login" not found"#];
    let gate = if world.is_flux() {
        "lab-base' is not ready"
    } else {
        "its gate is waiting for Deployment/widget-operator in base to be ready"
    };
    expect(project, flags, &[&image, &secret, &["syncing user", "it waits for base", gate]]);
    project.aicr(&format!("status {flags} --wait --timeout 3")).refused("gave up").says("s] lab: unready");

    world.describe("dra", &describe(&base, &web), &[]).ok();
    project.commit_all();
    expect(project, flags, &[&["not-fetched", &project.git("rev-parse --short=12 HEAD^")]]);
    world.push();
    project.aicr(&format!("status {flags} --wait --timeout 280")).ok().says("has reached");
    eventually("the remark", || {
        let said = project.aicr(&format!("status {flags}")).text();
        if said.contains("DaemonSet/agent in web is ready except on nodes that are down: second") {
            Ok(())
        } else {
            Err(said)
        }
    });
    if is_remote {
        project.aicr("status lab --context hub --controller-context hub").exits(3).says("must name the cluster");
        project.aicr("status --context hub").refused("to check the cluster's pods too");
    }

    let by_hand = if world.is_flux() { "flux: {suspend: true}" } else { "argocd: {sync: manual}" };
    let mut components = describe(&base, &web);
    json_patch::merge(&mut components["web"], &parse(by_hand));
    world.deploy("dra", &components);
    expect(project, flags, &[]);
    api.patch(&settings_path("web", "colour"), &json!({"data": {"value": "green"}})).unwrap();
    expect(project, flags, &[&["drift web ConfigMap/colour in web"]]);
    describe(&base, &web.replace("red", "blue"));
    world.deploy("dra", &components);
    expect(project, flags, &[&[if world.is_flux() { "suspended web" } else { "manual-sync web" }]]);
    world.deploy("dra", &describe(&base, &web));
    expect(project, flags, &[]);

    world.pause_root(true);
    expect(project, flags, &[&["stale-bootstrap"]]);
    world.pause_root(false);

    let metadata = json!({"name": "theirs", "namespace": "default", "finalizers": ["example.com/keep"]});
    let theirs = api.apply(&json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": metadata}));
    world.deploy("dra", &json!({"web": components["web"].get("chart").map(|chart| json!({"chart": chart}))}));
    let blocked: [&[&str]; 2] = [
        &["removal-blocked base widgets.example.com theirs -n default"],
        &["removing base", "its gate is waiting for Job/"],
    ];
    expect(project, flags, if world.is_flux() { &blocked[..1] } else { &blocked });
    let path = api.path_of(&theirs).unwrap();
    api.patch(&path, &json!({"metadata": {"finalizers": null}})).unwrap();
    api.delete(&path).unwrap();
    expect(project, flags, &[]);
    assert!(!api.exists(&deployment_path("base", "widget-operator")));
}

fn sees_into_a_linked_chart(target: Target) {
    let world = World::start(Setup { charts: Delivery::Linked, ..Setup::with_real_charts(target) });
    assert!(world.is_real(), "this test needs the controller's binaries");
    world.deploy("dra", &json!({"gpu-operator": {"values": {"operator": {"version": "broken"}}}}));
    let mut expected: Vec<&[&str]> = vec![&["unready gpu-operator Deployment/gpu-operator", "ImagePullBackOff"]];
    if !world.is_flux() {
        expected.extend([&["-exclusive", "its gate is waiting"][..], &["-resources", "its gate is waiting"]]);
    }
    expect(&world.project, LAB, &expected);
    world.deploy("dra", &json!({"gpu-operator": {}}));
    expect(&world.project, LAB, &[]);
}

macro_rules! on_real_controller {
    ($module:ident, $target:expr) => {
        mod $module {
            pub mod real_controller {
                use super::super::*;

                #[test]
                #[ignore = "needs the real controller"]
                fn local() {
                    names_each_cause($target, false);
                }

                #[test]
                #[ignore = "needs the real controller"]
                fn remote() {
                    names_each_cause($target, true);
                }

                #[test]
                #[ignore = "needs the real controller"]
                fn linked() {
                    sees_into_a_linked_chart($target);
                }
            }
        }
    };
}
on_real_controller!(argocd, Target::ArgoCd);
on_real_controller!(flux, Target::Flux);

/// Applies a cluster's root and Applications, as Argo CD leaves them once it has synced HEAD.
fn mark_synced(api: &Api, project: &Project, cluster: &str, resources: &Value) {
    let commit = project.git("rev-parse HEAD");
    for (path, file) in project.tree(&format!("out/argocd/{cluster}")) {
        if !(path.starts_with("apps/") || path.starts_with("bootstrap/")) || path.contains("argocd-cm") {
            continue;
        }
        let mut object = parse(&file);
        if object["kind"] == "Application" {
            let compared = json!({"source": object["spec"]["source"], "destination": object["spec"]["destination"]});
            let sync = json!({"status": "Synced", "revision": commit, "comparedTo": compared});
            let own = if path == "apps/w.yaml" { resources } else { &json!([]) };
            object["status"] = json!({"sync": sync, "health": {"status": "Healthy"}, "resources": own});
        }
        api.apply(&object);
    }
}

fn hub(api: &Api) {
    api.apply_all(&argocd_crds());
    api.apply(&namespace("argocd"));
}

#[test]
#[ignore = "needs a cluster"]
fn follows_a_workload_down_to_its_pod() {
    let cluster = Kubernetes::start();
    let api = &cluster.api;
    let mut kubelet = Kubelet::new(api.clone(), cluster.folder().into(), Duration::ZERO, true);
    let _kubelet = Loop::start(move || kubelet.step());
    let mounts_claim = "volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]";
    let manifests = [
        broken(&deployment("image", "")),
        with_login_variable(&deployment("variable", "")),
        deployment("volume", &reads_secret("login")),
        deployment("storage", mounts_claim) + &claim("data", "absent") + &claim("unused", "absent"),
        agent("agent") + &broken(&agent("bad-agent")),
    ];
    let mut project = Project::of_manifests(&manifests.concat(), "");
    project.compile();
    project.commit_all();
    hub(api);
    let objects = Vec::from_iter(project.objects("argocd", "c").into_iter().map(|(_, object)| object));
    api.apply(&namespace("w"));
    api.apply_all(&objects);
    let entry = |object: &Value| {
        let (group, version) = text(&object["apiVersion"]).split_once('/').unwrap_or(("", "v1"));
        json!({"group": group, "version": version, "kind": object["kind"], "namespace": "w", "name": object["metadata"]["name"]})
    };
    mark_synced(api, &project, "c", &objects.iter().map(entry).collect());
    let proxy = Proxy::start(api, &mut project);

    let lasting: [&[&str]; 3] = [
        &["Deployment/image", "container main: ImagePullBackOff", "image:broken"],
        &["DaemonSet/bad-agent", "ImagePullBackOff"],
        &["Deployment/storage", "PersistentVolumeClaim/data is not bound", r#""absent" not found"#],
    ];
    let of_login: [&[&str]; 2] =
        [&["Deployment/variable", r#""login" not found"#], &["Deployment/volume", "FailedMount"]];
    expect(&project, "c", &[&lasting[..], &of_login].concat());
    api.apply(&login("w"));
    expect(&project, "", &lasting);
    project.aicr("status c").says("DaemonSet/agent in w is ready except on nodes that are down: second").says(", for ");
    assert!(proxy.take_requests().iter().all(|each| each.starts_with("GET ") && !each.contains("/secrets")));
    project.aicr("status").omits("after the last compile");
    project.append("recipes/objects.yaml", &deployment("never-compiled", ""));
    project.commit_all();
    project.aicr("status").says("after the last compile");
    project.git("reset --quiet --hard HEAD~");
    for part in ["/apis", "/applications", "/w/deployments", "/pods", "/events"] {
        proxy.fail(part, 403, usize::MAX);
        project.aicr("status c").exits(3).says("could not verify");
    }
}

#[test]
#[ignore = "needs a cluster"]
fn a_hub_is_read_with_as_many_requests_for_any_fleet() {
    let cluster = Kubernetes::bare();
    let api = &cluster.api;
    let mut project = Project::with("kind: Component\nname: w\nmanifests: [objects.yaml]\n");
    project.write("recipes/objects.yaml", CONFIG_MAP);
    let add = |project: &Project, name: &str, fields: &str| {
        let cluster = format!("{{kind: Cluster, name: {name}, kubernetes: '1.34', components: {{w: {{}}}}, {fields}}}");
        project.write(&format!("recipes/{name}.yaml"), &cluster);
    };
    let names = Vec::from_iter((0..12).map(|index| format!("c{index:02}")));
    for (index, name) in names.iter().enumerate() {
        add(&project, name, &format!("destination: {{name: {name}}}, criteria: {{ring: r{}}}", index / 2));
    }
    add(&project, "own", "");
    project.write("recipes/rings.yaml", "{kind: Criterion, name: ring, values: [r0, r1, r2, r3, r4, r5]}");
    project.compile();
    project.commit_all();
    with_origin(&project);
    project.replace("aicr.yaml", "ops.git", "origin.git");
    project.compile();
    project.commit_all();
    let proxy = Proxy::start(api, &mut project);
    project.aicr("status").refused("own  ").says("bootstrap missing").omits("managed elsewhere");
    hub(api);
    for name in &names[..11] {
        mark_synced(api, &project, name, &json!([]));
    }
    proxy.take_requests();
    project.aicr("status --match ring=r0").ok().says("c01").omits("c02");
    let requests = proxy.take_requests();
    assert!(
        requests.iter().any(|each| each.contains("/applications?") && each.contains("+in+%28c00%2Cc01%29")),
        "{requests:?}"
    );
    let for_two = requests.len();
    let states = |project: &Project| {
        let all = project.aicr("status --format json").json();
        items(&all["clusters"]).iter().map(|each| text(&each["state"]).to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(states(&project)[10..], ["reached", "no-bootstrap", "elsewhere"]);
    assert_eq!(proxy.take_requests().len(), for_two);

    // A commit holds up only the cluster that it changes, and a later one counts too.
    project.replace("recipes/c00.yaml", "w: {}", "w: {namespaceLabels: {a: b}}");
    project.compile();
    project.commit_all();
    assert_eq!(states(&project)[..2], ["not-fetched", "reached"]);
    mark_synced(api, &project, "c00", &json!([]));
    project.aicr("status c00 --from HEAD^").ok().says(&project.git("rev-parse --short=12 HEAD")).says("has replaced");
    project.git("push --quiet origin main");
    project.git("reset --quiet --hard HEAD^");
    project.git("update-ref refs/remotes/origin/main HEAD");
    project.aicr("status c00").ok();
    project.git("push --quiet --force origin main");
    project.aicr("status c00").refused("commit not fetched");

    let set =
        |name: &str, status: Value| api.patch(&format!("{APPLICATIONS}/{name}"), &json!({"status": status})).unwrap();
    set("c01-w", json!({"health": {"status": "Progressing"}}));
    set("c02-w", json!({"conditions": [{"type": "ComparisonError", "message": "no path"}]}));
    set("c03-w", json!({"sync": {"status": "OutOfSync"}}));
    api.patch(&format!("{APPLICATIONS}/c04"), &json!({"spec": {"source": {"targetRevision": "old"}}})).unwrap();
    api.delete(&format!("{APPLICATIONS}/c05-w")).unwrap();
    assert_eq!(states(&project)[1..6], ["unready", "failed", "syncing", "stale-bootstrap", "drift"]);
    project.aicr("status --match ring=none").refused("no cluster matches `--match`");
    project.aicr("status c99").refused("no output for the cluster `c99`");
}

#[test]
#[ignore = "needs a cluster"]
fn names_a_gate_an_old_sync_an_old_controller_and_a_stranded_resource() {
    let cluster = Kubernetes::bare();
    let api = &cluster.api;
    let mut project = Project::of_manifests(&(operator("Widget") + &resource("Widget", "one", "")), "");
    project.environment.insert("KUBECONFIG", cluster.kubeconfig.to_string_lossy().into());
    let commit = |project: &Project| {
        project.compile();
        project.commit_all();
        mark_synced(api, project, "c", &json!([]));
        project.git("rev-parse HEAD")
    };
    hub(api);
    let first = commit(&project);
    project.replace("recipes/objects.yaml", "operator:1", "operator:2");
    let second = commit(&project);
    let path = format!("{APPLICATIONS}/c-w-resources");
    let retrying = |revision: &str, message: &str| {
        let gate = json!({"kind": "ConfigMap", "namespace": "c-aicr-system", "name": "w-resources", "status": "SyncFailed", "message": message});
        let result =
            json!({"revision": revision, "source": api.get(&path).unwrap()["spec"]["source"], "resources": [gate]});
        let state = json!({"phase": "Running", "startedAt": "2020-01-01T00:00:00Z", "finishedAt": "2100-01-01T00:00:00Z", "operation": {}, "syncResult": result});
        api.patch(&path, &json!({"operation": {"sync": {}}, "status": {"operationState": state}})).unwrap();
    };
    let denied = "ValidatingAdmissionPolicy 'c-aicr-system.deployment' with binding 'c-aicr-system.deployment.w.widget-operator' denied request:";
    retrying(&second, &format!("{denied} waiting for Deployment/widget-operator in w to be ready"));
    expect(&project, "c", &[&["syncing w", "its gate is waiting for Deployment/widget-operator in w to be ready"]]);
    retrying(&first, "anything");
    expect(&project, "c", &[&["old-commit w", &first[..12]]]);
    retrying(&second, "anything");
    let limit_to = |resources: Value| {
        let state = json!({"operation": {"sync": {"resources": resources}}});
        api.patch(&path, &json!({"status": {"operationState": state}})).unwrap();
    };
    limit_to(json!([{"kind": "Widget", "name": "one"}]));
    expect(&project, "c", &[&["old-commit w", "a self-heal from before this commit"]]);
    limit_to(Value::Null);
    retrying(&second, &format!("{denied} failed to configure binding: no params found for policy binding"));
    let missing = ["syncing w", "waiting for Deployment/widget-operator in w to be created"];
    expect(&project, "c", &[&missing]);
    let deployed = |name: &str, namespace: &str| {
        let mut object = parse(&deployment(name, ""));
        object["metadata"]["namespace"] = namespace.into();
        object
    };
    api.apply_all(&[namespace("w"), deployed("widget-operator", "w")]);
    expect(&project, "c", &[&missing, &["failed w", "kubernetes#130887"]]);
    api.patch(&path, &json!({"operation": null, "status": {"operationState": null}})).unwrap();

    let mut controller = deployed("repo-server", "argocd");
    for (tag, expected) in
        [("v3.2.9", &[&["old-controller", "Argo CD 3.2.9", "3.3 or later"][..]][..]), ("v3.3.0", &[])]
    {
        controller["spec"]["template"]["spec"]["containers"][0]["image"] =
            format!("quay.io/argoproj/argocd:{tag}").into();
        api.apply(&controller);
        expect(&project, "c", expected);
    }

    project.components("");
    commit(&project);
    expect(&project, "c", &[]);
    let metadata = json!({"name": "theirs", "namespace": "w", "finalizers": ["example.com/drain"]});
    api.apply_all(&[
        open_crd("Widget"),
        json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": metadata}),
    ]);
    expect(&project, "c", &[&["stranded w widgets.example.com theirs"]]);
}

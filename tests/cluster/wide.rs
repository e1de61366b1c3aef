//! Public charts, each as a user's own component. `scripts/test --exhaustive` takes all of them, and CI a seeded sample.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use aicr::Target;
use serde_json::{Value, json};

use crate::harness::api::Api;
use crate::harness::kubernetes::Kubernetes;
use crate::harness::world::{Setup, World};
use crate::harness::{eventually, within};
use crate::support::{Project, Run, identity, items, parse, parse_all, sha256, test_data, text, to_yaml};

const SEED: &str = "3";
const SAMPLE: usize = 4;

fn archives(folders: &[&str]) -> Vec<(String, PathBuf)> {
    let mut found = Vec::new();
    for file in folders.iter().flat_map(|folder| std::fs::read_dir(test_data(folder)).unwrap()).flatten() {
        let file_name = file.file_name().to_string_lossy().into_owned();
        let is_version = |part: &&str| part.trim_start_matches('v').starts_with(|first: char| first.is_ascii_digit());
        let name = Vec::from_iter(file_name.split('-').take_while(|part| !is_version(part))).join("-");
        found.extend(file_name.ends_with(".tgz").then(|| (name, file.path())));
    }
    found.sort();
    found
}

/// The charts to test. `AICR_TEST_CHARTS` may name some, with spaces between them.
fn chosen() -> Vec<(String, PathBuf)> {
    let mut charts = archives(&["wide-charts", "more-charts"]);
    if let Ok(names) = std::env::var("AICR_TEST_CHARTS") {
        charts.retain(|(name, _)| names.split(' ').any(|each| each == name));
    } else if std::env::var_os("AICR_TEST_EXHAUSTIVE").is_none() {
        charts.sort_by_key(|(name, _)| sha256(format!("{SEED}{name}")));
        charts.truncate(SAMPLE);
    }
    assert!(!charts.is_empty());
    charts
}

/// The components for a chart and its prerequisites.
fn components_for(project: &Project, name: &str, archive: &Path) -> Value {
    let settings = parse(include_str!("wide-charts.yaml"))[name].take();
    let for_helm = parse(&std::fs::read_to_string(test_data("wide-charts/values.json")).unwrap())[name].take();
    let mut values = json!({});
    for layer in [&for_helm, &settings["pasted"]].into_iter().filter(|layer| layer.is_object()) {
        json_patch::merge(&mut values, layer);
    }
    std::fs::create_dir_all(project.root.join("recipes")).unwrap();
    std::fs::copy(archive, project.root.join(format!("recipes/{name}.tgz"))).unwrap();
    let mut components =
        json!({name: {"standalone": true, "chart": {"path": format!("{name}.tgz")}, "values": values}});
    let all = BTreeMap::from_iter(archives(&["charts", "wide-charts", "more-charts"]));
    for needed in items(&settings["needs"]).iter().map(text) {
        json_patch::merge(&mut components, &components_for(project, needed, &all[needed]));
    }
    if name == "cert-manager" {
        components[name]["values"] = json!({"crds": {"enabled": true}});
    }
    components
}

/// The cluster's objects, stage by stage.
fn in_order(project: &Project, target: &str) -> Vec<Value> {
    let mut objects = Vec::new();
    for stage in items(&project.yaml(&format!("out/{target}/c/inventory.yaml"))["stages"]) {
        let mut files = project.tree(&format!("out/{target}/c/{}", text(&stage["folder"])));
        files.remove("kustomization.yaml");
        objects.extend(files.values().flat_map(|file| parse_all(file)));
    }
    objects
}

/// The objects that Helm prints, and that are neither in the output nor accounted for by `aicr plan`.
fn unaccounted_for(project: &Project, name: &str, values: &Value, target: &str) -> Vec<String> {
    let output = in_order(project, target);
    project.write("../values.json", &values.to_string());
    let mut helm = project.command("helm");
    helm.args(["template", name, &format!("recipes/{name}.tgz"), "--namespace", name, "--include-crds"]);
    helm.args(["--kube-version", "1.34.0", "--values", "../values.json"]);
    let selector = |kind: &Value, name: &Value| format!("{}/{}", text(kind).rsplit('/').next().unwrap(), text(name));
    let mut known = BTreeSet::from_iter(output.iter().map(|each| selector(&each["kind"], &each["metadata"]["name"])));
    let plan = project.aicr("plan --format json").ok().json();
    known.extend(items(&plan["fates"]).iter().map(|fate| selector(&fate["object"]["kind"], &fate["object"]["name"])));
    let mut printed = parse_all(&Run::of(&mut helm).ok().stdout);
    printed.extend(printed.clone().iter().flat_map(|list| items(&list["items"])).cloned());
    printed.retain(|object| object["metadata"]["name"].is_string() && object["kind"] != "List");
    let all = printed.iter().map(|object| selector(&object["kind"], &object["metadata"]["name"]));
    all.filter(|object| !known.contains(object)).collect()
}

/// Argo CD compares the fields in Git with the live object. It knows the types of built-in kinds except CRDs, so it
/// takes an empty field for a missing one, and compares quantities by their value.
fn argocd_differences(path: &str, wanted: &Value, live: &Value, is_typed: bool, found: &mut Vec<String>) {
    let is_empty = ["null", "\"\"", "0", "false", "[]", "{}"].contains(&wanted.to_string().as_str());
    let is_quantity =
        ["cpu", "memory", "storage", "sizeLimit", "divisor", "pods"].iter().any(|end| path.ends_with(end));
    match (wanted, live) {
        _ if wanted == live || (is_typed && (is_quantity || (is_empty && live.is_null()))) => {}
        (Value::Null, Value::Object(fields)) if is_typed && fields.is_empty() => {}
        _ if is_empty && live.is_null() && [".metadata.labels", ".metadata.annotations"].contains(&path) => {}
        _ if [".status", ".stringData", ".metadata.creationTimestamp"].contains(&path) => {}
        (Value::Object(fields), Value::Object(_) | Value::Null) if !(fields.is_empty() && live.is_null()) => {
            for (key, field) in fields {
                argocd_differences(&format!("{path}.{key}"), field, &live[key], is_typed, found);
            }
        }
        (Value::Array(list), Value::Array(stored)) if list.len() == stored.len() => {
            for (index, item) in list.iter().enumerate() {
                argocd_differences(&format!("{path}.{index}"), item, &stored[index], is_typed, found);
            }
        }
        _ if wanted.as_f64().is_some_and(|number| Some(number) == live.as_f64()) => {}
        // The API server fills these in, and so does Argo CD before it compares.
        _ if is_typed && is_empty && wanted.is_string() && !path.ends_with("clusterIP") => {}
        _ => found.push(format!("{path}: {wanted} is stored as {live}")),
    }
}

/// Applies an object, and returns how the controller would still find it different.
fn differences_after_applying(api: &Api, target: &str, object: &Value) -> Vec<String> {
    let mut live = Value::Null;
    eventually(&identity(object), || match api.try_apply(object, "") {
        Ok(stored) => {
            live = stored;
            Ok(())
        }
        Err((404 | 429 | 503, reason)) => Err(reason),
        Err(failure) => panic!("{} was rejected: {failure:?}", identity(object)),
    });
    let mut found = Vec::new();
    if target == "argocd" {
        let version = text(&object["apiVersion"]);
        let is_built_in = !version.contains('.') || (version.contains(".k8s.io/") && api.has_no_crd_for(object));
        argocd_differences("", object, &live, is_built_in && !version.starts_with("apiextensions"), &mut found);
    } else {
        // Flux compares the live object with a dry run of the apply.
        let predicted = api.try_apply(object, "&dryRun=All").unwrap();
        let changes = json_patch::diff(&live, &predicted).0.into_iter().map(|change| change.path().to_string());
        found.extend(changes.filter(|path| {
            !["/status", "/metadata/managedFields", "/metadata/resourceVersion"]
                .iter()
                .any(|start| path.starts_with(start))
        }));
    }
    found.iter().map(|difference| format!("{target}: {}: {difference}", identity(object))).collect()
}

#[test]
#[ignore = "needs a cluster and the real charts"]
fn real_charts_are_whole_accepted_and_in_sync() {
    let mut faults = Vec::new();
    for (name, archive) in chosen() {
        let project = Project::with("").using_real_charts();
        let components = components_for(&project, &name, &archive);
        project.write(
            "recipes/main.yaml",
            &to_yaml(&json!({"kind": "Cluster", "name": "c", "kubernetes": "1.34", "components": components})),
        );
        let cluster = Kubernetes::bare();
        for target in ["argocd", "flux"] {
            project.aicr(&format!("compile --target {target}")).ok().omits("warning");
            let mut found = unaccounted_for(&project, &name, &components[&name]["values"], target);
            for object in in_order(&project, target) {
                found.extend(differences_after_applying(&cluster.api, target, &object));
            }
            faults.extend(found.iter().map(|fault| format!("{name}: {fault}")));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn the_comparison_finds_what_would_keep_argocd_syncing() {
    let differences = |wanted: Value, live: Value, is_typed| {
        let mut found = Vec::new();
        argocd_differences("", &wanted, &live, is_typed, &mut found);
        found.len()
    };
    assert_eq!(differences(json!({"ports": [{"nodePort": null}]}), json!({"ports": [{"nodePort": 30000}]}), true), 1);
    assert_eq!(differences(json!({"preserveUnknownFields": false}), json!({}), false), 1);
    assert_eq!(differences(json!({"properties": {}}), json!({}), false), 1);
    assert_eq!(differences(json!({"hostNetwork": false}), json!({"added": 1}), true), 0);
}

/// Listing so many Applications takes CPU time from the controller.
fn slowly(world: &World) -> Result<(), String> {
    std::thread::sleep(std::time::Duration::from_secs(3));
    world.synced()
}

/// Installs as many charts together as can share a cluster, removes them, and goes on with the rest.
fn real_controller_installs_and_removes_the_charts(target: Target) {
    const AT_ONCE: usize = 12;
    let mut pending = chosen();
    while !pending.is_empty() {
        // The controller is in another cluster, because its own charts are among these.
        let world = World::start(Setup {
            is_remote: true,
            is_node_down: false,
            starts_any_pod: true,
            resync_seconds: 60,
            ..Setup::with_real_charts(target)
        });
        assert!(world.is_real(), "this test needs the controller's binaries");
        let (mut components, mut taken) = (json!({}), Vec::new());
        pending.retain(|(name, archive)| {
            let mut more = components.clone();
            if taken.len() == AT_ONCE || taken.contains(name) {
                return true;
            }
            json_patch::merge(&mut more, &components_for(&world.project, name, archive));
            let run = world.describe("dra", &more, &[]);
            if run.status == 0 || taken.is_empty() {
                run.ok();
                taken.push(name.clone());
                components = more;
            }
            taken.last() != Some(name)
        });
        world.deploy("dra", &components);
        within(900, &format!("{taken:?} to be installed"), || slowly(&world));
        let hazards = world.describe("dra", &json!({}), &[]).hazards();
        world.describe("dra", &json!({}), &hazards).ok();
        world.push();
        within(900, &format!("{taken:?} to be removed"), || slowly(&world));
        let left =
            ["deployments", "statefulsets", "daemonsets"].map(|kind| world.api.list(&format!("/apis/apps/v1/{kind}")));
        assert_eq!(Vec::from_iter(left.iter().flatten().map(identity)), [""; 0]);
        eprintln!("{target}: installed and removed {taken:?}, accepting {hazards:?}");
    }
}

crate::on_both_targets!(real_controller_installs_and_removes_the_charts);

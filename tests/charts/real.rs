//! The real charts, and NVIDIA AICR's recipes.

use std::collections::BTreeMap;

use aicr::KubernetesVersion;
use serde_json::{Value, json};

use crate::support::stacks::{combinations, imported_training_recipe};
use crate::support::{
    Project, Run, SYNC_WAVE, group_kind, identity, items, parse, parse_all, repository_root, test_data, text, to_yaml,
    tree,
};

const CLUSTER: &str = "recipes/clusters/h100-eks.yaml";

/// What a chart needs as a user's own component: fields of the component, and APIs that the cluster provides.
fn decisions(chart: &str) -> (Value, &'static [&'static str]) {
    match chart {
        "kube-prometheus-stack" => (
            json!({"values": {"grafana": {"admin": {"existingSecret": "grafana"}}}, "allowSecrets": ["alertmanager-*"]}),
            &[],
        ),
        "nvidia-dra-driver-gpu" | "dra-driver-nvidia-gpu" => {
            (json!({"values": {"gpuResourcesEnabledOverride": true}}), &[])
        }
        "k8s-ephemeral-storage-metrics" => (json!({}), &["monitoring.coreos.com/v1/ServiceMonitor"]),
        _ => (json!({}), &[]),
    }
}

/// Takes off an object what the compiler says that it rewrites.
fn without_rewrites(mut object: Value) -> Value {
    let remove = |object: &mut Value, pointer: &str, key: &str| {
        object.pointer_mut(pointer).and_then(Value::as_object_mut).and_then(|all| all.shift_remove(key))
    };
    if let Some(name) = remove(&mut object, "/metadata/annotations", "aicr.dev/task") {
        object["metadata"]["name"] = name;
    }
    for pointer in ["/metadata", "/spec/template/metadata"] {
        let is_ours = |key: &str| {
            let helms = ["helm.sh/hook", "helm.sh/resource-policy"];
            let ours = ["argocd.argoproj.io/", "kustomize.toolkit.fluxcd.io/", "aicr.dev/"];
            helms.iter().chain(&ours).any(|start| key.starts_with(start))
        };
        if let Some(Value::Object(all)) = object.pointer_mut(&format!("{pointer}/annotations")) {
            all.retain(|key, _| !is_ours(key));
        }
        if object.pointer(&format!("{pointer}/annotations")).is_some_and(|all| all.is_null() || *all == json!({})) {
            remove(&mut object, pointer, "annotations");
        }
    }
    if object["kind"] == "Job" {
        remove(&mut object, "/spec", "ttlSecondsAfterFinished");
        for limit in ["activeDeadlineSeconds", "backoffLimit"] {
            remove(&mut object, "/spec", limit);
        }
        remove(&mut object, "/spec/template/spec", "activeDeadlineSeconds");
    }
    if object["kind"] == "Deployment" {
        remove(&mut object, "/spec", "progressDeadlineSeconds");
    }
    let webhooks = (0..items(&object["webhooks"]).len()).map(|index| format!("/webhooks/{index}/clientConfig"));
    for holder in webhooks.chain(["/spec/conversion/webhook/clientConfig".into()]) {
        remove(&mut object, &holder, "caBundle");
    }
    remove(&mut object, "/metadata", "namespace");
    if object["spec"]["preserveUnknownFields"] == false {
        remove(&mut object, "/spec", "preserveUnknownFields");
    }
    if object["aggregationRule"].is_object() {
        remove(&mut object, "", "rules");
    }
    without_nulls(&object)
}

fn without_nulls(value: &Value) -> Value {
    match value {
        Value::Array(all) => all.iter().map(without_nulls).collect(),
        Value::Object(fields) => {
            let set = fields.iter().filter(|(_, field)| !field.is_null());
            set.map(|(key, field)| (key.clone(), without_nulls(field))).collect()
        }
        other => other.clone(),
    }
}

#[test]
#[ignore = "needs helm and the real charts"]
fn every_object_of_every_chart_is_kept_or_accounted_for() {
    let index = parse(&std::fs::read_to_string(test_data("charts/index.yaml")).unwrap());
    let releases: Vec<_> = index["entries"].as_object().unwrap().values().flat_map(items).collect();
    assert!(releases.len() >= 26, "the index lists only {} charts", releases.len());
    for release in releases {
        let archive = test_data("charts").join(text(&release["urls"][0]));
        let project = Project::with("").using_real_charts();
        let (mut component, provides) = decisions(text(&release["name"]));
        component["chart"] = json!({"path": archive});
        // Every value that it documents is given as a user's, and must draw no alarm.
        let mut values = Some(parse(&project.run("helm", &format!("show values {}", archive.display()))))
            .filter(Value::is_object)
            .unwrap_or(json!({}));
        json_patch::merge(&mut values, component.get("values").unwrap_or(&json!({})));
        component["values"] = values;
        project.write("values.yaml", &component["values"].to_string());
        let cluster = json!({"kind": "Cluster", "name": "c", "kubernetes": "1.34", "provides": provides, "components": {"mine": component}});
        project.write("recipes/main.yaml", &to_yaml(&cluster));
        project.write("recipes/main.yaml", &project.read("recipes/main.yaml").replace(": 100.0\n", ": 100\n"));
        assert_eq!(warnings(&project.compile()), [""; 0]);
        let plan = project.aicr("plan c --format json").ok().json();
        let dropped: Vec<_> = items(&plan["fates"])
            .iter()
            .filter(|decision| {
                ["dropped", "cleanup", "generated"].contains(&text(&decision["outcome"])) && decision["reason"] != ""
            })
            .map(|decision| &decision["object"])
            .collect();
        let written: Vec<_> =
            project.objects("argocd", "c").into_iter().map(|(_, object)| without_rewrites(object)).collect();

        let version = KubernetesVersion::parse("1.34").unwrap();
        let built_in =
            aicr::built_in_apis(&version).map(|api| format!("{0},{0}/{1}", api.api_version, api.kind.kind()));
        let apis: Vec<_> = built_in.chain(provides.iter().map(ToString::to_string)).collect();
        let arguments = format!(
            "template mine {} -n mine --include-crds --kube-version 1.34.0 -f values.yaml -a {}",
            archive.display(),
            apis.join(",")
        );
        let printed = parse_all(&project.run("helm", &arguments));
        assert!(!printed.is_empty());
        for object in
            printed.iter().flat_map(|document| document["items"].as_array().cloned().unwrap_or(vec![document.clone()]))
        {
            let id = identity(&object);
            let is_dropped = dropped
                .iter()
                .any(|each| each["kind"] == group_kind(&object) && each["name"] == object["metadata"]["name"]);
            assert!(
                is_dropped || written.contains(&without_rewrites(object)),
                "{}: {id} is lost or altered",
                archive.display()
            );
        }
    }
}

/// The titles of the warnings that a run printed, but for one that is true wherever that old chart is used.
fn warnings(run: &Run) -> Vec<&str> {
    let titles = run.stderr.lines().filter_map(|line| line.strip_prefix("warning: "));
    titles.filter(|title| !title.starts_with("the vendor of cert-manager v1.17.2 supports")).collect()
}

#[test]
#[ignore = "needs helm, the real charts and NVIDIA AICR's recipes"]
fn upstreams_recipes_draw_no_false_alarm() {
    let data = test_data("upstream-aicr");
    let mut found = Vec::new();
    for (file, recipe) in tree(&data.join("resolved")) {
        let project = Project::with("").using_real_charts();
        project
            .aicr(&format!("import {0}/resolved/{file} --data {0}/data --name c --kubernetes 1.34", data.display()))
            .ok();
        let mut decisions =
            "components:\n  kube-prometheus-stack: {allowSecrets: [alertmanager-*, grafana]}\n".to_owned();
        for lacking in ["nvsentinel", "kgateway", "kgateway-crds", "dynamo-crds", "dynamo-platform"] {
            if recipe.contains(&format!("name: {lacking}\n")) {
                decisions += &format!("  {lacking}: {{enabled: false}}\n");
            }
        }
        project.append("recipes/c/cluster.yaml", &decisions);
        found.extend(warnings(&project.compile()).into_iter().map(str::to_owned));
    }
    // These two are true: that chart has both under `manager.config`.
    let unread = ["leaderElection", "metrics"];
    assert_eq!(found, unread.map(|key| format!("kubeflow-trainer 2.1.0 does not read the value `manager.{key}`")));
}

#[test]
#[ignore = "needs helm and the real charts"]
fn the_catalogs_contracts_are_what_the_charts_give() {
    let checked_in = tree(&repository_root().join("recipes/contracts"));
    let project = Project::with("").using_real_charts();
    for contract in checked_in.values().map(|text| parse(text)) {
        project.aicr(&format!("contract {} --version {}", text(&contract["chart"]), text(&contract["version"]))).ok();
    }
    let made = project.tree("recipes/contracts");
    assert!(!checked_in.is_empty());
    for (name, contract) in &checked_in {
        assert!(made.get(name) == Some(contract), "recipes/contracts/{name} is stale: run `aicr contract`");
    }
}

#[test]
#[ignore = "needs helm and the real charts"]
fn our_templates_give_the_charts_own_specs() {
    let pod =
        json!({"args": ["a"], "env": [{"name": "A", "value": "1"}], "imagePullSecrets": ["pull"], "version": "1.10"});
    let mut tuned = json!({
        "driver": {
            "rdma": {"enabled": true}, "secretEnv": "env", "repoConfig": {"configMapName": "repo"}, "certConfig": {"name": "cert"},
            "licensingConfig": {"secretName": "licence"}, "kernelModuleConfig": {"name": "modules"}, "virtualTopology": {"config": "topology"},
            "resources": {"limits": {"cpu": "1"}}, "livenessProbe": {"periodSeconds": 5}, "startupProbe": null,
        },
        "daemonsets": {"labels": {"a": "b"}, "annotations": {"c": "d"}, "tolerations": [{"key": "k", "operator": "Exists"}]},
        "gds": {"enabled": true}, "gdrcopy": {"enabled": true},
    });
    json_patch::merge(&mut tuned, &json!({"driver": pod, "gds": pod, "gdrcopy": pod}));
    let mut newer = tuned.clone();
    json_patch::merge(
        &mut newer,
        &json!({
            "driver": {"hostNetwork": true, "upgradePolicy": {"autoUpgrade": false, "drain": {"enable": true, "podSelector": "a=b"}, "gpuPodDeletion": {"force": true}}},
            "dcgm": pod, "dcgmExporter": {"hostPID": true, "enablePodLabels": true, "config": {"name": "metrics"}}, "hostPaths": {"kubeletRootDir": "/k"},
            "draDriver": {"featureGates": {"A": true}, "gpus": {"kubeletPlugin": {"env": pod["env"]}}, "computeDomains": {"enabled": false}},
        }),
    );
    json_patch::merge(
        &mut tuned,
        &json!({"driver": {"version": "580.105.08", "nvidiaDriverCRD": {"nodeSelector": {"a": "b"}}}}),
    );
    let cases = [
        ("v26.7.0", "dra", json!({})),
        ("v26.7.0", "dra", newer),
        ("v26.7.0", "device-plugin", json!({})),
        ("v25.10.1", "device-plugin", json!({})),
        ("v25.10.1", "device-plugin", tuned),
    ];
    let mut drivers = Vec::new();
    for (version, mode, values) in cases {
        let [linked, rendered] = ["linked", "rendered"].map(|charts| {
            let component = json!({"chart": {"version": version}, "values": values});
            let cluster = json!({"kind": "Cluster", "name": "c", "kubernetes": "1.34", "charts": charts, "criteria": {"gpuMode": mode}, "components": {"gpu-operator": component}});
            let project = Project::with(&to_yaml(&cluster)).using_real_charts();
            project.compile();
            json!(["NVIDIADriver", "GPUCluster"].map(|kind| project.find(kind, "").map(|(_, object)| json!([object["metadata"]["name"], object["spec"]]))))
        });
        assert!(
            linked == rendered,
            "{version} {mode}: {:#?}",
            [0, 1].map(|index| json_patch::diff(&rendered[index][1], &linked[index][1]))
        );
        assert!(linked[0][1].is_object(), "{version} {mode} has no NVIDIADriver");
        assert_eq!(linked[1].is_null(), mode != "dra");
        drivers.push(linked[0].clone());
    }
    assert_eq!(drivers[0], drivers[2], "both modes keep the same NVIDIADriver");
}

#[test]
#[ignore = "needs helm and the real charts"]
fn a_field_that_gpucluster_lacks_is_named_with_its_line() {
    let project = Project::starter_with_dra().using_real_charts();
    project.write("recipes/clusters/sample.yaml", "apiVersion: nvidia.com/v1alpha1\nkind: GPUCluster\nmetadata: {name: sample}\nspec:\n  draDriver: {}\n  hostPaths:\n    rootFS: /\n");
    project.append(CLUSTER, "components: {gpu-operator: {manifests: [sample.yaml]}}\n");
    project
        .aicr("compile --charts rendered")
        .refused("`spec.hostPaths.rootFS` is not a field")
        .says("recipes/clusters/sample.yaml:7");
}

#[test]
#[ignore = "needs helm and the real charts"]
fn real_upgrades_give_short_reports() {
    for (component, old, new) in [
        ("gpu-operator", "v25.10.1", "v26.7.0"),
        ("kubeflow-trainer", "2.1.0", "2.3.0"),
        ("network-operator", "25.1.0", "26.4.1"),
    ] {
        let project = Project::with("").using_real_charts();
        project.components(&format!("{component}: {{chart: {{version: {old}}}}}"));
        project.append("recipes/main.yaml", "provides: [nfd.k8s-sigs.io/v1alpha1]\n");
        project.compile();
        project.commit_all();
        project.replace("recipes/main.yaml", old, new);
        let report = project
            .aicr("diff --base HEAD --format markdown")
            .says(&format!("chart {component}: {old} -> {new}"))
            .says("image ")
            .omits("helm.sh/chart")
            .omits(" cut;");
        assert!(report.stdout.lines().count() < 300, "{}", report.stdout);
    }
}

#[test]
#[ignore = "needs helm and the real charts"]
fn the_charts_of_the_last_release_can_be_pinned_and_be_upgraded_in_place() {
    let pins = "{cert-manager: {chart: {version: v1.17.2}}, kai-scheduler: {chart: {version: v0.13.0}}, \
                aws-efa: {chart: {version: v0.5.3}}, skyhook-operator: {chart: {version: v0.14.0}}, \
                nvidia-dra-driver-gpu: {chart: {version: 25.12.0}}, gpu-operator: {charts: linked}}";
    let project = Project::with(&format!("kind: Cluster\nname: c\nkubernetes: 1.34\ncomponents: {pins}\n"));
    let project = project.using_real_charts();
    assert_eq!(warnings(&project.compile()), [""; 0]);
    let lock = project.read("aicr.lock");
    assert!(lock.contains("ghcr.io/nvidia/kai-scheduler") && lock.contains("nvidia/nvidia-dra-driver-gpu@25.12.0"));
    project.commit_all();
    project.replace("recipes/main.yaml", pins, &regex::Regex::new(r"chart: \{.*?\}").unwrap().replace_all(pins, ""));
    let review = project.aicr("diff --base HEAD").exits(1).says("dra-driver-nvidia-gpu 0.4.1");
    assert!(review.hazards().iter().all(|name| name.starts_with("crd/")), "{:?}", review.hazards());
    assert_eq!(warnings(&review), [""; 0]);
    for object in ["- Config/", "- Deployment/", "- DaemonSet/", "- Queue/"] {
        assert!(!review.stdout.contains(object), "{}", review.stdout);
    }
}

#[test]
#[ignore = "needs helm and the real charts"]
fn a_switch_of_charts_is_a_hazard_only_where_it_would_delete() {
    let cases = [
        ("argocd", "dra", "rendered", "linked", false),
        ("argocd", "dra", "linked", "rendered", false),
        ("argocd", "device-plugin", "rendered", "linked", true),
        ("argocd", "device-plugin", "linked", "rendered", false),
        ("flux", "dra", "rendered", "linked", true),
        ("flux", "dra", "linked", "rendered", true),
    ];
    for (target, mode, from, to, is_hazard) in cases {
        let project = Project::with(&format!(
            "kind: Cluster\nname: c\nkubernetes: 1.34\ncriteria: {{gpuMode: {mode}}}\ncomponents: [gpu-operator]\n"
        ))
        .using_real_charts();
        let compile = |charts: &str| project.aicr(&format!("compile --target {target} --charts {charts}"));
        compile(from).ok();
        let second = compile(to);
        assert_eq!(
            second.hazards().iter().any(|name| name.starts_with("charts-switch/")),
            is_hazard,
            "{target} {mode} {to}: {}",
            second.text()
        );
        if second.exits(i32::from(is_hazard)).status == 1 && to == "linked" {
            project.replace("recipes/main.yaml", "[gpu-operator]", "{gpu-operator: {retain: ['*']}}");
            compile(from).ok();
            project.replace("recipes/main.yaml", "retain: ['*']", "");
            compile(to).ok();
        }
    }
}

#[test]
#[ignore = "needs helm and the real charts"]
fn valid_combinations_compile_for_both_targets() {
    let project = combinations();
    for target in ["argocd", "flux"] {
        let run = project.aicr(&format!("compile --target {target} --charts rendered")).ok();
        let mut warnings = warnings(&run);
        // The clusters with `gpuMode: dra` run Kubernetes 1.36, which Volcano does not list as supported.
        warnings.retain(|warning| !(warning.contains("volcano") && warning.contains("1.36")));
        assert_eq!(warnings, [""; 0]);
    }
    let mut workloads = project.tree("out/argocd/_shared");
    workloads.retain(|path, file| !path.contains("customresourcedefinition_") && file.contains("tolerations:"));
    assert!(!workloads.is_empty());
    for (path, file) in workloads {
        let object = parse(&file);
        let tolerations = items(&object["spec"]["template"]["spec"]["tolerations"]);
        let tolerates_all = |each: &Value| each["operator"] == "Exists" && text(&each["key"]).is_empty();
        assert!(!tolerations.iter().any(tolerates_all), "{path} tolerates every taint");
    }
}

#[test]
#[ignore = "needs helm, flux and the real charts"]
fn flux_builds_every_stage_to_the_objects_that_argocd_gets() {
    let project = imported_training_recipe();
    project.write("recipes/text.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: text}\ndata: {a: '${X} $${Y}', 'on': 'no', b: '2024-01-02', c: '1e3', '80': '0644'}\n");
    project.append("recipes/c/cluster.yaml", "  text: {manifests: [../text.yaml]}\n");
    project.compile();
    project.aicr("compile --target flux").ok();
    let by_id = |objects: Vec<Value>| {
        objects.into_iter().map(|object| (identity(&object), without_rewrites(object))).collect::<BTreeMap<_, _>>()
    };
    let mut built = Vec::new();
    for (file, stage) in project
        .tree("out/flux/c/apps")
        .into_iter()
        .filter(|(file, _)| file.ends_with(".stage.yaml"))
        .map(|(file, text)| (file, parse(&text)))
    {
        let arguments = format!(
            "build kustomization {} --dry-run --path {} --kustomization-file out/flux/c/apps/{file}",
            text(&stage["metadata"]["name"]),
            text(&stage["spec"]["path"])
        );
        let objects = parse_all(&Run::of(project.command("flux").args(arguments.split(' '))).ok().stdout);
        built.extend(objects.into_iter().filter(|object| !text(&object["metadata"]["name"]).contains("aicr-")));
    }
    for object in &mut built {
        let labels = object["metadata"]["labels"].as_object_mut().unwrap();
        labels.retain(|key, _| !key.starts_with("kustomize.toolkit.fluxcd.io/"));
    }
    assert!(built.len() > 300, "only {} objects were built", built.len());
    let (built, expected) =
        (by_id(built), by_id(project.objects("argocd", "c").into_iter().map(|(_, object)| object).collect()));
    let in_only_one: Vec<_> = built
        .keys()
        .chain(expected.keys())
        .filter(|id| built.contains_key(*id) != expected.contains_key(*id))
        .collect();
    assert!(in_only_one.is_empty(), "{in_only_one:?}");
    for (id, object) in &expected {
        let changes = json_patch::diff(&without_empty_fields(object), &without_empty_fields(&built[id]));
        assert!(changes.is_empty(), "{id}: {changes}");
    }
}

/// Kustomize drops nulls and empty maps, which mean nothing to the API server.
fn without_empty_fields(value: &Value) -> Value {
    match value {
        Value::Array(all) => all.iter().map(without_empty_fields).collect(),
        Value::Object(fields) => {
            let cleaned = fields.iter().map(|(key, field)| (key.clone(), without_empty_fields(field)));
            cleaned.filter(|(_, field)| !field.is_null() && *field != json!({})).collect()
        }
        other => other.clone(),
    }
}

#[test]
#[ignore = "needs NVIDIA AICR's recipes"]
fn imported_values_equal_upstreams() {
    let data = test_data("upstream-aicr");
    let project = Project::with("");
    let recipes = tree(&data.join("resolved"));
    assert_eq!(recipes.len(), 6);
    for name in recipes.keys().map(|file| file.trim_end_matches(".yaml")) {
        project.aicr(&format!("import {0}/resolved/{name}.yaml --data {0}/data --name {name}", data.display())).ok();
        let expected = tree(&data.join("expected").join(name));
        assert_eq!(expected.len(), items(&parse(&recipes[&format!("{name}.yaml")])["componentRefs"]).len());
        for (file, values) in expected {
            let ours = parse(
                &project.aicr(&format!("values {name} {} --show-secrets", file.trim_end_matches(".yaml"))).ok().stdout,
            );
            assert_eq!(ours, Some(parse(&values)).filter(Value::is_object).unwrap_or(json!({})), "{name} {file}");
        }
    }
}

#[test]
#[ignore = "needs helm, the real charts and NVIDIA AICR's recipes"]
fn the_imported_runtime_is_an_ordinary_object_in_a_later_wave() {
    let project = imported_training_recipe();
    project.compile();
    let runtime = project.object("ClusterTrainingRuntime", "torch-distributed");
    assert_eq!(
        runtime["metadata"]["annotations"],
        json!({SYNC_WAVE: "10", "argocd.argoproj.io/sync-options": "PruneLast=true"})
    );
    assert!(project.wave("c", "kubeflow-trainer") < project.wave("c", "kubeflow-trainer-resources"));
    assert!(project.find("Skyhook", "").is_some() && project.find("ConfigMap", "dcgm-exporter").is_some());
}

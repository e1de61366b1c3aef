//! Layers, values, and files as people really save them.

use serde_json::{Value, json};

use crate::support::{CONFIG_MAP, Project, parse};

const BASE: &str =
    "kind: Component\nname: w\nmanifests: [objects.yaml]\nvalues: {a: {b: 1, c: 1}, list: [1, 2], from: component}\n";

fn project(more: &str) -> Project {
    let project = Project::with(&format!("{BASE}---\n{more}"));
    project.write("recipes/objects.yaml", CONFIG_MAP);
    project
}

fn values(project: &Project, arguments: &str) -> Value {
    parse(&project.aicr(&format!("values c {arguments}")).ok().stdout)
}

const CLUSTER: &str = "kind: Cluster\nname: c\nkubernetes: 1.30\ncriteria: {service: eks, os: ubuntu}\n";

#[test]
fn layers_apply_in_order_with_maps_merging_and_lists_replacing() {
    let project = project(&format!(
        "kind: Overlay\nmatch: {{service: eks, os: ubuntu}}\ncomponents: {{w: {{values: {{from: specific, d: specific}}}}}}\n---\n\
         kind: Overlay\nmatch: {{service: eks}}\ncomponents: {{w: {{values: {{from: general, d: general, e: general}}}}}}\n---\n\
         kind: Overlay\nmatch: {{service: gke}}\ncomponents: {{w: {{values: {{unmatched: true}}}}}}\n---\n\
         kind: Recipe\nname: r\ncomponents: {{w: {{values: {{e: recipe, f: recipe, list: [3]}}}}}}\n---\n\
         {CLUSTER}recipe: r\ncomponents: {{w: {{values: {{from: cluster, a: {{c: null}}}}}}}}\n"
    ));
    let expected = json!({"a": {"b": 1, "c": null}, "list": [3], "from": "cluster", "d": "specific", "e": "general", "f": "recipe"});
    assert_eq!(values(&project, "w"), expected);
    assert_eq!(values(&project, "w --explain"), expected);
    assert_eq!(values(&project, "w --set w:from=flag")["from"], "flag");
    insta::assert_snapshot!(project.aicr("values c w --explain --set w:a.b=2").stdout);
}

#[test]
fn set_types_values_as_helm_does() {
    let project = project(&format!("{CLUSTER}components: [w]"));
    let set = |text: &str| values(&project, &format!("w --set 'w:x={text}'"))["x"].take();
    for text in ["580.10", "007", "yes", "1e3", "a=b:c", ""] {
        assert_eq!(set(text), text);
    }
    assert_eq!(
        [set("5"), set("TRUE"), set("null"), set("{a,1}")],
        [json!(5), json!(true), json!(null), json!(["a", 1])]
    );
    assert_eq!(values(&project, r"w --set 'w:n.a\.b/c=1'")["n"], json!({"a.b/c": 1}));
    project.aicr("values c w --set w.x=1").exits(2).says("COMPONENT:KEY");
    project.aicr("compile --set ww:x=1").refused("did you mean `w`");
}

#[test]
fn unquoted_versions_keep_their_digits() {
    let project = project(&format!(
        "{CLUSTER}components: {{w: {{values: {{image: {{tag: 1.10}}, driver: {{version: 580.10}}, ratio: 0.50, mode: 0644}}}}}}"
    ));
    let run = project.aicr("values c w").ok().says("`0.50` is read as the number 0.5").omits("`0644`");
    let values = parse(&run.stdout);
    assert_eq!(
        json!([values["image"]["tag"], values["driver"]["version"], values["ratio"], values["mode"]]),
        json!(["1.10", "580.10", 0.5, 420])
    );
    assert_eq!(project.aicr("list --format json").json()["clusters"][0]["kubernetes"], "1.30");
}

#[test]
fn files_as_people_save_them_compile_like_clean_ones() {
    let clean = Project::starter();
    clean.compile();
    let path = "recipes/clusters/h100-eks.yaml";
    let variants: [fn(&str) -> String; 6] = [
        |text| format!("\u{feff}{text}"),
        |text| text.replace('\n', "\r\n"),
        |text| format!("---\n# nothing\n---\n{text}\n...\n---\n"),
        |text| text.replace('"', "").replace('\n', "  \n").trim_end().to_owned(),
        |text| text.replace("kind: Cluster", "kind: 'Cluster' # ours\ncomponents:\nprovides:"),
        |text| text.replace("criteria:\n  service: eks", "x-site: &site {service: eks}\ncriteria:\n  <<: *site"),
    ];
    for (index, variant) in variants.iter().enumerate() {
        let project = Project::starter();
        let text = variant(&project.read(path));
        project.remove(path);
        project.write("overlays/deep/Some Cluster.YML", &text);
        project.write("recipes/notes.yaml", "just: values\n");
        project.write("recipes/.#swap.yaml", "[");
        project.write("aicr.yaml", &variants[index % 2](&project.read("aicr.yaml")));
        project.compile();
        assert!(project.tree("out") == clean.tree("out"), "variant {index}");
    }
}

#[test]
fn scheduling_is_set_once_and_reaches_each_chart() {
    let project = Project::starter();
    project.append(
        "recipes/clusters/h100-eks.yaml",
        "scheduling:\n  system: {nodeSelector: {pool: system}, tolerations: [{key: system, value: true}]}\n  gpu: {nodeSelector: {pool: gpu}, tolerations: [{key: gpu, operator: Exists}]}\n",
    );
    let values = parse(&project.aicr("values h100-eks gpu-operator").ok().stdout);
    assert_eq!(values["operator"]["nodeSelector"], json!({"pool": "system"}));
    assert_eq!(values["operator"]["tolerations"], json!([{"key": "system", "value": "true"}]));
    project.compile();
    let objects = project.objects("argocd", "h100-eks");
    let spec = |kind: &str| objects.iter().find(|(_, object)| object["kind"] == kind).unwrap().1["spec"].to_string();
    assert!(
        spec("NVIDIADriver").contains(r#""tolerations":[{"key":"gpu","operator":"Exists"},{"key":"nvidia.com/gpu","#)
    );
    assert!(spec("ClusterTrainingRuntime").contains(r#""nodeSelector":{"pool":"gpu"}"#));
    assert_eq!(project.yaml("out/argocd/h100-eks/inventory.yaml")["guard"]["nodeSelector"], json!({"pool": "system"}));
}

#[test]
fn a_project_replaces_a_catalog_entry_by_name() {
    let project = Project::with(
        "kind: Component\nname: gpu-operator\nmanifests: []\nvalues: {ours: true}\n---\nkind: Cluster\nname: c\nkubernetes: 1.34\ncomponents: [gpu-operator]\n",
    );
    assert_eq!(values(&project, "gpu-operator"), json!({"ours": true}));
}

#[test]
fn a_higher_layer_settles_overlays_that_disagree() {
    let overlay = |criterion: &str, value: u8| {
        format!("kind: Overlay\nmatch: {{{criterion}}}\ncomponents: {{w: {{values: {{x: {value}}}}}}}\n---\n")
    };
    let both = overlay("service: eks", 1) + &overlay("os: ubuntu", 2);
    insta::assert_snapshot!(project(&format!("{both}{CLUSTER}")).aicr("values c w").exits(1).stderr);
    assert_eq!(values(&project(&format!("{both}{CLUSTER}components: {{w: {{values: {{x: 3}}}}}}")), "w")["x"], 3);
}

#[test]
fn mirrors_replace_whole_path_segments() {
    let project = Project::starter();
    project.append(
        "aicr.yaml",
        "mirrors:\n  https://helm.ngc.nvidia.com: oci://registry.internal/charts\n  oci://ghcr.io/kube: oci://wrong\n",
    );
    project.compile();
    let source = |stage: &str| {
        project.yaml(&format!("out/argocd/h100-eks/apps/{stage}.yaml"))["spec"]["sources"][0]["repoURL"].take()
    };
    assert_eq!(
        [source("gpu-operator"), source("kubeflow-trainer")],
        ["registry.internal/charts/nvidia", "ghcr.io/kubeflow/charts"]
    );
}

#[test]
fn a_changed_catalog_needs_an_explicit_update() {
    let project = Project::starter();
    project.compile();
    let pinned = project.yaml("aicr.lock")["catalog"]["Overlay/eks"].take();
    project.replace("aicr.lock", pinned.as_str().unwrap(), "earlier");
    project.aicr("compile").refused("Overlay/eks").says("--update-lock");
    project.aicr("compile --update-lock").ok();
    project.aicr("compile --check").ok();
    assert!(project.yaml("aicr.lock")["helm"].is_null());
}

#[test]
fn files_of_a_newer_format_are_refused() {
    for (path, format) in [("aicr.lock", 1), ("out/argocd/h100-eks/inventory.yaml", 3)] {
        let project = Project::starter();
        project.compile();
        project.replace(path, &format!("format: {format}"), "format: 9\nnovel: true");
        project.aicr("compile").refused("has format 9").says("upgrade aicr");
    }
}

//! Where a chart, a patch or Kustomize would make something else of an input than was meant.

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use serde_json::{Value, json};

use crate::support::{CONFIG_MAP, Project, deployment, job, parse, parse_all};

const TEMPLATE: &str =
    "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: settings\n  labels: {{ toJson .Values.podLabels }}\ndata:
  a: \"{{ .Values.replicaCount }} {{ .Values.image.tag }} {{ .Values.undeclared }} {{ index .Values \"with-dash\" }}\"
  b: \"{{ if .Values.metrics.enabled }}{{ .Values.metrics.settings }}{{ end }} {{ .Values.quoted }}\"
  c: '{{ .Values.global.registry }} {{ if .Values.global.rbac }}on{{ end }} {{ printf \"%t\" .Values.printed }}'\n";
const DEFAULTS: &str = "{replicaCount: 1, image: {tag: a}, podLabels: {first: a}, quoted: true, metrics: {enabled: false, settings: {level: 1, debug: false}}, \
                        global: {registry: a, rbac: true}, printed: true}";

fn chart(values: &str) -> Project {
    let project = Project::of_chart(TEMPLATE, &format!("values: {{{values}}}"));
    project.write("recipes/w/values.yaml", DEFAULTS);
    project.chart(
        "w/charts/inner",
        &CONFIG_MAP.replace("settings", "inner").replace("{a: b}", "{a: '{{ .Values.colour }}'}"),
    );
    project.replace("recipes/w/charts/inner/Chart.yaml", "w/charts/", "");
    project.write("recipes/w/charts/inner/values.yaml", "colour: red\n");
    project
}

#[test]
#[ignore = "needs helm"]
fn a_value_that_the_chart_cannot_read_is_reported_with_the_nearest_key() {
    for (values, meant) in [
        ("replicaCuont: 2", "replicaCount"),
        ("replicas: 2", "replicaCount"),
        ("Image: {tag: b}", "image"),
        ("image: {tga: b}", "image.tag"),
        ("image.tag: b", "image.tag"),
        ("tag: b", "image.tag"),
        ("w: {image: {tag: b} }", "image"),
        ("values: {replicaCount: 2}", "replicaCount"),
        ("metrics: {settings: {Level: 2} }", "metrics.settings.level"),
        ("metrics: {enable: true}", "metrics.enabled"),
        ("metrics: {settings: {debu: true} }", "metrics.settings.debug"),
        ("global: {registery: b}", "global.registry"),
        ("undeclred: a", "undeclared"),
        ("inner: {color: blue}", "inner.colour"),
    ] {
        chart(values).compile().says(&format!("did you mean `{meant}`?")).says("recipes/main.yaml:4");
    }
    for values in
        ["metrics: {enabled: 'false'}", "metrics: {enabled: flase}", "global: {rbac: 'no'}", "printed: 'false'"]
    {
        chart(values).aicr("compile").refused("is a string, which w 1.0.0 does not treat as false");
    }
}

#[test]
#[ignore = "needs helm"]
fn right_values_draw_no_alarm() {
    let values = "undeclared: a, with-dash: a, podLabels: {firsts: b, first.name: c}, quoted: 'false', \
                  metrics: {settings: {anything: 1}}, global: {a: b, tag: c}, inner: {enabled: true}, replicaCounts: 3";
    let project = chart(values);
    project.write(
        "recipes/own.yaml",
        &CONFIG_MAP.replace("settings", "own").replace("{a: b}", "{a: '{{values.replicaCounts}}'}"),
    );
    project.replace("recipes/main.yaml", "values:", "manifests: [own.yaml], values:");
    project.compile().omits("warning");
}

#[test]
#[ignore = "needs helm"]
fn a_lookup_or_an_upgrade_is_named_only_where_it_changes_the_output() {
    let with_data = |data: &str| CONFIG_MAP.replace("{a: b}", &format!("\n  a: \"{data}\""));
    let found = r#"(lookup "v1" "Service" "a" "b")"#;
    let on_upgrade = |object: String| format!("{{{{ if .Release.IsUpgrade }}}}\n{object}{{{{ end }}}}");
    for (template, warning) in [
        (
            with_data(&format!("{{{{ with {found} }}}}{{{{ .data.a }}}}{{{{ end }}}}")),
            "Helm may set `data.a` of ConfigMap/settings in w to another value, because the chart calls `lookup`",
        ),
        (
            with_data(&format!("{{{{ dig \"data\" \"my-key\" \"unset\" {found} }}}}")),
            "calls `lookup`, which finds nothing",
        ),
        (format!("{{{{ if not {found} }}}}\n{CONFIG_MAP}{{{{ end }}}}"), "Helm may not render ConfigMap/settings in w"),
        (with_data("{{ .Release.IsInstall }}"), "renders differently on an upgrade"),
        (on_upgrade(CONFIG_MAP.into()), "ConfigMap/settings in w is missing"),
    ] {
        Project::of_chart(&template, "").compile().says(warning);
    }
    for (template, fields) in [
        (with_data(&format!("{{{{ if .Values.find }}}}{{{{ {found} }}}}{{{{ end }}}} a DNS lookup (quick)")), ""),
        (with_data(&format!("{{{{ $unused := {found} }}}}{{{{ or .Release.IsInstall .Release.IsUpgrade }}}}")), ""),
        (with_data("{{ .Release.IsInstall }}"), "patches: [{target: ConfigMap, merge: {data: {a: chosen}}}]"),
        (format!("{{{{ if not {} }}}}\n{CONFIG_MAP}{{{{ end }}}}", found.replace("Service", "ConfigMap")), ""),
        (with_data(&format!("{{{{ empty {} }}}}", found.replace("v1", "absent.io/v1"))), ""),
        (job("probe", "test", "hostname: 'a{{ .Release.IsInstall }}'"), ""),
        (on_upgrade(job("migrate", "pre-upgrade", "")), ""),
        (on_upgrade(job("migrate", "pre-upgrade", "")), "hooks: {Job/migrate: drop}"),
    ] {
        Project::of_chart(&template, fields).compile().omits("warning");
    }
}

#[test]
#[ignore = "needs kubectl"]
fn a_strategic_patch_gives_what_kubectl_gives() {
    let pod = "volumes: [{name: v, emptyDir: {} }], tolerations: [{key: a, operator: Exists}]";
    let containers = "{name: one, image: a, env: [{name: A, value: a}, {name: B, value: b}], ports: [{containerPort: 80}]}, {name: two, image: a}, {name: main,";
    let original = deployment("app", pod)
        .replace("{name: main,", containers)
        .replace("{name: app}", "{name: app, finalizers: [a.io/a, a.io/b]}");
    let in_pod = |fields: &str| format!("spec: {{template: {{spec: {{{fields}}}}}}}");
    for patch in [
        in_pod("containers: [{name: two, resources: {limits: {memory: 1Gi}}}]"),
        in_pod("containers: [{name: new, image: b}, {name: main, image: b}, {name: one, image: b}]"),
        in_pod(
            "containers: [{name: one, env: [{name: B, value: null}, {name: C, value: c}], ports: [{containerPort: 81}]}]",
        ),
        in_pod("containers: [{name: two, $patch: delete}]"),
        in_pod("containers: [{$patch: replace}, {name: only, image: b}]"),
        in_pod(
            "$setElementOrder/containers: [{name: main}, {name: two}, {name: one}], containers: [{name: one, image: b}]",
        ),
        in_pod(
            "volumes: [{name: v, $retainKeys: [name, configMap], configMap: {name: a}}], tolerations: [{key: b, operator: Exists}]",
        ),
        "metadata: {finalizers: [a.io/c], labels: {a: b}}".into(),
        "metadata: {$deleteFromPrimitiveList/finalizers: [a.io/a]}".into(),
    ] {
        let project =
            Project::of_manifests(&original, &format!("patches: [{{target: Deployment, strategic: {{{patch}}}}}]"));
        project.write("../patch.json", &parse(&format!("{{{patch}}}")).to_string());
        let theirs =
            parse(&project.run("kubectl", "patch --local -f recipes/objects.yaml --patch-file ../patch.json -o yaml"));
        project.compile();
        let ours = project.object("Deployment", "app");
        let compared =
            |object: &Value| json!([object["spec"], object["metadata"]["finalizers"], object["metadata"]["labels"]]);
        assert_eq!(compared(&ours), compared(&theirs), "{patch}");
    }
}

#[test]
#[ignore = "needs kustomize"]
fn kustomize_reads_any_text_back_from_the_output() {
    let texts = prop::collection::vec("[ \t\na#:-]{0,6}", 400);
    let texts = texts.new_tree(&mut proptest::test_runner::TestRunner::deterministic()).unwrap().current();
    let map = |(index, text): (usize, &String)| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": format!("m{index:03}")}, "data": {"a": text}});
    let project = Project::of_manifests(
        &texts.iter().enumerate().map(|each| format!("---\n{}\n", map(each))).collect::<String>(),
        "",
    );
    project.aicr("compile --target flux").ok();
    let built = parse_all(&(project.run("kustomize", "build out/flux/c/manifests/w/operator") + "\n"));
    assert_eq!(built.iter().map(|object| object["data"]["a"].as_str().unwrap()).collect::<Vec<_>>(), texts);
}

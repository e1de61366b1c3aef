//! What any layer can say about a fleet: selectors, inherited fields, files by convention, labels and pruning.

use serde_json::{Value, json};

use crate::support::{Project, crd, deployment, manifest, parse_all};

/// Three clusters whose component `w` prints its values.
fn fleet(documents: &str) -> Project {
    let clusters = [("a", "ring: canary, region: east"), ("b", "ring: staging"), ("c", "ring: prod, region: west")];
    let clusters =
        clusters.map(|(name, criteria)| format!("{{kind: Cluster, name: {name}, criteria: {{{criteria}}}}}\n"));
    let project = Project::with(&clusters.join("---\n"));
    project
        .append("aicr.yaml", "kubernetes: '1.34'\ncomponents: {w: {manifests: [recipes/w.yaml], values: {x: none}}}\n");
    project.write("recipes/w.yaml", &manifest("v1", "ConfigMap", "a", "", "data: {x: '{{values.x}}'}"));
    let criteria = "{kind: Criterion, name: ring, values: [canary, staging, prod]}\n---\n{kind: Overlay, match: {region: {exists: false}}}";
    project.write("overlays/all.yaml", &format!("{criteria}\n---\n{documents}\n"));
    project
}

#[track_caller]
fn printed(project: &Project, pointer: &str) -> [Value; 3] {
    project.compile().omits("warning");
    ["a", "b", "c"].map(|cluster| {
        let objects = project.objects("argocd", cluster);
        let (_, config_map) = objects.iter().find(|(_, object)| object["kind"] == "ConfigMap").unwrap();
        config_map.pointer(pointer).unwrap().clone()
    })
}

#[test]
fn an_overlay_matches_by_a_list_by_exclusion_and_by_presence() {
    for (conditions, expected) in [
        ("ring: [canary, staging]", ["set", "set", "none"]),
        ("region: {not: east}", ["none", "set", "set"]),
        ("region: {not: [east], exists: true}", ["none", "none", "set"]),
        ("region: {exists: true}, ring: {not: prod}", ["set", "none", "none"]),
    ] {
        let project =
            fleet(&format!("{{kind: Overlay, match: {{{conditions}}}, components: {{w: {{values: {{x: set}}}}}}}}"));
        assert_eq!(printed(&project, "/data/x"), expected, "{conditions}");
    }
    fleet("{kind: Overlay, match: {ring: []}}").aicr("compile").refused("`ring` has nothing to match");
    fleet("{kind: Overlay, match: {ring: {not: prd}}}").aicr("compile").refused("did you mean `prod`?");
    fleet("{kind: Overlay, match: {regoin: {exists: true}}}").aicr("compile").refused("did you mean `region`?");
}

#[test]
fn a_cluster_inherits_its_version_and_its_apis() {
    let project =
        fleet("{kind: Overlay, match: {ring: canary}, kubernetes: '1.35', provides: [example.com/v1/Widget]}");
    project.replace("recipes/w.yaml", "values.x", "cluster.kubernetes");
    assert_eq!(printed(&project, "/data/x"), ["1.35", "1.34", "1.34"]);

    project.append(
        "recipes/w.yaml",
        &(manifest("example.com/v1", "Widget", "a", "", "") + &manifest("example.com/v1", "Gadget", "a", "", "")),
    );
    project.append("aicr.yaml", "provides: [example.com/v1/Gadget]\n");
    project.aicr("compile --cluster a").ok();
    project.aicr("compile --cluster b").refused("nothing provides example.com/v1/Widget");

    project.append("overlays/all.yaml", "---\n{kind: Overlay, match: {region: east}, kubernetes: '1.33'}\n");
    project.aicr("compile").refused("disagree on `kubernetes` for `a`");
    Project::with("{kind: Cluster, name: c}").aicr("compile").refused("the field `kubernetes` is missing");
}

#[test]
fn files_of_values_and_of_variables_are_found_by_convention() {
    let files = "varsFiles: ['vars/{{cluster.name}}.json'], components: {w: {valuesFiles: [{path: 'values/{{cluster.criteria.ring}}.yaml', optional: true}]}}";
    let project = fleet(&format!("{{kind: Overlay, {files}}}"));
    for name in ["a", "b", "c"] {
        project.write(
            &format!("overlays/vars/{name}.json"),
            &json!({"domain": format!("{name}.example.com")}).to_string(),
        );
    }
    project.write("overlays/values/canary.yaml", "x: '{{vars.domain}}'\ncomponents: [not, ours]\n");
    assert_eq!(printed(&project, "/data/x"), ["a.example.com", "none", "none"]);
    project.aicr("values a w --explain").says("vars.domain from overlays/vars/a.json:1");

    project.write("overlays/values/prod.yaml", "x: '{{vars.domain}}'\n");
    assert_eq!(
        printed(&project, "/data/x"),
        ["a.example.com", "none", "c.example.com"],
        "a new file is not in the cache"
    );
    project.remove("overlays/vars/b.json");
    project.aicr("compile").refused("overlays/vars/b.json");
}

#[test]
fn clusters_that_differ_only_in_their_variables_file_get_their_own_output() {
    let project = Project::of_manifests(&manifest("v1", "ConfigMap", "a", "", "data: {x: '{{vars.x}}'}"), "");
    project.append(
        "recipes/main.yaml",
        &format!("---\n{}", project.read("recipes/main.yaml").replace("name: c", "name: d")),
    );
    project.append("aicr.yaml", "varsFiles: ['{{cluster.name}}.yaml']\n");
    project.write("c.yaml", "x: one");
    project.write("d.yaml", "x: two");
    project.compile();
    assert!(project.objects("argocd", "d").iter().any(|(_, object)| object["data"]["x"] == "two"));
}

#[test]
fn a_namespace_can_use_a_variable() {
    let project = fleet("{kind: Overlay, components: {w: {namespace: 'web-{{cluster.criteria.ring}}'}}}");
    assert_eq!(printed(&project, "/metadata/namespace"), ["web-canary", "web-staging", "web-prod"]);
    project.replace("overlays/all.yaml", "web-", "Web_");
    project.aicr("compile").refused("`Web_canary` is not a valid name");
}

/// A project with an operator, one of its resources, and a component that follows it.
fn with_operator(settings: &str) -> Project {
    let project = Project::of_manifests(
        &(crd("Widget", "") + &deployment("operator", "") + &manifest("example.com/v1", "Widget", "a", "", "")),
        "",
    );
    project
        .append("recipes/main.yaml", "---\n{kind: Chart, name: w, kinds: {example.com/Widget: {finalizer: true}}}\n");
    project.replace("recipes/main.yaml", "manifests:", "files:");
    project.append("aicr.yaml", settings);
    project
}

fn remove_the_operator(project: &Project) {
    project.commit_all();
    project.write("recipes/other.yaml", &deployment("other", ""));
    project.components("other: {files: [other.yaml]}");
}

#[test]
fn labels_are_on_every_object_and_in_no_selector() {
    for target in ["argocd", "flux"] {
        let project = with_operator(&format!("target: {target}\nlabels: {{team: platform, app: ours}}\n"));
        for step in ["install", "removal"] {
            project.compile();
            let files = project.tree(&format!("out/{target}/c")).into_iter().filter(|(path, _)| {
                path.ends_with(".yaml") && !path.contains("argocd-cm") && !path.contains("left-behind")
            });
            let objects = Vec::from_iter(
                files.flat_map(|(_, text)| parse_all(&text)).filter(|each| each["metadata"].is_object()),
            );
            assert!(objects.len() > 6);
            for object in objects {
                assert_eq!(object["metadata"]["labels"]["team"], "platform", "{step}: {object}");
                assert!(!object["spec"]["selector"].to_string().contains("team"));
            }
            remove_the_operator(&project);
        }
    }
    let project = Project::starter();
    project.append("aicr.yaml", "labels: {team: platform}\n");
    project.aicr("compile").refused("its chart is linked");
}

#[test]
fn without_pruning_a_removal_waits_for_a_person() {
    let project = with_operator("argocd: {prune: false}\n");
    let automated =
        |name: &str| project.yaml(&format!("out/argocd/c/apps/{name}.yaml"))["spec"]["syncPolicy"]["automated"].take();
    project.compile();
    assert_eq!((&automated("w")["prune"], &automated("w")["selfHeal"]), (&json!(false), &json!(true)));
    assert_eq!(automated("aicr-system")["prune"], true);

    remove_the_operator(&project);
    project.aicr("diff").says("w deletes nothing until pruned by hand");
    project.compile();
    for name in ["w", "w-resources", "w-removal"] {
        assert_eq!(automated(name), Value::Null, "{name}");
    }
    assert_eq!(
        project.yaml("out/argocd/c/apps/w.yaml")["metadata"]["finalizers"],
        Value::Null,
        "--tidy must not delete"
    );
    project.aicr("compile --target flux").says("`argocd.prune` has no effect");
}

//! Each hazard, and its safe twin.

use crate::support::{CONFIG_MAP, Project, crd, deployment, resource};

const CLUSTER: &str = "recipes/clusters/h100-eks.yaml";

fn committed(project: Project, target: &str) -> Project {
    project.append("aicr.yaml", &format!("target: {target}\n"));
    settle(&project);
    project
}

/// Compiles and commits a change that must be free of hazards.
#[track_caller]
fn settle(project: &Project) {
    project.compile();
    project.commit_all();
}

/// Asserts that `compile` and `diff` agree on one hazard, that nothing is written, and that accepting it works.
#[track_caller]
fn assert_hazard(project: &Project, kind: &str) {
    let refusal = project.aicr("compile").exits(1);
    let names = refusal.hazards();
    assert!(names.len() == 1 && names[0].starts_with(&format!("{kind}/")), "{}", refusal.text());
    assert_eq!(project.git("diff --name-only --diff-filter=AM -- out"), "");
    project.aicr("diff --base HEAD").refused(&names[0]);
    let settings = project.read("aicr.yaml");
    project.append("aicr.yaml", &format!("accept: [{}]\n", names[0]));
    project.aicr("diff --base HEAD").ok().says(&format!("accepted {}", names[0]));
    project.write("aicr.yaml", &settings);
}

fn changed(before: &str, from: &str, to: &str) -> Project {
    let project = committed(Project::of_manifests(before, ""), "argocd");
    project.replace("recipes/objects.yaml", from, to);
    project
}

/// A CRD, its operator and one resource.
fn with_operator(target: &str) -> Project {
    let manifests = crd("Widget", "") + &deployment("operator", "") + &resource("Widget", "one", "");
    committed(Project::of_manifests(&manifests, ""), target)
}

#[test]
fn an_immutable_field() {
    let set = deployment("db", "").replace("Deployment", "StatefulSet")
        + "  volumeClaimTemplates: [{metadata: {name: data}, spec: {resources: {requests: {storage: 1Gi}}}}]\n";
    let binding = "apiVersion: rbac.authorization.k8s.io/v1\nkind: RoleBinding\nmetadata: {name: b}\nroleRef: {kind: Role, name: reader}\nsubjects: [{kind: User, name: one}]\n";
    assert_hazard(&changed(&deployment("app", ""), "app: app", "app: other"), "immutable");
    assert_hazard(&changed(&set, "1Gi", "2Gi"), "immutable");
    assert_hazard(&changed(binding, "reader", "writer"), "immutable");
    settle(&changed(&deployment("app", ""), "app:1", "app:2"));
    settle(&changed(&set, "db:1", "db:2"));
    settle(&changed(binding, "name: one", "name: two"));
    settle(&changed(binding, "{kind: Role", "{apiGroup: rbac.authorization.k8s.io, kind: Role"));
    let claim = "apiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {name: data}\nspec: {resources: {requests: {storage: 1Gi}}}\n";
    assert_hazard(&changed(claim, "1Gi", "1G"), "immutable");
    settle(&changed(claim, "1Gi", "2000Mi"));
}

#[test]
fn a_crd_that_loses_something() {
    let before = crd("Widget", "size: {type: integer, maximum: 5}, mode: {type: string, enum: [a, b]}");
    let harmful = [
        ("name: v1", "name: v2"),
        ("scope: Cluster", "scope: Namespaced"),
        ("size: {type: integer, maximum: 5},", ""),
        ("[a, b]", "[a]"),
        ("maximum: 5", "maximum: 4"),
        ("type: integer", "type: string"),
        ("maximum: 5", "maximum: 5, x-kubernetes-validations: [{rule: self > 1}]"),
        ("type: string", "type: string, format: hostname"),
        ("properties: { size", "required: [size]\n              properties: { size"),
    ];
    harmful.into_iter().for_each(|(from, to)| assert_hazard(&changed(&before, from, to), "crd"));
    let added = "  versions:\n    - {name: v2, served: true, storage: false}\n";
    for (from, to) in [
        ("[a, b]", "[a, b, c]"),
        ("maximum: 5", "maximum: 6"),
        ("size:", "more: {type: string}, size:"),
        ("  versions:\n", added),
    ] {
        settle(&changed(&before, from, to));
    }
}

#[test]
fn an_object_that_moves_unless_it_was_retained_first() {
    for target in ["argocd", "flux"] {
        let project = committed(Project::of_manifests(CONFIG_MAP, ""), target);
        let renamed = "renamed: {namespace: w, manifests: [objects.yaml]}";
        project.components(renamed);
        assert_hazard(&project, "move");
        project.define("manifests: [objects.yaml], retain: [ConfigMap/settings]");
        settle(&project);
        project.components(renamed);
        settle(&project);
    }
}

#[test]
fn two_steps_are_two_commits() {
    let project = committed(Project::of_manifests(CONFIG_MAP, ""), "argocd");
    project.define("manifests: [objects.yaml], retain: ['*']");
    project.compile();
    project.components("renamed: {namespace: w, manifests: [objects.yaml]}");
    project.aicr("compile").refused("accept: [move/");
}

#[test]
fn a_downgrade_and_only_that_transition_is_accepted() {
    let project = committed(Project::starter(), "argocd");
    let original = project.read(CLUSTER);
    let back = format!("{original}components: {{kubeflow-trainer: {{chart: {{version: 2.1.0}}}}}}\n");
    project.write(CLUSTER, &back);
    assert_hazard(&project, "downgrade");
    let name = project.aicr("compile").hazards().remove(0);
    project.write("overlays/site.yaml", &format!("kind: Overlay\naccept: [{name}]\n"));
    settle(&project);
    project.write(CLUSTER, &original);
    settle(&project);

    project
        .write("recipes/contract.yaml", "kind: Contract\nchart: kubeflow-trainer\nversion: 2.0.0\nworkloads: true\n");
    project.write(CLUSTER, &back.replace("2.1.0}", "2.0.0}, manifests: []"));
    project.aicr("compile").refused("accept: [downgrade/").omits(&name);
}

#[test]
fn a_removed_cluster_but_not_an_added_or_skipped_one() {
    let project = committed(Project::starter(), "argocd");
    project.write("recipes/second.yaml", "kind: Cluster\nname: second\nkubernetes: 1.34\n");
    settle(&project);
    project.remove("recipes/second.yaml");
    project.aicr("compile --cluster h100-eks").ok();
    assert_hazard(&project, "removed-cluster");
    project.append("aicr.yaml", &format!("accept: [{}]\n", project.aicr("compile").hazards()[0]));
    project.compile();
    assert!(!project.exists("out/argocd/second"));
}

#[test]
fn a_changed_destination() {
    let project = committed(Project::starter(), "argocd");
    project.append(CLUSTER, "description: the same place\n");
    settle(&project);
    project.append(CLUSTER, "destination: {name: elsewhere}\n");
    assert_hazard(&project, "destination");
}

#[test]
fn a_switch_of_target_but_not_a_second_one() {
    let project = committed(Project::starter(), "argocd");
    project.replace("aicr.yaml", "target: argocd", "target: flux");
    project.aicr("compile --check").refused("is stale").omits("hazard");
    project.remove("out/argocd");
    assert_hazard(&project, "target-switch");
}

#[test]
fn a_removal_under_flux_takes_two_commits_and_under_argocd_one() {
    let argocd = with_operator("argocd");
    argocd.components("");
    argocd
        .aicr("diff --base HEAD")
        .ok()
        .says("w is removed once users have no Widget left")
        .says("leaves Git and stays on the cluster");
    settle(&argocd);

    let flux = with_operator("flux");
    flux.components("");
    assert_hazard(&flux, "removal");
    flux.define("manifests: [objects.yaml], resources: false");
    settle(&flux);
    flux.components("");
    settle(&flux);
}

#[test]
fn an_exclusive_kind_that_would_come_before_its_rival_goes() {
    for target in ["argocd", "flux"] {
        let project = committed(Project::starter(), target);
        let dra = project.read(CLUSTER);
        let plugin = dra.replace("gpuMode: dra", "gpuMode: device-plugin");
        project.write(CLUSTER, &plugin);
        assert_hazard(&project, "exclusive-switch");
        for step in [format!("{dra}components: {{gpu-operator: {{omit: [GPUCluster]}}}}\n"), plugin, dra.clone()] {
            project.write(CLUSTER, &step);
            settle(&project);
        }
    }
}

#[test]
fn a_linked_release_that_flux_would_reinstall() {
    let [flux, argocd] = ["flux", "argocd"].map(|target| committed(Project::starter(), target));
    [&flux, &argocd]
        .iter()
        .for_each(|project| project.append(CLUSTER, "components: {kubeflow-trainer: {release: other}}\n"));
    assert_hazard(&flux, "reinstall");
    settle(&argocd);
}

#[test]
fn an_operator_is_renamed_once_all_of_it_is_retained() {
    for (target, guard) in [("argocd", "w-guard.yaml"), ("flux", "w-guard.stage.yaml")] {
        let project = with_operator(target);
        let renamed = "renamed: {namespace: w, manifests: [objects.yaml]}";
        project.components(renamed);
        project.aicr("compile").refused("retain: [\"*\"]");
        project.define("manifests: [objects.yaml], retain: ['*']");
        settle(&project);
        let emptied = project.read(&format!("out/{target}/c/apps/{guard}"));
        assert!(
            !emptied.contains("pre-delete") && !project.tree("out").values().any(|text| text.contains("aicr-keep"))
        );
        project.components(renamed);
        settle(&project);
        assert!(!project.exists("out/argocd/c/apps/w-removal.yaml"));
    }
}

#[test]
fn an_operator_that_leaves_a_component_that_stays() {
    for target in ["argocd", "flux"] {
        let project = with_operator(target);
        project.define("manifests: [objects.yaml], omit: [Deployment]");
        project.aicr("compile").refused("w stops looking after Widget");

        project.append("recipes/objects.yaml", &deployment("helper", ""));
        project.define("manifests: [objects.yaml], omit: [Deployment/operator, Widget]");
        assert_hazard(&project, "removal");
        for omitted in ["Widget", "Deployment/operator, Widget"] {
            project.define(&format!("manifests: [objects.yaml], omit: [{omitted}]"));
            settle(&project);
        }
    }
}

#[test]
fn a_retained_exclusive_kind_blocks_its_rival() {
    let project = committed(Project::starter(), "argocd");
    project.append(CLUSTER, "components: {gpu-operator: {retain: [GPUCluster]}}\n");
    settle(&project);
    project.replace(CLUSTER, "gpuMode: dra", "gpuMode: device-plugin");
    project.replace(CLUSTER, "retain: [GPUCluster]", "");
    assert_hazard(&project, "exclusive-switch");
    project.aicr("compile").refused("stop retaining the GPUCluster");
}

#[test]
fn a_component_or_a_controller_in_another_namespace() {
    for target in ["argocd", "flux"] {
        let project = committed(Project::of_manifests(CONFIG_MAP, ""), target);
        project.define("manifests: [objects.yaml], namespace: elsewhere");
        assert_hazard(&project, "reinstall");
        project.define("manifests: [objects.yaml], namespace: w");
        settle(&project);
        project.append("aicr.yaml", &format!("{target}: {{namespace: gitops}}\n"));
        assert_hazard(&project, "destination");
    }
}

#[test]
fn a_new_output_folder_hides_no_hazard() {
    let project = changed(&deployment("app", ""), "app: app", "app: other");
    project.append("aicr.yaml", "out: deploy\n");
    assert_hazard(&project, "immutable");
    project.write("recipes/objects.yaml", &deployment("app", ""));
    project.aicr("diff --base HEAD").ok().says("bootstrap/ changes").omits("new cluster");
}

//! Hazards from commit to commit: the refusal, accepting it, and the safe steps that it names.
//! When each one applies is tested in `src/review/hazards`.

use crate::support::{CONFIG_MAP, Project, crd, deployment, resource};

const CLUSTER: &str = "recipes/clusters/h100-eks.yaml";

fn committed(project: Project, target: &str) -> Project {
    project.append("aicr.yaml", &format!("target: {target}\n"));
    compile_and_commit(&project);
    project
}

/// Compiles and commits a change that must be free of hazards.
#[track_caller]
fn compile_and_commit(project: &Project) {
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
fn an_immutable_field_and_a_narrowed_crd() {
    assert_hazard(&changed(&deployment("app", ""), "app: app", "app: other"), "immutable");
    compile_and_commit(&changed(&deployment("app", ""), "app:1", "app:2"));
    let widgets = crd("Widget", "size: {type: integer, maximum: 5}");
    assert_hazard(&changed(&widgets, "size:", "length:"), "crd");
    changed(&widgets, "maximum: 5", "maximum: 4").aicr("diff").ok().says("gets maximum 4").says("aicr diff --live");
}

#[test]
fn an_object_that_moves_unless_it_was_retained_first() {
    for target in ["argocd", "flux"] {
        let project = committed(Project::of_manifests(CONFIG_MAP, ""), target);
        let renamed = "renamed: {namespace: w, manifests: [objects.yaml]}";
        project.components(renamed);
        assert_hazard(&project, "move");
        project.define("manifests: [objects.yaml], retain: [ConfigMap/settings]");
        compile_and_commit(&project);
        project.components(renamed);
        compile_and_commit(&project);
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
    let [crds, name] = &project.aicr("compile").refused("is downgraded").hazards()[..] else { panic!() };
    project.write("overlays/site.yaml", &format!("kind: Overlay\naccept: [{crds}, {name}]\n"));
    compile_and_commit(&project);
    project.write(CLUSTER, &original);
    let upgrade = project
        .aicr("compile")
        .refused("trainjobs.trainer.kubeflow.org: v1alpha1.spec.podTemplateOverrides is removed");
    project.append("aicr.yaml", &format!("accept: [{}]\n", upgrade.hazards()[0]));
    compile_and_commit(&project);

    project
        .write("recipes/contract.yaml", "kind: Contract\nchart: kubeflow-trainer\nversion: 2.0.0\nworkloads: true\n");
    project.write(CLUSTER, &back.replace("2.1.0}", "2.0.0}, manifests: {replace: []}"));
    project.aicr("compile").refused("accept: [downgrade/").omits(&format!("[{name}]"));
}

#[test]
fn a_removed_cluster_but_not_an_added_or_skipped_one() {
    let project = committed(Project::starter(), "argocd");
    project.write("recipes/second.yaml", "kind: Cluster\nname: second\nkubernetes: 1.34\n");
    compile_and_commit(&project);
    project.remove("recipes/second.yaml");
    project.aicr("compile --cluster h100-eks").ok();
    assert_hazard(&project, "removed-cluster");
    project.append("aicr.yaml", &format!("accept: [{}]\n", project.aicr("compile").hazards()[0]));
    project.compile();
    assert!(!project.exists("out/argocd/second"));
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
fn a_removal_takes_one_commit() {
    for target in ["argocd", "flux"] {
        let project = with_operator(target);
        project.components("");
        project
            .aicr("diff --base HEAD")
            .ok()
            .says("w is removed once users have deleted every Widget")
            .says("leaves Git and stays on the cluster");
        compile_and_commit(&project);
    }
}

#[test]
fn an_exclusive_kind_that_would_come_before_the_other_goes() {
    for target in ["argocd", "flux"] {
        let project = committed(Project::starter_with_dra(), target);
        let dra = project.read(CLUSTER);
        let plugin = dra.replace("gpuMode: dra", "gpuMode: device-plugin");
        project.write(CLUSTER, &plugin);
        let unsupported = project.aicr("compile").refused("NVIDIA supports").hazards().remove(0);
        assert!(unsupported.starts_with("unsupported-switch/"));
        project.write("overlays/accept.yaml", &format!("kind: Overlay\naccept: [{unsupported}]\n"));
        if target == "argocd" {
            assert_hazard(&project, "exclusive-switch");
        } else {
            project.aicr("diff --base HEAD").ok().says("the GPUCluster is deleted and finalized");
        }
        for step in [format!("{dra}components: {{gpu-operator: {{omit: [GPUCluster]}}}}\n"), plugin] {
            project.write(CLUSTER, &step);
            compile_and_commit(&project);
        }
    }
}

#[test]
fn an_operator_is_renamed_once_all_of_it_is_retained() {
    for target in ["argocd", "flux"] {
        let project = with_operator(target);
        let renamed = "renamed: {namespace: w, manifests: [objects.yaml]}";
        project.components(renamed);
        project.aicr("compile").refused("retain: [\"*\"]");
        project.define("manifests: [objects.yaml], retain: ['*']");
        compile_and_commit(&project);
        assert!(!project.tree("out").values().any(|text| text.contains("aicr.dev/keeps")));
        project.components(renamed);
        compile_and_commit(&project);
        assert!(!project.tree("out").values().any(|text| text.contains("aicr-remove")));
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

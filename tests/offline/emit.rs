//! What the two emitters write.

use serde_json::json;

use crate::support::{CONFIG_MAP, Project, crd, deployment, job, resource};

fn stack() -> Project {
    let claim = "---\napiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {name: data}\nspec: {}\n";
    let manifests = crd("Widget", "")
        + &deployment("operator", "")
        + &job("prepare", "pre-install", "")
        + claim
        + &resource("Widget", "one", "");
    Project::of_manifests(&manifests, "")
}

#[test]
fn a_small_stack_for_each_target() {
    for target in ["argocd", "flux"] {
        let project = stack();
        project.aicr(&format!("compile --target {target}")).ok();
        // The health checks follow the catalog, and have a test of their own.
        let files = project
            .tree(&format!("out/{target}/c"))
            .into_iter()
            .filter(|(path, _)| !path.contains("argocd-cm") && path != "inventory.yaml");
        insta::assert_snapshot!(target, files.map(|(path, text)| format!("=== {path}\n{text}")).collect::<String>());
    }
}

#[test]
fn readiness_facts_become_text_in_lua_and_in_cel() {
    let project = stack();
    project.write("recipes/facts.yaml", "kind: Chart\nname: w\nkinds:\n  example.com/Widget: {ready: {field: state, equals: [\"a\\\" or true --\\n\"]}}\n");
    project.compile();
    let checks = project.yaml("out/argocd/c/bootstrap/argocd-cm/patch.yaml")["data"].take();
    assert!(
        checks["resource.customizations.health.example.com_Widget"]
            .as_str()
            .unwrap()
            .contains(r#"status["state"] == "a\034 or true --\010""#)
    );
    assert!(checks["resource.customizations.health.nvidia.com_GPUCluster"].is_string());
    project.aicr("compile --target flux").ok();
    let check = project.yaml("out/flux/c/apps/w-resources.stage.yaml")["spec"]["healthCheckExprs"][0]["current"].take();
    assert_eq!(check, r#"(has(status.state) && status.state in ["a\" or true --\n"])"#);
}

#[test]
fn a_remote_cluster_never_falls_back_to_the_controllers_own() {
    let project = stack();
    project.append("recipes/main.yaml", "destination: {name: edge}\n");
    project.compile();
    assert_eq!(
        project.yaml("out/argocd/c/apps/w.yaml")["spec"]["destination"],
        json!({"name": "edge", "namespace": "w"})
    );
    assert_eq!(
        project.yaml("out/argocd/c/bootstrap/root.yaml")["spec"]["destination"]["server"],
        "https://kubernetes.default.svc"
    );
    project.aicr("compile --target flux").refused("needs `kubeconfigSecret`");
    project.replace("recipes/main.yaml", "{name: edge}", "{kubeconfigSecret: edge}");
    project.aicr("compile --target flux").ok();
    assert_eq!(project.yaml("out/flux/c/apps/w.stage.yaml")["spec"]["kubeConfig"]["secretRef"]["name"], "edge");
    project.aicr("compile").refused("needs `server` or `name`");
}

#[test]
fn flux_can_use_an_existing_source_and_a_receiver() {
    let project = stack();
    project.append("aicr.yaml", "target: flux\nflux: {source: flux-system, receiver: {type: github, secret: hook}}\n");
    project.compile();
    assert_eq!(
        project.yaml("out/flux/c/bootstrap/kustomization.yaml")["resources"],
        json!(["receiver.yaml", "root.yaml"])
    );
    let expected = json!({"type": "github", "secretRef": {"name": "hook"}, "resources": [{"kind": "GitRepository", "name": "flux-system"}]});
    assert_eq!(project.yaml("out/flux/c/bootstrap/receiver.yaml")["spec"], expected);
}

#[test]
fn projects_narrow_only_when_tidied() {
    let project = stack();
    project.append(
        "recipes/objects.yaml",
        &format!("---\n{}", CONFIG_MAP.replace("settings}", "settings, namespace: extra}")),
    );
    project.compile();
    let destinations =
        || project.yaml("out/argocd/c/apps/w.project.yaml")["spec"]["destinations"].as_array().unwrap().len();
    project.replace("recipes/objects.yaml", ", namespace: extra", "");
    project.aicr("compile --tidy").ok();
    assert_eq!(destinations(), 2, "not in the commit that prunes");
    project.aicr("compile --check").ok();
    project.aicr("compile --tidy").ok();
    assert_eq!(destinations(), 1);

    project.components("");
    project.aicr("compile --tidy").ok();
    assert!(project.wave("c", "w-removal") < 0);
    project.aicr("compile --check").ok();
    project.aicr("compile --tidy").ok();
    assert!(!project.exists("out/argocd/c/apps/w-removal.yaml") && !project.exists("out/argocd/c/apps/w.project.yaml"));
}

#[test]
fn a_stage_above_argocds_limit_is_refused() {
    let map = |index: usize| {
        format!("---\napiVersion: v1\nkind: ConfigMap\nmetadata: {{name: m{index}}}\ndata:\n  a: {{{{values.text}}}}\n")
    };
    let project = Project::of_manifests(
        &(0..11).map(map).collect::<String>(),
        &format!("values: {{text: {}}}", "x".repeat(950_000)),
    );
    project.aicr("compile").refused("above Argo CD's limit of 10,000,000");
    project.aicr("compile --target flux").ok();
}

#[test]
fn names_that_would_collide_or_overflow_are_refused() {
    let cluster = |name: &str, component: &str| {
        format!(
            "---\nkind: Cluster\nname: {name}\nkubernetes: 1.34\ncomponents: {{{component}: {{manifests: [objects.yaml]}}}}\n"
        )
    };
    for (recipes, reason) in [
        (cluster("a", "b-c") + &cluster("a-b", "c"), "would both create the Application a-b-c"),
        (cluster(&"a".repeat(60), "long"), "longer than the 63"),
    ] {
        let project = Project::with(&recipes);
        project.write("recipes/objects.yaml", CONFIG_MAP);
        project.aicr("compile").refused(reason);
    }
}

#[test]
fn a_guard_that_is_no_longer_needed_is_emptied_and_then_tidied() {
    let project = stack();
    project.compile();
    project.define("manifests: [objects.yaml], retain: ['*']");
    project.aicr("compile --tidy").ok();
    let guard = project.yaml("out/argocd/c/apps/w-guard.yaml");
    assert_eq!(guard["spec"]["syncPolicy"]["automated"]["allowEmpty"], true);
    project.aicr("compile --check").ok();
    project.aicr("compile --tidy").ok();
    assert!(!project.exists("out/argocd/c/apps/w-guard.yaml"));
}

#[test]
fn two_clusters_cannot_deploy_one_component_to_one_destination() {
    let project = stack();
    project.append("recipes/main.yaml", "destination: {name: edge}\n");
    project.write("recipes/copy.yaml", &project.read("recipes/main.yaml").replace("name: c\n", "name: d\n"));
    project.aicr("compile").refused("`c` and `d` both deploy `w` to one destination");
    project.replace("recipes/copy.yaml", "edge", "other");
    project.compile();
}

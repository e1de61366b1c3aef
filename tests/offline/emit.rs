//! What the two emitters write.

use serde_json::json;

use crate::support::{CONFIG_MAP, Project, crd, deployment, job, manifest, parse_all, resource, text};

fn stack() -> Project {
    let claim = "---\napiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {name: data}\n\
                 spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi} } }\n";
    let manifests = crd("Widget", "")
        + &deployment("operator", "")
        + &job("prepare", "pre-install,pre-upgrade", "")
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
        let all: String = files.map(|(path, text)| format!("=== {path}\n{text}")).collect();
        insta::assert_snapshot!(target, all);
    }
}

#[test]
fn readiness_facts_stay_text_in_lua_in_cel_and_in_a_gate() {
    let project = stack();
    project.write("recipes/plain.yaml", CONFIG_MAP);
    project.components("w: {manifests: [objects.yaml]}, after: {manifests: [plain.yaml], dependsOn: [w]}");
    project.write("recipes/facts.yaml", "kind: Chart\nname: w\nkinds:\n  example.com/Widget: {ready: {field: state, equals: [\"a\\\" or true --\\n\"]}}\n");
    project.compile();
    let checks = project.yaml("out/argocd/c/bootstrap/argocd-cm/patch.yaml")["data"].take();
    assert!(
        checks["resource.customizations.health.example.com_Widget"]
            .as_str()
            .unwrap()
            .contains(r#"tostring(status["state"]) == "a\034 or true --\010""#)
    );
    assert!(checks["resource.customizations.health.nvidia.com_GPUCluster"].is_string());
    let rule = |prefix: &str| format!(r#"(string({prefix}status[?'state'].orValue('')) in ["a\" or true --\n"])"#);
    assert!(project.read("out/argocd/c/applications/aicr-system/aicr-order.yaml").contains(&rule("params.")));
    project.aicr("compile --target flux").ok();
    let checks = project.yaml("out/flux/c/apps/w-ready.stage.yaml")["spec"]["healthCheckExprs"].take();
    assert!(text(&checks[1]["current"]).ends_with(&rule("")), "{checks}");
}

#[test]
fn a_helm_release_does_not_wait_for_its_own_resources() {
    let project = Project::starter();
    project.aicr("compile --target flux").ok();
    let file = "helmrelease_helm.toolkit.fluxcd.io_flux-system_h100-eks-gpu-operator.yaml";
    let release = project.yaml(&format!("out/flux/h100-eks/manifests/gpu-operator/operator/{file}"));
    // It is not ready without the NVIDIADriver, which follows the release.
    let passes = serde_json::json!({"apiVersion": "nvidia.com/v1", "kind": "ClusterPolicy", "current": "true"});
    assert!(release["spec"]["healthCheckExprs"].as_array().unwrap().contains(&passes));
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
    assert_eq!(destinations(), 3, "not in the commit that prunes");
    project.aicr("compile --check").ok();
    project.aicr("compile --tidy").ok();
    assert_eq!(destinations(), 2);

    project.components("");
    project.aicr("compile --tidy").ok();
    assert!(project.read("out/argocd/c/applications/w-removal/aicr-order.yaml").contains("unused widgets.example.com"));
    project.aicr("compile --check").ok();
    project.aicr("compile --tidy").ok();
    assert!(!project.exists("out/argocd/c/apps/w.yaml") && !project.exists("out/argocd/c/apps/w.project.yaml"));
}

#[test]
fn no_source_is_a_plain_directory_whose_size_argocd_limits() {
    let map = |index: usize| {
        format!("---\napiVersion: v1\nkind: ConfigMap\nmetadata: {{name: m{index}}}\ndata:\n  a: {{{{values.text}}}}\n")
    };
    let project = Project::of_manifests(
        &(0..11).map(map).collect::<String>(),
        &format!("values: {{text: {}}}", "x".repeat(950_000)),
    );
    project.compile();
    let source = project.yaml("out/argocd/c/apps/w.yaml")["spec"]["source"].take();
    assert!(source["directory"].is_null() && project.exists(&format!("{}/kustomization.yaml", text(&source["path"]))));
}

#[test]
fn a_kind_that_argocd_would_skip_is_refused() {
    let project = Project::of_manifests(&manifest("v1", "Endpoints", "etcd", "", ""), "");
    project
        .aicr("compile")
        .refused("it excludes the kind Endpoints by default")
        .says("argocd: {includes: [Endpoints]}");
    project.aicr("compile --target flux").ok();
    project.append("aicr.yaml", "argocd: {includes: [Endpoints]}\n");
    project.compile();
}

#[test]
fn a_managed_argocd_is_reached_under_its_own_address() {
    let project = stack();
    project.append("aicr.yaml", "argocd: {server: 'arn:aws:eks:eu-west-1:1:cluster/hub'}\n");
    project.compile();
    assert!(project.tree("out").values().all(|text| !text.contains("kubernetes.default.svc")));
    for path in ["bootstrap/project.yaml", "apps/w.project.yaml"] {
        assert_eq!(project.yaml(&format!("out/argocd/c/{path}"))["spec"]["sourceNamespaces"], json!(["argocd"]));
    }
}

#[test]
fn flux_reaches_private_repositories_and_names_an_account_everywhere() {
    let project = Project::starter();
    project.append(
        "aicr.yaml",
        "target: flux\nmirrors: {'oci://ghcr.io': 'oci://mirror.example.com', 'https://github.com': 'git@git.example.com:mirror'}\n\
         flux:\n  serviceAccount: applier\n  repositories:\n    oci://mirror.example.com: {secret: pull, certSecret: ca, provider: aws}\n    \
         'git@git.example.com:mirror': {secret: key}\n",
    );
    project.compile();
    let documents: Vec<_> = project.tree("out/flux").values().flat_map(|text| parse_all(text)).collect();
    let spec_at = |url: &str| &documents.iter().find(|each| each["spec"]["url"] == url).unwrap()["spec"];
    let registry = spec_at("oci://mirror.example.com/kubeflow/charts");
    let fields =
        [&registry["type"], &registry["secretRef"]["name"], &registry["certSecretRef"]["name"], &registry["provider"]];
    assert_eq!(fields, ["oci", "pull", "ca", "aws"]);
    assert_eq!(spec_at("ssh://git@git.example.com/mirror/NVIDIA/gpu-operator")["secretRef"]["name"], "key");
    let appliers = documents.iter().filter(|each| each["spec"]["prune"].is_boolean() || each["kind"] == "HelmRelease");
    assert!(
        appliers.clone().count() > 10 && appliers.clone().all(|each| each["spec"]["serviceAccountName"] == "applier")
    );
}

#[test]
fn a_revert_of_the_output_that_added_an_operator_is_a_hazard() {
    let project = Project::of_manifests(CONFIG_MAP, "");
    project.compile();
    project.commit_all();
    project.write("recipes/operator.yaml", &(crd("Widget", "") + &deployment("operator", "")));
    project.components("w: {manifests: [objects.yaml]}, op: {manifests: [operator.yaml]}");
    project.compile();
    project.commit_all();
    project.git("revert --no-edit HEAD");
    project.aicr("diff --base HEAD~1").refused("the output of op is deleted without a compiled removal");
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
fn a_stage_that_is_no_longer_needed_is_emptied_and_then_tidied() {
    let project = stack();
    project.append("aicr.yaml", "target: flux\n");
    project.compile();
    project.define("manifests: [objects.yaml], omit: [Job]");
    project.aicr("compile --tidy").ok();
    assert_eq!(project.yaml("out/flux/c/removed/w-setup/kustomization.yaml")["resources"], json!([]));
    project.aicr("compile --check").ok();
    project.aicr("compile --tidy").ok();
    assert!(!project.exists("out/flux/c/apps/w-setup.stage.yaml"));
}

#[test]
fn two_clusters_cannot_deploy_one_component_to_one_destination() {
    let project = stack();
    project.append("recipes/main.yaml", "destination: {name: edge}\n");
    project.write("recipes/copy.yaml", &project.read("recipes/main.yaml").replace("name: c\n", "name: d\n"));
    project.aicr("compile").refused("`c` and `d` both deploy `w` to the same destination");
    project.replace("recipes/copy.yaml", "edge", "other");
    project.compile();
}

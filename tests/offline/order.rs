//! The gates, guards and deletion policies in the output.

use serde_json::{Value, json};

use crate::support::{CONFIG_MAP, Project, crd, deployment, items, job, parse_all, resource, text};

/// The operator `op` with a setup Job, and `app` with a Deployment, a Widget and the ConfigMap that the Widget names.
fn stack(target: &str) -> Project {
    let project = Project::with("");
    project.append("aicr.yaml", &format!("target: {target}\n"));
    let operator = crd("Widget", "login: {type: string}") + &deployment("operator", "");
    project.write("recipes/op.yaml", &(operator + &job("prepare", "pre-install", "") + &resource("Widget", "own", "")));
    project.write(
        "recipes/app.yaml",
        &[CONFIG_MAP, &deployment("app", ""), &resource("Widget", "used", "login: settings")].concat(),
    );
    project.components("op: {manifests: [op.yaml]}, app: {manifests: [app.yaml]}");
    project.compile();
    project.commit_all();
    project
}

fn documents(project: &Project) -> Vec<Value> {
    let files = project.tree("out").into_iter().filter(|(path, _)| path.ends_with(".yaml"));
    files.flat_map(|(_, text)| parse_all(&text)).collect()
}

fn guard_jobs(project: &Project) -> Vec<Value> {
    let is_guard = |each: &Value| each["kind"] == "Job" && text(&each["metadata"]["name"]).starts_with("aicr-");
    documents(project).into_iter().filter(is_guard).collect()
}

fn gate(project: &Project, name: &str) -> Value {
    let is_it = |each: &Value| each["kind"] == "ConfigMap" && each["metadata"]["name"] == name;
    documents(project).into_iter().find(is_it).unwrap()["data"].take()
}

#[test]
fn the_output_has_no_hook_and_a_guard_job_only_during_a_removal() {
    for target in ["argocd", "flux"] {
        let project = stack(target);
        let has_hook = || project.tree("out").values().any(|text| text.contains("argocd.argoproj.io/hook"));
        assert!(!has_hook() && guard_jobs(&project).is_empty());
        project.components("");
        project.compile();
        let jobs = guard_jobs(&project);
        assert!(!has_hook() && jobs.len() == 3, "{jobs:?}");
        assert!(jobs.iter().all(|job| job["metadata"]["namespace"] == "c-aicr-system"));
    }
}

#[test]
fn a_gate_changes_with_its_dependency_and_not_with_its_own_component() {
    let project = stack("argocd");
    let first = gate(&project, "app");
    project.replace("recipes/app.yaml", "app:1", "app:2");
    project.compile();
    assert_eq!(gate(&project, "app"), first);
    project.replace("recipes/op.yaml", "operator:1", "operator:2");
    project.compile();
    let changed = gate(&project, "app");
    let keys = first.as_object().unwrap().keys().filter(|key| first[key] != changed[key]);
    assert_eq!(Vec::from_iter(keys), ["Deployment_op_operator", "PodTemplate_c-aicr-system_op"]);
}

#[test]
fn a_change_reaches_the_spec_of_its_own_kustomization_and_of_no_dependant() {
    let project = stack("flux");
    project.replace("recipes/op.yaml", "operator:1", "operator:2");
    project.compile();
    let changed = project.git("diff --name-only -- out/flux/c/apps");
    assert_eq!(changed, "out/flux/c/apps/op-resources.stage.yaml\nout/flux/c/apps/op.stage.yaml");
}

#[test]
fn deleting_an_application_or_kustomization_deletes_no_operator_and_nothing_that_a_finalizer_needs() {
    let (argocd, flux) = (stack("argocd"), stack("flux"));
    for (stage, cascades) in
        [("op", false), ("op-setup", false), ("app-inputs", false), ("op-resources", true), ("app", true)]
    {
        let finalizers = argocd.yaml(&format!("out/argocd/c/apps/{stage}.yaml"))["metadata"]["finalizers"].take();
        let policy = flux.yaml(&format!("out/flux/c/apps/{stage}.stage.yaml"))["spec"]["deletionPolicy"].take();
        assert_eq!([finalizers.is_array(), policy != "Orphan"], [cascades; 2], "{stage}");
    }
}

#[test]
fn what_a_finalizer_needs_is_pruned_after_a_guard_has_seen_the_resource_go() {
    let [argocd, flux] = ["argocd", "flux"].map(|target| {
        let project = stack(target);
        project.components("op: {manifests: [op.yaml]}");
        project.compile();
        project
    });
    let [job] = &guard_jobs(&argocd)[..] else { panic!("there should be one guard") };
    let conditions = &job["spec"]["template"]["spec"]["containers"][0]["args"];
    assert_eq!(*conditions, json!(["emptied c-aicr-system app", "gone widgets.example.com /used"]));
    assert_eq!(
        gate(&argocd, "app-inputs"),
        json!({format!("Job_c-aicr-system_{}", text(&job["metadata"]["name"])): "any"})
    );
    let follows = |later: &str, earlier: &str| {
        let spec = flux.yaml(&format!("out/flux/c/apps/{later}.stage.yaml"))["spec"].take();
        items(&spec["dependsOn"]).iter().any(|each| each["name"] == earlier)
    };
    assert!(follows("app-inputs", "c-app-wait") && follows("app-wait", "c-app"));
}

#[test]
fn an_update_must_not_prune_a_resource_together_with_what_its_finalizer_needs() {
    for target in ["argocd", "flux"] {
        let project = stack(target);
        project.write("recipes/app.yaml", &deployment("app", ""));
        project.aicr("compile").refused("would be deleted before resources whose finalizers may need it");
        for step in [CONFIG_MAP.to_owned() + &deployment("app", ""), deployment("app", "")] {
            project.write("recipes/app.yaml", &step);
            project.compile();
            project.commit_all();
        }
    }
}

#[test]
fn a_dependency_is_removed_after_the_resources_of_its_dependant_are_finalized() {
    let project = stack("argocd");
    project.write("recipes/db.yaml", &deployment("db", ""));
    project.write("recipes/user.yaml", &resource("Widget", "other", ""));
    let staying = "op: {manifests: [op.yaml]}, app: {manifests: [app.yaml]}";
    project.components(&format!(
        "{staying}, db: {{manifests: [db.yaml]}}, user: {{manifests: [user.yaml], dependsOn: [db]}}"
    ));
    project.compile();
    project.commit_all();
    project.components(staying);
    project.compile();
    let [job] = &guard_jobs(&project)[..] else { panic!("there should be one guard") };
    assert!(job.to_string().contains("gone widgets.example.com /other"));
    assert!(gate(&project, "db").to_string().contains(text(&job["metadata"]["name"])));
}

#[test]
fn the_result_of_a_guard_expires_only_under_manual_sync() {
    for (mode, seconds) in [("automated", Value::Null), ("manual", json!(60))] {
        let project = stack("argocd");
        project.append("aicr.yaml", &format!("argocd: {{sync: {mode}}}\n"));
        for components in ["op: {manifests: [op.yaml]}, app: {manifests: [app.yaml]}", ""] {
            project.components(components);
            project.compile();
            project.commit_all();
        }
        assert_eq!(guard_jobs(&project)[0]["spec"]["ttlSecondsAfterFinished"], seconds);
    }
}

#[test]
fn a_guard_never_takes_the_kustomization_of_another_component() {
    let project = stack("flux");
    project.write("recipes/other.yaml", &(crd("Gadget", "") + &deployment("other", "")));
    project.components("op: {manifests: [op.yaml]}, app: {manifests: [app.yaml]}, op-guard: {manifests: [other.yaml]}");
    project.compile();
    project.commit_all();
    project.components("");
    project.aicr("compile").refused("two generated objects would both be the Kustomization c-op-guard");
}

#[test]
fn under_argocd_a_component_with_the_longest_name_can_be_removed() {
    let project = stack("argocd");
    project
        .write("recipes/other.yaml", &(crd("Gadget", "") + &deployment("other", "") + &resource("Gadget", "own", "")));
    let staying = "op: {manifests: [op.yaml]}, app: {manifests: [app.yaml]}";
    project.components(&format!("{staying}, {}: {{manifests: [other.yaml]}}", "x".repeat(61)));
    project.compile();
    project.commit_all();
    project.components(staying);
    project.compile();
    assert_eq!(guard_jobs(&project).len(), 2);
}

#[test]
fn a_kind_has_one_policy_for_all_versions_and_its_readiness_rule_must_be_complete() {
    let project = stack("argocd");
    let beta = resource("Widget", "beta", "").replace("example.com/v1", "example.com/v1beta1");
    let mut definition = parse_all(&crd("Widget", "login: {type: string}")).remove(0);
    let mut version = definition["spec"]["versions"][0].clone();
    (version["name"], version["storage"]) = ("v1beta1".into(), false.into());
    definition["spec"]["versions"].as_array_mut().unwrap().push(version);
    let operator = deployment("operator", "") + &resource("Widget", "own", "") + &beta;
    project.write("recipes/op.yaml", &format!("{definition}\n{operator}"));
    project.components("op: {manifests: [op.yaml]}, app: {manifests: [app.yaml], dependsOn: [op]}");
    let facts = |rule: &str| format!("kind: Chart\nname: op\nkinds: {{example.com/Widget: {{ready: {rule}}}}}\n");
    project.write("recipes/facts.yaml", &facts("{field: state}"));
    project.aicr("compile").refused("a `ready` rule needs `field` and `equals`, or `condition`");
    project.write("recipes/facts.yaml", &facts("{condition: Ready}"));
    project.compile();
    let is_its_policy = |each: &&Value| each["spec"]["paramKind"]["kind"] == "Widget";
    assert_eq!(documents(&project).iter().filter(is_its_policy).count(), 1);
}

#[test]
fn a_guards_pod_takes_its_settings_and_suits_openshift() {
    let project = stack("flux");
    project.components("");
    let job = || {
        project.compile();
        guard_jobs(&project).remove(0)
    };
    assert_eq!(job()["spec"]["template"]["spec"]["securityContext"]["runAsUser"], 65534);
    project.append("recipes/main.yaml", "provides: [security.openshift.io/v1]\n");
    let settings = "guardImage: example.com/kubectl:1, guardPullSecrets: [mirror], guardLabels: {team: a}, \
                    guardResources: {limits: {cpu: 1}}, guardTolerations: [{key: infra, operator: Exists}]";
    project.append("aicr.yaml", &format!("flux: {{{settings}}}\n"));
    let job = job();
    let (template, container) = (&job["spec"]["template"], &job["spec"]["template"]["spec"]["containers"][0]);
    assert_eq!(template["spec"]["securityContext"].get("runAsUser"), None);
    assert_eq!([&job["metadata"]["labels"]["team"], &template["metadata"]["labels"]["team"]], ["a"; 2]);
    assert_eq!(
        [&template["spec"]["imagePullSecrets"][0]["name"], &container["image"]],
        ["mirror", "example.com/kubectl:1"]
    );
    assert_eq!(container["resources"]["limits"], json!({"cpu": "1", "memory": "512Mi"}));
    assert_eq!(template["spec"]["tolerations"], json!([{"key": "infra", "operator": "Exists"}]));
}

#[test]
fn output_for_argocd_needs_admission_policies() {
    let project = stack("argocd");
    project.replace("recipes/main.yaml", "1.34", "1.29");
    project.aicr("compile").refused("the cluster `c` runs Kubernetes 1.29, and output for Argo CD needs 1.30 or later");
}

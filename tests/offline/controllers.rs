//! `argocd` and `flux`, on a cluster and on a component.

use serde_json::{Value, json};

use crate::support::{CONFIG_MAP, Project, resource, widget_operator};

const OTHER: &str = "other: {manifests: [map.yaml]}";

/// With the operator `w`, which has these fields, and the component `other`.
fn project(settings: &str, fields: &str) -> Project {
    let project = Project::of_manifests(&(widget_operator() + &resource("Widget", "one", "")), "");
    project.write("recipes/map.yaml", CONFIG_MAP);
    project.components(&format!("w: {{manifests: [objects.yaml], {fields}}}, {OTHER}"));
    project.append("aicr.yaml", settings);
    project
}

fn application(project: &Project, name: &str) -> Value {
    project.yaml(&format!("out/argocd/c/apps/{name}.yaml"))
}

fn projects(project: &Project) -> Vec<String> {
    project.tree("out/argocd/c").into_keys().filter(|path| path.ends_with("project.yaml")).collect()
}

#[test]
fn an_existing_project_replaces_ours_once_they_are_tidied() {
    let project = project("", "argocd: {project: null}");
    project.compile();
    project.commit_all();
    project.append("aicr.yaml", "argocd: {project: core}\n");
    project.aicr("compile --tidy").ok();
    assert_eq!(project.yaml("out/argocd/c/bootstrap/root.yaml")["spec"]["project"], "core");
    let used = ["namespaces", "other", "w"].map(|name| application(&project, name)["spec"]["project"].take());
    assert_eq!(used, ["core", "core", "c-w"]);
    assert_eq!(projects(&project).len(), 4);
    let replaced = application(&project, "aicr-system.project");
    assert_eq!(replaced["metadata"]["annotations"]["argocd.argoproj.io/sync-options"], "PruneLast=true");

    project.commit_all();
    project.aicr("compile --tidy").ok();
    assert_eq!(projects(&project), ["apps/w.project.yaml"]);
}

#[test]
fn a_manual_application_keeps_its_gates_and_the_root_can_delete_nothing_of_it() {
    let automated = project("", "");
    automated.compile();
    let project = project("", "argocd: {sync: manual}");
    project.compile();
    assert_eq!(project.tree("out/argocd/c/manifests"), automated.tree("out/argocd/c/manifests"));
    let policy = application(&project, "w")["spec"]["syncPolicy"].take();
    assert_eq!(
        [&policy["automated"], &policy["retry"]["refresh"], &policy["retry"]["limit"]],
        [&Value::Null, &Value::Null, &json!(60)]
    );
    assert_eq!(application(&project, "other"), application(&automated, "other"));

    project.aicr("compile --target flux").ok().says("`argocd.sync` has no effect, because the controller is flux");
    project.commit_all();
    project.components(OTHER);
    project.aicr("diff --base HEAD").says("w changes only once it is synced by hand");
    project.compile();
    let removed = application(&project, "w");
    assert!(removed["spec"]["syncPolicy"]["automated"].is_null() && removed["metadata"]["finalizers"].is_null());
}

#[test]
fn labels_and_annotations_add_to_ours_and_cannot_replace_them() {
    let settings = "vars: {tier: 1}\nargocd: {labels: {team: a, tier: '{{vars.tier}}'}}\n";
    let project =
        project(settings, "argocd: {labels: {team: null}, annotations: {example.com/notify: '{{cluster.name}}'}}");
    project.compile();
    let metadata = application(&project, "w")["metadata"].take();
    assert_eq!(metadata["labels"], json!({"aicr.dev/cluster": "c", "aicr.dev/component": "w", "tier": "1"}));
    assert_eq!(metadata["annotations"]["example.com/notify"], "c");
    assert_eq!(project.yaml("out/argocd/c/bootstrap/root.yaml")["metadata"]["labels"]["team"], "a");

    for (fields, cause) in [
        ("argocd: {annotations: {argocd.argoproj.io/sync-wave: '5'}}", "is reserved: it controls how"),
        ("argocd: {labels: {team: a b}}", "would reject the object"),
        ("argocd: {annotations: {hook: 'https://bot:hunter2hunter@chat.example.com'}}", "holds a credential"),
        ("argocd: {namespace: other}", "unknown field `namespace`"),
        ("argocd: {sync: auto}", "automated, manual"),
        ("flux: {interval: 5}", "not a valid duration"),
    ] {
        self::project("", fields).aicr("compile").refused(cause).omits("hunter2");
    }
}

#[test]
fn a_components_flux_settings_lie_over_the_clusters_and_outlast_it() {
    let settings = "target: flux\nflux: {interval: 1h, decryption: {provider: sops, secretRef: {name: keys}}}\n";
    let project = project(settings, "flux: {interval: 5m, suspend: true, serviceAccount: team, decryption: null}");
    project.compile();
    let settings_of = |file: &str| {
        let spec = project.yaml(&format!("out/flux/c/{file}.yaml"))["spec"].take();
        json!([spec["interval"], spec["suspend"], spec["serviceAccountName"], spec["decryption"]["secretRef"]["name"]])
    };
    assert_eq!(settings_of("apps/other.stage"), json!(["1h", null, "kustomize-controller", "keys"]));
    assert_eq!(settings_of("apps/w-resources.stage"), json!(["5m", true, "team", null]));

    project.replace("recipes/main.yaml", "suspend: true, ", "");
    project.compile();
    project.commit_all();
    project.components(OTHER);
    project.append("recipes/main.yaml", "flux: {suspend: true}\n");
    project.aicr("diff --base HEAD").says("flux.suspend of the cluster goes from unset to true").says("w is suspended");
    project.compile();
    assert_eq!(settings_of("apps/w-removal.stage"), json!(["5m", true, "team", null]));
    assert_eq!(settings_of("bootstrap/root"), json!(["1h", false, "kustomize-controller", null]));
}

#[test]
fn a_component_may_be_named_health() {
    let project = Project::of_manifests(&crate::support::deployment("checker", ""), "");
    project.components("health: {manifests: [objects.yaml]}, other: {manifests: [objects.yaml]}");
    let is_ours = |name: &str| {
        project.yaml(&format!("out/flux/c/apps/{name}.stage.yaml"))["spec"]["path"] == "./out/flux/c/health"
    };
    for step in ["installed", "removed"] {
        project.aicr("compile --target flux").ok();
        assert!(is_ours("aicr.health") && !is_ours("health"), "{step}");
        project.commit_all();
        project.components("other: {manifests: [objects.yaml]}");
    }
    project.aicr("compile --tidy").ok();
    assert!(is_ours("aicr.health") && !project.exists("out/flux/c/apps/health.stage.yaml"));
}

//! What users see of planning and checking. The rules themselves have their tests in `src/compile`.

use serde_json::json;

use crate::support::{CONFIG_MAP, Project, crd, deployment, resource};

/// A cluster with one component for each text, named by it.
fn stack(components: &[(&str, String, &str)]) -> Project {
    let project = Project::with("");
    for (name, manifests, _) in components {
        project.write(&format!("recipes/{name}.yaml"), manifests);
    }
    project.components(
        &components
            .iter()
            .map(|(name, _, fields)| format!("{name}: {{manifests: [{name}.yaml], {fields}}}"))
            .collect::<Vec<_>>()
            .join(", "),
    );
    project
}

fn operator() -> String {
    crd("Widget", "size: {type: integer}") + &deployment("operator", "")
}

#[test]
fn a_resource_follows_another_components_operator_and_strangers_install_together() {
    let project = stack(&[
        ("a", operator(), ""),
        ("b", resource("Widget", "one", ""), ""),
        ("d", deployment("other", ""), ""),
        ("e", CONFIG_MAP.into(), "dependsOn: [b]"),
    ]);
    insta::assert_snapshot!(project.aicr("plan c").ok().stdout);
}

#[test]
fn a_certificate_comes_before_its_workload_and_injection_follows_cert_manager() {
    let certificate =
        "---\napiVersion: cert-manager.io/v1\nkind: Certificate\nmetadata: {name: tls}\nspec: {secretName: tls}\n";
    let injected = crd("Widget", "")
        .replace("widgets.example.com}", "widgets.example.com, annotations: {cert-manager.io/inject-ca-from: w/tls}}");
    let project = Project::of_manifests(&(deployment("hook", "") + certificate + &injected), "");
    project.replace("recipes/main.yaml", "components: {", "components: {cert-manager: {charts: linked}, ");
    project.compile();
    assert_eq!(project.find("Certificate", "tls").unwrap().0, "w/setup");
    assert!(project.wave("c", "cert-manager") < project.wave("c", "w-crds"));
}

#[test]
fn a_cycle_is_walked_through() {
    let project = stack(&[("a", deployment("a", ""), "dependsOn: [b]"), ("b", deployment("b", ""), "dependsOn: [a]")]);
    insta::assert_snapshot!(project.aicr("compile").exits(1).stderr);
}

#[test]
fn patches_apply_and_must_match() {
    let patches = "patches: [{target: ConfigMap/set*, merge: {data: {a: null, c: d}}}, {target: ConfigMap, json: [{op: add, path: /data/e, value: f}]}]";
    let project = Project::of_manifests(CONFIG_MAP, patches);
    project.compile();
    assert_eq!(project.object("ConfigMap", "settings")["data"], json!({"c": "d", "e": "f"}));
    Project::of_manifests(CONFIG_MAP, "patches: [{target: ConfigMap/setings, merge: {}}]")
        .aicr("compile")
        .refused("did you mean `ConfigMap/settings`");
    Project::of_manifests(CONFIG_MAP, "patches: [{target: ConfigMap, json: [{op: remove, path: /x}]}]")
        .aicr("compile")
        .refused("cannot patch");
}

#[test]
fn resources_are_checked_against_their_crd() {
    let schema = "size: {type: integer, maximum: 5}, mode: {type: string, enum: [a]}, name: {type: string, pattern: '^a', x-kubernetes-validations: [{rule: \"self != 'ab'\", message: not ab}]}";
    let invalid = "---\napiVersion: example.com/v1\nkind: Widget\nmetadata: {name: one}\nspec:\n  sise: 1\n  size: 6\n  mode: b\n  name: b\n";
    let manifests = crd("Widget", schema)
        + invalid
        + &resource("Widget", "two", "name: ab")
        + &resource("Widget", "three", "").replace("/v1", "/v2");
    insta::assert_snapshot!(Project::of_manifests(&manifests, "").aicr("compile").exits(1).stderr);
}

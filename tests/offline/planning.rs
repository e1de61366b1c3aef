//! Stages, edges, owners and checks.

use serde_json::json;

use crate::support::{CONFIG_MAP, Project, crd, deployment, resource};

/// A cluster with one component for each text, named by it.
fn stack(components: &[(&str, String, &str)]) -> Project {
    let project = Project::with("");
    components.iter().for_each(|(name, manifests, _)| project.write(&format!("recipes/{name}.yaml"), manifests));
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
fn an_operator_is_found_by_its_role_when_its_crds_come_apart() {
    let role = "---\napiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata: {name: operator}\nrules: [{apiGroups: [example.com], resources: [widgets/status], verbs: [update]}]\n";
    let project = stack(&[
        ("defs", crd("Widget", ""), ""),
        ("op", deployment("operator", "") + role, ""),
        ("use", resource("Widget", "one", ""), ""),
    ]);
    project.compile();
    assert!(
        project.wave("c", "op") < project.wave("c", "op-guard")
            && project.wave("c", "op-guard") < project.wave("c", "use-resources")
    );
}

#[test]
fn a_certificate_stays_with_its_workload_and_injection_follows_cert_manager() {
    let certificate =
        "---\napiVersion: cert-manager.io/v1\nkind: Certificate\nmetadata: {name: tls}\nspec: {secretName: tls}\n";
    let injected = crd("Widget", "")
        .replace("widgets.example.com}", "widgets.example.com, annotations: {cert-manager.io/inject-ca-from: w/tls}}");
    let project = Project::of_manifests(&(deployment("hook", "") + certificate + &injected), "");
    project.replace("recipes/main.yaml", "components: {", "components: {cert-manager: {charts: linked}, ");
    project.compile();
    assert_eq!(project.find("Certificate", "tls").unwrap().0, "w/operator");
    assert!(project.wave("c", "cert-manager") < project.wave("c", "w-crds"));
}

#[test]
fn a_cycle_is_walked_through() {
    let project = stack(&[("a", deployment("a", ""), "dependsOn: [b]"), ("b", deployment("b", ""), "dependsOn: [a]")]);
    insta::assert_snapshot!(project.aicr("compile").exits(1).stderr);
}

#[test]
fn depending_on_a_component_whose_resources_need_you_is_no_cycle() {
    let project = stack(&[
        ("a", operator(), "dependsOn: [b]"),
        ("b", deployment("b", "") + &resource("Widget", "monitor", ""), ""),
    ]);
    project.compile();
    assert!(
        project.wave("c", "b") < project.wave("c", "a") && project.wave("c", "a") < project.wave("c", "b-resources")
    );
}

#[test]
fn a_resource_needs_a_crd_or_a_declaration() {
    let project = Project::of_manifests(&resource("Widget", "one", ""), "");
    project.aicr("compile").refused("provides: [example.com/v1/Widget]").says("recipes/objects.yaml:3");
    project.append("recipes/main.yaml", "provides: [example.com/v1/Widget]\n");
    project.compile();
}

#[test]
fn differing_copies_are_settled_by_naming_the_owner() {
    let copies = |fields| stack(&[("a", crd("Widget", ""), ""), ("b", crd("Widget", "size: {type: integer}"), fields)]);
    copies("")
        .aicr("compile")
        .refused("recipes/a.yaml")
        .says("recipes/b.yaml")
        .says("owns: [CustomResourceDefinition/widgets.example.com]");
    let project = copies("owns: [CustomResourceDefinition/widgets.*]");
    project.compile();
    assert_eq!(project.find("CustomResourceDefinition", "widgets").unwrap().0, "b/crds");
}

#[test]
fn only_namespaces_that_nothing_else_manages_are_written() {
    let maps = ["default", "kube-system", "argocd", "flux-system", "theirs", "ours"]
        .map(|name| CONFIG_MAP.replace("settings}", &format!("settings, namespace: {name}}}")));
    let project = Project::of_manifests(&maps.join("---\n"), "namespace: ours, namespaceLabels: {enforce: true}");
    project.append("recipes/main.yaml", "existingNamespaces: [theirs]\n");
    project.compile();
    let namespaces: Vec<_> =
        project.objects("argocd", "c").into_iter().filter(|(_, object)| object["kind"] == "Namespace").collect();
    assert_eq!(namespaces.len(), 1);
    assert_eq!(namespaces[0].1["metadata"]["labels"], json!({"enforce": "true"}));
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

#[test]
fn apis_that_the_clusters_version_does_not_serve_are_refused() {
    let project =
        Project::of_manifests("apiVersion: policy/v1beta1\nkind: PodDisruptionBudget\nmetadata: {name: budget}\n", "");
    project.aicr("compile").refused("which Kubernetes 1.34 does not serve").says("use policy/v1");
    project.replace("recipes/main.yaml", "1.34", "1.24");
    project.compile();
}

#[test]
fn a_null_stays_only_where_its_crd_allows_one() {
    let properties = "plain: {type: object}, nullable: {type: string, nullable: true}, \
                      open: {type: object, x-kubernetes-preserve-unknown-fields: true}";
    let widget = resource("Widget", "one", "plain: null, nullable: null, open: {a: null}");
    let project = Project::of_manifests(&(crd("Widget", properties) + &widget), "");
    project.compile();
    assert_eq!(project.object("Widget", "one")["spec"], serde_json::json!({"nullable": null, "open": {"a": null}}));
}

use serde_json::{Value, json};

use super::{PASSWORD, only_new_files, repository, values_of};
use crate::support::{Project, deployment, manifest, to_yaml};

fn flux_object(kind: &str, name: &str, spec: Value) -> String {
    let api_version =
        if kind == "HelmRelease" { "helm.toolkit.fluxcd.io/v2" } else { "kustomize.toolkit.fluxcd.io/v1" };
    let metadata = json!({"name": name, "namespace": "flux-system"});
    format!("---\n{}", to_yaml(&json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})))
}

#[test]
#[ignore = "needs flux"]
fn a_flux_tree_keeps_its_variables_its_order_and_its_pruning() {
    let project = repository();
    let source = json!({"kind": "GitRepository", "name": "flux-system"});
    let post_build = json!({"substituteFrom": [{"kind": "ConfigMap", "name": "vars"}]});
    let kustomization = |name: &str, more: Value| {
        let mut spec =
            json!({"path": format!("./{name}"), "prune": true, "sourceRef": source, "postBuild": post_build});
        json_patch::merge(&mut spec, &more);
        flux_object("Kustomization", name, spec)
    };
    for (cluster, size) in [("east", "1"), ("west", "2")] {
        let vars = manifest(
            "v1",
            "ConfigMap",
            "vars",
            "namespace: flux-system",
            &format!("data: {{domain: {cluster}.example.com, size: '{size}'}}"),
        );
        let plain = kustomization(
            "plain",
            json!({"prune": false, "dependsOn": [{"name": "apps"}], "targetNamespace": "plain"}),
        );
        let all = [vars, kustomization("apps", json!({})), plain, kustomization("paused", json!({"suspend": true}))];
        project.write(&format!("clusters/{cluster}/all.yaml"), &all.concat());
    }
    let operations = json!([{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": "other:2"}]);
    let patch = json!({"target": {"kind": "Deployment"}, "patch": operations.to_string()});
    let release = json!({
        "chart": {"spec": {"chart": "charts/app", "sourceRef": source}},
        "targetNamespace": "app",
        "values": {"host": "app.${domain}", "size": "${size}", "level": "${level:=info}"},
        "postRenderers": [{"kustomize": {"patches": [patch]}}],
    });
    project.write("apps/release.yaml", &flux_object("HelmRelease", "app", release));
    project.write("plain/a.yaml", &manifest("v1", "ConfigMap", "a", "", "data: {url: 'https://${domain}'}"));
    project.write("paused/a.yaml", &manifest("v1", "ConfigMap", "paused", "namespace: default", ""));
    project.commit_all();

    let run = project.aicr("import --from flux clusters/east clusters/west --kubernetes 1.34").ok();
    run.says("east: no difference; 4 objects")
        .says("Kustomization/paused in flux-system is suspended")
        .says("name=app-app");
    assert!(only_new_files(&project));
    let components = &project.yaml("recipes/platform/recipe.yaml")["components"];
    assert_eq!(
        components["app"]["values"],
        json!({"host": "app.{{vars.domain}}", "level": "info", "size": "{{vars.size}}"})
    );
    let plain = json!({"namespace": "plain", "files": ["../../plain"], "substitute": true, "dependsOn": ["app"], "retain": ["*"]});
    assert!(
        plain
            .as_object()
            .unwrap()
            .iter()
            .all(|(field, value)| field == "namespace" || components["plain"][field] == *value),
        "{components}"
    );
    assert_eq!(project.yaml("recipes/clusters/west.yaml")["vars"], json!({"domain": "west.example.com", "size": 2}));
    project.compile().omits("warning");
    let output = format!("{:?}", project.tree("out/flux/west"));
    assert!(
        output.contains("https://west.example.com") && output.contains("other:2") && !output.contains("name: paused")
    );
}

#[test]
#[ignore = "needs flux"]
fn a_folder_that_is_pushed_as_the_root_artifact_is_read_from_the_checkout() {
    let project = repository();
    let kustomization = |name: &str, source: &str| {
        let source = json!({"kind": "OCIRepository", "name": source});
        flux_object("Kustomization", name, json!({"path": "./plain", "prune": true, "sourceRef": source}))
    };
    project.write(
        "deploy/clusters/c/all.yaml",
        &(kustomization("own", "flux-system") + &kustomization("foreign", "other")),
    );
    project.write("deploy/plain/a.yaml", &manifest("v1", "ConfigMap", "a", "namespace: default", ""));
    let run = project.aicr("import --from flux deploy/clusters/c").exits(1).says("c: no difference; 1 object the same");
    run.says("was read from the folder ./deploy").says("cannot read its source, the OCIRepository other");
    assert_eq!(
        project.yaml("recipes/platform/recipe.yaml")["components"]["own"]["files"],
        json!(["../../deploy/plain"])
    );
}

/// A cluster `c` whose HelmRelease takes its values from the ConfigMap `shared`. `more` is in the cluster's folder.
fn with_values_from(data: &str, references: Value, more: &str) -> Project {
    let project = repository();
    let source = json!({"kind": "GitRepository", "name": "flux-system"});
    let post_build = json!({"substituteFrom": [{"kind": "Secret", "name": "vars"}]});
    let apps = json!({"path": "./apps", "prune": true, "sourceRef": source, "postBuild": post_build});
    project.write("clusters/c/all.yaml", &(flux_object("Kustomization", "apps", apps) + more));
    let release = json!({"chart": {"spec": {"chart": "charts/app", "sourceRef": source}}, "valuesFrom": references});
    let values = manifest("v1", "ConfigMap", "shared", "namespace: flux-system", &format!("data: {data}"));
    project.write("apps/all.yaml", &(values + &flux_object("HelmRelease", "app", release)));
    project
}

#[test]
#[ignore = "needs flux"]
fn a_secret_variable_in_a_config_map_of_values_stays_a_reference() {
    let secret =
        manifest("v1", "Secret", "vars", "namespace: flux-system", &format!("stringData: {{WORD: {PASSWORD}}}"));
    for more in [secret.as_str(), ""] {
        let project = with_values_from(
            "{values.yaml: 'args: [-p, \"${WORD}\"]'}",
            json!([{"kind": "ConfigMap", "name": "shared"}]),
            more,
        );
        project.aicr("import --from flux clusters/c").exits(1).omits(PASSWORD).omits("unknown component");
        assert_eq!(
            project.yaml("recipes/platform/recipe.yaml")["components"]["app"]["values"]["args"][1],
            "{{vars.WORD}}"
        );
        project.aicr("compile").refused("unknown variable `vars.WORD`");
    }
}

#[test]
#[ignore = "needs flux"]
fn the_root_source_and_a_config_map_that_a_pod_reads_are_kept() {
    let spec = "spec: {url: 'ssh://git@host/project', ref: {branch: live}, secretRef: {name: key}}";
    let source =
        manifest("source.toolkit.fluxcd.io/v1", "GitRepository", "flux-system", "namespace: flux-system", spec);
    let reader = deployment("reader", "volumes: [{name: a, configMap: {name: shared}}]");
    let references = json!([{"kind": "ConfigMap", "name": "shared", "valuesKey": "pin", "targetPath": "code"}]);
    let project = with_values_from(r#"{pin: '"1234"'}"#, references, &(source + &reader));
    project.aicr("import --from flux clusters/c").ok().says("will follow live");
    assert_eq!(
        project.yaml("aicr.yaml"),
        json!({"repository": "ssh://git@host/project", "branch": "live", "target": "flux"})
    );
    assert_eq!(values_of(&project, "c", "app"), json!({"code": "1234"}));
    project.compile();
    let output = format!("{:?}", project.tree("out/flux/c"));
    assert!(output.contains("configmap_flux-system_shared") && output.contains("name: key"), "{output}");
}

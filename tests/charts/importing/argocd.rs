use serde_json::json;

use super::{PASSWORD, only_new_files, repository, values_of};
use crate::support::{deployment, manifest, to_yaml};

fn application(name: &str, source: &str) -> String {
    let spec =
        format!("spec: {{destination: {{name: in-cluster}}, source: {{repoURL: 'https://host/project', {source} }} }}");
    manifest("argoproj.io/v1alpha1", "Application", name, "", &spec)
}

#[test]
#[ignore = "needs helm and kustomize"]
fn what_follows_a_label_of_argocd_goes_into_an_overlay() {
    let project = repository();
    project.write("base/kustomization.yaml", "resources: [a.yaml]\n");
    project.write("base/a.yaml", &deployment("plain", ""));
    project.write("values/prod.yaml", "level: warn\n");
    let url = "git@git.example.com:team/project.git";
    let ignored = json!([{"kind": "Deployment", "name": "web", "jsonPointers": ["/spec/replicas"]}]);
    let mut documents = Vec::new();
    for (cluster, ring) in [("one", "dev"), ("two", "dev"), ("three", "prod"), ("four", "prod")] {
        let labels = json!({"argocd.argoproj.io/secret-type": "cluster", "ring": ring, "unused": "x"});
        let metadata =
            json!({"name": cluster, "labels": labels, "annotations": {"account": format!("id-of-{cluster}x")}});
        let data = json!({"name": cluster, "server": format!("https://{cluster}.example.com"), "config": PASSWORD});
        documents.push(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data}));
        let helm = json!({
            "releaseName": "app", "ignoreMissingValueFiles": true, "valueFiles": [format!("/values/{ring}.yaml")],
            "valuesObject": {"role": format!("role/id-of-{cluster}x")}, "parameters": [{"name": "size", "value": if ring == "prod" { "3" } else { "1" }}],
        });
        let mut sources = vec![("app", json!({"repoURL": url, "path": "charts/app", "helm": helm}))];
        sources.extend(
            (ring == "prod").then(|| {
                ("plain", json!({"repoURL": url, "path": "base", "kustomize": {"images": ["plain=other:2"]}}))
            }),
        );
        for (name, source) in sources {
            let spec = json!({"source": source, "destination": {"name": cluster, "namespace": name}, "syncPolicy": {"automated": {"selfHeal": true}}, "ignoreDifferences": ignored});
            let metadata = json!({"name": format!("{cluster}-{name}"), "namespace": "argocd"});
            documents.push(json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": metadata, "spec": spec}));
        }
    }
    project.write("apps/all.yaml", &Vec::from_iter(documents.iter().map(to_yaml)).join("---\n"));
    project.commit_all();

    project
        .aicr("import --from argocd apps --kubernetes 1.34")
        .ok()
        .says("four: no difference; 3 objects")
        .omits(PASSWORD);
    let expected = json!({
        "kind": "Cluster", "name": "three", "recipe": "platform", "criteria": {"ring": "prod"},
        "vars": {"account": "id-of-threex"}, "destination": {"name": "three"},
    });
    assert_eq!(project.yaml("recipes/clusters/three.yaml"), expected);
    assert_eq!(project.read("recipes/platform/recipe.yaml").matches("/spec/replicas").count(), 1, "only `app` has it");
    assert!(project.read("overlays/platform.yaml").contains("match: {ring: prod}"));
    assert_eq!(values_of(&project, "four", "app"), json!({"level": "warn", "role": "role/id-of-fourx", "size": 3}));
    project.compile().omits("warning");
    assert_eq!(project.yaml("out/argocd/four/apps/plain.yaml")["spec"]["syncPolicy"]["automated"]["prune"], false);
    assert!(!project.exists("out/argocd/one/apps/plain.yaml"));
}

#[test]
#[ignore = "needs helm"]
fn what_cannot_be_imported_is_named() {
    let project = repository();
    let set = manifest("argoproj.io/v1alpha1", "ApplicationSet", "many", "", "");
    project.write(
        "apps.yaml",
        &[application("app", "path: charts/app"), application("odd", "plugin: {name: a}"), set].concat(),
    );
    let run = project.aicr("import --from argocd apps.yaml").exits(1).says("in-cluster: no difference");
    run.says("Application/odd was not imported: it uses a plugin")
        .says("ApplicationSet/many was not imported")
        .omits("argoproj.io/odd");
}

#[test]
#[ignore = "needs helm and kustomize"]
fn overrides_replace_what_a_kustomization_or_an_application_sets() {
    let project = repository();
    project.write(
        "dev/kustomization.yaml",
        "resources: [a.yaml]\nnamePrefix: dev-\nimages: [{name: example.com/api, newName: ours/api, newTag: v1}]\n",
    );
    project.write("dev/a.yaml", &deployment("api", ""));
    project.write("charts/app/.argocd-source-app.yaml", "helm: {parameters: [{name: tag, value: updated}]}\n");
    let overrides = "path: dev, kustomize: {namePrefix: prod-, images: ['example.com/api=ours/api:v2']}";
    project.write("apps.yaml", &(application("api", overrides) + &application("app", "path: charts/app")));
    project.commit_all();
    project.aicr("import --from argocd apps.yaml").ok();
    assert!(only_new_files(&project));
    project.aicr("render").ok().says("name: prod-api").says("ours/api:v2").says("updated");
    assert_eq!(project.yaml("aicr.yaml")["repository"], "https://host/project");
}

#[test]
#[ignore = "needs helm"]
fn each_instance_has_its_cluster_and_a_chart_of_applications_is_followed() {
    let project = repository();
    project.write("parent/Chart.yaml", "{apiVersion: v2, name: parent, version: 1.0.0}");
    project.write(
        "parent/templates/a.yaml",
        &application("app", "path: charts/app, helm: {values: 'ring: {{ .Values.ring }}'}"),
    );
    for ring in ["dev", "prod"] {
        project.write(
            &format!("clusters/{ring}/root.yaml"),
            &application("root", &format!("path: parent, helm: {{values: 'ring: {ring}'}}")),
        );
    }
    project
        .aicr("import --from argocd clusters/dev/root.yaml clusters/prod/root.yaml")
        .ok()
        .says("prod: no difference; 2 objects");
    assert_eq!(values_of(&project, "dev", "app"), json!({"ring": "dev"}));
    project.aicr("render prod").ok().omits("kind: Application");
    project.aicr("import --from argocd clusters").exits(1).says("Application/root is defined twice");
}

use serde_json::json;

use super::{PASSWORD, only_new_files, repository, values_of};
use crate::support::{deployment, manifest, to_yaml};

const HELMFILE: &str = r#"
environments:
  staging: {values: [{size: 1}]}
  prod: {values: [{size: 3}]}
---
releases:
- name: app
  namespace: app-{{ .Environment.Name }}
  chart: charts/app
  missingFileHandler: Warn
  values: [values/all.yaml, "values/{{ .Environment.Name }}.yaml", values/size.yaml.gotmpl]
  set: [{name: "list[0].a", value: "x,y"}]
  strategicMergePatches: [{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 4}}]
  hooks: [{events: [prepare], command: touch, args: [ran]}]
- {name: extra, namespace: extra, chart: charts/app, installed: {{ eq .Environment.Name "prod" }}, needs: [app-{{ .Environment.Name }}/app]}
"#;

#[test]
#[ignore = "needs helmfile"]
fn environments_share_a_recipe_and_values_files_stay_files() {
    let project = repository();
    project.write("helmfile.yaml.gotmpl", HELMFILE);
    project.write("values/all.yaml", "# A comment.\nlevel: info\nsize: 0\n");
    project.write("values/prod.yaml", "level: warn\n");
    project.write("values/size.yaml.gotmpl", "size: {{ .Values.size }}\nbraces: '{{ \"{{\" }}vars.kept}}'\n");
    project.commit_all();
    let run = project.aicr("import --from helmfile --kubernetes 1.34").ok();
    run.says("prod: no difference; 4 objects")
        .says("staging: no difference; 2 objects")
        .says("a prepare hook that runs `touch`");
    assert!(only_new_files(&project));

    let app = &project.yaml("recipes/platform/recipe.yaml")["components"]["app"];
    assert_eq!(app["namespace"], "app-{{cluster.name}}");
    assert_eq!(app["valuesFiles"][1], json!({"path": "../../values/{{cluster.name}}.yaml", "optional": true}));
    assert_eq!(app["patches"], json!([{"target": "Deployment/web", "merge": {"spec": {"replicas": 4}}}]));
    assert_eq!(project.yaml("recipes/clusters/prod.yaml")["components"]["extra"]["dependsOn"], json!(["app"]));
    assert_eq!(
        values_of(&project, "prod", "app"),
        json!({"level": "warn", "size": 3, "braces": "{{vars.kept}}", "list": [{"a": "x,y"}]})
    );
    project.compile().omits("warning");

    project.write("../old.yaml", &project.aicr("import --from helmfile --print prod").ok().stdout);
    project.aicr("diff prod --against ../old.yaml").ok();
    project.aicr("diff staging --against ../old.yaml").exits(1);
    project.aicr("import --from helmfile").refused("two clusters named `prod`");
}

#[test]
#[ignore = "needs helmfile"]
fn no_credential_is_written_or_printed() {
    let mut project = repository();
    let release = "{name: app, namespace: app, chart: charts/app, values: [a.yaml, b.yaml.gotmpl], secrets: [c.yaml]}";
    project.write("helmfile.yaml", &format!("releases: [{release}]\n"));
    project.write("a.yaml", &format!("password: {PASSWORD}\nlevel: info\n"));
    project.write("b.yaml.gotmpl", "dsn: 'x-{{ env \"API_TOKEN\" }}'\nstored: ref+echo://looked-up\n");
    project.write("c.yaml", "db: {word: 'ENC[AES256_GCM,data:a1]'}\nsops: {mac: a}\n");
    project.environment.insert("API_TOKEN", "plainword".into());
    let run = project
        .aicr("import --from helmfile --name c --kubernetes 1.34")
        .exits(1)
        .says("`password`, `dsn`, `stored`, `db.word`");
    let written = format!("{:?}{}", project.tree("recipes"), run.text());
    assert!(![PASSWORD, "plainword", "looked-up", "ENC["].iter().any(|secret| written.contains(secret)), "{written}");
    project.aicr("compile").refused("unknown variable `vars.leftOut-app-");
    project.aicr("import --from helmfile --print").ok().says("kind: Secret").omits(PASSWORD).omits("plainword");
}

#[test]
#[ignore = "needs helmfile"]
fn a_generated_certificate_stays_on_the_cluster() {
    let project = repository();
    let secret = manifest(
        "v1",
        "Secret",
        "tls",
        "",
        "data: {tls.crt: {{ $ca.Cert | b64enc }}, tls.key: {{ $ca.Key | b64enc }} }",
    );
    let config = "clientConfig: {url: 'https://a.example.com', caBundle: {{ $ca.Cert | b64enc }} }";
    let webhooks =
        format!("webhooks: [{{name: a.example.com, admissionReviewVersions: [v1], sideEffects: None, {config} }}]");
    let webhook = manifest("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "a", "", &webhooks);
    project.write("charts/app/templates/tls.yaml", &format!("{{{{ $ca := genCA \"a\" 1 }}}}\n{secret}{webhook}"));
    project.write("helmfile.yaml", "releases: [{name: app, namespace: app, chart: charts/app}]\n");
    project.aicr("import --from helmfile").ok().says("no difference").says("Secret/tls in app is under `omit`");
    project.write("../old.yaml", &project.run("helmfile", "--quiet template"));
    project.aicr("diff --against ../old.yaml").ok().says("has no `caBundle` in Git");
}

#[test]
#[ignore = "needs helmfile"]
fn a_password_from_the_environment_is_not_written_under_another_name() {
    let mut project = repository();
    let release = "{name: app, namespace: app, chart: charts/app, values: [app.yaml.gotmpl]}";
    project.write(
        "helmfile.yaml",
        &format!("environments: {{prod: {{values: [prod.yaml.gotmpl]}}}}\n---\nreleases: [{release}]\n"),
    );
    project.write("prod.yaml.gotmpl", "word: {{ requiredEnv \"DB_PASSWORD\" }}\n");
    project.write("app.yaml.gotmpl", "args: [-p, {{ .Values.word }}]\nchart: {{ .Release.Chart }}\n");
    project.environment.insert("DB_PASSWORD", PASSWORD.into());
    project.aicr("import --from helmfile").exits(1).says("were taken: DB_PASSWORD").omits(PASSWORD).omits("chartPath");
    let written = format!("{:?}", project.tree("recipes"));
    assert!(!written.contains(PASSWORD) && written.contains("chart: charts/app"), "{written}");
}

#[test]
#[ignore = "needs helmfile and kustomize"]
fn a_folder_that_is_no_chart_keeps_its_values_and_patches() {
    let project = repository();
    project.write("base/kustomization.yaml", "resources: [a.yaml]\n");
    project.write("base/a.yaml", &deployment("built", ""));
    project.write("plain/a.yaml", &deployment("plain", ""));
    let patch = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "built", "namespace": "a"}, "spec": {"replicas": 5}});
    let images = json!({"images": [{"name": "example.com/built", "newTag": "2"}]});
    let releases = json!([
        {"name": "built", "namespace": "a", "chart": "./base", "values": [images], "strategicMergePatches": [patch]},
        {"name": "plain", "namespace": "a", "chart": "./plain"},
    ]);
    project.write("helmfile.yaml", &to_yaml(&json!({"releases": releases})));
    project.write("../old.yaml", &project.run("helmfile", "--quiet template"));
    project.aicr("import --from helmfile").ok();
    project.aicr("diff --against ../old.yaml").ok().says("2 objects the same");
    project.aicr("render").ok().says("replicas: 5").says("example.com/built:2");
}

//! `import --from`, on files. The old tools themselves evaluate them.

use serde_json::{Value, json};

use crate::support::{Project, deployment, manifest, to_yaml};

const PASSWORD: &str = "hunter2hunter2";

/// A repository named `project` with a chart that prints its values.
fn repository() -> Project {
    let project = Project::empty();
    project.write("charts/app/Chart.yaml", "apiVersion: v2\nname: app\nversion: 1.0.0\n");
    let values = "data: {values: {{ omit .Values \"password\" | toJson | quote }}}";
    let secret =
        manifest("v1", "Secret", "'{{ .Release.Name }}'", "", "stringData: {password: '{{ .Values.password }}'}");
    let template = manifest("v1", "ConfigMap", "'{{ .Release.Name }}'", "", values) + &deployment("web", "");
    project.write(
        "charts/app/templates/all.yaml",
        &format!("{template}{{{{ if .Values.password }}}}\n{secret}{{{{ end }}}}\n"),
    );
    project.commit_all();
    project.git("remote add origin https://git.example.com/team/project.git");
    project
}

#[track_caller]
fn values_of(project: &Project, cluster: &str, component: &str) -> Value {
    crate::support::parse(&project.aicr(&format!("values {cluster} {component}")).ok().stdout)
}

fn only_new_files(project: &Project) -> bool {
    let changed = project.git("status --porcelain");
    changed.lines().all(|line| ["?? aicr.yaml", "?? recipes/", "?? overlays/"].contains(&line))
}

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
    let application = |name: &str, source: &str| {
        manifest(
            "argoproj.io/v1alpha1",
            "Application",
            name,
            "",
            &format!(
                "spec: {{destination: {{name: in-cluster}}, source: {{repoURL: 'https://host/project', {source}}}}}"
            ),
        )
    };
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

//! `diff --against`, `render` and `explain`.

use crate::support::{Project, Run, deployment, job, manifest, parse_all};

const PASSWORD: &str = "hunter2hunter2";

fn project() -> Project {
    let volumes = "volumes: [{name: a, secret: {secretName: login, items: [{key: password, path: password}] } }]";
    let web = deployment("web", volumes).replacen("selector:", "replicas: {{ .Values.replicas }}\n  selector:", 1);
    let secret = manifest("v1", "Secret", "login", "", "stringData: {password: '{{ .Values.password }}'}");
    let random = manifest("v1", "Secret", "random", "", "data: {token: '{{ randAlphaNum 20 | b64enc }}'}");
    let hooks = job("migrate", "pre-install", "") + &job("check", "test", "");
    let project =
        Project::of_chart(&[web, secret, random, hooks].concat(), "allowSecrets: [login], valuesFiles: [values.yaml]");
    project.write("recipes/w/values.yaml", "replicas: 1\n");
    project.write("recipes/values.yaml", &format!("password: {PASSWORD}\nreplicas: 2\n"));
    project
}

#[track_caller]
fn against(project: &Project, manifests: &str) -> Run {
    project.write("../old.yaml", manifests);
    project.aicr("diff c --against ../old.yaml").omits(PASSWORD)
}

#[test]
#[ignore = "needs helm"]
fn only_the_documented_changes_are_allowed_in_either_direction() {
    let project = project();
    let helm = |flags: &str| {
        project.run("helm", &format!("template w recipes/w --namespace w --values recipes/values.yaml {flags}"))
    };
    against(&project, &helm("")).ok().says("no difference; 5 objects the same").says("Helm tests are not deployed");
    against(&project, &helm("--no-hooks")).ok().says("the other side has no hooks");
    against(&project, &project.aicr("render").ok().stdout).ok().says("were not compared");

    against(&project, &helm("").replace("name: main", "name: main, readonly: true")).ok();

    let encoded =
        helm("").replace("stringData: {password: 'hunter2hunter2'}", "data: {password: aHVudGVyMmh1bnRlcjI=}");
    assert!(encoded.contains("aHVudGVy"));
    against(&project, &encoded).ok();

    against(&project, &helm("--set replicas=3")).refused("spec.replicas: 3 -> 2");
    against(&project, &helm("--set password=another-one")).refused("Secret/login in w").omits("another-one");
    against(&project, &format!("{}\n{}", helm(""), deployment("extra", "")))
        .refused("Deployment/extra is only in the other");
    against(&project, &helm("").replace("name: web", "name: web, namespace: other"))
        .refused("Deployment/web in w is only in aicr's");
    against(&project, &(helm("") + "\n---\n{apiVersion: v1, metadata: {name: a}}")).refused("`kind`");
    against(&project, "").refused("has no Kubernetes object");

    project.replace("recipes/main.yaml", "allowSecrets: [login]", "omit: [Secret/login]");
    against(&project, &helm("")).ok().says("the cluster keeps the Secret");
    project.replace("recipes/main.yaml", "Secret/login", "Secret/login, Deployment/web");
    against(&project, &helm("")).refused("Deployment/web in w is only in the other");
}

#[test]
#[ignore = "needs helm"]
fn a_render_has_the_objects_of_the_output_without_credentials() {
    let project = project();
    project.compile();
    let rendered = parse_all(&project.aicr("render c --show-secrets").ok().stdout);
    let written = project.objects("argocd", "c");
    assert!(rendered.len() == written.len() && written.iter().all(|(_, object)| rendered.contains(object)));
    project.aicr("render c w").ok().says("password: (hidden)").omits(PASSWORD).omits("kind: Namespace");
    project.aicr("render c other").refused("unknown component");
    Project::starter().aicr("render").exits(3).says("--charts rendered");
}

#[test]
#[ignore = "needs helm"]
fn an_explanation_follows_a_field_from_its_value_through_each_patch() {
    let project = project();
    project.write("overlays/more.yaml", "kind: Overlay\ncomponents:\n  w:\n    patches:\n    - {target: Deployment/web, merge: {spec: {replicas: 5}}}\n");
    let run =
        project.aicr("explain c Deployment/web spec.replicas").ok().says("value      5").says("w/templates/all.yaml");
    run.says("follows the value `replicas`, set at recipes/values.yaml:2")
        .says("the patch at overlays/more.yaml:5")
        .omits("`password`");
    project
        .aicr("explain deployment/web")
        .ok()
        .says("an overlay for every cluster, overlays/more.yaml:3")
        .says("aicr's own changes");
    project.aicr("explain Deployment/web spec.template.spec.containers[0].image").ok().says("the chart's default");
    project.aicr("explain Job/check").ok().says("does not deploy it");
    project.aicr("explain Application/c-w").ok().says("aicr, which adds it");
    project.aicr("explain Secret/login stringData.password --format json").ok().says("(hidden)").omits(PASSWORD);
    project.aicr("explain Deployment/web spec.replica").refused("did you mean `replicas`?");
    project.aicr("explain Deployment/wbe").refused("did you mean `Deployment/web`?");
    project.aicr("explain c").exits(2);
}

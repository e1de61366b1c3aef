//! `vars` in a fleet, and in what users read.

use crate::support::{CONFIG_MAP, Project, manifest};

fn project(vars: &str) -> Project {
    let project = Project::of_manifests(&CONFIG_MAP.replace("{a: b}", "{a: '{{values.host}}'}"), "");
    project.write("overlays/site.yaml", &format!("kind: Overlay\nvars: {{{vars}}}\n"));
    project.append("overlays/site.yaml", "components:\n  w:\n    values:\n      host: 'web.{{vars.domain}}'\n");
    project
}

#[test]
fn clusters_that_are_written_alike_each_get_their_own_name() {
    let project = project("domain: '{{cluster.name}}.example.com'");
    project.write("recipes/d.yaml", &project.read("recipes/main.yaml").replace("name: c", "name: d"));
    project.compile();
    for cluster in ["c", "d"] {
        let (_, map) =
            project.objects("argocd", cluster).into_iter().find(|(_, each)| each["kind"] == "ConfigMap").unwrap();
        assert_eq!(map["data"]["a"], format!("web.{cluster}.example.com"));
    }
}

#[test]
fn explain_names_the_place_of_each_variable() {
    let explained = project("domain: example.com").aicr("values c w --explain").ok().stdout;
    assert_eq!(explained, "host: web.example.com  # overlays/site.yaml:6, vars.domain from overlays/site.yaml:2\n");
}

#[test]
fn a_credential_stays_one_under_any_name() {
    let project = project("password: hunter2hunter, domain: '{{vars.password}}'");
    project.aicr("compile").refused("`data.a` of ConfigMap/settings in w holds a credential").omits("hunter2");
    project.aicr("values c w").ok().omits("hunter2");

    project.define("manifests: [objects.yaml], allowSecrets: [ConfigMap/settings]");
    project.compile();
    project.commit_all();
    project.replace("overlays/site.yaml", "hunter2hunter", "hunter3hunter");
    project.aicr("diff --base HEAD").says("data.a").omits("hunter");
}

#[test]
fn each_cluster_may_have_its_own_controller() {
    let project = Project::of_manifests(&manifest("v1", "ConfigMap", "m", "", ""), "");
    project.append("aicr.yaml", "argocd: {namespace: gitops, server: 'https://hub.example.com'}\n");
    project.write("recipes/d.yaml", &project.read("recipes/main.yaml").replace("name: c", "name: d"));
    project.append("recipes/d.yaml", "argocd: {namespace: edge, server: null}\n");
    project.compile();
    let root = |cluster: &str| {
        project.yaml(&format!("out/argocd/{cluster}/bootstrap/root.yaml"))["spec"]["destination"].take()
    };
    assert_eq!(root("c"), serde_json::json!({"server": "https://hub.example.com", "namespace": "gitops"}));
    assert_eq!(root("d"), serde_json::json!({"server": "https://kubernetes.default.svc", "namespace": "edge"}));
}

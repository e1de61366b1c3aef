//! `versions` and `outdated`, against repositories on loopback.

use serde_json::json;

use crate::support::server::{Reply, Server, header};
use crate::support::{CONFIG_MAP, Project};

fn fleet() -> Project {
    let web = "{repository: 'https://charts.example.com', name: web, version: 1.2.3}";
    let project = Project::with(&format!(
        "{{kind: Component, name: web, chart: {web}}}\n---\n\
         {{kind: Component, name: db, chart: {{repository: 'oci://registry.example.com/charts/db', version: v0.9.0}}}}\n---\n\
         {{kind: Component, name: plain, manifests: [plain.yaml]}}\n"
    ));
    project.write("recipes/plain.yaml", CONFIG_MAP);
    let canary = "web: {chart: {version: 1.10.0}}, plain: {}";
    for (name, components) in [("a", canary), ("b", "web: {}, db: {}"), ("c", "web: {values: {x: 1}}, db: {}")] {
        let cluster = format!("{{kind: Cluster, name: {name}, kubernetes: '1.34', components: {{{components}}}}}");
        project.write(&format!("recipes/{name}.yaml"), &cluster);
    }
    project
}

#[test]
fn alike_clusters_share_a_column() {
    let project = fleet();
    let table =
        "COMPONENT  b+1     a\ndb         v0.9.0  -\nplain      -       yes\nweb        1.2.3   1.10.0*\n\nb+1: b, c\n";
    assert_eq!(project.aicr("versions").ok().stdout, table);
    let group = json!({"clusters": ["a"], "components": {"plain": null, "web": {"chart": "web", "version": "1.10.0"}}, "overrides": {"web": ["1.10.0"]}});
    assert_eq!(project.aicr("versions a --format json").ok().json(), json!({"groups": [group]}));
    project.aicr("versions d").refused("unknown cluster");
}

/// An index behind a password, and a registry that wants a token and gives its tags in two pages.
fn repositories(project: &Project) -> Server {
    let server = Server::start(|request, _| {
        let (url, authorization) = (request.url(), header(request, "Authorization"));
        let as_json = |body: serde_json::Value| Reply::new(200, "application/json", body.to_string());
        let is_logged_in = authorization == "Basic bWU6c2VzYW1l";
        if url == "/moved/index.yaml" {
            return Reply {
                status: 301,
                headers: vec![("Location".into(), "/helm/index.yaml".into())],
                body: Vec::new(),
            };
        }
        if url == "/helm/index.yaml" && is_logged_in {
            let versions = ["1.2.3", "1.2.10", "1.2.9", "1.10.0", "1.10.0+other", "2.0.0-rc.1", "3.0.0"];
            let entries =
                versions.map(|version| json!({"name": "web", "version": version, "deprecated": version == "3.0.0"}));
            return as_json(json!({"apiVersion": "v1", "entries": {"web": entries}}));
        }
        if url == "/token?service=ours&scope=repository%3Acopy%2Fcharts%2Fdb%3Apull" && is_logged_in {
            return as_json(json!({"token": "granted"}));
        }
        if !url.starts_with("/v2/copy/charts/db/tags/list") || authorization != "Bearer granted" {
            let challenge = format!(r#"Bearer realm="http://{}/token",service="ours""#, header(request, "Host"));
            return Reply { status: 401, headers: vec![("WWW-Authenticate".into(), challenge)], body: Vec::new() };
        }
        if url.ends_with("last=v0.9.0") {
            return as_json(json!({"tags": ["v0.11.0_build", "v1.0.0-beta"]}));
        }
        let mut first = as_json(json!({"tags": ["latest", "sha256-0a.sig", "v0.9.0"]}));
        first.headers.push(("Link".into(), r#"</v2/copy/charts/db/tags/list?last=v0.9.0>; rel="next""#.into()));
        first
    });
    let address = &server.address;
    let mirrors = json!({"https://charts.example.com": format!("http://{address}/moved"), "oci://registry.example.com": format!("oci://{address}/copy")});
    project.append("aicr.yaml", &format!("mirrors: {mirrors}\n"));
    server
}

#[test]
#[ignore = "needs helm"]
fn newer_charts_are_found_through_mirrors_logins_and_pages() {
    let project = fleet();
    let server = repositories(&project);
    project.aicr("outdated").exits(3).says("status 401").omits("newest");
    let added = json!({"repositories": [{"name": "ours", "url": format!("http://{}/moved/", server.address), "username": "me", "password": "sesame"}]});
    project.write("../.config/helm/repositories.yaml", &added.to_string());
    let partly = project.aicr("outdated --format json").exits(3).json();
    assert_eq!((&partly["outdated"][0]["component"], &partly["unknown"]), (&json!("web"), &json!(["db"])));

    project.write(
        "../.config/helm/registry/config.json",
        &json!({"auths": {&server.address: {"auth": "bWU6c2VzYW1l"}}}).to_string(),
    );
    let report = project.aicr("outdated --format json").exits(1).json();
    let expected = json!([
        {"component": "db", "chart": "db", "version": "v0.9.0", "patch": null, "latest": "v0.11.0+build", "clusters": ["b", "c"]},
        {"component": "web", "chart": "web", "version": "1.2.3", "patch": "1.2.10", "latest": "1.10.0+other", "clusters": ["b", "c"]},
    ]);
    assert_eq!(report["outdated"], expected);
    project.aicr("outdated a").ok().says("newest");
    project.aicr("outdated a --pre-releases").refused("2.0.0-rc.1");

    project.replace("recipes/main.yaml", "name: web, version", "name: gone, version");
    project.aicr("outdated a").exits(3).says("has no chart gone");
}

#[test]
fn a_folder_of_archives_stands_for_the_repositories() {
    let project = fleet();
    for file in ["web-1.11.0.tgz", "web-ui-9.0.0.tgz"] {
        project.write(&format!("../charts/{file}"), "");
    }
    project.aicr("outdated a --chart-dir ../charts").refused("1.11.0").omits("9.0.0");
}

#[test]
fn a_busy_registry_without_links_is_read_to_its_last_tag() {
    for page_size in [1000, 100] {
        let is_busy = std::sync::atomic::AtomicBool::new(page_size == 1000);
        let server = Server::start(move |request, _| {
            if is_busy.swap(false, std::sync::atomic::Ordering::Relaxed) {
                return Reply::new(429, "text/plain", "");
            }
            let last = request.url().split_once("last=").map_or("", |(_, last)| last);
            let all =
                (1000..2100).map(|number| format!("0.0.{number}")).chain(["1.0.0_up10".into(), "1.0.0_up9".into()]);
            let tags: Vec<_> = all.filter(|tag| tag.as_str() > last).take(page_size).collect();
            Reply::new(200, "application/json", json!({"tags": tags}).to_string())
        });
        let project = Project::with("");
        project.define(&format!("chart: {{repository: 'oci+http://{}/charts/w', version: 1.0.0+up1}}", server.address));
        assert_eq!(project.aicr("outdated --format json").exits(1).json()["outdated"][0]["latest"], "1.0.0+up10");
    }
}

//! Charts from repositories and registries on loopback, and their pins in the lock.

use base64::Engine;
use serde_json::json;

use crate::support::server::{Reply, Server, file, header};
use crate::support::{CONFIG_MAP, Project, crd, deployment, job, resource, sha256};

/// A project with `site/w-1.0.0.tgz` and an index.
fn publisher(template: &str) -> Project {
    let project = Project::of_chart(template, "");
    package(&project);
    project
}

fn package(project: &Project) {
    project.run("helm", "package recipes/w --destination site");
    project.run("helm", "repo index site");
}

/// Answers only those who have logged in as `me`.
fn private(answer: impl Fn(&str) -> Reply + Send + Sync + 'static) -> Server {
    Server::start(move |request, _| {
        if header(request, "Authorization")
            == format!("Basic {}", base64::engine::general_purpose::STANDARD.encode("me:word"))
        {
            return answer(request.url());
        }
        Reply {
            headers: vec![("WWW-Authenticate".into(), "Basic realm=\"test\"".into())],
            ..Reply::new(401, "text/plain", "")
        }
    })
}

fn serve(project: &Project) -> Server {
    let site = project.root.join("site");
    Server::start(move |request, _| file(&site.join(&request.url()[1..])))
}

#[test]
#[ignore = "needs helm"]
fn only_the_exact_version_is_fetched() {
    for (published, written) in [("1.0.0+up2", "1.0.0"), ("1.0.7", "'1.0'")] {
        let project = Project::of_chart(CONFIG_MAP, "");
        project.replace("recipes/w/Chart.yaml", "1.0.0", published);
        package(&project);
        let server = serve(&project);
        let define = |version| {
            project.define(&format!("chart: {{repository: 'http://{}', version: {version}}}", server.address))
        };
        define(written);
        project.aicr("compile").refused(&format!("version: {published}"));
        define(published);
        project.compile();
    }
}

#[test]
#[ignore = "needs helm"]
fn an_archive_is_pinned_and_then_needs_no_network() {
    let project = publisher(CONFIG_MAP);
    let server = serve(&project);
    let address = format!("http://{}", server.address);
    project.define(&format!("chart: {{repository: '{address}', name: w, version: 1.0.0}}"));
    project.compile();
    let digest = sha256(std::fs::read(project.root.join("site/w-1.0.0.tgz")).unwrap());
    assert_eq!(project.yaml("aicr.lock")["charts"], json!({format!("{address}/w@1.0.0"): format!("sha256:{digest}")}));

    project.replace("recipes/w/templates/all.yaml", "a: b", "a: tampered");
    package(&project);
    project.aicr("compile --check").ok();
    project.aicr("compile --chart-dir site").refused("does not match aicr.lock");
    project.aicr("cache clear").ok();
    project.aicr("compile").refused("does not match aicr.lock").says(&digest);
    project.aicr("compile --update-lock").ok();
    assert_eq!(project.object("ConfigMap", "settings")["data"]["a"], "tampered");

    project.replace("recipes/main.yaml", "1.0.0", "2.0.0");
    project.aicr("compile").refused("has no chart w 2.0.0");
    project.aicr("compile --chart-dir site").refused("has no w-2.0.0.tgz");
    project.define("chart: {path: ../site/w-1.0.0.tgz}");
    project.compile();
}

#[test]
#[ignore = "needs helm"]
fn a_repository_that_does_not_answer_is_could_not_find_out() {
    let server = Server::start(|_, _| Reply::new(503, "text/plain", ""));
    let project = Project::with("");
    project.define(&format!("chart: {{repository: 'http://{}', version: 1.0.0}}", server.address));
    project.aicr("compile").exits(3).says("cannot fetch w 1.0.0").says("--chart-dir");
}

#[test]
#[ignore = "needs helm"]
fn the_users_repository_login_works_through_a_mirror() {
    let project = publisher(CONFIG_MAP);
    let site = project.root.join("site");
    let server = private(move |url| file(&site.join(&url[1..])));
    project.define("chart: {repository: 'https://charts.example.com', version: 1.0.0}");
    project.append("aicr.yaml", &format!("mirrors: {{'https://charts.example.com': 'http://{}'}}\n", server.address));
    project.aicr("compile").exits(3).says("401");
    project.run("helm", &format!("repo add ours http://{} --username me --password word", server.address));
    project.compile();
    assert!(project.read("aicr.lock").contains("https://charts.example.com/w@1.0.0"));
}

#[test]
#[ignore = "needs helm"]
fn the_users_registry_login_works() {
    let project = publisher(CONFIG_MAP);
    let blobs = [
        br#"{"name":"w","version":"1.0.0","apiVersion":"v2"}"#.to_vec(),
        std::fs::read(project.root.join("site/w-1.0.0.tgz")).unwrap(),
    ];
    let name = |bytes: &[u8]| format!("sha256:{}", sha256(bytes));
    let describe = |kind: &str, bytes: &[u8]| json!({"mediaType": format!("application/vnd.cncf.helm.{kind}"), "digest": name(bytes), "size": bytes.len()});
    let kind = "application/vnd.oci.image.manifest.v1+json";
    let manifest = json!({"schemaVersion": 2, "mediaType": kind, "config": describe("config.v1+json", &blobs[0]), "layers": [describe("chart.content.v1.tar+gzip", &blobs[1])]});
    let server = private(move |url| {
        let blob = blobs.iter().find(|blob| url.ends_with(&name(blob))).cloned();
        let mut reply = blob.map_or_else(
            || Reply::new(200, kind, manifest.to_string()),
            |blob| Reply::new(200, "application/octet-stream", blob),
        );
        reply.headers.push(("Docker-Content-Digest".into(), name(&reply.body)));
        reply
    });
    project.define(&format!("chart: {{repository: 'oci+http://{}/charts', name: w, version: 1.0.0}}", server.address));
    project.aicr("compile").exits(3).says("helm registry login");
    project.run("helm", &format!("registry login {} --plain-http --username me --password word", server.address));
    project.compile();
    project.object("ConfigMap", "settings");
}

#[test]
#[ignore = "needs helm"]
fn a_contract_lets_a_chart_of_ones_own_be_linked() {
    let switched = |switch: &str, text: String| format!("{{{{- if .Values.{switch} }}}}\n{text}{{{{- end }}}}\n");
    let template = [
        crd("Widget", ""),
        deployment("operator", ""),
        switched("cleanup", job("erase", "pre-delete", "")),
        switched("sample", resource("Widget", "one", "")),
    ];
    let project = Project::of_chart(&template.concat(), "");
    project.write("recipes/w/values.yaml", "cleanup: true\nsample: false\n");
    package(&project);
    let define = |values: &str| {
        project.define(&format!(
            "charts: linked, chart: {{repository: 'https://charts.example.com', version: 1.0.0}}, values: {{{values}}}"
        ))
    };
    define("");
    project.aicr("compile").refused("aicr contract w --version 1.0.0");
    project.aicr("contract w --chart-dir site").ok();
    project.aicr("compile").refused("the pre-delete hook Job/erase").says("set `cleanup` to false");
    define("cleanup: false, sample: true");
    project.aicr("compile").refused("Widget objects that could get stuck in Terminating");
    define("cleanup: false");
    project.compile();
}

//! The smaller commands, and manners on a terminal.

use std::process::Stdio;

use crate::support::server::{Reply, Server};
use crate::support::{Project, parse};

#[test]
fn init_overwrites_nothing_and_takes_the_remote() {
    let project = Project::empty();
    project.git("init --quiet");
    project.git("remote add origin https://me:hunter22@git.example.com/ops.git");
    project.aicr("init").ok();
    assert_eq!(project.yaml("aicr.yaml")["repository"], "https://git.example.com/ops.git");
    project.write("aicr.yaml", "repository: ours\n");
    project.aicr("init").refused("exist already");
    project.aicr("init --ci gitlab").ok();
    assert_eq!(project.read("aicr.yaml"), "repository: ours\n");
    assert!(parse(&project.read(".gitlab-ci.yml"))["aicr-review"]["script"].is_array());
}

#[test]
fn init_points_editors_at_schemas_that_exist() {
    let project = Project::starter();
    for path in ["aicr.yaml", "recipes/clusters/h100-eks.yaml", "overlays/site.yaml"] {
        let text = project.read(path);
        let schema = text.lines().next().unwrap().split_once("$schema=").unwrap().1;
        assert!(project.root.join(path).with_file_name(schema).exists());
    }
    let schema = project.aicr("schema cluster").ok().json();
    assert_eq!(schema["properties"]["kind"]["const"], "Cluster");
    assert_eq!(schema["additionalProperties"], false);
}

#[test]
fn wrong_usage_exits_2() {
    let project = Project::starter();
    for arguments in ["", "compile --target helm", "compile --check --commit", "compile --branch x", "values"] {
        project.aicr(arguments).exits(2);
    }
    project.aicr("plan h100-ek").refused("did you mean `h100-eks`");
    Project::empty().aicr("compile").refused("aicr init");
}

#[test]
fn a_closed_pipe_is_no_failure() {
    let project = Project::starter();
    for arguments in ["schema", "completions bash", "plan h100-eks", "list", "compile"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = project.aicr_command(arguments).stdout(writer).stderr(Stdio::piped()).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{arguments}: {output:?}");
    }
}

#[test]
fn colour_is_for_terminals_and_yields_to_no_color() {
    let mut project = Project::empty();
    project.aicr("compile").says("error").omits("\x1b[");
    project.environment.insert("CLICOLOR_FORCE", "1".into());
    project.aicr("compile").says("\x1b[");
    project.environment.insert("NO_COLOR", "1".into());
    project.aicr("compile").says("error").omits("\x1b[");
}

#[test]
fn the_json_of_a_gateway_never_passes_for_an_api_servers_answer() {
    let mut project = Project::starter();
    project.compile();
    project.commit_all();
    project.environment.insert("KUBECONFIG", "../kubeconfig".into());
    for (status, body, reason) in [(200, "{}", "not from an API server"), (403, r#"{"error": "no"}"#, "status 403")] {
        let server = Server::start(move |_, _| Reply::new(status, "application/json", body));
        let config = format!(
            "current-context: c\ncontexts: [{{name: c, context: {{cluster: c}}}}]\nclusters: [{{name: c, cluster: {{server: 'http://{}'}}}}]\n",
            server.address
        );
        project.write("../kubeconfig", &config);
        project.aicr("status").exits(3).says(reason);
    }
}

#[test]
fn a_drivers_image_is_listed_with_the_tag_that_nodes_pull() {
    let image = |name: &str| format!("repository: example.com, image: {name}, version: '580'");
    let listed = |spec: &str, flags: &str| {
        let driver =
            crate::support::manifest("nvidia.com/v1alpha1", "NVIDIADriver", "d", "", &format!("spec: {{{spec} }}"));
        let project = Project::of_manifests(&driver, "");
        project.append("recipes/main.yaml", "provides: [nvidia.com/v1alpha1]\n");
        let run = project.aicr(&format!("images {flags}")).ok();
        assert_eq!(run.stdout.contains('<'), run.stderr.contains("--node os="));
        Vec::from_iter(run.stdout.lines().filter_map(|line| line.strip_prefix("example.com/")).map(str::to_owned))
    };
    let [driver, gds, gdrcopy] = ["driver", "gds", "gdrcopy"].map(image);
    let spec = format!("{driver}, gds: {{{gds}}}, gdrcopy: {{enabled: false, {gdrcopy}}}");
    assert_eq!(listed(&spec, ""), ["driver:580-<os>", "gds:580-<os>"]);
    assert_eq!(
        listed(&driver, "--node os=rhel9 --node os=ubuntu22.04"),
        ["driver:580-rhel9", "driver:580-ubuntu22.04"]
    );
    assert_eq!(listed(&format!("{driver}, usePrecompiled: true"), "--node os=rhel9"), ["driver:580-<kernel>-rhel9"]);
    assert_eq!(listed(&driver.replace("580", "sha256:0a"), ""), ["driver@sha256:0a"]);
}

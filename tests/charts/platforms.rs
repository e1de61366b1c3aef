//! The clusters and add-ons of the guide to Slurm and KServe.

use serde_json::{Value, json};

use crate::support::stacks::{mirror_gateway_api, with_what_it_needs};
use crate::support::{Project, code_blocks, items, parse, text, to_yaml};

/// Returns a project with the guide's cluster for a platform, and with these fields merged into the cluster.
fn project_for(platform: &str, fields: &Value) -> Project {
    let project = Project::with("").using_real_charts();
    write_cluster(&project, platform, fields);
    project
}

fn write_cluster(project: &Project, platform: &str, fields: &Value) {
    let mut clusters = code_blocks("docs/guides/platforms.md", "yaml").into_iter().map(|block| parse(&block));
    let mut cluster = clusters.find(|each| each["criteria"]["platform"] == platform).unwrap();
    cluster["name"] = json!("c");
    json_patch::merge(&mut cluster, fields);
    project.write("recipes/main.yaml", &to_yaml(&cluster));
}

#[test]
#[ignore = "needs helm and the test data"]
fn real_images_that_kserve_and_agentgateway_start_are_mirrored() {
    let mut fields = parse(&code_blocks("docs/guides/air-gap.md", "yaml")[0]);
    fields["images"]["cr.agentgateway.dev"] = json!("registry.example.com/gateway");
    fields["components"] = with_what_it_needs("agentgateway");
    let project = project_for("kserve", &fields);
    mirror_gateway_api(&project);
    project.compile().omits("warning");
    let mut pairs = project.aicr("images --pairs --node os=cos --node arch=amd64").ok().omits("kserve/agent:latest");
    for name in ["agent", "router", "art-explainer", "storage-initializer"] {
        pairs =
            pairs.says(&format!("docker.io/kserve/{name}:v0.20.0 registry.example.com/hub/kserve/{name}:v0.20.0\n"));
    }
    pairs.says("cr.agentgateway.dev/agentgateway:v1.4.1 registry.example.com/gateway/agentgateway:v1.4.1\n");
    let router = parse(text(&project.object("ConfigMap", "inferenceservice-config")["data"]["router"]));
    assert_eq!(router["image"], "registry.example.com/hub/kserve/router:v0.20.0");
}

#[test]
#[ignore = "needs helm and the test data"]
fn real_slurm_workers_are_disrupted_only_when_they_change_or_leave() {
    let with = |sets: &str| json!({"components": {"slurm": {"values": {"nodesets": parse(sets)}}}});
    let project = project_for("slurm", &with("gpu: {replicas: 4}"));
    project.compile();
    project.commit_all();
    for (sets, is_disruptive) in [
        ("gpu: {replicas: 8}", false),
        ("{gpu: {replicas: 4}, cpu: {replicas: 2}}", false),
        ("gpu: {replicas: 1}", true),
        ("gpu: {replicas: 4, slurmd: {image: {tag: other}}}", true),
    ] {
        write_cluster(&project, "slurm", &with(sets));
        let report = project.aicr("diff --base HEAD").ok().says("NodeSet").text();
        assert_eq!(report.contains("a set of Slurm workers changes"), is_disruptive, "{sets}: {report}");
    }
}

#[test]
#[ignore = "needs helm and the test data"]
fn real_add_ons_get_the_settings_that_the_guide_describes() {
    let components = "{grove: {}, slurm: {values: {loginsets: {main: {}}}}}";
    let project = project_for("slurm", &json!({"criteria": {"scheduler": "volcano"}, "components": parse(components)}));
    project.compile().omits("warning");
    assert_eq!(project.object("LoginSet", "slurm-login-main")["spec"]["service"]["spec"]["type"], "ClusterIP");
    project.aicr("render c grove").ok().says("podgroups.scheduling.volcano.sh");
    assert!(project.wave("c", "volcano-crds") < project.wave("c", "grove"));

    // Slinky's webhook rejects a Controller until this ConfigMap exists.
    let controller = project.object("Controller", "slurm");
    let (path, _) = project.find("ConfigMap", text(&items(&controller["spec"]["configFileRefs"])[0]["name"])).unwrap();
    assert!(path.contains("slurm/inputs"), "{path}");

    write_cluster(&project, "slurm", &parse("{criteria: {service: rke2}, components: [topograph]}"));
    project.aicr("compile").refused("infiniband-k8s");
}

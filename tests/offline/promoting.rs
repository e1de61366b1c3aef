//! `promote` and `versions`.

use serde_json::json;

use crate::support::git::{clone_of, script, with_origin};
use crate::support::{Project, deployment};

const CLUSTERS: [(&str, &str, &str); 4] = [
    ("canary-1", "canary", "a"),
    ("staging-1", "staging", "a"),
    ("staging-2", "staging", "b"),
    ("live-1", "live", "a"),
];

/// Four clusters in three rings, which run the component `web`. `overlays` is the text of overlays/rings.yaml.
pub fn rings(overlays: &str) -> Project {
    let project = Project::with(
        "kind: Criterion\nname: ring\nvalues: [canary, staging, live]\n---\nkind: Criterion\nname: site\nvalues: [a, b]\n---\n\
         kind: Recipe\nname: base\ncomponents:\n  web: {manifests: [web.yaml], values: {replicas: 1, image: {tag: v1}}}\n",
    );
    let template = deployment("web", "").replace("web:1", "web:{{values.image.tag}}");
    project.write("recipes/web.yaml", &template.replacen("spec:\n", "spec:\n  replicas: {{values.replicas}}\n", 1));
    for (name, ring, site) in CLUSTERS {
        let cluster = format!(
            "kind: Cluster\nname: {name}\nrecipe: base\nkubernetes: '1.34'\ncriteria: {{ring: {ring}, site: {site}}}\n"
        );
        project.write(&format!("recipes/{name}.yaml"), &cluster);
    }
    project.write("overlays/rings.yaml", overlays);
    project.compile();
    project.commit_all();
    project
}

pub fn overlay(conditions: &str, values: &str) -> String {
    format!("---\nkind: Overlay\nmatch: {{{conditions}}}\ncomponents:\n  web:\n    values: {{{values}}}  # why\n")
}

/// The tag and the number of replicas in each cluster's output.
pub fn running(project: &Project) -> [String; 4] {
    CLUSTERS.map(|(name, ..)| {
        let (_, web) =
            project.objects("argocd", name).into_iter().find(|(_, each)| each["kind"] == "Deployment").unwrap();
        let image = web["spec"]["template"]["spec"]["containers"][0]["image"].as_str().unwrap();
        format!("{} x{}", image.rsplit(':').next().unwrap(), web["spec"]["replicas"])
    })
}

const PROMOTE: &str = "promote ring=canary ring=staging";

#[test]
fn only_the_version_changes_and_only_in_place() {
    let text = |tag: &str| {
        let staging = overlay("ring: staging", &format!("image: {{ tag: '{tag}' }}, replicas: 3"));
        format!("# Rings\n{}{staging}", overlay("ring: canary", "image: {tag: v3}, replicas: 2")).replace('\n', "\r\n")
    };
    let project = rings(&text("v2"));
    let planned = project.aicr(&format!("{PROMOTE} --dry-run --format json")).ok().json();
    let promoted = json!({"setting": "web values.image.tag", "before": "v2", "after": "v3", "clusters": ["staging-1", "staging-2"]});
    assert_eq!((&planned["promoted"], project.git("status --short").as_str()), (&json!([promoted]), ""));
    project.aicr(&format!("{PROMOTE} wbe")).refused("did you mean `web`?");

    project.aicr(&format!("{PROMOTE} web --commit")).ok().says("v2 -> v3").omits("warning");
    assert_eq!(project.read("overlays/rings.yaml"), text("v3"));
    assert_eq!(
        (running(&project), project.git("status --short")),
        (["v3 x2", "v3 x3", "v3 x3", "v1 x1"].map(String::from), "".into())
    );
    project.aicr(&format!("{PROMOTE} --commit")).ok().says("no cluster of ring=staging changes").omits("committed");
}

#[test]
fn a_value_that_other_rings_share_is_overridden_for_the_ring() {
    let canary = overlay("ring: canary", "image: {tag: v3}");
    for staging in
        ["".into(), overlay("ring: staging", "replicas: 1"), "---\nkind: Overlay\nmatch: {ring: staging}\n".to_owned()]
    {
        let project = rings(&(canary.clone() + &staging));
        project.aicr(&format!("{PROMOTE} --commit")).ok().omits("warning");
        assert_eq!(running(&project), ["v3 x1", "v3 x1", "v3 x1", "v1 x1"]);
    }
}

#[test]
fn a_version_is_followed_into_variables_and_values_files() {
    let of_ring = |ring: &str, fields: &str| format!("---\nkind: Overlay\nmatch: {{ring: {ring}}}\n{fields}\n");
    let project = rings(&(of_ring("canary", "vars: {release: '1.10'}") + &of_ring("staging", "vars: {release: old}")));
    project.append("aicr.yaml", "vars: {release: v1}\n");
    project.replace("recipes/main.yaml", "tag: v1", "tag: '{{vars.release}}'");
    project.commit_all();
    project.aicr(&format!("{PROMOTE} --commit")).ok().says("vars.release: old -> 1.10");
    assert_eq!(running(&project), ["1.10 x1", "1.10 x1", "1.10 x1", "v1 x1"]);

    let project = rings(&overlay("ring: canary", "image: {tag: v3}"));
    project.write("values/staging.yaml", "image:\n  tag: v2 # pinned\n");
    project.append(
        "overlays/rings.yaml",
        &of_ring("staging", "components: {web: {valuesFiles: [../values/staging.yaml]}}"),
    );
    project.aicr(&format!("{PROMOTE} --commit --dry-run")).exits(2);
    project.aicr(&format!("{PROMOTE} --commit")).refused("uncommitted sources");
    project.aicr(PROMOTE).ok();
    assert_eq!(project.read("values/staging.yaml"), "image:\n  tag: v3 # pinned\n");
}

#[test]
fn a_version_for_one_site_goes_only_to_that_site() {
    let overlays = overlay("ring: canary, site: a", "image: {tag: v3}") + &overlay("ring: staging", "image: {tag: v2}");
    let project = rings(&overlays);
    project.aicr(&format!("{PROMOTE} --commit")).ok().says("stays at v2 on staging-2, and the first ring has v3");
    assert_eq!(running(&project), ["v3 x1", "v3 x1", "v2 x1", "v1 x1"]);
}

#[test]
fn an_override_is_named_marked_and_kept() {
    let project = rings(&(overlay("ring: canary", "image: {tag: v3}") + &overlay("ring: staging", "image: {tag: v2}")));
    project.append("recipes/staging-2.yaml", "components: {web: {values: {image: {tag: v2-fix}}}}\n");
    project.commit_all();
    project
        .aicr(&format!("{PROMOTE} --commit"))
        .ok()
        .says("staging-2 stays at v2-fix: its own override")
        .says("recipes/staging-2.yaml:6");
    assert_eq!(running(&project), ["v3 x1", "v3 x1", "v2-fix x1", "v1 x1"]);
    let table = project.aicr("versions").ok().stdout;
    assert_eq!(Vec::from_iter(table.lines().nth(2).unwrap().split_whitespace()), ["web", "v3", "v1", "v2-fix*"]);

    project
        .aicr("promote ring=staging ring=live --commit")
        .ok()
        .says("staging-2 overrides web values.image.tag with v2-fix");
    assert_eq!(running(&project)[3], "v3 x1");
}

#[test]
fn an_overlay_for_two_rings_is_left_alone() {
    let shared =
        "---\nkind: Overlay\nmatch: {ring: [staging, live]}\ncomponents: {web: {values: {image: {tag: v2}}}}\n";
    let project = rings(&(overlay("ring: canary", "image: {tag: v3}") + shared));
    project.aicr(&format!("{PROMOTE} --commit")).refused("applies to other rings too");
    assert_eq!(project.git("status --short"), "");
}

#[test]
fn a_tag_never_gets_another_images_name_or_digest() {
    for (template, canary, staging) in [
        ("{{values.name}}:{{values.image.tag}}", "name: fork", "name: web"),
        ("web:{{values.image.tag}}{{values.pin}}", "pin: ''", "pin: '@sha256:ab'"),
    ] {
        let project = rings(
            &(overlay("ring: canary", &format!("image: {{tag: v3}}, {canary}"))
                + &overlay("ring: [staging, live]", staging)),
        );
        project.replace("recipes/web.yaml", "web:{{values.image.tag}}", template);
        project.commit_all();
        project.aicr(&format!("{PROMOTE} --commit")).refused("and the first ring runs");
        assert_eq!(project.git("status --short"), "");
    }
}

#[test]
fn a_rejected_push_is_finished_by_running_the_command_again() {
    let project = rings(&overlay("ring: canary", "image: {tag: v3}"));
    let origin = with_origin(&project);
    script(&project, "../origin.git/hooks/pre-receive", "exit 1");
    project.aicr(&format!("{PROMOTE} --push")).exits(1);
    project.remove("../origin.git/hooks/pre-receive");
    project.aicr(&format!("{PROMOTE} --push")).ok();
    assert_eq!(running(&clone_of(&origin, ""))[1], "v3 x1");
}

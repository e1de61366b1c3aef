//! Charts and manifests in another Git repository, at a tag.

use crate::support::{Project, manifest};

fn config_map(name: &str, value: &str) -> String {
    manifest("v1", "ConfigMap", name, "", &format!("data: {{a: {value}}}"))
}

#[test]
#[ignore = "needs helm and kustomize"]
fn a_tag_is_pinned_in_the_lock() {
    let upstream = Project::empty();
    upstream.chart("w", &config_map("of-chart", "one"));
    upstream.write("plain/a.yaml", &config_map("of-file", "one"));
    upstream.write("base/kustomization.yaml", "resources: [b.yaml]\nnamePrefix: of-\n");
    upstream.write("base/b.yaml", &config_map("base", "one"));
    upstream.write(".gitattributes", "plain export-ignore\n");
    upstream.write("../private.yaml", &config_map("private", "one"));
    std::os::unix::fs::symlink(upstream.home.path().join("private.yaml"), upstream.root.join("plain/link.yaml"))
        .unwrap();
    upstream.commit_all();
    upstream.git("tag --annotate --message release v1");

    let at = |path: &str| format!("'https://git.example.com/up//{path}?ref=v1'");
    let project = Project::with("");
    project.append(
        "aicr.yaml",
        &format!("mirrors: {{'https://git.example.com/up': 'file://{}'}}\n", upstream.root.display()),
    );
    project.define(&format!(
        "chart: {{path: {}}}, files: [{}], kustomize: {}",
        at("recipes/w"),
        at("plain/*.yaml"),
        at("base")
    ));
    project.commit_all();
    project.aicr("compile --commit").ok().omits("warning");
    let values =
        || ["of-chart", "of-file", "of-base"].map(|name| project.object("ConfigMap", name)["data"]["a"].take());
    assert_eq!(values(), ["one"; 3]);
    assert!(project.find("ConfigMap", "private").is_none());
    assert_eq!(project.yaml("aicr.lock")["git"]["https://git.example.com/up@v1"], upstream.git("rev-parse HEAD"));
    assert!(project.tree("out").values().all(|file| !file.contains("/tmp/")));

    project.aicr("vendor").ok().says("vendor/charts has 1 file");
    project.aicr("cache clear").ok();
    project.replace("aicr.yaml", "file://", "file:///gone");
    project.aicr("compile --check").ok();
    project.aicr("cache clear").ok();
    project.write(&format!("vendor/charts/{}.pack", upstream.git("rev-parse HEAD")), "PACK");
    project.aicr("compile --check").refused("does not hold the pinned commit");
    project.replace("aicr.yaml", "file:///gone", "file://");
    project.remove("vendor");
    project.aicr("compile --check").ok();

    for file in ["recipes/w/templates/all.yaml", "plain/a.yaml", "base/b.yaml"] {
        upstream.replace(file, "one", "two");
    }
    upstream.commit_all();
    upstream.git("tag --force v1");
    project.aicr("compile --check").ok();
    project.aicr("cache clear").ok();
    project.aicr("compile").refused("has moved");
    project.aicr("compile --update-lock").ok();
    assert_eq!(values(), ["two"; 3]);

    project.replace("recipes/main.yaml", "ref=v1", "ref=main");
    project.aicr("compile").refused("has no tag `main`");
}

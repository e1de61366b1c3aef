//! `rollback` and `--accept`.

use crate::promoting::{overlay, rings, running};
use crate::support::git::{clone_of, with_origin};
use crate::support::{Project, claim};

/// Commits the sources with their output.
fn release(project: &Project, edit: impl FnOnce()) -> String {
    edit();
    project.compile();
    project.commit_all();
    project.git("rev-parse HEAD")
}

fn upgraded() -> Project {
    let project = rings(&overlay("ring: live", "replicas: 3"));
    release(&project, || project.replace("recipes/main.yaml", "tag: v1", "tag: v2"));
    project
}

#[test]
fn the_last_change_is_undone_on_top_of_what_others_pushed() {
    let project = rings(&overlay("ring: live", "replicas: 3"));
    let origin = with_origin(&project);
    let other = clone_of(&origin, "");
    release(&other, || other.replace("recipes/main.yaml", "tag: v1", "tag: v2"));
    release(&other, || other.write("README.md", "Notes\n"));
    other.git("push --quiet");
    project.write("notes.txt", "mine\n");
    project.git("add notes.txt");

    project.aicr("rollback --push").ok().says("v2 -> v1").says("committed and pushed");
    other.git("pull --quiet");
    assert_eq!(running(&other), ["v1 x1", "v1 x1", "v1 x1", "v1 x3"]);
    assert_eq!((other.exists("README.md"), project.git("status --short").as_str()), (true, "A  notes.txt"));
    other.aicr("compile --check").ok();
    project.aicr("rollback --push").refused("is itself a rollback");
}

#[test]
fn a_named_commit_is_undone_unless_a_later_one_is_in_the_way() {
    let project = upgraded();
    let upgrade = project.git("rev-parse HEAD");
    release(&project, || project.replace("overlays/rings.yaml", "replicas: 3", "replicas: 4"));
    project.aicr(&format!("rollback {upgrade} --dry-run")).ok().says("would edit recipes/main.yaml");
    assert_eq!(project.git("status --short"), "");
    let undone = project.aicr(&format!("rollback {upgrade} --commit --format json")).ok().json();
    assert_eq!((undone["commits"].as_array().unwrap().len(), running(&project)[3].as_str()), (2, "v1 x4"));
    project.aicr("rollback HEAD").refused("changes no source");

    release(&project, || project.replace("recipes/main.yaml", "tag: v1", "tag: v5"));
    project.aicr(&format!("rollback {upgrade}")).refused("a later commit changed the same lines");
    assert_eq!(project.git("status --short"), "");
    project.append("recipes/main.yaml", "# mine\n");
    project.aicr("rollback").refused("uncommitted changes to recipes/main.yaml");
    assert!(project.read("recipes/main.yaml").ends_with("# mine\n"));
}

#[test]
fn some_clusters_go_back_by_overrides_or_not_at_all() {
    let project = upgraded();
    project.aicr("rollback --cluster live-1 --match site=b --commit").ok().says("overrides of live-1, staging-2");
    assert_eq!(running(&project), ["v2 x1", "v2 x1", "v1 x1", "v1 x3"]);

    release(&project, || project.replace("overlays/rings.yaml", "replicas: 3", "replicas: 4"));
    project.aicr("rollback --match ring=canary").refused("would change nothing on canary-1");
    project.aicr("rollback --match ring=live --commit").ok().says("edited overlays/rings.yaml").omits("overrides");

    release(&project, || project.replace("recipes/web.yaml", "example.com/web", "example.com/fork"));
    project.aicr("rollback --cluster live-1").refused("cannot be undone for live-1 alone: web would still differ");
    assert_eq!(project.git("status --short"), "");
}

/// A project whose last commit changed the storage class of a PVC. Returns the name of the hazard of going back.
fn with_hazard() -> (Project, String) {
    let project = Project::of_manifests(&claim("data", "slow"), "");
    release(&project, || ());
    project.replace("recipes/objects.yaml", "slow", "fast");
    project.commit_all();
    let forward = project.aicr("compile").exits(1).hazards().remove(0);
    project.aicr(&format!("compile --commit --accept {forward}")).ok();
    assert!(project.git("log -1 --format=%B").contains(&format!("\nAicr-Accept: {forward}\n")));
    let back = project.aicr("rollback --commit").refused("--accept").hazards().remove(0);
    assert_eq!(project.git("status --short"), "");
    (project, back)
}

#[test]
fn an_accepted_hazard_is_honoured_by_ci_until_it_is_deployed() {
    let (project, hazard) = with_hazard();
    let origin = with_origin(&project);
    project.git("switch --quiet --create fix");
    project.aicr(&format!("rollback --push --accept {hazard}")).ok();
    let runner = clone_of(&origin, "--branch fix");
    assert!(runner.aicr("diff --base origin/main --format json").ok().json()["hazards"][0]["accepted"] == true);
    runner.aicr("compile --check").ok();

    runner.git("switch --quiet main");
    runner.git("merge --quiet --squash fix");
    runner.git("commit --quiet --no-edit");
    runner.aicr("diff --base origin/main").ok();
    runner.git("commit --quiet --amend --message 'No trailer'");
    runner.aicr("diff --base origin/main").exits(1);

    // The same hazard comes up again later, and the old trailer no longer counts.
    project.replace("recipes/objects.yaml", "slow", "fast");
    project.aicr("compile").refused("hazard");
}

#[test]
fn output_on_its_own_branch_follows_a_rollback_of_the_sources() {
    let project = Project::of_manifests(&claim("data", "slow"), "");
    project.append("aicr.yaml", "branch: deploy\n");
    project.commit_all();
    let origin = with_origin(&project);
    let publish = "compile --push --branch deploy";
    project.aicr(publish).ok();
    project.replace("recipes/objects.yaml", "slow", "fast");
    project.commit_all();
    project.git("push --quiet origin main");
    let forward = project.aicr(publish).exits(1).hazards().remove(0);
    project.aicr(&format!("{publish} --accept {forward}")).ok();

    let back = project.aicr("rollback --push").exits(1).hazards().remove(0);
    project.aicr(&format!("rollback --push --accept {back}")).ok().says("the output is on its own branch");
    let runner = clone_of(&origin, "");
    runner.aicr(publish).ok().says("committed and pushed");
    assert!(runner.git("grep storageClassName origin/deploy -- '*/persistentvolumeclaim*'").contains("slow"));
}

#[test]
fn only_sources_are_restored_and_a_merged_rollback_is_not_undone() {
    let project = rings("");
    release(&project, || {
        project.replace("recipes/main.yaml", "tag: v1", "tag: v2");
        project.write("tools/build.yaml", "steps: []\n");
    });
    project.git("switch --quiet --create fix");
    project.append("recipes/live-1.yaml", "description: mine\n");
    project.aicr("rollback --commit").refused("uncommitted sources");
    project.git("stash --quiet");
    project.aicr("rollback --commit").ok();
    assert!(project.exists("tools/build.yaml"));
    project.git("switch --quiet main");
    project.git("merge --quiet --no-ff --no-edit fix");
    project.aicr("rollback").refused("is itself a rollback");

    project.append("recipes/live-1.yaml", "componets: {}\n");
    project.commit_all();
    project.aicr("rollback --commit").ok();
    project.aicr("compile --check").ok();
}

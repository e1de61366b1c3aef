//! Hazards are judged against what the clusters follow, wherever that is.

use crate::support::git::{clone_of, with_origin};
use crate::support::{CONFIG_MAP, Project, Run, crd, deployment};

const HAZARD: &str = "immutable/Deployment/app";

/// A project in `folder`, whose output has been published with these flags.
fn deployed(folder: &str, settings: &str, flags: &str) -> Project {
    let mut project = Project::empty();
    let top = project.root.clone();
    project.git("init --quiet");
    project.root = top.join(folder);
    project.write("aicr.yaml", &format!("repository: https://git.example.com/origin.git\n{settings}\n"));
    project.write("recipes/objects.yaml", &deployment("app", ""));
    project.define("manifests: [objects.yaml]");
    project.commit_all();
    project.aicr(&format!("compile --commit {flags}")).ok();
    project
}

fn change_selector(project: &Project) {
    project.replace("recipes/objects.yaml", "app: app", "app: other");
    project.commit_all();
}

fn settings(project: &Project, fields: &str) {
    project.write("aicr.yaml", &format!("repository: https://git.example.com/origin.git\n{fields}\n"));
}

#[test]
fn output_is_found_after_the_settings_change() {
    let on_deploy = "--branch deploy";
    for (before, flags_before, after, flags_after) in [
        ("", "", "out: deploy", ""),
        ("out: a/b", "", "", ""),
        ("", "", "branch: deploy", on_deploy),
        ("branch: deploy", on_deploy, "", ""),
        ("branch: deploy", on_deploy, "branch: live", "--branch live"),
        ("branch: deploy", on_deploy, "branch: deploy\nout: other", on_deploy),
        ("branch: deploy", on_deploy, "branch: deploy\npath: clusters", on_deploy),
    ] {
        let project = deployed("", before, flags_before);
        project.git("tag before");
        settings(&project, after);
        project.commit_all();
        change_selector(&project);
        for command in [&format!("compile --commit {flags_after}"), "compile", "diff --base before", "diff --base HEAD"]
        {
            project.aicr(command).refused(HAZARD);
        }
    }
}

#[test]
fn output_is_found_after_it_was_deleted_or_the_project_moved() {
    let project = deployed("", "", "");
    project.git("rm -r --quiet out");
    change_selector(&project);
    project.aicr("compile").refused(HAZARD);

    for (fields, flags) in [("", ""), ("branch: deploy", "--branch deploy")] {
        let mut project = deployed("old", fields, flags);
        project.git("checkout --quiet -b topic");
        let moved = project.root.with_file_name("new");
        std::fs::rename(&project.root, &moved).unwrap();
        project.root = moved;
        project.replace("recipes/objects.yaml", "app: app", "app: other");
        for _committed in [false, true] {
            project.aicr(&format!("compile --commit {flags}")).refused(HAZARD);
            project.aicr("diff --base main").refused(HAZARD);
            project.commit_all();
        }
    }
}

#[test]
fn a_neighbouring_project_is_no_baseline() {
    let mut project = deployed("first", "", "");
    project.root = project.root.with_file_name("second");
    settings(&project, "");
    project.write("recipes/objects.yaml", &deployment("app", "").replace("app: app", "app: other"));
    project.define("manifests: [objects.yaml]");
    project.aicr("diff --base main").ok().says("new cluster");
}

#[test]
fn a_clone_that_lacks_the_baseline_fetches_it_or_stops() {
    let origin = deployed("", "branch: deploy", "--branch deploy");
    change_selector(&origin);
    let clone = clone_of(&with_origin(&origin), "--depth=1");
    clone.aicr("compile --commit --branch deploy").refused(HAZARD);
    origin.remove("../origin.git");
    clone.aicr("compile").exits(3).says("cannot reach the remote origin");

    let origin = deployed("", "", "");
    origin.git("rm -r --quiet out");
    change_selector(&origin);
    let clone = clone_of(&with_origin(&origin), "--depth=1");
    clone.aicr("compile --push").refused(HAZARD);

    let origin = deployed("", "branch: deploy", "--branch deploy");
    settings(&origin, "branch: live\nout: other");
    change_selector(&origin);
    clone_of(&with_origin(&origin), "--depth=1").aicr("compile --push --branch live").refused(HAZARD);

    let project = deployed("", "", "--branch published");
    project.git("remote add origin https://git.example.com/sources.git");
    project.aicr("diff --base main").exits(3).says("the clusters follow another repository");
}

#[test]
fn a_push_is_judged_against_the_remote_whatever_was_committed_since() {
    for branch in ["main", "topic"] {
        let project = deployed("", "", "");
        project.write("recipes/other.yaml", "kind: Cluster\nname: other\nkubernetes: 1.34\n");
        with_origin(&project);
        project.git(&format!("checkout --quiet -B {branch}"));
        project.define("manifests: [objects.yaml], retain: ['*']");
        project.commit_all();
        project.aicr("compile --commit").ok();
        project.components("renamed: {namespace: w, manifests: [objects.yaml]}");
        project.commit_all();
        project.aicr("compile --commit").ok();
        for flags in ["", "--cluster other", "--target flux"] {
            project.aicr(&format!("compile --push {flags}")).refused("move/");
        }
        project.git("push --quiet origin HEAD~2:main");
        project.aicr("compile --push").ok();
    }
}

/// `main` has added and removed an operator since `topic`, which is checked out, branched off.
fn behind_a_removal() -> Project {
    let project = Project::of_manifests(CONFIG_MAP, "");
    let publish = || {
        project.commit_all();
        project.aicr("compile --commit").ok();
    };
    project.write("recipes/operator.yaml", &(crd("Widget", "") + &deployment("operator", "")));
    publish();
    project.git("branch topic");
    for others in ["gone: {manifests: [operator.yaml]}", ""] {
        project.components(&format!("w: {{manifests: [objects.yaml]}}, {others}"));
        publish();
    }
    project.git("checkout --quiet topic");
    project.replace("recipes/objects.yaml", "{a: b}", "{a: topic}");
    publish();
    project
}

#[test]
fn a_merge_keeps_the_other_sides_pending_removal_however_it_is_settled() {
    let has_removal = |project: &Project| project.exists("out/argocd/c/apps/gone.yaml");
    let during = behind_a_removal();
    during.git("merge --quiet --no-commit --strategy=ours main");
    during.compile();
    assert!(has_removal(&during));

    let in_conflict = behind_a_removal();
    in_conflict.git("checkout --quiet main");
    in_conflict.append("recipes/main.yaml", "vars: {a: 1}\n");
    in_conflict.replace("recipes/main.yaml", "objects.yaml]", "objects.yaml], timeoutSeconds: 99");
    in_conflict.commit_all();
    in_conflict.aicr("compile --commit").ok();
    in_conflict.git("checkout --quiet topic");
    Run::of(in_conflict.command("git").args(["merge", "main"])).exits(1).says("CONFLICT");
    in_conflict.compile();
    assert!(has_removal(&in_conflict) && in_conflict.read("out/argocd/c/inventory.yaml").contains("gone"));

    let squashed = behind_a_removal();
    squashed.git("merge --quiet --squash --strategy=ours main");
    squashed.compile();
    assert!(has_removal(&squashed));

    let afterwards = behind_a_removal();
    afterwards.git("merge --quiet --no-edit --strategy=ours main");
    afterwards.aicr("compile --check").refused("is stale");
    afterwards.aicr("compile --commit").ok();
    assert!(afterwards.tree("out") == during.tree("out"));

    // What is tidied on purpose stays so, and the reviewer is told.
    afterwards.aicr("compile --tidy --commit").ok();
    afterwards.aicr("compile --check").ok();
    assert!(!has_removal(&afterwards));
    afterwards.aicr("diff --base main").ok().says("the output stops tracking the removal of gone");
}

#[test]
fn output_that_main_has_left_over_does_not_hide_what_its_own_branch_deploys() {
    let project = Project::of_manifests(crate::support::CONFIG_MAP, "");
    project.compile();
    project.append("aicr.yaml", "branch: deploy\n");
    project.replace("recipes/objects.yaml", "a: b", "a: deployed");
    project.commit_all();
    project.aicr("compile --commit --branch deploy").ok();
    project.aicr("diff --base main").ok().omits("ConfigMap");
    project.replace("recipes/objects.yaml", "a: deployed", "a: b");
    project.aicr("diff --base main").ok().says("ConfigMap/settings").says("deployed");
}

/// Two clusters, `c` and `other`, that both run the Deployment and are published for both targets.
fn deployed_twice_over(fields: &str, flags: &str) -> Project {
    let project = deployed("", fields, flags);
    project.write("recipes/other.yaml", &project.read("recipes/main.yaml").replace("name: c", "name: other"));
    project.commit_all();
    for target in ["argocd", "flux"] {
        project.aicr(&format!("compile --commit --target {target} {flags}")).ok();
    }
    project
}

#[test]
fn a_cluster_or_target_that_has_not_moved_yet_is_found_where_it_was() {
    for (before, flags_before, after, flags) in
        [("", "", "out: moved", ""), ("branch: deploy", "--branch deploy", "branch: live", "--branch live")]
    {
        let project = deployed_twice_over(before, flags_before);
        settings(&project, after);
        project.commit_all();
        project.aicr(&format!("compile --commit --cluster c --target argocd {flags}")).ok();
        change_selector(&project);
        for left_out in ["--cluster other --target argocd", "--cluster c --target flux"] {
            project.aicr(&format!("compile --commit {left_out} {flags}")).refused(HAZARD);
            project.aicr(&format!("diff --base HEAD {left_out}")).refused(HAZARD);
        }
    }
}

#[test]
fn one_clusters_deleted_output_is_found_unless_the_cluster_went_with_it() {
    let project = deployed_twice_over("", "");
    project.git("rm -r --quiet out/argocd/other out/flux/other");
    change_selector(&project);
    project.aicr("compile --commit --cluster other").refused(HAZARD);
    let origin = with_origin(&project);
    clone_of(&origin, "--depth=1").aicr("compile --commit --cluster other").refused(HAZARD);
    let cut_off = clone_of(&origin, "--depth=1");
    cut_off.git("remote set-url origin gone.git");
    cut_off.aicr("compile --commit --cluster other").exits(3).says("shallow clone");
    cut_off.aicr("compile --commit --cluster c").refused(HAZARD);
    cut_off.git("remote remove origin");
    cut_off.aicr("compile --commit --cluster other").exits(3).says("the clone has no remote");

    let cluster = project.read("recipes/other.yaml");
    project.git("rm --quiet recipes/other.yaml");
    project.commit_all();
    project.write("recipes/other.yaml", &cluster);
    project.commit_all();
    project.aicr("compile --commit --cluster other --target argocd").ok();

    let project = deployed_twice_over("branch: deploy", "--branch deploy");
    project.git("worktree add --quiet ../deploy deploy");
    project.git("-C ../deploy rm -r --quiet out/argocd/other");
    project.git("-C ../deploy commit --quiet --message by-hand");
    project.git("worktree remove ../deploy");
    change_selector(&project);
    project.aicr("compile --commit --branch deploy --cluster other").refused(HAZARD);
}

#[test]
fn output_that_was_left_behind_does_not_count_when_the_project_moves_back() {
    for (first, first_flags, second, second_flags) in [
        ("", "", "out: moved", ""),
        ("", "", "branch: deploy", "--branch deploy"),
        ("branch: deploy", "--branch deploy", "branch: live", "--branch live"),
    ] {
        let project = deployed("", first, first_flags);
        settings(&project, second);
        project.append("recipes/objects.yaml", &deployment("later", ""));
        project.commit_all();
        project.aicr(&format!("compile --commit {second_flags}")).ok();
        settings(&project, first);
        project.replace("recipes/objects.yaml", "app: later", "app: other");
        project.commit_all();
        project.aicr(&format!("compile --commit {first_flags}")).refused("immutable/Deployment/later");

        // Once it has been published there, what counts is there again.
        project.replace("recipes/objects.yaml", "app: other", "app: later");
        project.append("recipes/objects.yaml", &deployment("last", ""));
        project.commit_all();
        project.aicr(&format!("compile --commit {first_flags}")).ok();
        project.replace("recipes/objects.yaml", "app: last", "app: other");
        project.aicr(&format!("compile --commit {first_flags}")).refused("immutable/Deployment/last");
    }
}

#[test]
fn a_branch_for_output_may_have_been_cut_from_main() {
    let project = deployed("", "", "");
    project.git("branch deploy");
    settings(&project, "branch: deploy");
    project.append("recipes/objects.yaml", &deployment("later", ""));
    project.commit_all();
    project.aicr("compile --commit --branch deploy").ok();
    project.replace("recipes/objects.yaml", "app: later", "app: other");
    project.aicr("diff --base main").refused("immutable/Deployment/later");
}

#[test]
fn the_followed_branch_is_found_on_any_remote() {
    let origin = deployed("", "branch: deploy", "--branch deploy");
    let address = with_origin(&origin);
    let renamed = clone_of(&address, "--origin upstream --single-branch");
    change_selector(&renamed);
    renamed.aicr("diff --base upstream/main").refused(HAZARD);

    origin.git("clone --quiet --bare --single-branch ../origin.git ../fork.git");
    let fork = clone_of(&address.replace("origin.git", "fork.git"), "");
    fork.git(&format!("remote add --fetch upstream {address}"));
    change_selector(&fork);
    fork.aicr("diff --base upstream/main").refused(HAZARD);

    // A local branch that has gone its own way is not what the clusters follow.
    let clone = clone_of(&address, "");
    clone.git("branch deploy main");
    change_selector(&clone);
    clone.aicr("diff --base main").refused(HAZARD);
    clone.aicr("compile --commit --branch deploy").refused("each have commits that the other lacks");
}

#[test]
fn a_push_takes_no_output_along_that_was_not_judged() {
    let project = deployed_twice_over("", "");
    with_origin(&project);
    project.append("recipes/objects.yaml", &deployment("later", ""));
    project.commit_all();
    project.aicr("compile --push").ok();
    project.git("revert --no-edit HEAD");
    for flags in ["--target argocd", "--cluster c"] {
        project.aicr(&format!("compile --push {flags}")).refused("but it does not match the sources");
    }
    // Both targets go in one push, so the remote never has the revert as its tip.
    let before = project.git("rev-parse origin/main");
    project.aicr("compile --push").ok();
    assert_eq!(project.git("rev-parse origin/main@{1}"), before);
    assert_eq!(project.git(&format!("diff {before} origin/main")), "");

    // What is up to date may go along, whatever has been done since to clusters that stay as they are.
    project.replace("recipes/main.yaml", "objects.yaml]", "objects.yaml], timeoutSeconds: 99");
    project.commit_all();
    project.aicr("compile --commit --cluster c").ok();
    change_selector_of_other(&project);
    project.aicr("compile --push --cluster c --target argocd").ok();
}

fn change_selector_of_other(project: &Project) {
    project.write("recipes/changed.yaml", &project.read("recipes/objects.yaml").replace("app: app", "app: other"));
    project.replace("recipes/other.yaml", "objects.yaml", "changed.yaml");
    project.commit_all();
}

#[test]
fn a_squash_does_not_make_the_followed_branch_one_for_output_alone() {
    let project = deployed("", "branch: master", "");
    project.git("branch --move master");
    project.git("checkout --quiet -b topic");
    project.append("recipes/objects.yaml", &deployment("mine", ""));
    project.commit_all();
    project.aicr("compile --commit").ok();
    project.git("checkout --quiet master");
    project.git("merge --quiet --squash topic");
    project.append("recipes/objects.yaml", &deployment("theirs", ""));
    project.compile();
    project.git("commit --quiet --all --no-edit");
    project.git("checkout --quiet topic");
    project.aicr("compile --commit").ok().says("up to date");
    project.aicr("diff --base topic").ok().omits("theirs");
}

#[test]
fn output_that_was_ended_on_purpose_is_no_baseline_later() {
    let project = deployed_twice_over("", "");
    project.git("rm -r --quiet out/argocd");
    change_selector(&project);
    project.aicr("compile --commit --target argocd").ok();

    let project = deployed_twice_over("", "");
    let cluster = project.read("recipes/other.yaml");
    project.git("rm -r --quiet out/argocd/other out/flux/other");
    project.write("recipes/other.yaml", "# The cluster `other` was here.\n");
    change_selector(&project);
    project.write("recipes/other.yaml", &cluster);
    project.commit_all();
    project.aicr("compile --commit --cluster other").ok();
}

#[test]
fn what_is_already_pushed_does_not_hold_up_the_next_ring() {
    let project = deployed_twice_over("", "");
    with_origin(&project);
    project.git("checkout --quiet -b topic");
    for (name, flags) in [("first", ""), ("second", "--cluster c")] {
        project.append("recipes/objects.yaml", &deployment(name, ""));
        project.commit_all();
        project.aicr(&format!("compile --push {flags}")).ok();
    }
}

#[test]
fn a_cluster_is_found_where_it_was_although_its_file_was_renamed() {
    let project = deployed_twice_over("", "");
    settings(&project, "out: moved");
    project.git("mv recipes/other.yaml recipes/renamed.yaml");
    project.commit_all();
    project.aicr("compile --commit --cluster c --target argocd").ok();
    change_selector(&project);
    project.aicr("compile --commit --cluster other --target argocd").refused(HAZARD);
}

#[test]
fn two_outputs_of_unknown_age_are_a_question_and_not_a_guess() {
    let project = deployed("", "", "");
    settings(&project, "branch: deploy");
    project.append("recipes/objects.yaml", &deployment("later", ""));
    project.commit_all();
    project.aicr("compile --commit --branch deploy").ok();
    project.git("commit --quiet --amend --message reworded");
    project.git("reflog expire --expire=now --all");
    project.git("gc --quiet --prune=now");
    change_selector(&project);
    project.aicr("compile --commit --branch deploy").exits(3).says("cannot tell which output is deployed");
    project.git("rm -r --quiet out");
    project.commit_all();
    project.aicr("compile --commit --branch deploy").refused(HAZARD);
}

#[test]
fn diff_compares_with_the_followed_branch_by_default() {
    let project = deployed("", "", "");
    project.aicr("diff").ok().says("comparing with main").says("no changes");
    let origin = with_origin(&project);
    let clone = clone_of(&origin, "");
    clone.append("recipes/objects.yaml", &deployment("later", ""));
    clone.commit_all();
    clone.aicr("compile --commit").ok();
    clone.aicr("diff").ok().says("comparing with origin/main").says("Deployment/later");

    let project = deployed("", "branch: deploy", "--branch deploy");
    change_selector(&project);
    project.aicr("diff").refused(HAZARD).says("comparing with deploy");
    project.aicr("diff --context prod").exits(2).says("--live");
}

#[test]
fn a_cluster_needs_no_name_until_there_is_a_second() {
    let project = deployed("", "", "");
    project.aicr("plan").ok().says("c: 2 stages");
    assert_eq!(project.aicr("values w").ok().stdout, project.aicr("values c w").ok().stdout);
    let project = deployed_twice_over("", "");
    for command in ["plan", "values w", "preflight", "teardown", "diff --live"] {
        project.aicr(command).refused("the project has c, other");
    }
}

#[test]
fn a_deleted_inventory_is_found_like_a_deleted_folder() {
    let project = deployed("", "", "");
    project.git("rm --quiet out/argocd/c/inventory.yaml");
    change_selector(&project);
    project.aicr("compile").refused(HAZARD);
}

#[test]
fn settings_that_never_compiled_do_not_stop_the_search() {
    let project = Project::of_manifests(CONFIG_MAP, "");
    for fields in ["out: .", "out: [", ""] {
        settings(&project, fields);
        project.commit_all();
    }
    project.compile();
}

#[test]
fn a_new_catalog_is_pinned_only_once_every_cluster_and_controller_accepts_it() {
    let project = Project::starter();
    let cluster = "recipes/clusters/h100-eks.yaml";
    let (starter, old_default) = (project.read(cluster), "components: {gpu-operator: {values: {old: true}}}\n");
    project.write("recipes/clusters/other.yaml", &starter.replace("h100-eks", "other"));
    project.append(cluster, old_default);
    project.aicr("compile --target flux").ok();
    project.write(cluster, &starter);
    let pin = project.read("aicr.lock").lines().find(|line| line.contains("/gpu-operator: ")).unwrap().to_owned();
    project.replace("aicr.lock", &pin, &format!("{}: old", pin.split_once(": ").unwrap().0));
    project.commit_all();
    for flags in ["--target argocd", "--target flux --cluster other"] {
        project.aicr(&format!("compile --update-lock {flags}")).refused("upgrade/gpu-operator").says("h100-eks");
    }
    let hazard = project.aicr("compile --update-lock").hazards().remove(0);
    project.append("aicr.yaml", &format!("accept: [{hazard}]\n"));
    project.aicr("compile --update-lock --cluster other").ok();
    project.aicr("compile --check --cluster other").ok();
}

#[test]
fn an_output_branch_that_had_a_catalog_name_first_keeps_the_name() {
    let project = Project::of_manifests(CONFIG_MAP, "");
    project.append("aicr.yaml", "branch: deploy\n");
    project.commit_all();
    project.aicr("compile --commit --branch deploy").ok();
    project.git("checkout --quiet deploy");
    project.write("aicr.lock", "format: 1\n");
    project.commit_all();
    project.git("checkout --quiet main");
    project.components("w: {manifests: [objects.yaml]}, lws: {manifests: [own.yaml]}");
    project.write("recipes/own.yaml", &deployment("own", ""));
    project.commit_all();
    let command = "checkout origin/deploy -- aicr.lock";
    project.aicr("compile --commit --branch deploy").refused("are the catalog's: Chart/lws").says(command);

    let compile_with_the_branchs_lock = || {
        project.git(&command.replace("origin/", ""));
        project.commit_all();
        project.aicr("compile --commit --branch deploy").ok()
    };
    compile_with_the_branchs_lock().says("copy that file from there");
    assert!(project.git("show deploy:aicr.lock").contains("Component/lws"));
    compile_with_the_branchs_lock().omits("warning").says("up to date");
}

//! Two pull requests, each with its output.

use crate::support::{CONFIG_MAP, Project, Run, deployment};

/// Neighbouring components `a` and `b`, and `c`, which follows `b`.
fn project(target: &str, layout: &str) -> Project {
    let project = Project::with("");
    project.append("aicr.yaml", &format!("target: {target}\nlayout: {layout}\n"));
    for name in ["a", "b", "c"] {
        project.write(&format!("recipes/{name}.yaml"), &(CONFIG_MAP.to_owned() + &deployment(name, "")));
    }
    project.components("a: {manifests: [a.yaml]}, b: {manifests: [b.yaml]}, c: {manifests: [c.yaml], dependsOn: [b]}");
    project.compile();
    project.commit_all();
    project
}

/// Makes a branch of that name, on which one component has a new image.
fn change_on_a_branch(project: &Project, name: &str) {
    project.git(&format!("switch --quiet --create {name} main"));
    project.replace(&format!("recipes/{name}.yaml"), ":1", ":2");
    project.compile();
    project.commit_all();
}

#[test]
fn changes_to_different_components_merge_by_themselves() {
    for (target, layout) in [("argocd", "own"), ("argocd", "shared"), ("flux", "own"), ("flux", "shared")] {
        let project = project(target, layout);
        for name in ["b", "c", "a"] {
            change_on_a_branch(&project, name);
        }
        project.git("merge --quiet --no-edit b");
        // Under Argo CD, a gate holds a digest of what it follows.
        if target == "flux" {
            project.git("merge --quiet --no-edit c");
        }
        project.aicr("compile --check").ok();

        project.git("switch --quiet --create new main");
        project.write("overlays/new.yaml", "{kind: Overlay, components: {ab: {manifests: [../recipes/a.yaml]}}}");
        project.compile();
        project.commit_all();
        project.git("merge --quiet --no-edit b");
        project.aicr("compile --check").ok();
    }
}

#[test]
fn one_command_settles_a_conflict_in_the_output() {
    let ways = [
        ("merge b", "commit --no-edit"),
        ("merge --squash b", "commit --no-edit"),
        ("rebase b", "-c core.editor=true rebase --continue"),
    ];
    for layout in ["own", "shared"] {
        for (start, finish) in ways {
            let project = project("argocd", layout);
            change_on_a_branch(&project, "b");
            change_on_a_branch(&project, "c");
            project.write("out/argocd/c/notes.txt", "not ours");
            Run::of(project.command("git").args(start.split(' '))).refused("CONFLICT");
            project.compile();
            project.git(finish);
            assert_eq!(project.git("status --porcelain"), "?? out/argocd/c/notes.txt", "{layout}, {start}");
            project.aicr("compile --check").ok();
        }
    }
}

#[test]
fn without_a_target_each_that_has_output_is_compiled() {
    let project = Project::of_manifests(CONFIG_MAP, "");
    project.aicr("compile --target flux").ok();
    project.compile().omits("argocd");
    project.aicr("compile --target argocd").ok();
    project.replace("recipes/objects.yaml", "a: b", "a: c");
    project.aicr("compile --target argocd").ok();
    project.aicr("compile --check").refused("out/flux is stale");
    project.append("aicr.yaml", "target: argocd\n");
    project.aicr("compile --check").ok();
}

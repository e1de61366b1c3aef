//! Measures whole processes against `helmfile template`, on the same charts and values, in one run.
//! `cargo bench` runs it all, and `cargo bench -- PART` only some parts: `one`, `small`, `wide`, `alike` or `differing`.
//! It needs helm, helmfile, git, GNU time and xargs, and the third-party test data.

mod measure;
mod projects;
#[path = "../../tests/support/mod.rs"]
mod support;

use measure::{Yardstick, aicr, figure, megabytes};
use serde_json::json;
use support::{Project, to_yaml};

const RUNS: usize = 7;
const FLEET_RUNS: usize = 3;

fn main() {
    let chosen: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let is_chosen = |part: &str| chosen.is_empty() || chosen.iter().any(|each| each == part);
    println!("| Case | Time | Peak memory | Ratio | Target | Met |\n|---|---|---|---|---|---|");
    let stack = projects::stack();
    let helmfile =
        Yardstick::new("`helmfile template`", "H", projects::helmfile(&stack, "recipes/c/recipe.yaml", 11, RUNS));
    if is_chosen("one") {
        one_cluster(&stack, &helmfile);
    }
    if is_chosen("small") {
        small_stack();
    }
    if is_chosen("wide") {
        wide_fleet();
    }
    if is_chosen("alike") {
        alike_fleet(&helmfile);
    }
    if is_chosen("differing") {
        differing_fleet(&helmfile);
    }
}

fn delete(project: &Project, paths: &[&str]) {
    for path in paths.iter().filter(|path| project.exists(path)) {
        project.remove(path);
    }
}

/// Gives every cluster a value that it has not had.
fn change_a_shared_value(project: &Project, run: usize) {
    let values = json!({"gpu-operator": {"values": {"operator": {"logging": {"level": format!("level-{run}")}}}}});
    project.write("overlays/change.yaml", &to_yaml(&json!({"kind": "Overlay", "components": values})));
}

fn cold_warm_and_unchanged(title: &str, project: &Project, peer: &Yardstick, [cold, warm, unchanged]: [f64; 3]) {
    let compile = |deleted: &[&str]| aicr(project, RUNS, "compile", |_| delete(project, deleted));
    peer.row(&format!("**{title}**, empty cache"), compile(&["cache", "out"]), cold);
    peer.row("Warm cache, output deleted", compile(&["out"]), warm);
    project.commit_all();
    peer.row("Nothing changed", compile(&[]), unchanged);
}

fn one_cluster(project: &Project, helmfile: &Yardstick) {
    cold_warm_and_unchanged("One cluster", project, helmfile, [0.65, 1.0 / 40.0, 1.0 / 60.0]);
    helmfile.row("The same with `--check`", aicr(project, RUNS, "compile --check", |_| ()), 1.0 / 20.0);
    let changed = aicr(project, RUNS, "compile", |run| change_a_shared_value(project, run));
    helmfile.row("One GPU Operator value changed", changed, 1.0 / 3.0);
    let linked = Project::starter();
    let found = aicr(&linked, RUNS, "compile", |_| delete(&linked, &["out"]));
    helmfile.row("The linked example, output deleted", found, 1.0 / 60.0);
}

fn small_stack() {
    let project = projects::small_stack();
    let found = projects::helmfile(&project, "recipes/main.yaml", 5, RUNS);
    let helmfile = Yardstick::new("`helmfile template`, five charts", "S", found);
    cold_warm_and_unchanged("The small stack", &project, &helmfile, [0.5, 0.05, 0.025]);
}

fn commit_and_pack(project: &Project) {
    project.commit_all();
    project.git("repack -adq");
}

fn wide_fleet() {
    let project = projects::wide_fleet(100);
    let floor =
        Yardstick::new("`helm template` for 100, in CPU", "F", projects::helm_alone_on_wide(&project, 100).in_cpu());
    let cold = aicr(&project, FLEET_RUNS, "compile", |_| delete(&project, &["cache", "out"]));
    floor.row("**100 clusters with eight wide charts**, empty cache, in CPU", cold.in_cpu(), 0.35);
    commit_and_pack(&project);
    project.compile();
    let unchanged = Yardstick::new("Nothing changed", "N", aicr(&project, RUNS, "compile", |_| ()));
    let commented = aicr(&project, RUNS, "compile", |_| project.append("recipes/main.yaml", "# A comment\n"));
    unchanged.row("A comment added to a shared file", commented, 1.5);

    project.append("recipes/fleet/site-50.yaml", "components: {own-traefik: {values: {deployment: {replicas: 2}}}}\n");
    project.compile();
    let pull_request = |flags: &str| {
        let diff = aicr(&project, FLEET_RUNS, &format!("diff --base HEAD{flags}"), |_| delete(&project, &["cache"]));
        diff.then(aicr(&project, 1, &format!("compile --check --base HEAD{flags}"), |_| ()))
    };
    let one = Yardstick::new(
        "One cluster edited, empty cache, `diff` and `--check` with `--cluster`",
        "C",
        pull_request(" --cluster site-50"),
    );
    one.row("The same without `--cluster`", pull_request(""), 1.5);
}

fn alike_fleet(helmfile: &Yardstick) {
    let [hundred, thousand] = [100, 1000].map(projects::alike_fleet);
    let [small, large] = [&hundred, &thousand].map(|project| {
        project.compile();
        aicr(project, FLEET_RUNS, "compile", |_| delete(project, &["out"]))
    });
    helmfile.row("**1,000 clusters in 20 sets**, warm cache, output deleted", large, 15.0);
    figure("Its peak memory", large.mebibytes, 512.0, "MiB");
    figure("From 100 to 1,000, time", large.seconds / small.seconds, 11.0, "times");
    figure("From 100 to 1,000, memory", large.mebibytes / small.mebibytes, 3.0, "times");
    commit_and_pack(&thousand);
    figure("Output on disk", megabytes(&thousand, "out"), 500.0, "MB");
    figure("Its packed commit", megabytes(&thousand, ".git/objects/pack"), 25.0, "MB");
    helmfile.row("Nothing changed", aicr(&thousand, FLEET_RUNS, "compile", |_| ()), 3.0);
    let diff = aicr(&thousand, FLEET_RUNS, "diff --base HEAD", |run| change_a_shared_value(&thousand, run));
    helmfile.row("`diff` after a shared value changed", diff, 3.0);
}

fn differing_fleet(helmfile: &Yardstick) {
    let [hundred, thousand] = [100, 1000].map(projects::differing_fleet);
    let small_cold = aicr(&hundred, 1, "compile", |_| ());
    figure("**100 clusters that all differ**, empty cache: peak memory", small_cold.mebibytes, 256.0, "MiB");
    figure("Its cache", megabytes(&hundred, "cache"), 100.0, "MB");

    let floor = Yardstick::new("`helm template` for 1,000", "F", projects::helm_alone(&thousand, 1000));
    let cold = aicr(&thousand, 1, "compile", |_| ());
    floor.row("**1,000 clusters that all differ**, empty cache", cold, 0.3);
    figure("Its peak memory", cold.mebibytes, 512.0, "MiB");
    figure("Its cache", megabytes(&thousand, "cache"), 500.0, "MB");
    figure("From 100 to 1,000, time", cold.seconds / small_cold.seconds, 11.0, "times");
    figure("From 100 to 1,000, memory", cold.mebibytes / small_cold.mebibytes, 3.0, "times");

    let [small, large] =
        [&hundred, &thousand].map(|project| aicr(project, FLEET_RUNS, "compile", |_| delete(project, &["out"])));
    helmfile.row("Warm cache, output deleted", large, 5.0);
    figure("From 100 to 1,000, time", large.seconds / small.seconds, 11.0, "times");
    figure("From 100 to 1,000, memory", large.mebibytes / small.mebibytes, 3.0, "times");
    commit_and_pack(&thousand);
    helmfile.row("Nothing changed", aicr(&thousand, FLEET_RUNS, "compile", |_| ()), 1.5);
    for command in ["diff --base HEAD", "compile"] {
        let edit = |_| thousand.replace("recipes/fleet/gpu-500.yaml", "site-", "site-x");
        let name = command.split(' ').next().unwrap_or_default();
        helmfile.row(&format!("One cluster edited, `{name}`"), aicr(&thousand, FLEET_RUNS, command, edit), 2.5);
    }
}

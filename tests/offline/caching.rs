//! The cache of clusters' output, and what a large run leaves behind.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;

use crate::support::{CONFIG_MAP, Project, tree};

/// Clusters that differ in a variable and a values file, and that each draw a warning under Argo CD.
fn fleet(size: usize) -> Project {
    let project = Project::with("");
    project
        .write("recipes/w.yaml", &CONFIG_MAP.replace("{a: b}", "{a: '{{vars.zone}} {{values.size}} {{values.tier}}'}"));
    project.write("recipes/plain/one.yaml", &CONFIG_MAP.replace("settings", "one"));
    let component = "kind: Component\nname: w\nmanifests: [w.yaml]\nfiles: [plain]\nvalues: {tier: gold}\n";
    project.write("recipes/component.yaml", component);
    for index in 0..size {
        add_cluster(&project, index);
    }
    project
}

fn add_cluster(project: &Project, index: usize) {
    project.write(&format!("recipes/values/c{index}.yaml"), "size: small\n");
    let cluster = format!(
        "kind: Cluster\nname: c{index}\nkubernetes: '1.34'\nvars: {{zone: z{index}}}\nflux: {{suspend: true}}\n\
         components: {{w: {{valuesFiles: [values/c{index}.yaml]}}}}\n"
    );
    project.write(&format!("recipes/c{index}.yaml"), &cluster);
}

/// Compiles from the project's cache, and holds that against what an empty one gives.
#[track_caller]
fn assert_as_without_a_cache(project: &Project, arguments: &str) {
    let empty = tempfile::tempdir().unwrap();
    project.aicr(&format!("compile {arguments}")).ok();
    let [cached, fresh] = [String::new(), format!("--cache-dir {}", empty.path().display())]
        .map(|flag| project.aicr(&format!("compile --check {arguments} {flag}")).ok().text());
    assert_eq!(cached, fresh);
}

#[test]
fn no_input_of_a_cluster_escapes_the_cache() {
    let project = fleet(2);
    let edits: [&dyn Fn(); 10] = [
        &|| project.replace("recipes/c1.yaml", "z1", "z9"),
        &|| project.replace("recipes/values/c1.yaml", "small", "large"),
        &|| project.replace("recipes/w.yaml", "a: '", "a: 'in "),
        &|| project.replace("recipes/plain/one.yaml", "a: b", "a: c"),
        &|| project.write("recipes/plain/two.yaml", &CONFIG_MAP.replace("settings", "two")),
        &|| project.replace("recipes/component.yaml", "gold", "silver"),
        &|| project.write("overlays/all.yaml", "kind: Overlay\ncomponents: {w: {values: {tier: bronze}}}\n"),
        &|| project.append("aicr.yaml", "argocd: {labels: {team: a}}\n"),
        &|| project.append("aicr.yaml", "layout: shared\n"),
        &|| project.replace("recipes/c1.yaml", "values/c1.yaml", "values/c0.yaml"),
    ];
    project.compile().says("has no effect, because the controller is");
    for edit in edits {
        project.commit_all();
        let before = project.tree("out");
        project.compile().says("is up to date").says("has no effect, because the controller is");
        edit();
        assert_as_without_a_cache(&project, "");
        assert_ne!(project.tree("out"), before);
    }
    project.commit_all();
    project.replace("recipes/c0.yaml", "kind:", "# This moves the place of its warning.\nkind:");
    for arguments in ["", "--set w:tier=tin", "--tidy", "--target flux"] {
        assert_as_without_a_cache(&project, arguments);
    }
}

#[test]
fn an_edit_by_hand_is_found_in_a_cluster_that_the_cache_has() {
    let project = fleet(10);
    project.append("aicr.yaml", "layout: shared\n");
    project.compile().says("the same applies in 9 more places");
    project.commit_all();
    let before = project.tree("out");
    let shared = before.keys().find(|path| path.contains("_shared/configmap")).unwrap();
    for path in [shared, "argocd/c3/apps/w.yaml"] {
        project.append(&format!("out/{path}"), "# edited\n");
        project.aicr("compile --check").exits(1).says(&format!("edited by hand: out/{path}"));
        project.compile();
        assert_eq!(project.tree("out"), before);
    }
}

#[test]
fn the_cache_is_private_and_works_at_any_limit() {
    let project = fleet(3);
    let cache = project.home.path().join(".cache");
    project.compile();
    let (before, entries) = (project.tree("out"), tree(&cache));
    assert!(!entries.is_empty());
    for path in entries.keys() {
        assert_eq!(cache.join(path).metadata().unwrap().permissions().mode() & 0o077, 0, "{path}");
    }
    // Eviction may take any entry, and leave those that name it.
    for path in entries.keys().step_by(3) {
        std::fs::remove_file(cache.join(path)).unwrap();
        project.remove("out");
        project.compile();
        assert_eq!(project.tree("out"), before);
    }
    project.replace("recipes/c1.yaml", "z1", "z9");
    project.aicr("compile --cache-limit 0").ok();
    assert!(tree(&cache).is_empty());
}

#[test]
fn ctrl_c_while_writing_leaves_all_output_old_or_all_new() {
    const SIGINT: i32 = 2;
    let project = fleet(200);
    let staging = project.root.join("out/.aicr-staging");
    let mut compile = project.aicr_command("compile").stderr(std::process::Stdio::null()).spawn().unwrap();
    while !staging.exists() {
        assert!(compile.try_wait().unwrap().is_none(), "it ended before it was seen writing");
        std::thread::yield_now();
    }
    rustix::process::kill_process(rustix::process::Pid::from_child(&compile), rustix::process::Signal::INT).unwrap();
    assert_eq!(compile.wait().unwrap().signal(), Some(SIGINT));
    assert!(!staging.exists());
    if !project.tree("out").is_empty() || project.exists("aicr.lock") {
        project.aicr("compile --check").ok();
    }
}

#[test]
fn ctrl_c_in_a_commit_hook_leaves_nothing_staged() {
    let project = fleet(1);
    project.commit_all();
    // As a terminal does, the hook signals the whole group.
    crate::support::git::script(&project, ".git/hooks/pre-commit", "kill -INT 0");
    let mut command = project.aicr_command("compile --commit");
    let status = std::os::unix::process::CommandExt::process_group(&mut command, 0).output().unwrap().status;
    assert!(status.signal().is_some(), "{status}");
    assert_eq!(project.git("diff --cached --name-only"), "");
    assert!(tree(&project.root.join(".git")).keys().all(|path| !path.starts_with("aicr-") && !path.ends_with(".lock")));
    project.remove(".git/hooks/pre-commit");
    project.aicr("compile --commit").ok().says("committed");
}

#[test]
fn a_flux_cluster_fetches_all_that_it_applies_and_no_other_cluster() {
    let project = fleet(2);
    let source = || {
        project.aicr("compile --target flux").ok();
        project.yaml("out/flux/c0/bootstrap/source.yaml")["spec"].take()
    };
    let own = source();
    project.commit_all();
    assert_eq!(own["sparseCheckout"], serde_json::json!(["out/flux/"]));
    project.write(".gitignore", own["ignore"].as_str().unwrap());
    let ignored = project.git("check-ignore --no-index out/flux/c0/apps/a out/flux/c1/apps/a out/flux/_shared/a/b");
    assert_eq!(ignored.trim(), "out/flux/c1/apps/a");

    project.remove(".gitignore");
    project.append("aicr.yaml", "layout: shared\n");
    assert_eq!(source()["sparseCheckout"], serde_json::json!(["out/flux/c0/", "out/flux/_shared/"]));
}

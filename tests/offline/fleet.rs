//! Many clusters in one project.

use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use crate::support::{Project, crd, deployment, items, text};

pub fn fleet(size: usize) -> Project {
    let project = Project::with("kind: Component\nname: w\nmanifests: [objects.yaml]\nvalues: {tag: one}\n");
    project.write(
        "recipes/objects.yaml",
        &(crd("Widget", "") + &deployment("fixed", "") + &deployment("app", "").replace("app:1", "app:{{values.tag}}")),
    );
    for index in 0..size {
        project.write(
            &format!("recipes/c{index}.yaml"),
            &format!(
                "kind: Cluster\nname: c{index}\nkubernetes: 1.34\ndestination: {{name: c{index}}}\ncomponents: [w]\n"
            ),
        );
    }
    project
}

pub fn retag(project: &Project, cluster: usize, tag: &str) {
    project.replace(&format!("recipes/c{cluster}.yaml"), "[w]", &format!("{{w: {{values: {{tag: {tag}}}}}}}"));
}

/// Asserts that every path that an Application reads exists, at any depth.
pub fn assert_whole(project: &Project) {
    let applications = project.tree("out/argocd").into_iter().filter(|(path, _)| path.contains("/apps/"));
    let mut paths: Vec<_> = applications
        .flat_map(|(_, text)| {
            text.lines().filter_map(|line| line.trim().strip_prefix("path: ")).map(str::to_owned).collect::<Vec<_>>()
        })
        .collect();
    assert!(!paths.is_empty());
    while let Some(path) = paths.pop() {
        assert!(project.exists(&path), "{path} is missing");
        if !path.ends_with(".yaml") {
            let listing = project.yaml(&format!("{path}/kustomization.yaml"));
            paths.extend(items(&listing["resources"]).iter().map(|entry| format!("{path}/{}", text(entry))));
        }
    }
}

/// The number of stored copies of objects of a kind.
fn shared(project: &Project, kind: &str) -> usize {
    project.tree("out/argocd/_shared").keys().filter(|path| path.contains(&format!("/{kind}_"))).count()
}

#[test]
fn a_fleet_stores_each_object_once_and_a_change_touches_a_few_files() {
    let project = fleet(12);
    project.append("aicr.yaml", "layout: shared\n");
    project.compile();
    project.commit_all();
    assert_eq!(shared(&project, "deployment"), 2);
    let identity =
        |path: &str| project.root.join(path).metadata().map(|file| (file.ino(), file.modified().unwrap())).unwrap();
    let untouched = ["out/argocd/c1/inventory.yaml", "out/argocd/c0/apps/namespaces.yaml"];
    let before = untouched.map(identity);
    retag(&project, 0, "two");
    project.aicr("compile --cluster c0").ok();
    let status = project.git("status --porcelain --untracked-files=all out");
    let (of_c0, others): (Vec<_>, Vec<_>) = status.lines().partition(|line| line.contains("/c0/"));
    assert_eq!([of_c0.len(), others.len()], [4, 3], "{status}");
    assert!(others.iter().all(|line| line.starts_with("?? out/argocd/_shared/")), "{status}");
    assert_eq!(untouched.map(identity), before);
    assert_eq!(shared(&project, "deployment"), 3);
    project.aicr("compile --check").ok();

    project.replace("recipes/c0.yaml", "two", "three");
    project.aicr("compile --cluster c0").ok();
    assert_eq!(shared(&project, "deployment"), 3, "a folder that nothing refers to is removed");
    project.aicr("compile --check").ok();
    assert_whole(&project);
}

#[test]
fn a_growing_fleet_leaves_its_first_clusters_alone() {
    let project = fleet(10);
    let last = project.read("recipes/c9.yaml");
    project.remove("recipes/c9.yaml");
    project.compile();
    project.commit_all();
    project.write("recipes/c9.yaml", &last);
    project.compile();
    assert_eq!(project.git("diff --stat"), "");
    project.append("aicr.yaml", "layout: shared\n");
    project.aicr("diff --base HEAD").ok().says("only objects that aicr itself adds change").omits("Objects");
    project.compile();
    assert!(!project.exists("out/argocd/c0/manifests/w/operator"));
    assert_whole(&project);
}

#[test]
fn a_change_shared_by_many_clusters_is_shown_once() {
    let project = fleet(12);
    retag(&project, 3, "pinned");
    project.compile();
    project.commit_all();
    project.replace("recipes/main.yaml", "tag: one", "tag: two");
    let report = project.aicr("diff --base HEAD --format json").ok().json();
    assert_eq!(report["objects"].as_array().unwrap().len(), 1);
    assert_eq!(report["objects"][0]["clusters"].as_array().unwrap().len(), 11);
}

#[test]
fn a_compile_killed_at_any_moment_leaves_every_cluster_whole() {
    for layout in ["own", "shared"] {
        let project = fleet(20);
        project.append("aicr.yaml", &format!("layout: {layout}\n"));
        project.compile();
        project.commit_all();
        project.replace("recipes/main.yaml", "tag: one", "tag: next0");
        let started = std::time::Instant::now();
        project.aicr("compile --commit").ok();
        let whole_run = started.elapsed();
        for round in 1..=12 {
            project.replace("recipes/main.yaml", &format!("next{}", round - 1), &format!("next{round}"));
            let mut compile =
                project.aicr_command("compile --commit").stdout(std::process::Stdio::null()).spawn().unwrap();
            std::thread::sleep(Duration::from_millis(1) + whole_run * round / 12);
            compile.kill().unwrap();
            compile.wait().unwrap();
            assert_whole(&project);
            let check = project.aicr("compile --check").omits("edited by hand");
            assert_eq!(check.stderr, "");
            // As after a killed `git`, a lock file can be left.
            for lock in ["index.lock", "refs/heads/main.lock"] {
                let _ = std::fs::remove_file(project.root.join(".git").join(lock));
            }
            project.git("fsck --no-dangling");
        }
        project.aicr("compile --commit").ok();
        assert_eq!(project.git("status --porcelain out"), "");
    }
}

#[test]
fn two_compiles_can_run_at_once() {
    let project = fleet(12);
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| project.compile());
        }
    });
    project.aicr("compile --check").ok();
}

#[test]
fn a_project_shares_objects_only_if_it_asks_and_then_goes_on_sharing() {
    let project = fleet(12);
    project.compile();
    assert!(!project.root.join("out/argocd/_shared").exists());

    project.append("aicr.yaml", "layout: shared\n");
    project.compile();
    project.commit_all();
    project.replace("aicr.yaml", "layout: shared\n", "");
    project.write("recipes/new.yaml", &project.read("recipes/c0.yaml").replace("c0", "new"));
    project.compile();
    for cluster in ["c0", "new"] {
        assert!(project.read(&format!("out/argocd/{cluster}/inventory.yaml")).contains("layout: shared"));
    }
}

#[test]
fn large_output_suggests_the_shared_layout_until_one_is_chosen() {
    let project = fleet(130);
    let line = format!("    {}\n", "a b ".repeat(20));
    let large = format!(
        "---\napiVersion: v1\nkind: ConfigMap\nmetadata: {{name: large}}\ndata:\n  text: |\n{}",
        line.repeat(10_000)
    );
    project.append("recipes/objects.yaml", &large);
    project.aicr("compile --check").says("set `layout: shared`");
    project.append("aicr.yaml", "layout: own\n");
    assert!(!project.aicr("compile --check").stderr.contains("layout"));
}

#[test]
fn an_error_names_the_clusters_that_it_happens_on() {
    let project = fleet(3);
    project.replace("recipes/objects.yaml", "{{values.tag}}", "{{vars.tag}}");
    project.append("recipes/c1.yaml", "vars: {tag: one}\n");
    let run = project.aicr("compile").refused("clusters: c0, c2");
    assert_eq!(run.stderr.matches("error").count(), 1, "{}", run.stderr);
}

#[test]
fn an_error_in_one_clusters_destination_names_only_that_cluster() {
    let project = fleet(3);
    project.replace("recipes/c1.yaml", "{name: c1}", "{kubeconfigSecret: c1}");
    project.aicr("compile").refused("cluster: c1\n");
}

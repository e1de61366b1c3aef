//! How often Helm runs for a fleet, and that saving runs changes no result.

use crate::fleet::changed_clusters;
use crate::rendering::spy_on_helm;
use crate::support::{Project, manifest};

fn fleet(size: usize, template: &str) -> Project {
    let project =
        Project::with("kind: Recipe\nname: base\ncomponents: {w: {chart: {path: w}, values: {tier: gold}}}\n");
    project.chart("w", template);
    for index in 0..size {
        let values = format!("{{w: {{valuesFiles: [../values/c{index}.yaml]}}}}");
        project.write(
            &format!("recipes/c{index}.yaml"),
            &format!("kind: Cluster\nname: c{index}\nrecipe: base\nkubernetes: '1.34'\ncomponents: {values}\n"),
        );
        project.write(&format!("values/c{index}.yaml"), &format!("site: site-{index}\n"));
    }
    project
}

fn settings() -> String {
    manifest("v1", "ConfigMap", "site", "", "data: {site: {{ tpl .Values.site . }}, tier: {{ .Values.tier }} }")
}

#[test]
#[ignore = "needs helm"]
fn a_fresh_runner_compiles_what_changed_and_misses_nothing() {
    for layout in ["own", "shared"] {
        let mut project = fleet(4, &settings());
        project.append("aicr.yaml", &format!("layout: {layout}\n"));
        project.compile();
        project.commit_all();
        let runs = spy_on_helm(&mut project);
        // Each command has an empty cache. Returns the clusters that change, and how often Helm ran.
        let review = |edit: &dyn Fn()| {
            edit();
            runs();
            let cache = tempfile::tempdir().unwrap();
            let flags = format!("--base HEAD --cache-dir {}", cache.path().display());
            let clusters = changed_clusters(&project.aicr(&format!("diff {flags} --format json")).json()).len();
            let count = runs().len();
            assert_eq!(
                project.aicr(&format!("compile --check {flags}")).status,
                project.aicr("compile --check").status
            );
            project.git("stash --quiet --include-untracked");
            (clusters, count)
        };
        let edit_output = || {
            let (path, text) = project.tree("out").into_iter().find(|(_, text)| text.contains("site-2")).unwrap();
            project.write(&format!("out/{path}"), &text.replace("site-2", "mine"));
        };
        assert_eq!(review(&|| project.replace("values/c2.yaml", "site-2", "moved")), (1, 1));
        assert_eq!(review(&|| project.append("recipes/c2.yaml", "labels: {a: b}\n")), (1, 1));
        assert_eq!(review(&|| project.append("recipes/main.yaml", "# A comment\n")), (0, 1));
        assert_eq!(review(&|| project.write("README.md", "Notes\n")), (0, 1));
        assert_eq!(review(&edit_output), (0, 1));
        assert_eq!(review(&|| project.append("aicr.yaml", "labels: {a: b}\n")), (4, 4));
        assert_eq!(review(&|| project.write("overlays/new.yaml", "kind: Overlay\nlabels: {a: b}\n")), (4, 4));
        assert_eq!(review(&|| project.replace("recipes/w/templates/all.yaml", "tier:", "level:")), (4, 4));
        assert_eq!(
            review(&|| project.write("recipes/w/templates/b.yaml", &manifest("v1", "ConfigMap", "b", "", ""))),
            (4, 4)
        );

        // The base itself may be stale, or edited by hand.
        let committed = |edit: &dyn Fn()| {
            edit();
            project.commit_all();
            let (clusters, _) = review(&|| project.write("README.md", "Notes\n"));
            project.git("reset --quiet --hard HEAD~");
            clusters
        };
        assert_eq!(committed(&edit_output), 1);
        assert_eq!(committed(&|| project.append("aicr.yaml", "labels: {a: b}\n")), 4);
        let for_one_cluster = || {
            project.replace("recipes/main.yaml", "gold", "silver");
            project.aicr("compile --cluster c0").ok();
        };
        assert_eq!(committed(&for_one_cluster), 3);
    }
}

#[test]
#[ignore = "needs helm"]
fn an_edit_behind_a_link_and_a_merge_of_two_compiled_branches_are_seen() {
    let project = fleet(3, &settings());
    let template =
        format!("{{{{ if ne .Values.site \"site-0\" }}}}{}{{{{ end }}}}", manifest("v1", "ConfigMap", "one", "", ""));
    project.write("common/b.yaml", &template);
    std::os::unix::fs::symlink("../../../common/b.yaml", project.root.join("recipes/w/templates/b.yaml")).unwrap();
    let release = || {
        project.compile();
        project.commit_all();
    };
    release();
    project.git("switch --quiet --create add");
    project.write(
        "recipes/d.yaml",
        &project.read("recipes/c2.yaml").replace("name: c2", "name: d").replace("base", "base\nlabels: {a: b}"),
    );
    release();
    project.git("switch --quiet main");
    project.replace("common/b.yaml", "one", "two");
    project.aicr("compile --check --base HEAD").refused("out/argocd/c2/");
    release();
    project.git("merge --quiet --no-edit add");
    project.aicr("compile --check --base HEAD").refused("out/argocd/d/");
}

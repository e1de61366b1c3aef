//! Charts as teams keep them in their own repositories.

use crate::support::{Project, crd, deployment, manifest, resource};

fn settings(name: &str, value: &str) -> String {
    manifest("v1", "ConfigMap", name, "", &format!("data: {{value: '{value}'}}"))
}

fn depend(project: &Project, chart: &str, on: &str, repository: &str) {
    let entry = format!("dependencies: [{{name: {on}, version: 1.0.0, repository: '{repository}'}}]\n");
    project.append(&format!("recipes/{chart}/Chart.yaml"), &entry);
}

#[test]
#[ignore = "needs helm"]
fn a_dependency_in_a_folder_is_built_unless_git_has_its_archive() {
    let project = Project::of_chart(&settings("own", ""), "");
    project.chart("common", &settings("common", "one"));
    project.chart("base", &settings("base", "one"));
    depend(&project, "w", "common", "file://../common");
    depend(&project, "common", "base", "file://../base");
    let value = || {
        project.compile();
        project.object("ConfigMap", "base")["data"]["value"].take()
    };
    assert_eq!(value(), "one");

    project.write(".gitignore", "*.tgz\n");
    project.run("helm", "dependency build recipes/common");
    project.commit_all();
    project.chart("base", &settings("base", "two"));
    assert_eq!(value(), "two");
    project.git("add --force recipes/common/charts");
    assert_eq!(value(), "one");

    depend(&project, "base", "w", "file://../w");
    project.remove("recipes/common/charts");
    project.aicr("compile").refused("does not depend on the chart");
    project.replace("recipes/w/Chart.yaml", "file://../common", "https://charts.example.com");
    project.aicr("compile").refused("helm dependency build");
}

#[test]
#[ignore = "needs helm"]
fn files_that_helm_ignores_are_not_read() {
    let listing = settings("files", r#"{{ range $name, $_ := .Files.Glob "**.txt" }}{{ $name }} {{ end }}"#);
    let project = Project::of_chart(&listing, "");
    project.write("recipes/w/.helmignore", "# tools\r\n.venv/\r\nlink\n/top.txt\ndocs/*.txt\nkept.txt/\n");
    for file in [".venv/a.txt", "top.txt", "in/top.txt", "docs/a.txt", "docs/in/a.txt", "kept.txt"] {
        project.write(&format!("recipes/w/{file}"), "");
    }
    std::os::unix::fs::symlink("nowhere", project.root.join("recipes/w/.venv/python")).unwrap();
    let by_helm = crate::support::parse(&project.run("helm", "template recipes/w"));
    std::os::unix::fs::symlink("nowhere", project.root.join("recipes/w/link")).unwrap();
    project.compile();
    assert_eq!(project.object("ConfigMap", "files")["data"], by_helm["data"]);
    assert_eq!(by_helm["data"]["value"], "docs/in/a.txt in/top.txt kept.txt ");
}

#[test]
#[ignore = "needs helm"]
fn an_api_that_only_a_value_names_is_answered_as_on_the_cluster() {
    let answer = settings("answer", r#"{{ .Capabilities.APIVersions.Has (print "policy/" .Values.version) }}"#);
    for (version, wanted) in [("v1beta1", "false"), ("v1", "true")] {
        let project = Project::of_chart(&answer, &format!("values: {{version: {version}}}"));
        project.compile();
        assert_eq!(project.object("ConfigMap", "answer")["data"]["value"], wanted);
    }
}

#[test]
#[ignore = "needs helm"]
fn a_first_own_chart_in_the_starter_is_rendered() {
    let project = Project::starter();
    project.chart("web", &deployment("web", ""));
    project.write("recipes/web.yaml", "kind: Overlay\ncomponents: {web: {chart: {path: web}}}\n");
    project.compile().omits("error");
    assert!(project.exists("out/argocd/h100-eks/manifests/web/operator/deployment_web_web.yaml"));
    project.replace("recipes/web.yaml", "{chart:", "{charts: linked, chart:");
    project.aicr("compile").refused("cannot be linked");
}

#[test]
#[ignore = "needs helm"]
fn a_component_of_a_recipe_gets_a_contract_and_its_resources_are_tolerated_by_name() {
    let mut project = Project::with("kind: Cluster\nname: c\nkubernetes: 1.34\nrecipe: platform\ncharts: linked\n");
    let resources = resource("Widget", "first", "") + &resource("Widget", "second", "");
    project.chart("../lb", &(crd("Widget", "") + &deployment("lb", "") + &resources));
    project.replace("lb/Chart.yaml", "../lb", "lb");
    project.run("helm", "package lb --destination archives");
    project.environment.insert("AICR_CHART_DIR", project.root.join("archives").display().to_string());
    let recipe = "kind: Recipe\nname: platform\ncomponents: {lb: {chart: {repository: 'https://charts.example.com', version: 1.0.0}}}\n";
    project.write(
        "recipes/platform.yaml",
        &format!("{recipe}---\nkind: Overlay\ncomponents: {{lb: {{namespace: net}}}}\n"),
    );
    project.aicr("contract lb").ok();
    project.write("recipes/facts.yaml", "kind: Chart\nname: lb\nlinked: {tolerated: {Widget/first: harmless}}\n");
    project.aicr("compile").refused("tolerated: {Widget/second: REASON}").omits("Widget/first");
    project.replace("recipes/facts.yaml", "harmless", "harmless, Widget/second: harmless");
    project.compile();
}

//! The configuration for Renovate, and chart versions that change on branches as it changes them.

use serde_json::Value;

use crate::support::{Project, Run, items, text};

#[test]
#[ignore = "needs Renovate"]
fn renovate_itself_takes_the_configuration_and_finds_each_pin() {
    let mut project = Project::empty();
    project.git("init --quiet");
    project.aicr("-C gpu init").ok();
    project.replace("gpu/recipes/clusters/h100-eks.yaml", "charts: linked", "charts: rendered");
    project
        .append("gpu/aicr.yaml", "mirrors: {'https://charts.jetstack.io/': 'https://mirror.example.com/jetstack'}\n");
    project.append("gpu/aicr.yaml", "components: {cert-manager: {chart: {version: v1.17.2}}}\n");
    let documents = "\
kind: Overlay
components:
  gpu-operator:
    chart:
      version: v25.10.1 # pinned
  kubeflow-trainer: {chart: {version: '2.1.0'}}
  kueue:
  mine: {chart: {version: 1.1.0}, values: {version: 7.7.7}}
  whole: {chart: {repository: 'oci://registry.example.com/charts/all', version: 3.0.0}}
---
kind: Component
name: mine
chart: {repository: 'https://charts.example.com/', name: web, version: 1.0.0}
";
    project.write("gpu/overlays/site.yaml", documents);
    project.write(
        "gpu/recipes/objects.yaml",
        "kind: ConfigMap\napiVersion: v1\nmetadata: {name: a}\ndata: {version: 1.0.0}\n",
    );
    project.aicr("-C gpu init --renovate").ok();
    project.commit_all();
    project.environment.extend([("LOG_LEVEL", "debug".into()), ("LOG_FORMAT", "json".into())]);
    Run::of(project.command("renovate-config-validator").args(["--strict", "--no-global", "renovate.json"])).ok();

    let log = Run::of(project.command("renovate").args(["--platform=local", "--dry-run=extract"]))
        .ok()
        .omits("Error executing")
        .stdout;
    let mut records = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let extracted = records.find(|record| record["msg"] == "Extracted dependencies").unwrap();
    let mut found = Vec::new();
    for dependency in items(&extracted["packageFiles"]["jsonata"]).iter().flat_map(|file| items(&file["deps"])) {
        let fields = ["depName", "currentValue", "datasource", "packageName"].map(|key| text(&dependency[key]));
        found.push(format!("{} {}", fields.join(" "), text(&dependency["registryUrls"][0])).trim().to_owned());
    }
    let expected = [
        "cert-manager v1.17.2 helm cert-manager https://mirror.example.com/jetstack",
        "gpu-operator v25.10.1 helm gpu-operator https://helm.ngc.nvidia.com/nvidia",
        "kubeflow-trainer 2.1.0 docker ghcr.io/kubeflow/charts/kubeflow-trainer",
        "mine 1.1.0 helm web https://charts.example.com/",
        "whole 3.0.0 docker registry.example.com/charts/all",
        "mine 1.0.0 helm web https://charts.example.com/",
    ];
    assert_eq!(found, expected);
}

#[test]
#[ignore = "needs helm"]
fn each_update_ends_with_its_lock_and_output_and_they_merge() {
    let mut project = Project::with("kind: Cluster\nname: c\nkubernetes: '1.34'\ncomponents:\n");
    for name in ["a", "b", "new"] {
        project.chart(name, "{apiVersion: v1, kind: ConfigMap, metadata: {name: 'v{{ .Chart.Version }}'}}");
        for version in ["1.0.0", "2.0.0"] {
            project.run("helm", &format!("package recipes/{name} --version {version} --destination ../charts"));
        }
        project.remove(&format!("recipes/{name}"));
    }
    let pin = |name: &str| {
        format!("  {name}:\n    chart: {{repository: 'https://charts.example.com', name: {name}, version: 1.0.0}}\n")
    };
    project.append("recipes/main.yaml", &(pin("a") + &pin("b")));
    project.environment.insert("AICR_CHART_DIR", "../charts".into());
    project.aicr("compile --target flux").ok();
    project.aicr("init --renovate").ok();
    project.commit_all();
    let tasks = project.yaml("renovate.json")["packageRules"][1]["postUpgradeTasks"].take();
    let update = |branch: &str, from: &str, to: &str| {
        project.git(&format!("switch --quiet --create {branch} main"));
        project.replace("recipes/main.yaml", from, to);
        project.aicr(text(&tasks["commands"][0]).strip_prefix("aicr ").unwrap()).ok();
        Run::of(project.command("git").args(["add", "recipes"]).args(items(&tasks["fileFilters"]).iter().map(text)))
            .ok();
        project.git("commit --quiet --message update");
        assert_eq!(project.git("status --porcelain"), "");
    };
    update("other", "name: b, version: 1.0.0", "name: new, version: 2.0.0");
    update("a", "a, version: 1", "a, version: 2");
    update("b", "b, version: 1", "b, version: 2");
    project.git("merge --quiet --no-edit a");
    project.aicr("compile --check").ok();
    assert_eq!(project.read("aicr.lock").matches("@2.0.0").count(), 2);

    // Where the lock is in conflict too, the pins of both sides still hold.
    Run::of(project.command("git").args(["merge", "other"])).refused("Merge conflict in aicr.lock");
    project.git("checkout --theirs recipes/main.yaml");
    project.git("add recipes");
    project.run("cp", "../charts/new-2.0.0.tgz ../whole.tgz");
    project.run("sh", "-c 'gzip -dc ../whole.tgz | gzip -1 > ../charts/new-2.0.0.tgz'");
    project.environment.insert("AICR_CACHE_DIR", "../empty".into());
    project.aicr("compile").refused("aicr.lock");
    project.run("cp", "../whole.tgz ../charts/new-2.0.0.tgz");
    let accept = project.aicr("compile").hazards();
    project.append("aicr.yaml", &format!("accept: {accept:?}\n"));
    project.compile();
    project.git("commit --quiet --no-edit");
}

//! What is checked in stays what the code produces.

use std::fs;

use regex::Regex;

use crate::support::manual::assert_shows;
use crate::support::{Project, code_blocks, parse_all, repository_root, sync_wave, tree};

fn without_helm(mut project: Project) -> Project {
    project.environment.insert("PATH", String::new());
    project
}

#[test]
fn checked_in_output_is_current_and_is_the_starters() {
    let project = without_helm(Project::starter());
    for target in ["argocd", "flux"] {
        project.aicr(&format!("compile --target {target}")).ok();
    }
    let checked_in = tree(&repository_root().join("out"));
    let compiled = project.tree("out");
    assert_eq!(compiled.keys().collect::<Vec<_>>(), checked_in.keys().collect::<Vec<_>>(), "run scripts/regenerate");
    assert!(compiled == checked_in, "out/ is stale: run scripts/regenerate");
    assert_eq!(
        project.read("aicr.yaml").split_once('\n').unwrap().1,
        fs::read_to_string(repository_root().join("aicr.yaml")).unwrap()
    );
}

#[test]
fn resources_follow_their_operator_which_follows_its_crds() {
    let project = without_helm(Project::starter_with_dra());
    project.compile();
    let wave = |stage| project.wave("h100-eks", stage);
    assert!(wave("gpu-operator-crds") < wave("gpu-operator") && wave("gpu-operator") < wave("gpu-operator-resources"));
    assert!(wave("kubeflow-trainer") < wave("kubeflow-trainer-resources"));
    let stage_of = |kind: &str| {
        project.objects("argocd", "h100-eks").into_iter().find(|(_, object)| object["kind"] == kind).unwrap().0
    };
    assert_eq!(stage_of("GPUCluster"), "gpu-operator/exclusive-2");
    assert_eq!(stage_of("ClusterTrainingRuntime"), "kubeflow-trainer/resources");
}

#[test]
fn generated_parts_of_the_docs_are_current() {
    let page = |path: &str| fs::read_to_string(repository_root().join(path)).unwrap();
    let outside = Project::empty();
    assert!(page("docs/reference/commands.md") == outside.aicr("reference").ok().stdout, "run scripts/regenerate");
    assert!(
        page("docs/reference/catalog.md").ends_with(&outside.aicr("list --format markdown").ok().stdout),
        "run scripts/regenerate"
    );
    let picture = Project::starter().aicr("plan h100-eks --format mermaid").ok().stdout;
    assert!(page("README.md").contains(&picture), "the README's picture should be:\n{picture}");
}

#[test]
fn the_readme_and_the_review_guide_show_the_real_report() {
    let project = Project::starter();
    project.compile();
    project.commit_all();
    project.append("recipes/clusters/h100-eks.yaml", &code_blocks("docs/guides/review.md", "yaml")[0]);
    let report = project.aicr("diff").exits(1).stdout;
    assert_shows(&report, &code_blocks("docs/guides/review.md", "text")[0]);
    assert_shows(&report, &code_blocks("README.md", "text")[0]);
}

#[test]
fn the_readme_quotes_the_checked_in_files() {
    let read = |path: &str| fs::read_to_string(repository_root().join(path)).unwrap();
    let files = ["recipes/clusters/h100-eks.yaml", "out/argocd/h100-eks/apps/kubeflow-trainer-resources.yaml"];
    for (path, quoted) in files.into_iter().zip(code_blocks("README.md", "yaml")) {
        assert_shows(&read(path), &quoted.replace('\n', "\n…\n"));
    }
    let gate = read("out/argocd/h100-eks/applications/kubeflow-trainer-resources/aicr-order.yaml");
    let runtime = tree(&repository_root().join("out/argocd/h100-eks/manifests/kubeflow-trainer/resources"));
    for object in [&gate, runtime.values().next().unwrap()].map(|text| parse_all(text).remove(0)) {
        assert!(read("README.md").contains(&format!("\n| {} | ", sync_wave(&object))));
    }
}

#[test]
fn every_link_in_the_manual_leads_to_a_file_and_a_heading() {
    let link = Regex::new(r"\]\(([^):#]*)(?:#([^)]+))?\)").unwrap();
    let docs = tree(&repository_root().join("docs")).into_keys().map(|page| format!("docs/{page}"));
    for page in docs.chain(["README.md", "CHANGELOG.md", "CONTRIBUTING.md"].map(String::from)) {
        let path = repository_root().join(&page);
        for found in link.captures_iter(&fs::read_to_string(&path).unwrap()) {
            let target = if found[1].is_empty() { path.clone() } else { path.parent().unwrap().join(&found[1]) };
            assert!(target.exists(), "{page}: {}", &found[0]);
            let Some(anchor) = found.get(2) else { continue };
            let text = fs::read_to_string(target).unwrap().to_lowercase();
            let headings = text.lines().filter_map(|line| line.strip_prefix("##")?.split_once(' '));
            let mut anchors = headings.map(|(_, title)| title.replace(['`', '.', ',', '\''], "").replace(' ', "-"));
            assert!(anchors.any(|each| each == anchor.as_str()), "{page}: {}", &found[0]);
        }
    }
}

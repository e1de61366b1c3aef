//! What is checked in stays what the code produces.

use std::fs;

use crate::support::{Project, Run, code_blocks, repository_root, tree};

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
    assert!(page("docs/commands.md") == outside.aicr("reference").ok().stdout, "run scripts/regenerate");
    assert!(
        page("docs/catalog.md").ends_with(&outside.aicr("list --format markdown").ok().stdout),
        "run scripts/regenerate"
    );
    let picture = Project::starter().aicr("plan h100-eks --format mermaid").ok().stdout;
    assert!(page("README.md").contains(&picture), "the README's picture should be:\n{picture}");
}

#[test]
fn the_walk_through_shows_the_real_report() {
    let project = Project::starter();
    project.compile();
    project.commit_all();
    project.append("recipes/clusters/h100-eks.yaml", &code_blocks("docs/reviewing.md", "yaml")[0]);
    assert_eq!(project.aicr("diff --base HEAD").exits(1).stdout, code_blocks("docs/reviewing.md", "text")[0]);
}

#[test]
fn the_first_change_works_as_typed() {
    let project = Project::empty();
    let remote = project.home.path().join("gitops.git").display().to_string();
    project.git(&format!("init --bare {remote}"));
    project.git(&format!("config --global url.{remote}.pushInsteadOf https://git.example.com/platform/gitops.git"));

    let commands = code_blocks("docs/first-change.md", "sh").concat();
    let script = format!("aicr() {{ \"$AICR\" \"$@\"; }}\n{commands}");
    let binary = project.aicr_command("").get_program().to_owned();
    let run = Run::of(project.command("sh").args(["-ec", &script]).env("AICR", binary)).ok();

    run.says(&code_blocks("docs/first-change.md", "text")[0]);
    assert_eq!(project.git("status --porcelain"), "");
    let pushed = project.git(&format!("--git-dir {remote} diff main pin-driver -- out"));
    assert!(pushed.contains("+  version: \"580.105.08\""), "{pushed}");
}

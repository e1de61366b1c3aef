//! `--check`, `--commit`, `--branch` and `--push`.

use crate::fleet::{assert_whole, fleet, retag};
use crate::support::Project;
use crate::support::git::{clone_of, script, with_origin};

const CHANGE: &str = "--set gpu-operator:driver.version=580.10";
const ROOT: &str = "out/argocd/h100-eks/bootstrap/root.yaml";

fn repository() -> Project {
    let project = Project::starter();
    project.commit_all();
    project
}

#[test]
fn the_first_commit_of_a_new_repository_holds_only_output() {
    let project = Project::starter();
    project.aicr("compile --commit").refused("git init");
    assert!(!project.exists("out"));
    project.git("init --quiet");
    project.aicr("compile --target argocd --commit").ok().says("committed");
    let mut output = vec!["aicr.lock".to_owned()];
    output.extend(project.tree("out").keys().map(|path| format!("out/{path}")));
    assert_eq!(project.git("ls-files").lines().collect::<Vec<_>>(), output);
    project.aicr("compile --target argocd --commit").ok().says("up to date").omits("committed");
    assert_eq!(project.git("rev-list --count HEAD"), "1");
}

#[test]
fn a_commit_says_what_changed_and_leaves_other_work_alone() {
    let project = repository();
    project.aicr("compile --commit").ok();
    let (source, time) = (project.git("rev-parse HEAD"), project.git("log -1 --format=%ct"));
    project.write("staged.txt", "one");
    project.git("add staged.txt");
    project.write("staged.txt", "two");
    project.append("aicr.yaml", "# unstaged\n");
    project.write("out/argocd/h100-eks/apps/NOTES.md", "ours");
    let before = project.git("status --porcelain");
    project.aicr(&format!("compile --commit {CHANGE}")).ok();
    assert_eq!(project.git("status --porcelain"), before);
    assert_eq!(project.git("show :staged.txt"), "one");
    insta::assert_snapshot!(
        project.git("log -1 --format='%an <%ae>%n%B'").replace(&source, "SOURCE").replace(&time, "TIME")
    );
}

#[test]
fn output_that_was_written_earlier_is_still_committed() {
    let project = repository();
    project.compile();
    project.aicr("compile --commit").ok().says("committed");
    assert_eq!(project.git("status --porcelain"), "");
}

#[test]
fn output_that_was_staged_earlier_does_not_stay_staged() {
    let project = repository();
    project.aicr("compile --commit").ok();
    for flags in ["", "--set gpu-operator:operator.logging.level=debug"] {
        project.aicr(&format!("compile {CHANGE}")).ok();
        project.git("add --all");
        project.compile();
        project.aicr(&format!("compile --commit {flags}")).ok();
        assert_eq!(project.git("status --porcelain"), "");
    }
}

#[test]
fn check_writes_nothing_and_names_hand_edits() {
    let project = Project::starter();
    project.aicr("compile --check").refused("is stale");
    assert!(!project.exists("out") && !project.exists("aicr.lock"));
    project.compile();
    project.aicr(&format!("compile --check {CHANGE}")).refused("stale: out/argocd/h100-eks/manifests").omits("by hand");
    project.replace(ROOT, "selfHeal: true", "selfHeal: false");
    let edited = project.tree("");
    project.aicr("compile --check").refused(&format!("edited by hand: {ROOT}"));
    assert!(project.tree("") == edited);
    project.compile().says(&format!("overwriting {ROOT}, which was edited by hand"));
    project.aicr("compile --check").ok();
}

#[test]
fn a_branch_starts_as_an_orphan_and_keeps_what_is_not_ours() {
    let project = repository();
    project.aicr("compile --commit --branch deploy").ok();
    assert_eq!(project.git("rev-list --count deploy"), "1");
    assert_eq!(project.git("status --porcelain"), "");
    assert!(
        project
            .git("log -1 --format=%B deploy")
            .contains(&format!("Aicr-Source-Commit: {}", project.git("rev-parse HEAD")))
    );

    project.git("worktree add --quiet ../deploy deploy");
    project.aicr("compile --commit --branch deploy").refused("is checked out");
    project.write("../deploy/out/argocd/h100-eks/OWNERS", "us");
    for step in ["-C ../deploy add --all", "-C ../deploy commit --quiet -m owners", "worktree remove ../deploy"] {
        project.git(step);
    }
    project.aicr(&format!("compile --check --branch deploy {CHANGE}")).refused("is stale");
    project.aicr(&format!("diff --base deploy {CHANGE}")).ok().says("580.10");
    project.aicr(&format!("compile --commit --branch deploy {CHANGE}")).ok();
    assert_eq!(project.git("show deploy:out/argocd/h100-eks/OWNERS"), "us");
    assert!(!project.exists("out"));
}

#[test]
fn output_of_older_sources_does_not_replace_newer() {
    let project = repository();
    project
        .append("recipes/clusters/h100-eks.yaml", "components: {gpu-operator: {values: {driver: {version: new}}}}\n");
    project.commit_all();
    project.aicr("compile --commit --branch deploy").ok();
    project.git("checkout --quiet HEAD^");
    project.aicr("compile --commit --branch deploy").refused("output of a later commit");
}

#[test]
fn a_stale_clone_does_not_replace_newer_output() {
    let mut newer = repository();
    let stale = clone_of(&with_origin(&newer), "");
    newer.append("recipes/clusters/h100-eks.yaml", "components: {gpu-operator: {values: {driver: {version: new}}}}\n");
    newer.environment.insert("GIT_COMMITTER_DATE", "2090-01-01T00:00:00Z".into());
    newer.commit_all();
    newer.aicr("compile --push --branch deploy").ok();
    stale.aicr("compile --push --branch deploy").refused("output of a later commit");
}

#[test]
fn output_can_go_to_another_repository() {
    for target in ["argocd", "flux"] {
        let project = repository();
        project.git("init --quiet --bare ../other.git");
        project.append("aicr.yaml", "path: clusters\n");
        project.commit_all();
        let head = project.git("rev-parse main");
        project.aicr(&format!("compile --target {target} --push --branch main --remote ../other.git")).ok();
        assert!(
            project
                .git(&format!("-C ../other.git show main:clusters/out/{target}/h100-eks/bootstrap/root.yaml"))
                .contains(&format!("clusters/out/{target}/h100-eks/apps"))
        );
        assert_eq!(project.git("rev-parse main"), head);
    }
}

#[test]
fn eight_racing_publishers_all_land() {
    for (flags, branch) in [("--branch deploy", "deploy"), ("", "main")] {
        let origin = fleet(10);
        origin.commit_all();
        let address = with_origin(&origin);
        origin.aicr(&format!("compile --push {flags}")).ok();
        let publishers: Vec<_> = (0..8).map(|_| clone_of(&address, "--depth=1")).collect();
        std::thread::scope(|scope| {
            for (index, publisher) in publishers.iter().enumerate() {
                retag(publisher, index, &format!("tag{index}"));
                publisher.commit_all();
                retag(&origin, index, &format!("tag{index}"));
                scope
                    .spawn(move || publisher.aicr(&format!("compile --cluster c{index} --commit --push {flags}")).ok());
            }
        });
        let result = clone_of(&address, &format!("--branch {branch}"));
        assert_eq!(result.git("rev-list --count HEAD -- out"), "9");
        assert_whole(&result);
        origin.compile();
        assert!(result.tree("out") == origin.tree("out"));
    }
}

#[test]
fn hazards_are_checked_again_on_the_remotes_tip() {
    let first = repository();
    let address = with_origin(&first);
    let second = clone_of(&address, "");
    first.aicr("compile --push --branch deploy").ok();
    second.append("recipes/clusters/h100-eks.yaml", "components: {kubeflow-trainer: {chart: {version: 2.1.0}}}\n");
    second.aicr("compile --push --branch deploy").refused("accept: [downgrade/");
}

#[test]
fn a_push_takes_in_what_others_have_pushed() {
    let first = repository();
    let second = clone_of(&with_origin(&first), "");
    first.write("recipes/other.yaml", "kind: Cluster\nname: other\nkubernetes: 1.34\n");
    first.commit_all();
    first.aicr("compile --push").ok();
    second.write("README.md", "unpushed");
    second.commit_all();
    second.aicr(&format!("compile --push {CHANGE}")).ok();
    let files = first.git("-C ../origin.git ls-tree -r --name-only main");
    assert!(files.contains("README.md") && files.contains("out/argocd/other/inventory.yaml"));
    assert_eq!(second.git("status --porcelain"), "");
}

#[test]
fn a_rejected_or_unreachable_push_names_its_cause() {
    let project = repository();
    with_origin(&project);
    script(&project, "../origin.git/hooks/pre-receive", "echo this branch is protected; exit 1");
    project.aicr("compile --push").refused("this branch is protected");
    assert_eq!(project.git("rev-list --count HEAD"), "1");
    project.remove("../origin.git");
    project.aicr("compile --push").exits(3).says("cannot reach the remote origin");
}

#[test]
fn what_ci_checks_out_works() {
    let origin = Project::empty();
    origin.aicr("-C platform/gpu init").ok();
    origin.commit_all();
    origin.aicr("-C platform/gpu compile --commit").ok();
    assert_eq!(
        origin.yaml(&format!("platform/gpu/{ROOT}"))["spec"]["source"]["path"],
        "platform/gpu/out/argocd/h100-eks/apps"
    );
    let address = with_origin(&origin);

    let shallow = clone_of(&address, "--depth=1");
    shallow.aicr("-C platform/gpu diff --base HEAD^").refused("shallow clone");
    let converted = clone_of(&address, "--config core.autocrlf=true");
    assert!(converted.read(&format!("platform/gpu/{ROOT}")).contains("\r\n"));
    let mut linked = clone_of(&address, "");
    linked.git("worktree add --quiet -b topic ../linked");
    linked.root = linked.home.path().join("linked");
    let detached = clone_of(&address, "--depth=1");
    detached.git("checkout --quiet --detach");
    for project in [&shallow, &converted, &linked, &detached] {
        project.aicr("-C platform/gpu compile --check").ok();
        project.aicr(&format!("-C platform/gpu compile --commit {CHANGE}")).ok().omits("by hand");
        assert_eq!(project.git("status --porcelain"), "");
        assert_eq!(project.git("show --format= --name-only --no-renames").lines().count(), 5);
    }
    detached.aicr("-C platform/gpu compile --push").refused("HEAD is detached");
    detached.git("checkout --quiet origin/main");
    detached.aicr(&format!("-C platform/gpu compile --push {CHANGE}")).ok();
    assert_eq!(origin.git("-C ../origin.git rev-parse main"), detached.git("rev-parse HEAD"));
}

#[test]
fn identity_and_signing_are_the_users() {
    let mut project = repository();
    script(
        &project,
        "../sign",
        "cat >/dev/null; echo '[GNUPG:] SIG_CREATED ' | sed 's/^/\\n/' >&2; printf -- '-----BEGIN PGP SIGNATURE-----\\nsigned\\n-----END PGP SIGNATURE-----\\n'",
    );
    project.git(&format!("config gpg.program {}", project.home.path().join("sign").display()));
    project.git("config commit.gpgsign true");
    project.environment.insert("GIT_AUTHOR_NAME", "Robot".into());
    project.aicr("compile --commit").ok();
    let commit = project.git("cat-file commit HEAD");
    assert!(commit.contains("gpgsig") && commit.contains("author Robot"), "{commit}");
    project.git("config gpg.program false");
    project.aicr(&format!("compile --commit {CHANGE}")).refused("failed to sign");
    assert_eq!(project.git("diff --cached --name-only"), "");
}

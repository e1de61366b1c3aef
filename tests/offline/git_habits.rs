//! Commits and pushes in repositories as teams set them up. Nothing may be lost, and nothing slip in.

use crate::support::git::{clone_of, script, with_origin};
use crate::support::{CONFIG_MAP, Project, Run, manifest};

/// The files that have a digest of the component `w`.
const POINTERS: &str =
    "out/argocd/c/apps/w.yaml\nout/argocd/c/inventory.yaml\nout/argocd/c/manifests/w/aicr-order.yaml";
const SETTINGS: &str = "out/argocd/c/manifests/w/operator/configmap_w_settings.yaml";
const SITE: &str = "kind: Overlay\ncomponents: {site: {manifests: [objects.yaml]}}\n";

fn repository() -> Project {
    let project = Project::of_manifests(CONFIG_MAP, "");
    project.commit_all();
    project
}

fn set(project: &Project, value: &str) {
    project.write("recipes/objects.yaml", &CONFIG_MAP.replace("{a: b}", &format!("{{a: {value}}}")));
    project.git("commit --quiet --message edit recipes");
}

/// What a hook runs to act as the user does in another terminal.
fn as_the_user(project: &Project, commands: &str) -> String {
    format!("unset GIT_DIR GIT_INDEX_FILE; cd {}; rm -f \"$OLDPWD/$0\" \"$0\"; {commands}", project.root.display())
}

#[test]
fn a_commit_made_meanwhile_is_never_dropped() {
    let commit = "echo work > mine; git add mine; git commit --quiet --no-verify --message mine mine";
    for (hook, flags, status) in [
        ("../origin.git/hooks/pre-receive", "--push", 0),
        (".git/hooks/pre-push", "--push", 0),
        (".git/hooks/pre-commit", "--commit", 1),
        (".git/hooks/commit-msg", "--push", 1),
    ] {
        let project = repository();
        with_origin(&project);
        let quarantine = "unset GIT_QUARANTINE_PATH GIT_OBJECT_DIRECTORY GIT_ALTERNATE_OBJECT_DIRECTORIES";
        script(&project, hook, &format!("{quarantine}; {}", as_the_user(&project, commit)));
        project.aicr(&format!("compile {flags}")).exits(status);
        assert_eq!(project.git("show main:mine"), "work", "{hook}");
        project.aicr("compile --commit").ok();
        assert_eq!(project.git("status --porcelain"), "", "{hook}");
    }
}

#[test]
fn a_branch_checked_out_meanwhile_is_left_alone() {
    let project = repository();
    with_origin(&project);
    project.git("branch feature");
    let feature = project.git("rev-parse feature");
    script(&project, ".git/hooks/pre-push", &as_the_user(&project, "git checkout --quiet feature; exit 1"));
    project.aicr("compile --push").ok();
    assert_eq!(project.git("rev-parse HEAD"), feature);
    assert_eq!(project.git("status --porcelain"), "");
}

#[test]
fn filters_apply_on_every_branch_and_their_files_are_read_back() {
    for (flags, branch) in [("", "main"), ("--branch deploy", "deploy")] {
        let secret = manifest("v1", "Secret", "login", "", "stringData: {key: plain-word}");
        let project = Project::of_manifests(&secret, "allowSecrets: [login]");
        project
            .write(".gitattributes", "*secret* filter=crypt\nobjects.yaml filter=crypt\ninventory.yaml filter=crypt\n");
        project.git("init --quiet");
        // As git-crypt does, it needs the repository's own Git folder.
        project.write(".git/key", "");
        let keyed = |program| format!("'test -e \"$(git rev-parse --git-dir)/key\" && {program}'");
        project.git(&format!("config filter.crypt.clean {}", keyed("base64")));
        project.git(&format!("config filter.crypt.smudge {}", keyed("base64 -d")));
        project.git("config filter.crypt.required true");
        project.commit_all();
        project.aicr(&format!("compile --commit {flags}")).ok().says("committed");
        assert!(!project.git(&format!("log --patch {branch}")).contains("plain-word"));
        project.git(&format!("cat-file -e {branch}:.gitattributes"));
        project.aicr(&format!("compile --check {flags}")).ok();
        project.aicr(&format!("diff --base {branch}")).ok().says("no change");
    }
}

#[test]
fn hooks_run_and_can_refuse_amend_or_call_aicr() {
    for (flags, branch) in [("", "main"), ("--branch deploy", "deploy")] {
        let project = repository();
        script(&project, ".git/hooks/pre-commit", "git diff --cached | grep forbidden && exit 1; exit 0");
        script(&project, ".git/hooks/commit-msg", "echo Change-Id: I1 >> \"$1\"");
        project.aicr(&format!("compile --commit {flags}")).ok();
        assert!(project.git(&format!("log -1 --format=%B {branch}")).ends_with("Change-Id: I1"));
        project.write("recipes/objects.yaml", &CONFIG_MAP.replace("{a: b}", "{a: forbidden}"));
        project.aicr(&format!("compile --commit {flags}")).refused("`git commit` failed");
        assert_eq!(project.git("diff --cached --name-only"), "");
        project.aicr(&format!("compile --commit --no-verify {flags}")).ok().says("committed");
    }
    let project = repository();
    script(&project, ".git/hooks/pre-commit", &format!("{} compile --check", env!("CARGO_BIN_EXE_aicr")));
    for flags in ["", "--target flux"] {
        project.aicr(&format!("compile --commit {flags}")).ok().says("committed");
    }
    project.replace("recipes/objects.yaml", "a: b", "a: for-both");
    project.aicr("compile --commit").ok().says("out/flux");
}

#[test]
fn configuration_from_the_environment_counts() {
    let global = [("GIT_CONFIG_GLOBAL", "../other-config")];
    let counted = [("GIT_CONFIG_COUNT", "1"), ("GIT_CONFIG_KEY_0", "user.name"), ("GIT_CONFIG_VALUE_0", "Robot")];
    for variables in [&global[..], &counted] {
        let mut project = repository();
        project.write("../other-config", "[user]\nname = Robot\nemail = robot@example.com\n");
        let home = format!("{}/", project.home.path().display());
        project.environment.extend(variables.iter().map(|(name, value)| (*name, value.replace("../", &home))));
        project.aicr("compile --commit").ok();
        project.aicr("compile --commit --branch deploy").ok();
        assert_eq!(project.git("log --no-walk --format=%an main deploy"), "Robot\nRobot");
    }
}

#[test]
fn every_kind_of_index_and_clone_works() {
    let origin = repository();
    origin.write("elsewhere/file", "");
    origin.commit_all();
    origin.aicr("compile --commit").ok();
    origin.aicr("compile --commit --branch deploy").ok();
    let address = with_origin(&origin);
    for (options, step) in [
        ("--config core.splitIndex=true", "status"),
        ("--config index.version=4 --config core.untrackedCache=true", "status"),
        ("", "sparse-checkout set --sparse-index recipes out"),
        ("--filter=blob:none --sparse", "sparse-checkout set --sparse-index recipes"),
        ("--filter=tree:0", "status"),
        ("--config core.autocrlf=true", "status"),
    ] {
        let clone = clone_of(&address, options);
        clone.git(step);
        set(&clone, "new");
        clone.aicr("diff --base origin/deploy").ok().says("data.a: b -> new");
        for (flags, branch) in [("", "main"), ("--branch deploy", "deploy")] {
            clone.aicr(&format!("compile --commit {flags}")).ok();
            let changed = clone.git(&format!("show --format= --name-only {branch}"));
            assert_eq!(changed, format!("{POINTERS}\n{SETTINGS}"), "{options} {step}");
        }
        assert_eq!(clone.git("status --porcelain"), "", "{options} {step}");
    }
}

#[test]
fn sources_that_were_never_checked_out_are_an_error_and_deleted_ones_are_not() {
    let site = Project::empty();
    site.write("site.yaml", SITE);
    site.write("objects.yaml", CONFIG_MAP);
    site.commit_all();
    let origin = repository();
    origin.git(&format!("-c protocol.file.allow=always submodule --quiet add {} overlays/site", site.root.display()));
    origin.commit_all();
    origin.aicr("compile --commit").ok();
    let clone = clone_of(&with_origin(&origin), "");
    clone.write("overlays/site/.DS_Store", "");
    for command in ["compile", "compile --push", "diff --base HEAD", "plan c"] {
        clone.aicr(command).refused("the submodule overlays/site is not checked out");
    }

    let project = repository();
    project.write("overlays/site.yaml", SITE);
    project.write("overlays/objects.yaml", CONFIG_MAP);
    project.commit_all();
    for patterns in ["recipes", "--no-cone /* !site.yaml"] {
        project.git(&format!("sparse-checkout set {patterns}"));
        project.aicr("compile").refused("this sparse checkout lacks it");
    }
    project.git("sparse-checkout disable");
    project.git("update-index --assume-unchanged overlays/site.yaml");
    project.remove("overlays/site.yaml");
    project.aicr("compile").refused("is marked assume-unchanged in Git");
    project.git("update-index --no-assume-unchanged overlays/site.yaml");
    project.write("overlays/site.yaml", "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n");
    project.aicr("compile").refused("git lfs pull");
    project.remove("overlays");
    project.compile();
    std::os::unix::fs::symlink("../nowhere", project.root.join("overlays")).unwrap();
    project.aicr("compile").refused("cannot list");
}

#[test]
fn a_push_takes_only_committed_sources() {
    type Edit = fn(&Project);
    let edits: [(&str, Edit); 5] = [
        ("recipes/objects.yaml", |project| project.append("recipes/objects.yaml", "# edit\n")),
        ("aicr.yaml", |project| project.append("aicr.yaml", "timeoutSeconds: 60\n")),
        ("overlays/new.yaml", |project| project.write("overlays/new.yaml", "kind: Overlay\n")),
        ("overlays/local.yaml", |project| project.write("overlays/local.yaml", "kind: Overlay\n")),
        ("overlays/old.yaml", |project| project.remove("overlays/old.yaml")),
    ];
    for (path, edit) in edits {
        let project = repository();
        project.write("overlays/old.yaml", "kind: Overlay\n");
        project.write(".gitignore", "local.yaml\n");
        project.commit_all();
        with_origin(&project);
        project.write("recipes/NOTES.md", "no source");
        edit(&project);
        for flags in ["", "--branch deploy"] {
            project
                .aicr(&format!("compile --push {flags}"))
                .refused("would deploy uncommitted sources")
                .says(path)
                .omits("NOTES");
        }
        project.git(&format!("add --force {path}"));
        project.git("commit --quiet --message edit");
        project.aicr("compile --push").ok();
    }
}

#[test]
fn older_sources_never_replace_newer_output() {
    let project = repository();
    project.write("recipes/other.yaml", "kind: Cluster\nname: other\nkubernetes: 1.34\n");
    project.commit_all();
    with_origin(&project);
    project.aicr("compile --push --branch deploy").ok();
    set(&project, "slow");
    project.git("tag slow");
    set(&project, "new");
    project.aicr("compile --push --branch deploy").ok();
    // Neither a commit by hand nor one for another cluster or target hides the newer one.
    project.git("worktree add --quiet ../deploy deploy");
    project.git("-C ../deploy commit --quiet --allow-empty --message by-hand");
    project.git("worktree remove ../deploy");
    project.git("push --quiet origin deploy");
    project.git("checkout --quiet slow");
    project.aicr("compile --push --branch deploy --target flux").ok();
    for flags in ["", "--cluster c"] {
        project.aicr(&format!("compile --push --branch deploy {flags}")).refused("output of a later commit");
    }
    // Nor may a branch that lacks it, however recent.
    set(&project, "aside");
    project.aicr("compile --push --branch deploy").refused("output of a later commit");
}

#[test]
fn ignored_output_is_an_error_unless_it_is_published_elsewhere() {
    for rule in ["configmap_*", "out/", "*.lock", "*.json"] {
        let project = repository();
        project.write(".gitignore", &format!("{rule}\n"));
        for flags in ["", "--check", "--commit"] {
            project.aicr(&format!("compile {flags}")).refused(&format!("the rule is .gitignore:1:{rule}"));
        }
        project.append(".gitignore", "!/out/\n!/out/**\n!/aicr.lock\n");
        project.aicr("compile --commit").ok();
    }
    let project = repository();
    project.write(".gitignore", ".DS_Store\n");
    project.write("out/argocd/c/.DS_Store", "");
    project.compile();
    project.write(".gitignore", "out/\n");
    project.append("aicr.yaml", "branch: deploy\n");
    project.compile();
    project.aicr("compile --commit --branch deploy").ok();
    project.compile();
}

#[test]
fn clearing_the_cache_deletes_only_its_entries() {
    let project = Project::empty();
    let hash = "ab".repeat(32);
    let theirs = ["notes/todo.txt".to_owned(), "objects/pack/file".into(), format!("archives/{hash}")];
    for path in theirs.iter().chain([&format!("notes/{hash}-0123456789abcdef")]) {
        project.write(path, "content");
    }
    project.aicr("--cache-dir . cache clear").ok();
    assert_eq!(
        project.tree("").into_keys().rev().collect::<Vec<_>>(),
        [&theirs[1], &theirs[0], &theirs[2]].map(String::clone)
    );
}

#[test]
fn a_filtered_file_is_never_plain_on_another_branch_or_path() {
    let project = repository();
    project.aicr("compile --commit --branch old").ok();
    project.git("config filter.crypt.clean base64");
    project.git("config filter.crypt.smudge 'base64 -d'");
    project.write(".gitattributes", "out/** filter=crypt\n");
    project.commit_all();
    project.aicr("compile --commit").ok();
    project.append("aicr.yaml", "path: clusters\n");
    project.aicr("compile --commit --branch new").ok();
    assert!(!project.git(&format!("show new:clusters/{SETTINGS}")).contains("kind:"));

    project.git("worktree add --quiet ../old old");
    project.write("../old/clusters/.gitattributes", "* text=auto\n");
    for step in ["-C ../old add --all", "-C ../old commit --quiet -m attributes", "worktree remove ../old"] {
        project.git(step);
    }
    project.aicr("compile --commit --branch old").refused("and the branch has none");

    // The last commit's files are read by that commit's attributes.
    project.write(".gitattributes", "");
    project.aicr("diff --base HEAD").ok();
}

#[test]
fn hooks_for_another_branch_find_their_scripts() {
    let project = repository();
    script(&project, ".githooks/pre-commit", "./scripts/lint");
    script(&project, "scripts/lint", "git diff --cached | grep forbidden && exit 1; exit 0");
    project.commit_all();
    project.git("config core.hooksPath .githooks");
    project.aicr("compile --commit --branch deploy").ok();
    assert_eq!(project.git("ls-tree --name-only deploy"), "aicr.lock\nout");
    project.replace("recipes/objects.yaml", "a: b", "a: forbidden");
    project.aicr("compile --commit --branch deploy").refused("forbidden");
}

#[test]
fn a_repository_may_use_sha256() {
    let project = Project::of_manifests(CONFIG_MAP, "");
    project.git("init --quiet --object-format=sha256");
    project.commit_all();
    with_origin(&project);
    for flags in ["--push", "--push --branch deploy"] {
        project.aicr(&format!("compile {flags}")).ok().says("pushed");
    }
}

#[test]
fn what_git_status_does_not_show_as_an_edit_is_not_pushed_either() {
    let project = repository();
    project.write("site/site.yaml", SITE);
    project.write("site/objects.yaml", &CONFIG_MAP.replace("settings", "site"));
    std::os::unix::fs::symlink("../site", project.root.join("recipes/site")).unwrap();
    project.commit_all();
    with_origin(&project);
    project.git("update-index --assume-unchanged recipes/objects.yaml");
    project.append("recipes/objects.yaml", "# edit\n");
    std::fs::remove_file(project.root.join("recipes/site")).unwrap();
    project.aicr("compile --push --branch deploy").refused("recipes/objects.yaml, recipes/site");
}

#[test]
fn a_reverted_or_stale_commit_does_not_publish() {
    let project = repository();
    let stale = clone_of(&with_origin(&project), "");
    let publish = |project: &Project| project.aicr("compile --push --branch deploy");
    set(&project, "new");
    publish(&project).ok();
    set(&project, "reverted");
    project.git("revert --no-edit HEAD");
    project.git("push --quiet origin main");
    project.git("checkout --quiet HEAD^");
    publish(&project).refused("output of a later commit");
    stale.write("README.md", "");
    stale.commit_all();
    publish(&stale).refused("output of a later commit");
}

#[test]
fn a_link_that_was_checked_out_as_a_file_is_an_error() {
    let origin = repository();
    origin.write("site/site.yaml", SITE);
    origin.write("site/objects.yaml", &CONFIG_MAP.replace("settings", "site"));
    std::os::unix::fs::symlink("../site", origin.root.join("recipes/site")).unwrap();
    origin.commit_all();
    clone_of(&with_origin(&origin), "--config core.symlinks=false")
        .aicr("compile")
        .refused("recipes/site is a symlink");
}

#[test]
fn what_a_submodule_ignores_is_not_pushed() {
    let site = Project::empty();
    site.write(".gitignore", "local.yaml\n");
    site.commit_all();
    let project = repository();
    project.git(&format!("-c protocol.file.allow=always submodule --quiet add {} overlays/site", site.root.display()));
    project.commit_all();
    with_origin(&project);
    project.write("overlays/site/local.yaml", "kind: Overlay\n");
    project.aicr("compile --push").refused("overlays/site/local.yaml");
}

#[test]
fn a_push_that_fails_takes_back_only_its_own_files() {
    let project = repository();
    project.write("NOTES.md", "old\n");
    project.write("stamp", "");
    project.commit_all();
    with_origin(&project);
    project.aicr("compile --push").ok();
    project.write("recipes/objects.yaml", &CONFIG_MAP.replace("settings", "renamed"));
    project.commit_all();
    let (head, output) = (project.git("rev-parse HEAD"), project.tree("out"));
    project.write("NOTES.md", "a day of work\n");
    project.write("new.md", "and more\n");
    script(&project, ".git/hooks/pre-commit", "date >> stamp; git add --all");
    script(&project, "../origin.git/hooks/pre-receive", "exit 1");
    project.aicr("compile --push").refused("rejected the push");
    assert_eq!(project.git("status --short").trim(), "M NOTES.md\n?? new.md");
    assert_eq!([project.read("NOTES.md"), project.read("new.md")], ["a day of work\n", "and more\n"]);
    assert!(project.git("rev-parse HEAD") == head && project.tree("out") == output);
}

#[test]
fn a_push_does_not_merge_back_what_was_amended_away() {
    let project = repository();
    with_origin(&project);
    project.write("overlays/mistake.yaml", "kind: Overlay\n");
    project.write("README.md", "");
    project.commit_all();
    project.git("push --quiet origin main");
    project.git("rm --quiet overlays/mistake.yaml");
    project.git("commit --quiet --amend --message mended");
    project.aicr("compile --push").refused("amended or rebased since it was pushed");
}

#[test]
fn output_replaces_nothing_of_the_users() {
    let project = repository();
    project.write("elsewhere/README.md", "");
    std::os::unix::fs::symlink("elsewhere", project.root.join("out")).unwrap();
    project.commit_all();
    project.aicr("compile --commit").refused("out is a symlink or a submodule");

    let project = repository();
    project.write("out/flux/c/apps/kustomization.yaml", "resources: [mine.yaml]\n");
    project.aicr("compile --target flux").refused("out/flux/c/apps/kustomization.yaml is in the way");
}

#[test]
fn ignored_output_is_an_error_in_a_fork_of_another_name() {
    let project = repository();
    project.aicr("compile --commit").ok();
    project.git("remote add origin git@git.example.com:me/my-fork.git");
    project.write(".gitignore", "configmap_*\n");
    project.replace("recipes/objects.yaml", "settings", "renamed");
    project.aicr("compile").refused("the rule is .gitignore:1");
}

#[test]
fn sources_that_lack_what_was_published_are_older_wherever_that_came_from() {
    let commit_later = |project: &Project| {
        project.write("other.txt", "");
        project.git("add other.txt");
        let mut commit = project.command("git");
        Run::of(
            commit.args(["commit", "--quiet", "--message", "later"]).env("GIT_COMMITTER_DATE", "2099-01-01T00:00:00Z"),
        )
        .ok();
    };
    let project = repository();
    let stale = clone_of(&with_origin(&project), "");
    project.git("init --quiet --bare ../deployed.git");
    let publish = format!("compile --push --branch deploy --remote {}/deployed.git", project.home.path().display());
    set(&project, "new");
    project.git("push --quiet origin main");
    project.aicr(&publish).ok();
    commit_later(&stale);
    stale.aicr(&publish).refused("output of a later commit");

    project.git("checkout --quiet -b release");
    set(&project, "released");
    project.aicr(&publish).ok();
    project.write("recipes/stray.txt", "");
    set(&project, "with-a-stray-file");
    project.git("add recipes");
    project.git("commit --quiet --amend --no-edit");
    project.aicr(&publish).ok();
    project.git("rm --quiet recipes/stray.txt");
    project.replace("recipes/objects.yaml", "with-a-stray-file", "amended");
    project.git("commit --quiet --all --amend --no-edit");
    project.aicr(&publish).ok();
    project.git("checkout --quiet -b topic main");
    commit_later(&project);
    project.aicr(&publish).refused("output of a later commit");
}

#[test]
fn another_projects_output_on_the_branch_is_not_newer() {
    let mut project = Project::empty();
    project.git("init --quiet");
    let top = project.root.clone();
    for name in ["slow", "quick"] {
        project.root = top.join(name);
        project.write("aicr.yaml", "repository: https://git.example.com/origin.git\nbranch: deploy\n");
        project.write("recipes/objects.yaml", CONFIG_MAP);
        project.define("manifests: [objects.yaml]");
        project.commit_all();
    }
    project.aicr("compile --commit --branch deploy").ok();
    project.root = top.join("slow");
    project.git("checkout --quiet HEAD^");
    project.aicr("compile --commit --branch deploy").ok();
}

#[test]
fn a_clock_that_runs_ahead_does_not_block_the_main_branch() {
    // The publishing machine's clock is right in the first case, and as fast as the author's in the second.
    for (is_squashed, publishing_time) in [(false, "1000000000 +0000"), (true, "2000000000 +0000")] {
        let mut project = repository();
        project.append("aicr.yaml", "branch: deploy\n");
        project.commit_all();
        project.git("switch --quiet --create topic");
        project.environment.insert("GIT_COMMITTER_DATE", "2000000000 +0000".into());
        set(&project, "second");
        project.environment.insert("GIT_COMMITTER_DATE", publishing_time.into());
        project.aicr("compile --commit --branch deploy").ok();
        project.environment.remove("GIT_COMMITTER_DATE");
        project.git("switch --quiet main");
        if is_squashed {
            set(&project, "second");
        }
        set(&project, "third");
        project.aicr("compile --commit --branch deploy").ok();
    }
}

#[test]
fn a_compile_never_locks_a_source_file() {
    let project = repository();
    let settings = std::fs::File::open(project.root.join("aicr.yaml")).unwrap();
    settings.lock().unwrap();
    project.aicr("compile --commit").ok();
    assert_eq!(project.git("status --porcelain --ignored"), "");
}

#[test]
fn renaming_the_only_cluster_is_a_hazard_even_if_its_output_is_deleted() {
    for commits in [1, 2] {
        let project = repository();
        project.aicr("compile --commit").ok();
        project.remove("out");
        if commits == 2 {
            project.commit_all();
        }
        project.replace("recipes/main.yaml", "name: c", "name: d");
        project.commit_all();
        project.aicr("compile --commit").refused("removed-cluster/c");
    }
}

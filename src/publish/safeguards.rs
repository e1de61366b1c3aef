//! Checks on the Git repository that run before output is stored or published.

use std::path::{Path, PathBuf};

use git2::Oid;

use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::paths::join_path;
use crate::base::words::{count, join};
use crate::compile::load::files::is_yaml;
use crate::host::git::remote::Remote;
use crate::host::git::repository::Git;
use crate::host::git::status::{FileState, Uncommitted};
use crate::host::helm::charts;
use crate::host::world::SourcePath;
use crate::review::report::commit::Provenance;
use crate::store::changes::FileChanges;
use crate::store::{LOCK_FILE, TargetOutput};

const MAX_NAMED: usize = 5;

fn first_few(paths: &[String]) -> String {
    let named = join(paths.iter().take(MAX_NAMED));
    match paths.len().saturating_sub(MAX_NAMED) {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}

/// Fails if Git ignores an output file. The file would never be pushed, so the controller would prune its object.
pub fn refuse_ignored_output(git: &Git, compiled: &TargetOutput, is_ours: &dyn Fn(&str) -> bool) -> Result<()> {
    let mut ignored = git.ignored_files(&[&compiled.folder, LOCK_FILE])?;
    ignored.retain(|path| is_ours(path));
    let Some(first) = ignored.first() else { return Ok(()) };
    let message = format!("Git ignores {} of the output\n{}", count(ignored.len(), "file"), first_few(&ignored));
    let out = compiled.folder.split('/').next().unwrap_or_default();
    let lines = format!("`!/{out}/`, `!/{out}/**` and `!/{LOCK_FILE}`");
    Diagnostic::error(message)
        .hint(format!("the rule is {}", git.ignoring_rule(first)?))
        .hint(format!("narrow the rule, or end the project's .gitignore with the lines {lines}"))
        .into()
}

/// Fails if a source is uncommitted. Nobody could review or reproduce the deployment, and the next push would undo it.
pub fn refuse_uncommitted_sources(git: &Git, sources: &[(PathBuf, SourcePath)]) -> Result<()> {
    let top = git.top().canonicalize().unwrap_or_default();
    let uncommitted = git.uncommitted_recursive()?;
    let mut found = Vec::new();
    for (path, kind) in sources {
        let Ok(path) = path.strip_prefix(&top) else {
            // aicr.lock pins a chart archive, so the archive may be outside the repository.
            if *kind != SourcePath::Archive {
                found.push(path.display().to_string());
            }
            continue;
        };
        for change in &uncommitted {
            if affects(change, path, *kind, &|| charts::reads_its_files(&top.join(path))) {
                found.push(change.path.clone());
            }
        }
    }
    found.sort();
    found.dedup();
    if found.is_empty() {
        return Ok(());
    }
    Diagnostic::error(format!("this would deploy uncommitted sources\n{}", first_few(&found)))
        .hint("commit these files first, or run `git stash --include-untracked`")
        .into()
}

/// Whether a change to a path may change what is read from a source.
pub fn affects(change: &Uncommitted, source: &Path, kind: SourcePath, reads_its_files: &dyn Fn() -> bool) -> bool {
    let changed = Path::new(&change.path);
    let inside = changed.strip_prefix(source).ok();
    match (kind, change.state) {
        (SourcePath::Archive, FileState::Ignored) => false,
        // A path without an extension may have been a submodule or a symlink to a folder.
        (SourcePath::Folder, state) => {
            let may_be_read = is_yaml(&change.path) || changed.extension().is_none_or(|extension| extension == "json");
            state == FileState::Deleted && inside.is_some() && may_be_read
        }
        // Ignored files in a chart are often downloads of `helm dependency build`, or editor backups.
        (SourcePath::Chart, FileState::Ignored) if inside.is_some_and(|inner| !inner.as_os_str().is_empty()) => {
            let is_hidden = changed.file_name().is_some_and(|name| name.to_string_lossy().starts_with('.'));
            let is_artifact =
                ["charts", ".tgz", ".lock", "~", ".bak", ".orig"].iter().any(|end| change.path.ends_with(end));
            let is_always_read = is_yaml(&change.path) || changed.iter().any(|part| part == "templates");
            !is_hidden && (is_always_read || (!is_artifact && reads_its_files()))
        }
        _ => inside.is_some() || source.starts_with(changed),
    }
}

/// Fails if the branch has output from newer sources, which a slow CI job or a stale clone must not overwrite.
/// `main_tips` are the tips of the default branch. `folder` is the project's folder in `tip`.
pub fn refuse_older_sources(
    git: &Git,
    (tip, folder): (Oid, &str),
    main_tips: &[Oid],
    compiled: &TargetOutput,
    changes: &FileChanges,
) -> Result<()> {
    let Some(ours) = git.head() else { return Ok(()) };
    let mut unseen: Vec<_> = changes.clusters.iter().map(|change| change.cluster()).collect();
    for commit in git.ancestors(tip)? {
        let Some(published) = git.message(commit).as_deref().and_then(Provenance::in_message) else { continue };
        let is_of_this_project = git.changes(commit, &join_path(folder, &compiled.folder));
        if !is_of_this_project || !unseen.iter().any(|cluster| published.covers(cluster)) {
            continue;
        }
        if let Some(source) = &published.source
            && let Ok(theirs) = git.parse_id(&source.id)
            // A commit cannot be newer than its publication, whatever its author's clock said.
            && let their_time = source.time.min(git.time_of(commit).unwrap_or(source.time))
            && is_later(git, theirs, their_time, ours, main_tips)
        {
            return Diagnostic::error(format!("the branch holds output of a later commit, {theirs}"))
                .hint("publish from a commit that includes that commit; to roll back, revert the change to the sources")
                .into();
        }
        unseen.retain(|cluster| !published.covers(cluster));
        if unseen.is_empty() {
            break;
        }
    }
    Ok(())
}

fn is_later(git: &Git, theirs: Oid, their_time: i64, ours: Oid, main_tips: &[Oid]) -> bool {
    if git.contains(ours, theirs) {
        // If the default branch has since reverted to their sources, that revert published nothing and left no trailer.
        let changes_project = |tip: Oid| {
            let paths = git.paths_between(&theirs.to_string(), &tip.to_string()).unwrap_or_default();
            paths.iter().any(|path| is_of_project(git, path))
        };
        return ours != theirs
            && main_tips.iter().any(|tip| *tip != ours && git.contains(*tip, ours) && !changes_project(*tip));
    }
    if git.contains(theirs, ours) || main_tips.iter().any(|tip| git.contains(*tip, theirs)) {
        return true;
    }
    if has_squash_of(git, theirs, ours) {
        return false;
    }
    // The default branch may overwrite output that was published from a branch that is never merged.
    let is_on_main = main_tips.iter().any(|tip| git.contains(*tip, ours));
    let is_rewritten = git.current_branch().is_some_and(|branch| git.has_been_at(&branch, theirs));
    if !is_on_main && !is_rewritten && lacks_their_changes(git, theirs, ours) {
        return true;
    }
    // If ancestry is unknown, the newer timestamp wins.
    git.time_of(ours).is_some_and(|our_time| their_time > our_time)
}

/// Whether a commit of `ours` has each project file that `theirs` changed, with the same content.
fn has_squash_of(git: &Git, theirs: Oid, ours: Oid) -> bool {
    let Some(fork) = git.merge_base(theirs, ours) else { return false };
    let mut paths = git.paths_between(&fork.to_string(), &theirs.to_string()).unwrap_or_default();
    paths.retain(|path| is_of_project(git, path));
    let has_them = |commit: Oid| paths.iter().all(|path| git.content_at(commit, path) == git.content_at(theirs, path));
    let versions = git.versions(ours, paths.iter().cloned()).unwrap_or_default();
    !paths.is_empty() && versions.into_iter().take_while(|commit| !git.contains(fork, *commit)).any(has_them)
}

/// Whether `theirs` changes a project file that `ours` has not changed since their merge base.
fn lacks_their_changes(git: &Git, theirs: Oid, ours: Oid) -> bool {
    let Some(fork) = git.merge_base(theirs, ours) else { return false };
    let [by_them, by_us] =
        [theirs, ours].map(|side| git.paths_between(&fork.to_string(), &side.to_string()).unwrap_or_default());
    by_them.difference(&by_us).any(|path| is_of_project(git, path))
}

fn is_of_project(git: &Git, path: &str) -> bool {
    Path::new(path).starts_with(&git.prefix) && !path.ends_with(".md")
}

/// Returns the known tips of the default branch. For a push to `remote`, also fetches the current tips.
pub fn main_tips(git: &Git, remote: Option<&str>) -> Result<Vec<Oid>> {
    let names = git.origin_default_branch().map_or(vec!["main".into(), "master".into()], |name| vec![name]);
    let mut tips: Vec<_> =
        names.iter().flat_map(|name| [git.fetched_tip(name), git.local_tip(name)]).flatten().collect();
    let Some(remote) = remote else { return Ok(tips) };
    tips.extend(Remote { git, name: remote, branch: "" }.fetch_default()?);
    if let Some(origin) = git.origin().filter(|origin| origin != remote) {
        // A job that publishes to another repository may no longer have access to the origin.
        tips.extend(Remote { git, name: &origin, branch: "" }.fetch_default().ok().flatten());
    }
    Ok(tips)
}

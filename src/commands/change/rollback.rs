//! `rollback`: undoes a commit's change to the sources. The output is compiled again, and never reverted.

use std::path::{Path, PathBuf};

use git2::Oid;
use serde::Serialize;

use super::draft::Draft;
use super::overrides::restore_by_overrides;
use super::sequence::{Reviewed, SourceChange};
use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::paths::join_path;
use crate::base::words::{cluster_list, printable};
use crate::commands::survey::Survey;
use crate::compile::load::files::is_yaml;
use crate::host::git::repository::{Git, snapshot};
use crate::host::vendored::VENDOR_FOLDER;
use crate::language::ClusterName;
use crate::store::LOCK_FILE;
use crate::store::snapshot::{Snapshot, Store};

const ROLLBACK_TRAILER: &str = "Aicr-Rollback: ";

#[derive(Serialize)]
pub struct RolledBack {
    /// The commit that is undone.
    pub commit: String,
    pub subject: String,
    /// The clusters that get the old settings as overrides, because other clusters keep the change.
    pub overridden: Vec<ClusterName>,
}

/// Undoes a commit, or else the last commit that changed a source. `clusters` and `criteria` may choose some clusters.
pub fn rollback<'a>(
    request: &'a SourceChange<'a>,
    revision: Option<&str>,
    (clusters, criteria): (&[String], &[(String, String)]),
    report: &mut Report,
) -> Result<(RolledBack, Reviewed<'a>)> {
    let (mut draft, read) = request.start(report)?;
    let sources = Sources::of(request, &draft.git, read);
    let commit = revision.map_or_else(|| sources.last_change(&draft.git), |revision| draft.git.resolve(revision))?;
    let (parent, paths) = sources.changed_by(&draft.git, commit)?;
    let subject = printable(draft.git.message(commit).unwrap_or_default().lines().next().unwrap_or_default());
    let mut result = RolledBack { commit: commit.to_string(), subject, overridden: Vec::new() };
    let named = format!("{:.12} ({})", result.commit, result.subject);
    if !draft.git.head().is_some_and(|head| draft.git.contains(head, commit)) {
        return Diagnostic::error(format!("{named} is not on this branch"))
            .hint("check the commit with `git log`")
            .into();
    }
    if paths.is_empty() {
        let hint = "name the commit that changed the recipes; the output follows from them";
        return Diagnostic::error(format!("{named} changes no source")).hint(hint).into();
    }
    let is_partial = !clusters.is_empty() || !criteria.is_empty();
    let before = is_partial.then(|| request.survey()).transpose()?;
    restore_pins(request, &mut draft, parent)?;
    draft.revert([parent, commit], paths)?;
    restore_vendored(&mut draft, parent)?;
    let mut scope = String::new();
    if let Some(before) = before {
        let chosen = choose(&before, clusters, criteria)?;
        scope = format!(" on {}", cluster_list(&chosen));
        result.overridden = limit_to(request, &mut draft, parent, &chosen, &before)?;
    }
    let message = format!("Roll back \"{}\"{scope}\n\n{ROLLBACK_TRAILER}{commit}\n", result.subject);
    let reviewed = request.review(draft, message, report)?;
    let has_no_effect = sources.read.is_some() && reviewed.diff.reviews.iter().all(|review| review.clusters.is_empty());
    if has_no_effect && (revision.is_none() || is_partial) {
        let error = Diagnostic::error(format!("undoing {named} would change nothing{scope}"));
        return error.hint("name the commit to undo, as in `aicr rollback COMMIT`").into();
    }
    Ok((result, reviewed))
}

/// Tells the sources from the other files of the repository. Paths are relative to its root.
struct Sources {
    generated: [String; 3],
    /// The files and folders that the project reads, or `None` if the project is too broken to tell.
    read: Option<Vec<PathBuf>>,
}

impl Sources {
    fn of(request: &SourceChange, git: &Git, read: Option<Vec<PathBuf>>) -> Self {
        let out = request.workspace.load_settings(&mut Report::default()).map_or("out".into(), |settings| settings.out);
        let top = git.top().canonicalize().unwrap_or_default();
        let in_repository = |path: &PathBuf| Some(path.strip_prefix(&top).ok()?.to_owned());
        Self {
            generated: [&out, LOCK_FILE, VENDOR_FOLDER].map(|path| join_path(&git.prefix, path)),
            read: read.map(|all| all.iter().filter_map(in_repository).collect()),
        }
    }

    fn is_in_project(&self, git: &Git, path: &str) -> bool {
        let is_visible = |inner: &Path| !inner.to_string_lossy().starts_with('.');
        Path::new(path).strip_prefix(&git.prefix).is_ok_and(is_visible)
            && !self.generated.iter().any(|each| Path::new(path).starts_with(each))
    }

    fn has(&self, git: &Git, path: &str) -> bool {
        match &self.read {
            Some(read) => !path.ends_with("README.md") && read.iter().any(|each| Path::new(path).starts_with(each)),
            None => self.is_in_project(git, path) && is_yaml(path),
        }
    }

    /// Returns a commit's first parent, and the sources that differ between the two.
    fn changed_by(&self, git: &Git, commit: Oid) -> Result<(Oid, Vec<String>)> {
        let Some(parent) = git.history(commit).nth(1) else {
            let error = Diagnostic::error(format!("this clone has no commit before {:.12}", commit.to_string()));
            return if git.is_shallow() { error.hint("run `git fetch --unshallow`") } else { error }.into();
        };
        let changed = git.paths_between(&parent.to_string(), &commit.to_string())?;
        let (mut sources, others): (Vec<_>, Vec<_>) = changed.into_iter().partition(|path| self.has(git, path));
        if !sources.is_empty() {
            // The earlier sources may read a file that the commit deleted.
            sources.extend(
                others
                    .into_iter()
                    .filter(|path| self.is_in_project(git, path) && git.content_at(commit, path).is_none()),
            );
        }
        Ok((parent, sources))
    }

    fn last_change(&self, git: &Git) -> Result<Oid> {
        for commit in git.head().into_iter().flat_map(|head| git.history(head)) {
            let (parent, sources) = self.changed_by(git, commit)?;
            if sources.is_empty() {
                continue;
            }
            // Running the command twice in an outage must not bring the bad change back. A merge counts with its commits.
            let mut messages = git.commits_after(parent, commit)?.filter_map(|each| git.message(each));
            if messages.any(|message| message.lines().any(|line| line.trim_start().starts_with(ROLLBACK_TRAILER))) {
                let error =
                    Diagnostic::error(format!("the last change, {:.12}, is itself a rollback", commit.to_string()));
                return error
                    .hint("if it is not deployed yet, run `aicr compile --push`")
                    .hint("to undo that or another commit, run `aicr rollback COMMIT`")
                    .into();
            }
            return Ok(commit);
        }
        Diagnostic::error("the repository has no commit").into()
    }
}

/// Adds the pins from before the change to the lock, so that the old archives are verified and found in the cache.
fn restore_pins(request: &SourceChange, draft: &mut Draft, parent: Oid) -> Result<()> {
    let host = request.workspace.host(None);
    if draft.read(LOCK_FILE)?.is_none() {
        return Ok(());
    }
    let mut lock = Store { world: &host, snapshot: Snapshot::WorkTree }.lock()?;
    let mut old = Store { world: &host, snapshot: snapshot(Some(parent), &draft.git.prefix) }.lock()?;
    old.catalog.clear();
    lock.keep_pins_of(&old);
    draft.write(LOCK_FILE, &lock.text())
}

/// Brings back the vendored files that have been deleted since, so that the old sources compile without a network.
fn restore_vendored(draft: &mut Draft, parent: Oid) -> Result<()> {
    let (git, folder) = (&draft.git, join_path(&draft.git.prefix, VENDOR_FOLDER));
    let Some(head) = git.head().filter(|head| git.content_at(*head, &folder).is_some()) else { return Ok(()) };
    let mut deleted = Vec::from_iter(git.paths_between(&parent.to_string(), &head.to_string())?);
    deleted.retain(|path| path.starts_with(&folder) && git.content_at(head, path).is_none());
    if deleted.is_empty() { Ok(()) } else { draft.revert([parent, head], deleted) }
}

fn choose(all: &Survey, names: &[String], criteria: &[(String, String)]) -> Result<Vec<ClusterName>> {
    if let Some(name) = names.iter().find(|name| !all.contains_key(name.as_str())) {
        return Diagnostic::unknown("cluster", name, all.keys()).into();
    }
    let matching =
        Vec::from_iter(all.values().map(|each| &each.stack.cluster).filter(|cluster| cluster.has_criteria(criteria)));
    if matching.is_empty() && !criteria.is_empty() {
        return Diagnostic::error("no cluster matches `--match`").hint("`aicr list` shows their criteria").into();
    }
    let is_chosen = |name: &&ClusterName| {
        names.iter().any(|each| each == name.as_str()) || matching.iter().any(|each| each.name == **name)
    };
    Ok(all.keys().filter(is_chosen).cloned().collect())
}

/// Keeps the revert if it changes only the chosen clusters. Otherwise replaces it with overrides, and returns their clusters.
fn limit_to(
    request: &SourceChange,
    draft: &mut Draft,
    parent: Oid,
    chosen: &[ClusterName],
    before: &Survey,
) -> Result<Vec<ClusterName>> {
    let reverted = request.survey()?;
    let changes = |name: &&ClusterName| {
        before.get(*name).map(|each| &each.rendered.digests) != reverted.get(*name).map(|each| &each.rendered.digests)
    };
    if before.keys().chain(reverted.keys()).filter(changes).all(|name| chosen.contains(name)) {
        return Ok(Vec::new());
    }
    let overridden = Vec::from_iter(chosen.iter().filter(changes).cloned());
    draft.undo(true)?;
    restore_vendored(draft, parent)?;
    restore_by_overrides(request, draft, &overridden, &reverted)?;
    Ok(overridden)
}

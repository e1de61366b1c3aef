//! `rollback`: undoes a commit's change to the sources. The output is compiled again, and never reverted.

use std::path::Path;

use git2::Oid;
use serde::Serialize;

use super::draft::Draft;
use super::overrides::restore_by_overrides;
use super::sequence::{Reviewed, SourceChange};
use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::paths::join_path;
use crate::base::words::{cluster_list, printable};
use crate::commands::survey::{Survey, survey};
use crate::compile::load::project::Project;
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
    let mut draft = request.start()?;
    let sources = Sources::of(request, &draft.git)?;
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
    let mut scope = String::new();
    if let Some(before) = before {
        let chosen = choose(&before, clusters, criteria)?;
        scope = format!(" on {}", cluster_list(&chosen));
        result.overridden = limit_to(request, &mut draft, &chosen, &before)?;
    }
    let message = format!("Roll back \"{}\"{scope}\n\n{ROLLBACK_TRAILER}{commit}\n", result.subject);
    let reviewed = request.review(draft, message, report)?;
    if reviewed.diff.reviews.iter().all(|review| review.clusters.is_empty()) && (revision.is_none() || is_partial) {
        let error = Diagnostic::error(format!("undoing {named} would change nothing{scope}"));
        return error.hint("name the commit to undo, as in `aicr rollback COMMIT`").into();
    }
    Ok((result, reviewed))
}

/// Tells the sources from the other files of the repository. Paths are relative to its root.
struct Sources {
    generated: [String; 2],
    /// The files and folders outside the project's folder that the project reads.
    outside: Vec<std::path::PathBuf>,
}

impl Sources {
    fn of(request: &SourceChange, git: &Git) -> Result<Self> {
        let host = request.workspace.host(request.options.chart_dir.as_deref());
        // The change to undo may have broken the project.
        let project: Option<Project> = request.workspace.load_with(&host, &mut Report::default()).ok();
        let out = request.workspace.load_settings(&mut Report::default()).map_or("out".into(), |settings| settings.out);
        if let Some(project) = project.filter(|_| !git.prefix.is_empty()) {
            drop(survey(&host, &project, request.options, &mut Report::default()));
        }
        let top = git.top().canonicalize().unwrap_or_default();
        let read =
            host.sources_read().into_iter().filter_map(|(path, _)| Some(path.strip_prefix(&top).ok()?.to_owned()));
        Ok(Self {
            generated: [&out, LOCK_FILE].map(|path| join_path(&git.prefix, path)),
            outside: read.filter(|path| !path.starts_with(&git.prefix)).collect(),
        })
    }

    fn has(&self, git: &Git, path: &Path) -> bool {
        let Ok(inner) = path.strip_prefix(&git.prefix) else {
            return self.outside.iter().any(|read| path.starts_with(read));
        };
        let is_documentation =
            inner.extension().is_some_and(|extension| extension == "md") && inner.iter().count() == 1;
        let is_of_tools =
            inner.iter().next().is_some_and(|first| first.to_string_lossy().starts_with('.') || first == "docs");
        !is_documentation && !is_of_tools && !self.generated.iter().any(|each| path.starts_with(each))
    }

    /// Returns a commit's first parent, and the sources that differ between the two.
    fn changed_by(&self, git: &Git, commit: Oid) -> Result<(Oid, Vec<String>)> {
        let Some(parent) = git.history(commit).nth(1) else {
            let error = Diagnostic::error(format!("this clone has no commit before {:.12}", commit.to_string()));
            return if git.is_shallow() { error.hint("run `git fetch --unshallow`") } else { error }.into();
        };
        let changed = git.paths_between(&parent.to_string(), &commit.to_string())?;
        Ok((parent, changed.into_iter().filter(|path| self.has(git, Path::new(path))).collect()))
    }

    fn last_change(&self, git: &Git) -> Result<Oid> {
        let vendored = join_path(&git.prefix, VENDOR_FOLDER);
        for commit in git.head().into_iter().flat_map(|head| git.history(head)) {
            if self.changed_by(git, commit)?.1.iter().all(|path| path.starts_with(&vendored)) {
                continue;
            }
            // Running the command twice in an outage must not bring the bad change back.
            if git
                .message(commit)
                .unwrap_or_default()
                .lines()
                .any(|line| line.trim_start().starts_with(ROLLBACK_TRAILER))
            {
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
    restore_by_overrides(request, draft, &overridden, &reverted)?;
    Ok(overridden)
}

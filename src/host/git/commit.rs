//! Commits output with `git commit`. A temporary index keeps the user's staged changes out of the commit.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use git2::{ObjectType, Oid};
use tempfile::TempDir;

use super::command::GitCommand;
use super::error::GitError;
use super::repository::{Git, Position};
use crate::base::diagnostic::{Context, Result};
use crate::base::paths::{join_path, slashed};
use crate::host::output::remove_with_empty_folders;
use crate::store::changes::FileChanges;

/// Set for commit hooks, to the folder of the project whose output is being committed.
pub(super) const IS_COMMITTING: &str = "AICR_IS_COMMITTING";

pub struct NewCommit<'a> {
    /// The project's folder in the commit.
    pub folder: &'a str,
    pub changes: &'a FileChanges,
    pub message: &'a str,
    pub runs_hooks: bool,
}

/// A commit that aicr made on the checked-out branch.
pub struct MadeCommit {
    pub id: Oid,
    before: Position,
    /// The committed files that are safe to revert, as they had no user edits. Relative to the repository root.
    own_files: BTreeSet<String>,
}

/// A temporary index, and the work tree that it is filled from.
pub(super) struct TempIndex<'a> {
    git: &'a Git,
    /// Inside the .git folder, so that `includeIf "gitdir:…"` still matches.
    pub scratch: TempDir,
    work_tree: PathBuf,
}

impl<'a> TempIndex<'a> {
    pub fn new(git: &'a Git, work_tree: &Path) -> Result<Self> {
        let scratch = TempDir::with_prefix_in("aicr-", git.repository.path());
        let scratch = scratch.context(|| "cannot write to the .git folder".into())?;
        Ok(Self { git, scratch, work_tree: work_tree.into() })
    }

    fn index(&self) -> PathBuf {
        self.scratch.path().join("index")
    }

    pub fn command(&self, arguments: &[&str]) -> GitCommand {
        // Git would look for the shared half of a split index in the wrong folder.
        let arguments = [&["-c", "core.splitIndex=false"], arguments].concat();
        let command = GitCommand::new(&self.work_tree, &arguments).env("GIT_INDEX_FILE", self.index());
        if self.work_tree == self.git.top() {
            return command;
        }
        command.env("GIT_DIR", self.git.repository.path()).env("GIT_WORK_TREE", &self.work_tree)
    }

    /// Stages the changed files and `extra` from the work tree, applying Git filters. Returns the tree's id.
    pub fn add(&self, new: &NewCommit, extra: &[String]) -> Result<String> {
        let mut written = extra.to_vec();
        let mut entries = String::new();
        for (path, text) in new.changes.files() {
            let path = join_path(new.folder, &path);
            match text {
                Some(_) => written.push(path),
                None => entries += &format!("0 {}\t{path}\0", self.git.no_id()),
            }
        }
        let blobs = self.command(&["hash-object", "-w", "--stdin-paths"]).input(written.join("\n")).text()?;
        for (blob, path) in blobs.lines().zip(&written) {
            entries += &format!("100644 {blob}\t{path}\0");
        }
        self.command(&["update-index", "-z", "--index-info"]).input(entries).text()?;
        self.command(&["write-tree", "--missing-ok"]).text()
    }

    pub fn commit(&self, new: &NewCommit, options: &[&str], git_dir: Option<&Path>) -> Result<()> {
        // Background maintenance would outlive the scratch folder.
        let mut arguments = vec!["-c", "maintenance.auto=false", "-c", "gc.auto=0", "commit", "--quiet", "--file=-"];
        if !new.runs_hooks {
            arguments.push("--no-verify");
        }
        let project = self.git.top().join(&self.git.prefix);
        let mut command = self.command(&[options, &arguments].concat()).env(IS_COMMITTING, project);
        if let Some(git_dir) = git_dir {
            command = command.env("GIT_DIR", git_dir);
        }
        command.input(new.message).bytes_or(|stderr| GitError::CommitFailed { stderr })?;
        Ok(())
    }
}

impl Git {
    pub(super) fn tree_of(&self, commit: Option<Oid>) -> Result<String> {
        let Some(commit) = commit else { return self.empty_tree() };
        Ok(self.repository.find_commit(commit)?.tree_id().to_string())
    }

    /// Whether this process runs in a hook of a commit that aicr is making for this project.
    pub fn is_in_our_own_commit(&self) -> bool {
        std::env::var_os(IS_COMMITTING).is_some_and(|project| self.top().join(&self.prefix) == Path::new(&project))
    }

    /// Fails if a folder of the project, or one of its parents, is a symlink or a submodule.
    pub fn require_plain_folder(&self, folder: &str) -> Result<()> {
        for each in Path::new(folder).ancestors().filter(|each| *each != Path::new("")) {
            let path = join_path(&self.prefix, &slashed(each));
            let in_head = self.repository.head().and_then(|head| head.peel_to_tree()?.get_path(Path::new(&path)));
            if self.top().join(&path).is_symlink()
                || in_head.is_ok_and(|entry| entry.kind() == Some(ObjectType::Commit))
            {
                return Err(GitError::NoFolder(path).into());
            }
        }
        Ok(())
    }

    pub fn require_position(&self, position: &Position) -> Result<()> {
        if self.position() == *position { Ok(()) } else { Err(GitError::HeadMoved.into()) }
    }

    /// Commits changes that are already in the work tree. Returns `None` if nothing changes. Updates the user's index
    /// for the committed files and for the paths (from the repository root) that `is_output` selects.
    pub fn commit_on(
        &self,
        position: &Position,
        new: &NewCommit,
        is_output: &dyn Fn(&str) -> bool,
    ) -> Result<Option<MadeCommit>> {
        let old_tree = self.tree_of(position.commit)?;
        let temp = TempIndex::new(self, self.top())?;
        // Copying the user's index keeps its stat cache, so Git need not read every file.
        let users_index = self.repository.path().join("index");
        if users_index.exists() {
            fs::copy(users_index, temp.index()).context(|| "cannot read Git's index".into())?;
        }
        temp.command(&["read-tree", "--reset", &old_tree]).text()?;
        let tree = temp.add(new, &[])?;

        self.require_position(position)?;
        // Update the index first. Otherwise a run killed after the commit would leave a revert staged.
        let changed = self.paths_between(&old_tree, &tree)?;
        self.reset_index(&tree, &|path| changed.contains(path) || is_output(path))?;
        if tree == old_tree {
            return Ok(None);
        }
        let users_edits = self.command(&["diff-index", "-z", "--name-only", &tree]).records()?;
        if let Err(errors) = temp.commit(new, &[], None) {
            self.reset_index(&self.tree_of(self.head())?, &|path| changed.contains(path))?;
            return Err(errors);
        }
        let commit = self.require_child_of(position, new)?;
        let changed_by_hooks = self.paths_between(&tree, &commit.to_string())?;
        self.reset_index(&commit.to_string(), &|path| changed_by_hooks.contains(path))?;
        let mut own_files = changed;
        for path in changed_by_hooks {
            let was_tracked = position.commit.is_some_and(|parent| self.content_at(parent, &path).is_some());
            if was_tracked && !users_edits.contains(&path) {
                own_files.insert(path);
            }
        }
        Ok(Some(MadeCommit { id: commit, before: position.clone(), own_files }))
    }

    /// Returns the new commit. Undoes it if HEAD moved first, because it would revert the commit that came in between.
    fn require_child_of(&self, position: &Position, new: &NewCommit) -> Result<Oid> {
        let now = self.position();
        let mut history = now.commit.into_iter().flat_map(|commit| self.history(commit));
        let (Some(commit), parent) = (history.next(), history.next()) else { return Err(GitError::HeadMoved.into()) };
        let source = new.message.lines().last().unwrap_or_default();
        let is_ours = self.message(commit).is_some_and(|message| message.contains(source));
        if is_ours && (&now.branch, parent) != (&position.branch, position.commit) {
            self.move_reference(&now.reference(), Some(commit), parent)?;
            return Err(GitError::HeadMoved.into());
        }
        Ok(commit)
    }

    pub fn paths_between(&self, old: &str, new: &str) -> Result<BTreeSet<String>> {
        let command = self.command(&["diff-tree", "-r", "-z", "--name-only", "--no-renames", old, new]);
        Ok(command.records()?.into_iter().collect())
    }

    /// Resets the chosen paths in the user's index to their state in `tree`.
    fn reset_index(&self, tree: &str, is_chosen: &dyn Fn(&str) -> bool) -> Result<()> {
        let records = self.command(&["diff-index", "--cached", "-z", "--no-renames", tree]).records()?;
        let mut entries = String::new();
        for [change, path] in records.as_chunks().0 {
            // The format is `:100644 100644 TREE_BLOB INDEX_BLOB M`.
            if let [mode, _, blob, ..] = change.trim_start_matches(':').split(' ').collect::<Vec<_>>()[..]
                && is_chosen(path)
            {
                entries += &format!("{mode} {blob}\t{path}\0");
            }
        }
        if !entries.is_empty() {
            self.command(&["update-index", "-z", "--index-info"]).input(entries).text()?;
            self.command(&["update-index", "-q", "--refresh"]).output()?;
        }
        Ok(())
    }

    /// Undoes a commit by aicr, unless HEAD has moved since. Restores only its `own_files` in the work tree.
    pub fn undo_commit(&self, MadeCommit { id, before, own_files }: &MadeCommit) -> Result<()> {
        let is_untouched = self.position() == Position { commit: Some(*id), ..before.clone() };
        if !is_untouched || self.history(*id).nth(1) != before.commit {
            return Ok(());
        }
        self.move_reference(&before.reference(), Some(*id), before.commit)?;
        let old_tree = self.tree_of(before.commit)?;
        let committed = self.paths_between(&old_tree, &id.to_string())?;
        self.reset_index(&old_tree, &|path| committed.contains(path))?;
        for path in own_files {
            remove_with_empty_folders(&self.top().join(path), self.top())
                .context(|| format!("cannot delete {path}"))?;
        }
        let mut earlier_files = self.list_files(&[], "")?;
        earlier_files.retain(|path| own_files.contains(path));
        self.command(&["checkout-index", "--index", "-z", "--stdin"]).input(earlier_files.join("\0")).text().map(drop)
    }
}

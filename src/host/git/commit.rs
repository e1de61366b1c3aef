//! Commits of output. `git commit` makes them, from an index of our own, so the user's staged work stays out.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use git2::Oid;
use tempfile::TempDir;

use super::command::{GitCommand, complaint};
use super::error::GitError;
use super::repository::{Git, Position};
use crate::base::diagnostic::{Context, Result};
use crate::base::paths::join_path;
use crate::change::files::FileChanges;

pub struct NewCommit<'a> {
    /// The project's folder in the commit.
    pub folder: &'a str,
    pub changes: &'a FileChanges,
    pub message: &'a str,
    pub runs_hooks: bool,
}

/// An index of our own, and the work tree that it is filled from.
pub(super) struct Draft<'a> {
    git: &'a Git,
    /// Inside the Git folder, where `includeIf "gitdir:…"` still matches.
    pub scratch: TempDir,
    work_tree: PathBuf,
}

impl<'a> Draft<'a> {
    pub fn new(git: &'a Git, work_tree: &Path) -> Result<Self> {
        let scratch = TempDir::with_prefix_in("aicr-", git.repository.path());
        Ok(Self {
            git,
            scratch: scratch.context(|| "cannot write to the Git folder".into())?,
            work_tree: work_tree.into(),
        })
    }

    fn index(&self) -> PathBuf {
        self.scratch.path().join("index")
    }

    pub fn command(&self, arguments: &[&str]) -> GitCommand {
        // The other half of a split index would be looked for in the Git folder.
        let arguments = [&["-c", "core.splitIndex=false"], arguments].concat();
        let command = GitCommand::new(&self.work_tree, &arguments).env("GIT_INDEX_FILE", self.index());
        if self.work_tree == self.git.top() {
            return command;
        }
        command.env("GIT_DIR", self.git.repository.path()).env("GIT_WORK_TREE", &self.work_tree)
    }

    /// Adds the changed files as the work tree has them, through their filters. Returns the tree.
    pub fn add(&self, new: &NewCommit, further: &[String]) -> Result<String> {
        let mut written = further.to_vec();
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

    pub fn commit(
        &self,
        new: &NewCommit,
        options: &[&str],
        prepare: impl FnOnce(GitCommand) -> GitCommand,
    ) -> Result<()> {
        // Housekeeping would outlive the scratch folder.
        let mut arguments = vec!["-c", "maintenance.auto=false", "-c", "gc.auto=0", "commit", "--quiet", "--file=-"];
        arguments.extend((!new.runs_hooks).then_some("--no-verify"));
        let output = prepare(self.command(&[options, &arguments].concat())).input(new.message).output()?;
        if !output.status.success() {
            return Err(GitError::CommitFailed { complaint: complaint(&output) }.into());
        }
        Ok(())
    }
}

impl Git {
    pub(super) fn tree_of(&self, commit: Option<Oid>) -> Result<String> {
        let Some(commit) = commit else { return self.empty_tree() };
        Ok(self.repository.find_commit(commit)?.tree_id().to_string())
    }

    pub fn require_position(&self, position: &Position) -> Result<()> {
        if self.position() == *position { Ok(()) } else { Err(GitError::HeadMoved.into()) }
    }

    /// Commits changes that the work tree already has, unless Git finds that they change nothing. The user's
    /// index follows the commit, for its files and for those that `is_output` picks by their path from the top.
    pub fn commit_on(
        &self,
        position: &Position,
        new: &NewCommit,
        is_output: &dyn Fn(&str) -> bool,
    ) -> Result<Option<Oid>> {
        let old_tree = self.tree_of(position.commit)?;
        let draft = Draft::new(self, self.top())?;
        // A copy knows which files are unchanged, so Git need not read them all.
        let users_index = self.repository.path().join("index");
        if users_index.exists() {
            fs::copy(users_index, draft.index()).context(|| "cannot read Git's index".into())?;
        }
        draft.command(&["read-tree", "--reset", &old_tree]).text()?;
        let tree = draft.add(new, &[])?;

        self.require_position(position)?;
        // The index goes first, so that a run that is killed in between leaves nothing staged for undoing.
        let changed = self.paths_between(&old_tree, &tree)?;
        self.reset_index(&tree, &|path| changed.contains(path) || is_output(path))?;
        if tree == old_tree {
            return Ok(None);
        }
        if let Err(errors) = draft.commit(new, &[], |command| command) {
            self.reset_index(&self.tree_of(self.head())?, &|path| changed.contains(path))?;
            return Err(errors);
        }
        let commit = self.require_child_of(position, new)?;
        let changed_by_hooks = self.paths_between(&tree, &commit.to_string())?;
        self.reset_index(&commit.to_string(), &|path| changed_by_hooks.contains(path))?;
        Ok(Some(commit))
    }

    /// The commit just made. If another got in before `git commit` read HEAD, ours would revert it, and is taken back.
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

    /// Sets the chosen paths in the user's index to what a tree has.
    fn reset_index(&self, tree: &str, is_chosen: &dyn Fn(&str) -> bool) -> Result<()> {
        let records = self.command(&["diff-index", "--cached", "-z", "--no-renames", tree]).records()?;
        let mut entries = String::new();
        for [change, path] in records.as_chunks().0 {
            // As in `:100644 100644 TREE'S INDEX'S M`.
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

    /// Takes back a commit of ours on `position`, with its files. It stays if anything has happened since.
    pub fn take_back(&self, position: &Position, commit: Oid) -> Result<()> {
        let is_untouched = self.position() == Position { commit: Some(commit), ..position.clone() };
        if is_untouched && self.history(commit).nth(1) == position.commit {
            self.move_reference(&position.reference(), Some(commit), position.commit)?;
            self.command(&["read-tree", "-m", "-u", &commit.to_string(), &self.tree_of(position.commit)?]).text()?;
        }
        Ok(())
    }
}

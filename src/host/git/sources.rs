//! Reverts, restores and commits source files. Paths are relative to the repository root.

use git2::Oid;

use super::command::{GitCommand, error_message};
use super::commit::IS_COMMITTING;
use super::repository::Git;
use crate::base::diagnostic::Result;

impl Git {
    fn on_paths(&self, arguments: &[&str], paths: &[String]) -> GitCommand {
        let options = ["--pathspec-from-file=-", "--pathspec-file-nul"];
        self.command(&[&["--literal-pathspecs"], arguments, &options].concat()).input(paths.join("\0"))
    }

    /// Undoes what a commit did to some files, in the index and the work tree. If a later change is in the way,
    /// changes nothing and returns Git's explanation.
    pub fn revert_paths(&self, [parent, commit]: [Oid; 2], paths: &[String]) -> Result<Option<String>> {
        let (from, to) = (commit.to_string(), parent.to_string());
        let mut arguments =
            vec!["--literal-pathspecs", "diff-tree", "-r", "-p", "--binary", "--full-index", &from, &to, "--"];
        arguments.extend(paths.iter().map(String::as_str));
        let patch = self.command(&arguments).bytes()?;
        let output = self.command(&["apply", "--3way", "--whitespace=nowarn"]).input(patch).output()?;
        if output.status.success() {
            return Ok(None);
        }
        self.restore_paths(paths)?;
        Ok(Some(error_message(&output)))
    }

    /// Gives files the content that they have in HEAD, and deletes those that HEAD lacks.
    pub fn restore_paths(&self, paths: &[String]) -> Result<()> {
        let mut changed = self.command(&["diff-index", "--cached", "--name-only", "-z", "HEAD"]).records()?;
        changed.retain(|path| paths.contains(path));
        if !changed.is_empty() {
            self.on_paths(&["restore", "--source=HEAD", "--staged", "--worktree"], &changed).text()?;
        }
        Ok(())
    }

    /// Commits these files as they are in the work tree, and no others.
    pub fn commit_paths(&self, paths: &[String], message: &str, runs_hooks: bool) -> Result<()> {
        let existing = Vec::from_iter(paths.iter().filter(|path| self.top().join(path).exists()).cloned());
        if !existing.is_empty() {
            self.on_paths(&["add"], &existing).text()?;
        }
        let hooks = if runs_hooks { "--verify" } else { "--no-verify" };
        // A hook that runs `compile --check` must not fail because the output follows in the next commit.
        let commit = self.on_paths(&["commit", "--quiet", "--only", hooks, "--message", message], paths);
        commit.env(IS_COMMITTING, self.top().join(&self.prefix)).text().map(drop)
    }
}

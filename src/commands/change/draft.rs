//! Edits to the work tree that are undone unless they are kept.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use git2::Oid;
use serde_json::Value;

use crate::base::diagnostic::{Context, Diagnostic, Result};
use crate::base::paths::{join_path, normal_path, relative_path};
use crate::base::words::join;
use crate::base::yaml::edit::{self, Address};
use crate::host::git::repository::Git;
use crate::host::git::status::FileState;
use crate::host::output::create_parent;
use crate::store::LOCK_FILE;

pub struct Draft<'a> {
    root: &'a Path,
    pub git: Git,
    /// The files that had uncommitted changes at the start. All paths here are relative to the repository root.
    uncommitted: Vec<String>,
    reverted: Vec<String>,
    /// The original text of each file that was written, or `None` for a new file.
    originals: BTreeMap<String, Option<String>>,
    is_kept: bool,
}

impl<'a> Draft<'a> {
    pub fn new(root: &'a Path, git: Option<Git>) -> Result<Self> {
        let git = git.ok_or(crate::host::git::error::GitError::NoRepository)?;
        let changed = git.uncommitted()?.into_iter().filter(|each| each.state != FileState::Ignored);
        let uncommitted = changed.map(|each| each.path).collect();
        Ok(Self { root, git, uncommitted, reverted: Vec::new(), originals: BTreeMap::new(), is_kept: false })
    }

    fn in_repository(&self, file: &str) -> String {
        normal_path(&join_path(&self.git.prefix, file))
    }

    /// The lock is left out, because `compile` commits the lock with the output.
    fn paths(&self) -> Vec<String> {
        let lock = self.in_repository(LOCK_FILE);
        self.reverted.iter().chain(self.originals.keys()).filter(|path| **path != lock).cloned().collect()
    }

    /// Returns the edited files, relative to the project.
    pub fn files(&self) -> Vec<String> {
        self.paths().iter().map(|path| relative_path(Path::new(&self.git.prefix), Path::new(path))).collect()
    }

    fn refuse_uncommitted(&self, paths: &[String]) -> Result<()> {
        let changed = join(paths.iter().filter(|path| self.uncommitted.contains(path)));
        if changed.is_empty() {
            return Ok(());
        }
        Diagnostic::error(format!("there are uncommitted changes to {changed}"))
            .hint("commit them first, or run `git stash`")
            .into()
    }

    pub fn revert(&mut self, [parent, commit]: [Oid; 2], paths: Vec<String>) -> Result<()> {
        self.refuse_uncommitted(&paths)?;
        if let Some(conflict) = self.git.revert_paths([parent, commit], &paths)? {
            let message = format!("a later commit changed the same lines as {:.12}\n{conflict}", commit.to_string());
            return Diagnostic::error(message)
                .hint("roll the later commit back first, or edit the files by hand")
                .into();
        }
        self.reverted.extend(paths);
        Ok(())
    }

    pub fn read(&self, file: &str) -> Result<Option<String>> {
        let path = self.root.join(file);
        path.exists().then(|| fs::read_to_string(path).context(|| format!("cannot read {file}"))).transpose()
    }

    pub fn write(&mut self, file: &str, text: &str) -> Result<()> {
        let (original, in_repository, path) = (self.read(file)?, self.in_repository(file), self.root.join(file));
        if original.as_deref() == Some(text) {
            return Ok(());
        }
        self.originals.entry(in_repository).or_insert(original);
        create_parent(&path).and_then(|()| fs::write(&path, text)).context(|| format!("cannot write {file}"))
    }

    pub fn set(&mut self, address: &Address, value: &Value) -> Result<()> {
        let edited = edit::set(&self.read(&address.file)?.unwrap_or_default(), address, value)?;
        self.write(&address.file, &edited)
    }

    /// Undoes every edit, except that the lock keeps its added pins if `keeps_lock` is set.
    pub fn undo(&mut self, keeps_lock: bool) -> Result<()> {
        let lock = self.in_repository(LOCK_FILE);
        for (path, original) in self.originals.extract_if(.., |path, _| !keeps_lock || *path != lock) {
            let file = self.git.top().join(&path);
            let restored = original.map_or_else(|| fs::remove_file(&file), |text| fs::write(&file, text));
            restored.context(|| format!("cannot restore {path}"))?;
        }
        self.git.restore_paths(&std::mem::take(&mut self.reverted))
    }

    pub fn commit(&mut self, message: &str, runs_hooks: bool) -> Result<()> {
        let paths = self.paths();
        // If the commit fails, undoing must take the files out of the index too.
        self.git.commit_paths(&paths, message, runs_hooks).inspect_err(|_| self.reverted = paths.clone())
    }

    pub fn keep(&mut self) {
        self.is_kept = true;
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        if !self.is_kept {
            // The error that ended the command is the one to report. `git status` shows any edit that is left.
            let _ = self.undo(false);
        }
    }
}

//! Commits to a branch that is not checked out, using a temporary checkout.

use std::fs;
use std::path::Path;

use git2::Oid;

use super::command::GitCommand;
use super::commit::{NewCommit, TempIndex};
use super::error::GitError;
use super::repository::Git;
use crate::base::diagnostic::{Context, Result};
use crate::base::paths::{join_path, slashed};
use crate::host::files::private_folder;
use crate::host::output::create_parent;

pub const ATTRIBUTES: &str = ".gitattributes";
const COMMIT_HOOKS: [&str; 4] = ["pre-commit", "prepare-commit-msg", "commit-msg", "post-commit"];

pub fn failure() -> String {
    "cannot write a temporary checkout".into()
}

impl Git {
    /// Creates a commit on `parent` without moving any branch. Returns `None` if nothing changes.
    pub fn commit_on_parent(&self, parent: Option<Oid>, new: &NewCommit) -> Result<Option<Oid>> {
        let checkout = private_folder().context(failure)?;
        let temp = TempIndex::new(self, checkout.path())?;
        let old_tree = self.tree_of(parent)?;
        temp.command(&["-c", "core.sparseCheckout=false", "read-tree", &old_tree]).text()?;
        let mut files = temp.command(&["ls-files", "-z"]).records()?;
        files.retain(|path| Path::new(path).starts_with(new.folder) || Path::new(path).ends_with(ATTRIBUTES));
        temp.command(&["checkout-index", "-z", "--stdin"]).input(files.join("\0")).text()?;
        for (path, text) in new.changes.files() {
            let file = checkout.path().join(new.folder).join(path);
            let done = match text {
                Some(text) => create_parent(&file).and_then(|()| fs::write(&file, text.whole())),
                None => fs::remove_file(&file),
            };
            done.context(failure)?;
        }
        let attributes = self.copy_filter_attributes(&temp, checkout.path(), new)?;
        if temp.add(new, &attributes)? == old_tree {
            return Ok(None);
        }
        // git-crypt finds its key only in the real .git folder, so no filter may run under the temporary GIT_DIR.
        let all = temp.command(&["ls-files", "-z"]).bytes()?;
        temp.command(&["update-index", "--assume-unchanged", "-z", "--stdin"]).input(all).text()?;

        // As in `git worktree`, a separate GIT_DIR gives the checkout its own HEAD.
        let own_folder = temp.scratch.path();
        let head = parent.map_or("ref: refs/worktree/output".into(), |parent| parent.to_string());
        fs::write(own_folder.join("commondir"), &*self.repository.commondir().to_string_lossy()).context(failure)?;
        fs::write(own_folder.join("HEAD"), head).context(failure)?;
        let hooks = self.top().join(self.command(&["rev-parse", "--git-path", "hooks"]).text()?);
        if COMMIT_HOOKS.iter().any(|name| hooks.join(name).exists()) {
            self.add_sources_for_hooks(checkout.path())?;
        }
        let hooks = format!("core.hooksPath={}", hooks.display());
        temp.commit(new, &["-c", &hooks], Some(own_folder))?;
        self.parse_id(&temp.command(&["rev-parse", "HEAD"]).env("GIT_DIR", own_folder).text()?).map(Some)
    }

    /// Adds HEAD's files to the checkout, untracked, because hooks need their scripts and settings. Overwrites nothing.
    fn add_sources_for_hooks(&self, checkout: &Path) -> Result<()> {
        let sources = TempIndex::new(self, checkout)?;
        sources.command(&["-c", "core.sparseCheckout=false", "read-tree", &self.tree_of(self.head())?]).text()?;
        sources.command(&["checkout-index", "--all", "--quiet"]).output().map(drop)
    }

    /// Copies the .gitattributes files that the branch lacks, and returns their paths. A file that the work tree's
    /// filters would encrypt must not reach the branch as plain text.
    fn copy_filter_attributes(&self, temp: &TempIndex, checkout: &Path, new: &NewCommit) -> Result<Vec<String>> {
        const ASK: [&str; 4] = ["check-attr", "-z", "--stdin", "filter"];
        let mut paths: Vec<_> = new.changes.files().filter(|(_, text)| text.is_some()).map(|(path, _)| path).collect();
        let mut is_filtered = have_filters(self.command(&ASK), &self.prefix, &paths)?.into_iter();
        paths.retain(|_| is_filtered.next() == Some(true));
        let mut copied = Vec::new();
        for path in &paths {
            for folder in Path::new(&join_path(&self.prefix, path)).ancestors().skip(1) {
                let source = self.top().join(folder).join(ATTRIBUTES);
                let place = folder
                    .strip_prefix(&self.prefix)
                    .map_or(slashed(folder), |inner| join_path(new.folder, &slashed(inner)));
                let file = join_path(&place, ATTRIBUTES);
                let copy = checkout.join(&file);
                if source.is_file() && !copy.exists() {
                    create_parent(&copy).and_then(|()| fs::copy(source, &copy)).context(failure)?;
                    copied.push(file);
                }
            }
        }
        match have_filters(temp.command(&ASK), new.folder, &paths)?.iter().position(|has_filter| !has_filter) {
            Some(index) => Err(GitError::WouldBeUnfiltered(join_path(new.folder, &paths[index])).into()),
            None => Ok(copied),
        }
    }
}

/// Returns, for each path in a folder, whether `git check-attr` gives it a filter.
fn have_filters(check_attr: GitCommand, folder: &str, paths: &[String]) -> Result<Vec<bool>> {
    let input: String = paths.iter().map(|path| join_path(folder, path) + "\0").collect();
    let answers = check_attr.input(input).records()?;
    Ok(answers.as_chunks().0.iter().map(|[_, _, filter]| filter != "unspecified" && filter != "unset").collect())
}

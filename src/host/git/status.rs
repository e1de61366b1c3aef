//! Finds uncommitted, ignored and converted files in the work tree.

use std::path::Path;

use super::command::{GitCommand, is_installed};
use super::repository::Git;
use crate::base::diagnostic::Result;
use crate::base::paths::{join_path, slashed};

/// A path, relative to the repository root, that differs from HEAD. A folder stands for everything in it.
pub struct Uncommitted {
    pub path: String,
    pub state: FileState,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FileState {
    Changed,
    Deleted,
    Ignored,
}

/// Returns the repository that contains a path, with `prefix` set to that path. The path need not exist. Returns `None`
/// if `git` is not installed, since nothing can be committed then.
pub(super) fn enclosing_repository(path: &Path) -> Result<Option<Git>> {
    if !is_installed() {
        return Ok(None);
    }
    let Some(existing) = path.ancestors().find(|each| each.is_dir()) else { return Ok(None) };
    let Some(mut git) = Git::discover(existing)? else { return Ok(None) };
    git.prefix = join_path(&git.prefix, &slashed(path.strip_prefix(existing).unwrap_or(path)));
    Ok(Some(git))
}

/// Returns the files under a folder that are committed with LF line endings but checked out with CRLF.
pub fn converted_to_crlf(folder: &Path) -> Result<Vec<String>> {
    let Some(git) = enclosing_repository(folder)? else { return Ok(Vec::new()) };
    let mut converted = Vec::new();
    for record in git.list_files(&["--eol"], &git.prefix)? {
        if let Some((ends, path)) = record.split_once('\t')
            && ends.starts_with("i/lf")
            && ends.contains("w/crlf")
        {
            converted.push(slashed(Path::new(path).strip_prefix(&git.prefix).unwrap_or(Path::new(path))));
        }
    }
    Ok(converted)
}

pub fn is_ignored(file: &Path) -> bool {
    let Ok(Some(git)) = enclosing_repository(file) else { return false };
    git.list_files(&["--others", "--ignored", "--exclude-standard"], &git.prefix).is_ok_and(|files| !files.is_empty())
}

impl Git {
    pub(super) fn list_files(&self, flags: &[&str], path: &str) -> Result<Vec<String>> {
        let path = if path.is_empty() { "." } else { path };
        self.command(&[&["--literal-pathspecs", "ls-files", "-z"], flags, &["--", path]].concat()).records()
    }

    /// Whether a file (relative to the repository root) is in the work tree, or is left out by a sparse checkout.
    pub fn still_has(&self, path: &str) -> Result<bool> {
        Ok(self.top().join(path).exists() || self.list_files(&["-t"], path)?.iter().any(|each| each.starts_with('S')))
    }

    /// Returns the folders in a commit that contain a file with this name.
    pub fn folders_with(&self, commit: git2::Oid, name: &str) -> Result<Vec<String>> {
        if !is_installed() {
            return Ok(Vec::new());
        }
        let paths = self.command(&["ls-tree", "-r", "-z", "--name-only", &commit.to_string()]).records()?;
        let named = paths.iter().map(Path::new).filter(|path| path.ends_with(name));
        Ok(named.filter_map(|path| path.parent().map(slashed)).collect())
    }

    /// Returns the untracked files under these paths that Git ignores. All paths are relative to the project.
    pub fn ignored_files(&self, paths: &[&str]) -> Result<Vec<String>> {
        if !is_installed() {
            return Ok(Vec::new());
        }
        let arguments = ["--literal-pathspecs", "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--"];
        GitCommand::new(&self.top().join(&self.prefix), &[&arguments, paths].concat()).records()
    }

    /// Returns the rule that ignores a file of the project, as `FILE:LINE:PATTERN`.
    pub fn ignoring_rule(&self, path: &str) -> Result<String> {
        let answer = self.command(&["check-ignore", "--verbose", "--", &join_path(&self.prefix, path)]).text()?;
        Ok(answer.split('\t').next().unwrap_or_default().to_owned())
    }

    pub fn uncommitted(&self) -> Result<Vec<Uncommitted>> {
        let flags = ["-z", "--no-renames", "--untracked-files=all", "--ignored=matching", "--ignore-submodules=none"];
        let mut found = Vec::new();
        for record in self.command(&[&["status", "--porcelain"], &flags[..]].concat()).records()? {
            let Some((code, path)) = record.split_at_checked(3) else { continue };
            let state = match code {
                "!! " => FileState::Ignored,
                _ if code.contains('D') => FileState::Deleted,
                _ => FileState::Changed,
            };
            found.push(Uncommitted { path: path.trim_end_matches('/').to_owned(), state });
        }
        found.extend(self.hidden_edits()?.into_iter().map(|path| Uncommitted { path, state: FileState::Changed }));
        Ok(found)
    }

    /// Like [`Self::uncommitted`], but also lists the changes inside submodules.
    pub fn uncommitted_recursive(&self) -> Result<Vec<Uncommitted>> {
        let mut found = self.uncommitted()?;
        for record in self.list_files(&["--stage"], "")? {
            if record.starts_with("160000 ")
                && let Some((_, folder)) = record.split_once('\t')
                && self.top().join(folder).join(".git").exists()
                && let Some(submodule) = Git::discover(&self.top().join(folder))?
            {
                for Uncommitted { path, state } in submodule.uncommitted_recursive()? {
                    found.push(Uncommitted { path: join_path(folder, &path), state });
                }
            }
        }
        Ok(found)
    }

    /// Stages the project's files that `is_chosen` selects, which marks their merge conflicts as resolved.
    pub fn stage(&self, is_chosen: &dyn Fn(&str) -> bool) -> Result<()> {
        let mut paths = String::new();
        for Uncommitted { path, state } in self.uncommitted()? {
            let inner = Path::new(&path).strip_prefix(&self.prefix).ok();
            if state != FileState::Ignored && inner.is_some_and(|inner| is_chosen(&slashed(inner))) {
                paths += &format!("{path}\0");
            }
        }
        self.command(&["update-index", "--add", "--remove", "-z", "--stdin"]).input(paths).text().map(drop)
    }

    /// Returns the edited files that `git status` hides because they are assume-unchanged or skip-worktree.
    fn hidden_edits(&self) -> Result<Vec<String>> {
        let (mut paths, mut staged) = (Vec::new(), Vec::new());
        for record in self.list_files(&["-v", "--stage"], "")? {
            if !record.starts_with('H')
                && let Some((fields, path)) = record.split_once('\t')
                && self.top().join(path).is_file()
            {
                paths.push(path.to_owned());
                staged.push(fields.split(' ').nth(2).unwrap_or_default().to_owned());
            }
        }
        let blobs = self.command(&["hash-object", "--stdin-paths"]).input(paths.join("\n")).text()?;
        let mut is_edited = staged.iter().zip(blobs.lines()).map(|(staged, now)| staged != now);
        paths.retain(|_| is_edited.next() == Some(true));
        Ok(paths)
    }
}

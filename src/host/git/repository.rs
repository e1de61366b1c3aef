//! Reads the references and history of the project's Git repository.

use std::ffi::OsStr;
use std::fs;
use std::path::Path;

use git2::{ErrorCode, ObjectFormat, Oid, Repository, RepositoryOpenFlags, RepositoryState};

use super::command::{GitCommand, is_installed};
use super::error::GitError;
use crate::base::diagnostic::{Context, Result};
use crate::base::paths::slashed;
use crate::secrets::without_login;
use crate::store::snapshot::Snapshot;

const ORIGIN: &str = "origin";

pub struct Git {
    pub(super) repository: Repository,
    /// The project's folder, relative to the repository root. Empty if the project is at the root.
    pub prefix: String,
}

/// The checked-out branch and commit.
#[derive(Clone, PartialEq, Eq)]
pub struct Position {
    /// None if HEAD is detached.
    pub branch: Option<String>,
    /// None before the first commit.
    pub commit: Option<Oid>,
}

impl Position {
    pub fn reference(&self) -> String {
        self.branch.as_ref().map_or("HEAD".into(), |branch| format!("refs/heads/{branch}"))
    }
}

impl Git {
    pub fn discover(root: &Path) -> Result<Option<Self>> {
        let root = root.canonicalize().context(|| format!("cannot find {}", root.display()))?;
        let flags = RepositoryOpenFlags::FROM_ENV | RepositoryOpenFlags::CROSS_FS;
        let repository = match Repository::open_ext(&root, flags, &[] as &[&OsStr]) {
            Err(error) if error.code() == ErrorCode::NotFound => return Ok(None),
            other => other?,
        };
        let top = repository.workdir().and_then(|top| top.canonicalize().ok());
        Ok(top.and_then(|top| root.strip_prefix(top).ok().map(slashed)).map(|prefix| Self { repository, prefix }))
    }

    pub fn require(git: Option<&Self>) -> Result<&Self> {
        Ok(git.ok_or(GitError::NoRepository)?)
    }

    /// Returns the `.git` folder of this work tree.
    pub fn private_folder(&self) -> &Path {
        self.repository.path()
    }

    pub fn top(&self) -> &Path {
        self.repository.workdir().unwrap_or(self.repository.path())
    }

    /// Builds a `git` command that runs in the repository root.
    pub(super) fn command(&self, arguments: &[&str]) -> GitCommand {
        GitCommand::new(self.top(), arguments)
    }

    /// Parses an object id in this repository's hash format, SHA-1 or SHA-256.
    pub fn parse_id(&self, text: &str) -> Result<Oid> {
        Ok(Oid::from_str_ext(text, self.repository.object_format())?)
    }

    /// Returns the all-zero id, which Git uses for "no object".
    pub(super) fn no_id(&self) -> Oid {
        if self.repository.object_format() == ObjectFormat::Sha256 { Oid::ZERO_SHA256 } else { Oid::ZERO_SHA1 }
    }

    pub(super) fn empty_tree(&self) -> Result<String> {
        self.command(&["hash-object", "-t", "tree", "--stdin"]).text()
    }

    /// Returns `origin` if that remote exists, or else the first remote.
    pub fn origin(&self) -> Option<String> {
        let remotes = self.remotes();
        remotes.iter().find(|name| *name == ORIGIN).or(remotes.first()).cloned()
    }

    pub fn remotes(&self) -> Vec<String> {
        let Ok(names) = self.repository.remotes() else { return Vec::new() };
        names.iter_bytes().map(|name| String::from_utf8_lossy(name).into()).collect()
    }

    /// Returns a remote's URL without credentials.
    pub fn url_of(&self, remote: &str) -> Option<String> {
        Some(without_login(&self.repository.config().ok()?.get_string(&format!("remote.{remote}.url")).ok()?))
    }

    pub fn origin_url(&self) -> Option<String> {
        self.url_of(&self.origin()?)
    }

    pub fn origin_default_branch(&self) -> Option<String> {
        let branches = format!("refs/remotes/{}/", self.origin()?);
        symbolic_target(&self.repository, &format!("{branches}HEAD"), &branches)
    }

    pub fn head(&self) -> Option<Oid> {
        self.repository.head().ok()?.target()
    }

    /// Returns the commit that is being merged in. `git merge --squash` records it only in SQUASH_MSG.
    pub fn merge_head(&self) -> Option<Oid> {
        let squashed = fs::read_to_string(self.repository.path().join("SQUASH_MSG")).unwrap_or_default();
        let revision = squashed.lines().find_map(|line| line.strip_prefix("commit ")).unwrap_or("MERGE_HEAD");
        Some(self.repository.revparse_single(revision).ok()?.id())
    }

    /// Returns the checked-out branch, even if it has no commit yet.
    pub fn current_branch(&self) -> Option<String> {
        branch_of(&self.repository)
    }

    pub fn position(&self) -> Position {
        Position { branch: self.current_branch(), commit: self.head() }
    }

    pub fn resolve(&self, revision: &str) -> Result<Oid> {
        if let Ok(commit) = self.repository.revparse_single(revision).and_then(|object| object.peel_to_commit()) {
            return Ok(commit.id());
        }
        let exists_on_origin = self.repository.revparse_single(&format!("origin/{revision}")).is_ok();
        let is_shallow = self.is_shallow();
        Err(GitError::UnknownRevision { revision: revision.to_owned(), exists_on_origin, is_shallow }.into())
    }

    pub fn is_shallow(&self) -> bool {
        self.repository.is_shallow()
    }

    /// Whether this is a shallow or single-branch clone, which may not know all of the remote's branches.
    pub fn has_only_some_branches(&self, remote: &str) -> bool {
        let Ok(remote) = self.repository.find_remote(remote) else { return false };
        self.is_shallow() || !remote.refspecs().any(|refspec| refspec.src_bytes().ends_with(b"*"))
    }

    pub fn require_valid_branch(branch: &str) -> Result<()> {
        if !git2::Reference::is_valid_name(&format!("refs/heads/{branch}")) {
            return Err(GitError::InvalidBranch(branch.to_owned()).into());
        }
        Ok(())
    }

    pub fn local_tip(&self, branch: &str) -> Option<Oid> {
        self.repository.refname_to_id(&format!("refs/heads/{branch}")).ok()
    }

    /// Returns a branch's last fetched tip: from the origin, or else from another remote, as in a fork.
    pub fn fetched_tip(&self, branch: &str) -> Option<Oid> {
        self.origin().into_iter().chain(self.remotes()).find_map(|remote| self.tip_fetched_from(&remote, branch))
    }

    pub fn tip_fetched_from(&self, remote: &str, branch: &str) -> Option<Oid> {
        self.repository.refname_to_id(&format!("refs/remotes/{remote}/{branch}")).ok()
    }

    /// Whether a local branch's reflog contains a commit.
    pub fn has_been_at(&self, branch: &str, commit: Oid) -> bool {
        let log = self.repository.reflog(&format!("refs/heads/{branch}"));
        log.is_ok_and(|log| log.iter().any(|entry| entry.id_new() == commit))
    }

    /// Whether `ancestor` is `commit` or one of its ancestors.
    pub fn contains(&self, commit: Oid, ancestor: Oid) -> bool {
        commit == ancestor || self.repository.graph_descendant_of(commit, ancestor).unwrap_or(false)
    }

    pub fn merge_base(&self, first: Oid, second: Oid) -> Option<Oid> {
        self.repository.merge_base(first, second).ok()
    }

    /// For a merge of two branches that had both moved, returns the last commit that they share.
    pub fn fork_of_merge(&self, commit: Oid) -> Option<Oid> {
        let merge = self.repository.find_commit(commit).ok()?;
        let [first, second] = [merge.parent_id(0).ok()?, merge.parent_id(1).ok()?];
        self.merge_base(first, second).filter(|fork| *fork != first)
    }

    /// Returns a commit and its first-parent history, as far back as this clone goes.
    pub fn history(&self, commit: Oid) -> impl Iterator<Item = Oid> {
        let parent = |commit: &Oid| Some(self.repository.find_commit(*commit).ok()?.parent(0).ok()?.id());
        std::iter::successors(Some(commit), parent)
    }

    /// Returns one commit for each version of some paths, newest first: `commit` itself, and then the first parent of
    /// each commit that changes one of the paths. Without the `git` program, returns every commit.
    pub fn versions(&self, commit: Oid, paths: impl IntoIterator<Item = String>) -> Result<Vec<Oid>> {
        if !is_installed() {
            return Ok(self.history(commit).collect());
        }
        let input: String =
            [commit.to_string(), "--".into()].into_iter().chain(paths).map(|line| line + "\n").collect();
        let changes = self.command(&["--literal-pathspecs", "rev-list", "--first-parent", "--stdin"]).input(input);
        let mut versions = vec![commit];
        for id in changes.text()?.lines() {
            versions.extend(self.history(self.parse_id(id)?).nth(1));
        }
        Ok(versions)
    }

    /// Returns a commit and all its ancestors, newest first.
    pub fn ancestors(&self, commit: Oid) -> Result<impl Iterator<Item = Oid>> {
        let mut walk = self.repository.revwalk()?;
        walk.push(commit)?;
        Ok(walk.flatten())
    }

    /// Returns the commits that `commit` includes and `base` does not.
    pub fn commits_after(&self, base: Oid, commit: Oid) -> Result<impl Iterator<Item = Oid>> {
        let mut walk = self.repository.revwalk()?;
        walk.push(commit)?;
        walk.hide(base)?;
        Ok(walk.flatten())
    }

    /// Returns the id of the blob or tree at a path in a commit.
    pub fn content_at(&self, commit: Oid, path: &str) -> Option<Oid> {
        let tree = self.repository.find_commit(commit).ok()?.tree().ok()?;
        if path.is_empty() { Some(tree.id()) } else { Some(tree.get_path(Path::new(path)).ok()?.id()) }
    }

    /// Whether a commit changes a path, compared with its first parent.
    pub fn changes(&self, commit: Oid, path: &str) -> bool {
        self.content_at(commit, path) != self.history(commit).nth(1).and_then(|parent| self.content_at(parent, path))
    }

    pub fn message(&self, commit: Oid) -> Option<String> {
        Some(String::from_utf8_lossy(self.repository.find_commit(commit).ok()?.message_bytes()).into())
    }

    /// Returns a commit's time in Unix seconds, or `None` if this clone lacks the commit.
    pub fn time_of(&self, commit: Oid) -> Option<i64> {
        Some(self.repository.find_commit(commit).ok()?.time().seconds())
    }

    /// Whether any work tree has the branch checked out. Moving the branch would leave that work tree stale.
    pub fn is_checked_out(&self, branch: &str) -> bool {
        let Ok(main) = Repository::open(self.repository.commondir()) else { return false };
        let has_branch = |work_tree: &Repository| branch_of(work_tree).as_deref() == Some(branch);
        let others = fs::read_dir(main.path().join("worktrees")).into_iter().flatten().flatten();
        let mut others = others.filter_map(|entry| Repository::open(entry.path()).ok());
        (!main.is_bare() && has_branch(&main)) || others.any(|work_tree| has_branch(&work_tree))
    }

    /// Fails during a merge, rebase or similar operation, when the user does not expect aicr to commit.
    pub fn require_no_operation(&self) -> Result<()> {
        match self.repository.state() {
            RepositoryState::Clean => Ok(()),
            state => Err(GitError::OperationInProgress(state).into()),
        }
    }

    /// Whether a merge, rebase or similar operation is paused, and will commit the index when it continues.
    pub fn is_merging(&self) -> bool {
        let is_under_way = !matches!(self.repository.state(), RepositoryState::Clean | RepositoryState::Bisect);
        is_under_way || self.merge_head().is_some()
    }

    /// Moves or deletes a reference, unless someone else has moved it from `from`.
    pub fn move_reference(&self, reference: &str, from: Option<Oid>, to: Option<Oid>) -> Result<()> {
        let [from, to] = [from, to].map(|commit| commit.unwrap_or(self.no_id()).to_string());
        self.command(&["update-ref", "--no-deref", "-m", "aicr compile", reference, &to, &from]).text().map(drop)
    }
}

/// Returns the snapshot of a folder in a commit, or the empty snapshot if there is no commit.
pub fn snapshot(commit: Option<Oid>, folder: &str) -> Snapshot {
    commit.map_or(Snapshot::Empty, |commit| Snapshot::Commit { id: commit.to_string(), folder: folder.to_owned() })
}

fn branch_of(repository: &Repository) -> Option<String> {
    symbolic_target(repository, "HEAD", "refs/heads/")
}

/// Returns the name that a symbolic reference points to, without `prefix`.
fn symbolic_target(repository: &Repository, name: &str, prefix: &str) -> Option<String> {
    let reference = repository.find_reference(name).ok()?;
    Some(String::from_utf8_lossy(reference.symbolic_target_bytes()?).strip_prefix(prefix)?.to_owned())
}

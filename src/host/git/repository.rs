//! The repository that a project is in: its references and its history.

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
    /// The project's folder in it; empty at the top.
    pub prefix: String,
}

/// What is checked out.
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

    pub fn top(&self) -> &Path {
        self.repository.workdir().unwrap_or(self.repository.path())
    }

    /// The installed `git`, at the top of the work tree.
    pub(super) fn command(&self, arguments: &[&str]) -> GitCommand {
        GitCommand::new(self.top(), arguments)
    }

    /// An object's id as Git prints it, under the hash that this repository uses.
    pub fn parse_id(&self, text: &str) -> Result<Oid> {
        Ok(Oid::from_str_ext(text, self.repository.object_format())?)
    }

    /// The id that stands for no object.
    pub(super) fn no_id(&self) -> Oid {
        if self.repository.object_format() == ObjectFormat::Sha256 { Oid::ZERO_SHA256 } else { Oid::ZERO_SHA1 }
    }

    pub(super) fn empty_tree(&self) -> Result<String> {
        self.command(&["hash-object", "-t", "tree", "--stdin"]).text()
    }

    /// The remote that the clone was made from: `origin`, or else the first that it has.
    pub fn origin(&self) -> Option<String> {
        let remotes = self.remotes();
        remotes.iter().find(|name| *name == ORIGIN).or(remotes.first()).cloned()
    }

    pub fn remotes(&self) -> Vec<String> {
        let Ok(names) = self.repository.remotes() else { return Vec::new() };
        names.iter_bytes().map(|name| String::from_utf8_lossy(name).into()).collect()
    }

    /// Without any login.
    pub fn address_of(&self, remote: &str) -> Option<String> {
        Some(without_login(&self.repository.config().ok()?.get_string(&format!("remote.{remote}.url")).ok()?))
    }

    pub fn origin_address(&self) -> Option<String> {
        self.address_of(&self.origin()?)
    }

    pub fn origin_default_branch(&self) -> Option<String> {
        let branches = format!("refs/remotes/{}/", self.origin()?);
        symbolic_target(&self.repository, &format!("{branches}HEAD"), &branches)
    }

    pub fn head(&self) -> Option<Oid> {
        self.repository.head().ok()?.target()
    }

    /// The commit that is being merged in, during a merge. A squash names it only in the message that it prepares.
    pub fn merge_head(&self) -> Option<Oid> {
        let squashed = fs::read_to_string(self.repository.path().join("SQUASH_MSG")).unwrap_or_default();
        let revision = squashed.lines().find_map(|line| line.strip_prefix("commit ")).unwrap_or("MERGE_HEAD");
        Some(self.repository.revparse_single(revision).ok()?.id())
    }

    /// The branch that is checked out, even if it has no commit yet.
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

    /// Whether a remote may have branches of which this clone has never heard.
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

    /// Where a branch was when it was last fetched: from the origin, or else from another remote, as in a fork.
    pub fn fetched_tip(&self, branch: &str) -> Option<Oid> {
        self.origin().into_iter().chain(self.remotes()).find_map(|remote| self.tip_fetched_from(&remote, branch))
    }

    pub fn tip_fetched_from(&self, remote: &str, branch: &str) -> Option<Oid> {
        self.repository.refname_to_id(&format!("refs/remotes/{remote}/{branch}")).ok()
    }

    /// Whether a local branch has ever been at a commit, as far as its log goes.
    pub fn has_been_at(&self, branch: &str, commit: Oid) -> bool {
        let log = self.repository.reflog(&format!("refs/heads/{branch}"));
        log.is_ok_and(|log| log.iter().any(|entry| entry.id_new() == commit))
    }

    /// Whether `ancestor` is `commit` or lies in its history.
    pub fn contains(&self, commit: Oid, ancestor: Oid) -> bool {
        commit == ancestor || self.repository.graph_descendant_of(commit, ancestor).unwrap_or(false)
    }

    /// The newest commit that is in the history of both.
    pub fn merge_base(&self, first: Oid, second: Oid) -> Option<Oid> {
        self.repository.merge_base(first, second).ok()
    }

    /// A commit, then its first parent, and so on as far as this clone has them.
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

    /// A commit and all its ancestors, newest first.
    pub fn ancestors(&self, commit: Oid) -> Result<impl Iterator<Item = Oid>> {
        let mut walk = self.repository.revwalk()?;
        walk.push(commit)?;
        Ok(walk.flatten())
    }

    /// The hash of what a commit has at a path.
    pub fn content_at(&self, commit: Oid, path: &str) -> Option<Oid> {
        let tree = self.repository.find_commit(commit).ok()?.tree().ok()?;
        if path.is_empty() { Some(tree.id()) } else { Some(tree.get_path(Path::new(path)).ok()?.id()) }
    }

    /// Whether a commit has something else at a path than its first parent.
    pub fn changes(&self, commit: Oid, path: &str) -> bool {
        self.content_at(commit, path) != self.history(commit).nth(1).and_then(|parent| self.content_at(parent, path))
    }

    pub fn message(&self, commit: Oid) -> Option<String> {
        Some(String::from_utf8_lossy(self.repository.find_commit(commit).ok()?.message_bytes()).into())
    }

    /// When a commit was made, in Unix seconds, if this repository has it.
    pub fn time_of(&self, commit: Oid) -> Option<i64> {
        Some(self.repository.find_commit(commit).ok()?.time().seconds())
    }

    /// Whether any work tree has the branch checked out, and would be left behind if it moved.
    pub fn is_checked_out(&self, branch: &str) -> bool {
        let Ok(main) = Repository::open(self.repository.commondir()) else { return false };
        let has_it = |work_tree: &Repository| branch_of(work_tree).as_deref() == Some(branch);
        let others = fs::read_dir(main.path().join("worktrees")).into_iter().flatten().flatten();
        let mut others = others.filter_map(|entry| Repository::open(entry.path()).ok());
        (!main.is_bare() && has_it(&main)) || others.any(|work_tree| has_it(&work_tree))
    }

    /// Fails during a merge, a rebase or the like, when a commit of ours would be a surprise.
    pub fn require_no_operation(&self) -> Result<()> {
        match self.repository.state() {
            RepositoryState::Clean => Ok(()),
            state => Err(GitError::OperationInProgress(state).into()),
        }
    }

    /// Whether a merge, a rebase or the like has stopped, so that the index is what will be committed.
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

/// A folder of a commit.
pub fn snapshot(commit: Option<Oid>, folder: &str) -> Snapshot {
    commit.map_or(Snapshot::Empty, |commit| Snapshot::Commit { id: commit.to_string(), folder: folder.to_owned() })
}

fn branch_of(repository: &Repository) -> Option<String> {
    symbolic_target(repository, "HEAD", "refs/heads/")
}

/// The name that a symbolic reference points to, without its `prefix`.
fn symbolic_target(repository: &Repository, name: &str, prefix: &str) -> Option<String> {
    let reference = repository.find_reference(name).ok()?;
    Some(String::from_utf8_lossy(reference.symbolic_target_bytes()?).strip_prefix(prefix)?.to_owned())
}

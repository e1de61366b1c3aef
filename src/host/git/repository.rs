//! Commits, made from objects: the user's index and work tree are never their source.

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Output, Stdio};

use git2::build::TreeUpdateBuilder;
use git2::{Commit, ErrorCode, FileMode, ObjectType, Oid, Repository, RepositoryState};

use super::error::GitError;
use crate::base::diagnostic::{Context, Result};
use crate::base::paths::{join_path, slashed};
use crate::change::files::FileChanges;
use crate::compile::world::snapshot::Snapshot;
use crate::inventory::{HEADER, LOCK_FILE};

/// The repository that a project is in.
pub struct Git {
    repository: Repository,
    /// The project's folder in it; empty at the top.
    pub prefix: String,
}

impl Git {
    pub fn discover(root: &Path) -> Result<Option<Self>> {
        let root = root.canonicalize().context(|| format!("cannot find {}", root.display()))?;
        let repository = match Repository::discover(&root) {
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

    /// The address of `origin`, without any password.
    pub fn origin_address(&self) -> Option<String> {
        let address = self.repository.config().ok()?.get_string("remote.origin.url").ok()?;
        Some(without_credentials(&address))
    }

    pub fn origin_default_branch(&self) -> Option<String> {
        symbolic_target(&self.repository, "refs/remotes/origin/HEAD", "refs/remotes/origin/")
    }

    pub fn head(&self) -> Option<Oid> {
        self.repository.head().ok()?.target()
    }

    /// The branch that is checked out, even if it has no commit yet.
    pub fn current_branch(&self) -> Option<String> {
        branch_of(&self.repository)
    }

    /// A folder of a commit.
    pub fn snapshot(&self, commit: Option<Oid>, folder: &str) -> Result<Snapshot> {
        let Some(commit) = commit else { return Ok(Snapshot::Empty) };
        let top = self.repository.find_commit(commit)?.tree()?;
        if folder.is_empty() {
            return Ok(Snapshot::GitTree(top.id().to_string()));
        }
        match top.get_path(Path::new(folder)) {
            Ok(entry) if entry.kind() == Some(ObjectType::Tree) => Ok(Snapshot::GitTree(entry.id().to_string())),
            Err(error) if error.code() != ErrorCode::NotFound => Err(error.into()),
            _ => Ok(Snapshot::Empty),
        }
    }

    /// The project's folder in the last commit.
    pub fn last_commit(&self) -> Result<Snapshot> {
        self.snapshot(self.head(), &self.prefix)
    }

    pub fn resolve(&self, revision: &str) -> Result<Oid> {
        if let Ok(commit) = self.repository.revparse_single(revision).and_then(|object| object.peel_to_commit()) {
            return Ok(commit.id());
        }
        let exists_on_origin = self.repository.revparse_single(&format!("origin/{revision}")).is_ok();
        let is_shallow = self.repository.is_shallow();
        Err(GitError::UnknownRevision { revision: revision.to_owned(), exists_on_origin, is_shallow }.into())
    }

    pub fn require_valid_branch(branch: &str) -> Result<()> {
        if !git2::Reference::is_valid_name(&format!("refs/heads/{branch}")) {
            return Err(GitError::InvalidBranch(branch.to_owned()).into());
        }
        Ok(())
    }

    pub fn tip(&self, reference: &str) -> Option<Oid> {
        self.repository.refname_to_id(reference).ok()
    }

    /// Whether `ancestor` is `commit` or lies in its history.
    pub fn contains(&self, commit: Oid, ancestor: Oid) -> bool {
        commit == ancestor || self.repository.graph_descendant_of(commit, ancestor).unwrap_or(false)
    }

    /// When a commit was made, in Unix seconds, if this repository has it.
    pub fn time_of(&self, commit: Oid) -> Option<i64> {
        Some(self.repository.find_commit(commit).ok()?.time().seconds())
    }

    pub fn message(&self, commit: Oid) -> Option<String> {
        Some(String::from_utf8_lossy(self.repository.find_commit(commit).ok()?.message_bytes()).into())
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

    /// Makes a commit of `changes` on top of `parent`, which no reference points to yet.
    pub fn write_commit(&self, parent: Option<Oid>, prefix: &str, changes: &FileChanges, message: &str) -> Result<Oid> {
        let repository = &self.repository;
        let author = repository.author_from_env().map_err(GitError::NoIdentity)?;
        let committer = repository.committer_from_env().map_err(GitError::NoIdentity)?;
        let parent = parent.map(|parent| repository.find_commit(parent)).transpose()?;
        let tree = self.write_tree(parent.as_ref(), prefix, changes)?;
        if repository.config()?.get_bool("commit.gpgsign").unwrap_or(false) {
            return self.write_signed_commit(parent.as_ref(), tree, message);
        }
        Ok(repository.commit(
            None,
            &author,
            &committer,
            message,
            &repository.find_tree(tree)?,
            &Vec::from_iter(&parent),
        )?)
    }

    fn write_tree(&self, parent: Option<&Commit>, prefix: &str, changes: &FileChanges) -> Result<Oid> {
        let repository = &self.repository;
        let mut update = TreeUpdateBuilder::new();
        for (path, text) in changes.files() {
            let path = join_path(prefix, &path);
            match text {
                Some(text) => {
                    update.upsert(path, repository.blob(text.parts().concat().as_bytes())?, FileMode::Blob)?
                }
                None => update.remove(path)?,
            };
        }
        let base = match parent {
            Some(parent) => parent.tree()?,
            None => repository.find_tree(repository.treebuilder(None)?.write()?)?,
        };
        Ok(update.create_updated(repository, &base)?)
    }

    /// Only Git itself knows every way of signing that a user can configure.
    fn write_signed_commit(&self, parent: Option<&Commit>, tree: Oid, message: &str) -> Result<Oid> {
        let mut arguments = vec!["commit-tree".to_owned(), "-S".into(), tree.to_string()];
        if let Some(parent) = parent {
            arguments.extend(["-p".into(), parent.id().to_string()]);
        }
        let output = self.run(&arguments, message)?;
        match String::from_utf8_lossy(&output.stdout).trim().parse() {
            Ok(commit) if output.status.success() => Ok(commit),
            _ => Err(GitError::SigningFailed { complaint: complaint(&output) }.into()),
        }
    }

    /// Moves a branch, unless someone else has moved it from `from`.
    pub fn advance(&self, branch: &str, from: Option<Oid>, to: Oid) -> Result<()> {
        let name = format!("refs/heads/{branch}");
        let moved = match from {
            Some(from) => self.repository.reference_matching(&name, to, true, from, "aicr compile"),
            None => self.repository.reference(&name, to, false, "aicr compile"),
        };
        moved.map(drop).context(|| format!("cannot move the branch {branch}"))
    }

    /// The generated files that are staged otherwise than the last commit has them, from the project's root.
    pub fn staged_output(&self) -> Result<Vec<String>> {
        let repository = &self.repository;
        let tree = self.head().map(|head| repository.find_commit(head)?.tree()).transpose()?;
        let staged = repository.diff_tree_to_index(tree.as_ref(), None, None)?;
        let is_generated =
            |id| repository.find_blob(id).is_ok_and(|blob| blob.content().starts_with(HEADER.as_bytes()));
        let mut ours = Vec::new();
        for delta in staged.deltas() {
            let Some(path) = delta.new_file().path().and_then(|path| path.strip_prefix(&self.prefix).ok()) else {
                continue;
            };
            if path == LOCK_FILE || is_generated(delta.old_file().id()) || is_generated(delta.new_file().id()) {
                ours.push(slashed(path));
            }
        }
        Ok(ours)
    }

    /// Stages files as the work tree has them.
    pub fn stage(&self, paths: &BTreeSet<String>) -> Result<()> {
        let mut index = self.repository.index()?;
        for path in paths.iter().map(|path| join_path(&self.prefix, path)) {
            if self.top().join(&path).exists() {
                index.add_path(Path::new(&path))?;
            } else {
                index.remove_path(Path::new(&path))?;
            }
        }
        if !paths.is_empty() {
            index.write()?;
        }
        Ok(())
    }

    /// Makes `commit`, a child of the current one, the current one.
    pub fn move_head(&self, commit: Oid) -> Result<()> {
        match self.current_branch() {
            Some(branch) => self.advance(&branch, self.head(), commit),
            None => Ok(self.repository.set_head_detached(commit)?),
        }
    }

    /// Runs the installed `git`, so that the user's SSH configuration and helpers apply.
    pub(super) fn run<S: AsRef<str>>(&self, arguments: &[S], input: &str) -> Result<Output> {
        let mut command = Command::new("git");
        command.current_dir(self.top()).args(arguments.iter().map(AsRef::as_ref));
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let output = child.and_then(|mut child| {
            if let Some(mut stdin) = child.stdin.take() {
                stdin.write_all(input.as_bytes())?;
            }
            child.wait_with_output()
        });
        output.context(|| "cannot run git".into())
    }
}

fn branch_of(repository: &Repository) -> Option<String> {
    symbolic_target(repository, "HEAD", "refs/heads/")
}

/// The name that a symbolic reference points to, without its `prefix`.
fn symbolic_target(repository: &Repository, name: &str, prefix: &str) -> Option<String> {
    let reference = repository.find_reference(name).ok()?;
    Some(String::from_utf8_lossy(reference.symbolic_target_bytes()?).strip_prefix(prefix)?.to_owned())
}

pub(super) fn complaint(output: &Output) -> String {
    let text = [&output.stderr, &output.stdout].map(|bytes| String::from_utf8_lossy(bytes)).concat();
    text.lines()
        .map(str::trim_end)
        .filter(|line| !line.is_empty() && !line.starts_with("hint:"))
        .collect::<Vec<_>>()
        .join("\n")
}

/// An HTTP address without its user and password; any other as it is.
pub(super) fn without_credentials(address: &str) -> String {
    if let Some((scheme, rest)) = address.split_once("://")
        && scheme.starts_with("http")
        && let Some((login, host_and_path)) = rest.split_once('@')
        && !login.contains('/')
    {
        return format!("{scheme}://{host_and_path}");
    }
    address.to_owned()
}

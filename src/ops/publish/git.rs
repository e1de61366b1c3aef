//! Commits, made from objects: the user's index and work tree are never their source.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Output, Stdio};

use git2::build::TreeUpdateBuilder;
use git2::{ErrorCode, FileMode, Oid, Repository, RepositoryState};

use super::Changes;
use super::message::SourceCommit;
use crate::base::diagnostic::{Context, Diagnostic, Result};
use crate::base::paths::{join_path, slashed};
use crate::host::store::Store;
use crate::inventory::{HEADER, LOCK_FILE};

/// The repository that a project is in.
pub struct Git {
    pub(super) repository: Repository,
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
        git.ok_or_else(|| {
            Diagnostic::error("the project is not in a Git repository").hint("run `git init` there").into()
        })
    }

    pub fn top(&self) -> &Path {
        self.repository.workdir().unwrap_or(self.repository.path())
    }

    /// The address of `origin` without any password, and its default branch.
    pub fn origin(&self) -> (Option<String>, Option<String>) {
        let address = self.repository.config().and_then(|config| config.get_string("remote.origin.url")).ok();
        let head = self.repository.find_reference("refs/remotes/origin/HEAD").ok();
        let branch = head.and_then(|head| {
            Some(
                String::from_utf8_lossy(head.symbolic_target_bytes()?).strip_prefix("refs/remotes/origin/")?.to_owned(),
            )
        });
        (address.as_deref().map(without_credentials), branch)
    }

    pub fn head(&self) -> Option<Oid> {
        self.repository.head().ok()?.target()
    }

    /// The branch that is checked out, even if it has no commit yet.
    pub fn current_branch(&self) -> Option<String> {
        branch_of(&self.repository)
    }

    pub fn store(&self, commit: Option<Oid>, prefix: &str) -> Result<Store> {
        Store::commit(&self.repository, commit, prefix)
    }

    pub fn resolve(&self, revision: &str) -> Result<Oid> {
        if let Ok(commit) = self.repository.revparse_single(revision).and_then(|object| object.peel_to_commit()) {
            return Ok(commit.id());
        }
        let error = Diagnostic::error(format!("`{revision}` is not a commit, branch or tag in this repository"));
        let hint = if self.repository.revparse_single(&format!("origin/{revision}")).is_ok() {
            format!("did you mean `origin/{revision}`?")
        } else if self.repository.is_shallow() {
            "this is a shallow clone; fetch it first, as in `git fetch --depth=1 origin main`, and use FETCH_HEAD"
                .into()
        } else {
            "check its spelling, or fetch it first".into()
        };
        error.hint(hint).into()
    }

    pub fn tip(&self, reference: &str) -> Option<Oid> {
        self.repository.refname_to_id(reference).ok()
    }

    /// Whether `ancestor` is `commit` or lies in its history.
    pub fn contains(&self, commit: Oid, ancestor: Oid) -> bool {
        commit == ancestor || self.repository.graph_descendant_of(commit, ancestor).unwrap_or(false)
    }

    /// A commit as trailers record it, if this repository has it.
    pub fn source(&self, id: Oid) -> Option<SourceCommit> {
        Some(SourceCommit { id, time: self.repository.find_commit(id).ok()?.time().seconds() })
    }

    pub fn message(&self, commit: Oid) -> Option<String> {
        Some(String::from_utf8_lossy(self.repository.find_commit(commit).ok()?.message_bytes()).into())
    }

    /// Whether any work tree has the branch checked out, and would be left behind if it moved.
    pub fn is_checked_out(&self, branch: &str) -> bool {
        let Ok(main) = Repository::open(self.repository.commondir()) else { return false };
        let linked = std::fs::read_dir(main.path().join("worktrees"))
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(|entry| Repository::open(entry.path()).ok());
        linked.chain((!main.is_bare()).then_some(main)).any(|each| branch_of(&each).as_deref() == Some(branch))
    }

    /// Fails if a commit on the current branch would be a surprise or cannot be made.
    pub fn require_calm(&self) -> Result<()> {
        match self.repository.state() {
            RepositoryState::Clean => Ok(()),
            state => Diagnostic::error(format!("Git is in the middle of something ({state:?})"))
                .hint("finish or abort it first; `aicr compile` without `--commit` settles conflicts in the output")
                .into(),
        }
    }

    /// Makes a commit of `changes` on top of `parent`, which no reference points to yet.
    pub fn write_commit(&self, parent: Option<Oid>, prefix: &str, changes: &Changes, message: &str) -> Result<Oid> {
        let repository = &self.repository;
        let identity = repository.author_from_env().and_then(|author| Ok((author, repository.committer_from_env()?)));
        let Ok((author, committer)) = identity else {
            return Diagnostic::error("Git does not know who you are")
                .hint("set `git config user.name` and `git config user.email`")
                .into();
        };
        let mut update = TreeUpdateBuilder::new();
        for (path, text) in changes.files() {
            match text {
                Some(text) => update.upsert(
                    join_path(prefix, &path),
                    repository.blob(text.parts().concat().as_bytes())?,
                    FileMode::Blob,
                ),
                None => update.remove(join_path(prefix, &path)),
            }?;
        }
        let parent = parent.map(|parent| repository.find_commit(parent)).transpose()?;
        let base = match &parent {
            Some(parent) => parent.tree()?,
            None => repository.find_tree(repository.treebuilder(None)?.write()?)?,
        };
        let tree = repository.find_tree(update.create_updated(repository, &base)?)?;
        if !repository.config()?.get_bool("commit.gpgsign").unwrap_or(false) {
            return Ok(repository.commit(None, &author, &committer, message, &tree, &Vec::from_iter(&parent))?);
        }
        // Only Git itself knows every way of signing that a user can configure.
        let mut arguments = vec!["commit-tree".to_owned(), "-S".into(), tree.id().to_string()];
        arguments.extend(parent.iter().flat_map(|parent| ["-p".into(), parent.id().to_string()]));
        let output = self.run(&arguments, message)?;
        let signed = String::from_utf8_lossy(&output.stdout).trim().parse().ok().filter(|_| output.status.success());
        signed.context(|| format!("cannot sign the commit, as commit.gpgsign asks\n{}", complaint(&output)))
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
        let ours = staged.deltas().filter_map(|delta| {
            let path = slashed(delta.new_file().path()?.strip_prefix(&self.prefix).ok()?);
            (path == LOCK_FILE || is_generated(delta.old_file().id()) || is_generated(delta.new_file().id()))
                .then_some(path)
        });
        Ok(ours.collect())
    }

    /// Stages files as the work tree has them.
    pub fn stage(&self, paths: &BTreeSet<String>) -> Result<()> {
        let mut index = self.repository.index()?;
        for path in paths.iter().map(|path| join_path(&self.prefix, path)) {
            let exists = self.top().join(&path).exists();
            if exists { index.add_path(Path::new(&path)) } else { index.remove_path(Path::new(&path)) }?;
        }
        if paths.is_empty() { Ok(()) } else { Ok(index.write()?) }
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
            child.stdin.take().map_or(Ok(()), |mut stdin| stdin.write_all(input.as_bytes()))?;
            child.wait_with_output()
        });
        output.context(|| "cannot run git".into())
    }
}

fn branch_of(repository: &Repository) -> Option<String> {
    let head = repository.find_reference("HEAD").ok()?;
    Some(String::from_utf8_lossy(head.symbolic_target_bytes()?).strip_prefix("refs/heads/")?.to_owned())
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
    match address.split_once("://").and_then(|(scheme, rest)| Some((scheme, rest.split_once('@')?))) {
        Some((scheme, (user, rest))) if scheme.starts_with("http") && !user.contains('/') => {
            format!("{scheme}://{rest}")
        }
        _ => address.to_owned(),
    }
}

//! Git errors and their hints.

use git2::RepositoryState;

use crate::base::diagnostic::{Diagnostic, Report, Severity};

/// A failed Git operation. `stderr` is the message that `git` printed. `remote` never contains credentials.
#[derive(Debug, thiserror::Error)]
pub enum GitError {
    #[error("the project is not in a Git repository")]
    NoRepository,
    #[error("`{revision}` is not a commit, branch or tag in this repository")]
    UnknownRevision { revision: String, exists_on_origin: bool, is_shallow: bool },
    #[error("`{0}` is not a valid branch name")]
    InvalidBranch(String),
    #[error("the branch {0} is checked out")]
    CheckedOut(String),
    #[error("a Git operation is in progress ({0:?})")]
    OperationInProgress(RepositoryState),
    #[error("`git commit` failed\n{stderr}")]
    CommitFailed { stderr: String },
    #[error("the work tree has a Git filter (such as git-crypt) for {0}, and the branch has none")]
    WouldBeUnfiltered(String),
    #[error("HEAD moved while aicr ran, so nothing was committed")]
    HeadMoved,
    #[error("{0} is tracked by Git, but this sparse checkout lacks it")]
    NotCheckedOut(String),
    #[error("{0} is marked assume-unchanged in Git, but is missing from the work tree")]
    AssumedUnchanged(String),
    #[error("{0} is a symlink in Git, but a regular file in this checkout")]
    LinkAsFile(String),
    #[error("{0} is a symlink or a submodule, so output under it cannot be committed to this repository")]
    NoFolder(String),
    #[error("{0} has been amended or rebased since it was pushed, and a merge would bring the old commits back")]
    Rewritten(String),
    #[error("the local branch {0} and its remote each have commits that the other lacks")]
    Diverged(String),
    #[error("the submodule {0} is not checked out")]
    EmptySubmodule(String),
    #[error("`git {command}` failed\n{stderr}")]
    Failed { command: String, stderr: String },
    #[error("cannot reach the remote {remote}\n{stderr}")]
    Unreachable { remote: String, stderr: String },
    #[error("cannot fetch this shallow clone's history to check that a cluster without output is new\n{stderr}")]
    CannotUnshallow { stderr: String },
    #[error("{remote} rejected the push to {branch}\n{stderr}")]
    PushRejected { remote: String, branch: String, stderr: String },
    #[error("the branch {branch} moved during each of {attempts} attempts to push")]
    KeepsMoving { branch: String, attempts: u32 },
    #[error("HEAD is detached at a commit that is not on {branch}, and a push would add that commit to the branch")]
    DetachedHead { branch: String },
    #[error("the remote branch {branch} has new commits that cannot be merged into this work tree\n{stderr}")]
    MergeFailed { branch: String, stderr: String },
    #[error("Git failed: {}", .0.message())]
    Library(#[source] git2::Error),
}

impl GitError {
    fn hint(&self) -> Option<String> {
        let hint = match self {
            Self::NoRepository => "run `git init` in the project's folder",
            Self::UnknownRevision { revision, exists_on_origin: true, .. } => {
                return Some(format!("did you mean `origin/{revision}`?"));
            }
            Self::UnknownRevision { is_shallow: true, .. } => {
                "this is a shallow clone; run `git fetch --depth=1 origin BRANCH`, and use FETCH_HEAD as the revision"
            }
            Self::UnknownRevision { .. } => "check the spelling, or run `git fetch` first",
            Self::InvalidBranch(_) => "see `git check-ref-format`",
            Self::CheckedOut(_) => {
                "run the command without `--branch` in the work tree that has the branch checked out"
            }
            Self::OperationInProgress(_) => {
                "finish or abort the operation; `aicr compile` without `--commit` resolves conflicts in the output"
            }
            Self::CommitFailed { .. } => "fix the error that Git reports, or skip commit hooks with `--no-verify`",
            Self::WouldBeUnfiltered(_) => "add the filter to the branch's .gitattributes",
            Self::HeadMoved => "run the command again",
            Self::NotCheckedOut(_) => "missing sources would count as removed; run `git sparse-checkout add FOLDER`",
            Self::AssumedUnchanged(_) => {
                "restore the file, or confirm the deletion with `git update-index --no-assume-unchanged FILE`"
            }
            Self::LinkAsFile(_) => "the linked sources would count as removed; clone with `-c core.symlinks=true`",
            Self::NoFolder(_) => {
                "set `out` to a regular folder, or push to another repository with `--branch` and `--remote`"
            }
            Self::Rewritten(_) => "run `git push --force-with-lease` first, or `git pull` to keep both histories",
            Self::Diverged(_) => "delete the local branch to build on the remote branch, or merge the two",
            Self::EmptySubmodule(_) => {
                "its sources would count as removed; run `git submodule update --init --recursive`"
            }
            Self::Unreachable { .. } => {
                "check `git remote -v`, the network and your credentials, or choose a remote with `--remote`"
            }
            Self::CannotUnshallow { .. } => "run `git fetch --unshallow`, or clone without `--depth`",
            Self::PushRejected { .. } => {
                "no other push has moved the branch; check its protection rules and your permissions"
            }
            Self::KeepsMoving { .. } => "run the command again when fewer jobs are pushing to the branch",
            Self::DetachedHead { .. } => "check out the branch, or publish only the output with `--branch NAME`",
            Self::MergeFailed { .. } => "run `git pull`, resolve any conflicts, and compile again",
            Self::Failed { .. } | Self::Library(_) => return None,
        };
        Some(hint.to_owned())
    }
}

impl From<GitError> for Report {
    fn from(error: GitError) -> Self {
        let severity = match error {
            GitError::Unreachable { .. } | GitError::CannotUnshallow { .. } => Severity::Unverified,
            _ => Severity::Error,
        };
        let hints = Vec::from_iter(error.hint());
        Diagnostic { severity, hints, ..Diagnostic::from_error(error) }.into()
    }
}

impl From<git2::Error> for Report {
    fn from(error: git2::Error) -> Self {
        GitError::Library(error).into()
    }
}

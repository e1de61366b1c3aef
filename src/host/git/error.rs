//! The ways in which Git stands in the way, and what to tell the user about each.

use git2::RepositoryState;

use crate::base::diagnostic::{Diagnostic, Report, Severity};

/// `complaint` is what `git` printed. A `remote` holds no credentials.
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
    #[error("Git is in the middle of something ({0:?})")]
    OperationInProgress(RepositoryState),
    #[error("`git commit` fails\n{complaint}")]
    CommitFailed { complaint: String },
    #[error("the work tree has a filter for {0}, such as one that encrypts, and the branch has none")]
    WouldBeUnfiltered(String),
    #[error("HEAD moved while aicr ran, so nothing was committed")]
    HeadMoved,
    #[error("Git has {0}, and this sparse checkout lacks it")]
    NotCheckedOut(String),
    #[error("Git has {0} and was told to assume it unchanged, but it is deleted")]
    DeletedInHiding(String),
    #[error("{0} is a link in Git, and a plain file in this checkout")]
    LinkAsFile(String),
    #[error("{0} is a link or a submodule, so the output in it cannot be committed here")]
    NoFolder(String),
    #[error("{0} has been amended or rebased since it was pushed, and a merge would bring the old commits back")]
    Rewritten(String),
    #[error("the local branch {0} and its remote each have commits that the other lacks")]
    Diverged(String),
    #[error("the submodule {0} is not checked out")]
    EmptySubmodule(String),
    #[error("`git {command}` fails\n{complaint}")]
    Failed { command: String, complaint: String },
    #[error("cannot reach the remote {remote}\n{complaint}")]
    Unreachable { remote: String, complaint: String },
    #[error(
        "this shallow clone cannot tell whether a cluster without output is new, nor fetch its history\n{complaint}"
    )]
    HistoryOutOfReach { complaint: String },
    #[error("{remote} rejects the push to {branch}\n{complaint}")]
    PushRejected { remote: String, branch: String, complaint: String },
    #[error("the branch {branch} moved during each of {attempts} attempts to push")]
    KeepsMoving { branch: String, attempts: u32 },
    #[error("HEAD is detached at a commit that is not on {branch}, and a push would put it there")]
    DetachedHead { branch: String },
    #[error("{branch} has moved, and cannot be merged into this work tree\n{complaint}")]
    MergeFailed { branch: String, complaint: String },
    #[error("Git failed: {}", .0.message())]
    Library(#[source] git2::Error),
}

impl GitError {
    fn hint(&self) -> Option<String> {
        let hint = match self {
            Self::NoRepository => "run `git init` there",
            Self::UnknownRevision { revision, exists_on_origin: true, .. } => {
                return Some(format!("did you mean `origin/{revision}`?"));
            }
            Self::UnknownRevision { is_shallow: true, .. } => {
                "this is a shallow clone; fetch it first, as in `git fetch --depth=1 origin main`, and use FETCH_HEAD"
            }
            Self::UnknownRevision { .. } => "check its spelling, or fetch it first",
            Self::InvalidBranch(_) => "see `git check-ref-format`",
            Self::CheckedOut(_) => "leave out `--branch` to commit where it is checked out",
            Self::OperationInProgress(_) => {
                "finish or abort it first; `aicr compile` without `--commit` settles conflicts in the output"
            }
            Self::CommitFailed { .. } => "settle what it reports; `--no-verify` skips hooks, as it does for Git",
            Self::WouldBeUnfiltered(_) => "add it to the branch's .gitattributes",
            Self::HeadMoved => "run it again",
            Self::NotCheckedOut(_) => {
                "what it holds would count as removed: add its folder with `git sparse-checkout add`"
            }
            Self::DeletedInHiding(_) => {
                "restore it; or run `git update-index --no-assume-unchanged` on it, if it is to go"
            }
            Self::LinkAsFile(_) => "what it leads to would count as removed: clone with `-c core.symlinks=true`",
            Self::NoFolder(_) => "set `out` to a plain folder; for another repository, use `--branch` and `--remote`",
            Self::Rewritten(_) => "run `git push --force-with-lease` first, or `git pull` to keep both",
            Self::Diverged(_) => "delete the local one to build on the remote's, or merge the two",
            Self::EmptySubmodule(_) => {
                "what it holds would count as removed: run `git submodule update --init --recursive`"
            }
            Self::Unreachable { .. } => {
                "check `git remote -v`, the network and your credentials; `--remote` names another"
            }
            Self::HistoryOutOfReach { .. } => "run `git fetch --unshallow`, or clone without `--depth`",
            Self::PushRejected { .. } => {
                "the branch has not moved, so this is no race: check its protection rules and your access"
            }
            Self::KeepsMoving { .. } => "run again when it is quieter",
            Self::DetachedHead { .. } => "check out the branch, or publish only the output with `--branch NAME`",
            Self::MergeFailed { .. } => "run `git pull`, settle what it reports, and compile again",
            Self::Failed { .. } | Self::Library(_) => return None,
        };
        Some(hint.to_owned())
    }
}

impl From<GitError> for Report {
    fn from(error: GitError) -> Self {
        let severity = match error {
            GitError::Unreachable { .. } | GitError::HistoryOutOfReach { .. } => Severity::Unverified,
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

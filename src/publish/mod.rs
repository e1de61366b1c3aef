//! `aicr compile`: writes the compiled output to the work tree, a branch or a remote.

pub mod baseline;
mod branch;
mod checked_out;
pub mod one_cluster;
mod publisher;
mod request;
pub mod safeguards;
pub mod since_base;
mod unpushed;

use crate::base::diagnostic::{Report, Result};
use crate::base::progress::Progress;
use crate::compile::BuildOptions;
use crate::host::git::repository::Git;
use crate::host::project_lock::lock_project;
use crate::host::workspace::Workspace;
use publisher::Publisher;
pub use request::{ChangedFile, Compilation, PublishAction, Publishing};

/// Compiles the project and stores the output for the chosen controller, or else for each one in use. Calls `on_done`
/// for each controller. An unaccepted hazard fails the run before that controller's output changes.
pub fn compile(
    workspace: &Workspace,
    options: &BuildOptions,
    publishing: &Publishing,
    report: &mut Report,
    on_done: &mut dyn FnMut(&Compilation),
) -> Result<()> {
    let git = Git::discover(&workspace.root)?;
    let git = git.as_ref();
    let _lock = lock_project(&workspace.root, git);
    if publishing.action == PublishAction::Check && git.is_some_and(Git::is_in_our_own_commit) {
        // This run is in a commit hook. It lacks the outer run's flags, and other controllers may not be written yet.
        return Ok(());
    }
    let publisher = Publisher { workspace, options, publishing };
    if publishing.action == PublishAction::Push {
        (workspace.progress)(Progress::HandedToGit("fetching, and then pushing"));
        if publishing.branch.is_none() {
            for result in publisher.push_current_branch(Git::require(git)?, report)? {
                on_done(&result);
            }
            return Ok(());
        }
    }
    publisher.for_each_target(|publisher| {
        let result = match (publishing.branch, publishing.action) {
            (Some(branch), _) => publisher.on_branch(Git::require(git)?, branch, report)?,
            (None, PublishAction::Commit) => publisher.commit_on_head(Git::require(git)?, None, report)?.result,
            (None, _) => publisher.in_work_tree(git, report)?,
        };
        on_done(&result);
        Ok(result.other_targets)
    })
}

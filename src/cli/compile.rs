use aicr::{BuildOptions, Compilation, Diagnostic, PublishAction, Publishing, Report, Result, Workspace, count};
use clap::{ArgGroup, Args};

use super::common::{BuildArgs, Status};
use super::terminal::{self, advise, line};

const MAX_FILES_LISTED: usize = 30;

/// Write each cluster's manifests to out/CONTROLLER/CLUSTER/, refusing unsafe changes
#[derive(Args)]
#[command(group(ArgGroup::new("in_git").args(["check", "commit", "push"]).multiple(true)), after_help = "\
Examples:
  aicr compile --target argocd --commit
  aicr compile --check                                  # in CI or a pre-commit hook
  aicr compile --charts rendered --chart-dir charts/    # without a network
  aicr compile --set gpu-operator:driver.version=580.105.08
  aicr compile --commit --branch deploy --push          # to a separate output branch")]
pub struct CompileArgs {
    #[command(flatten)]
    build: BuildArgs,
    /// Write nothing; exit 1 if the output is stale or was edited by hand
    #[arg(long, conflicts_with_all = ["commit", "push"])]
    check: bool,
    /// With `--check`, skip each cluster whose sources and output are the same as in this commit
    #[arg(long, value_name = "REF", requires = "check", conflicts_with = "branch")]
    base: Option<String>,
    #[command(flatten)]
    publish: PublishArgs,
    /// Drop the guards and emptied stages of past removals; use only after every cluster has finished them
    #[arg(long)]
    tidy: bool,
}

/// The flags that say where a change goes. The command defines the group `in_git`.
#[derive(Args)]
pub struct PublishArgs {
    /// Commit the output and aicr.lock, and no other files
    #[arg(long)]
    commit: bool,
    /// Keep the output on this branch instead of in the working tree; a new branch starts as an orphan
    #[arg(long, value_name = "NAME", requires = "in_git")]
    branch: Option<String>,
    /// Commit and push; if the remote branch has moved, compile again on top of it
    #[arg(long)]
    push: bool,
    /// The remote to push to; with --branch, this can also be a repository URL
    #[arg(long, value_name = "NAME", default_value = "origin", requires = "push")]
    remote: String,
    /// Skip Git's pre-commit and commit-msg hooks
    #[arg(long, requires = "in_git")]
    no_verify: bool,
    /// Accept this hazard, and record that in the commit message; repeatable
    #[arg(long = "accept", value_name = "NAME")]
    pub accepted: Vec<String>,
}

impl PublishArgs {
    pub fn publishing(&self, is_check: bool) -> Publishing<'_> {
        let action = if is_check {
            PublishAction::Check
        } else if self.push {
            PublishAction::Push
        } else if self.commit {
            PublishAction::Commit
        } else {
            PublishAction::Write
        };
        Publishing {
            action,
            branch: self.branch.as_deref(),
            base: None,
            remote: &self.remote,
            runs_hooks: !self.no_verify,
            on_overwrite: &warn_of_overwriting,
        }
    }

    /// Tells a user who commits by hand how to record what was accepted.
    pub fn advise_on_accepting(&self, action: PublishAction) {
        if action != PublishAction::Write {
            return;
        }
        for name in &self.accepted {
            terminal::progress(&format!(
                "note: for CI to accept the hazard, add this line to the commit message:  Aicr-Accept: {name}"
            ));
        }
    }
}

pub fn compile(args: &CompileArgs, workspace: &Workspace, report: &mut Report) -> Result<Status> {
    let options =
        BuildOptions { is_tidying: args.tidy, accepted: args.publish.accepted.clone(), ..args.build.options() };
    if args.tidy {
        terminal::progress("note: `--tidy` ends any removal that is still waiting; check first with `aicr status`");
    }
    let publishing = Publishing { base: args.base.as_deref(), ..args.publish.publishing(args.check) };
    let mut status = Status::Success;
    let mut print = |result: &Compilation| status = status.max(print_result(result, &publishing));
    aicr::compile(workspace, &options, &publishing, report, &mut print)?;
    args.publish.advise_on_accepting(publishing.action);
    Ok(status)
}

pub fn print_result(result: &Compilation, &Publishing { action, branch, .. }: &Publishing) -> Status {
    let location = branch.map_or(result.folder.clone(), |branch| format!("{} on {branch}", result.folder));
    let clusters = count(result.cluster_count, "cluster");
    if result.changed_files.is_empty() {
        line(format!("{location} is up to date ({clusters})"));
    } else if action == PublishAction::Check {
        list_stale_files(result);
        let branch_flags = branch.map(|branch| format!(" --commit --branch {branch}")).unwrap_or_default();
        line(format!("{location} is stale: run `aicr compile --target {}{branch_flags}`", result.target));
        return Status::Found;
    } else {
        line(format!("compiled {clusters} into {location}: {} changed", count(result.changed_files.len(), "file")));
    }
    if let Some(commit) = &result.commit {
        let verb = if action == PublishAction::Push { "committed and pushed" } else { "committed" };
        line(format!("{verb} {commit:.12}"));
    }
    if let Some(folder) = result.new_clusters.first() {
        advise(&format!("next: push the output, then apply {folder}/bootstrap/ with kubectl"));
    }
    Status::Success
}

fn warn_of_overwriting(path: &str) {
    let warning = Diagnostic::warning(format!("overwriting {path}, which was edited by hand"));
    terminal::diagnostics(&warning.hint("make the change in a recipe, with `values` or `patches`").into());
}

fn list_stale_files(result: &Compilation) {
    for path in &result.hand_edits {
        line(format!("edited by hand: {path}"));
    }
    let others: Vec<_> = result.changed_files.iter().filter(|file| !result.hand_edits.contains(&file.path)).collect();
    for file in others.iter().take(MAX_FILES_LISTED) {
        line(format!("{}: {}", if file.is_deleted { "left over" } else { "stale" }, file.path));
    }
    if others.len() > MAX_FILES_LISTED {
        line(format!("and {} more", others.len() - MAX_FILES_LISTED));
    }
}

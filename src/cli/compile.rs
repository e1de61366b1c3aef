//! `compile` and `diff`.

use aicr::base::diagnostic::{Diagnostic, Report, Result};
use aicr::base::words::count;
use aicr::change::report::{json, markdown, terminal::to_text};
use aicr::language::Target;
use aicr::ops::publish::Changes;
use aicr::ops::session::{Action, Destination, Outcome, Session};
use clap::{ArgGroup, Args, ValueEnum};

use super::terminal::{self, advise, line};
use super::{Context, SourceArgs, Status};

const MOST_FILES_LISTED: usize = 30;

/// Write out/TARGET/CLUSTER/ for every cluster, refusing what is unsafe
#[derive(Args)]
#[command(group(ArgGroup::new("in_git").args(["check", "commit", "push"]).multiple(true)), after_help = "\
Examples:
  aicr compile --target argocd --commit
  aicr compile --check                                  # in CI or a pre-commit hook
  aicr compile --charts rendered --chart-dir charts/    # without a network
  aicr compile --set gpu-operator:driver.version=580.105.08
  aicr compile --commit --branch deploy --push          # output on a branch of its own")]
pub struct CompileArgs {
    /// The controller [default: `target` in aicr.yaml, or argocd]
    #[arg(long)]
    target: Option<Target>,
    /// Compile only this cluster; repeatable
    #[arg(long = "cluster", value_name = "NAME")]
    clusters: Vec<String>,
    #[command(flatten)]
    sources: SourceArgs,
    /// Write nothing; exit 1 if the output is stale or was edited by hand
    #[arg(long, conflicts_with_all = ["commit", "push"])]
    check: bool,
    /// Commit the output and the lock, and nothing else
    #[arg(long)]
    commit: bool,
    /// Use this branch in place of the work tree; it starts as an orphan
    #[arg(long, value_name = "NAME", requires = "in_git")]
    branch: Option<String>,
    /// Commit and push, rebuilding on the remote's tip if that has moved
    #[arg(long)]
    push: bool,
    /// The remote to push to; with --branch, also another repository's address
    #[arg(long, value_name = "NAME", default_value = "origin", requires = "push")]
    remote: String,
    /// Take a changed Helm version, chart archive or catalog into aicr.lock
    #[arg(long)]
    update_lock: bool,
    /// Forget earlier removals, once every cluster has carried them out
    #[arg(long)]
    tidy: bool,
}

pub fn compile(args: CompileArgs, context: &Context, report: &mut Report) -> Result<Status> {
    let chosen = [(args.check, Action::Check), (args.push, Action::Push), (args.commit, Action::Commit)];
    let action =
        chosen.into_iter().find_map(|(is_chosen, action)| is_chosen.then_some(action)).unwrap_or(Action::Write);
    let session = Session {
        target: args.target,
        updates_lock: args.update_lock,
        is_tidying: args.tidy,
        ..context.session(args.sources, args.clusters)
    };
    let warn_of_edits = |changes: &Changes| {
        for path in changes.hand_edits().filter(|_| action != Action::Check) {
            let warning = Diagnostic::warning(format!("overwriting {path}, which was edited by hand"));
            terminal::diagnostics(&warning.hint("make the change in a recipe, with `values` or `patches`").into());
        }
    };
    let destination = Destination { action, branch: args.branch, remote: args.remote };
    let Outcome { compiled, changes, commit } = session.compile(&destination, &warn_of_edits, report)?;

    let place = destination
        .branch
        .as_ref()
        .map_or(compiled.folder.clone(), |branch| format!("{} on {branch}", compiled.folder));
    let clusters = count(compiled.outputs.len(), "cluster");
    let changed = changes.files().count();
    if changed == 0 {
        line(format!("{place} is up to date ({clusters})"));
    } else if action == Action::Check {
        list_stale(&changes);
        let target = compiled.folder.rsplit('/').next().unwrap_or_default();
        let branch = destination.branch.map(|branch| format!(" --commit --branch {branch}")).unwrap_or_default();
        line(format!("{place} is stale: run `aicr compile --target {target}{branch}`"));
    } else {
        line(format!("compiled {clusters} into {place}: {} changed", count(changed, "file")));
    }
    if let Some(commit) = commit {
        line(format!(
            "{} {:.12}",
            if action == Action::Push { "committed and pushed" } else { "committed" },
            commit.to_string()
        ));
    }
    if let Some(new) = changes.clusters.iter().find(|change| change.is_new && action != Action::Check) {
        advise(&format!("once this is in the repository, start a new cluster from {}/bootstrap/", new.folder));
    }
    Ok(Status::found_if(action == Action::Check && changed > 0))
}

fn list_stale(changes: &Changes) {
    let edited: Vec<_> = changes.hand_edits().collect();
    edited.iter().for_each(|path| line(format!("edited by hand: {path}")));
    let others: Vec<_> = changes.files().filter(|(path, _)| !edited.contains(path)).collect();
    for (path, text) in others.iter().take(MOST_FILES_LISTED) {
        line(format!("{}: {path}", if text.is_some() { "stale" } else { "left over" }));
    }
    if others.len() > MOST_FILES_LISTED {
        line(format!("and {} more", others.len() - MOST_FILES_LISTED));
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum DiffFormat {
    Text,
    Markdown,
    Json,
}

/// Show what merging would change on the clusters; exit 1 if a hazard is open
#[derive(Args)]
#[command(after_help = "\
Examples:
  aicr diff --base origin/main
  aicr diff --base HEAD --format markdown > comment.md")]
pub struct DiffArgs {
    /// The commit whose output to compare with
    #[arg(long, value_name = "REF")]
    base: String,
    /// The controller [default: each one that has output]
    #[arg(long)]
    target: Option<Target>,
    /// Compare only this cluster; repeatable
    #[arg(long = "cluster", value_name = "NAME")]
    clusters: Vec<String>,
    #[command(flatten)]
    sources: SourceArgs,
    /// Markdown is cut to fit a pull request's comment
    #[arg(long, default_value = "text")]
    format: DiffFormat,
    /// Compare as if aicr.lock had been updated
    #[arg(long)]
    update_lock: bool,
}

pub fn diff(args: DiffArgs, context: &Context, report: &mut Report) -> Result<Status> {
    let session =
        Session { target: args.target, updates_lock: args.update_lock, ..context.session(args.sources, args.clusters) };
    let reviews = session.diff(&args.base, report)?;
    terminal::print(&match args.format {
        DiffFormat::Text => reviews.iter().map(to_text).collect(),
        DiffFormat::Markdown => markdown::to_markdown(&reviews),
        DiffFormat::Json => format!("{:#}\n", json::to_json(&reviews)),
    });
    Ok(Status::found_if(reviews.iter().any(|review| review.open_hazards().next().is_some())))
}

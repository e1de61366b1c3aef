//! `promote` and `rollback`.

use std::cell::RefCell;
use std::path::PathBuf;
use std::time::Duration;

use aicr::{
    ApiClient, BuildOptions, ClusterAccess, Compilation, Promoted, Promotion, PublishAction, Report, Result, Reviewed,
    Soak, SourceChange, Target, Workspace, cluster_list, join,
};
use clap::{ArgGroup, Args};
use k8s_openapi::jiff::{Span, SpanRelativeTo};
use serde_json::{Value, json};

use super::common::{Format, Status, criterion};
use super::compile::{PublishArgs, print_result};
use super::terminal::{self, advise, line};

#[derive(Args)]
#[command(group(ArgGroup::new("in_git").args(["commit", "push"]).multiple(true)))]
#[command(mut_arg("commit", |arg| arg.help("Commit the edited sources, and then their output")))]
struct ChangeArgs {
    /// Show the review, and change nothing
    #[arg(long, conflicts_with = "in_git")]
    dry_run: bool,
    #[command(flatten)]
    publish: PublishArgs,
    /// The GitOps controller [default: `target` in aicr.yaml, or each controller that has output]
    #[arg(long)]
    target: Option<Target>,
    /// Read charts from DIR/NAME-VERSION.tgz instead of downloading them
    #[arg(long, value_name = "DIR", env = "AICR_CHART_DIR", hide_env_values = true)]
    chart_dir: Option<PathBuf>,
    /// The output format
    #[arg(long, default_value = "text")]
    format: Format,
}

/// What a command has edited: as lines of text, and as JSON.
type Edited<'a> = (Vec<String>, Value, Reviewed<'a>);

impl ChangeArgs {
    fn run(
        &self,
        workspace: &Workspace,
        writes_output: bool,
        edit: impl for<'a> FnOnce(&'a SourceChange<'a>) -> Result<Edited<'a>>,
    ) -> Result<Status> {
        let (chart_dir, accepted) = (self.chart_dir.clone(), self.publish.accepted.clone());
        let options = BuildOptions { target: self.target, chart_dir, accepted, ..BuildOptions::default() };
        let (publishing, commits) = (self.publish.publishing(self.dry_run), RefCell::new(Vec::new()));
        let is_text = matches!(self.format, Format::Text);
        let on_compiled = |result: &Compilation| {
            commits.borrow_mut().extend(result.commit.clone());
            if is_text {
                print_result(result, &publishing);
            }
        };
        let request = SourceChange { workspace, options: &options, publishing: &publishing, on_compiled: &on_compiled };
        let (lines, mut json, reviewed) = edit(&request)?;
        let files = reviewed.edited_files();
        json["review"] = reviewed.diff.to_json();
        if is_text {
            line(lines.join("\n"));
            if !files.is_empty() {
                terminal::print(&format!("\n{}\n", reviewed.diff.to_text()));
            }
        }
        let stored = reviewed.store(writes_output);
        if !is_text {
            json["files"] = json!(files);
            json["applied"] = (stored.is_ok() && !self.dry_run).into();
            json["commits"] = stored.iter().flat_map(|each| each.source_commit.clone()).chain(commits.take()).collect();
            line(format!("{json:#}"));
        }
        let stored = stored?;
        if is_text && !files.is_empty() {
            match (&stored.source_commit, publishing.action) {
                (_, PublishAction::Check) => line(format!("would edit {}", join(&files))),
                (Some(commit), _) => line(format!("edited {} in {commit:.12}", join(&files))),
                (None, _) => line(format!("edited {}", join(&files))),
            }
            match (stored.is_compiled, publishing.action) {
                (_, PublishAction::Write) => advise("next: commit the sources, and run `aicr compile --push`"),
                (false, PublishAction::Commit | PublishAction::Push) => terminal::progress(
                    "note: the output is on its own branch; CI publishes it, or run `aicr compile --push --branch NAME`",
                ),
                _ => {}
            }
        }
        self.publish.advise_on_accepting(publishing.action);
        Ok(Status::Success)
    }
}

/// Give one ring the chart versions, images and driver versions of another, by editing the sources
#[derive(Args)]
#[command(after_help = "\
With `--context`, refuses unless every cluster of the first ring has rolled out its output and is healthy.

Examples:
  aicr promote ring=canary ring=staging
  aicr promote ring=canary ring=staging gpu-operator --commit
  aicr promote ring=staging ring=production --context mgmt --soak 24h --push")]
pub struct PromoteArgs {
    /// The ring that has the versions, as a criterion and its value
    #[arg(value_parser = criterion)]
    from: (String, String),
    /// The ring that gets them
    #[arg(value_parser = criterion)]
    to: (String, String),
    /// The components to promote [default: all]
    components: Vec<String>,
    /// The kubeconfig context of the first ring's management cluster, or of each of its clusters; repeatable
    #[arg(long = "context", value_name = "NAME")]
    contexts: Vec<String>,
    /// The kubeconfig file [default: KUBECONFIG, or ~/.kube/config]
    #[arg(long, value_name = "FILE", requires = "contexts")]
    kubeconfig: Option<PathBuf>,
    /// How long the first ring must have been healthy, such as 30m, 2h or 3d
    #[arg(long, value_name = "DURATION", value_parser = duration, requires = "contexts")]
    soak: Option<Duration>,
    #[command(flatten)]
    change: ChangeArgs,
}

/// A bare number counts seconds, as it does in the other flags.
fn duration(text: &str) -> std::result::Result<Duration, &'static str> {
    let of_span = || text.parse::<Span>().ok()?.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok();
    text.parse().ok().map(Duration::from_secs).or_else(of_span).ok_or("expected a duration such as 30m, 2h or 3d")
}

pub fn promote(args: &PromoteArgs, workspace: &Workspace, report: &mut Report) -> Result<Status> {
    let mut controllers = Vec::new();
    for context in &args.contexts {
        let (kubeconfig, context) = (args.kubeconfig.clone(), Some(context.clone()));
        controllers.push(ApiClient::connect(ClusterAccess {
            kubeconfig,
            context,
            request_timeout: Duration::from_secs(20),
        })?);
    }
    if controllers.is_empty() {
        terminal::progress("note: without `--context`, nothing checks that the first ring is healthy");
    }
    let soak = Soak { controllers: &controllers, duration: args.soak.unwrap_or_default() };
    let promotion = Promotion { from: &args.from, to: &args.to, components: &args.components, soak };
    args.change.run(workspace, false, |request| {
        let (plan, reviewed) = aicr::promote(request, &promotion, report)?;
        let mut lines = Vec::new();
        for Promoted { setting, before, after, clusters } in &plan.promoted {
            lines.push(format!(
                "{setting}: {} -> {after} on {}",
                before.as_deref().unwrap_or("default"),
                cluster_list(clusters)
            ));
        }
        if lines.is_empty() {
            lines.push(format!("no cluster of {}={} changes", args.to.0, args.to.1));
        }
        Ok((lines, json!(plan), reviewed))
    })
}

/// Undo the last change to the sources, or a named one, and compile
#[derive(Args)]
#[command(after_help = "\
The output is compiled from the restored sources, so the order and the guards hold.

Examples:
  aicr rollback --dry-run
  aicr rollback --push
  aicr rollback 4f2a9c1 --cluster eks-train-1 --push
  aicr rollback --push --accept NAME")]
pub struct RollbackArgs {
    /// The commit to undo [default: the last commit that changed a source]
    #[arg(id = "revision", value_name = "COMMIT")]
    revision: Option<String>,
    /// Undo the change only on this cluster; repeatable
    #[arg(long = "cluster", value_name = "NAME")]
    clusters: Vec<String>,
    /// Undo the change only on the clusters with this value in `criteria`; if repeated, all must match
    #[arg(long = "match", value_name = "KEY=VALUE", value_parser = criterion)]
    criteria: Vec<(String, String)>,
    #[command(flatten)]
    change: ChangeArgs,
}

pub fn rollback(args: &RollbackArgs, workspace: &Workspace, report: &mut Report) -> Result<Status> {
    args.change.run(workspace, true, |request| {
        let (undone, reviewed) =
            aicr::rollback(request, args.revision.as_deref(), (&args.clusters, &args.criteria), report)?;
        let mut lines = vec![format!("undoing {:.12} ({})", undone.commit, undone.subject)];
        if !undone.overridden.is_empty() {
            lines.push(format!(
                "the other clusters keep the change, so the old settings become overrides of {}",
                cluster_list(&undone.overridden)
            ));
        }
        Ok((lines, json!(undone), reviewed))
    })
}

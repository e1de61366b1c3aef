//! `preflight` and `teardown`.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::time::Duration;

use aicr::base::diagnostic::{Context as _, Diagnostic, Report, Result};
use aicr::base::words::{count, join};
use aicr::inventory::Inventory;
use aicr::language::Target;
use aicr::ops::live::api::{Access, Api};
use aicr::ops::live::leftovers::Leftovers;
use aicr::ops::live::teardown::Teardown;
use aicr::ops::live::{self, Selection};
use clap::Args;

use super::Status;
use super::terminal::{line, print};
use aicr::Workspace;

#[derive(Args)]
struct ClusterArgs {
    /// The cluster's name
    cluster: String,
    /// Only this component
    #[arg(long, value_name = "NAME")]
    component: Option<String>,
    /// The controller [default: the one that has output for the cluster]
    #[arg(long)]
    target: Option<Target>,
    /// Read the inventory from this commit, not from the work tree
    #[arg(long, value_name = "REF")]
    from: Option<String>,
    /// The kubeconfig [default: KUBECONFIG, or ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The context of the cluster that runs the stack [default: the current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// How long to wait for one thing to go
    #[arg(long, value_name = "SECONDS", default_value_t = 300)]
    timeout: u64,
    /// How long to wait for one answer
    #[arg(long, value_name = "SECONDS", default_value_t = 20)]
    request_timeout: u64,
}

impl ClusterArgs {
    fn inventory(&self, context: &Workspace, report: &mut Report) -> Result<Inventory> {
        live::stored::stored_inventory(
            &context.host(None),
            &context.root,
            &context.load(report)?,
            &self.cluster,
            self.target,
            self.from.as_deref(),
        )
    }

    fn connect(&self, context: Option<&String>) -> Result<Api> {
        Api::connect(Access {
            kubeconfig: self.kubeconfig.clone(),
            context: context.cloned(),
            request_timeout: Duration::from_secs(self.request_timeout),
        })
    }

    /// Runs the check and prints its result.
    fn is_clear(&self, api: &Api, selection: &Selection) -> Result<bool> {
        line(format!("checking {} on {}", self.component.as_ref().unwrap_or(&self.cluster), api.description));
        let blockers = live::preflight::preflight(api, selection, Duration::from_secs(self.timeout), &line)?;
        // The commands must reach the cluster that was checked.
        let flags = [
            ("kubeconfig", self.kubeconfig.as_ref().map(|path| path.to_string_lossy().into_owned())),
            ("context", self.context.clone()),
        ];
        let flags: String = flags
            .iter()
            .filter_map(|(flag, value)| Some(format!(" --{flag} {}", shlex::try_quote(value.as_ref()?).ok()?)))
            .collect();
        for same in blockers.chunk_by(|a, b| a.component == b.component) {
            line(format!("blocked: removing {} would strand {}", same[0].component, count(same.len(), "resource")));
            for blocker in same {
                line(match blocker.is_terminating {
                    true => format!("  kubectl{flags} describe {blocker}  # still terminating"),
                    false => format!("  kubectl{flags} delete {blocker}"),
                });
            }
        }
        if blockers.is_empty() {
            line("clear: nothing would be stranded");
        }
        Ok(blockers.is_empty())
    }
}

/// Check, without changing anything, whether a removal would strand resources; exit 1 if so
#[derive(Args)]
#[command(after_help = "\
Examples:
  aicr preflight h100-eks --context prod
  aicr preflight h100-eks --component k8s-nim-operator")]
pub struct PreflightArgs {
    #[command(flatten)]
    on: ClusterArgs,
}

pub fn preflight(PreflightArgs { on }: &PreflightArgs, context: &Workspace, report: &mut Report) -> Result<Status> {
    let inventory = on.inventory(context, report)?;
    let selection = Selection::new(&inventory, on.component.as_deref())?;
    Ok(Status::found_if(!on.is_clear(&on.connect(on.context.as_ref())?, &selection)?))
}

/// Check, then remove a stack from a live cluster in reverse order
#[derive(Args)]
#[command(after_help = "\
Examples:
  aicr teardown h100-eks --context staging
  aicr teardown edge-1 --context edge-1 --controller-context hub --yes --delete-crds")]
pub struct TeardownArgs {
    #[command(flatten)]
    on: ClusterArgs,
    /// The context of the cluster that runs the controller, if that is another
    #[arg(long, value_name = "NAME")]
    controller_context: Option<String>,
    /// Do not ask
    #[arg(long)]
    yes: bool,
    /// Also delete the stack's CRDs that have no resources left
    #[arg(long)]
    delete_crds: bool,
}

pub fn teardown(args: &TeardownArgs, context: &Workspace, report: &mut Report) -> Result<Status> {
    let on = &args.on;
    let inventory = on.inventory(context, report)?;
    let selection = Selection::new(&inventory, on.component.as_deref())?;
    if inventory.destination.is_remote() && args.controller_context.is_none() {
        let error = Diagnostic::error(format!("the controller of {} runs in another cluster", on.cluster));
        return error.hint("name that one with `--controller-context`, and this one with `--context`").into();
    }
    let workloads = on.connect(on.context.as_ref())?;
    let separate = args.controller_context.as_ref().map(|name| on.connect(Some(name))).transpose()?;
    if !on.is_clear(&workloads, &selection)? {
        return Ok(Status::Found);
    }
    let controller = separate.as_ref().unwrap_or(&workloads);
    let teardown = Teardown {
        controller,
        workloads: &workloads,
        selection: &selection,
        patience: Duration::from_secs(on.timeout),
        say: &line,
    };
    let rounds = teardown.plan()?;
    line(format!(
        "{} to remove, through {} on {}",
        count(rounds.concat().len(), "stage"),
        inventory.target,
        controller.description
    ));
    rounds.iter().enumerate().for_each(|(index, round)| line(format!("  {}. {}", index + 1, join(round))));
    if args.delete_crds {
        line("  then each of its CRDs that has no resources");
    }
    if !args.yes {
        confirm(&on.cluster)?;
    }
    teardown.run()?;
    if args.delete_crds {
        live::leftovers::delete_unused_crds(&workloads, &selection, &line)?;
    }

    let leftovers = Leftovers::find(&workloads, &selection)?;
    leftovers.stuck.iter().for_each(|resource| line(format!("stuck terminating: {resource}")));
    leftovers.unbacked.iter().for_each(|object| line(format!("has no backend: {object}")));
    leftovers
        .crds
        .iter()
        .for_each(|(crd, resources)| line(format!("retained: the CRD {crd}, with {}", count(*resources, "resource"))));
    line(match &on.component {
        Some(name) => format!(
            "removed {name}, and paused the root: take {name} out of the recipe, merge, and apply bootstrap/ again"
        ),
        None => format!("removed {}; its namespaces stay", on.cluster),
    });
    Ok(Status::found_if(leftovers.need_attention()))
}

fn confirm(cluster: &str) -> Result<()> {
    if !std::io::stdin().is_terminal() {
        return Diagnostic::error("nothing was removed: there is no terminal to ask at").hint("pass `--yes`").into();
    }
    print(&format!("Type {cluster} to go on: "));
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer).context(|| "cannot read the answer".into())?;
    if answer.trim() == cluster { Ok(()) } else { Diagnostic::error("nothing was removed").into() }
}

//! `preflight` and `teardown`.

use std::io::IsTerminal;
use std::time::Duration;

use aicr::{
    ApiClient, Diagnostic, Leftovers, Removal, RemovalOptions, Report, Result, Target, Teardown, Workspace, count, join,
};
use clap::Args;

use super::common::{AccessArgs, ControllerArgs, OutputArgs, Status};
use super::terminal::{line, print};

/// Check that a cluster's components can be removed safely; exit 1 if not
#[derive(Args)]
#[command(after_help = "\
Finds resources that would be stuck in Terminating without their operator, and checks that the
guard Job could run. Changes nothing.

Examples:
  aicr preflight --component k8s-nim-operator    # in a project with one cluster
  aicr preflight h100-eks --context prod")]
pub struct PreflightArgs {
    /// The cluster's name [default: the project's only cluster]
    cluster: Option<String>,
    /// Only this component [default: all of the cluster's components]
    #[arg(long, value_name = "NAME")]
    component: Option<String>,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    access: AccessArgs,
    /// How long to wait for each deletion to finish
    #[arg(long, value_name = "SECONDS", default_value_t = 300)]
    timeout: u64,
}

impl PreflightArgs {
    fn removal(&self, workspace: &Workspace, report: &mut Report) -> Result<Removal> {
        let options = RemovalOptions {
            cluster: &workspace.cluster_name(self.cluster.as_deref())?,
            component: self.component.as_deref(),
            target: self.output.target,
            revision: self.output.from.as_deref(),
        };
        Removal::find(workspace, &options, report)
    }

    /// Prints the resources that block the removal, and returns whether there are none.
    fn is_clear(&self, api: &ApiClient, removal: &Removal) -> Result<bool> {
        line(format!("checking {} on {}", self.component.as_deref().unwrap_or(removal.cluster()), api.description));
        let blockers = aicr::preflight(api, removal, Duration::from_secs(self.timeout), &line)?;
        let kubectl = api.kubectl();
        for same in blockers.chunk_by(|a, b| a.component == b.component) {
            let (component, resources) = (&same[0].component, count(same.len(), "resource"));
            line(format!("blocked: removing {component} would leave {resources} stuck in Terminating"));
            for blocker in same {
                if blocker.is_terminating {
                    line(format!("  {kubectl} describe {blocker}  # still terminating"));
                } else {
                    line(format!("  {kubectl} delete {blocker}"));
                }
            }
        }
        if blockers.is_empty() {
            line(
                "clear: no resource with a finalizer blocks the removal; other custom resources would stay, without their operator",
            );
        }
        Ok(blockers.is_empty())
    }
}

pub fn preflight(on: &PreflightArgs, workspace: &Workspace, report: &mut Report) -> Result<Status> {
    let removal = on.removal(workspace, report)?;
    let api = on.access.connect()?;
    let is_clear = on.is_clear(&api, &removal)?;
    let Some(guard) = aicr::check_guard(&api, &removal)? else { return Ok(Status::found_if(!is_clear)) };
    for problem in &guard.problems {
        line(format!("blocked: the guard Job could not run: {problem}"));
    }
    if !guard.problems.is_empty() {
        let target = removal.target();
        line(format!(
            "  set guardLabels, guardResources, guardTolerations or guardPullSecrets under `{target}` in aicr.yaml"
        ));
    } else if guard.unchecked.is_empty() {
        line("the guard Job would be admitted and scheduled; pulling its image was not tested");
    }
    for subject in &guard.unchecked {
        line(format!("not checked for the guard Job: {subject}"));
    }
    Ok(Status::found_if(!is_clear || !guard.problems.is_empty()))
}

/// Uninstall a cluster's components from the live cluster, in reverse dependency order
#[derive(Args)]
#[command(after_help = "\
First checks that no resource would be left stuck in Terminating, and asks for confirmation.

Examples:
  aicr teardown --context staging    # in a project with one cluster
  aicr teardown h100-eks --context staging --component k8s-nim-operator
  aicr teardown edge-1 --context edge-1 --controller-context mgmt --yes --delete-crds")]
pub struct TeardownArgs {
    #[command(flatten)]
    on: PreflightArgs,
    #[command(flatten)]
    controller: ControllerArgs,
    /// Do not ask for confirmation
    #[arg(long)]
    yes: bool,
    /// Also delete the removed components' CRDs that have no resources left
    #[arg(long)]
    delete_crds: bool,
    /// Do not run the charts' delete hooks
    #[arg(long)]
    skip_hooks: bool,
}

pub fn teardown(args: &TeardownArgs, workspace: &Workspace, report: &mut Report) -> Result<Status> {
    let on = &args.on;
    let removal = on.removal(workspace, report)?;
    if removal.is_remote() && args.controller.controller_context.is_none() {
        let error = Diagnostic::error(format!("the controller of {} runs in a management cluster", removal.cluster()));
        return error.hint("pass `--controller-context MANAGEMENT_CLUSTER --context CLUSTER`").into();
    }
    let workloads = on.access.connect()?;
    let separate = args.controller.connect(&on.access)?;
    if !on.is_clear(&workloads, &removal)? {
        return Ok(Status::Found);
    }
    let teardown = Teardown {
        controller: separate.as_ref().unwrap_or(&workloads),
        workloads: &workloads,
        removal: &removal,
        timeout: Duration::from_secs(on.timeout),
        runs_hooks: !args.skip_hooks,
        on_step: &line,
    };
    print_plan(&teardown, args.delete_crds)?;
    if !args.yes {
        confirm(removal.cluster())?;
    }
    teardown.run()?;
    if args.delete_crds {
        aicr::delete_unused_crds(&workloads, &removal, &line)?;
    }
    let leftovers = Leftovers::find(&workloads, &removal)?;
    print_leftovers(&leftovers);
    if let Some(name) = &on.component {
        line(format!("removed {name}, and paused the root Application or Kustomization"));
        line(format!("next: remove {name} from the recipe, compile, merge, and apply bootstrap/ again"));
    } else {
        line(format!("removed the components of {}; their namespaces were kept", removal.cluster()));
    }
    Ok(Status::found_if(leftovers.need_attention()))
}

fn print_plan(teardown: &Teardown, deletes_crds: bool) -> Result<()> {
    let rounds = teardown.plan()?;
    let kind = if teardown.removal.target() == Target::Flux { "Kustomization" } else { "Application" };
    let children = count(rounds.concat().len(), kind);
    line(format!(
        "deleting {children} on {}, in this order; objects under `retain` stay",
        teardown.controller.description
    ));
    for (index, round) in rounds.iter().enumerate() {
        line(format!("  {}. {}", index + 1, join(round)));
    }
    if deletes_crds {
        line("  then their CRDs that have no resources left");
    }
    Ok(())
}

fn print_leftovers(leftovers: &Leftovers) {
    for resource in &leftovers.stuck {
        line(format!("stuck in Terminating: {resource}"));
    }
    for object in &leftovers.dangling {
        line(format!("points to a deleted Service: {object}"));
    }
    for (crd, resources) in &leftovers.crds {
        line(format!("retained: the CRD {crd}, with {}", count(*resources, "resource")));
    }
}

fn confirm(cluster: &str) -> Result<()> {
    if !std::io::stdin().is_terminal() {
        let error = Diagnostic::error("nothing was removed: cannot ask for confirmation without a terminal");
        return error.hint("pass `--yes`").into();
    }
    print(&format!("Type {cluster} to confirm: "));
    let mut answer = String::new();
    if let Err(cause) = std::io::stdin().read_line(&mut answer) {
        return Diagnostic::error("cannot read the answer").caused_by(cause).into();
    }
    if answer.trim() == cluster { Ok(()) } else { Diagnostic::error("nothing was removed").into() }
}

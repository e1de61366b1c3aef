//! `status`: checks whether clusters have rolled out the committed output, and what blocks them. Changes nothing.

mod argocd;
pub mod blocker;
mod bootstrap;
mod cluster;
mod committed;
mod controller;
mod drift;
mod flux;
mod gates;
mod management;
mod pods;
mod version;
mod workloads;

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use git2::Oid;

use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::compile::load::project::Project;
use crate::host::git::repository::Git;
use crate::host::kubernetes::ApiClient;
use crate::host::workspace::Workspace;
use crate::language::Target;
use blocker::{FleetStatus, State};
use committed::{Commits, Committed};
use management::ManagementCluster;

const POLL_INTERVAL: Duration = Duration::from_secs(2);

pub struct StatusOptions<'a> {
    /// The clusters to check. If this and `criteria` are both empty, all clusters are checked.
    pub clusters: &'a [String],
    /// Also selects the clusters that have all of these criteria.
    pub criteria: &'a [(String, String)],
    /// Defaults to the controller whose root Application or Kustomization exists.
    pub target: Option<Target>,
    /// The commit to check for. Defaults to the tip of the branch that the clusters follow.
    pub revision: Option<&'a str>,
    /// The cluster that runs Argo CD or Flux.
    pub management: &'a ApiClient,
    /// The cluster that runs the components, if one cluster is selected and its controller runs elsewhere.
    pub workloads: Option<&'a ApiClient>,
    /// How long to keep polling while a cluster is blocked.
    pub timeout: Duration,
    /// Called with the result of each poll except the last.
    pub on_progress: &'a dyn Fn(&FleetStatus),
}

pub fn status(workspace: &Workspace, options: &StatusOptions, report: &mut Report) -> Result<FleetStatus> {
    let host = workspace.host(None);
    let project = workspace.load_with(&host, report)?;
    let git = Git::discover(&workspace.root)?;
    let git = Git::require(git.as_ref())?;
    let commits = Commits::new(&host, git, &project);
    let tip = commits.tip(&project, report)?;
    let Some(commit) = options.revision.map(|revision| git.resolve(revision)).transpose()?.or(tip) else {
        let message = format!("the clusters follow the branch `{}`, which does not exist", project.settings.branch);
        return Diagnostic::error(message).hint("commit the output to that branch, or pass `--from REF`").into();
    };
    let targets = match options.target {
        Some(target) => vec![target],
        None => [project.settings.target].into_iter().chain(Target::ALL).collect(),
    };
    let fleet = FleetCheck { project: &project, options, commits: &commits, commit, targets };
    let names = fleet.chosen_clusters()?;
    let started = Instant::now();
    loop {
        let status = fleet.poll(&names)?;
        if status.reached || started.elapsed() >= options.timeout {
            return Ok(status);
        }
        (options.on_progress)(&status);
        std::thread::sleep(POLL_INTERVAL);
    }
}

struct FleetCheck<'a> {
    project: &'a Project,
    options: &'a StatusOptions<'a>,
    commits: &'a Commits<'a>,
    commit: Oid,
    /// The controllers to look for, in order.
    targets: Vec<Target>,
}

impl<'a> FleetCheck<'a> {
    fn chosen_clusters(&self) -> Result<BTreeSet<String>> {
        let committed = self.commits.clusters(self.commit, &self.targets)?;
        let mut chosen = BTreeSet::from_iter(self.options.clusters.iter().cloned());
        chosen.extend(self.matching_clusters()?);
        let hint = "run `aicr compile --commit` and merge, or pass `--from REF` with a commit that has the output";
        if let Some(name) = chosen.difference(&committed).next() {
            let mut error = Diagnostic::unknown("cluster", name, &committed);
            error.message = format!("commit {:.12} has no output for the cluster `{name}`", self.commit.to_string());
            return error.hint(hint).into();
        }
        if committed.is_empty() {
            return Diagnostic::error(format!("commit {:.12} has no output", self.commit.to_string()))
                .hint(hint)
                .into();
        }
        Ok(if chosen.is_empty() { committed } else { chosen })
    }

    fn matching_clusters(&self) -> Result<Vec<String>> {
        let criteria = self.options.criteria;
        let mut names = Vec::new();
        for cluster in self.project.clusters.values() {
            if cluster.has_criteria(criteria) {
                names.push(cluster.name.to_string());
            }
        }
        if names.is_empty() && !criteria.is_empty() {
            return Diagnostic::error("no cluster matches `--match`").hint("`aicr list` shows their criteria").into();
        }
        Ok(names)
    }

    /// Returns the cluster's output, and whether its root exists. Prefers the controller whose root exists.
    fn output_on(&self, management: &ManagementCluster, cluster: &str) -> Result<Option<(Committed<'a>, bool)>> {
        let mut first = None;
        for target in &self.targets {
            let Some(output) = self.commits.output(self.commit, *target, cluster)? else { continue };
            if management.root(&output.inventory)?.is_some() {
                return Ok(Some((output, true)));
            }
            first.get_or_insert((output, false));
        }
        Ok(first)
    }

    fn poll(&self, names: &BTreeSet<String>) -> Result<FleetStatus> {
        let StatusOptions { management: management_api, workloads, .. } = *self.options;
        let management = ManagementCluster::new(management_api, names);
        let mut outputs = Vec::new();
        for name in names {
            outputs.extend(self.output_on(&management, name)?);
        }
        let is_remote = |output: &Committed| output.inventory.destination.is_remote();
        let present = outputs.iter().filter(|(_, has_root)| *has_root).count();
        let runs_remote_clusters = outputs.iter().any(|(output, has_root)| *has_root && is_remote(output));
        let is_chosen = !self.options.clusters.is_empty() || !self.options.criteria.is_empty();

        let mut clusters = Vec::new();
        for (output, has_root) in outputs {
            // A missing root is expected if the cluster has its own controller, or this is not a management cluster.
            let belongs_here = has_root || is_chosen || present == 0 || (runs_remote_clusters && is_remote(&output));
            // Workloads are checked for a single cluster only, because each cluster would need its own requests.
            let seen = if is_remote(&output) { workloads } else { workloads.or(Some(management_api)) };
            let seen = if present <= 1 { seen } else { None };
            let mut status = cluster::check(self.project, &management, output, seen)?;
            if !belongs_here {
                (status.state, status.blockers) = (State::Elsewhere, Vec::new());
            }
            clusters.push(status);
        }
        Ok(FleetStatus { reached: !clusters.iter().any(|each| each.is_blocked()), clusters })
    }
}

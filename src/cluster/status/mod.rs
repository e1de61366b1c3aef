//! `status`: whether clusters have reached the committed output, and what holds them up. It only reads.

mod argocd;
mod bootstrap;
mod cluster;
mod committed;
mod controller;
mod drift;
mod flux;
mod gates;
pub mod holdup;
mod hub;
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
use committed::{Commits, Committed};
use holdup::{FleetStatus, State};
use hub::Hub;

const PAUSE: Duration = Duration::from_secs(2);

pub struct StatusOptions<'a> {
    /// With none of these and no criteria, all.
    pub clusters: &'a [String],
    /// Chooses the clusters that have all of these.
    pub criteria: &'a [(String, String)],
    /// With none, the one whose root is on the hub.
    pub target: Option<Target>,
    /// The commit to reach. With none, the tip of the branch that the clusters follow.
    pub revision: Option<&'a str>,
    /// Where the controller runs.
    pub hub: &'a ApiClient,
    /// Where the stack runs, if one cluster is chosen and that is not the hub.
    pub workloads: Option<&'a ApiClient>,
    /// How long to look again while a cluster is held up.
    pub patience: Duration,
    /// Hears each result but the last.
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
    let survey = Survey { project: &project, options, commits: &commits, commit, targets };
    let names = survey.chosen_clusters()?;
    let started = Instant::now();
    loop {
        let status = survey.look(&names)?;
        if status.reached || started.elapsed() >= options.patience {
            return Ok(status);
        }
        (options.on_progress)(&status);
        std::thread::sleep(PAUSE);
    }
}

struct Survey<'a> {
    project: &'a Project,
    options: &'a StatusOptions<'a>,
    commits: &'a Commits<'a>,
    commit: Oid,
    /// In the order in which they are tried.
    targets: Vec<Target>,
}

impl<'a> Survey<'a> {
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
            if !criteria.is_empty() && criteria.iter().all(|(key, value)| cluster.criteria.get(key) == Some(value)) {
                names.push(cluster.name.to_string());
            }
        }
        if names.is_empty() && !criteria.is_empty() {
            return Diagnostic::error("no cluster matches `--match`").hint("`aicr list` shows their criteria").into();
        }
        Ok(names)
    }

    /// The cluster's output for the controller that has its root, and whether any has.
    fn output_on(&self, hub: &Hub, cluster: &str) -> Result<Option<(Committed<'a>, bool)>> {
        let mut first = None;
        for target in &self.targets {
            let Some(output) = self.commits.output(self.commit, *target, cluster)? else { continue };
            if hub.root(&output.inventory)?.is_some() {
                return Ok(Some((output, true)));
            }
            first.get_or_insert((output, false));
        }
        Ok(first)
    }

    fn look(&self, names: &BTreeSet<String>) -> Result<FleetStatus> {
        let StatusOptions { hub: hub_api, workloads, .. } = *self.options;
        let hub = Hub::new(hub_api, names);
        let mut outputs = Vec::new();
        for name in names {
            outputs.extend(self.output_on(&hub, name)?);
        }
        let is_remote = |output: &Committed| output.inventory.destination.is_remote();
        let present = outputs.iter().filter(|(_, has_root)| *has_root).count();
        let runs_remote_clusters = outputs.iter().any(|(output, has_root)| *has_root && is_remote(output));
        let is_chosen = !self.options.clusters.is_empty() || !self.options.criteria.is_empty();

        let mut clusters = Vec::new();
        for (output, has_root) in outputs {
            // A cluster with a controller of its own is rightly missing here, and so is any if this is no hub.
            let belongs_here = has_root || is_chosen || present == 0 || (runs_remote_clusters && is_remote(&output));
            // Looking at the workloads of many would take requests for each.
            let seen = if is_remote(&output) { workloads } else { workloads.or(Some(hub_api)) };
            let seen = if present <= 1 { seen } else { None };
            let mut status = cluster::judge(self.project, &hub, output, seen)?;
            if !belongs_here {
                (status.state, status.holdups) = (State::Elsewhere, Vec::new());
            }
            clusters.push(status);
        }
        Ok(FleetStatus { reached: !clusters.iter().any(|each| each.is_held_up()), clusters })
    }
}

//! Refuses a promotion unless the first ring runs what the sources say, and has been healthy for long enough.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::jiff::{SignedDuration, Timestamp};

use super::sequence::SourceChange;
use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::words::cluster_list;
use crate::cluster::status::blocker::{ClusterStatus, State};
use crate::cluster::status::{StatusOptions, status};
use crate::commands::diff::diff;
use crate::compile::BuildOptions;
use crate::host::kubernetes::ApiClient;

pub struct Soak<'a> {
    /// The clusters that run the controllers of the first ring: a management cluster, or each cluster itself.
    pub controllers: &'a [ApiClient],
    pub duration: Duration,
}

pub fn require_soaked(request: &SourceChange, clusters: &[String], soak: &Soak, report: &mut Report) -> Result<()> {
    let mut found: BTreeMap<_, ClusterStatus> = BTreeMap::new();
    for management in soak.controllers {
        let options = StatusOptions {
            clusters,
            criteria: &[],
            target: request.options.target,
            revision: None,
            management,
            workloads: None,
            timeout: Duration::ZERO,
            on_progress: &|_| (),
        };
        for each in status(request.workspace, &options, report)?.clusters {
            if found.get(&each.cluster).is_none_or(|other| other.state == State::NoBootstrap) {
                found.insert(each.cluster.clone(), each);
            }
        }
    }
    let Some(first) = found.values().next() else { return Ok(()) };
    let options = BuildOptions { clusters: clusters.to_vec(), target: Some(first.target), ..request.options.clone() };
    let reviews = diff(request.workspace, &options, Some(&first.commit), &mut Report::default())?.reviews;
    let behind = Vec::from_iter(reviews.iter().flat_map(|review| &review.clusters));
    if !behind.is_empty() {
        let error = Diagnostic::error(format!("the sources of {} differ from what is deployed", cluster_list(&behind)));
        return error.hint("compile and push, or pull, so that the first ring runs what you promote").into();
    }
    for (name, each) in &found {
        let healthy = SignedDuration::from_secs((Timestamp::now().as_second() - each.settled_at).max(0));
        if each.is_blocked() {
            let hint = match each.state {
                State::NoBootstrap => "give a `--context` for each cluster that runs its own controller".to_owned(),
                _ => format!("`aicr status {name}` shows the details"),
            };
            report.push(Diagnostic::error(format!("{name} has not reached its output: {}", each.summary())).hint(hint));
        } else if healthy.unsigned_abs() < soak.duration {
            let left = SignedDuration::from_secs(soak.duration.as_secs() as i64) - healthy;
            let error = Diagnostic::error(format!("{name} has been healthy for only {healthy:#}"));
            report.push(error.hint(format!("try again in {left:#}, or pass a shorter `--soak`")));
        }
    }
    report.checkpoint()
}

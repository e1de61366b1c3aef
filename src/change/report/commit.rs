//! The message of a commit of output. It holds names and versions, never a value.

use std::collections::BTreeMap;

use indexmap::IndexSet;

use crate::base::words::{cluster_list, count, join};
use crate::change::files::{FileChanges, FolderChange};
use crate::change::review::{Finding, Review};
use crate::compile::resolve::overrides::Overrides;
use crate::inventory::{INVENTORY_FILE, LOCK_FILE};
use crate::language::{ClusterName, Target};

const TARGET_TRAILER: &str = "Aicr-Target: ";
const CLUSTERS_TRAILER: &str = "Aicr-Clusters: ";
const COMMIT_TRAILER: &str = "Aicr-Source-Commit: ";
const TIME_TRAILER: &str = "Aicr-Source-Time: ";

/// What a commit's trailers say of the run that made it.
pub struct Provenance {
    pub target: Target,
    /// None if it compiled them all.
    pub clusters: Vec<ClusterName>,
    pub source: Option<SourceCommit>,
}

/// The commit that output was compiled from.
pub struct SourceCommit {
    pub id: String,
    /// When it was committed, in Unix seconds.
    pub time: i64,
}

impl Provenance {
    /// A squash indents the messages that it joins.
    pub fn in_message(message: &str) -> Option<Self> {
        let trailer = |name: &str| message.lines().rev().find_map(|line| line.trim_start().strip_prefix(name));
        let source = trailer(COMMIT_TRAILER).zip(trailer(TIME_TRAILER).and_then(|time| time.parse().ok()));
        Some(Self {
            target: Target::ALL.into_iter().find(|target| trailer(TARGET_TRAILER) == Some(&target.to_string()))?,
            clusters: trailer(CLUSTERS_TRAILER).unwrap_or_default().split_whitespace().map(ClusterName::new).collect(),
            source: source.map(|(id, time)| SourceCommit { id: id.to_owned(), time }),
        })
    }

    pub fn covers(&self, cluster: &ClusterName) -> bool {
        self.clusters.is_empty() || self.clusters.contains(cluster)
    }

    fn trailers(&self) -> String {
        let mut trailers = format!("{TARGET_TRAILER}{}\n", self.target);
        if !self.clusters.is_empty() {
            trailers += &format!("{CLUSTERS_TRAILER}{}\n", join(&self.clusters).replace(',', ""));
        }
        if let Some(SourceCommit { id, time }) = &self.source {
            trailers += &format!("{COMMIT_TRAILER}{id}\n{TIME_TRAILER}{time}\n");
        }
        trailers
    }
}

/// What a commit does to a cluster's folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Verb {
    Add,
    Update,
    Remove,
}

pub fn commit_message(
    review: &Review,
    changes: &FileChanges,
    overrides: &Overrides,
    provenance: &Provenance,
) -> String {
    const MOST_LINES: usize = 40;
    let mut lines = if changes.clusters.len() > 1 { cluster_lines(changes) } else { Vec::new() };
    lines.extend(overrides.set.iter().map(|each| format!("Set {} on the command line", each.name())));
    lines.extend(review_lines(review));
    if lines.len() > MOST_LINES {
        let more = lines.split_off(MOST_LINES).len();
        lines.push(format!("and {more} more"));
    }
    lines.push(format!("{} changed", count(changes.files().count(), "file")));

    let mut message = format!("{}\n\n", subject(review.target, changes));
    for line in lines {
        message += &format!("- {}\n", line.replace(char::is_control, " "));
    }
    format!("{message}\n{}", provenance.trailers())
}

fn subject(target: Target, changes: &FileChanges) -> String {
    match &changes.clusters[..] {
        [] if changes.lock.is_some() => format!("Update {LOCK_FILE}"),
        [] => format!("Update the shared {target} output"),
        [only] => format!("{:?} the {target} output of {}", verb(only), only.cluster()),
        several => format!("Update the {target} output of {}", count(several.len(), "cluster")),
    }
}

fn verb(change: &FolderChange) -> Verb {
    if change.deletes.contains(INVENTORY_FILE) {
        Verb::Remove
    } else if change.is_new {
        Verb::Add
    } else {
        Verb::Update
    }
}

fn cluster_lines(changes: &FileChanges) -> Vec<String> {
    let mut by_verb: BTreeMap<Verb, Vec<ClusterName>> = BTreeMap::new();
    for change in &changes.clusters {
        by_verb.entry(verb(change)).or_default().push(change.cluster());
    }
    by_verb.iter().map(|(verb, clusters)| format!("{verb:?} {}", cluster_list(clusters))).collect()
}

fn review_lines(review: &Review) -> Vec<String> {
    const MOST_NAMED: usize = 2;
    let mut lines = Vec::new();
    for Finding { change, clusters } in &review.disruptions {
        lines.push(format!("Disruptive: {} changes on {}", change.what, cluster_list(clusters)));
    }
    for hazard in &review.hazards {
        lines.push(format!("Accept the hazard {}", hazard.change.name));
    }
    for Finding { change, .. } in &review.versions {
        lines.push(format!("{}: {} -> {}", change.name, change.before, change.after));
    }
    lines.extend(review.notes.iter().map(|note| note.change.to_string()));
    for in_stage in review.objects.chunk_by(|a, b| a.change.stage == b.change.stage) {
        let objects: IndexSet<_> = in_stage.iter().map(|each| &each.change.object).collect();
        let names = if objects.len() <= MOST_NAMED { join(&objects) } else { count(objects.len(), "object") };
        lines.push(format!("{}: {names}", in_stage[0].change.stage));
    }
    lines
}

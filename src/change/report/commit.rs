//! The message of a commit of output. It holds names and versions, never a value.

use std::collections::BTreeMap;

use indexmap::IndexSet;

use super::lines::cluster_list;
use crate::base::words::{count, join};
use crate::change::files::{FileChanges, FolderChange};
use crate::change::review::{Finding, Review};
use crate::inventory::{INVENTORY_FILE, LOCK_FILE};
use crate::language::{ClusterName, Target};

const COMMIT_TRAILER: &str = "Aicr-Source-Commit: ";
const TIME_TRAILER: &str = "Aicr-Source-Time: ";

/// The commit that output was compiled from.
pub struct SourceCommit {
    pub id: String,
    /// When it was committed, in Unix seconds.
    pub time: i64,
}

impl SourceCommit {
    /// From the trailers of a commit of output.
    pub fn in_message(message: &str) -> Option<Self> {
        let trailer = |name: &str| message.lines().rev().find_map(|line| line.strip_prefix(name));
        Some(Self { id: trailer(COMMIT_TRAILER)?.to_owned(), time: trailer(TIME_TRAILER)?.parse().ok()? })
    }
}

/// What a commit does to a cluster's folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Verb {
    Add,
    Update,
    Remove,
}

pub fn commit_message(review: &Review, changes: &FileChanges, source: Option<&SourceCommit>) -> String {
    const MOST_LINES: usize = 40;
    let mut lines = if changes.clusters.len() > 1 { cluster_lines(changes) } else { Vec::new() };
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
    message += &format!("\nAicr-Target: {}\n", review.target);
    if let Some(SourceCommit { id, time }) = source {
        message += &format!("{COMMIT_TRAILER}{id}\n{TIME_TRAILER}{time}\n");
    }
    message
}

fn subject(target: Target, changes: &FileChanges) -> String {
    match &changes.clusters[..] {
        [] if changes.lock.is_some() => format!("Update {LOCK_FILE}"),
        [] => format!("Update the shared {target} output"),
        [only] => format!("{:?} the {target} output of {}", verb(only), cluster_of(only)),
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

fn cluster_of(change: &FolderChange) -> ClusterName {
    ClusterName::new(change.folder.rsplit('/').next().unwrap_or_default())
}

fn cluster_lines(changes: &FileChanges) -> Vec<String> {
    let mut by_verb: BTreeMap<Verb, Vec<ClusterName>> = BTreeMap::new();
    for change in &changes.clusters {
        by_verb.entry(verb(change)).or_default().push(cluster_of(change));
    }
    by_verb.iter().map(|(verb, clusters)| format!("{verb:?} {}", cluster_list(clusters))).collect()
}

fn review_lines(review: &Review) -> Vec<String> {
    const MOST_NAMED: usize = 2;
    let mut lines = Vec::new();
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

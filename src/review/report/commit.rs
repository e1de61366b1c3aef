//! Writes the commit message for new output. It has names and versions, but never a field's value.

use std::collections::BTreeMap;

use indexmap::{IndexMap, IndexSet};

use crate::base::words::{cluster_list, count, join, printable};
use crate::compile::BuildOptions;
use crate::language::{ClusterName, Target};
use crate::review::findings::NO_VERSION;
use crate::review::findings::{Changed, Finding, ObjectAction, ObjectChange, Review};
use crate::review::note::Note;
use crate::store::changes::{FileChanges, FolderChange};
use crate::store::{INVENTORY_FILE, LOCK_FILE};

const ACCEPT_TRAILER: &str = "Aicr-Accept: ";
const TARGET_TRAILER: &str = "Aicr-Target: ";
const CLUSTERS_TRAILER: &str = "Aicr-Clusters: ";
const BRANCH_TRAILER: &str = "Aicr-Branch: ";
const COMMIT_TRAILER: &str = "Aicr-Source-Commit: ";
const TIME_TRAILER: &str = "Aicr-Source-Time: ";

/// Returns a trailer for each of the `accepted` names that is a hazard in the reviews.
pub fn accept_trailers(accepted: &[String], reviews: &[Review]) -> String {
    let mut trailers = String::new();
    for name in accepted {
        if reviews.iter().flat_map(|review| &review.hazards).any(|hazard| hazard.change.name.as_str() == name) {
            trailers += &format!("{ACCEPT_TRAILER}{}\n", printable(name));
        }
    }
    trailers
}

/// Returns the hazards that a commit message accepts. A squash may have indented its lines.
pub fn accepted_in(message: &str) -> impl Iterator<Item = &str> {
    message.lines().filter_map(|line| line.trim().strip_prefix(ACCEPT_TRAILER))
}

/// The run that made a commit, as recorded in the commit's trailers.
pub struct Provenance {
    pub target: Target,
    /// The clusters that were compiled. Empty if all were.
    pub clusters: Vec<ClusterName>,
    /// The output branch, if it is not the branch with the sources.
    pub branch: Option<String>,
    pub source: Option<SourceCommit>,
}

/// The commit that output was compiled from.
pub struct SourceCommit {
    pub id: String,
    /// When it was committed, in Unix seconds.
    pub time: i64,
}

impl Provenance {
    /// Parses the trailers. They may be indented, because a squash indents the messages that it joins.
    pub fn in_message(message: &str) -> Option<Self> {
        let trailer = |name: &str| message.lines().rev().find_map(|line| line.trim_start().strip_prefix(name));
        let source = trailer(COMMIT_TRAILER).zip(trailer(TIME_TRAILER).and_then(|time| time.parse().ok()));
        Some(Self {
            target: Target::ALL.into_iter().find(|target| trailer(TARGET_TRAILER) == Some(&target.to_string()))?,
            clusters: trailer(CLUSTERS_TRAILER).unwrap_or_default().split_whitespace().map(ClusterName::new).collect(),
            branch: trailer(BRANCH_TRAILER).map(str::to_owned),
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
        if let Some(branch) = &self.branch {
            trailers += &format!("{BRANCH_TRAILER}{branch}\n");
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
    options: &BuildOptions,
    provenance: &Provenance,
) -> String {
    const MOST_LINES: usize = 40;
    let mut lines =
        Vec::from_iter(options.overrides.set.iter().map(|each| format!("Set {} on the command line", each.name())));
    lines.extend(review_lines(review));
    if lines.len() > MOST_LINES {
        let more = lines.split_off(MOST_LINES).len();
        lines.push(format!("and {more} more"));
    }
    if changes.clusters.len() > 1 {
        lines.extend(cluster_lines(changes));
    }

    let subject = match subject_from_review(review) {
        Some(what) if changes.clusters.iter().all(|change| verb(change) == Verb::Update) => what,
        _ => subject_from_files(review.target, changes),
    };
    let mut message = format!("{}\n\n", subject.replace(char::is_control, " "));
    for line in lines {
        message += &format!("- {}\n", line.replace(char::is_control, " "));
    }
    let accepted = accept_trailers(&options.accepted, std::slice::from_ref(review));
    format!("{message}\n{accepted}{}", provenance.trailers())
}

/// Returns a subject line that names the most important change and its clusters.
fn subject_from_review(review: &Review) -> Option<String> {
    let mut subjects = IndexSet::new();
    for note in &review.notes {
        subjects.extend(match &note.change {
            Note::ComponentAdded { component, .. } => Some(format!("Add {component}")),
            Note::ComponentRemoved { component, .. } => Some(format!("Remove {component}")),
            _ => None,
        });
    }
    // Charts sort first. If a chart changes, leave out the images, which usually change with it.
    let first_kind = review.versions.first().map(|first| first.change.kind);
    let updates = review.versions.iter().filter(|each| subjects.is_empty() || each.change.before != NO_VERSION);
    for Finding { change, .. } in Vec::from_iter(updates.filter(|each| Some(each.change.kind) == first_kind)) {
        let name = change.name.rsplit('/').next().unwrap_or_default();
        subjects.insert(format!("Update {name} to {:.24}", change.after));
    }
    if subjects.is_empty() {
        subjects.extend(review.objects.iter().map(|each| action_on(&each.change)));
    }
    let more = if subjects.len() > 1 { format!(" and {} more", subjects.len() - 1) } else { String::new() };
    let place = match &review.clusters[..] {
        [only] => only.to_string(),
        several => count(several.len(), "cluster"),
    };
    Some(format!("{}{more} on {place}", subjects.first()?))
}

fn action_on(change: &ObjectChange) -> String {
    let verb = match change.action {
        ObjectAction::Added => "Add",
        ObjectAction::Changed => "Change",
        ObjectAction::Removed => "Remove",
        ObjectAction::Retained => "Stop managing",
    };
    match &change.object {
        Changed::Object(id) => format!("{verb} {}", id.selector()),
        Changed::ChartValues => format!("{verb} the values of {}", change.stage),
    }
}

fn subject_from_files(target: Target, changes: &FileChanges) -> String {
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
    const MOST_NAMED: usize = 4;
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
    let privileged: IndexSet<_> = review.privileges.iter().map(|each| &each.change.object).collect();
    if !privileged.is_empty() {
        lines.push(format!("New privileges: {}", cluster_list(&Vec::from_iter(privileged))));
    }
    lines.extend(review.notes.iter().map(|note| note.change.to_string()));
    for in_stage in review.objects.chunk_by(|a, b| a.change.stage == b.change.stage) {
        let stage = &in_stage[0].change.stage;
        let mut paths_by_action: IndexMap<String, IndexSet<&String>> = IndexMap::new();
        for Finding { change, .. } in in_stage {
            paths_by_action.entry(action_on(change)).or_default().extend(change.fields.iter().map(|field| &field.path));
        }
        if paths_by_action.len() > MOST_NAMED {
            lines.push(format!("{stage}: {}", count(paths_by_action.len(), "object")));
            continue;
        }
        for (action, paths) in paths_by_action {
            lines.push(match paths.len() {
                0 => format!("{stage}: {action}"),
                1..=MOST_NAMED => format!("{stage}: {action}: {}", join(paths)),
                more => format!("{stage}: {action}: {more} fields"),
            });
        }
    }
    lines
}

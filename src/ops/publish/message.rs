//! The message of a commit of output. It holds names and versions, never a value.

use git2::Oid;

use super::{Changes, FolderChange};
use crate::base::words::{count, join};
use crate::change::report::lines::cluster_list;
use crate::change::review::Review;
use crate::inventory::INVENTORY_FILE;
use crate::language::{ClusterName, Target};

const COMMIT_TRAILER: &str = "Aicr-Source-Commit: ";
const TIME_TRAILER: &str = "Aicr-Source-Time: ";

/// The commit that output was compiled from.
#[derive(Clone, Copy)]
pub struct SourceCommit {
    pub id: Oid,
    /// When it was committed, in Unix seconds.
    pub time: i64,
}

impl SourceCommit {
    /// From the trailers of a commit of output.
    pub fn of_output(message: &str) -> Option<Self> {
        let trailer = |name: &str| message.lines().rev().find_map(|line| line.strip_prefix(name));
        Some(Self { id: trailer(COMMIT_TRAILER)?.parse().ok()?, time: trailer(TIME_TRAILER)?.parse().ok()? })
    }
}

pub fn write(target: Target, changes: &Changes, review: &Review, source: Option<SourceCommit>) -> String {
    const MOST_LINES: usize = 40;
    let verb = |change: &FolderChange| match change.deletes.iter().any(|path| path == INVENTORY_FILE) {
        true => "Remove",
        false if change.is_new => "Add",
        false => "Update",
    };
    let name = |change: &FolderChange| ClusterName::new(change.folder.rsplit('/').next().unwrap_or_default());
    let subject = match &changes.clusters[..] {
        [] if changes.lock.is_some() => "Update aicr.lock".into(),
        [] => format!("Update the shared {target} output"),
        [only] => format!("{} the {target} output of {}", verb(only), name(only)),
        several => format!("Update the {target} output of {}", count(several.len(), "cluster")),
    };
    let mut lines = Vec::new();
    for wanted in ["Add", "Update", "Remove"].into_iter().filter(|_| changes.clusters.len() > 1) {
        let names: Vec<_> = changes.clusters.iter().filter(|change| verb(change) == wanted).map(name).collect();
        lines.extend((!names.is_empty()).then(|| format!("{wanted} {}", cluster_list(&names))));
    }
    lines.extend(
        review.hazards.iter().map(|each| &each.change).map(|hazard| format!("Accept the hazard {}", hazard.name)),
    );
    lines.extend(
        review
            .versions
            .iter()
            .map(|each| &each.change)
            .map(|change| format!("{}: {} -> {}", change.name, change.before, change.after)),
    );
    lines.extend(review.notes.iter().map(|each| &each.change).map(ToString::to_string));
    let objects: Vec<_> = review.objects.iter().map(|each| &each.change).collect();
    for stage in objects.chunk_by(|a, b| a.stage == b.stage) {
        let names: indexmap::IndexSet<_> = stage.iter().map(|change| change.object.to_string()).collect();
        lines.push(format!(
            "{}: {}",
            stage[0].stage,
            if names.len() <= 2 { join(names) } else { count(names.len(), "object") }
        ));
    }
    if lines.len() > MOST_LINES {
        let more = lines.split_off(MOST_LINES).len();
        lines.push(format!("and {more} more"));
    }
    lines.push(format!("{} changed", count(changes.files().count(), "file")));
    let body: String = lines.iter().map(|line| format!("- {}\n", line.replace(char::is_control, " "))).collect();
    let source = source
        .map(|SourceCommit { id, time }| format!("{COMMIT_TRAILER}{id}\n{TIME_TRAILER}{time}\n"))
        .unwrap_or_default();
    format!("{subject}\n\n{body}\nAicr-Target: {target}\n{source}")
}

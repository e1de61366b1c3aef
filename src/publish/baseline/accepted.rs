//! Finds the hazards that commit messages accept. Such an acceptance lasts until its commit is deployed.

use super::BaselineFinder;
use crate::base::diagnostic::Result;
use crate::base::paths::join_path;
use crate::review::report::commit::{Provenance, accepted_in};
use crate::store::baseline::OutputLocation;
use crate::store::history::Baselines;
use crate::store::snapshot::Snapshot;

impl BaselineFinder<'_> {
    /// Adds what is accepted by the checked-out commits that are newer than the output that hazards are judged against.
    pub fn with_accepted(&self, mut baselines: Baselines) -> Result<Baselines> {
        const MOST_COMMITS: usize = 1000;
        let git = self.git;
        let deployed = baselines.followed.first().or(baselines.committed.first());
        let (Some(head), Some(OutputLocation { snapshot: Snapshot::Commit { id, folder }, out, is_on_output_branch })) =
            (git.head(), deployed)
        else {
            return Ok(baselines);
        };
        let (tip, out) = (git.parse_id(id)?, join_path(folder, out));
        let mut compiled = git.history(tip).take(MOST_COMMITS).find(|commit| git.changes(*commit, &out)).unwrap_or(tip);
        let mut oldest = i64::MIN;
        if *is_on_output_branch {
            let published = git.message(compiled).as_deref().and_then(Provenance::in_message);
            match published.and_then(|each| each.source) {
                Some(source) => match git.parse_id(&source.id).ok().filter(|commit| git.time_of(*commit).is_some()) {
                    Some(commit) => compiled = commit,
                    None => oldest = source.time,
                },
                None => oldest = git.time_of(compiled).unwrap_or(oldest),
            }
        }
        for commit in git.commits_after(compiled, head)?.take(MOST_COMMITS) {
            if git.time_of(commit).is_some_and(|time| time > oldest) {
                baselines.accepted.extend(accepted_in(&git.message(commit).unwrap_or_default()).map(str::to_owned));
            }
        }
        Ok(baselines)
    }
}

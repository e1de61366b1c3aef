//! A push takes unpushed commits along, and those may change clusters or a target that the run leaves out.

use std::collections::BTreeSet;

use git2::Oid;

use super::publisher::Publisher;
use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::paths::join_path;
use crate::compile::load::project::Project;
use crate::compile::{BuildOptions, Compiler};
use crate::host::git::repository::{Git, snapshot};
use crate::host::workspace::published_folder;
use crate::host::world::Host;
use crate::language::Target;
use crate::review::fleet::compile_and_review;
use crate::review::report::refusal::refuse_open_hazards;
use crate::store::changes::FileChanges;
use crate::store::history::Situation;
use crate::store::snapshot::Store;
use crate::store::{SHARED, target_folder};

impl Publisher<'_> {
    /// Only output that the sources give can be judged, so any other is refused.
    pub fn judge_unpushed_output(
        &self,
        host: &Host,
        project: &Project,
        git: &Git,
        situation: &Situation,
        [deployed, pushed]: [Oid; 2],
    ) -> Result<()> {
        let Some(head) = git.head() else { return Ok(()) };
        let changed_since = |commit: Oid| git.paths_between(&commit.to_string(), &head.to_string());
        let unpushed = &changed_since(deployed)? & &changed_since(pushed)?;
        let own_targets = self.targets(host, project, situation)?;
        let committed = Store { world: host, snapshot: snapshot(Some(head), &git.prefix) };
        for target in Target::ALL {
            let folder = target_folder(&project.settings.out, target);
            let mut clusters = clusters_among(&unpushed, &join_path(&git.prefix, &folder));
            if own_targets.contains(&target) {
                clusters.retain(|name| !self.options.clusters.is_empty() && !self.options.clusters.contains(name));
            }
            // A target that goes altogether is a hazard of its own.
            if clusters.is_empty() || !committed.has_anything_in(&folder)? {
                continue;
            }
            // Only a run for all clusters sees that one is gone.
            let has_lost_one = clusters.iter().any(|name| !project.clusters.contains_key(name.as_str()));
            let chosen = if has_lost_one { Vec::new() } else { clusters.iter().cloned().collect() };
            let options = BuildOptions { clusters: chosen, is_tidying: false, ..self.options.clone() };
            let report = &mut Report::default();
            let compiler = Compiler::new(host, project, &options, target, situation)?;
            let (compiled, review) = compile_and_review(&compiler, published_folder(project, Some(git)), report)?;
            refuse_open_hazards(&review)?;
            let stale = FileChanges::find(&committed, &compiled, report)?.clusters;
            if let Some(change) = stale.iter().find(|change| clusters.contains(change.cluster().as_str())) {
                let message = format!("unpushed commits change {}, but it does not match the sources", change.folder);
                let hint = format!("run `aicr compile --commit --target {target}` first");
                return Diagnostic::error(message).hint(hint).into();
            }
        }
        Ok(())
    }
}

/// The clusters in a target's folder that have one of these paths.
fn clusters_among(paths: &BTreeSet<String>, folder: &str) -> BTreeSet<String> {
    let start = format!("{folder}/");
    let names = paths.iter().filter_map(|path| Some(path.strip_prefix(&start)?.split_once('/')?.0));
    names.filter(|name| *name != SHARED).map(str::to_owned).collect()
}

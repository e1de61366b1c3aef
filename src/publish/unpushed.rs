//! Checks the unpushed commits that a push includes. They may change clusters or controllers that this run skips.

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
use crate::store::history::Baselines;
use crate::store::snapshot::Store;
use crate::store::{SHARED, target_folder};

impl Publisher<'_> {
    /// Checks unpushed output for hazards. Refuses output that does not match the sources, as it cannot be reviewed.
    pub fn check_unpushed_output(
        &self,
        host: &Host,
        project: &Project,
        git: &Git,
        baselines: &Baselines,
        [deployed, pushed]: [Oid; 2],
    ) -> Result<()> {
        let Some(head) = git.head() else { return Ok(()) };
        let changed_since = |commit: Oid| git.paths_between(&commit.to_string(), &head.to_string());
        let unpushed = &changed_since(deployed)? & &changed_since(pushed)?;
        let own_targets = self.targets(host, project, baselines)?;
        let committed = Store { world: host, snapshot: snapshot(Some(head), &git.prefix) };
        for target in Target::ALL {
            let folder = target_folder(&project.settings.out, target);
            let mut clusters = clusters_among(&unpushed, &join_path(&git.prefix, &folder));
            if own_targets.contains(&target) {
                clusters.retain(|name| !self.options.clusters.is_empty() && !self.options.clusters.contains(name));
            }
            // Deleting all of a controller's output is reported as a separate hazard.
            if clusters.is_empty() || !committed.has_anything_in(&folder)? {
                continue;
            }
            // Only a compile of all clusters detects a removed cluster.
            let has_lost_one = clusters.iter().any(|name| !project.clusters.contains_key(name.as_str()));
            let chosen = if has_lost_one { Vec::new() } else { clusters.iter().cloned().collect() };
            let options = BuildOptions { clusters: chosen, is_tidying: false, ..self.options.clone() };
            let report = &mut Report::default();
            let compiler = Compiler::new(host, project, &options, target, baselines)?;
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

/// Returns the clusters whose output under `folder` includes one of these paths.
fn clusters_among(paths: &BTreeSet<String>, folder: &str) -> BTreeSet<String> {
    let start = format!("{folder}/");
    let names = paths.iter().filter_map(|path| Some(path.strip_prefix(&start)?.split_once('/')?.0));
    names.filter(|name| *name != SHARED).map(str::to_owned).collect()
}

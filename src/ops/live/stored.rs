//! Finds the inventory that describes what a cluster runs.

use std::path::Path;

use crate::base::diagnostic::{Diagnostic, Result};
use crate::change::store::Store;
use crate::compile::load::project::Project;
use crate::compile::world::World;
use crate::compile::world::snapshot::Snapshot;
use crate::host::git::repository::Git;
use crate::inventory::{Inventory, SHARED, inventory_path, target_folder};
use crate::language::Target;
use crate::ops::workspace::published_folder;

/// A cluster's inventory: from `revision` if that is given, else from the work tree or else the last commit.
pub fn stored_inventory(
    world: &dyn World,
    root: &Path,
    project: &Project,
    cluster: &str,
    target: Option<Target>,
    revision: Option<&str>,
) -> Result<Inventory> {
    let git = Git::discover(root)?;
    let stores = match revision {
        Some(revision) => {
            let git = Git::require(git.as_ref())?;
            vec![git.snapshot(Some(git.resolve(revision)?), published_folder(project, Some(git)))?]
        }
        None => [Ok(Snapshot::WorkTree)]
            .into_iter()
            .chain(git.iter().map(|git| git.last_commit()))
            .collect::<Result<_>>()?,
    };
    let stores: Vec<_> = stores.into_iter().map(|snapshot| Store { world, snapshot }).collect();
    let targets = target.map_or_else(|| [&[project.settings.target], &Target::ALL[..]].concat(), |target| vec![target]);
    let mut known = Vec::new();
    for (store, target) in stores.iter().flat_map(|store| targets.iter().map(move |target| (store, *target))) {
        let folder = target_folder(&project.settings.out, target);
        known.extend(store.names(&folder)?.into_iter().filter(|name| name != SHARED));
        let path = inventory_path(&folder, cluster);
        if let Some(text) = store.read(&path)? {
            return Inventory::parse(&path, &text);
        }
    }
    let error = Diagnostic {
        message: format!("there is no output for the cluster `{cluster}`"),
        ..Diagnostic::unknown("cluster", cluster, known)
    };
    error.hint("run `aicr compile`, or name a commit that has it with `--from`").into()
}

//! Finds the inventory that describes what a cluster runs.

use std::path::Path;

use crate::base::diagnostic::{Diagnostic, Result};
use crate::compile::load::project::Project;
use crate::host::store::Store;
use crate::inventory::{Inventory, SHARED, target_folder};
use crate::language::Target;
use crate::ops::publish::git::Git;
use crate::ops::session::published_prefix;

/// A cluster's inventory: from `revision` if that is given, else from the work tree or else the last commit.
pub fn stored_inventory(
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
            vec![git.store(Some(git.resolve(revision)?), published_prefix(project, Some(git)))?]
        }
        None => [Ok(Store::Disk(root.to_owned()))]
            .into_iter()
            .chain(git.iter().map(|git| git.store(git.head(), &git.prefix)))
            .collect::<Result<_>>()?,
    };
    let targets = target.map_or_else(|| [&[project.settings.target], &Target::ALL[..]].concat(), |target| vec![target]);
    let mut known = Vec::new();
    for (store, target) in stores.iter().flat_map(|store| targets.iter().map(move |target| (store, *target))) {
        let folder = target_folder(&project.settings.out, target);
        known.extend(store.names(&folder)?.into_iter().filter(|name| name != SHARED));
        if let Some(inventory) = store.inventory(&format!("{folder}/{cluster}"))? {
            return Ok(inventory);
        }
    }
    let error = Diagnostic {
        message: format!("there is no output for the cluster `{cluster}`"),
        ..Diagnostic::unknown("cluster", cluster, known)
    };
    error.hint("run `aicr compile`, or name a commit that has it with `--from`").into()
}

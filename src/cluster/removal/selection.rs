//! Selects the components to remove, from a cluster's inventory.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::compile::BuildOptions;
use crate::compile::load::project::Project;
use crate::host::git::repository::Git;
use crate::host::kubernetes::Collection;
use crate::host::workspace::Workspace;
use crate::host::world::Host;
use crate::kubernetes::status::{label, name_of};
use crate::language::{ComponentName, Target};
use crate::publish::baseline::BaselineFinder;
use crate::store::baseline::OutputLocation;
use crate::store::snapshot::Store;
use crate::store::{CLUSTER_LABEL, COMPONENT_LABEL, ComponentRecord, Inventory, SHARED, inventory_path, target_folder};

/// Selects all of a cluster's components, or one component.
pub struct RemovalOptions<'a> {
    pub cluster: &'a str,
    pub component: Option<&'a str>,
    /// Defaults to the controller that has output for the cluster.
    pub target: Option<Target>,
    /// The commit to read the inventory from. Defaults to the working tree, and then to the last commit.
    pub revision: Option<&'a str>,
}

/// The components to remove from a cluster.
#[derive(Clone)]
pub struct Removal {
    pub(super) inventory: Inventory,
    pub(super) components: BTreeMap<ComponentName, ComponentRecord>,
    pub(super) is_whole_cluster: bool,
}

impl Removal {
    /// Reads the inventory. Includes components that were removed from the recipe, since they may still run.
    pub fn find(workspace: &Workspace, options: &RemovalOptions, report: &mut Report) -> Result<Self> {
        let inventory = find_inventory(workspace, &workspace.load(report)?, options)?;
        let mut components = inventory.components.clone();
        components.extend(inventory.removed.clone());
        if let Some(chosen) = options.component {
            if !components.contains_key(chosen) {
                return Diagnostic::unknown("component", chosen, components.keys()).into();
            }
            components.retain(|name, _| name.as_str() == chosen);
        }
        Ok(Self { inventory, components, is_whole_cluster: options.component.is_none() })
    }

    /// Selects the components that an inventory lists as removed.
    pub(crate) fn pending_in(inventory: &Inventory) -> Self {
        Self { inventory: inventory.clone(), components: inventory.removed.clone(), is_whole_cluster: false }
    }

    pub fn cluster(&self) -> &str {
        self.inventory.cluster.as_str()
    }

    pub fn target(&self) -> Target {
        self.inventory.target
    }

    /// Whether the controller runs in a separate management cluster.
    pub fn is_remote(&self) -> bool {
        self.inventory.destination.is_remote()
    }

    /// Returns the components that are not being removed.
    pub(super) fn staying(&self) -> impl Iterator<Item = (&ComponentName, &ComponentRecord)> {
        self.inventory.components.iter().filter(|(name, _)| !self.components.contains_key(*name))
    }

    /// Lists the objects of a collection that belong to the removal.
    pub(super) fn objects_in(&self, collection: &Collection) -> Result<Vec<Value>> {
        let mut all = collection.list_labelled(&format!("{CLUSTER_LABEL}={}", self.cluster()))?;
        all.retain(|object| self.is_whole_cluster || self.components.contains_key(label(object, COMPONENT_LABEL)));
        Ok(all)
    }

    pub(super) fn delete_from(&self, collection: &Collection) -> Result<()> {
        for object in self.objects_in(collection)? {
            collection.delete(name_of(&object))?;
        }
        Ok(())
    }
}

fn find_inventory(workspace: &Workspace, project: &Project, options: &RemovalOptions) -> Result<Inventory> {
    let targets = match options.target {
        Some(target) => vec![target],
        None => [project.settings.target].into_iter().chain(Target::ALL).collect(),
    };
    let host = workspace.host(None);
    let mut known = Vec::new();
    for OutputLocation { snapshot, out, .. } in output_locations(workspace, &host, project, options.revision)? {
        let store = Store { world: &host, snapshot };
        for target in &targets {
            let folder = target_folder(&out, *target);
            let path = inventory_path(&folder, options.cluster);
            if let Some(text) = store.read(&path)? {
                return Inventory::parse(&path, &text);
            }
            known.extend(store.names(&folder)?.into_iter().filter(|name| name != SHARED));
        }
    }
    let mut error = Diagnostic::unknown("cluster", options.cluster, known);
    error.message = format!("there is no output for the cluster `{}`", options.cluster);
    error.hint("run `aicr compile`, or pass `--from REF` with a commit that has the output").into()
}

fn output_locations(
    workspace: &Workspace,
    host: &Host,
    project: &Project,
    revision: Option<&str>,
) -> Result<Vec<OutputLocation>> {
    let git = Git::discover(&workspace.root)?;
    if let Some(revision) = revision {
        let git = Git::require(git.as_ref())?;
        return Ok(Vec::from_iter(BaselineFinder::new(host, git, project).in_commit(Some(git.resolve(revision)?))?));
    }
    let mut locations = vec![OutputLocation::work_tree(&project.settings.out)];
    if let Some(git) = &git {
        locations.extend(BaselineFinder::new(host, git, project).as_of(git.head(), &BuildOptions::default())?);
    }
    Ok(locations)
}

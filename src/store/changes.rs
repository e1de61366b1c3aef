//! Finds the files to write or delete so that a snapshot matches the compiled output.

use std::collections::{BTreeMap, BTreeSet};

use super::snapshot::Store;
use super::{
    Files, HEADER, INVENTORY_FILE, Inventory, KUSTOMIZATION_FILE, LOCK_FILE, SHARED, TargetOutput, Text,
    folders_in_kustomization, inventory_path, shared_kustomization, single_file_folder,
};
use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::digest::Digest;
use crate::base::parallel::in_parallel;
use crate::base::paths::join_path;
use crate::language::ClusterName;

/// The changes to one folder that is replaced as a whole: a cluster's folder or a shared folder.
#[derive(Default)]
pub struct FolderChange {
    /// The path, relative to the project's root.
    pub folder: String,
    pub writes: Files,
    pub deletes: BTreeSet<String>,
    /// The generated files that were edited after aicr wrote them.
    pub hand_edits: Vec<String>,
    pub is_new: bool,
    /// The shared folders that the stored inventory refers to.
    shared_folders_used: Vec<String>,
}

impl FolderChange {
    /// Returns the name of the cluster that owns this folder.
    pub fn cluster(&self) -> ClusterName {
        ClusterName::new(self.folder.rsplit('/').next().unwrap_or_default())
    }

    /// Returns the paths to write, and then the paths to delete.
    fn paths(&self) -> impl Iterator<Item = &String> {
        self.writes.keys().chain(&self.deletes)
    }
}

/// All changes to the output. Storing them in field order keeps every cluster's output complete at all times.
pub struct FileChanges {
    pub lock: Option<Text>,
    pub new_shared: Vec<FolderChange>,
    pub clusters: Vec<FolderChange>,
    pub unused_shared: Vec<FolderChange>,
}

impl FileChanges {
    pub fn find(store: &Store, compiled: &TargetOutput, report: &mut Report) -> Result<Self> {
        let clusters = cluster_changes(store, compiled, report)?;
        let in_use = shared_folders(compiled, report)?;
        let unused = unused_shared_folders(store, compiled, &clusters, &in_use)?;

        let shared_folder = |name: &str| format!("{}/{SHARED}/{name}", compiled.folder);
        let new_shared = in_parallel(&Vec::from_iter(in_use), report, |(name, files), _| {
            let mut change = compare_folder(store, shared_folder(name), files)?;
            // A shared folder is named after its content, so any difference is a hand edit.
            if !change.is_new {
                change.hand_edits = change.paths().cloned().collect();
            }
            Ok(change)
        })?;
        let unused_shared = in_parallel(&Vec::from_iter(unused), report, |name, _| {
            compare_folder(store, shared_folder(name), &Files::new())
        })?;

        let lock = compiled.lock.text();
        let is_lock_current = store.read(LOCK_FILE)?.as_ref() == Some(&lock);
        Ok(Self {
            lock: if is_lock_current { None } else { Some(Text::verbatim(&lock)) },
            new_shared: without_empty(new_shared),
            clusters: without_empty(clusters),
            unused_shared: without_empty(unused_shared),
        })
    }

    pub fn folders(&self) -> impl Iterator<Item = &FolderChange> {
        self.new_shared.iter().chain(&self.clusters).chain(&self.unused_shared)
    }

    /// Returns each changed path, relative to the project's root, with its new content. `None` means a deletion.
    pub fn files(&self) -> impl Iterator<Item = (String, Option<&Text>)> {
        let lock = self.lock.iter().map(|text| (LOCK_FILE.to_owned(), Some(text)));
        let in_folders = self
            .folders()
            .flat_map(|change| change.paths().map(|path| (join_path(&change.folder, path), change.writes.get(path))));
        lock.chain(in_folders)
    }

    pub fn hand_edits(&self) -> Vec<String> {
        self.folders().flat_map(|change| change.hand_edits.iter().map(|path| join_path(&change.folder, path))).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.files().next().is_none()
    }
}

/// Returns the shared folders in use, by name: one for each stage, and one for each file of a stage.
fn shared_folders(compiled: &TargetOutput, report: &mut Report) -> Result<BTreeMap<String, Files>> {
    const STAGES_AT_ONCE: usize = 64;
    let stages: BTreeMap<_, _> = compiled.outputs.values().flat_map(|output| &output.shared).collect();
    let mut folders = BTreeMap::new();
    for some in Vec::from_iter(stages).chunks(STAGES_AT_ONCE) {
        let listed = in_parallel(some, report, |(name, stage), _| {
            let files = stage.shared_files();
            let kustomization = shared_kustomization(files.keys());
            Ok(((*name).clone(), kustomization, files))
        })?;
        for (stage, kustomization, files) in listed {
            folders.insert(stage, Files::from([(KUSTOMIZATION_FILE.into(), kustomization)]));
            for (folder, (name, text)) in files {
                folders.entry(folder).or_insert_with(|| single_file_folder(name, text));
            }
        }
    }
    Ok(folders)
}

fn without_empty(mut changes: Vec<FolderChange>) -> Vec<FolderChange> {
    changes.retain(|change| change.paths().next().is_some());
    changes
}

/// Returns the changes to the folder of each compiled cluster, and of each cluster that has left the project.
fn cluster_changes(store: &Store, compiled: &TargetOutput, report: &mut Report) -> Result<Vec<FolderChange>> {
    let nothing = Files::new();
    let mut wanted: Vec<(String, &Files)> =
        compiled.outputs.iter().map(|(name, output)| (name.to_string(), &output.files)).collect();
    if compiled.is_complete {
        for (name, inventory) in other_inventories(store, compiled)? {
            if inventory.starts_with(HEADER) {
                wanted.push((name, &nothing));
            }
        }
    }
    in_parallel(&wanted, report, |(name, files), _| compare_folder(store, join_path(&compiled.folder, name), files))
}

/// Returns the name and the `inventory.yaml` of each stored cluster that was not compiled.
fn other_inventories(store: &Store, compiled: &TargetOutput) -> Result<Vec<(String, String)>> {
    let mut found = Vec::new();
    for name in store.names(&compiled.folder)? {
        if name != SHARED
            && !compiled.outputs.contains_key(name.as_str())
            && let Some(text) = store.read(&inventory_path(&compiled.folder, &name))?
        {
            found.push((name, text));
        }
    }
    Ok(found)
}

/// Returns the shared folders to delete. A run for only some clusters deletes only folders that those clusters used,
/// and that no other cluster uses.
fn unused_shared_folders(
    store: &Store,
    compiled: &TargetOutput,
    clusters: &[FolderChange],
    in_use: &BTreeMap<String, Files>,
) -> Result<BTreeSet<String>> {
    let mut unused = if compiled.is_complete {
        store.names(&join_path(&compiled.folder, SHARED))?.into_iter().collect()
    } else {
        let stages = clusters.iter().flat_map(|change| change.shared_folders_used.iter().cloned());
        with_listed_folders(store, compiled, stages.collect())?
    };
    unused.retain(|name| !in_use.contains_key(name));
    if compiled.is_complete || unused.is_empty() {
        return Ok(unused);
    }
    // Scan the lines instead of parsing, so that a damaged inventory keeps its folders too.
    let mut stages = BTreeSet::new();
    for (_, inventory) in other_inventories(store, compiled)? {
        let named = inventory.lines().filter_map(|line| line.trim_start().strip_prefix("shared: "));
        stages.extend(named.map(|name| name.trim().trim_matches('"').to_owned()));
    }
    let used = with_listed_folders(store, compiled, stages)?;
    Ok(&unused - &used)
}

/// Returns the shared folders of these stages, and the folders that their `kustomization.yaml` files list.
fn with_listed_folders(store: &Store, compiled: &TargetOutput, stages: BTreeSet<String>) -> Result<BTreeSet<String>> {
    let mut all = stages.clone();
    for stage in stages {
        let kustomization =
            store.read(&format!("{}/{SHARED}/{stage}/{KUSTOMIZATION_FILE}", compiled.folder))?.unwrap_or_default();
        all.extend(folders_in_kustomization(&kustomization).map(str::to_owned));
    }
    Ok(all)
}

/// Compares a stored folder with `wanted`. Deletes only files that the inventory lists or that start with [`HEADER`].
fn compare_folder(store: &Store, folder: String, wanted: &Files) -> Result<FolderChange> {
    if store.world.is_known_to_match(&store.snapshot, &folder, wanted) {
        return Ok(FolderChange { folder, ..FolderChange::default() });
    }
    let stored = store.files(&folder)?;
    let mut change = FolderChange { folder, is_new: stored.is_empty(), ..FolderChange::default() };
    for (path, text) in wanted {
        if !stored.get(path).is_some_and(|old| text.is(old)) {
            change.writes.insert(path.clone(), text.clone());
        }
    }
    if change.writes.is_empty() && stored.len() == wanted.len() {
        return Ok(change);
    }
    if !stored.contains_key(INVENTORY_FILE) && wanted.contains_key(INVENTORY_FILE) {
        refuse_users_files(&stored, &change)?;
    }
    // An inventory with a merge conflict does not parse, and is replaced like any other file.
    let inventory = stored.get(INVENTORY_FILE).and_then(|text| Inventory::parse(INVENTORY_FILE, text).ok());
    for (path, text) in &stored {
        let is_generated =
            text.starts_with(HEADER) || inventory.as_ref().is_some_and(|each| each.files.contains_key(path));
        if is_generated && !wanted.contains_key(path) {
            change.deletes.insert(path.clone());
        }
    }
    if let Some(inventory) = inventory {
        let is_edited = |path: &&String| {
            let found = stored.get(*path).map(|text| Digest::of([text]).short().to_owned());
            *path != INVENTORY_FILE && found.as_ref() != inventory.files.get(*path)
        };
        change.hand_edits = change.paths().filter(is_edited).cloned().collect();
        change.shared_folders_used = inventory.stages.iter().filter_map(|stage| stage.shared.clone()).collect();
    }
    Ok(change)
}

/// Refuses to overwrite a user's file in the folder of a cluster that has no output yet.
fn refuse_users_files(stored: &BTreeMap<String, String>, change: &FolderChange) -> Result<()> {
    for (path, new) in &change.writes {
        if new.whole().starts_with(HEADER) && stored.get(path).is_some_and(|old| !old.starts_with(HEADER)) {
            let error = Diagnostic::error(format!("{}/{path} is in the way of a generated file", change.folder));
            return error.hint("move this file, or set `out` in aicr.yaml to another folder").into();
        }
    }
    Ok(())
}

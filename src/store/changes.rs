//! The files that must be written or deleted to bring a store in line with compiled output.

use std::collections::{BTreeMap, BTreeSet};

use super::snapshot::Store;
use super::{
    Files, HEADER, INVENTORY_FILE, Inventory, LISTING, LOCK_FILE, SHARED, TargetOutput, Text, alone,
    folders_in_listing, inventory_path,
};
use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::digest::Digest;
use crate::base::parallel::in_parallel;
use crate::base::paths::join_path;
use crate::language::ClusterName;

/// What has to happen to one folder that is replaced as a whole: a cluster's, or a shared one.
#[derive(Default)]
pub struct FolderChange {
    /// From the project's root.
    pub folder: String,
    pub writes: Files,
    pub deletes: BTreeSet<String>,
    /// Generated files that are no longer as they were written.
    pub hand_edits: Vec<String>,
    pub is_new: bool,
    /// The shared folders that it referred to until now.
    referred_to: Vec<String>,
}

impl FolderChange {
    /// The cluster whose folder it is.
    pub fn cluster(&self) -> ClusterName {
        ClusterName::new(self.folder.rsplit('/').next().unwrap_or_default())
    }

    /// Those that are written, then those that are deleted.
    fn paths(&self) -> impl Iterator<Item = &String> {
        self.writes.keys().chain(&self.deletes)
    }
}

/// In the order in which they must be stored for every cluster's output to be whole at all times.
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
            // Its name fixes its content, so any difference was made by hand.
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

    /// Each path from the project's root, with its new text unless it is deleted.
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

/// By their names, those of the stages and those of their files.
fn shared_folders(compiled: &TargetOutput, report: &mut Report) -> Result<BTreeMap<String, Files>> {
    const STAGES_AT_ONCE: usize = 64;
    let stages: BTreeMap<_, _> = compiled.outputs.values().flat_map(|output| &output.shared).collect();
    let mut folders = BTreeMap::new();
    for some in Vec::from_iter(stages).chunks(STAGES_AT_ONCE) {
        let listed = in_parallel(some, report, |(name, stage), _| {
            let files = stage.shared_files();
            let listing = Text::listing(files.keys().map(|folder| format!("../{folder}")));
            Ok(((*name).clone(), listing, files))
        })?;
        for (stage, listing, files) in listed {
            folders.insert(stage, Files::from([(LISTING.into(), listing)]));
            for (folder, (name, text)) in files {
                folders.entry(folder).or_insert_with(|| alone(name, text));
            }
        }
    }
    Ok(folders)
}

fn without_empty(mut changes: Vec<FolderChange>) -> Vec<FolderChange> {
    changes.retain(|change| change.paths().next().is_some());
    changes
}

/// The changes to each compiled cluster's folder, and to those of clusters that have left the project.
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

/// The name and the inventory's text of each stored cluster that was not compiled.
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

/// A run for some clusters may delete only the shared folders that those have let go of.
fn unused_shared_folders(
    store: &Store,
    compiled: &TargetOutput,
    clusters: &[FolderChange],
    in_use: &BTreeMap<String, Files>,
) -> Result<BTreeSet<String>> {
    let mut unused = if compiled.is_complete {
        store.names(&join_path(&compiled.folder, SHARED))?.into_iter().collect()
    } else {
        let stages = clusters.iter().flat_map(|change| change.referred_to.iter().cloned());
        with_listed_folders(store, compiled, stages.collect())?
    };
    unused.retain(|name| !in_use.contains_key(name));
    if compiled.is_complete || unused.is_empty() {
        return Ok(unused);
    }
    // By their text, so that a damaged inventory keeps its folders too.
    let mut stages = BTreeSet::new();
    for (_, inventory) in other_inventories(store, compiled)? {
        let named = inventory.lines().filter_map(|line| line.trim_start().strip_prefix("shared: "));
        stages.extend(named.map(|name| name.trim().trim_matches('"').to_owned()));
    }
    let used = with_listed_folders(store, compiled, stages)?;
    Ok(&unused - &used)
}

/// The shared folders of some stages, and those of their objects.
fn with_listed_folders(store: &Store, compiled: &TargetOutput, stages: BTreeSet<String>) -> Result<BTreeSet<String>> {
    let mut all = stages.clone();
    for stage in stages {
        let listing = store.read(&format!("{}/{SHARED}/{stage}/{LISTING}", compiled.folder))?.unwrap_or_default();
        all.extend(folders_in_listing(&listing).map(str::to_owned));
    }
    Ok(all)
}

/// A stored file is ours if the inventory lists it or it starts with our header. Any other is kept.
fn compare_folder(store: &Store, folder: String, wanted: &Files) -> Result<FolderChange> {
    if store.world.surely_has(&store.snapshot, &folder, wanted) {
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
    // An inventory in the middle of a merge conflict is about to be replaced like any other file.
    let inventory = stored.get(INVENTORY_FILE).and_then(|text| Inventory::parse(INVENTORY_FILE, text).ok());
    for (path, text) in &stored {
        let is_ours = text.starts_with(HEADER) || inventory.as_ref().is_some_and(|each| each.files.contains_key(path));
        if is_ours && !wanted.contains_key(path) {
            change.deletes.insert(path.clone());
        }
    }
    if let Some(inventory) = inventory {
        let is_edited = |path: &&String| {
            let found = stored.get(*path).map(|text| Digest::of([text]).short().to_owned());
            *path != INVENTORY_FILE && found.as_ref() != inventory.files.get(*path)
        };
        change.hand_edits = change.paths().filter(is_edited).cloned().collect();
        change.referred_to = inventory.stages.iter().filter_map(|stage| stage.shared.clone()).collect();
    }
    Ok(change)
}

/// Where a cluster has no output yet, a file that is in the way is someone else's.
fn refuse_users_files(stored: &BTreeMap<String, String>, change: &FolderChange) -> Result<()> {
    for (path, new) in &change.writes {
        if new.whole().starts_with(HEADER) && stored.get(path).is_some_and(|old| !old.starts_with(HEADER)) {
            let error = Diagnostic::error(format!("{}/{path} is in the way of a generated file", change.folder));
            return error.hint("move this file, or set `out` in aicr.yaml to another folder").into();
        }
    }
    Ok(())
}

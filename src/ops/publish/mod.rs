//! Phase 7: brings a store in line with compiled output, touching only what differs.

pub mod disk;
pub mod git;
pub mod message;
pub mod remote;

use std::collections::{BTreeMap, BTreeSet};

use crate::base::diagnostic::{Report, Result};
use crate::base::digest::Digest;
use crate::base::parallel::in_parallel;
use crate::change::fleet::Compiled;
use crate::host::store::Store;
use crate::inventory::{Files, HEADER, INVENTORY_FILE, Inventory, LOCK_FILE, Lock, SHARED, Text};

/// What has to happen to one folder that is replaced as a whole: a cluster's, or a shared one.
#[derive(Default)]
pub struct FolderChange {
    /// From the project's root.
    pub folder: String,
    pub writes: Files,
    pub deletes: Vec<String>,
    /// Generated files that are no longer as they were written.
    pub hand_edits: Vec<String>,
    pub is_new: bool,
    /// The shared folders that it referred to until now.
    referred_to: Vec<String>,
}

/// In the order in which they must be stored for every cluster's output to be whole at all times.
#[derive(Default)]
pub struct Changes {
    pub lock: Option<Text>,
    pub new_shared: Vec<FolderChange>,
    pub clusters: Vec<FolderChange>,
    pub unused_shared: Vec<FolderChange>,
}

impl FolderChange {
    fn is_empty(&self) -> bool {
        self.writes.is_empty() && self.deletes.is_empty()
    }
}

impl Changes {
    pub fn folders(&self) -> impl Iterator<Item = &FolderChange> {
        self.new_shared.iter().chain(&self.clusters).chain(&self.unused_shared)
    }

    /// Each path from the project's root, with its new text unless it is deleted.
    pub fn files(&self) -> impl Iterator<Item = (String, Option<&Text>)> {
        let in_folders = self.folders().flat_map(|change| {
            let writes = change.writes.iter().map(|(path, text)| (path, Some(text)));
            writes
                .chain(change.deletes.iter().map(|path| (path, None)))
                .map(|(path, text)| (format!("{}/{path}", change.folder), text))
        });
        self.lock.iter().map(|text| (LOCK_FILE.to_owned(), Some(text))).chain(in_folders)
    }

    pub fn hand_edits(&self) -> impl Iterator<Item = String> {
        self.folders().flat_map(|change| change.hand_edits.iter().map(|path| format!("{}/{path}", change.folder)))
    }

    pub fn is_empty(&self) -> bool {
        self.files().next().is_none()
    }
}

pub fn changes(store: &Store, compiled: &Compiled, lock: &Lock, report: &mut Report) -> Result<Changes> {
    let root = &compiled.folder;
    let nothing = Files::new();
    let mut wanted: Vec<(String, &Files)> =
        compiled.outputs.iter().map(|(name, output)| (name.to_string(), &output.files)).collect();
    let others: Vec<_> = store
        .names(root)?
        .into_iter()
        .filter(|name| name != SHARED && !compiled.outputs.contains_key(name.as_str()))
        .collect();
    let mut other_inventories = Vec::new();
    for name in others.iter().filter(|_| compiled.is_complete) {
        wanted.extend(
            store
                .read(&format!("{root}/{name}/{INVENTORY_FILE}"))?
                .filter(|text| text.starts_with(HEADER))
                .map(|_| (name.clone(), &nothing)),
        );
    }
    let clusters = in_parallel(&wanted, report, |(name, files), _| compare(store, format!("{root}/{name}"), files))?;

    let shared: BTreeMap<_, _> = compiled.outputs.values().flat_map(|output| &output.shared).collect();
    let mut unused: BTreeSet<_> = match compiled.is_complete {
        true => store.names(&format!("{root}/{SHARED}"))?.into_iter().collect(),
        false => clusters.iter().flat_map(|change| change.referred_to.iter().cloned()).collect(),
    };
    unused.retain(|name| !shared.contains_key(name));
    for name in others.iter().filter(|_| !compiled.is_complete && !unused.is_empty()) {
        other_inventories.extend(store.read(&format!("{root}/{name}/{INVENTORY_FILE}"))?);
    }
    unused.retain(|name| !other_inventories.iter().any(|text| text.contains(name.as_str())));
    let shared_folder = |name: &str| format!("{root}/{SHARED}/{name}");
    let new_shared = in_parallel(&Vec::from_iter(shared), report, |(name, folder), _| {
        // Its name fixes its content, so any difference was made by hand.
        let mut change = compare(store, shared_folder(name), &folder.files)?;
        change.hand_edits = change.writes.keys().chain(&change.deletes).filter(|_| !change.is_new).cloned().collect();
        Ok(change)
    })?;
    let unused_shared =
        in_parallel(&Vec::from_iter(unused), report, |name, _| compare(store, shared_folder(name), &nothing))?;

    let lock = lock.text();
    let lock = (store.read(LOCK_FILE)?.as_ref() != Some(&lock)).then(|| Text::verbatim(&lock));
    let [new_shared, clusters, unused_shared] =
        [new_shared, clusters, unused_shared].map(|all| all.into_iter().filter(|change| !change.is_empty()).collect());
    Ok(Changes { lock, new_shared, clusters, unused_shared })
}

/// A stored file is ours if the inventory lists it or it starts with our header. Any other is kept.
fn compare(store: &Store, folder: String, wanted: &Files) -> Result<FolderChange> {
    let stored: BTreeMap<_, _> = store.files(&folder)?.into_iter().collect();
    let mut change = FolderChange { is_new: stored.is_empty(), ..FolderChange::default() };
    let differing = wanted.iter().filter(|(path, text)| !stored.get(*path).is_some_and(|old| text.is(old)));
    change.writes = differing.map(|(path, text)| (path.clone(), text.clone())).collect();
    if change.writes.is_empty() && stored.len() == wanted.len() {
        return Ok(change);
    }
    // An inventory in the middle of a merge conflict is about to be replaced like any other file.
    let inventory = stored.get(INVENTORY_FILE).and_then(|text| Inventory::parse(INVENTORY_FILE, text).ok());
    let recorded = |path: &str| inventory.as_ref()?.files.get(path);
    let left_over = stored
        .iter()
        .filter(|(path, text)| !wanted.contains_key(*path) && (recorded(path).is_some() || text.starts_with(HEADER)));
    change.deletes = left_over.map(|(path, _)| path.clone()).collect();
    let is_edited = |path: &&String| {
        let found = stored.get(*path).map(|text| Digest::of([text]).short().to_owned());
        inventory.is_some() && *path != INVENTORY_FILE && found.as_ref() != recorded(path)
    };
    change.hand_edits = change.writes.keys().chain(&change.deletes).filter(is_edited).cloned().collect();
    change.referred_to = inventory.iter().flat_map(Inventory::shared_folders).cloned().collect();
    Ok(FolderChange { folder, ..change })
}

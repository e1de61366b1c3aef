//! Finds the committed files that no longer match their inventory, because someone has edited them by hand.
//! Clusters run the files and not the inventory, so a review must start from the files.

use std::collections::BTreeMap;

use super::world::World;
use crate::base::diagnostic::Result;
use crate::base::digest::Digest;
use crate::base::memo::Memo;
use crate::store::baseline::{OutputFolder, Stored};
use crate::store::snapshot::Snapshot;
use crate::store::{Files, Folder, Inventory, KUSTOMIZATION_FILE, Output, SHARED, Text, folders_in_kustomization};

/// The present digest of each edited file or shared folder, by its path from the cluster's folder.
#[derive(Default)]
pub struct HandEdits(BTreeMap<String, String>);

impl HandEdits {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Changes the digests of the edited files and stages, so that the inventory describes what is stored.
    pub fn apply_to(&self, inventory: &mut Inventory) {
        for (path, digest) in &self.0 {
            for stage in &mut inventory.stages {
                let is_own = stage.folder.as_ref().is_some_and(|folder| path.starts_with(&format!("{folder}/")));
                if is_own || stage.shared.as_ref().is_some_and(|name| *path == shared_path(name)) {
                    stage.digest = Digest::of([&stage.digest, path, digest]).short().to_owned();
                }
            }
            inventory.files.insert(path.clone(), digest.clone());
        }
    }

    /// Returns the edited paths, except files that the new output has with exactly that edit.
    pub fn undone_by(&self, output: &Output) -> Vec<String> {
        let is_kept = |path: &String, digest: &String| output.files.get(path).map_or("", Text::digest) == digest;
        self.0.iter().filter(|(path, digest)| !is_kept(path, digest)).map(|(path, _)| path.clone()).collect()
    }
}

fn shared_path(name: &str) -> String {
    format!("../{SHARED}/{name}")
}

pub struct HandEditFinder<'a> {
    world: &'a dyn World,
    /// The digest of each shared folder that is edited, by snapshot and path.
    shared: Memo<(Snapshot, String), Result<Option<String>>>,
}

impl<'a> HandEditFinder<'a> {
    pub fn new(world: &'a dyn World) -> Self {
        Self { world, shared: Memo::default() }
    }

    /// `shared_stages` are the shared folders that the cluster uses. Output that was never committed has no edits.
    pub fn find<'s>(&self, stored: &Stored, shared_stages: impl Iterator<Item = &'s String>) -> Result<HandEdits> {
        let OutputFolder { store, folder, .. } = stored.place;
        let mut edits = BTreeMap::new();
        if store.snapshot == Snapshot::WorkTree {
            return Ok(HandEdits(edits));
        }
        let mut result = Ok(());
        self.world.run_check(&Digest::of(["own files ", &store.folder_id(stored.folder())?]), &mut || {
            result = edited_files(stored).map(|found| edits = found);
            result.is_ok() && edits.is_empty()
        });
        result?;
        for name in shared_stages {
            let key = (store.snapshot.clone(), format!("{folder}/{name}"));
            let digest = self.shared.get(key, || self.edited_stage(stored.place, name))?;
            edits.extend(digest.map(|digest| (shared_path(name), digest)));
        }
        Ok(HandEdits(edits))
    }

    /// Returns a digest of a shared stage's files, if the stage's name was made from other files.
    fn edited_stage(&self, place: &OutputFolder, name: &str) -> Result<Option<String>> {
        let path = |folder: &str| format!("{}/{SHARED}/{folder}", place.folder);
        let kustomization = place.store.read(&format!("{}/{KUSTOMIZATION_FILE}", path(name)))?.unwrap_or_default();
        let listed = Vec::from_iter(folders_in_kustomization(&kustomization));
        let mut ids = vec![name.to_owned()];
        for folder in listed.iter().chain([&name]) {
            ids.push(place.store.folder_id(&path(folder))?);
        }
        let (id, mut is_intact) = (Digest::of(ids), Ok(true));
        self.world.run_check(&id, &mut || {
            let folders: Result<Vec<_>> = listed.iter().map(|folder| place.store.files(&path(folder))).collect();
            is_intact = folders.map(|folders| is_as_generated(name, &kustomization, &folders));
            matches!(is_intact, Ok(true))
        });
        Ok(if is_intact? { None } else { Some(id.short().to_owned()) })
    }
}

fn edited_files(stored: &Stored) -> Result<BTreeMap<String, String>> {
    let found = stored.place.store.digests(stored.folder())?;
    let mut edits = BTreeMap::new();
    for (path, expected) in stored.inventory()?.files {
        let digest = found.get(&path).map_or("", Digest::short);
        if digest != expected {
            edits.insert(path, digest.to_owned());
        }
    }
    Ok(edits)
}

/// Generates a shared stage again from its objects' files, and compares the result with what is stored.
fn is_as_generated(name: &str, kustomization: &str, folders: &[BTreeMap<String, String>]) -> bool {
    let objects = folders.iter().flatten().filter(|(file, _)| *file != KUSTOMIZATION_FILE);
    let stage = Folder::new(objects.map(|(file, text)| (file.clone(), Text::stored(text))).collect());
    let (expected_kustomization, expected) = stage.shared_layout();
    let has_files = |(expected, stored): (&Files, &BTreeMap<String, String>)| {
        expected.iter().all(|(file, text)| stored.get(file).is_some_and(|found| text.is(found)))
    };
    name.ends_with(stage.digest.short())
        && expected_kustomization.is(kustomization)
        && expected.values().zip(folders).all(has_files)
}

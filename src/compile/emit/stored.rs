//! Reads one stage's objects from stored output, without kustomization.yaml or the objects that aicr adds.

use std::collections::BTreeMap;

use super::manifest::ObjectPolicy;
use crate::base::diagnostic::Result;
use crate::base::json::{items, text};
use crate::base::yaml;
use crate::kubernetes::{Object, Origin};
use crate::language::Target;
use crate::store::baseline::OutputFolder;
use crate::store::{
    HEADER, Inventory, KUSTOMIZATION_FILE, SHARED, StageRecord, Text, encrypted, file_name, folders_in_kustomization,
    is_object_file,
};

/// The YAML of one stored object. It is parsed only on demand, because most of it is CRDs that have not changed.
pub struct StoredObject {
    pub text: String,
    pub is_encrypted: bool,
    target: Target,
}

impl StoredObject {
    /// Returns `None` for a file that was damaged by hand.
    pub fn parse(&self) -> Option<(Object, ObjectPolicy)> {
        let object = Object::new(yaml::read_value("output", &self.text).ok()?, Origin::Compiler).ok()?;
        let policy = ObjectPolicy::from_annotations(self.target, &object);
        Some((object, policy))
    }
}

/// Returns `None` for a stage without manifests.
pub fn stage_folder(place: &OutputFolder, inventory: &Inventory, stage: &StageRecord) -> Option<String> {
    let own = stage.folder.as_ref().map(|own| format!("{}/{}/{own}", place.folder, inventory.cluster));
    own.or(stage.shared.as_ref().map(|shared| format!("{}/{SHARED}/{shared}", place.folder)))
}

/// Returns the objects by their [`file_name`]. A file that is encrypted, or was added by hand, counts as one file for
/// each of its objects.
pub fn stored_objects(
    place: &OutputFolder,
    inventory: &Inventory,
    stage: &StageRecord,
) -> Result<BTreeMap<String, StoredObject>> {
    let mut objects = BTreeMap::new();
    let Some(folder) = stage_folder(place, inventory, stage) else { return Ok(objects) };
    let mut files = place.store.files(&folder)?;
    let kustomization = files.remove(KUSTOMIZATION_FILE).unwrap_or_default();
    // Someone may have taken a file out of the kustomization.yaml, and so off the cluster.
    let resources = yaml::read_value(KUSTOMIZATION_FILE, &kustomization).unwrap_or_default()["resources"].take();
    let is_listed = |path: &str| {
        items(&resources).iter().any(|each| Some(text(each).trim_start_matches("./")) == path.split('/').next())
    };
    // Without a kustomization.yaml, the controller reads the whole folder.
    files.retain(|path, _| kustomization.is_empty() || is_listed(path));
    for listed in folders_in_kustomization(&kustomization) {
        files.extend(place.store.files(&format!("{}/{SHARED}/{listed}", place.folder))?);
    }
    let target = inventory.target;
    for (name, text) in files {
        let is_generated = text.starts_with(HEADER);
        if name.ends_with(KUSTOMIZATION_FILE) || (is_generated && !is_object_file(&name)) {
            continue;
        }
        let in_encrypted = encrypted::documents_in(&text);
        let is_encrypted = in_encrypted.is_some();
        if is_generated && !is_encrypted && !text.contains("\n---") {
            objects.insert(name, StoredObject { text, is_encrypted, target });
            continue;
        }
        let documents = in_encrypted.unwrap_or_else(|| yaml::documents_in(&text));
        for object in documents.into_iter().flat_map(|document| Object::new(document, Origin::Compiler)) {
            let text = Text::object(&object).whole();
            objects.insert(file_name(&object.id), StoredObject { text, is_encrypted, target });
        }
    }
    Ok(objects)
}

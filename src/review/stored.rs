//! Reads one stage's objects from stored output, without kustomization.yaml or the objects that aicr adds.

use std::collections::BTreeMap;

use crate::base::diagnostic::Result;
use crate::base::yaml;
use crate::compile::emit::manifest::ObjectPolicy;
use crate::kubernetes::{Object, Origin};
use crate::language::Target;
use crate::store::baseline::OutputFolder;
use crate::store::{
    Inventory, KUSTOMIZATION_FILE, SHARED, StageRecord, Text, encrypted, file_name, folders_in_kustomization,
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

/// Returns the objects by their [`file_name`]. An encrypted file counts as one file for each of its objects.
pub fn stored_objects(
    place: &OutputFolder,
    inventory: &Inventory,
    stage: &StageRecord,
) -> Result<BTreeMap<String, StoredObject>> {
    let mut objects = BTreeMap::new();
    let folder = match (&stage.folder, &stage.shared) {
        (Some(own), _) => format!("{}/{}/{own}", place.folder, inventory.cluster),
        (None, Some(shared)) => format!("{}/{SHARED}/{shared}", place.folder),
        (None, None) => return Ok(objects),
    };
    let mut files = place.store.files(&folder)?;
    let kustomization = files.remove(KUSTOMIZATION_FILE).unwrap_or_default();
    for listed in folders_in_kustomization(&kustomization) {
        files.extend(place.store.files(&format!("{}/{SHARED}/{listed}", place.folder))?);
    }
    let target = inventory.target;
    for (name, text) in files.into_iter().filter(|(name, _)| is_object_file(name)) {
        let Some(documents) = encrypted::documents_in(&text) else {
            objects.insert(name, StoredObject { text, is_encrypted: false, target });
            continue;
        };
        for object in documents.into_iter().flat_map(|document| Object::new(document, Origin::Compiler)) {
            let text = Text::object(&object).whole();
            objects.insert(file_name(&object.id), StoredObject { text, is_encrypted: true, target });
        }
    }
    Ok(objects)
}

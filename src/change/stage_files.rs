//! The objects of one stage, read back from stored or new output. Gates, markers and listings are left out.

use std::collections::BTreeMap;

use super::baseline::Place;
use crate::base::diagnostic::Result;
use crate::base::yaml;
use crate::inventory::{
    LISTING, Output, SHARED, StageRecord, Text, encrypted, file_name, folders_in_listing, kind_in_file,
};
use crate::kubernetes::{Object, Origin};
use crate::language::ClusterName;

pub struct ObjectText {
    pub text: String,
    pub is_encrypted: bool,
}

/// By file name, which depends only on the object's identity.
pub type StageFiles = BTreeMap<String, ObjectText>;

/// `None` for a file that was damaged by hand.
pub fn parse_object(text: &str) -> Option<Object> {
    Object::new(yaml::read_value("output", text).ok()?, Origin::Compiler).ok()
}

pub fn stored(place: &Place, cluster: &ClusterName, stage: &StageRecord) -> Result<StageFiles> {
    let mut files = StageFiles::new();
    let folder = match (&stage.folder, &stage.shared) {
        (Some(own), _) => format!("{}/{cluster}/{own}", place.folder),
        (None, Some(shared)) => format!("{}/{SHARED}/{shared}", place.folder),
        (None, None) => return Ok(files),
    };
    let mut stored = place.store.files(&folder)?;
    let listing = stored.remove(LISTING).unwrap_or_default();
    for listed in folders_in_listing(&listing) {
        stored.extend(place.store.files(&format!("{}/{SHARED}/{listed}", place.folder))?);
    }
    for (name, text) in stored {
        if kind_in_file(&name).is_some() {
            add(&mut files, name, text);
        }
    }
    Ok(files)
}

pub fn compiled(output: &Output, stage: &StageRecord) -> StageFiles {
    let mut files = StageFiles::new();
    let (all, prefix) = match (&stage.folder, &stage.shared) {
        (Some(own), _) => (&output.files, format!("{own}/")),
        (None, Some(shared)) => (&output.shared[shared].files, String::new()),
        (None, None) => return files,
    };
    for (path, text) in all {
        if let Some(name) = path.strip_prefix(&prefix)
            && kind_in_file(name).is_some()
        {
            add(&mut files, name.to_owned(), text.whole());
        }
    }
    files
}

/// An encrypted file counts as one file for each of its objects.
fn add(files: &mut StageFiles, name: String, text: String) {
    let Some(documents) = encrypted::documents_in(&text) else {
        files.insert(name, ObjectText { text, is_encrypted: false });
        return;
    };
    for object in documents.into_iter().filter_map(|document| Object::new(document, Origin::Compiler).ok()) {
        let text = Text::object(&object).whole();
        files.insert(file_name(&object.id), ObjectText { text, is_encrypted: true });
    }
}

//! Finds edits by hand whose effect cannot be read from the objects' files.

use crate::base::diagnostic::Result;
use crate::base::json::entries;
use crate::base::yaml;
use crate::review::hazard::{Hazard, HazardKind};
use crate::store::baseline::OutputFolder;
use crate::store::{Inventory, KUSTOMIZATION_FILE, SHARED};

/// Returns a hazard for each edited `kustomization.yaml` that does more than list files, such as to patch them.
pub fn undone_kustomizations(place: &OutputFolder, before: &Inventory, undone: &[String]) -> Result<Vec<Hazard>> {
    let mut hazards = Vec::new();
    for path in undone {
        let file = match path.strip_prefix(&format!("../{SHARED}/")) {
            Some(stage) => format!("{}/{SHARED}/{stage}/{KUSTOMIZATION_FILE}", place.folder),
            None if path.ends_with(KUSTOMIZATION_FILE) => format!("{}/{}/{path}", place.folder, before.cluster),
            None => continue,
        };
        let document = yaml::read_value(&file, &place.store.read(&file)?.unwrap_or_default()).unwrap_or_default();
        let keys = entries(&document).map(|(key, _)| key.as_str());
        let added = Vec::from_iter(keys.filter(|key| !["apiVersion", "kind", "resources"].contains(key)));
        if !added.is_empty() {
            let summary = format!("an edit by hand to {file} is undone, and its effect on the objects is unknown");
            let hazard = Hazard::new(HazardKind::HandEdit, before.cluster.as_str(), &document, summary)
                .details(added.iter().map(|key| format!("the file has `{key}`")))
                .step(
                    "make the same change in the recipes, or make sure that it can be undone; then accept this hazard",
                );
            hazards.push(hazard);
        }
    }
    Ok(hazards)
}

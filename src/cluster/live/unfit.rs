//! Holds the resources that a cluster has against the new versions of their CRDs.

use std::collections::BTreeSet;

use serde_json::Value;

use super::dry_run::Trial;
use crate::base::diagnostic::Result;
use crate::base::json::{items, text};
use crate::host::kubernetes::ApiClient;
use crate::kubernetes::{ObjectId, schema};
use crate::review::live::UnfitResource;

/// The output's own resources are left out: they change with their CRD, and have been checked against it.
pub fn resources(cluster: &ApiClient, trial: &Trial) -> Result<Vec<UnfitResource>> {
    let own: BTreeSet<_> = trial.objects.iter().map(|(wanted, _)| &wanted.object.id).collect();
    let mut unfit = Vec::new();
    for (wanted, live) in &trial.objects {
        let (Some(crd), Some(live)) = (&wanted.object.body.crd, live) else { continue };
        let Some((old, new)) = stored_version(live, wanted.object.field("spec")) else { continue };
        if old["schema"] == new["schema"] {
            continue;
        }
        for resource in cluster.collection(&crd.kind.api_version(text(&old["name"])), crd.kind.kind(), None)?.list()? {
            let id = ObjectId::of(&resource);
            if own.contains(&id) {
                continue;
            }
            let new_problems = &problems(new, &resource) - &problems(old, &resource);
            if !new_problems.is_empty() {
                let problems = new_problems.iter().map(|problem| trial.mask.words(problem)).collect();
                unfit.push(UnfitResource { resource: id.to_string(), problems });
            }
        }
    }
    Ok(unfit)
}

/// A version that is served now and that the new spec has too, on both sides. The stored one needs no conversion.
fn stored_version<'a>(live: &'a Value, new_spec: &'a Value) -> Option<(&'a Value, &'a Value)> {
    let served = items(&live["spec"]["versions"]).iter().filter(|version| version["served"] == true);
    let pairs = served
        .filter_map(|old| Some((old, items(&new_spec["versions"]).iter().find(|new| new["name"] == old["name"])?)));
    pairs.max_by_key(|(old, _)| old["storage"] == true)
}

fn problems(version: &Value, resource: &Value) -> BTreeSet<String> {
    let violations = schema::validate(version, resource.clone());
    violations.iter().map(|each| format!("{} {}", each.path.join("."), each.problem)).collect()
}

//! Validates a cluster's live custom resources against the new versions of their CRDs.

use std::collections::BTreeSet;

use serde_json::Value;

use super::dry_run::DryRunner;
use crate::base::diagnostic::Result;
use crate::base::json::{items, text};
use crate::host::kubernetes::ApiClient;
use crate::kubernetes::{ObjectId, schema};
use crate::review::live::InvalidResource;

/// Returns the resources that the new CRDs would reject. Skips those in the output, which `compile` has checked.
pub fn resources(cluster: &ApiClient, runner: &DryRunner) -> Result<Vec<InvalidResource>> {
    let own: BTreeSet<_> = runner.objects.iter().map(|(desired, _)| &desired.object.id).collect();
    let mut unfit = Vec::new();
    for (desired, live) in &runner.objects {
        let (Some(crd), Some(live)) = (&desired.object.body.crd, live) else { continue };
        let Some((old, new)) = stored_version(live, desired.object.field("spec")) else { continue };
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
                let problems = new_problems.iter().map(|problem| runner.mask.words(problem)).collect();
                unfit.push(InvalidResource { resource: id.to_string(), problems });
            }
        }
    }
    Ok(unfit)
}

/// Returns the live and new definitions of a served CRD version. Prefers the storage version, to avoid conversion.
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

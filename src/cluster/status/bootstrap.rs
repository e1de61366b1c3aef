//! Checks that the objects in bootstrap/, which users apply by hand, exist and match the committed files.

use serde_json::Value;

use super::blocker::{Blocker, State};
use super::committed::Committed;
use super::management::ManagementCluster;
use crate::base::diagnostic::Result;
use crate::base::json::{is_truthy, text};
use crate::base::words::join;
use crate::base::{fields, yaml};
use crate::kubernetes::ObjectId;
use crate::language::Target;
use crate::store::KUSTOMIZATION_FILE;

/// These fields affect only timing, and Flux may reformat their durations, so they are not compared.
const TIMING_FIELDS: [&str; 3] = ["interval", "retryInterval", "timeout"];

pub fn blockers(management: &ManagementCluster, output: &Committed) -> Result<Vec<Blocker>> {
    let folder = output.folder("bootstrap");
    let flag = if output.inventory.target == Target::Flux { "-k" } else { "-f" };
    let hint = format!("{} apply {flag} {}", management.api.kubectl(), shlex::try_quote(&folder).unwrap_or_default());
    let mut found = Vec::new();
    for (name, file) in output.place.store.files(&folder)? {
        if name == KUSTOMIZATION_FILE || name.contains('/') {
            continue;
        }
        let wanted = yaml::read_value(&name, &file)?;
        let id = ObjectId::of(&wanted);
        let Some(live) = management.find(&output.inventory, (text(&wanted["apiVersion"]), id.kind.kind()), &id.name)?
        else {
            found.push(
                Blocker::new(State::NoBootstrap, id, "it does not exist in the controller's cluster").hint(&hint),
            );
            continue;
        };
        let stale = stale_fields(&wanted["spec"], &live["spec"]);
        if !stale.is_empty() {
            let reason = format!("it differs from the committed manifest in {}", join(stale));
            found.push(Blocker::new(State::StaleBootstrap, id, reason).hint(&hint));
        }
    }
    Ok(found)
}

/// Returns the fields that differ, allowing for the API server adding defaults and dropping empty fields.
fn stale_fields(wanted: &Value, live: &Value) -> Vec<String> {
    let mut stale = Vec::new();
    for difference in fields::compare(wanted, live) {
        let is_paused =
            difference.path.is_under("syncPolicy.automated.enabled") && difference.after == Some(false.into());
        let is_dropped_default = difference.after.is_none() && !difference.before.as_ref().is_some_and(is_truthy);
        let redirects = ["ref", "source", "sources", "suspend"].iter().any(|field| difference.path.is_under(field));
        let is_changed = match difference.before {
            Some(_) => !is_dropped_default,
            None => redirects && difference.after.as_ref().is_some_and(is_truthy),
        };
        if is_paused || (is_changed && !TIMING_FIELDS.contains(&difference.path.last_name())) {
            stale.push(format!("spec.{}", difference.path));
        }
    }
    stale
}

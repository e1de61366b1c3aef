//! Finds the credentials that `allowSecrets` lets into Git, so that reports can hide them.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::base::json::entries;
use crate::compile::emit::manifest::ObjectPolicy;
use crate::kubernetes::ObjectId;
use crate::language::{AllowedFields, ValuePath, allows_secret_value};
use crate::secrets::all_strings_in;
use crate::store::{Inventory, StageRecord};

/// Returns the `allowSecrets` patterns of a stage's component.
pub fn patterns_for<'a>(inventory: &'a Inventory, stage: &StageRecord) -> &'a [String] {
    let record = stage.component.as_ref().and_then(|name| inventory.component(name));
    record.map_or(&[], |record| &record.allow_secrets)
}

pub fn allowed_fields(
    inventory: &Inventory,
    stage: &StageRecord,
    id: &ObjectId,
    policy: &ObjectPolicy,
) -> AllowedFields {
    // `allowSecrets` uses the name that a Job has in its chart, without the hash.
    let name = policy.job_name.as_ref().unwrap_or(&id.name).clone();
    AllowedFields::of(patterns_for(inventory, stage), &ObjectId { name, ..id.clone() })
}

/// Returns the strings in linked charts' allowed values. A component's manifests may copy them into objects.
pub fn allowed_values(inventory: &Inventory) -> BTreeSet<String> {
    let mut strings = BTreeSet::new();
    for stage in &inventory.stages {
        let patterns = patterns_for(inventory, stage);
        if !patterns.is_empty()
            && let Some(values) = &stage.values
        {
            add_allowed(values, &[], patterns, &mut strings);
        }
    }
    strings
}

fn add_allowed(mapping: &Value, parents: &[&str], patterns: &[String], strings: &mut BTreeSet<String>) {
    for (key, value) in entries(mapping) {
        let keys = [parents, &[key]].concat();
        if allows_secret_value(patterns, &ValuePath::from_keys(&keys)) {
            strings.extend(all_strings_in(value));
        } else {
            add_allowed(value, &keys, patterns, strings);
        }
    }
}

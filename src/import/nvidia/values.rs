//! Computes a component's Helm values the way NVIDIA AICR does when run without flags.

use serde_json::{Value, json};

use super::upstream::{DataFolder, field, is_current, read_document};
use crate::base::diagnostic::{Report, Result};
use crate::base::yaml::{Content, Node};

/// Merges the values files and `overrides`, and sets the default tolerations.
/// Since NVIDIA AICR 1.0, the default toleration is appended to those in `overrides` instead of replacing them.
pub fn merged(data: &DataFolder, name: &str, reference: &Node, report: &mut Report) -> Result<Value> {
    let mut values = Node::empty(&reference.span);
    if field(reference, "valuesFile").is_some()
        && let Some(file) = reference.get("valuesFile")
    {
        let own_file = data.file(file)?;
        let base_file = data.path.join("components").join(name).join("values.yaml");
        if base_file.is_file() {
            values.merge(&read_document(&base_file, report)?);
        }
        values.merge(&read_document(&own_file, report)?);
    }
    if let Some(overrides) = reference.get("overrides")
        && overrides.entries().next().is_some()
    {
        values.merge(overrides);
    }
    let (registered, is_current) = (data.registry_entry(name), is_current(&data.recipe));
    // By default NVIDIA AICR tolerates every taint in both node pools, whatever the values files say.
    for pool in ["system", "accelerated"].iter().filter_map(|pool| registered?.find(&["nodeScheduling", pool])) {
        for path in pool.items_of("tolerationPaths").iter().filter_map(Node::as_str) {
            let keys: Vec<_> = path.split('.').collect();
            let own = if is_current { reference.get("overrides").and_then(|all| all.find(&keys)) } else { None };
            let own = own.iter().flat_map(|list| list.items()).map(Node::to_value);
            values.set(&keys, Node::new(own.chain([json!({"operator": "Exists"})]).collect(), &pool.span));
        }
    }
    Ok(as_yaml_1_2(&values))
}

/// NVIDIA AICR reads only `true` and `false` as booleans, so `on` stays a string.
fn as_yaml_1_2(node: &Node) -> Value {
    match &node.content {
        Content::Scalar { value: Value::Bool(flag), spelling: Some(text) }
            if !text.eq_ignore_ascii_case(&flag.to_string()) =>
        {
            text.as_str().into()
        }
        Content::Scalar { value, .. } => value.clone(),
        Content::List(items) => items.iter().map(as_yaml_1_2).collect(),
        Content::Map(entries) => entries.iter().map(|(key, value)| (key.clone(), as_yaml_1_2(value))).collect(),
    }
}

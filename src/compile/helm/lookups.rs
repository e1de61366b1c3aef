//! Makes `lookup` find a stub object in a test render, to show what a chart would render on a live cluster.

use std::collections::BTreeSet;

use serde_json::{Map, json};

use super::chart::ChartFiles;
use super::template_text::{WORD, actions, is_template, lookups, quoted_in, templates};

/// Returns the definition of the stub, which has every word of the chart's actions as a key.
pub fn stub_definition(files: &ChartFiles, actions_in_strings: &BTreeSet<&str>) -> String {
    let templates: Vec<_> = templates(files).filter(|(name, _)| is_template(name)).collect();
    let mut all_actions = actions_in_strings.clone();
    all_actions.extend(templates.iter().flat_map(|(_, template)| actions(template)));
    let mut fields = Map::new();
    for action in all_actions {
        for word in quoted_in(action).chain(WORD.find_iter(action).map(|word| word.as_str())) {
            // This value is valid both as a plain string and as Base64.
            fields.insert(word.to_owned(), "Zm91bmQx".into());
        }
    }
    let metadata =
        json!({"name": "found", "namespace": "found", "uid": "found", "labels": fields, "annotations": fields});
    let mut found = json!({"metadata": metadata, "data": fields, "spec": fields, "status": fields});
    found["items"] = json!([found]);
    format!("{{{{ define \"aicr.found\" }}}} {found} {{{{ end }}}}")
}

/// Edits an action so that each `lookup` finds the stub. A `lookup` of an API or CRD outside `apis` still finds nothing.
pub fn stub_lookups(action: &str, apis: &BTreeSet<String>) -> String {
    let mut stubbed = action.to_owned();
    for call in Vec::from_iter(lookups(action)).iter().rev() {
        let arguments = action[call.get(2).map_or(0, |first| first.start())..].split([')', '|', '}']).next();
        let arguments = arguments.unwrap_or_default().split_whitespace();
        let quoted: Vec<_> = arguments.map(|each| each.strip_prefix('"')?.strip_suffix('"')).collect();
        let can_find = match quoted[..] {
            [_, Some("CustomResourceDefinition"), _, Some(name), ..] if name.contains('.') => {
                apis.iter().any(|api| api.split('/').next() == name.split_once('.').map(|(_, group)| group))
            }
            [Some(api_version), ..] => apis.contains(api_version),
            _ => true,
        };
        if can_find {
            // `coalesce` consumes the four arguments of `lookup`, and returns the stub that precedes them.
            let stub = format!(r#"{}coalesce (include "aicr.found" 0 | fromJson){}"#, &call[1], &call[2]);
            stubbed.replace_range(call.get_match().range(), &stub);
        }
    }
    stubbed
}

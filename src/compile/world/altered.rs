//! Copies of a chart that show what it would render on a cluster, or on another day. No output comes from one.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::{Map, json};

use super::chart::ChartFiles;
use super::template_text::{ACTION, LOOKUP, QUOTED, WORD, templates};
use crate::base::words::pattern;

/// The templates that read the clock, as if every part of its time, from the year to the second, were another.
pub fn on_another_day(files: &ChartFiles) -> ChartFiles {
    /// A text, even one that a `}}` in it has cut short, or a name.
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| pattern(r#""(\\.|[^"\\])*"?|`[^`]*`?|[.$A-Za-z0-9_]+"#));
    let shift = |token: &Captures| {
        if &token[0] == "now" { r#"(dateModify "9637h13m7s" now)"#.into() } else { token[0].to_owned() }
    };
    let mut changed = ChartFiles::new();
    for (name, template) in templates(files).filter(|(name, text)| name.contains("templates/") && text.contains("now"))
    {
        let later =
            ACTION.replace_all(&template, |action: &Captures| TOKEN.replace_all(&action[0], shift).into_owned());
        if later != template {
            changed.insert(name.clone(), later.as_bytes().to_vec());
        }
    }
    changed
}

/// The chart as if every `lookup` found an object, in which every word of the chart is a key. One that
/// names an API or a CRD which is not among the cluster's `apis` goes on finding nothing.
pub fn with_answered_lookups(files: &ChartFiles, apis: &BTreeSet<String>) -> ChartFiles {
    let mut edited = files.clone();
    let mut fields = Map::new();
    for (name, template) in templates(files) {
        for action in ACTION.find_iter(&template).map(|action| action.as_str()) {
            let quoted = QUOTED.captures_iter(action).filter_map(|found| found.get(1));
            // The value reads as text, and as Base64.
            fields.extend(quoted.chain(WORD.find_iter(action)).map(|key| (key.as_str().to_owned(), "Zm91bmQx".into())));
        }
        let answered = ACTION.replace_all(&template, |action: &Captures| answer(&action[0], &template, apis));
        edited.insert(name.clone(), answered.as_bytes().to_vec());
    }
    let metadata =
        json!({"name": "found", "namespace": "found", "uid": "found", "labels": fields, "annotations": fields});
    let mut found = json!({"metadata": metadata, "data": fields, "spec": fields, "status": fields});
    found["items"] = json!([found]);
    let definition = format!("{{{{ define \"aicr.found\" }}}} {found} {{{{ end }}}}");
    edited.insert("templates/_aicr.tpl".into(), definition.into_bytes());
    edited
}

fn answer(action: &str, template: &str, apis: &BTreeSet<String>) -> String {
    let replace = |call: &Captures| {
        let arguments = action[call.get(2).map_or(0, |first| first.start())..].split([')', '|', '}']).next();
        let quoted: Vec<_> = arguments
            .unwrap_or_default()
            .split_whitespace()
            .map(|each| each.strip_prefix('"')?.strip_suffix('"'))
            .collect();
        let can_find = match quoted[..] {
            [_, Some("CustomResourceDefinition"), _, Some(name), ..] if name.contains('.') => {
                apis.iter().any(|api| api.split('/').next() == name.split_once('.').map(|(_, group)| group))
            }
            // It only keeps Helm from creating what is there, which an apply takes over anyway.
            [_, Some(kind), ..]
                if action.contains("not (lookup") && template.contains(&format!("\nkind: {kind}\n")) =>
            {
                false
            }
            [Some(api_version), ..] => apis.contains(api_version),
            _ => true,
        };
        // Like `lookup`, this takes the four arguments that follow, and it returns what is before them.
        if can_find {
            format!(r#"{}coalesce (include "aicr.found" 0 | fromJson){}"#, &call[1], &call[2])
        } else {
            call[0].into()
        }
    };
    LOOKUP.replace_all(action, replace).into()
}

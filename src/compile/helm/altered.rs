//! Edits copies of a chart to show what it would render on a live cluster or at another time.
//! These copies are only for test renders, and never produce output.

use std::collections::BTreeSet;

use regex::Captures;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::chart::ChartFiles;
use super::template_text::{EXACT_ACTION, TOKEN, WORD, actions, is_template, lookups, quoted_in, templates};

/// What replaces the template function `now` in a copy of a chart.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
pub enum Clock {
    Today,
    /// Templates see a time in which every field differs, from the year to the second.
    LaterInTemplates,
    /// Values and other files see that later time too, because `tpl` can run them.
    LaterEverywhere,
    /// The render fails if `tpl` runs a value or a file that calls `now`.
    FailingInStrings,
}

impl Clock {
    fn in_templates(self) -> &'static str {
        match self {
            Self::Today | Self::FailingInStrings => "now",
            Self::LaterInTemplates | Self::LaterEverywhere => "(dateModify `9637h13m7s` now)",
        }
    }

    fn in_strings(self) -> &'static str {
        match self {
            Self::Today | Self::LaterInTemplates => "now",
            Self::LaterEverywhere => self.in_templates(),
            Self::FailingInStrings => "(fail `the clock is read`)",
        }
    }
}

/// Returns only the files that `clock` changes, with `now` replaced.
pub fn files_with_clock(clock: Clock, files: &ChartFiles) -> ChartFiles {
    let mut changed = ChartFiles::new();
    for (name, text) in templates(files) {
        let time = if is_template(name) { clock.in_templates() } else { clock.in_strings() };
        let altered = with_time(time, &text);
        if altered != text {
            changed.insert(name.clone(), altered.into_bytes());
        }
    }
    changed
}

pub fn values_with_clock(clock: Clock, values: &Value) -> Value {
    match values {
        Value::String(text) => with_time(clock.in_strings(), text).into(),
        Value::Array(items) => items.iter().map(|item| values_with_clock(clock, item)).collect(),
        Value::Object(fields) => {
            fields.iter().map(|(key, field)| (key.clone(), values_with_clock(clock, field))).collect()
        }
        other => other.clone(),
    }
}

fn with_time(time: &str, text: &str) -> String {
    if !text.contains("now") {
        return text.to_owned();
    }
    let replace = |token: &Captures| if &token[0] == "now" { time.to_owned() } else { token[0].to_owned() };
    EXACT_ACTION.replace_all(text, |action: &Captures| TOKEN.replace_all(&action[0], replace).into_owned()).into_owned()
}

/// Returns the chart edited so that every `lookup` finds a stub object, which has every word of the chart as a key.
/// A `lookup` of an API or CRD that is not in `apis` still finds nothing.
pub fn with_stubbed_lookups(files: &ChartFiles, apis: &BTreeSet<String>) -> ChartFiles {
    let mut edited = files.clone();
    let mut words = BTreeSet::new();
    for (name, template) in templates(files) {
        for action in BTreeSet::from_iter(actions(&template)) {
            words.extend(quoted_in(action).chain(WORD.find_iter(action).map(|word| word.as_str())).map(str::to_owned));
        }
        if template.contains("lookup") {
            let stubbed =
                EXACT_ACTION.replace_all(&template, |action: &Captures| stub_lookups(&action[0], &template, apis));
            edited.insert(name.clone(), stubbed.as_bytes().to_vec());
        }
    }
    // This value is valid both as a plain string and as Base64.
    let fields = Map::from_iter(words.into_iter().map(|word| (word, "Zm91bmQx".into())));
    let metadata =
        json!({"name": "found", "namespace": "found", "uid": "found", "labels": fields, "annotations": fields});
    let mut found = json!({"metadata": metadata, "data": fields, "spec": fields, "status": fields});
    found["items"] = json!([found]);
    let definition = format!("{{{{ define \"aicr.found\" }}}} {found} {{{{ end }}}}");
    edited.insert("templates/_aicr.tpl".into(), definition.into_bytes());
    edited
}

fn stub_lookups(action: &str, template: &str, apis: &BTreeSet<String>) -> String {
    let mut stubbed = action.to_owned();
    for call in Vec::from_iter(lookups(action)).iter().rev() {
        let arguments = action[call.get(2).map_or(0, |first| first.start())..].split([')', '|', '}']).next();
        let arguments = arguments.unwrap_or_default().split_whitespace();
        let quoted: Vec<_> = arguments.map(|each| each.strip_prefix('"')?.strip_suffix('"')).collect();
        let can_find = match quoted[..] {
            [_, Some("CustomResourceDefinition"), _, Some(name), ..] if name.contains('.') => {
                apis.iter().any(|api| api.split('/').next() == name.split_once('.').map(|(_, group)| group))
            }
            // This lookup only stops Helm from creating an existing object, which an apply adopts anyway.
            [_, Some(kind), ..]
                if action.contains("not (lookup") && template.contains(&format!("\nkind: {kind}\n")) =>
            {
                false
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

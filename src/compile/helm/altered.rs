//! Copies of a chart that show what it would render on a cluster, or on another day. No output comes from one.

use std::collections::BTreeSet;

use regex::Captures;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::chart::ChartFiles;
use super::template_text::{EXACT_ACTION, TOKEN, WORD, actions, is_template, lookups, quoted_in, templates};

/// What stands for `now` in a copy.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
pub enum Clock {
    Today,
    /// In templates, every part of the time is another, from the year to the second.
    LaterInTemplates,
    /// So it is in values and other files too, since `tpl` runs them.
    LaterEverywhere,
    /// The render fails if `tpl` runs a value or a file that reads the time.
    FailingInTexts,
}

impl Clock {
    fn in_templates(self) -> &'static str {
        match self {
            Self::Today | Self::FailingInTexts => "now",
            Self::LaterInTemplates | Self::LaterEverywhere => "(dateModify `9637h13m7s` now)",
        }
    }

    fn in_texts(self) -> &'static str {
        match self {
            Self::Today | Self::LaterInTemplates => "now",
            Self::LaterEverywhere => self.in_templates(),
            Self::FailingInTexts => "(fail `the clock is read`)",
        }
    }
}

/// The files that such a clock changes.
pub fn files_with_clock(clock: Clock, files: &ChartFiles) -> ChartFiles {
    let mut changed = ChartFiles::new();
    for (name, text) in templates(files) {
        let time = if is_template(name) { clock.in_templates() } else { clock.in_texts() };
        let altered = with_time(time, &text);
        if altered != text {
            changed.insert(name.clone(), altered.into_bytes());
        }
    }
    changed
}

pub fn values_with_clock(clock: Clock, values: &Value) -> Value {
    match values {
        Value::String(text) => with_time(clock.in_texts(), text).into(),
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

/// The chart as if every `lookup` found an object, in which every word of the chart is a key. One that
/// names an API or a CRD which is not among the cluster's `apis` goes on finding nothing.
pub fn with_answered_lookups(files: &ChartFiles, apis: &BTreeSet<String>) -> ChartFiles {
    let mut edited = files.clone();
    let mut words = BTreeSet::new();
    for (name, template) in templates(files) {
        for action in BTreeSet::from_iter(actions(&template)) {
            words.extend(quoted_in(action).chain(WORD.find_iter(action).map(|word| word.as_str())).map(str::to_owned));
        }
        if template.contains("lookup") {
            let answered = EXACT_ACTION.replace_all(&template, |action: &Captures| answer(&action[0], &template, apis));
            edited.insert(name.clone(), answered.as_bytes().to_vec());
        }
    }
    // The value reads as text, and as Base64.
    let fields = Map::from_iter(words.into_iter().map(|word| (word, "Zm91bmQx".into())));
    let metadata =
        json!({"name": "found", "namespace": "found", "uid": "found", "labels": fields, "annotations": fields});
    let mut found = json!({"metadata": metadata, "data": fields, "spec": fields, "status": fields});
    found["items"] = json!([found]);
    let definition = format!("{{{{ define \"aicr.found\" }}}} {found} {{{{ end }}}}");
    edited.insert("templates/_aicr.tpl".into(), definition.into_bytes());
    edited
}

fn answer(action: &str, template: &str, apis: &BTreeSet<String>) -> String {
    let mut answered = action.to_owned();
    for call in Vec::from_iter(lookups(action)).iter().rev() {
        let arguments = action[call.get(2).map_or(0, |first| first.start())..].split([')', '|', '}']).next();
        let arguments = arguments.unwrap_or_default().split_whitespace();
        let quoted: Vec<_> = arguments.map(|each| each.strip_prefix('"')?.strip_suffix('"')).collect();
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
        if can_find {
            // Like `lookup`, this takes the four arguments that follow, and it returns what is before them.
            let stub = format!(r#"{}coalesce (include "aicr.found" 0 | fromJson){}"#, &call[1], &call[2]);
            answered.replace_range(call.get_match().range(), &stub);
        }
    }
    answered
}

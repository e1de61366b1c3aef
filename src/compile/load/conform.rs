//! Validates a document against its kind's schema, and reports every error with its location.

use std::sync::LazyLock;

use indexmap::IndexMap;
use regex::Regex;
use serde_json::Value;

use crate::base::diagnostic::{Diagnostic, Report};
use crate::base::json::{entries, items, text};
use crate::base::source::Span;
use crate::base::words::pattern;
use crate::base::yaml::{Content, Node, number_changes};
use crate::kubernetes::{KubernetesVersion, VersionRange};
use crate::language::{LAYERED, NAME_FIELDS, is_device_name, is_label, is_variable_name, references_in};
use crate::secrets;

/// Reports where `node` violates `schema`. Also normalises the node: an unquoted `1.30` becomes a string
/// where the schema expects a string, and an empty field is removed.
pub(super) fn conform(node: &mut Node, schema: &Value, report: &mut Report) {
    let schema = schema["anyOf"].get(0).unwrap_or(schema);
    if schema.get("type").is_none() {
        return keep_version_digits(node, "", report);
    }
    let span = node.span.clone();
    match &mut node.content {
        Content::Scalar { value: Value::Null, .. } if allows(schema, "object") => {
            *node = Node::empty(&span);
            conform(node, schema, report);
        }
        Content::Scalar { value: Value::Null, .. } if allows(schema, "null") => {}
        // This is most likely a list item that lacks its dash.
        Content::Map(fields) if is_list_or_edit(schema) && fields.contains_key("target") => {
            report.push(wrong_type(schema).at(&span))
        }
        Content::Map(fields) if schema["properties"].is_object() => conform_fields(fields, &span, schema, report),
        Content::Map(fields) if allows(schema, "object") => conform_entries(fields, schema, report),
        Content::List(list) if allows(schema, "array") => {
            for item in list {
                conform(item, &schema["items"], report);
            }
        }
        Content::Scalar { value, spelling } if allows(schema, "string") && !value.is_null() => {
            if let Some(typed) = spelling.take() {
                *value = typed.into();
            }
            // A string with a reference is checked once it is expanded.
            if references_in(text(value)).is_empty()
                && let Some(problem) = string_problem(text(value), schema)
            {
                report.push(problem.at(&span));
            }
        }
        Content::Scalar { value: Value::Bool(_), .. } if allows(schema, "boolean") => {}
        Content::Scalar { value, .. } if allows(schema, "integer") && value.is_i64() => {
            if value.as_i64() < schema["minimum"].as_i64() {
                let error = Diagnostic::error("this number is too small").at(&span);
                report.push(error.hint(format!("the minimum is {}", schema["minimum"])));
            }
        }
        _ => report.push(wrong_type(schema).at(&span)),
    }
}

fn allows(schema: &Value, type_name: &str) -> bool {
    schema["type"] == type_name || items(&schema["type"]).contains(&type_name.into())
}

fn is_list_or_edit(schema: &Value) -> bool {
    schema["properties"].get("remove").is_some()
}

fn is_component(schema: &Value) -> bool {
    schema["properties"].get("enabled").is_some()
}

fn ineffective_null(field: &str, schema: &Value) -> Diagnostic {
    let hint = if is_list_or_edit(schema) {
        "to empty the list, write `{replace: []}`"
    } else if field == "values" {
        "set each unwanted value to `null`, or write `standalone: true` to ignore all lower layers"
    } else {
        "set the value that you want, or write `standalone: true` to ignore all lower layers"
    };
    Diagnostic::warning(format!("`{field}: null` does not remove what lower layers set")).hint(hint)
}

fn wrong_type(schema: &Value) -> Diagnostic {
    let (wanted, example) = if allows(schema, "object") && !is_list_or_edit(schema) && !allows(schema, "string") {
        ("a mapping", "`key: value` lines, indented")
    } else if allows(schema, "array") {
        ("a list", "`[a, b]`, or `- item` lines")
    } else if allows(schema, "boolean") {
        ("true or false", "the value without quotes")
    } else if allows(schema, "integer") {
        ("an integer", "the number without quotes or units")
    } else {
        ("a string", "one value, on the same line and in quotes")
    };
    Diagnostic::error(format!("expected {wanted} here")).hint(format!("write {example}"))
}

/// Validates a mapping with fixed fields.
fn conform_fields(fields: &mut IndexMap<String, Node>, span: &Span, schema: &Value, report: &mut Report) {
    let properties = &schema["properties"];
    let mut has_unknown_field = false;
    for (key, value) in fields.iter_mut() {
        match properties.get(key) {
            Some(property) if value.is_null() => {
                if is_component(schema) && !value.is_left_empty() && property[LAYERED] != true {
                    report.push(ineffective_null(key, property).at(&value.span));
                }
            }
            Some(property) => conform(value, property, report),
            // `x-` fields can hold YAML anchors, as in Compose files.
            None if key.starts_with("x-") => {}
            None => {
                has_unknown_field = true;
                let known = entries(properties).map(|(name, _)| name);
                report.push(Diagnostic::unknown("field", key, known).at(&value.span));
            }
        }
    }
    fields.retain(|key, value| {
        let Some(property) = properties.get(key) else { return false };
        let can_delete = schema[LAYERED] == true || property[LAYERED] == true;
        !value.is_null() || (can_delete && !value.is_left_empty())
    });
    // A missing field is most likely the misspelt field that was just reported.
    if has_unknown_field {
        return;
    }
    for field in items(&schema["required"]).iter().map(text).filter(|field| !fields.contains_key(*field)) {
        let hint = match properties[field]["description"].as_str() {
            Some(description) => format!("add `{field}:`  # {description}"),
            None => format!("add `{field}:`"),
        };
        report.push(Diagnostic::error(format!("the field `{field}` is missing")).at(span).hint(hint));
    }
    let is_ready_rule = properties.get("equals").is_some();
    let compares_field = fields.contains_key("field") && fields.contains_key("equals");
    if is_ready_rule && !compares_field && !fields.contains_key("condition") {
        let error = Diagnostic::error("a `ready` rule needs `field` and `equals`, or `condition`").at(span);
        report.push(error.hint("write `ready: {field: state, equals: [ready]}` or `ready: {condition: Ready}`"));
    }
}

/// Validates a mapping whose keys the user chooses.
fn conform_entries(by_key: &mut IndexMap<String, Node>, schema: &Value, report: &mut Report) {
    let entry_schema = &schema["additionalProperties"];
    for (key, value) in by_key {
        if let Some(problem) = string_problem(key, &schema["propertyNames"]) {
            report.push(problem.at(&value.span));
        }
        if is_component(entry_schema) && value.is_null() && !value.is_left_empty() {
            let error = Diagnostic::error("`null` does not remove a component").at(&value.span);
            report.push(error.hint("write `{enabled: false}` to remove it, or `{}` to add it"));
        }
        if entry_schema.get("type").is_some() {
            conform(value, entry_schema, report);
        } else if schema["propertyNames"]["format"] != "variable" {
            // Variables are skipped: whether a number is a version depends on where the variable is used.
            keep_version_digits(value, key, report);
        }
    }
}

/// Rejects variable references in fields that do not expand them, where the braces would be kept literally.
/// `keys` leads from the document to `node`.
pub fn refuse_unexpanded_references(node: &Node, keys: &[&str], report: &mut Report) {
    const EXPANDED: [&str; 8] =
        ["vars", "varsFiles", "values", "valuesFiles", "patches", "labels", "annotations", "images"];
    const FREE_TEXT: [&str; 7] = ["description", "because", "instead", "wayOut", "refuse", "conflictsWith", "defaults"];
    if let Some(reference) = references_in(node.as_str().unwrap_or_default()).first() {
        let error = Diagnostic::error(format!("`{{{{{}}}}}` cannot be used in this field", reference.path));
        report.push(error.at(&node.span).hint("write the literal value, in the overlay or Cluster that needs it"));
    }
    for item in node.items() {
        refuse_unexpanded_references(item, keys, report);
    }
    let is_component = matches!(keys, [] | ["components", _]);
    for (key, field) in node.entries() {
        let key = key.as_str();
        let is_expanded = EXPANDED.contains(&key) || (is_component && NAME_FIELDS.contains(&key));
        if !is_expanded && !FREE_TEXT.contains(&key) && !key.starts_with("x-") {
            refuse_unexpanded_references(field, &[keys, &[key]].concat(), report);
        }
    }
}

pub fn string_problem(text: &str, schema: &Value) -> Option<Diagnostic> {
    static DURATION: LazyLock<Regex> = LazyLock::new(|| pattern(r"^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$"));
    if let Some(choices) = schema["enum"].as_array().filter(|choices| !choices.contains(&text.into())) {
        return Some(Diagnostic::unknown("value", text, choices.iter().filter_map(Value::as_str)));
    }
    let (what, hint) = match schema["format"].as_str()? {
        "label" if !is_label(text) => {
            ("name", "use at most 63 lower-case letters, digits and dashes, with no dash at either end")
        }
        "label" if is_device_name(text) => ("name", "Windows cannot check out a folder of this name"),
        "group-kind" if text.matches('/').count() > 1 => ("kind", "write it as group/Kind, without a version"),
        "identifier" if !text.bytes().all(|byte| byte.is_ascii_alphanumeric()) => {
            ("field name", "use letters and digits")
        }
        "name" if !text.split('.').all(is_label) => {
            ("name", "use lower-case letters, digits, dashes and dots, with a letter or digit at each end")
        }
        "duration" if !DURATION.is_match(text) => ("duration", "write it as 90s, 10m or 1h30m"),
        "variable" if !is_variable_name(text) => {
            ("variable name", "use letters, digits, `-` and `_`; write `a.b` as `a: {b: VALUE}`")
        }
        "kubernetes-version" if KubernetesVersion::parse(text).is_none() => {
            ("Kubernetes version", "write it as 1.34 or 1.34.2")
        }
        "version-range" if VersionRange::parse(text).is_none() => {
            ("version range", "write it as \">= 1.32\" or \">= 1.30, < 1.36\"")
        }
        _ => return None,
    };
    Some(Diagnostic::error(format!("`{text}` is not a valid {what}")).hint(hint))
}

pub fn is_version_key(key: &str) -> bool {
    let key = key.to_lowercase();
    ["version", "versions", "tag", "revision"].iter().any(|suffix| key.ends_with(suffix))
        && !key.ends_with("conversion")
}

/// Turns an unquoted version or tag into a string if parsing it as a number would change its digits (`1.10`).
/// Other numbers stay numbers, as in Helm, with a warning if their digits change.
pub fn keep_version_digits(node: &mut Node, key: &str, report: &mut Report) {
    match &mut node.content {
        Content::Map(fields) => {
            for (key, value) in fields {
                keep_version_digits(value, key, report);
            }
        }
        Content::List(list) => {
            for item in list {
                keep_version_digits(item, key, report);
            }
        }
        Content::Scalar { value, spelling } => {
            let Some(text) = spelling.take_if(|text| number_changes(text, value)) else { return };
            if secrets::is_sensitive_name(key) && !key.ends_with("ersion") {
                let warning = Diagnostic::warning(format!("`{key}` is read as a number, which changes its digits"));
                return report.push(warning.at(&node.span).hint("put the value in quotes"));
            }
            let key = key.to_lowercase();
            if is_version_key(&key) {
                *value = text.into();
            } else if !key.ends_with("mode") {
                let warning = Diagnostic::warning(format!("`{text}` is read as the number {value}"));
                let hint = format!("write {value} if you mean the number, or \"{text}\" to keep it as a string");
                report.push(warning.at(&node.span).hint(hint));
            }
        }
    }
}

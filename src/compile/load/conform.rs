//! Checks a document against its kind's schema, reporting every mistake with its place.

use serde_json::Value;

use crate::base::diagnostic::{Diagnostic, Report};
use crate::base::yaml::{Content, Node, number_changes};
use crate::kubernetes::{KubernetesVersion, VersionRange};
use crate::language::{is_device_name, is_label};

/// Reports where `node` departs from `schema`, and settles what the schema makes unambiguous:
/// an unquoted `1.30` where text is due is that text, and a field left empty is absent.
pub fn conform(node: &mut Node, schema: &Value, report: &mut Report) {
    let schema = schema["anyOf"].get(0).unwrap_or(schema);
    let allows =
        |name: &str| schema["type"] == name || schema["type"].as_array().is_some_and(|all| all.contains(&name.into()));
    if schema.get("type").is_none() {
        return keep_version_digits(node, "", report);
    }
    let span = node.span.clone();
    match &mut node.content {
        Content::Scalar { value: Value::Null, .. } if allows("object") => {
            *node = Node::empty(&span);
            conform(node, schema, report);
        }
        Content::Scalar { value: Value::Null, .. } if allows("null") => {}
        Content::Map(_) if allows("object") => conform_fields(node, schema, report),
        Content::List(items) if allows("array") => {
            items.iter_mut().for_each(|item| conform(item, &schema["items"], report));
        }
        Content::Scalar { value, spelling } if allows("string") && !value.is_null() => {
            if let Some(text) = spelling.take() {
                *value = text.into();
            }
            if let Some(problem) = text_problem(value.as_str().unwrap_or_default(), schema) {
                report.push(problem.at(&span));
            }
        }
        Content::Scalar { value: Value::Bool(_), .. } if allows("boolean") => {}
        Content::Scalar { value, .. } if allows("integer") && value.is_i64() => {
            if value.as_i64() < schema["minimum"].as_i64() {
                report.push(
                    Diagnostic::error("this number is too small")
                        .at(&span)
                        .hint(format!("the least is {}", schema["minimum"])),
                );
            }
        }
        _ => {
            let (wanted, example) = [
                ("object", "a mapping", "`key: value` lines, indented"),
                ("array", "a list", "`[a, b]`, or `- item` lines"),
                ("boolean", "true or false", "it without quotes"),
                ("integer", "a whole number", "it without quotes or units"),
            ]
            .into_iter()
            .find_map(|(name, wanted, example)| allows(name).then_some((wanted, example)))
            .unwrap_or(("text", "it on the same line, in quotes"));
            report
                .push(Diagnostic::error(format!("expected {wanted} here")).at(&span).hint(format!("write {example}")));
        }
    }
}

fn conform_fields(node: &mut Node, schema: &Value, report: &mut Report) {
    let Content::Map(entries) = &mut node.content else { return };
    let fields = schema["properties"].as_object();
    let mut misspelt = false;
    entries.retain(|key, value| match fields.and_then(|fields| fields.get(key)) {
        Some(_) if matches!(value.content, Content::Scalar { value: Value::Null, .. }) => false,
        Some(field) => {
            conform(value, field, report);
            true
        }
        // A place to define anchors, as in Compose files.
        None if fields.is_some() && key.starts_with("x-") => false,
        None if fields.is_some() => {
            misspelt = true;
            report
                .push(Diagnostic::unknown("field", key, fields.into_iter().flat_map(|all| all.keys())).at(&value.span));
            false
        }
        None => {
            if let Some(problem) = text_problem(key, &schema["propertyNames"]) {
                report.push(problem.at(&value.span));
            }
            let is_component = schema["additionalProperties"]["properties"].get("enabled").is_some();
            if is_component
                && value.to_value().is_null()
                && ["null", "~"].iter().any(|word| value.span.text().ends_with(word))
            {
                report.push(
                    Diagnostic::error("`null` does not remove a component")
                        .at(&value.span)
                        .hint("write `{enabled: false}` to remove it, or `{}` to add it"),
                );
            }
            match schema["additionalProperties"].get("type") {
                Some(_) => conform(value, &schema["additionalProperties"], report),
                None => keep_version_digits(value, key, report),
            }
            true
        }
    });
    let required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    for field in required.filter(|field| !misspelt && !entries.contains_key(*field)) {
        let about = schema["properties"][field]["description"].as_str().map(|text| format!("  # {text}"));
        let hint = format!("add `{field}:`{}", about.unwrap_or_default());
        report.push(Diagnostic::error(format!("the field `{field}` is missing")).at(&node.span).hint(hint));
    }
}

fn text_problem(text: &str, schema: &Value) -> Option<Diagnostic> {
    if let Some(choices) = schema["enum"].as_array().filter(|choices| !choices.contains(&text.into())) {
        return Some(Diagnostic::unknown("value", text, choices.iter().filter_map(Value::as_str)));
    }
    let (what, hint) = match schema["format"].as_str()? {
        "label" if !is_label(text) => ("name", "use at most 63 lower-case letters, digits and inner dashes"),
        "label" if is_device_name(text) => ("name", "Windows cannot check out a folder of this name"),
        "group-kind" if text.matches('/').count() > 1 => ("kind", "write it as group/Kind, without a version"),
        "identifier" if !text.bytes().all(|byte| byte.is_ascii_alphanumeric()) => {
            ("field name", "use letters and digits")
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

/// In free-form data a number is a number, as it is to Helm, except that a version or tag whose
/// digits would change stays text. Any other number that would read differently draws a warning.
pub fn keep_version_digits(node: &mut Node, key: &str, report: &mut Report) {
    match &mut node.content {
        Content::Map(entries) => entries.iter_mut().for_each(|(key, value)| keep_version_digits(value, key, report)),
        Content::List(items) => items.iter_mut().for_each(|item| keep_version_digits(item, key, report)),
        Content::Scalar { value, spelling } => {
            let Some(text) = spelling.take().filter(|text| number_changes(text, value)) else { return };
            let key = key.to_lowercase();
            if ["version", "versions", "tag", "revision"].iter().any(|suffix| key.ends_with(suffix)) {
                *value = text.into();
            } else if !key.ends_with("mode") {
                let warning = Diagnostic::warning(format!("`{text}` is read as the number {value}"));
                report.push(
                    warning
                        .at(&node.span)
                        .hint(format!("write {value} if that is meant, or \"{text}\" to keep it as text")),
                );
            }
        }
    }
}

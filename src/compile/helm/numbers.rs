//! Passes the user's numbers to Helm with a Go type in which the chart prints them as they were typed.
//!
//! Helm reads every number in a values file as a float, and Go prints the float 4651090 as `4.65109e+06`.
//! `--set` gives a number an integer type, and `--set-string` makes it a string.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use regex::Regex;
use serde_json::{Number, Value};

use super::analysis::ChartAnalysis;
use super::chart::{Chart, ChartFiles, ChartLocation};
use super::render::unless_refused;
use super::template_text::{CHAIN, actions, is_template, templates, without_quoted};
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::json::{entries, items};
use crate::base::words::pattern;
use crate::secrets::certain_secrets;

/// Whether Go prints this number with an exponent, if the number is a float.
pub fn is_large_integer(number: &Number) -> bool {
    number.as_i128().is_some_and(|integer| integer.abs() >= 1_000_000)
}

/// Returns the last key of each value that an action prints without converting it, separated by spaces.
/// `KEY.*` stands for the entries of a map that the chart loops over or merges, usually to print each as a flag.
pub fn printed_keys(files: &ChartFiles) -> String {
    static DOES_NOT_PRINT: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"^\{\{-?\s*(?:/\*|(?:if|else|with|range)\b)|\b(?:int|int64|include|template|tpl|to(?:Yaml|Json))\b")
    });
    static READS_ENTRIES: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"\brange \$\w+ *, *\$|\bmerge.*(?i:args|flags|env)"));
    let mut keys = BTreeSet::new();
    for (_, template) in templates(files).filter(|(name, _)| is_template(name)) {
        for action in actions(&template) {
            let suffix = if READS_ENTRIES.is_match(action) { ".*" } else { "" };
            if suffix.is_empty() && (DOES_NOT_PRINT.is_match(action) || action.contains(":=")) {
                continue;
            }
            for chain in CHAIN.find_iter(&without_quoted(action)) {
                keys.extend(chain.as_str().rsplit('.').next().map(|key| format!("{key}{suffix}")));
            }
        }
    }
    Vec::from_iter(keys).join(" ")
}

#[derive(Clone, Copy, PartialEq)]
enum GoType {
    Float,
    Integer,
    String,
}

#[derive(Clone)]
struct TypedNumber<'a> {
    /// The path in the syntax of `--set`.
    path: String,
    number: &'a Number,
    go_type: GoType,
    /// Whether the number is in the chart's `values.yaml`. It stays a float unless the chart misprints it.
    is_default: bool,
}

/// Calls `render` with the Helm flags that type the numbers in `values`. Returns the output that misprints the fewest.
pub fn render_with_typed_numbers<T: AsRef<str>>(
    (chart, analysis): (&Chart, &ChartAnalysis),
    values: &Value,
    render: impl Fn(&[String]) -> Result<T>,
) -> Result<T> {
    let mut numbers = Vec::new();
    collect_numbers(values, "", &mut numbers);
    // Other processes can read a command line.
    let secrets = certain_secrets(values);
    numbers.retain(|each| !secrets.contains(&each.number.to_string()));

    // TOML prints even a small float differently, as `8080.0`.
    let prints_toml = analysis.words.contains("toToml");
    // The defaults of a chart in the project's own folder were typed by the user too.
    if matches!(chart.location, ChartLocation::Local { is_archive: false, .. }) {
        collect_defaults(analysis.defaults(), values, "", &mut numbers);
    }
    let mut as_integers = numbers.clone();
    for each in as_integers.iter_mut().filter(|each| each.number.is_i64() && !each.is_default) {
        if prints_toml || is_large_integer(each.number) {
            each.go_type = GoType::Integer;
        }
    }
    let integer_flags = flags(&as_integers);
    let with_integers = if integer_flags.is_empty() { None } else { unless_refused(render(&integer_flags))? };
    let (numbers, output) = match with_integers {
        None => (numbers, render(&[])?),
        // A chart that tests only for floats may convert them itself, and take an integer for something else.
        Some(output) if analysis.steps.contains(".float64") && !analysis.steps.contains(".int64") => {
            let count = |output: &T| count_as_typed(&numbers, output.as_ref());
            match unless_refused(render(&[]))?.filter(|with_floats| count(with_floats) >= count(&output)) {
                Some(with_floats) => (numbers, with_floats),
                None => (as_integers, output),
            }
        }
        Some(output) => (as_integers, output),
    };
    let output = fix_misprints(chart, numbers, output, render)?;
    refuse_misprints_of_parsed_text(chart, values, output.as_ref())?;
    Ok(output)
}

/// Counts how often the large numbers appear as they were typed, whether in plain text or in base64.
fn count_as_typed(numbers: &[TypedNumber], output: &str) -> usize {
    let words = output.split([' ', '"', '\'', '\\', '\n']).filter_map(|word| BASE64_STANDARD.decode(word).ok());
    let text = output.to_owned() + &String::from_utf8_lossy(&words.flatten().collect::<Vec<_>>());
    let large = numbers.iter().filter(|each| is_large_integer(each.number));
    large.map(|each| text.matches(&each.number.to_string()).count()).sum()
}

/// Refuses a misprinted number that the chart has parsed from one of the user's strings, as with `fromYaml`.
fn refuse_misprints_of_parsed_text(chart: &Chart, values: &Value, output: &str) -> Result<()> {
    for number in misprints(output).into_iter().filter(|number| *number >= 1e6) {
        let digits = number.to_string();
        if pattern(&format!(r"[^\x22]: {digits}(?:\\n|[\x22,}} ])")).is_match(&values.to_string())
            && !output.contains(&digits)
        {
            return Diagnostic::error(format!(
                "{chart} parses a string of its values, and prints {digits} with an exponent"
            ))
            .hint("put the number in quotes inside that string")
            .into();
        }
    }
    Ok(())
}

/// Tries the other types for each misprinted number, and keeps each type that helps.
fn fix_misprints<T: AsRef<str>>(
    chart: &Chart,
    mut numbers: Vec<TypedNumber>,
    mut output: T,
    render: impl Fn(&[String]) -> Result<T>,
) -> Result<T> {
    let mut wrong = misprints(output.as_ref());
    let mut can_be_strings = Vec::new();
    for index in 0..numbers.len() {
        let number = numbers[index].number;
        for go_type in [GoType::Float, GoType::Integer, GoType::String] {
            let is_possible = go_type != numbers[index].go_type && (go_type != GoType::Integer || number.is_i64());
            if !is_possible || !is_among(number, &wrong) {
                continue;
            }
            let mut retyped = numbers.clone();
            retyped[index].go_type = go_type;
            let Some(other) = unless_refused(render(&flags(&retyped)))? else { continue };
            can_be_strings.extend((go_type == GoType::String).then_some(number));
            let still_wrong = misprints(other.as_ref());
            if still_wrong.len() < wrong.len() {
                (numbers, output, wrong) = (retyped, other, still_wrong);
            }
        }
    }
    // If a string changes nothing, the misprint comes from an equal number in the chart's own defaults.
    match numbers.iter().find(|each| is_among(each.number, &wrong) && !can_be_strings.contains(&each.number)) {
        Some(TypedNumber { path, number, .. }) => {
            Diagnostic::error(format!("{chart} cannot print the number {number} of `{path}` as it was typed"))
                .hint("remove the value, and set the field of the rendered object with `patches`")
                .into()
        }
        None => Ok(output),
    }
}

fn collect_numbers<'a>(value: &'a Value, path: &str, numbers: &mut Vec<TypedNumber<'a>>) {
    if let Value::Number(number) = value {
        numbers.push(TypedNumber { path: path.to_owned(), number, go_type: GoType::Float, is_default: false });
    }
    for (index, item) in items(value).iter().enumerate() {
        collect_numbers(item, &format!("{path}[{index}]"), numbers);
    }
    for (key, field) in entries(value) {
        if let Some(path) = path_to(path, key) {
            collect_numbers(field, &path, numbers);
        }
    }
}

/// Collects the large defaults that `values` does not override. It skips lists, because `--set` would replace them.
fn collect_defaults<'a>(defaults: &'a Value, values: &Value, path: &str, numbers: &mut Vec<TypedNumber<'a>>) {
    for (key, default) in entries(defaults) {
        let Some(path) = path_to(path, key) else { continue };
        match (default, values.get(key)) {
            (Value::Number(number), None) if is_large_integer(number) => {
                numbers.push(TypedNumber { path, number, go_type: GoType::Float, is_default: true });
            }
            (_, None | Some(Value::Object(_))) => collect_defaults(default, &values[key], &path, numbers),
            _ => {}
        }
    }
}

/// Returns the path of a key in the syntax of `--set`, which cannot express every key.
fn path_to(parent: &str, key: &str) -> Option<String> {
    static SYNTAX: LazyLock<Regex> = LazyLock::new(|| pattern(r"[\\.,=\[]"));
    let separator = if parent.is_empty() { "" } else { "." };
    (!key.is_empty() && !key.contains('\0')).then(|| format!("{parent}{separator}{}", SYNTAX.replace_all(key, r"\$0")))
}

fn flags(numbers: &[TypedNumber]) -> Vec<String> {
    let mut flags = Vec::new();
    for TypedNumber { path, number, go_type, .. } in numbers {
        match go_type {
            GoType::Float => {}
            GoType::Integer => flags.push(format!("--set={path}={number}")),
            GoType::String => flags.push(format!("--set-string={path}={number}")),
        }
    }
    flags
}

/// Returns the magnitude of each number that is printed with an exponent, or as in `%!s(float64=16)`.
/// Any other failure of `printf` counts as NaN.
fn misprints(output: &str) -> Vec<f64> {
    // A chart replaces `+` with `_` in a label.
    static EXPONENT: LazyLock<Regex> = LazyLock::new(|| pattern(r"([1-9](?:\.[0-9]+)?e[+_][0-9][0-9])"));
    static WRONG_VERB: LazyLock<Regex> = LazyLock::new(|| pattern(r"%![a-z]\([a-z0-9]+=[ -]*([^)]*)\)"));
    // This pattern starts with a letter, and so is found many times faster.
    static ANY_EXPONENT: LazyLock<Regex> = LazyLock::new(|| pattern(r"e[+_][0-9][0-9]"));
    let found = EXPONENT
        .captures_iter(if ANY_EXPONENT.is_match(output) { output } else { "" })
        .chain(WRONG_VERB.captures_iter(output));
    found.map(|each| each[1].replace('_', "+").parse().unwrap_or(f64::NAN)).collect()
}

fn is_among(number: &Number, misprints: &[f64]) -> bool {
    number.as_f64().is_some_and(|value| misprints.contains(&value.abs()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_counts_as_printed_unless_it_is_converted() {
        let template = "{{ .Values.a }} {{ int .Values.b }} {{ toYaml .Values.c }} {{ range $k, $v := .Values.d }}";
        assert_eq!(printed_keys(&[("templates/a.yaml".into(), template.into())].into()), "a d.*");
    }
}

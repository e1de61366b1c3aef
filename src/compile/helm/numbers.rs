//! Passes the user's numbers to Helm with a Go type in which the chart prints them as they were typed.
//!
//! Helm reads every number in a values file as a float, and Go prints the float 4651090 as `4.65109e+06`.
//! `--set` gives a number an integer type, and `--set-string` makes it a string.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Number, Value};

use super::analysis::ChartAnalysis;
use super::chart::{Chart, ChartFiles};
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
pub fn printed_keys(files: &ChartFiles) -> String {
    static DOES_NOT_PRINT: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"^\{\{-?\s*(?:/\*|(?:if|else|with|range)\b)|\b(?:int|int64|include|template|tpl|to(?:Yaml|Json))\b")
    });
    let mut keys = BTreeSet::new();
    for (_, template) in templates(files).filter(|(name, _)| is_template(name)) {
        for action in actions(&template).filter(|action| !DOES_NOT_PRINT.is_match(action) && !action.contains(":=")) {
            let unquoted = without_quoted(action);
            keys.extend(
                CHAIN.find_iter(&unquoted).filter_map(|chain| chain.as_str().rsplit('.').next()).map(str::to_owned),
            );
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

    // A chart that tests only for floats converts them itself. TOML prints even a small float differently, as `8080.0`.
    let tests_for_floats = analysis.steps.contains(".float64") && !analysis.steps.contains(".int64");
    let prints_toml = analysis.words.contains("toToml");
    let mut as_integers = numbers.clone();
    for each in as_integers.iter_mut().filter(|each| !tests_for_floats && each.number.is_i64()) {
        if prints_toml || is_large_integer(each.number) {
            each.go_type = GoType::Integer;
        }
    }
    if !flags(&as_integers).is_empty()
        && let Some(output) = unless_refused(render(&flags(&as_integers)))?
    {
        return fix_misprints(chart, as_integers, output, render);
    }
    fix_misprints(chart, numbers, render(&[])?, render)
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
        numbers.push(TypedNumber { path: path.to_owned(), number, go_type: GoType::Float });
    }
    for (index, item) in items(value).iter().enumerate() {
        collect_numbers(item, &format!("{path}[{index}]"), numbers);
    }
    for (key, field) in entries(value).filter(|(key, _)| !key.is_empty() && !key.contains('\0')) {
        static SYNTAX: LazyLock<Regex> = LazyLock::new(|| pattern(r"[\\.,=\[]"));
        let separator = if path.is_empty() { "" } else { "." };
        collect_numbers(field, &format!("{path}{separator}{}", SYNTAX.replace_all(key, r"\$0")), numbers);
    }
}

fn flags(numbers: &[TypedNumber]) -> Vec<String> {
    let mut flags = Vec::new();
    for TypedNumber { path, number, go_type } in numbers {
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
    let found = EXPONENT.captures_iter(output).chain(WRONG_VERB.captures_iter(output));
    found.map(|each| each[1].replace('_', "+").parse().unwrap_or(f64::NAN)).collect()
}

fn is_among(number: &Number, misprints: &[f64]) -> bool {
    number.as_f64().is_some_and(|value| misprints.contains(&value.abs()))
}

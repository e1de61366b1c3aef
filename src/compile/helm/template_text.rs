//! Searches Go templates with regular expressions, without parsing them. An action is one `{{ … }}`.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::chart::ChartFiles;
use crate::base::words::pattern;

pub static ACTION: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?s)\{\{.*?\}\}"));
/// Unlike [`ACTION`], this needs a valid template, and does not stop at a `}}` inside a string or comment.
pub static EXACT_ACTION: LazyLock<Regex> =
    LazyLock::new(|| pattern(&format!(r#"(?s)\{{\{{-?\s*/\*.*?\*/|\{{\{{(?:{LITERAL}|[^"`'])*?\}}\}}"#)));
/// Matches a literal, a comment, or a name with its dots and `$`, inside an action.
pub static TOKEN: LazyLock<Regex> = LazyLock::new(|| pattern(&format!(r"(?s){LITERAL}|/\*.*?\*/|[.$A-Za-z0-9_]+")));
const LITERAL: &str = r#""(?:\\.|[^"\\])*"|`[^`]*`|'(?:\\.|[^'\\])*'"#;
pub static WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r"[A-Za-z0-9_-]+"));
pub static CHAIN: LazyLock<Regex> = LazyLock::new(|| pattern(r"(\.[A-Za-z0-9_]+)+"));
static QUOTED: LazyLock<Regex> = LazyLock::new(|| pattern(r#""([A-Za-z0-9_./-]+)""#));
static LOOKUP: LazyLock<Regex> = LazyLock::new(|| pattern(r#"([{(|=\s-])lookup(\s+["$.(`])"#));

/// Returns the files that Helm or `tpl` may run as templates.
pub fn templates(files: &ChartFiles) -> impl Iterator<Item = (&String, Cow<'_, str>)> {
    let runs = |name: &str| !name.ends_with(".md") && !name.ends_with("NOTES.txt");
    let texts =
        files.iter().filter(move |(name, _)| runs(name)).map(|(name, bytes)| (name, String::from_utf8_lossy(bytes)));
    texts.filter(|(_, text)| text.contains("{{"))
}

pub fn quoted_in(action: &str) -> impl Iterator<Item = &str> {
    QUOTED.find_iter(action).map(|found| found.as_str().trim_matches('"'))
}

/// Blanks out quoted names, so that a helper's name is not mistaken for a key chain.
pub fn without_quoted(action: &str) -> Cow<'_, str> {
    QUOTED.replace_all(action, " ")
}

/// Returns the `lookup` calls in an action, each with the character before it. Calls in backticks are for other tools.
pub fn lookups(action: &str) -> impl Iterator<Item = Captures<'_>> {
    LOOKUP
        .captures_iter(action)
        .filter(|call| action[..call.get_match().start()].matches('`').count().is_multiple_of(2))
}

pub fn actions(template: &str) -> impl Iterator<Item = &str> {
    ACTION.find_iter(template).map(|action| action.as_str())
}

/// Returns the content of each string literal in an action.
pub fn string_literals(action: &str) -> impl Iterator<Item = String> {
    TOKEN.find_iter(action).filter_map(|token| match token.as_str().strip_prefix('`') {
        Some(raw) => Some(raw.trim_end_matches('`').to_owned()),
        None => serde_json::from_str(token.as_str()).ok(),
    })
}

pub fn exact_actions(template: &str) -> impl Iterator<Item = &str> {
    EXACT_ACTION.find_iter(template).map(|action| action.as_str())
}

/// Returns whether Helm itself renders a chart file, as opposed to a file that only `tpl` can run.
pub fn is_template(name: &str) -> bool {
    let parts: Vec<_> = name.split('/').collect();
    parts.chunks(2).find(|pair| pair[0] != "charts").is_some_and(|pair| pair[0] == "templates")
}

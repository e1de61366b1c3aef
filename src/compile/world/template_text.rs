//! Go templates as text. Nothing here parses them.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

use super::chart::ChartFiles;
use crate::base::words::pattern;

pub static ACTION: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?s)\{\{.*?\}\}"));
pub static WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r"[A-Za-z0-9_-]+"));
pub static CHAIN: LazyLock<Regex> = LazyLock::new(|| pattern(r"(\.[A-Za-z0-9_]+)+"));
pub static QUOTED: LazyLock<Regex> = LazyLock::new(|| pattern(r#""([A-Za-z0-9_./-]+)""#));
pub static LOOKUP: LazyLock<Regex> = LazyLock::new(|| pattern(r#"([{(|=\s-])lookup(\s+["$.(`])"#));

/// The files that Helm or `tpl` may run as templates.
pub fn templates(files: &ChartFiles) -> impl Iterator<Item = (&String, Cow<'_, str>)> {
    let runs = |name: &str| !name.ends_with(".md") && !name.ends_with("NOTES.txt");
    let texts =
        files.iter().filter(move |(name, _)| runs(name)).map(|(name, bytes)| (name, String::from_utf8_lossy(bytes)));
    texts.filter(|(_, text)| text.contains("{{"))
}

pub fn actions(template: &str) -> impl Iterator<Item = &str> {
    ACTION.find_iter(template).map(|action| action.as_str())
}

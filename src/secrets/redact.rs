//! Hides the possibly secret parts of a string, and leaves the rest for a reviewer to read.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::names::{Meaning, meaning_of};
use super::shapes::{HIDDEN, PASSWORD_SYNTAX, is_random, is_setting, password_in, without_credentials};
use crate::base::words::pattern;

pub fn without_possible_secrets(text: &str) -> String {
    static NAMED: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r#"(--)?([A-Za-z][A-Za-z0-9_.-]*)(?:\\?["'][ \t]*:|[ \t]*=|[ \t]*:(?:[ \t]|$))[ \t]*"#)
    });
    let hide_password = |found: &Captures| found[0].replace(password_in(found), HIDDEN);
    let mut lines = Vec::new();
    // The indentation of the sensitive key whose nested lines are being hidden.
    let mut hidden_block = None;
    for line in PASSWORD_SYNTAX.replace_all(&without_credentials(text), hide_password).split('\n') {
        let line = without_sensitive_flags(line);
        let indent = line.len() - line.trim_start().len();
        let is_sensitive = |found: &Captures| {
            let value = line[found.get_match().end()..].trim_matches(['"', '\'', ',', ' ']);
            found.get(1).is_none()
                && (value.is_empty() || !is_setting(value))
                && meaning_of(&found[2]) != Meaning::Harmless
        };
        // The items of a list need not be indented.
        let is_item = line.trim_start().starts_with("- ");
        if hidden_block.is_some_and(|outer| indent > outer || (indent == outer && is_item) || line.is_empty()) {
            let is_harmless = line.is_empty() || line.ends_with(": true") || line.ends_with(": false");
            lines.push(if is_harmless { without_random_words(&line) } else { format!("{}{HIDDEN}", &line[..indent]) });
        } else if let Some(found) = NAMED.captures_iter(&line).find(is_sensitive) {
            let (name, value) = line.split_at(found.get_match().end());
            let name_indent = line.len() - line.trim_start_matches([' ', '\t', '-']).len();
            hidden_block =
                if value.trim_matches(['|', '>', '-', '[', ' ']).is_empty() { Some(name_indent) } else { None };
            lines.push(format!("{}{}", without_random_words(name), if value.is_empty() { "" } else { HIDDEN }));
        } else {
            hidden_block = None;
            lines.push(without_random_words(&line));
        }
    }
    lines.join("\n")
}

/// Hides the values of flags with sensitive names. A value extends to the next flag.
fn without_sensitive_flags(line: &str) -> String {
    static FLAG: LazyLock<Regex> = LazyLock::new(|| pattern(r#"--([A-Za-z][A-Za-z0-9_.-]*)["']?[ \t]*[=:]?[ \t]*"#));
    static VARIABLE: LazyLock<Regex> = LazyLock::new(|| pattern(r#"^"?\$[{(]?[A-Z_][A-Z0-9_]*[})]?"?$"#));
    let mut parts = Vec::new();
    for part in line.replace(" --", "\0--").split('\0') {
        let flag = FLAG.captures_iter(part).find(|found| meaning_of(&found[1]) != Meaning::Harmless);
        let (name, value) = part.split_at(flag.map_or(part.len(), |found| found.get_match().end()));
        let is_harmless = is_setting(value.trim_matches(['"', '\'', ',', '\\', ' '])) || VARIABLE.is_match(value);
        parts.push(if is_harmless { part.to_owned() } else { format!("{name}{HIDDEN}") });
    }
    parts.join(" ")
}

fn without_random_words(text: &str) -> String {
    // The capture group matches what stays visible: digests, commit hashes and cloud resource IDs.
    static WORD: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(sha[0-9]+:[0-9a-f]+|(?::|revision[= ]|commit[= ])[0-9a-f]{40}(?-u:\b)|[a-z]+-[0-9a-f]{17}(?-u:\b))|[A-Za-z0-9+/_-]{16}[A-Za-z0-9+/_-]*=*",
        )
    });
    let hide = |found: &Captures| {
        let is_hidden =
            found.get(1).is_none() && (is_random(&found[0]) || found[0].split(['/', '-', '_']).any(is_random));
        if is_hidden { HIDDEN.to_owned() } else { found[0].to_owned() }
    };
    WORD.replace_all(text, hide).into_owned()
}

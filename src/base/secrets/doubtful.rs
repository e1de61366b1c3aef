//! Hides whatever in a text may be a credential, and leaves the rest for a reviewer to read.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::names::{Meaning, meaning_of};
use super::shapes::{HIDDEN, PLACED, is_filled_in, is_random, is_setting, password_in, without_credentials};
use crate::base::words::pattern;

pub fn without_doubtful(text: &str) -> String {
    static NAMED: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r#"(--)?([A-Za-z][A-Za-z0-9_.-]*)(?:\\?["'][ \t]*:|[ \t]*=|[ \t]*:(?:[ \t]|$))[ \t]*"#)
    });
    let hide_placed = |found: &Captures| found[0].replace(password_in(found), HIDDEN);
    let mut lines = Vec::new();
    // The indentation of a line whose name hides the lines under it.
    let mut hidden_block = None;
    for line in PLACED.replace_all(&without_credentials(text), hide_placed).split('\n') {
        let line = without_doubtful_flags(line);
        let indent = line.len() - line.trim_start().len();
        let is_doubtful = |found: &Captures| {
            let value = line[found.get_match().end()..].trim_matches(['"', '\'', ',', ' ']);
            found.get(1).is_none()
                && (value.is_empty() || !is_setting(value))
                && meaning_of(&found[2]) != Meaning::Harmless
        };
        // The items of a list need not be indented.
        let is_item = line.trim_start().starts_with("- ");
        if hidden_block.is_some_and(|outer| indent > outer || (indent == outer && is_item) || line.is_empty()) {
            let is_harmless = line.is_empty() || line.split_once(": ").is_some_and(|(_, value)| is_setting(value));
            lines.push(if is_harmless { without_random_words(&line) } else { format!("{}{HIDDEN}", &line[..indent]) });
        } else if let Some(found) = NAMED.captures_iter(&line).find(is_doubtful) {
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

/// A flag's value is one word of the shell.
fn without_doubtful_flags(line: &str) -> String {
    static FLAG: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r#"--([A-Za-z][A-Za-z0-9_.-]*)(?:=("[^"]*"|'[^']*'|\S+)|[ \t]+("[^"]*"|'[^']*'|[^\s-]\S*))"#)
    });
    let hide = |found: &Captures| {
        let value = found.get(2).or(found.get(3)).map_or("", |value| value.as_str());
        let plain = value.trim_matches(['"', '\'', ',']);
        if meaning_of(&found[1]) != Meaning::Harmless && !is_setting(plain) && !is_filled_in(plain) {
            format!("{}{HIDDEN}", &found[0][..found[0].len() - value.len()])
        } else {
            found[0].to_owned()
        }
    };
    FLAG.replace_all(line, hide).into_owned()
}

fn without_random_words(text: &str) -> String {
    // The group is for digests, commits, and a cloud's names for its resources.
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

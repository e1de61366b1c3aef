//! Hides the possibly secret parts of a string, and leaves the rest for a reviewer to read.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::names::{Meaning, meaning_of};
use super::shapes::{HIDDEN, PASSWORD_SYNTAX, is_random, is_setting, password_in, without_credentials};
use crate::base::words::pattern;

/// How the value of a sensitive key continues on the following lines.
enum Continuation {
    /// On the lines that are indented more than this, and on list items at this indentation.
    Indented(usize),
    /// Until this many more brackets have been closed.
    Brackets(usize),
    /// Until a line contains this delimiter.
    Delimited(String),
    /// On the next line, after a backslash.
    Escaped,
    /// Until the next section of an INI or TOML file.
    Section,
}

impl Continuation {
    fn of(value: &str, indent: usize) -> Self {
        static DELIMITER: LazyLock<Regex> = LazyLock::new(|| pattern(r#"^(?:("""|''')|<<-?\s*["']?(\w+))"#));
        if let Some(found) = DELIMITER.captures(value)
            && value.matches(password_in(&found)).count() == 1
        {
            return Self::Delimited(password_in(&found).to_owned());
        }
        match open_brackets(0, value) {
            0 if value.ends_with('\\') => Self::Escaped,
            0 => Self::Indented(indent),
            open => Self::Brackets(open),
        }
    }

    /// Returns whether a line is part of the value, and how the value continues after that line.
    fn read(self, line: &str) -> (bool, Option<Self>) {
        let content = line.trim_start();
        let indent = line.len() - content.len();
        let (is_inside, goes_on) = match &self {
            Self::Brackets(open) => {
                return (true, Some(open_brackets(*open, line)).filter(|open| *open > 0).map(Self::Brackets));
            }
            Self::Delimited(delimiter) => (true, !line.contains(delimiter)),
            Self::Escaped => (true, line.ends_with('\\')),
            Self::Section => (!content.starts_with('['), true),
            Self::Indented(outer) => {
                let is_item = indent == *outer && content.starts_with("- ");
                (indent > *outer || is_item || content.is_empty() || content.starts_with('#'), true)
            }
        };
        (is_inside, if is_inside && goes_on { Some(self) } else { None })
    }
}

fn open_brackets(already_open: usize, text: &str) -> usize {
    static STRING: LazyLock<Regex> = LazyLock::new(|| pattern(r#""(?:\\.|[^"\\])*"|'[^']*'"#));
    let code = STRING.replace_all(text, "");
    (already_open + code.matches(['[', '{']).count()).saturating_sub(code.matches([']', '}']).count())
}

pub fn without_possible_secrets(text: &str) -> String {
    static NAMED: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r#"(--)?([A-Za-z][A-Za-z0-9_.-]*)(?:\\?["'][ \t]*:|[ \t]*=|[ \t]*:(?:[ \t]|$))[ \t]*"#)
    });
    static SECTION: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?i)^\s*\[+(?:\w+\.)*(?:\w+[_-])?(?:tokens|passwords|secrets|credentials)\]+"));
    let hide_password = |found: &Captures| found[0].replace(password_in(found), HIDDEN);
    let mut lines = Vec::new();
    let mut continuation: Option<Continuation> = None;
    for whole_line in PASSWORD_SYNTAX.replace_all(&without_credentials(text), hide_password).split('\n') {
        let original = whole_line.trim_end_matches('\r');
        let line = without_sensitive_flags(original);
        let is_sensitive = |found: &Captures| {
            let value = line[found.get_match().end()..].trim_matches([',', ' ']);
            found.get(1).is_none()
                && (value.is_empty()
                    || value.starts_with("\"\"\"")
                    || value.starts_with("'''")
                    || !is_setting(value.trim_matches(['"', '\''])))
                && meaning_of(&found[2]) != Meaning::Harmless
        };
        let is_inside;
        (is_inside, continuation) = continuation.map_or((false, None), |each| each.read(original));
        let shown = if is_inside {
            let content = line.trim_start();
            let is_harmless = content.is_empty() || line.ends_with(": true") || line.ends_with(": false");
            if is_harmless {
                without_random_words(&line)
            } else {
                format!("{}{HIDDEN}", &line[..line.len() - content.len()])
            }
        } else if let Some(found) = NAMED.captures_iter(&line).find(is_sensitive) {
            let (name, value) = line.split_at(found.get_match().end());
            continuation = Some(Continuation::of(value, line.len() - line.trim_start_matches([' ', '\t', '-']).len()));
            format!("{}{}", without_random_words(name), if value.is_empty() { "" } else { HIDDEN })
        } else {
            continuation = SECTION.is_match(&line).then_some(Continuation::Section);
            without_random_words(&line)
        };
        lines.push(shown + &whole_line[original.len()..]);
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

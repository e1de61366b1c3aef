//! Helpers for formatting messages, suggesting names and compiling regular expressions.

use std::fmt::Display;

use regex::Regex;

/// Joins items with commas.
pub fn join<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// Lists cluster names. A long list ends in "and N more".
pub fn cluster_list<T: Display>(clusters: &[T]) -> String {
    const MOST: usize = 8;
    if clusters.len() <= MOST + 1 {
        return join(clusters);
    }
    format!("{} and {} more", join(&clusters[..MOST]), clusters.len() - MOST)
}

/// Formats a number with its noun: `1 file`, `2 files`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Escapes control and bidirectional characters, so that untrusted text prints on one line and cannot move the cursor.
pub fn printable(text: &str) -> String {
    let mut printable = String::new();
    for character in text.chars() {
        if character.is_control() || ('\u{202a}'..='\u{202e}').contains(&character) {
            printable.extend(character.escape_default());
        } else {
            printable.push(character);
        }
    }
    printable
}

/// Returns the case-insensitive edit distance between two names.
pub fn typos_between(first: &str, second: &str) -> usize {
    strsim::damerau_levenshtein(&first.to_lowercase(), &second.to_lowercase())
}

/// Returns the known name that `name` is most likely a typo for.
pub fn nearest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let most_typos = name.to_lowercase().len().div_ceil(3);
    let (typos, closest) = known.into_iter().map(|each| (typos_between(name, each), each)).min()?;
    if typos <= most_typos { Some(closest) } else { None }
}

/// Compiles a hard-coded regular expression. Panics if it is invalid.
pub fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("our own patterns are valid")
}

/// Splits a name such as `dbPassword`, `DB_PASSWORD` or `--db.password` into lower-case words.
pub fn words_in(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for (previous, letter) in [' '].into_iter().chain(name.chars()).zip(name.chars()) {
        if previous.is_ascii_lowercase() && letter.is_ascii_uppercase() {
            spaced.push(' ');
        }
        spaced.push(if letter.is_ascii_alphabetic() { letter.to_ascii_lowercase() } else { ' ' });
    }
    spaced.split_whitespace().map(str::to_owned).collect()
}

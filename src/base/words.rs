//! Pieces of messages, and finding words in text.

use std::fmt::Display;

use regex::Regex;

/// Items separated by commas.
pub fn join<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// The first few, and the number of the others.
pub fn cluster_list<T: Display>(clusters: &[T]) -> String {
    const MOST: usize = 8;
    if clusters.len() <= MOST + 1 {
        return join(clusters);
    }
    format!("{} and {} more", join(&clusters[..MOST]), clusters.len() - MOST)
}

/// A number with its noun: `1 file`, `2 files`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Text from a chart, a recipe or a cluster on one line, unable to move a cursor or turn the text around.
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

/// The number of typos between two names, whatever their case.
pub fn typos_between(first: &str, second: &str) -> usize {
    strsim::damerau_levenshtein(&first.to_lowercase(), &second.to_lowercase())
}

/// The known name that `name` is most likely a typo for.
pub fn nearest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let most_typos = name.to_lowercase().len().div_ceil(3);
    let (typos, closest) = known.into_iter().map(|each| (typos_between(name, each), each)).min()?;
    if typos <= most_typos { Some(closest) } else { None }
}

/// A regular expression that is written in our source.
pub fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("our own patterns are valid")
}

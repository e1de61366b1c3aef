//! All YAML passes through here. It is read as Kubernetes reads it, and written so that
//! YAML 1.1, YAML 1.2 and Go readers agree on what it means.

pub mod edit;
mod node;
mod read;
mod scalar;
mod tree;

use std::sync::{Arc, LazyLock};

use regex::Regex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::diagnostic::{Context, Diagnostic, Report, Result};
use super::source::SourceFile;
use super::words::{join, pattern};

pub use node::{Content, Node};
pub use read::{Dialect, MAX_DEPTH, MAX_VALUES};
pub use scalar::number_changes;

/// Parses the documents of a hand-written file, with a span for every value.
pub fn read_nodes(source: &Arc<SourceFile>, warnings: &mut Report) -> Result<Vec<Node>> {
    read::documents(source, Dialect::HandWritten, warnings)
}

/// Like [`read_nodes`], but follows the parsing rules of Helm and kubectl.
pub fn read_kubernetes_nodes(source: &Arc<SourceFile>, warnings: &mut Report) -> Result<Vec<Node>> {
    read::documents(source, Dialect::Kubernetes, warnings)
}

/// Parses the documents of a YAML stream, without spans.
pub fn read_values(source: &Arc<SourceFile>, dialect: Dialect, warnings: &mut Report) -> Result<Vec<Value>> {
    read::documents(source, dialect, warnings)
}

/// Parses machine-written YAML. Returns the first document, or null if there is none.
pub fn read_value(name: &str, text: &str) -> Result<Value> {
    let documents = read_values(&SourceFile::detached(name, text), Dialect::Kubernetes, &mut Report::default())?;
    Ok(documents.into_iter().next().unwrap_or_default())
}

/// Returns the documents in `text`, or an empty list if `text` is not valid YAML.
pub fn documents_in(text: &str) -> Vec<Value> {
    read_values(&SourceFile::detached("text", text), Dialect::Kubernetes, &mut Report::default()).unwrap_or_default()
}

/// Returns what YAML makes of an unquoted scalar. Only a number or a boolean that is written back the same is not a string.
pub fn plain_scalar(text: &str) -> Value {
    let is_same = |value: &Value| (value.is_number() || value.is_boolean()) && value.to_string().as_str() == text;
    scalar::resolve(text).filter(is_same).unwrap_or(text.into())
}

/// Parses and migrates a file that aicr wrote earlier. Fails before deserializing if its format is too new.
pub fn read_versioned<T: DeserializeOwned>(name: &str, text: &str, format: u32, migrate: fn(&mut Value)) -> Result<T> {
    let mut value = read_value(name, text)?;
    if let Some(found) = value["format"].as_u64()
        && found > u64::from(format)
    {
        let message = format!("{name} has format {found}, and this aicr reads up to format {format}: upgrade aicr");
        return Diagnostic::error(message).into();
    }
    migrate(&mut value);
    serde_json::from_value(value).context(|| format!("{name} is damaged; restore it from Git"))
}

/// Serializes one document. Ambiguous strings are quoted, and long lines are not folded.
pub fn write(data: &impl Serialize) -> String {
    static STARTS_WITH_TAB: LazyLock<Regex> = LazyLock::new(|| pattern(r"\|[-+0-9]*\n[ \n]*\t"));
    let with_blocks = |has_linked_charts| {
        let mut options = serde_saphyr::SerializerOptions::default();
        options.folded_wrap_chars = usize::MAX;
        options.prefer_block_scalars = has_linked_charts;
        serde_saphyr::to_string_with_options(data, options).expect("JSON-shaped data can always be written as YAML")
    };
    let text = with_blocks(true);
    // Go's parser treats a tab at the start of a block scalar as indentation, and rejects it.
    if text.contains('\t') && STARTS_WITH_TAB.is_match(&text) { with_blocks(false) } else { text }
}

/// Inserts a blank line and a heading comment before each group of entries under a top-level key.
/// Git treats edits to adjacent lines as a conflict. The gap lets new groups and edits to different groups merge.
pub fn with_groups_apart(document: &str, key: &str, group_of: fn(&str) -> &str) -> String {
    let (mut spaced, mut is_inside, mut last_group) = (String::new(), false, None);
    for line in document.split_inclusive('\n') {
        match line.strip_prefix("  ").map(group_of) {
            None => is_inside = line.strip_prefix(key) == Some(":\n"),
            Some(group) if is_inside && last_group.replace(group) != Some(group) => {
                spaced += &format!("\n  # {}\n", group.trim())
            }
            Some(_) => {}
        }
        spaced += line;
    }
    spaced
}

/// Serializes a value in flow style, for a line that users paste.
pub fn write_on_one_line(value: &Value) -> String {
    static WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[A-Za-z/][A-Za-z0-9/._~-]*$"));
    match value {
        Value::String(text) if WORD.is_match(text) && scalar::resolve(text).as_ref() == Some(value) => text.clone(),
        Value::Array(items) => format!("[{}]", join(items.iter().map(write_on_one_line))),
        Value::Object(fields) => {
            let entry = |(key, field): (&String, _)| {
                format!("{}: {}", write_on_one_line(&key.as_str().into()), write_on_one_line(field))
            };
            format!("{{{}}}", join(fields.iter().map(entry)))
        }
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {

    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};
    use serde_json::json;

    use super::*;

    /// Generates arbitrary strings, many of them with YAML syntax or keywords.
    fn awkward_string() -> impl Strategy<Value = String> {
        let words = "(y|N|on|Off|yes|null|~|=|<<|---|\\.\\.\\.|\\.inf|\\.NaN|0x1F|0o7|0b1|089|1_000|1e3|1:30|2024-01-02|2024-01-02 03:04:05)";
        prop_oneof![
            any::<String>(),
            words,
            "[-+0-9._exo:]{1,6}",
            "[ a\n\r\t#:'\"|>&*!%@`{}\\[\\],?\\\\\u{85}\u{2028}\u{feff}-]{0,8}"
        ]
    }

    proptest! {
        #![proptest_config(Config { cases: 3000, rng_seed: RngSeed::Fixed(2026), failure_persistence: None, ..Config::default() })]

        #[test]
        fn any_string_survives_a_round_trip(text in awkward_string()) {
            let document = json!({"value": text, "list": [text, {"inner": text}], "keys": {&text: 1}});
            prop_assert_eq!(read_value("test", &write(&document)).unwrap(), document);
        }

        #[test]
        fn no_text_makes_the_reader_panic(text in "[a-c0 \n:#'\"|>&*!{}\\[\\],?<é-]{0,40}") {
            let source = SourceFile::detached("input", &text);
            if let Err(report) = read_nodes(&source, &mut Default::default()) {
                prop_assert!(report.to_string().contains("input"));
            }
        }
    }
}

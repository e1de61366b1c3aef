//! All YAML passes through here. It is read as Kubernetes reads it, and written so that
//! YAML 1.1, YAML 1.2 and Go readers agree on what it means.

mod node;
mod read;
mod scalar;

use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use node::{Content, Node};
pub use read::{Dialect, Document, MAX_DEPTH};
pub use scalar::number_changes;

use crate::diagnostic::{Context, Report, Result};
use crate::source::Source;

/// The documents of a hand-written file, with the place of every value.
pub fn read_nodes(source: &Arc<Source>, warnings: &mut Report) -> Result<Vec<Node>> {
    let documents = read::documents(source, Dialect::HandWritten, warnings)?;
    Ok(documents.into_iter().map(|document| document.root).collect())
}

/// The documents of a stream, without places.
pub fn read_values(source: &Arc<Source>, dialect: Dialect, warnings: &mut Report) -> Result<Vec<Document<Value>>> {
    read::documents(source, dialect, warnings)
}

/// The first document of a machine-written text, or null if it has none.
pub fn read_value(name: &str, text: &str) -> Result<Value> {
    let documents = read_values(&Source::detached(name, text), Dialect::Kubernetes, &mut Report::default())?;
    Ok(documents.into_iter().next().map(|document| document.root).unwrap_or_default())
}

/// A file that the compiler wrote earlier. One from a newer format is refused before it is interpreted.
pub fn read_versioned<T: DeserializeOwned>(name: &str, text: &str, format: u32) -> Result<T> {
    let value = read_value(name, text)?;
    match value["format"].as_u64() {
        Some(found) if found > u64::from(format) => None
            .context(|| format!("{name} has format {found}, and this aicr reads up to format {format}: upgrade aicr")),
        _ => serde_json::from_value(value).context(|| format!("{name} is damaged; restore it from Git")),
    }
}

/// One document, with every ambiguous string quoted and no line folded.
pub fn write(data: &impl Serialize) -> String {
    let mut options = serde_saphyr::SerializerOptions::default();
    options.folded_wrap_chars = usize::MAX;
    serde_saphyr::to_string_with_options(data, options).expect("JSON-shaped data can always be written as YAML")
}

//! Wraps a component's Go templates as a small chart, so that Helm renders them.

use std::sync::{Arc, LazyLock};

use regex::{Captures, Regex};
use serde_json::json;

use super::upstream::DataFolder;
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::paths::slashed;
use crate::base::source::SourceFile;
use crate::base::words::pattern;
use crate::base::yaml::{self, Node};
use crate::host::files::read_source;
use crate::host::new_files::NewFiles;

pub fn chart_metadata(chart: &str, version: Option<&str>) -> String {
    let version = version.map_or("0.1.0", |version| version.trim_start_matches('v'));
    yaml::write(&json!({"apiVersion": "v2", "name": chart, "version": version}))
}

pub fn templates(data: &DataFolder, templates: &[Node]) -> Result<NewFiles> {
    let mut files = NewFiles::new();
    for (index, written) in templates.iter().enumerate() {
        let path = data.file(written)?;
        let source = read_source(&path, &slashed(&path))?;
        // Helm skips a template whose name starts with `_`, and files in different folders may share a name.
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_usable = !name.starts_with(['_', '.']) && !files.contains_key(&format!("templates/{name}"));
        let name = if is_usable { name.into_owned() } else { format!("{index}-{name}") };
        files.insert(format!("templates/{name}"), with_strict_default(&source)?);
    }
    Ok(files)
}

/// Rewrites uses of `default`. Helm's also replaces `false` and `0`, while NVIDIA AICR's replaces only nil
/// and the empty string. Without the rewrite, `enabled: false` could become true.
fn with_strict_default(source: &Arc<SourceFile>) -> Result<String> {
    const OPERAND: &str = r#"("[^"]*"|[$.\w-]+)"#;
    static ACTION: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?s)\{\{.*?\}\}"));
    let piped = pattern(&format!(r"(\{{\{{-?\s*|\(\s*|:?=\s*){OPERAND}\s*\|\s*default\s+{OPERAND}"));
    let called = pattern(&format!(r"(\{{\{{-?\s*|\(\s*|:?=\s*)default\s+{OPERAND}\s+{OPERAND}"));
    let left = pattern(r"[\s(|{]default\s");
    let strict = |start: &str, value: &str, fallback: &str| {
        format!(r#"{start}ternary {fallback} {value} (or (kindIs "invalid" {value}) (eq (toString {value}) ""))"#)
    };
    let mut unsupported = None;
    let text = ACTION.replace_all(&source.text, |action: &Captures| {
        let text = piped.replace_all(&action[0], |found: &Captures| strict(&found[1], &found[2], &found[3]));
        let text = called.replace_all(&text, |found: &Captures| strict(&found[1], &found[3], &found[2])).into_owned();
        if left.is_match(&text) && !text.contains("/*") {
            unsupported = action.get(0).map(|found| found.range());
        }
        text
    });
    match unsupported {
        Some(range) => Diagnostic::error("cannot import this use of `default`: Helm's also replaces `false` and `0`")
            .at(&source.span(range))
            .hint("assign the value to a variable first, and write `$value | default \"x\"`")
            .into(),
        None => Ok(text.into_owned()),
    }
}

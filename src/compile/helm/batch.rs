//! Renders many variants of a chart's values in one run of Helm, where the result is certain to be that of a plain run.
//!
//! An added template renders each variant, and prints the files that differ from those of Helm's own values. The
//! variant's output is Helm's output with those documents replaced.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use regex::Regex;
use serde::Serialize;
use serde_json::{Value, json};

use super::chart::{ChartFiles, dependencies, read_yaml, subcharts};
use super::template_text::{actions, templates};
use super::variants::Change;
use crate::base::json::{entries, text};
use crate::base::source::SourceFile;
use crate::base::words::pattern;
use crate::base::yaml::{self, Dialect};

/// Helm runs the deepest template first.
pub const DRIVER_FILE: &str = "templates/aicr/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/batch.yaml";

/// The charts and templates of a chart, by the names that Helm's engine gives them.
#[derive(Default, Serialize)]
pub struct Layout {
    charts: Vec<ChartEntry>,
    /// In the order in which Helm runs them.
    files: Vec<FileEntry>,
    /// Each values schema, with the keys that lead to its chart's values.
    #[serde(skip)]
    schemas: Vec<(Vec<String>, Value)>,
}

#[derive(Serialize)]
struct ChartEntry {
    name: String,
    path: String,
    parent: String,
    subcharts: Vec<String>,
}

#[derive(Serialize)]
struct FileEntry {
    chart: String,
    name: String,
}

impl Layout {
    /// Returns `None` if a batch could render the chart differently.
    pub fn of(files: &ChartFiles) -> Option<Self> {
        // A batch gives `.Template` another Go type, and does not restore `.Subcharts`.
        static TELLS_A_BATCH: LazyLock<Regex> = LazyLock::new(|| {
            pattern(
                r"\b(?:type(?:Of|Is|IsLike)|printf)\b.*\.Template[^.\w]|\.Template\.[^NB]|\b(?:set|unset)\s+\S*\.Subcharts\s",
            )
        });
        if templates(files).any(|(_, template)| actions(&template).any(|action| TELLS_A_BATCH.is_match(action))) {
            return None;
        }
        let mut layout = Self::default();
        layout.add_chart(files, "", text(&read_yaml(files, "Chart.yaml")?["name"]), "", &[])?;
        layout
            .files
            .sort_by(|a, b| (b.name.matches('/').count(), &b.name).cmp(&(a.name.matches('/').count(), &a.name)));
        let runs_first =
            layout.files.first().is_none_or(|file| file.name.matches('/').count() < DRIVER_FILE.matches('/').count());
        runs_first.then_some(layout)
    }

    fn add_chart(&mut self, files: &ChartFiles, folder: &str, name: &str, parent: &str, keys: &[String]) -> Option<()> {
        let path = if parent.is_empty() { name.to_owned() } else { format!("{parent}/charts/{name}") };
        let is_library = read_yaml(files, &format!("{folder}Chart.yaml"))?["type"] == "library";
        if dependencies(files, folder).iter().any(|each| !each["import-values"].is_null())
            || self.charts.iter().any(|each| each.path == path)
        {
            return None;
        }
        if let Some(schema) = files.get(&format!("{folder}values.schema.json")) {
            self.schemas.push((keys.to_vec(), serde_json::from_slice(schema).ok()?));
        }
        for inner in files.keys().filter_map(|file| file.strip_prefix(folder)) {
            let is_partial = inner.rsplit('/').next().is_some_and(|file| file.starts_with('_'));
            if inner.starts_with("templates/") && !is_partial && !is_library {
                self.files.push(FileEntry { chart: path.clone(), name: format!("{path}/{inner}") });
            }
        }
        let subcharts = subcharts(files, folder);
        let names = subcharts.iter().map(|(name, _)| name.clone()).collect();
        self.charts.push(ChartEntry {
            name: name.to_owned(),
            path: path.clone(),
            parent: parent.to_owned(),
            subcharts: names,
        });
        for (name, folder) in &subcharts {
            self.add_chart(files, folder, name, &path, &[keys, std::slice::from_ref(name)].concat())?;
        }
        Some(())
    }

    /// Whether every schema that accepts a value also accepts any other value of its type. A batch skips the schemas.
    pub fn allows(&self, (keys, _): &Change) -> bool {
        self.schemas.iter().all(|(start, schema)| {
            keys.strip_prefix(&start[..]).is_none_or(|rest| checks_only_types(schema, schema, rest, 0))
        })
    }

    /// Returns the template that renders Helm's own values, and then each variant.
    pub fn driver(&self, variants: &[Vec<Change>]) -> Vec<u8> {
        let mut input = json!(self);
        input["variants"] = json!([&[Vec::new()], variants].concat());
        include_str!("batch.tpl").replace("INPUT", &BASE64_STANDARD.encode(input.to_string())).into_bytes()
    }
}

fn checks_only_types(root: &Value, schema: &Value, keys: &[String], depth: usize) -> bool {
    const MOST_REFERENCES: usize = 100;
    const HARMLESS: [&str; 13] = [
        "$comment",
        "$defs",
        "$id",
        "$schema",
        "default",
        "definitions",
        "deprecated",
        "description",
        "examples",
        "form",
        "required",
        "title",
        "type",
    ];
    let holds = |inner: &Value, keys| depth < MOST_REFERENCES && checks_only_types(root, inner, keys, depth + 1);
    entries(schema).all(|(keyword, inner)| match (keyword.as_str(), keys) {
        ("$ref", _) => text(inner)
            .strip_prefix('#')
            .and_then(|pointer| root.pointer(pointer))
            .is_some_and(|target| holds(target, keys)),
        ("properties", [key, rest @ ..]) => holds(&inner[key], rest),
        ("additionalProperties", [key, rest @ ..]) => !schema["properties"][key].is_null() || holds(inner, rest),
        // A nested `$id` changes what a reference means.
        ("$id", _) => std::ptr::eq(root, schema),
        (keyword, _) => HARMLESS.contains(&keyword),
    })
}

/// The documents in which one variant differs: each is Helm's text with its `# Source` line, and the variant's.
pub type Replacements = Vec<(String, String)>;

/// Splits the output of a batch into Helm's own output and the replacements of each variant. A variant is `None` if
/// Helm might sort, skip or refuse its documents differently.
pub fn split_output(output: &str) -> Option<(String, Vec<Option<Replacements>>)> {
    let marker = output.find(&format!("/{DRIVER_FILE}\nkind: PriorityClass\nresults: "))?;
    let start = output[..marker].rfind("---\n# Source: ")?;
    let (encoded, rest) = output[marker..].split_once("results: ")?.1.split_once('\n')?;
    let results: Vec<BTreeMap<String, [String; 2]>> =
        serde_json::from_slice(&BASE64_STANDARD.decode(encoded).ok()?).ok()?;
    let decode = |encoded: &String| {
        Some(String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()?.replace("<no value>", ""))
    };
    let variant = |files: &BTreeMap<String, [String; 2]>| {
        let mut all = Vec::new();
        for (name, [old, new]) in files.iter().filter(|(name, _)| !name.ends_with("NOTES.txt")) {
            all.extend(replacements(name, &decode(old)?, &decode(new)?)?);
        }
        Some(all)
    };
    Some((format!("{}{rest}", &output[..start]), results.iter().skip(1).map(variant).collect()))
}

fn replacements(file: &str, old: &str, new: &str) -> Option<Replacements> {
    let [old, new] = [old, new].map(|text| Vec::from_iter(text.split("\n---")));
    let mut all = Vec::new();
    for (index, (old, new)) in old.iter().zip(&new).enumerate().filter(|(_, (old, new))| old != new) {
        let [old, new] =
            [old, new].map(|text| if index == 0 { text.trim_start().trim_start_matches("---") } else { text });
        let has_same_end = old[old.trim_end().len()..] == new[new.trim_end().len()..];
        if !has_same_end || head_of(old)? != head_of(new)? {
            return None;
        }
        all.push([old, new].map(|text| format!("---\n# Source: {file}\n{}\n", text.trim())).into());
    }
    (old.len() == new.len()).then_some(all)
}

/// Returns the fields by which Helm sorts a document, or `None` if Helm might not read them.
fn head_of(document: &str) -> Option<Value> {
    let parsed =
        yaml::read_values(&SourceFile::detached("", document), Dialect::Kubernetes, &mut Default::default()).ok()?;
    let [object] = &parsed[..] else { return None };
    let annotations = &object["metadata"]["annotations"];
    let is_plain = object["metadata"]["name"].is_string() && (annotations.is_null() || annotations.is_object());
    let hooks = Vec::from_iter(entries(annotations).filter(|(key, _)| key.starts_with("helm.sh/")));
    (is_plain && entries(annotations).all(|(_, value)| value.is_string()))
        .then(|| json!([object["apiVersion"], object["kind"], hooks]))
}

/// Returns a variant's output. Returns `None` unless each old document is in `output` exactly once.
pub fn replace(output: &str, replacements: &Replacements) -> Option<String> {
    let mut found = Vec::new();
    for (old, new) in replacements {
        let is_whole = |start: &usize| {
            let rest = output[start + old.len()..].trim_start();
            rest.is_empty() || rest.starts_with("---\n")
        };
        let mut starts = memchr::memmem::find_iter(output.as_bytes(), old).filter(is_whole);
        let (Some(start), None) = (starts.next(), starts.next()) else { return None };
        found.push((start, old.len(), new));
    }
    found.sort();
    let (mut result, mut done) = (String::with_capacity(output.len()), 0);
    for (start, length, new) in found {
        result += output.get(done..start)?;
        result += new;
        done = start + length;
    }
    Some(result + &output[done..])
}

//! Parses the output of `helm template` into objects, and defines their cached form.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::digest::Digest;
use crate::base::source::SourceFile;
use crate::base::yaml::{self, Dialect};
use crate::compile::helm::chart::Chart;
use crate::compile::helm::key_order::sort_unstable_keys;
use crate::compile::helm::render::Rendered;
use crate::kubernetes::{Body, Object, ObjectId, Origin};

pub struct HelmOutput {
    pub text: String,
    /// The unknown hook events that made Helm skip an object.
    pub unknown_hooks: Vec<String>,
}

impl AsRef<str> for HelmOutput {
    fn as_ref(&self) -> &str {
        &self.text
    }
}

/// The comment that Helm prints before each document of a template, but only before the first of a file in `crds/`.
const SOURCE_COMMENT: &str = "---\n# Source: ";

impl HelmOutput {
    /// Splits the output before each `# Source:` comment. Similar renders then share most of their cache entries.
    pub fn rendered_files(&self) -> Vec<RenderedFile<'_>> {
        let marks = memchr::memmem::find_iter(self.text.as_bytes(), SOURCE_COMMENT);
        let ends = marks.filter(|offset| self.text[..*offset].ends_with('\n')).chain([self.text.len()]);
        let (mut rendered_files, mut start) = (Vec::new(), 0);
        for end in ends {
            rendered_files.push(RenderedFile(&self.text[start..end]));
            start = end;
        }
        rendered_files
    }

    pub fn warnings(&self, chart: &Chart) -> Vec<String> {
        let warning = |event| format!("Helm skipped an object of {chart} that has the unknown hook {event}");
        self.unknown_hooks.iter().map(warning).collect()
    }
}

/// One or more complete YAML documents from one file of a chart.
pub struct RenderedFile<'a>(&'a str);

impl RenderedFile<'_> {
    /// Returns the cache key. It includes the chart, because warnings name the chart.
    pub fn digest(&self, chart: &Chart) -> Digest {
        Digest::of([&chart.to_string(), "\n", self.0])
    }

    pub fn parse(&self, chart: &Chart) -> Result<Rendered> {
        let named = self.0.strip_prefix(SOURCE_COMMENT).and_then(|rest| rest.lines().next());
        let template = named.map_or_else(|| chart.to_string(), str::to_owned);
        // The offending line is not quoted, because it could be part of a Secret.
        let name_the_template = |error: Diagnostic| {
            Diagnostic::error(format!("{template} renders YAML that cannot be read: {}", error.message))
                .hint("check the values that this template prints")
        };
        let mut report = Report::default();
        let output = SourceFile::detached(format!("the output of {chart}"), self.0);
        let documents = yaml::read_values(&output, Dialect::Kubernetes, &mut report);
        let mut objects = Vec::new();
        for mut document in documents.map_err(|errors| errors.map(name_the_template))? {
            sort_unstable_keys(&mut document);
            if document != json!({}) {
                objects.extend(Object::all_in(document, &Origin::Chart(template.clone()))?);
            }
        }
        let warnings = report.diagnostics().iter().map(|warning| warning.message.clone()).collect();
        Ok(Rendered { objects, warnings })
    }
}

/// A cached render: the keys of its rendered files, and Helm's warnings.
#[derive(Serialize, Deserialize)]
pub struct RenderedFileList {
    pub rendered_files: Vec<Digest>,
    pub warnings: Vec<String>,
}

impl RenderedFileList {
    pub fn digest(&self) -> Digest {
        Digest::of(self.rendered_files.iter().map(Digest::full).chain(self.warnings.iter().map(String::as_str)))
    }

    /// Combines the parsed files into one render.
    pub fn joined(&self, parsed: &[Arc<Rendered>]) -> Rendered {
        Rendered {
            objects: parsed.iter().flat_map(|rendered_file| &rendered_file.objects).cloned().collect(),
            warnings: parsed
                .iter()
                .flat_map(|rendered_file| &rendered_file.warnings)
                .chain(&self.warnings)
                .cloned()
                .collect(),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct CachedRenderedFile {
    objects: Vec<CachedObject>,
    warnings: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct CachedObject {
    id: ObjectId,
    api_version: String,
    metadata: String,
    body: Arc<Body>,
    template: String,
}

impl From<&Rendered> for CachedRenderedFile {
    fn from(rendered: &Rendered) -> Self {
        let objects = rendered.objects.iter().map(|object| CachedObject {
            id: object.id.clone(),
            api_version: object.api_version.clone(),
            metadata: Value::Object(object.metadata.clone()).to_string(),
            body: object.body.clone(),
            template: object.origin.to_string(),
        });
        Self { objects: objects.collect(), warnings: rendered.warnings.clone() }
    }
}

impl From<CachedRenderedFile> for Rendered {
    fn from(cached: CachedRenderedFile) -> Self {
        let objects = cached.objects.into_iter().map(|object| Object {
            id: object.id,
            api_version: object.api_version,
            metadata: serde_json::from_str(&object.metadata)
                .expect("this JSON was written from a map and has a checksum"),
            body: object.body,
            origin: Origin::Chart(object.template),
        });
        Self { objects: objects.collect(), warnings: cached.warnings }
    }
}

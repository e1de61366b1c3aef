//! From the text that Helm prints to objects, and their form in the cache.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::digest::Digest;
use crate::base::source::SourceFile;
use crate::base::yaml::{self, Dialect};
use crate::compile::world::chart::Chart;
use crate::compile::world::render::Rendered;
use crate::kubernetes::{Body, Object, ObjectId, Origin};

pub struct Printed {
    pub text: String,
    /// The hook events for which Helm left an object out.
    pub unknown_hooks: Vec<String>,
}

impl Printed {
    pub fn digest(&self) -> Digest {
        Digest::of([&self.text].into_iter().chain(&self.unknown_hooks))
    }

    pub fn parse(&self, chart: &Chart) -> Result<Rendered> {
        let output = SourceFile::detached(format!("the output of {chart}"), &self.text);
        let templates = template_starts(&output.text);
        let template_at = |offset: usize| {
            let earlier = templates.range(..=offset).next_back();
            earlier.map_or_else(|| chart.to_string(), |(_, name)| (*name).to_owned())
        };
        // The offending line is not quoted: it could be a Secret's.
        let name_the_template = |error: Diagnostic| {
            let template = template_at(error.spans.first().map_or(0, |span| span.range.start));
            Diagnostic::error(format!("{template} renders what cannot be read: {}", error.message))
                .hint("check the values that this template prints")
        };
        let mut report = Report::default();
        let documents = yaml::read_values(&output, Dialect::Kubernetes, &mut report);
        let mut objects = Vec::new();
        for document in documents.map_err(|errors| errors.map(name_the_template))? {
            if document.root != json!({}) {
                objects.extend(Object::all_in(document.root, &Origin::Chart(template_at(document.offset)))?);
            }
        }
        let mut warnings: Vec<_> = report.diagnostics().iter().map(|warning| warning.message.clone()).collect();
        for event in &self.unknown_hooks {
            warnings.push(format!("Helm left an object of {chart} out, because it does not know the hook {event}"));
        }
        Ok(Rendered { objects, warnings })
    }
}

/// The name of each file of the chart, by the offset at which its output starts. Helm marks
/// each document of a template, but only the first document of a file in `crds/`.
fn template_starts(output: &str) -> BTreeMap<usize, &str> {
    const MARK: &str = "# Source: ";
    let mut starts = BTreeMap::new();
    for (offset, _) in output.match_indices(MARK) {
        if (offset == 0 || output[..offset].ends_with('\n'))
            && let Some(name) = output[offset + MARK.len()..].lines().next()
        {
            starts.insert(offset, name);
        }
    }
    starts
}

#[derive(Serialize, Deserialize)]
pub struct CachedRender {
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

impl From<&Rendered> for CachedRender {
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

impl From<CachedRender> for Rendered {
    fn from(cached: CachedRender) -> Self {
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

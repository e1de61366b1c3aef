//! From the text that Helm prints to objects.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::binary::Printed;
use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::source::Source;
use crate::base::yaml::{self, Dialect};
use crate::kubernetes::{Body, Object, ObjectId, Origin};

pub struct Rendered {
    pub objects: Vec<Object>,
    pub warnings: Vec<String>,
}

/// The cached form of [`Rendered`].
#[derive(Serialize, Deserialize)]
pub struct Stored {
    objects: Vec<StoredObject>,
    warnings: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct StoredObject {
    id: ObjectId,
    api_version: String,
    metadata: String,
    body: Arc<Body>,
    file: String,
}

impl Rendered {
    pub fn parse(chart: &str, printed: &Printed) -> Result<Self> {
        const MARK: &str = "# Source: ";
        let source = Source::detached(format!("the output of {chart}"), &printed.text);
        let starts_line = |offset: usize| offset == 0 || source.text.as_bytes()[offset - 1] == b'\n';
        let marks: Vec<usize> =
            source.text.match_indices(MARK).map(|(offset, _)| offset).filter(|offset| starts_line(*offset)).collect();
        // Helm marks each template document, but only the first document of a file in crds/.
        let file_at = |offset: usize| {
            let mark = marks[..marks.partition_point(|mark| *mark <= offset)].last();
            mark.and_then(|mark| source.text[mark + MARK.len()..].lines().next()).unwrap_or(chart).to_owned()
        };
        let mut warnings = Report::default();
        // The offending line is not quoted: it could be a Secret's.
        let documents = yaml::read_values(&source, Dialect::Kubernetes, &mut warnings).map_err(|errors| {
            errors.map(|error| {
                let file = file_at(error.spans.first().map_or(0, |span| span.range.start));
                Diagnostic::error(format!("{file} renders what cannot be read: {}", error.message))
                    .hint("check the values that this template prints")
            })
        })?;
        let mut objects = Vec::new();
        for document in
            documents.into_iter().filter(|document| document.root.as_object().is_none_or(|map| !map.is_empty()))
        {
            objects.extend(Object::all_in(document.root, &Origin::Chart(file_at(document.offset)))?);
        }
        let skipped = printed
            .notes
            .lines()
            .map(|note| format!("Helm left an object of {chart} out, because it does not know the hook {note}"));
        Ok(Self {
            objects,
            warnings: warnings.diagnostics().iter().map(|each| each.message.clone()).chain(skipped).collect(),
        })
    }

    pub fn to_stored(&self) -> Stored {
        let objects = self.objects.iter().map(|object| StoredObject {
            id: object.id.clone(),
            api_version: object.api_version.clone(),
            metadata: Value::Object(object.metadata.clone()).to_string(),
            body: object.body.clone(),
            file: object.origin.to_string(),
        });
        Stored { objects: objects.collect(), warnings: self.warnings.clone() }
    }

    pub fn from_stored(stored: Stored) -> Self {
        let objects = stored.objects.into_iter().map(|object| Object {
            id: object.id,
            api_version: object.api_version,
            metadata: serde_json::from_str(&object.metadata)
                .expect("this JSON was written from a map and has a checksum"),
            body: object.body,
            origin: Origin::Chart(object.file),
        });
        Self { objects: objects.collect(), warnings: stored.warnings }
    }
}

/// The folder, inside its chart, of an object that Helm copied from a `crds/` and did not template.
pub fn crds_folder(object: &Object) -> Option<&str> {
    let Origin::Chart(file) = &object.origin else { return None };
    let (folder, _) = file.split_once('/')?.1.rsplit_once('/')?;
    let parts: Vec<_> = folder.split('/').collect();
    // Skip each `charts/NAME`, since a subchart may itself be named `crds`.
    (parts.chunks(2).find(|pair| pair[0] != "charts")?[0] == "crds").then_some(folder)
}

//! Reads `aicr.yaml`.

use std::sync::Arc;

use serde_json::Value;

use super::project::{Loaded, SETTINGS_FILE};
use super::{conform, documents};
use crate::base::diagnostic::{Diagnostic, Report};
use crate::base::paths::inner_path;
use crate::base::source::SourceFile;
use crate::base::yaml::{self, Node};
use crate::language::{Settings, settings_schema};
use crate::secrets;

/// Returns `None` if the file does not match its schema. The errors are then in `report`.
pub fn read_settings(file: &Arc<SourceFile>, report: &mut Report) -> Option<Loaded<Settings>> {
    let documents = yaml::read_nodes(file, report);
    let mut documents = report.keep(documents)?.into_iter();
    let mut node = documents.next().unwrap_or_else(|| Node::new(Value::Null, &file.line_span(1)));
    if let Some(second) = documents.next() {
        let error = Diagnostic::error(format!("{SETTINGS_FILE} holds more than one document"));
        report.push(error.at(&second.span).hint("move the other documents to a file under recipes/"));
    }
    documents::expand_short_forms(&mut node);
    conform::refuse_unexpanded_references(&node, &[], report);
    conform::conform(&mut node, &settings_schema(), report);
    if report.has_errors() {
        return None;
    }
    let mut settings = report.keep(Loaded::from_node(node))?;
    normalise_out(&mut settings, report);
    normalise_path(&mut settings, report);
    Some(settings)
}

fn normalise_out(settings: &mut Loaded<Settings>, report: &mut Report) {
    const RESERVED: [&str; 4] = ["", "recipes", "overlays", ".git"];
    let out = inner_path(&settings.out).unwrap_or_default();
    if RESERVED.contains(&out.split('/').next().unwrap_or_default()) {
        let error = Diagnostic::error("`out` must be a folder of its own inside the project");
        let hint = "to publish elsewhere, use `aicr compile --branch` or `--remote`";
        report.push(error.at(settings.node.place(&["out"])).hint(hint));
    }
    settings.data.out = out;
}

fn normalise_path(settings: &mut Loaded<Settings>, report: &mut Report) {
    let Some(path) = &settings.data.path else { return };
    settings.data.path = inner_path(path);
    if settings.path.is_none() {
        let error = Diagnostic::error("`path` must stay inside the repository");
        report.push(
            error.at(settings.node.place(&["path"])).hint("write it as `platform/gpu`, or `.` for the repository root"),
        );
    }
}

/// Rejects URLs that contain credentials, because URLs are copied into the output.
pub fn refuse_credentials_in_urls(layer: &Node, report: &mut Report) {
    const URL_FIELDS: [&str; 6] = ["repository", "mirrors", "destination", "argocd", "flux", "images"];
    for field in URL_FIELDS {
        let Some(node) = layer.get(field) else { continue };
        for (keys, value) in node.clone().nested(&[field]).leaves() {
            if keys.iter().copied().chain(value.as_str()).any(secrets::is_url_with_credential) {
                let message = format!("`{}` holds a password or token, which would be copied into the output", keys[0]);
                let hint = "remove the credential; give it to the controller in a Secret, and to Helm with `helm repo add` or `helm registry login`";
                report.push(Diagnostic::error(message).at(&value.span).hint(hint).unquoted());
            }
        }
    }
}

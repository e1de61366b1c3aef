//! Keeps the credentials of a recipe or a bundle out of the files that are written.

use serde_json::Value;

use crate::base::diagnostic::{Diagnostic, Report};
use crate::base::json::pointer_to;
use crate::base::yaml;
use crate::host::new_files::NewFiles;
use crate::secrets;

/// Replaces each credential. No layer defines this variable, so compiling fails until the user replaces it.
const PLACEHOLDER: &str = "{{vars.credentialLeftOutByImport}}";

/// NVIDIA AICR's published default password for Grafana, which is not a secret.
const WELL_KNOWN: &str = "admin";

/// Removes credentials from a component's chart URL and values. A value gets a placeholder instead of being
/// deleted, because a running cluster may depend on it and the chart's default must not take over.
pub fn remove_from_component(name: &str, spec: &mut Value, report: &mut Report) {
    if let Some(Value::String(url)) = spec.pointer_mut("/chart/repository")
        && secrets::is_url_with_credential(url)
    {
        *url = secrets::without_login(url);
        let warning = Diagnostic::warning(format!("removed the credentials from the chart URL of `{name}`"));
        report.push(warning.hint("log in with `helm repo add` or `helm registry login`"));
    }
    let Some(values) = spec.get_mut("values") else { return };
    for path in replace_credentials(values, PLACEHOLDER) {
        let warning =
            Diagnostic::warning(format!("the value `{path}` of `{name}` is a credential, and was not imported"));
        report
            .push(warning.hint(format!("move the credential to a Secret, then replace {PLACEHOLDER} in recipe.yaml")));
    }
}

/// Reports credentials in a manifest chart as errors, because chart files cannot use a placeholder variable.
pub fn refuse_in_manifests(name: &str, chart_files: &NewFiles, report: &mut Report) {
    for (path, text) in chart_files {
        let content = if path == "values.yaml" { yaml::documents_in(text).into() } else { text.as_str().into() };
        if !find_credentials(&content).is_empty() {
            let message =
                format!("`{path}` in the manifests of `{name}` contains a credential, which would end up in Git");
            report.push(
                Diagnostic::error(message).hint("remove the credential from a copy of the input, and import the copy"),
            );
        }
    }
}

pub fn hidden_in(mut record: Value) -> Value {
    replace_credentials(&mut record, secrets::HIDDEN);
    record
}

fn find_credentials(value: &Value) -> Vec<Vec<String>> {
    let mut paths = secrets::find_certain_secrets(value, &secrets::distinctive_secrets(value), &yaml::documents_in);
    paths.retain(|path| value.pointer(&pointer_to(path)).is_none_or(|found| found != WELL_KNOWN));
    paths
}

/// Replaces every credential in `value`, and returns their dotted paths.
fn replace_credentials(value: &mut Value, replacement: &str) -> Vec<String> {
    let mut replaced = Vec::new();
    for path in find_credentials(value) {
        if let Some(found) = value.pointer_mut(&pointer_to(&path)) {
            *found = replacement.into();
        }
        replaced.push(path.join("."));
    }
    replaced
}

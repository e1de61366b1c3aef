//! Keeps credentials out of the files that `import` writes, since those go to Git.

use json_patch::jsonptr::PointerBuf;
use serde_json::Value;

use crate::base::diagnostic::{Diagnostic, Report};
use crate::base::yaml;
use crate::host::new_files::NewFiles;
use crate::secrets;

/// No layer has this variable, so nothing compiles until each use of it is settled.
const LEFT_OUT: &str = "{{vars.credentialLeftOutByImport}}";

/// NVIDIA AICR's published default for Grafana.
const WELL_KNOWN: &str = "admin";

/// A running cluster may depend on a credential, so its place is marked, and no chart's default takes over.
pub fn leave_out_of_component(name: &str, spec: &mut Value, report: &mut Report) {
    if let Some(Value::String(address)) = spec.pointer_mut("/chart/repository")
        && secrets::is_address_with_credential(address)
    {
        *address = secrets::without_login(address);
        let warning = Diagnostic::warning(format!("removed the credentials from the chart URL of `{name}`"));
        report.push(warning.hint("log in with `helm repo add` or `helm registry login`"));
    }
    let Some(values) = spec.get_mut("values") else { return };
    for path in replace_credentials(values, LEFT_OUT) {
        let warning =
            Diagnostic::warning(format!("the value `{path}` of `{name}` is a credential, and was not imported"));
        report.push(warning.hint(format!("move the credential to a Secret, then replace {LEFT_OUT} in recipe.yaml")));
    }
}

/// A chart's files have no variables to mark a place with.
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
    let mut paths = secrets::find_clear(value, &secrets::distinctive_texts(value), &yaml::documents_in);
    paths.retain(|path| value.pointer(&pointer_to(path)).is_none_or(|found| found != WELL_KNOWN));
    paths
}

/// Returns the path of each.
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

fn pointer_to(path: &[String]) -> String {
    PointerBuf::from_tokens(path).to_string()
}

//! Runs the old tools.

use std::process::Command;

use serde_json::{Value, json};

use super::values::merge_values;
use crate::base::diagnostic::{Context, Diagnostic, Result};
use crate::base::yaml;
use crate::host::files::private_folder;
use crate::host::new_files::write_file;
use crate::host::program::{NULL_DEVICE, run_within_limit};
use crate::secrets::without_possible_secrets;

/// Returns what a command prints. `purpose` completes "cannot …" in an error.
pub fn run(command: Command, input: &str, purpose: &str) -> Result<String> {
    let program = command.get_program().to_string_lossy().into_owned();
    if which::which(&program).is_err() {
        return Diagnostic::error(format!("cannot {purpose}: `{program}` is not on PATH"))
            .hint(format!("install {program}"))
            .into();
    }
    let output = run_within_limit(command, input).context(|| format!("cannot run {program}"))?;
    if !output.status.success() {
        let stderr = without_possible_secrets(String::from_utf8_lossy(&output.stderr).trim());
        let message = format!("{program} cannot {purpose}\n{stderr}");
        return if stderr.contains("unreachable") {
            Diagnostic::unverified(message)
        } else {
            Diagnostic::error(message)
        }
        .into();
    }
    String::from_utf8(output.stdout).context(|| format!("the output of {program} is not valid UTF-8"))
}

/// Has Helm apply flags such as `--set a[0].b=1` to values.
pub fn with_flags(values: &Value, flags: &[String]) -> Result<Value> {
    let mut merged = values.clone();
    if flags.is_empty() {
        return Ok(merged);
    }
    let chart = private_folder().context(|| "cannot create a temporary folder".into())?;
    write_file(&chart.path().join("Chart.yaml"), "{apiVersion: v2, name: values, version: 1.0.0}")?;
    write_file(&chart.path().join("templates/values.yaml"), "kind: Values\nvalues: {{ toJson .Values }}\n")?;
    let mut command = Command::new("helm");
    command.arg("template").arg(chart.path()).args(["--values", "-"]).args(flags).env("KUBECONFIG", NULL_DEVICE);
    let printed = run(command, &json!(values).to_string(), "apply the values that are set one by one")?;
    merge_values(&mut merged, &yaml::read_value("values", &printed)?["values"]);
    Ok(merged)
}

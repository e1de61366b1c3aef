//! Has helmfile evaluate its own templates. No hook of a release runs.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::base::diagnostic::{Context, Diagnostic, Result};
use crate::base::json::{items, text};
use crate::base::words::pattern;
use crate::base::yaml;
use crate::host::files::private_folder;
use crate::host::new_files::write_file;
use crate::host::program::NULL_DEVICE;
use crate::import::credentials::UNRESOLVED;
use crate::import::programs::run;
use crate::import::values::{leaves, map_strings};
use crate::kubernetes::Object;
use crate::review::against::objects_in;
use crate::secrets::{self};

const PATCH_FIELDS: [&str; 3] = ["strategicMergePatches", "jsonPatches", "transformers"];

/// One helmfile as `helmfile build` prints it.
pub struct State {
    pub document: Value,
    pub file: PathBuf,
    environment: String,
}

fn helmfile(path: &Path, environment: &str, arguments: &[&str]) -> Result<String> {
    let mut command = Command::new("helmfile");
    let folder = if path.is_dir() { path } else { path.parent().unwrap_or(path) };
    command.current_dir(folder).env("PWD", folder).env("KUBECONFIG", NULL_DEVICE);
    if path.is_file() || path.ends_with("helmfile.d") {
        command.arg("--file").arg(path);
    }
    command.args(["--environment", environment, "--quiet"]).args(arguments);
    run(command, "", &format!("evaluate {} for the environment {environment}", path.display()))
}

pub fn build(path: &Path, environment: &str) -> Result<Vec<State>> {
    let mut states = Vec::new();
    for part in helmfile(path, environment, &["build"])?.split("---\n#  Source: ").skip(1) {
        let (file, rest) = part.split_once('\n').unwrap_or_default();
        let document = yaml::read_value(file, rest).map_err(|errors| errors.map(Diagnostic::unquoted))?;
        let folder = if path.is_dir() { path } else { path.parent().unwrap_or(path) };
        states.push(State { document, file: folder.join(file), environment: environment.to_owned() });
    }
    Ok(states)
}

impl State {
    pub fn folder(&self) -> &Path {
        self.file.parent().unwrap_or(&self.file)
    }

    pub fn is_installed(&self, release: &Value) -> bool {
        let condition = release["condition"].as_str();
        let holds = |condition: &str| {
            condition.split('.').fold(&self.document["renderedvalues"], |value, key| &value[key]) == true
        };
        release["installed"] != false && condition.is_none_or(holds)
    }

    /// Returns the URL of a chart's repository, and the chart's name.
    pub fn repository_of<'a>(&self, chart: &'a str) -> Option<(String, &'a str)> {
        let (start, name) = chart.rsplit_once('/')?;
        if chart.starts_with("oci://") {
            return Some((start.to_owned(), name));
        }
        let (alias, below) = start.split_once('/').unwrap_or((start, ""));
        let repository = items(&self.document["repositories"]).iter().find(|each| each["name"] == alias)?;
        let scheme = if repository["oci"] == true && !text(&repository["url"]).contains("://") { "oci://" } else { "" };
        Some((format!("{scheme}{}/{below}", text(&repository["url"]).trim_end_matches('/')), name))
    }

    /// Has helmfile evaluate an entry of `values` or of a list of patches, without looking up any `ref+`.
    pub fn evaluate(&self, release: &Value, entry: &Value) -> Result<Vec<Value>> {
        let Some(file) = entry.as_str() else { return Ok(vec![entry.clone()]) };
        let scratch = private_folder().context(|| "cannot create a temporary folder".into())?;
        let mut path = if file.contains("://") { PathBuf::from(file) } else { self.folder().join(file) };
        if let Some(template) = fs::read_to_string(&path).ok().filter(|text| text.contains("ref+")) {
            path = scratch.path().join(path.file_name().unwrap_or_default());
            write_file(&path, &template.replace("ref+", UNRESOLVED))?;
        }
        // Helmfile would pull an OCI chart, and would look for a local one.
        let chart = Some(text(&release["chart"])).filter(|chart| !chart.contains("://")).unwrap_or("any/chart");
        let printed =
            self.run_alone(release, json!({"chart": chart, "values": [path]}), &["build", "--embed-values"])?;
        Ok(items(&yaml::read_value(file, &printed).map_err(|errors| errors.map(Diagnostic::unquoted))?["releases"][0]["values"]).to_vec())
    }

    /// Has helmfile render a release whose chart is a kustomization or a folder of manifests.
    pub fn render_folder(&self, release: &Value, namespace: &str, folder: &Path) -> Result<Vec<Object>> {
        let mut fields = json!({"chart": folder, "namespace": namespace});
        for field in ["values"].iter().chain(&PATCH_FIELDS) {
            let evaluated = items(&release[field]).iter().map(|entry| self.evaluate(release, entry));
            fields[field] = evaluated.collect::<Result<Vec<_>>>()?.concat().into();
        }
        objects_in(
            text(&release["chart"]),
            &self.run_alone(release, fields, &["template", "--skip-deps", "--include-crds"])?,
        )
    }

    /// Runs helmfile on a copy of one release, with this environment's values and without any hook.
    fn run_alone(&self, release: &Value, mut fields: Value, arguments: &[&str]) -> Result<String> {
        for field in ["name", "namespace", "version", "labels", "kubeContext", "missingFileHandler"] {
            let candidates = [&fields[field], &release[field], &self.document[field]];
            let found = candidates.into_iter().find(|value| !value.is_null()).cloned();
            fields[field] = found.unwrap_or_default();
        }
        let scratch = private_folder().context(|| "cannot create a temporary folder".into())?;
        let values = map_strings(&self.document["renderedvalues"], &mut |text| text.replace("ref+", UNRESOLVED).into());
        let values = Some(values).filter(Value::is_object).unwrap_or(json!({}));
        write_file(&scratch.path().join("environment.yaml"), &yaml::write(&values))?;
        let context = &self.document["environments"][&self.environment]["kubeContext"];
        let environments =
            json!({"environments": {&self.environment: {"values": ["environment.yaml"], "kubeContext": context}}});
        let state = scratch.path().join("helmfile.yaml");
        write_file(
            &state,
            &format!("{}---\n{}", yaml::write(&environments), yaml::write(&json!({"releases": [fields]}))),
        )?;
        helmfile(&state, &self.environment, arguments)
    }

    /// Returns the values of a SOPS file, still encrypted. One value stands in for a file that cannot be read.
    pub fn encrypted_values(&self, file: &Value) -> Value {
        let written = fs::read_to_string(self.folder().join(text(file))).unwrap_or_default();
        let Some(Value::Object(mut values)) = yaml::documents_in(&written).into_iter().next() else {
            let name = text(file).rsplit('/').next().unwrap_or_default();
            return json!({"valuesOfTheSecretsFile": format!("{UNRESOLVED}file://{name}")});
        };
        values.remove("sops");
        map_strings(&values.into(), &mut |_| format!("{UNRESOLVED}sops://value").into())
    }

    /// Returns the credentials among the environment's values, and all values of its `secrets`.
    pub fn environment_secrets(&self) -> BTreeSet<String> {
        let mut found = secrets::distinctive_secrets(&self.document["renderedvalues"]);
        for file in items(&self.document["environments"][&self.environment]["secrets"]) {
            for (path, _) in leaves(&self.encrypted_values(file)) {
                let decrypted = path.iter().fold(&self.document["renderedvalues"], |value, key| &value[key]);
                found.extend(secrets::all_strings_in(&json!({"data": decrypted})));
            }
        }
        found
    }

    /// Returns the names of the environment variables that the helmfile and its values files read.
    pub fn environment_variables(&self) -> Vec<String> {
        let owners = items(&self.document["releases"])
            .iter()
            .chain([&self.document, &self.document["environments"][&self.environment]]);
        let templates =
            owners.flat_map(|owner| items(&owner["values"])).chain(items(&self.document["bases"])).map(text);
        let templates = templates.filter(|file| file.ends_with(".gotmpl")).map(|file| self.folder().join(file));
        let all: String =
            templates.chain([self.file.clone()]).filter_map(|path| fs::read_to_string(path).ok()).collect();
        pattern(r#"\b(?:env|requiredEnv) +"(\w+)""#).captures_iter(&all).map(|each| each[1].to_owned()).collect()
    }

    /// Returns the release's patches and transformers as one kustomization, if it has any.
    pub fn post_renderers(&self, release: &Value) -> Result<Vec<Value>> {
        let (mut patches, mut transformers) = (Vec::new(), Vec::new());
        for field in PATCH_FIELDS {
            for entry in items(&release[field]) {
                for each in self.evaluate(release, entry)? {
                    let named = json!({"kind": each["kind"], "name": each["metadata"]["name"]});
                    match field {
                        "transformers" => transformers.push(yaml::write(&each)),
                        "jsonPatches" => {
                            patches.push(json!({"target": each["target"], "patch": each["patch"].to_string()}))
                        }
                        _ => patches.push(json!({"target": named, "patch": each.to_string()})),
                    }
                }
            }
        }
        let has_any = !patches.is_empty() || !transformers.is_empty();
        Ok(Vec::from_iter(has_any.then(|| json!({"patches": patches, "transformers": transformers}))))
    }
}

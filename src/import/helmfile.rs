//! Reads helmfiles. Helmfile itself evaluates their templates, and no release's hook runs.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::{Value, json};

use super::credentials::UNRESOLVED;
use super::importer::{Importer, Tree, absolute};
use super::manifests::has_kustomization;
use super::model::{OldCluster, OldComponent, OldRelease};
use super::places::{for_cluster, not_imported, place, report_other_fields};
use super::programs::{run, with_flags};
use super::values::{escaped, leaves, map_strings, merge_values};
use crate::base::diagnostic::{Context, Diagnostic, Report, Result};
use crate::base::json::{entries, items, text};
use crate::base::words::{join, pattern};
use crate::base::yaml;
use crate::host::files::private_folder;
use crate::host::new_files::write_file;
use crate::host::program::NULL_DEVICE;
use crate::review::against::objects_in;
use crate::secrets::{self, is_sensitive_name};

/// The fields of a release that are imported, or that only say how helmfile runs Helm.
const KNOWN_FIELDS: &str = "name namespace chart version installed condition needs values secrets set setString labels \
    strategicMergePatches jsonPatches transformers hooks missingFileHandler missingFileHandlerConfig kubeContext \
    createNamespace wait waitForJobs waitRetries timeout atomic force recreatePods cleanupOnFail verify keyring historyMax \
    devel disableValidation disableValidationOnInstall disableOpenAPIValidation skipDeps skipRefresh inherit \
    valuesTemplate setTemplate installedTemplate verifyTemplate waitTemplate plainHttp suppressDiff cascade deleteWait";

/// One helmfile as `helmfile build` prints it.
struct State {
    document: Value,
    file: PathBuf,
    environment: String,
}

pub fn read(importer: &Importer, report: &mut Report) -> Result<Vec<OldCluster>> {
    let options = importer.options;
    let paths = if options.paths.is_empty() { vec![PathBuf::from(".")] } else { options.paths.clone() };
    let (mut clusters, mut states) = (Vec::new(), Vec::new());
    for path in &paths {
        let path = absolute(path)?;
        let environments =
            if options.environments.is_empty() { environments_of(&path)? } else { options.environments.clone() };
        for environment in &environments {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let folder = path.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy();
            let stem = name.split('.').next().filter(|stem| *stem != "helmfile").unwrap_or(&folder);
            let mut cluster = OldCluster::named(&match (paths.len(), environments.len()) {
                (1, _) if environment != "default" => environment.clone(),
                (_, 1) => stem.to_owned(),
                _ => format!("{stem}-{environment}"),
            });
            cluster.labels.insert("environment".into(), environment.clone());
            clusters.push(cluster);
            states.push(build(&path, environment)?);
        }
    }
    importer.connect(&mut clusters)?;
    for (cluster, states) in clusters.iter_mut().zip(&states) {
        for_cluster(&cluster.name.clone(), report, |report| read_cluster(importer, states, cluster, report));
    }
    Ok(clusters)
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

fn build(path: &Path, environment: &str) -> Result<Vec<State>> {
    let mut states = Vec::new();
    for part in helmfile(path, environment, &["build"])?.split("---\n#  Source: ").skip(1) {
        let (file, rest) = part.split_once('\n').unwrap_or_default();
        let document = yaml::read_value(file, rest).map_err(|errors| errors.map(Diagnostic::unquoted))?;
        let folder = if path.is_dir() { path } else { path.parent().unwrap_or(path) };
        states.push(State { document, file: folder.join(file), environment: environment.to_owned() });
    }
    Ok(states)
}

/// Returns the environments that a helmfile declares. `default` counts only if it is the only one.
fn environments_of(path: &Path) -> Result<Vec<String>> {
    let states = build(path, "default")
        .map_err(|errors| errors.map(|error| error.hint("name each environment with `--environment`")))?;
    let declared =
        states.iter().flat_map(|state| entries(&state.document["environments"])).map(|(name, _)| name.clone());
    let names =
        Vec::from_iter(BTreeSet::from_iter(declared.filter(|name| name != "default" && !name.starts_with('_'))));
    Ok(if names.is_empty() { vec!["default".into()] } else { names })
}

fn read_cluster(importer: &Importer, states: &[State], cluster: &mut OldCluster, report: &mut Report) {
    let (mut names, mut needs, mut contexts) = (BTreeMap::new(), Vec::new(), BTreeSet::new());
    report_environment_variables(states, cluster, report);
    for state in states {
        cluster.embedded_secrets.extend(with_encoded(state.decrypted_secrets()));
        report_hooks(&state.file.display().to_string(), &state.document["hooks"], report);
        for release in items(&state.document["releases"]).iter().filter(|release| state.is_installed(release)) {
            let name = text(&release["name"]);
            let owner = format!("the release {name}");
            report_other_fields(&owner, release, KNOWN_FIELDS, report);
            report_hooks(&owner, &release["hooks"], report);
            let namespace = namespace_of(state, release, cluster, report);
            let component = read_release(importer, state, (release, &namespace), cluster, report);
            if let Some(component) = report.keep(not_imported(owner, component)) {
                let added = cluster.add(&[name, &format!("{namespace}-{name}")], component);
                names.insert((text(&release["namespace"]), name), added.clone());
                needs.extend(items(&release["needs"]).iter().map(|needed| (added.clone(), text(needed))));
                contexts.extend(release["kubeContext"].as_str());
            }
        }
    }
    for (name, needed) in needs {
        let mut parts = needed.rsplit('/');
        let (release, namespace) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
        let found = names
            .get(&(namespace, release))
            .or(names.iter().find(|((_, other), _)| *other == release).map(|(_, found)| found));
        if let Some(found) = found {
            cluster.components[&name].push("dependsOn", json!(found));
        }
    }
    if contexts.len() > 1 {
        let error = Diagnostic::error(format!("the releases are for several clusters: {}", join(contexts)));
        report.push(error.hint("give each cluster a helmfile or an environment of its own, and import again"));
    }
}

/// Lists the environment variables that templates read, and records those that are credentials.
fn report_environment_variables(states: &[State], cluster: &mut OldCluster, report: &mut Report) {
    let names = BTreeSet::from_iter(states.iter().flat_map(State::environment_variables));
    let values = names.iter().filter(|name| is_sensitive_name(name)).filter_map(|name| std::env::var(name).ok());
    cluster.embedded_secrets.extend(with_encoded(values.filter(|value| !value.is_empty()).collect()));
    if !names.is_empty() {
        let message =
            format!("the templates read these environment variables, whose present values were taken: {}", join(names));
        report.push(place(message, "if your pipeline sets other values, import again with those"));
    }
}

/// A template may pass a credential through `b64enc`.
fn with_encoded(secrets: BTreeSet<String>) -> impl Iterator<Item = String> {
    secrets.into_iter().flat_map(|secret| [BASE64.encode(&secret), secret])
}

fn report_hooks(owner: &str, hooks: &Value, report: &mut Report) {
    for hook in items(hooks) {
        let (events, command) =
            (join(items(&hook["events"]).iter().map(text)), text(&hook["command"]).split_whitespace().next());
        report.push(place(
            format!("{owner} has a {events} hook that runs `{}`, which was not imported", command.unwrap_or_default()),
            "aicr already waits for CRDs and operators; add what the hook applies under `files`, or run the command in a Job",
        ));
    }
}

fn namespace_of(state: &State, release: &Value, cluster: &OldCluster, report: &mut Report) -> String {
    if let Some(namespace) = state.document["namespace"].as_str().or(release["namespace"].as_str()) {
        return namespace.to_owned();
    }
    let live = cluster.live.iter().flat_map(|live| &live.releases).filter(|each| each["name"] == release["name"]);
    if let [only] = Vec::from_iter(live)[..] {
        return text(&only["namespace"]).to_owned();
    }
    let message = format!("the release {} has no namespace, and gets `default`", text(&release["name"]));
    report.push(place(
        message,
        "if your kubeconfig's context names another namespace, correct the component's `namespace`",
    ));
    "default".into()
}

fn read_release(
    importer: &Importer,
    state: &State,
    (release, namespace): (&Value, &str),
    cluster: &OldCluster,
    report: &mut Report,
) -> Result<OldComponent> {
    let (name, written) = (text(&release["name"]), text(&release["chart"]));
    let (tree, path) = (Tree::around(&state.file, state.folder())?, state.folder().join(written));
    if has_kustomization(&path) && !path.join("Chart.yaml").exists() {
        let built = importer.host.kustomize_program()?.build_over(&json!({}), "", Some(&absolute(&path)?))?;
        let mut component = OldComponent { manifests: objects_in(written, &built)?, ..OldComponent::default() };
        importer.add_manifests(
            &mut component,
            (&tree, Some(&absolute(&path)?)),
            &objects_in(written, &built)?,
            namespace,
        );
        return Ok(component);
    }
    let running = cluster.live.as_ref().map(|live| live.chart_version(name, namespace)).transpose()?.flatten();
    let chart = match state.repository_of(written) {
        Some((url, chart)) => importer.chart((&url, chart), text(&release["version"]), running, report),
        None if path.exists() => importer.chart_in(&tree, &path)?,
        // Without a repository, the compiler asks for one.
        None => {
            json!({"name": written.rsplit('/').next(), "version": running.map_or(release["version"].clone(), Value::from)})
        }
    };
    let (mut values, mut shown, mut files) = (json!({}), json!({}), Vec::new());
    let is_optional =
        [release, &state.document].iter().any(|each| !["", "Error"].contains(&text(&each["missingFileHandler"])));
    for entry in items(&release["values"]) {
        let (layer, kept) = match entry.as_str() {
            Some(file) if !file.ends_with(".gotmpl") && !file.contains(['*', ':']) => {
                importer.values_file(&tree, &state.folder().join(file), is_optional)?
            }
            _ => (state.evaluate(release, entry)?.iter().fold(json!({}), merged), None),
        };
        merge_values(&mut values, &layer);
        merge_values(&mut shown, kept.as_ref().map_or(&layer, |(_, as_compiled)| as_compiled));
        files.extend(kept);
    }
    let flags = flags_of(release, state.folder());
    for all in [&mut values, &mut shown] {
        *all = with_flags(
            &items(&release["secrets"])
                .iter()
                .map(|file| state.encrypted_values(file))
                .fold(all.take(), |all, each| merged(all, &each)),
            &flags,
        )?;
    }
    let (name, namespace) = (name.to_owned(), namespace.to_owned());
    let release = OldRelease {
        name,
        record_namespace: Some(namespace.clone()),
        namespace,
        values,
        post_renderers: state.post_renderers(release)?,
    };
    Ok(OldComponent { values: escaped(&shown), values_files: files, ..OldComponent::of_release(chart, release) })
}

fn merged(mut lower: Value, upper: &Value) -> Value {
    merge_values(&mut lower, upper);
    lower
}

/// Returns the flags that helmfile passes to Helm for `set` and `setString`.
fn flags_of(release: &Value, folder: &Path) -> Vec<String> {
    let escape = |value: &Value| {
        value
            .as_str()
            .map_or(value.to_string(), str::to_owned)
            .replace(',', "\\,")
            .replace('{', "\\{")
            .replace('}', "\\}")
    };
    let mut flags = Vec::new();
    for (field, flag) in [("set", "--set"), ("setString", "--set-string")] {
        for entry in items(&release[field]) {
            let name = escape(&entry["name"]);
            flags.push(match (entry["file"].as_str(), items(&entry["values"])) {
                (Some(file), _) => format!("--set-file={name}={}", folder.join(file).display()),
                (None, []) if entry["value"].is_null() => continue,
                (None, []) => format!("{flag}={name}={}", escape(&entry["value"])),
                (None, list) => format!("{flag}={name}={{{}}}", Vec::from_iter(list.iter().map(escape)).join(",")),
            });
        }
    }
    flags
}

impl State {
    fn folder(&self) -> &Path {
        self.file.parent().unwrap_or(&self.file)
    }

    fn is_installed(&self, release: &Value) -> bool {
        let condition = release["condition"].as_str();
        let holds = |condition: &str| {
            condition.split('.').fold(&self.document["renderedvalues"], |value, key| &value[key]) == true
        };
        release["installed"] != false && condition.is_none_or(holds)
    }

    /// Returns the URL of a chart's repository, and the chart's name.
    fn repository_of<'a>(&self, chart: &'a str) -> Option<(String, &'a str)> {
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
    fn evaluate(&self, release: &Value, entry: &Value) -> Result<Vec<Value>> {
        let Some(file) = entry.as_str() else { return Ok(vec![entry.clone()]) };
        let scratch = private_folder().context(|| "cannot create a temporary folder".into())?;
        let mut path = if file.contains("://") { PathBuf::from(file) } else { self.folder().join(file) };
        if let Some(template) = fs::read_to_string(&path).ok().filter(|text| text.contains("ref+")) {
            path = scratch.path().join(path.file_name().unwrap_or_default());
            write_file(&path, &template.replace("ref+", UNRESOLVED))?;
        }
        let mut only = json!({"name": release["name"], "chart": "any/chart", "values": [path]});
        for field in ["namespace", "version", "labels", "kubeContext", "missingFileHandler"] {
            only[field] =
                Some(&release[field]).filter(|value| !value.is_null()).unwrap_or(&self.document[field]).clone();
        }
        let values = map_strings(&self.document["renderedvalues"], &mut |text| text.replace("ref+", UNRESOLVED).into());
        write_file(
            &scratch.path().join("environment.yaml"),
            &yaml::write(&Some(values).filter(Value::is_object).unwrap_or(json!({}))),
        )?;
        let environments = json!({"environments": {&self.environment: {"values": ["environment.yaml"]}}});
        let state = scratch.path().join("helmfile.yaml");
        write_file(
            &state,
            &format!("{}---\n{}", yaml::write(&environments), yaml::write(&json!({"releases": [only]}))),
        )?;
        let printed = helmfile(&state, &self.environment, &["build", "--embed-values"])?;
        Ok(items(&yaml::read_value(file, &printed).map_err(|errors| errors.map(Diagnostic::unquoted))?["releases"][0]["values"]).to_vec())
    }

    /// Returns the values of a SOPS file, still encrypted. One value stands in for a file that cannot be read.
    fn encrypted_values(&self, file: &Value) -> Value {
        let written = fs::read_to_string(self.folder().join(text(file))).unwrap_or_default();
        let Some(Value::Object(mut values)) = yaml::documents_in(&written).into_iter().next() else {
            let name = text(file).rsplit('/').next().unwrap_or_default();
            return json!({"valuesOfTheSecretsFile": format!("{UNRESOLVED}file://{name}")});
        };
        values.remove("sops");
        map_strings(&values.into(), &mut |_| format!("{UNRESOLVED}sops://value").into())
    }

    /// Returns the values of the environment's `secrets`.
    fn decrypted_secrets(&self) -> BTreeSet<String> {
        let mut found = BTreeSet::new();
        for file in items(&self.document["environments"][&self.environment]["secrets"]) {
            for (path, _) in leaves(&self.encrypted_values(file)) {
                let decrypted = path.iter().fold(&self.document["renderedvalues"], |value, key| &value[key]);
                found.extend(secrets::all_strings_in(&json!({"data": decrypted})));
            }
        }
        found
    }

    /// Returns the names of the environment variables that the helmfile and its values files read.
    fn environment_variables(&self) -> Vec<String> {
        let templates =
            items(&self.document["releases"]).iter().flat_map(|release| items(&release["values"])).map(text);
        let templates = templates.filter(|file| file.ends_with(".gotmpl")).map(|file| self.folder().join(file));
        let all: String =
            templates.chain([self.file.clone()]).filter_map(|path| fs::read_to_string(path).ok()).collect();
        pattern(r#"\b(?:env|requiredEnv) +"(\w+)""#).captures_iter(&all).map(|each| each[1].to_owned()).collect()
    }

    /// Returns the release's patches and transformers as one kustomization, if it has any.
    fn post_renderers(&self, release: &Value) -> Result<Vec<Value>> {
        let (mut patches, mut transformers) = (Vec::new(), Vec::new());
        for field in ["strategicMergePatches", "jsonPatches", "transformers"] {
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

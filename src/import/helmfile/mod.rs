//! Reads helmfiles. Each environment becomes a cluster, and each release a component.

mod state;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::{Value, json};

use super::importer::{Importer, Tree, absolute};
use super::model::{OldCluster, OldComponent, OldRelease};
use super::places::{for_cluster, not_imported, place, report_other_fields};
use super::programs::with_flags;
use super::values::{escaped, merge_values};
use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::json::{entries, is_truthy, items, text};
use crate::base::words::join;
use crate::secrets::{is_sensitive_name, is_setting};
use state::{State, build};

/// The fields of a release that are imported, or that only say how helmfile runs Helm.
const KNOWN_FIELDS: &str = "name namespace chart chartPath version installed condition needs values secrets set setString labels \
    strategicMergePatches jsonPatches transformers hooks missingFileHandler missingFileHandlerConfig kubeContext \
    createNamespace wait waitForJobs waitRetries timeout atomic force recreatePods cleanupOnFail verify keyring historyMax \
    devel disableValidation disableValidationOnInstall disableOpenAPIValidation skipDeps skipRefresh inherit \
    valuesTemplate setTemplate installedTemplate verifyTemplate waitTemplate plainHttp suppressDiff cascade deleteWait";

/// The fields of `helmDefaults` that only say how helmfile runs Helm.
const KNOWN_DEFAULTS: &str = "kubeContext createNamespace wait waitForJobs waitRetries timeout atomic force recreatePods \
    cleanupOnFail verify keyring historyMax devel disableValidation disableOpenAPIValidation skipDeps skipRefresh \
    plainHttp cascade deleteWait deleteTimeout diffArgs insecureSkipTLSVerify syncReleaseLabels";

pub fn read(importer: &Importer, report: &mut Report) -> Result<Vec<OldCluster>> {
    let options = importer.options;
    let paths = if options.paths.is_empty() { vec![PathBuf::from(".")] } else { options.paths.clone() };
    let (mut clusters, mut states) = (Vec::new(), Vec::new());
    for path in &paths {
        let path = absolute(path)?;
        let environments = if options.environments.is_empty() {
            environments_of(&path, report)?
        } else {
            options.environments.clone()
        };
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

/// Returns the environments that a helmfile declares. `default` counts only if it is the only one.
fn environments_of(path: &Path, report: &mut Report) -> Result<Vec<String>> {
    let states = build(path, "default")
        .map_err(|errors| errors.map(|error| error.hint("name each environment with `--environment`")))?;
    let declared =
        states.iter().flat_map(|state| entries(&state.document["environments"])).map(|(name, _)| name.clone());
    let names =
        Vec::from_iter(BTreeSet::from_iter(declared.filter(|name| name != "default" && !name.starts_with('_'))));
    if !names.is_empty() && states.iter().any(|state| is_truthy(&state.document["environments"]["default"])) {
        let hint = "if a cluster runs it, name all environments with `--environment`";
        report.push(place("the environment `default` was not imported", hint));
    }
    Ok(if names.is_empty() { vec!["default".into()] } else { names })
}

fn read_cluster(importer: &Importer, states: &[State], cluster: &mut OldCluster, report: &mut Report) {
    let (mut names, mut needs, mut contexts) = (BTreeMap::new(), Vec::new(), BTreeSet::new());
    report_environment_variables(states, cluster, report);
    for state in states {
        cluster.embedded_secrets.extend(with_encoded(state.environment_secrets()));
        report_other_fields("`helmDefaults`", &state.document["helmDefaults"], KNOWN_DEFAULTS, report);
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
    // Any template may read any variable, also through a helper or a name that it computes.
    let all = std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    let sensitive =
        all.filter(|(name, value)| is_sensitive_name(name) && !value.starts_with('/') && !is_setting(value));
    cluster.embedded_secrets.extend(with_encoded(sensitive.map(|(_, value)| value).collect()));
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
    if path.is_dir() && !path.join("Chart.yaml").exists() {
        let (folder, mut component) = (absolute(&path)?, OldComponent::default());
        let objects = state.render_folder(release, namespace, &importer.in_scratch_copy(&tree, &folder)?)?;
        importer.add_manifests(&mut component, (&tree, Some(&folder)), &objects, namespace);
        return Ok(OldComponent { manifests: objects, ..component });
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

//! Converts the releases of a bundle folder, which hold final values and rendered manifests.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::component::Converted;
use super::manifests::chart_metadata;
use super::upstream::{field, read_document, stays_inside};
use crate::base::diagnostic::{Context, Diagnostic, Report, Result};
use crate::base::paths::slashed;
use crate::base::yaml::{self, Node};
use crate::host::files::{list_files, read_source};
use crate::host::new_files::NewFiles;

const INFO_FILE: &str = "bundle-info.yaml";

pub struct Bundle<'a> {
    folder: &'a Path,
    info: Node,
}

impl<'a> Bundle<'a> {
    pub fn open(folder: &'a Path, report: &mut Report) -> Result<Self> {
        if !folder.join(INFO_FILE).is_file() {
            let error = Diagnostic::error(format!("{} is not a bundle: it has no {INFO_FILE}", folder.display()));
            return error.hint("if the bundle predates NVIDIA AICR 1.0, import its recipe.yaml with `--data`").into();
        }
        let info = read_document(&folder.join(INFO_FILE), report)?;
        let deployer = info.get("build").and_then(|build| field(build, "deployer")).unwrap_or("helm");
        if !["helm", "helmfile"].contains(&deployer) {
            let error = Diagnostic::error(format!("cannot import a bundle for the deployer {deployer}"));
            return error.at(info.place(&["build", "deployer"])).hint("recreate it with `--deployer helm`").into();
        }
        let bundle = Self { folder, info };
        if bundle.releases().is_empty() {
            let error = Diagnostic::error(format!("the {INFO_FILE} of {} lists no release", folder.display()));
            return error.hint("recreate the bundle").into();
        }
        Ok(bundle)
    }

    fn releases(&self) -> &[Node] {
        self.info.get("layout").map_or(&[], |layout| layout.items_of("releases"))
    }

    /// Reports each release whose component is not in the recipe, because the import would lose that release.
    pub fn refuse_releases_outside(&self, components: &[&str], report: &mut Report) {
        for release in self.releases() {
            let component = field(release, "component").unwrap_or_default();
            if !components.contains(&component) {
                let message = format!("the bundle has a release of `{component}`, which its recipe.yaml lacks");
                report.push(Diagnostic::error(message).at(&release.span).hint("recreate the bundle"));
            }
        }
    }

    /// Converts a component's releases. Returns `None` if the bundle has none.
    pub fn convert(&self, name: &str, report: &mut Report) -> Result<Option<Converted>> {
        let own: Vec<_> = self.releases().iter().filter(|release| field(release, "component") == Some(name)).collect();
        let Some(main) = own.iter().find(|release| field(release, "name") == Some(name)).or(own.first()) else {
            return Ok(None);
        };
        let mut converted = Converted { spec: json!({"standalone": true}), chart_files: NewFiles::new() };
        converted.spec["namespace"] = field(main, "namespace").unwrap_or(name).into();
        for release in &own {
            let release_name = field(release, "name").unwrap_or(name);
            let folder = self.folder_of(release)?;
            if release_name == format!("{name}-readiness") {
                let message = format!("`{release_name}` is skipped: it only waits for `{name}`, as `dependsOn` does");
                report.push(Diagnostic::warning(message));
            } else if folder.join("upstream.env").is_file() {
                converted.spec["chart"] = chart_in(&folder.join("upstream.env"))?;
                converted.spec["values"] = values_in(&folder, report)?;
                if release_name != name {
                    converted.spec["release"] = release_name.into();
                }
            } else {
                add_local_chart(&folder, release_name, &mut converted.chart_files, report)?;
            }
        }
        if !converted.chart_files.is_empty() {
            converted.chart_files.insert("Chart.yaml".into(), chart_metadata(name, None));
        }
        Ok(Some(converted))
    }

    fn folder_of(&self, release: &Node) -> Result<PathBuf> {
        let written = field(release, "path").unwrap_or_default();
        let folder = self.folder.join(written);
        let refusal = |message: String, hint: &str| Diagnostic::error(message).at(&release.span).hint(hint).into();
        let has_file = |name: &str| folder.join(name).is_file();
        if !stays_inside(Path::new(written)) || !(has_file("upstream.env") || has_file("Chart.yaml")) {
            let message = format!("the bundle has no release in `{written}`");
            return refusal(message, "import the complete, unmodified bundle folder");
        }
        if folder.join("charts").is_dir() {
            let message = format!("cannot import the vendored chart in `{written}`");
            return refusal(
                message,
                "recreate the bundle without `--vendor-charts`, and use `mirrors` or `--chart-dir`",
            );
        }
        Ok(folder)
    }
}

/// Reads `upstream.env`, with lines such as `CHART='name'`. For an OCI chart, `CHART` is the URL and `REPO` is empty.
fn chart_in(path: &Path) -> Result<Value> {
    let source = read_source(path, &slashed(path))?;
    let setting = |key: &str| {
        let value = source.text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix('='))?;
        Some(value.trim().trim_matches(['\'', '"'])).filter(|value| !value.is_empty())
    };
    let required = |key: &str| setting(key).context(|| format!("{} has no {key}", source.name));
    let chart = required("CHART")?;
    let (repository, name) = match chart.rsplit_once('/') {
        Some(parts) if chart.starts_with("oci://") => parts,
        _ => (required("REPO")?, chart),
    };
    Ok(json!({"repository": repository, "name": name, "version": required("VERSION")?}))
}

/// Returns a release's values, merged in the order in which the bundle's script passes them to Helm.
fn values_in(folder: &Path, report: &mut Report) -> Result<Value> {
    let mut values = read_document(&folder.join("values.yaml"), report)?;
    if folder.join("cluster-values.yaml").is_file() {
        let per_cluster = read_document(&folder.join("cluster-values.yaml"), report)?;
        if per_cluster.entries().next().is_some() {
            values.merge(&per_cluster);
        }
    }
    Ok(Some(values.to_value()).filter(Value::is_object).unwrap_or(json!({})))
}

/// Adds a release's templates and CRDs to `files`. A component's releases share their values, so one chart is enough.
fn add_local_chart(folder: &Path, release: &str, files: &mut NewFiles, report: &mut Report) -> Result<()> {
    for path in list_files(folder, "", &|_| false) {
        let path = path?;
        let Some(inner) = path.strip_prefix("templates/").or(path.strip_prefix("crds/")) else { continue };
        let text = read_source(&folder.join(&path), &slashed(&folder.join(&path)))?.text.clone();
        if text.contains(".Values") {
            files.insert("values.yaml".into(), yaml::write(&values_in(folder, report)?));
        }
        files.insert(format!("{}{release}/{inner}", &path[..path.len() - inner.len()]), text);
    }
    Ok(())
}

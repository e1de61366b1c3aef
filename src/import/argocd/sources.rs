//! Converts the sources of an Application into a component's chart and manifests.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use super::kustomize;
use crate::base::diagnostic::{Context, Diagnostic, Report, Result};
use crate::base::json::{items, text};
use crate::base::yaml;
use crate::compile::helm::template_text::is_template;
use crate::compile::load::files::is_yaml;
use crate::compile::world::kustomize::is_commit;
use crate::host::files::read_source;
use crate::host::helm::charts::OpenChart;
use crate::host::program::NULL_DEVICE;
use crate::import::importer::{Importer, Tree};
use crate::import::manifests::has_kustomization;
use crate::import::model::{OldComponent, OldRelease};
use crate::import::places::{place, report_other_fields};
use crate::import::programs::{run, with_flags};
use crate::import::request::DEFAULT_KUBERNETES;
use crate::import::values::{escaped, merge_values};
use crate::kubernetes::{Object, parse_version};
use crate::review::against::objects_in;

pub const APPLICATION: &str = "argoproj.io/Application";
pub const APPLICATION_SET: &str = "argoproj.io/ApplicationSet";

/// Whether an object only tells Argo CD what to deploy.
pub fn is_for_argocd(object: &Object) -> bool {
    object.id.is(APPLICATION) || object.id.is(APPLICATION_SET)
}

pub struct Application<'a> {
    pub importer: &'a Importer<'a>,
    /// The user's checkout.
    pub own: &'a Tree,
    pub object: &'a Object,
}

impl Application<'_> {
    fn sources(&self) -> &[Value] {
        let spec = self.object.field("spec");
        if items(&spec["sources"]).is_empty() { std::slice::from_ref(&spec["source"]) } else { items(&spec["sources"]) }
    }

    fn namespace(&self) -> &str {
        self.object.field("spec")["destination"]["namespace"]
            .as_str()
            .filter(|name| !name.is_empty())
            .unwrap_or("default")
    }

    /// Returns one component for each chart. The first also has the objects of all other sources.
    pub fn components(&self, report: &mut Report) -> Result<Vec<OldComponent>> {
        let (mut components, mut folders) = (Vec::new(), Vec::new());
        for (index, source) in self.sources().iter().enumerate() {
            if source["plugin"].is_object() {
                let error = Diagnostic::error("it uses a plugin")
                    .hint("save the plugin's output, and list it under a component's `files`");
                return error.into();
            }
            if let Some(name) = source["chart"].as_str() {
                let url = text(&source["repoURL"]);
                let url = if url.contains("://") { url.to_owned() } else { format!("oci://{url}") };
                let status = &self.object.field("status")["sync"];
                let running = status["revisions"][index]
                    .as_str()
                    .or(status["revision"].as_str())
                    .filter(|each| parse_version(each).is_some());
                let chart = self.importer.chart(
                    (&url, name),
                    text(&source["targetRevision"]),
                    running.map(str::to_owned),
                    report,
                );
                components.push(self.published_release(source, chart, report)?);
            } else if let Some(address) =
                text(&source["repoURL"]).rsplit_once('/').filter(|(start, _)| start.starts_with("oci://"))
            {
                let chart = self.importer.chart(address, text(&source["targetRevision"]), None, report);
                components.push(self.published_release(source, chart, report)?);
            } else if let Some(path) = source["path"].as_str() {
                let tree = self.tree_of(source, report)?;
                let folder = tree.join(path)?;
                let source = &self.with_overrides(source, &folder)?;
                if folder.join("Chart.yaml").is_file() && source["kustomize"].is_null() && source["directory"].is_null()
                {
                    let mut component =
                        self.release(source, self.importer.chart_in(&tree, &folder)?, Some(&tree), report)?;
                    if let Ok(chart) = OpenChart::on_disk(&folder) {
                        self.extract_applications(&mut component, &chart)?;
                    }
                    components.push(component);
                } else {
                    folders.push((self.objects_of(source, (&tree, &folder), report)?, tree, folder));
                }
            }
        }
        if components.is_empty() {
            components.push(OldComponent::default());
        }
        for (objects, tree, folder) in folders {
            components[0].manifests.extend(objects.iter().cloned());
            let own = Vec::from_iter(objects.into_iter().filter(|object| !is_for_argocd(object)));
            if !own.is_empty() {
                self.importer.add_manifests(&mut components[0], (&tree, Some(&folder)), &own, self.namespace());
            }
        }
        Ok(components)
    }

    fn tree_of(&self, source: &Value, report: &mut Report) -> Result<Tree> {
        let (url, revision) = (text(&source["repoURL"]), text(&source["targetRevision"]));
        let is_pinned = is_commit(revision) || parse_version(revision).is_some();
        if self.own.is_checkout_of(url) && !is_pinned {
            if !["", "HEAD", "main", "master"].contains(&revision) {
                let message = format!("{} follows `{revision}`, and was read from this checkout", self.object.id);
                report.push(place(
                    message,
                    "check that the checkout has what runs; `aicr diff --live` shows any difference",
                ));
            }
            return Ok(self.own.clone());
        }
        self.importer.fetch(url, revision, report)
    }

    fn published_release(&self, source: &Value, chart: Value, report: &mut Report) -> Result<OldComponent> {
        // The compiler reports a chart that cannot be opened.
        let opened = self.importer.open_chart(&chart).ok();
        let mut component = self.release(source, chart, None, report)?;
        if let Some(chart) = opened {
            self.extract_applications(&mut component, &chart)?;
        }
        Ok(component)
    }

    /// Returns the source that reads the user's checkout.
    pub fn own_source(&self) -> Option<&Value> {
        self.sources()
            .iter()
            .find(|source| source["chart"].is_null() && self.own.is_checkout_of(text(&source["repoURL"])))
    }

    fn release(&self, source: &Value, chart: Value, tree: Option<&Tree>, report: &mut Report) -> Result<OldComponent> {
        let helm = &source["helm"];
        let known = "releaseName valueFiles ignoreMissingValueFiles values valuesObject parameters version skipCrds skipTests passCredentials skipSchemaValidation";
        report_other_fields(&format!("the `helm` of {}", self.object.id), helm, known, report);
        let (mut values, mut shown, mut files) = (json!({}), json!({}), Vec::new());
        for written in items(&helm["valueFiles"]).iter().map(text) {
            let Some((tree, path)) = self.find_values_file(written, source, tree, report)? else { continue };
            let (layer, kept) = self.importer.values_file(&tree, &path, helm["ignoreMissingValueFiles"] == true)?;
            merge_values(&mut values, &layer);
            merge_values(&mut shown, kept.as_ref().map_or(&layer, |(_, as_compiled)| as_compiled));
            files.extend(kept);
        }
        let inline = Some(helm["valuesObject"].clone())
            .filter(Value::is_object)
            .or_else(|| yaml::documents_in(text(&helm["values"])).pop());
        let flags = Vec::from_iter(items(&helm["parameters"]).iter().map(|each| {
            let (flag, value) = (
                if each["forceString"] == true { "--set-string" } else { "--set" },
                self.expanded(text(&each["value"])),
            );
            let is_list = value.starts_with('{') && value.ends_with('}');
            format!(
                "{flag}={}={}",
                text(&each["name"]),
                if is_list { value } else { value.replace("\\,", ",").replace(',', "\\,") }
            )
        }));
        for all in [&mut values, &mut shown] {
            merge_values(all, inline.as_ref().filter(|inline| inline.is_object()).unwrap_or(&json!({})));
            *all = with_flags(all, &flags)?;
        }
        let name = helm["releaseName"].as_str().unwrap_or(&self.object.id.name).to_owned();
        let release = OldRelease {
            name,
            namespace: self.namespace().into(),
            values,
            post_renderers: Vec::new(),
            record_namespace: None,
        };
        Ok(OldComponent {
            values: escaped(&shown),
            values_files: files,
            skips_crds: helm["skipCrds"] == true,
            ..OldComponent::of_release(chart, release)
        })
    }

    /// Returns where an entry of `valueFiles` is. `own` has the source's chart, if that is in a Git repository.
    fn find_values_file(
        &self,
        written: &str,
        source: &Value,
        own: Option<&Tree>,
        report: &mut Report,
    ) -> Result<Option<(Tree, PathBuf)>> {
        let (tree, path) = match (written.strip_prefix('$').and_then(|rest| rest.split_once('/')), own) {
            (Some((name, path)), _) => {
                let other = self.sources().iter().find(|each| each["ref"] == name);
                (self.tree_of(other.context(|| format!("no source has `ref: {name}`"))?, report)?, path.to_owned())
            }
            (None, Some(tree)) if written.starts_with('/') => (tree.clone(), written.to_owned()),
            (None, Some(tree)) if !written.contains("://") => {
                (tree.clone(), format!("{}/{written}", text(&source["path"])))
            }
            (None, _) if written == "values.yaml" => return Ok(None),
            (None, _) => {
                let id = &self.object.id;
                let message =
                    format!("{id} takes {written} from its chart's archive or from a URL, which was not imported");
                report.push(
                    Diagnostic::error(message).hint("download the file, and add it to the component's `valuesFiles`"),
                );
                return Ok(None);
            }
        };
        let path = tree.join(&path)?;
        Ok(Some((tree, path)))
    }

    /// Fills in the variables of Argo CD's build environment that do not depend on a commit.
    fn expanded(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for (name, value) in
            [("ARGOCD_APP_NAME", self.object.id.name.as_str()), ("ARGOCD_APP_NAMESPACE", self.namespace())].iter().rev()
        {
            text = text.replace(&format!("${{{name}}}"), value).replace(&format!("${name}"), value);
        }
        text
    }

    fn objects_of(&self, source: &Value, (tree, folder): (&Tree, &Path), report: &mut Report) -> Result<Vec<Object>> {
        if !has_kustomization(folder) {
            report_other_fields(
                &format!("the `directory` of {}", self.object.id),
                &source["directory"],
                "recurse include exclude",
                report,
            );
            return objects_in_folder(folder, &source["directory"]);
        }
        report_other_fields(
            &format!("the `kustomize` of {}", self.object.id),
            &source["kustomize"],
            kustomize::FIELDS,
            report,
        );
        let built = kustomize::build(self.importer, (tree, folder), &source["kustomize"])?;
        objects_in(text(&source["path"]), &built)
    }

    /// Moves the Applications that a chart renders, as in an app of apps, out of its release.
    fn extract_applications(&self, component: &mut OldComponent, chart: &OpenChart) -> Result<()> {
        let mentions_them = |(name, bytes): (&String, &Vec<u8>)| {
            is_template(name) && String::from_utf8_lossy(bytes).contains("kind: Application")
        };
        let Some(release) = &component.release else { return Ok(()) };
        if !chart.files()?.iter().any(mentions_them) && !release.values.to_string().contains("argoproj.io/v1alpha1") {
            return Ok(());
        }
        let mut helm = Command::new("helm");
        helm.args(["template", &release.name, "--namespace", &release.namespace, "--values", "-"]);
        helm.args(["--kube-version", DEFAULT_KUBERNETES]).arg(chart.path()?).env("KUBECONFIG", NULL_DEVICE);
        let printed = run(helm, &release.values.to_string(), &format!("render the chart of {}", self.object.id))?;
        let (children, others): (Vec<_>, Vec<_>) =
            objects_in(&release.name, &printed)?.into_iter().partition(is_for_argocd);
        if others.is_empty() && !children.is_empty() {
            *component = OldComponent::default();
        }
        if !others.is_empty() {
            for child in &children {
                component.push("omit", json!(child.id.selector()));
            }
        }
        component.manifests.extend(children);
        Ok(())
    }

    /// Returns a source with the overrides in its folder, which Argo CD Image Updater writes.
    fn with_overrides(&self, source: &Value, folder: &Path) -> Result<Value> {
        let mut merged = source.clone();
        for name in [".argocd-source.yaml".to_owned(), format!(".argocd-source-{}.yaml", self.object.id.name)] {
            if folder.join(&name).is_file() {
                let overrides = yaml::read_value(&name, &read_source(&folder.join(&name), &name)?.text)?;
                for tool in ["helm", "kustomize", "directory"].into_iter().filter(|tool| overrides[tool].is_object()) {
                    json_patch::merge(&mut merged[tool], &overrides[tool]);
                }
            }
        }
        Ok(merged)
    }
}

/// Reads the manifests at a path as Argo CD does, with the settings of an Application's `directory`.
pub fn objects_in_folder(folder: &Path, settings: &Value) -> Result<Vec<Object>> {
    let glob = |field: &str| {
        settings[field].as_str().and_then(|glob| globset::Glob::new(glob).ok()).map(|glob| glob.compile_matcher())
    };
    let (include, exclude) = (glob("include"), glob("exclude"));
    let mut objects = Vec::new();
    let depth = if settings["recurse"] == true { usize::MAX } else { 1 };
    for entry in walkdir::WalkDir::new(folder).max_depth(depth).sort_by_file_name() {
        let path = entry.context(|| format!("cannot read {}", folder.display()))?.into_path();
        let (inner, name) = (path.strip_prefix(folder).unwrap_or(&path), path.to_string_lossy());
        let is_selected = include.as_ref().is_none_or(|glob| glob.is_match(inner))
            && !exclude.as_ref().is_some_and(|glob| glob.is_match(inner));
        if !path.is_file() || !is_selected {
            continue;
        }
        if name.ends_with(".jsonnet") {
            return Diagnostic::error(format!("{name} is Jsonnet"))
                .hint("save its output, and list that under a component's `files`")
                .into();
        }
        if is_yaml(&name) || name.ends_with(".json") {
            objects.extend(objects_in(&name, &read_source(&path, &name)?.text)?);
        }
    }
    Ok(objects)
}

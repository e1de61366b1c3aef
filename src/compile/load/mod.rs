//! Phase 1: reads a project and the built-in catalog into a [`Project`].

pub mod conform;
pub mod criteria;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::catalog;
use crate::base::diagnostic::{Context, Diagnostic, Report, Result, Severity};
use crate::base::paths::{inner_path, slashed};
use crate::base::source::{Home, Source};
use crate::base::words::nearest;
use crate::base::yaml::{self, Content, Node};
use crate::kubernetes::GroupKind;
use crate::language::{
    ChartFacts, Cluster, ClusterName, ComponentDocument, ComponentName, Contract, Criterion, Kind, KindFacts, Overlay,
    Readiness, Recipe, Settings, schema_of,
};

pub const SETTINGS_FILE: &str = "aicr.yaml";

/// A document as its type, together with the place of each of its values.
#[derive(Debug)]
pub struct Loaded<T> {
    pub data: T,
    pub node: Node,
}

impl<T> Deref for Loaded<T> {
    type Target = T;
    fn deref(&self) -> &T {
        &self.data
    }
}

impl<T> Loaded<T> {
    pub fn is_built_in(&self) -> bool {
        matches!(self.node.span.source.home, Home::Catalog(_))
    }
}

pub type Index<K, T> = BTreeMap<K, Arc<Loaded<T>>>;

/// Every document in force: the catalog's, and the project's, which replace them by name.
pub struct Project {
    pub root: PathBuf,
    pub settings: Loaded<Settings>,
    pub components: Index<ComponentName, ComponentDocument>,
    pub recipes: Index<String, Recipe>,
    pub overlays: Index<String, Overlay>,
    pub clusters: Index<ClusterName, Cluster>,
    pub charts: Index<String, ChartFacts>,
    /// By `chart@version`.
    pub contracts: Index<String, Contract>,
    pub criteria: Index<String, Criterion>,
}

pub fn load(root: &Path, report: &mut Report) -> Result<Project> {
    if !root.join(SETTINGS_FILE).exists() {
        let above = std::path::absolute(root)
            .ok()
            .and_then(|root| root.ancestors().find(|folder| folder.join(SETTINGS_FILE).exists()).map(Path::to_owned));
        let hint = above.map_or("start a project with `aicr init`, or name one with `-C DIR`".into(), |folder| {
            format!("pass `-C {}`", folder.display())
        });
        return Diagnostic::error(format!("there is no {SETTINGS_FILE} in {}", root.display())).hint(hint).into();
    }
    let settings = Source::read(&root.join(SETTINGS_FILE), SETTINGS_FILE)?;
    let own = project_files(root, report);
    assemble(root, &settings, own, report)
}

/// The catalog alone, for commands that make sense outside a project.
pub fn catalog_only(report: &mut Report) -> Result<Project> {
    assemble(Path::new("."), &Source::detached(SETTINGS_FILE, "repository: none"), Vec::new(), report)
}

fn assemble(root: &Path, settings: &Arc<Source>, own: Vec<Arc<Source>>, report: &mut Report) -> Result<Project> {
    let sources: Vec<_> =
        catalog::files().into_iter().filter(|file| is_yaml(Path::new(&file.name))).chain(own).collect();
    let parsed: Vec<_> = sources.par_iter().map(read_documents).collect();
    let settings = read_settings(settings, report);
    let mut documents = Vec::new();
    for (found, problems) in parsed {
        documents.extend(found);
        report.merge(problems);
    }
    report.checkpoint()?;
    let mut project = Project {
        root: root.to_owned(),
        settings: settings.context(|| format!("{SETTINGS_FILE} is not valid"))?,
        components: Index::new(),
        recipes: Index::new(),
        overlays: Index::new(),
        clusters: Index::new(),
        charts: Index::new(),
        contracts: Index::new(),
        criteria: Index::new(),
    };
    for (kind, node) in documents {
        match kind {
            Kind::Component => add(&mut project.components, node, |each| each.name.clone(), report),
            Kind::Recipe => add(&mut project.recipes, node, |each| each.name.clone(), report),
            Kind::Overlay => add(&mut project.overlays, node, overlay_name, report),
            Kind::Cluster if matches!(node.span.source.home, Home::Catalog(_)) => {}
            Kind::Cluster => add(&mut project.clusters, node, |each| each.name.clone(), report),
            Kind::Chart => add(&mut project.charts, node, |each| each.name.clone(), report),
            Kind::Contract => {
                add(&mut project.contracts, node, |each| contract_key(&each.chart, &each.version), report)
            }
            Kind::Criterion => add(&mut project.criteria, node, |each| each.name.clone(), report),
        }
    }
    criteria::check(&project, report);
    report.checkpoint()?;
    Ok(project)
}

pub fn contract_key(chart: &str, version: &str) -> String {
    format!("{chart}@{version}")
}

fn overlay_name(overlay: &Loaded<Overlay>) -> String {
    overlay.name.clone().unwrap_or_else(|| overlay.node.span.to_string())
}

impl Project {
    pub fn cluster(&self, name: &str) -> Result<&Arc<Loaded<Cluster>>> {
        self.clusters.get(name).ok_or_else(|| Diagnostic::unknown("cluster", name, self.clusters.keys()).into())
    }

    /// What the facts of any chart say about a kind.
    pub fn kind_facts(&self, kind: &GroupKind) -> Option<&KindFacts> {
        self.charts.values().find_map(|chart| chart.kinds.as_ref()?.get(kind))
    }

    /// Every kind whose readiness is known.
    pub fn readiness(&self) -> BTreeMap<&GroupKind, &Readiness> {
        let kinds = self.charts.values().flat_map(|chart| chart.kinds.iter().flatten());
        kinds.filter_map(|(kind, facts)| Some((kind, facts.ready.as_ref()?))).collect()
    }
}

fn add<K: Ord + std::fmt::Display, T: DeserializeOwned>(
    index: &mut Index<K, T>,
    node: Node,
    name: impl Fn(&Loaded<T>) -> K,
    report: &mut Report,
) {
    let Some(document) = report.keep(typed(node)) else { return };
    match index.entry(name(&document)) {
        Entry::Occupied(earlier) if earlier.get().is_built_in() == document.is_built_in() => report.push(
            Diagnostic::error(format!("`{}` is defined twice", earlier.key()))
                .at(earlier.get().node.place(&["name"]))
                .at(document.node.place(&["name"]))
                .hint("rename or remove one of them"),
        ),
        entry => drop(entry.insert_entry(Arc::new(document))),
    }
}

/// The typed form of a node that has passed its schema.
pub fn typed<T: DeserializeOwned>(node: Node) -> Result<Loaded<T>> {
    let data = serde_json::from_value(node.to_value()).context(|| "invalid document".into());
    Ok(Loaded { data: data.map_err(|errors| errors.or_at(&node.span))?, node })
}

fn is_yaml(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("yaml") || ending.eq_ignore_ascii_case("yml"))
}

/// The YAML files under `recipes/` and `overlays/`, leaving out hidden files and local charts.
fn project_files(root: &Path, report: &mut Report) -> Vec<Arc<Source>> {
    let is_chart = |path: &Path| {
        // On a case-blind disk our own `chart.yaml` answers to this name, but has no `apiVersion`.
        std::fs::read_to_string(path.join("Chart.yaml"))
            .is_ok_and(|text| !text.lines().any(|line| line == "kind: Chart"))
    };
    let mut sources = Vec::new();
    for folder in ["recipes", "overlays"].map(|name| root.join(name)).into_iter().filter(|path| path.exists()) {
        let walk = walkdir::WalkDir::new(&folder).follow_links(true).sort_by_file_name().into_iter();
        for entry in walk.filter_entry(|entry| {
            let is_hidden = entry.file_name().to_string_lossy().starts_with('.');
            !(is_hidden || entry.file_type().is_dir() && is_chart(entry.path()))
        }) {
            let Some(entry) = report.keep(entry.context(|| format!("cannot list {}", folder.display()))) else {
                continue;
            };
            if entry.file_type().is_file() && is_yaml(entry.path()) {
                let name = slashed(entry.path().strip_prefix(root).unwrap_or(entry.path()));
                sources.extend(report.keep(Source::read(entry.path(), &name)));
            }
        }
    }
    sources
}

/// The documents of our kinds in a file. Kubernetes manifests and values files may sit among them.
fn read_documents(source: &Arc<Source>) -> (Vec<(Kind, Node)>, Report) {
    let mut report = Report::default();
    let is_manifest = source.text.lines().any(|line| line.starts_with("apiVersion:"));
    let names_our_kind = source.text.lines().filter_map(|line| line.strip_prefix("kind:")).any(|rest| {
        let word = rest.split('#').next().unwrap_or_default().trim().trim_matches(['"', '\'']);
        Kind::ALL.iter().any(|kind| kind.name() == word)
    });
    if is_manifest && !names_our_kind {
        return (Vec::new(), report);
    }
    let nodes = match yaml::read_nodes(source, &mut report) {
        Ok(nodes) => nodes,
        // A template is not YAML until it is rendered.
        Err(_) if source.text.contains("{{") && (is_manifest || !names_our_kind) => Vec::new(),
        Err(errors) => return (Vec::new(), errors),
    };
    let mut documents = Vec::new();
    for mut node in nodes {
        if let Some(version) = node.get("apiVersion") {
            // Other tools have a `kind: Cluster` or `Component` too, but not with our fields.
            let has_our_fields = ["name", "match"].iter().any(|field| node.get(field).is_some())
                || version.as_str().is_some_and(|text| text.starts_with("aicr.dev"));
            if has_our_fields
                && Kind::ALL.iter().any(|kind| node.get("kind").and_then(Node::as_str) == Some(&kind.name()))
            {
                report.push(
                    Diagnostic::error("with an `apiVersion`, this would be taken for a Kubernetes object")
                        .at(&version.span)
                        .hint("remove the line"),
                );
            }
            continue;
        }
        if let Some(kind) = report.keep(take_kind(&mut node)).flatten() {
            expand_component_list(&mut node);
            conform::conform(&mut node, kind.schema(), &mut report);
            documents.push((kind, node));
        }
    }
    (documents, report)
}

/// A document's kind. One that looks like ours but names none is an error, since skipping it would drop a layer.
fn take_kind(node: &mut Node) -> Result<Option<Kind>> {
    let names = Kind::ALL.map(Kind::name);
    let Some(field) = node.remove("kind") else {
        let telling = ["match", "criteria", "recipe", "components", "chart", "manifests", "Kind"];
        return match telling.iter().find_map(|key| node.get(key)) {
            Some(_) => Diagnostic::error("this document has no `kind`")
                .at(&node.span)
                .hint("start it with `kind: Component`, `Recipe`, `Overlay` or `Cluster`")
                .into(),
            None => Ok(None),
        };
    };
    let text = field.as_str().unwrap_or_default();
    match Kind::ALL.into_iter().find(|kind| kind.name() == text) {
        None if node.get("name").or(node.get("match")).is_some()
            || nearest(text, names.iter().map(String::as_str)).is_some() =>
        {
            Diagnostic::unknown("kind", text, names).at(&field.span).into()
        }
        kind => Ok(kind),
    }
}

/// Turns `components: [a, b]` into `components: {a: {}, b: {}}`.
fn expand_component_list(node: &mut Node) {
    let Some(components) = node.get_mut("components") else { return };
    let Content::List(items) = &components.content else { return };
    let entries = items.iter().map(|item| Some((item.as_str()?.to_owned(), Node::empty(&item.span))));
    if let Some(entries) = entries.collect() {
        components.content = Content::Map(entries);
    }
}

fn read_settings(source: &Arc<Source>, report: &mut Report) -> Option<Loaded<Settings>> {
    let nodes = yaml::read_nodes(source, report);
    let mut nodes = report.keep(nodes)?.into_iter();
    let mut node = nodes.next().unwrap_or_else(|| Node::new(Value::Null, &source.line_span(1)));
    if let Some(second) = nodes.next() {
        let error = Diagnostic::error(format!("{SETTINGS_FILE} holds more than one document"));
        report.push(error.at(&second.span).hint("move the others to a file under recipes/"));
    }
    conform::conform(&mut node, &schema_of::<Settings>(), report);
    if report.severity() > Some(Severity::Warning) {
        return None;
    }
    let mut settings: Loaded<Settings> = report.keep(typed(node))?;
    match inner_path(&settings.out)
        .filter(|out| !["", "recipes", "overlays", ".git"].contains(&out.split('/').next().unwrap_or("")))
    {
        Some(out) => settings.data.out = out,
        None => report.push(
            Diagnostic::error("`out` must be a folder of its own inside the project")
                .at(settings.node.place(&["out"]))
                .hint("to publish elsewhere, use `compile --branch` or `--remote`"),
        ),
    }
    if let Some(path) = &settings.data.path {
        settings.data.path = inner_path(path);
        if settings.path.is_none() {
            let error = Diagnostic::error("`path` must stay inside the repository");
            report
                .push(error.at(settings.node.place(&["path"])).hint("write it as `platform/gpu`, or `.` for the top"));
        }
    }
    let authority = settings.repository.strip_prefix("http").and_then(|rest| rest.split('/').nth(2));
    if authority.and_then(|authority| authority.split_once('@')).is_some_and(|(user, _)| user.contains(':')) {
        let error = Diagnostic::error(format!(
            "`repository` in {SETTINGS_FILE} holds a password, which would be copied into the output"
        ));
        report.push(error.hint("remove it, and give the controller its credentials in a Secret"));
    }
    Some(settings)
}

//! Reads a project and the built-in catalog into a [`Project`].

pub mod conform;
pub mod criteria;
mod documents;
pub mod files;
pub mod project;
mod recipes;
pub mod selection;
mod settings;
pub mod shadowed;
mod source_files;

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use rayon::prelude::*;
use serde::de::DeserializeOwned;

use super::catalog;
use super::world::World;
use crate::base::diagnostic::{Context, Diagnostic, Report, Result};
use crate::base::digest::Digest;
use crate::base::source::{Location, SourceFile};
use crate::base::yaml::Node;
use crate::language::{Kind, Overlay, Settings};
use crate::store::snapshot::{Snapshot, Store};
use files::{is_yaml, project_files};
use project::{Index, Loaded, Project, SETTINGS_FILE, contract_key};
use settings::read_settings;
use source_files::ReadFile;

pub fn load(world: &dyn World, report: &mut Report) -> Result<Project> {
    let settings = world.read_file(SETTINGS_FILE)?;
    // Listing the project's files waits for Git, so the catalog is read in parallel.
    let (own, built_in) = rayon::join(|| read_files(project_files(world, report)), read_catalog);
    let mut project = assemble(&settings, built_in.into_iter().chain(own).collect(), report)?;
    let sources = Store { world, snapshot: Snapshot::WorkTree };
    project.shadow(shadowed::shadowed_names(&project, || sources.lock_if_any(), report)?);
    Ok(project)
}

pub fn settings_only(world: &dyn World, report: &mut Report) -> Result<Loaded<Settings>> {
    let settings = read_settings(&world.read_file(SETTINGS_FILE)?, report);
    report.checkpoint()?;
    settings.context(|| format!("{SETTINGS_FILE} is not valid"))
}

/// Loads only the catalog, for commands that work outside a project.
pub fn catalog_only(report: &mut Report) -> Result<Project> {
    assemble(&SourceFile::detached(SETTINGS_FILE, "repository: none"), read_catalog(), report)
}

fn read_catalog() -> Vec<ReadFile> {
    read_files(catalog::files().into_iter().filter(|file| is_yaml(&file.name)).collect())
}

fn read_files(files: Vec<Arc<SourceFile>>) -> Vec<ReadFile> {
    let read_one = |file| {
        let mut problems = Report::default();
        let documents = documents::read_documents(&file, &mut problems);
        ReadFile { file, documents: problems.keep(documents).unwrap_or_default(), problems }
    };
    files.into_par_iter().map(read_one).collect()
}

fn assemble(settings: &Arc<SourceFile>, files: Vec<ReadFile>, report: &mut Report) -> Result<Project> {
    let settings = read_settings(settings, report);
    let documents = documents_in(files, settings.as_ref().map(|settings| &settings.node), report)?;
    let common_documents = common_documents(settings.as_ref().map(|each| &each.node), &documents);
    let mut project = Project {
        settings: settings.context(|| format!("{SETTINGS_FILE} is not valid"))?,
        components: Index::new(),
        recipes: Index::new(),
        overlays: Index::new(),
        clusters: Index::new(),
        charts: Index::new(),
        chart_names: BTreeMap::new(),
        contracts: Index::new(),
        criteria: Index::new(),
        common_documents,
        shadowed: BTreeSet::new(),
    };
    let overlay_name = |each: &Loaded<Overlay>| each.name.clone().unwrap_or_else(|| each.node.span.to_string());
    for (kind, node) in documents {
        match kind {
            Kind::Component => add(&mut project.components, node, |each| each.name.clone(), report),
            Kind::Recipe => add(&mut project.recipes, node, |each| each.name.clone(), report),
            Kind::Overlay => add(&mut project.overlays, node, overlay_name, report),
            // The catalog's cluster is only the example that `init` copies.
            Kind::Cluster if node.span.source.location == Location::Catalog => {}
            Kind::Cluster => add(&mut project.clusters, node, |each| each.name.clone(), report),
            Kind::Chart => {
                add(&mut project.charts, node, |each| each.name.clone(), report);
                record_other_names(&mut project);
            }
            Kind::Contract => {
                add(&mut project.contracts, node, |each| contract_key(&each.chart, &each.version), report)
            }
            Kind::Criterion => add(&mut project.criteria, node, |each| each.name.clone(), report),
        }
    }
    for layer in project.layers() {
        settings::refuse_credentials_in_urls(layer, report);
    }
    for recipe in project.recipes.values() {
        report.keep(project.lineage(&recipe.name, &recipe.node.span));
    }
    criteria::check_criteria(&project, report);
    report.checkpoint()?;
    Ok(project)
}

fn common_documents(settings: Option<&Node>, documents: &[(Kind, Node)]) -> Digest {
    let common = documents.iter().filter(|(kind, _)| *kind != Kind::Cluster).map(|(_, node)| node);
    let own = common.filter(|node| node.span.source.location != Location::Catalog);
    Digest::of_unsorted(&Vec::from_iter(own.chain(settings).map(|node| (&node.span.source.name, node.digest()))))
}

/// Returns all documents. Drops the problems of a component's source file, unless that file has an aicr `kind`.
fn documents_in(files: Vec<ReadFile>, settings: Option<&Node>, report: &mut Report) -> Result<Vec<(Kind, Node)>> {
    report.checkpoint()?;
    let sources = source_files::source_files(&files, settings);
    let is_source = |path: &str| sources.iter().any(|selection| selection.has(path));
    let mut all = Vec::new();
    for ReadFile { file, documents, problems } in files {
        if problems.severity().is_some() && (!is_source(&file.name) || documents::names_our_kind(&file.text)) {
            report.merge(problems);
        }
        all.extend(documents);
    }
    report.checkpoint()?;
    Ok(all)
}

/// Records each chart's `otherNames`. They still apply after a project replaces the catalog's `Chart` document.
fn record_other_names(project: &mut Project) {
    for (name, facts) in &project.charts {
        project.chart_names.extend(facts.other_names.iter().map(|other| (other.clone(), name.clone())));
    }
}

/// Adds a document under its name. A project's document replaces the catalog's document of that name.
fn add<K: Ord + fmt::Display, T: DeserializeOwned>(
    index: &mut Index<K, T>,
    node: Node,
    name: impl Fn(&Loaded<T>) -> K,
    report: &mut Report,
) {
    let Some(document) = report.keep(Loaded::from_node(node)) else { return };
    match index.entry(name(&document)) {
        Entry::Occupied(earlier) if earlier.get().is_built_in() == document.is_built_in() => report.push(
            Diagnostic::error(format!("`{}` is defined twice", earlier.key()))
                .at(earlier.get().node.place(&["name"]))
                .at(document.node.place(&["name"]))
                .hint("rename or remove one of them"),
        ),
        entry => {
            entry.insert_entry(Arc::new(document));
        }
    }
}

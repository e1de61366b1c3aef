//! Resolves all components of one cluster, and finds the sources of their objects.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;
use std::path::Path;
use std::sync::Arc;

use super::catalog::{self, CatalogEntry};
use super::load::project::{Loaded, Project};
use super::resolve::layers::Layers;
use super::resolve::overrides::Overrides;
use super::resolve::variables::Variables;
use super::resolve::{self, Resolved, application_metadata, shared};
use super::sources;
use super::sources::files::Files;
use super::sources::source::Source;
use super::sources::template::reads::reads_cluster_name;
use super::world::ProjectFiles;
use crate::base::diagnostic::{Diagnostic, Report, Result, Severity};
use crate::base::digest::Digest;
use crate::base::source::SourceFile;
use crate::base::yaml::Node;
use crate::kubernetes::Object;
use crate::language::{Cluster, ComponentName, HazardName, Kind, PATH_FIELDS, PATH_LISTS, SharedSettings};

/// A cluster's resolved components and settings. Clusters that differ only in name and destination share a
/// `Stack`, unless a value or template reads the cluster's name.
pub struct Stack {
    pub cluster: Arc<Loaded<Cluster>>,
    pub settings: Loaded<SharedSettings>,
    pub variables: Variables,
    pub components: BTreeMap<ComponentName, Component>,
    /// The admission policies under `policies`, with their bindings and parameters. They are not deployed.
    pub policies: Vec<Object>,
    /// The hazards that any layer accepts, except those in the Cluster's top-level `accept`.
    pub accepted: BTreeSet<HazardName>,
    /// A hash of each entry of the built-in catalog that this cluster uses.
    pub catalog: BTreeMap<String, Digest>,
}

pub struct Component {
    resolved: Resolved,
    pub sources: Vec<Box<dyn Source>>,
    /// A hash of each entry of the built-in catalog that configures this component.
    pub catalog: BTreeMap<String, Digest>,
}

impl Deref for Component {
    type Target = Resolved;
    fn deref(&self) -> &Resolved {
        &self.resolved
    }
}

impl Component {
    fn new(world: &dyn ProjectFiles, project: &Project, mut resolved: Resolved, report: &mut Report) -> Self {
        let mut problems = Report::default();
        let sources = sources::find_all(world, project, &mut resolved, &mut problems);
        if sources.is_empty() && !problems.has_errors() {
            let error = Diagnostic::error(format!("`{}` has nothing to deploy", resolved.name));
            problems.push(error.at(&resolved.spec.node.span).hint(
                "add `chart`, `manifests`, `files` or `kustomize`; to adjust a catalog component, use an Overlay, since a Component of the same name replaces it",
            ));
        }
        let reads_values =
            resolved.chart.is_some() || resolved.spec.manifest_chart.is_some() || !resolved.spec.manifests.is_empty();
        if resolved.spec.is_literal()
            && !reads_values
            && let Some((_, value)) = resolved.values.entries().next()
        {
            let error = Diagnostic::error(format!("nothing reads the values of `{}`", resolved.name)).at(&value.span);
            problems.push(error.hint("`files` and `kustomize` are not templated; list a template under `manifests`, or change objects with `patches`"));
        }
        report.merge(problems);
        Self { resolved, sources, catalog: BTreeMap::new() }
    }

    pub fn templates(&self) -> impl Iterator<Item = &Arc<SourceFile>> {
        self.sources.iter().flat_map(|source| source.templates())
    }

    pub fn has_linked_charts(&self) -> bool {
        self.sources.iter().any(|source| source.is_linked())
    }

    /// Whether `retain` covers all of the component's objects, so that none is ever deleted.
    pub fn is_retained_whole(&self) -> bool {
        !self.has_linked_charts() && self.spec.retain.iter().any(|pattern| ["*", "*/*"].contains(&pattern.as_str()))
    }

    fn catalog_entries(&self) -> Vec<CatalogEntry> {
        let facts = self.facts.iter().filter_map(|facts| facts.catalog_entry(Kind::Chart, &facts.name));
        let of_sources = self.sources.iter().filter_map(|source| source.catalog_entry());
        facts.chain(of_sources).chain(self.templates().filter_map(|file| catalog::entry_for(file))).collect()
    }
}

impl Stack {
    pub fn resolve(
        world: &dyn ProjectFiles,
        project: &Project,
        cluster: &Arc<Loaded<Cluster>>,
        overrides: &Overrides,
        report: &mut Report,
    ) -> Result<Self> {
        let layers = Layers::of(project, cluster, report)?;
        let (settings, variables) = shared::resolve(world, &layers, overrides, report)?;
        let mut stack = Self {
            cluster: cluster.clone(),
            settings,
            variables,
            components: BTreeMap::new(),
            policies: Files::read(
                world,
                project,
                layers.documents().flat_map(|(_, node)| node.items_of("policies")),
                report,
            )
            .objects,
            accepted: layers.accepted(),
            catalog: layers.catalog_entries(),
        };
        let (mut broken, mut errors) = (BTreeSet::new(), Report::default());
        for name in layers.component_names(report) {
            let mut problems = Report::default();
            let resolved = resolve::resolve(world, &layers, &stack.variables, name, overrides, &mut problems);
            let resolved = problems.keep(resolved).flatten();
            let component = resolved.map(|resolved| Component::new(world, project, resolved, &mut problems));
            if problems.has_errors() {
                broken.insert(name);
            } else if let Some(mut component) = component {
                stack.accepted.extend(layers.entries(name).iter().flat_map(|entry| entry.spec.accept.clone()));
                component.catalog =
                    layers.catalog_entries_of(name).into_iter().chain(component.catalog_entries()).collect();
                stack.catalog.extend(component.catalog.clone());
                stack.components.insert(name.clone(), component);
            }
            errors.merge(problems);
        }
        let secret_vars = stack.settings.secret_vars();
        application_metadata::check(&stack.settings.node, &cluster.kubernetes, &secret_vars, report);
        for component in stack.components.values() {
            application_metadata::check(&component.spec.node, &cluster.kubernetes, &secret_vars, report);
            stack.refuse_missing_dependencies(project, component, &broken, &mut errors);
            stack.refuse_incompatible(component, &mut errors);
            stack.refuse_what_linking_cannot_do(component, report);
        }
        if overrides.skips_broken {
            errors = errors.map(|error| Diagnostic { severity: Severity::Warning, ..error });
        }
        report.merge(errors);
        refuse_malformed_apis(cluster, report);
        report.checkpoint()?;
        Ok(stack)
    }

    /// Returns a hash that is equal for clusters that can share a `Stack`, without resolving them.
    pub fn key(cluster: &Loaded<Cluster>) -> Digest {
        // Hash the YAML as written: empty lists, empty keys, a number's digits and key order can change the output.
        let mut written = cluster.node.clone();
        for field in ["name", "description", "destination", "accept"] {
            written.remove(field);
        }
        let names_paths = |entry: &Node| {
            PATH_LISTS.iter().any(|list| entry.get(list).is_some())
                || PATH_FIELDS.iter().any(|keys| entry.find(keys).is_some())
        };
        let has_paths =
            written.get("components").iter().flat_map(|all| all.entries()).any(|(_, entry)| names_paths(entry));
        let folder = if has_paths || ["varsFiles", "policies"].iter().any(|field| written.get(field).is_some()) {
            Path::new(&cluster.node.span.source.name).parent()
        } else {
            None
        };
        Digest::of_data(&(written.to_value(), written.spellings(), folder, cluster.destination.is_remote()))
    }

    /// Whether a value or template reads the cluster's name, so that no other cluster can share this `Stack`.
    pub fn reads_cluster_name(&self) -> bool {
        self.variables.has_read_cluster_name()
            || self.components.values().flat_map(Component::templates).any(reads_cluster_name)
    }

    pub fn component(&self, name: &str) -> Result<&Component> {
        self.components.get(name).ok_or_else(|| Diagnostic::unknown("component", name, self.components.keys()).into())
    }

    /// Whether the cluster declares an API, by kind or by its whole group and version.
    pub fn provides(&self, api_version: &str, kind: &str) -> bool {
        self.cluster.provides.iter().any(|api| api == api_version || *api == format!("{api_version}/{kind}"))
    }

    /// Rejects `dependsOn` entries that the cluster does not run. `broken` components already have their own errors.
    fn refuse_missing_dependencies(
        &self,
        project: &Project,
        component: &Component,
        broken: &BTreeSet<&ComponentName>,
        report: &mut Report,
    ) {
        let name = &component.name;
        for (index, needed) in component.spec.depends_on.iter().enumerate() {
            if self.components.contains_key(needed) || broken.contains(needed) {
                continue;
            }
            let disabled = self.cluster.node.find(&["components", needed.as_str(), "enabled"]);
            let mut error = if project.components.contains_key(needed) || disabled.is_some() {
                Diagnostic::error(format!("`{name}` needs `{needed}`, which this cluster does not run")).hint(format!(
                    "enable `{needed}`, or disable `{name}` too; if it is installed some other way, set `dependsOn: {{remove: [{needed}]}}`"
                ))
            } else {
                let known = self.components.keys().chain(project.components.keys());
                Diagnostic::unknown("component", needed.as_str(), known)
            };
            error = error.at(component.place(&["dependsOn", &index.to_string()]));
            if let Some(disabled) = disabled {
                error = error.at(&disabled.span);
            }
            report.push(error);
        }
    }

    fn refuse_what_linking_cannot_do(&self, component: &Component, report: &mut Report) {
        if component.has_linked_charts() && !self.settings.labels.is_empty() {
            let error = Diagnostic::error(format!(
                "`labels` cannot reach the objects of `{}`: its chart is linked",
                component.name
            ));
            report.push(error.at(self.settings.node.place(&["labels"])).hint("set `charts: rendered`"));
        }
    }

    /// Reports a component's `refuse` and `conflictsWith`.
    fn refuse_incompatible(&self, component: &Component, report: &mut Report) {
        let name = &component.name;
        if let Some(reason) = &component.spec.refuse {
            let error = Diagnostic::error(format!("`{name}` cannot work on this cluster: {reason}"));
            let hint =
                format!("change the criteria, or disable the component:  components: {{{name}: {{enabled: false}}}}");
            report.push(error.at(component.place(&["refuse"])).hint(hint));
        }
        for (other, reason) in &component.spec.conflicts_with {
            if let Some(reason) = reason
                && self.components.contains_key(other)
            {
                let error = Diagnostic::error(format!("`{name}` and `{other}` cannot share a cluster: {reason}"));
                let hint = format!(
                    "disable one of the two; if they do not conflict on this cluster, add to `{name}`:  conflictsWith: {{{other}: null}}"
                );
                report.push(error.at(component.place(&["conflictsWith", other.as_str()])).hint(hint));
            }
        }
    }
}

fn refuse_malformed_apis(cluster: &Loaded<Cluster>, report: &mut Report) {
    for (index, api) in cluster.provides.iter().enumerate() {
        if !(2..=3).contains(&api.split('/').count()) {
            let error = Diagnostic::error(format!("`{api}` is not a valid API name"));
            let hint = "write it as group/version/Kind, or group/version for all its kinds";
            report.push(error.at(cluster.node.place(&["provides", &index.to_string()])).hint(hint));
        }
    }
}

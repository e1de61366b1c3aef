//! What each cluster runs. `versions`, `promote` and `rollback` compare clusters by this.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::base::diagnostic::{Report, Result};
use crate::base::digest::Digest;
use crate::base::parallel::in_parallel;
use crate::base::paths::normal_path;
use crate::base::source::Span;
use crate::base::words::words_in;
use crate::base::yaml::Node;
use crate::compile::emit::emitter::Prepared;
use crate::compile::load::project::Project;
use crate::compile::resolve::layers::{Layers, Rank};
use crate::compile::stack::{Component, Stack};
use crate::compile::transform::images::Locator;
use crate::compile::world::ProjectFiles;
use crate::compile::{BuildOptions, Compiler};
use crate::host::world::Host;
use crate::kubernetes::image::{fully_qualified, name_and_tag};
use crate::language::{ClusterName, ComponentName};
use crate::store::history::Baselines;

pub type Survey = BTreeMap<ClusterName, Surveyed>;

pub struct Surveyed {
    pub stack: Stack,
    pub rendered: Arc<Rendered>,
}

#[derive(Default)]
pub struct Rendered {
    /// Each component's images, by their original names without a tag.
    images: BTreeMap<ComponentName, BTreeMap<String, Image>>,
    /// A hash of each component's objects and settings. The key `None` is for the cluster as a whole.
    pub digests: BTreeMap<Option<ComponentName>, Digest>,
}

#[derive(Clone, Default)]
pub struct Image {
    /// Each is a tag, a digest or both.
    pub tags: BTreeSet<String>,
    /// Whether a custom resource names the image, so that an operator starts it.
    pub is_of_operator: bool,
}

/// A setting that chooses a chart's version or an image's tag.
pub struct VersionSetting {
    /// The keys that lead to the setting in a layer, starting with `components` or `vars`.
    pub keys: Vec<String>,
    pub value: String,
    pub span: Span,
    /// Whether the Cluster sets it for itself.
    pub is_override: bool,
}

/// Resolves and renders the chosen clusters.
pub fn survey(host: &Host, project: &Project, options: &BuildOptions, report: &mut Report) -> Result<Survey> {
    let mut options = options.clone();
    options.overrides.keeps_image_names = true;
    let compiler = Compiler::new(
        host,
        project,
        &options,
        options.target.unwrap_or(project.settings.target),
        &Baselines::default(),
    )?;
    let groups = compiler.plans(report, |prepared| Arc::new(Rendered::of(project, &prepared)))?;
    let mut survey = unrendered(host, project, &options, &mut Report::default())?;
    for (group, rendered) in groups {
        for cluster in &group.clusters {
            survey.entry(cluster.name.clone()).and_modify(|each| each.rendered = rendered.clone());
        }
    }
    Ok(survey)
}

/// Only resolves the chosen clusters, which needs neither Helm nor the charts.
pub fn unrendered(
    host: &dyn ProjectFiles,
    project: &Project,
    options: &BuildOptions,
    report: &mut Report,
) -> Result<Survey> {
    let surveyed = in_parallel(&project.chosen_clusters(&options.clusters, report)?, report, |cluster, report| {
        let stack = Stack::resolve(host, project, cluster, &options.overrides, report)?;
        Ok((cluster.name.clone(), Surveyed { stack, rendered: Arc::default() }))
    })?;
    Ok(surveyed.into_iter().collect())
}

impl Rendered {
    fn of(project: &Project, Prepared { stack, plan, .. }: &Prepared) -> Self {
        let (mut rendered, mut objects) = (Self::default(), BTreeMap::<_, Vec<_>>::new());
        for (stage, planned) in plan.objects() {
            let object = &planned.object;
            objects.entry(stage.id.component.clone()).or_default().push(object.body.digest_after(&object.head_yaml()));
            let Some(name) = &stage.id.component else { continue };
            for found in (Locator { project, component: &stack.components[name] }).find(object).located {
                let full = fully_qualified(&found);
                let (image_name, tag) = name_and_tag(&full);
                let image = rendered.images.entry(name.clone()).or_default().entry(image_name.to_owned()).or_default();
                image.tags.insert(tag.get(1..).unwrap_or("latest").to_owned());
                image.is_of_operator |= object.pod_spec_pointer().is_none();
            }
        }
        for (name, component) in &stack.components {
            // What these fields do shows in the objects.
            let mut settings = component.spec.node.clone();
            for field in ["values", "valuesFiles", "chart", "patches", "accept", "description", "ifPresent", "enabled"]
            {
                settings.remove(field);
            }
            let linked_values = component.has_linked_charts().then(|| component.values.to_value());
            let all = (objects.remove(&Some(name.clone())), &component.chart, linked_values, settings.to_value());
            rendered.digests.insert(Some(name.clone()), Digest::of_data(&all));
        }
        rendered.digests.insert(None, Digest::of_data(&(objects.remove(&None), stack.settings.node.to_value())));
        rendered
    }
}

impl Surveyed {
    pub fn images_of(&self, component: &ComponentName) -> impl Iterator<Item = (&String, &Image)> {
        self.rendered.images.get(component).into_iter().flatten()
    }

    pub fn tags_of(&self, component: &ComponentName, image: &str) -> Option<&BTreeSet<String>> {
        Some(&self.rendered.images.get(component)?.get(image)?.tags)
    }

    /// Returns the version settings of a component. A value that refers to variables stands for those variables.
    pub fn version_settings(&self, project: &Project, component: &Component) -> Vec<VersionSetting> {
        let tags = Vec::from_iter(self.images_of(&component.name).flat_map(|(_, image)| &image.tags));
        let is_in_a_tag = |value: &str| !value.is_empty() && tags.iter().any(|tag| tag.contains(value));
        let prefix = ["components", component.name.as_str()];
        let version = component.spec.node.find(&["chart", "version"]);
        let mut found = Vec::from_iter(version.map(|node| ([&prefix[..], &["chart", "version"]].concat(), node)));
        for (keys, leaf) in component.values.leaves() {
            let words = words_in(&keys.join(" "));
            let value = leaf.as_typed().unwrap_or_default();
            let is_version = match words.last().map_or("", String::as_str) {
                "tag" | "digest" | "sha" => words.iter().any(|word| word == "image") || is_in_a_tag(value),
                "version" => is_in_a_tag(value.trim_start_matches('v')),
                _ => value.contains(['/', ':']) && is_in_a_tag(name_and_tag(value).1.get(1..).unwrap_or_default()),
            };
            if is_version && leaf.to_value() != true && leaf.to_value() != false && !leaf.is_null() {
                found.push(([&prefix[..], &["values"], &keys[..]].concat(), leaf));
            }
        }
        let mut settings = Vec::new();
        for (keys, leaf) in found {
            let variables = self.stack.variables.used_by(leaf);
            let is_chosen = |node: &Node| variables.len() == 1 || node.as_typed().is_some_and(is_in_a_tag);
            let mut nodes = Vec::from_iter(variables.iter().filter(|(_, node)| is_chosen(node)).cloned());
            if variables.is_empty() {
                nodes.push((keys.iter().map(|key| (*key).to_owned()).collect(), leaf));
            }
            settings.extend(nodes.into_iter().filter_map(|(keys, node)| self.setting(project, keys, node)));
        }
        // A template or a file with `substitute` reads a variable directly.
        for (keys, _) in Node::new(self.stack.settings.vars.clone().into(), &component.spec.node.span).leaves() {
            let keys = Vec::from_iter(["vars"].iter().chain(&keys).map(|key| (*key).to_owned()));
            let words = words_in(&keys.join(" "));
            if let Some(node) = self.stack.variables.written(&keys)
                && words.last().is_some_and(|word| ["tag", "version", "digest"].contains(&word.as_str()))
                && tags.iter().any(|tag| Some(tag.as_str()) == node.as_typed())
                && settings.iter().all(|each| each.keys != keys)
            {
                settings.extend(self.setting(project, keys, node));
            }
        }
        settings
    }

    fn setting(&self, project: &Project, keys: Vec<String>, node: &Node) -> Option<VersionSetting> {
        let cluster = &self.stack.cluster;
        let is_override = cluster.node.find(&keys).is_some() || self.is_in_own_file(project, &keys, &node.span);
        Some(VersionSetting { value: node.as_typed()?.to_owned(), span: node.span.clone(), is_override, keys })
    }

    /// Whether a span is in a values file or a variables file that only the Cluster names.
    fn is_in_own_file(&self, project: &Project, keys: &[String], span: &Span) -> bool {
        let list = if keys[0] == "vars" { vec!["varsFiles"] } else { vec!["components", &keys[1], "valuesFiles"] };
        let Ok(layers) = Layers::matching(project, &self.stack.cluster, &mut Report::default()) else { return false };
        let names_it = |entry: &Node| {
            let path = entry.get("path").unwrap_or(entry).as_str().unwrap_or_default();
            normal_path(&entry.span.source.sibling(path)) == normal_path(&span.source.name)
        };
        let mut naming =
            layers.documents().filter(|(_, node)| node.find(&list).is_some_and(|all| all.items().iter().any(names_it)));
        naming.next().is_some_and(|(rank, _)| rank == Rank::Cluster)
    }
}

//! `images`: lists the container images that the clusters pull.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::Value;

use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::json::is_truthy;
use crate::base::words::cluster_list;
use crate::compile::emit::emitter::Prepared;
use crate::compile::load::project::Project;
use crate::compile::transform::images::Locator;
use crate::compile::{BuildOptions, Compiler};
use crate::host::workspace::Workspace;
use crate::kubernetes::Object;
use crate::kubernetes::image::{fully_qualified, name_and_tag};
use crate::language::{ClusterName, ComponentName, Target};
use crate::store::history::Baselines;

#[derive(Serialize)]
pub struct Images {
    /// Sorted by name.
    pub images: Vec<ImageUse>,
    /// The components whose charts are linked, so that their images are not known.
    pub unseen: BTreeSet<ComponentName>,
}

#[derive(Default, Serialize)]
pub struct ImageUse {
    /// The full reference, including the registry, with mirrors applied unless pairs are asked for.
    pub image: String,
    /// With pairs, the reference to copy `image` to. `image` is then the original reference.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mirror: Option<String>,
    /// Empty if only the guard Jobs use the image.
    pub components: BTreeSet<ComponentName>,
    pub clusters: BTreeSet<ClusterName>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ImageList {
    All,
    /// Skips an image for each cluster whose mirrors serve it.
    Outside,
    /// Each original image with its place in a mirror.
    Pairs,
}

impl ImageUse {
    /// Returns the arguments for `crane copy`. Some tools refuse a reference that has both a tag and a digest.
    pub fn pair(&self) -> Option<[String; 2]> {
        let mirror = self.mirror.as_deref()?;
        let ((name, tag), mirror_name) = (name_and_tag(&self.image), name_and_tag(mirror).0);
        Some(match tag.split_once('@') {
            Some((tag, digest)) if !tag.is_empty() => [format!("{name}@{digest}"), format!("{mirror_name}{tag}")],
            _ => [self.image.clone(), mirror.to_owned()],
        })
    }
}

/// `nodes` has the facts that an operator appends to a tag, such as `os` and `ubuntu22.04`.
pub fn images(
    workspace: &Workspace,
    options: &BuildOptions,
    list: ImageList,
    nodes: &[(String, String)],
    report: &mut Report,
) -> Result<Images> {
    let project = workspace.load(report)?;
    let host = workspace.host(options.chart_dir.as_deref());
    let target = options.target.unwrap_or(project.settings.target);
    let mut options = options.clone();
    options.overrides.keeps_image_names = list == ImageList::Pairs;
    let found = Compiler::new(&host, &project, &options, target, &Baselines::default())?.plans(report, |prepared| {
        let stack = &prepared.stack;
        let (mirrors, mut images) = (stack.settings.unapplied_images.clone(), images_of(&project, &prepared, target));
        images.retain(|(image, _)| {
            list == ImageList::All || !(stack.settings.images.serve(image) || mirrors.serve(image))
        });
        let linked = stack.components.values().filter(|each| each.has_linked_charts());
        (images, mirrors, Vec::from_iter(linked.map(|each| each.name.clone())))
    })?;

    let mut uses: BTreeMap<_, ImageUse> = BTreeMap::new();
    let mut unseen = BTreeSet::new();
    for (group, (images, mirrors, linked)) in found {
        unseen.extend(linked);
        let expand = |(image, component): (String, Option<_>)| {
            for_nodes(image, nodes).into_iter().map(move |image| (image, component.clone()))
        };
        for (image, component) in images.into_iter().flat_map(expand) {
            let mirror = mirrors.mirrored(&image);
            // A cluster without mirrors pulls from the original registries.
            if list == ImageList::Pairs && mirrors.is_empty() {
                continue;
            }
            let entry = uses.entry((image.clone(), mirror.clone())).or_insert_with(|| ImageUse {
                image,
                mirror,
                ..ImageUse::default()
            });
            entry.components.extend(component);
            entry.clusters.extend(group.clusters.iter().map(|cluster| cluster.name.clone()));
        }
    }
    let images = Vec::from_iter(uses.into_values());
    report_incomplete(&images, list, report);
    report.checkpoint()?;
    Ok(Images { images, unseen })
}

/// A list of pairs with a gap would leave pods that cannot start, so a gap in such a list is an error.
fn report_incomplete(images: &[ImageUse], list: ImageList, report: &mut Report) {
    let problem = if list == ImageList::Pairs { Diagnostic::error } else { Diagnostic::warning };
    let add_mirror =
        "map each registry to its mirror under `images`, as in  images: {nvcr.io: mirror.example.com/nvcr}";
    if list == ImageList::Pairs && images.is_empty() {
        report.push(problem("no image has a mirror to be copied to".to_owned()).hint(add_mirror));
    }
    for ImageUse { image, mirror, clusters, .. } in images {
        if image.contains('<') {
            let hint =
                "give each fact in angle brackets with `--node`, as in `--node os=ubuntu22.04 --node arch=amd64`";
            report.push(problem(format!("the tag of {image} depends on the nodes")).hint(hint));
        } else if list == ImageList::Pairs && mirror.is_none() {
            let clusters = cluster_list(&Vec::from_iter(clusters));
            report.push(problem(format!("{image} has no mirror on {clusters}")).hint(add_mirror));
        }
    }
}

fn images_of(project: &Project, prepared: &Prepared, target: Target) -> BTreeSet<(String, Option<ComponentName>)> {
    let stack = &prepared.stack;
    let mut images = BTreeSet::from([(fully_qualified(&stack.settings.guard(target).image), None)]);
    let plan = &prepared.plan;
    let deployed = plan.objects().filter_map(|(stage, planned)| Some((stage.id.component.as_ref()?, &planned.object)));
    let at_removal = plan.cleanup.keys().flat_map(|name| plan.cleanup_objects(name).map(move |object| (name, object)));
    for (name, object) in deployed.chain(at_removal) {
        let object = with_tag_suffixes(project, object);
        let found = Locator { project, component: &stack.components[name] }.find(&object);
        images.extend(found.located.union(&found.others).map(|image| (fully_qualified(image), Some(name.clone()))));
    }
    images
}

/// Appends to each driver's tag what its operator will append. A disabled driver is removed, because no node pulls it.
fn with_tag_suffixes(project: &Project, object: &Object) -> Object {
    let rules = project.charts.values().flat_map(|chart| &chart.images.suffixes);
    let rules = Vec::from_iter(rules.filter(|rule| rule.kind == object.id.kind));
    if rules.is_empty() {
        return object.clone();
    }
    let (original, mut document) = (object.body.value(), object.to_value());
    // A later rule must not overwrite an earlier one.
    for rule in rules
        .iter()
        .rev()
        .filter(|rule| rule.when.as_ref().is_none_or(|path| path.find(original).is_some_and(is_truthy)))
    {
        for path in &rule.tags {
            let (Some(Value::String(tag)), mut keys) = (path.find(original), path.keys()) else { continue };
            let key = keys.pop().unwrap_or_default();
            let section = keys.iter().fold(&mut document, |value, key| &mut value[key]);
            if section.is_null() || section["enabled"] == false {
                *section = Value::Null;
            } else if !tag.starts_with("sha256:") {
                section[key] = format!("{tag}{}", rule.suffix).into();
            }
        }
    }
    object.with_document(document)
}

/// Returns an image once for each combination of the given facts about nodes. A fact that is not given stays `<name>`.
fn for_nodes(image: String, nodes: &[(String, String)]) -> Vec<String> {
    let Some((name, _)) = nodes.iter().find(|(name, _)| image.contains(&format!("<{name}>"))) else {
        return vec![image];
    };
    let (given, others): (Vec<_>, Vec<_>) = nodes.iter().cloned().partition(|(each, _)| each == name);
    given.iter().flat_map(|(_, value)| for_nodes(image.replace(&format!("<{name}>"), value), &others)).collect()
}

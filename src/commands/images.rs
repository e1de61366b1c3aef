//! `images`: lists the container images that the clusters pull.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::base::diagnostic::{Report, Result};
use crate::compile::emit::emitter::Prepared;
use crate::compile::load::project::Project;
use crate::compile::transform::images::Locator;
use crate::compile::{BuildOptions, Compiler};
use crate::host::workspace::Workspace;
use crate::kubernetes::image::fully_qualified;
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
    /// The full reference, including the registry, with mirrors applied.
    pub image: String,
    /// Empty if only the guard Jobs use the image.
    pub components: BTreeSet<ComponentName>,
    pub clusters: BTreeSet<ClusterName>,
}

/// Returns the images. With `only_outside`, skips an image for each cluster whose mirrors serve it.
pub fn images(
    workspace: &Workspace,
    options: &BuildOptions,
    only_outside: bool,
    report: &mut Report,
) -> Result<Images> {
    let project = workspace.load(report)?;
    let host = workspace.host(options.chart_dir.as_deref());
    let target = options.target.unwrap_or(project.settings.target);
    let found = Compiler::new(&host, &project, options, target, &Baselines::default())?.plans(report, |prepared| {
        let stack = &prepared.stack;
        let mut images = images_of(&project, &prepared, target);
        images.retain(|(image, _)| !(only_outside && stack.settings.images.serve(image)));
        let linked = stack.components.values().filter(|each| each.has_linked_charts());
        (images, Vec::from_iter(linked.map(|each| each.name.clone())))
    })?;

    let mut uses: BTreeMap<String, ImageUse> = BTreeMap::new();
    let mut unseen = BTreeSet::new();
    for (group, (images, linked)) in found {
        unseen.extend(linked);
        for (image, component) in images {
            let entry = uses.entry(image.clone()).or_insert_with(|| ImageUse { image, ..ImageUse::default() });
            entry.components.extend(component);
            entry.clusters.extend(group.clusters.iter().map(|cluster| cluster.name.clone()));
        }
    }
    Ok(Images { images: uses.into_values().collect(), unseen })
}

fn images_of(project: &Project, prepared: &Prepared, target: Target) -> BTreeSet<(String, Option<ComponentName>)> {
    let stack = &prepared.stack;
    let mut images = BTreeSet::from([(fully_qualified(&stack.settings.guard(target).image), None)]);
    for (stage, planned) in prepared.plan.objects() {
        let Some(name) = &stage.id.component else { continue };
        let found = Locator { project, component: &stack.components[name] }.find(&planned.object);
        images.extend(found.located.union(&found.others).map(|image| (fully_qualified(image), Some(name.clone()))));
    }
    images
}

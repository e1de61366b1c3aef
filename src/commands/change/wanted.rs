//! Decides which version each cluster of the second ring gets in a promotion.

use std::collections::{BTreeMap, BTreeSet};

use super::rings::{Ring, overlay_at};
use crate::base::source::{Location, Span};
use crate::commands::survey::{Survey, Surveyed, VersionSetting};
use crate::compile::load::project::Project;
use crate::kubernetes::image::{fully_qualified, name_and_tag};
use crate::language::{ClusterName, ComponentName};

pub type Settings<'a> = BTreeMap<&'a ClusterName, BTreeMap<(&'a ComponentName, Vec<String>), VersionSetting>>;

/// The value that one cluster of the second ring should have for one setting.
pub struct Wanted<'a> {
    pub cluster: &'a ClusterName,
    pub component: &'a ComponentName,
    pub keys: &'a [String],
    pub value: String,
    pub own: Option<&'a VersionSetting>,
    /// Where the first ring sets the value, unless it has the chart's default.
    pub origin: Option<&'a Span>,
}

pub fn settings_of<'a>(project: &Project, survey: &'a Survey) -> Settings<'a> {
    let mut all = Settings::new();
    for (cluster, surveyed) in survey {
        let own = all.entry(cluster).or_default();
        for (name, component) in &surveyed.stack.components {
            own.extend(
                surveyed.version_settings(project, component).into_iter().map(|each| ((name, each.keys.clone()), each)),
            );
        }
    }
    all
}

/// Takes each setting from the most similar cluster of the first ring, and prefers a cluster without an override.
pub fn wanted_by<'a>(
    project: &Project,
    [from, to]: &[Ring<'a>; 2],
    settings: &'a Settings<'a>,
    surveyed: &'a Surveyed,
) -> Vec<Wanted<'a>> {
    let cluster = &surveyed.stack.cluster;
    let (nearest, own_settings) = (from.nearest_to(cluster), &settings[&cluster.name]);
    let theirs = nearest.iter().flat_map(|each| settings[&each.stack.cluster.name].keys());
    let mut wanted = Vec::new();
    for id @ (component, keys) in BTreeSet::from_iter(theirs.chain(own_settings.keys())) {
        let own = own_settings.get(id);
        // A version for other hardware or another provider is not a matter of rings.
        let fits = |setting: Option<&VersionSetting>, ring: &Ring, other: &Surveyed| {
            let overlay = setting.and_then(|each| overlay_at(project, keys, &each.span));
            overlay.is_none_or(|overlay| ring.would_apply(project, overlay, &other.stack.cluster))
        };
        let mut sources =
            Vec::from_iter(nearest.iter().map(|each| (*each, settings[&each.stack.cluster.name].get(id))));
        sources.retain(|(each, _)| [each, &surveyed].iter().all(|side| side.stack.components.contains_key(*component)));
        sources.sort_by_key(|(_, setting)| setting.is_some_and(|each| each.is_override));
        let Some((source, origin)) =
            sources.into_iter().find(|(each, setting)| fits(*setting, from, surveyed) && fits(own, to, each))
        else {
            continue;
        };
        let is_of_catalog = |setting: Option<&VersionSetting>| {
            setting.is_none_or(|each| each.span.source.location == Location::Catalog)
        };
        if is_of_catalog(own) && is_of_catalog(origin) && keys.get(2).is_none_or(|key| key != "chart") {
            continue;
        }
        let value = match (origin, own) {
            (Some(origin), _) => Some(origin.value.clone()),
            (None, Some(own)) => default_tag(source, surveyed, component, &own.value),
            (None, None) => None,
        };
        if let Some(value) = value.map(|value| with_own_registry(&value, own)) {
            wanted.push(Wanted {
                cluster: &cluster.name,
                component,
                keys,
                value,
                own,
                origin: origin.map(|each| &each.span),
            });
        }
    }
    wanted
}

/// Returns the tag that `source` runs of the image whose tag `target` sets to `value`.
fn default_tag(source: &Surveyed, target: &Surveyed, component: &ComponentName, value: &str) -> Option<String> {
    let (name, _) = target.images_of(component).find(|(_, image)| image.tags.contains(value))?;
    source.tags_of(component, name).filter(|tags| tags.len() == 1)?.first().cloned()
}

/// Rings may pull one image from different registries.
fn with_own_registry(value: &str, own: Option<&VersionSetting>) -> String {
    let short_name = |image: &str| name_and_tag(&fully_qualified(image)).0.rsplit('/').next().map(str::to_owned);
    match own.filter(|own| own.value.contains('/') && short_name(&own.value) == short_name(value)) {
        Some(own) => format!("{}{}", name_and_tag(&own.value).0, name_and_tag(value).1),
        None => value.to_owned(),
    }
}

pub fn name_of(keys: &[String]) -> String {
    if keys[0] == "components" { format!("{} {}", keys[1], keys[2..].join(".")) } else { keys.join(".") }
}

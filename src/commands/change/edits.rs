//! Writes the versions of a promotion into the sources.

use std::collections::{BTreeMap, BTreeSet};

use super::draft::Draft;
use super::rings::{Conditions, Ring, overlay_at, set_in_overlay};
use super::sequence::SourceChange;
use super::wanted::{Settings, Wanted, name_of};
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::paths::GIT_PREFIX;
use crate::base::source::Location;
use crate::base::yaml::edit::Address;
use crate::commands::survey::VersionSetting;
use crate::compile::load::project::Project;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Edit {
    InPlace(Address),
    InOverlay(Conditions, Vec<String>),
}

pub fn apply(
    request: &SourceChange,
    draft: &mut Draft,
    project: &Project,
    to: &Ring,
    settings: &Settings,
    wanted: &[Wanted],
) -> Result<()> {
    for (edit, all) in &edits_for(project, to, settings, wanted)? {
        let first = all[0];
        if let Some(other) = all.iter().find(|each| each.value != first.value) {
            let message = format!(
                "one layer sets {} for {} and {}, but the first ring has both {} and {}",
                name_of(first.keys),
                first.cluster,
                other.cluster,
                first.value,
                other.value
            );
            let error = [first, other]
                .into_iter()
                .filter_map(|each| each.origin)
                .fold(Diagnostic::error(message), Diagnostic::at);
            return error.hint("give the first ring one version, or name the other components").into();
        }
        match edit {
            Edit::InPlace(address) => draft.set(address, &first.value.as_str().into())?,
            Edit::InOverlay(conditions, keys) => {
                refuse_overlay_of_several_rings(project, to, conditions, all)?;
                let overlay =
                    first.origin.and_then(|span| overlay_at(project, keys, span)).filter(|each| !each.is_built_in());
                let file =
                    overlay.map_or(format!("overlays/{}.yaml", to.key), |each| each.node.span.source.name.clone());
                set_in_overlay(&request.load()?, draft, (conditions, &file), keys, &first.value.as_str().into())?;
            }
        }
    }
    Ok(())
}

/// A value is edited where it is if only the second ring reads it. Otherwise the ring's overlay overrides it.
fn edits_for<'a>(
    project: &Project,
    to: &Ring,
    settings: &Settings,
    wanted: &'a [Wanted<'a>],
) -> Result<BTreeMap<Edit, Vec<&'a Wanted<'a>>>> {
    let others = settings.iter().filter(|(name, _)| !to.has(&project.clusters[**name]));
    let shared = BTreeSet::from_iter(
        others.flat_map(|(_, all)| all.values()).map(|each| (&each.span.source.name, each.span.range.start)),
    );
    let mut edits: BTreeMap<Edit, Vec<&Wanted>> = BTreeMap::new();
    for each in wanted {
        let overlay = each.origin.and_then(|span| overlay_at(project, each.keys, span));
        let conditions = to.conditions_like(overlay);
        let is_editable = |own: &&VersionSetting| {
            let (file, specificity) =
                (&own.span.source, overlay_at(project, each.keys, &own.span).map(|each| each.conditions.len()));
            let is_own_file = file.location == Location::Disk && !file.name.starts_with(GIT_PREFIX);
            is_own_file
                && !own.is_override
                && !shared.contains(&(&file.name, own.span.range.start))
                && specificity.is_none_or(|own| own >= conditions.len())
        };
        let edit = match each.own.filter(is_editable) {
            Some(own) => Edit::InPlace(Address::of(&own.span)?),
            // The other clusters decide what the ring's own layers need.
            None if each.own.is_some_and(|own| own.is_override)
                && wanted
                    .iter()
                    .any(|other| other.keys == each.keys && other.own.is_none_or(|own| !own.is_override)) =>
            {
                continue;
            }
            None => Edit::InOverlay(conditions, each.keys.to_vec()),
        };
        edits.entry(edit).or_default().push(each);
    }
    edits.retain(|_, all| all.iter().any(|each| each.own.is_none_or(|own| own.value != each.value)));
    Ok(edits)
}

/// A new overlay cannot override one that is as specific as itself.
fn refuse_overlay_of_several_rings(
    project: &Project,
    to: &Ring,
    conditions: &Conditions,
    wanted: &[&Wanted],
) -> Result<()> {
    for own in wanted.iter().filter_map(|each| each.own) {
        let overlay = overlay_at(project, &own.keys, &own.span).filter(|each| !each.is_built_in());
        if overlay.is_some_and(|each| each.conditions.len() == conditions.len()) {
            let error =
                Diagnostic::error(format!("the overlay that sets {} applies to other rings too", name_of(&own.keys)));
            let hint = format!("split the overlay, so that one overlay matches only `{}: {}`", to.key, to.value);
            return error.at(&own.span).hint(hint).into();
        }
    }
    Ok(())
}

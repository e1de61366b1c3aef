//! `promote`: gives one ring the chart versions and image tags of another, by editing the sources.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::edits::apply;
use super::rings::Ring;
use super::sequence::{Reviewed, SourceChange};
use super::soak::{Soak, require_soaked};
use super::wanted::{Settings, Wanted, name_of, settings_of, wanted_by};
use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::words::{cluster_list, join, printable};
use crate::commands::survey::{Survey, Surveyed, survey};
use crate::language::{ClusterName, ComponentName};

pub struct Promotion<'a> {
    pub from: &'a (String, String),
    pub to: &'a (String, String),
    /// Empty means all.
    pub components: &'a [String],
    pub soak: Soak<'a>,
}

#[derive(Default, Serialize)]
pub struct PromotionPlan {
    pub promoted: Vec<Promoted>,
    pub masked: Vec<Masked>,
}

#[derive(Serialize)]
pub struct Promoted {
    pub setting: String,
    /// `None` if no layer had the setting.
    pub before: Option<String>,
    pub after: String,
    pub clusters: Vec<ClusterName>,
}

/// A cluster that keeps another version, because a higher layer sets it.
#[derive(Serialize)]
pub struct Masked {
    pub cluster: ClusterName,
    pub setting: String,
    pub value: String,
    pub place: String,
}

pub fn promote<'a>(
    request: &'a SourceChange<'a>,
    promotion: &Promotion,
    report: &mut Report,
) -> Result<(PromotionPlan, Reviewed<'a>)> {
    let (mut draft, _) = request.start(report)?;
    let host = request.workspace.host(request.options.chart_dir.as_deref());
    let project = request.workspace.load_with(&host, &mut Report::default())?;
    let before = survey(&host, &project, request.options, &mut Report::default())?;
    let rings = [Ring::of(&before, promotion.from)?, Ring::of(&before, promotion.to)?];
    let [from, to] = &rings;
    if let Some(both) = from.clusters.iter().find(|each| to.has(&each.stack.cluster)) {
        let error = Diagnostic::error(format!("{} is in both rings", both.stack.cluster.name));
        return error.hint("give two values of one criterion, as in `ring=canary ring=staging`").into();
    }
    let known = BTreeSet::from_iter(from.clusters.iter().flat_map(|each| each.stack.components.keys()));
    if let Some(name) = promotion.components.iter().find(|name| !known.iter().any(|each| each.as_str() == *name)) {
        return Diagnostic::unknown("component", name, known).into();
    }
    let names = Vec::from_iter(from.clusters.iter().map(|each| each.stack.cluster.name.to_string()));
    require_soaked(request, &names, &promotion.soak, report)?;

    let is_chosen = |name: &ComponentName| {
        promotion.components.is_empty() || promotion.components.iter().any(|each| each == name.as_str())
    };
    let settings = settings_of(&project, &before);
    let mut wanted =
        Vec::from_iter(to.clusters.iter().flat_map(|cluster| wanted_by(&project, &rings, &settings, cluster)));
    wanted.retain(|each| is_chosen(each.component));
    warn_of_first_rings_overrides(from, &settings, &wanted, report);
    apply(request, &mut draft, &project, to, &settings, &wanted)?;

    let after = request.survey()?;
    refuse_changes_outside(to, &is_chosen, &before, &after)?;
    refuse_untested_images(from, &wanted, &after)?;
    let plan = outcome(&wanted, &settings_of(&request.load()?, &after), report);
    warn_of_other_differences(&rings, &after, &plan, &is_chosen, report);
    let mut message = format!("Promote {}={} to {}={}\n\n", from.key, from.value, to.key, to.value);
    for each in &plan.promoted {
        message += &printable(&format!(
            "- {}: {} -> {}",
            each.setting,
            each.before.as_deref().unwrap_or("default"),
            each.after
        ));
        message += "\n";
    }
    Ok((plan, request.review(draft, message + "\n", report)?))
}

fn warn_of_first_rings_overrides(from: &Ring, settings: &Settings, wanted: &[Wanted], report: &mut Report) {
    for name in from.clusters.iter().map(|each| &each.stack.cluster.name) {
        for setting in settings[name].values().filter(|each| each.is_override) {
            if let Some(each) = wanted.iter().find(|each| each.keys == setting.keys)
                && wanted.iter().all(|other| other.keys != setting.keys || other.value != setting.value)
            {
                let message = format!(
                    "{name} overrides {} with {}, so it has not tested {}",
                    name_of(&setting.keys),
                    setting.value,
                    each.value
                );
                report.push(
                    Diagnostic::warning(message)
                        .at(&setting.span)
                        .hint("the ring's version is promoted, and the override is not"),
                );
            }
        }
    }
}

fn refuse_changes_outside(
    to: &Ring,
    is_chosen: &dyn Fn(&ComponentName) -> bool,
    before: &Survey,
    after: &Survey,
) -> Result<()> {
    for (name, old) in before {
        for (component, digest) in
            old.rendered.digests.iter().filter_map(|(part, digest)| Some((part.as_ref()?, digest)))
        {
            let is_meant = to.has(&old.stack.cluster) && is_chosen(component);
            if !is_meant && after[name].rendered.digests.get(&Some(component.clone())) != Some(digest) {
                let error = Diagnostic::error(format!("the promotion would also change `{component}` on {name}"));
                return error.hint("they share a variable or a YAML anchor; separate the two, or promote both").into();
            }
        }
    }
    Ok(())
}

/// A promoted tag must not end up beside another image's name or digest.
fn refuse_untested_images(from: &Ring, wanted: &[Wanted], after: &Survey) -> Result<()> {
    let identity = |name: &str, tag: &str| {
        (name.rsplit('/').next().map(str::to_owned), tag.split_once('@').map(|(_, digest)| digest.to_owned()))
    };
    let is_changed = |each: &&Wanted| each.own.is_none_or(|own| own.value != each.value && !own.is_override);
    for each in wanted
        .iter()
        .filter(is_changed)
        .filter(|each| each.keys.last().is_some_and(|key| key.to_lowercase().ends_with("tag")))
    {
        let with_value = |cluster: &Surveyed| {
            let all = cluster
                .images_of(each.component)
                .flat_map(|(name, image)| image.tags.iter().map(move |tag| (name, tag)));
            Vec::from_iter(
                all.filter(|(_, tag)| tag.split('@').next() == Some(&each.value))
                    .map(|(name, tag)| (identity(name, tag), format!("{name}:{tag}"))),
            )
        };
        let (tested, own) = (
            BTreeMap::from_iter(from.clusters.iter().flat_map(|cluster| with_value(cluster))),
            with_value(&after[each.cluster]),
        );
        let is_tested = own.iter().any(|(id, _)| tested.contains_key(id));
        if !is_tested && let Some((_, image)) = own.first() {
            let message =
                format!("{} would get {image}, and the first ring runs {}", each.cluster, join(tested.values()));
            return Diagnostic::error(message)
                .hint("set the image's name, tag and digest in both rings alike, and try again")
                .into();
        }
    }
    Ok(())
}

/// Compares what was wanted with the edited sources, and warns of each cluster that keeps another version.
fn outcome(wanted: &[Wanted], after: &Settings, report: &mut Report) -> PromotionPlan {
    let (mut plan, mut promoted) = (PromotionPlan::default(), BTreeMap::<_, BTreeSet<_>>::new());
    for each in wanted {
        let (setting, before) = (name_of(each.keys), each.own.map(|own| own.value.clone()));
        match after[each.cluster].get(&(each.component, each.keys.to_vec())).filter(|now| now.value != each.value) {
            Some(now) => {
                let layer = if now.is_override { "its own override" } else { "a more specific layer" };
                let message = format!(
                    "{} stays at {}: {layer} of {setting} masks the promotion to {}",
                    each.cluster, now.value, each.value
                );
                report.push(
                    Diagnostic::warning(message).at(&now.span).hint("to follow the ring again, delete this value"),
                );
                plan.masked.push(Masked {
                    cluster: each.cluster.clone(),
                    setting,
                    value: now.value.clone(),
                    place: now.span.to_string(),
                });
            }
            None if before.as_ref() == Some(&each.value) => {}
            None => promoted.entry((setting, before, each.value.clone())).or_default().extend([each.cluster.clone()]),
        }
    }
    for ((setting, before, after), clusters) in promoted {
        plan.promoted.push(Promoted { setting, before, after, clusters: clusters.into_iter().collect() });
    }
    plan
}

/// Warns of each chart or image of the second ring whose version no cluster of the first ring has.
fn warn_of_other_differences(
    [from, to]: &[Ring; 2],
    after: &Survey,
    plan: &PromotionPlan,
    is_chosen: &dyn Fn(&ComponentName) -> bool,
    report: &mut Report,
) {
    let versions_of = |cluster: &'_ Surveyed| {
        let mut versions = BTreeMap::new();
        for (name, component) in cluster.stack.components.iter().filter(|(name, _)| is_chosen(name)) {
            versions.extend(
                component.chart.iter().map(|chart| ((name.clone(), "the chart".to_owned()), chart.version.clone())),
            );
            versions.extend(
                cluster
                    .images_of(name)
                    .map(|(image_name, image)| ((name.clone(), image_name.clone()), join(&image.tags))),
            );
        }
        versions
    };
    let tested = Vec::from_iter(from.clusters.iter().map(|each| versions_of(each)));
    let mut untested = BTreeMap::<_, Vec<_>>::new();
    for name in to.clusters.iter().map(|each| &each.stack.cluster.name) {
        for (what, version) in versions_of(&after[name]) {
            let theirs = BTreeSet::from_iter(tested.iter().filter_map(|each| each.get(&what)));
            let is_masked = plan.masked.iter().any(|each| {
                each.cluster == *name
                    && (each.setting.starts_with(&format!("{} ", what.0)) || version.contains(&each.value))
            });
            if !theirs.is_empty() && !theirs.contains(&version) && !is_masked {
                untested.entry((what, version, join(theirs))).or_default().push(name);
            }
        }
    }
    for (((component, what), version, theirs), clusters) in untested {
        let message = format!(
            "{what} of `{component}` stays at {version} on {}, and the first ring has {theirs}",
            cluster_list(&clusters)
        );
        let hint = "a version is left alone if it is in a patch, a file, a list or a path, or in an overlay for other criteria";
        report.push(Diagnostic::warning(message).hint(hint));
    }
}

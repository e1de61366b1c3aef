//! Finds the Jobs that a chart renders only on an upgrade, under `.Release.IsUpgrade`.

use crate::base::diagnostic::Result;
use crate::compile::helm::Helm;
use crate::compile::helm::render::{RenderMode, RenderRequest, unless_refused};
use crate::compile::helm::renderer::Render;
use crate::kubernetes::Object;

const HOOK: &str = "helm.sh/hook";

/// Returns such Jobs as upgrade hooks, with the other objects that only an upgrade has.
pub fn find(helm: &dyn Helm, render: &Render) -> Result<Vec<Object>> {
    let Some(repeat) = render.by_mode.get(&RenderMode::Upgrade) else { return Ok(Vec::new()) };
    let has_random_name = |usual: &Object| {
        render.repeat.as_ref().is_some_and(|again| again.objects.iter().all(|each| each.id != usual.id))
    };
    let is_at_install = |object: &Object| {
        let mut usual = render.result.objects.iter().filter(|usual| usual.id.kind == object.id.kind);
        usual.any(|usual| {
            usual.id == object.id || (has_random_name(usual) && usual.origin.to_string() == object.origin.to_string())
        })
    };
    let is_upgrade_job = |object: &Object| {
        object.id.is("batch/Job") && object.annotation(HOOK).is_none_or(|events| events.contains("-upgrade"))
    };
    if !repeat.objects.iter().any(|object| is_upgrade_job(object) && !is_at_install(object)) {
        return Ok(Vec::new());
    }
    let request = RenderRequest { mode: RenderMode::Upgrade, ..render.request.clone() };
    let Some(upgrade) = unless_refused(helm.render(&request))? else { return Ok(Vec::new()) };
    let mut added = Vec::from_iter(upgrade.objects.iter().filter(|object| !is_at_install(object)).cloned());
    if !added.iter().all(|object| repeat.objects.iter().any(|other| other.to_value() == object.to_value())) {
        return Ok(Vec::new());
    }
    for job in added.iter_mut().filter(|object| is_upgrade_job(object)) {
        let is_early = job.annotation(HOOK).is_some_and(|events| events.contains("pre-upgrade"));
        job.annotate(HOOK, if is_early { "pre-upgrade" } else { "post-upgrade" });
    }
    Ok(added)
}

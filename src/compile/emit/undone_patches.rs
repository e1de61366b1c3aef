//! Warns of each patched field that the plan or a controller's annotations then change.

use super::{argocd, flux};
use crate::base::diagnostic::{Diagnostic, Report};
use crate::base::fields;
use crate::base::json::text;
use crate::compile::plan::Plan;
use crate::compile::transform::Expanded;
use crate::compile::transform::edit::last_patch_of;
use crate::language::Target;

/// The plan acts on these annotations before it removes them, so a patch that sets one has its effect.
const CONSUMED: [&str; 2] = ["helm.sh/", "argocd.argoproj.io/hook"];

pub fn warn(plan: &Plan, expanded: &Expanded, report: &mut Report) {
    let component = expanded.component;
    for (stage, planned) in plan.objects().filter(|(stage, _)| stage.id.component.as_ref() == Some(&component.name)) {
        let id = planned.job_policy.as_ref().map_or(&planned.object.id, |job| &job.original);
        let is_patched = component.spec.patches.iter().any(|patch| id.matches(&patch.target));
        let Some(patched) = expanded.objects.iter().find(|object| is_patched && object.id == *id) else { continue };
        let written = match plan.target {
            Target::ArgoCd => argocd::objects::manifest(plan, stage, planned, i64::MIN, None),
            Target::Flux => flux::objects::manifest(planned),
        };
        let differences = fields::compare(&patched.to_value(), &written.object.to_value());
        for change in differences.iter().flat_map(fields::Difference::entries) {
            let (Some(before), name) = (&change.before, change.path.last_name()) else { continue };
            // Sync options are appended to those of the patch.
            let is_extended = |after| name.ends_with("-options") && text(after).contains(text(before));
            if change.after.as_ref().is_some_and(is_extended) || CONSUMED.iter().any(|each| name.starts_with(each)) {
                continue;
            }
            if let Some(patch) = last_patch_of(component, id, &Vec::from_iter(change.path.names())) {
                let reason = match name {
                    "ttlSecondsAfterFinished" => {
                        "the controller would create an expired Job again, and so run it again"
                    }
                    _ => "aicr decides the order and the deletion policy; use `dependsOn` or `retain` to change them",
                };
                let message = format!("the patch of `{}` in {id} has no effect\n{reason}", change.path);
                report.push(
                    Diagnostic::warning(message).at(&patch.span).unquoted().hint("remove the field from the patch"),
                );
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::language::Target;
    use crate::testing::objects::{CONFIG_MAP, claim, job};
    use crate::testing::sandbox::Sandbox;

    #[test]
    fn no_patch_is_undone_in_silence() {
        let annotation = |entry: &str| format!("{{metadata: {{annotations: {{{entry}}}}}}}");
        for (target, object, patch, is_undone) in [
            (Target::Flux, "Job", "{spec: {ttlSecondsAfterFinished: 10}}".into(), true),
            (Target::ArgoCd, "ConfigMap", annotation("argocd.argoproj.io/sync-wave: '7'"), true),
            (Target::ArgoCd, "PersistentVolumeClaim", annotation("argocd.argoproj.io/sync-options: Prune=true"), true),
            (Target::Flux, "PersistentVolumeClaim", annotation("kustomize.toolkit.fluxcd.io/prune: enabled"), true),
            (
                Target::ArgoCd,
                "PersistentVolumeClaim",
                annotation("argocd.argoproj.io/sync-options: Validate=false"),
                false,
            ),
            (Target::Flux, "ConfigMap", annotation("helm.sh/resource-policy: keep"), false),
            (Target::Flux, "Job", "{spec: {backoffLimit: 1}}".into(), false),
        ] {
            let project = Sandbox::of(&format!("{CONFIG_MAP}{}{}", job("train", "", ""), claim("data", "fast")));
            let project = project.target(target).set("w", &format!("patches: [{{target: {object}, merge: {patch}}}]"));
            assert_eq!(project.plan().warnings.contains("has no effect"), is_undone, "{patch}");
        }
    }
}

//! Checks that apply to objects of every kind: schema, API version, and differences from a Helm release.

use super::blame::{Owned, original_id};
use crate::base::diagnostic::{Diagnostic, Report};
use crate::base::words::join;
use crate::compile::helm::render::RenderMode;
use crate::compile::plan::Plan;
use crate::compile::plan::operators::Operators;
use crate::compile::stack::Stack;
use crate::compile::transform::Expanded;
use crate::compile::transform::variation::Variation;
use crate::kubernetes::{KubernetesVersion, Object, apis, schema};

pub const MOST_FOR_ONE_OBJECT: usize = 10;

/// Warns where the output may differ from what Helm would render against a live cluster.
/// Dropped objects, and fields that other controllers own, are skipped.
pub fn warn_of_variations(expanded: &Expanded, plan: &Plan, report: &mut Report) {
    let component = expanded.component;
    for Variation { mode, object, field } in &expanded.live_differences {
        let is_planned = || plan.objects().any(|(_, planned)| original_id(&planned.object) == *object);
        let is_left_to_others = |field: &str| field.ends_with(".failurePolicy") || field.ends_with(".caBundle");
        let what = match field.as_deref() {
            None if component.spec.hooks.keys().any(|pattern| object.matches(pattern)) => continue,
            None => format!("{object} is missing"),
            Some(field) if is_left_to_others(field) || !is_planned() => continue,
            Some("metadata.name") => format!("Helm may not render {object}"),
            Some(field) => format!("Helm may set `{field}` of {object} to another value"),
        };
        let cause = match mode {
            RenderMode::Lookups => "the chart calls `lookup`, which finds nothing without a cluster",
            _ => "the chart renders differently on an upgrade, and aicr always renders it as an install",
        };
        let hint = match field {
            Some(_) => "set what you want in the chart's values or with `patches`, or list the object under `omit`",
            None => "if you need the object, add it under `manifests`",
        };
        let warning = Diagnostic::warning(format!("in `{}`, {what}, because {cause}", component.name));
        let name = format!("render-mode/{}/{}", component.name, object.selector());
        report.push(warning.at(component.place(&["chart"])).hint(hint).acceptable(&name));
    }
}

pub fn refuse_invalid(owned: Owned, kubernetes: &KubernetesVersion, report: &mut Report) {
    let object = owned.object;
    let document = object.to_value();
    for violation in schema::built_in::violations(kubernetes, &document).into_iter().take(MOST_FOR_ONE_OBJECT) {
        report.push(owned.invalid(&violation));
    }
    if schema::is_partial_workload(&document) {
        let warning =
            Diagnostic::warning(format!("{} lacks its selector or template, so it cannot be created", object.id));
        let hint = "add the missing field, unless the object already exists and this manifest only sets some fields";
        report.push(
            owned.point_at(warning, &["spec"]).hint(hint).acceptable(&format!("partial/{}", object.id.selector())),
        );
    }
}

pub fn refuse_unserved_version(owned: Owned, stack: &Stack, operators: &Operators, report: &mut Report) {
    let Object { id, api_version, .. } = owned.object;
    let (server, served): (String, Vec<String>) = if let Some(definition) = operators.definitions.get(&id.kind) {
        ("its CRD".into(), definition.crd.api_versions().collect())
    } else if apis::is_custom(&id.kind) || stack.provides(api_version, id.kind.kind()) {
        return;
    } else {
        let kubernetes = &stack.cluster.kubernetes;
        let of_kind = apis::served_by(kubernetes).filter(|api| api.kind.kind() == id.kind.kind());
        (format!("Kubernetes {kubernetes}"), of_kind.map(|api| api.api_version.to_owned()).collect())
    };
    if served.contains(api_version) {
        return;
    }
    let hint = if served.is_empty() {
        format!(
            "turn off the object or choose another API version in the chart's values; \
             if the cluster does serve this version, add to the Cluster:  provides: [{api_version}]"
        )
    } else {
        format!("use {}", join(served))
    };
    let error = Diagnostic::error(format!("{id} uses {api_version}, which {server} does not serve")).hint(hint);
    report.push(owned.point_at(error, &["apiVersion"]));
}

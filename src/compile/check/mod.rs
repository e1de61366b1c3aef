//! Phase 5: refuses a plan that the API server would reject, or that would leak or never settle.
//! What is unsafe only as a change from earlier output is found in [`crate::change`].

use std::collections::BTreeMap;

use super::expand::Expanded;
use super::plan::Plan;
use super::resolve::{Component, Stack};
use super::world::World;
use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::digest::Digest;
use crate::base::words::join;
use crate::base::yaml::Node;
use crate::inventory::TASK_NAME;
use crate::kubernetes::schema::violation::Violation;
use crate::kubernetes::{GroupKind, Object, ObjectId, Origin, apis, glob, schema};

pub fn check(stack: &Stack, expanded: &[Expanded], plan: &Plan, world: &dyn World, report: &mut Report) -> Result<()> {
    let mut resources: BTreeMap<&GroupKind, Vec<(&Component, &Object)>> = BTreeMap::new();
    for (stage, planned) in plan.objects() {
        let object = &planned.object;
        let Some(owner) = expanded.iter().find(|each| Some(&each.component.name) == stage.id.component.as_ref()) else {
            continue;
        };
        let component = owner.component;
        let problems = [unstable(owner, object), secret_payload(component, object), unserved(stack, plan, object)];
        for (problem, path) in problems.into_iter().flatten() {
            report.push(locate(problem, component, object, &[path]));
        }
        for violation in schema::fields_that_must_be_text(object) {
            report.push(invalid(component, object, &violation));
        }
        if apis::is_custom(&object.id.kind) {
            resources.entry(&object.id.kind).or_default().push((component, object));
        }
    }
    for (kind, resources) in resources {
        check_resources(stack, plan, kind, &resources, world, report);
    }
    report.checkpoint()
}

type Problem = Option<(Diagnostic, &'static str)>;

fn unstable(owner: &Expanded, object: &Object) -> Problem {
    let original =
        ObjectId { name: object.annotation(TASK_NAME).unwrap_or(&object.id.name).to_owned(), ..object.id.clone() };
    let field = owner.unstable.get(&original)?;
    let error =
        Diagnostic::error(format!("`{}` renders differently each time: `{field}` of {original}", owner.component.name));
    Some((error.hint("a template makes up a password, certificate or time; use the chart's option for an existing Secret or for issued certificates"), "kind"))
}

fn secret_payload(component: &Component, object: &Object) -> Problem {
    let name = &object.id.name;
    let is_allowed =
        component.spec.allow_secrets.iter().any(|pattern| glob(pattern.trim_start_matches("Secret/"), name));
    (object.id.is("Secret") && object.body.injected.is_none() && !is_allowed).then(|| {
        let error = Diagnostic::error(format!(
            "the Secret {name} of `{}` has a payload, which would be written to Git",
            component.name
        ))
        .hint("create the Secret outside Git, and use the chart's option for an existing one")
        .hint(format!("or, if it holds nothing secret, add to `{}`:  allowSecrets: [{name}]", component.name));
        (error, "kind")
    })
}

fn unserved(stack: &Stack, plan: &Plan, object: &Object) -> Problem {
    let (kind, api_version) = (&object.id.kind, object.api_version.as_str());
    let (server, served): (String, Vec<String>) = match plan.operators.definitions.get(kind) {
        Some(definition) => (
            "its CRD".into(),
            definition.crd.versions.iter().map(|version| format!("{}/{version}", kind.group())).collect(),
        ),
        None if apis::is_custom(kind) || stack.provides(api_version, kind.kind()) => return None,
        None => {
            let served = apis::served_by(&stack.cluster.kubernetes).filter(|api| api.kind.kind() == kind.kind());
            (format!("Kubernetes {}", stack.cluster.kubernetes), served.map(|api| api.api_version.to_owned()).collect())
        }
    };
    (!served.iter().any(|each| each == api_version)).then(|| {
        let error = Diagnostic::error(format!("{} is {api_version}, which {server} does not serve", object.id));
        let hint = match served.is_empty() {
            true => format!("switch it off, or pick another version in the values; if the cluster does serve this one, add:  provides: [{api_version}]"),
            false => format!("use {}", join(served)),
        };
        (error.hint(hint), "apiVersion")
    })
}

/// Validates against the CRD if it is written out, and else against the field names in its contract.
fn check_resources(
    stack: &Stack,
    plan: &Plan,
    kind: &GroupKind,
    resources: &[(&Component, &Object)],
    world: &dyn World,
    report: &mut Report,
) {
    let written = plan.objects().find_map(|(_, planned)| {
        Some((&planned.object, planned.object.body.crd.as_ref().filter(|crd| crd.kind == *kind)?))
    });
    let Some((definition, crd)) = written else {
        let contracts = stack.components.values().filter_map(|component| component.linking.as_ref());
        for outline in contracts.filter_map(|linking| linking.contract.fields.get(kind)) {
            for (component, object) in resources {
                schema::unknown_fields(outline, object.body.value())
                    .iter()
                    .for_each(|each| report.push(invalid(component, object, each)));
            }
        }
        return;
    };
    let identities = resources.iter().map(|(_, object)| format!("{}{}\n", object.head(), object.body.json()));
    let key = Digest::of([crd.spec.clone()].into_iter().chain(identities));
    world.run_check(&key, &mut || {
        let mut is_valid = true;
        for (component, object) in resources {
            let Some(version) = definition.crd_version_for(object) else { continue };
            for violation in schema::validate(version, object.to_value()) {
                is_valid = false;
                report.push(invalid(component, object, &violation));
            }
        }
        is_valid
    });
}

fn invalid(component: &Component, object: &Object, violation: &Violation) -> Diagnostic {
    let path: Vec<_> = violation.path.iter().map(String::as_str).collect();
    let error = Diagnostic::error(format!("{} is invalid: `{}` {}", object.id, path.join("."), violation.problem));
    locate(error, component, object, &path).hint(violation.hint.as_deref().unwrap_or("the API server would reject it"))
}

/// Points at the line that a field came from: a patch, a value, a manifest, or else the chart.
fn locate(error: Diagnostic, component: &Component, object: &Object, path: &[&str]) -> Diagnostic {
    let patches = component.spec.patches.iter().enumerate().filter(|(_, patch)| object.id.matches(&patch.target));
    let pointer = format!("/{}", path.join("/"));
    let patched = patches.rev().find_map(|(index, _)| {
        let patch = component.spec.node.find(&["patches", &index.to_string()])?;
        let operations = patch.get("json").map_or(&[][..], |json| json.items());
        let touches = |operation: &&Node| {
            operation.get("path").and_then(|path| path.as_str()).is_some_and(|path| pointer.starts_with(path))
        };
        patch.get("merge").and_then(|merge| merge.find(path)).or(operations.iter().rfind(touches))
    });
    if let Some(node) = patched {
        return error.at(&node.span);
    }
    // Charts mostly copy values into a spec under the same keys.
    let keys = path.strip_prefix(&["spec"]).unwrap_or_default();
    let copied = (0..keys.len()).find_map(|skipped| {
        let tail = &keys[skipped..];
        let leaves = component.values.leaves().into_iter();
        leaves.filter(|(leaf, _)| leaf.ends_with(tail)).map(|(_, node)| node).next().or(component.values.find(tail))
    });
    match (&object.origin, copied) {
        (Origin::Manifest(node), Some(value)) if node.span.source.text.contains("values.") => {
            error.at(&value.span).at(node.place(path))
        }
        (Origin::Manifest(node), _) => error.at(node.place(path)),
        (origin, value) => {
            let error = Diagnostic { message: format!("{}\nit comes from {origin}", error.message), ..error };
            error.at(value.map_or(component.place(&["chart"]), |value| &value.span))
        }
    }
}

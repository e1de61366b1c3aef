//! Infers which stage follows which.

use std::collections::BTreeMap;

use serde_json::Value;

use super::graph::Graph;
use super::namespaces;
use super::operators::{Definition, LinkedCrd, Operators};
use super::stage::{Content, StageId};
use crate::base::diagnostic::{Diagnostic, Report};
use crate::base::json::items;
use crate::base::words::{join, typos_between};
use crate::compile::load::project::Project;
use crate::compile::resolve::Stack;
use crate::inventory::Role;
use crate::kubernetes::{GroupKind, Object, apis};
use crate::language::ComponentName;

struct Stages<'a>(&'a BTreeMap<StageId, Content>);

impl<'a> Stages<'a> {
    /// A component's stages, in order.
    fn of(&self, component: &'a ComponentName) -> impl DoubleEndedIterator<Item = &'a StageId> + use<'a> {
        self.0.keys().filter(move |id| id.component.as_ref() == Some(component))
    }

    /// The stage after which a component's operator is up and guarded.
    fn serving(&self, component: &'a ComponentName) -> Option<&'a StageId> {
        self.of(component).rfind(|id| id.role <= Role::Guard)
    }

    fn defining(&self, definition: &'a Definition) -> Option<&'a StageId> {
        self.of(&definition.owner).find(|id| match &self.0[*id] {
            Content::Objects(_) => definition.linked.is_none() && id.role == Role::Crds,
            Content::CrdFolders(_) => definition.linked == Some(LinkedCrd::InFolder),
            Content::Chart(_) => definition.linked.is_some(),
        })
    }

    fn objects(&self) -> impl Iterator<Item = (&'a StageId, &'a Object)> + use<'a> {
        self.0.iter().flat_map(|(id, content)| content.objects().iter().map(move |planned| (id, &planned.object)))
    }
}

pub fn infer(
    project: &Project,
    stack: &Stack,
    operators: &Operators,
    contents: &BTreeMap<StageId, Content>,
    report: &mut Report,
) -> Graph {
    let stages = Stages(contents);
    let mut graph = Graph::default();
    let mut preferred: Vec<(&StageId, &StageId, String)> = Vec::new();

    let created = contents.get(&StageId::NAMESPACES).map_or(&[][..], Content::objects);
    for (id, content) in contents {
        if let Some(name) =
            namespaces::used_by(stack, id, content).find(|name| created.iter().any(|each| each.object.id.name == *name))
        {
            graph.require(id, &StageId::NAMESPACES, || format!("it uses the namespace {name}"));
        }
    }
    for name in stack.components.keys() {
        for (earlier, later) in stages.of(name).zip(stages.of(name).skip(1)) {
            graph.require(later, earlier, || within_component(earlier, later).into());
        }
    }

    for definition in operators.definitions.values() {
        let starting = definition
            .users
            .iter()
            .filter(|user| **user != definition.owner)
            .filter_map(|user| stages.of(user).find(|id| id.role > Role::Crds));
        for (later, crds) in starting.filter_map(|later| Some((later, stages.defining(definition)?))) {
            preferred.push((later, crds, format!("its operator watches {}", definition.crd.kind.kind())));
        }
    }

    let webhooks: Vec<_> =
        stages.objects().filter(|(_, object)| object.id.kind.kind().ends_with("WebhookConfiguration")).collect();
    for (id, content) in contents {
        let written =
            content.objects().iter().map(|planned| &planned.object).filter(|object| apis::is_custom(&object.id.kind));
        let written = written.map(|object| (&object.id.kind, object.api_version.clone(), Some(object)));
        let linked = content.link().into_iter().flat_map(|link| &link.resources);
        for (kind, api_version, object) in
            written.chain(linked.map(|each| (&each.kind, format!("{}/{}", each.kind.group(), each.version), None)))
        {
            let Some(definition) = operators.definitions.get(kind) else {
                if !stack.provides(&api_version, kind.kind()) {
                    report.push(unprovided(project, stack, operators, id, (kind, &api_version), object));
                }
                continue;
            };
            let noun = kind.kind();
            stages
                .defining(definition)
                .into_iter()
                .for_each(|crds| graph.require(id, crds, || format!("its {noun} needs its CRD")));
            let admitting = webhooks
                .iter()
                .filter(|(_, webhook)| intercepts(webhook, &definition.crd.plural, kind))
                .filter_map(|(at, _)| at.component.as_ref());
            let others =
                operators.servers(kind).map(|name| (name, "operator")).chain(admitting.map(|name| (name, "webhook")));
            for (server, what) in others.filter(|(name, _)| id.component.as_ref() != Some(name)) {
                let Some(serving) = stages.serving(server) else { continue };
                let reason = format!("its {noun} needs that {what}");
                // What rides inside a linked chart cannot be moved out of a cycle; there, retries get it through.
                match object {
                    Some(_) => graph.require(id, serving, || reason),
                    None => preferred.push((id, serving, reason)),
                }
            }
        }
    }

    for component in stack.components.values() {
        let name = &component.name;
        for annotation in component.facts.iter().flat_map(|facts| &facts.injects) {
            let bearers = stages
                .objects()
                .filter(|(id, object)| id.component.as_ref() != Some(name) && object.annotation(annotation).is_some());
            for ((id, object), serving) in bearers.filter_map(|bearer| Some((bearer, stages.serving(name)?))) {
                graph.require(id, serving, || format!("{} asks for {annotation}", object.id.selector()));
            }
        }
        let Some(first) = stages.of(name).find(|id| id.role > Role::Crds).or(stages.of(name).next()) else { continue };
        for needed in &component.spec.depends_on {
            let reason = format!("{name} lists {needed} under dependsOn");
            let Some(last) = stages.of(needed).next_back() else { continue };
            graph.require(first, stages.serving(needed).unwrap_or(last), || reason.clone());
            // Its resources may themselves need this component, as a monitor needs the monitoring stack.
            preferred.push((first, last, reason));
        }
    }
    for (later, earlier, reason) in preferred {
        graph.prefer(later, earlier, || reason);
    }
    graph
}

fn within_component(earlier: &StageId, later: &StageId) -> &'static str {
    match (earlier.role, later.role) {
        (Role::Crds, _) => "it needs its CRDs",
        (Role::Setup, _) => "its setup comes first",
        (_, Role::Guard) => "it must be removed before the operator",
        _ => "its resources need their operator",
    }
}

/// Whether a webhook configuration names a kind's group and rejects requests while it is down.
fn intercepts(configuration: &Object, plural: &str, kind: &GroupKind) -> bool {
    let names = |rule: &Value| {
        items(&rule["apiGroups"]).iter().any(|group| group == kind.group())
            && items(&rule["resources"]).iter().any(|resource| resource == plural || resource == "*")
    };
    items(configuration.field("webhooks"))
        .iter()
        .any(|webhook| webhook["failurePolicy"] != "Ignore" && items(&webhook["rules"]).iter().any(names))
}

fn unprovided(
    project: &Project,
    stack: &Stack,
    operators: &Operators,
    stage: &StageId,
    (kind, api_version): (&GroupKind, &str),
    object: Option<&Object>,
) -> Diagnostic {
    let api = format!("{api_version}/{}", kind.kind());
    let mut error =
        Diagnostic::error(format!("`{}` has a {}, and nothing provides {api}", join(&stage.component), kind.kind()));
    error = object.into_iter().fold(error, |error, object| object.origin.point(error, &["kind"]));
    if let Some(component) = stage.component.as_ref().filter(|_| error.spans.is_empty()) {
        error = error.at(stack.components[component].place(&["chart"]));
    }
    let built_in = apis::served_by(&stack.cluster.kubernetes).map(|api| (api.kind.kind(), api.api_version.to_owned()));
    let custom = operators
        .definitions
        .iter()
        .filter_map(|(kind, each)| Some((kind.kind(), format!("{}/{}", kind.group(), each.crd.versions.first()?))));
    let mut known = built_in.chain(custom);
    if let Some((near, version)) = known.find(|(name, _)| typos_between(name, kind.kind()) <= 1) {
        error = error.hint(format!("did you mean `apiVersion: {version}` and `kind: {near}`?"));
    }
    let chart =
        project.charts.values().find(|chart| chart.kinds.as_ref().is_some_and(|kinds| kinds.contains_key(kind)));
    let hint = chart.map_or("add the component that brings its CRD".into(), |chart| {
        format!("add a component with the chart {}", chart.name)
    });
    error.hint(hint).hint(format!("or, if the cluster has it already, add to the cluster:  provides: [{api}]"))
}

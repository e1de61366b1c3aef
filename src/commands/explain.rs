//! `explain`: where an object, or one of its fields, came from.

use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::fields::{self, Difference};
use crate::base::json::{entries, items};
use crate::base::words::{join, printable};
use crate::base::yaml::{self, Node};
use crate::compile::BuildOptions;
use crate::compile::emit::Emitted;
use crate::compile::helm::Helm;
use crate::compile::helm::render::RenderRequest;
use crate::compile::load::project::Project;
use crate::compile::resolve::layers::Layers;
use crate::compile::stack::Component;
use crate::compile::trace::TracedObject;
use crate::compile::transform::edit::patched;
use crate::host::workspace::Workspace;
use crate::kubernetes::{Object, ObjectId, Origin};
use crate::language::ValuePath;
use crate::publish::one_cluster::{OneCluster, compile_one};
use crate::review::hiding::Hider;

/// The most values whose effect on a field is tested, each with one more render.
const MOST_TEST_RENDERS: usize = 12;

#[derive(Default, Serialize)]
pub struct Explanation {
    pub object: String,
    pub component: Option<String>,
    /// `None` if the object is not deployed.
    pub stage: Option<String>,
    /// The layers that add or configure the component, lowest first.
    pub layers: Vec<String>,
    /// The field's value in the output, if a field was asked for.
    pub value: Option<Value>,
    /// What made the object or the field, and then what changed it.
    pub steps: Vec<Step>,
}

#[derive(Serialize)]
pub struct Step {
    pub by: String,
    pub changes: Vec<String>,
}

impl Explanation {
    pub fn to_text(&self) -> String {
        let mut lines = vec![self.object.clone()];
        lines.extend(self.value.iter().map(|value| format!("  value      {}", yaml::write_on_one_line(value))));
        lines.extend(self.component.iter().map(|name| format!("  component  {name}")));
        lines.extend(self.stage.iter().map(|stage| format!("  stage      {stage}")));
        for (index, layer) in self.layers.iter().enumerate() {
            lines.push(format!("  {:11}{layer}", if index == 0 { "layers" } else { "" }));
        }
        for (index, step) in self.steps.iter().enumerate() {
            lines.push(format!("  {:11}{}", if index == 0 { "from" } else { "then" }, step.by));
            lines.extend(step.changes.iter().map(|change| format!("               {change}")));
        }
        lines.iter().map(|line| printable(line) + "\n").collect()
    }
}

/// Explains each object of the one cluster in `options` that has this `Kind/name`.
pub fn explain(
    workspace: &Workspace,
    options: &BuildOptions,
    (selector, field): (&str, Option<&str>),
    report: &mut Report,
) -> Result<Vec<Explanation>> {
    let host = workspace.host(options.chart_dir.as_deref());
    let project = workspace.load_with(&host, report)?;
    let cluster = compile_one(&host, &project, options, report)?;
    let OneCluster { trace, emitted, .. } = &cluster;
    let hider = Hider::new(trace, emitted.stack.settings.possibly_secret_vars(), [].into_iter());
    let explainer = Explainer { helm: &host, project: &project, cluster: &cluster, hider };
    let is_wanted = |id: &ObjectId| id.selector().eq_ignore_ascii_case(selector);
    let mut explanations = Vec::new();
    for traced in &trace.objects {
        if is_wanted(&traced.edited.id) || written(emitted, traced).is_some_and(|object| is_wanted(&object.id)) {
            explanations.push(explainer.explain(traced, field)?);
        }
    }
    for id in emitted.own_objects.iter().map(ObjectId::of).filter(is_wanted) {
        let by = "aicr, which adds it to deploy, order or guard the components".into();
        explanations.push(Explanation {
            object: id.to_string(),
            steps: vec![Step { by, changes: Vec::new() }],
            ..Explanation::default()
        });
    }
    if explanations.is_empty() {
        cluster.require_rendered(None)?;
        return Diagnostic::unknown("object", selector, trace.objects.iter().map(|each| each.edited.id.selector()))
            .into();
    }
    Ok(explanations)
}

/// Returns the object as it is in the output.
fn written<'a>(emitted: &'a Emitted, traced: &TracedObject) -> Option<&'a Object> {
    let (stage, _) = traced.planned.as_ref()?;
    let manifest = emitted.manifests_in(stage).iter().find(|each| {
        let name = each.policy.job_name.clone().unwrap_or(each.object.id.name.clone());
        ObjectId { name, ..each.object.id.clone() } == traced.edited.id
    });
    manifest.map(|manifest| &manifest.object)
}

struct Explainer<'a> {
    helm: &'a dyn Helm,
    project: &'a Project,
    cluster: &'a OneCluster,
    hider: Hider,
}

impl Explainer<'_> {
    fn explain(&self, traced: &TracedObject, field: Option<&str>) -> Result<Explanation> {
        let (stack, id) = (&self.cluster.emitted.stack, &traced.edited.id);
        let component = traced.component.as_ref().map(|name| &stack.components[name]);
        let mut explanation = Explanation { object: id.to_string(), ..Explanation::default() };
        explanation.component = component.map(|component| component.name.to_string());
        explanation.stage = traced.planned.as_ref().map(|(stage, _)| stage.clone());
        if let Some(component) = component {
            let layers = Layers::matching(self.project, &stack.cluster, &mut Report::default())?;
            explanation
                .layers
                .extend(layers.sources_of(&component.name).iter().map(|(layer, place)| format!("{layer}, {place}")));
        }
        let history = self.history(traced, component);
        let documents = Vec::from_iter(history.iter().map(|(_, object)| object.to_value()));
        let path = field.map(|field| find_field(&documents, id, field)).transpose()?;
        let presenter = self.hider.presenter(id, &Vec::from_iter(&documents));
        let shown = |document: &Value, path: &[String]| {
            let is_set = !value_at(document, path).is_null();
            is_set.then(|| value_at(&self.hider.hidden(id, document), path).clone())
        };
        for (index, (by, object)) in history.iter().enumerate() {
            let (before, after) = (index.checked_sub(1).map(|index| &documents[index]), &documents[index]);
            let mut step = Step { by: by.clone(), changes: Vec::new() };
            match (&path, before) {
                (None, None) => {}
                (None, Some(before)) => {
                    let changes = fields::compare(before, after);
                    let changes = changes
                        .iter()
                        .flat_map(Difference::entries)
                        .flat_map(|each| presenter.object_fields(&each, object));
                    step.changes.extend(
                        changes.map(|each| format!("{}: {}", each.path, each.after.unwrap_or("removed".into()))),
                    );
                }
                (Some(path), Some(before)) if value_at(before, path) == value_at(after, path) => {}
                (Some(path), _) => {
                    step.changes
                        .push(shown(after, path).map_or("unset".into(), |value| yaml::write_on_one_line(&value)));
                    if index == 0
                        && let Some(component) = component
                    {
                        step.changes.extend(self.causes(component, object, path));
                    }
                    explanation.value = Some(shown(after, path).unwrap_or_default());
                }
            }
            if index == 0 || !step.changes.is_empty() {
                explanation.steps.push(step);
            }
        }
        let reasons = Vec::from_iter(traced.decisions.iter().map(|decision| decision.reason.clone()));
        if !reasons.is_empty() && (field.is_none() || traced.planned.is_none()) {
            let by = if traced.planned.is_some() { "aicr's plan" } else { "aicr's plan, which does not deploy it" };
            explanation.steps.push(Step { by: by.into(), changes: reasons });
        }
        if traced.is_generated_secret() {
            explanation.value = None;
        }
        Ok(explanation)
    }

    /// Returns the object after each step, with what took that step.
    fn history(&self, traced: &TracedObject, component: Option<&Component>) -> Vec<(String, Object)> {
        let mut object = traced.unpatched.clone().unwrap_or(traced.edited.clone());
        let source = match (&object.origin, component.and_then(|component| component.chart.as_ref())) {
            (Origin::Chart(file), Some(chart)) => format!("the template {file}, in the chart {chart}"),
            (origin, _) => origin.to_string(),
        };
        let mut history = vec![(source, object.clone())];
        if traced.unpatched.is_some()
            && let Some(component) = component
        {
            for (patch, written) in component.spec.patches.iter().zip(component.spec.node.items_of("patches")) {
                if object.id.matches(&patch.target) {
                    object = patched(&object, written).unwrap_or(object);
                    history.push((format!("the patch at {}", written.span), object.clone()));
                }
            }
        }
        history
            .push(("the component's namespace, and the cluster's `labels` and `images`".into(), traced.edited.clone()));
        history
            .extend(written(&self.cluster.emitted, traced).map(|object| ("aicr's own changes".into(), object.clone())));
        history
    }

    /// Returns where a field's first value is written. A test render without a chart's value proves that it has an effect.
    fn causes(&self, component: &Component, object: &Object, path: &[String]) -> Vec<String> {
        if let Origin::Manifest(node) = &object.origin {
            return vec![format!("written at {}", node.place(path))];
        }
        let is_main = |request: &&RenderRequest| Some(&request.chart) == component.chart.as_ref();
        let request = self.cluster.trace.renders[&component.name].iter().find(is_main);
        let (Some(request), Origin::Chart(_)) = (request, &object.origin) else { return Vec::new() };
        let field_with = |values: &Node| {
            let rendered =
                self.helm.render(&RenderRequest { values: Arc::new(values.to_value()), ..request.clone() }).ok()?;
            let found = rendered.objects.iter().find(|each| each.id.selector() == object.id.selector())?;
            Some(value_at(&found.to_value(), path).clone())
        };
        let usual = field_with(&component.values);
        let printed = usual.iter().map(Value::to_string).collect::<String>();
        let mut candidates = component.values.leaves();
        candidates.sort_by_key(|(keys, node)| {
            let has_value = node.as_typed().is_some_and(|typed| !typed.is_empty() && printed.contains(typed));
            (!has_value, !path.iter().any(|key| keys.contains(&key.as_str())))
        });
        let mut causes = Vec::new();
        for (keys, node) in candidates.iter().take(MOST_TEST_RENDERS) {
            let mut without = component.values.clone();
            let parent = keys[..keys.len() - 1].iter().try_fold(&mut without, |node, key| node.get_mut(key));
            parent.and_then(|parent| parent.remove(keys[keys.len() - 1]));
            if field_with(&without) != usual {
                let places =
                    [node.span.to_string()].into_iter().chain(self.cluster.emitted.stack.variables.origins(node));
                causes.push(format!("follows the value `{}`, set at {}", ValuePath::from_keys(keys), join(places)));
            }
        }
        if causes.is_empty() && field_with(&Node::empty(&component.values.span)) == usual {
            causes.push("the chart's default".into());
        }
        causes
    }
}

fn value_at<'a>(document: &'a Value, path: &[String]) -> &'a Value {
    path.iter().fold(document, |value, key| {
        key.parse().ok().and_then(|index: usize| items(value).get(index)).unwrap_or(&value[key])
    })
}

/// Returns the keys and indexes of a field in the last version of an object that has it.
/// A list item is named by its index or its `name`, and a key with dots needs no quotes.
fn find_field(versions: &[Value], id: &ObjectId, field: &str) -> Result<Vec<String>> {
    let dotted = match field.strip_prefix('/') {
        Some(pointer) => pointer.replace('/', ".").replace("~1", "/").replace("~0", "~"),
        None => field.replace('[', ".").replace([']', '"', '\'', '\\'], ""),
    };
    let mut error = None;
    for document in versions.iter().rev() {
        let (mut value, mut rest, mut path) = (document, dotted.trim_matches('.'), Vec::new());
        loop {
            let mut children = Vec::from_iter(entries(value).map(|(key, inner)| (key.clone(), key.clone(), inner)));
            for (index, item) in items(value).iter().enumerate() {
                let names = item["name"].as_str().map(str::to_owned).into_iter().chain([index.to_string()]);
                children.extend(names.map(|name| (name, index.to_string(), item)));
            }
            let starts_rest =
                |name: &str| rest.strip_prefix(name).is_some_and(|after| after.is_empty() || after.starts_with('.'));
            let Some((name, key, inner)) =
                children.iter().filter(|(name, ..)| starts_rest(name)).max_by_key(|(name, ..)| name.len())
            else {
                let unknown = Diagnostic::unknown(
                    "field",
                    rest.split('.').next().unwrap_or_default(),
                    children.iter().map(|(name, ..)| name),
                );
                error.get_or_insert(Diagnostic { message: format!("{id} has no field `{field}`"), ..unknown });
                break;
            };
            path.push(key.clone());
            (value, rest) = (inner, rest[name.len()..].trim_start_matches('.'));
            if rest.is_empty() {
                return Ok(path);
            }
        }
    }
    error.unwrap_or(Diagnostic::error(format!("{id} has no field `{field}`"))).into()
}

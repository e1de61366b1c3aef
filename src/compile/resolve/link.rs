//! The values of a linked chart: harmful hooks pinned off, and resources moved to our templates.

use std::sync::Arc;

use serde_json::Value;

use super::Component;
use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::json::is_truthy;
use crate::base::source::{SourceFile, Span};
use crate::base::words::{join, nearest};
use crate::base::yaml::Node;
use crate::compile::load::files::read_sibling;
use crate::compile::load::project::{Loaded, Project, contract_key};
use crate::compile::template::reads::values_read;
use crate::compile::world::World;
use crate::compile::world::chart::ChartLocation;
use crate::language::{Contract, LinkFacts, Replacement, ValuePath};

pub struct Linking {
    pub contract: Arc<Loaded<Contract>>,
    /// The chart repository, after mirrors.
    pub repository: String,
    /// Our templates for what was switched off in the chart.
    pub templates: Vec<Arc<SourceFile>>,
    /// The values as asked for, over the chart's defaults: what those templates read.
    pub asked: Value,
    /// The values that the chart gets, over its defaults.
    pub effective: Value,
}

pub fn link(world: &dyn World, project: &Project, component: &mut Component) -> Result<Linking> {
    let Some(chart) = &component.chart else { unreachable!("only a component with a chart is linked") };
    let name = &component.name;
    let refuse = |reason: String| {
        Diagnostic::error(format!("`{name}` cannot be linked: {reason}"))
            .at(component.place(&["chart", "version"]))
            .hint(format!("set `charts: rendered` on `{name}`"))
    };
    if let Some(reason) = component.facts.as_ref().and_then(|facts| facts.linked.refuse.clone()) {
        return refuse(reason).into();
    }
    let ChartLocation::Remote { address, .. } = &chart.location else {
        return refuse("the controller cannot fetch a chart from a local path".into()).into();
    };
    let Some(contract) = project.contracts.get(&contract_key(&chart.name, &chart.version)) else {
        let error = refuse(format!("no contract shows {} {} to be safe", chart.name, chart.version));
        let versions = project.contracts.values().filter(|each| each.chart == chart.name).map(|each| &each.version);
        let error = Some(join(versions))
            .into_iter()
            .filter(|all| !all.is_empty())
            .fold(error, |error, all| error.hint(format!("or use a version that has one: {all}")));
        return error.hint(format!("or make one with `aicr contract {name} --version {}`", chart.version)).into();
    };
    let over_defaults = |values: &Node| {
        let mut merged = Value::Object(contract.defaults.clone());
        json_patch::merge(&mut merged, &values.to_value());
        merged
    };
    let asked = over_defaults(&component.values);
    let mut report = Report::default();
    let mut templates = Vec::new();
    if let Some(facts) = &component.facts {
        let is_on = |path: &ValuePath| path.find(&asked).is_some_and(is_truthy);
        let in_use = replacements(&facts.linked, &chart.version)
            .filter(|each| is_on(&each.switch) && each.when.iter().all(is_on));
        let in_use: Vec<_> = in_use.collect();
        templates = in_use
            .iter()
            .map(|each| read_sibling(world, &facts.node.span.source, &each.manifest))
            .collect::<Result<_>>()?;
        let readers = templates.iter().chain(&component.manifests);
        refuse_ignored_keys(&in_use, readers, &component.values, &chart.version, &mut report);
        for (path, pinned) in &facts.linked.pins {
            let keys = path.keys();
            let written =
                (1..=keys.len()).rev().find_map(|length| Some((length, component.values.find(&keys[..length])?)));
            if let Some((_, node)) = written.filter(|(length, node)| {
                if *length == keys.len() { node.to_value() != *pinned } else { !node.to_value().is_object() }
            }) {
                report.push(
                    Diagnostic::error(format!("`{path}` must be {pinned} while `{name}` is linked"))
                        .at(&node.span)
                        .at(facts.node.place(&["linked", "pins", path.as_str()]))
                        .hint("it keeps a harmful hook or resource out of the chart; remove the setting, or set `charts: rendered`"),
                );
            }
        }
        pin(&facts.linked, &chart.version, facts.node.place(&["linked"]), &mut component.values);
    }
    report.checkpoint()?;
    Ok(Linking {
        contract: contract.clone(),
        repository: address.clone(),
        templates,
        asked,
        effective: over_defaults(&component.values),
    })
}

fn replacements<'a>(facts: &'a LinkFacts, version: &'a str) -> impl Iterator<Item = &'a Replacement> {
    facts.replaces.iter().filter(move |each| each.versions.as_ref().is_none_or(|range| range.allows(version)))
}

/// Sets the values that make a chart safe to link.
pub fn pin(facts: &LinkFacts, version: &str, place: &Span, values: &mut Node) {
    let switches = replacements(facts, version).map(|each| (&each.switch, &Value::Bool(false)));
    for (path, value) in facts.pins.iter().chain(switches) {
        values.merge(&Node::new(value.clone(), place).nested(&path.keys()));
    }
}

fn refuse_ignored_keys<'a>(
    in_use: &[&Replacement],
    templates: impl Iterator<Item = &'a Arc<SourceFile>>,
    written: &Node,
    version: &str,
    report: &mut Report,
) {
    let mut read: Vec<ValuePath> = templates.flat_map(|source| values_read(source, version)).collect();
    read.extend(in_use.iter().flat_map(|each| each.passes.iter().chain(&each.when).chain([&each.switch])).cloned());
    for (keys, node) in written.leaves() {
        let path = ValuePath::from_keys(&keys);
        let covering: Vec<_> =
            in_use.iter().filter(|each| each.covers.iter().any(|covered| covered.covers(&path))).collect();
        if !covering.is_empty() && !read.iter().any(|known| known.covers(&path) || path.covers(known)) {
            let near = nearest(path.as_str(), read.iter().map(ValuePath::as_str));
            let hint = near
                .map_or("remove it, or set the field with `patches`".into(), |near| format!("did you mean `{near}`?"));
            let files = join(covering.iter().map(|each| &each.manifest));
            report.push(
                Diagnostic::error(format!("`{path}` would be ignored: {files} does not read it"))
                    .at(&node.span)
                    .hint(hint),
            );
        }
    }
}

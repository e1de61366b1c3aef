//! Takes some clusters back to earlier settings by writing overrides into their Clusters.

use serde_json::Value;

use super::draft::Draft;
use super::sequence::SourceChange;
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::words::join;
use crate::base::yaml::edit::Address;
use crate::base::yaml::{self, Node};
use crate::commands::survey::{Survey, Surveyed};
use crate::compile::helm::Helm;
use crate::compile::stack::Component;
use crate::language::ClusterName;

type Setting = (Vec<String>, Value);
/// Returns the overrides that take a cluster from the first state towards the second.
type Step<'a> = &'a dyn Fn(&Surveyed, &Surveyed) -> Vec<Setting>;

/// Makes each cluster render what it renders in `wanted`. Fails unless overrides achieve exactly that.
pub fn restore_by_overrides(
    request: &SourceChange,
    draft: &mut Draft,
    clusters: &[ClusterName],
    wanted: &Survey,
) -> Result<()> {
    let host = request.workspace.host(request.options.chart_dir.as_deref());
    // Variables and chart versions change the values, so the values are compared last.
    let steps: [Step; 2] = [&variables_and_charts, &|now, then| values(&host, now, then)];
    for step in steps {
        let current = request.survey()?;
        for (now, then) in clusters.iter().filter_map(|name| current.get(name).zip(wanted.get(name))) {
            for (keys, value) in step(now, then) {
                draft.set(
                    &Address { keys, ..Address::in_document_of(now.stack.cluster.node.place(&["name"]), &[])? },
                    &value,
                )?;
            }
        }
    }
    let current = request.survey()?;
    for name in clusters {
        let [now, then] = [&current, wanted]
            .map(|survey| survey.get(name).map(|each| each.rendered.digests.clone()).unwrap_or_default());
        let mut differing =
            Vec::from_iter(now.keys().chain(then.keys()).filter(|part| now.get(*part) != then.get(*part)));
        differing.sort();
        differing.dedup();
        if !differing.is_empty() {
            let parts = join(differing.iter().map(|part| part.as_ref().map_or("its settings", |name| name.as_str())));
            return Diagnostic::error(format!(
                "the commit cannot be undone for {name} alone: {parts} would still differ"
            ))
            .hint("a Cluster can override chart versions, values and variables, but not the content of shared files")
            .hint("roll back on all clusters, or edit the Cluster by hand")
            .into();
        }
    }
    Ok(())
}

fn keys(start: &[&str], rest: &[&str]) -> Vec<String> {
    start.iter().chain(rest).map(|key| (*key).to_owned()).collect()
}

/// Returns the leaves that differ, with their earlier values. `absent` gives the value of a key that was not set.
fn differences(start: &[&str], now: &Node, then: &Node, absent: impl Fn(&[&str]) -> Value) -> Vec<Setting> {
    let changed = then.leaves().into_iter().filter(|(path, leaf)| now.find(path) != Some(leaf));
    let mut settings = Vec::from_iter(changed.map(|(path, leaf)| (keys(start, &path), leaf.to_value())));
    for (path, _) in now.leaves().into_iter().filter(|(path, _)| then.find(path).is_none()) {
        settings.push((keys(start, &path), absent(&path)));
    }
    settings
}

fn variables_and_charts(now: &Surveyed, then: &Surveyed) -> Vec<Setting> {
    let [new, old] =
        [now, then].map(|each| Node::new(each.stack.settings.vars.clone().into(), &each.stack.cluster.node.span));
    let mut settings = differences(&["vars"], &new, &old, |_| Value::Null);
    // A lower layer may need a variable that it has added.
    settings.retain(|(_, value)| !value.is_null());
    for (name, component) in &now.stack.components {
        let start = ["components", name.as_str()];
        let Some(earlier) = then.stack.components.get(name) else {
            settings.push((keys(&start, &["enabled"]), false.into()));
            continue;
        };
        if let Some(chart) =
            earlier.chart.as_ref().filter(|chart| chart.is_remote() && component.chart.as_ref() != Some(chart))
        {
            settings.push((keys(&start, &["chart", "version"]), chart.version.as_str().into()));
        }
    }
    settings
}

fn values(helm: &dyn Helm, now: &Surveyed, then: &Surveyed) -> Vec<Setting> {
    let mut settings = Vec::new();
    for (name, component) in &now.stack.components {
        if let Some(earlier) = then.stack.components.get(name) {
            let default = |path: &[&str]| {
                path.iter().fold(chart_defaults(helm, earlier), |mut value, key| {
                    value.get_mut(key).map(Value::take).unwrap_or_default()
                })
            };
            settings.extend(differences(
                &["components", name.as_str(), "values"],
                &component.values,
                &earlier.values,
                default,
            ));
        }
    }
    settings
}

fn chart_defaults(helm: &dyn Helm, component: &Component) -> Value {
    let files = component.chart.as_ref().and_then(|chart| helm.chart_files(chart).ok()).unwrap_or_default();
    let text = String::from_utf8_lossy(files.get("values.yaml").map_or(&[], Vec::as_slice));
    yaml::documents_in(&text).pop().unwrap_or_default()
}

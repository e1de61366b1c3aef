//! Values that a chart cannot read as they were meant. Its files suggest them, and a trial render proves each.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::json::{entries, is_truthy};
use crate::base::source::Location;
use crate::base::words::{nearest, typos_between};
use crate::base::yaml::Node;
use crate::compile::helm::Helm;
use crate::compile::helm::outline::{ChartOutline, ROOT};
use crate::compile::helm::render::{RenderRequest, unless_refused};
use crate::compile::helm::renderer::Render;
use crate::compile::resolve::Resolved;
use crate::language::ValuePath;

/// The key whose values every subchart sees.
const GLOBAL: &str = "global";

/// A value of the project's own that looks wrong.
pub struct Suspect<'a> {
    pub keys: Vec<&'a str>,
    pub node: &'a Node,
    pub mistake: Mistake,
}

pub enum Mistake {
    /// With the keys of what was most likely meant.
    Misnamed(String),
    /// Several keys written as one.
    Dotted,
    QuotedFalse,
}

/// What is known of a chart besides its defaults.
#[derive(Clone, Copy)]
pub enum Knowledge<'a> {
    Outline(&'a ChartOutline),
    /// As a contract has them.
    KeyNames(&'a BTreeMap<String, String>),
}

pub fn suspects<'a>(values: &'a Node, defaults: &Value, knowledge: Knowledge) -> Vec<Suspect<'a>> {
    let mut search = Search { all_defaults: defaults, knowledge, found: Vec::new() };
    search.visit(values, defaults, &[]);
    search.found.retain(|suspect| suspect.node.span.source.location != Location::Catalog);
    search.found
}

struct Search<'a, 'c> {
    all_defaults: &'c Value,
    knowledge: Knowledge<'c>,
    found: Vec<Suspect<'a>>,
}

impl<'a> Search<'a, '_> {
    fn visit(&mut self, values: &'a Node, defaults: &Value, parents: &[&'a str]) {
        for (key, node) in values.entries() {
            let keys = [parents, &[key]].concat();
            let mistake = match defaults.get(key) {
                Some(Value::Bool(_)) if node.as_str().is_some_and(means_false) => Some(Mistake::QuotedFalse),
                Some(_) => None,
                None if key.split_once('.').is_some_and(|(first, _)| defaults[first].is_object()) => {
                    Some(Mistake::Dotted)
                }
                None if key == GLOBAL => None,
                None => {
                    // As when values are copied from a chart that has this one as a dependency.
                    let is_real = |inner: &&String| parents.is_empty() && defaults.get(*inner).is_some();
                    let mut inner_keys = node.entries().map(|(inner, _)| inner);
                    let wrapped = if self.is_unknown(key) { inner_keys.find(is_real) } else { None };
                    self.likely_meant(key, defaults, parents).or(wrapped.cloned()).map(Mistake::Misnamed)
                }
            };
            match mistake {
                Some(mistake) => self.found.push(Suspect { keys, node, mistake }),
                None => self.visit(node, &defaults[key], &keys),
            }
        }
    }

    /// Whether nothing reads a key at the top.
    fn is_unknown(&self, key: &str) -> bool {
        match self.knowledge {
            Knowledge::Outline(outline) => !outline.keys_read_under(&[]).any(|known| known == key),
            Knowledge::KeyNames(names) => names.get("").is_some_and(|known| !known.split(' ').any(|each| each == key)),
        }
    }

    /// For a key that has no default and that no template seems to read, the nearest one that is real.
    fn likely_meant(&self, key: &str, siblings: &Value, parents: &[&str]) -> Option<String> {
        let path_of = |name: &str| ValuePath::from_keys(&[parents, &[name]].concat()).to_string();
        let outline = match self.knowledge {
            Knowledge::Outline(outline) => outline,
            Knowledge::KeyNames(names) => {
                let known = names.get(&parents.join("."))?.split(' ');
                return nearest_key(key, known).filter(|near| *near != key).map(path_of);
            }
        };
        let near =
            nearest_key(key, entries(siblings).map(|(name, _)| name.as_str()).chain(outline.keys_read_under(parents)));
        // What is global may be meant for other charts.
        if outline.is_free_form(parents) || parents.contains(&GLOBAL) {
            // Only a slip of the finger counts.
            let is_slip = |near: &&str| {
                let is_one_off_a_switch = siblings[*near].is_boolean() && typos_between(key, near) == 1;
                let is_unheard_of = key.len() > 4 && !outline.words.contains(key);
                *near != key && (near.eq_ignore_ascii_case(key) || is_one_off_a_switch || is_unheard_of)
            };
            return near.filter(is_slip).map(path_of);
        }
        let is_searched = outline.own_keys(parents).is_empty()
            && outline.ends.contains(ROOT)
            && outline.steps.contains(&format!(".{key}"));
        if near == Some(key) || is_searched || (key == "enabled" && outline.subcharts.contains(*parents.last()?)) {
            return None;
        }
        let completed =
            || entries(siblings).map(|(name, _)| name).find(|name| name.starts_with(key.trim_end_matches('s')));
        near.or(completed().map(String::as_str)).map(path_of).or_else(|| elsewhere(self.all_defaults, key, parents))
    }
}

fn means_false(text: &str) -> bool {
    ["no", "off", "disabled"].contains(&&*text.to_lowercase()) || typos_between(text, "false") <= 1
}

fn nearest_key<'k>(key: &str, known: impl Iterator<Item = &'k str>) -> Option<&'k str> {
    let known: Vec<_> = known.collect();
    let exact = known.iter().copied().find(|name| *name == key);
    exact.or(nearest(key, known).filter(|near| typos_between(key, near) <= 2))
}

/// The same key one level below or above where it was written.
fn elsewhere(all_defaults: &Value, key: &str, parents: &[&str]) -> Option<String> {
    let at = |keys: &[&str]| keys.iter().fold(all_defaults, |value, key| &value[key]);
    let below = entries(at(parents)).map(|(name, _)| [parents, &[name]].concat());
    let above = if at(parents).is_object() { parents.split_last().map(|(_, rest)| rest.to_vec()) } else { None };
    let keys = below.chain(above).find(|keys| at(keys).get(key).is_some())?;
    Some(ValuePath::from_keys(&[&keys[..], &[key]].concat()).to_string())
}

impl Suspect<'_> {
    pub fn path(&self) -> ValuePath {
        ValuePath::from_keys(&self.keys)
    }

    pub fn diagnostic(&self, chart: &str) -> Diagnostic {
        let path = self.path();
        let unread = Diagnostic::warning(format!("{chart} does not read the value `{path}`"));
        let diagnostic = match &self.mistake {
            Mistake::Misnamed(meant) => unread.hint(format!("did you mean `{meant}`?")),
            Mistake::Dotted => {
                unread.hint(format!("did you mean `{}`? Write it as nested keys, without dots", self.keys.join(".")))
            }
            Mistake::QuotedFalse => {
                Diagnostic::error(format!("`{path}` is a string, which {chart} does not treat as false"))
                    .hint("write `false` without quotes, or `true` to keep the current behaviour")
            }
        };
        diagnostic.at(&self.node.span)
    }
}

/// Whoever brings a values file from Helm must know where it gives another result here.
pub fn warn_of_empty_keys(component: &Resolved, defaults: &Value, report: &mut Report) {
    for (path, place) in &component.empty_keys {
        if path.find(defaults).is_some_and(is_truthy) && component.values.find(&path.keys()).is_none() {
            let message =
                format!("`{path}` is left empty, so the chart's default applies, although Helm would delete it");
            report.push(
                Diagnostic::warning(message).at(place).hint("write `null` to delete the default, or remove the line"),
            );
        }
    }
}

/// `is_read_elsewhere` picks the values that the component's other sources read.
pub fn report_misread_values(
    helm: &dyn Helm,
    render: &Render,
    component: &Resolved,
    is_read_elsewhere: &dyn Fn(&ValuePath) -> bool,
    report: &mut Report,
) -> Result<()> {
    let request = &render.request;
    let outline = helm.chart_outline(&request.chart)?;
    warn_of_empty_keys(component, outline.defaults(), report);
    let mut found = suspects(&component.values, outline.defaults(), Knowledge::Outline(&outline));
    let is_quoted = |suspect: &Suspect| matches!(suspect.mistake, Mistake::QuotedFalse);
    found.retain(|suspect| is_quoted(suspect) || !is_read_elsewhere(&suspect.path()));

    // A precedent reads the same values, and its trials have been made.
    let proving = render.precedent.as_ref().map_or(request, |precedent| &precedent.request);
    let are_unread = |suspects: &[&Suspect]| {
        let mut values = (*proving.values).clone();
        for (key, parents) in suspects.iter().filter_map(|suspect| suspect.keys.split_last()) {
            let parent = parents.iter().try_fold(&mut values, |value, each| value.get_mut(each));
            parent.and_then(Value::as_object_mut).map(|parent| parent.shift_remove(*key));
        }
        is_same_output(helm, proving, &RenderRequest { values: Arc::new(values), ..proving.clone() })
    };
    let misnamed: Vec<_> = found.iter().filter(|suspect| !is_quoted(suspect)).collect();
    let is_none_read = misnamed.len() > 1 && are_unread(&misnamed)?;
    for suspect in &found {
        let is_proven = match suspect.mistake {
            Mistake::QuotedFalse => is_taken_for_true(helm, render, &suspect.keys)?,
            _ => is_none_read || are_unread(&[suspect])?,
        };
        if is_proven {
            report.push(suspect.diagnostic(&request.chart.to_string()));
        }
    }
    Ok(())
}

/// A render that fails, as against a schema, has noticed the change.
fn is_same_output(helm: &dyn Helm, usual: &RenderRequest, trial: &RenderRequest) -> Result<bool> {
    let usual = helm.render_in_brief(usual)?;
    Ok(unless_refused(helm.render_in_brief(trial))?.is_some_and(|trial| trial.output == usual.output))
}

fn is_taken_for_true(helm: &dyn Helm, Render { request, result, .. }: &Render, keys: &[&str]) -> Result<bool> {
    let [if_true, if_false] = [true, false].map(|value| {
        let mut values = (*request.values).clone();
        *keys.iter().fold(&mut values, |inner, key| &mut inner[key]) = value.into();
        RenderRequest { values: Arc::new(values), ..request.clone() }
    });
    // That is how Go prints a text where it was told to print a boolean.
    if result.objects.iter().any(|object| object.body.json().contains("%!t(string=")) {
        return Ok(true);
    }
    if unless_refused(helm.render(&if_false))?.is_some_and(|other| other.objects.len() != result.objects.len()) {
        return Ok(true);
    }
    Ok(is_same_output(helm, request, &if_true)? && !is_same_output(helm, request, &if_false)?)
}

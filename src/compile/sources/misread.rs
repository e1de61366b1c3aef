//! Finds values that a chart ignores or misreads. Chart analysis suggests candidates, and test renders confirm them.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::json::{entries, is_truthy};
use crate::base::source::Location;
use crate::base::words::{nearest, typos_between};
use crate::base::yaml::Node;
use crate::compile::helm::Helm;
use crate::compile::helm::analysis::{ChartAnalysis, ROOT};
use crate::compile::helm::render::{RenderRequest, unless_refused};
use crate::compile::helm::renderer::Render;
use crate::compile::resolve::Resolved;
use crate::language::ValuePath;

/// The key of the values that Helm passes to every subchart.
const GLOBAL: &str = "global";

/// A value that looks wrong and that the project set, not the catalog.
pub struct Suspect<'a> {
    pub keys: Vec<&'a str>,
    pub node: &'a Node,
    pub mistake: Mistake,
}

pub enum Mistake {
    /// An unknown key. Holds the path that the user most likely meant.
    Misnamed(String),
    /// Nested keys written as one key, such as `image.tag: v1`.
    Dotted,
    QuotedFalse,
}

/// Where the names of a chart's valid keys come from, besides its default values.
#[derive(Clone, Copy)]
pub enum KnownKeys<'a> {
    Analysis(&'a ChartAnalysis),
    /// The `valueKeys` of a linked chart's contract.
    KeyNames(&'a BTreeMap<String, String>),
}

pub fn suspects<'a>(values: &'a Node, defaults: &Value, known_keys: KnownKeys) -> Vec<Suspect<'a>> {
    let mut search = Search { all_defaults: defaults, known_keys, found: Vec::new() };
    search.visit(values, defaults, &[]);
    search.found.retain(|suspect| suspect.node.span.source.location != Location::Catalog);
    search.found
}

struct Search<'a, 'c> {
    all_defaults: &'c Value,
    known_keys: KnownKeys<'c>,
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
                    // Values copied from a parent chart are still nested under the subchart's name.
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

    /// Returns whether the chart never reads this top-level key.
    fn is_unknown(&self, key: &str) -> bool {
        match self.known_keys {
            KnownKeys::Analysis(analysis) => !analysis.keys_read_under(&[]).any(|known| known == key),
            KnownKeys::KeyNames(names) => names.get("").is_some_and(|known| !known.split(' ').any(|each| each == key)),
        }
    }

    /// Returns the path most likely meant by a key that has no default. Returns `None` if the key seems valid.
    fn likely_meant(&self, key: &str, siblings: &Value, parents: &[&str]) -> Option<String> {
        let path_of = |name: &str| ValuePath::from_keys(&[parents, &[name]].concat()).to_string();
        let analysis = match self.known_keys {
            KnownKeys::Analysis(analysis) => analysis,
            KnownKeys::KeyNames(names) => {
                let known = names.get(&parents.join("."))?.split(' ');
                return nearest_key(key, known).filter(|near| *near != key).map(path_of);
            }
        };
        let near =
            nearest_key(key, entries(siblings).map(|(name, _)| name.as_str()).chain(analysis.keys_read_under(parents)));
        // A free-form mapping accepts any key, and a global value may be meant for other charts.
        if analysis.is_free_form(parents) || parents.contains(&GLOBAL) {
            // So only an obvious typo is reported.
            let is_typo = |near: &&str| {
                let is_near_a_boolean = siblings[*near].is_boolean() && typos_between(key, near) == 1;
                let is_unknown_word = key.len() > 4 && !analysis.words.contains(key);
                *near != key && (near.eq_ignore_ascii_case(key) || is_near_a_boolean || is_unknown_word)
            };
            return near.filter(is_typo).map(path_of);
        }
        let is_searched = analysis.own_keys(parents).is_empty()
            && analysis.ends.contains(ROOT)
            && analysis.steps.contains(&format!(".{key}"));
        if near == Some(key) || is_searched || (key == "enabled" && analysis.subcharts.contains(*parents.last()?)) {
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

/// Returns the path of the same key in the defaults, one level below or above where the user wrote it.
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

/// Warns of keys without a value. Helm deletes the default for such a key, but aicr keeps it.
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

/// Reports the suspects that a test render confirms.
/// `is_read_elsewhere` returns whether another source of the component reads a value.
pub fn report_misread_values(
    helm: &dyn Helm,
    render: &Render,
    component: &Resolved,
    is_read_elsewhere: &dyn Fn(&ValuePath) -> bool,
    report: &mut Report,
) -> Result<()> {
    let request = &render.request;
    let analysis = helm.chart_analysis(&request.chart)?;
    warn_of_empty_keys(component, analysis.defaults(), report);
    let mut found = suspects(&component.values, analysis.defaults(), KnownKeys::Analysis(&analysis));
    let is_quoted = |suspect: &Suspect| matches!(suspect.mistake, Mistake::QuotedFalse);
    found.retain(|suspect| is_quoted(suspect) || !is_read_elsewhere(&suspect.path()));

    let are_unread = |suspects: &[&Suspect]| {
        let mut values = (*request.values).clone();
        for (key, parents) in suspects.iter().filter_map(|suspect| suspect.keys.split_last()) {
            let parent = parents.iter().try_fold(&mut values, |value, each| value.get_mut(each));
            parent.and_then(Value::as_object_mut).map(|parent| parent.shift_remove(*key));
        }
        is_same_output(helm, request, &RenderRequest { values: Arc::new(values), ..request.clone() })
    };
    let misnamed: Vec<_> = found.iter().filter(|suspect| !is_quoted(suspect)).collect();
    let is_none_read = misnamed.len() > 1 && are_unread(&misnamed)?;
    for suspect in &found {
        let is_proven = match suspect.mistake {
            Mistake::QuotedFalse => is_treated_as_true(helm, render, &suspect.keys)?,
            _ => is_none_read || are_unread(&[suspect])?,
        };
        if is_proven {
            report.push(suspect.diagnostic(&request.chart.to_string()));
        }
    }
    Ok(())
}

/// A test render that fails, for example on the values schema, counts as different output.
fn is_same_output(helm: &dyn Helm, usual: &RenderRequest, test_render: &RenderRequest) -> Result<bool> {
    let usual = helm.render_summary(usual)?;
    Ok(unless_refused(helm.render_summary(test_render))?.is_some_and(|test_render| test_render.output == usual.output))
}

fn is_treated_as_true(helm: &dyn Helm, Render { request, result, .. }: &Render, keys: &[&str]) -> Result<bool> {
    let [if_true, if_false] = [true, false].map(|value| {
        let mut values = (*request.values).clone();
        *keys.iter().fold(&mut values, |inner, key| &mut inner[key]) = value.into();
        RenderRequest { values: Arc::new(values), ..request.clone() }
    });
    // Go prints this when a boolean format verb is given a string.
    if result.objects.iter().any(|object| object.body.json().contains("%!t(string=")) {
        return Ok(true);
    }
    if unless_refused(helm.render(&if_false))?.is_some_and(|other| other.objects.len() != result.objects.len()) {
        return Ok(true);
    }
    Ok(is_same_output(helm, request, &if_true)? && !is_same_output(helm, request, &if_false)?)
}

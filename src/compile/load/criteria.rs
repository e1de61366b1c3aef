//! Checks criterion names and values. Without this check, a misspelt criterion would silently match no overlay.

use std::collections::{BTreeMap, BTreeSet};

use super::project::Project;
use crate::base::diagnostic::{Diagnostic, Report, Severity};
use crate::base::words::join;
use crate::language::Criteria;

type Vocabulary<'a> = BTreeMap<&'a str, BTreeSet<&'a str>>;

impl Project {
    /// Returns each criterion with its allowed values: those that a Criterion declares or an overlay matches.
    pub fn vocabulary(&self) -> Vocabulary<'_> {
        self.declared_and(self.overlays.values().map(|overlay| &overlay.criteria))
    }

    fn declared_and<'a>(&'a self, used: impl Iterator<Item = &'a Criteria>) -> Vocabulary<'a> {
        let declared = self.criteria.iter().flat_map(|(name, each)| each.values.iter().map(move |value| (name, value)));
        let mut vocabulary = Vocabulary::new();
        for (name, value) in declared.chain(used.flatten()) {
            vocabulary.entry(name).or_default().insert(value);
        }
        vocabulary.remove("recipe");
        vocabulary
    }
}

pub fn check_criteria(project: &Project, report: &mut Report) {
    let matched = project.vocabulary();
    let clusters = project.clusters.values().map(|cluster| (&cluster.criteria, &cluster.node, "criteria"));
    let own_overlays = || project.overlays.values().filter(|overlay| !overlay.is_built_in());
    let assumed = own_overlays().map(|overlay| (&overlay.assumes, &overlay.node, "assumes"));
    for (criteria, node, field) in clusters.chain(assumed) {
        for (name, value) in criteria {
            if let Some(error) = unknown(&matched, name, value, "no overlay matches") {
                report.push(suggest_declaring(project, name, value, error.at(node.place(&[field, name]))));
            }
        }
    }
    let given = project.clusters.values().map(|cluster| &cluster.criteria);
    let mut known = project.declared_and(given.chain(project.overlays.values().map(|overlay| &overlay.assumes)));
    known.insert("recipe", project.recipes.keys().map(String::as_str).collect());
    for overlay in own_overlays() {
        for (name, value) in &overlay.criteria {
            let place = overlay.node.place(&["match", name]);
            if let Some(declared) = project.criteria.get(name).filter(|declared| !declared.values.contains(value)) {
                let mut error = Diagnostic::unknown(name, value, &declared.values).at(place);
                error.message = format!("the Criterion `{name}` does not list the value `{value}`");
                report.push(suggest_declaring(project, name, value, error));
            } else if let Some(mut problem) = unknown(&known, name, value, "no cluster has") {
                // An overlay may be written before the first cluster that it matches.
                if known.contains_key(name.as_str()) {
                    problem.severity = Severity::Warning;
                }
                if name != "recipe" {
                    problem = problem
                        .hint(format!("to select a cluster, add to its Cluster:  criteria: {{{name}: {value}}}"));
                }
                report.push(suggest_declaring(project, name, value, problem.at(place)));
            }
        }
    }
}

/// Returns an error unless `known` has the criterion with this value. `lead` starts the message for an unknown value.
fn unknown(known: &Vocabulary, name: &str, value: &str, lead: &str) -> Option<Diagnostic> {
    let Some(values) = known.get(name) else { return Some(Diagnostic::unknown("criterion", name, known.keys())) };
    if values.contains(value) {
        return None;
    }
    Some(Diagnostic { message: format!("{lead} `{name}: {value}`"), ..Diagnostic::unknown(name, value, values) })
}

/// Adds a hint with the Criterion that would allow the value.
fn suggest_declaring(project: &Project, name: &str, value: &str, problem: Diagnostic) -> Diagnostic {
    if name == "recipe" {
        return problem;
    }
    if let Some(own) = project.criteria.get(name).filter(|declared| !declared.is_built_in()) {
        return problem.hint(format!("if that is intended, add `{value}` to the Criterion at {}", own.node.span));
    }
    let mut values = project.vocabulary().remove(name).unwrap_or_default();
    values.insert(value);
    let document = format!("{{kind: Criterion, name: {name}, values: [{}]}}", join(values));
    problem.hint(format!("if that is intended, add this document under overlays/:  {document}"))
}

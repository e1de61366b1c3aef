//! Checks criterion names and values. Without this check, a misspelt criterion would silently match no overlay.

use std::collections::{BTreeMap, BTreeSet};

use super::project::Project;
use crate::base::diagnostic::{Diagnostic, Report, Severity};
use crate::base::words::join;
use crate::language::Condition;

type Vocabulary<'a> = BTreeMap<&'a str, BTreeSet<&'a str>>;

impl Project {
    /// Returns each criterion with its allowed values: those that a Criterion declares or an overlay names.
    pub fn vocabulary(&self) -> Vocabulary<'_> {
        self.declared_and(self.conditions().map(|(name, condition)| (name, condition.values())))
    }

    fn conditions(&self) -> impl Iterator<Item = (&String, &Condition)> {
        self.overlays.values().flat_map(|overlay| &overlay.conditions)
    }

    fn declared_and<'a>(&'a self, used: impl Iterator<Item = (&'a String, &'a [String])>) -> Vocabulary<'a> {
        let mut vocabulary = Vocabulary::new();
        for (name, values) in self.criteria.iter().map(|(name, each)| (name, each.values.as_slice())).chain(used) {
            vocabulary.entry(name).or_default().extend(values.iter().map(String::as_str));
        }
        vocabulary.remove("recipe");
        vocabulary
    }
}

pub fn check_criteria(project: &Project, report: &mut Report) {
    let matched = project.vocabulary();
    let is_open =
        |(name, condition): &(&String, &Condition)| condition.is_open() && !project.criteria.contains_key(*name);
    let takes_any_value = BTreeSet::from_iter(project.conditions().filter(is_open).map(|(name, _)| name));
    let clusters = project.clusters.values().map(|cluster| (&cluster.criteria, &cluster.node, "criteria"));
    let own_overlays = || project.overlays.values().filter(|overlay| !overlay.is_built_in());
    let assumed = own_overlays().map(|overlay| (&overlay.assumes, &overlay.node, "assumes"));
    for (criteria, node, field) in clusters.chain(assumed) {
        for (name, value) in criteria.iter().filter(|(name, _)| !takes_any_value.contains(name)) {
            if let Some(error) = unknown(&matched, name, value, "no overlay matches") {
                report.push(suggest_declaring(project, name, value, error.at(node.place(&[field, name]))));
            }
        }
    }

    let given = project.clusters.values().flat_map(|cluster| &cluster.criteria);
    let given = given.chain(project.overlays.values().flat_map(|overlay| &overlay.assumes));
    let mut known = project.declared_and(given.map(|(name, value)| (name, std::slice::from_ref(value))));
    known.insert("recipe", project.recipes.keys().map(String::as_str).collect());
    for overlay in own_overlays() {
        for (name, condition) in &overlay.conditions {
            let mut problems = Report::default();
            check_condition(project, &known, name, condition, &mut problems);
            report.merge(problems.or_at(overlay.node.place(&["match", name])));
        }
    }
}

fn check_condition(project: &Project, known: &Vocabulary, name: &str, condition: &Condition, report: &mut Report) {
    if condition.is_empty() {
        let error = Diagnostic::error(format!("`{name}` has nothing to match"));
        report.push(error.hint("write a value, a list of values, `{not: VALUE}` or `{exists: true}`"));
    } else if condition.values().is_empty() && !known.contains_key(name) {
        let hint = format!(
            "if no cluster has it yet, add this under overlays/:  {{kind: Criterion, name: {name}, values: [VALUE]}}"
        );
        report.push(Diagnostic::unknown("criterion", name, known.keys()).hint(hint));
    }
    for value in condition.values() {
        if let Some(declared) = project.criteria.get(name).filter(|declared| !declared.values.contains(value)) {
            let mut error = Diagnostic::unknown(name, value, &declared.values);
            error.message = format!("the Criterion `{name}` does not list the value `{value}`");
            report.push(suggest_declaring(project, name, value, error));
        } else if let Some(mut problem) = unknown(known, name, value, "no cluster has") {
            // An overlay may be written before the first cluster that it matches.
            if known.contains_key(name) {
                problem.severity = Severity::Warning;
            }
            if name != "recipe" && !condition.is_open() {
                problem =
                    problem.hint(format!("to select a cluster, add to its Cluster:  criteria: {{{name}: {value}}}"));
            }
            report.push(suggest_declaring(project, name, value, problem));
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

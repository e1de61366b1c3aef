//! The vocabulary of criteria: a misspelt one would silently match no overlay.

use std::collections::{BTreeMap, BTreeSet};

use super::project::Project;
use crate::base::diagnostic::{Diagnostic, Report, Severity};
use crate::base::words::join;
use crate::language::Criteria;

type Vocabulary<'a> = BTreeMap<&'a str, BTreeSet<&'a str>>;

impl Project {
    /// Each criterion with the values that a cluster may give it.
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
    let known = project.vocabulary();
    for cluster in project.clusters.values() {
        for (name, value) in &cluster.criteria {
            if let Some(error) = unknown(&known, name, value) {
                let hint = "a criterion or value of your own needs a `kind: Criterion`";
                report.push(error.at(cluster.node.place(&["criteria", name])).hint(hint));
            }
        }
    }
    let given = project.clusters.values().map(|cluster| &cluster.criteria);
    let mut known = project.declared_and(given.chain(project.overlays.values().map(|overlay| &overlay.assumes)));
    known.insert("recipe", project.recipes.keys().map(String::as_str).collect());
    for overlay in project.overlays.values().filter(|overlay| !overlay.is_built_in()) {
        for (name, value) in &overlay.assumes {
            if let Some(error) = unknown(&project.vocabulary(), name, value) {
                report.push(error.at(overlay.node.place(&["assumes", name])));
            }
        }
        for (name, value) in &overlay.criteria {
            if let Some(declared) = project.criteria.get(name).filter(|declared| !declared.values.contains(value)) {
                let all = join(declared.values.iter().chain([value]));
                let hint = format!("if it is meant, declare it:  {{kind: Criterion, name: {name}, values: [{all}]}}");
                let error = Diagnostic::unknown(name, value, &declared.values);
                report.push(error.at(overlay.node.place(&["match", name])).hint(hint));
            } else if let Some(mut problem) = unknown(&known, name, value) {
                // A new value may be waiting for its first cluster.
                if known.contains_key(name.as_str()) {
                    problem.severity = Severity::Warning;
                }
                let hint = "no cluster has it; a `kind: Criterion` declares it ahead of its use";
                report.push(problem.at(overlay.node.place(&["match", name])).hint(hint));
            }
        }
    }
}

fn unknown(known: &Vocabulary, name: &str, value: &str) -> Option<Diagnostic> {
    match known.get(name) {
        None => Some(Diagnostic::unknown("criterion", name, known.keys())),
        Some(values) if !values.contains(value) => Some(Diagnostic::unknown(name, value, values)),
        Some(_) => None,
    }
}

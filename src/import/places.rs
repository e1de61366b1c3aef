//! The places in an import that need a person.

use serde_json::Value;

use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::json::{entries, is_truthy};
use crate::base::words::join;

/// Returns a diagnostic for something that a person has to decide or to do.
pub fn place(message: impl Into<String>, hint: impl Into<String>) -> Diagnostic {
    Diagnostic::warning(message).hint(hint)
}

/// Lists the fields of an old tool's object that are set, and that are not among the `known` ones.
pub fn report_other_fields(owner: &str, fields: &Value, known: &str, report: &mut Report) {
    let is_other = |(key, value): &(&String, &Value)| is_truthy(value) && !known.split(' ').any(|each| each == *key);
    let others = join(entries(fields).filter(is_other).map(|(key, _)| format!("`{key}`")));
    if !others.is_empty() {
        report.push(place(
            format!("{owner} sets {others}, which was not imported"),
            "decide whether the component needs it",
        ));
    }
}

/// Says in each error that its subject was not imported.
pub fn not_imported<T>(subject: impl std::fmt::Display, result: Result<T>) -> Result<T> {
    let reword =
        |error: Diagnostic| Diagnostic { message: format!("{subject} was not imported: {}", error.message), ..error };
    result.map_err(|errors| errors.map(reword))
}

/// Runs `work`, and labels what it reports with a cluster's name.
pub fn for_cluster<T>(name: &str, report: &mut Report, work: impl FnOnce(&mut Report) -> T) -> T {
    let mut own = Report::default();
    let result = work(&mut own);
    report.merge(own.map(|each| Diagnostic { clusters: [name.to_owned()].into(), ..each }));
    result
}

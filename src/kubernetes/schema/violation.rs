//! What is wrong with a field.

use crate::base::diagnostic::Diagnostic;

/// One reason for which the API server would reject an object.
#[derive(Debug)]
pub struct Violation {
    pub path: Vec<String>,
    /// Reads on from the field's name, as in "must be text".
    pub problem: String,
    pub hint: Option<String>,
}

impl Violation {
    pub(super) fn unknown_field<'a>(mut path: Vec<String>, key: &str, known: impl Iterator<Item = &'a str>) -> Self {
        path.push(key.to_owned());
        let hint = Diagnostic::unknown("field", key, known).hints.pop();
        Self { path, problem: "is not a field of its CRD".into(), hint }
    }
}

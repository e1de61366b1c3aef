//! Validation errors, with the path of the invalid field.

use crate::base::diagnostic::Diagnostic;

/// One reason why the API server would reject an object.
#[derive(Debug)]
pub struct Violation {
    pub path: Vec<String>,
    /// Continues a sentence that starts with the field's path, as in "must be a string".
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

/// Collects the violations that a walk through an object finds.
#[derive(Default)]
pub struct Violations {
    /// The path of the value that is being checked.
    pub path: Vec<String>,
    pub all: Vec<Violation>,
}

impl Violations {
    /// Records a violation of the current value.
    pub fn fail(&mut self, problem: String, hint: Option<String>) {
        self.all.push(Violation { path: self.path.clone(), problem, hint });
    }

    /// Records a violation at `path`, relative to the current value, unless `is_valid`.
    pub fn require(&mut self, is_valid: bool, path: &[&str], problem: &str) {
        if !is_valid {
            let path = self.path.iter().cloned().chain(path.iter().map(|key| key.to_string())).collect();
            self.all.push(Violation { path, problem: problem.into(), hint: None });
        }
    }

    /// Runs `check` with a field or list item of the current value as the current value.
    pub fn below(&mut self, key: impl ToString, check: impl FnOnce(&mut Self)) {
        self.path.push(key.to_string());
        check(self);
        self.path.pop();
    }
}

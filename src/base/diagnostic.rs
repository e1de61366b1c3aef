//! Errors and warnings as data: a message, the places it concerns, and the repair.

use std::collections::BTreeSet;
use std::error::Error;
use std::sync::Arc;

use super::source::Span;
use super::words::{join, nearest};

pub type Result<T> = std::result::Result<T, Report>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Severity {
    Warning,
    /// A cluster, remote or chart repository was out of reach, so the answer is unknown.
    Unverified,
    Error,
}

#[derive(Clone, Debug)]
pub struct Diagnostic {
    pub severity: Severity,
    pub message: String,
    pub spans: Vec<Span>,
    pub hints: Vec<String>,
    /// The clusters that were being compiled. Empty if the project has only one.
    pub clusters: Arc<[String]>,
    /// Whether the lines at its places may be shown.
    pub quotes_its_places: bool,
    /// The failure behind it, for a caller that must tell one kind from another.
    pub cause: Option<Arc<dyn Error + Send + Sync>>,
}

impl Diagnostic {
    fn new(severity: Severity, message: impl Into<String>) -> Self {
        Self {
            severity,
            message: message.into(),
            spans: Vec::new(),
            hints: Vec::new(),
            clusters: Arc::default(),
            quotes_its_places: true,
            cause: None,
        }
    }

    pub fn error(message: impl Into<String>) -> Self {
        Self::new(Severity::Error, message)
    }

    pub fn warning(message: impl Into<String>) -> Self {
        Self::new(Severity::Warning, message)
    }

    pub fn unverified(message: impl Into<String>) -> Self {
        Self::new(Severity::Unverified, message)
    }

    /// An error whose message is the failure's own.
    pub fn from_error(cause: impl Error + Send + Sync + 'static) -> Self {
        Self { message: cause.to_string(), cause: Some(Arc::new(cause)), ..Self::error("") }
    }

    /// An error for a name that does not exist, with the nearest one that does.
    pub fn unknown<S: AsRef<str>>(what: &str, name: &str, known: impl IntoIterator<Item = S>) -> Self {
        let known: BTreeSet<String> = known.into_iter().map(|name| name.as_ref().to_owned()).collect();
        let error = Self::error(format!("unknown {what} `{name}`"));
        if let Some(near) = nearest(name, known.iter().map(String::as_str)) {
            return error.hint(format!("did you mean `{near}`?"));
        }
        match known.len() {
            0 => error.hint(format!("there is no {what} to choose from here")),
            1..=30 => error.hint(format!("expected one of: {}", join(&known))),
            more => error.hint(format!("expected one of: {} and {} more", join(known.iter().take(30)), more - 30)),
        }
    }

    #[must_use]
    pub fn at(mut self, span: &Span) -> Self {
        self.spans.push(span.clone());
        self
    }

    #[must_use]
    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hints.push(hint.into());
        self
    }

    /// For one that is about a credential: its places are only named.
    #[must_use]
    pub fn unquoted(self) -> Self {
        Self { quotes_its_places: false, ..self }
    }

    /// Adds a failure, and its text after the message.
    #[must_use]
    pub fn caused_by(mut self, cause: impl Error + Send + Sync + 'static) -> Self {
        self.message += &format!(": {cause}");
        self.cause = Some(Arc::new(cause));
        self
    }
}

/// Everything that one run has to say. As an error it holds at least one that is no warning.
#[derive(Clone, Default)]
pub struct Report(Vec<Diagnostic>);

impl Report {
    pub fn push(&mut self, diagnostic: Diagnostic) {
        self.0.push(diagnostic);
    }

    pub fn merge(&mut self, other: Report) {
        self.0.extend(other.0);
    }

    /// Keeps the value of a step, or its errors, so that the run can go on to find more.
    pub fn keep<T>(&mut self, result: Result<T>) -> Option<T> {
        result.map_err(|errors| self.merge(errors)).ok()
    }

    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.0
    }

    /// Changes each diagnostic, as when a place in generated text is traced to its source.
    #[must_use]
    pub fn map(self, change: impl Fn(Diagnostic) -> Diagnostic) -> Self {
        Self(self.0.into_iter().map(change).collect())
    }

    pub fn severity(&self) -> Option<Severity> {
        self.0.iter().map(|diagnostic| diagnostic.severity).max()
    }

    pub fn has_errors(&self) -> bool {
        self.severity() > Some(Severity::Warning)
    }

    /// Ends a phase: fails with all that was collected if any of it is an error.
    pub fn checkpoint(&mut self) -> Result<()> {
        if self.has_errors() { Err(std::mem::take(self)) } else { Ok(()) }
    }

    /// Points the diagnostics that have no place yet at `span`.
    #[must_use]
    pub fn or_at(self, span: &Span) -> Self {
        self.map(|diagnostic| if diagnostic.spans.is_empty() { diagnostic.at(span) } else { diagnostic })
    }
}

impl From<Diagnostic> for Report {
    fn from(diagnostic: Diagnostic) -> Self {
        Self(vec![diagnostic])
    }
}

impl<T> From<Diagnostic> for Result<T> {
    fn from(diagnostic: Diagnostic) -> Self {
        Err(diagnostic.into())
    }
}

/// Turns a failure of the outside world into a diagnostic that says what was being done.
pub trait Context<T> {
    fn context(self, doing: impl FnOnce() -> String) -> Result<T>;
}

impl<T, E: Error + Send + Sync + 'static> Context<T> for std::result::Result<T, E> {
    fn context(self, doing: impl FnOnce() -> String) -> Result<T> {
        self.map_err(|cause| Diagnostic::error(doing()).caused_by(cause).into())
    }
}

impl<T> Context<T> for Option<T> {
    fn context(self, problem: impl FnOnce() -> String) -> Result<T> {
        self.ok_or_else(|| Diagnostic::error(problem()).into())
    }
}

//! Errors and warnings as data: a message, source locations and hints.

use std::collections::BTreeSet;
use std::error::Error;
use std::sync::Arc;

use super::source::Span;
use super::words::{join, nearest};

pub type Result<T> = std::result::Result<T, Report>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Severity {
    Warning,
    /// A cluster, Git remote or chart repository was unreachable, so the result is unknown.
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
    /// Whether the source lines at `spans` may be printed.
    pub shows_source: bool,
    /// The name under which `accept` silences this warning.
    pub name: Option<String>,
    /// The underlying error, for callers that downcast it.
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
            shows_source: true,
            name: None,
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

    /// Creates an error with the message of `cause`.
    pub fn from_error(cause: impl Error + Send + Sync + 'static) -> Self {
        Self { message: cause.to_string(), cause: Some(Arc::new(cause)), ..Self::error("") }
    }

    /// Creates an error for an unknown name. The hint suggests the closest known name, or lists the known names.
    pub fn unknown<S: AsRef<str>>(what: &str, name: &str, known: impl IntoIterator<Item = S>) -> Self {
        let known: BTreeSet<String> = known.into_iter().map(|name| name.as_ref().to_owned()).collect();
        let error = Self::error(format!("unknown {what} `{name}`"));
        if let Some(near) = nearest(name, known.iter().map(String::as_str)) {
            return error.hint(format!("did you mean `{near}`?"));
        }
        match known.len() {
            0 => error.hint(format!("no {what} is defined yet")),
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

    /// Lets `accept` silence a warning about something that may be intended.
    #[must_use]
    pub fn acceptable(self, name: &str) -> Self {
        let name = name.replace(|each: char| !each.is_ascii_alphanumeric() && !"./".contains(each), "-");
        let hint = format!("if this is intended, add to the Cluster, an overlay or aicr.yaml:  accept: [{name}]");
        Self { name: Some(name), ..self.hint(hint) }
    }

    /// Prints only the file and line of each span, because the source line may contain a credential.
    #[must_use]
    pub fn unquoted(self) -> Self {
        Self { shows_source: false, ..self }
    }

    /// Records the underlying error and appends it to the message.
    #[must_use]
    pub fn caused_by(mut self, cause: impl Error + Send + Sync + 'static) -> Self {
        self.message += &format!(": {cause}");
        self.cause = Some(Arc::new(cause));
        self
    }
}

/// The diagnostics of one run. As an `Err`, a report contains at least one that is not a warning.
#[derive(Clone, Default)]
pub struct Report(Vec<Diagnostic>);

impl Report {
    pub fn push(&mut self, diagnostic: Diagnostic) {
        self.0.push(diagnostic);
    }

    pub fn merge(&mut self, other: Report) {
        self.0.extend(other.0);
    }

    /// Returns the value of `result`, or records its errors so that the run can continue and find more.
    pub fn keep<T>(&mut self, result: Result<T>) -> Option<T> {
        result.map_err(|errors| self.merge(errors)).ok()
    }

    /// Runs `work`, and returns its value only if it reports no error. Its diagnostics are recorded either way.
    pub fn attempt<T>(&mut self, work: impl FnOnce(&mut Report) -> T) -> Option<T> {
        let mut own = Self::default();
        let value = work(&mut own);
        let has_errors = own.has_errors();
        self.merge(own);
        if has_errors { None } else { Some(value) }
    }

    pub fn retain(&mut self, is_kept: impl FnMut(&Diagnostic) -> bool) {
        self.0.retain(is_kept);
    }

    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.0
    }

    /// Transforms each diagnostic, for example to map a span in generated text back to its template.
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

    /// Ends a phase. If any diagnostic is an error, fails with everything collected so far.
    pub fn checkpoint(&mut self) -> Result<()> {
        if self.has_errors() { Err(std::mem::take(self)) } else { Ok(()) }
    }

    /// Adds `span` to the diagnostics that have no span yet.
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

/// Converts an external error, or `None`, into a diagnostic that says which operation failed.
pub trait Context<T> {
    fn context(self, message: impl FnOnce() -> String) -> Result<T>;
}

impl<T, E: Error + Send + Sync + 'static> Context<T> for std::result::Result<T, E> {
    fn context(self, message: impl FnOnce() -> String) -> Result<T> {
        self.map_err(|cause| Diagnostic::error(message()).caused_by(cause).into())
    }
}

impl<T> Context<T> for Option<T> {
    fn context(self, message: impl FnOnce() -> String) -> Result<T> {
        self.ok_or_else(|| Diagnostic::error(message()).into())
    }
}

//! All that is written to the terminal. Colour follows `NO_COLOR` and is dropped in a pipe.

use std::io::{self, ErrorKind, IsTerminal, Write};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Duration;

use aicr::base::diagnostic::{Diagnostic, Report, Result};
use aicr::host::helm::Progress;
use annotate_snippets::Renderer;
use indicatif::ProgressBar;

static WRITE_FAILURE: OnceLock<io::Error> = OnceLock::new();

/// Prints a result. A reader that has gone away does not stop the work or change its status.
pub fn print(text: &str) {
    let mut out = anstream::stdout().lock();
    if let Err(error) = out.write_all(text.as_bytes()).and_then(|()| out.flush())
        && error.kind() != ErrorKind::BrokenPipe
    {
        let _ = WRITE_FAILURE.set(error);
    }
}

pub fn line(text: impl AsRef<str>) {
    print(&format!("{}\n", text.as_ref()));
}

/// Fails if some output was lost, as on a full disk.
pub fn finish() -> Result<()> {
    match WRITE_FAILURE.get() {
        Some(failure) => Diagnostic::error("cannot write the output").caused_by(failure).into(),
        None => Ok(()),
    }
}

/// Advice for a person, which a pipe is spared.
pub fn advise(text: &str) {
    if io::stdout().is_terminal() {
        line(text);
    }
}

pub fn diagnostics(report: &Report) {
    let _ = anstream::stderr().write_all(report.render(&Renderer::styled()).as_bytes());
}

/// Shows what Helm is doing, on a terminal only, and leaves no trace.
#[derive(Default)]
pub struct Spinner(Mutex<(Vec<String>, Option<ProgressBar>)>);

impl Spinner {
    pub fn show(&self, progress: Progress) {
        let (running, bar) = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        match progress {
            Progress::Started(label) => running.push(label.to_owned()),
            Progress::Finished(label) => {
                drop(running.iter().position(|each| each == label).map(|index| running.remove(index)))
            }
        }
        if running.is_empty() {
            bar.take().inspect(ProgressBar::finish_and_clear);
        } else if io::stderr().is_terminal() {
            let bar = bar.get_or_insert_with(ProgressBar::new_spinner);
            bar.enable_steady_tick(Duration::from_millis(100));
            bar.set_message(running.join(", "));
        }
    }
}

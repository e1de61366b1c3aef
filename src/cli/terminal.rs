//! All terminal output. Colour follows `NO_COLOR` and is dropped in a pipe.

use std::io::{self, ErrorKind, IsTerminal, Write};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Duration;

use aicr::{Diagnostic, Progress, Report, Result};
use indicatif::ProgressBar;

static WRITE_FAILURE: OnceLock<io::Error> = OnceLock::new();

/// Prints to stdout. A closed pipe neither stops the command nor changes its exit status.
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

/// Formats rows as aligned columns. All rows must have the same number of cells.
pub fn columns(rows: &[Vec<String>], indent: &str) -> String {
    let width_of = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<_> = (0..rows.first().map_or(0, Vec::len)).map(width_of).collect();
    let mut out = String::new();
    for row in rows {
        let padded: String = row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        out += &format!("{indent}{}\n", padded.trim_end());
    }
    out
}

/// Fails if some output was lost, as on a full disk.
pub fn finish() -> Result<()> {
    match WRITE_FAILURE.get() {
        Some(failure) => Diagnostic::error("cannot write the output").caused_by(failure).into(),
        None => Ok(()),
    }
}

/// Prints a suggested next step, but only if stdout is a terminal.
pub fn advise(text: &str) {
    if io::stdout().is_terminal() {
        line(text);
    }
}

/// Prints a line to stderr.
pub fn progress(text: &str) {
    let _ = writeln!(anstream::stderr(), "{text}");
}

pub fn diagnostics(report: &Report) {
    let _ = anstream::stderr().write_all(report.to_styled_text().as_bytes());
}

/// Shows the current step if stderr is a terminal, and erases it afterwards.
#[derive(Default)]
pub struct Spinner(Mutex<SpinnerState>);

#[derive(Default)]
struct SpinnerState {
    running: Vec<String>,
    /// A prefix such as `12/40 clusters: `, shown while clusters are compiled.
    count: String,
    bar: Option<ProgressBar>,
}

impl Spinner {
    pub fn show(&self, progress: Progress) {
        let SpinnerState { running, count, bar } = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        match progress {
            Progress::Started(label) => running.push(label.to_owned()),
            Progress::Finished(label) => {
                if let Some(index) = running.iter().position(|each| each == label) {
                    running.remove(index);
                }
            }
            Progress::HandedToGit(label) if io::stderr().is_terminal() => self::progress(label),
            Progress::HandedToGit(_) => {}
            Progress::Clusters { done, total } if done == total => count.clear(),
            Progress::Clusters { done, total } => *count = format!("{done}/{total} clusters: "),
        }
        if running.is_empty() {
            if let Some(bar) = bar.take() {
                bar.finish_and_clear();
            }
        } else if io::stderr().is_terminal() {
            let latest = running.last().map_or("", String::as_str);
            bar.get_or_insert_with(new_spinner).set_message(format!("{count}{latest}"));
        }
    }
}

fn new_spinner() -> ProgressBar {
    let bar = ProgressBar::new_spinner();
    bar.enable_steady_tick(Duration::from_millis(100));
    bar
}

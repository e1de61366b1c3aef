//! Runs the installed `git`, so that the user's configuration, filters, hooks and helpers apply.

use std::ffi::OsStr;
use std::io::{Seek, Write};
use std::path::Path;
use std::process::{Command, Output};

use super::error::GitError;
use crate::base::diagnostic::{Context, Result};

/// Set for child processes. Without it, a Git hook that runs aicr would deadlock on the project lock.
pub const HOLDS_LOCK: &str = "AICR_HOLDS_LOCK";

pub struct GitCommand {
    command: Command,
    name: String,
    input: Vec<u8>,
}

pub fn is_installed() -> bool {
    which::which("git").is_ok()
}

impl GitCommand {
    pub fn new(folder: &Path, arguments: &[&str]) -> Self {
        let mut command = Command::new("git");
        command.current_dir(folder).args(arguments).env(HOLDS_LOCK, "1");
        // Git sets these for hooks, and aicr may be running in a hook.
        for name in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR"] {
            command.env_remove(name);
        }
        let name = arguments.iter().find(|each| !each.starts_with('-') && !each.contains('='));
        Self { command, name: name.copied().unwrap_or_default().to_owned(), input: Vec::new() }
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn input(mut self, input: impl Into<Vec<u8>>) -> Self {
        self.input = input.into();
        self
    }

    /// Runs the command. A non-zero exit status is not an error.
    pub fn output(mut self) -> Result<Output> {
        // Stdin is a file, because a pipe could deadlock while Git waits for its output to be read.
        let output = tempfile::tempfile().and_then(|mut input| {
            input.write_all(&self.input)?;
            input.rewind()?;
            self.command.stdin(input).output()
        });
        output.context(|| "cannot run git".into())
    }

    /// Runs the command and returns its stdout. Fails on a non-zero exit status.
    pub fn bytes(self) -> Result<Vec<u8>> {
        let command = self.name.clone();
        self.bytes_or(|stderr| GitError::Failed { command, stderr })
    }

    /// Like [`Self::bytes`], but `failure` builds the error from Git's message.
    pub fn bytes_or(self, failure: impl FnOnce(String) -> GitError) -> Result<Vec<u8>> {
        let output = self.output()?;
        if !output.status.success() {
            return Err(failure(error_message(&output)).into());
        }
        Ok(output.stdout)
    }

    pub fn text(self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes()?).trim_end().to_owned())
    }

    /// Returns the NUL-separated records of a command that was given `-z`.
    pub fn records(self) -> Result<Vec<String>> {
        Ok(String::from_utf8_lossy(&self.bytes()?).split_terminator('\0').map(str::to_owned).collect())
    }
}

pub fn error_message(output: &Output) -> String {
    let text = [&output.stderr, &output.stdout].map(|bytes| String::from_utf8_lossy(bytes)).concat();
    let lines = text.lines().map(str::trim_end).filter(|line| !line.is_empty() && !line.starts_with("hint:"));
    lines.collect::<Vec<_>>().join("\n")
}

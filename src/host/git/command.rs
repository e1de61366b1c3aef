//! Runs the installed `git`, so that the user's configuration, filters, hooks and helpers apply.

use std::ffi::OsStr;
use std::io::{Seek, Write};
use std::path::Path;
use std::process::{Command, Output};

use super::error::GitError;
use crate::base::diagnostic::{Context, Result};
use crate::host::output::HOLDS_LOCK;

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
        // Git sets these for a hook, which may be what runs us.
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

    /// Whatever its exit status.
    pub fn output(mut self) -> Result<Output> {
        // From a file, since a pipe could fill up while Git waits for its own output to be read.
        let output = tempfile::tempfile().and_then(|mut input| {
            input.write_all(&self.input)?;
            input.rewind()?;
            self.command.stdin(input).output()
        });
        output.context(|| "cannot run git".into())
    }

    /// What it printed. It must succeed.
    pub fn bytes(self) -> Result<Vec<u8>> {
        let command = self.name.clone();
        self.bytes_or(|complaint| GitError::Failed { command, complaint })
    }

    /// The same, with the error that `failure` makes of Git's complaint.
    pub fn bytes_or(self, failure: impl FnOnce(String) -> GitError) -> Result<Vec<u8>> {
        let output = self.output()?;
        if !output.status.success() {
            return Err(failure(complaint(&output)).into());
        }
        Ok(output.stdout)
    }

    pub fn text(self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes()?).trim_end().to_owned())
    }

    /// The records that `-z` separates.
    pub fn records(self) -> Result<Vec<String>> {
        Ok(String::from_utf8_lossy(&self.bytes()?).split_terminator('\0').map(str::to_owned).collect())
    }
}

pub fn complaint(output: &Output) -> String {
    let text = [&output.stderr, &output.stdout].map(|bytes| String::from_utf8_lossy(bytes)).concat();
    let lines = text.lines().map(str::trim_end).filter(|line| !line.is_empty() && !line.starts_with("hint:"));
    lines.collect::<Vec<_>>().join("\n")
}

//! Records the project files that one cluster reads, so that a later run can tell whether any has changed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, PoisonError};

use serde::Serialize;

use super::ProjectFiles;
use super::kustomize::{Base, Built};
use crate::base::diagnostic::Result;
use crate::base::digest::Digest;
use crate::base::paths::normal_path;
use crate::base::source::SourceFile;
use crate::compile::helm::chart::Chart;
use crate::language::GitSource;
use crate::store::Lock;

pub struct RecordingFiles<'a> {
    files: &'a dyn ProjectFiles,
    locked: &'a Lock,
    reads: Mutex<BTreeSet<Digest>>,
    commits: Mutex<BTreeMap<String, String>>,
    paths: Mutex<BTreeSet<String>>,
}

impl<'a> RecordingFiles<'a> {
    /// Other Git repositories are read at the commits in `locked`.
    pub fn new(files: &'a dyn ProjectFiles, locked: &'a Lock) -> Self {
        Self { files, locked, reads: Mutex::default(), commits: Mutex::default(), paths: Mutex::default() }
    }

    /// Returns the commit of each repository that was read, by its key in the lock.
    pub fn commits(&self) -> BTreeMap<String, String> {
        self.commits.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Returns the files that were read.
    pub fn paths(&self) -> BTreeSet<String> {
        self.paths.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Returns a hash of every read so far, with its result.
    pub fn digest(self) -> Digest {
        Digest::of_unsorted(&self.reads.into_inner().unwrap_or_else(PoisonError::into_inner))
    }

    fn record(&self, operation: &str, path: &str, result: impl Serialize) {
        let digest = Digest::of_unsorted(&(operation, path, result));
        self.reads.lock().unwrap_or_else(PoisonError::into_inner).insert(digest);
    }
}

impl ProjectFiles for RecordingFiles<'_> {
    fn read_file(&self, path: &str) -> Result<Arc<SourceFile>> {
        let file = self.files.read_file(path);
        self.paths.lock().unwrap_or_else(PoisonError::into_inner).insert(normal_path(path));
        self.record("file", path, file.as_ref().ok().map(|file| file.digest()));
        file
    }

    fn list_files(&self, folder: &str, skips: &dyn Fn(&str) -> bool) -> Vec<Result<String>> {
        let paths = self.files.list_files(folder, skips);
        self.record("folder", folder, Vec::from_iter(paths.iter().map(|path| path.as_ref().ok())));
        paths
    }

    fn local_chart(&self, path: &str) -> Result<Option<Chart>> {
        let chart = self.files.local_chart(path);
        self.record("chart", path, chart.as_ref().ok());
        chart
    }

    fn check_out(&self, source: &GitSource, _: Option<&str>) -> Result<String> {
        let key = source.lock_key();
        let commit = self.files.check_out(source, self.locked.git.get(&key).map(String::as_str))?;
        self.record("repository", &key, &commit);
        self.commits.lock().unwrap_or_else(PoisonError::into_inner).insert(key, commit.clone());
        Ok(commit)
    }

    fn kustomize(&self, base: &Base) -> Result<Arc<Built>> {
        let built = self.files.kustomize(base);
        let files = built.iter().flat_map(|built| built.encrypted_inputs.iter().chain([&built.output]));
        self.record("base", &base.to_string(), Vec::from_iter(files.map(|file| file.digest())));
        built
    }
}

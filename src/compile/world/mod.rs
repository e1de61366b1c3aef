//! The compiler's only access to files, Helm and the cache. Each phase takes the narrowest trait that it needs.

pub mod group_output;
pub mod kustomize;
pub mod recording;

use std::sync::Arc;

use super::helm::Helm;
use super::helm::chart::Chart;
use crate::base::diagnostic::Result;
use crate::base::digest::Digest;
use crate::base::progress::Progress;
use crate::base::source::SourceFile;
use crate::language::GitSource;
use crate::store::snapshot::StoredFiles;
use group_output::GroupOutput;
use kustomize::{Base, Built};

/// The files that resolving a cluster may read. Paths are relative to the project root, and results never change.
pub trait ProjectFiles: Sync {
    fn read_file(&self, path: &str) -> Result<Arc<SourceFile>>;

    /// Lists the file at a path, or the files under it, sorted. Skips hidden files, and folders that `skips` matches.
    fn list_files(&self, folder: &str, skips: &dyn Fn(&str) -> bool) -> Vec<Result<String>>;

    /// Returns the chart in the folder or archive at `path`, or `None` if nothing is there.
    fn local_chart(&self, path: &str) -> Result<Option<Chart>>;

    /// Makes a repository's files readable at [`GitSource::path_of`], and returns their commit.
    /// Fails unless that is the `pinned` commit.
    fn check_out(&self, source: &GitSource, pinned: Option<&str>) -> Result<String>;
    fn kustomize(&self, base: &Base) -> Result<Arc<Built>>;
}

/// The cache of earlier runs. The default methods cache nothing.
pub trait EarlierResults: Sync {
    /// Returns the output that this build of `aicr` compiled from the inputs with this hash.
    fn compiled_before(&self, _inputs: &Digest) -> Option<GroupOutput> {
        None
    }

    /// Records that each of these inputs compiles to `output`. Files of `output` may be replaced by equal, shared ones.
    fn record_compiled(&self, _inputs: &[Digest], _output: &mut GroupOutput) {}

    /// Runs a slow check, which returns whether it passed. The check is skipped if these inputs have passed before.
    fn run_check(&self, _inputs: &Digest, check: &mut dyn FnMut() -> bool) {
        check();
    }
}

/// Everything that a compile needs. `host` has the real implementation, and tests have one in memory.
pub trait World: ProjectFiles + Helm + StoredFiles + EarlierResults {
    fn show(&self, _progress: Progress) {}
}

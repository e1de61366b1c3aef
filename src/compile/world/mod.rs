//! The compiler's only way to the outside.

pub mod altered;
pub mod capabilities;
pub mod chart;
pub mod key_order;
pub mod kustomize;
pub mod noted;
pub mod occasions;
pub mod outline;
pub mod purity;
pub mod render;
pub mod snapshot;
mod template_text;

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::base::diagnostic::Result;
use crate::base::digest::Digest;
use crate::base::progress::Progress;
use crate::base::source::SourceFile;
use crate::inventory::Files;
use chart::{Chart, ChartFiles};
use kustomize::{Base, Built};
use outline::ChartOutline;
use render::{RenderBrief, RenderRequest, Rendered};
use snapshot::Snapshot;

/// All that resolving a cluster may read. Paths start at the project's root, and asking twice gives the same answer.
pub trait ProjectFiles: Sync {
    fn read_file(&self, path: &str) -> Result<Arc<SourceFile>>;

    /// The file at a path, or those under it in path order. Hidden ones are left out, as are the folders that `skips` picks.
    fn list_files(&self, folder: &str, skips: &dyn Fn(&str) -> bool) -> Vec<Result<String>>;

    /// The chart in the folder or archive at a path, or `None` if nothing is there.
    fn local_chart(&self, path: &str) -> Result<Option<Chart>>;

    fn kustomize(&self, base: &Base) -> Result<Arc<Built>>;
}

/// Those files, Helm, earlier output and the cache. `host` implements it for real, and tests do from memory.
///
/// Asking twice must give the same answer, except that a chart may print something else for a request
/// with `is_repeat` set, and that the cache may forget.
pub trait World: ProjectFiles {
    /// Finds or fetches a chart, and gives the hash of its content. An archive with the `pinned` hash needs no fetching.
    fn open_chart(&self, chart: &Chart, pinned: Option<&Digest>) -> Result<Digest>;

    fn chart_files(&self, chart: &Chart) -> Result<ChartFiles>;

    fn chart_outline(&self, chart: &Chart) -> Result<Arc<ChartOutline>> {
        Ok(Arc::new(ChartOutline::of(&self.chart_files(chart)?)))
    }

    /// Helm's exact version. Fails if Helm is not installed.
    fn helm_version(&self) -> Result<String>;

    fn render(&self, request: &RenderRequest) -> Result<Arc<Rendered>>;

    /// As [`Self::render`], for a caller that needs no objects yet.
    fn render_in_brief(&self, request: &RenderRequest) -> Result<Arc<RenderBrief>>;

    /// As [`Self::render`], for a result that nobody will ask for again.
    fn render_once(&self, request: &RenderRequest) -> Result<Arc<Rendered>> {
        self.render(request)
    }

    /// A stored file's text, with Unix line ends whatever `core.autocrlf` has done to it.
    fn stored_file(&self, snapshot: &Snapshot, path: &str) -> Result<Option<String>>;

    /// The names in a stored folder, sorted.
    fn stored_names(&self, snapshot: &Snapshot, folder: &str) -> Result<Vec<String>>;

    /// Every file under a stored folder, by its path in that folder, with its text.
    fn stored_files(&self, snapshot: &Snapshot, folder: &str) -> Result<BTreeMap<String, String>>;

    /// A quick way to find that a stored folder has these files and no others. If it says no, it may still have.
    fn surely_has(&self, _snapshot: &Snapshot, _folder: &str, _files: &Files) -> bool {
        false
    }

    /// What this build of the compiler has remembered under a key, in any run.
    fn recall(&self, _key: &Digest) -> Option<Vec<u8>> {
        None
    }

    /// A key must always come with the same bytes.
    fn remember(&self, _key: &Digest, _bytes: &[u8]) {}

    /// Runs a slow check, which says whether it passed. One whose `key` has passed before may be skipped.
    fn run_check(&self, _key: &Digest, check: &mut dyn FnMut() -> bool) {
        check();
    }

    fn show(&self, _progress: Progress) {}
}

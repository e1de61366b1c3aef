//! Implements [`World`] with the real disk, Helm, Kustomize and Git.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use super::cache::{Cache, Section};
use super::files::{self, read_source};
use super::git::checkout::Checkouts;
use super::git::other_repositories::OtherRepositories;
use super::git::trees::GitTrees;
use super::helm::chart_folder::link_targets;
use super::helm::{CachedHelm, charts};
use super::kustomize::Kustomize;
use super::kustomize::inputs::Inputs;
use super::output_cache::OutputCache;
use super::vendored::VENDOR_FOLDER;
use super::work_tree;
use crate::base::diagnostic::{Context, Diagnostic, Result};
use crate::base::digest::Digest;
use crate::base::memo::Memo;
use crate::base::paths::{GIT_PREFIX, inner_path, join_path};
use crate::base::progress::{OnProgress, Progress, during};
use crate::base::source::SourceFile;
use crate::compile::helm::Helm;
use crate::compile::helm::analysis::ChartAnalysis;
use crate::compile::helm::chart::{Chart, ChartFiles, ChartLocation};
use crate::compile::helm::render::{RenderRequest, RenderSummary, Rendered};
use crate::compile::world::group_output::GroupOutput;
use crate::compile::world::kustomize::{Base, Built};
use crate::compile::world::{EarlierResults, ProjectFiles, World};
use crate::kubernetes::sops;
use crate::language::GitSource;
use crate::store::Files;
use crate::store::snapshot::{Snapshot, StoredFiles, digests_of};

/// The I/O for one compile. Reads are memoized, so create a new `Host` after the project changes.
pub struct Host<'a> {
    root: &'a Path,
    cache: &'a Cache,
    progress: OnProgress<'a>,
    vendored: PathBuf,
    pub helm: CachedHelm<'a>,
    outputs: OutputCache<'a>,
    kustomize: OnceLock<Result<Kustomize>>,
    builds: Memo<Base, Result<Arc<Built>>>,
    git_trees: OnceLock<Result<GitTrees>>,
    files: Memo<String, Result<Arc<SourceFile>>>,
    checkouts: Checkouts,
    others: Arc<OtherRepositories>,
    checked_out: Memo<String, Result<()>>,
    local_charts: Memo<String, Result<Option<Chart>>>,
    passed_checks: Memo<Digest, ()>,
    sources: Mutex<BTreeMap<String, SourcePath>>,
}

/// How the compiler used a source path.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SourcePath {
    File,
    /// A folder that was searched for documents or manifests.
    Folder,
    /// The folder of a chart or of a kustomization.
    Chart,
    Archive,
}

impl<'a> Host<'a> {
    /// With `chart_dir`, archives come from that folder and never from the network.
    pub fn new(root: &'a Path, cache: &'a Cache, chart_dir: Option<&'a Path>, progress: OnProgress<'a>) -> Self {
        let others = Arc::new(OtherRepositories::default());
        Self {
            root,
            cache,
            progress,
            vendored: chart_dir.map_or(root.join(VENDOR_FOLDER), Path::to_owned),
            helm: CachedHelm::new(root, others.clone(), cache, chart_dir, progress),
            others,
            outputs: OutputCache::new(cache),
            kustomize: OnceLock::new(),
            builds: Memo::default(),
            git_trees: OnceLock::new(),
            files: Memo::default(),
            checkouts: Checkouts::default(),
            checked_out: Memo::default(),
            local_charts: Memo::default(),
            passed_checks: Memo::default(),
            sources: Mutex::default(),
        }
    }

    fn note_source(&self, path: &str, kind: SourcePath) {
        if path.starts_with(GIT_PREFIX) {
            return;
        }
        self.sources.lock().unwrap_or_else(PoisonError::into_inner).insert(path.to_owned(), kind);
    }

    /// Returns the source paths read so far. A symlink is listed both as itself and as its destination.
    pub fn sources_read(&self) -> Vec<(PathBuf, SourcePath)> {
        let root = self.root.canonicalize().unwrap_or_default();
        let mut paths = Vec::new();
        for (path, kind) in self.sources.lock().unwrap_or_else(PoisonError::into_inner).iter() {
            paths.extend(inner_path(path).map(|inner| (root.join(inner), *kind)));
            paths.extend(root.join(path).canonicalize().map(|real| (real, *kind)));
        }
        paths
    }

    fn find_local_chart(&self, path: &str) -> Result<Option<Chart>> {
        let on_disk = self.on_disk(path);
        let is_own = !path.starts_with(GIT_PREFIX);
        if is_own {
            self.checkouts.require(&on_disk)?;
        }
        if !on_disk.exists() {
            return Ok(None);
        }
        let is_archive = on_disk.is_file();
        self.note_source(path, if is_archive { SourcePath::Archive } else { SourcePath::Chart });
        if is_own && !is_archive {
            let dependencies = charts::dependency_folders(&on_disk);
            let linked = Vec::from_iter(dependencies.iter().chain([&on_disk]).flat_map(|folder| link_targets(folder)));
            for path in dependencies.iter().chain(&linked) {
                self.note_source(&path.to_string_lossy(), SourcePath::Chart);
            }
        }
        let (name, version) = charts::identify(&on_disk)?;
        Ok(Some(Chart { name, version, location: ChartLocation::Local { path: path.to_owned(), is_archive } }))
    }

    fn build_base(&self, base: &Base) -> Result<Arc<Built>> {
        let (prefix, root, folder) = match base {
            Base::Folder(folder) => self.others.locate(folder).unwrap_or((String::new(), self.root.to_owned(), folder)),
            Base::Remote(_) => (String::new(), self.root.to_owned(), ""),
        };
        let project = root.canonicalize().context(|| format!("cannot read {}", root.display()))?;
        let mut inputs = Inputs::default();
        if matches!(base, Base::Folder(_)) {
            if prefix.is_empty() {
                self.checkouts.require(&project.join(folder))?;
            }
            inputs = Inputs::of(&project, &project.join(folder))?;
        }
        if !prefix.is_empty() && !inputs.folders.iter().all(|each| each.starts_with(&project)) {
            return Diagnostic::error(format!("{base} refers to a base outside its repository")).into();
        }
        for folder in &inputs.folders {
            self.note_source(&join_path(&prefix, &inputs.name_of(folder)), SourcePath::Chart);
        }
        let mut encrypted_inputs = Vec::new();
        for path in &inputs.named_files {
            let name = join_path(&prefix, &inputs.name_of(path));
            self.note_source(&name, SourcePath::File);
            // Ignore read errors: a generator's input may be binary.
            encrypted_inputs.extend(read_source(path, &name).ok().filter(|file| sops::may_be_encrypted(&file.text)));
        }
        let inner = if prefix.is_empty() { base } else { &Base::Folder(folder.to_owned()) };
        let printed = self.kustomize_program()?.build(self.cache, &project, inner, &inputs)?;
        Ok(Arc::new(Built { output: SourceFile::detached(format!("the build of {base}"), &printed), encrypted_inputs }))
    }

    pub fn kustomize_program(&self) -> Result<&Kustomize> {
        self.kustomize.get_or_init(|| Kustomize::find(self.cache)).as_ref().map_err(Clone::clone)
    }

    /// Returns where a path of the project, or of a repository that has been checked out, is on disk.
    pub fn on_disk(&self, path: &str) -> PathBuf {
        self.others.on_disk(self.root, path)
    }

    fn git_trees(&self) -> Result<&GitTrees> {
        self.git_trees.get_or_init(|| GitTrees::open(self.root)).as_ref().map_err(Clone::clone)
    }
}

impl ProjectFiles for Host<'_> {
    fn read_file(&self, path: &str) -> Result<Arc<SourceFile>> {
        let file = self.files.get(path.to_owned(), || read_source(&self.on_disk(path), path))?;
        self.note_source(path, SourcePath::File);
        Ok(file)
    }

    fn list_files(&self, folder: &str, skips: &dyn Fn(&str) -> bool) -> Vec<Result<String>> {
        if let Some((prefix, root, inner)) = self.others.locate(folder) {
            let paths = files::list_files(&root, inner, &|_| false);
            return paths.into_iter().map(|path| Ok(join_path(&prefix, &path?))).collect();
        }
        let require_checkout = || self.checkouts.require(&self.root.join(folder));
        if let Err(errors) = self.checked_out.get(folder.to_owned(), require_checkout) {
            return vec![Err(errors)];
        }
        self.note_source(folder, SourcePath::Folder);
        files::list_files(self.root, folder, skips)
    }

    fn local_chart(&self, path: &str) -> Result<Option<Chart>> {
        self.local_charts.get(path.to_owned(), || self.find_local_chart(path))
    }

    fn check_out(&self, source: &GitSource, pinned: Option<&str>) -> Result<String> {
        during(self.progress, &format!("fetching {}", source.lock_key()), || {
            self.others.check_out(self.cache, &self.vendored, source, pinned)
        })
    }

    fn kustomize(&self, base: &Base) -> Result<Arc<Built>> {
        self.builds.get(base.clone(), || during(self.progress, &format!("building {base}"), || self.build_base(base)))
    }
}

impl Helm for Host<'_> {
    fn open_chart(&self, chart: &Chart, pinned: Option<&Digest>) -> Result<Digest> {
        Ok(self.helm.open(chart, pinned)?.digest.clone())
    }

    fn chart_files(&self, chart: &Chart) -> Result<ChartFiles> {
        self.helm.open(chart, None)?.files()
    }

    fn chart_analysis(&self, chart: &Chart) -> Result<Arc<ChartAnalysis>> {
        self.helm.analysis(chart)
    }

    fn helm_version(&self) -> Result<String> {
        Ok(self.helm.binary()?.version.clone())
    }

    fn render(&self, request: &RenderRequest) -> Result<Arc<Rendered>> {
        self.helm.render(request)
    }

    fn render_summary(&self, request: &RenderRequest) -> Result<Arc<RenderSummary>> {
        self.helm.render_summary(request)
    }
}

impl StoredFiles for Host<'_> {
    fn stored_file(&self, snapshot: &Snapshot, path: &str) -> Result<Option<String>> {
        match snapshot {
            Snapshot::WorkTree => work_tree::read(self.root, path),
            Snapshot::Commit { id, folder } => self.git_trees()?.read(id, &join_path(folder, path)),
            Snapshot::Empty => Ok(None),
        }
    }

    fn stored_names(&self, snapshot: &Snapshot, folder: &str) -> Result<Vec<String>> {
        match snapshot {
            Snapshot::WorkTree => work_tree::names(self.root, folder),
            Snapshot::Commit { id, folder: top } => self.git_trees()?.names(id, &join_path(top, folder)),
            Snapshot::Empty => Ok(Vec::new()),
        }
    }

    fn stored_files(&self, snapshot: &Snapshot, folder: &str) -> Result<BTreeMap<String, String>> {
        match snapshot {
            Snapshot::WorkTree => work_tree::read_all(self.root, folder),
            Snapshot::Commit { id, folder: top } => self.git_trees()?.read_all(id, &join_path(top, folder)),
            Snapshot::Empty => Ok(BTreeMap::new()),
        }
    }

    fn stored_digests(&self, snapshot: &Snapshot, folder: &str) -> Result<BTreeMap<String, Digest>> {
        match snapshot {
            Snapshot::Commit { id, folder: top } => self.git_trees()?.digests(id, &join_path(top, folder)),
            _ => Ok(digests_of(self.stored_files(snapshot, folder)?)),
        }
    }

    fn folder_id(&self, snapshot: &Snapshot, folder: &str) -> Result<String> {
        match snapshot {
            Snapshot::Commit { id, folder: top } => self.git_trees()?.folder_id(id, &join_path(top, folder)),
            _ => Ok(Digest::of_unsorted(&self.stored_digests(snapshot, folder)?).full().to_owned()),
        }
    }

    fn is_known_to_match(&self, snapshot: &Snapshot, folder: &str, files: &Files) -> bool {
        *snapshot == Snapshot::WorkTree && work_tree::has_exactly(&self.root.join(folder), files)
    }
}

impl EarlierResults for Host<'_> {
    fn compiled_before(&self, inputs: &Digest) -> Option<GroupOutput> {
        self.outputs.get(inputs)
    }

    fn record_compiled(&self, inputs: &[Digest], output: &mut GroupOutput) {
        self.outputs.put(inputs, output);
    }

    fn run_check(&self, key: &Digest, check: &mut dyn FnMut() -> bool) {
        let has_passed_before = self.passed_checks.get_or_load(key, || self.cache.get(Section::Notes, key)).is_some();
        if !has_passed_before && check() {
            self.cache.put(Section::Notes, key, &());
        }
    }
}

impl World for Host<'_> {
    fn show(&self, progress: Progress) {
        (self.progress)(progress);
    }
}

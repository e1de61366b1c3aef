//! A [`World`] without a disk, Git or Helm.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::base::diagnostic::{Context, Diagnostic, Result};
use crate::base::digest::Digest;
use crate::base::json::text;
use crate::base::paths::join_path;
use crate::base::source::{Location, SourceFile};
use crate::base::yaml;
use crate::compile::helm::Helm;
use crate::compile::helm::chart::{Chart, ChartFiles, ChartLocation};
use crate::compile::helm::render::{RenderRequest, RenderSummary, Rendered};
use crate::compile::world::kustomize::{Base, Built};
use crate::compile::world::{EarlierResults, ProjectFiles, World};
use crate::host::helm::output::{HelmOutput, RenderedFileList};
use crate::language::GitSource;
use crate::store::snapshot::{Snapshot, StoredFiles};

/// In a chart's template, text that comes out differently in a repeated render.
pub const RANDOM: &str = "{{ randAlpha 5 }}";

/// In a template, makes the rest of its line vanish on an upgrade.
pub const INSTALL_ONLY: &str = "{{ .Release.IsInstall }} ";

type Texts = BTreeMap<String, String>;

/// Its charts are local folders, whose templates are printed as they are.
#[derive(Clone, Default)]
pub struct MemoryWorld {
    pub work_tree: Texts,
    /// By the id in [`Snapshot::Commit`].
    pub commits: BTreeMap<String, Texts>,
}

impl MemoryWorld {
    fn under(&self, snapshot: &Snapshot, folder: &str) -> Texts {
        let all = match snapshot {
            Snapshot::WorkTree => &self.work_tree,
            Snapshot::Commit { id, .. } => &self.commits[id],
            Snapshot::Empty => return Texts::new(),
        };
        let prefix = if folder.is_empty() { String::new() } else { format!("{folder}/") };
        all.iter().filter_map(|(path, text)| Some((path.strip_prefix(&prefix)?.to_owned(), text.clone()))).collect()
    }

    fn files_of(&self, chart: &Chart) -> Result<Texts> {
        match &chart.location {
            ChartLocation::Local { path, .. } => Ok(self.under(&Snapshot::WorkTree, path)),
            ChartLocation::Remote { .. } => Diagnostic::unverified(format!("cannot fetch {chart}")).into(),
        }
    }

    fn print(&self, request: &RenderRequest) -> Result<HelmOutput> {
        let mut text = String::new();
        for (path, template) in self.files_of(&request.chart)?.iter().filter(|(path, _)| path.contains('/')) {
            let template = template.replace(RANDOM, if request.is_repeat { "heads" } else { "tails" });
            let template = template.replace(INSTALL_ONLY, if request.mode.is_upgrade() { "#" } else { "" });
            text += &format!("---\n# Source: {}/{path}\n{template}\n", request.chart.name);
        }
        Ok(HelmOutput { text, unknown_hooks: Vec::new() })
    }
}

impl ProjectFiles for MemoryWorld {
    fn read_file(&self, path: &str) -> Result<Arc<SourceFile>> {
        let text = self.work_tree.get(path).context(|| format!("cannot read {path}"))?;
        Ok(SourceFile::new(path, text, Location::Disk))
    }

    fn list_files(&self, folder: &str, skips: &dyn Fn(&str) -> bool) -> Vec<Result<String>> {
        let is_skipped = |path: &str| path.match_indices('/').any(|(slash, _)| skips(&path[..slash]));
        let paths = self.under(&Snapshot::WorkTree, folder).into_keys().map(|path| join_path(folder, &path));
        let itself = self.work_tree.contains_key(folder).then(|| folder.to_owned());
        paths.chain(itself).filter(|path| !is_skipped(path)).map(Ok).collect()
    }

    fn local_chart(&self, path: &str) -> Result<Option<Chart>> {
        let Some(file) = self.work_tree.get(&join_path(path, "Chart.yaml")) else { return Ok(None) };
        let fields = yaml::read_value(path, file)?;
        let location = ChartLocation::Local { path: path.into(), is_archive: false };
        Ok(Some(Chart { name: text(&fields["name"]).into(), version: text(&fields["version"]).into(), location }))
    }

    fn check_out(&self, source: &GitSource, _: Option<&str>) -> Result<String> {
        Diagnostic::error(format!("fetching {} needs the real Git", source.url)).into()
    }

    fn kustomize(&self, base: &Base) -> Result<Arc<Built>> {
        Diagnostic::error(format!("building {base} needs the real Kustomize")).into()
    }
}

impl Helm for MemoryWorld {
    fn open_chart(&self, chart: &Chart, _: Option<&Digest>) -> Result<Digest> {
        Ok(Digest::of_data(&self.files_of(chart)?))
    }

    fn chart_files(&self, chart: &Chart) -> Result<ChartFiles> {
        Ok(self.files_of(chart)?.into_iter().map(|(path, text)| (path, text.into_bytes())).collect())
    }

    fn helm_version(&self) -> Result<String> {
        Ok("v4.2.0".into())
    }

    fn render(&self, request: &RenderRequest) -> Result<Arc<Rendered>> {
        let printed = self.print(request)?;
        let parsed: Result<Vec<_>> = printed
            .rendered_files()
            .iter()
            .map(|rendered_file| rendered_file.parse(&request.chart).map(Arc::new))
            .collect();
        Ok(Arc::new(RenderedFileList { rendered_files: Vec::new(), warnings: Vec::new() }.joined(&parsed?)))
    }

    fn render_summary(&self, request: &RenderRequest) -> Result<Arc<RenderSummary>> {
        Ok(Arc::new(RenderSummary::new(Digest::of([self.print(request)?.text]), &*self.render(request)?)))
    }
}

impl StoredFiles for MemoryWorld {
    fn stored_file(&self, snapshot: &Snapshot, path: &str) -> Result<Option<String>> {
        Ok(self.under(snapshot, "").remove(path))
    }

    fn stored_names(&self, snapshot: &Snapshot, folder: &str) -> Result<Vec<String>> {
        let paths = self.under(snapshot, folder);
        let names: BTreeSet<_> = paths.keys().filter_map(|path| path.split('/').next()).map(str::to_owned).collect();
        Ok(names.into_iter().collect())
    }

    fn stored_files(&self, snapshot: &Snapshot, folder: &str) -> Result<Texts> {
        Ok(self.under(snapshot, folder))
    }
}

impl EarlierResults for MemoryWorld {}

impl World for MemoryWorld {}

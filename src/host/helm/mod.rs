//! Fetches and renders charts with the installed Helm, and caches the results.

mod batches;
pub mod binary;
pub mod chart_folder;
pub mod charts;
mod error;
pub mod output;

use std::path::Path;
use std::sync::{Arc, OnceLock};

use super::cache::{Cache, Section};
use super::git::other_repositories::OtherRepositories;
use super::program::MAX_OUTPUT_BYTES;
use super::vendored::{VENDOR_FOLDER, archive_name};
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::digest::Digest;
use crate::base::memo::Memo;
use crate::base::progress::{OnProgress, during};
use crate::compile::helm::analysis::ChartAnalysis;
use crate::compile::helm::chart::{Chart, ChartLocation};
use crate::compile::helm::numbers::render_with_typed_numbers;
use crate::compile::helm::render::{RenderRequest, RenderSummary, Rendered};
use crate::store::LOCK_FILE;
use batches::Batches;
use binary::Binary;
use charts::OpenChart;
use error::HelmError;
use output::{CachedRenderedFile, HelmOutput, RenderedFileList};

pub struct CachedHelm<'a> {
    root: &'a Path,
    others: Arc<OtherRepositories>,
    cache: &'a Cache,
    chart_dir: Option<&'a Path>,
    progress: OnProgress<'a>,
    binary: OnceLock<Result<Binary>>,
    charts: Memo<Chart, Result<Arc<OpenChart>>>,
    analyses: Memo<Digest, Result<Arc<ChartAnalysis>>>,
    /// Render summaries, by the hash of the request.
    summaries: Memo<Digest, Result<Arc<RenderSummary>>>,
    /// Renders, by the hash of Helm's output. Many requests produce the same output.
    outputs: Memo<Digest, Arc<Rendered>>,
    /// The parsed objects of each rendered file, by the file's hash.
    rendered_files: Memo<Digest, Arc<Rendered>>,
    rewritten: Memo<Digest, Result<Arc<OpenChart>>>,
    batches: Batches,
}

impl<'a> CachedHelm<'a> {
    pub fn new(
        root: &'a Path,
        others: Arc<OtherRepositories>,
        cache: &'a Cache,
        chart_dir: Option<&'a Path>,
        progress: OnProgress<'a>,
    ) -> Self {
        Self {
            root,
            others,
            cache,
            chart_dir,
            progress,
            binary: OnceLock::new(),
            charts: Memo::default(),
            analyses: Memo::default(),
            // Enough for the clusters that are compiled in parallel. The rest stays in the disk cache.
            summaries: Memo::of_last(256 * rayon::current_num_threads()),
            outputs: Memo::of_last(32 * rayon::current_num_threads()),
            rendered_files: Memo::of_last(4096),
            rewritten: Memo::of_last(32),
            batches: Batches::default(),
        }
    }

    pub fn binary(&self) -> Result<&Binary> {
        self.binary.get_or_init(|| Binary::find(self.cache)).as_ref().map_err(Clone::clone)
    }

    pub fn open(&self, chart: &Chart, pinned: Option<&Digest>) -> Result<Arc<OpenChart>> {
        self.charts.get(chart.clone(), || {
            let opened = match (&chart.location, self.chart_dir) {
                (ChartLocation::Local { path, .. }, _) => OpenChart::on_disk(&self.others.on_disk(self.root, path))?,
                (ChartLocation::Remote { .. }, Some(folder)) => {
                    OpenChart::on_disk(&charts::find_archive(folder, chart)?)?
                }
                (ChartLocation::Remote { url, .. }, None) => self.fetch(chart, url, pinned)?,
            };
            Ok(Arc::new(opened))
        })
    }

    fn fetch(&self, chart: &Chart, url: &str, pinned: Option<&Digest>) -> Result<OpenChart> {
        let vendored = format!("{VENDOR_FOLDER}/{}", archive_name(chart));
        if let Some(pinned) = pinned
            && self.root.join(&vendored).is_file()
        {
            let opened = OpenChart::on_disk(&self.root.join(&vendored))?;
            if opened.digest != *pinned {
                let error = Diagnostic::error(format!("{vendored} is not the archive that {LOCK_FILE} pins"));
                return error.hint("delete the file, and run `aicr vendor`").into();
            }
            return Ok(opened);
        }
        if let Some(archive) = pinned.and_then(|digest| self.cache.get(Section::Archives, digest)) {
            return Ok(OpenChart::of_archive(archive));
        }
        let archive = during(self.progress, &format!("fetching {chart}"), || self.binary()?.pull(url, chart, pinned))?;
        self.cache.put(Section::Archives, &Digest::of([&archive]), &archive);
        Ok(OpenChart::of_archive(archive))
    }

    pub fn analysis(&self, chart: &Chart) -> Result<Arc<ChartAnalysis>> {
        let chart = self.open(chart, None)?;
        self.analyses.get(chart.digest.clone(), || {
            if let Some(analysis) = self.cache.get(Section::Notes, &chart.digest) {
                return Ok(Arc::new(analysis));
            }
            let analysis = ChartAnalysis::of(&chart.files()?);
            self.cache.put(Section::Notes, &chart.digest, &analysis);
            Ok(Arc::new(analysis))
        })
    }

    fn summary_key(&self, request: &RenderRequest) -> Result<Digest> {
        Ok(Digest::of([request.digest().full(), self.binary()?.version.as_str()]))
    }

    pub fn render_summary(&self, request: &RenderRequest) -> Result<Arc<RenderSummary>> {
        let key = self.summary_key(request)?;
        self.summaries.get(key.clone(), || {
            if let Some(summary) = self.cache.get(Section::Renders, &key) {
                return Ok(Arc::new(summary));
            }
            let (output, rendered) = self.render_and_store(request)?;
            let summary = RenderSummary::new(output, &rendered);
            self.cache.put(Section::Renders, &key, &summary);
            Ok(Arc::new(summary))
        })
    }

    pub fn render(&self, request: &RenderRequest) -> Result<Arc<Rendered>> {
        let output = &self.render_summary(request)?.output;
        match self.outputs.get_or_load(output, || self.load_output(output)) {
            Some(rendered) => Ok(rendered),
            None => Ok(self.render_and_store(request)?.1),
        }
    }

    fn load_output(&self, output: &Digest) -> Option<Arc<Rendered>> {
        let list: RenderedFileList = self.cache.get(Section::Renders, output)?;
        let parsed: Option<Vec<_>> =
            list.rendered_files.iter().map(|rendered_file| self.load_rendered_file(rendered_file)).collect();
        Some(Arc::new(list.joined(&parsed?)))
    }

    fn load_rendered_file(&self, digest: &Digest) -> Option<Arc<Rendered>> {
        self.rendered_files.get_or_load(digest, || {
            Some(Arc::new(self.cache.get::<CachedRenderedFile>(Section::Objects, digest)?.into()))
        })
    }

    /// Runs Helm, and parses only the rendered files that are not cached. Returns the output's hash and objects.
    fn render_and_store(&self, request: &RenderRequest) -> Result<(Digest, Arc<Rendered>)> {
        let (chart, printed) = (&request.chart, self.template(request)?);
        let mut list = RenderedFileList { rendered_files: Vec::new(), warnings: printed.warnings(chart) };
        let (mut parsed, mut bytes) = (Vec::new(), 0);
        for rendered_file in printed.rendered_files() {
            let digest = rendered_file.digest(chart);
            let rendered = match self.load_rendered_file(&digest) {
                Some(known) => known,
                None => {
                    let new = rendered_file.parse(chart)?;
                    self.cache.put(Section::Objects, &digest, &CachedRenderedFile::from(&new));
                    self.rendered_files.get(digest.clone(), || Arc::new(new))
                }
            };
            // YAML aliases can expand a short file into huge objects.
            bytes += rendered.objects.iter().map(|each| each.body.json().len()).sum::<usize>();
            parsed.push(rendered);
            list.rendered_files.push(digest);
            if bytes > MAX_OUTPUT_BYTES {
                return Err(HelmError::TooLarge { chart: chart.clone() }.into());
            }
        }
        let output = list.digest();
        let rendered = self.outputs.get(output.clone(), || {
            self.cache.put(Section::Renders, &output, &list);
            Arc::new(list.joined(&parsed))
        });
        Ok((output, rendered))
    }

    fn template(&self, request: &RenderRequest) -> Result<HelmOutput> {
        let analysis = self.analysis(&request.chart)?;
        let chart = self.rewritten_chart(&analysis, request)?;
        let is_wanted = |other: &RenderRequest| {
            self.summary_key(other).is_ok_and(|key| self.cache.get_bytes(Section::Renders, &key).is_none())
                && analysis.rewrite_for(other) == analysis.rewrite_for(request)
        };
        let render = |flags: &[String]| {
            let run =
                |chart: &OpenChart, request: &RenderRequest| self.binary()?.template(&chart.path()?, request, flags);
            self.batches.render(&chart, request, flags, &is_wanted, &run)
        };
        during(self.progress, &format!("rendering {}", request.chart), || {
            render_with_typed_numbers((&request.chart, &analysis), &request.values, render)
        })
    }

    fn rewritten_chart(&self, analysis: &ChartAnalysis, request: &RenderRequest) -> Result<Arc<OpenChart>> {
        let chart = self.open(&request.chart, None)?;
        let rewrite = analysis.rewrite_for(request);
        self.rewritten.get(Digest::of_unsorted(&(&chart.digest, &rewrite)), || {
            let mut files = chart.files()?;
            let changed = rewrite.changed_files(&files);
            if changed.is_empty() {
                return Ok(chart.clone());
            }
            files.extend(changed);
            Ok(Arc::new(chart.with_files(files)?))
        })
    }
}

#[cfg(test)]
mod batch_tests;

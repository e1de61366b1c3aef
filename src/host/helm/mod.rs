//! Fetches and renders charts with the installed Helm, and caches the results.

pub(super) mod binary;
pub mod charts;
mod error;
pub mod output;

use std::path::Path;
use std::sync::{Arc, OnceLock};

use super::cache::{Cache, Section};
use super::program::MAX_OUTPUT_BYTES;
use crate::base::diagnostic::Result;
use crate::base::digest::Digest;
use crate::base::memo::Memo;
use crate::base::progress::{OnProgress, during};
use crate::compile::helm::altered::{Clock, files_with_clock, values_with_clock, with_answered_lookups};
use crate::compile::helm::capabilities::seeing_only_the_last;
use crate::compile::helm::chart::{Chart, ChartLocation};
use crate::compile::helm::outline::ChartOutline;
use crate::compile::helm::render::{RenderBrief, RenderRequest, Rendered, unless_refused};
use binary::Binary;
use charts::OpenChart;
use error::HelmError;
use output::{CachedPiece, PieceList, Printed};

pub struct CachedHelm<'a> {
    root: &'a Path,
    cache: &'a Cache,
    chart_dir: Option<&'a Path>,
    progress: OnProgress<'a>,
    binary: OnceLock<Result<Binary>>,
    charts: Memo<Chart, Result<Arc<OpenChart>>>,
    outlines: Memo<Digest, Result<Arc<ChartOutline>>>,
    /// Render summaries, by the hash of the request.
    briefs: Memo<Digest, Result<Arc<RenderBrief>>>,
    /// Renders, by the hash of Helm's output. Many requests produce the same output.
    outputs: Memo<Digest, Arc<Rendered>>,
    /// The parsed objects of each rendered file, by the file's hash.
    pieces: Memo<Digest, Arc<Rendered>>,
    altered: Memo<Digest, Result<Arc<OpenChart>>>,
}

impl<'a> CachedHelm<'a> {
    pub fn new(root: &'a Path, cache: &'a Cache, chart_dir: Option<&'a Path>, progress: OnProgress<'a>) -> Self {
        Self {
            root,
            cache,
            chart_dir,
            progress,
            binary: OnceLock::new(),
            charts: Memo::default(),
            outlines: Memo::default(),
            // Enough for the clusters that are compiled in parallel. The rest stays in the disk cache.
            briefs: Memo::of_last(256 * rayon::current_num_threads()),
            outputs: Memo::of_last(32 * rayon::current_num_threads()),
            pieces: Memo::of_last(4096),
            altered: Memo::of_last(32),
        }
    }

    pub fn binary(&self) -> Result<&Binary> {
        self.binary.get_or_init(|| Binary::find(self.cache)).as_ref().map_err(Clone::clone)
    }

    pub fn open(&self, chart: &Chart, pinned: Option<&Digest>) -> Result<Arc<OpenChart>> {
        self.charts.get(chart.clone(), || {
            let opened = match (&chart.location, self.chart_dir) {
                (ChartLocation::Local { path, .. }, _) => OpenChart::on_disk(&self.root.join(path))?,
                (ChartLocation::Remote { .. }, Some(folder)) => {
                    OpenChart::on_disk(&charts::find_archive(folder, chart)?)?
                }
                (ChartLocation::Remote { address, .. }, None) => self.fetch(chart, address, pinned)?,
            };
            Ok(Arc::new(opened))
        })
    }

    fn fetch(&self, chart: &Chart, url: &str, pinned: Option<&Digest>) -> Result<OpenChart> {
        if let Some(archive) = pinned.and_then(|digest| self.cache.get(Section::Archives, digest)) {
            return Ok(OpenChart::of_archive(archive));
        }
        let archive = during(self.progress, &format!("fetching {chart}"), || self.binary()?.pull(url, chart))?;
        self.cache.put(Section::Archives, &Digest::of([&archive]), &archive);
        Ok(OpenChart::of_archive(archive))
    }

    pub fn outline(&self, chart: &Chart) -> Result<Arc<ChartOutline>> {
        let chart = self.open(chart, None)?;
        self.outlines.get(chart.digest.clone(), || {
            if let Some(outline) = self.cache.get(Section::Notes, &chart.digest) {
                return Ok(Arc::new(outline));
            }
            let outline = ChartOutline::of(&chart.files()?);
            self.cache.put(Section::Notes, &chart.digest, &outline);
            Ok(Arc::new(outline))
        })
    }

    pub fn render_in_brief(&self, request: &RenderRequest) -> Result<Arc<RenderBrief>> {
        let key = Digest::of([request.digest().full(), self.binary()?.version.as_str()]);
        self.briefs.get(key.clone(), || {
            if let Some(brief) = self.cache.get(Section::Renders, &key) {
                return Ok(Arc::new(brief));
            }
            let (output, rendered) = self.render_and_store(request)?;
            let brief = RenderBrief::new(output, &rendered);
            self.cache.put(Section::Renders, &key, &brief);
            Ok(Arc::new(brief))
        })
    }

    pub fn render(&self, request: &RenderRequest) -> Result<Arc<Rendered>> {
        let output = &self.render_in_brief(request)?.output;
        match self.outputs.get_or_load(output, || self.load_output(output)) {
            Some(rendered) => Ok(rendered),
            None => Ok(self.render_and_store(request)?.1),
        }
    }

    fn load_output(&self, output: &Digest) -> Option<Arc<Rendered>> {
        let list: PieceList = self.cache.get(Section::Renders, output)?;
        let parsed: Option<Vec<_>> = list.pieces.iter().map(|piece| self.load_piece(piece)).collect();
        Some(Arc::new(list.joined(&parsed?)))
    }

    fn load_piece(&self, digest: &Digest) -> Option<Arc<Rendered>> {
        self.pieces
            .get_or_load(digest, || Some(Arc::new(self.cache.get::<CachedPiece>(Section::Objects, digest)?.into())))
    }

    /// Runs Helm, and parses only the rendered files that are not cached. Returns the output's hash and objects.
    fn render_and_store(&self, request: &RenderRequest) -> Result<(Digest, Arc<Rendered>)> {
        let clock = if request.is_repeat { self.clock_of_repeat(request)? } else { Clock::Today };
        let (chart, printed) = (&request.chart, self.template(clock, request)?);
        let mut list = PieceList { pieces: Vec::new(), warnings: printed.warnings(chart) };
        let (mut parsed, mut bytes) = (Vec::new(), 0);
        for piece in printed.pieces() {
            let digest = piece.digest(chart);
            let rendered = match self.load_piece(&digest) {
                Some(known) => known,
                None => {
                    let new = piece.parse(chart)?;
                    self.cache.put(Section::Objects, &digest, &CachedPiece::from(&new));
                    self.pieces.get(digest.clone(), || Arc::new(new))
                }
            };
            // YAML aliases can expand a short file into huge objects.
            bytes += rendered.objects.iter().map(|each| each.body.json().len()).sum::<usize>();
            parsed.push(rendered);
            list.pieces.push(digest);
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

    fn template(&self, clock: Clock, request: &RenderRequest) -> Result<Printed> {
        let label = format!("rendering {}", request.chart);
        let chart = self.chart_for(clock, request)?;
        let request = RenderRequest { values: Arc::new(values_with_clock(clock, &request.values)), ..request.clone() };
        during(self.progress, &label, || self.binary()?.template(&chart.path()?, &request))
    }

    /// Chooses the clock for a repeat render. A string that calls `now` may be a template for another tool, and must
    /// then stay unchanged. Only a test render shows whether Helm evaluates it.
    fn clock_of_repeat(&self, request: &RenderRequest) -> Result<Clock> {
        let occasions = &self.outline(&request.chart)?.occasions;
        let has_string_with_clock = occasions.has_a_text_that_reads_the_clock
            || values_with_clock(Clock::FailingInTexts, &request.values) != *request.values;
        if has_string_with_clock && unless_refused(self.template(Clock::FailingInTexts, request))?.is_none() {
            return Ok(Clock::LaterEverywhere);
        }
        Ok(if occasions.reads_the_clock { Clock::LaterInTemplates } else { Clock::Today })
    }

    /// Returns the chart, or a copy altered to answer `lookup`, shift the clock or hide APIs that the cluster lacks.
    fn chart_for(&self, clock: Clock, request: &RenderRequest) -> Result<Arc<OpenChart>> {
        let chart = self.open(&request.chart, None)?;
        let outline = self.outline(&request.chart)?;
        let apis_to_find = request.occasion.finds_lookups().then_some(&request.apis);
        let asks_for_a_missing_api = !outline.built_in_apis_asked_for.is_subset(&request.apis);
        let apis_to_see = asks_for_a_missing_api.then_some(request.apis.len());
        if clock == Clock::Today && apis_to_find.is_none() && apis_to_see.is_none() {
            return Ok(chart);
        }
        self.altered.get(Digest::of_written(&(&chart.digest, clock, apis_to_find, apis_to_see)), || {
            let mut files = chart.files()?;
            files.extend(files_with_clock(clock, &files));
            if let Some(apis) = apis_to_find {
                files = with_answered_lookups(&files, apis);
            }
            if let Some(count) = apis_to_see {
                files.extend(seeing_only_the_last(count, &files));
            }
            Ok(Arc::new(chart.with_files(files)?))
        })
    }
}

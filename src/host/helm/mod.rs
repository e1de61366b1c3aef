//! Fetches charts and renders them with the installed Helm, doing neither twice.

pub(super) mod binary;
pub mod charts;
mod error;
pub mod output;

use std::path::Path;
use std::sync::{Arc, OnceLock};

use super::cache::{Cache, Section};
use crate::base::diagnostic::Result;
use crate::base::digest::Digest;
use crate::base::memo::Memo;
use crate::compile::world::chart::{Chart, ChartLocation};
use crate::compile::world::outline::{ChartOutline, with_answered_lookups};
use crate::compile::world::render::{Occasion, RenderBrief, RenderRequest, Rendered};
use binary::Binary;
use charts::OpenChart;
use output::{CachedRender, Printed};

/// Something slow has begun or ended.
pub enum Progress<'a> {
    Started(&'a str),
    Finished(&'a str),
}

pub type OnProgress<'a> = &'a (dyn Fn(Progress) + Sync);

pub struct Helm<'a> {
    root: &'a Path,
    cache: &'a Cache,
    chart_dir: Option<&'a Path>,
    progress: OnProgress<'a>,
    binary: OnceLock<Result<Binary>>,
    charts: Memo<Chart, Result<Arc<OpenChart>>>,
    outlines: Memo<Digest, Result<Arc<ChartOutline>>>,
    /// By the hash of the request.
    briefs: Memo<Digest, Result<Arc<RenderBrief>>>,
    /// By the hash of what Helm printed, which many requests share.
    outputs: Memo<Digest, Result<Arc<Rendered>>>,
}

impl<'a> Helm<'a> {
    pub fn new(root: &'a Path, cache: &'a Cache, chart_dir: Option<&'a Path>, progress: OnProgress<'a>) -> Self {
        Self {
            root,
            cache,
            chart_dir,
            progress,
            binary: OnceLock::new(),
            charts: Memo::default(),
            outlines: Memo::default(),
            briefs: Memo::default(),
            outputs: Memo::default(),
        }
    }

    fn binary(&self) -> Result<&Binary> {
        self.binary.get_or_init(|| Binary::find(self.cache)).as_ref().map_err(Clone::clone)
    }

    pub fn minor_version(&self) -> Result<String> {
        Ok(self.binary()?.minor_version())
    }

    fn with_progress<T>(&self, label: &str, work: impl FnOnce() -> T) -> T {
        (self.progress)(Progress::Started(label));
        let result = work();
        (self.progress)(Progress::Finished(label));
        result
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

    fn fetch(&self, chart: &Chart, address: &str, pinned: Option<&Digest>) -> Result<OpenChart> {
        if let Some(archive) = pinned.and_then(|digest| self.cache.get(Section::Archives, digest)) {
            return Ok(OpenChart::of_archive(archive));
        }
        let archive = self.with_progress(&format!("fetching {chart}"), || self.binary()?.pull(address, chart))?;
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
        let key = Digest::of_data(&(request, self.binary()?.version()));
        self.briefs.get(key.clone(), || {
            if let Some(brief) = self.cache.get(Section::Renders, &key) {
                return Ok(Arc::new(brief));
            }
            let printed = self.template(request)?;
            let output = printed.digest();
            let rendered = self.parsed(&output, || printed.parse(&request.chart))?;
            let brief = RenderBrief::new(output, &rendered);
            self.cache.put(Section::Renders, &key, &brief);
            Ok(Arc::new(brief))
        })
    }

    pub fn render(&self, request: &RenderRequest) -> Result<Arc<Rendered>> {
        self.parsed(&self.render_in_brief(request)?.output, || self.render_once(request))
    }

    /// Renders without the cache.
    pub fn render_once(&self, request: &RenderRequest) -> Result<Rendered> {
        self.template(request)?.parse(&request.chart)
    }

    /// The objects in the output with this hash: from memory, from the cache, or else from `parse`.
    fn parsed(&self, output: &Digest, parse: impl FnOnce() -> Result<Rendered>) -> Result<Arc<Rendered>> {
        self.outputs.get(output.clone(), || {
            if let Some(cached) = self.cache.get::<CachedRender>(Section::Objects, output) {
                return Ok(Arc::new(cached.into()));
            }
            let rendered = parse()?;
            self.cache.put(Section::Objects, output, &CachedRender::from(&rendered));
            Ok(Arc::new(rendered))
        })
    }

    fn template(&self, request: &RenderRequest) -> Result<Printed> {
        let label = format!("rendering {}", request.chart);
        let mut chart = self.open(&request.chart, None)?;
        if request.occasion == Occasion::Lookups {
            chart = Arc::new(OpenChart::of_files(with_answered_lookups(&chart.files()?, &request.apis)));
        }
        self.with_progress(&label, || self.binary()?.template(&chart.path()?, request))
    }
}

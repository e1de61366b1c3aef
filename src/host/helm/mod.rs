//! The edge towards Helm: fetches charts, renders them, and remembers both.

pub mod binary;
pub mod files;
pub mod output;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::cache::{Cache, Shelf};
use crate::base::diagnostic::{Context, Diagnostic, Result};
use crate::base::digest::Digest;
use crate::base::memo::Memo;
use crate::compile::resolve::chart::{ChartLocation, ChartSource};
use crate::inventory::{LOCK_FILE, Lock};
use crate::kubernetes::{Crd, Namespace};
use crate::language::ReleaseName;
use binary::Binary;
use files::ChartFiles;
use output::Rendered;

/// Something slow has begun or ended.
pub enum Progress<'a> {
    Started(&'a str),
    Finished(&'a str),
}

/// A chart at hand.
pub struct Chart {
    pub label: String,
    pub digest: Digest,
    content: ChartContent,
}

enum ChartContent {
    OnDisk(PathBuf),
    Fetched(Vec<u8>),
}

/// Everything that decides what Helm prints, besides Helm itself.
#[derive(Clone, Serialize)]
pub struct Request {
    #[serde(serialize_with = "by_digest")]
    pub chart: Arc<Chart>,
    pub release: ReleaseName,
    pub namespace: Namespace,
    pub values: Arc<Value>,
    pub kubernetes: String,
    pub apis: BTreeSet<String>,
    /// Asks for a second, independent render of the same thing.
    pub is_repeat: bool,
}

fn by_digest<S: serde::Serializer>(chart: &Arc<Chart>, serializer: S) -> std::result::Result<S::Ok, S::Error> {
    chart.digest.serialize(serializer)
}

/// A render in brief, which is all that is needed until the stack's APIs have settled.
#[derive(Serialize, Deserialize)]
pub struct Outline {
    /// The hash of what Helm printed.
    pub output: Digest,
    /// Each CRD, and whether it is a template.
    pub crds: Vec<(Crd, bool)>,
}

pub struct Helm<'a> {
    cache: &'a Cache,
    chart_dir: Option<PathBuf>,
    locked: &'a Lock,
    progress: &'a (dyn Fn(Progress) + Sync),
    binary: std::sync::OnceLock<Result<Binary>>,
    charts: Memo<ChartSource, Result<Arc<Chart>>>,
    outlines: Memo<Digest, Result<Arc<Outline>>>,
    outputs: Memo<Digest, Result<Arc<Rendered>>>,
    pins: Mutex<BTreeMap<String, String>>,
}

impl<'a> Helm<'a> {
    /// With `chart_dir`, archives come from that folder and never from the network.
    pub fn new(
        cache: &'a Cache,
        chart_dir: Option<PathBuf>,
        locked: &'a Lock,
        progress: &'a (dyn Fn(Progress) + Sync),
    ) -> Self {
        Self {
            cache,
            chart_dir,
            locked,
            progress,
            binary: Default::default(),
            charts: Memo::default(),
            outlines: Memo::default(),
            outputs: Memo::default(),
            pins: Mutex::default(),
        }
    }

    /// The Helm version and the archives that were used.
    pub fn pins(&self) -> Lock {
        let mut lock = Lock::default();
        lock.helm = self.binary.get().and_then(|binary| Some(binary.as_ref().ok()?.minor_version()));
        lock.charts = self.pins.lock().unwrap_or_else(PoisonError::into_inner).clone();
        lock
    }

    fn binary(&self) -> Result<&Binary> {
        self.binary.get_or_init(|| Binary::find(self.cache)).as_ref().map_err(Clone::clone)
    }

    /// Fails if Helm is not installed.
    pub fn require(&self) -> Result<()> {
        self.binary().map(drop)
    }

    fn step<T>(&self, label: &str, work: impl FnOnce() -> T) -> T {
        (self.progress)(Progress::Started(label));
        let result = work();
        (self.progress)(Progress::Finished(label));
        result
    }

    /// Finds or fetches a chart, and holds it to the lock.
    pub fn chart(&self, source: &ChartSource) -> Result<Arc<Chart>> {
        self.charts.get(source.clone(), || {
            let label = format!("{} {}", source.name, source.version);
            let key = source.lock_key();
            let pinned = key.as_ref().and_then(|key| self.locked.charts.get(key));
            let (digest, content) = match (&source.location, &self.chart_dir) {
                (ChartLocation::Local { path, .. }, _) => (files::digest(path)?, ChartContent::OnDisk(path.clone())),
                (ChartLocation::Remote { .. }, Some(folder)) => {
                    let path = files::find_archive(folder, source)?;
                    (files::digest(&path)?, ChartContent::OnDisk(path))
                }
                (ChartLocation::Remote { address, .. }, None) => self.fetch(source, address, pinned, &label)?,
            };
            let found = format!("sha256:{}", digest.full());
            if let Some(pinned) = pinned.filter(|pinned| **pinned != found) {
                return Diagnostic::error(format!(
                    "the archive of {label} is not the one in {LOCK_FILE}\nlocked: {pinned}\nfound:  {found}"
                ))
                .hint(
                    "a published version should never change; if you trust this one, run `aicr compile --update-lock`",
                )
                .into();
            }
            self.pins.lock().unwrap_or_else(PoisonError::into_inner).extend(key.map(|key| (key, found)));
            Ok(Arc::new(Chart { label, digest, content }))
        })
    }

    fn fetch(
        &self,
        source: &ChartSource,
        address: &str,
        pinned: Option<&String>,
        label: &str,
    ) -> Result<(Digest, ChartContent)> {
        let wanted = pinned.and_then(|pin| Digest::parse(pin.strip_prefix("sha256:")?));
        let cached = wanted.and_then(|digest| self.cache.get::<Vec<u8>>(Shelf::Archives, &digest));
        let is_new = cached.is_none();
        let bytes = match cached {
            Some(bytes) => bytes,
            None => {
                self.step(&format!("fetching {label}"), || self.binary()?.pull(address, &source.name, &source.version))?
            }
        };
        let digest = Digest::of([&bytes]);
        if is_new {
            self.cache.put(Shelf::Archives, &digest, &bytes);
        }
        Ok((digest, ChartContent::Fetched(bytes)))
    }

    pub fn outline(&self, request: &Request) -> Result<Arc<Outline>> {
        let key = Digest::of_data(&(request, self.binary()?.version()));
        self.outlines.get(key.clone(), || {
            if let Some(outline) = self.cache.get(Shelf::Renders, &key) {
                return Ok(Arc::new(outline));
            }
            let printed = self.template(request)?;
            let output = Digest::of([&printed.text, &printed.notes]);
            let rendered = self.rendered(&output, request, || Ok(printed))?;
            let crds = rendered
                .objects
                .iter()
                .filter_map(|object| Some((object.body.crd.clone()?, output::crds_folder(object).is_none())));
            let outline = Outline { output, crds: crds.collect() };
            self.cache.put(Shelf::Renders, &key, &outline);
            Ok(Arc::new(outline))
        })
    }

    /// The objects of a render.
    pub fn objects(&self, request: &Request) -> Result<Arc<Rendered>> {
        self.rendered(&self.outline(request)?.output, request, || self.template(request))
    }

    /// Renders without the cache, for the many throw-away renders behind a contract.
    pub fn objects_once(&self, request: &Request) -> Result<Rendered> {
        Rendered::parse(&request.chart.label, &self.template(request)?)
    }

    fn rendered(
        &self,
        output: &Digest,
        request: &Request,
        print: impl FnOnce() -> Result<binary::Printed>,
    ) -> Result<Arc<Rendered>> {
        self.outputs.get(output.clone(), || {
            if let Some(stored) = self.cache.get(Shelf::Objects, output) {
                return Ok(Arc::new(Rendered::from_stored(stored)));
            }
            let rendered = Rendered::parse(&request.chart.label, &print()?)?;
            self.cache.put(Shelf::Objects, output, &rendered.to_stored());
            Ok(Arc::new(rendered))
        })
    }

    fn template(&self, request: &Request) -> Result<binary::Printed> {
        let label = format!("rendering {}", request.chart.label);
        request.chart.with_path(|path| self.step(&label, || self.binary()?.template(path, request)))
    }
}

impl Chart {
    pub fn files(&self) -> Result<ChartFiles> {
        self.with_path(ChartFiles::read)
    }

    fn with_path<T>(&self, work: impl FnOnce(&std::path::Path) -> Result<T>) -> Result<T> {
        match &self.content {
            ChartContent::OnDisk(path) => work(path),
            ChartContent::Fetched(bytes) => {
                let file = tempfile::Builder::new().suffix(".tgz").tempfile();
                let file = file.and_then(|file| std::fs::write(&file, bytes).map(|()| file));
                work(file.context(|| "cannot write a temporary file".into())?.path())
            }
        }
    }
}

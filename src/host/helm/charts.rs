//! The files of a chart, in a folder or an archive.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use crate::base::diagnostic::{Context, Diagnostic, Report, Result};
use crate::base::digest::Digest;
use crate::base::paths::slashed;
use crate::base::source::{MAX_FILE_BYTES, SourceFile};
use crate::base::yaml;
use crate::compile::world::chart::{Chart, ChartFiles};

/// A chart whose content is at hand.
pub struct OpenChart {
    pub digest: Digest,
    content: ChartContent,
}

enum ChartContent {
    OnDisk(PathBuf),
    Archive(Vec<u8>),
}

impl OpenChart {
    /// Its digest is the hash of an archive's bytes, or of a folder's names and contents.
    pub fn on_disk(path: PathBuf) -> Result<Self> {
        let digest = if path.is_dir() {
            let hashes = read_files(&path)?.into_iter().map(|(name, bytes)| (name, Digest::of([bytes])));
            Digest::of_data(&BTreeMap::from_iter(hashes))
        } else {
            Digest::of([fs::read(&path).context(|| format!("cannot read {}", path.display()))?])
        };
        Ok(Self { digest, content: ChartContent::OnDisk(path) })
    }

    pub fn in_memory(archive: Vec<u8>) -> Self {
        Self { digest: Digest::of([&archive]), content: ChartContent::Archive(archive) }
    }

    /// Gives `work` a path at which the chart is, for as long as it runs.
    pub fn with_path<T>(&self, work: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
        match &self.content {
            ChartContent::OnDisk(path) => work(path),
            ChartContent::Archive(bytes) => {
                let failure = || "cannot write a temporary file".to_owned();
                let file = tempfile::Builder::new().suffix(".tgz").tempfile().context(failure)?;
                fs::write(&file, bytes).context(failure)?;
                work(file.path())
            }
        }
    }
}

pub fn read_files(chart: &Path) -> Result<ChartFiles> {
    let mut files = ChartFiles::new();
    visit(chart, &mut |name, bytes| {
        files.insert(name, bytes);
        ControlFlow::Continue(())
    })?;
    Ok(files)
}

/// The name and version in a chart's `Chart.yaml`.
pub fn identify(chart: &Path) -> Result<(String, String)> {
    let mut found = None;
    visit(chart, &mut |name, bytes| {
        if name != "Chart.yaml" {
            return ControlFlow::Continue(());
        }
        found = Some(bytes);
        ControlFlow::Break(())
    })?;
    let bytes = found.context(|| format!("{} has no Chart.yaml", chart.display()))?;
    let file = SourceFile::detached("Chart.yaml", &String::from_utf8_lossy(&bytes));
    let documents = yaml::read_nodes(&file, &mut Report::default())?;
    let field = |key| Some(documents.first()?.get(key)?.as_typed()?.to_owned());
    let identity = field("name").zip(field("version"));
    identity.context(|| format!("the Chart.yaml of {} lacks a name or a version", chart.display()))
}

type Visitor<'a> = &'a mut dyn FnMut(String, Vec<u8>) -> ControlFlow<()>;

fn visit(chart: &Path, visitor: Visitor) -> Result<()> {
    let result = if chart.is_dir() { visit_folder(chart, visitor) } else { visit_archive(chart, visitor) };
    result.context(|| format!("cannot read the chart {}", chart.display()))
}

fn visit_folder(chart: &Path, visitor: Visitor) -> io::Result<()> {
    let walk = walkdir::WalkDir::new(chart).follow_links(true).sort_by_file_name().into_iter();
    for entry in walk.filter_entry(|entry| entry.file_name() != ".git") {
        let entry = entry?;
        let name = slashed(entry.path().strip_prefix(chart).unwrap_or(entry.path()));
        if entry.file_type().is_file() && visitor(name, fs::read(entry.path())?).is_break() {
            break;
        }
    }
    Ok(())
}

fn visit_archive(chart: &Path, visitor: Visitor) -> io::Result<()> {
    for entry in tar::Archive::new(flate2::read::GzDecoder::new(File::open(chart)?)).entries()? {
        let entry = entry?;
        let name = slashed(&entry.path()?.components().skip(1).collect::<PathBuf>());
        let mut bytes = Vec::new();
        entry.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
        if visitor(name, bytes).is_break() {
            break;
        }
    }
    Ok(())
}

pub fn find_archive(folder: &Path, chart: &Chart) -> Result<PathBuf> {
    let file = format!("{}-{}.tgz", chart.name, chart.version);
    let path = folder.join(&file);
    if path.is_file() {
        return Ok(path);
    }
    Diagnostic::error(format!("{} has no {file}", folder.display()))
        .hint("download it there with `helm pull`, or leave out `--chart-dir` to fetch it")
        .into()
}

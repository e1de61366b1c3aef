//! The files of a chart, in a folder or an archive.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use crate::base::diagnostic::{Context, Diagnostic, Report, Result};
use crate::base::digest::Digest;
use crate::base::paths::slashed;
use crate::base::source::{MAX_FILE_BYTES, Source};
use crate::base::yaml::{self, Content};
use crate::compile::resolve::chart::ChartSource;

/// A chart's files by their path inside it.
pub struct ChartFiles(pub BTreeMap<String, Vec<u8>>);

impl ChartFiles {
    pub fn read(chart: &Path) -> Result<Self> {
        let mut files = BTreeMap::new();
        visit(chart, &mut |name, bytes| {
            files.insert(name, bytes);
            ControlFlow::Continue(())
        })?;
        Ok(Self(files))
    }

    /// The name and version in a chart's `Chart.yaml`.
    pub fn identify(chart: &Path) -> Result<(String, String)> {
        let mut found = None;
        visit(chart, &mut |name, bytes| {
            found = (name == "Chart.yaml").then_some(bytes);
            if found.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        let bytes = found.context(|| format!("{} has no Chart.yaml", chart.display()))?;
        let documents = yaml::read_nodes(
            &Source::detached("Chart.yaml", &String::from_utf8_lossy(&bytes)),
            &mut Report::default(),
        )?;
        let field = |key| match &documents.first()?.get(key)?.content {
            Content::Scalar { value, spelling } => spelling.clone().or(value.as_str().map(str::to_owned)),
            _ => None,
        };
        field("name")
            .zip(field("version"))
            .context(|| format!("the Chart.yaml of {} lacks a name or a version", chart.display()))
    }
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

/// The hash of an archive's bytes, or of a folder's names and contents.
pub fn digest(chart: &Path) -> Result<Digest> {
    if chart.is_dir() {
        let hashes: BTreeMap<_, _> =
            ChartFiles::read(chart)?.0.into_iter().map(|(name, bytes)| (name, Digest::of([bytes]))).collect();
        return Ok(Digest::of_data(&hashes));
    }
    Ok(Digest::of([fs::read(chart).context(|| format!("cannot read {}", chart.display()))?]))
}

pub fn find_archive(folder: &Path, chart: &ChartSource) -> Result<PathBuf> {
    let file = format!("{}-{}.tgz", chart.name, chart.version);
    let path = folder.join(&file);
    if path.is_file() {
        return Ok(path);
    }
    Diagnostic::error(format!("{} has no {file}", folder.display()))
        .hint("download it there with `helm pull`, or leave out `--chart-dir` to fetch it")
        .into()
}

//! Reads the files of a chart from a folder or an archive.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use flate2::Compression;
use flate2::write::GzEncoder;
use tempfile::TempDir;

use super::chart_folder::{UnbuiltDependency, files_in, unbuilt_dependencies};
use crate::base::diagnostic::{Context, Diagnostic, Report, Result};
use crate::base::digest::Digest;
use crate::base::paths::{inner_path, join_path, slashed};
use crate::base::source::SourceFile;
use crate::base::yaml;
use crate::compile::helm::chart::{Chart, ChartFiles};
use crate::compile::helm::template_text::is_template;
use crate::host::files::private_folder;
use crate::host::git::status::converted_to_crlf;
use crate::host::output::create_parent;
use crate::host::vendored::archive_name;

/// The limit on the total unpacked size of a chart.
const MAX_CHART_BYTES: u64 = 256 << 20;

const MAX_DEPENDENCY_DEPTH: usize = 10;
/// The name of a chart's copy in its temporary folder.
const COPY: &str = "chart";

/// A chart in memory. Helm renders a copy of it, so that a concurrent edit is never cached under the old digest.
pub struct OpenChart {
    /// The hash of an archive's bytes, or of a folder's names and contents.
    pub digest: Digest,
    content: ChartContent,
    copy: OnceLock<Result<TempDir>>,
}

enum ChartContent {
    Folder(ChartFiles),
    Archive(Vec<u8>),
}

impl OpenChart {
    pub fn on_disk(path: &Path) -> Result<Self> {
        let failure = || format!("cannot read the chart {}", path.display());
        if !path.is_dir() {
            return Ok(Self::of_archive(
                File::open(path).and_then(|file| Budget(MAX_CHART_BYTES).read(file)).context(failure)?,
            ));
        }
        Ok(Self::of_files(files_with_dependencies(path, 0)?))
    }

    pub fn of_archive(archive: Vec<u8>) -> Self {
        Self { digest: Digest::of([&archive]), content: ChartContent::Archive(archive), copy: OnceLock::new() }
    }

    fn of_files(files: ChartFiles) -> Self {
        let hashes = BTreeMap::from_iter(files.iter().map(|(name, bytes)| (name, Digest::of([bytes]))));
        Self { digest: Digest::of_data(&hashes), content: ChartContent::Folder(files), copy: OnceLock::new() }
    }

    /// Returns the path of a temporary copy for Helm. The copy is deleted when this value is dropped.
    pub fn path(&self) -> Result<PathBuf> {
        let write = || self.write_copy().context(|| "cannot write a temporary copy of a chart".into());
        Ok(self.copy.get_or_init(write).as_ref().map_err(Clone::clone)?.path().join(COPY))
    }

    fn write_copy(&self) -> io::Result<TempDir> {
        let folder = private_folder()?;
        let copy = folder.path().join(COPY);
        match &self.content {
            ChartContent::Archive(bytes) => fs::write(copy, bytes)?,
            ChartContent::Folder(files) => {
                for (name, bytes) in files {
                    let outside = || io::Error::other(format!("{name} is outside the chart"));
                    let file = copy.join(inner_path(name).ok_or_else(outside)?);
                    create_parent(&file).and_then(|()| fs::write(&file, bytes))?;
                }
            }
        }
        Ok(folder)
    }

    /// Returns the chart's files, with each subchart archive unpacked into a folder.
    pub fn files(&self) -> Result<ChartFiles> {
        let mut pending = match &self.content {
            ChartContent::Folder(files) => Vec::from_iter(files.clone()),
            ChartContent::Archive(bytes) => vec![(".tgz".to_owned(), bytes.clone())],
        };
        let mut budget = Budget(MAX_CHART_BYTES);
        let mut files = ChartFiles::new();
        while let Some((name, bytes)) = pending.pop() {
            let Some(folder) = folder_of_packed_chart(&name) else {
                files.insert(name, bytes);
                continue;
            };
            let unpacked = visit_archive(&bytes[..], &mut budget, &mut |inner, bytes| {
                pending.push((join_path(folder, &inner), bytes));
                ControlFlow::Continue(())
            });
            unpacked.context(|| format!("cannot unpack the chart {name}"))?;
        }
        Ok(files)
    }

    /// Returns a copy of the chart with altered [`Self::files`]. Archives are packed again, because Helm applies
    /// `.helmignore` to folders but not to archives.
    pub fn with_files(&self, mut files: ChartFiles) -> Result<Self> {
        let ChartContent::Folder(originals) = &self.content else {
            return Ok(Self::of_archive(pack(&files, "", Compression::none())?));
        };
        for name in originals.keys() {
            if let Some(folder) = folder_of_packed_chart(name) {
                let start = format!("{folder}/");
                // Helm rejects any file of a chart that is larger than 5 MiB.
                files.insert(name.clone(), pack(&files, &start, Compression::fast())?);
                files.retain(|each, _| !each.starts_with(&start) || originals.contains_key(each));
            }
        }
        Ok(Self::of_files(files))
    }
}

/// Returns the files of a chart's folder, plus an archive for each `file://` dependency that has not been built.
fn files_with_dependencies(chart: &Path, depth: usize) -> Result<ChartFiles> {
    let mut files = ChartFiles::new();
    visit(chart, &mut |name, bytes| {
        files.insert(name, bytes);
        ControlFlow::Continue(())
    })?;
    restore_line_endings(chart, &mut files)?;
    for UnbuiltDependency { name, folder } in dependencies_to_build(chart) {
        let Some(folder) = folder.filter(|folder| folder.is_dir() && depth < MAX_DEPENDENCY_DEPTH) else {
            let message =
                format!("the chart {} depends on {name}, which is not in its charts/ folder", chart.display());
            return Diagnostic::error(message)
                .hint("for a dependency in a repository, run `helm dependency build` on the chart, and commit charts/")
                .hint(
                    "a `file://` dependency must be a folder, relative to the chart, that does not depend on the chart",
                )
                .into();
        };
        let is_stale =
            |file: &str| file.starts_with("charts/") && identify(&chart.join(file)).is_ok_and(|its| its.0 == name);
        files.retain(|file, _| folder_of_packed_chart(file).is_none() || !is_stale(file));
        let archive = pack(&files_with_dependencies(&folder, depth + 1)?, "", Compression::fast())?;
        files.insert(format!("charts/{name}-{}.tgz", identify(&folder)?.1), archive);
    }
    Ok(files)
}

fn dependencies_to_build(chart: &Path) -> Vec<UnbuiltDependency> {
    let mut built = Vec::new();
    for entry in fs::read_dir(chart.join("charts")).into_iter().flatten().flatten() {
        built.extend(identify(&entry.path()).map(|(name, _)| (name, entry.path())));
    }
    unbuilt_dependencies(chart, &built)
}

/// Returns the folders of the `file://` dependencies that are read together with a chart's folder.
pub fn dependency_folders(chart: &Path) -> Vec<PathBuf> {
    let (mut found, mut pending) = (Vec::new(), vec![chart.to_owned()]);
    while let Some(next) = pending.pop() {
        for folder in dependencies_to_build(&next).into_iter().filter_map(|each| each.folder?.canonicalize().ok()) {
            if !found.contains(&folder) {
                found.push(folder.clone());
                pending.push(folder);
            }
        }
    }
    found
}

/// Returns the folder to unpack a subchart's archive into. The name `.tgz` stands for the chart's own archive.
fn folder_of_packed_chart(name: &str) -> Option<&str> {
    // Helm looks for subcharts only in `charts/`, `charts/NAME/charts/` and so on.
    let parts: Vec<_> = name.split('/').collect();
    let is_chart = name == ".tgz" || parts.chunks(2).all(|pair| pair.len() == 2 && pair[0] == "charts");
    if is_chart { name.strip_suffix(".tgz") } else { None }
}

/// Packs the files whose names begin with `start`.
fn pack(files: &ChartFiles, start: &str, compression: Compression) -> Result<Vec<u8>> {
    let write = || {
        let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), compression));
        for (name, bytes) in files {
            if let Some(inner) = name.strip_prefix(start) {
                let mut header = tar::Header::new_gnu();
                header.set_size(bytes.len() as u64);
                archive.append_data(&mut header, format!("{COPY}/{inner}"), &bytes[..])?;
            }
        }
        archive.into_inner()?.finish()
    };
    write().context(|| "cannot pack a copy of a chart".into())
}

/// Converts CRLF to LF in templates and in files that `core.autocrlf` converted. Other files stay as they are in Git.
fn restore_line_endings(chart: &Path, files: &mut ChartFiles) -> Result<()> {
    let mut texts: Vec<_> =
        files.iter_mut().filter(|(_, bytes)| bytes.contains(&b'\r') && str::from_utf8(bytes).is_ok()).collect();
    if texts.is_empty() {
        return Ok(());
    }
    let converted = converted_to_crlf(chart)?;
    texts.retain(|(name, _)| converted.contains(name) || is_template(name));
    for (_, bytes) in texts {
        *bytes = String::from_utf8_lossy(bytes).replace("\r\n", "\n").into_bytes();
    }
    Ok(())
}

/// The number of bytes left of a chart's size limit.
struct Budget(u64);

impl Budget {
    fn read(&mut self, file: impl Read) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        file.take(self.0 + 1).read_to_end(&mut bytes)?;
        let too_large = || io::Error::other(format!("it is larger than the limit of {} MiB", MAX_CHART_BYTES >> 20));
        self.0 = self.0.checked_sub(bytes.len() as u64).ok_or_else(too_large)?;
        Ok(bytes)
    }
}

/// Returns the name and version in a chart's `Chart.yaml`.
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

/// Whether a chart's templates use `.Files`, and so may read any file in the chart.
pub fn reads_its_files(chart: &Path) -> bool {
    let mut uses_files = false;
    let visited = visit(chart, &mut |name, bytes| {
        uses_files |= name.contains("templates/") && String::from_utf8_lossy(&bytes).contains(".Files");
        ControlFlow::Continue(())
    });
    uses_files || visited.is_err()
}

type Visitor<'a> = &'a mut dyn FnMut(String, Vec<u8>) -> ControlFlow<()>;

fn visit(chart: &Path, visitor: Visitor) -> Result<()> {
    let budget = &mut Budget(MAX_CHART_BYTES);
    let result = if chart.is_dir() {
        visit_folder(chart, budget, visitor)
    } else {
        File::open(chart).and_then(|archive| visit_archive(archive, budget, visitor))
    };
    result.context(|| format!("cannot read the chart {}", chart.display()))
}

fn visit_folder(chart: &Path, budget: &mut Budget, visitor: Visitor) -> io::Result<()> {
    for (name, path) in files_in(chart)? {
        if visitor(name, budget.read(File::open(path)?)?).is_break() {
            break;
        }
    }
    Ok(())
}

fn visit_archive(archive: impl Read, budget: &mut Budget, visitor: Visitor) -> io::Result<()> {
    for entry in tar::Archive::new(flate2::read::GzDecoder::new(archive)).entries()? {
        let entry = entry?;
        let name = slashed(&entry.path()?.components().skip(1).collect::<PathBuf>());
        if entry.header().entry_type().is_file() && visitor(name, budget.read(entry)?).is_break() {
            break;
        }
    }
    Ok(())
}

pub fn find_archive(folder: &Path, chart: &Chart) -> Result<PathBuf> {
    let file = archive_name(chart);
    let path = folder.join(&file);
    if path.is_file() {
        return Ok(path);
    }
    Diagnostic::error(format!("{} has no {file}", folder.display()))
        .hint("fill that folder with `aicr vendor DIR` or `helm pull`, or leave out `--chart-dir` to fetch it")
        .into()
}

//! Finds all that a build can read. Kustomize lets a kustomization read only files under its own folder, so
//! that is every file under the folders of a base and of those that it names.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use crate::base::diagnostic::{Context, Diagnostic, Report, Result};
use crate::base::digest::Digest;
use crate::base::paths::slashed;
use crate::base::yaml::{self, Node};
use crate::compile::world::kustomize::{KUSTOMIZATION_FILES, is_remote, require_commit};
use crate::host::files::read_source;

/// The fields whose entries may be further bases.
const BASE_FIELDS: [&str; 6] = ["resources", "bases", "components", "generators", "transformers", "validators"];

/// The keys, at any depth, under which a kustomization names a file.
const FILE_KEYS: [&str; 7] = ["path", "files", "envs", "env", "crds", "configurations", "patchesStrategicMerge"];

/// Paths are absolute, with links resolved.
#[derive(Default)]
pub struct Inputs {
    project: PathBuf,
    pub folders: BTreeSet<PathBuf>,
    /// Those that a kustomization names itself.
    pub named_files: BTreeSet<PathBuf>,
}

impl Inputs {
    /// Fails if the base has anything that could make two builds of the same files differ.
    pub fn of(project: &Path, base: &Path) -> Result<Self> {
        let mut inputs = Self { project: project.to_owned(), ..Self::default() };
        inputs.add_base(base)?;
        Ok(inputs)
    }

    /// What messages call a path.
    pub fn name_of(&self, path: &Path) -> String {
        let levels_up = self.project.ancestors().position(|folder| path.starts_with(folder)).unwrap_or_default();
        let common = self.project.ancestors().nth(levels_up).unwrap_or(&self.project);
        "../".repeat(levels_up) + &slashed(path.strip_prefix(common).unwrap_or(path))
    }

    fn add_base(&mut self, folder: &Path) -> Result<()> {
        let Some(path) = KUSTOMIZATION_FILES.iter().map(|name| folder.join(name)).find(|path| path.is_file()) else {
            let error = Diagnostic::error(format!("{} has no kustomization.yaml", self.name_of(folder)));
            return error
                .hint("paths are relative to this file; list a folder of plain manifests under `files`")
                .into();
        };
        let folder = folder.canonicalize().context(|| format!("cannot read {}", self.name_of(folder)))?;
        if !self.folders.insert(folder.clone()) {
            return Ok(());
        }
        let file = read_source(&path, &self.name_of(&path))?;
        for document in yaml::read_foreign_nodes(&file, &mut Report::default())? {
            for field in ["helmCharts", "helmChartInflationGenerator"] {
                if let Some(charts) = document.get(field).filter(|charts| !charts.items().is_empty()) {
                    let error = Diagnostic::error("Kustomize may not run Helm: aicr.lock cannot pin its charts");
                    return error.at(&charts.span).hint("declare the chart under the component's `chart`").into();
                }
            }
            self.add_entries(&folder, "", &document)?;
        }
        Ok(())
    }

    fn add_entries(&mut self, folder: &Path, key: &str, node: &Node) -> Result<()> {
        for (inner_key, inner) in node.entries().filter(|(key, _)| !is_free_form(key)) {
            self.add_entries(folder, inner_key, inner)?;
        }
        for item in node.items() {
            self.add_entries(folder, key, item)?;
        }
        if !BASE_FIELDS.contains(&key) && !FILE_KEYS.contains(&key) {
            return Ok(());
        }
        let Some(text) = node.as_str() else { return Ok(()) };
        // A generator's file may come as `KEY=PATH`.
        let entry = match text.split_once('=') {
            Some((_, path)) if key == "files" => path,
            _ => text,
        };
        let path = folder.join(entry);
        if is_remote(entry) {
            require_commit(entry).map_err(|errors| errors.or_at(&node.span))?;
        } else if path.is_dir() && BASE_FIELDS.contains(&key) {
            self.add_base(&path).map_err(|errors| errors.or_at(&node.span))?;
        } else if path.is_file() {
            self.named_files.extend(path.canonicalize());
        }
        Ok(())
    }

    /// The values in those files that have a Secret. Kustomize quotes what it cannot read.
    pub fn possible_payloads(&self) -> BTreeSet<String> {
        let kustomizations = self.folders.iter().flat_map(|folder| KUSTOMIZATION_FILES.map(|name| folder.join(name)));
        let mut payloads = BTreeSet::new();
        for path in kustomizations.chain(self.named_files.iter().cloned()) {
            let text = fs::read_to_string(&path).unwrap_or_default();
            if text.to_lowercase().contains("secret") || path.extension().is_none_or(|ending| ending == "env") {
                let pieces = text.split(|c: char| c.is_whitespace() || "=:,[]{}\"'".contains(c));
                payloads.extend(pieces.filter(|piece| !piece.ends_with(".yaml")).map(str::to_owned));
            }
        }
        payloads
    }

    /// Reads every file again, so it tells whether one has changed since the last call.
    pub fn digest(&self) -> Digest {
        let mut parts = Vec::new();
        for folder in &self.folders {
            let walk = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter();
            for entry in walk.filter_entry(|entry| entry.file_name() != ".git").flatten() {
                let link = fs::read_link(entry.path()).ok();
                let content =
                    entry.file_type().is_file().then(|| fs::read(entry.path()).map(|bytes| Digest::of([bytes])).ok());
                parts.push(format!("{:?} {link:?} {content:?}\n", self.name_of(entry.path())));
            }
        }
        Digest::of(parts)
    }
}

/// Whether the keys under a field are the user's, and name no files.
fn is_free_form(field: &str) -> bool {
    ["labels", "annotations", "commonLabels", "commonAnnotations", "fieldSpecs", "fields"].contains(&field)
}

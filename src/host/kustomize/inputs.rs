//! Finds every file that a Kustomize build can read. A kustomization can read only files under its own folder, so these
//! are the files under the base's folder and under the folders of the bases that it refers to.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use crate::base::diagnostic::{Context, Diagnostic, Report, Result};
use crate::base::digest::Digest;
use crate::base::paths::relative_path;
use crate::base::yaml::{self, Node};
use crate::compile::world::kustomize::{KUSTOMIZATION_FILES, is_remote, require_commit};
use crate::host::files::read_source;

/// The fields whose entries may be further bases.
const BASE_FIELDS: [&str; 6] = ["resources", "bases", "components", "generators", "transformers", "validators"];

/// The keys, at any depth, under which a kustomization names a file.
const FILE_KEYS: [&str; 7] = ["path", "files", "envs", "env", "crds", "configurations", "patchesStrategicMerge"];

/// The folders and files that a build can read. Paths are absolute, with symlinks resolved.
#[derive(Default)]
pub struct Inputs {
    project: PathBuf,
    pub folders: BTreeSet<PathBuf>,
    /// The files that a kustomization refers to by name.
    pub named_files: BTreeSet<PathBuf>,
}

impl Inputs {
    /// Collects a base's inputs. Fails if its build is not reproducible, as with an unpinned remote base.
    pub fn of(project: &Path, base: &Path) -> Result<Self> {
        let mut inputs = Self { project: project.to_owned(), ..Self::default() };
        inputs.add_base(base)?;
        Ok(inputs)
    }

    /// Returns a path relative to the project, for messages.
    pub fn name_of(&self, path: &Path) -> String {
        relative_path(&self.project, path)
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
        for document in yaml::read_kubernetes_nodes(&file, &mut Report::default())? {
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
        // A generator's file may be written as `KEY=PATH`.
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

    /// Returns the words to mask in errors, from files that may hold secrets. Kustomize quotes invalid input.
    pub fn possible_payloads(&self) -> BTreeSet<String> {
        let kustomizations = self.folders.iter().flat_map(|folder| KUSTOMIZATION_FILES.map(|name| folder.join(name)));
        let mut payloads = BTreeSet::new();
        for path in kustomizations.chain(self.named_files.iter().cloned()) {
            let text = fs::read_to_string(&path).unwrap_or_default();
            if text.to_lowercase().contains("secret") || path.extension().is_none_or(|extension| extension == "env") {
                let words = text.split(|c: char| c.is_whitespace() || "=:,[]{}\"'".contains(c));
                payloads.extend(words.filter(|word| !word.ends_with(".yaml")).map(str::to_owned));
            }
        }
        payloads
    }

    /// Hashes all input files. Reads them again on each call, so that edits during a build can be detected.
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

/// Whether a field has user-defined keys, which never refer to files.
fn is_free_form(field: &str) -> bool {
    ["labels", "annotations", "commonLabels", "commonAnnotations", "fieldSpecs", "fields"].contains(&field)
}

//! Finds the clusters that the changes since a base commit cannot have reached. In doubt, a change reaches them all.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use git2::Oid;

use super::safeguards::affects;
use crate::base::diagnostic::{Report, Result};
use crate::base::digest::Digest;
use crate::base::memo::Memo;
use crate::base::paths::{join_path, relative_path};
use crate::base::source::SourceFile;
use crate::base::yaml;
use crate::compile::group::Group;
use crate::compile::group::SinceBase;
use crate::compile::load::files::{DOCUMENT_FOLDERS, is_yaml};
use crate::compile::load::project::SETTINGS_FILE;
use crate::host::git::repository::{Git, snapshot};
use crate::host::git::status::{FileState, Uncommitted};
use crate::host::world::{Host, SourcePath};
use crate::language::{ClusterName, Kind};
use crate::review::report::commit::Provenance;
use crate::store::baseline::OutputLocation;
use crate::store::snapshot::{Snapshot, Store};
use crate::store::{KUSTOMIZATION_FILE, LOCK_FILE, Lock, SHARED, folders_in_kustomization};

pub struct ChangesSinceBase<'a> {
    host: &'a Host<'a>,
    /// The repository's folder on disk, and the project's folder in it.
    top: PathBuf,
    prefix: String,
    /// The sources from which the base's output was compiled.
    sources: Store<'a>,
    output: Store<'a>,
    /// The controller's output folder.
    folder: String,
    lock: Lock,
    /// The changed paths outside the output.
    changed: Vec<Uncommitted>,
    /// The changed entries of the output folder, and of its shared folder.
    changed_output: BTreeSet<String>,
    shared_stages: Memo<String, bool>,
}

impl<'a> ChangesSinceBase<'a> {
    /// Returns `None` unless the sources of the output at `base` are known.
    pub fn find(host: &'a Host<'a>, git: &Git, base: &OutputLocation, folder: &str) -> Result<Option<Self>> {
        let (Snapshot::Commit { id, folder: base_folder }, Some(head)) = (&base.snapshot, git.head()) else {
            return Ok(None);
        };
        let Some(compiled) =
            compiled_commit(git, git.parse_id(id)?, &join_path(base_folder, folder), base.is_on_output_branch)
        else {
            return Ok(None);
        };
        let since = |commit: &str| -> Result<Vec<Uncommitted>> {
            let state =
                |path: &str| if git.top().join(path).exists() { FileState::Changed } else { FileState::Deleted };
            let paths = git.paths_between(commit, &head.to_string())?;
            Ok(paths.into_iter().map(|path| Uncommitted { state: state(&path), path }).collect())
        };
        let (out, lock) = (join_path(&git.prefix, &base.out), join_path(&git.prefix, LOCK_FILE));
        let is_output = |each: &Uncommitted| Path::new(&each.path).starts_with(&out) || each.path == lock;
        let (mut in_output, mut changed): (Vec<_>, Vec<_>) =
            git.uncommitted_recursive()?.into_iter().partition(is_output);
        changed.extend(since(&compiled.to_string())?.into_iter().filter(|each| !is_output(each)));
        if base.is_on_output_branch {
            in_output.clear();
        } else {
            in_output.extend(since(id)?.into_iter().filter(is_output));
        }
        let (own_folder, mut changed_output) = (PathBuf::from(join_path(&git.prefix, folder)), BTreeSet::new());
        for path in in_output.iter().map(|each| Path::new(&each.path)) {
            let parts =
                Vec::from_iter(path.strip_prefix(&own_folder).into_iter().flatten().map(|part| part.to_string_lossy()));
            match &parts[..] {
                [shared, name, ..] if shared == SHARED => changed_output.insert(format!("{SHARED}/{name}")),
                [cluster, ..] if cluster != SHARED => changed_output.insert(cluster.to_string()),
                [] if !own_folder.starts_with(path) => continue,
                _ => return Ok(None),
            };
        }
        let output = Store { world: host, snapshot: base.snapshot.clone() };
        Ok(Some(Self {
            host,
            top: git.top().canonicalize().unwrap_or_default(),
            prefix: git.prefix.clone(),
            sources: Store { world: host, snapshot: snapshot(Some(compiled), &git.prefix) },
            lock: output.lock()?,
            output,
            folder: folder.to_owned(),
            changed,
            changed_output,
            shared_stages: Memo::default(),
        }))
    }

    /// Returns the Clusters whose documents differ in a file, or `None` if any other document differs.
    fn changed_clusters(&self, file: &str) -> Option<Vec<String>> {
        let now = Store { world: self.host, snapshot: Snapshot::WorkTree };
        let [old, new] =
            [&self.sources, &now].map(|store| documents(file, &store.read(file).ok()?.unwrap_or_default()));
        let ((old_clusters, old_others), (new_clusters, new_others)) = (old?, new?);
        let differs = |name: &&String| old_clusters.get(*name) != new_clusters.get(*name);
        (old_others == new_others)
            .then(|| old_clusters.keys().chain(new_clusters.keys()).filter(differs).cloned().collect())
    }

    fn touched(&self, groups: &[Group]) -> Option<BTreeSet<String>> {
        let mut sources = Vec::new();
        for (path, kind) in self.host.sources_read() {
            match path.strip_prefix(&self.top) {
                Ok(inner) => sources.push((inner.to_owned(), kind)),
                Err(_) if kind == SourcePath::Archive => {}
                Err(_) => return None,
            }
        }
        let mut touched = self.changed_output.clone();
        for change in &self.changed {
            let file = relative_path(Path::new(&self.prefix), Path::new(&change.path));
            let is_in_documents =
                is_yaml(&file) && DOCUMENT_FOLDERS.iter().any(|folder| Path::new(&file).starts_with(folder));
            let readers = Vec::from_iter(groups.iter().filter(|group| group.paths_read.contains(&file)));
            touched.extend(readers.iter().flat_map(|group| &group.clusters).map(|cluster| cluster.name.to_string()));
            let is_document = is_in_documents || file == SETTINGS_FILE;
            if is_document && (readers.is_empty() || change.state != FileState::Changed) {
                touched.extend(self.changed_clusters(&file)?);
            }
            // Anything else that reads the path is a chart, a base, a folder or a symbolic link.
            let is_explained = |path: &Path, kind| match kind {
                SourcePath::File => {
                    path == Path::new(&change.path)
                        && (is_document || !readers.is_empty())
                        && !self.is_linked(path, &sources)
                }
                SourcePath::Folder => {
                    is_document
                        && DOCUMENT_FOLDERS.iter().any(|folder| path == Path::new(&join_path(&self.prefix, folder)))
                        && self.held_documents(&file)
                }
                _ => false,
            };
            if sources.iter().any(|(path, kind)| affects(change, path, *kind, &|| true) && !is_explained(path, *kind)) {
                return None;
            }
        }
        Some(touched)
    }

    /// Whether a symbolic link among the sources leads to a file.
    fn is_linked(&self, file: &Path, sources: &[(PathBuf, SourcePath)]) -> bool {
        let real = self.top.join(file);
        sources
            .iter()
            .any(|(path, _)| path != file && self.top.join(path).canonicalize().is_ok_and(|each| each == real))
    }

    fn held_documents(&self, file: &str) -> bool {
        let old = self.sources.read(file).ok().flatten().and_then(|text| documents(file, &text));
        old.is_some_and(|(clusters, _)| !clusters.is_empty())
    }
}

/// Returns the commit whose sources were last compiled for all clusters, as far as the history shows.
fn compiled_commit(git: &Git, base: Oid, folder: &str, is_on_output_branch: bool) -> Option<Oid> {
    const MOST_COMMITS: usize = 200;
    for commit in git.history(base).take(MOST_COMMITS).filter(|commit| git.changes(*commit, folder)) {
        let published = git.message(commit).as_deref().and_then(Provenance::in_message);
        if published.as_ref().is_some_and(|each| !each.clusters.is_empty()) {
            continue;
        }
        if !is_on_output_branch {
            // Neither side of a merge was compiled with the other side's changes.
            return Some(git.fork_of_merge(commit).unwrap_or(commit));
        }
        return git.parse_id(&published?.source?.id).ok().filter(|source| git.time_of(*source).is_some());
    }
    None
}

/// Returns the hash of each Cluster in a file by its name, and the hashes of the file's other documents.
fn documents(name: &str, text: &str) -> Option<(BTreeMap<String, Digest>, Vec<Digest>)> {
    let (mut clusters, mut others) = (BTreeMap::new(), Vec::new());
    for node in yaml::read_nodes(&SourceFile::detached(name, text), &mut Report::default()).ok()? {
        let field = |key| node.get(key).and_then(yaml::Node::as_typed);
        if field("kind").and_then(Kind::named) == Some(Kind::Cluster)
            && let Some(cluster) = field("name")
        {
            clusters.insert(cluster.to_owned(), node.digest());
        } else {
            others.push(node.digest());
        }
    }
    Some((clusters, others))
}

impl SinceBase for ChangesSinceBase<'_> {
    fn untouched(&self, groups: &[Group]) -> BTreeSet<ClusterName> {
        let Some(touched) = self.touched(groups) else { return BTreeSet::new() };
        let names = groups.iter().flat_map(|group| &group.clusters).map(|cluster| &cluster.name);
        names.filter(|name| !touched.contains(name.as_str())).cloned().collect()
    }

    fn changes_shared(&self, stage: &str) -> bool {
        self.shared_stages.get(stage.to_owned(), || {
            let listing = self.output.read(&format!("{}/{SHARED}/{stage}/{KUSTOMIZATION_FILE}", self.folder));
            let Ok(Some(listing)) = listing else { return true };
            folders_in_kustomization(&listing)
                .chain([stage])
                .any(|name| self.changed_output.contains(&format!("{SHARED}/{name}")))
        })
    }

    fn base_lock(&self) -> &Lock {
        &self.lock
    }
}

//! What the importers share: finding charts, and naming the old tool's files from the new project.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::credentials;
use super::live::LiveCluster;
use super::model::{OldCluster, as_label};
use super::places::place;
use super::request::ImportOptions;
use super::values::{escaped, merge_values};
use crate::base::diagnostic::{Context, Diagnostic, Report, Result};
use crate::base::json::text;
use crate::base::paths::{inner_path, join_path, normal_path, slashed};
use crate::base::words::join;
use crate::base::yaml;
use crate::compile::helm::chart::{Chart, ChartLocation};
use crate::compile::load::project::Project;
use crate::compile::world::ProjectFiles;
use crate::compile::world::kustomize::is_commit;
use crate::host::chart_versions::Repositories;
use crate::host::files::{private_folder, read_source};
use crate::host::git::command::GitCommand;
use crate::host::git::repository::Git;
use crate::host::helm::charts::OpenChart;
use crate::host::helm::charts::dependency_folders;
use crate::host::new_files::copy_into;
use crate::host::workspace::last_parts;
use crate::host::world::Host;
use crate::kubernetes::{VersionRange, parse_version};
use crate::language::GitSource;
use crate::secrets::without_login;

pub struct Importer<'a> {
    pub options: &'a ImportOptions,
    pub host: &'a Host<'a>,
    /// The project as it is before the import. It may be only the catalog.
    pub project: &'a Project,
    /// The project's folder, absolute.
    pub root: PathBuf,
    /// The folder that the command runs for, absolute. It differs from `root` if nothing is to be written.
    pub checkout: PathBuf,
    /// The name of the new Recipe.
    pub recipe: String,
    pub repositories: Repositories<'a>,
    /// The files and folders to copy into the project, by their paths there.
    pub copies: RefCell<BTreeMap<String, PathBuf>>,
    /// A copy of each repository, for the old tools that write into the folder that they build.
    pub scratch: RefCell<BTreeMap<PathBuf, TempDir>>,
}

/// The files of a Git repository.
#[derive(Clone)]
pub struct Tree {
    /// An absolute path.
    pub root: PathBuf,
    /// Set if the repository has been fetched, and is not the user's own checkout.
    pub remote: Option<GitSource>,
    /// The URL of the checkout's origin.
    origin: Option<String>,
}

impl Tree {
    /// Returns the checkout that has `path`. Outside Git, returns `fallback`.
    pub fn around(path: &Path, fallback: &Path) -> Result<Self> {
        let git = Git::discover(if path.is_dir() { path } else { path.parent().unwrap_or(path) })?;
        let root = git.as_ref().map_or(fallback, Git::top);
        Ok(Self { root: absolute(root)?, remote: None, origin: git.as_ref().and_then(Git::origin_url) })
    }

    pub fn at(root: &Path) -> Self {
        Self { root: root.to_owned(), remote: None, origin: None }
    }

    /// Only the last part of the URL is compared, because a repository has several URLs, and forks have other owners.
    pub fn is_checkout_of(&self, url: &str) -> bool {
        let own = self.origin.clone().unwrap_or(slashed(&self.root));
        last_parts(&own, 1) == last_parts(url, 1)
    }

    /// Returns where a path of the repository is on disk. Fails if the path leaves the repository.
    pub fn join(&self, path: &str) -> Result<PathBuf> {
        let inner = inner_path(&normal_path(path.trim_start_matches('/')));
        Ok(self.root.join(inner.context(|| format!("{path} is outside its repository"))?))
    }
}

pub fn absolute(path: &Path) -> Result<PathBuf> {
    path.canonicalize().context(|| format!("cannot read {}", path.display()))
}

impl Importer<'_> {
    pub fn folder(&self) -> String {
        format!("recipes/{}", self.recipe)
    }

    /// Reads the live cluster of each of `clusters` that has one. A context without a name goes by its position.
    pub fn connect(&self, clusters: &mut [OldCluster]) -> Result<()> {
        for (index, (name, access)) in self.options.live.iter().enumerate() {
            let position = match name {
                Some(name) => clusters.iter().position(|cluster| cluster.name == as_label(name)),
                None if self.options.live.len() == clusters.len() => Some(index),
                None => None,
            };
            let Some(position) = position else {
                let names = join(clusters.iter().map(|cluster| &cluster.name));
                let error = Diagnostic::error("cannot tell which cluster each `--context` is");
                return error.hint(format!("write `--context CLUSTER=CONTEXT`; the clusters are {names}")).into();
            };
            clusters[position].live = Some(LiveCluster::read(access)?);
        }
        Ok(())
    }

    /// Fetches a repository. A branch is pinned to its latest commit.
    pub fn fetch(&self, url: &str, revision: &str, report: &mut Report) -> Result<Tree> {
        let mirrored = self.project.settings.mirrored(url);
        let mut reference = revision.trim_start_matches("refs/tags/").to_owned();
        let (repository, name) = (without_login(url), if revision.is_empty() { "HEAD" } else { revision });
        if !is_commit(revision) {
            let listed = GitCommand::new(&self.root, &["ls-remote", "--", &mirrored, name]).text();
            let listed = listed.map_err(|_| {
                Diagnostic::unverified(format!("cannot read {repository}"))
                    .hint("check the network and your Git credentials")
            })?;
            if !listed.contains(&format!("refs/tags/{reference}")) {
                let commit = listed
                    .split_whitespace()
                    .next()
                    .context(|| format!("{repository} has no tag or branch `{name}`"))?;
                reference = commit.to_owned();
                report.push(place(
                    format!("the branch {name} of {repository} is pinned to its latest commit"),
                    "to update, change `?ref=` to a later commit or to a tag",
                ));
            }
        }
        let source = GitSource { repository, url: mirrored, reference };
        self.host.check_out(&source, None)?;
        let root = absolute(&self.host.on_disk(&source.path_of("").unwrap_or_default()))?;
        Ok(Tree { root, remote: Some(source), origin: None })
    }

    /// Returns where a path of `tree` is in a copy that may be changed.
    pub fn in_scratch_copy(&self, tree: &Tree, path: &Path) -> Result<PathBuf> {
        let mut copies = self.scratch.borrow_mut();
        if !copies.contains_key(&tree.root) {
            let copy = private_folder().context(|| "cannot create a temporary folder".into())?;
            copy_into(&tree.root, copy.path())?;
            copies.insert(tree.root.clone(), copy);
        }
        Ok(copies[&tree.root].path().join(path.strip_prefix(&tree.root).unwrap_or(path)))
    }

    /// Opens the chart of a `chart` field that names a repository.
    pub fn open_chart(&self, chart: &Value) -> Result<Arc<OpenChart>> {
        let [repository, name, version] = ["repository", "name", "version"].map(|field| text(&chart[field]).to_owned());
        let location = ChartLocation::Remote { url: self.project.settings.mirrored(&repository), repository };
        self.host.helm.open(&Chart { name, version, location }, None)
    }

    /// Returns how the project can name a path where it is, and the path under which the host reads it.
    pub fn in_place(&self, tree: &Tree, path: &Path) -> Option<(String, String)> {
        if let Some(source) = &tree.remote {
            let inner = slashed(path.strip_prefix(&tree.root).ok()?);
            return Some((format!("{}//{inner}?ref={}", source.repository, source.reference), source.path_of(&inner)?));
        }
        let inner = slashed(path.strip_prefix(&self.root).ok()?);
        Some((inner.clone(), inner)).filter(|(inner, _)| !inner.is_empty())
    }

    /// Returns the project's name for a file or folder. One that is outside the project is copied into it.
    pub fn keep(&self, tree: &Tree, path: &Path) -> String {
        if tree.remote.is_none()
            && let Some((inner, _)) = self.in_place(tree, path)
        {
            return inner;
        }
        let inner = slashed(path.strip_prefix(&tree.root).unwrap_or(path));
        let copy = join_path(&format!("{}/copied", self.folder()), inner.trim_start_matches('/'));
        if path.exists() {
            self.copies.borrow_mut().insert(copy.clone(), path.to_owned());
        }
        copy
    }

    /// Returns the `chart` field for a chart's folder or archive.
    pub fn chart_in(&self, tree: &Tree, path: &Path) -> Result<Value> {
        let path = absolute(path)?;
        if tree.remote.is_some()
            && let Some((url, _)) = self.in_place(tree, &path)
        {
            return Ok(json!({"path": url}));
        }
        for dependency in dependency_folders(&path) {
            self.keep(tree, &dependency);
        }
        Ok(json!({"path": self.keep(tree, &path)}))
    }

    /// Returns the `chart` field for a chart in a repository. A range is pinned to `running`, or else to its newest version.
    pub fn chart(
        &self,
        (url, name): (&str, &str),
        wanted: &str,
        running: Option<String>,
        report: &mut Report,
    ) -> Value {
        let repository = without_login(url.trim_end_matches('/'));
        let is_exact = parse_version(wanted).is_some() && wanted.matches('.').count() >= 2;
        let version = if is_exact { Some(wanted.to_owned()) } else { running };
        let version = version.or_else(|| {
            let range = VersionRange::parse(wanted);
            let is_allowed = |version: &String| {
                let is_prerelease = parse_version(version).is_none_or(|version| !version.pre.is_empty());
                let fits =
                    ["", "*", "x"].contains(&wanted) || range.as_ref().is_some_and(|range| range.allows(version));
                fits && (!is_prerelease || wanted.contains('-'))
            };
            let published = self.repositories.versions(&self.project.settings.mirrored(&repository), name).ok()?;
            let newest = published.into_iter().filter(is_allowed).max_by_key(|version| parse_version(version))?;
            let message =
                format!("the chart {name} had no exact version, and is pinned to {newest}, the newest that fits");
            report.push(place(message, "check that this is the version that runs, or import with `--context`"));
            Some(newest)
        });
        // The compiler refuses a range that is left, and says where it is.
        json!({"repository": repository, "name": name, "version": version.unwrap_or(if wanted.is_empty() { "*" } else { wanted }.into())})
    }

    /// Reads a values file. Returns its values, and its entry for `valuesFiles` if the file can stay as it is.
    pub fn values_file(&self, tree: &Tree, path: &Path, is_optional: bool) -> Result<(Value, Option<(Value, Value)>)> {
        let (mut values, mut as_compiled) = (json!({}), json!({}));
        let path = Path::new(&normal_path(&slashed(path))).to_owned();
        let mut can_stay = true;
        if path.exists() || !is_optional {
            let file = read_source(&path, &path.to_string_lossy())?;
            let documents = yaml::read_kubernetes_nodes(&file, &mut Report::default());
            for document in documents.map_err(|errors| errors.map(Diagnostic::unquoted))? {
                merge_values(&mut values, &document.to_value());
                merge_values(&mut as_compiled, &document.without_empty_keys().to_value());
            }
            can_stay = credentials::paths_in(&values, &Default::default()).is_empty()
                && escaped(&values) == values
                && fs::read_to_string(&path).is_ok_and(|text| !crate::secrets::has_login(&text));
        }
        let entry = can_stay.then(|| self.keep(tree, &path));
        let entry = entry.map(|path| if is_optional { json!({"path": path, "optional": true}) } else { json!(path) });
        Ok((values, entry.map(|entry| (entry, as_compiled))))
    }
}

//! `vendor`: copies every chart and Git commit that the lock pins into a folder.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use serde::Serialize;

use crate::base::diagnostic::{Context, Diagnostic, Report, Result};
use crate::base::parallel::in_parallel;
use crate::base::words::join;
use crate::compile::helm::chart::{Chart, ChartLocation};
use crate::compile::load::project::Project;
use crate::compile::world::kustomize::is_remote;
use crate::compile::{BuildOptions, Compiler};
use crate::host::git::bare::Bare;
use crate::host::git::repository::Git;
use crate::host::vendored::{VENDOR_FOLDER, archive_name, pack_name};
use crate::host::workspace::Workspace;
use crate::host::world::Host;
use crate::language::{Delivery, GitSource};
use crate::publish::baseline::BaselineFinder;
use crate::store::snapshot::{Snapshot, Store};
use crate::store::{LOCK_FILE, Lock, pinned_digest};

#[derive(Serialize)]
pub struct Vendored {
    pub folder: String,
    /// The name of each file, and its entry in the lock.
    pub files: BTreeMap<String, String>,
    /// The files that were deleted, because the lock no longer pins them.
    pub deleted: Vec<String>,
}

/// Fills `folder`, or else the project's own vendor folder.
pub fn vendor(
    workspace: &Workspace,
    folder: Option<&Path>,
    options: &BuildOptions,
    report: &mut Report,
) -> Result<Vendored> {
    let host = workspace.host(options.chart_dir.as_deref());
    let project = workspace.load_with(&host, report)?;
    let lock = stored_lock(workspace, &host, &project)?;
    check_coverage(&host, &project, &lock, options, report)?;
    let path = folder.map_or(workspace.root.join(VENDOR_FOLDER), Path::to_owned);
    fs::create_dir_all(&path).context(|| format!("cannot create {}", path.display()))?;
    let write = |name: &str, bytes: &[u8]| {
        fs::write(path.join(name), bytes).context(|| format!("cannot write {}", path.join(name).display()))
    };

    let mut files = BTreeMap::new();
    let charts =
        Vec::from_iter(lock.charts.iter().filter_map(|(key, pin)| Some((remote_chart(&project, key)?, key, pin))));
    for (chart, key, pin) in &charts {
        if let Some(other) =
            files.insert(archive_name(chart), (*key).clone()).filter(|other| lock.charts[other] != **pin)
        {
            let message = format!("{other} and {key} differ, but both would be stored as {}", archive_name(chart));
            return Diagnostic::error(message).hint("take the chart from one repository").into();
        }
    }
    in_parallel(&charts, report, |(chart, key, pin), _| {
        let opened = host.helm.open(chart, pinned_digest(pin).as_ref())?;
        if pinned_digest(pin).as_ref() != Some(&opened.digest) {
            let error = Diagnostic::error(format!("the archive of {key} is not the one that {LOCK_FILE} pins"));
            return error.hint("review the change with `aicr diff --update-lock`").into();
        }
        write(&archive_name(chart), &fs::read(opened.path()?).context(|| format!("cannot copy {chart}"))?)
    })?;
    for (key, commit) in &lock.git {
        files.insert(pack_name(commit), key.clone());
        if Bare::of_pack(&path.join(pack_name(commit)), commit).is_err() {
            write(&pack_name(commit), &pinned_commit(&project, key, commit)?.pack()?)?;
        }
    }
    // Any other folder may be shared with other projects.
    let deleted = if folder.is_none() { delete_others(&path, &files)? } else { Vec::new() };
    Ok(Vendored { folder: folder.unwrap_or(Path::new(VENDOR_FOLDER)).display().to_string(), files, deleted })
}

/// Returns the lock of the work tree, with the pins of the output's own branch if there is such a branch.
fn stored_lock(workspace: &Workspace, host: &Host, project: &Project) -> Result<Lock> {
    let mut lock = Store { world: host, snapshot: Snapshot::WorkTree }.lock()?;
    if let Some(git) = Git::discover(&workspace.root)? {
        let finder = BaselineFinder::new(host, &git, project);
        let location = finder.in_commit(finder.tip_of(&project.settings.branch)?)?;
        if let Some(location) = location.filter(|location| location.is_on_output_branch) {
            lock.keep_pins_of(&Store { world: host, snapshot: location.snapshot }.lock()?);
        }
    }
    Ok(lock)
}

/// Fails if the lock lacks a pin. Warns of each input that would still need a network.
fn check_coverage(
    host: &Host,
    project: &Project,
    lock: &Lock,
    options: &BuildOptions,
    report: &mut Report,
) -> Result<()> {
    let compiler = Compiler::new(host, project, options, project.settings.target, &Default::default())?;
    let (mut unpinned, mut linked, mut bases) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
    let found = compiler.plans(report, |prepared| prepared.stack)?;
    for (group, stack) in &found {
        unpinned.extend(group.commits.keys().filter(|key| !lock.git.contains_key(*key)).cloned());
        for component in stack.components.values() {
            if component.delivery == Delivery::Linked {
                linked.insert(&component.name);
            } else {
                unpinned.extend(
                    component.chart.iter().filter_map(Chart::lock_key).filter(|key| !lock.charts.contains_key(key)),
                );
            }
            bases.extend(component.spec.kustomize.iter().filter(|base| is_remote(base)).map(|_| &component.name));
        }
    }
    if !linked.is_empty() {
        let message = format!("the charts of {} are linked, so the controller downloads them", join(linked));
        report.push(Diagnostic::warning(message).hint("set `charts: rendered`, compile, and run `aicr vendor` again"));
    }
    if !bases.is_empty() {
        let message = format!("Kustomize downloads the remote bases of {}", join(bases));
        report.push(Diagnostic::warning(message).hint("copy each base into the project"));
    }
    if !unpinned.is_empty() {
        let error = Diagnostic::error(format!("{LOCK_FILE} does not pin {}", join(unpinned)));
        return error.hint("run `aicr compile` first").into();
    }
    Ok(())
}

/// Returns `None` for an archive that is in the project or in a Git repository.
fn remote_chart(project: &Project, lock_key: &str) -> Option<Chart> {
    let (address, version) = lock_key.rsplit_once('@')?;
    let (repository, name) = address.rsplit_once('/').filter(|(repository, _)| repository.contains("://"))?;
    let location = ChartLocation::Remote { repository: repository.into(), url: project.settings.mirrored(repository) };
    Some(Chart { name: name.into(), version: version.into(), location })
}

fn pinned_commit(project: &Project, lock_key: &str, commit: &str) -> Result<Bare> {
    let source =
        GitSource::of_lock_key(lock_key).context(|| format!("{LOCK_FILE} has the invalid entry {lock_key}"))?;
    let bare = Bare::fetch(&GitSource { url: project.settings.mirrored(&source.repository), ..source })?;
    if bare.commit != commit {
        let error = Diagnostic::error(format!("the tag {lock_key} has moved since {LOCK_FILE} pinned it"));
        return error.hint("review the change with `aicr diff --update-lock`").into();
    }
    Ok(bare)
}

fn delete_others(folder: &Path, kept: &BTreeMap<String, String>) -> Result<Vec<String>> {
    let mut deleted = Vec::new();
    for entry in fs::read_dir(folder).context(|| format!("cannot read {}", folder.display()))?.flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        if !kept.contains_key(&name) && (name.ends_with(".tgz") || name.ends_with(".pack")) {
            fs::remove_file(entry.path()).context(|| format!("cannot delete {}", entry.path().display()))?;
            deleted.push(name);
        }
    }
    deleted.sort();
    Ok(deleted)
}

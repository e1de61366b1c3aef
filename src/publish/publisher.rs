//! The steps that every way of publishing shares.

use git2::Oid;

use super::baseline::BaselineFinder;
use super::request::{ChangedFile, Compilation, PublishAction, Publishing};
use super::safeguards::refuse_uncommitted_sources;
use super::since_base::ChangesSinceBase;
use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::progress::{Progress, during};
use crate::compile::load::project::Project;
use crate::compile::{BuildOptions, Compiler};
use crate::host::git::repository::Git;
use crate::host::interrupt;
use crate::host::output::write_changes;
use crate::host::workspace::{Workspace, published_folder, targets_in_use};
use crate::host::world::Host;
use crate::language::Target;
use crate::review::findings::Review;
use crate::review::fleet::compile_and_review;
use crate::review::hazard::HazardKind;
use crate::review::report::commit::{Provenance, SourceCommit, commit_message};
use crate::review::report::refusal::refuse_open_hazards;
use crate::review::unused_accepts::report_unused_accepts;
use crate::store::baseline::OutputLocation;
use crate::store::changes::FileChanges;
use crate::store::history::Baselines;
use crate::store::snapshot::{Snapshot, Store};
use crate::store::{HEADER, LOCK_FILE, TargetOutput};

pub struct Publisher<'a> {
    pub workspace: &'a Workspace<'a>,
    pub options: &'a BuildOptions,
    pub publishing: &'a Publishing<'a>,
}

/// Compiled output that has no unaccepted hazards and is not stored yet.
pub struct NewOutput {
    pub compiled: TargetOutput,
    pub review: Review,
    /// The `out` folder from aicr.yaml.
    pub out: String,
    pub other_targets: Vec<Target>,
}

impl Publisher<'_> {
    /// Calls `publish` for the first controller, and then for each other controller that the first call returns.
    pub fn for_each_target(&self, mut publish: impl FnMut(&Publisher) -> Result<Vec<Target>>) -> Result<()> {
        for target in publish(self)? {
            publish(&Publisher { options: &BuildOptions { target: Some(target), ..self.options.clone() }, ..*self })?;
        }
        Ok(())
    }

    pub fn host(&self) -> Host<'_> {
        self.workspace.host(self.options.chart_dir.as_deref())
    }

    /// Whether a project path is generated output that this run may write or delete, rather than a user's file.
    pub fn is_output(&self, output: &NewOutput, path: &str) -> bool {
        let is_generated = || match std::fs::read(self.workspace.root.join(path)) {
            Ok(bytes) => bytes.starts_with(HEADER.trim_end().as_bytes()) || output.compiled.has_file(path),
            Err(_) => true,
        };
        path == LOCK_FILE || (output.compiled.replaces(path) && is_generated())
    }

    pub fn compile(
        &self,
        host: &Host,
        project: &Project,
        git: Option<&Git>,
        baselines: &Baselines,
        report: &mut Report,
    ) -> Result<NewOutput> {
        let mut targets = self.targets(host, project, baselines)?;
        let compiler = Compiler::new(host, project, self.options, targets.remove(0), baselines)?;
        let mut changes = None;
        if self.publishing.action == PublishAction::Check
            && let Some(base) = self.publishing.base
        {
            let git = Git::require(git)?;
            if let Some(base) = BaselineFinder::new(host, git, project).in_commit(Some(git.resolve(base)?))? {
                changes = ChangesSinceBase::find(host, git, &base, &compiler.target_folder())?;
            }
        }
        let compiler = compiler.skipping(changes.as_ref());
        let (compiled, review) = compile_and_review(&compiler, published_folder(project, git), report)?;
        refuse_open_hazards(&review)?;
        self.refuse_unreviewed_catalog(&compiler, &compiled, published_folder(project, git), baselines)?;
        if git.is_some_and(|git| BaselineFinder::new(host, git, project).is_deployed(&compiler.history.followed)) {
            report_unused_accepts(&[(&compiler, &review)], report);
        }
        suggest_shared_layout(project, &compiled, report);
        if self.publishing.action == PublishAction::Push {
            refuse_uncommitted_sources(Git::require(git)?, &host.sources_read())?;
        }
        Ok(NewOutput { compiled, review, out: project.settings.out.clone(), other_targets: targets })
    }

    /// One lock file serves every cluster and controller. Once it pins a new catalog, nothing shows that the catalog
    /// has changed, so the output that this run leaves out must pass the `upgrade` hazard now.
    fn refuse_unreviewed_catalog(
        &self,
        compiler: &Compiler,
        compiled: &TargetOutput,
        folder: &str,
        baselines: &Baselines,
    ) -> Result<()> {
        if !self.options.updates_lock || compiled.lock.catalog == compiler.history.lock()?.catalog {
            return Ok(());
        }
        let all_clusters = BuildOptions { clusters: Vec::new(), ..self.options.clone() };
        for target in Target::ALL.into_iter().filter(|target| *target != compiled.target || !compiled.is_complete) {
            let other = Compiler::new(compiler.world, compiler.project, &all_clusters, target, baselines)?;
            if other.history.has_anything_in(&other.target_folder())? {
                let (_, mut review) = compile_and_review(&other, folder, &mut Report::default())?;
                review.hazards.retain(|hazard| hazard.change.kind == HazardKind::Upgrade);
                refuse_open_hazards(&review)?;
            }
        }
        Ok(())
    }

    /// Returns the controllers to compile for. There is always at least one.
    pub fn targets(&self, host: &Host, project: &Project, baselines: &Baselines) -> Result<Vec<Target>> {
        if let Some(target) = self.options.target {
            return Ok(vec![target]);
        }
        let (on_disk, committed) = (&[OutputLocation::work_tree(&project.settings.out)][..], &baselines.committed[..]);
        let locations = if self.publishing.branch.is_some() { [committed, on_disk] } else { [on_disk, committed] };
        targets_in_use(host, project, &locations.concat())
    }

    pub fn message(&self, git: &Git, source: Option<Oid>, output: &NewOutput, changes: &FileChanges) -> String {
        let compiled = &output.compiled;
        let provenance = Provenance {
            target: compiled.target,
            clusters: if compiled.is_complete { Vec::new() } else { compiled.outputs.keys().cloned().collect() },
            branch: self.publishing.branch.map(str::to_owned),
            source: source.and_then(|id| Some(SourceCommit { id: id.to_string(), time: git.time_of(id)? })),
        };
        commit_message(&output.review, changes, self.options, &provenance)
    }

    pub fn committing<T>(&self, changes: &FileChanges, commit: impl FnOnce() -> T) -> T {
        const MANY_FILES: usize = 2000;
        if changes.files().nth(MANY_FILES).is_some() {
            (self.workspace.progress)(Progress::HandedToGit("committing"));
        }
        interrupt::after(commit)
    }

    pub fn changes_to(&self, snapshot: Snapshot, output: &NewOutput, report: &mut Report) -> Result<FileChanges> {
        let store = Store { world: &self.workspace.host(None), snapshot };
        during(self.workspace.progress, "comparing files", || FileChanges::find(&store, &output.compiled, report))
    }

    pub fn update_work_tree(&self, output: &NewOutput, report: &mut Report) -> Result<FileChanges> {
        let changes = self.changes_to(Snapshot::WorkTree, output, report)?;
        if self.publishing.action != PublishAction::Check {
            self.announce_overwrites(&changes);
            let write = || write_changes(&self.workspace.root, &output.out, &changes);
            during(self.workspace.progress, "writing files", write)?;
        }
        Ok(changes)
    }

    pub fn announce_overwrites(&self, changes: &FileChanges) {
        for path in changes.hand_edits() {
            (self.publishing.on_overwrite)(&path);
        }
    }
}

/// Suggests `layout: shared` for large output. A copy for each cluster is easier to read, but slows down clones.
fn suggest_shared_layout(project: &Project, compiled: &TargetOutput, report: &mut Report) {
    const LARGE_MEGABYTES: usize = 100;
    let files = compiled.outputs.values().flat_map(|output| output.files.values());
    let megabytes = files.map(|text| text.body().len()).sum::<usize>() / 1_000_000;
    if project.settings.layout.is_none() && compiled.outputs.len() > 1 && megabytes >= LARGE_MEGABYTES {
        let message =
            format!("{} holds {megabytes} MB, because each cluster has a copy of every object", compiled.folder);
        let warning = Diagnostic::warning(message)
            .hint("to store identical objects once, set `layout: shared` in aicr.yaml; Git's diffs then show hashes")
            .hint("to keep readable files for each cluster, set `layout: own`");
        report.push(warning);
    }
}

pub fn compilation(output: &NewOutput, changes: &FileChanges, commit: Option<Oid>) -> Compilation {
    let new_clusters = changes.clusters.iter().filter(|change| change.is_new);
    Compilation {
        target: output.compiled.target,
        folder: output.compiled.folder.clone(),
        cluster_count: output.compiled.outputs.len() + output.compiled.skipped.len(),
        changed_files: changes.files().map(|(path, text)| ChangedFile { path, is_deleted: text.is_none() }).collect(),
        hand_edits: changes.hand_edits(),
        new_clusters: new_clusters.map(|change| change.folder.clone()).collect(),
        commit: commit.map(|commit| commit.to_string()),
        other_targets: output.other_targets.clone(),
    }
}

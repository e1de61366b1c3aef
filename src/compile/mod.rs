//! The compiler: from a project to the files of each cluster. It reaches the outside only through
//! [`World`], and never prints.
//!
//! [`load_project`] reads the project once. [`Compiler::compile`] shows the remaining phases in order, and [`fleet`] runs
//! that function once for each group of identical clusters.

mod accepted;
pub mod catalog;
pub mod check;
pub mod emit;
pub mod fleet;
pub mod group;
mod groups;
pub mod hand_edits;
pub mod helm;
pub mod load;
pub mod plan;
pub mod resolve;
pub mod sources;
pub mod stack;
pub mod trace;
pub mod transform;
mod unchanged;
mod unmet_requirements;
pub mod world;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::language::{HazardName, Target};
use crate::store::history::{Baselines, History};
use crate::store::{Lock, target_folder};
use check::Checker;
use emit::emitter::Prepared;
use emit::left_behind::LeftBehindFinder;
use group::{Group, SinceBase};
use hand_edits::HandEditFinder;
use helm::variants::Families;
use load::project::Project;
use plan::Plan;
use resolve::overrides::Overrides;
use stack::Stack;
use transform::Expanded;
use world::World;
use world::group_output::PinnedInputs;
use world::recording::RecordingFiles;

/// Reads the project and the catalog. Each cluster then has the fields that it inherits.
pub fn load_project(world: &dyn World, report: &mut Report) -> Result<Project> {
    resolve::inherit::complete_clusters(load::load(world, report)?, report)
}

/// What to compile, and with which changes to the sources.
#[derive(Clone, Default)]
pub struct BuildOptions {
    /// The clusters to compile. Empty means all.
    pub clusters: Vec<String>,
    /// The controller to compile for. `None` means the project's setting.
    pub target: Option<Target>,
    pub overrides: Overrides,
    /// A folder of chart archives to use instead of the network.
    pub chart_dir: Option<PathBuf>,
    /// Whether to accept a changed Helm version, chart archive or catalog entry into the lock (`--update-lock`).
    pub updates_lock: bool,
    /// Whether to drop earlier removals from the output (`--tidy`).
    pub is_tidying: bool,
    /// The names of the hazards that this run accepts, and records in its commit (`--accept`).
    pub accepted: Vec<String>,
}

/// One run of the compiler for one controller. It writes nothing.
pub struct Compiler<'a> {
    pub world: &'a dyn World,
    pub project: &'a Project,
    pub options: &'a BuildOptions,
    pub target: Target,
    pub history: History<'a>,
    /// If this is set, a cluster that is the same as in a base commit is not compiled.
    since_base: Option<&'a dyn SinceBase>,
    /// Whether `since_base` has left a cluster out.
    pub has_skipped: AtomicBool,
    /// The pins that Helm, the chart archives and the catalog must match.
    locked: Lock,
    /// The names under `accept` that have silenced a warning.
    answered: Mutex<BTreeSet<HazardName>>,
    hand_edits: HandEditFinder<'a>,
    left_behind: LeftBehindFinder<'a>,
}

impl<'a> Compiler<'a> {
    pub fn new(
        world: &'a dyn World,
        project: &'a Project,
        options: &'a BuildOptions,
        target: Target,
        baselines: &Baselines,
    ) -> Result<Self> {
        let history = History::choose(world, baselines, &project.settings.out, target)?;
        load::shadowed::refuse_if_branch_disagrees(project, &history)?;
        let stored_lock = history.lock()?;
        let locked = if options.updates_lock { Lock::default() } else { stored_lock };
        Ok(Self {
            world,
            project,
            options,
            target,
            history,
            since_base: None,
            has_skipped: AtomicBool::new(false),
            locked,
            answered: Mutex::default(),
            hand_edits: HandEditFinder::new(world),
            left_behind: LeftBehindFinder::new(project),
        })
    }

    /// Runs the phases for a group's first cluster, and so for the whole group. [`Prepared::emit`] then gives each cluster of the
    /// group its files.
    ///
    /// `observe` sees the objects and their plan. The phases go on after an error wherever they can, so the result may come with errors in `report`.
    fn compile(
        &self,
        group: &Group,
        families: &Families,
        observe: &mut dyn FnMut(&[Expanded], &Plan),
        report: &mut Report,
    ) -> Result<(Prepared, PinnedInputs)> {
        let Self { world, project, options, target, .. } = *self;

        // Resolve: merge the layers, and find each component's sources. Grouping has reported the warnings.
        let files = RecordingFiles::new(world, &self.locked);
        let stack =
            Arc::new(Stack::resolve(&files, project, &group.clusters[0], &options.overrides, &mut Report::default())?);
        if files.digest() != group.files_read {
            return Diagnostic::error("files were added or deleted while compiling")
                .hint("run the command again")
                .into();
        }

        // Transform: run Helm, Kustomize and the templates, and apply patches.
        let expanded = transform::expand(world, project, target, &stack, (&self.locked, families), report);

        // Plan: put the objects into stages, and order the stages.
        let is_complete = expanded.len() == stack.components.len();
        let plan = is_complete.then(|| plan::plan(project, target, &stack, &expanded, report));
        let plan = plan.and_then(|plan| report.keep(plan));

        // Check: validate each object, and look for credentials.
        let checker = Checker { world, project, target, stack: &stack };
        let Some(plan) = plan else {
            let plan = plan::unordered(target, &expanded, report);
            observe(&expanded, &plan);
            check::check(&checker, &expanded, &plan, report);
            return Err(std::mem::take(report));
        };
        observe(&expanded, &plan);
        check::check(&checker, &expanded, &plan, report);

        // Emit: turn the plan into the objects of one controller.
        let prepared = emit::prepare(target, stack.clone(), plan, &expanded, report)?;

        let charts = expanded.iter().flat_map(|each| &each.renders).map(|render| &render.chart);
        Ok((prepared, PinnedInputs::of(world, &self.locked, charts)?))
    }

    /// Returns the controller's output folder, relative to the project's root.
    pub fn target_folder(&self) -> String {
        target_folder(&self.project.settings.out, self.target)
    }
}

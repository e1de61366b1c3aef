//! One run of the whole compiler for one target. It writes nothing.

use super::workspace::BuildOptions;
use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::paths::join_path;
use crate::change::fleet::{Compiled, emit_and_compare};
use crate::change::history::{History, Situation};
use crate::change::obstacles::report_obstacles;
use crate::change::store::Store;
use crate::compile::build::{Build, Builder};
use crate::compile::emit::emitter::EmitOptions;
use crate::compile::load::project::Project;
use crate::compile::world::World;
use crate::inventory::{Lock, target_folder};
use crate::language::Target;

pub struct Run<'a> {
    pub world: &'a dyn World,
    pub project: &'a Project,
    pub options: &'a BuildOptions,
    pub target: Target,
    history: History<'a>,
}

impl<'a> Run<'a> {
    pub fn new(
        world: &'a dyn World,
        project: &'a Project,
        options: &'a BuildOptions,
        target: Target,
        situation: &Situation,
    ) -> Self {
        let history = History::choose(world, situation, &project.settings.out, target);
        Self { world, project, options, target, history }
    }

    /// What the new output replaces.
    pub fn replaced(&self) -> &Store<'a> {
        &self.history.replaced
    }

    /// The checked plans, and the lock to store with their output.
    pub fn build(&self, report: &mut Report) -> Result<(Build, Lock)> {
        let Self { world, project, options, target, .. } = *self;
        // A project whose last cluster was removed still has that removal to review.
        if project.clusters.is_empty() && !self.history.has_anything_in(&target_folder(&project.settings.out, target)) {
            let error = Diagnostic::error("the project has no cluster");
            return error.hint("add a `kind: Cluster` document under recipes/").into();
        }
        let stored_lock = self.history.lock()?;
        let locked = if options.updates_lock { &Lock::default() } else { &stored_lock };
        let build =
            Builder { world, project, target, overrides: &options.overrides, locked, precedents: Default::default() }
                .build(&options.clusters, report)?;
        let mut lock = build.pins.clone();
        if !build.is_complete {
            lock.keep_pins_of(&stored_lock);
        }
        Ok((build, lock))
    }

    /// `published_folder` is where the project is in the repository that the controller reads.
    pub fn compile(&self, published_folder: &str, report: &mut Report) -> Result<(Compiled, Lock)> {
        let (build, lock) = self.build(report)?;
        report_obstacles(&build, &self.history, report)?;
        let options = EmitOptions {
            project: self.project,
            target: self.target,
            path: join_path(published_folder, &target_folder(&self.project.settings.out, self.target)),
            is_tidying: self.options.is_tidying,
        };
        Ok((emit_and_compare(&options, &build, &self.history, report)?, lock))
    }
}

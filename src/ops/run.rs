//! One run of the whole compiler for one target. It writes nothing.

use super::workspace::BuildOptions;
use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::paths::join_path;
use crate::change::fleet::{Compiled, Fleet};
use crate::change::history::{History, Situation};
use crate::change::obstacles::report_obstacles;
use crate::change::store::Store;
use crate::compile::build::{Builder, Group};
use crate::compile::emit::emitter::{EmitOptions, Prepared};
use crate::compile::load::project::Project;
use crate::compile::sources::precedent::Precedents;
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

    /// What `look` makes of each group's checked plan.
    pub fn plans<T: Send>(&self, report: &mut Report, look: impl Fn(Prepared) -> T + Sync) -> Result<Vec<(Group, T)>> {
        let builder = self.builder()?;
        let groups = builder.groups(&self.options.clusters, report)?;
        let (seen, _) = builder.for_all(&groups, report, |group, report| {
            let (prepared, ingredients) = builder.prepare(group, report)?;
            Ok((look(prepared), ingredients))
        })?;
        Ok(groups.into_iter().zip(seen).collect())
    }

    /// The output, and the lock to store with it. `published_folder` is where the project is in the
    /// repository that the controller reads.
    pub fn compile(&self, published_folder: &str, report: &mut Report) -> Result<(Compiled, Lock)> {
        let builder = self.builder()?;
        let groups = builder.groups(&self.options.clusters, report)?;
        report_obstacles(&groups, &self.history, report)?;
        let options = EmitOptions {
            project: self.project,
            target: self.target,
            path: join_path(published_folder, &target_folder(&self.project.settings.out, self.target)),
            is_tidying: self.options.is_tidying,
        };
        let is_complete = self.options.clusters.is_empty();
        let (compiled, mut lock) =
            Fleet::new(&builder, &options, &self.history).compile(&groups, is_complete, report)?;
        if !is_complete {
            lock.keep_pins_of(&self.history.lock()?);
        }
        Ok((compiled, lock))
    }

    fn builder(&self) -> Result<Builder<'a>> {
        let Self { world, project, options, target, .. } = *self;
        // A project whose last cluster was removed still has that removal to review.
        if project.clusters.is_empty() && !self.history.has_anything_in(&target_folder(&project.settings.out, target)) {
            let error = Diagnostic::error("the project has no cluster");
            return error.hint("add a `kind: Cluster` document under recipes/").into();
        }
        let stored_lock = self.history.lock()?;
        let locked = if options.updates_lock { Lock::default() } else { stored_lock };
        Ok(Builder { world, project, target, overrides: &options.overrides, locked, precedents: Precedents::default() })
    }
}

//! Edits a component's rendered objects, and compares them with the other renders of its charts.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::expanded::Expanded;
use super::images::Locator;
use super::variation::{differing_objects, missing_jobs, variations};
use super::{edit, normalise, random};
use crate::base::diagnostic::{Report, Result};
use crate::compile::helm::Helm;
use crate::compile::helm::render::{RenderMode, Rendered, unless_refused};
use crate::compile::helm::renderer::Render;
use crate::compile::load::project::Project;
use crate::compile::sources::source::SourceOutput;
use crate::compile::stack::{Component, Stack};
use crate::kubernetes::{GroupKind, Object, Scope};
use crate::language::Target;

pub struct Finisher<'a> {
    pub helm: &'a dyn Helm,
    pub project: &'a Project,
    pub target: Target,
    pub stack: &'a Stack,
    pub component: &'a Component,
    pub product: &'a SourceOutput,
    pub renders: &'a [&'a Render],
    pub scopes: &'a BTreeMap<GroupKind, Scope>,
}

impl Finisher<'_> {
    pub fn finish<'e>(&self, mut expanded: Expanded<'e>, report: &mut Report) -> Result<Expanded<'e>> {
        let settings = &self.stack.settings;
        let edits_all = !settings.labels.is_empty() || !settings.images.is_empty();
        let is_edited = |object: &&Object| {
            edits_all || self.component.spec.patches.iter().any(|patch| object.id.matches(&patch.target))
        };
        expanded.unpatched = expanded.objects.iter().filter(is_edited).cloned().collect();
        expanded.omitted = self.edit(&mut expanded.objects, report);
        let repeat = self.with_renders(self.renders.iter().map(|render| render.repeat.clone()).collect());
        if let Some(repeat) = &repeat {
            expanded.unstable = differing_objects(&expanded.objects, repeat);
            expanded.random_fields = expanded.unstable.clone();
        }
        for mode in [RenderMode::Upgrade, RenderMode::Lookups] {
            if let Some(other) =
                self.with_renders(self.renders.iter().map(|each| each.by_mode.get(&mode).cloned()).collect())
            {
                if mode == RenderMode::Upgrade {
                    expanded.install_only_jobs = missing_jobs(&expanded.objects, &other, &expanded.unstable);
                }
                let found = variations(mode, self.renders, &expanded.objects, &other);
                // A test render has other random values too.
                expanded
                    .live_differences
                    .extend(found.into_iter().filter(|each| !expanded.unstable.contains_key(&each.object)));
            }
        }
        if !expanded.unstable.is_empty()
            && let Some(repeat) = repeat
        {
            let mut jobs =
                random::resolve(self.stack, self.target, &mut expanded, &repeat, &|mode| self.render_in(mode))?;
            self.mirror(&mut jobs);
            expanded.objects.extend(jobs);
        }
        Ok(expanded)
    }

    /// Returns the objects that `omit` removed.
    fn edit(&self, objects: &mut Vec<Object>, report: &mut Report) -> Vec<Object> {
        let mut omitted = edit::apply(self.component, objects, report);
        normalise::set_namespaces(&mut omitted, &self.component.namespace, self.scopes);
        normalise::set_namespaces(objects, &self.component.namespace, self.scopes);
        self.mirror(objects);
        for object in objects {
            object.add_labels(&self.stack.settings.labels);
        }
        omitted
    }

    fn mirror(&self, objects: &mut [Object]) {
        Locator { project: self.project, component: self.component }.mirror(&self.stack.settings.images, objects);
    }

    /// Returns the component's objects, with another render in place of each chart's own where `others` has one.
    /// Returns `None` if `others` has no render.
    fn with_renders(&self, others: Vec<Option<Arc<Rendered>>>) -> Option<Vec<Object>> {
        others.iter().flatten().next()?;
        let mut objects = self.product.objects.clone();
        for (render, other) in self.renders.iter().zip(&others) {
            objects.extend(other.as_ref().unwrap_or(&render.result).objects.iter().cloned());
        }
        self.edit(&mut objects, &mut Report::default());
        Some(objects)
    }

    /// Renders the charts that are not stable in another mode.
    fn render_in(&self, mode: RenderMode) -> Result<Option<Vec<Object>>> {
        let mut others = Vec::new();
        for render in self.renders {
            let other =
                render.repeat.as_ref().map(|_| unless_refused(self.helm.render(&render.request.repeated(mode))));
            match other.transpose()? {
                Some(None) => return Ok(None),
                other => others.push(other.flatten()),
            }
        }
        Ok(self.with_renders(others))
    }
}

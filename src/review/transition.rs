//! One cluster's inventory before and after a change.

use super::findings::{VersionChange, Versioned};
use crate::kubernetes::apis::ADMISSION_POLICIES_SINCE;
use crate::language::{ComponentName, Delivery, Target};
use crate::store::{ChartRecord, ComponentRecord, Inventory, JobRecord, Role, StageRecord};

#[derive(Clone, Copy)]
pub struct Transition<'a> {
    pub before: &'a Inventory,
    pub after: &'a Inventory,
}

/// A component that is in both inventories.
#[derive(Clone, Copy)]
pub struct Update<'a> {
    pub name: &'a ComponentName,
    pub target: Target,
    /// Whether the cluster's Kubernetes version has ValidatingAdmissionPolicies.
    pub has_policies: bool,
    pub before: &'a ComponentRecord,
    pub after: &'a ComponentRecord,
}

impl<'a> Update<'a> {
    /// Returns the component's old and new chart, if it has both.
    pub fn charts(self) -> Option<(&'a ChartRecord, &'a ChartRecord)> {
        self.before.chart.as_ref().zip(self.after.chart.as_ref())
    }

    /// Returns the install-only Jobs that are new or have changed, and so will not run.
    pub fn skipped_jobs(self) -> impl Iterator<Item = (&'a String, &'a JobRecord)> {
        let changed =
            self.after.jobs.iter().filter(|(job, now)| !now.is_for_upgrades && self.before.jobs.get(*job) != Some(now));
        changed.filter(|(job, now)| {
            // A Job that is not a hook runs under its own name first.
            let has_own_name = |name: &String| job.split(' ').next() == Some(&format!("Job/{name}"));
            !now.deployed.as_ref().is_some_and(|name| *name == now.planned || has_own_name(name))
        })
    }
}

pub fn chart_version(update: Update) -> Option<VersionChange> {
    let (old, new) = update.charts()?;
    let (before, after) = if old.name != new.name {
        (format!("{} {}", old.name, old.version), format!("{} {}", new.name, new.version))
    } else if old.version != new.version {
        (old.version.clone(), new.version.clone())
    } else {
        return None;
    };
    Some(VersionChange { kind: Versioned::Chart, name: update.name.to_string(), before, after })
}

impl<'a> Transition<'a> {
    pub fn target(self) -> Target {
        self.after.target
    }

    pub fn reversed(self) -> Self {
        Self { before: self.after, after: self.before }
    }

    pub fn update_of(self, name: &ComponentName) -> Option<Update<'a>> {
        let (name, after) = self.after.components.get_key_value(name)?;
        let has_policies = self.after.kubernetes.minor() >= ADMISSION_POLICIES_SINCE;
        Some(Update { name, target: self.target(), has_policies, before: self.before.components.get(name)?, after })
    }

    pub fn updates(self) -> impl Iterator<Item = Update<'a>> {
        self.after.components.keys().filter_map(move |name| self.update_of(name))
    }

    pub fn added_components(self) -> impl Iterator<Item = (&'a ComponentName, &'a ComponentRecord)> {
        self.after.components.iter().filter(|(name, _)| !self.before.components.contains_key(*name))
    }

    pub fn removed_components(self) -> impl Iterator<Item = (&'a ComponentName, &'a ComponentRecord)> {
        self.reversed().added_components()
    }

    /// Returns the new and changed stages. Guard stages are left out, because they hold only aicr's own objects.
    pub fn changed_stages(self) -> impl Iterator<Item = &'a StageRecord> {
        let is_same = |stage: &StageRecord| {
            self.before.stage(&stage.name).is_some_and(|old| {
                (&old.digest, &old.values, old.deployed_by()) == (&stage.digest, &stage.values, stage.deployed_by())
            })
        };
        self.after.stages.iter().filter(move |stage| stage.role != Role::Guard && !is_same(stage))
    }

    pub fn changes_stages_of(self, component: &ComponentName) -> bool {
        let mut changed = self.changed_stages().chain(self.reversed().changed_stages());
        changed.any(|stage| stage.component.as_ref() == Some(component))
    }

    /// Returns the new delivery of a stage's component, if it switches between rendered and linked.
    pub fn new_delivery(self, stage: &StageRecord) -> Option<Delivery> {
        let (before, after) = self.update_of(stage.component.as_ref()?)?.charts()?;
        if before.delivery == after.delivery { None } else { Some(after.delivery) }
    }

    /// Returns the resources that are removed from a component that stays, and that its operator must finalize.
    pub fn resources_to_finalize(self, component: &ComponentName) -> Vec<&'a String> {
        let Some(Update { before, after, .. }) = self.update_of(component) else { return Vec::new() };
        before.own_resources.difference(&after.own_resources).collect()
    }
}

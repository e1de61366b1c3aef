//! A stage's edges as conditions for the Job in the wave before it.
//!
//! Every Application follows the branch by itself. So a stage that others follow has a marker with a digest of
//! its content, and a gate waits for the digest of its own commit.

use std::collections::{BTreeMap, BTreeSet};

use super::packing::LAST_WAVE;
use crate::base::digest::Digest;
use crate::compile::emit::emitter::{Application, Prepared};
use crate::compile::emit::waiter::{Address, Condition, Marker};
use crate::compile::load::project::Project;
use crate::compile::plan::stage::{Planned, Stage, StageId};
use crate::compile::sources::link::Link;
use crate::inventory::{MARKER, Role, Text};
use crate::kubernetes::apis::CRD;
use crate::kubernetes::{Object, ObjectId};

pub struct Gates<'a> {
    project: &'a Project,
    prepared: &'a Prepared,
    stages: BTreeMap<&'a StageId, &'a Stage>,
    applications: &'a [Application],
    /// Of each stage together with the earlier ones of its component.
    digests: BTreeMap<&'a StageId, String>,
}

impl<'a> Gates<'a> {
    pub fn new(
        project: &'a Project,
        prepared: &'a Prepared,
        stages: &'a [Stage],
        applications: &'a [Application],
    ) -> Self {
        let stages: BTreeMap<_, _> = stages.iter().map(|stage| (&stage.id, stage)).collect();
        let mut digests = BTreeMap::new();
        let mut latest = BTreeMap::new();
        for (id, stage) in stages.iter().filter(|(id, _)| id.role != Role::Guard) {
            let digest = Digest::of_data(&(latest.get(&id.component), content_digest(stage))).short().to_owned();
            latest.insert(&id.component, digest.clone());
            digests.insert(*id, digest);
        }
        Self { project, prepared, stages, applications, digests }
    }

    pub fn digest_of(&self, stage: &StageId) -> &str {
        &self.digests[stage]
    }

    /// `None` for the stage of namespaces: the API server itself holds back what comes before its namespace.
    pub fn marker_of(&self, stage: &StageId) -> Option<Marker> {
        let record = &self.prepared.components[stage.component.as_ref()?];
        Some(Marker { namespace: record.home().to_owned(), name: format!("{MARKER}{stage}") })
    }

    /// What must hold before a stage of an Application is applied.
    pub fn before(&self, application: &Application, stage: &Stage) -> BTreeSet<Condition> {
        let mut conditions = BTreeSet::new();
        if stage.id.role == Role::Guard {
            return conditions;
        }
        for earlier in stage.after.keys().filter(|id| id.role != Role::Guard).map(|id| self.stages[id]) {
            if earlier.id.role == Role::Ready {
                conditions.extend(self.before(application, earlier));
            } else if let (false, Some(marker)) =
                (application.stages.contains(&earlier.id), self.marker_of(&earlier.id))
            {
                if earlier.content.block().is_some_and(|block| block.has_workloads) {
                    conditions.insert(Condition::Chart(marker.clone()));
                }
                conditions.insert(Condition::Applied(marker, self.digest_of(&earlier.id).to_owned()));
            }
            if !self.is_awaited_by_argocd(earlier) {
                conditions.extend(earlier.waits.keys().map(|id| self.readiness_of(id)));
            }
        }
        conditions
    }

    /// CRDs and hooks in an early wave are ready before Argo CD goes on to the next, where their marker is.
    fn is_awaited_by_argocd(&self, stage: &Stage) -> bool {
        let is_early = |application: &Application| {
            application.stages.contains(&stage.id) && application.wave_of(stage) < LAST_WAVE
        };
        let are_all_written = stage.waits.keys().all(|id| self.find(id).is_some());
        stage.id.role < Role::Operator && are_all_written && self.applications.iter().any(is_early)
    }

    fn find(&self, id: &ObjectId) -> Option<&'a Planned> {
        self.stages.values().flat_map(|stage| stage.objects()).find(|planned| planned.object.id == *id)
    }

    fn readiness_of(&self, id: &ObjectId) -> Condition {
        let kind = id.kind.kind();
        let plural = match self.prepared.plan.operators.definitions.get(&id.kind) {
            Some(definition) => Some(definition.crd.plural.clone()),
            None if self.project.readiness().contains_key(&id.kind) => None,
            None => Some(format!("{}s", kind.to_lowercase())),
        };
        let (group, namespace, name) = (id.kind.group().to_owned(), id.namespace.clone(), id.name.clone());
        let address = Address { group, plural, kind: kind.to_owned(), namespace, name };
        let digest = self.find(id).and_then(awaited_digest);
        let rule = |field: &str, value: &str| (field.to_owned(), value.to_owned());
        let rules = match id.kind.as_str() {
            "apps/Deployment" | "apps/StatefulSet" => return Condition::Workload(address, digest.unwrap_or_default()),
            "batch/Job" => vec![rule("condition", "Complete")],
            "Pod" => vec![rule("phase", "Succeeded")],
            CRD => vec![rule("condition", "Established")],
            _ => {
                let readiness = self.project.readiness()[&id.kind];
                let by_field =
                    readiness.field.iter().flat_map(|field| readiness.equals.iter().map(|each| rule(field, each)));
                by_field.chain(readiness.condition.iter().map(|each| rule("condition", each))).collect()
            }
        };
        Condition::State(address, digest, rules)
    }
}

/// The digest that an object carries if it is waited for, so that an apply which failed is not taken for done.
/// A Job's name says as much, and Argo CD itself waits for a CRD.
pub fn awaited_digest(planned: &Planned) -> Option<String> {
    let is_told_by_name = planned.task.as_ref().is_some_and(|task| !task.keeps_name);
    if is_told_by_name || planned.object.id.is(CRD) { None } else { Some(object_digest(&planned.object)) }
}

fn object_digest(object: &Object) -> String {
    match &object.body.crd {
        // Hashing every schema again would take longer than all the rest.
        Some(crd) => crd.spec.clone(),
        None => Text::object(object).digest().to_owned(),
    }
}

fn content_digest(stage: &Stage) -> Digest {
    match stage.content.block().map(|block| &block.link) {
        Some(Link::Chart(link)) => {
            Digest::of_data(&(&link.contract.chart, &link.contract.version, &link.release, &link.values))
        }
        Some(Link::CrdFolders(folders)) => Digest::of_data(&(&folders.tag, &folders.paths)),
        None => Digest::of(stage.objects().iter().map(|planned| object_digest(&planned.object))),
    }
}

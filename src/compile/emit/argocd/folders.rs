//! The folder of each stage: its objects in their waves, and the gates, markers and guards around them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::{Value, json};

use super::gates::{Gates, awaited_digest};
use super::hooks::{self, Phase};
use super::objects::{self, Position, SYNC_OPTIONS};
use super::packing::{self, LAST_WAVE};
use super::removal;
use crate::base::json::items;
use crate::compile::emit::emitter::{Application, Prepared, Staged};
use crate::compile::emit::retire::Leaving;
use crate::compile::emit::waiter::{Condition, Marker, Waiter, Waiting};
use crate::compile::load::project::Project;
use crate::compile::plan::stage::{Stage, StageId};
use crate::inventory::{ComponentRecord, DIGEST, Folder, MARKER, Role, StageOutline, StageRecord, Text};
use crate::kubernetes::ObjectId;
use crate::language::{ComponentName, Target};

/// Packs the stages into Applications, and makes their folders.
pub fn stage(project: &Project, prepared: &Prepared, staged: &mut Staged) {
    let mut applications = packing::pack(&staged.stages, &prepared.plan.operators);
    for application in &applications {
        for id in application.stages.iter().filter(|id| id.to_string() != application.name) {
            staged.records.entry(id.clone()).and_modify(|record| record.application = Some(application.name.clone()));
        }
    }
    let outlines: Vec<_> = staged.records.values().filter_map(StageRecord::outline).collect();
    let gates = Gates::new(project, prepared, &staged.stages, &applications);
    let writer = Writer::new(project, prepared, &staged.stages, &gates, &outlines, &applications);
    let written: Vec<_> = applications.iter().map(|application| writer.application(application)).collect();
    for (application, written) in applications.iter_mut().zip(written) {
        application.has_waiters = written.has_waiters;
        application.is_guarded = written.is_guarded;
        application.block_marker = written.block_marker;
        staged.folders.extend(written.folders);
    }
    staged.applications = applications;
}

struct Writer<'a> {
    project: &'a Project,
    prepared: &'a Prepared,
    stages: &'a [Stage],
    gates: &'a Gates<'a>,
    leaving: Leaving<'a>,
    /// The markers and the objects that any gate waits for.
    read_markers: BTreeSet<Marker>,
    awaited: BTreeSet<&'a ObjectId>,
}

#[derive(Default)]
struct Written {
    folders: BTreeMap<StageId, Arc<Folder>>,
    has_waiters: bool,
    is_guarded: bool,
    block_marker: Option<Value>,
}

/// By the stage in whose folder they go.
type Steering = BTreeMap<StageId, Vec<Value>>;

impl<'a> Writer<'a> {
    fn new(
        project: &'a Project,
        prepared: &'a Prepared,
        stages: &'a [Stage],
        gates: &'a Gates<'a>,
        outlines: &'a [StageOutline],
        applications: &[Application],
    ) -> Self {
        let mut read_markers = BTreeSet::new();
        for application in applications {
            for stage in stages.iter().filter(|stage| application.stages.contains(&stage.id)) {
                for condition in gates.before(application, stage) {
                    if let Condition::Applied(marker, _) = condition {
                        read_markers.insert(marker);
                    }
                }
            }
        }
        let awaited = stages.iter().flat_map(|stage| stage.waits.keys()).collect();
        let leaving = Leaving { components: &prepared.components, stages: outlines };
        Self { project, prepared, stages, gates, leaving, read_markers, awaited }
    }

    fn stages_of(&self, application: &Application) -> Vec<&'a Stage> {
        application.stages.iter().filter_map(|id| self.stages.iter().find(|stage| stage.id == *id)).collect()
    }

    fn timeout(&self, application: &Application) -> u32 {
        let component = application.component.as_ref().map(|name| &self.prepared.stack.components[name]);
        component.map_or(self.project.settings.timeout_seconds, |each| each.timeout(&self.project.settings))
    }

    fn waiter(&self, record: &'a ComponentRecord, name: String) -> Waiter<'a> {
        let (settings, cluster) = (&self.prepared.stack.settings, &self.prepared.stack.cluster);
        Waiter { settings, target: Target::ArgoCd, cluster, namespace: record.home(), name }
    }

    fn application(&self, application: &Application) -> Written {
        let mut written = Written::default();
        let mut steering = Steering::new();
        let mut home = "default";
        if let Some(name) = &application.component {
            let record = &self.prepared.components[name];
            home = record.home();
            self.add_gates(application, record, &mut steering);
            written.is_guarded = self.add_guards(application, name, record, &mut steering);
            written.has_waiters = !steering.is_empty();
            written.block_marker = self.add_markers(application, &mut steering);
            self.add_bounds(application, name, record, &mut steering);
        }
        for stage in self.stages_of(application) {
            let mut objects = Vec::new();
            for planned in stage.objects() {
                let wave = application.wave_of_object(stage, planned);
                let mut annotated =
                    objects::annotated(planned, &Position { wave, timeout: self.timeout(application), home });
                if self.awaited.contains(&planned.object.id)
                    && let Some(digest) = awaited_digest(planned)
                {
                    annotated[0].annotate(DIGEST, digest);
                }
                objects.extend(annotated);
            }
            let mut files = Folder::files_of(objects);
            if let Some(documents) = steering.get(&stage.id) {
                files.insert(hooks::FILE.into(), Text::documents(documents));
            }
            written.folders.insert(stage.id.clone(), Arc::new(Folder::new(files)));
        }
        written
    }

    /// One Job for each wave that has something to wait for, and one account for them all.
    fn add_gates(&self, application: &Application, record: &'a ComponentRecord, steering: &mut Steering) {
        let stages = self.stages_of(application);
        let mut by_wave: BTreeMap<i64, (&StageId, Waiting)> = BTreeMap::new();
        for stage in &stages {
            let conditions = self.gates.before(application, stage);
            if !conditions.is_empty() {
                let (_, waiting) =
                    by_wave.entry(application.wave_of(stage) - 2).or_insert((&stage.id, Waiting::default()));
                waiting.conditions.extend(conditions);
            }
        }
        let Some((first, _)) = by_wave.values().next() else { return };
        let waiter = self.waiter(record, format!("aicr-gate-{}", application.name));
        let access = waiter.access(by_wave.values().flat_map(|(_, waiting)| &waiting.conditions));
        let access = access.into_iter().map(|each| hooks::hook(each, Phase::BeforeSync(0)));
        steering.entry((*first).clone()).or_default().extend(access);

        let has_block = stages.iter().any(|stage| stage.content.block().is_some());
        let seconds = hooks::attempt_seconds(self.timeout(application), has_block);
        for (wave, (id, waiting)) in &by_wave {
            let mut job =
                hooks::attempt(waiter.job(waiting), &format!("aicr-gate-{id}"), Phase::During(*wave), seconds);
            run_where_the_operator_does(&mut job["spec"]["template"]["spec"], &stages);
            steering.entry((*id).clone()).or_default().push(job);
        }
    }

    /// Says whether the Application's deletion is held up.
    fn add_guards(
        &self,
        application: &Application,
        name: &ComponentName,
        record: &'a ComponentRecord,
        steering: &mut Steering,
    ) -> bool {
        if let Some(guard) = application.stages.iter().find(|id| id.role == Role::Guard)
            && !record.guarded_kinds.is_empty()
        {
            let rehearsal = self.waiter(record, format!("aicr-guard-{name}")).rehearsal(&record.guarded_kinds);
            steering.entry(guard.clone()).or_default().extend(rehearsal);
        }
        let waiting = removal::before_removing(&self.leaving, name, &application.name);
        if waiting.conditions.is_empty() {
            return false;
        }
        let waiter = self.waiter(record, format!("aicr-hold-{}", application.name));
        let holder = application.stages.iter().find(|id| id.role == Role::Guard).unwrap_or(&application.stages[0]);
        let documents = steering.entry(holder.clone()).or_default();
        documents.extend(
            waiter.access(&waiting.conditions).into_iter().map(|each| hooks::hook(each, Phase::BeforeDeletion)),
        );
        documents.extend(hooks::before_deletion(&waiter.job(&waiting), &waiter.name));
        true
    }

    /// Returns the patch with the digest for a block's marker, which is not written with it.
    fn add_markers(&self, application: &Application, steering: &mut Steering) -> Option<Value> {
        let mut block_marker = None;
        for stage in self.stages_of(application) {
            let Some(marker) = self.gates.marker_of(&stage.id).filter(|marker| self.read_markers.contains(marker))
            else {
                continue;
            };
            let mut object = hooks::marker(&marker, LAST_WAVE.min(application.wave_of(stage) + 1));
            let digest = self.gates.digest_of(&stage.id).to_owned();
            if stage.content.block().is_some() {
                let metadata = json!({"name": marker.name, "annotations": {DIGEST: digest}});
                block_marker = Some(json!({"apiVersion": "v1", "kind": object["kind"], "metadata": metadata}));
            } else {
                object["metadata"]["annotations"][DIGEST] = digest.into();
            }
            steering.entry(stage.id.clone()).or_default().push(object);
        }
        block_marker
    }

    /// The markers in the first and last wave, on which the order of a removal rests; see [`removal`].
    fn add_bounds(
        &self,
        application: &Application,
        name: &ComponentName,
        record: &ComponentRecord,
        steering: &mut Steering,
    ) {
        let has_own_resources = removal::has_operator_and_resources(&self.leaving, name, &application.name);
        if application.name != name.as_str() || (record.needs.is_empty() && !has_own_resources) {
            return;
        }
        let documents = steering.entry(application.stages[application.stages.len() - 1].clone()).or_default();
        documents.push(hooks::presence_marker(name, record));
        if has_own_resources {
            let last = Marker { namespace: record.home().to_owned(), name: format!("{MARKER}{name}.last") };
            let mut last = hooks::marker(&last, LAST_WAVE);
            last["metadata"]["annotations"][SYNC_OPTIONS] = "Prune=false".into();
            last["metadata"]["annotations"]["argocd.argoproj.io/compare-options"] = "IgnoreExtraneous".into();
            documents.push(last);
        }
    }
}

/// A gate must be able to run wherever what it lets through can, even before the cluster has a pod network.
fn run_where_the_operator_does(pod: &mut Value, stages: &[&Stage]) {
    let mut tolerations = items(&pod["tolerations"]).to_vec();
    for stage in stages {
        for planned in stage.objects().iter().filter(|planned| planned.object.is_service_workload()) {
            let Some(own) = planned.object.pod_spec() else { continue };
            for toleration in items(&own["tolerations"]) {
                if !tolerations.contains(toleration) {
                    tolerations.push(toleration.clone());
                }
            }
            if own["hostNetwork"] == true && stage.waits.contains_key(&planned.object.id) {
                pod["hostNetwork"] = json!(true);
            }
        }
    }
    if !tolerations.is_empty() {
        pod["tolerations"] = tolerations.into();
    }
}

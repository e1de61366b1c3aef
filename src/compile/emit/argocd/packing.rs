//! Packs a component's stages into one Application, as waves.
//!
//! Argo CD waits for the health of whatever it applies in any wave but the last, takes no newer commit
//! meanwhile, and never gives up by itself. So only what is ready at once or times out may be in an early
//! wave, and all else is in the last. Where something else must come early, the Application ends there.

use crate::compile::emit::emitter::Application;
use crate::compile::plan::operators::Operators;
use crate::compile::plan::stage::{Planned, Rerun, Stage, StageId};
use crate::compile::plan::usage;
use crate::inventory::Role;
use crate::kubernetes::Object;
use crate::kubernetes::apis::{self, CRD};
use crate::language::ComponentName;

/// Always the same number, so that an object which is being pruned never makes a later one.
pub const LAST_WAVE: i64 = 0;
/// Admission policies, which must be there before the resources that they judge.
pub const POLICY_WAVE: i64 = -1;
/// Holds a marker alone, which is so the last thing to be removed.
pub const FIRST_WAVE: i64 = -200;

impl Application {
    fn new(component: Option<ComponentName>, stages: Vec<StageId>) -> Self {
        Self { name: String::new(), component, stages, has_waiters: false, is_guarded: false, block_marker: None }
    }

    /// The wave of a stage. Some of an operator's objects come later; see [`Self::wave_of_object`].
    pub fn wave_of(&self, stage: &Stage) -> i64 {
        let is_last = self.stages.iter().rfind(|id| id.role != Role::Guard) == Some(&stage.id);
        // Each has room for its gate before it and for its marker after it.
        match stage.id.role {
            Role::Crds if stage.content.block().is_none() => FIRST_WAVE + 10,
            Role::Guard => POLICY_WAVE,
            _ if is_last => LAST_WAVE,
            Role::Setup => FIRST_WAVE + 20 + 3 * stage.id.step.min(50) as i64,
            Role::Operator => -10,
            _ => LAST_WAVE,
        }
    }

    pub fn wave_of_object(&self, stage: &Stage, planned: &Planned) -> i64 {
        if must_be_early(stage, planned) || is_ready_at_once(&planned.object) { self.wave_of(stage) } else { LAST_WAVE }
    }
}

/// The Applications of a plan's stages. A stage without objects of its own is in none.
pub fn pack(stages: &[Stage], operators: &Operators) -> Vec<Application> {
    let mut ordered: Vec<_> = stages.iter().filter(|stage| stage.id.role != Role::Ready).collect();
    ordered.sort_by_key(|stage| &stage.id);
    let mut applications = Vec::new();
    for of_component in ordered.chunk_by(|a, b| a.id.component == b.id.component) {
        let mut own = split(of_component, operators);
        name(&mut own);
        applications.extend(own);
    }
    applications
}

fn split(stages: &[&Stage], operators: &Operators) -> Vec<Application> {
    let must_end_at_operator = resources_need_their_own(stages, operators);
    let mut applications: Vec<Application> = Vec::new();
    let mut previous: Option<&Stage> = None;
    for stage in stages {
        let is_guard = stage.id.role == Role::Guard;
        let continues = is_guard
            || previous.is_some_and(|previous| {
                !(must_end_at_operator && previous.id.role == Role::Operator) && can_share(previous, stage)
            });
        match applications.last_mut() {
            Some(application) if continues => application.stages.push(stage.id.clone()),
            _ => applications.push(Application::new(stage.id.component.clone(), vec![stage.id.clone()])),
        }
        if !is_guard {
            previous = Some(stage);
        }
    }
    applications
}

/// Whether a component's resources would hold up the workloads with which they share the last wave.
fn resources_need_their_own(stages: &[&Stage], operators: &Operators) -> bool {
    let Some(workloads) = stages.iter().find(|stage| stage.id.role == Role::Operator) else { return false };
    let later: Vec<_> = stages.iter().filter(|stage| stage.id.role > Role::Guard).collect();
    let is_anothers_workload = |id: &StageId| id.component != workloads.id.component && id.role > Role::Crds;
    let mut edges = later.iter().flat_map(|stage| stage.after.keys());
    let waits_for_more = edges.any(|id| is_anothers_workload(id) && !workloads.after.contains_key(id));
    // Once an object is rejected, Argo CD waits for the rest of even the last wave before it tries again.
    let may_be_rejected = later.iter().flat_map(|stage| stage.content.kinds()).any(|kind| operators.is_admitted(kind));
    waits_for_more || (may_be_rejected && workloads.objects().iter().any(|planned| may_never_be_ready(&planned.object)))
}

/// Whether a stage can be an early wave of the Application that has the next one.
fn can_share(earlier: &Stage, later: &Stage) -> bool {
    let has_block = earlier.content.block().is_some() || later.content.block().is_some();
    let mut early = earlier.objects().iter().filter(|planned| must_be_early(earlier, planned));
    !has_block && later.id.role != Role::Post && early.all(|planned| times_out(earlier, planned))
}

/// The one with the workloads has the component's name, so that they never change hands.
fn name(applications: &mut [Application]) {
    let has_operator = |application: &Application| application.stages.iter().any(|id| id.role == Role::Operator);
    let main = applications.iter().position(has_operator).unwrap_or(applications.len() - 1);
    for (position, application) in applications.iter_mut().enumerate() {
        let (first, last) = (&application.stages[0], &application.stages[application.stages.len() - 1]);
        application.name = match &application.component {
            None => first.to_string(),
            Some(component) if position == main => component.to_string(),
            Some(_) if position < main => last.to_string(),
            Some(_) if first.role == Role::Post => first.to_string(),
            Some(component) => StageId::of(component, Role::Resources).to_string(),
        };
    }
}

fn must_be_early(stage: &Stage, planned: &Planned) -> bool {
    stage.id.role < Role::Operator || stage.essential.contains(&planned.object.id)
}

/// Whether Argo CD's wait for an object ends by itself.
fn times_out(stage: &Stage, planned: &Planned) -> bool {
    let object = &planned.object;
    match &planned.task {
        // As a hook with a deadline. A hook cannot be left as it is while its spec changes.
        Some(task) => {
            let is_awaited_setup = stage.id.role == Role::Setup && stage.waits.contains_key(&object.id);
            is_awaited_setup && task.rerun == Rerun::OnChange && !task.keeps_name
        }
        None => is_ready_at_once(object) || (object.id.is("apps/Deployment") && object.field("spec")["paused"] != true),
    }
}

fn may_never_be_ready(object: &Object) -> bool {
    const KINDS: [&str; 4] =
        ["apps/DaemonSet", "apps/StatefulSet", "PersistentVolumeClaim", "networking.k8s.io/Ingress"];
    KINDS.contains(&object.id.kind.as_str())
        || object.is_task()
        || (object.id.is("Service") && !is_ready_at_once(object))
}

/// Argo CD has health checks for hundreds of custom kinds, and users add more, so none of those counts.
fn is_ready_at_once(object: &Object) -> bool {
    const GROUPS: [&str; 2] = ["admissionregistration.k8s.io", "storage.k8s.io"];
    const KINDS: [&str; 4] = [CRD, "Namespace", "PersistentVolume", "networking.k8s.io/NetworkPolicy"];
    let kind = &object.id.kind;
    if object.id.is("Service") {
        return object.field("spec")["type"] != "LoadBalancer";
    }
    !apis::is_custom(kind)
        && (usage::is_configuration(object) || GROUPS.contains(&kind.group()) || KINDS.contains(&kind.as_str()))
}

#[cfg(test)]
mod tests {

    use crate::testing::objects::{CONFIG_MAP, deployment, job, manifest, resource, webhook, widget_operator};
    use crate::testing::sandbox::Sandbox;

    fn applications(project: &Sandbox) -> Vec<String> {
        let paths = project.output().into_keys();
        let names =
            paths.filter_map(|path| Some(path.strip_prefix("out/argocd/c/apps/")?.strip_suffix(".yaml")?.to_owned()));
        names.filter(|name| name.starts_with('w') && !name.ends_with(".project")).collect()
    }

    fn wave_of(project: &Sandbox, file: &str) -> i64 {
        let (_, text) = project.output().into_iter().find(|(path, _)| path.contains(file)).unwrap();
        text.split_once("sync-wave: ").unwrap().1.lines().next().unwrap().trim_matches('"').parse().unwrap()
    }

    fn never_ready() -> String {
        deployment("agent", "").replace("Deployment", "DaemonSet")
            + &deployment("other", "")
            + &manifest("v1", "PersistentVolumeClaim", "data", "", "")
            + &manifest("v1", "Service", "public", "", "spec: {type: LoadBalancer, ports: [{port: 80}]}")
            + &job("announce", "post-install", "")
    }

    #[test]
    fn a_component_is_one_application_with_all_that_nothing_needs_in_its_last_wave() {
        let setup = job("prepare", "pre-install,pre-upgrade", "");
        let project = Sandbox::of(
            &[CONFIG_MAP, &widget_operator(), &setup, &never_ready(), &resource("Widget", "one", "")].concat(),
        );
        assert_eq!(applications(&project), ["w"]);
        let early = ["customresourcedefinition_", "job_w_prepare", "deployment_w_operator", "widget_"]
            .map(|each| wave_of(&project, each));
        assert!(early.is_sorted_by(|a, b| a < b), "{early:?}");
        assert_eq!(wave_of(&project, "configmap_w_settings"), early[2]);
        for last in
            ["daemonset_", "deployment_w_other", "persistentvolumeclaim_", "service_", "job_w_announce", "widget_"]
        {
            assert_eq!(wave_of(&project, last), 0, "{last}");
        }
    }

    #[test]
    fn workloads_do_not_share_the_gate_of_a_resource_whose_operator_follows_them() {
        let project =
            Sandbox::of(&(deployment("agent", "").replace("Deployment", "DaemonSet") + &resource("Widget", "one", "")));
        assert_eq!(
            applications(&project.manifests("op", &widget_operator()).set("op", "dependsOn: [w]")),
            ["w-resources", "w"]
        );
    }

    #[test]
    fn an_application_ends_where_argocd_could_wait_for_ever() {
        let mounts_claim =
            widget_operator().replace("}],  }", "}], volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]}");
        let body = &webhook("elsewhere", "rules: [{apiGroups: [example.com], resources: [widgets]}]");
        let webhook = manifest("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "hook", "", body);
        let cases = [
            (widget_operator().replace("Deployment", "StatefulSet"), vec!["w-resources", "w"]),
            (mounts_claim + &never_ready(), vec!["w-resources", "w"]),
            (widget_operator() + &webhook + &never_ready(), vec!["w-resources", "w"]),
            (widget_operator() + &webhook, vec!["w"]),
            (widget_operator() + &job("seed", "pre-install", ""), vec!["w-setup", "w"]),
        ];
        for (manifests, expected) in cases {
            assert_eq!(
                applications(&Sandbox::of(&(manifests.clone() + &resource("Widget", "one", "")))),
                expected,
                "{manifests}"
            );
        }
    }
}

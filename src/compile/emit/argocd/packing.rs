//! Assigns each stage to an Application, and each object to a sync wave.
//!
//! Argo CD waits for every wave but the last to become healthy. That wait has no timeout, and blocks newer commits. So
//! early waves hold only objects that are ready at once. Each stage with workloads or custom resources is the last wave
//! of its own Application.

pub use crate::compile::emit::application::{Application, Gate, Wait};
use crate::compile::plan::stage::{Planned, Stage, StageId};
use crate::compile::plan::usage;
use crate::kubernetes::apis;
use crate::store::Role;

/// Lower than any wave that an object has ever had, because Argo CD swaps the waves of the objects that it prunes.
pub const REMOVAL_GATE_WAVE: i64 = -1000;
pub const CRD_WAVE: i64 = -190;
pub const GATE_WAVE: i64 = -20;
const CONFIGURATION_WAVE: i64 = -10;
/// Argo CD reaches this wave when the pruned objects are gone.
pub const EMPTIED_WAVE: i64 = 1000;

impl Application {
    /// Returns the stage that the Application exists for. Its other stages hold CRDs and admission policies.
    pub fn main_stage(&self) -> &StageId {
        self.stages.iter().rfind(|id| id.role != Role::Guard).unwrap_or(&self.stages[0])
    }

    /// Whether a stage holds CRDs that sync before the main stage. Such a stage has its own marker and gate.
    pub fn is_early_crds(&self, stage: &StageId) -> bool {
        stage.role == Role::Crds && stage != self.main_stage()
    }

    pub fn last_wave(&self) -> i64 {
        match self.main_stage().role {
            Role::Inputs | Role::Setup => -5,
            Role::Exclusive | Role::Resources | Role::Post => 10,
            _ => 0,
        }
    }

    /// Returns the sync wave of an object.
    ///
    /// In a sync with several waves, Argo CD waits for the rest of a wave before it retries a rejected object. So
    /// configuration goes before the workloads, which could not become ready without it. A stage with a webhook is the
    /// exception: a broken webhook may reject its own configuration, which must not block the fix to its Deployment.
    pub fn wave_of(&self, stage: &Stage, Planned { object, .. }: &Planned) -> i64 {
        if stage.id.role == Role::Crds {
            return CRD_WAVE;
        }
        let has_waves = !self.gates.is_empty() || self.is_early_crds(&self.stages[0]);
        let is_configuration = usage::is_configuration(object) && !apis::is_custom(&object.id.kind);
        let has_webhook = || stage.objects().iter().any(|planned| !planned.object.webhooks().is_empty());
        if has_waves && is_configuration && !has_webhook() { CONFIGURATION_WAVE } else { self.last_wave() }
    }
}

/// Groups a plan's stages into Applications, without gates. A `ready` stage has no objects, and gets no Application.
pub fn pack(stages: &[Stage]) -> Vec<Application> {
    let mut ordered: Vec<_> = stages.iter().filter(|stage| stage.id.role != Role::Ready).collect();
    ordered.sort_by_key(|stage| &stage.id);
    let mut applications: Vec<Application> = Vec::new();
    for of_component in ordered.chunk_by(|a, b| a.id.component == b.id.component) {
        let first = applications.len();
        for stage in of_component {
            let name = application_name(stage, of_component);
            match applications[first..].iter_mut().find(|application| application.name == name) {
                Some(application) => application.stages.push(stage.id.clone()),
                None => applications.push(Application {
                    name,
                    component: stage.id.component.clone(),
                    stages: vec![stage.id.clone()],
                    gates: Vec::new(),
                }),
            }
        }
    }
    applications
}

/// Returns the name of a stage's Application. Workloads go in the one named after the component, so they never move.
fn application_name(stage: &Stage, of_component: &[&Stage]) -> String {
    let Some(component) = &stage.id.component else { return stage.id.to_string() };
    let with_role = |role| of_component.iter().copied().find(|other| other.id.role == role);
    let last = of_component.iter().copied().rfind(|other| other.id.role != Role::Guard);
    let main = with_role(Role::Operator).or(with_role(Role::Resources)).or(last).unwrap_or(stage);
    let is_linked = stage.content.linked_chart().is_some() || main.content.linked_chart().is_some();
    match stage.id.role {
        _ if stage.id == main.id => component.to_string(),
        Role::Guard => component.to_string(),
        Role::Crds if !is_linked => component.to_string(),
        // One Application prunes the old kind and then creates the new kind.
        Role::Exclusive => StageId::of(component, Role::Exclusive).to_string(),
        _ => stage.id.to_string(),
    }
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

    #[test]
    fn jobs_workloads_and_resources_each_end_an_application() {
        let setup = job("prepare", "pre-install,pre-upgrade", "");
        let project = Sandbox::of(&[CONFIG_MAP, &widget_operator(), &setup, &resource("Widget", "one", "")].concat());
        assert_eq!(applications(&project), ["w-resources", "w-setup", "w"]);
        let files = ["customresourcedefinition_", "configmap_w_settings", "job_w_prepare", "deployment_w_", "widget_"];
        assert_eq!(files.map(|file| wave_of(&project, file)), [-190, -10, -5, 0, 10]);
    }

    #[test]
    fn an_application_without_a_gate_or_crds_has_one_wave() {
        let project = Sandbox::of(&(CONFIG_MAP.to_owned() + &deployment("app", "")));
        assert_eq!(applications(&project), ["w"]);
        assert_eq!(["configmap_", "deployment_", "w/aicr-order"].map(|file| wave_of(&project, file)), [0; 3]);
    }

    #[test]
    fn the_configuration_of_a_webhook_does_not_go_before_its_deployment() {
        let kind = "ValidatingWebhookConfiguration";
        let hook = manifest("admissionregistration.k8s.io/v1", kind, "hook", "", &webhook("operator", ""));
        let project = Sandbox::of(&[CONFIG_MAP, &widget_operator(), &hook].concat());
        assert_eq!(["configmap_", "deployment_"].map(|file| wave_of(&project, file)), [0; 2]);
    }
}

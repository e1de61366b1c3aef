//! Moves objects into a component's `inputs` stage, which is applied before its workloads and removed after them.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::graph::Graph;
use super::operators::Operators;
use super::stage::{Contents, Planned, StageId, move_objects};
use super::usage;
use crate::base::json::{entries, items};
use crate::kubernetes::{Object, ObjectId, apis};
use crate::language::ComponentName;
use crate::store::Role;

/// Moves the Secrets, ConfigMaps and roles that another component's operator needs to finalize a resource.
/// A removal then prunes them after that resource is gone.
pub fn move_what_finalizers_need(operators: &Operators, contents: &mut Contents) {
    let components: BTreeSet<_> = contents.keys().filter_map(|id| id.component.clone()).collect();
    for component in components {
        let is_finalized_elsewhere = |object: &Object| {
            let kind = &object.id.kind;
            operators.is_guarded(kind) && !operators.serves(&component, kind) && !apis::generates_secret(kind)
        };
        let objects: Vec<_> = objects_of(contents, &component).cloned().collect();
        if !objects.iter().any(is_finalized_elsewhere) {
            continue;
        }
        let mut names = BTreeSet::new();
        for resource in objects.iter().filter(|object| is_finalized_elsewhere(object)) {
            collect_strings(resource.field("spec"), &mut names);
        }
        let named = objects.iter().filter(|object| can_be_named(object) && names.contains(object.id.name.as_str()));
        let mut needed: BTreeSet<_> = named.map(|object| object.id.clone()).collect();
        for index in usage::access_for_others(&objects, &needed) {
            needed.insert(objects[index].id.clone());
        }
        move_to_inputs(contents, &component, &needed);
    }
}

/// Moves the Secrets and ConfigMaps that a webhook may read before it admits a resource that names them.
///
/// The resource's own stage is too late, because Flux dry-runs all objects of a stage before it applies any.
pub fn move_what_webhooks_read(operators: &Operators, contents: &mut Contents) {
    let mut needed: BTreeMap<ComponentName, BTreeSet<ObjectId>> = BTreeMap::new();
    for (stage, content) in contents.iter() {
        let Some(component) = &stage.component else { continue };
        let mut names = BTreeSet::new();
        for Planned { object, .. } in content.objects() {
            if operators.is_admitted(&object.id.kind) && !apis::generates_secret(&object.id.kind) {
                collect_strings(object.field("spec"), &mut names);
            }
        }
        if names.is_empty() {
            continue;
        }
        for (_, later) in contents.range(stage..).take_while(|(id, _)| id.component == stage.component) {
            for Planned { object: Object { id, .. }, .. } in later.objects() {
                if (id.is("Secret") || id.is("ConfigMap")) && names.contains(id.name.as_str()) {
                    needed.entry(component.clone()).or_default().insert(id.clone());
                }
            }
        }
    }
    for (component, ids) in &needed {
        move_to_inputs(contents, component, ids);
    }
}

/// Moves the PVCs out of each stage that Argo CD syncs in several waves. Returns whether any moved.
///
/// When the API server rejects an object in such a sync, Argo CD waits for the other objects to be healthy before it
/// retries. A PVC often binds only once its pod exists, so a rejected Deployment would never be retried.
pub fn move_pvcs_out_of_gated_stages(graph: &Graph, contents: &mut Contents) -> bool {
    let mut moves = Vec::new();
    for (id, content) in contents.iter().filter(|(id, _)| id.role > Role::Inputs) {
        let Some(component) = &id.component else { continue };
        let has_gate = graph.before(id).any(|earlier| *earlier != StageId::NAMESPACES);
        let ids = content.objects().iter().map(|planned| &planned.object.id);
        let pvcs: BTreeSet<_> = ids.filter(|id| id.is("PersistentVolumeClaim")).cloned().collect();
        if has_gate && !pvcs.is_empty() {
            moves.push((component.clone(), pvcs));
        }
    }
    for (component, pvcs) in &moves {
        move_to_inputs(contents, component, pvcs);
    }
    !moves.is_empty()
}

fn objects_of<'a>(contents: &'a Contents, component: &'a ComponentName) -> impl Iterator<Item = &'a Object> {
    let stages = contents.iter().filter(|(id, _)| id.component.as_ref() == Some(component) && id.role > Role::Crds);
    stages.flat_map(|(_, content)| content.objects()).map(|planned| &planned.object)
}

fn can_be_named(object: &Object) -> bool {
    let kind = &object.id.kind;
    ["Secret", "ConfigMap", "ServiceAccount"].contains(&kind.as_str()) || apis::generates_secret(kind)
}

/// Collects every string in a value. CRDs have no convention for references, so any string may name an object.
pub fn collect_strings<'a>(value: &'a Value, found: &mut BTreeSet<&'a str>) {
    found.extend(value.as_str());
    for inner in items(value).iter().chain(entries(value).map(|(_, inner)| inner)) {
        collect_strings(inner, found);
    }
}

/// An encrypted file cannot be split, so all of its objects move together.
fn move_to_inputs(contents: &mut Contents, component: &ComponentName, ids: &BTreeSet<ObjectId>) {
    let mut files = BTreeSet::new();
    for object in objects_of(contents, component).filter(|object| ids.contains(&object.id)) {
        files.extend(object.encrypted_file().map(|file| file.name.clone()));
    }
    move_objects(contents, StageId::of(component, Role::Inputs), |stage, object| {
        let is_in_moved_file = object.encrypted_file().is_some_and(|file| files.contains(&file.name));
        let is_later_stage = stage.component.as_ref() == Some(component) && stage.role > Role::Inputs;
        is_later_stage && (ids.contains(&object.id) || is_in_moved_file)
    });
}

#[cfg(test)]
mod tests {

    use crate::language::Target;
    use crate::testing::objects::{CONFIG_MAP, claim, deployment, manifest, resource, webhook, widget_operator};
    use crate::testing::sandbox::Sandbox;

    fn with_operator(app: &str) -> Sandbox {
        let operator = widget_operator().replace("properties: {  }", "properties: {login: {type: string}}");
        Sandbox::new().manifests("op", &operator).manifests("app", app)
    }

    fn access(name: &str, subject: &str) -> String {
        let rbac = "rbac.authorization.k8s.io/v1";
        let binding = format!("roleRef: {{kind: Role, name: {name}}}\nsubjects: [{{kind: ServiceAccount, {subject}}}]");
        manifest(rbac, "Role", name, "", "") + &manifest(rbac, "RoleBinding", name, "", &binding)
    }

    #[test]
    fn what_a_resource_names_and_the_roles_of_its_operator_come_before_the_resource() {
        let app = [
            CONFIG_MAP,
            &manifest("v1", "ConfigMap", "other", "", ""),
            &manifest("v1", "ServiceAccount", "web", "", ""),
            &access("manager", "name: operator, namespace: op"),
            &access("web", "name: web"),
            &deployment("web", "serviceAccountName: web"),
            &resource("Widget", "one", "login: settings"),
        ];
        let plan = with_operator(&app.concat()).plan();
        for needed in ["ConfigMap/settings", "Role/manager", "RoleBinding/manager"] {
            assert_eq!(plan.stage_of(needed), "app-inputs", "{needed}");
        }
        for other in ["ConfigMap/other", "Role/web", "Widget/one"] {
            assert_eq!(plan.stage_of(other), "app", "{other}");
        }
    }

    #[test]
    fn what_a_webhook_may_read_is_in_an_earlier_stage_than_the_resource() {
        let rules = webhook("elsewhere", "rules: [{apiGroups: [example.com], resources: [widgets]}]");
        let hook = manifest("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "hook", "", &rules);
        let operator = widget_operator().replace("properties: {  }", "properties: {login: {type: string}}");
        let stages = |hook: &str, workload: &str| {
            let app = [CONFIG_MAP, workload, &resource("Widget", "one", "login: settings")].concat();
            let project = Sandbox::new().chart("op", &(operator.clone() + hook)).manifests("app", &app);
            let plan = project.facts("op", "kinds: {example.com/Widget: {}}").plan();
            ["ConfigMap/settings", "Widget/one"].map(|object| plan.stage_of(object))
        };
        assert_eq!(stages(&hook, &deployment("web", "")), ["app-inputs", "app-setup"]);
        assert_eq!(stages(&hook, ""), ["app", "app-resources"]);
        assert_eq!(stages("", &deployment("web", "")), ["app", "app"]);
    }

    #[test]
    fn a_pvc_moves_only_where_argocd_would_wait_for_it() {
        let app = deployment("web", "") + &claim("data", "fast");
        let gated = with_operator(&(app.clone() + &resource("Widget", "one", "")));
        assert_eq!(gated.plan().stage_of("PersistentVolumeClaim/data"), "app-inputs");
        assert_eq!(gated.target(Target::Flux).plan().stage_of("PersistentVolumeClaim/data"), "app");
        assert_eq!(with_operator(&app).plan().stage_of("PersistentVolumeClaim/data"), "app");
    }
}

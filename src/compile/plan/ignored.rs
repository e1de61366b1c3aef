//! Finds the fields that another controller owns, which Argo CD and Flux must not revert.

use std::collections::BTreeSet;

use super::inputs::collect_strings;
use super::lookup::Lookup;
use super::stage::{Content, IgnoredFields, Planned, Stage};
use super::{roles, usage};
use crate::base::diagnostic::{Diagnostic, Report};
use crate::base::json::{is_truthy, items, text};
use crate::base::words::nearest;
use crate::compile::load::project::Project;
use crate::compile::sources::linked_summary::LinkedChartSummary;
use crate::compile::stack::Component;
use crate::compile::transform::{Expanded, edit};
use crate::kubernetes::apis::{self, CRD};
use crate::kubernetes::fields::Shape;
use crate::kubernetes::{Object, Origin, group_of};
use crate::language::{AutoscaledFields, Ignore};
use crate::store::Role;

/// Fills in each stage's `ignored`.
pub fn find(project: &Project, expanded: &[Expanded], stages: &mut [Stage], report: &mut Report) {
    let scaled: Vec<_> = expanded.iter().flat_map(|each| &each.objects).filter_map(scaled_by).collect();
    for each in expanded {
        refuse_mistakes(each, report);
        for stage in stages.iter_mut().filter(|stage| stage.id.component.as_ref() == Some(&each.component.name)) {
            stage.ignored = match &stage.content {
                Content::Objects(objects) => {
                    objects.iter().filter_map(|planned| of_object(project, expanded, each, planned, &scaled)).collect()
                }
                Content::LinkedChartSummary(linked_chart) if linked_chart.role == Role::Operator => {
                    of_linked_chart(each.component, &scaled)
                }
                Content::LinkedChartSummary(_) => Vec::new(),
            };
        }
    }
}

/// Returns the replicas field that an autoscaler owns. HPAs and custom autoscalers all use `scaleTargetRef`.
fn scaled_by(autoscaler: &Object) -> Option<IgnoredFields> {
    if !autoscaler.id.is("autoscaling/HorizontalPodAutoscaler") && !apis::is_custom(&autoscaler.id.kind) {
        return None;
    }
    let target = autoscaler.field("spec").get("scaleTargetRef")?;
    Some(IgnoredFields {
        group: Some(group_of(target["apiVersion"].as_str().unwrap_or("apps/v1")).to_owned()),
        kind: target["kind"].as_str().unwrap_or("Deployment").to_owned(),
        namespace: autoscaler.id.namespace.clone(),
        name: Some(text(&target["name"]).to_owned()),
        paths: vec!["/spec/replicas".into()],
    })
}

fn of_object(
    project: &Project,
    all: &[Expanded],
    owner: &Expanded,
    planned: &Planned,
    scaled: &[IgnoredFields],
) -> Option<IgnoredFields> {
    let object = &planned.object;
    let is_this_object = |each: &IgnoredFields| {
        let id = &object.id;
        each.namespace == id.namespace && each.kind == id.kind.kind() && each.name.as_ref() == Some(&id.name)
    };
    let mut paths = webhook_fields(owner, object);
    if scaled.iter().any(is_this_object) {
        paths.push(replicas_path(all, object));
    }
    paths.extend(autoscaled_fields(project, object));
    let named = planned.job_policy.as_ref().map_or(&object.id, |job_policy| &job_policy.original);
    for entry in owner.component.spec.ignore.iter().filter(|entry| named.matches(&entry.target)) {
        paths.extend(entry.paths.iter().cloned());
    }
    paths.sort();
    paths.dedup();
    if paths.is_empty() { None } else { Some(IgnoredFields::of(&object.id, paths)) }
}

/// Returns the JSON pointer to an object's replicas. A custom kind declares it in its CRD's `scale` subresource.
fn replicas_path(all: &[Expanded], object: &Object) -> String {
    let mut crds = all.iter().flat_map(|each| &each.objects).filter(|each| each.id.is(CRD));
    let version = crds.find_map(|crd| crd.crd_version_for(object));
    let path = version.and_then(|version| version["subresources"]["scale"]["specReplicasPath"].as_str());
    path.unwrap_or(".spec.replicas").replace('.', "/")
}

/// Returns the JSON pointers to the fields that a custom resource's own autoscaler sets.
fn autoscaled_fields(project: &Project, object: &Object) -> Vec<String> {
    let mut pointers = Vec::new();
    for AutoscaledFields { when, paths } in project.all_kind_facts(&object.id.kind).flat_map(|facts| &facts.autoscaled)
    {
        let document = object.to_value();
        if !when.find(&document).is_some_and(is_truthy) {
            continue;
        }
        for path in paths {
            let mut found = vec![String::new()];
            for key in path.keys() {
                let below = |parent: &String| match document.pointer(parent) {
                    Some(list) if key == "*" => {
                        (0..items(list).len()).map(|index| format!("{parent}/{index}")).collect()
                    }
                    _ => vec![format!("{parent}/{key}")],
                };
                found = found.iter().flat_map(below).collect();
            }
            pointers.extend(found);
        }
    }
    pointers
}

/// Whether a workload of the component may change a webhook's `failurePolicy`, which the user has no way to set.
/// If a value or a patch sets the policy, Git must own it, so that it can be relaxed in an outage.
fn is_policy_set_by_workload(owner: &Expanded, configuration: &Object) -> bool {
    let mut strings = BTreeSet::new();
    let written = owner.component.spec.node.to_value();
    let values = owner.component.values.to_value();
    for settings in owner.analyses.iter().map(|chart| chart.defaults()).chain([&values, &written["patches"]]) {
        collect_strings(settings, &mut strings);
    }
    let may_update = |role: &Object| roles::may_update_webhooks(role, &configuration.id);
    let lookup = Lookup::of(&owner.objects);
    let has_role = |index| {
        usage::needed_by(&owner.objects, &lookup, index).into_iter().any(|role| may_update(&owner.objects[role]))
    };
    let mut workloads =
        owner.objects.iter().enumerate().filter(|(_, each)| each.pod_spec().is_some() && !each.is_job_or_pod());
    matches!(configuration.origin, Origin::Chart(_))
        && !strings.contains("Ignore")
        && workloads.any(|(index, _)| has_role(index))
}

/// Returns the webhook fields that an operator sets: empty `rules`, and a `failurePolicy` that it tightens.
fn webhook_fields(owner: &Expanded, object: &Object) -> Vec<String> {
    let on_upgrade =
        owner.webhooks_on_upgrade.iter().find(|each| each.id.kind == object.id.kind && each.id.name == object.id.name);
    let mut paths = Vec::new();
    for (index, webhook) in object.webhooks().iter().enumerate() {
        if webhook["rules"].is_array() && items(&webhook["rules"]).is_empty() {
            paths.push(format!("/webhooks/{index}/rules"));
        }
        let later = on_upgrade.and_then(|each| each.webhooks().iter().find(|other| other["name"] == webhook["name"]));
        let is_relaxed_at_install = later.is_some_and(|later| later["failurePolicy"] != "Ignore");
        if webhook["failurePolicy"] == "Ignore" && (is_relaxed_at_install || is_policy_set_by_workload(owner, object)) {
            paths.push(format!("/webhooks/{index}/failurePolicy"));
        }
    }
    paths
}

/// Returns the rules for a linked chart. Its objects are unknown, so the rules cover any object that it may have.
fn of_linked_chart(component: &Component, scaled: &[IgnoredFields]) -> Vec<IgnoredFields> {
    let mut ignored = scaled.to_vec();
    ignored.retain(|each| each.namespace.as_deref() == Some(component.namespace.as_str()));
    for entry in &component.spec.ignore {
        if let Some((kind, name)) = exact_target(entry) {
            let (kind, name) = (kind.to_owned(), name.map(str::to_owned));
            ignored.push(IgnoredFields { group: None, kind, namespace: None, name, paths: entry.paths.clone() });
        }
    }
    ignored
}

/// Returns the kind and name (`None` for any) of a `target`, or `None` if Argo CD and Flux cannot match its wildcards.
fn exact_target(entry: &Ignore) -> Option<(&str, Option<&str>)> {
    let target = entry.target.as_str();
    let (kind, name) = target.split_once('/').unwrap_or((target, "*"));
    let is_plain = |part: &str| part.chars().all(|c| c.is_ascii_alphanumeric() || "-.:".contains(c));
    match name {
        "*" if is_plain(kind) => Some((kind, None)),
        _ if is_plain(kind) && is_plain(name) => Some((kind, Some(name))),
        _ => None,
    }
}

fn refuse_mistakes(expanded: &Expanded, report: &mut Report) {
    let component = expanded.component;
    for (index, entry) in component.spec.ignore.iter().enumerate() {
        let index = index.to_string();
        let place = component.place(&["ignore", &index]);
        if expanded.linked_charts.is_empty() {
            let matched = edit::require_match(component, &entry.target, &expanded.objects);
            report.keep(matched.map_err(|errors| errors.or_at(place)));
        } else if exact_target(entry).is_none() {
            let message =
                format!("`{}` cannot be matched against the objects of a {}", entry.target, LinkedChartSummary::NOUN);
            report.push(Diagnostic::error(message).at(place).hint(format!(
                "write `target` as Kind or Kind/name without wildcards, or {}",
                LinkedChartSummary::RENDER_HINT
            )));
        }
        if entry.paths.is_empty() {
            report.push(
                Diagnostic::error("`paths` names no field")
                    .at(place)
                    .hint("add a JSON pointer, such as /spec/replicas"),
            );
        }
        for (position, path) in entry.paths.iter().enumerate() {
            let place = component.place(&["ignore", &index, "paths", &position.to_string()]);
            if !path.starts_with('/') || path.ends_with('/') || path.split('/').any(|key| key == "*") {
                let hint = "write a path such as /spec/replicas, with an index for a list item and ~1 for a / in a key";
                let error = Diagnostic::error(format!("`{path}` is not a JSON pointer to one field"));
                report.push(error.at(place).hint(hint));
            }
            let targets = expanded.objects.iter().filter(|object| object.id.matches(&entry.target));
            let typos: Option<Vec<_>> = targets.map(|object| misspelt_field(object, path)).collect();
            if let Some(typo) = typos.and_then(|mut typos| typos.pop()) {
                report.push(typo.at(place));
            }
        }
    }
}

/// Returns an error if a JSON pointer has a likely typo for a field of a built-in kind.
fn misspelt_field(object: &Object, pointer: &str) -> Option<Diagnostic> {
    let mut shape = Shape::of_kind(&object.api_version, object.id.kind.kind())?;
    for name in pointer.split('/').skip(1) {
        let known = || shape.fields().iter().map(|field| field.name);
        let field = shape.fields().iter().find(|field| field.name == name);
        shape = match shape.item().or(shape.entry()).or(field.map(|field| field.shape)) {
            Some(inner) => inner,
            None => return nearest(name, known()).map(|_| Diagnostic::unknown("field", name, known())),
        };
    }
    None
}

#[cfg(test)]
mod tests {

    use crate::testing::memory::INSTALL_ONLY;
    use crate::testing::objects::{CONFIG_MAP, access, deployment, manifest, resource, webhook};
    use crate::testing::sandbox::Sandbox;

    fn autoscaler(target: &str) -> String {
        let spec = format!(
            "spec: {{maxReplicas: 2, scaleTargetRef: {{apiVersion: apps/v1, kind: Deployment, name: {target}}}}}"
        );
        manifest("autoscaling/v2", "HorizontalPodAutoscaler", "scaler", "namespace: w", &spec)
    }

    #[test]
    fn a_misspelt_field_is_refused() {
        let ignoring = |path: &str| {
            Sandbox::of(&deployment("web", "")).set("w", &format!("ignore: [{{target: Deployment, paths: [{path}]}}]"))
        };
        ignoring("/spec/replcas").assert_refused(&["did you mean `replicas`?"]);
        ignoring("/spec/template/spec/containers/0/imag").assert_refused(&["did you mean `image`?"]);
        ignoring("/metadata/annotations/name, /spec/paused").plan();
    }

    #[test]
    fn replicas_are_left_to_any_autoscaler_of_any_component() {
        let workloads = deployment("web", "") + &deployment("fixed", "");
        let project = Sandbox::of(&workloads).cluster("provides: [example.com/v1]");
        let foreign = resource("Scaler", "scaler", "scaleTargetRef: {name: web}");
        for scaler in [autoscaler("web"), foreign] {
            let plan = project.clone().manifests("other", &scaler).set("other", "namespace: w").plan();
            assert_eq!(plan.ignored_in("w"), ["Deployment/web /spec/replicas"], "{scaler}");
        }
        let elsewhere = autoscaler("web").replace("namespace: w", "namespace: other");
        assert_eq!(project.manifests("other", &elsewhere).plan().ignored_in("w"), [""; 0]);
    }

    #[test]
    fn the_workers_of_a_ray_cluster_are_left_to_its_own_autoscaler() {
        let ignored = |is_on: bool| {
            let spec = format!("spec: {{enableInTreeAutoscaling: {is_on}, workerGroupSpecs: [{{replicas: 0}}, {{}}]}}");
            let ray = manifest("ray.io/v1", "RayCluster", "r", "", &spec);
            Sandbox::of(&ray).cluster("provides: [ray.io/v1]").plan().ignored_in("w-resources").concat()
        };
        assert!(ignored(true).contains("/spec/workerGroupSpecs/0/replicas") && ignored(true).contains("/1/replicas"));
        assert_eq!(ignored(false), "");
    }

    #[test]
    fn a_failure_policy_is_left_to_a_workload_that_may_change_it_unless_the_user_can_set_it() {
        let group = "admissionregistration.k8s.io";
        let rule = format!("{{apiGroups: [{group}], resources: [validatingwebhookconfigurations], verbs: [update]}}");
        let body = webhook("mesh", "failurePolicy: Ignore");
        let template = access("mesh", "").replace("kind: Role\n", &format!("kind: Role\nrules: [{rule}]\n"))
            + &deployment("mesh", "serviceAccountName: mesh")
            + &manifest(&format!("{group}/v1"), "ValidatingWebhookConfiguration", "hook", "", &body);
        let project = Sandbox::new().chart("w", &template);
        assert_eq!(project.plan().ignored_in("w"), ["ValidatingWebhookConfiguration/hook /webhooks/0/failurePolicy"]);
        assert_eq!(project.clone().file("recipes/w/values.yaml", "policy: Ignore").plan().ignored_in("w"), [""; 0]);
        assert_eq!(project.chart("w", &template.replace("[update]", "[get]")).plan().ignored_in("w"), [""; 0]);
    }

    #[test]
    fn a_failure_policy_is_left_alone_if_the_chart_sets_it_just_at_install() {
        let ignored = |line: &str| {
            let rest = "sideEffects: None\n  admissionReviewVersions: [v1]\n  clientConfig: {url: 'https://a'}";
            let body =
                format!("webhooks:\n- name: a\n  {line}\n  {rest}\n- name: b\n  failurePolicy: Ignore\n  {rest}");
            let webhook =
                manifest("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "hook", "", &body);
            Sandbox::new().chart("w", &webhook).plan().ignored_in("w")
        };
        assert_eq!(ignored("failurePolicy: Ignore"), [""; 0]);
        assert_eq!(
            ignored(&format!("{INSTALL_ONLY}failurePolicy: Ignore")),
            ["ValidatingWebhookConfiguration/hook /webhooks/0/failurePolicy"]
        );
        assert_eq!(ignored("rules: []"), ["ValidatingWebhookConfiguration/hook /webhooks/0/rules"]);
    }

    #[test]
    fn ignore_names_any_other_field() {
        let project = |entry: &str| Sandbox::of(CONFIG_MAP).set("w", &format!("ignore: [{{{entry}}}]"));
        assert_eq!(
            project("target: 'ConfigMap/s*', paths: [/data/a]").plan().ignored_in("w"),
            ["ConfigMap/settings /data/a"]
        );
        project("target: ConfigMap/setings, paths: [/data]").assert_refused(&["did you mean `ConfigMap/settings`?"]);
        project("target: ConfigMap, paths: [data.a]").assert_refused(&["`data.a` is not a JSON pointer"]);
        project("target: ConfigMap, paths: []").assert_refused(&["names no field"]);
    }

    #[test]
    fn a_linked_chart_accepts_only_rules_that_name_their_objects_exactly() {
        let project = Sandbox::of(&autoscaler("web")).linked("w", "workloads: true");
        let plan = project.clone().set("w", "ignore: [{target: Service, paths: [/spec/type]}]").plan();
        assert_eq!(plan.ignored_in("w"), ["Deployment/web /spec/replicas", "Service/* /spec/type"]);
        project.set("w", "ignore: [{target: 'Service/a*', paths: [/spec]}]").assert_refused(&["charts: rendered"]);
    }
}

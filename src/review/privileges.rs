//! Finds the privileges that a change adds: RBAC verbs and bindings, host access, privileged pods and webhooks.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::findings::Privilege;
use super::objects::{ObjectDiff, Placed};
use crate::base::json::{entries, is_truthy, items, text};
use crate::base::paths::join_path;
use crate::base::words::join;
use crate::base::yaml;
use crate::kubernetes::Object;
use crate::kubernetes::apis::RBAC;

pub fn new_privileges(diff: &ObjectDiff) -> Vec<Privilege> {
    let edited = diff.edited.iter().map(|each| (Some(&each.before), &each.after));
    let added = diff.added.iter().map(|placed| (earlier_run(diff, placed), &placed.object));
    let mut found = Vec::new();
    for (before, after) in edited.chain(added).filter(|(_, after)| after.body.crd.is_none()) {
        let mut gains = new_verbs(before, after);
        gains.extend(&privileges_of(after) - &before.map(privileges_of).unwrap_or_default());
        gains.extend(before.map(|before| lost_restrictions(before, after)).unwrap_or_default());
        if !gains.is_empty() {
            found.push(Privilege { object: after.id.to_string(), gains });
        }
    }
    found
}

/// Returns the removed Job that an added Job replaces. A Job gets a new name with each change.
fn earlier_run<'a>(diff: &'a ObjectDiff, job: &Placed) -> Option<&'a Object> {
    let name = job.policy.job_name.as_ref()?;
    let is_earlier_run = |old: &&Placed| {
        old.policy.job_name.as_ref() == Some(name) && old.object.id.namespace == job.object.id.namespace
    };
    diff.removed.iter().find(is_earlier_run).map(|old| &old.object)
}

fn list<'a>(rule: &'a Value, field: &str) -> Vec<&'a str> {
    items(&rule[field]).iter().map(text).collect()
}

/// One resource or non-resource URL that a rule applies to.
struct Grant<'a> {
    group: &'a str,
    resource: &'a str,
    name: Option<&'a str>,
}

fn grants_in(rule: &Value) -> Vec<Grant<'_>> {
    let mut names = Vec::from_iter(list(rule, "resourceNames").into_iter().map(Some));
    if names.is_empty() {
        names.push(None);
    }
    let urls = list(rule, "nonResourceURLs").into_iter();
    let mut grants = Vec::from_iter(urls.map(|resource| Grant { group: "", resource, name: None }));
    for group in list(rule, "apiGroups") {
        for resource in list(rule, "resources") {
            grants.extend(names.iter().map(|name| Grant { group, resource, name: *name }));
        }
    }
    grants
}

fn allows(rule: &Value, grant: &Grant, verb: &str) -> bool {
    let covers = |given: &str, wanted: &str| given == wanted || given == "*";
    let applies = |own: &Grant| {
        covers(own.group, grant.group)
            && covers(own.resource, grant.resource)
            && own.resource.starts_with('/') == grant.resource.starts_with('/')
            && (own.name.is_none() || own.name == grant.name)
    };
    list(rule, "verbs").iter().any(|given| covers(given, verb)) && grants_in(rule).iter().any(applies)
}

/// Returns the verbs that a role gains, as in `may get, list: pods, apps/deployments`.
fn new_verbs(before: Option<&Object>, after: &Object) -> Vec<String> {
    if after.id.kind.group() != RBAC {
        return Vec::new();
    }
    let old_rules = before.map_or(&[][..], |role| items(role.field("rules")));
    let mut by_resource: BTreeMap<String, BTreeSet<&str>> = BTreeMap::new();
    for rule in items(after.field("rules")) {
        for grant in grants_in(rule) {
            let named = grant.name.map(|name| format!(" named {name}")).unwrap_or_default();
            for verb in list(rule, "verbs") {
                if !old_rules.iter().any(|old| allows(old, &grant, verb)) {
                    by_resource.entry(join_path(grant.group, grant.resource) + &named).or_default().insert(verb);
                }
            }
        }
    }
    let mut by_verbs: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for (resource, verbs) in by_resource {
        by_verbs.entry(join(verbs)).or_default().push(resource);
    }
    by_verbs.into_iter().map(|(verbs, resources)| format!("may {verbs}: {}", join(resources))).collect()
}

/// Describes an object's privileges other than verbs. An unchanged privilege always gets the same string.
fn privileges_of(object: &Object) -> BTreeSet<String> {
    let mut found = Vec::new();
    let role = ["kind", "name"].map(|key| text(&object.field("roleRef")[key])).join("/");
    let subjects = if object.id.kind.group() == RBAC { items(object.field("subjects")) } else { &[] };
    for subject in subjects {
        let name = join_path(text(&subject["namespace"]), text(&subject["name"]));
        found.push(format!("binds {role} to {} {name}", text(&subject["kind"])));
    }
    for (key, value) in object.metadata.get("labels").into_iter().flat_map(entries) {
        if object.id.is("Namespace") && key == "pod-security.kubernetes.io/enforce" && value == "privileged" {
            found.push("admits privileged pods".to_owned());
        }
        if value == "true"
            && let Some(role) = key.strip_prefix("rbac.authorization.k8s.io/aggregate-to-")
        {
            found.push(format!("adds its rules to the ClusterRole {role}"));
        }
    }
    for selector in items(&object.field("aggregationRule")["clusterRoleSelectors"]) {
        found.push(format!("aggregates the ClusterRoles that match {}", yaml::write_on_one_line(selector)));
    }
    if let Some(pod) = object.pod_spec() {
        add_writable_paths(pod, &mut found);
    }
    for webhook in object.webhooks() {
        add_webhook(object, webhook, &mut found);
    }
    if !object.id.is("Secret") {
        add_host_access("a container", object.body.value(), &mut found);
    }
    found.into_iter().collect()
}

fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    items(&pod["initContainers"]).iter().chain(items(&pod["containers"]))
}

fn add_writable_paths(pod: &Value, found: &mut Vec<String>) {
    for mount in containers(pod).flat_map(|each| items(&each["volumeMounts"])) {
        if mount["readOnly"] != true
            && let Some(volume) = items(&pod["volumes"]).iter().find(|volume| volume["name"] == mount["name"])
            && let Some(path) = volume["hostPath"]["path"].as_str()
        {
            found.push(format!("writes to the host's {path}"));
        }
    }
}

/// Returns the restrictions that an edited object loses. New objects lack most restrictions, so they are not checked.
fn lost_restrictions(before: &Object, after: &Object) -> Vec<String> {
    let mut found = Vec::new();
    let level = |object: &Object| {
        let written =
            object.metadata.get("labels").map_or("", |labels| text(&labels["pod-security.kubernetes.io/enforce"]));
        ["baseline", "restricted"].iter().position(|level| *level == written)
    };
    if after.id.is("Namespace") && level(after) < level(before) {
        found.push("enforces a weaker Pod Security level".to_owned());
    }
    let Some((old_pod, pod)) = before.pod_spec().zip(after.pod_spec()) else { return found };
    if pod["serviceAccountName"] != old_pod["serviceAccountName"]
        && let Some(service_account) = pod["serviceAccountName"].as_str()
    {
        found.push(format!("runs as the ServiceAccount {service_account}"));
    }
    for container in containers(pod) {
        let Some(old) = containers(old_pod).find(|old| old["name"] == container["name"]) else { continue };
        let gained = &permissions(pod, container) - &permissions(old_pod, old);
        found.extend(gained.iter().map(|permission| format!("{} {permission}", text(&container["name"]))));
    }
    found
}

fn permissions(pod: &Value, container: &Value) -> BTreeSet<&'static str> {
    let context = &container["securityContext"];
    let setting = |field: &str| context.get(field).unwrap_or(&pod["securityContext"][field]);
    let is_not_root = setting("runAsNonRoot") == true || setting("runAsUser").as_i64() > Some(0);
    let all = [
        (!is_not_root, "may run as root"),
        (setting("runAsUser") == 0, "runs as root"),
        (context["allowPrivilegeEscalation"] != false, "may escalate its privileges"),
        (!list(&context["capabilities"], "drop").contains(&"ALL"), "keeps the default capabilities"),
    ];
    all.into_iter().filter(|(holds, _)| *holds).map(|(_, permission)| permission).collect()
}

fn add_webhook(configuration: &Object, webhook: &Value, found: &mut Vec<String>) {
    let verb = if configuration.id.kind.kind().starts_with("Mutating") { "mutate" } else { "reject" };
    let name = text(&webhook["name"]);
    for rule in items(&webhook["rules"]) {
        for Grant { group, resource, .. } in grants_in(rule) {
            let resource = join_path(group, resource);
            found.extend(
                list(rule, "operations").iter().map(|each| format!("webhook {name} can {verb} {each} of {resource}")),
            );
        }
    }
    for (field, what) in [("namespaceSelector", "every namespace"), ("objectSelector", "objects with any labels")] {
        if !entries(&webhook[field]).any(|(_, terms)| is_truthy(terms)) {
            found.push(format!("webhook {name} sees {what}"));
        }
    }
    if webhook["failurePolicy"] != "Ignore" {
        found.push(format!("webhook {name} blocks its requests while it is down"));
    }
}

/// Searches at any depth, since a custom resource may embed a pod spec. `owner` is the nearest enclosing `name`.
fn add_host_access(owner: &str, value: &Value, found: &mut Vec<String>) {
    let owner = value["name"].as_str().unwrap_or(owner);
    for (key, field) in entries(value) {
        match key.as_str() {
            "hostNetwork" | "hostPID" | "hostIPC" if field == true => found.push(format!("uses {key}")),
            "privileged" if field == true => found.push(format!("{owner} is privileged")),
            "hostPort" if field.as_i64() > Some(0) => found.push(format!("uses hostPort {field}")),
            "hostPath" if field["path"].is_string() => {
                found.push(format!("mounts the host's {}", text(&field["path"])))
            }
            "capabilities" => found.extend(list(field, "add").iter().map(|each| format!("has the capability {each}"))),
            _ => add_host_access(owner, field, found),
        }
    }
    for item in items(value) {
        add_host_access(owner, item, found);
    }
}

#[cfg(test)]
mod tests {

    use crate::testing::objects::{CONFIG_MAP, deployment, job, manifest};
    use crate::testing::sandbox::Sandbox;

    fn gains(before: &str, after: &str) -> Vec<String> {
        let review = Sandbox::of(before).review(|project| project.manifests("w", after));
        review.privileges.into_iter().flat_map(|each| each.change.gains).collect()
    }

    fn role(rules: &str) -> String {
        manifest("rbac.authorization.k8s.io/v1", "Role", "r", "", &format!("rules: [{rules}]"))
    }

    #[test]
    fn a_verb_is_new_unless_a_wider_rule_had_it() {
        let rule = |resources: &str, verbs: &str| {
            role(&format!("{{apiGroups: [''], resources: {resources}, verbs: [{verbs}]}}"))
        };
        let (named, all) = (rule("[pods], resourceNames: [a]", "get"), rule("[pods]", "get"));
        assert_eq!(gains(&all, &rule("[pods, secrets]", "get, patch")), ["may get, patch: secrets", "may patch: pods"]);
        assert_eq!(gains(&named, &all), ["may get: pods"]);
        assert_eq!(gains(&all, &named), [""; 0]);
        assert_eq!(gains(&rule("['*']", "'*'"), &all), [""; 0]);
        assert_eq!(gains(&all, &rule("['*']", "'*'")), ["may *: *"]);
    }

    #[test]
    fn host_access_is_new_once() {
        let pod = "hostPID: true, volumes: [{name: v, hostPath: {path: /dev} }]";
        let privileged =
            deployment("app", pod).replace("name: main,", "name: main, securityContext: {privileged: true},");
        assert_eq!(
            gains(&deployment("app", ""), &privileged),
            ["main is privileged", "mounts the host's /dev", "uses hostPID"]
        );
        assert_eq!(gains(&privileged, &deployment("app", "hostPID: false")), [""; 0]);
        assert_eq!(gains(&job("task", "", pod), &job("task", "", pod).replace(":1", ":2")), [""; 0]);
    }

    #[test]
    fn a_restriction_that_goes_counts() {
        let with = |fields: &str| {
            deployment("app", "volumes: [{name: v, hostPath: {path: /} }]")
                .replace("name: main,", &format!("name: main, {fields},"))
        };
        let strict =
            with("securityContext: {runAsNonRoot: true}, volumeMounts: [{name: v, mountPath: /v, readOnly: true}]");
        let loose = with("volumeMounts: [{name: v, mountPath: /v}]");
        assert_eq!(gains(&strict, &loose), ["writes to the host's /", "main may run as root"]);
        assert_eq!(gains(&loose, &strict), [""; 0]);
    }

    #[test]
    fn bindings_and_webhooks_count() {
        let fields = "roleRef: {kind: ClusterRole, name: cluster-admin}\nsubjects: [{kind: Group, name: all}]";
        let binding = manifest("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "b", "", fields);
        assert_eq!(gains(CONFIG_MAP, &binding), ["binds ClusterRole/cluster-admin to Group all"]);
        let webhook = "webhooks: [{name: a.example.com, failurePolicy: Ignore, sideEffects: None, admissionReviewVersions: [v1], \
                       clientConfig: {url: 'https://example.com'}, \
                       rules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}]";
        let lenient = manifest("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "m", "", webhook);
        assert_eq!(gains(CONFIG_MAP, &lenient)[0], "webhook a.example.com can mutate CREATE of pods");
        assert_eq!(gains(&lenient.replace("[CREATE]", "[CREATE, UPDATE]"), &lenient), [""; 0]);
        let narrow = lenient.replace("sideEffects", "namespaceSelector: {matchLabels: {a: b} }, sideEffects");
        assert_eq!(gains(&narrow, &lenient), ["webhook a.example.com sees every namespace"]);
        assert_eq!(
            gains(&lenient, &lenient.replace("Ignore", "Fail")),
            ["webhook a.example.com blocks its requests while it is down"]
        );
    }
}

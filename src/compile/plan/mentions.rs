//! Finds the objects that a pod names in a field that [`super::usage`] does not know, such as a CSI volume's
//! SecretProviderClass or an annotation's NetworkAttachmentDefinition. Objects are identified by their index.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::lookup::Lookup;
use super::usage;
use crate::base::json::{entries, items, text};
use crate::base::words::words_in;
use crate::kubernetes::{Object, apis};

/// The fields that hold the pod's own names, or that [`usage::needed_by`] has dealt with.
const NO_REFERENCES: [&str; 14] = [
    "affinity",
    "image",
    "nodeSelector",
    "ports",
    "serviceAccount",
    "serviceAccountName",
    "tolerations",
    "topologySpreadConstraints",
    "volumeMounts",
    "app",
    "chart",
    "component",
    "name",
    "release",
];
/// Words that too many kinds and fields have.
const COMMON_WORDS: [&str; 5] = ["cluster", "name", "pod", "ref", "service"];

/// A place where a pod has a name.
struct Mention<'a> {
    /// The field, variable or command around the name.
    context: &'a str,
    /// Whether the name is in a command or a variable, where it is likely to mean something else.
    is_in_text: bool,
}

/// Returns what [`usage::needed_by`] does, and every other object that a workload's pod names.
pub fn needed_or_named_by(objects: &[Object], lookup: &Lookup, user: usize) -> BTreeSet<usize> {
    let mut found = usage::needed_by(objects, lookup, user);
    for named in named_by(objects, lookup, user) {
        found.insert(named);
        found.extend(usage::needed_by(objects, lookup, named));
    }
    found
}

/// A name refers to an object if its context has a word of the object's kind, or if no other object has that name.
pub fn named_by(objects: &[Object], lookup: &Lookup, user: usize) -> Vec<usize> {
    let workload = &objects[user];
    let (Some(pod), Some(pointer)) = (workload.pod_spec(), workload.pod_spec_pointer()) else { return Vec::new() };
    let mut mentions = BTreeMap::new();
    collect(pod, "", &mut mentions);
    let metadata = workload.body.value().pointer(&format!("{}/metadata", pointer.trim_end_matches("/spec")));
    for field in ["labels", "annotations"] {
        let own = metadata.map(|metadata| &metadata[field]).or(workload.metadata.get(field));
        collect(own.unwrap_or(&Value::Null), "", &mut mentions);
    }
    let is_named = |object: &Object| {
        let Some(mentions) = mentions.get(object.id.name.as_str()) else { return false };
        let is_unique = || lookup.named(&object.id.name).len() == 1;
        let is_in_reach = object.id.namespace.is_none() || object.id.namespace == workload.id.namespace;
        is_in_reach
            && can_be_named(object)
            && mentions
                .iter()
                .any(|each| has_word_of(each.context, object.id.kind.kind()) || (!each.is_in_text && is_unique()))
    };
    let candidates = BTreeSet::from_iter(mentions.keys().flat_map(|name| lookup.named(name)).copied());
    candidates.into_iter().filter(|index| *index != user && is_named(&objects[*index])).collect()
}

fn can_be_named(object: &Object) -> bool {
    const KINDS: [&str; 6] = [
        "CSIDriver",
        "PersistentVolume",
        "PersistentVolumeClaim",
        "PodGroup",
        "ResourceClaim",
        "ResourceClaimTemplate",
    ];
    apis::is_custom(&object.id.kind)
        || KINDS.contains(&object.id.kind.kind())
        || (usage::is_configuration(object) && !object.is_rbac())
}

fn has_word_of(context: &str, kind: &str) -> bool {
    let [context, kind] = [context, kind].map(words_in);
    let is_in_context =
        |word: &str| context.iter().any(|other| other.trim_end_matches('s') == word.trim_end_matches('s'));
    is_in_context(&kind.concat())
        || kind.iter().any(|word| !COMMON_WORDS.contains(&word.as_str()) && is_in_context(word))
}

type Mentions<'a> = BTreeMap<&'a str, Vec<Mention<'a>>>;

fn collect<'a>(value: &'a Value, key: &'a str, found: &mut Mentions<'a>) {
    let is_in_text = ["args", "command"].contains(&key);
    add(text(value), if is_in_text { text(value) } else { key }, is_in_text, found);
    for (index, item) in items(value).iter().enumerate() {
        match key {
            "env" => add(text(&item["value"]), text(&item["name"]), true, found),
            // A flag's value is often the next argument.
            _ if is_in_text => add(text(item), text(&value[index.wrapping_sub(1)]), true, found),
            _ => {}
        }
        if key != "env" {
            collect(item, key, found);
        }
    }
    for (inner, field) in entries(value) {
        if inner == "name" && key.ends_with("Ref") {
            collect(field, key, found);
        } else if !NO_REFERENCES.contains(&inner.as_str()) && !inner.starts_with("app.kubernetes.io/") {
            collect(field, inner, found);
        }
    }
}

fn add<'a>(string: &'a str, context: &'a str, is_in_text: bool, found: &mut Mentions<'a>) {
    let names = string.split(|each: char| !each.is_ascii_alphanumeric() && !"-.".contains(each));
    let is_in_text = is_in_text || string.starts_with('/');
    for name in names.filter(|name| !name.is_empty()) {
        found.entry(name).or_default().push(Mention { context, is_in_text });
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::objects::{deployment, job, manifest, resource, widget_operator};
    use crate::testing::sandbox::Sandbox;

    fn stage_of(kind: &str, name: &str, setup_job: &str) -> String {
        let objects = deployment("app", "") + &resource(kind, name, "") + setup_job;
        Sandbox::of(&objects).cluster("provides: [example.com/v1]").plan().stage_of(&format!("{kind}/{name}"))
    }

    #[test]
    fn what_a_setup_job_names_in_any_field_comes_with_the_job() {
        let with = |pod: &str| job("prepare", "pre-install", pod);
        let annotated = |entry: &str| {
            with("").replace("    spec: {", &format!("    metadata: {{annotations: {{{entry}}}}}\n    spec: {{"))
        };
        let volume = with("volumes: [{name: v, csi: {driver: d, volumeAttributes: {secretProviderClass: app}}}]");
        assert_eq!(stage_of("SecretProviderClass", "app", &volume), "w-setup");
        assert_eq!(stage_of("ServiceMonitor", "app", &volume), "w");
        assert_eq!(
            stage_of("NetworkAttachmentDefinition", "app", &annotated("example.com/networks: 'a,w/app@eth1'")),
            "w-setup"
        );
        assert_eq!(stage_of("Profile", "fast", &annotated("example.com/uses: fast")), "w-setup");
        let command = |arguments: &str| with("").replace("name: main,", &format!("name: main, args: [{arguments}],"));
        assert_eq!(stage_of("Profile", "fast", &command("--profile, fast")), "w-setup");
        assert_eq!(stage_of("Profile", "fast", &command("--mode=fast")), "w");

        let claims = with("resourceClaims: [{name: gpu, resourceClaimTemplateName: app}]");
        let template = manifest("resource.k8s.io/v1", "ResourceClaimTemplate", "app", "", "spec: {spec: {}}");
        assert_eq!(
            Sandbox::of(&(claims + &template + &deployment("app", ""))).plan().stage_of("ResourceClaimTemplate/app"),
            "w-setup"
        );
    }

    #[test]
    fn a_workload_is_not_waited_for_before_what_it_names_exists() {
        let naming =
            |kind: &str| format!("volumes: [{{name: v, csi: {{driver: d, volumeAttributes: {{{kind}: main}}}}}}]");
        let objects =
            widget_operator() + &deployment("client-operator", &naming("widget")) + &resource("Widget", "main", "");
        let plan = Sandbox::of(&objects).plan();
        assert_eq!(plan.waits_of("w"), ["Deployment/operator: the operator for Widget must be ready"]);

        let late = Sandbox::of(&(deployment("app", &naming("profile")) + &resource("Profile", "main", "")));
        let late = late
            .cluster("provides: [example.com/v1]")
            .facts("other", "kinds: {example.com/Profile: {stage: resources}}");
        assert_eq!(late.plan().stage_of("Profile/main"), "w");
    }
}

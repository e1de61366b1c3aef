//! Which workloads serve a kind or a webhook, and what a workload needs, anywhere in the stack.

use std::cell::OnceCell;
use std::collections::BTreeSet;

use serde_json::Value;

use super::stage::{Contents, StageId};
use super::{network, roles, usage};
use crate::base::json::{entries, items, text};
use crate::kubernetes::{Crd, Object};
use crate::store::Role;

/// Every written object of a stack, with its stage. Objects are given by their index here.
#[derive(Default)]
pub struct Index {
    pub objects: Vec<Object>,
    pub stages: Vec<StageId>,
    /// The stages that may bring the pod network.
    pub cni_stages: BTreeSet<StageId>,
    /// What each object refers to, once that has been asked.
    references: Vec<OnceCell<BTreeSet<usize>>>,
}

impl Index {
    pub fn new(contents: &Contents) -> Self {
        let mut index = Self::default();
        for (id, content) in contents {
            for planned in content.objects() {
                index.objects.push(planned.object.clone());
                index.stages.push(id.clone());
                index.references.push(OnceCell::new());
                if network::may_be_cni(&planned.object) {
                    index.cni_stages.insert(id.clone());
                }
            }
        }
        index
    }

    pub fn matching(&self, is_wanted: impl Fn(&StageId, &Object) -> bool) -> Vec<usize> {
        (0..self.objects.len()).filter(|each| is_wanted(&self.stages[*each], &self.objects[*each])).collect()
    }

    fn referred_to_by(&self, object: usize) -> &BTreeSet<usize> {
        self.references[object].get_or_init(|| usage::needed_by(&self.objects, object))
    }

    fn has_role(&self, workload: usize, is_telling: impl Fn(&Object) -> bool) -> bool {
        self.referred_to_by(workload).iter().any(|needed| is_telling(&self.objects[*needed]))
    }

    /// The Deployments and StatefulSets of a stage that act on a kind, by the best evidence that any has.
    pub fn operators_of(&self, stage: &StageId, crd: &Crd) -> Vec<usize> {
        let all = self.matching(|id, object| id == stage && object.is_service_workload());
        let tests: [fn(&Object, &Crd) -> bool; 3] = [roles::may_reconcile, roles::may_write, roles::may_watch];
        for is_telling in tests {
            let found: Vec<_> =
                all.iter().copied().filter(|each| self.has_role(*each, |role| is_telling(role, crd))).collect();
            if !found.is_empty() {
                return self.without_clients(found);
            }
        }
        // An operator that runs on every node is not waited for, and what stands beside it is no operator.
        let workloads = self.matching(|id, object| id == stage && object.pod_spec().is_some() && !object.is_task());
        let may_change = |role: &Object| roles::may_reconcile(role, crd) || roles::may_write(role, crd);
        if workloads.iter().any(|each| self.has_role(*each, may_change)) {
            return Vec::new();
        }
        let is_called_so = |each: &usize| {
            ["operator", "controller", "manager"].iter().any(|word| self.objects[*each].id.name.contains(word))
        };
        self.without_clients(narrowed(all, is_called_so))
    }

    /// Leaves out the workloads that read what an operator may have to make for them first, unless that is all.
    pub fn without_clients(&self, workloads: Vec<usize>) -> Vec<usize> {
        narrowed(workloads, |each| !usage::lacks_an_input(&self.objects, &self.objects[*each]))
    }

    /// The workloads behind the Service that a webhook's `clientConfig` names.
    pub fn backends_of(&self, client_config: &Value) -> Vec<usize> {
        let named = &client_config["service"];
        let services = self.matching(|_, Object { id, .. }| {
            id.is("Service")
                && id.name == text(&named["name"])
                && id.namespace.as_deref() == named["namespace"].as_str()
        });
        services.into_iter().flat_map(|service| self.selected_by(service)).collect()
    }

    fn selected_by(&self, service: usize) -> Vec<usize> {
        let service = &self.objects[service];
        let selector = &service.field("spec")["selector"];
        self.matching(|_, object| {
            if object.pod_spec().is_none() || object.is_task() || object.id.namespace != service.id.namespace {
                return false;
            }
            let labels = &object.field("spec")["template"]["metadata"]["labels"];
            entries(selector).next().is_some() && entries(selector).all(|(key, value)| labels[key] == *value)
        })
    }

    /// All that an object may need in order to become ready, at any depth.
    pub fn needs_of(&self, object: usize) -> BTreeSet<usize> {
        let mut found = BTreeSet::new();
        let mut pending = vec![object];
        while let Some(next) = pending.pop() {
            for needed in self.referred_to_by(next).iter().copied().chain(self.mentioned_by(next)) {
                if needed != object && found.insert(needed) {
                    pending.push(needed);
                }
            }
        }
        found
    }

    /// The Jobs and Services of its own component that a workload names in its command, variables or
    /// configuration, and the workloads behind those Services. Helm runs a setup Job before any of those exist.
    fn mentioned_by(&self, workload: usize) -> Vec<usize> {
        let Some(pod) = self.objects[workload].pod_spec() else { return Vec::new() };
        if self.stages[workload].role == Role::Setup {
            return Vec::new();
        }
        let mut texts = Vec::new();
        for container in usage::containers(pod) {
            texts.extend(items(&container["command"]).iter().chain(items(&container["args"])).map(text));
            texts.extend(items(&container["env"]).iter().map(|variable| text(&variable["value"])));
        }
        for object in self.referred_to_by(workload).iter().map(|each| &self.objects[*each]) {
            let data = entries(object.field("data")).chain(entries(object.field("stringData")));
            texts.extend(data.map(|(_, value)| text(value)));
        }
        let words: BTreeSet<_> = texts.into_iter().flat_map(usage::words).collect();
        let component = &self.stages[workload].component;
        let mut mentioned = Vec::new();
        for each in self.matching(|id, object| id.component == *component && words.contains(object.id.name.as_str())) {
            let id = &self.objects[each].id;
            if id.is("batch/Job") {
                mentioned.push(each);
            } else if id.is("Service") && !self.selected_by(each).contains(&workload) {
                mentioned.push(each);
                mentioned.extend(self.selected_by(each));
            }
        }
        mentioned
    }
}

/// Those that pass a test, or all if none does.
fn narrowed(all: Vec<usize>, passes: impl Fn(&usize) -> bool) -> Vec<usize> {
    let passing: Vec<_> = all.iter().copied().filter(passes).collect();
    if passing.is_empty() { all } else { passing }
}

/// The webhooks of a configuration that name a kind's group, and reject requests while they are down.
pub fn admitting<'a>(configuration: &'a Object, crd: &'a Crd) -> impl Iterator<Item = &'a Value> {
    let lists_kind = |rule: &Value| {
        items(&rule["apiGroups"]).iter().any(|group| group == crd.kind.group())
            && items(&rule["resources"]).iter().any(|resource| matches_resource(text(resource), &crd.plural))
    };
    let failing_closed = configuration.webhooks().iter().filter(|webhook| webhook["failurePolicy"] != "Ignore");
    failing_closed.filter(move |webhook| items(&webhook["rules"]).iter().any(lists_kind))
}

/// Whether an entry of a webhook's `resources` covers a resource itself. A subresource of `*` includes the resource.
fn matches_resource(pattern: &str, plural: &str) -> bool {
    let resource = pattern.strip_suffix("/*").unwrap_or(pattern);
    resource == plural || resource == "*"
}

/// The domains of the devices that a workload asks for, such as `example.com` for `example.com/gpu`.
pub fn device_domains(workload: &Object) -> BTreeSet<&str> {
    let mut domains = BTreeSet::new();
    for container in workload.pod_spec().into_iter().flat_map(usage::containers) {
        for (name, _) in entries(&container["resources"]["limits"]) {
            domains.extend(name.split_once('/').map(|(domain, _)| domain));
        }
    }
    domains
}

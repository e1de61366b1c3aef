//! Finds the workloads that serve a kind or a webhook, and the objects that a workload needs, across all components.

use std::cell::OnceCell;
use std::collections::BTreeSet;

use serde_json::Value;

use super::lookup::Lookup;
use super::stage::{Contents, StageId};
use super::{mentions, roles, usage};
use crate::base::json::{entries, items, text};
use crate::kubernetes::network;
use crate::kubernetes::{Crd, Object};
use crate::store::Role;

/// Every object of a cluster outside linked charts, with its stage. Methods identify objects by their index here.
#[derive(Default)]
pub struct Index {
    pub objects: Vec<Object>,
    pub stages: Vec<StageId>,
    /// The stages that may have a CNI plugin.
    pub cni_stages: BTreeSet<StageId>,
    /// The objects that each object refers to, computed on first use.
    pub lookup: Lookup,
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
        index.lookup = Lookup::of(&index.objects);
        index
    }

    pub fn matching(&self, is_wanted: impl Fn(&StageId, &Object) -> bool) -> Vec<usize> {
        (0..self.objects.len()).filter(|each| is_wanted(&self.stages[*each], &self.objects[*each])).collect()
    }

    fn referred_to_by(&self, object: usize) -> &BTreeSet<usize> {
        self.references[object].get_or_init(|| mentions::needed_or_named_by(&self.objects, &self.lookup, object))
    }

    fn has_role(&self, workload: usize, role_matches: impl Fn(&Object) -> bool) -> bool {
        self.referred_to_by(workload).iter().any(|needed| role_matches(&self.objects[*needed]))
    }

    /// Returns the Deployments and StatefulSets of a stage that reconcile a kind, based on RBAC and then on names.
    pub fn operators_of(&self, stage: &StageId, crd: &Crd) -> Vec<usize> {
        let all = self.matching(|id, object| id == stage && object.is_service_workload());
        let tests: [fn(&Object, &Crd) -> bool; 3] = [roles::may_reconcile, roles::may_write, roles::may_watch];
        for role_matches in tests {
            let found: Vec<_> =
                all.iter().copied().filter(|each| self.has_role(*each, |role| role_matches(role, crd))).collect();
            if !found.is_empty() {
                return self.without_clients(found);
            }
        }
        // An operator that runs as a DaemonSet is not waited for, and the other workloads are then not the operator.
        let workloads =
            self.matching(|id, object| id == stage && object.pod_spec().is_some() && !object.is_job_or_pod());
        let may_change = |role: &Object| roles::may_reconcile(role, crd) || roles::may_write(role, crd);
        if workloads.iter().any(|each| self.has_role(*each, may_change)) {
            return Vec::new();
        }
        let has_operator_name = |each: &usize| {
            ["operator", "controller", "manager"].iter().any(|word| self.objects[*each].id.name.contains(word))
        };
        self.without_clients(narrowed(all, has_operator_name))
    }

    /// Drops the workloads that read a Secret or ConfigMap which an operator may have to create, unless all of them do.
    pub fn without_clients(&self, workloads: Vec<usize>) -> Vec<usize> {
        narrowed(workloads, |each| usage::missing_inputs(&self.objects, &self.lookup, &self.objects[*each]).is_empty())
    }

    /// Returns the workloads behind the Service that a webhook's `clientConfig` names.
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
            if object.pod_spec().is_none() || object.is_job_or_pod() || object.id.namespace != service.id.namespace {
                return false;
            }
            let labels = &object.field("spec")["template"]["metadata"]["labels"];
            entries(selector).next().is_some() && entries(selector).all(|(key, value)| labels[key] == *value)
        })
    }

    /// Returns every object that an object may need, directly or indirectly, in order to become ready.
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

    /// Returns the Jobs and Services of its component that a workload names in its command, environment or
    /// configuration, and the workloads behind those Services. A setup Job has none, because Helm runs it first.
    fn mentioned_by(&self, workload: usize) -> Vec<usize> {
        let Some(pod) = self.objects[workload].pod_spec() else { return Vec::new() };
        if self.stages[workload].role == Role::Setup {
            return Vec::new();
        }
        let mut strings = Vec::new();
        for container in usage::containers(pod) {
            strings.extend(items(&container["command"]).iter().chain(items(&container["args"])).map(text));
            strings.extend(items(&container["env"]).iter().map(|variable| text(&variable["value"])));
        }
        for object in self.referred_to_by(workload).iter().map(|each| &self.objects[*each]) {
            let data = entries(object.field("data")).chain(entries(object.field("stringData")));
            strings.extend(data.map(|(_, value)| text(value)));
        }
        let words: BTreeSet<_> = strings.into_iter().flat_map(usage::words).collect();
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

/// Returns the items that pass a test, or all items if none does.
fn narrowed(all: Vec<usize>, passes: impl Fn(&usize) -> bool) -> Vec<usize> {
    let passing: Vec<_> = all.iter().copied().filter(passes).collect();
    if passing.is_empty() { all } else { passing }
}

/// Returns the webhooks of a configuration that match a kind, name its API group, and fail closed.
pub fn admitting<'a>(configuration: &'a Object, crd: &'a Crd) -> impl Iterator<Item = &'a Value> {
    let lists_kind = |rule: &Value| {
        items(&rule["apiGroups"]).iter().any(|group| group == crd.kind.group())
            && items(&rule["resources"]).iter().any(|resource| matches_resource(text(resource), &crd.plural))
    };
    let failing_closed = configuration.webhooks().iter().filter(|webhook| webhook["failurePolicy"] != "Ignore");
    failing_closed.filter(move |webhook| items(&webhook["rules"]).iter().any(lists_kind))
}

/// Whether an entry of a webhook's `resources` covers a resource itself. A subresource of `*` includes the resource.
pub fn matches_resource(pattern: &str, plural: &str) -> bool {
    let resource = pattern.strip_suffix("/*").unwrap_or(pattern);
    resource == plural || resource == "*"
}

/// Returns the domains of the devices that a workload requests, such as `example.com` for `example.com/gpu`.
pub fn device_domains(workload: &Object) -> BTreeSet<&str> {
    let mut domains = BTreeSet::new();
    for container in workload.pod_spec().into_iter().flat_map(usage::containers) {
        for (name, _) in entries(&container["resources"]["limits"]) {
            domains.extend(name.split_once('/').map(|(domain, _)| domain));
        }
    }
    domains
}

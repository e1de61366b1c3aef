//! Stages: the units that a controller deploys and waits for.

use std::collections::BTreeMap;
use std::fmt;

use crate::compile::sources::linked_summary::LinkedChartSummary;
use crate::kubernetes::{GroupKind, Object, ObjectId, apis};
use crate::language::{ClusterName, ComponentName, ResourceSummary};
use crate::store::Role;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct StageId {
    pub component: Option<ComponentName>,
    pub role: Role,
    /// Counts from 0. Above 0 only where a role needs several stages in a row.
    pub step: usize,
}

impl StageId {
    pub const NAMESPACES: Self = Self { component: None, role: Role::Namespaces, step: 0 };

    pub fn of(component: &ComponentName, role: Role) -> Self {
        Self { component: Some(component.clone()), role, step: 0 }
    }

    fn role_name(&self) -> String {
        let role = format!("{:?}", self.role).to_lowercase();
        if self.step == 0 { role } else { format!("{role}-{}", self.step + 1) }
    }

    /// Returns the name of the stage's Application or Kustomization.
    pub fn deployed_as(&self, cluster: &ClusterName) -> String {
        format!("{cluster}-{self}")
    }

    /// Returns the stage's folder under `manifests/`.
    pub fn folder(&self) -> String {
        self.component
            .as_ref()
            .map_or_else(|| self.role_name(), |component| format!("{component}/{}", self.role_name()))
    }
}

impl fmt::Display for StageId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.component {
            Some(component) if self.role == Role::Operator => component.fmt(f),
            _ => f.pad(&self.folder().replace('/', "-")),
        }
    }
}

/// A group of objects. It is applied once the stages in `after` are done, and is done once its `waits` are ready.
#[derive(Clone)]
pub struct Stage {
    pub id: StageId,
    /// The stage's depth in the dependency graph.
    pub wave: u32,
    /// The stages that this one depends on, each with the reason.
    pub after: BTreeMap<StageId, String>,
    /// The objects that must be ready before the stage is done. A linked chart also waits for its own workloads.
    pub waits: Waits,
    /// Whether the objects stay when the stage's Application or Kustomization is deleted.
    pub is_orphaned: bool,
    pub ignored: Vec<IgnoredFields>,
    pub content: Content,
}

/// A stage's waits, by the object that must be ready.
pub type Waits = BTreeMap<ObjectId, Wait>;

#[derive(Clone)]
pub struct Wait {
    pub api_version: String,
    pub reason: String,
}

/// Fields that Argo CD or Flux sets when it creates an object, and ignores afterwards.
#[derive(Clone, Debug, PartialEq)]
pub struct IgnoredFields {
    /// `None` matches anything, here and in `namespace` and `name`. Only rules for linked charts need that.
    pub group: Option<String>,
    pub kind: String,
    pub namespace: Option<String>,
    pub name: Option<String>,
    /// JSON pointers.
    pub paths: Vec<String>,
}

impl IgnoredFields {
    pub fn of(id: &ObjectId, paths: Vec<String>) -> Self {
        Self {
            group: Some(id.kind.group().to_owned()),
            kind: id.kind.kind().to_owned(),
            namespace: id.namespace.clone(),
            name: Some(id.name.clone()),
            paths,
        }
    }

    pub fn selects(&self, id: &ObjectId) -> bool {
        self.kind == id.kind.kind()
            && self.group.as_ref().is_none_or(|group| group == id.kind.group())
            && self.name.as_ref().is_none_or(|name| *name == id.name)
            && (self.namespace.is_none() || self.namespace == id.namespace)
    }
}

impl Stage {
    pub fn objects(&self) -> &[Planned] {
        self.content.objects()
    }
}

#[derive(Clone)]
pub enum Content {
    Objects(Vec<Planned>),
    LinkedChartSummary(LinkedChartSummary),
}

/// A cluster's stages before they are ordered.
pub type Contents = BTreeMap<StageId, Content>;

/// Adds objects to a stage, and creates the stage if it does not exist.
pub fn add_objects(contents: &mut Contents, stage: StageId, added: impl IntoIterator<Item = Planned>) {
    if let Content::Objects(objects) = contents.entry(stage).or_insert(Content::Objects(Vec::new())) {
        objects.extend(added);
    }
}

/// Moves the selected objects to the stage `to`, and removes any stage that this leaves empty.
pub fn move_objects(contents: &mut Contents, to: StageId, is_selected: impl Fn(&StageId, &Object) -> bool) {
    let mut moved = Vec::new();
    contents.retain(|id, content| {
        let Content::Objects(objects) = content else { return true };
        moved.extend(objects.extract_if(.., |planned| is_selected(id, &planned.object)));
        !objects.is_empty()
    });
    if !moved.is_empty() {
        add_objects(contents, to, moved);
    }
}

impl Content {
    pub fn objects(&self) -> &[Planned] {
        match self {
            Self::Objects(objects) => objects,
            Self::LinkedChartSummary(_) => &[],
        }
    }

    pub fn linked_chart(&self) -> Option<&LinkedChartSummary> {
        match self {
            Self::Objects(_) => None,
            Self::LinkedChartSummary(linked_chart) => Some(linked_chart),
        }
    }

    /// Returns the kind of each object that the stage is known to deploy.
    pub fn kinds(&self) -> Vec<&GroupKind> {
        match self {
            Self::Objects(objects) => objects.iter().map(|planned| &planned.object.id.kind).collect(),
            Self::LinkedChartSummary(linked_chart) => {
                linked_chart.resources.iter().map(|resource| &resource.kind).collect()
            }
        }
    }

    pub fn custom_resources(&self) -> Vec<CustomResource<'_>> {
        let mut resources = Vec::new();
        for Planned { object, .. } in self.objects() {
            if apis::is_custom(&object.id.kind) {
                let api_version = object.api_version.clone();
                resources.push(CustomResource { kind: &object.id.kind, api_version, object: Some(object) });
            }
        }
        for ResourceSummary { kind, version, .. } in
            self.linked_chart().into_iter().flat_map(|linked_chart| &linked_chart.resources)
        {
            resources.push(CustomResource { kind, api_version: kind.api_version(version), object: None });
        }
        resources
    }

    pub fn has_crd_of(&self, kind: &GroupKind) -> bool {
        let written = self.objects().iter().filter_map(|planned| planned.object.body.crd.as_ref());
        let summarised = self.linked_chart().into_iter().flat_map(|linked_chart| &linked_chart.crds);
        written.chain(summarised).any(|crd| crd.kind == *kind)
    }
}

pub struct CustomResource<'a> {
    pub kind: &'a GroupKind,
    pub api_version: String,
    /// `None` if the resource is inside a linked chart.
    pub object: Option<&'a Object>,
}

#[derive(Clone)]
pub struct Planned {
    pub object: Object,
    pub policy: Policy,
    /// Set if the object is a Job, or a hook Pod, that runs to completion.
    pub job_policy: Option<JobPolicy>,
}

impl Planned {
    pub fn new(object: Object, policy: Policy) -> Self {
        Self { object, policy, job_policy: None }
    }
}

/// How a Job is named, and when it runs again.
#[derive(Clone)]
pub struct JobPolicy {
    /// The Job's ID as its chart rendered it.
    pub original: ObjectId,
    /// The Job's name with a hash of only its spec.
    pub spec_name: String,
    pub rerun: Rerun,
    /// Whether a pod refers to the Job by name. The Job then keeps its name, and is replaced in order to run again.
    pub keeps_name: bool,
    /// Whether another tool may have created the Job under its original name, and left it on the cluster.
    pub can_be_adopted: bool,
    pub is_hook: bool,
    /// The objects that only this Job uses, and that are left out while an `OnUpgrade` Job is.
    pub used_alone: Vec<ObjectId>,
    /// Whether Helm runs the Job after everything else, so that no operator of its chart can depend on it.
    pub is_post_hook: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rerun {
    /// Runs again when its spec changes. An upgrade hook also does when a ConfigMap or Secret that it reads changes.
    OnChange,
    /// Like `OnChange`, but never at install. A chart's Job also runs when the chart's version or an image changes.
    OnUpgrade,
    /// Runs only at install.
    Never,
}

/// What a controller may do to an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    /// Updated in place, self-healed and pruned.
    Managed,
    /// Never pruned or deleted.
    Retained,
    /// Runs to completion.
    Job,
    /// Managed, and must be gone before a kind that it excludes is created.
    Exclusive,
}

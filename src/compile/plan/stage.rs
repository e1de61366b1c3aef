//! Stages: the units that a controller deploys and waits for.

use std::collections::BTreeMap;
use std::fmt;

use crate::compile::sources::block::Block;
use crate::inventory::Role;
use crate::kubernetes::{GroupKind, Object, apis};
use crate::language::{ClusterName, ComponentName, ResourceSummary};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct StageId {
    pub component: Option<ComponentName>,
    pub role: Role,
    /// Counts from 0, where a role needs several stages in a row.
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

    /// The name of its Application or Kustomization.
    pub fn deployed_as(&self, cluster: &ClusterName) -> String {
        format!("{cluster}-{self}")
    }

    /// Its folder under `manifests/`.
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

pub struct Stage {
    pub id: StageId,
    /// Its depth in the graph.
    pub wave: u32,
    /// The stages it follows, each with the reason.
    pub after: BTreeMap<StageId, String>,
    pub content: Content,
}

impl Stage {
    pub fn objects(&self) -> &[Planned] {
        self.content.objects()
    }
}

pub enum Content {
    Objects(Vec<Planned>),
    Block(Block),
}

/// A stack's stages before they are ordered.
pub type Contents = BTreeMap<StageId, Content>;

impl Content {
    pub fn objects(&self) -> &[Planned] {
        match self {
            Self::Objects(objects) => objects,
            Self::Block(_) => &[],
        }
    }

    pub fn block(&self) -> Option<&Block> {
        match self {
            Self::Objects(_) => None,
            Self::Block(block) => Some(block),
        }
    }

    /// The kind of each object that it is known to deploy.
    pub fn kinds(&self) -> Vec<&GroupKind> {
        match self {
            Self::Objects(objects) => objects.iter().map(|planned| &planned.object.id.kind).collect(),
            Self::Block(block) => block.resources.iter().map(|resource| &resource.kind).collect(),
        }
    }

    pub fn custom_resources(&self) -> Vec<CustomResource<'_>> {
        let mut resources = Vec::new();
        for Planned { object, .. } in self.objects() {
            if apis::is_custom(&object.id.kind) {
                resources.push(CustomResource {
                    kind: &object.id.kind,
                    api_version: object.api_version.clone(),
                    object: Some(object),
                });
            }
        }
        for ResourceSummary { kind, version } in self.block().into_iter().flat_map(|block| &block.resources) {
            resources.push(CustomResource { kind, api_version: kind.api_version(version), object: None });
        }
        resources
    }

    pub fn has_crd_of(&self, kind: &GroupKind) -> bool {
        let written = self.objects().iter().filter_map(|planned| planned.object.body.crd.as_ref());
        let summarised = self.block().into_iter().flat_map(|block| &block.crds);
        written.chain(summarised).any(|crd| crd.kind == *kind)
    }
}

pub struct CustomResource<'a> {
    pub kind: &'a GroupKind,
    pub api_version: String,
    /// `None` if it is inside a block.
    pub object: Option<&'a Object>,
}

#[derive(Clone)]
pub struct Planned {
    pub object: Object,
    pub policy: Policy,
}

/// What a controller may do to an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    /// Updated in place, healed and pruned.
    Managed,
    /// Never pruned or deleted.
    Retained,
    /// Runs to completion, once for each spec.
    Task,
    /// Managed, and must be gone before a kind that it excludes is created.
    Exclusive,
}

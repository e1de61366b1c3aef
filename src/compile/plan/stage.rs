//! Stages: the units that a controller deploys and waits for.

use std::collections::BTreeMap;
use std::fmt;

use crate::compile::expand::link::{CrdFolders, Link};
use crate::inventory::Role;
use crate::kubernetes::{GroupKind, Object};
use crate::language::{ClusterName, ComponentName};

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
    Chart(Box<Link>),
    CrdFolders(CrdFolders),
}

impl Content {
    pub fn objects(&self) -> &[Planned] {
        if let Self::Objects(objects) = self { objects } else { &[] }
    }

    pub fn link(&self) -> Option<&Link> {
        if let Self::Chart(link) = self { Some(link) } else { None }
    }

    /// The kind of each object that it is known to deploy.
    pub fn kinds(&self) -> impl Iterator<Item = &GroupKind> {
        let linked = self.link().into_iter().flat_map(|link| &link.resources).map(|each| &each.kind);
        self.objects().iter().map(|planned| &planned.object.id.kind).chain(linked)
    }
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
    /// Managed, and must be gone before a rival kind is created.
    Exclusive,
}

//! What a source yields in place of objects, if it leaves making them to the controller.

use std::collections::{BTreeMap, BTreeSet};

use super::link::Link;
use crate::kubernetes::schema::FieldNames;
use crate::kubernetes::{Crd, GroupKind, Namespace, Object};
use crate::language::{HookSummary, ResourceSummary};
use crate::store::Role;

/// Objects of which only this summary is known. They become one stage, and are ordered as a whole.
#[derive(Clone)]
pub struct Block {
    pub role: Role,
    /// For `aicr plan`.
    pub description: String,
    pub crds: Vec<Crd>,
    /// The kinds of custom resource among them.
    pub resources: Vec<ResourceSummary>,
    pub has_workloads: bool,
    /// The namespaces that must exist for them.
    pub namespaces: BTreeSet<Namespace>,
    /// Hooks that cannot be taken out, each with the reason it is harmless.
    pub hooks: Vec<(HookSummary, String)>,
    /// What is known of the schemas of its CRDs.
    pub field_names: BTreeMap<GroupKind, FieldNames>,
    /// How the controller gets them. Only the emitters read this.
    pub link: Link,
}

impl Block {
    /// What messages call a block.
    pub const NOUN: &str = "linked chart";
    /// How a user gets objects in place of one.
    pub const WAY_OUT: &str = "set `charts: rendered`";
}

/// The CRDs among some objects and inside some blocks.
pub fn crds_in<'a>(
    objects: impl IntoIterator<Item = &'a Object>,
    blocks: &'a [Block],
) -> impl Iterator<Item = &'a Crd> {
    let written = objects.into_iter().filter_map(|object| object.body.crd.as_ref());
    written.chain(blocks.iter().flat_map(|block| &block.crds))
}

//! Follows each object of one cluster from its source to the plan, for `explain` and `diff --against`.

use std::collections::{BTreeMap, BTreeSet};

use super::helm::render::RenderRequest;
use super::plan::Plan;
use super::plan::decision::{Decision, Outcome};
use super::transform::Expanded;
use crate::base::fields::FieldPath;
use crate::kubernetes::{Crd, Namespace, Object, ObjectId, Origin};
use crate::language::{AllowedFields, ComponentName};

/// Covers the components that could be rendered, even if the cluster has errors.
#[derive(Default)]
pub struct Trace {
    pub objects: Vec<TracedObject>,
    /// The Helm requests of each component that has objects here.
    pub renders: BTreeMap<ComponentName, Vec<RenderRequest>>,
    /// The components whose charts are linked, so that their objects are not known.
    pub linked: BTreeSet<ComponentName>,
    pub crds: Vec<Crd>,
    /// The APIs that resources need, and that nothing provides.
    pub missing_apis: BTreeSet<String>,
}

pub struct TracedObject {
    /// `None` for a Namespace that aicr generates.
    pub component: Option<ComponentName>,
    /// The namespace that the object gets if its source names none.
    pub default_namespace: Option<Namespace>,
    /// The object as its source gave it, if a patch, a label or a mirror may have changed it.
    pub unpatched: Option<Object>,
    /// The object after patches, labels and mirrors.
    pub edited: Object,
    /// The object in the plan, with its stage. `None` if it is not deployed.
    pub planned: Option<(String, Object)>,
    pub decisions: Vec<Decision>,
    /// Whether `omit` or `resources: false` leaves the object out.
    pub is_left_out: bool,
    /// The fields that Helm renders differently each time.
    pub random_fields: Vec<FieldPath>,
    pub allowed: AllowedFields,
}

impl TracedObject {
    pub fn is_generated_secret(&self) -> bool {
        self.decisions.iter().any(|decision| decision.outcome == Outcome::Generated)
    }

    /// Whether aicr itself adds the object.
    pub fn is_added(&self) -> bool {
        matches!(self.edited.origin, Origin::Compiler)
    }
}

impl Trace {
    pub fn of(expanded: &[Expanded], plan: &Plan) -> Self {
        let mut planned: BTreeMap<&ObjectId, (String, Object)> = BTreeMap::new();
        for (stage, each) in plan.objects() {
            let id = each.job_policy.as_ref().map_or(&each.object.id, |job| &job.original);
            planned.insert(id, (stage.id.to_string(), each.object.clone()));
        }
        let mut trace = Self { missing_apis: plan.missing_apis.clone(), ..Self::default() };
        for each in expanded {
            let (name, spec) = (&each.component.name, &each.component.spec);
            trace.renders.insert(name.clone(), each.renders.clone());
            trace.linked.extend(each.component.has_linked_charts().then(|| name.clone()));
            trace.crds.extend(each.crds().cloned());
            let kept = each.objects.iter().chain(each.generated.iter().map(|secret| &secret.object));
            for (object, is_omitted) in
                kept.map(|object| (object, false)).chain(each.omitted.iter().map(|object| (object, true)))
            {
                let id = &object.id;
                let decisions =
                    plan.decisions.iter().filter(|decision| decision.component == *name && decision.object == *id);
                let decisions = Vec::from_iter(decisions.cloned());
                let is_dropped_resource = |decision: &Decision| {
                    spec.resources == Some(false) && decision.outcome == Outcome::Dropped && decision.hook.is_none()
                };
                let is_source = |source: &&Object| {
                    source.id.selector() == id.selector()
                        && (source.id.namespace.is_none() || id.namespace.is_none() || source.id == *id)
                };
                trace.objects.push(TracedObject {
                    component: Some(name.clone()),
                    default_namespace: Some(each.component.namespace.clone()),
                    unpatched: each.unpatched.iter().find(is_source).cloned(),
                    edited: object.clone(),
                    planned: if is_omitted { None } else { planned.get(id).cloned() },
                    is_left_out: is_omitted || decisions.iter().any(is_dropped_resource),
                    decisions,
                    random_fields: each.random_fields.get(id).cloned().unwrap_or_default(),
                    allowed: spec.allowed_fields(id),
                });
            }
        }
        let known = BTreeSet::from_iter(
            trace.objects.iter().filter(|each| each.planned.is_some()).map(|each| each.edited.id.clone()),
        );
        for (stage, each) in
            plan.objects().filter(|(_, each)| each.job_policy.is_none() && !known.contains(&each.object.id))
        {
            trace.objects.push(TracedObject {
                component: stage.id.component.clone(),
                default_namespace: None,
                unpatched: None,
                edited: each.object.clone(),
                planned: Some((stage.id.to_string(), each.object.clone())),
                decisions: Vec::new(),
                is_left_out: false,
                random_fields: Vec::new(),
                allowed: AllowedFields::of(&[], &each.object.id),
            });
        }
        trace
    }
}

//! Evaluates ValidatingAdmissionPolicies offline, as the API server does when an object is applied.

mod defaults;
mod expression;
mod request;

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::selector::selects;
use super::{GroupKind, Object};
use crate::base::json::{items, text};
use crate::base::words::pattern;
use expression::{Failure, Scope};
use request::{Request, may_select};

pub const POLICY: &str = "admissionregistration.k8s.io/ValidatingAdmissionPolicy";
pub const BINDING: &str = "admissionregistration.k8s.io/ValidatingAdmissionPolicyBinding";

pub struct Admission<'a> {
    /// The objects that policies may refer to: parameters, Namespaces and CRDs.
    known: Vec<&'a Object>,
    /// Each policy with a binding that denies or warns.
    bound: Vec<(&'a Object, &'a Object)>,
}

pub struct Verdict<'a> {
    pub policy: &'a Object,
    /// Whether the binding denies the request. Otherwise it only warns.
    pub is_enforced: bool,
    pub outcome: Outcome,
}

pub enum Outcome {
    /// `message` may be computed from the object. `fixed_message` never is.
    Denied {
        message: String,
        fixed_message: String,
    },
    Unknown {
        reason: String,
        is_update: bool,
    },
}

impl<'a> Admission<'a> {
    /// `known` has the policies, their bindings, and all other objects that the cluster is known to have.
    pub fn new(known: Vec<&'a Object>) -> Self {
        let mut bound = Vec::new();
        for binding in known.iter().filter(|each| each.id.is(BINDING)) {
            let spec = binding.field("spec");
            let policy = known.iter().find(|each| each.id.is(POLICY) && spec["policyName"] == each.id.name);
            let has_effect = items(&spec["validationActions"]).iter().any(|action| action != "Audit");
            if has_effect && let Some(policy) = policy {
                bound.push((*policy, *binding));
            }
        }
        Self { known, bound }
    }

    pub fn is_empty(&self) -> bool {
        self.bound.is_empty()
    }

    pub fn may_select(&self, kind: &GroupKind) -> bool {
        self.bound.iter().any(|(policy, _)| may_select(policy, kind))
    }

    /// Returns a verdict for each binding that denies an object, or that cannot be evaluated for it.
    pub fn review(&self, object: &Object) -> Vec<Verdict<'a>> {
        // The API server exempts these, so that a policy can always be repaired.
        if object.id.kind.group() == "admissionregistration.k8s.io" && object.id.kind.kind().contains("AdmissionPolicy")
        {
            return Vec::new();
        }
        if !self.may_select(&object.id.kind) {
            return Vec::new();
        }
        let reads_spec =
            |policy: &Object| may_select(policy, &object.id.kind) && policy.field("spec").to_string().contains("spec");
        let needs_crd_spec = object.body.crd.is_some() && self.bound.iter().any(|(policy, _)| reads_spec(policy));
        let request = Request::new(object, &self.known, needs_crd_spec);
        let mut verdicts = Vec::new();
        for (policy, binding) in &self.bound {
            let outcome = ["CREATE", "UPDATE"].into_iter().find_map(|operation| {
                match self.denial(&request, object, (policy, binding), operation) {
                    Ok(denial) => denial,
                    Err(Failure::Error(_)) if policy.field("spec")["failurePolicy"] == "Ignore" => None,
                    Err(Failure::Error(error)) => {
                        let message = format!("an expression fails with `{error}`");
                        Some(Outcome::Denied { fixed_message: message.clone(), message })
                    }
                    Err(Failure::Unknown(reason)) => {
                        Some(Outcome::Unknown { reason, is_update: operation == "UPDATE" })
                    }
                }
            });
            let is_enforced = items(&binding.field("spec")["validationActions"]).contains(&"Deny".into());
            verdicts.extend(outcome.map(|outcome| Verdict { policy, is_enforced, outcome }));
        }
        verdicts
    }

    fn denial(
        &self,
        request: &Request,
        object: &Object,
        (policy, binding): (&Object, &Object),
        operation: &str,
    ) -> Result<Option<Outcome>, Failure> {
        let spec = policy.field("spec");
        let selections = [&spec["matchConstraints"], &binding.field("spec")["matchResources"]];
        if !all_hold(selections.map(|constraints| request.is_selected_by(constraints, operation)))? {
            return Ok(None);
        }
        for params in self.params_for(object, policy, binding)? {
            let mut scope = request.scope(operation, &params);
            for variable in items(&spec["variables"]) {
                scope.add_variable(text(&variable["name"]), text(&variable["expression"]));
            }
            if !all_hold(items(&spec["matchConditions"]).iter().map(|each| scope.holds(text(&each["expression"]))))? {
                continue;
            }
            if let Some(field) = fields_read_by(policy).find(|field| request.unknown_fields.contains(field)) {
                return Err(Failure::Unknown(format!("it may read `{field}`, which the cluster fills in")));
            }
            let validations = items(&spec["validations"]);
            let results = Vec::from_iter(validations.iter().map(|each| scope.holds(text(&each["expression"]))));
            if let Some(index) = results.iter().position(|result| matches!(result, Ok(false))) {
                return Ok(Some(denied(&scope, &validations[index])));
            }
            all_hold(results)?;
        }
        Ok(None)
    }

    fn params_for(&self, object: &Object, policy: &Object, binding: &Object) -> Result<Vec<Value>, Failure> {
        let (kind, reference) = (&policy.field("spec")["paramKind"], &binding.field("spec")["paramRef"]);
        if kind.is_null() || reference.is_null() {
            return Ok(vec![Value::Null]);
        }
        let namespace = reference["namespace"].as_str().or(object.id.namespace.as_deref());
        let is_named = |each: &&&Object| {
            (kind["apiVersion"] == each.api_version && kind["kind"] == each.id.kind.kind())
                && each.id.namespace.as_deref().is_none_or(|own| Some(own) == namespace)
                && reference["name"].as_str().is_none_or(|name| name == each.id.name)
                && selects(&reference["selector"], each.metadata.get("labels").unwrap_or(&Value::Null))
        };
        let found = Vec::from_iter(self.known.iter().filter(is_named).map(|each| each.to_value()));
        if found.is_empty() {
            return Err(Failure::Unknown(format!("its parameter, a {}, is not in the project", text(&kind["kind"]))));
        }
        Ok(found)
    }
}

/// A result that is false decides, whatever the others are. Then an error comes before an unknown result.
fn all_hold(results: impl IntoIterator<Item = Result<bool, Failure>>) -> Result<bool, Failure> {
    let mut outcome = Ok(true);
    for result in results {
        match result {
            Ok(false) => return Ok(false),
            Err(failure) if !matches!(outcome, Err(Failure::Error(_))) => outcome = Err(failure),
            _ => {}
        }
    }
    outcome
}

fn fields_read_by(policy: &Object) -> impl Iterator<Item = &str> {
    static FIELD: LazyLock<Regex> = LazyLock::new(|| pattern(r"[\w)\]]\.\??([A-Za-z]+)"));
    let spec = policy.field("spec");
    let all = ["matchConditions", "variables", "validations"].into_iter().flat_map(|list| items(&spec[list]));
    all.flat_map(|each| FIELD.captures_iter(text(&each["expression"])).map(|found| found.extract::<1>().1[0]))
}

fn denied(scope: &Scope, validation: &Value) -> Outcome {
    let failed = format!("failed expression: {}", text(&validation["expression"]).trim());
    let fixed_message = validation["message"].as_str().map_or(failed, str::to_owned);
    let computed = validation["messageExpression"].as_str().and_then(|expression| scope.string(expression));
    Outcome::Denied { message: computed.unwrap_or(fixed_message.clone()), fixed_message }
}

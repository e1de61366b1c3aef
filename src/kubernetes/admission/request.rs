//! A request to create or update an object, and whether a policy's or a binding's rules select it.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::defaults::{self, NAMESPACE_NAME_LABEL};
use super::expression::{Failure, Scope};
use crate::base::json::{entries, items, text};
use crate::kubernetes::apis::is_custom;
use crate::kubernetes::schema::defaults::fill_defaults;
use crate::kubernetes::selector::selects;
use crate::kubernetes::{GroupKind, Object};

pub struct Request<'a> {
    object: &'a Object,
    /// The object with its defaults. A CRD has no `spec` unless some policy may read it.
    document: Value,
    /// The names of the fields whose values only the cluster knows.
    pub unknown_fields: BTreeSet<&'static str>,
    resource: String,
    /// The object's Namespace with its defaults, if that is known.
    namespace: Option<Value>,
}

impl<'a> Request<'a> {
    /// `known` has the Namespaces and the CRDs.
    pub fn new(object: &'a Object, known: &[&Object], needs_crd_spec: bool) -> Self {
        let mut document = if object.body.crd.is_some() && !needs_crd_spec { object.head() } else { object.to_value() };
        let unknown_fields = defaults::fill(&mut document);
        let definition = known.iter().find(|each| each.body.crd.as_ref().is_some_and(|crd| crd.kind == object.id.kind));
        if let Some(version) = definition.and_then(|each| each.crd_version_for(object)) {
            fill_defaults(&version["schema"]["openAPIV3Schema"], &mut document);
        }
        let plural = definition.and_then(|each| each.body.crd.as_ref()).map(|crd| crd.plural.clone());
        let namespace =
            known.iter().find(|each| each.id.is("Namespace") && Some(&each.id.name) == object.id.namespace.as_ref());
        let mut namespace = namespace.map(|each| each.to_value());
        namespace.as_mut().map(defaults::fill);
        Self {
            object,
            document,
            unknown_fields,
            resource: plural.unwrap_or(plural_of(object.id.kind.kind())),
            namespace,
        }
    }

    /// Whether `matchConstraints` or `matchResources` select this request.
    pub fn is_selected_by(&self, constraints: &Value, operation: &str) -> Result<bool, Failure> {
        let has_rule = |field: &str, version: Option<&str>| {
            items(&constraints[field]).iter().any(|rule| self.is_in(rule, operation, version))
        };
        let (version, has_rules) = (Some(self.object.version()), !items(&constraints["resourceRules"]).is_empty());
        let is_exact = !has_rules || has_rule("resourceRules", version);
        let is_equivalent = constraints["matchPolicy"] != "Exact" && has_rule("resourceRules", None);
        if !(is_exact || is_equivalent)
            || has_rule("excludeResourceRules", version)
            || !selects(&constraints["objectSelector"], &self.document["metadata"]["labels"])
            || !self.is_in_selected_namespace(&constraints["namespaceSelector"])?
        {
            return Ok(false);
        }
        if is_exact { Ok(true) } else { Err(Failure::Unknown("it is for another version of the API".into())) }
    }

    fn is_in(&self, rule: &Value, operation: &str, version: Option<&str>) -> bool {
        let has = |field: &str, wanted: &str| items(&rule[field]).iter().any(|each| each == wanted || each == "*");
        let id = &self.object.id;
        let names = items(&rule["resourceNames"]);
        let is_resource = |each: &Value| ["*", self.resource.as_str()].contains(&text(each).trim_end_matches("/*"));
        has("apiGroups", id.kind.group())
            && has("operations", operation)
            && version.is_none_or(|version| has("apiVersions", version))
            && items(&rule["resources"]).iter().any(is_resource)
            && rule["scope"] != if id.namespace.is_some() { "Cluster" } else { "Namespaced" }
            && (names.is_empty() || names.contains(&json!(id.name)))
    }

    fn is_in_selected_namespace(&self, selector: &Value) -> Result<bool, Failure> {
        let Some(name) = &self.object.id.namespace else {
            return Ok(!self.object.id.is("Namespace") || selects(selector, &self.document["metadata"]["labels"]));
        };
        if let Some(namespace) = &self.namespace {
            return Ok(selects(selector, &namespace["metadata"]["labels"]));
        }
        let mut by_name = Vec::from_iter(items(&selector["matchExpressions"]).iter().cloned());
        by_name.extend(
            entries(&selector["matchLabels"])
                .map(|(key, value)| json!({"key": key, "operator": "In", "values": [value]})),
        );
        let others = by_name.extract_if(.., |each| each["key"] != NAMESPACE_NAME_LABEL).count();
        match selects(&json!({"matchExpressions": by_name}), &json!({NAMESPACE_NAME_LABEL: name})) {
            true if others > 0 => Err(Failure::Unknown(format!("it needs the labels of the namespace {name}"))),
            is_selected => Ok(is_selected),
        }
    }

    /// Leaves out what only the cluster knows, such as `request.userInfo`, and `oldObject` in an update.
    pub fn scope(&self, operation: &str, params: &Value) -> Scope {
        let (id, version, mut scope) = (&self.object.id, self.object.version(), Scope::new());
        let kind = json!({"group": id.kind.group(), "version": version, "kind": id.kind.kind()});
        let resource = json!({"group": id.kind.group(), "version": version, "resource": self.resource});
        let mut request = json!({
            "operation": operation, "name": id.name, "dryRun": false,
            "kind": kind, "requestKind": kind, "resource": resource, "requestResource": resource,
        });
        json_patch::merge(&mut request, &json!({"namespace": id.namespace}));
        for (field, value) in entries(&request) {
            scope.set(&format!("request.{field}"), value);
            scope.set(&format!("has(request.{field})"), &json!(true));
        }
        scope.set("has(request.subResource)", &json!(false));
        scope.set("object", &self.document);
        scope.set("params", params);
        if operation == "CREATE" {
            scope.set("oldObject", &Value::Null);
        }
        if self.namespace.is_some() || id.namespace.is_none() {
            scope.set("namespaceObject", self.namespace.as_ref().unwrap_or(&Value::Null));
        }
        scope
    }
}

/// A quick test, which is true of every policy that selects an object of this kind.
pub fn may_select(policy: &Object, kind: &GroupKind) -> bool {
    let has = |list: &Value, wanted: &str| {
        items(list).iter().any(|each| text(each).starts_with('*') || text(each).split('/').next() == Some(wanted))
    };
    let rules = items(&policy.field("spec")["matchConstraints"]["resourceRules"]);
    let selects = |rule: &Value| {
        has(&rule["apiGroups"], kind.group()) && (is_custom(kind) || has(&rule["resources"], &plural_of(kind.kind())))
    };
    rules.is_empty() || rules.iter().any(selects)
}

/// Returns the resource of a kind by the rule that Kubernetes' own kinds follow.
fn plural_of(kind: &str) -> String {
    let kind = kind.to_lowercase();
    match kind.strip_suffix('y') {
        _ if kind == "endpoints" => kind,
        Some(stem) if !stem.ends_with(['a', 'e', 'o']) => format!("{stem}ies"),
        _ if kind.ends_with(['s', 'x']) || kind.ends_with("ch") => format!("{kind}es"),
        _ => format!("{kind}s"),
    }
}

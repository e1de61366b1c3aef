//! Validates objects offline, as the API server would.

pub mod built_in;
pub mod defaults;
mod formats;
pub mod implied_rules;
pub mod new_rules;
pub mod outline;
mod rules;
mod structural;
mod validation;
pub mod violation;

use std::collections::BTreeMap;

use serde_json::Value;

use crate::base::json::entries;
use defaults::{drop_forbidden_nulls, fill_defaults};
pub use validation::is_partial_workload;
use violation::Violation;

/// Returns the reasons why the API server would reject a new custom resource.
/// `version` is an entry of the CRD's `spec.versions`.
pub fn validate(version: &Value, resource: Value) -> Vec<Violation> {
    let (schema, resource) = (&version["schema"]["openAPIV3Schema"], as_stored(version, resource));
    let violations = structural::violations(schema, &resource);
    if violations.is_empty() { rules::broken(schema, &resource) } else { violations }
}

/// Returns the CEL transition rules that an update from one valid resource to another breaks.
pub fn validate_update(version: &Value, old: Value, new: Value) -> Vec<Violation> {
    rules::broken_by_update(&version["schema"]["openAPIV3Schema"], &as_stored(version, old), &as_stored(version, new))
}

fn as_stored(version: &Value, mut resource: Value) -> Value {
    let schema = &version["schema"]["openAPIV3Schema"];
    if version["subresources"]["status"].is_object()
        && let Some(fields) = resource.as_object_mut()
    {
        fields.shift_remove("status");
    }
    drop_forbidden_nulls(schema, &mut resource);
    fill_defaults(schema, &mut resource);
    resource
}

/// The top levels of a schema. Maps each dotted path to its field names, separated by spaces.
pub type FieldNames = BTreeMap<String, String>;

/// Returns a violation for each field of `body` that the CRD lacks. Checks only the paths in `known`.
pub fn unknown_fields(known: &FieldNames, body: &Value) -> Vec<Violation> {
    let mut violations = Vec::new();
    for (path, names) in known {
        let written = path.split('.').fold(body, |value, key| &value[key]);
        for (key, _) in entries(written) {
            if !names.split(' ').any(|name| name == key) {
                let path = path.split('.').map(str::to_owned).collect();
                violations.push(Violation::unknown_field(path, key, names.split(' ')));
            }
        }
    }
    violations
}

#[cfg(test)]
mod tests {

    use serde_json::json;

    use super::*;
    use crate::base::yaml;

    /// Validates a resource with this `spec` against a CRD with this schema for `spec`.
    fn problems(schema: &str, spec: &str) -> Vec<String> {
        let [schema, spec] = [schema, spec].map(|text| yaml::read_value("test", text).unwrap());
        let version = json!({"schema": {"openAPIV3Schema": {"type": "object", "properties": {"spec": schema}}}});
        let resource =
            json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "one"}, "spec": spec});
        validate(&version, resource).iter().map(|each| format!("{} {}", each.path.join("."), each.problem)).collect()
    }

    #[test]
    fn each_keyword_accepts_its_boundary_value_and_rejects_the_next() {
        let cases = [
            ("type: integer", "2", "2.5", "spec must be an integer"),
            ("type: number", "2.5", "a", "spec must be a number"),
            ("type: string", "'2'", "2", "spec must be a string"),
            ("type: boolean", "true", "'true'", "spec must be true or false"),
            ("type: array", "[]", "{}", "spec must be a list"),
            ("type: object", "{}", "[]", "spec must be a mapping"),
            ("x-kubernetes-int-or-string: true", "10%", "true", "spec must be an integer or a string"),
            ("enum: [a, b]", "b", "c", r#"spec must be one of "a", "b""#),
            ("minimum: 1", "1", "0", "spec must be at least 1"),
            ("maximum: 1", "1", "2", "spec must be at most 1"),
            ("minimum: 1, exclusiveMinimum: true", "2", "1", "spec must be above 1"),
            ("maximum: 1, exclusiveMaximum: true", "0", "1", "spec must be below 1"),
            ("multipleOf: 0.1", "0.3", "0.35", "spec must be a multiple of 0.1"),
            ("minLength: 2", "ab", "é", "spec must have at least 2 characters"),
            ("maxItems: 1", "[a]", "[a, b]", "spec must have at most 1 items"),
            ("minProperties: 1, additionalProperties: true", "{a: b}", "{}", "spec must have at least 1 fields"),
            ("pattern: '^a'", "ab", "ba", "spec must match ^a"),
            ("format: date-time", "2026-01-02T03:04:05Z", "2026-01-02", "spec must have the format date-time"),
            ("format: ipv4", "10.0.0.1", "10.0.0", "spec must have the format ipv4"),
            ("format: ipv6", "'::1'", "10.0.0.1", "spec must have the format ipv6"),
            ("format: byte", "YQ==", "YQ=", "spec must have the format byte"),
            ("items: {type: string}", "[a]", "[a, 1]", "spec.1 must be a string"),
            ("x-kubernetes-list-type: set", "[a, b]", "[a, a]", "spec.1 repeats an earlier item"),
            ("properties: {a: {}}", "{a: 1}", "{b: 1}", "spec.b is not a field of its CRD"),
            ("properties: {a: {}}, required: [a]", "{a: 1}", "{a: null}", "spec.a is required"),
            ("additionalProperties: {type: string}", "{a: b}", "{a: 1}", "spec.a must be a string"),
            ("allOf: [{minimum: 1}, {maximum: 2}]", "2", "3", "spec must be at most 2"),
            ("anyOf: [{minimum: 1}]", "1", "0", r#"spec must match at least one of the schemas [{"minimum":1}]"#),
            ("oneOf: [{}, {minimum: 1}]", "0", "1", r#"spec must match exactly one of the schemas [{},{"minimum":1}]"#),
            ("not: {minimum: 1}", "0", "1", r#"spec must not match the schema {"minimum":1}"#),
            (
                "type: integer, x-kubernetes-validations: [{rule: self > 1, message: low}]",
                "2",
                "1",
                "spec breaks a rule: low",
            ),
        ];
        for (schema, valid, invalid, problem) in cases {
            let schema = format!("{{{schema}}}");
            assert_eq!(problems(&schema, valid), [""; 0], "{schema}");
            assert_eq!(problems(&schema, invalid), [problem], "{schema}");
        }
    }

    #[test]
    fn items_of_a_map_list_are_told_apart_by_their_keys_alone() {
        let schema =
            "{x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [k], items: {properties: {k: {}, v: {}}}}";
        assert_eq!(problems(schema, "[{k: a, v: 1}, {k: b, v: 1}]"), [""; 0]);
        assert_eq!(problems(schema, "[{k: a, v: 1}, {k: a, v: 2}]"), ["spec.1 repeats an earlier item"]);
    }

    #[test]
    fn defaulted_and_preserved_fields_are_valid() {
        let cases = [
            ("{required: [a], properties: {a: {type: integer, default: 1}}}", "{}"),
            ("{required: [a], properties: {a: {type: integer, nullable: true}}}", "{a: null}"),
            ("{x-kubernetes-preserve-unknown-fields: true}", "{any: thing}"),
            ("{x-kubernetes-embedded-resource: true}", "{apiVersion: v1, kind: Pod, metadata: {name: a}}"),
            ("{type: integer, x-kubernetes-validations: [{rule: self == oldSelf}]}", "1"),
        ];
        for (schema, spec) in cases {
            assert_eq!(problems(schema, spec), [""; 0], "{schema}");
        }
    }

    #[test]
    fn field_names_alone_find_a_typo() {
        let known = FieldNames::from([("spec.driver".into(), "image version".into())]);
        let found = unknown_fields(&known, &json!({"spec": {"other": 1, "driver": {"image": "a", "verison": "b"}}}));
        assert_eq!(found.len(), 1);
        assert_eq!(found[0].path, ["spec", "driver", "verison"]);
        assert_eq!(found[0].hint.as_deref(), Some("did you mean `version`?"));
    }
}

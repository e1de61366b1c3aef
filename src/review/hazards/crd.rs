//! Finds CRD changes that lose data or that the API server rejects.

use std::collections::BTreeSet;
use std::fmt;

use serde_json::{Value, json};

use crate::base::json::{entries, items, text};
use crate::kubernetes::apis::CRD;
use crate::kubernetes::schema::new_rules::holds_for_all;
use crate::review::hazard::{Hazard, HazardKind};
use crate::review::objects::Edited;
use crate::review::transition::Transition;

pub fn narrowed_crd(transition: Transition, Edited { before, after, .. }: &Edited) -> Option<Hazard> {
    if !before.id.is(CRD) {
        return None;
    }
    let mut losses =
        losses(before.field("spec"), after.field("spec"), transition.before.stored_versions(&before.id.name));
    if losses.is_empty() {
        return None;
    }
    // Only the first few details are shown, and a removed field matters more than a new constraint.
    losses.sort_by_key(Loss::is_new_constraint);
    let name = &before.id.name;
    let details: Vec<_> = losses.iter().map(Loss::to_string).collect();
    let summary = format!("the CRD {name} becomes stricter: existing resources could lose fields or become invalid");
    let mut hazard = Hazard::new(HazardKind::Crd, name, &details, summary)
        .objects([&before.id])
        .details(&details)
        .step("fix the affected resources, and then accept this hazard; to list them, run `aicr diff --live` with the name of each cluster");
    if losses.iter().any(|loss| matches!(loss, Loss::StoredVersion(_))) {
        hazard = hazard.step(
            "to drop a stored version, first deploy a CRD that serves both versions, rewrite every resource, \
             and remove the old version from the CRD's status.storedVersions",
        );
    }
    Some(hazard)
}

enum Loss {
    Scope { before: String, after: String },
    StoredVersion(String),
    Field { path: String, narrowing: Narrowing },
}

enum Narrowing {
    Removed,
    Required,
    Type(String),
    EnumValueRemoved(Value),
    BecomesEnum(Value),
    UnknownFields,
    Null,
    Constraint { keyword: &'static str, value: String },
    Rule(String),
}

impl Loss {
    fn is_new_constraint(&self) -> bool {
        matches!(self, Self::Field { narrowing: Narrowing::Constraint { .. } | Narrowing::Rule(_), .. })
    }
}

/// The hazard's name is a hash of these strings, so rewording one would invalidate users' `accept` lines.
impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Scope { before, after } => {
                write!(f, "its scope changes from {before} to {after}, which the API server refuses")
            }
            Self::StoredVersion(name) => write!(f, "{name}, in which its resources are stored, is dropped"),
            Self::Field { path, narrowing } => match narrowing {
                Narrowing::Removed => write!(f, "{path} is removed"),
                Narrowing::Required => write!(f, "{path} becomes required"),
                Narrowing::Type(name) => write!(f, "{path} becomes {name}"),
                Narrowing::EnumValueRemoved(value) => write!(f, "{path} no longer allows {value}"),
                Narrowing::BecomesEnum(values) => write!(f, "{path} is limited to {values}"),
                Narrowing::UnknownFields => write!(f, "{path} no longer keeps unknown fields"),
                Narrowing::Null => write!(f, "{path} no longer allows null"),
                Narrowing::Constraint { keyword, value } => write!(f, "{path} gets {keyword} {value}"),
                Narrowing::Rule(rule) => write!(f, "{path} gets the rule {rule}"),
            },
        }
    }
}

/// Compares a CRD's old and new `spec`. `stored` has every version that was ever a storage version, if known.
fn losses(old: &Value, new: &Value, stored: Option<BTreeSet<String>>) -> Vec<Loss> {
    let mut losses = Vec::new();
    if old["scope"] != new["scope"] {
        losses.push(Loss::Scope { before: text(&old["scope"]).into(), after: text(&new["scope"]).into() });
    }
    for version in items(&old["versions"]) {
        let name = text(&version["name"]);
        match items(&new["versions"]).iter().find(|each| each["name"] == name) {
            None if version["storage"] == true || stored.as_ref().is_none_or(|all| all.contains(name)) => {
                losses.push(Loss::StoredVersion(name.into()))
            }
            Some(next) if version["served"] == true && next["served"] == true => {
                // Ignore the status, which the operator writes again itself.
                let mut old_schema = version["schema"]["openAPIV3Schema"].clone();
                if let Some(Value::Object(fields)) = old_schema.get_mut("properties") {
                    fields.shift_remove("status");
                }
                compare_schemas(&old_schema, &next["schema"]["openAPIV3Schema"], name, &mut losses);
            }
            _ => {}
        }
    }
    losses
}

fn compare_schemas(old: &Value, new: &Value, path: &str, losses: &mut Vec<Loss>) {
    if old == new {
        return;
    }
    let lost = |path: &str, narrowing| Loss::Field { path: path.to_owned(), narrowing };
    if type_narrows(old, new) {
        return losses
            .push(lost(path, Narrowing::Type(new["type"].as_str().unwrap_or("an integer or a string").into())));
    }
    let narrowings = lost_enum_values(old, new).into_iter().chain(new_keywords(old, new)).chain(new_rules(old, new));
    losses.extend(narrowings.chain(tighter_bounds(old, new)).map(|narrowing| lost(path, narrowing)));
    if keeps_unknown_fields(old) && !keeps_unknown_fields(new) {
        losses.push(lost(path, Narrowing::UnknownFields));
    }
    for field in items(&new["required"]).iter().filter(|field| !items(&old["required"]).contains(field)).map(text) {
        if new["properties"][field].get("default").is_none() {
            losses.push(lost(&format!("{path}.{field}"), Narrowing::Required));
        }
    }
    for (field, schema) in entries(&old["properties"]) {
        let inner = format!("{path}.{field}");
        // The API server just drops a null in any other field.
        let needs_a_value =
            items(&new["required"]).iter().any(|each| each == field) || !new["properties"][field]["default"].is_null();
        if needs_a_value && loses_null(schema, &new["properties"][field]) {
            losses.push(lost(&inner, Narrowing::Null));
        }
        match new["properties"].get(field) {
            Some(next) => compare_schemas(schema, next, &inner, losses),
            None if new["additionalProperties"].is_object() => {
                compare_schemas(schema, &new["additionalProperties"], &inner, losses)
            }
            None if keeps_unknown_fields(new) => {}
            None => losses.push(lost(&inner, Narrowing::Removed)),
        }
    }
    if loses_null(&old["items"], &new["items"])
        || loses_null(&old["additionalProperties"], &new["additionalProperties"])
    {
        losses.push(lost(&format!("{path}[]"), Narrowing::Null));
    }
    if old["items"].is_object() && new["items"].is_object() {
        compare_schemas(&old["items"], &new["items"], &format!("{path}[]"), losses);
    }
    // `unlisted` is the schema of the fields that the old schema allowed without naming them.
    let anything = json!({});
    let unlisted = Some(&old["additionalProperties"]).filter(|schema| schema.is_object());
    if let Some(unlisted) = unlisted.or(keeps_unknown_fields(old).then_some(&anything)) {
        if new["additionalProperties"].is_object() {
            compare_schemas(unlisted, &new["additionalProperties"], &format!("{path}[]"), losses);
        }
        for (field, schema) in entries(&new["properties"]).filter(|(field, _)| old["properties"].get(field).is_none()) {
            compare_schemas(unlisted, schema, &format!("{path}.{field}"), losses);
        }
    }
}

fn type_narrows(old: &Value, new: &Value) -> bool {
    match (text(&old["type"]), text(&new["type"])) {
        ("integer" | "string", _) if new["x-kubernetes-int-or-string"] == true => false,
        (_, "") => new["x-kubernetes-int-or-string"] == true && old["x-kubernetes-int-or-string"] != true,
        ("integer", "number") => false,
        (old_type, new_type) => old_type != new_type,
    }
}

fn loses_null(old: &Value, new: &Value) -> bool {
    old["nullable"] == true && new.is_object() && new["nullable"] != true
}

fn keeps_unknown_fields(schema: &Value) -> bool {
    schema["x-kubernetes-preserve-unknown-fields"] == true || schema["additionalProperties"].is_object()
}

fn lost_enum_values(old: &Value, new: &Value) -> Vec<Narrowing> {
    let Some(allowed) = new["enum"].as_array() else { return Vec::new() };
    let Some(were_allowed) = old["enum"].as_array() else { return vec![Narrowing::BecomesEnum(new["enum"].clone())] };
    were_allowed.iter().filter(|value| !allowed.contains(value)).cloned().map(Narrowing::EnumValueRemoved).collect()
}

fn new_keywords(old: &Value, new: &Value) -> Vec<Narrowing> {
    const KEYWORDS: [&str; 6] =
        ["pattern", "format", "multipleOf", "exclusiveMinimum", "exclusiveMaximum", "x-kubernetes-list-type"];
    let unrestrictive = [json!(null), json!(false), json!("atomic"), json!("int64")];
    let mut narrowings = Vec::new();
    for keyword in KEYWORDS {
        if old[keyword] != new[keyword] && !unrestrictive.contains(&new[keyword]) {
            narrowings.push(Narrowing::Constraint { keyword, value: new[keyword].to_string() });
        }
    }
    // Kubernetes' standard schema for an int-or-string has an `anyOf`, which restricts nothing more.
    if new["x-kubernetes-int-or-string"] == true {
        return narrowings;
    }
    for keyword in ["oneOf", "anyOf", "allOf", "not"] {
        let only_gains_choices =
            keyword == "anyOf" && old[keyword].is_array() && is_subset(&old[keyword], &new[keyword]);
        if !new[keyword].is_null() && old[keyword] != new[keyword] && !only_gains_choices {
            narrowings.push(Narrowing::Constraint { keyword, value: new[keyword].to_string() });
        }
    }
    let keyword = "x-kubernetes-list-map-keys";
    if new[keyword].is_array() && !is_subset(&old[keyword], &new[keyword]) {
        narrowings.push(Narrowing::Constraint { keyword, value: new[keyword].to_string() });
    }
    narrowings
}

fn is_subset(some: &Value, all: &Value) -> bool {
    items(some).iter().all(|item| items(all).contains(item))
}

fn new_rules(old: &Value, new: &Value) -> Vec<Narrowing> {
    let old_rules: Vec<_> = items(&old["x-kubernetes-validations"]).iter().map(|each| text(&each["rule"])).collect();
    let rules = items(&new["x-kubernetes-validations"]).iter().map(|each| text(&each["rule"]));
    rules
        .filter(|rule| !old_rules.contains(rule) && !holds_for_all(rule, old, new))
        .map(|rule| Narrowing::Rule(rule.trim().into()))
        .collect()
}

fn tighter_bounds(old: &Value, new: &Value) -> Vec<Narrowing> {
    const LOWER: [&str; 4] = ["minimum", "minLength", "minItems", "minProperties"];
    const UPPER: [&str; 4] = ["maximum", "maxLength", "maxItems", "maxProperties"];
    let mut narrowings = Vec::new();
    for keyword in LOWER.into_iter().chain(UPPER) {
        let Some(bound) = new[keyword].as_f64() else { continue };
        let is_tighter = match old[keyword].as_f64() {
            None => bound > 0.0 || !keyword.starts_with("min") || keyword == "minimum",
            Some(earlier) if LOWER.contains(&keyword) => bound > earlier,
            Some(earlier) => bound < earlier,
        };
        if is_tighter {
            narrowings.push(Narrowing::Constraint { keyword, value: bound.to_string() });
        }
    }
    narrowings
}

#[cfg(test)]
mod tests {

    use crate::base::words::join;
    use crate::testing::objects::crd;
    use crate::testing::sandbox::{Sandbox, hazards_of_replacing};

    /// What is lost when the schema of the field `f` changes.
    fn lost(from: &str, to: &str) -> Vec<String> {
        let project = |schema: &str| Sandbox::of(&crd("Widget", &format!("f: {{ {schema} }}")));
        let details = project(from).hazards(|_| project(to)).into_iter().flat_map(|hazard| hazard.details);
        details.map(|detail| detail.trim_start_matches("v1.spec.").to_owned()).collect()
    }

    #[test]
    fn each_narrowing_is_a_hazard_and_its_reverse_is_not() {
        let open = "x-kubernetes-preserve-unknown-fields: true";
        let cases = [
            ("", "type: string", "f becomes string"),
            ("type: number", "type: integer", "f becomes integer"),
            ("type: string, x-kubernetes-int-or-string: true", "type: integer", "f becomes integer"),
            ("enum: [a, b]", "enum: [a]", r#"f no longer allows "b""#),
            ("", "enum: [a]", r#"f is limited to ["a"]"#),
            ("", "pattern: a", r#"f gets pattern "a""#),
            ("format: int64", "format: int32", r#"f gets format "int32""#),
            ("", "multipleOf: 2", "f gets multipleOf 2"),
            ("exclusiveMinimum: false", "exclusiveMinimum: true", "f gets exclusiveMinimum true"),
            ("x-kubernetes-list-type: atomic", "x-kubernetes-list-type: set", r#"f gets x-kubernetes-list-type "set""#),
            ("", "x-kubernetes-validations: [{rule: self > 1}]", "f gets the rule self > 1"),
            ("minimum: 1", "minimum: 2", "f gets minimum 2"),
            ("maxLength: 2", "maxLength: 1", "f gets maxLength 1"),
            ("", "maxItems: 1", "f gets maxItems 1"),
            (open, "", "f no longer keeps unknown fields"),
            ("additionalProperties: {}", "", "f no longer keeps unknown fields"),
            ("", "required: [a]", "f.a becomes required"),
            ("properties: {a: {}}", "", "f.a is removed"),
            ("properties: {status: {}}", "", "f.status is removed"),
            ("", "oneOf: [{required: [a]}]", r#"f gets oneOf [{"required":["a"]}]"#),
            (
                "x-kubernetes-list-map-keys: [a, b]",
                "x-kubernetes-list-map-keys: [a]",
                r#"f gets x-kubernetes-list-map-keys ["a"]"#,
            ),
            (open, "additionalProperties: {type: string}", "f[] becomes string"),
            (open, &format!("{open}, properties: {{a: {{type: string}} }}"), "f.a becomes string"),
            ("", "x-kubernetes-int-or-string: true", "f becomes an integer or a string"),
            ("items: {nullable: true}", "items: {}", "f[] no longer allows null"),
            (
                "required: [a], properties: {a: {nullable: true}}",
                "required: [a], properties: {a: {}}",
                "f.a no longer allows null",
            ),
            ("items: {}", "items: {type: string}", "f[] becomes string"),
            ("additionalProperties: {}", "additionalProperties: {type: string}", "f[] becomes string"),
        ];
        for (wide, narrow, loss) in cases {
            assert_eq!(lost(wide, narrow), [loss]);
            assert_eq!(lost(narrow, wide), [""; 0], "{loss}");
        }
    }

    #[test]
    fn what_no_resource_can_notice_is_no_hazard() {
        let constraints =
            "minimum: 1, maximum: 2, pattern: a, required: [a], x-kubernetes-validations: [{rule: 'true'}]";
        assert_eq!(lost(constraints, &format!("{constraints}, description: new")), [""; 0]);
        assert_eq!(lost("", "required: [a], properties: {a: {default: 1}}"), [""; 0]);
        assert_eq!(lost("properties: {a: {}}", "x-kubernetes-preserve-unknown-fields: true"), [""; 0]);
        assert_eq!(
            lost("", "properties: {a: {}}, x-kubernetes-validations: [{rule: '!has(self.a) || self.a > 1'}]"),
            [""; 0]
        );
        assert_eq!(lost("", "minLength: 0"), [""; 0]);
        assert_eq!(lost("nullable: true", ""), [""; 0]);
        let with_status = crd("Widget", "") + "            status: {type: object}\n";
        assert_eq!(hazards_of_replacing(&with_status, "status: {type: object}", ""), []);
    }

    #[test]
    fn fields_that_go_are_listed_before_new_constraints() {
        let found = lost("properties: {a: {}}", "minProperties: 1, x-kubernetes-validations: [{rule: 'false'}]");
        assert_eq!(found, ["f.a is removed", "f gets the rule false", "f gets minProperties 1"]);
    }

    #[test]
    fn a_new_scope() {
        let hazards = hazards_of_replacing(&crd("Widget", ""), "scope: Cluster", "scope: Namespaced");
        assert_eq!(hazards[0].name.as_str(), "crd/widgets.example.com@76d07a27");
        assert_eq!(hazards[0].steps.len(), 1);
    }

    #[test]
    fn only_a_stored_version_may_not_go_and_only_a_served_one_may_not_narrow() {
        let hazards = hazards_of_replacing(&crd("Widget", ""), "name: v1", "name: v2");
        assert_eq!(hazards[0].details, ["v1, in which its resources are stored, is dropped"]);
        assert!(hazards[0].steps[1].starts_with("to drop a stored version"));
        let unserved = "    - {name: v0, served: false, storage: false, schema: {openAPIV3Schema: {type: object} } }\n";
        let with_unserved = crd("Widget", "") + unserved;
        assert_eq!(hazards_of_replacing(&with_unserved, unserved, ""), []);
        assert_eq!(hazards_of_replacing(&with_unserved, "{type: object}", "{type: string}"), []);
    }

    #[test]
    fn a_version_that_once_stored_may_not_go_releases_later() {
        let release = |project: Sandbox, versions: &[&str]| {
            let entry = |name: &&str| {
                format!("{{name: {name}, served: true, storage: {}, schema: {{}} }}", Some(name) == versions.last())
            };
            let text = crd("Widget", "");
            let head = text.split("  versions:").next().unwrap();
            project.manifests("w", &format!("{head}  versions: [{}]\n", join(versions.iter().map(entry))))
        };
        let hazards_after = |releases: &[&[&str]]| {
            let deployed = releases.iter().fold(Sandbox::new(), |project, each| release(project, each).committed());
            release(deployed, &["v2"]).compile_on_last().1.hazards.len()
        };
        assert_eq!(hazards_after(&[&["v1"], &["v1", "v2"]]), 1);
        assert_eq!(hazards_after(&[&["v1beta1"], &["v1beta1", "v2"], &["v1beta1", "v1", "v2"]]), 1);
        assert_eq!(hazards_after(&[&["v1", "v2"]]), 0);
    }
}

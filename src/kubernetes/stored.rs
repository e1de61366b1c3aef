//! Removes the fields that the API server never stores as they are written.
//! A controller would see a difference in such a field after every sync, and would sync again without end.

use std::sync::{Arc, LazyLock};

use regex::Regex;
use serde_json::Value;

use super::apis::{CRD, RBAC};
use super::fields::Shape;
use super::object::{Object, ObjectId};
use crate::base::json::{is_truthy, text};
use crate::base::words::pattern;

/// The fields that the API server or Kubernetes fills in if they are empty or zero.
const FILLED_IF_BLANK: [&str; 10] = [
    "clusterIP",
    "clusterIPs",
    "externalTrafficPolicy",
    "healthCheckNodePort",
    "ipFamilies",
    "ipFamilyPolicy",
    "nodePort",
    "secrets",
    "sessionAffinity",
    "volumeName",
];

/// The fields of a CRD and of its schemas that the API server omits if they are empty, false or zero.
const OMITTED_IF_BLANK: &str = "additionalPrinterColumns|allOf|anyOf|categories|definitions|dependencies|deprecated|\
    description|enum|exclusiveMaximum|exclusiveMinimum|format|message|messageExpression|nullable|oneOf|pattern|\
    patternProperties|preserveUnknownFields|priority|properties|required|selectableFields|shortNames|title|type|\
    uniqueItems|x-kubernetes-embedded-resource|x-kubernetes-int-or-string|x-kubernetes-list-map-keys|\
    x-kubernetes-validations";

/// Returns the object as it is stored, or `None` if that is how it is written.
pub fn stored_form(object: &Object) -> Option<Object> {
    static BLANK_FIELD: LazyLock<Regex> =
        LazyLock::new(|| pattern(&format!(r#""(?:{OMITTED_IF_BLANK})":(?:\{{\}}|\[\]|""|false|0)|":null"#)));
    if !object.id.is(CRD) {
        return without_unstored_fields(object);
    }
    // The pattern avoids parsing the schemas of most CRDs.
    let stored = || {
        if !BLANK_FIELD.is_match(object.body.json()) {
            return None;
        }
        Some(without_unstored_fields(object)?.body)
    };
    Some(Object { body: object.body.stored.get_or_init(stored).clone()?, ..object.clone() })
}

fn without_unstored_fields(object: &Object) -> Option<Object> {
    let written = object.to_value();
    let mut document = written.clone();
    drop_unstored_fields(&mut document);
    if document == written {
        return None;
    }
    let mut stored = object.with_document(document);
    // A contract has the hash of the CRD as its chart writes it.
    if let Some(body) = Arc::get_mut(&mut stored.body) {
        body.crd.clone_from(&object.body.crd);
    }
    Some(stored)
}

pub fn drop_unstored_fields(document: &mut Value) {
    let id = ObjectId::of(document);
    if id.is(CRD) {
        return drop_blank_crd_fields(&mut document["spec"]);
    }
    let Some(shape) = Shape::of_kind(text(&document["apiVersion"]), id.kind.kind()) else { return };
    drop_blank_fields(shape, document);
    let is_aggregated = id.kind.group() == RBAC && is_truthy(&document["aggregationRule"]);
    let Some(fields) = document.as_object_mut() else { return };
    if is_aggregated {
        fields.shift_remove("rules");
    }
    // A key without a value is created with an empty string, and a later apply would delete the key.
    for field in ["data", "stringData"] {
        let values = fields.get_mut(field).and_then(Value::as_object_mut).into_iter().flatten();
        for (_, value) in values.filter(|(_, value)| value.is_null() && (id.is("ConfigMap") || id.is("Secret"))) {
            *value = "".into();
        }
    }
}

/// Removes the fields that a built-in type does not have. The API server drops those unless a client asks it to be strict.
pub fn drop_unknown_fields(shape: Shape, value: &mut Value) {
    for item in value.as_array_mut().into_iter().flatten() {
        drop_unknown_fields(shape.item().unwrap_or(Shape::ANY), item);
    }
    if !shape.fields().is_empty()
        && let Some(fields) = value.as_object_mut()
    {
        fields.retain(|name, inner| {
            let field = shape.fields().iter().find(|field| field.name == name);
            field.inspect(|field| drop_unknown_fields(field.shape, inner)).is_some()
        });
    }
}

fn drop_blank_crd_fields(value: &mut Value) {
    for item in value.as_array_mut().into_iter().flatten() {
        drop_blank_crd_fields(item);
    }
    let Some(fields) = value.as_object_mut() else { return };
    fields.retain(|name, inner| {
        match (name.as_str(), &mut *inner) {
            // These hold a resource's data, and no schema.
            ("default" | "enum" | "example", _) => {}
            ("properties", Value::Object(schemas)) => {
                for schema in schemas.values_mut() {
                    drop_blank_crd_fields(schema);
                }
            }
            (_, inner) => drop_blank_crd_fields(inner),
        }
        !inner.is_null() && (is_truthy(inner) || !OMITTED_IF_BLANK.split('|').any(|each| each == name))
    });
}

fn drop_blank_fields(shape: Shape, value: &mut Value) {
    match value {
        Value::Array(list) => {
            let Some(item_shape) = shape.item() else { return };
            for item in list {
                drop_blank_fields(item_shape, item);
            }
        }
        Value::Object(fields) => {
            // Charts write `rollingUpdate: null` so that an update to another strategy removes the old settings.
            let has_no_rolling_update = fields.get("type").is_some_and(|kind| kind == "Recreate" || kind == "OnDelete");
            fields.retain(|name, inner| {
                let Some(field) = shape.fields().iter().find(|field| field.name == name) else { return true };
                drop_blank_fields(field.shape, inner);
                let is_blank = inner.is_null() || (FILLED_IF_BLANK.contains(&field.name) && !is_truthy(inner));
                !is_blank || (has_no_rolling_update && name == "rollingUpdate")
            });
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::testing::objects::{claim, crd, job, manifest};
    use crate::testing::sandbox::Sandbox;

    fn service(fields: &str) -> String {
        manifest("v1", "Service", "web", "labels: ", &format!("spec: {{type: NodePort, {fields} }}"))
    }

    #[test]
    fn fields_that_the_api_server_fills_in_or_drops_are_left_out() {
        let aggregated = "aggregationRule: {clusterRoleSelectors: [{matchLabels: {a: b}}]}\nrules: []";
        let plan = Sandbox::of(
            &[
                service("clusterIP: '', ports: [{port: 80, nodePort: null}, {name: b, port: 81, nodePort: 0}]")
                    .replace("{port: 80", "{name: a, port: 80"),
                claim("blank", "null"),
                claim("classless", "''"),
                crd("Widget", "").replace("  scope:", "  preserveUnknownFields: false\n  scope:"),
                manifest("rbac.authorization.k8s.io/v1", "ClusterRole", "all", "", aggregated),
                manifest("v1", "ConfigMap", "settings", "", "data: {empty: null}"),
            ]
            .concat(),
        )
        .plan();
        let ports = json!([{"name": "a", "port": 80}, {"name": "b", "port": 81}]);
        assert_eq!(plan.object("Service/web")["spec"], json!({"type": "NodePort", "ports": ports}));
        assert_eq!(plan.object("PersistentVolumeClaim/blank")["spec"].get("storageClassName"), None);
        assert_eq!(plan.object("PersistentVolumeClaim/classless")["spec"]["storageClassName"], "");
        assert_eq!(
            plan.object("CustomResourceDefinition/widgets.example.com")["spec"].get("preserveUnknownFields"),
            None
        );
        assert_eq!(plan.object("ClusterRole/all").get("rules"), None);
        assert_eq!(plan.object("ConfigMap/settings")["data"], json!({"empty": ""}));
    }

    #[test]
    fn a_crd_loses_its_blank_keywords_and_keeps_its_blank_data() {
        let crd = |version| json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "spec": {"versions": [version]}});
        let kept = json!({"minimum": 0, "additionalProperties": false, "default": {"required": [], "a": null}});
        let mut written = crd(json!({
            "served": false, "deprecated": false, "subresources": {"status": {}}, "additionalPrinterColumns": [{"name": "a", "priority": 0}],
            "schema": {"openAPIV3Schema": {"required": [], "properties": {"required": {"properties": {}, "description": null}, "a": kept}}},
        }));
        super::drop_unstored_fields(&mut written);
        let stored = crd(json!({
            "served": false, "subresources": {"status": {}}, "additionalPrinterColumns": [{"name": "a"}],
            "schema": {"openAPIV3Schema": {"properties": {"required": {}, "a": kept}}},
        }));
        assert_eq!(written, stored);
    }

    #[test]
    fn a_null_that_an_earlier_release_wrote_is_no_change_and_renames_no_job() {
        let project = Sandbox::of(&(service("ports: [{port: 80}]") + &job("seed", "post-install", "affinity: null")));
        let mut deployed = project.committed();
        let files = deployed.world.commits.get_mut("last").unwrap();
        assert!(files.iter().any(|(path, text)| path.contains("/job_") && text.contains("affinity: null")));
        for text in files.values_mut() {
            *text = text.replace("- port: 80\n", "- port: 80\n    nodePort: null\n");
        }
        assert!(files.values().any(|text| text.contains("nodePort: null")));
        assert!(deployed.compile_on_last().1.objects.is_empty());
    }
}

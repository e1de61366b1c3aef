//! Writes the field names of a CRD's schema as one short string, and reads that string back as a schema.
//!
//! The string is a list of objects, separated by `;`, whose last entry is the root. Each entry lists its fields. A name
//! is followed by `!` if it is required, by `=` if it has a default, and by `:N` if it is the object at index N.
//! `[]` stands for a list's items, and `*` for any other field. Equal objects, such as pod templates, share one entry.

use indexmap::IndexSet;
use serde_json::{Value, json};

use crate::base::json::{entries, items};
use crate::base::yaml::MAX_VALUES;

const KEEPS_UNKNOWN: &str = "x-kubernetes-preserve-unknown-fields";

/// The status is left out, because the operator writes it again.
pub fn outline(schema: &Value) -> String {
    let mut objects = IndexSet::new();
    let root = fields_of(schema, true, &mut objects);
    objects.into_iter().chain([root]).collect::<Vec<_>>().join(";")
}

fn fields_of(schema: &Value, is_root: bool, objects: &mut IndexSet<String>) -> String {
    let mut fields = Vec::new();
    let mut add = |name: String, inner: &Value| {
        let inner = fields_of(inner, false, objects);
        fields.push(if inner.is_empty() { name } else { format!("{name}:{}", objects.insert_full(inner).0) });
    };
    for (name, field) in entries(&schema["properties"]).filter(|(name, _)| !is_root || *name != "status") {
        if !name.is_empty() && !name.contains(|each: char| each.is_whitespace() || ";:!=*[".contains(each)) {
            let required = if items(&schema["required"]).iter().any(|each| each == name) { "!" } else { "" };
            add(format!("{name}{required}{}", if field.get("default").is_some() { "=" } else { "" }), field);
        }
    }
    if schema["items"].is_object() {
        add("[]".into(), &schema["items"]);
    }
    if schema["additionalProperties"].is_object() {
        add("*".into(), &schema["additionalProperties"]);
    } else if schema[KEEPS_UNKNOWN] == true {
        add("**".into(), &Value::Null);
    }
    fields.join(" ")
}

/// Returns a schema that has only the fields of `outline`. Returns null if the outline is invalid or too large.
pub fn schema_of(outline: &str) -> Value {
    // Each schema, with its number of fields.
    let mut objects: Vec<(Value, usize)> = Vec::new();
    let leaf = (json!({}), 0);
    for object in outline.split(';') {
        let (mut schema, mut size, mut required) = (json!({}), 0, Vec::new());
        for field in object.split_whitespace() {
            let (marked, index) = field.split_once(':').map_or((field, None), |(name, index)| (name, Some(index)));
            let inner = index.map_or(Some(&leaf), |index| objects.get(index.parse::<usize>().ok()?));
            let Some((inner, inner_size)) = inner else { return Value::Null };
            if size >= MAX_VALUES {
                return Value::Null;
            }
            size += inner_size + 1;
            match marked.trim_end_matches(['!', '=']) {
                "[]" => schema["items"] = inner.clone(),
                "*" => schema["additionalProperties"] = inner.clone(),
                "**" => schema[KEEPS_UNKNOWN] = true.into(),
                name => {
                    schema["properties"][name] = inner.clone();
                    if marked.contains('!') {
                        required.push(name);
                    }
                    if marked.ends_with('=') {
                        schema["properties"][name]["default"] = true.into();
                    }
                }
            }
        }
        schema["required"] = required.into();
        objects.push((schema, size));
    }
    objects.pop().map(|(root, _)| root).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outline_reads_back_as_a_schema_with_the_same_outline() {
        let pod = json!({"required": ["image"], "properties": {"image": {"default": "a"}, "env": {"items": {}}}});
        let spec = json!({"first": pod, "others": {"additionalProperties": pod}, "raw": {KEEPS_UNKNOWN: true}});
        let written = outline(&json!({"properties": {"spec": {"properties": spec}, "status": pod}}));
        assert_eq!(written, "[];image!= env:0;*:1;**;first:1 others:2 raw:3;spec:4");
        assert_eq!(outline(&schema_of(&written)), written);
        assert!(schema_of("a:0").is_null());
    }
}

//! Whether a new CEL rule holds for every resource that an earlier schema allowed.

use std::sync::LazyLock;

use kube_cel::cel;
use regex::{Captures, Regex};
use serde_json::Value;

use crate::base::words::pattern;

/// CEL's `&&`, `||` and `? :` pass over an error exactly where its value would not matter.
const UNKNOWN: &str = "(1 / 0)";

/// An existing resource has no field that is new in the schema, or else has its default. The rule is run on
/// that alone, and must pass whatever the other fields are.
pub fn holds_for_all(rule: &str, old: &Value, new: &Value) -> bool {
    static READ: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r#"'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|\bhas\(\s*(?:self|oldSelf)((?:\.\w+)+)\s*\)|\bself((?:\.\w+)+)(\()?"#,
        )
    });
    static OPTIONAL: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"\bself\.\?(\w+)\.(?:hasValue\(\)|orValue\(([^()]*)\))"));
    let plain = OPTIONAL.replace_all(rule, |found: &Captures| match found.get(2) {
        Some(otherwise) => format!("(has(self.{0}) ? self.{0} : {1})", &found[1], otherwise.as_str()),
        None => format!("has(self.{})", &found[1]),
    });
    let known = READ.replace_all(&plain, |found: &Captures| match (found.get(1), found.get(2)) {
        (Some(tested), _) => match new_field(tested.as_str(), old, new) {
            Some(Field::Absent) => "false".to_owned(),
            Some(Field::Default(_)) => "true".to_owned(),
            None => UNKNOWN.to_owned(),
        },
        (_, Some(read)) => {
            // In `self.list.all(`, the last name is that of a function.
            let (path, call) = match found.get(3) {
                Some(_) => {
                    read.as_str().rsplit_once('.').map(|(path, name)| (path, format!(".{name}("))).unwrap_or_default()
                }
                None => (read.as_str(), String::new()),
            };
            match new_field(path, old, new) {
                Some(Field::Default(value)) => format!("({value}){call}"),
                _ => format!("{UNKNOWN}{call}"),
            }
        }
        _ => found[0].to_owned(),
    });
    let result = cel::Program::compile(&known).ok().and_then(|program| program.execute(&cel::Context::default()).ok());
    result == Some(cel::Value::Bool(true))
}

enum Field<'a> {
    Absent,
    Default(&'a Value),
}

/// What every existing resource has at a path such as `.a.b`. `None` if that may differ between them.
fn new_field<'a>(path: &str, mut old: &Value, mut new: &'a Value) -> Option<Field<'a>> {
    // CEL writes a reserved word as `__word__`. A name that it escapes otherwise is not found.
    let names = Vec::from_iter(
        path.split('.')
            .skip(1)
            .map(|name| name.strip_prefix("__").and_then(|rest| rest.strip_suffix("__")).unwrap_or(name)),
    );
    for name in &names {
        let keeps_any_field =
            old["x-kubernetes-preserve-unknown-fields"] == true || !old["additionalProperties"].is_null();
        new = new["properties"].get(name)?;
        old = match old["properties"].get(name) {
            Some(inner) => inner,
            None if keeps_any_field => return None,
            None if new["default"].is_null() => return Some(Field::Absent),
            // Below an older field, the default comes only where that is set.
            None if names.len() == 1 && !new["default"].is_object() => return Some(Field::Default(&new["default"])),
            None => return None,
        };
    }
    None
}

#[cfg(test)]
mod tests {

    use serde_json::json;

    use super::*;

    #[test]
    fn a_rule_is_harmless_if_new_fields_alone_make_it_pass() {
        let old = json!({"properties": {"a": {}, "inner": {"properties": {}}}});
        let added = json!({"a": {}, "b": {}, "off": {"default": false}, "on": {"default": true}, "inner": {"properties": {"c": {}}}});
        let new = json!({"properties": added});
        for harmless in [
            "!has(self.b) || self.b > self.a",
            "self.a == 1 || !has(self.b)",
            "has(self.off) && self.off ? !has(self.a) || size(self.a) == 0 : true",
            "!has(self.inner) || !has(self.inner.c) || self.inner.c.all(x, x > 1)",
            "!(has(self.a) && has(self.b))",
            "!self.?b.hasValue() || has(self.a)",
            "!self.?b.orValue(false) || has(self.a)",
            "!has(oldSelf.b) || has(self.b)",
        ] {
            assert!(holds_for_all(harmless, &old, &new), "{harmless}");
        }
        for harmful in [
            "has(self.b)",
            "!has(self.a) || has(self.b)",
            "!has(self.a) || self.a > 1",
            "!self.on || has(self.a)",
            "self.b > 1",
            "self == oldSelf",
            "self.?a.orValue(1) == 1",
            "!has(self.__in__)",
            "'has(self.b)' == 'false'",
        ] {
            assert!(!holds_for_all(harmful, &old, &new), "{harmful}");
        }
        let open = json!({"x-kubernetes-preserve-unknown-fields": true});
        assert!(!holds_for_all("!has(self.b)", &open, &new));
    }
}

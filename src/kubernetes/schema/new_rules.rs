//! Decides whether a new CEL rule passes for every resource that the CRD's previous schema allowed.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use kube_cel::cel;
use regex::{Captures, Regex};
use serde_json::Value;

use crate::base::json::items;
use crate::base::words::pattern;

/// An error stands in for an unknown value. CEL's `&&`, `||` and `? :` ignore an error exactly if it cannot matter.
const UNKNOWN: &str = "(1 / 0)";

/// Each list that a rule iterates over doubles the number of evaluations.
const MOST_LISTS: usize = 6;

/// Matches a string literal, a `has()` test, an `all` or `exists` macro, or a field access.
static READ: LazyLock<Regex> = LazyLock::new(|| {
    let forms = [
        r#"'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*""#,
        r"\bhas\(\s*(?<tested>[A-Za-z_]\w*(?:\.\w+)+)\s*\)",
        r"\b(?<list>[A-Za-z_]\w*(?:\.\w+)*)\.(?<macro>all|exists)\(\s*(?<item>\w+)\s*,",
        r"\b(?<read>[A-Za-z_]\w*(?:\.\w+)+)(?<call>\()?",
    ];
    pattern(&forms.join("|"))
});

/// Whether `rule` passes for every resource that was valid under the `old` schema.
/// In such a resource, a new field is absent or has its default. The rule is evaluated with all other fields unknown.
/// It must pass for every combination of empty and non-empty lists.
pub fn holds_for_all(rule: &str, old: &Value, new: &Value) -> bool {
    static OPTIONAL: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"\b(\w+)\.\?(\w+)\.(?:hasValue\(\)|orValue\(([^()]*)\))"));
    let plain = OPTIONAL.replace_all(rule, |found: &Captures| match found.get(3) {
        Some(otherwise) => format!("(has({0}.{1}) ? {0}.{1} : {2})", &found[1], &found[2], otherwise.as_str()),
        None => format!("has({}.{})", &found[1], &found[2]),
    });
    let lists = READ.captures_iter(&plain).filter(|found| found.name("list").is_some()).count();
    if lists > MOST_LISTS {
        return false;
    }
    (0..1 << lists).all(|empty_lists| {
        let variables = BTreeMap::from([("self".to_owned(), (old, new)), ("oldSelf".to_owned(), (old, new))]);
        let mut evaluation = Evaluation { rule: &plain, variables, empty_lists };
        let known = READ.replace_all(&plain, |found: &Captures| evaluation.substitute(found));
        let program = cel::Program::compile(&known).ok();
        program.and_then(|program| program.execute(&cel::Context::default()).ok()) == Some(cel::Value::Bool(true))
    })
}

struct Evaluation<'a> {
    rule: &'a str,
    /// The old and new schema of each CEL variable.
    variables: BTreeMap<String, (&'a Value, &'a Value)>,
    /// One bit for each remaining list in the rule. A set bit means that the list is empty.
    empty_lists: u32,
}

impl<'a> Evaluation<'a> {
    fn substitute(&mut self, found: &Captures) -> String {
        if let Some(tested) = found.name("tested") {
            return match self.field(tested.as_str()) {
                Some(Field::Absent) => "false".to_owned(),
                Some(Field::Default(_)) => "true".to_owned(),
                None => UNKNOWN.to_owned(),
            };
        }
        if let Some(list) = found.name("list") {
            // The loop variable is left unbound, so that its value is unknown.
            return format!("{}.{}(_,", self.enter_list(list.as_str(), &found["item"]), &found["macro"]);
        }
        let Some(read) = found.name("read") else { return found[0].to_owned() };
        // In `self.name.startsWith(`, the last name is that of a function.
        let (path, call) = match read.as_str().rsplit_once('.') {
            Some((path, function)) if found.name("call").is_some() => (path, format!(".{function}(")),
            _ => (read.as_str(), String::new()),
        };
        match self.field(path) {
            Some(Field::Default(value)) => format!("({value}){call}"),
            _ => format!("{UNKNOWN}{call}"),
        }
    }

    fn field(&self, path: &str) -> Option<Field<'a>> {
        let (variable, _) = path.split_once('.')?;
        let (old, new) = self.variables.get(variable)?;
        new_field(path, old, new)
    }

    /// Returns the CEL to substitute for a list: `[]`, or one item that represents all items.
    fn enter_list(&mut self, path: &str, item: &str) -> String {
        let is_empty = self.empty_lists % 2 == 1;
        self.empty_lists /= 2;
        let schemas = self.schemas_of_items(path);
        self.variables.remove(item);
        if let Some(Field::Default(value)) = self.field(path) {
            return format!("({value})");
        }
        let Some(schemas) = schemas else { return UNKNOWN.to_owned() };
        self.variables.insert(item.to_owned(), schemas);
        if is_empty { "[]" } else { "[0]" }.to_owned()
    }

    /// Returns the old and new schema of a list's items.
    /// Returns `None` unless the list is in both schemas, and is either required or tested with `has()`.
    fn schemas_of_items(&self, path: &str) -> Option<(&'a Value, &'a Value)> {
        let mut names = path.split('.');
        let mut so_far = names.next()?.to_owned();
        let (mut old, mut new) = *self.variables.get(&so_far)?;
        for name in names {
            so_far += &format!(".{name}");
            let is_required = items(&old["required"]).iter().any(|each| each == name);
            if !is_required && !self.rule.contains(&format!("has({so_far})")) {
                return None;
            }
            (old, new) = (old["properties"].get(name)?, new["properties"].get(name)?);
        }
        Some((old.get("items")?, new.get("items")?))
    }
}

enum Field<'a> {
    Absent,
    Default(&'a Value),
}

/// Returns what every existing resource has at a path such as `self.a.b`, or `None` if resources may differ.
fn new_field<'a>(path: &str, mut old: &Value, mut new: &'a Value) -> Option<Field<'a>> {
    // CEL escapes a reserved word as `__word__`. Names with other escapes are not found.
    let unescaped = |name| str::strip_prefix(name, "__").and_then(|rest| rest.strip_suffix("__")).unwrap_or(name);
    let names: Vec<_> = path.split('.').skip(1).map(unescaped).collect();
    for name in &names {
        let keeps_any_field =
            old["x-kubernetes-preserve-unknown-fields"] == true || !old["additionalProperties"].is_null();
        new = new["properties"].get(name)?;
        old = match old["properties"].get(name) {
            Some(inner) => inner,
            None if keeps_any_field => return None,
            None if new["default"].is_null() => return Some(Field::Absent),
            // A nested default applies only where its parent field is set.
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

    #[test]
    fn a_rule_on_new_fields_of_list_items_is_harmless() {
        let with_items = |fields: Value| {
            let list = json!({"items": {"properties": fields}});
            json!({"required": ["ports"], "properties": {"ports": list, "spares": list}})
        };
        let old = with_items(json!({"a": {}}));
        let new = with_items(json!({"a": {}, "b": {}, "off": {"default": false}}));
        for harmless in [
            "self.ports.all(p, !has(p.b) || p.b > p.a)",
            "!self.ports.exists(p, has(p.b) && p.a == 1)",
            "!has(self.spares) || self.spares.all(p, p.off ? has(p.a) : true)",
            "self.ports.all(p, self.ports.all(q, !has(p.b) || !has(q.b) || p.b == q.b))",
        ] {
            assert!(holds_for_all(harmless, &old, &new), "{harmless}");
        }
        for harmful in [
            "self.ports.all(p, has(p.b))",
            "self.ports.all(p, p.a > 1)",
            "self.ports.all(p, p == 0)",
            "self.ports.exists(p, !has(p.b))",
            "!self.ports.all(p, has(p.b))",
            "self.spares.all(p, !has(p.b))",
            "self.ports.filter(p, !has(p.b)).size() <= 1",
        ] {
            assert!(!holds_for_all(harmful, &old, &new), "{harmful}");
        }
        assert!(holds_for_all("self.all(p, !has(p.b))", &old["properties"]["ports"], &new["properties"]["ports"]));
    }
}

//! `substitute`: fills `${name}` in plain manifests from the cluster's variables, as Flux's `postBuild` does.
//! This happens after parsing, so a variable cannot change the YAML around it.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value};

use super::source::SourceScope;
use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::json::{entries, items};
use crate::base::words::pattern;
use crate::base::yaml::{self, Node};
use crate::kubernetes::Object;
use crate::kubernetes::fields::Shape;
use crate::language::references_in;

/// The annotation or label with which Flux leaves one object as it is.
const OPT_OUT: &str = "kustomize.toolkit.fluxcd.io/substitute";

/// A part of a string.
pub enum Piece<'a> {
    Text(&'a str),
    Variable {
        name: &'a str,
        default: Option<&'a str>,
    },
    /// Any other `${…}`.
    Unsupported(&'a str),
}

/// Splits a string at its references. `$$` stands for one `$`.
pub fn pieces_of(text: &str) -> Vec<Piece<'_>> {
    static SIGN: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"\$\$|\$\{([A-Za-z_][A-Za-z0-9_]*)(?:(?::=|:-|=)((?:[^{}]|\$\{[^{}]*\})*))?\}|\$\{[^}\n]*\}?")
    });
    let (mut pieces, mut done) = (Vec::new(), 0);
    for found in SIGN.captures_iter(text) {
        let whole = found.get_match();
        pieces.extend((whole.start() > done).then(|| Piece::Text(&text[done..whole.start()])));
        pieces.push(match (whole.as_str(), found.get(1)) {
            ("$$", _) => Piece::Text("$"),
            (_, Some(name)) => Piece::Variable { name: name.as_str(), default: found.get(2).map(|each| each.as_str()) },
            (other, None) => Piece::Unsupported(other),
        });
        done = whole.end();
    }
    pieces.extend((text.len() > done).then(|| Piece::Text(&text[done..])));
    pieces
}

/// A CRD is left as it is, because its descriptions are about other programs' variables.
pub fn is_substituted(object: &Object) -> bool {
    let opts_out = |field: &&str| object.metadata.get(*field).is_some_and(|entries| entries[OPT_OUT] == "disabled");
    object.body.crd.is_none() && object.encrypted_file().is_none() && !["labels", "annotations"].iter().any(opts_out)
}

/// Returns the objects of a source that is not a template, with variables filled in if the component asks for that.
pub fn apply(scope: &SourceScope, objects: &[Object], report: &mut Report) -> Vec<Object> {
    let mut results = Vec::new();
    for object in objects {
        let has_sign = |json: &str| json.contains('$') || json.contains("{{");
        if !is_substituted(object) || !(has_sign(object.body.json()) || has_sign(&object.head().to_string())) {
            results.push(object.clone());
            continue;
        }
        let mut filler = Filler { scope, object, path: Vec::new(), report };
        let shape = Shape::of_kind(&object.api_version, object.id.kind.kind());
        let document = filler.fill(&object.to_value(), shape.unwrap_or(Shape::ANY));
        results.extend(report.keep(Object::new(document, object.origin.clone())));
    }
    results
}

struct Filler<'a> {
    scope: &'a SourceScope<'a>,
    object: &'a Object,
    path: Vec<String>,
    report: &'a mut Report,
}

impl Filler<'_> {
    fn fill(&mut self, value: &Value, shape: Shape) -> Value {
        match value {
            Value::String(text) => {
                let is_metadata = self.path.iter().any(|key| ["metadata", "matchLabels"].contains(&key.as_str()));
                self.string(text, is_metadata || ["string", "byte"].contains(&shape.name()))
            }
            Value::Array(_) => {
                let inner = shape.item().unwrap_or(Shape::ANY);
                items(value)
                    .iter()
                    .enumerate()
                    .map(|(index, item)| self.below(index.to_string(), item, inner))
                    .collect()
            }
            Value::Object(_) => {
                let mut filled = Map::new();
                for (key, field) in entries(value) {
                    let named = shape.fields().iter().find(|each| each.name == key).map(|each| each.shape);
                    let field = self.below(key.clone(), field, named.or(shape.entry()).unwrap_or(Shape::ANY));
                    filled.insert(self.string(key, true).as_str().unwrap_or(key).to_owned(), field);
                }
                filled.into()
            }
            other => other.clone(),
        }
    }

    fn below(&mut self, key: String, value: &Value, shape: Shape) -> Value {
        self.path.push(key);
        let filled = self.fill(value, shape);
        self.path.pop();
        filled
    }

    fn string(&mut self, text: &str, must_be_string: bool) -> Value {
        let (mut problems, vars) = (Report::default(), &self.scope.shared.vars);
        let mut filled = Value::from(text);
        let choice = self.scope.component.spec.substitute;
        if choice == Some(true) {
            filled = problems.keep(substituted(text, vars, must_be_string)).unwrap_or(filled);
        } else if choice.is_none()
            && let Some(name) = first_variable_in(text, vars)
        {
            let name_of_component = &self.scope.component.name;
            problems.push(
                Diagnostic::warning(format!("`${{{name}}}` is kept as it is written"))
                    .hint(format!("to fill it from `vars`, add to `{name_of_component}`:  substitute: true"))
                    .hint("to keep it without this warning, write `substitute: false`"),
            );
        }
        let is_ours = |path: &str| match path.split('.').collect::<Vec<_>>()[..] {
            ["vars", name, ..] => vars.contains_key(name),
            [_, field, ..] => self.scope.variables.cluster().get(field).is_some(),
            _ => false,
        };
        if let Some(reference) = references_in(text).iter().find(|reference| is_ours(reference.path)) {
            let warning = Diagnostic::warning(format!("`{{{{{}}}}}` is kept as it is written", reference.path))
                .hint("`files` and `kustomize` are not templates; list the file under `manifests`");
            problems.push(warning.acceptable(&format!("literal/{}", self.object.id.selector())));
        }
        let path = Vec::from_iter(self.path.iter().map(String::as_str));
        self.report.merge(problems.map(|problem| {
            let message = format!("{}: {}", self.object.id.selector(), problem.message);
            self.object.origin.point(Diagnostic { message, ..problem }, &path)
        }));
        filled
    }
}

fn first_variable_in<'a>(text: &'a str, vars: &Map<String, Value>) -> Option<&'a str> {
    pieces_of(text).into_iter().find_map(|piece| match piece {
        Piece::Variable { name, .. } if vars.contains_key(name) => Some(name),
        _ => None,
    })
}

/// A reference that is the whole value keeps the variable's type, unless the field takes only a string.
fn substituted(text: &str, vars: &Map<String, Value>, must_be_string: bool) -> Result<Value> {
    const TO_KEEP: &str =
        "to keep it as text, write `$${`, or annotate the object with kustomize.toolkit.fluxcd.io/substitute: disabled";
    let pieces = pieces_of(text);
    let may_keep_type = pieces.len() == 1 && !must_be_string;
    let mut filled = String::new();
    for piece in pieces {
        let value = match piece {
            Piece::Text(text) => text.into(),
            Piece::Unsupported(written) => {
                let message = format!("`{written:.40}` is neither `${{name}}` nor `${{name:=default}}`");
                return Diagnostic::error(message).hint(TO_KEEP).into();
            }
            Piece::Variable { name, default } => match (vars.get(name), default) {
                (Some(value), _) if default.is_none() || value != "" => value.clone(),
                (_, Some(default)) if may_keep_type && !default.contains('$') => yaml::plain_scalar(default),
                (_, Some(default)) => substituted(default, vars, true)?,
                _ => {
                    let hint = format!("define it under `vars`, or give it a default:  ${{{name}:=VALUE}}");
                    return Diagnostic::unknown("variable", name, vars.keys()).hint(hint).hint(TO_KEEP).into();
                }
            },
        };
        match value {
            _ if may_keep_type => return Ok(value),
            Value::String(text) => filled += &text,
            Value::Number(_) | Value::Bool(_) => filled += &value.to_string(),
            _ => return Diagnostic::error("a variable that is a list or a mapping cannot be part of a string").into(),
        }
    }
    Ok(filled.into())
}

/// Warns of each `${name}` in a component's values that names a variable, since nothing fills it there.
pub fn warn_of_references_in_values(scope: &SourceScope, values: &Node, report: &mut Report) {
    if let Some(name) = values.as_str().and_then(|text| first_variable_in(text, &scope.shared.vars)) {
        let warning = Diagnostic::warning(format!("`${{{name}}}` is kept as it is written")).at(&values.span);
        let hint = format!("in values, refer to the variable as {{{{vars.{name}}}}}");
        report.push(warning.hint(hint).acceptable(&format!("literal/{}", scope.component.name)));
    }
    for inner in values.items().iter().chain(values.entries().map(|(_, node)| node)) {
        warn_of_references_in_values(scope, inner, report);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::testing::objects::manifest;
    use crate::testing::sandbox::Sandbox;

    fn project(objects: &str, fields: &str) -> Sandbox {
        let vars = "vars: {port: 8080, domain: example.com, blank: '', odd: \"a: b\\n- c\"}";
        Sandbox::new().file("recipes/w.yaml", objects).cluster(vars).set("w", &format!("files: [w.yaml], {fields}"))
    }

    fn config_map(data: &str) -> String {
        manifest("v1", "ConfigMap", "a", "", &format!("data: {{{data}}}"))
    }

    fn only_object(project: &Sandbox) -> serde_json::Value {
        let plan = project.plan();
        let mut objects = plan.prepared.plan.objects().map(|(_, planned)| &planned.object);
        objects.find(|object| !object.id.is("Namespace")).unwrap().to_value()
    }

    #[test]
    fn variables_and_defaults_are_filled_and_stay_text() {
        let data =
            "a: '${port}', b: 'x.${domain}', c: '${no:=5}', d: '${blank:-${port}}', e: '$${port} $port', f: '${odd}'";
        let filled = only_object(&project(&config_map(data), "substitute: true"));
        let expected =
            json!({"a": "8080", "b": "x.example.com", "c": "5", "d": "8080", "e": "${port} $port", "f": "a: b\n- c"});
        assert_eq!(filled["data"], expected);
    }

    #[test]
    fn a_whole_value_keeps_its_type_where_the_field_allows_that() {
        let service = manifest("v1", "Service", "a", "", "spec: {ports: [{port: '${port}', targetPort: '${no:=80}'}]}");
        assert_eq!(
            only_object(&project(&service, "substitute: true"))["spec"]["ports"][0],
            json!({"port": 8080, "targetPort": 80})
        );
    }

    #[test]
    fn what_flux_would_leave_empty_is_refused() {
        project(&config_map("a: '${prot}'"), "substitute: true")
            .assert_refused(&["unknown variable `prot`", "`port`?"]);
        project(&config_map("a: '${port%0}'"), "substitute: true").assert_refused(&["is neither", "recipes/w.yaml"]);
    }

    #[test]
    fn a_reference_that_nothing_fills_draws_a_warning_that_can_be_answered() {
        let warnings = |data: &str, fields: &str| project(&config_map(data), fields).plan().warnings;
        assert!(warnings("a: '${port}'", "").contains("substitute: true"));
        assert_eq!(warnings("a: '${port}'", "substitute: false"), "");
        assert_eq!(warnings("a: '${HOME} {{vars.other}}'", ""), "");
        assert!(warnings("a: '{{cluster.name}}'", "").contains("under `manifests`"));
        assert_eq!(warnings("a: '{{vars.port}}'", "accept: [literal/ConfigMap/a]"), "");
    }
}

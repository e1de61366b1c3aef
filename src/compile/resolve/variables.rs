//! Expands variable references in values. This happens after parsing, so a variable cannot change the YAML around it.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};

use indexmap::IndexMap;
use serde_json::{Value, json};

use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::source::{MAX_FILE_BYTES, Span};
use crate::base::yaml::{Content, MAX_DEPTH, Node, number_changes};
use crate::compile::load::project::Loaded;
use crate::language::{Cluster, Reference, is_variable_name, references_in};

const MAX_VALUES: usize = 250_000;

/// The variables of one cluster.
pub struct Variables {
    /// A mapping of `cluster` and `vars`. References inside `vars` are not yet expanded.
    written: Node,
    has_read_cluster_name: AtomicBool,
}

impl Variables {
    pub fn new(vars: Option<Node>, cluster: &Loaded<Cluster>) -> Self {
        let mut written = Node::empty(&cluster.node.span);
        written.set(&["vars"], vars.unwrap_or(Node::empty(&cluster.node.span)));
        let fields = [
            ("name", json!(cluster.name)),
            ("kubernetes", json!(cluster.kubernetes)),
            ("criteria", json!(cluster.criteria)),
            ("scheduling", json!(cluster.scheduling)),
        ];
        for (field, value) in fields {
            written.set(&["cluster", field], Node::new(value, cluster.node.place(&[field])));
        }
        Self { written, has_read_cluster_name: AtomicBool::new(false) }
    }

    /// These variables depend on the cluster's name if `earlier` has read it.
    #[must_use]
    pub fn after(self, earlier: &Self) -> Self {
        Self { has_read_cluster_name: earlier.has_read_cluster_name().into(), ..self }
    }

    pub fn fill(&self, node: &Node) -> Result<Node> {
        Filler::new(self).fill(node, 0)
    }

    /// Expands references in string fields. The result is a string even if the variable is a number.
    pub fn fill_strings(&self, node: &Node) -> Result<Node> {
        let (mut filled, mut filler) = (node.clone(), Filler::new(self));
        for (keys, leaf) in node.leaves() {
            if let Some(text) = leaf.as_str() {
                filled.set(&keys, Node::new(filler.fill_string(text, &leaf.span, 0)?.into(), &leaf.span));
            }
        }
        Ok(filled)
    }

    /// Returns the expanded `vars`. A number whose digits would change when written back becomes a string.
    pub fn all(&self) -> Result<Value> {
        let Some(vars) = self.written.get("vars") else { return Ok(Value::Null) };
        Ok(with_typed_digits(&self.fill(vars)?))
    }

    /// What templates see as `cluster`.
    pub fn cluster(&self) -> Value {
        self.written.get("cluster").map(Node::to_value).unwrap_or_default()
    }

    /// Whether any reference expanded so far has read `cluster.name`.
    pub fn has_read_cluster_name(&self) -> bool {
        self.has_read_cluster_name.load(Ordering::Relaxed)
    }

    /// Returns a variable as it is written. `keys` starts with `vars` or `cluster`.
    pub fn written(&self, keys: &[String]) -> Option<&Node> {
        self.written.find(keys)
    }

    /// Returns the name and the unexpanded value of each of the project's variables that a value refers to.
    pub fn used_by(&self, filled: &Node) -> Vec<(Vec<String>, &Node)> {
        let references = references_in(filled.span.text()).into_iter().filter(|each| !each.is_escaped);
        let names = references.map(|each| Vec::from_iter(each.path.split('.').map(str::to_owned)));
        names
            .filter(|keys| keys[0] == "vars")
            .filter_map(|keys| self.written.find(&keys).map(|node| (keys, node)))
            .collect()
    }

    /// Returns where each variable used in `filled` is set, as `vars.NAME from PLACE`.
    pub fn origins(&self, filled: &Node) -> BTreeSet<String> {
        let mut origins = BTreeSet::new();
        for reference in references_in(filled.span.text()).iter().filter(|each| !each.is_escaped) {
            let keys: Vec<_> = reference.path.split('.').collect();
            origins.insert(format!("{} from {}", reference.path, self.written.place(&keys)));
        }
        for inner in filled.items().iter().chain(filled.entries().map(|(_, node)| node)) {
            origins.extend(self.origins(inner));
        }
        origins
    }
}

fn with_typed_digits(node: &Node) -> Value {
    match &node.content {
        Content::Scalar { value, spelling: Some(typed) } if number_changes(typed, value) => typed.as_str().into(),
        Content::Scalar { value, .. } => value.clone(),
        Content::List(items) => items.iter().map(with_typed_digits).collect(),
        Content::Map(map) => map.iter().map(|(key, inner)| (key.clone(), with_typed_digits(inner))).collect(),
    }
}

struct Filler<'a> {
    variables: &'a Variables,
    /// The chain of references being expanded, to detect cycles.
    open: Vec<String>,
    inserted_values: usize,
    inserted_bytes: usize,
}

impl<'a> Filler<'a> {
    fn new(variables: &'a Variables) -> Self {
        Self { variables, open: Vec::new(), inserted_values: 0, inserted_bytes: 0 }
    }

    fn fill(&mut self, node: &Node, depth: usize) -> Result<Node> {
        let span = &node.span;
        self.count(node, depth)?;
        let content = match &node.content {
            Content::List(items) => {
                Content::List(items.iter().map(|item| self.fill(item, depth + 1)).collect::<Result<_>>()?)
            }
            Content::Map(entries) => {
                let mut filled = IndexMap::new();
                for (key, value) in entries {
                    let key = self.fill_string(key, &value.span, depth)?;
                    if let Some(earlier) = filled.insert(key.clone(), self.fill(value, depth + 1)?) {
                        let error = Diagnostic::error(format!("the key `{key}` is given twice"));
                        return error
                            .at(&earlier.span)
                            .at(&value.span)
                            .hint("remove or rename one of the two keys")
                            .into();
                    }
                }
                Content::Map(filled)
            }
            Content::Scalar { value: Value::String(text), .. } => match &references_in(text)[..] {
                [whole] if whole.range.len() == text.len() && !whole.is_escaped => {
                    self.follow(whole, span, depth)?.content
                }
                _ => Content::Scalar { value: self.fill_string(text, span, depth)?.into(), spelling: None },
            },
            other => other.clone(),
        };
        Ok(Node { content, span: span.clone() })
    }

    fn fill_string(&mut self, text: &str, place: &Span, depth: usize) -> Result<String> {
        let mut filled = String::new();
        let mut done = 0;
        for reference in references_in(text) {
            filled += &text[done..reference.range.start];
            done = reference.range.end;
            if reference.is_escaped {
                filled += &text[reference.range.start + 1..done];
                continue;
            }
            let value = self.follow(&reference, place, depth)?;
            match (value.as_typed(), value.to_value()) {
                (_, Value::Null | Value::Array(_) | Value::Object(_)) => {
                    let message =
                        format!("`{}` is a null, list or mapping, and cannot be part of a string", reference.path);
                    let error = Diagnostic::error(message).at(place).at(&value.span);
                    return error.hint("make the reference the whole value, to insert it as data").into();
                }
                (Some(typed), _) => filled += typed,
                (None, other) => filled += &other.to_string(),
            }
        }
        Ok(filled + &text[done..])
    }

    /// Returns the value of a reference, with the references in that value expanded too.
    fn follow(&mut self, reference: &Reference, place: &Span, depth: usize) -> Result<Node> {
        let path = reference.path;
        let keys: Vec<_> = path.split('.').collect();
        if !keys.iter().all(|key| is_variable_name(key)) {
            return Diagnostic::error(format!("`{{{{{path}}}}}` is not a valid variable reference"))
                .at(place)
                .hint("write only the name, as in {{vars.domain}}; to keep the braces as text, write \\{{")
                .into();
        }
        if let Some(start) = self.open.iter().position(|each| each == path) {
            let cycle = self.open[start..].join(" -> ");
            let error = Diagnostic::error(format!("`{path}` refers to itself: {cycle} -> {path}")).at(place);
            return error
                .hint("a variable cannot read its own value from a lower layer; use two different names")
                .into();
        }
        if path == "cluster.name" {
            self.variables.has_read_cluster_name.store(true, Ordering::Relaxed);
        }
        // The path may continue inside a variable that is itself a reference.
        let written = &self.variables.written;
        let length = (1..=keys.len()).rfind(|length| written.find(&keys[..*length]).is_some()).unwrap_or_default();
        let (nearest, rest) = (written.find(&keys[..length]).unwrap_or(written), &keys[length..]);
        if !rest.is_empty() && nearest.as_str().is_none() {
            return self.unknown(path, rest[0], nearest, place).into();
        }
        self.open.push(path.to_owned());
        let filled = self.fill(nearest, depth + 1)?;
        self.open.pop();
        match filled.find(rest) {
            Some(value) => Ok(value.clone()),
            None => self.unknown(path, &rest.join("."), &filled, place).into(),
        }
    }

    /// Enforces the expansion limits. Variables that each use the next one twice would otherwise exhaust memory.
    fn count(&mut self, node: &Node, depth: usize) -> Result<()> {
        if self.open.is_empty() {
            return Ok(());
        }
        self.inserted_values += 1;
        self.inserted_bytes +=
            node.as_str().map_or(0, str::len) + node.entries().map(|(key, _)| key.len()).sum::<usize>();
        if self.inserted_values > MAX_VALUES || self.inserted_bytes as u64 > MAX_FILE_BYTES || depth > MAX_DEPTH {
            let limit = format!("{MAX_VALUES} values, {} MiB or {MAX_DEPTH} levels", MAX_FILE_BYTES >> 20);
            let error = Diagnostic::error(format!("`{}` expands past the limit of {limit}", self.open[0]));
            return error.at(&node.span).hint("use fewer nested references").into();
        }
        Ok(())
    }

    /// Returns the error for a reference to `path`, where `parent` has no key `missing`.
    fn unknown(&self, path: &str, missing: &str, parent: &Node, place: &Span) -> Diagnostic {
        let mut error = Diagnostic::unknown("variable", missing, parent.entries().map(|(name, _)| name)).at(place);
        error.message = format!("unknown variable `{path}`");
        if let Some(name) = path.strip_prefix("cluster.criteria.") {
            error = error.at(self.variables.written.place(&["cluster", "criteria"]));
            error = error.hint(format!("add the criterion to the Cluster:  criteria: {{{name}: VALUE}}"));
        } else if let Some(keys) = path.strip_prefix("vars.") {
            let yaml = keys.rsplit('.').fold("VALUE".to_owned(), |inner, key| format!("{{{key}: {inner}}}"));
            error = error.hint(format!("define the variable in the Cluster, an overlay or aicr.yaml:  vars: {yaml}"));
        }
        error.hint("to keep the braces as text, write \\{{")
    }
}

#[cfg(test)]
mod tests {

    use serde_json::{Value, json};

    use crate::testing::objects::CONFIG_MAP;
    use crate::testing::sandbox::Sandbox;

    fn with(vars: &str, values: &str) -> Sandbox {
        let overlay = format!("kind: Overlay\nvars: {{{vars}}}\ncomponents:\n  w:\n    values: {{{values}}}\n");
        Sandbox::of(CONFIG_MAP).file("overlays/site.yaml", &overlay)
    }

    fn filled(vars: &str, value: &str) -> Value {
        with(vars, &format!("x: {value}")).plan().values_of("w")["x"].take()
    }

    #[test]
    fn a_whole_value_keeps_its_type_and_part_of_a_string_its_spelling() {
        let vars = "n: 3, list: [a], map: {k: true}, account: 012345678901, at: '{{vars.map}}'";
        assert_eq!(filled(vars, "'{{vars.n}}'"), 3);
        assert_eq!(filled(vars, "['{{ vars.list }}', '{{vars.at.k}}']"), json!([["a"], true]));
        assert_eq!(filled(vars, "'{{cluster.name}}:{{vars.account}}:{{vars.list.0}}'"), "c:012345678901:a");
        assert_eq!(filled("v: 1.30", "{tag: '{{vars.v}}', '{{cluster.name}}': 1}"), json!({"tag": "1.30", "c": 1}));
    }

    #[test]
    fn other_braces_stay_and_what_is_put_in_stays_one_value() {
        let theirs = "{{ .Values.vars.a }} {{cluster}} {{ $labels.pod }} {{namespace}}";
        assert_eq!(filled("", &format!("'{theirs}'")), theirs);
        assert_eq!(filled("a: '\\{{vars.b}}'", "'{{vars.a}} \\{{cluster.name}}'"), "{{vars.b}} {{cluster.name}}");
        assert_eq!(filled(r#"a: "b\"\nc: d\n---""#, "'<{{vars.a}}>'"), "<b\"\nc: d\n--->");
    }

    #[test]
    fn variables_are_layered_and_each_layers_values_merge_once_filled() {
        let project = with("b: overlay, c: overlay, size: {cpu: 1}", "x: '{{vars.all}}', size: '{{vars.size}}'")
            .settings("vars: {a: project, b: project, all: '{{vars.a}} {{vars.b}} {{vars.c}}'}")
            .cluster("vars: {c: cluster}")
            .set("w", "values: {size: {memory: 2}}");
        let expected = json!({"x": "project overlay cluster", "size": {"cpu": 1, "memory": 2}});
        assert_eq!(project.plan().values_of("w"), expected);
        with("a: null", "x: '{{vars.a}}'").settings("vars: {a: 1}").assert_refused(&["unknown variable `vars.a`"]);
    }

    #[test]
    fn equally_specific_overlays_must_agree_on_a_variable() {
        let project = with("a: 1", "").document("kind: Overlay, vars: {a: 2}");
        project.assert_refused(&["disagree on `vars.a`"]);
        assert!(project.cluster("vars: {a: 3}").plan().has("ConfigMap/settings"));
    }

    #[test]
    fn manifests_and_patches_see_them() {
        let project = Sandbox::of(&CONFIG_MAP.replace("{a: b}", "{a: 'v{{vars.version}}'}"))
            .file("overlays/site.yaml", "kind: Overlay\nvars: {version: 1.30}")
            .set("w", "patches: [{target: ConfigMap, merge: {data: {b: '{{cluster.name}}'}}}]");
        assert_eq!(project.plan().object("ConfigMap/settings")["data"], json!({"a": "v1.30", "b": "c"}));
    }

    #[test]
    fn errors_have_a_location() {
        with("domain: a", "x: '{{vars.domian}}'").assert_refused(&["overlays/site.yaml:5", "did you mean `domain`?"]);
        with("", "x: '{{vars.a.b}}'").assert_refused(&["unknown variable `vars.a.b`", "vars: {a: {b: VALUE}}"]);
        with("", "x: '{{cluster.criteria.ring}}'").assert_refused(&["criteria: {ring: VALUE}", "::: recipes/"]);
        with("", "x: '{{cluster.nmae}}'").assert_refused(&["did you mean `name`?"]);
        with("a: '{{vars.b}}', b: 'x{{vars.a}}'", "").assert_refused(&["vars.b -> vars.a -> vars.b", "site.yaml:2"]);
        with("a: 1", "x: '{{ vars.a | upper }}'").assert_refused(&["is not a valid variable reference"]);
        with("a: [1]", "x: 'v{{vars.a}}'").assert_refused(&["cannot be part of a string"]);
        with("country: no", "").assert_refused(&["could be a boolean or a string"]);
        with("a.b: 1", "").assert_refused(&["not a valid variable name"]);
        with("a: b", "").set("w", "omit: ['{{vars.a}}']").assert_refused(&["cannot be used in this field"]);
    }

    #[test]
    fn expansion_is_bounded() {
        let doubling: String =
            (0..40).map(|n| format!("v{n}: '{{{{vars.v{0}}}}}{{{{vars.v{0}}}}}', ", n + 1)).collect();
        with(&format!("{doubling}v40: {}", "x".repeat(1000)), "").assert_refused(&["expands past the limit"]);
    }
}

//! Reads the files that are listed under `valuesFiles` and `varsFiles`.

use serde_json::json;

use super::variables::Variables;
use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::yaml::{self, Content, Node};
use crate::compile::load::conform::keep_version_digits;
use crate::compile::load::files::{path_named_by, written_path};
use crate::compile::world::ProjectFiles;

/// Returns the YAML documents of the file that an entry names. As in Helm, there may be none or several.
fn documents(world: &dyn ProjectFiles, entry: &Node, variables: &Variables, report: &mut Report) -> Result<Vec<Node>> {
    let filled = variables.fill_strings(&Node::new(json!({"path": written_path(entry)}), &entry.span))?;
    let path = path_named_by(&filled)?;
    if path.ends_with(".gotmpl") {
        let error = Diagnostic::error(format!("{path} is a Go template, which Helm itself would not run"));
        return error.at(&entry.span).hint("save it as .yaml, with {{vars.NAME}} for the values that vary").into();
    }
    let is_optional = entry.get("optional").is_some_and(|flag| flag.to_value() == true);
    if is_optional && world.list_files(&path, &|_| false).is_empty() {
        return Ok(Vec::new());
    }
    let file = world.read_file(&path).map_err(|errors| errors.or_at(&entry.span))?;
    yaml::read_kubernetes_nodes(&file, report)
}

pub fn read_vars(
    world: &dyn ProjectFiles,
    entry: &Node,
    variables: &Variables,
    report: &mut Report,
) -> Result<Vec<Node>> {
    let documents = documents(world, entry, variables, report)?;
    for document in &documents {
        let has = |keys: &[&str]| document.find(keys).is_some();
        let (problem, hint) = if !matches!(document.content, Content::Map(_)) {
            ("holds no mapping of variables", "write `name: value` lines, or a JSON object")
        } else if has(&["sops", "mac"]) {
            ("is encrypted, but variables are written to Git in plain text", "put credentials in a Secret")
        } else if has(&["apiVersion"]) && has(&["kind"]) && has(&["metadata", "name"]) {
            ("holds a Kubernetes object, not variables", "for a ConfigMap, save only its `data`")
        } else {
            continue;
        };
        return Diagnostic::error(format!("{} {problem}", document.span.source.name)).at(&entry.span).hint(hint).into();
    }
    Ok(documents)
}

pub fn read(world: &dyn ProjectFiles, entry: &Node, variables: &Variables, report: &mut Report) -> Result<Vec<Node>> {
    let mut documents = documents(world, entry, variables, report)?;
    for document in &mut documents {
        refuse_what_is_not_values(document, entry)?;
        // The file was written for Helm, which reads other numbers the same way, so the warnings are dropped.
        keep_version_digits(document, "", &mut Report::default());
    }
    Ok(documents)
}

fn refuse_what_is_not_values(document: &Node, entry: &Node) -> Result<()> {
    let has = |keys: &[&str]| document.find(keys).is_some();
    let (problem, hint) = if !matches!(document.content, Content::Map(_)) {
        ("holds no mapping of values", "write `key: value` lines, with a space after each colon")
    } else if has(&["sops", "mac"]) {
        let hint = "put the values in an encrypted Secret under `files`, and set the chart's existing-Secret value";
        ("is encrypted, but values are written to Git in plain text", hint)
    } else if has(&["apiVersion"]) && has(&["kind"]) && has(&["metadata", "name"]) {
        (
            "holds a Kubernetes object, not Helm values",
            "list it under `files`; for a HelmRelease, save only `spec.values`",
        )
    } else {
        return Ok(());
    };
    Diagnostic::error(format!("{} {problem}", document.span.source.name)).at(&entry.span).hint(hint).into()
}

#[cfg(test)]
mod tests {

    use serde_json::{Value, json};

    use crate::testing::sandbox::Sandbox;

    fn with(file: &str) -> Sandbox {
        Sandbox::new().chart("w", "").file("recipes/values.yaml", file).set("w", "valuesFiles: [values.yaml]")
    }

    fn values(project: &Sandbox) -> Value {
        project.plan().values_of("w")
    }

    #[test]
    fn files_apply_in_order_below_their_own_layers_values_and_above_lower_layers() {
        let project = with("{c: high file, d: high file, e: '{{cluster.name}}'}")
            .file("overlays/one.yaml", "{a: one, b: one, c: one}")
            .file("overlays/two.yaml", "{a: two, b: two}")
            .file(
                "overlays/site.yaml",
                "kind: Overlay\ncomponents: {w: {valuesFiles: [one.yaml, two.yaml], values: {b: low, c: low}}}",
            )
            .set("w", "values: {d: high}");
        assert_eq!(values(&project), json!({"a": "two", "b": "low", "c": "high file", "d": "high", "e": "c"}));
        let removed = project.set("w", "valuesFiles: {remove: [../overlays/two.yaml]}");
        assert_eq!(values(&removed)["a"], "one");
    }

    #[test]
    fn a_file_is_read_as_helm_reads_it_wherever_it_is() {
        for (file, expected) in [
            ("", json!({})),
            ("# nothing\n", json!({})),
            ("\u{feff}a: 1\r\n---\r\nb: on\r\n", json!({"a": 1, "b": true})),
            ("a: &x {k: 1}\nb: {<<: *x}\nb: {<<: *x}\n", json!({"a": {"k": 1}, "b": {"k": 1}})),
            (
                "a: &x {k: 1}\nb: {k: 2, <<: *x}\nc: {<<: *x, k: 3}",
                json!({"a": {"k": 1}, "b": {"k": 1}, "c": {"k": 3}}),
            ),
            ("a: !!binary aGk=\nconversion: 0.50", json!({"a": "hi", "conversion": 0.5})),
            ("cpu: 1.0\ntag: 1.10\ngone: null\n", json!({"cpu": 1, "tag": "1.10", "gone": null})),
            ("components: {a: 1}\nchart: x\n", json!({"components": {"a": 1}, "chart": "x"})),
            ("kind: DaemonSet\nname: x\n", json!({"kind": "DaemonSet", "name": "x"})),
        ] {
            let plan = with(file).plan();
            assert_eq!((plan.values_of("w"), plan.warnings.as_str()), (expected, ""), "{file}");
        }
    }

    #[test]
    fn an_empty_key_deletes_nothing_and_is_reported_where_helm_would_have() {
        let project = with("probe:\n  # path: /\nlabels:\n").file("recipes/w/values.yaml", "# probe");
        assert_eq!((values(&project), project.plan().warnings), (json!({}), String::new()));
        let warnings = project.file("recipes/w/values.yaml", "probe: {path: /}\nlabels: {}").plan().warnings;
        assert!(warnings.contains("`probe` is left empty") && !warnings.contains("`labels`"), "{warnings}");
    }

    #[test]
    fn a_mapping_of_empty_keys_leaves_what_is_below_it() {
        const LOWER: &str = "probe: null\nnode: {mode: 'off', limits: null}";
        let upper = "{probe: {get: {path: }}, node: {mode: {name: }, limits: {cpu: }, name: a}, selector: {labels: }}";
        let expected = json!({"probe": null, "node": {"mode": "off", "limits": null, "name": "a"}, "selector": {}});
        let overlay = format!("kind: Overlay\ncomponents: {{w: {{valuesFiles: [low.yaml], values: {upper}}}}}");
        let in_one_layer = with("").file("overlays/low.yaml", LOWER).file("overlays/site.yaml", &overlay);
        assert_eq!(values(&in_one_layer), expected);
        let over_a_layer = |upper: &str| {
            let overlay = "kind: Overlay\ncomponents: {w: {valuesFiles: [low.yaml]}}";
            with(upper).file("overlays/low.yaml", LOWER).file("overlays/site.yaml", overlay)
        };
        assert_eq!(values(&over_a_layer(upper)), expected);
        assert_eq!(values(&over_a_layer("probe: {}"))["probe"], json!({}));
    }

    #[test]
    fn mistakes_point_into_the_file() {
        with("a: 1\nb: '{{vars.c}}'").assert_refused(&["recipes/values.yaml:2"]);
        with("a: 1\n b: 2").assert_refused(&["recipes/values.yaml:2"]);
        with("a=1").assert_refused(&["holds no mapping"]);
        with("a: ENC[x]\nsops: {mac: x}").assert_refused(&["is encrypted"]);
        with("{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}").assert_refused(&["under `files`"]);
        with("").set("w", "valuesFiles: [/etc/values.yaml]").assert_refused(&["is an absolute path"]);
        with("").set("w", "valuesFiles: [missing.yaml]").assert_refused(&["cannot read recipes/missing.yaml"]);
    }

    #[test]
    fn equally_specific_overlays_must_agree_through_their_files_too() {
        let project = with("").file("recipes/one.yaml", "a: 1");
        let project = project.document("kind: Overlay, components: {w: {valuesFiles: [one.yaml]}}");
        project.document("kind: Overlay, components: {w: {values: {a: 2}}}").assert_refused(&["recipes/one.yaml:1"]);
    }
}

//! Detects pure charts, which call no function that could give a random result. One render of such a chart is enough.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::chart::ChartFiles;
use super::template_text::{EXACT_ACTION, TOKEN, is_template};
use crate::base::yaml;

/// The keywords, and the functions whose result depends on their arguments alone once [`super::rewrite`] has
/// fixed the order of keys. Any other function may be random.
static PURE: LazyLock<BTreeSet<&str>> =
    LazyLock::new(|| include_str!("pure-functions.txt").split_whitespace().collect());

/// What a pure chart's output depends on.
#[derive(Default, Serialize, Deserialize)]
pub struct Purity {
    calls_tpl: bool,
    reads_files: bool,
    /// The APIs that the chart checks for by name.
    apis: BTreeSet<String>,
    /// Whether the chart reads `.Capabilities.APIVersions` in any other way.
    may_read_any_api: bool,
    /// Whether a string literal contains `{{`, from which `tpl` could build any call.
    writes_actions: bool,
}

impl Purity {
    /// Returns `None` unless the chart is certainly pure.
    pub fn of(files: &ChartFiles) -> Option<Self> {
        let mut purity = Self::default();
        for (_, bytes) in files.iter().filter(|(name, _)| is_template(name) && !name.ends_with("NOTES.txt")) {
            purity.read_template(str::from_utf8(bytes).ok()?)?;
        }
        if purity.calls_tpl {
            // `tpl` may be given part of a file, so any `{{` in a file that it can read could be any call.
            let may_be_given = |name: &str| !is_template(name) && (purity.reads_files || name.ends_with("values.yaml"));
            let mut others = files.iter().filter(|(name, _)| may_be_given(name));
            if purity.writes_actions || others.any(|(name, bytes)| has_an_action(name, &String::from_utf8_lossy(bytes)))
            {
                return None;
            }
        }
        Some(purity)
    }

    fn read_template(&mut self, template: &str) -> Option<()> {
        for action in EXACT_ACTION.find_iter(template) {
            let tokens: Vec<_> = TOKEN.find_iter(action.as_str()).map(|token| token.as_str()).collect();
            // A hash of the whole context is impure: the context holds every API, and prints with memory addresses.
            let is_hashing = tokens.iter().any(|token| token.ends_with("sum"));
            if is_hashing && !tokens.iter().any(|token| *token == "include" || token.contains(".Values")) {
                return None;
            }
            for (index, token) in tokens.iter().enumerate() {
                self.read_token(token, tokens.get(index + 1).copied().unwrap_or_default())?;
            }
        }
        Some(())
    }

    fn read_token(&mut self, token: &str, next: &str) -> Option<()> {
        if token.starts_with("/*") {
            return Some(());
        }
        let is_function = token.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_');
        // If two files have the same base name, `AsConfig` and `AsSecrets` pick one at random.
        if (is_function && !PURE.contains(token)) || token.ends_with(".AsConfig") || token.ends_with(".AsSecrets") {
            return None;
        }
        self.calls_tpl |= token == "tpl";
        self.reads_files |= token.contains("Files");
        self.writes_actions |= token.contains("{{");
        let is_one_name = next.starts_with('"') && !next.contains('\\');
        if token.ends_with(".APIVersions.Has") && is_one_name {
            self.apis.insert(next.trim_matches('"').to_owned());
        } else if token.contains("APIVersions") || token.trim_end_matches('"').ends_with("Capabilities") {
            self.may_read_any_api = true;
        }
        Some(())
    }

    /// Returns whether the chart is still pure with these values, which `tpl` may run.
    pub fn holds_with(&self, values: &Value) -> bool {
        !self.calls_tpl || !values.to_string().contains("{{")
    }

    /// Returns whether the chart can detect that a cluster has this API.
    pub fn reads(&self, api: &str) -> bool {
        self.may_read_any_api || self.apis.contains(api)
    }
}

/// Returns whether a file contains `{{`. Ignores the comments of a values file, which often show examples.
fn has_an_action(name: &str, text: &str) -> bool {
    if !text.contains("{{") {
        return false;
    }
    if !name.ends_with("values.yaml") {
        return true;
    }
    yaml::read_value(name, text).map_or(true, |values| values.to_string().contains("{{"))
}

#[cfg(test)]
mod tests {

    use serde_json::json;

    use super::*;

    fn purity(template: &str, other_files: &[(&str, &str)]) -> Option<Purity> {
        let files = other_files.iter().copied().chain([("charts/inner/templates/_a.tpl", template)]);
        Purity::of(&files.map(|(name, text)| (name.to_owned(), text.as_bytes().to_vec())).collect())
    }

    #[test]
    fn any_way_to_a_random_function_is_found() {
        for template in [
            "{{ randAlphaNum 5 }}",
            "{{- .Values.a | default (uuidv4) -}}",
            "{{ aFunctionOfALaterHelm }}",
            r#"{{ printf "}}%s\"" (genCA "a" 1).Cert }}"#,
            r#"{{/* it's "odd */}}{{ print '"' now }}"#,
            r#"{{ tpl (printf "{{ %s 5 }}" .Values.function) . }}"#,
            "{{ toString . | sha256sum }}",
            r#"{{ (.Files.Glob "**").AsConfig }}"#,
        ] {
            assert!(purity(template, &[]).is_none(), "{template}");
        }
        assert!(purity("{{ tpl .Values.a . }}", &[("values.yaml", "a: '{{ now }}'")]).is_none());
        assert!(purity(r#"{{ tpl (.Files.Get "a.md") . }}"#, &[("a.md", "{{ now }}")]).is_none());
        assert!(!purity("{{ tpl .Values.a . }}", &[]).unwrap().holds_with(&json!({"a": ["{{ now }}"]})));
    }

    #[test]
    fn a_word_that_is_no_call_is_harmless() {
        let template = r#"now {{/* randAlpha }} */}}{{ tpl .Values.now $ | default "uuidv4" }}{{ $keys := 1.5 }}"#;
        let found = purity(template, &[("values.yaml", "a: b # or {{ now }}"), ("README.md", "{{ now }}")]);
        assert!(found.unwrap().holds_with(&json!({"a": "b"})));
    }

    #[test]
    fn only_an_api_that_is_asked_for_by_name_is_known_to_be_the_only_one() {
        for (template, reads) in [
            ("{{ .Capabilities.KubeVersion.Minor }}", [false, false]),
            (r#"{{ $.Capabilities.APIVersions.Has "a.io/v1" }}"#, [true, false]),
            (r#"{{ .Capabilities.APIVersions.Has (print "a.io/" "v1") }}"#, [true, true]),
            (r#"{{ .Values.api | .Capabilities.APIVersions.Has }}"#, [true, true]),
            ("{{ toJson .Capabilities }}", [true, true]),
        ] {
            assert_eq!(
                ["a.io/v1", "b.io/v1"].map(|api| purity(template, &[]).unwrap().reads(api)),
                reads,
                "{template}"
            );
        }
    }
}

//! Rewrites template actions in the copy of a chart that Helm renders. All other bytes stay as they are.
//!
//! A render for output differs from Helm's own only where Helm's result is random or ignores the cluster's APIs.
//! A test render also shows what the chart would do at another time, or on a live cluster.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde::Serialize;
use serde_json::json;

use super::capabilities::narrow_api_list;
use super::chart::ChartFiles;
use super::lookups::{stub_definition, stub_lookups};
use super::render::RenderMode;
use super::template_text::{EXACT_ACTION, TOKEN, is_template};
use crate::base::words::pattern;

const HELPERS_FILE: &str = "templates/_aicr.tpl";
const HELPERS: &str = include_str!("helpers.tpl");

/// A function, the text that replaces its name, and the pipeline stages that follow its arguments.
/// This form works both for `f x` and for `x | f`. `$box` stands for a variable that no other call uses.
type Substitution = (&'static str, &'static str, &'static str);

/// These functions walk a Go map in random order. Each substitute picks one of the possible orders.
const ALWAYS: &[Substitution] = &[
    ("keys", "list", r#" | set ($box := dict) "maps" | include "aicr.keys" | get $box"#),
    ("values", r#"set ($box := dict) "map""#, r#" | include "aicr.values" | get $box"#),
    ("toYaml", r#"include "aicr.toYaml""#, ""),
    ("mustToYaml", r#"include "aicr.toYaml""#, ""),
];
/// The literal that stands for a UUID. `uuidv4` takes no arguments.
pub const SAMPLE_UUID: &str = r#""00000000-0000-4000-8000-000000000000""#;

const SAMPLES: &[Substitution] = &[
    ("randAlpha", r#"list "randAlpha""#, r#" | include "aicr.sample""#),
    ("randAlphaNum", r#"list "randAlphaNum""#, r#" | include "aicr.sample""#),
    ("randAscii", r#"list "randAscii""#, r#" | include "aicr.sample""#),
    ("randBytes", r#"list "randBytes""#, r#" | include "aicr.sample""#),
    ("randNumeric", r#"list "randNumeric""#, r#" | include "aicr.sample""#),
    ("uuidv4", SAMPLE_UUID, ""),
    ("randInt", "min", " | int"),
    ("shuffle", "toString", ""),
];

/// The random functions return tokens, and the functions that charts apply to a password record themselves in those.
const TOKENS: &[Substitution] = &[
    ("randAlpha", r#"list "randAlpha""#, r#" | include "aicr.draw""#),
    ("randAlphaNum", r#"list "randAlphaNum""#, r#" | include "aicr.draw""#),
    ("randAscii", r#"list "randAscii""#, r#" | include "aicr.draw""#),
    ("randBytes", r#"list "randBytes""#, r#" | include "aicr.draw""#),
    ("randNumeric", r#"list "randNumeric""#, r#" | include "aicr.draw""#),
    ("uuidv4", r#"(include "aicr.draw" (list "uuidv4" 0))"#, ""),
    ("b64dec", r#"list "b64dec""#, r#" | include "aicr.trace""#),
    ("b64enc", r#"list "b64enc""#, r#" | include "aicr.trace""#),
    ("lower", r#"list "lower""#, r#" | include "aicr.trace""#),
    ("replace", r#"list "replace""#, r#" | include "aicr.trace""#),
    ("substr", r#"list "substr""#, r#" | include "aicr.trace""#),
    ("sha256sum", r#"list "sha256sum""#, r#" | include "aicr.trace""#),
    ("trunc", r#"list "trunc""#, r#" | include "aicr.trace""#),
    ("upper", r#"list "upper""#, r#" | include "aicr.trace""#),
    // These must not agree with their samples, or a value that no token explains would pass for a constant.
    ("randInt", "max", " | add -1 | int"),
    ("shuffle", "toString", r#" | include "aicr.longer""#),
];

/// In a repeat, these functions certainly give another result. Two random results could be equal by chance.
const OTHER_RANDOM_VALUES: &[Substitution] = &[
    ("randInt", "max", " | add -1 | int"),
    ("randAlpha", "randAlpha", r#" | include "aicr.longer""#),
    ("randAlphaNum", "randAlphaNum", r#" | include "aicr.longer""#),
    ("randAscii", "randAscii", r#" | include "aicr.longer""#),
    ("randNumeric", "randNumeric", r#" | include "aicr.longer""#),
    ("shuffle", "shuffle", r#" | include "aicr.longer""#),
];

const LATER_CLOCK: &[Substitution] = &[
    ("ago", "ago", r#" | include "aicr.longer""#),
    ("durationRound", r#"include "aicr.durationRound""#, ""),
    ("now", r#"(dateModify (include "aicr.clockShift" 0) now)"#, ""),
    ("date", "list", r#" | include "aicr.date""#),
    ("dateInZone", "list", r#" | include "aicr.date""#),
    ("date_in_zone", "list", r#" | include "aicr.date""#),
    ("htmlDate", r#"list "2006-01-02""#, r#" | include "aicr.date""#),
    ("htmlDateInZone", r#"list "2006-01-02""#, r#" | include "aicr.date""#),
];
const THROUGH_HELPER: &[Substitution] = &[("tpl", "list", r#" | include "aicr.tpl""#)];

/// The edits for one render.
#[derive(PartialEq, Serialize)]
pub struct Rewrite<'a> {
    /// The substitutions for the random functions and for the clock.
    by_chance: [&'static [Substitution]; 2],
    /// If this is set, each `lookup` of one of these APIs finds an object.
    apis_to_find: Option<&'a BTreeSet<String>>,
    /// The number of APIs in `--api-versions`. The chart sees only those.
    visible_apis: usize,
    /// The actions in values and plain files that need an edit. Such a string may be a template for another tool, so
    /// it is edited only at the moment when `tpl` runs it.
    actions_in_strings: BTreeSet<&'a str>,
}

impl<'a> Rewrite<'a> {
    pub fn new(
        (is_repeat, mode): (bool, RenderMode),
        apis_to_find: Option<&'a BTreeSet<String>>,
        visible_apis: usize,
        actions_in_strings: &[&'a str],
    ) -> Self {
        let by_chance = match mode {
            RenderMode::Trace => [TOKENS, &[]],
            RenderMode::Samples => [SAMPLES, LATER_CLOCK],
            _ if is_repeat => [OTHER_RANDOM_VALUES, LATER_CLOCK],
            _ => [SAMPLES, &[]],
        };
        let mut rewrite = Self { by_chance, apis_to_find, visible_apis, actions_in_strings: BTreeSet::new() };
        // An action that another action quotes is text there, and must not be replaced.
        let is_quoted = |action: &str| actions_in_strings.iter().any(|other| other[1..].contains(action));
        let edited = actions_in_strings.iter().filter(|action| rewrite.action(action) != **action);
        rewrite.actions_in_strings = edited.filter(|action| !is_quoted(action)).copied().collect();
        rewrite
    }

    /// Returns the files to replace or add, which are none if the chart needs no edit.
    pub fn changed_files(&self, files: &ChartFiles) -> ChartFiles {
        let mut changed = ChartFiles::new();
        for (name, bytes) in files.iter().filter(|(name, _)| is_template(name)) {
            let mut edited = Vec::new();
            for chunk in bytes.utf8_chunks() {
                edited.extend(
                    EXACT_ACTION.replace_all(chunk.valid(), |action: &Captures| self.action(&action[0])).bytes(),
                );
                edited.extend(chunk.invalid());
            }
            if edited != *bytes {
                changed.insert(name.clone(), edited);
            }
        }
        if changed.is_empty() {
            return changed;
        }
        let mut helpers = HELPERS.to_owned() + &self.tpl_definition();
        if self.apis_to_find.is_some() {
            helpers += &stub_definition(files, &self.actions_in_strings);
        }
        changed.insert(HELPERS_FILE.into(), helpers.into_bytes());
        changed
    }

    /// Returns the helper that edits a string and then passes it to `tpl`.
    fn tpl_definition(&self) -> String {
        let mut edits = String::new();
        for action in &self.actions_in_strings {
            // `toYaml` may have wrapped the line at any space.
            let words: Vec<_> = action.split_whitespace().map(regex::escape).collect();
            let (old, new) = (json!(words.join(r"\s+")), json!(self.action(action)));
            edits += &format!("{{{{ $string = regexReplaceAllLiteral {old} $string {new} }}}}");
        }
        let start = r#"{{ define "aicr.tpl" }}{{ $string := first . }}{{ if contains "{{" $string }}"#;
        format!("{start}{edits}{}", "{{ end }}{{ tpl $string (last .) }}{{ end }}")
    }

    fn action(&self, action: &str) -> String {
        let mut edited = self.substitute_functions(action);
        if let Some(apis) = self.apis_to_find {
            edited = stub_lookups(&edited, apis);
        }
        narrow_api_list(&edited, self.visible_apis)
    }

    fn substitution_for(&self, function: &str) -> Option<&'static Substitution> {
        let of_render = self.by_chance.into_iter().flatten();
        let for_strings = if self.actions_in_strings.is_empty() { &[] } else { THROUGH_HELPER };
        ALWAYS.iter().chain(of_render).chain(for_strings).find(|(name, ..)| *name == function)
    }

    fn substitute_functions(&self, action: &str) -> String {
        static PART: LazyLock<Regex> = LazyLock::new(|| pattern(&format!(r"{}|[()|]|(?:\s-)?\}}\}}$", TOKEN.as_str())));
        // For each open bracket: its offset in `edited`, and the text to insert where the current command ends.
        let mut open = vec![(0, String::new())];
        let (mut edited, mut done, mut last_bracket) = (String::new(), 0, 0);
        for found in PART.find_iter(action) {
            edited += &action[done..found.start()];
            done = found.end();
            let part = found.as_str();
            // A method may follow a function's name, as in `now.Year`.
            let (function, method) = part.split_at(part.find('.').unwrap_or(part.len()));
            let Some((start, stages)) = open.last_mut() else { return action.to_owned() };
            if part == "(" {
                open.push((edited.len(), String::new()));
                edited += part;
            } else if part == ")" || part == "|" || part.ends_with("}}") {
                edited += &(std::mem::take(stages) + part);
                if part == ")" {
                    last_bracket = *start;
                    open.pop();
                }
            } else if part.ends_with(".AsConfig") || part.ends_with(".AsSecrets") {
                let start = if edited.ends_with(')') { last_bracket } else { edited.len() };
                edited.insert_str(start, r#"(include "aicr.fileMap" "#);
                edited += &format!("{part})");
            } else if let Some((_, name, later_stages)) = self.substitution_for(function) {
                let variable = format!("$aicr{}", found.start());
                *stages += &later_stages.replace("$box", &variable);
                edited += &(name.replace("$box", &variable) + method);
            } else {
                edited += part;
            }
        }
        edited + &action[done..]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rewritten(is_repeat: bool, action: &str) -> String {
        Rewrite::new((is_repeat, RenderMode::Install), None, 0, &[]).action(action)
    }

    #[test]
    fn a_stage_is_added_where_the_command_ends() {
        for (action, wanted) in [
            ("{{ randInt 1 2 -}}", "{{ min 1 2 | int -}}"),
            ("{{ 2 | randInt 1| quote }}", "{{ 2 | min 1 | int| quote }}"),
            (r#"{{ until (randInt 1 (len ")|")) }}"#, r#"{{ until (min 1 (len ")|") | int) }}"#),
            (
                "{{ tpl ($.Files.Glob (print 1)).AsConfig . }}",
                r#"{{ tpl (include "aicr.fileMap" ($.Files.Glob (print 1)).AsConfig) . }}"#,
            ),
        ] {
            assert_eq!(rewritten(false, action), wanted);
        }
    }

    #[test]
    fn only_a_function_is_replaced() {
        for action in [
            r#"{{ print .Values.now $keys "right now " (first .a).values }}"#,
            "{{` {{ toYaml now }} `}}",
            "{{/* keys, now */",
        ] {
            assert_eq!(rewritten(true, action), action);
        }
        assert!(rewritten(true, "{{ now.Year }}").ends_with(" now).Year }}"));
    }

    #[test]
    fn only_templates_change() {
        let names = ["templates/a.yaml", "charts/b/templates/a.yaml", "files/templates/a.yaml", "values.yaml"];
        let files = names.map(|name| (name.to_owned(), b"{{ keys . }}".to_vec())).into();
        let changed = Rewrite::new((false, RenderMode::Install), None, 0, &[]).changed_files(&files);
        assert!(changed.keys().eq([names[1], HELPERS_FILE, names[0]]));
    }
}

//! Finds the render modes in which a chart needs a test render, and the APIs that may affect the result.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

use super::chart::ChartFiles;
use super::render::RenderMode;
use super::template_text::{actions, lookups, quoted_in, templates};
use crate::base::words::pattern;

#[derive(Default, Serialize, Deserialize)]
pub struct RenderModeAnalysis {
    /// The render modes in which the output may differ from that of an install.
    pub test_modes: Vec<RenderMode>,
    /// The quoted strings in the templates that depend on the render mode, and in the helpers that they use.
    quoted: BTreeSet<String>,
}

/// A template file, or one `define` in a helpers file.
#[derive(Default)]
struct Unit<'a> {
    defines: Vec<&'a str>,
    quoted: BTreeSet<&'a str>,
    actions: Vec<&'a str>,
}

impl Unit<'_> {
    fn uses(&self, other: &Self) -> bool {
        other.defines.iter().any(|name| self.quoted.contains(name))
    }
}

impl RenderModeAnalysis {
    pub fn of(files: &ChartFiles) -> Self {
        let mut modes = Self::default();
        let texts: Vec<_> = templates(files).collect();
        let units: Vec<_> = texts.iter().flat_map(|(name, text)| units_in(name, text)).collect();
        let depending_on = |is_match: &dyn Fn(&str) -> bool| {
            let direct = (0..units.len()).filter(|unit| units[*unit].actions.iter().any(|action| is_match(action)));
            reachable(&units, direct.collect(), |known, other| other.uses(known))
        };
        let on_upgrade = depending_on(&depends_on_upgrade);
        let on_lookups = depending_on(&calls_lookup);
        modes.test_modes = match (on_upgrade.is_empty(), on_lookups.is_empty()) {
            (true, true) => Vec::new(),
            (false, true) => vec![RenderMode::Upgrade],
            (true, false) => vec![RenderMode::Lookups],
            // No template depends on both, so one effect cannot hide the other in a combined render.
            (false, false) if on_upgrade.is_disjoint(&on_lookups) => vec![RenderMode::UpgradeWithLookups],
            (false, false) => vec![RenderMode::Upgrade, RenderMode::Lookups],
        };
        for unit in reachable(&units, &on_upgrade | &on_lookups, Unit::uses) {
            modes.quoted.extend(units[unit].quoted.iter().map(|text| (*text).to_owned()));
        }
        modes
    }

    /// Returns whether a test render may differ on a cluster that has this API.
    pub fn need(&self, api: &str) -> bool {
        let group = api.split('/').next().unwrap_or_default();
        self.quoted.iter().any(|quoted| quoted.contains(group))
    }

    /// Returns whether a template that depends on the render mode names this kind, as a `lookup` of the kind does.
    pub fn mention(&self, kind: &str) -> bool {
        self.quoted.contains(kind)
    }
}

/// Returns the render modes that these actions can tell from an install.
pub fn modes_of_actions(actions: &[&str]) -> Vec<RenderMode> {
    let mut modes = Vec::new();
    if actions.iter().any(|action| depends_on_upgrade(action)) {
        modes.push(RenderMode::Upgrade);
    }
    if actions.iter().any(|action| calls_lookup(action)) {
        modes.push(RenderMode::Lookups);
    }
    modes
}

fn depends_on_upgrade(action: &str) -> bool {
    action.contains(".IsInstall") || action.contains(".IsUpgrade")
}

fn calls_lookup(action: &str) -> bool {
    action.contains("lookup") && lookups(action).next().is_some()
}

fn units_in<'a>(name: &str, template: &'a str) -> Vec<Unit<'a>> {
    static DEFINE: LazyLock<Regex> = LazyLock::new(|| pattern(r#"^\{\{-?\s*(?:define|block)\s+""#));
    let has_only_helpers = name.rsplit('/').next().is_some_and(|file| file.starts_with('_'));
    let (mut units, mut unit) = (Vec::new(), Unit::default());
    for action in actions(template) {
        if DEFINE.is_match(action)
            && let Some(defined) = action.split('"').nth(1)
        {
            if has_only_helpers {
                units.push(std::mem::take(&mut unit));
            }
            unit.defines.push(defined);
        }
        unit.quoted.extend(quoted_in(action));
        unit.actions.push(action);
    }
    units.push(unit);
    units
}

/// Returns the units in `found`, and all the units that are transitively reachable through `leads_to`.
fn reachable<'a>(
    units: &[Unit<'a>],
    mut found: BTreeSet<usize>,
    leads_to: impl Fn(&Unit<'a>, &Unit<'a>) -> bool,
) -> BTreeSet<usize> {
    let mut pending = Vec::from_iter(found.iter().copied());
    while let Some(known) = pending.pop() {
        for (index, other) in units.iter().enumerate() {
            if leads_to(&units[known], other) && found.insert(index) {
                pending.push(index);
            }
        }
    }
    found
}

#[cfg(test)]
mod tests {

    use super::*;

    fn modes(files: &[(&str, &str)]) -> RenderModeAnalysis {
        RenderModeAnalysis::of(
            &files.iter().map(|(name, text)| (format!("templates/{name}"), text.as_bytes().to_vec())).collect(),
        )
    }

    #[test]
    fn helpers_count_where_they_are_used() {
        let helpers = r#"{{ define "found" }}{{ lookup "v1" "Secret" "a" "b" }}{{ end }}
            {{ define "mode" }}{{ .Capabilities.APIVersions.Has "example.com/v1" }}{{ end }}
            {{ define "name" }}{{ .Values.name }}{{ end }}"#;
        let mut files = vec![
            ("_helpers.tpl", helpers),
            ("a.yaml", r#"{{ if and (include "mode" .) (include "found" .) }}{{ end }}"#),
            ("b.yaml", r#"{{ include "name" . }}"#),
            ("c.yaml", "{{ .Release.IsUpgrade }}"),
        ];
        let found = modes(&files);
        assert_eq!([found.need("example.com/v1/Widget"), found.need("other.io/v1")], [true, false]);
        assert_eq!(found.test_modes, [RenderMode::UpgradeWithLookups]);

        files.push(("d.yaml", r#"{{ and .Release.IsInstall (include "found" .) }}"#));
        assert_eq!(modes(&files).test_modes, [RenderMode::Upgrade, RenderMode::Lookups]);
    }
}

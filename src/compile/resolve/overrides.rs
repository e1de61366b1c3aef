//! The `--set` and `--charts` flags, which override every layer.

use std::collections::BTreeSet;
use std::str::FromStr;

use serde_json::{Map, Value};

use super::variables::Variables;
use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::digest::Digest;
use crate::base::source::SourceFile;
use crate::base::yaml::{self, Node};
use crate::language::{ComponentName, Delivery, ValuePath};

#[derive(Clone, Debug, Default)]
pub struct Overrides {
    pub charts: Option<Delivery>,
    pub set: Vec<Override>,
    /// Variables that are in no file.
    pub vars: Map<String, Value>,
    /// Whether to go on without a component that cannot be resolved. Its errors become warnings.
    pub skips_broken: bool,
    /// Whether to leave the `images` setting unapplied.
    pub keeps_image_names: bool,
}

impl Overrides {
    pub(crate) fn is_empty(&self) -> bool {
        self.charts.is_none() && self.set.is_empty() && self.vars.is_empty()
    }

    pub(crate) fn digest(&self) -> Digest {
        let set = self.set.iter().map(|each| (&each.component, each.name(), each.values.to_value()));
        Digest::of_unsorted(&(self.charts, Vec::from_iter(set), &self.vars, self.keeps_image_names))
    }

    pub(crate) fn apply(&self, component: &ComponentName, variables: &Variables, values: &mut Node) -> Result<()> {
        for each in self.set.iter().filter(|each| each.component == *component) {
            values.merge(&variables.fill(&each.values)?);
        }
        Ok(())
    }

    /// Fails if `--set` names a component that is not among the `known` ones.
    pub(crate) fn require_components(&self, known: &BTreeSet<&ComponentName>, report: &mut Report) -> Result<()> {
        for each in self.set.iter().filter(|each| !known.contains(&each.component)) {
            report.push(Diagnostic::unknown("component", each.component.as_str(), known).at(&each.values.span));
        }
        report.checkpoint()
    }
}

/// One value, parsed from `COMPONENT:KEY.KEY=VALUE`.
#[derive(Clone, Debug)]
pub struct Override {
    component: ComponentName,
    values: Node,
}

impl Override {
    /// Returns `COMPONENT:KEY.KEY`, without the value.
    pub(crate) fn name(&self) -> &str {
        self.values.span.text()
    }
}

impl FromStr for Override {
    type Err = &'static str;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        let parts = text.split_once('=').and_then(|(target, value)| Some((target.split_once(':')?, value)));
        let ((component, path), value) = parts.ok_or("write it as COMPONENT:KEY.KEY=VALUE")?;
        let keys = ValuePath::new(path).keys();
        if keys.iter().any(String::is_empty) {
            return Err("a key is empty; write a dot inside a key as \\.");
        }
        if keys.len() > yaml::MAX_DEPTH {
            return Err("the keys nest deeper than the limit");
        }
        if keys.iter().any(|key| key.ends_with(']')) {
            return Err("a list index is not supported; set the whole list as KEY={a,b}");
        }
        let value = match value.strip_prefix('{').and_then(|inner| inner.strip_suffix('}')) {
            Some(inner) if !inner.contains([':', '{']) => {
                inner.split(',').filter(|item| !item.is_empty()).map(scalar).collect()
            }
            _ if sets_another_key(value) => {
                return Err("give each value a `--set` of its own, or write a comma as \\,");
            }
            _ => scalar(&value.replace("\\,", ",")),
        };
        let place = SourceFile::detached("--set", &format!("{component}:{path}")).line_span(1);
        Ok(Self { component: ComponentName::new(component), values: Node::new(value, &place).nested(&keys) })
    }
}

/// Whether `value` sets a second key, as in Helm's `a=1,b=2`. A value such as `A=true,B=false` is one string.
fn sets_another_key(value: &str) -> bool {
    let unescaped = value.replace("\\,", "");
    unescaped.split_once(',').is_some_and(|(first, rest)| !first.contains('=') && rest.contains('='))
}

/// Parses a value as Helm does. Everything but booleans, null and plain integers is a string, including `580.10`.
fn scalar(text: &str) -> Value {
    match text.to_lowercase().as_str() {
        "true" => true.into(),
        "false" => false.into(),
        "null" => Value::Null,
        _ => match text.parse::<i64>() {
            Ok(number) if number.to_string() == text => number.into(),
            _ => text.into(),
        },
    }
}

//! Analyzes a chart's files to find which values it reads and what else its output depends on.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::chart::{ChartFiles, read_yaml, subcharts};
use super::purity::Purity;
use super::render::RenderRequest;
use super::render_modes::RenderModeAnalysis;
use super::rewrite::Rewrite;
use super::template_text::{CHAIN, WORD, actions, exact_actions, is_template, quoted_in, string_literals, templates};
use crate::base::json::{entries, items, text};

/// The name of `.Values` in a key chain such as `.Values.image.tag`.
pub const ROOT: &str = "Values";

/// The analysis of one chart. In doubt it assumes that a value is read, since it only selects values for a test render.
#[derive(Default, Serialize, Deserialize)]
pub struct ChartAnalysis {
    /// The default values as JSON, with each subchart's defaults under the subchart's name.
    defaults: String,
    /// The keys that hold the values of subcharts.
    pub subcharts: BTreeSet<String>,
    /// Every word in a template's actions, in the schema and in `Chart.yaml`.
    pub words: BTreeSet<String>,
    /// Each `parent.key` in a chain such as `.Values.image.tag`. A first or quoted key is stored as `.key`.
    pub steps: BTreeSet<String>,
    /// The keys that end a chain. A template may copy or search everything under such a key.
    pub ends: BTreeSet<String>,
    /// The total size of the chart's files.
    pub bytes: usize,
    /// The actions in the default values, plain files and string literals, if the chart could pass them to `tpl`.
    actions_in_files: BTreeSet<String>,
    pub modes: RenderModeAnalysis,
    pub purity: Option<Purity>,
    #[serde(skip)]
    parsed_defaults: OnceLock<Value>,
}

impl ChartAnalysis {
    pub fn of(files: &ChartFiles) -> Self {
        let mut analysis = Self { modes: RenderModeAnalysis::of(files), purity: Purity::of(files), ..Self::default() };
        analysis.bytes = files.values().map(Vec::len).sum();
        let texts: Vec<_> = templates(files).collect();
        for action in BTreeSet::from_iter(texts.iter().flat_map(|(_, text)| actions(text))) {
            analysis.read_action(action);
        }
        for (name, bytes) in files {
            if ["Chart.yaml", "requirements.yaml", "values.schema.json"].iter().any(|file| name.ends_with(file)) {
                analysis.words.extend(WORD.find_iter(&String::from_utf8_lossy(bytes)).map(|word| word.as_str().into()));
            }
        }
        let defaults = analysis.defaults_in(files, "");
        let mut found = analysis.actions_in_values(&defaults);
        if analysis.words.contains("tpl") && analysis.words.contains("Files") {
            let plain_files = files.iter().filter(|(name, _)| !is_template(name) && !name.ends_with("values.yaml"));
            found.extend(plain_files.flat_map(|(_, bytes)| str::from_utf8(bytes)).flat_map(exact_actions));
        }
        analysis.actions_in_files = found.into_iter().map(str::to_owned).collect();
        for (_, template) in texts.iter().filter(|(name, _)| is_template(name) && analysis.words.contains("tpl")) {
            for literal in exact_actions(template).filter(|action| action[2..].contains("{{")).flat_map(string_literals)
            {
                analysis.actions_in_files.extend(exact_actions(&literal).map(str::to_owned));
            }
        }
        analysis.defaults = defaults.to_string();
        analysis
    }

    /// Returns the actions in keys and strings of `values`, if the chart calls `tpl`.
    pub fn actions_in_values<'v>(&self, values: &'v Value) -> Vec<&'v str> {
        let mut found = Vec::new();
        let mut pending = if self.words.contains("tpl") { vec![values] } else { Vec::new() };
        while let Some(value) = pending.pop() {
            found.extend(exact_actions(text(value)));
            pending.extend(items(value));
            for (key, field) in entries(value) {
                found.extend(exact_actions(key));
                pending.push(field);
            }
        }
        found
    }

    /// Returns the edits that the chart needs for a render.
    pub fn rewrite_for<'a>(&'a self, request: &'a RenderRequest) -> Rewrite<'a> {
        let mut in_strings = self.actions_in_values(&request.values);
        in_strings.extend(self.actions_in_files.iter().map(String::as_str));
        let apis_to_find = request.mode.finds_lookups().then_some(&*request.apis);
        Rewrite::new((request.is_repeat, request.mode), apis_to_find, request.apis.len(), &in_strings)
    }

    fn read_action(&mut self, action: &str) {
        self.words.extend(WORD.find_iter(action).map(|word| word.as_str().to_owned()));
        self.steps.extend(quoted_in(action).map(|quoted| format!(".{quoted}")));
        for chain in CHAIN.find_iter(action) {
            let keys: Vec<_> = chain.as_str().split('.').collect();
            self.steps.extend(keys.windows(2).map(|pair| pair.join(".")));
            self.ends.extend(keys.last().map(|key| (*key).to_owned()));
        }
    }

    /// Returns the default values of the chart in `folder`, merged over those of its subcharts.
    fn defaults_in(&mut self, files: &ChartFiles, folder: &str) -> Value {
        let mut defaults = json!({});
        for (key, inner) in subcharts(files, folder) {
            defaults[&key] = self.defaults_in(files, &inner);
            self.subcharts.insert(key);
        }
        merge_over(&mut defaults, &read_yaml(files, &format!("{folder}values.yaml")).unwrap_or_default());
        defaults
    }

    /// Returns the keys that templates read directly under the mapping at `parents`.
    pub fn keys_read_under(&self, parents: &[&str]) -> impl Iterator<Item = &str> {
        let start = format!("{}.", self.own_keys(parents).last().unwrap_or(&ROOT));
        self.steps.range(start.clone()..).map_while(move |step| step.strip_prefix(&start))
    }

    /// Returns whether a template uses the mapping, or a parent of it, as a whole. Any key in it may then be valid.
    pub fn is_free_form(&self, parents: &[&str]) -> bool {
        self.own_keys(parents).iter().any(|each| self.ends.contains(*each))
    }

    /// Strips the subchart prefix from `keys`, because a subchart's templates refer to its values without it.
    pub fn own_keys<'k>(&self, keys: &'k [&'k str]) -> &'k [&'k str] {
        keys.rsplit(|key| self.subcharts.contains(*key)).next().unwrap_or_default()
    }

    /// Returns the path and the space-separated keys of each mapping in the top two levels that is not free-form.
    pub fn key_names(&self) -> BTreeMap<String, String> {
        /// A mapping with this many default keys is not free-form. Labels and the like have fewer.
        const MIN_FIXED_KEYS: usize = 4;
        let defaults = self.defaults();
        let sections = entries(defaults).filter(|(_, inner)| entries(inner).next().is_some());
        let mut names = BTreeMap::new();
        for (parents, mapping) in
            sections.map(|(key, inner)| (vec![key.as_str()], inner)).chain([(Vec::new(), defaults)])
        {
            let keys: BTreeSet<_> =
                entries(mapping).map(|(key, _)| key.as_str()).chain(self.keys_read_under(&parents)).collect();
            if !self.is_free_form(&parents) || entries(mapping).count() >= MIN_FIXED_KEYS {
                names.insert(parents.concat(), Vec::from_iter(keys).join(" "));
            }
        }
        names
    }

    pub fn defaults(&self) -> &Value {
        self.parsed_defaults.get_or_init(|| serde_json::from_str(&self.defaults).unwrap_or_default())
    }
}

/// Merges `upper` into `lower`. Unlike a JSON merge patch, this keeps a key whose value is null.
fn merge_over(lower: &mut Value, upper: &Value) {
    for (key, value) in entries(upper) {
        if lower[key].is_object() {
            merge_over(&mut lower[key], value);
        } else {
            lower[key] = value.clone();
        }
    }
}

//! What a chart's files show of the values that it reads and of what else it depends on.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::capabilities::built_in_apis_asked_for;
use super::chart::ChartFiles;
use super::occasions::Occasions;
use super::purity::Purity;
use super::template_text::{CHAIN, WORD, actions, quoted_in, templates};
use crate::base::json::{entries, items, text};
use crate::base::yaml;

/// What `.Values` is called in a chain of keys.
pub const ROOT: &str = "Values";

/// It errs on the side of a value being read: it serves to pick those that are worth a trial render.
#[derive(Default, Serialize, Deserialize)]
pub struct ChartOutline {
    /// As JSON, with each subchart's under its name.
    defaults: String,
    /// The keys under which subcharts get their values.
    pub subcharts: BTreeSet<String>,
    /// Every word in a template's actions, in the schema and in `Chart.yaml`.
    pub words: BTreeSet<String>,
    /// Each `parent.key` in a chain such as `.Values.image.tag`. A key that starts one, or is quoted, has no parent.
    pub steps: BTreeSet<String>,
    /// The keys that end a chain. What is under one may be copied or searched whole.
    pub ends: BTreeSet<String>,
    /// Of all its files.
    pub bytes: usize,
    pub built_in_apis_asked_for: BTreeSet<String>,
    pub occasions: Occasions,
    pub purity: Option<Purity>,
    #[serde(skip)]
    parsed_defaults: OnceLock<Value>,
}

impl ChartOutline {
    pub fn of(files: &ChartFiles) -> Self {
        let mut outline = Self { occasions: Occasions::of(files), purity: Purity::of(files), ..Self::default() };
        outline.built_in_apis_asked_for = built_in_apis_asked_for(files);
        outline.bytes = files.values().map(Vec::len).sum();
        let texts: Vec<_> = templates(files).collect();
        for action in BTreeSet::from_iter(texts.iter().flat_map(|(_, text)| actions(text))) {
            outline.read_action(action);
        }
        for (name, bytes) in files {
            if ["Chart.yaml", "requirements.yaml", "values.schema.json"].iter().any(|file| name.ends_with(file)) {
                outline.words.extend(WORD.find_iter(&String::from_utf8_lossy(bytes)).map(|word| word.as_str().into()));
            }
        }
        outline.defaults = outline.defaults_in(files, "").to_string();
        outline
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

    /// The defaults of the chart in a folder, over those of its subcharts.
    fn defaults_in(&mut self, files: &ChartFiles, folder: &str) -> Value {
        let read = |name: &str| {
            let bytes = files.get(&format!("{folder}{name}")).map_or(&[][..], Vec::as_slice);
            yaml::read_value(name, &String::from_utf8_lossy(bytes)).unwrap_or_default()
        };
        let dependencies = [read("Chart.yaml"), read("requirements.yaml")].map(|file| file["dependencies"].clone());
        let mut defaults = json!({});
        for (path, bytes) in files {
            let inner =
                path.strip_prefix(&format!("{folder}charts/")).and_then(|rest| rest.strip_suffix("/Chart.yaml"));
            let Some(inner) = inner.filter(|inner| !inner.contains('/')) else { continue };
            let name = yaml::read_value(path, &String::from_utf8_lossy(bytes)).unwrap_or_default()["name"].take();
            let uses = dependencies.iter().flat_map(items).filter(|each| each["name"] == name);
            let mut keys: Vec<_> = uses.map(|each| each.get("alias").unwrap_or(&name)).collect();
            if keys.is_empty() {
                keys.push(&name);
            }
            for key in keys.into_iter().map(text) {
                self.subcharts.insert(key.to_owned());
                defaults[key] = self.defaults_in(files, &format!("{folder}charts/{inner}/"));
            }
        }
        lay_over(&mut defaults, &read("values.yaml"));
        defaults
    }

    /// The keys that templates read directly under a mapping, by the keys that lead to it.
    pub fn keys_read_under(&self, parents: &[&str]) -> impl Iterator<Item = &str> {
        let start = format!("{}.", self.own_keys(parents).last().unwrap_or(&ROOT));
        self.steps.range(start.clone()..).map_while(move |step| step.strip_prefix(&start))
    }

    /// Whether a template takes a mapping, or one around it, as a whole. Any key may then be right in it.
    pub fn is_free_form(&self, parents: &[&str]) -> bool {
        self.own_keys(parents).iter().any(|each| self.ends.contains(*each))
    }

    /// A subchart's templates know its values without its name in front.
    pub fn own_keys<'k>(&self, keys: &'k [&'k str]) -> &'k [&'k str] {
        keys.rsplit(|key| self.subcharts.contains(*key)).next().unwrap_or_default()
    }

    /// Whether the value at these keys may decide what a trial gives.
    pub fn may_steer_a_trial(&self, keys: &[&str]) -> bool {
        let keys = [&[ROOT], self.own_keys(keys)].concat();
        keys.windows(2).any(|pair| self.occasions.read(pair[0], pair[1]))
    }

    /// For the top two levels of mappings that are not free-form: each one's path, and its keys with spaces between.
    pub fn key_names(&self) -> BTreeMap<String, String> {
        /// Labels and the like come with fewer, even where a template takes them whole.
        const FEWEST_FIXED_KEYS: usize = 4;
        let defaults = self.defaults();
        let sections = entries(defaults).filter(|(_, inner)| entries(inner).next().is_some());
        let mut names = BTreeMap::new();
        for (parents, mapping) in
            sections.map(|(key, inner)| (vec![key.as_str()], inner)).chain([(Vec::new(), defaults)])
        {
            let keys: BTreeSet<_> =
                entries(mapping).map(|(key, _)| key.as_str()).chain(self.keys_read_under(&parents)).collect();
            if !self.is_free_form(&parents) || entries(mapping).count() >= FEWEST_FIXED_KEYS {
                names.insert(parents.concat(), Vec::from_iter(keys).join(" "));
            }
        }
        names
    }

    pub fn defaults(&self) -> &Value {
        self.parsed_defaults.get_or_init(|| serde_json::from_str(&self.defaults).unwrap_or_default())
    }
}

/// Unlike a merge patch, this keeps a key whose value is null.
fn lay_over(lower: &mut Value, upper: &Value) {
    for (key, value) in entries(upper) {
        if lower[key].is_object() {
            lay_over(&mut lower[key], value);
        } else {
            lower[key] = value.clone();
        }
    }
}

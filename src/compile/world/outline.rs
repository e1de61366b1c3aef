//! What a chart's files show of the values that it reads and of what else it depends on.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{LazyLock, OnceLock};

use regex::{Captures, Regex};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::chart::ChartFiles;
use super::render::Occasion;
use crate::base::json::{entries, items, text};
use crate::base::words::pattern;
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
    calls_lookup: bool,
    tells_install_from_upgrade: bool,
    /// Whether one template does both, so that the one may hide the other.
    mixes_the_two: bool,
    /// What is quoted in the templates that do either, and may name an API.
    apis_beside_them: BTreeSet<String>,
    #[serde(skip)]
    parsed_defaults: OnceLock<Value>,
}

static ACTION: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?s)\{\{.*?\}\}"));
static WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r"[A-Za-z0-9_-]+"));
static CHAIN: LazyLock<Regex> = LazyLock::new(|| pattern(r"(\.[A-Za-z0-9_]+)+"));
static QUOTED: LazyLock<Regex> = LazyLock::new(|| pattern(r#""([A-Za-z0-9_./-]+)""#));
static LOOKUP: LazyLock<Regex> = LazyLock::new(|| pattern(r#"([{(|=\s-])lookup(\s+["$.(`])"#));

/// The files that Helm or `tpl` may run as templates.
fn templates(files: &ChartFiles) -> impl Iterator<Item = (&String, Cow<'_, str>)> {
    let runs = |name: &str| !name.ends_with(".md") && !name.ends_with("NOTES.txt");
    let texts =
        files.iter().filter(move |(name, _)| runs(name)).map(|(name, bytes)| (name, String::from_utf8_lossy(bytes)));
    texts.filter(|(_, text)| text.contains("{{"))
}

impl ChartOutline {
    pub fn of(files: &ChartFiles) -> Self {
        let mut outline = Self::default();
        for (_, template) in templates(files) {
            let actions: Vec<_> = ACTION.find_iter(&template).map(|action| action.as_str()).collect();
            outline.note_occasions(&actions);
            for action in actions {
                outline.read_action(action);
            }
        }
        for (name, bytes) in files {
            if name.ends_with("Chart.yaml")
                || name.ends_with("requirements.yaml")
                || name.ends_with("values.schema.json")
            {
                outline.words.extend(WORD.find_iter(&String::from_utf8_lossy(bytes)).map(|word| word.as_str().into()));
            }
        }
        outline.defaults = outline.defaults_in(files, "").to_string();
        outline
    }

    fn note_occasions(&mut self, actions: &[&str]) {
        let looks_up = actions.iter().any(|action| LOOKUP.is_match(action));
        let tells = actions.iter().any(|action| action.contains(".IsInstall") || action.contains(".IsUpgrade"));
        self.calls_lookup |= looks_up;
        self.tells_install_from_upgrade |= tells;
        self.mixes_the_two |= looks_up && tells;
        if looks_up || tells {
            let quoted = actions.iter().flat_map(|action| QUOTED.captures_iter(action));
            self.apis_beside_them.extend(quoted.map(|found| found[1].to_owned()).filter(|text| text.contains('.')));
        }
    }

    /// The occasions on which the chart may render otherwise than on an install.
    pub fn trials(&self) -> Vec<Occasion> {
        match (self.tells_install_from_upgrade, self.calls_lookup) {
            (false, false) => Vec::new(),
            (true, false) => vec![Occasion::Upgrade],
            (false, true) => vec![Occasion::Lookups],
            (true, true) if self.mixes_the_two => vec![Occasion::Upgrade, Occasion::Lookups],
            (true, true) => vec![Occasion::UpgradeWithLookups],
        }
    }

    /// Whether a trial may come out otherwise on a cluster that has this API.
    pub fn has_trials_that_need(&self, api: &str) -> bool {
        let group = api.split('/').next().unwrap_or_default();
        self.apis_beside_them.iter().any(|quoted| quoted.contains(group))
    }

    fn read_action(&mut self, action: &str) {
        self.words.extend(WORD.find_iter(action).map(|word| word.as_str().to_owned()));
        self.steps.extend(QUOTED.captures_iter(action).map(|quoted| format!(".{}", &quoted[1])));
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
            let uses: Vec<_> = dependencies.iter().flat_map(items).filter(|each| each["name"] == name).collect();
            let keys =
                uses.iter().map(|each| each.get("alias").unwrap_or(&name)).chain(uses.is_empty().then_some(&name));
            for key in keys.map(text) {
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

/// The chart as if every `lookup` found an object, in which every word of the chart is a key. One that
/// names an API or a CRD which is not among the cluster's `apis` goes on finding nothing.
pub fn with_answered_lookups(files: &ChartFiles, apis: &BTreeSet<String>) -> ChartFiles {
    let mut edited = files.clone();
    let mut fields = Map::new();
    for (name, template) in templates(files) {
        for action in ACTION.find_iter(&template).map(|action| action.as_str()) {
            let quoted = QUOTED.captures_iter(action).filter_map(|found| found.get(1));
            // The value reads as text, and as Base64.
            fields.extend(quoted.chain(WORD.find_iter(action)).map(|key| (key.as_str().to_owned(), "Zm91bmQx".into())));
        }
        let answered = ACTION.replace_all(&template, |action: &Captures| answer(&action[0], &template, apis));
        edited.insert(name.clone(), answered.as_bytes().to_vec());
    }
    let metadata =
        json!({"name": "found", "namespace": "found", "uid": "found", "labels": fields, "annotations": fields});
    let mut found = json!({"metadata": metadata, "data": fields, "spec": fields, "status": fields});
    found["items"] = json!([found]);
    let definition = format!("{{{{ define \"aicr.found\" }}}} {found} {{{{ end }}}}");
    edited.insert("templates/_aicr.tpl".into(), definition.into_bytes());
    edited
}

fn answer(action: &str, template: &str, apis: &BTreeSet<String>) -> String {
    let replace = |call: &Captures| {
        let arguments = action[call.get(2).map_or(0, |first| first.start())..].split([')', '|', '}']).next();
        let quoted: Vec<_> = arguments
            .unwrap_or_default()
            .split_whitespace()
            .map(|each| each.strip_prefix('"')?.strip_suffix('"'))
            .collect();
        let can_find = match quoted[..] {
            [_, Some("CustomResourceDefinition"), _, Some(name), ..] if name.contains('.') => {
                apis.iter().any(|api| api.split('/').next() == name.split_once('.').map(|(_, group)| group))
            }
            // It only keeps Helm from creating what is there, which an apply takes over anyway.
            [_, Some(kind), ..]
                if action.contains("not (lookup") && template.contains(&format!("\nkind: {kind}\n")) =>
            {
                false
            }
            [Some(api_version), ..] => apis.contains(api_version),
            _ => true,
        };
        // Like `lookup`, this takes the four arguments that follow, and it returns what is before them.
        if can_find {
            format!(r#"{}coalesce (include "aicr.found" 0 | fromJson){}"#, &call[1], &call[2])
        } else {
            call[0].into()
        }
    };
    LOOKUP.replace_all(action, replace).into()
}

//! One exact version of a chart.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::json::{items, text};
use crate::base::yaml;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Chart {
    pub name: String,
    pub version: String,
    pub location: ChartLocation,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum ChartLocation {
    /// `url` is the `repository` URL with `mirrors` applied.
    Remote {
        repository: String,
        url: String,
    },
    Local {
        path: String,
        is_archive: bool,
    },
}

impl Chart {
    pub fn is_remote(&self) -> bool {
        matches!(self.location, ChartLocation::Remote { .. })
    }

    /// Returns the chart's key in `aicr.lock`. A chart folder has no key, because Git already pins it.
    pub fn lock_key(&self) -> Option<String> {
        match &self.location {
            ChartLocation::Remote { repository, .. } => Some(format!("{repository}/{}@{}", self.name, self.version)),
            ChartLocation::Local { path, is_archive: true } => Some(format!("{path}@{}", self.version)),
            ChartLocation::Local { is_archive: false, .. } => None,
        }
    }
}

impl fmt::Display for Chart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.name, self.version)
    }
}

/// A chart's files, by their path inside the chart.
pub type ChartFiles = BTreeMap<String, Vec<u8>>;

/// Returns `None` if the chart has no such file, or the file is not valid.
pub fn read_yaml(files: &ChartFiles, path: &str) -> Option<Value> {
    yaml::read_value(path, &String::from_utf8_lossy(files.get(path)?)).ok()
}

/// Returns the dependencies that the chart in `folder` declares.
pub fn dependencies(files: &ChartFiles, folder: &str) -> Vec<Value> {
    let mut declared = Vec::new();
    for file in ["Chart.yaml", "requirements.yaml"] {
        let manifest = read_yaml(files, &format!("{folder}{file}")).unwrap_or_default();
        declared.extend_from_slice(items(&manifest["dependencies"]));
    }
    declared
}

/// Returns the values key and the folder of each subchart. A subchart with several aliases occurs once for each.
pub fn subcharts(files: &ChartFiles, folder: &str) -> Vec<(String, String)> {
    let (dependencies, parent) = (dependencies(files, folder), format!("{folder}charts/"));
    let mut subcharts = Vec::new();
    for path in files.keys() {
        let Some(inner) = path.strip_prefix(&parent).and_then(|rest| rest.strip_suffix("/Chart.yaml")) else {
            continue;
        };
        if inner.contains('/') {
            continue;
        }
        let name = read_yaml(files, path).unwrap_or_default()["name"].take();
        let uses = dependencies.iter().filter(|each| each["name"] == name);
        let mut keys = Vec::from_iter(uses.map(|each| each.get("alias").unwrap_or(&name)));
        if keys.is_empty() {
            keys.push(&name);
        }
        for key in keys {
            subcharts.push((text(key).to_owned(), format!("{parent}{inner}/")));
        }
    }
    subcharts
}

//! One exact version of a chart.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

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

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
    /// `address` is `repository` after mirrors.
    Remote {
        repository: String,
        address: String,
    },
    Local {
        path: String,
        is_archive: bool,
    },
}

impl Chart {
    /// Its name in the lock. A folder has none: it is source, and Git pins it.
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

/// A chart's files, by their path inside it.
pub type ChartFiles = BTreeMap<String, Vec<u8>>;

//! `aicr.lock`, which pins the inputs that are outside the project: Helm, chart archives, Git tags and the catalog.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::digest::Digest;
use crate::base::words::join;
use crate::base::yaml;

pub const LOCK_FILE: &str = "aicr.lock";
const FORMAT: u32 = 1;
/// The minor version of aicr. Only a new minor version compiles the same sources to other output.
pub const RELEASE: &str = concat!(env!("CARGO_PKG_VERSION_MAJOR"), ".", env!("CARGO_PKG_VERSION_MINOR"));

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lock {
    format: u32,
    /// The [`RELEASE`] that compiled the output. It is a record, and any release may compile the project.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub aicr: Option<String>,
    /// Helm's minor version, if anything is rendered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub helm: Option<String>,
    /// `sha256:…` of each archive, by `repository/name@version`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub charts: BTreeMap<String, String>,
    /// The commit of each other Git repository, by `URL@TAG`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub git: BTreeMap<String, String>,
    /// A hash of each entry of the built-in catalog that is in use.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub catalog: BTreeMap<String, String>,
    /// The names that the project had before the catalog did. The catalog's entries for them do not apply.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub shadowed: BTreeSet<String>,
}

impl Default for Lock {
    fn default() -> Self {
        Self {
            format: FORMAT,
            aicr: None,
            helm: None,
            charts: BTreeMap::new(),
            git: BTreeMap::new(),
            catalog: BTreeMap::new(),
            shadowed: BTreeSet::new(),
        }
    }
}

/// Formats an archive's digest as the lock stores it.
pub fn archive_pin(digest: &Digest) -> String {
    format!("sha256:{}", digest.full())
}

pub fn pinned_digest(pin: &str) -> Option<Digest> {
    Digest::parse(pin.strip_prefix("sha256:")?)
}

/// Returns our side and their side of a file with merge conflicts. Without conflict markers, the two are equal.
fn sides_of_conflicts(text: &str) -> (String, String) {
    let (mut ours, mut theirs) = (String::new(), String::new());
    let (mut is_ours, mut is_theirs) = (true, true);
    for line in text.split_inclusive('\n') {
        match line.get(..7) {
            Some("<<<<<<<") => (is_ours, is_theirs) = (true, false),
            Some("|||||||") => (is_ours, is_theirs) = (false, false),
            Some("=======") => (is_ours, is_theirs) = (false, true),
            Some(">>>>>>>") => (is_ours, is_theirs) = (true, true),
            _ => {
                ours += if is_ours { line } else { "" };
                theirs += if is_theirs { line } else { "" };
            }
        }
    }
    (ours, theirs)
}

impl Lock {
    /// Parses a lock. If the file has merge conflicts, the result has the pins of both sides.
    pub fn parse(text: &str) -> Result<Self> {
        let (ours, theirs) = sides_of_conflicts(text);
        let mut lock: Self = yaml::read_versioned(LOCK_FILE, &ours, FORMAT, |_| ())?;
        if theirs != ours {
            let other: Self = yaml::read_versioned(LOCK_FILE, &theirs, FORMAT, |_| ())?;
            lock.keep_pins_of(&other);
            lock.shadowed.extend(other.shadowed);
        }
        Ok(lock)
    }

    pub fn text(&self) -> String {
        fn chart_name(entry: &str) -> &str {
            entry.split('@').next().and_then(|url| url.rsplit('/').next()).unwrap_or_default()
        }
        let pins = yaml::with_groups_apart(&yaml::write(self), "charts", chart_name);
        format!("# Written by aicr. Commit it with the output; change it with `aicr compile --update-lock`.\n{pins}")
    }

    /// Adds the pins of `other` that this lock lacks, for a run that saw only some clusters.
    pub fn keep_pins_of(&mut self, other: &Self) {
        self.helm = self.helm.take().or_else(|| other.helm.clone());
        for (ours, theirs) in
            [(&mut self.charts, &other.charts), (&mut self.git, &other.git), (&mut self.catalog, &other.catalog)]
        {
            for (key, pin) in theirs {
                ours.entry(key.clone()).or_insert_with(|| pin.clone());
            }
        }
    }

    /// Reports an error if Helm or a catalog entry differs from its pin in `locked`. Archives are checked when opened.
    pub fn check_against(&self, locked: &Self, report: &mut Report) {
        let hint =
            "review the changes with `aicr diff --update-lock`, and accept them with `aicr compile --update-lock`";
        if let (Some(now), Some(then)) = (&self.helm, &locked.helm)
            && now != then
        {
            let error = Diagnostic::error(format!(
                "{LOCK_FILE} was made with Helm {then}, and this is Helm {now}, which can render differently"
            ));
            report.push(error.hint(format!("install Helm {then}")).hint(hint));
        }
        let has_changed =
            |entry: &&String| locked.catalog.get(*entry).is_some_and(|then| *then != self.catalog[*entry]);
        let changed = join(self.catalog.keys().filter(has_changed));
        if !changed.is_empty() {
            let message =
                format!("the catalog of this aicr release has changed entries that {LOCK_FILE} pins: {changed}");
            report.push(Diagnostic::error(message).hint(hint));
        }
    }
}

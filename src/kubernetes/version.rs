//! Versions and ranges as Kubernetes and Helm users write them.

use std::fmt;

use schemars::JsonSchema;
use semver::{Version, VersionReq};
use serde::{Deserialize, Serialize};

/// Parses a version such as `1.34`, `v1.34.2` or `1.2.3-rc.1`.
pub fn parse_version(text: &str) -> Option<Version> {
    let text = text.strip_prefix('v').unwrap_or(text);
    let (numbers, suffix) = text.split_at(text.find(['-', '+']).unwrap_or(text.len()));
    let numbers: Vec<u64> = numbers.split('.').map(|part| part.parse().ok()).collect::<Option<_>>()?;
    match numbers[..] {
        [major, minor] => Version::parse(&format!("{major}.{minor}.0{suffix}")).ok(),
        [major, minor, patch] => Version::parse(&format!("{major}.{minor}.{patch}{suffix}")).ok(),
        _ => None,
    }
}

/// A Kubernetes version, such as `1.34` or `1.34.2`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("format" = "kubernetes-version"))]
pub struct KubernetesVersion(String);

impl KubernetesVersion {
    pub fn parse(text: &str) -> Option<Self> {
        parse_version(text).filter(|version| version.major == 1).map(|_| Self(text.to_owned()))
    }

    pub fn minor(&self) -> u64 {
        parse_version(&self.0).map_or(0, |version| version.minor)
    }

    /// Whether the version is in `range`. `1.34` means the latest patch of that release.
    pub fn fits(&self, range: &VersionRange) -> bool {
        let has_patch = self.0.split(['-', '+']).next().is_some_and(|numbers| numbers.matches('.').count() == 2);
        if has_patch { range.allows(&self.0) } else { range.allows(&format!("1.{}.999", self.minor())) }
    }

    /// Returns `MAJOR.MINOR.PATCH`, as Helm requires.
    pub fn full(&self) -> String {
        parse_version(&self.0).map_or_else(|| self.0.clone(), |version| version.to_string())
    }
}

impl fmt::Display for KubernetesVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A version range, such as `>= 1.32` or `>= 1.30, < 1.36`, with `||` between alternatives.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("format" = "version-range"))]
pub struct VersionRange(String);

impl VersionRange {
    pub fn parse(text: &str) -> Option<Self> {
        let range = Self(text.to_owned());
        range.alternatives().map(|_| range)
    }

    fn alternatives(&self) -> Option<Vec<VersionReq>> {
        let requirement = |text: &str| {
            let mut comparisons = Vec::new();
            let mut rest = text.trim();
            while !rest.is_empty() {
                let (operator, tail) = rest.split_at(rest.find(|c: char| c.is_ascii_digit())?);
                let (version, tail) = tail.split_at(tail.find([' ', ',']).unwrap_or(tail.len()));
                let operator = operator.trim_matches([' ', ',', 'v']);
                comparisons.push(format!("{}{version}", if operator.is_empty() { "=" } else { operator }));
                rest = tail;
            }
            VersionReq::parse(&comparisons.join(",")).ok()
        };
        self.0.split("||").map(requirement).collect()
    }

    /// Whether `version` is in the range. A vendor suffix, as in `1.34.1-gke.100`, is ignored.
    pub fn allows(&self, version: &str) -> bool {
        let Some(version) = parse_version(version) else { return false };
        let release = Version::new(version.major, version.minor, version.patch);
        self.alternatives().unwrap_or_default().iter().any(|each| each.matches(&release))
    }
}

impl fmt::Display for VersionRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

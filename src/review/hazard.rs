//! The text of a hazard, and the name that users list under `accept`.

use serde::Serialize;
use serde_json::json;

use crate::base::digest::Digest;
use crate::base::json::text;
use crate::kubernetes::ObjectId;
use crate::language::HazardName;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum HazardKind {
    RemovedCluster,
    Destination,
    TargetSwitch,
    ChartsSwitch,
    Data,
    Removal,
    UnsupportedSwitch,
    ExclusiveSwitch,
    Move,
    Reinstall,
    Immutable,
    Crd,
    Downgrade,
    AwaitedJob,
    Pause,
    Migration,
    Upgrade,
    HandEdit,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Hazard {
    pub accepted: bool,
    pub kind: HazardKind,
    /// Ends in a hash of the change, so that accepting one change does not accept the next.
    pub name: HazardName,
    /// What would happen.
    pub summary: String,
    /// The affected objects, if they are known.
    #[serde(skip)]
    pub objects: Vec<ObjectId>,
    /// The fields, kinds or resources that cause the hazard.
    pub details: Vec<String>,
    /// How to make the change safely.
    pub steps: Vec<String>,
}

impl Hazard {
    /// The name is made from `subject` and a hash of `transition`. Users store names, so neither may be reworded.
    pub(super) fn new(kind: HazardKind, subject: &str, transition: &impl Serialize, summary: String) -> Self {
        let subject = subject.replace(|c: char| !c.is_ascii_alphanumeric() && !"./".contains(c), "-");
        let name =
            HazardName::new(format!("{}/{subject}@{}", text(&json!(kind)), Digest::of_data(transition).prefix(8)));
        Self { accepted: false, kind, name, summary, objects: Vec::new(), details: Vec::new(), steps: Vec::new() }
    }

    pub(super) fn objects<'a>(mut self, objects: impl IntoIterator<Item = &'a ObjectId>) -> Self {
        self.objects.extend(objects.into_iter().cloned());
        self
    }

    pub(super) fn details(mut self, details: impl IntoIterator<Item = impl ToString>) -> Self {
        self.details.extend(details.into_iter().map(|detail| detail.to_string()));
        self
    }

    pub(super) fn step(mut self, step: impl Into<String>) -> Self {
        self.steps.push(step.into());
        self
    }

    /// Adds the step of committing `yaml` to a component before the change itself.
    pub(super) fn first_commit_adds(self, component: &str, yaml: &str) -> Self {
        self.step(format!("first commit: change nothing else, and add to the component {component}:  {yaml}"))
    }
}

//! The results of `status`, and their text form.

use serde::Serialize;

use crate::base::words::printable;
use crate::language::{ClusterName, ComponentName, Target};
use crate::secrets::without_credentials;

/// The kind of a blocker. Causes sort before their possible effects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    OldController,
    NoBootstrap,
    StaleBootstrap,
    NotFetched,
    OldCommit,
    Failed,
    Stranded,
    RemovalBlocked,
    Unready,
    ManualSync,
    Suspended,
    Drift,
    Removing,
    Syncing,
    Reached,
    /// The cluster was not selected explicitly, and another controller must be managing it.
    Elsewhere,
}

impl State {
    fn label(self) -> &'static str {
        match self {
            Self::OldController => "controller too old",
            Self::OldCommit => "sync on an old commit",
            Self::Stranded => "operator missing",
            Self::NoBootstrap => "bootstrap missing",
            Self::StaleBootstrap => "bootstrap stale",
            Self::NotFetched => "commit not fetched",
            Self::Failed => "failed",
            Self::RemovalBlocked => "removal blocked",
            Self::Unready => "unready",
            Self::ManualSync => "manual sync needed",
            Self::Suspended => "suspended",
            Self::Drift => "drift",
            Self::Removing => "removing",
            Self::Syncing => "syncing",
            Self::Reached => "reached",
            Self::Elsewhere => "managed elsewhere",
        }
    }
}

/// One blocker: a reason why a cluster has not rolled out the committed output.
#[derive(Clone, Serialize)]
pub struct Blocker {
    pub state: State,
    pub component: Option<ComponentName>,
    pub object: String,
    /// How long the object has been in this state, if known.
    pub seconds: Option<i64>,
    pub reason: String,
    /// What to do about it.
    pub hint: Option<String>,
}

impl Blocker {
    pub(super) fn new(state: State, object: impl ToString, reason: impl AsRef<str>) -> Self {
        let reason = without_credentials(&Vec::from_iter(reason.as_ref().split_whitespace()).join(" "));
        Self { state, component: None, object: object.to_string(), seconds: None, reason, hint: None }
    }

    /// `start` is in Unix seconds.
    pub(super) fn since(self, start: Option<i64>) -> Self {
        let now = k8s_openapi::jiff::Timestamp::now().as_second();
        Self { seconds: start.map(|start| (now - start).max(0)), ..self }
    }

    pub(super) fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    pub(super) fn of(self, component: Option<&ComponentName>) -> Self {
        Self { component: component.cloned(), ..self }
    }

    fn subject(&self) -> String {
        match &self.component {
            Some(component) => format!("{component}: {}", self.object),
            None => self.object.clone(),
        }
    }

    fn duration(&self) -> String {
        match self.seconds {
            None => String::new(),
            Some(seconds @ ..120) => format!(", for {seconds}s"),
            Some(seconds @ ..7200) => format!(", for {}m", seconds / 60),
            Some(seconds @ ..172_800) => format!(", for {}h", seconds / 3600),
            Some(seconds) => format!(", for {}d", seconds / 86_400),
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ClusterStatus {
    pub cluster: ClusterName,
    pub target: Target,
    /// The commit whose output the cluster was compared with.
    pub commit: String,
    /// The state of the first blocker.
    pub state: State,
    #[serde(rename = "holdups")]
    pub blockers: Vec<Blocker>,
    /// Problems that do not block the rollout, such as a pod on a node that is down.
    pub remarks: Vec<String>,
    /// If false, the status is based only on what the controller reports.
    pub saw_workloads: bool,
    /// The Unix time of the last rollout or recovery that the cluster's objects record.
    #[serde(skip)]
    pub settled_at: i64,
}

impl ClusterStatus {
    pub fn is_blocked(&self) -> bool {
        !self.blockers.is_empty()
    }

    /// Returns the state and the first blocker. It has no duration, so it changes only when they do.
    pub fn summary(&self) -> String {
        let first = self.blockers.first().map(|each| format!(": {}: {}", each.subject(), each.reason));
        printable(&format!("{}{}", self.state.label(), first.unwrap_or_default()))
    }

    fn full_report(&self) -> String {
        let verb = if self.is_blocked() { "has not reached" } else { "has reached" };
        let mut lines = vec![format!(
            "{} {verb} the generated files in commit {:.12} ({})",
            self.cluster, self.commit, self.target
        )];
        for blocker in &self.blockers {
            lines.push(format!("  {}: {}{}", blocker.state.label(), blocker.subject(), blocker.duration()));
            lines.push(format!("    {}", blocker.reason));
            lines.extend(blocker.hint.iter().map(|hint| format!("    > {hint}")));
        }
        lines.extend(self.remarks.iter().map(|remark| format!("  note: {remark}")));
        lines.iter().map(|line| printable(line) + "\n").collect()
    }
}

#[derive(Serialize)]
pub struct FleetStatus {
    pub reached: bool,
    pub clusters: Vec<ClusterStatus>,
}

impl FleetStatus {
    /// Returns the full report of a single cluster, or one line for each of several clusters.
    pub fn to_text(&self) -> String {
        if let [only] = &self.clusters[..] {
            return only.full_report();
        }
        let width = self.clusters.iter().map(|each| each.cluster.as_str().len()).max().unwrap_or(0);
        let mut out = String::new();
        for each in &self.clusters {
            let duration = each.blockers.first().map(Blocker::duration).unwrap_or_default();
            out += &format!("{:width$}  {:.12}  {}{duration}\n", each.cluster.as_str(), each.commit, each.summary());
        }
        out
    }
}

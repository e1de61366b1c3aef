//! Changes that a reviewer should know about, but that are not hazards.

use std::fmt;

use serde::{Serialize, Serializer};
use serde_json::json;

use crate::base::words::{count, join};
use crate::kubernetes::GroupKind;
use crate::language::{ComponentName, Delivery, ReleaseName};

/// `waits_for` has the kinds whose resources users must delete first. A setting is one under `argocd` or `flux`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Note {
    NewCluster {
        components: Vec<ComponentName>,
    },
    BootstrapChanged,
    ComponentAdded {
        component: ComponentName,
        version: Option<String>,
    },
    ComponentRemoved {
        component: ComponentName,
        waits_for: Vec<GroupKind>,
        is_retained: bool,
    },
    RemovalUntracked {
        component: ComponentName,
    },
    DeliveryChanged {
        component: ComponentName,
        before: Delivery,
        after: Delivery,
    },
    ChartSourceChanged {
        component: ComponentName,
        before: String,
        after: String,
    },
    ReleaseChanged {
        component: ComponentName,
        before: ReleaseName,
        after: ReleaseName,
    },
    ExclusiveKindReplaced {
        before: GroupKind,
        after: GroupKind,
    },
    InstallJobNotRun {
        component: ComponentName,
        job: String,
    },
    UpgradeJobRuns {
        job: String,
    },
    CleanupJobRuns {
        component: ComponentName,
        job: String,
    },
    SettingChanged {
        component: Option<ComponentName>,
        name: String,
        before: String,
        after: String,
    },
    AwaitsManualSync {
        component: ComponentName,
    },
    /// The component has `argocd.prune: false`.
    AwaitsManualPrune {
        component: ComponentName,
    },
    Suspended {
        component: ComponentName,
    },
    StricterCrd {
        crd: String,
        details: Vec<String>,
    },
    HandEditsUndone {
        paths: Vec<String>,
    },
    FormatChanged,
    OnlyControllerObjectsChanged,
}

impl Serialize for Note {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        json!({"text": self.to_string()}).serialize(serializer)
    }
}

const CHECK_LIVE: &str = "to check existing resources, run `aicr diff --live`";
const HAND_EDITS: &str = "edits by hand to the output are undone";
const KEEP_EDIT: &str = "to keep an edit, make it in the recipes";

fn few(entries: &[String]) -> String {
    const MOST: usize = 3;
    let shown = join(entries.iter().take(MOST).map(|entry| format!("{entry:.120}")));
    if entries.len() > MOST { format!("{shown} and {} more", entries.len() - MOST) } else { shown }
}

/// Says which resources a removal waits for.
fn once_deleted<'a>(kinds: impl IntoIterator<Item = &'a GroupKind>) -> String {
    let kinds = join(kinds.into_iter().map(GroupKind::kind));
    if kinds.is_empty() {
        return kinds;
    }
    format!(" once users have deleted every {kinds} (its other kinds need no operator to be deleted)")
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NewCluster { components } => {
                let number = count(components.len(), "component");
                write!(f, "new cluster with {number}: {}; apply its bootstrap/ folder with kubectl", join(components))
            }
            Self::BootstrapChanged => f.write_str("bootstrap/ changes: after the merge, apply it again with kubectl"),
            Self::ComponentAdded { component, version: None } => write!(f, "{component} is added"),
            Self::ComponentAdded { component, version: Some(version) } => write!(f, "{component} {version} is added"),
            Self::ComponentRemoved { component, is_retained: true, .. } => {
                write!(f, "{component} leaves Git, and keeps running because of `retain`")
            }
            Self::ComponentRemoved { component, waits_for, .. } => {
                write!(f, "{component} is removed{}; any CRDs, Namespaces and PVCs stay", once_deleted(waits_for))
            }
            Self::RemovalUntracked { component } => {
                write!(f, "the output stops tracking the removal of {component}: make sure that it has finished")
            }
            Self::DeliveryChanged { component, before, after } => {
                write!(f, "the chart of {component} goes from {before} to {after}")
            }
            Self::ChartSourceChanged { component, before, after } => {
                write!(f, "the chart source of {component} goes from {before} to {after}")
            }
            Self::ReleaseChanged { component, before, after } => {
                write!(f, "the Helm release name of {component} goes from {before} to {after}")
            }
            Self::ExclusiveKindReplaced { before, after } => {
                write!(f, "the {} is deleted and finalized, and then the {} is created", before.kind(), after.kind())
            }
            Self::InstallJobNotRun { component, job } => write!(
                f,
                "{job} is for installs only and does not run; to run it, set it to `run` in the `hooks` of {component}"
            ),
            Self::UpgradeJobRuns { job } => write!(
                f,
                "{job} runs for this upgrade; afterwards run `aicr compile --tidy`, so that a rebuilt cluster does not run it"
            ),
            Self::CleanupJobRuns { component, job } => {
                write!(f, "the removal of {component} runs its delete hook {job}")
            }
            Self::SettingChanged { component, name, before, after } => {
                let owner = component.as_ref().map_or("the cluster", ComponentName::as_str);
                write!(f, "{name} of {owner} goes from {before} to {after}")
            }
            Self::AwaitsManualSync { component } => write!(f, "{component} changes only once it is synced by hand"),
            Self::AwaitsManualPrune { component } => write!(f, "{component} deletes nothing until pruned by hand"),
            Self::Suspended { component } => {
                write!(f, "{component} is suspended, and changes only once `flux.suspend` is removed")
            }
            Self::StricterCrd { crd, details } => {
                write!(f, "the CRD {crd} gets stricter: {}; {CHECK_LIVE}", few(details))
            }
            Self::HandEditsUndone { paths } => write!(f, "{HAND_EDITS}: {}; {KEEP_EDIT}", few(paths)),
            Self::FormatChanged => f.write_str(
                "the output is migrated to a new format, and running objects stay as they are; \
                 once every cluster has synced, run `aicr compile --tidy`",
            ),
            Self::OnlyControllerObjectsChanged => f.write_str("only objects that aicr itself adds change"),
        }
    }
}

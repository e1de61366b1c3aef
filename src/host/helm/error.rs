//! Helm errors and their hints.

use std::path::PathBuf;

use crate::base::diagnostic::{Diagnostic, Report, Severity};
use crate::compile::helm::chart::Chart;
use crate::host::program::MAX_OUTPUT_BYTES;
use crate::language::ReleaseName;

#[derive(Debug, thiserror::Error)]
pub enum HelmError {
    #[error("rendering a chart needs Helm 3 or 4, and there is no `helm` on PATH")]
    NotInstalled,
    #[error("{} is not Helm 3 or 4\n{version}{stderr}", path.display())]
    Unsupported { path: PathBuf, version: String, stderr: String },
    #[error("{url} has no chart {chart}\n{stderr}")]
    NoSuchChart { url: String, chart: Chart, stderr: String },
    #[error("{url} has no chart {chart}, and Helm would take version {found} in its place")]
    OtherVersion { url: String, chart: Chart, found: String },
    #[error("cannot fetch {chart} from {url}\n{stderr}")]
    Unreachable { url: String, chart: Chart, stderr: String },
    #[error("Helm cannot render {chart}\n{stderr}")]
    RenderFailed { chart: Chart, release: ReleaseName, stderr: String },
    #[error("{chart} renders more than the limit of {} MiB", MAX_OUTPUT_BYTES >> 20)]
    TooLarge { chart: Chart },
}

impl From<HelmError> for Report {
    fn from(error: HelmError) -> Self {
        let hints = match &error {
            HelmError::NotInstalled => {
                vec!["install Helm from https://helm.sh, or use `--charts linked`, which does not need it".into()]
            }
            HelmError::Unsupported { .. } => vec!["install a current Helm from https://helm.sh".into()],
            HelmError::NoSuchChart { .. } => vec!["check the chart's name and version".into()],
            HelmError::OtherVersion { found, .. } => vec![format!("write the exact version:  version: {found}")],
            HelmError::Unreachable { .. } => vec![
                "check the network, or log in with `helm registry login` or `helm repo add`".into(),
                "to work offline, use `--chart-dir DIR`, or `mirrors` in aicr.yaml".into(),
            ],
            HelmError::RenderFailed { release, .. } => {
                vec![format!("see the chart's values with `aicr values CLUSTER {release} --explain`")]
            }
            HelmError::TooLarge { .. } => vec!["disable parts of the chart in its values".into()],
        };
        let severity =
            if matches!(error, HelmError::Unreachable { .. }) { Severity::Unverified } else { Severity::Error };
        Diagnostic { severity, hints, ..Diagnostic::from_error(error) }.into()
    }
}

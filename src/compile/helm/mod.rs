//! The compiler's interface to Helm, and the analysis of a chart's files without running Helm.

pub mod analysis;
pub mod batch;
pub mod capabilities;
pub mod chart;
pub mod key_order;
mod lookups;
pub mod numbers;
pub mod purity;
pub mod render;
pub mod render_modes;
pub mod renderer;
pub mod rewrite;
pub mod template_text;
pub mod variants;

use std::sync::Arc;

use crate::base::diagnostic::Result;
use crate::base::digest::Digest;
use analysis::ChartAnalysis;
use chart::{Chart, ChartFiles};
use render::{RenderRequest, RenderSummary, Rendered};

/// Access to charts and to Helm. The same arguments always give the same result, except that a chart may render
/// differently for a request with `is_repeat` set.
pub trait Helm: Sync {
    /// Finds or fetches a chart, and returns its content hash. A cached archive with the `pinned` hash may be used.
    fn open_chart(&self, chart: &Chart, pinned: Option<&Digest>) -> Result<Digest>;

    fn chart_files(&self, chart: &Chart) -> Result<ChartFiles>;

    fn chart_analysis(&self, chart: &Chart) -> Result<Arc<ChartAnalysis>> {
        Ok(Arc::new(ChartAnalysis::of(&self.chart_files(chart)?)))
    }

    /// Returns Helm's exact version. Fails if Helm is not installed.
    fn helm_version(&self) -> Result<String>;

    fn render(&self, request: &RenderRequest) -> Result<Arc<Rendered>>;

    /// Renders a chart and returns only a summary, for a caller that needs no objects yet.
    fn render_summary(&self, request: &RenderRequest) -> Result<Arc<RenderSummary>>;
}

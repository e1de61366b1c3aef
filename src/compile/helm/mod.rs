//! The compiler's interface to Helm, and the analysis of a chart's files without running Helm.

pub mod altered;
pub mod capabilities;
pub mod chart;
pub mod key_order;
pub mod occasions;
pub mod outline;
pub mod precedent;
pub mod purity;
pub mod render;
pub mod renderer;
mod template_text;

use std::sync::Arc;

use crate::base::diagnostic::Result;
use crate::base::digest::Digest;
use chart::{Chart, ChartFiles};
use outline::ChartOutline;
use render::{RenderBrief, RenderRequest, Rendered};

/// Access to charts and to Helm. The same arguments always give the same result, except that a chart may render
/// differently for a request with `is_repeat` set.
pub trait Helm: Sync {
    /// Finds or fetches a chart, and returns its content hash. A cached archive with the `pinned` hash may be used.
    fn open_chart(&self, chart: &Chart, pinned: Option<&Digest>) -> Result<Digest>;

    fn chart_files(&self, chart: &Chart) -> Result<ChartFiles>;

    fn chart_outline(&self, chart: &Chart) -> Result<Arc<ChartOutline>> {
        Ok(Arc::new(ChartOutline::of(&self.chart_files(chart)?)))
    }

    /// Returns Helm's exact version. Fails if Helm is not installed.
    fn helm_version(&self) -> Result<String>;

    fn render(&self, request: &RenderRequest) -> Result<Arc<Rendered>>;

    /// Renders a chart and returns only a summary, for a caller that needs no objects yet.
    fn render_in_brief(&self, request: &RenderRequest) -> Result<Arc<RenderBrief>>;
}

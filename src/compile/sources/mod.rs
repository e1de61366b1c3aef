//! Where a component's objects come from. To add a kind of source, implement [`Source`] in a new file
//! and add a line to [`find_all`].

mod encrypted;
mod encrypted_generator;
pub mod files;
mod kustomization;
pub mod link;
pub mod linked;
pub mod linked_summary;
mod literal;
mod manifests;
pub mod misread;
mod rendered_chart;
pub mod source;
pub mod substitute;
pub mod template;

use super::load::project::Project;
use super::resolve::Resolved;
use super::world::ProjectFiles;
use crate::base::diagnostic::Report;
use crate::language::Delivery;
use files::Files;
use kustomization::Kustomization;
use linked::LinkedChart;
use manifests::Manifests;
use rendered_chart::RenderedChart;
use source::Source;

/// Returns a component's sources, in the order in which their objects are written.
/// A linked chart may change the component's values.
pub fn find_all(
    world: &dyn ProjectFiles,
    project: &Project,
    component: &mut Resolved,
    report: &mut Report,
) -> Vec<Box<dyn Source>> {
    let mut sources = Vec::new();
    sources.extend(Manifests::find(world, component, report));
    sources.extend(Files::find(world, project, component, report));
    sources.extend(Kustomization::find(world, component, report));
    sources.extend(RenderedChart::find_manifest(world, component, report));
    // The chart is listed first but found last: a linked chart must know which values the other sources read.
    let chart = match component.delivery {
        Delivery::Rendered => RenderedChart::find(component),
        Delivery::Linked => report.keep(LinkedChart::find(world, project, component, &sources)),
    };
    chart.into_iter().chain(sources).collect()
}

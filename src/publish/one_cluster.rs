//! Compiles one cluster on top of its committed output, for the commands that show or compare its objects.

use super::baseline::BaselineFinder;
use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::words::join;
use crate::compile::emit::Emitted;
use crate::compile::load::project::Project;
use crate::compile::trace::Trace;
use crate::compile::{BuildOptions, Compiler};
use crate::host::git::repository::Git;
use crate::host::workspace::{published_folder, targets_in_use};
use crate::host::world::Host;
use crate::store::baseline::OutputLocation;
use crate::store::history::Baselines;

pub struct OneCluster {
    pub trace: Trace,
    pub emitted: Emitted,
    /// Where the output that the cluster follows may be, most likely first.
    pub followed: Vec<OutputLocation>,
}

/// Compiles the one cluster in `options`.
pub fn compile_one(host: &Host, project: &Project, options: &BuildOptions, report: &mut Report) -> Result<OneCluster> {
    let git = Git::discover(&host.on_disk(""))?;
    let (mut baselines, mut followed) = (Baselines::default(), Vec::new());
    if let Some(git) = &git {
        let finder = BaselineFinder::new(host, git, project);
        baselines.committed = finder.as_of(git.head(), options)?;
        followed.extend(finder.in_commit(git.fetched_tip(&project.settings.branch))?);
        followed.extend(finder.in_commit(git.local_tip(&project.settings.branch))?);
    }
    followed.extend(baselines.committed.iter().cloned().chain([OutputLocation::work_tree(&project.settings.out)]));
    let target = options.target.unwrap_or(targets_in_use(host, project, &followed)?[0]);
    let compiler = Compiler::new(host, project, options, target, &baselines)?;
    let (trace, emitted) = compiler.compile_one(published_folder(project, git.as_ref()), report);
    Ok(OneCluster { trace, emitted: emitted?, followed })
}

impl OneCluster {
    /// Fails if the chart of `component`, or of any component if that is `None`, is linked.
    pub fn require_rendered(&self, component: Option<&str>) -> Result<()> {
        let linked =
            join(self.trace.linked.iter().filter(|name| component.is_none_or(|wanted| name.as_str() == wanted)));
        if linked.is_empty() {
            return Ok(());
        }
        let message = format!("the objects of linked charts are not known: {linked}");
        Diagnostic::unverified(message).hint("pass `--charts rendered`").into()
    }
}

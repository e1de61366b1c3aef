//! Renders a stack's charts, each knowing the APIs that the others add.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rayon::prelude::*;
use serde_json::Value;

use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::digest::Digest;
use crate::base::source::Span;
use crate::compile::world::World;
use crate::compile::world::chart::Chart;
use crate::compile::world::render::{Occasion, RenderBrief, RenderRequest, Rendered};
use crate::inventory::{LOCK_FILE, Lock, archive_pin, pinned_digest};
use crate::kubernetes::{Crd, KubernetesVersion, Namespace, apis};
use crate::language::{Cluster, ComponentName, ReleaseName};

/// A chart's CRDs can depend on another's; real stacks need two rounds.
const MAX_ROUNDS: usize = 5;

/// A chart that is to be rendered.
pub struct RenderJob {
    pub component: ComponentName,
    pub chart: Chart,
    pub release: ReleaseName,
    pub namespace: Namespace,
    pub values: Value,
    /// Where errors point.
    pub place: Span,
}

pub struct Render {
    pub component: ComponentName,
    pub request: RenderRequest,
    pub result: Arc<Rendered>,
    /// A second render, if that came out differently.
    pub repeat: Option<Arc<Rendered>>,
    /// What it gives on other occasions than an install, where that differs.
    pub otherwise: BTreeMap<Occasion, Arc<Rendered>>,
}

/// What a cluster of this version serves, in both forms that charts ask for.
pub fn built_in_apis(version: &KubernetesVersion) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for api in apis::served_by(version) {
        names.insert(api.api_version.to_owned());
        names.insert(format!("{}/{}", api.api_version, api.kind.kind()));
    }
    names
}

/// The APIs that a cluster has before any chart is rendered.
pub fn known_apis<'a>(cluster: &Cluster, crds: impl Iterator<Item = &'a Crd>) -> BTreeSet<String> {
    let mut names = built_in_apis(&cluster.kubernetes);
    names.extend(crds.flat_map(apis_of));
    for api in &cluster.provides {
        let group_version = api.split('/').take(2).collect::<Vec<_>>().join("/");
        names.extend([api.clone(), group_version]);
    }
    names
}

fn apis_of(crd: &Crd) -> impl Iterator<Item = String> {
    crd.api_versions().flat_map(|api_version| [format!("{api_version}/{}", crd.kind.kind()), api_version])
}

/// What the charts of one stack are rendered with.
pub struct Renderer<'a> {
    pub world: &'a dyn World,
    pub locked: &'a Lock,
    pub kubernetes: &'a KubernetesVersion,
    pub known_apis: BTreeSet<String>,
}

/// One job on its way through the rounds.
struct Attempt<'a> {
    job: &'a RenderJob,
    request: RenderRequest,
    /// A failure may be for want of an API, so it counts only in the last round.
    brief: Result<Arc<RenderBrief>>,
    /// What an earlier round printed. If the last one prints the same, the chart is stable.
    earlier_output: Option<Digest>,
}

impl Renderer<'_> {
    /// The renders that succeeded; the others are in the report.
    pub fn render_all(&self, jobs: &[RenderJob], report: &mut Report) -> Vec<Render> {
        if jobs.is_empty() || report.keep(self.world.helm_version()).is_none() {
            return Vec::new();
        }
        let first_round: Vec<_> = jobs.par_iter().with_max_len(1).map(|job| self.first_attempt(job)).collect();
        let mut attempts: Vec<_> = first_round.into_iter().filter_map(|attempt| report.keep(attempt)).collect();
        if report.keep(self.repeat_until_apis_agree(&mut attempts)).is_none() {
            return Vec::new();
        }
        let finish = |attempt: &Attempt| self.finish(attempt).map_err(|errors| errors.or_at(&attempt.job.place));
        let finished: Vec<_> = attempts.par_iter().map(finish).collect();
        let finished: Vec<_> = finished.into_iter().map(|render| report.keep(render)).collect();
        for (render, attempt) in finished.iter().zip(&attempts) {
            for warning in render.iter().flat_map(|render| &render.result.warnings) {
                report.push(Diagnostic::warning(warning).at(&attempt.job.place));
            }
        }
        finished.into_iter().flatten().collect()
    }

    fn first_attempt<'j>(&self, job: &'j RenderJob) -> Result<Attempt<'j>> {
        let request = RenderRequest {
            chart: job.chart.clone(),
            chart_digest: self.open_pinned(&job.chart).map_err(|errors| errors.or_at(&job.place))?,
            release: job.release.clone(),
            namespace: job.namespace.clone(),
            values: Arc::new(job.values.clone()),
            kubernetes: self.kubernetes.full(),
            apis: self.known_apis.clone(),
            // This round doubles as the repeat.
            is_repeat: true,
            occasion: Occasion::Install,
        };
        Ok(Attempt { job, brief: self.world.render_in_brief(&request), request, earlier_output: None })
    }

    /// Opens a chart, and fails if its archive is not the one in the lock.
    fn open_pinned(&self, chart: &Chart) -> Result<Digest> {
        let Some(pin) = chart.lock_key().and_then(|key| self.locked.charts.get(&key)) else {
            return self.world.open_chart(chart, None);
        };
        let digest = self.world.open_chart(chart, pinned_digest(pin).as_ref())?;
        let found = archive_pin(&digest);
        if found != *pin {
            let message =
                format!("the archive of {chart} is not the one in {LOCK_FILE}\nlocked: {pin}\nfound:  {found}");
            return Diagnostic::error(message)
                .hint(
                    "a published version should never change; if you trust this one, run `aicr compile --update-lock`",
                )
                .into();
        }
        Ok(digest)
    }

    /// Renders in rounds until each chart has seen the CRDs that the others end up with.
    fn repeat_until_apis_agree(&self, attempts: &mut [Attempt]) -> Result<()> {
        for _ in 0..MAX_ROUNDS {
            let visible: Vec<_> = (0..attempts.len()).map(|viewer| self.apis_visible_to(viewer, attempts)).collect();
            let outdated = attempts.iter_mut().zip(visible).filter(|(attempt, apis)| attempt.request.apis != *apis);
            let outdated: Vec<_> = outdated.collect();
            if outdated.is_empty() {
                return Ok(());
            }
            outdated.into_par_iter().with_max_len(1).for_each(|(attempt, apis)| self.render_again(attempt, apis));
        }
        Diagnostic::error("the charts of this cluster keep changing their CRDs in answer to one another's")
            .hint("switch such CRDs on or off in the charts' values")
            .into()
    }

    /// As at a first install, a chart sees its own `crds/` but not the CRDs that it is about to template.
    fn apis_visible_to(&self, viewer: usize, attempts: &[Attempt]) -> BTreeSet<String> {
        let mut names = self.known_apis.clone();
        for (index, attempt) in attempts.iter().enumerate() {
            let Ok(brief) = &attempt.brief else { continue };
            names.extend(brief.plain_crds.iter().flat_map(apis_of));
            if index != viewer {
                names.extend(brief.templated_crds.iter().flat_map(apis_of));
            }
        }
        names
    }

    fn render_again(&self, attempt: &mut Attempt, apis: BTreeSet<String>) {
        if let (None, Ok(brief)) = (&attempt.earlier_output, &attempt.brief) {
            attempt.earlier_output = Some(brief.output.clone());
        }
        attempt.request.apis = apis;
        attempt.request.is_repeat = false;
        attempt.brief = self.world.render_in_brief(&attempt.request);
    }

    /// Loads the objects, and renders once more unless two rounds have already printed the same.
    fn finish(&self, attempt: &Attempt) -> Result<Render> {
        attempt.brief.clone()?;
        let request = RenderRequest { is_repeat: false, ..attempt.request.clone() };
        let again = RenderRequest { is_repeat: true, ..attempt.request.clone() };
        let output = &self.world.render_in_brief(&request)?.output;
        let is_stable =
            attempt.earlier_output.as_ref() == Some(output) || self.world.render_in_brief(&again)?.output == *output;
        let result = self.world.render(&request)?;
        Ok(Render {
            otherwise: self.on_other_occasions(&request, output)?,
            component: attempt.job.component.clone(),
            repeat: if is_stable { None } else { Some(self.world.render(&again)?) },
            result,
            request,
        })
    }

    fn on_other_occasions(&self, request: &RenderRequest, usual: &Digest) -> Result<BTreeMap<Occasion, Arc<Rendered>>> {
        let outline = self.world.chart_outline(&request.chart)?;
        let mut renders = BTreeMap::new();
        for (occasion, may_matter) in
            [(Occasion::Upgrade, outline.tells_install_from_upgrade), (Occasion::Lookups, outline.calls_lookup)]
        {
            let trial = RenderRequest { occasion, ..request.clone() };
            // A chart that refuses, as some do an upgrade without a cluster, says nothing about its objects.
            if may_matter && self.world.render_in_brief(&trial).is_ok_and(|brief| brief.output != *usual) {
                renders.insert(occasion, self.world.render(&trial)?);
            }
        }
        Ok(renders)
    }
}

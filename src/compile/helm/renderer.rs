//! Renders a stack's charts, each knowing the APIs that the others add.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rayon::prelude::*;
use serde_json::Value;

use super::Helm;
use super::chart::Chart;
use super::outline::ChartOutline;
use super::precedent::{Precedent, Precedents};
use super::render::{Occasion, RenderBrief, RenderRequest, Rendered, unless_refused};
use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::digest::Digest;
use crate::base::parallel::largest_first;
use crate::base::source::Span;
use crate::kubernetes::{Crd, KubernetesVersion, Namespace, apis};
use crate::language::{Cluster, ComponentName, ReleaseName};
use crate::store::{LOCK_FILE, Lock, archive_pin, pinned_digest};

/// A chart's CRDs can depend on another's; real stacks need two rounds.
const MAX_ROUNDS: usize = 6;

/// A chart that is to be rendered.
pub struct RenderJob {
    pub component: ComponentName,
    pub chart: Chart,
    pub release: ReleaseName,
    pub namespace: Namespace,
    pub values: Arc<Value>,
    /// Where errors point.
    pub place: Span,
}

impl RenderJob {
    pub fn request(&self, digest: Digest, version: &KubernetesVersion, apis: Arc<BTreeSet<String>>) -> RenderRequest {
        RenderRequest {
            chart: self.chart.clone(),
            chart_digest: digest,
            release: self.release.clone(),
            namespace: self.namespace.clone(),
            values: self.values.clone(),
            kubernetes: version.full(),
            apis,
            is_repeat: false,
            occasion: Occasion::Install,
        }
    }
}

pub struct Render {
    pub component: ComponentName,
    pub request: RenderRequest,
    pub result: Arc<Rendered>,
    /// A second render, if that came out differently.
    pub repeat: Option<Arc<Rendered>>,
    /// What it gives on other occasions than an install, where that differs.
    pub otherwise: BTreeMap<Occasion, Arc<Rendered>>,
    /// Another cluster's render, from which only its changed values set this one apart.
    pub precedent: Option<Arc<Precedent>>,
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
    pub helm: &'a dyn Helm,
    pub locked: &'a Lock,
    pub kubernetes: &'a KubernetesVersion,
    pub known_apis: Arc<BTreeSet<String>>,
    pub precedents: &'a Precedents,
}

type OpenJob<'a> = (&'a RenderJob, RenderRequest, Arc<ChartOutline>);

/// One job on its way through the rounds.
struct Attempt<'a> {
    job: &'a RenderJob,
    request: RenderRequest,
    /// A failure may be for want of an API, so it counts only in the last round.
    brief: Result<Arc<RenderBrief>>,
    first_round: FirstRound,
    outline: Arc<ChartOutline>,
    /// Whether the chart can neither make anything up nor tell one occasion from another.
    is_pure: bool,
}

impl Attempt<'_> {
    /// Whether its last render is the output for a cluster with these APIs.
    fn is_done_for(&self, apis: &BTreeSet<String>) -> bool {
        let purity = if self.is_pure { self.outline.purity.as_ref() } else { None };
        let mut differing = self.request.apis.symmetric_difference(apis);
        !self.request.is_repeat && differing.all(|api| purity.is_some_and(|purity| !purity.reads(api)))
    }
}

/// It finds the CRDs. Unless the chart is pure, it is a repeat and a trial in one, to be held against the last round.
struct FirstRound {
    request: RenderRequest,
    brief: Result<Arc<RenderBrief>>,
    /// If there are any, the brief may be that of one of these, and so shows nothing.
    precedents: Vec<Arc<Precedent>>,
}

impl Renderer<'_> {
    /// The renders that succeeded; the others are in the report.
    pub fn render_all(&self, jobs: &[RenderJob], report: &mut Report) -> Vec<Render> {
        if jobs.is_empty() || report.keep(self.helm.helm_version()).is_none() {
            return Vec::new();
        }
        let opened: Vec<_> = jobs.par_iter().with_max_len(1).map(|job| self.open(job)).collect();
        let opened: Vec<_> = opened.into_iter().filter_map(|each| report.keep(each)).collect();
        let first_round = largest_first(opened, |(_, _, outline)| outline.bytes, |each| self.first_attempt(each));
        let mut attempts: Vec<_> = first_round.into_iter().filter_map(|attempt| report.keep(attempt)).collect();
        if report.keep(self.repeat_until_apis_agree(&mut attempts)).is_none() {
            return Vec::new();
        }
        let finish = |attempt: &Attempt| self.finish(attempt).map_err(|errors| errors.or_at(&attempt.job.place));
        let finished = largest_first(&attempts, |attempt| attempt.outline.bytes, finish);
        let finished: Vec<_> = finished.into_iter().map(|render| report.keep(render)).collect();
        for (render, attempt) in finished.iter().zip(&attempts) {
            for warning in render.iter().flat_map(|render| &render.result.warnings) {
                report.push(Diagnostic::warning(warning).at(&attempt.job.place));
            }
        }
        finished.into_iter().flatten().collect()
    }

    fn open<'j>(&self, job: &'j RenderJob) -> Result<OpenJob<'j>> {
        let at_job = |errors: Report| errors.or_at(&job.place);
        let chart_digest = open_pinned(self.helm, self.locked, &job.chart).map_err(at_job)?;
        let request = job.request(chart_digest, self.kubernetes, self.known_apis.clone());
        Ok((job, request, self.helm.chart_outline(&job.chart).map_err(at_job)?))
    }

    fn first_attempt<'j>(&self, (job, request, outline): OpenJob<'j>) -> Result<Attempt<'j>> {
        let trials = &outline.occasions.trials;
        let is_pure = trials.is_empty()
            && outline.purity.as_ref().is_some_and(|each| each.holds_with(outline.defaults(), &job.values));
        let repeat = request.repeated(trials.first().copied().unwrap_or(Occasion::Install));
        let precedents = self.precedents.like(&repeat);
        // A pure chart's first round is its last, unless its precedent needed another.
        let is_likely_final = is_pure && precedents.first().is_none_or(|each| each.request.apis == request.apis);
        let (request, brief) = match precedents.first() {
            _ if is_likely_final => (request.clone(), self.helm.render_in_brief(&request)),
            Some(precedent) => (repeat.clone(), precedent.first_brief.clone()),
            None => (repeat.clone(), self.helm.render_in_brief(&repeat)),
        };
        unless_refused(brief.clone()).map_err(|errors| errors.or_at(&job.place))?;
        let first_round = FirstRound { request: repeat, brief: brief.clone(), precedents };
        Ok(Attempt { job, request, brief, first_round, outline, is_pure })
    }

    /// Renders in rounds until each chart has seen the CRDs that the others end up with.
    fn repeat_until_apis_agree(&self, attempts: &mut [Attempt]) -> Result<()> {
        for _ in 0..MAX_ROUNDS {
            let visible: Vec<_> = (0..attempts.len()).map(|viewer| self.apis_visible_to(viewer, attempts)).collect();
            let mut outdated: Vec<_> = attempts.iter_mut().zip(visible).collect();
            outdated.retain(|(attempt, apis)| !attempt.is_done_for(apis));
            if outdated.is_empty() {
                return Ok(());
            }
            largest_first(
                outdated,
                |(attempt, _)| attempt.outline.bytes,
                |(attempt, apis)| self.render_again(attempt, apis),
            );
        }
        Diagnostic::error("the charts keep changing their CRDs depending on each other's CRDs")
            .hint("enable or disable those CRDs explicitly in the charts' values")
            .into()
    }

    /// As at a first install, a chart sees its own `crds/` but not the CRDs that it is about to template.
    fn apis_visible_to(&self, viewer: usize, attempts: &[Attempt]) -> BTreeSet<String> {
        let mut names = (*self.known_apis).clone();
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
        attempt.request.apis = Arc::new(apis);
        attempt.request.is_repeat = false;
        attempt.request.occasion = Occasion::Install;
        attempt.brief = self.helm.render_in_brief(&attempt.request);
    }

    /// Loads the objects, and renders again for whatever neither the first round nor a precedent has shown.
    fn finish(&self, attempt: &Attempt) -> Result<Render> {
        let Attempt { job, request, brief, first_round, outline, is_pure } = attempt;
        let output = &brief.clone()?.output;
        let result = self.helm.render(request)?;
        let precedent = first_round.precedents.iter().find(|each| each.explains(request, &result)).cloned();
        let is_as_at_first =
            first_round.precedents.is_empty() && first_round.brief.as_ref().is_ok_and(|each| each.output == *output);

        let mut trials = outline.occasions.trials.clone();
        let mut added_apis = request.apis.difference(&self.known_apis);
        if precedent.as_ref().is_some_and(|each| each.settles_the_trials(request, outline)) {
            trials.clear();
        } else if is_as_at_first && !added_apis.any(|api| outline.occasions.need(api)) {
            trials.retain(|occasion| *occasion != first_round.request.occasion);
        }
        let (otherwise, is_as_in_a_trial) = self.run_trials(request, output, trials)?;

        let again = request.repeated(Occasion::Install);
        let is_stable = *is_pure
            || precedent.is_some()
            || is_as_at_first
            || is_as_in_a_trial
            || self.helm.render_in_brief(&again)?.output == *output;
        if is_stable && precedent.is_none() {
            let known = Precedent {
                request: request.clone(),
                result: result.clone(),
                first_brief: first_round.brief.clone(),
                is_same_on_all_occasions: otherwise.is_empty(),
            };
            self.precedents.add(&first_round.request, known);
        }
        let repeat = if is_stable { None } else { Some(self.helm.render(&again)?) };
        Ok(Render { component: job.component.clone(), request: request.clone(), result, repeat, otherwise, precedent })
    }

    /// The renders that differ from the `usual` output, and whether any did not.
    fn run_trials(
        &self,
        request: &RenderRequest,
        usual: &Digest,
        mut trials: Vec<Occasion>,
    ) -> Result<(BTreeMap<Occasion, Arc<Rendered>>, bool)> {
        let (mut different, mut is_any_the_same) = (BTreeMap::new(), false);
        while let Some(occasion) = trials.pop() {
            let trial = request.repeated(occasion);
            match unless_refused(self.helm.render_in_brief(&trial))? {
                Some(brief) if brief.output == *usual => is_any_the_same = true,
                _ if occasion == Occasion::UpgradeWithLookups => trials.extend([Occasion::Upgrade, Occasion::Lookups]),
                Some(_) => drop(different.insert(occasion, self.helm.render(&trial)?)),
                // A chart that refuses, as some do an upgrade without a cluster, says nothing about its objects.
                None => {}
            }
        }
        Ok((different, is_any_the_same))
    }
}

/// Opens a chart, and fails if its archive is not the one in the lock.
pub fn open_pinned(helm: &dyn Helm, locked: &Lock, chart: &Chart) -> Result<Digest> {
    let Some(pin) = chart.lock_key().and_then(|key| locked.charts.get(&key)) else {
        return helm.open_chart(chart, None);
    };
    let digest = helm.open_chart(chart, pinned_digest(pin).as_ref())?;
    let found = archive_pin(&digest);
    if found != *pin {
        let message = format!("the archive of {chart} does not match {LOCK_FILE}\nlocked: {pin}\nfound:  {found}");
        return Diagnostic::error(message)
            .hint(
                "a published version should never change; if you trust this archive, run `aicr compile --update-lock`",
            )
            .into();
    }
    Ok(digest)
}

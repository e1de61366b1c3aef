//! Renders a cluster's charts so that each chart sees the APIs that the other charts add.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rayon::prelude::*;
use serde_json::Value;

use super::Helm;
use super::analysis::ChartAnalysis;
use super::chart::Chart;
use super::render::{RenderMode, RenderRequest, RenderSummary, Rendered, unless_refused};
use super::render_modes::modes_of_actions;
use super::variants::{Families, Variant};
use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::digest::Digest;
use crate::base::parallel::largest_first;
use crate::base::source::Span;
use crate::kubernetes::{Crd, KubernetesVersion, Namespace, apis};
use crate::language::{Cluster, ComponentName, ReleaseName};
use crate::store::{LOCK_FILE, Lock, archive_pin, pinned_digest};

/// One chart's CRDs can depend on another's. Real clusters need two rounds.
const MAX_ROUNDS: usize = 6;

/// A chart to render for a component.
pub struct RenderJob {
    pub component: ComponentName,
    pub chart: Chart,
    pub release: ReleaseName,
    pub namespace: Namespace,
    pub values: Arc<Value>,
    /// The source location for errors and warnings.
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
            mode: RenderMode::Install,
            batch: None,
        }
    }
}

pub struct Render {
    pub component: ComponentName,
    pub request: RenderRequest,
    pub analysis: Arc<ChartAnalysis>,
    pub result: Arc<Rendered>,
    /// The second render, if it differs from the first.
    pub repeat: Option<Arc<Rendered>>,
    /// The result in each render mode whose output differs from that of an install.
    pub by_mode: BTreeMap<RenderMode, Arc<Rendered>>,
}

/// Returns the built-in APIs of a Kubernetes version, both as `group/version` and as `group/version/Kind`.
pub fn built_in_apis(version: &KubernetesVersion) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for api in apis::served_by(version) {
        names.insert(api.api_version.to_owned());
        names.insert(format!("{}/{}", api.api_version, api.kind.kind()));
    }
    names
}

/// Returns the APIs that a cluster has before any chart is rendered.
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

/// Renders the charts of one cluster.
pub struct Renderer<'a> {
    pub helm: &'a dyn Helm,
    pub locked: &'a Lock,
    pub kubernetes: &'a KubernetesVersion,
    pub known_apis: Arc<BTreeSet<String>>,
    pub families: &'a Families,
}

type OpenJob<'a> = (&'a RenderJob, RenderRequest, Arc<ChartAnalysis>);

/// The state of one job between rounds.
struct Attempt<'a> {
    job: &'a RenderJob,
    request: RenderRequest,
    /// The latest render. A missing API may cause a failure, so only a failure in the last round is reported.
    summary: Result<Arc<RenderSummary>>,
    first_round: FirstRound,
    analysis: Arc<ChartAnalysis>,
    /// Whether the chart generates nothing random and renders the same in every render mode.
    is_pure: bool,
}

impl Attempt<'_> {
    /// Returns whether the latest render is the final output for a cluster with these APIs.
    fn is_done_for(&self, apis: &BTreeSet<String>) -> bool {
        let purity = if self.is_pure { self.analysis.purity.as_ref() } else { None };
        let mut differing = self.request.apis.symmetric_difference(apis);
        !self.request.is_repeat && differing.all(|api| purity.is_some_and(|purity| !purity.reads(api)))
    }
}

/// The first render, which finds the chart's CRDs.
/// For an impure chart it also serves as the repeat and as a test render, and is compared with the last round.
struct FirstRound {
    request: RenderRequest,
    summary: Result<Arc<RenderSummary>>,
}

impl Renderer<'_> {
    /// Returns the successful renders, and adds the failures to `report`.
    pub fn render_all(&self, jobs: &[&RenderJob], report: &mut Report) -> Vec<Render> {
        if jobs.is_empty() || report.keep(self.helm.helm_version()).is_none() {
            return Vec::new();
        }
        let opened: Vec<_> = jobs.par_iter().with_max_len(1).map(|job| self.open(job)).collect();
        let opened: Vec<_> = opened.into_iter().filter_map(|each| report.keep(each)).collect();
        let first_round = largest_first(opened, |(_, _, analysis)| analysis.bytes, |each| self.first_attempt(each));
        let mut attempts: Vec<_> = first_round.into_iter().filter_map(|attempt| report.keep(attempt)).collect();
        if report.keep(self.repeat_until_apis_agree(&mut attempts)).is_none() {
            return Vec::new();
        }
        let finish = |attempt: &Attempt| self.finish(attempt).map_err(|errors| errors.or_at(&attempt.job.place));
        let finished = largest_first(&attempts, |attempt| attempt.analysis.bytes, finish);
        let finished: Vec<_> = finished.into_iter().map(|render| report.keep(render)).collect();
        // Helm renders the same, so only the author of a chart can act on these warnings.
        for (render, attempt) in finished.iter().zip(&attempts).filter(|(_, each)| each.job.chart.lock_key().is_none())
        {
            for warning in render.iter().flat_map(|render| &render.result.warnings) {
                let name = format!("template/{}", attempt.job.component);
                report.push(
                    Diagnostic::warning(warning).at(&attempt.job.place).hint("fix the template").acceptable(&name),
                );
            }
        }
        finished.into_iter().flatten().collect()
    }

    fn open<'j>(&self, job: &'j RenderJob) -> Result<OpenJob<'j>> {
        let at_job = |errors: Report| errors.or_at(&job.place);
        let chart_digest = open_pinned(self.helm, self.locked, &job.chart).map_err(at_job)?;
        let mut request = job.request(chart_digest, self.kubernetes, self.known_apis.clone());
        if !self.families.is_empty() {
            request.batch = self.families.batch_of(&Variant::new(
                &job.chart,
                &job.release,
                &job.namespace,
                self.kubernetes,
                &job.values,
            ));
        }
        Ok((job, request, self.helm.chart_analysis(&job.chart).map_err(at_job)?))
    }

    fn first_attempt<'j>(&self, (job, request, analysis): OpenJob<'j>) -> Result<Attempt<'j>> {
        let modes = &analysis.modes.test_modes;
        let is_pure = modes.is_empty() && analysis.purity.as_ref().is_some_and(|each| each.holds_with(&job.values));
        let repeat = request.repeated(modes.first().copied().unwrap_or(RenderMode::Install));
        let request = if is_pure { request } else { repeat.clone() };
        let summary = self.helm.render_summary(&request);
        unless_refused(summary.clone()).map_err(|errors| errors.or_at(&job.place))?;
        let first_round = FirstRound { request: repeat, summary: summary.clone() };
        Ok(Attempt { job, request, summary, first_round, analysis, is_pure })
    }

    /// Renders in rounds until each chart has seen the final CRDs of the other charts.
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
                |(attempt, _)| attempt.analysis.bytes,
                |(attempt, apis)| self.render_again(attempt, apis),
            );
        }
        Diagnostic::error("the charts keep changing their CRDs depending on each other's CRDs")
            .hint("enable or disable those CRDs explicitly in the charts' values")
            .into()
    }

    /// As in a first `helm install`, a chart sees its own `crds/` but not its own templated CRDs.
    fn apis_visible_to(&self, viewer: usize, attempts: &[Attempt]) -> BTreeSet<String> {
        let mut names = (*self.known_apis).clone();
        for (index, attempt) in attempts.iter().enumerate() {
            let Ok(summary) = &attempt.summary else { continue };
            names.extend(summary.plain_crds.iter().flat_map(apis_of));
            if index != viewer {
                names.extend(summary.templated_crds.iter().flat_map(apis_of));
            }
        }
        names
    }

    fn render_again(&self, attempt: &mut Attempt, apis: BTreeSet<String>) {
        attempt.request.apis = Arc::new(apis);
        attempt.request.is_repeat = false;
        attempt.request.mode = RenderMode::Install;
        attempt.summary = self.helm.render_summary(&attempt.request);
    }

    /// Loads the objects, and runs the test renders and the repeat unless earlier renders make them unnecessary.
    fn finish(&self, attempt: &Attempt) -> Result<Render> {
        let Attempt { job, request, summary, first_round, analysis, is_pure } = attempt;
        let output = &summary.clone()?.output;
        let result = self.helm.render(request)?;
        let matches_first_round = first_round.summary.as_ref().is_ok_and(|each| each.output == *output);

        let mut modes = analysis.modes.test_modes.clone();
        let mut added_apis = request.apis.difference(&self.known_apis);
        if matches_first_round && !added_apis.any(|api| analysis.modes.need(api)) {
            modes.retain(|mode| *mode != first_round.request.mode);
        }
        modes.extend(modes_of_actions(&analysis.actions_in_values(&request.values)));
        let (by_mode, matches_test_render) = self.run_test_renders(request, output, modes)?;

        let again = request.repeated(RenderMode::Install);
        let is_stable = *is_pure
            || matches_first_round
            || matches_test_render
            || self.helm.render_summary(&again)?.output == *output;
        let repeat = if is_stable { None } else { Some(self.helm.render(&again)?) };
        let (component, request, analysis) = (job.component.clone(), request.clone(), analysis.clone());
        Ok(Render { component, request, analysis, result, repeat, by_mode })
    }

    /// Returns the test renders that differ from the `usual` output, and whether any test render matched it.
    fn run_test_renders(
        &self,
        request: &RenderRequest,
        usual: &Digest,
        mut modes: Vec<RenderMode>,
    ) -> Result<(BTreeMap<RenderMode, Arc<Rendered>>, bool)> {
        let (mut different, mut is_any_the_same) = (BTreeMap::new(), false);
        while let Some(mode) = modes.pop() {
            let test_render = request.repeated(mode);
            match unless_refused(self.helm.render_summary(&test_render))? {
                Some(summary) if summary.output == *usual => is_any_the_same = true,
                _ if mode == RenderMode::UpgradeWithLookups => modes.extend([RenderMode::Upgrade, RenderMode::Lookups]),
                Some(_) => drop(different.insert(mode, self.helm.render(&test_render)?)),
                // Some charts refuse to upgrade without a cluster. A failed render says nothing about the objects.
                None => {}
            }
        }
        Ok((different, is_any_the_same))
    }
}

/// Opens a chart, and fails if its archive does not match the hash in `aicr.lock`.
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

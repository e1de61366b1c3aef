//! Renders a stack's charts, each knowing the APIs that the others add.

use std::collections::BTreeSet;
use std::sync::Arc;

use rayon::prelude::*;
use serde_json::json;

use super::Expanded;
use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::digest::Digest;
use crate::compile::resolve::Stack;
use crate::host::helm::output::Rendered;
use crate::host::helm::{Helm, Outline, Request};
use crate::kubernetes::{Crd, KubernetesVersion, apis};

/// A chart's CRDs can depend on another's; real stacks settle in the second round.
const MAX_ROUNDS: usize = 5;

pub struct Render {
    /// The index of its component.
    pub owner: usize,
    pub chart: Digest,
    pub result: Arc<Rendered>,
    /// A second render, if that came out differently.
    pub repeat: Option<Arc<Rendered>>,
}

/// What a cluster of this version serves, in both forms that charts ask for.
pub fn built_in_apis(version: &KubernetesVersion) -> BTreeSet<String> {
    apis::served_by(version)
        .flat_map(|api| [api.api_version.to_owned(), format!("{}/{}", api.api_version, api.kind.kind())])
        .collect()
}

fn apis_of(crd: &Crd) -> impl Iterator<Item = String> {
    let group_versions = crd.versions.iter().map(|version| format!("{}/{version}", crd.kind.group()));
    group_versions.flat_map(|group_version| [format!("{group_version}/{}", crd.kind.kind()), group_version])
}

pub fn charts(stack: &Stack, all: &[Expanded], helm: &Helm, report: &mut Report) -> Vec<Render> {
    let mut base = built_in_apis(&stack.cluster.kubernetes);
    base.extend(all.iter().flat_map(Expanded::crds).flat_map(apis_of));
    for api in &stack.cluster.provides {
        base.extend([api.clone(), api.split('/').take(2).collect::<Vec<_>>().join("/")]);
    }
    let mut wanted = Vec::new();
    for (owner, component) in all.iter().map(|expanded| expanded.component).enumerate() {
        let values = &component.spec.values;
        wanted.extend(
            component.chart.as_ref().filter(|_| component.linking.is_none()).map(|chart| (owner, chart, json!(values))),
        );
        wanted.extend(
            component.manifest_chart.as_ref().map(|chart| (owner, chart, json!({component.name.as_str(): values}))),
        );
    }
    if wanted.is_empty() || report.keep(helm.require()).is_none() {
        return Vec::new();
    }
    let place = |owner: usize| all[owner].component.place(&["chart"]);
    let opened: Vec<_> =
        wanted.into_par_iter().map(|(owner, chart, values)| (owner, helm.chart(chart), values)).collect();
    let (owners, requests): (Vec<_>, Vec<_>) = opened
        .into_iter()
        .filter_map(|(owner, chart, values)| {
            let component = all[owner].component;
            let request = Request {
                chart: report.keep(chart.map_err(|errors| errors.or_at(place(owner))))?,
                release: component.release.clone(),
                namespace: component.namespace.clone(),
                values: Arc::new(values),
                kubernetes: stack.cluster.kubernetes.full(),
                apis: base.clone(),
                is_repeat: true,
            };
            Some((owner, request))
        })
        .unzip();

    let Some(settled) = report.keep(settle(requests, &base, helm)) else { return Vec::new() };
    let finished: Vec<_> = settled
        .into_par_iter()
        .zip(owners)
        .map(|(attempt, owner)| finish(attempt, owner, helm).map_err(|errors| errors.or_at(place(owner))))
        .collect();
    let renders: Vec<_> = finished.into_iter().filter_map(|render| report.keep(render)).collect();
    for render in &renders {
        render
            .result
            .warnings
            .iter()
            .for_each(|warning| report.push(Diagnostic::warning(warning).at(place(render.owner))));
    }
    renders
}

struct Attempt {
    request: Request,
    outline: Result<Arc<Outline>>,
    /// What the first round printed, which can stand in for the repeat.
    earlier: Option<Digest>,
}

/// Renders in rounds until no chart's APIs change. A failure may be for want of an API, so it counts only then.
fn settle(requests: Vec<Request>, base: &BTreeSet<String>, helm: &Helm) -> Result<Vec<Attempt>> {
    let first = requests.into_par_iter().with_max_len(1).map(|request| Attempt {
        outline: helm.outline(&request),
        request,
        earlier: None,
    });
    let mut attempts: Vec<_> = first.collect();
    for _ in 0..MAX_ROUNDS {
        // As at a first install, a chart sees its own `crds/` but not the CRDs that it is about to template.
        let visible_to = |viewer: usize| {
            let outlines = attempts
                .iter()
                .enumerate()
                .filter_map(|(index, attempt)| Some((index, attempt.outline.as_ref().ok()?)));
            let crds = outlines.flat_map(|(index, outline)| {
                outline.crds.iter().filter(move |(_, is_template)| index != viewer || !is_template)
            });
            crds.flat_map(|(crd, _)| apis_of(crd)).chain(base.iter().cloned()).collect::<BTreeSet<_>>()
        };
        let visible: Vec<_> = (0..attempts.len()).map(visible_to).collect();
        if attempts.iter().zip(&visible).all(|(attempt, apis)| attempt.request.apis == *apis) {
            return Ok(attempts);
        }
        attempts
            .par_iter_mut()
            .zip(visible)
            .with_max_len(1)
            .filter(|(attempt, apis)| attempt.request.apis != *apis)
            .for_each(|(attempt, apis)| {
                attempt.request.apis = apis;
                attempt.request.is_repeat = false;
                let earlier = std::mem::replace(&mut attempt.outline, helm.outline(&attempt.request));
                attempt.earlier = attempt.earlier.take().or(earlier.ok().map(|outline| outline.output.clone()));
            });
    }
    Diagnostic::error("the charts of this cluster keep changing their CRDs in answer to one another's")
        .hint("switch such CRDs on or off in the charts' values")
        .into()
}

/// Loads the objects, and renders once more unless two rounds have already printed the same.
fn finish(attempt: Attempt, owner: usize, helm: &Helm) -> Result<Render> {
    attempt.outline?;
    let [request, again] = [false, true].map(|is_repeat| Request { is_repeat, ..attempt.request.clone() });
    let output = &helm.outline(&request)?.output;
    let is_stable = attempt.earlier.as_ref() == Some(output) || helm.outline(&again)?.output == *output;
    let repeat = if is_stable { None } else { Some(helm.objects(&again)?) };
    Ok(Render { owner, chart: again.chart.digest.clone(), result: helm.objects(&request)?, repeat })
}

//! Runs batches, checks each against a plain run, and holds their results until the clusters ask for them.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use super::charts::OpenChart;
use super::output::HelmOutput;
use crate::base::diagnostic::Result;
use crate::base::digest::Digest;
use crate::base::memo::Memo;
use crate::compile::helm::batch::{DRIVER_FILE, Layout, Replacements, replace, split_output};
use crate::compile::helm::render::RenderRequest;
use crate::compile::helm::variants::changes;

/// A batch costs two runs of Helm, and a fraction of a run for each variant.
const FEWEST_OTHERS: usize = 4;

/// Runs Helm on a copy of a chart.
pub type Run<'a> = &'a dyn Fn(&OpenChart, &RenderRequest) -> Result<HelmOutput>;

/// Helm's output for one variant, and how the other variants differ from it, by the hash of their requests.
type Unclaimed = (HelmOutput, BTreeMap<Digest, Replacements>);

pub struct Batches {
    /// By the hash of the request of a batch's first member. The output is dropped when every variant has been claimed.
    results: Memo<Digest, Arc<Mutex<Option<Unclaimed>>>>,
}

impl Default for Batches {
    fn default() -> Self {
        Self { results: Memo::of_last(64 * rayon::current_num_threads()) }
    }
}

impl Batches {
    /// Returns Helm's output for a request. `is_wanted` says whether another request lacks a render, and would
    /// use the same copy of the chart with the same `flags`.
    pub fn render(
        &self,
        chart: &OpenChart,
        request: &RenderRequest,
        flags: &[String],
        is_wanted: &dyn Fn(&RenderRequest) -> bool,
        run: Run,
    ) -> Result<HelmOutput> {
        let Some(batch) = &request.batch else { return run(chart, request) };
        let request_of =
            |member| RenderRequest { values: Arc::new(batch.values_of(member, &request.values)), ..request.clone() };
        let mut plain = None;
        let results = self.results.get(Digest::of_unsorted(&(request_of(0).digest(), &chart.digest, flags)), || {
            let own = plain.insert(run(chart, request));
            let others = BTreeMap::from_iter((0..batch.size()).map(request_of).map(|each| (each.digest(), each)));
            let others = others.into_values().filter(|each| each.values != request.values && is_wanted(each)).collect();
            Arc::new(Mutex::new(own.as_ref().ok().and_then(|own| run_batch(chart, (request, own), others, flags, run))))
        });
        if let Some(plain) = plain {
            return plain;
        }
        let mut unclaimed = results.lock().unwrap_or_else(PoisonError::into_inner);
        let claimed = unclaimed.as_mut().and_then(|(output, variants)| {
            let text = replace(&output.text, &variants.remove(&request.digest())?)?;
            Some(HelmOutput { text, unknown_hooks: output.unknown_hooks.clone() })
        });
        unclaimed.take_if(|(_, variants)| variants.is_empty());
        drop(unclaimed);
        claimed.map_or_else(|| run(chart, request), Ok)
    }
}

/// Returns `None` if the batch fails, or if it does not give exactly the `plain` output for the `own` request.
fn run_batch(
    chart: &OpenChart,
    (own, plain): (&RenderRequest, &HelmOutput),
    mut others: Vec<RenderRequest>,
    flags: &[String],
    run: Run,
) -> Option<Unclaimed> {
    if others.len() < FEWEST_OTHERS {
        return None;
    }
    let mut files = chart.files().ok()?;
    let layout = Layout::of(&files)?;
    // A flag overrides a value, and a batch would override the flag.
    let is_in_a_flag =
        |keys: &[String]| keys.last().is_none_or(|key| flags.iter().any(|flag| flag.replace('\\', "").contains(key)));
    others.retain(|other| {
        changes(&own.values, &other.values).iter().all(|change| layout.allows(change) && !is_in_a_flag(&change.0))
    });
    if others.len() < FEWEST_OTHERS {
        return None;
    }
    let base = &others[0];
    let variants =
        Vec::from_iter([own].into_iter().chain(&others[1..]).map(|each| changes(&base.values, &each.values)));
    files.insert(DRIVER_FILE.into(), layout.driver(&variants));
    let output = run(&chart.with_files(files).ok()?, base).ok()?;
    let (text, mut replacements) = split_output(&output.text).filter(|(_, all)| all.len() == others.len())?;
    if replace(&text, &replacements[0].replace(Vec::new())?)? != plain.text
        || output.unknown_hooks != plain.unknown_hooks
    {
        return None;
    }
    let variants = others.iter().zip(replacements).filter_map(|(request, each)| Some((request.digest(), each?)));
    Some((HelmOutput { text, ..output }, variants.collect()))
}

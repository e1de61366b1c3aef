//! Runs work on all cores, and keeps results and diagnostics in input order.

use rayon::prelude::*;

use super::diagnostic::{Report, Result};

/// Below this many files, one thread finishes reading or writing before another could start.
pub const FILES_FOR_ONE_CORE: usize = 100;

/// Runs `work` on every item. If any item fails, returns the errors of all items.
pub fn in_parallel<I: Sync, T: Send>(
    items: &[I],
    report: &mut Report,
    work: impl Fn(&I, &mut Report) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let run_one = |item| {
        let mut own_report = Report::default();
        let result = work(item, &mut own_report);
        (own_report.keep(result), own_report)
    };
    let results: Vec<_> = items.par_iter().map(run_one).collect();
    let mut values = Vec::new();
    for (value, own_report) in results {
        values.extend(value);
        report.merge(own_report);
    }
    report.checkpoint()?;
    Ok(values)
}

/// Runs slow `work` on every item, largest first, so that no large item is left to run alone at the end.
pub fn largest_first<I: Send, T: Send>(
    items: impl IntoIterator<Item = I>,
    size_of: impl Fn(&I) -> usize,
    work: impl Fn(I) -> T + Sync,
) -> Vec<T> {
    let mut numbered = Vec::from_iter(items.into_iter().enumerate());
    numbered.sort_by_key(|(_, item)| std::cmp::Reverse(size_of(item)));
    let mut results: Vec<_> = numbered.into_iter().par_bridge().map(|(number, item)| (number, work(item))).collect();
    results.sort_by_key(|(number, _)| *number);
    results.into_iter().map(|(_, result)| result).collect()
}

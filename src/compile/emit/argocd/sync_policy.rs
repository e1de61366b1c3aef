//! When an Application syncs, and how often it tries again.

use serde_json::{Value, json};

use super::hooks;
use crate::language::SyncMode;

/// What decides the policy of an Application below the root.
pub struct Needs<'a> {
    pub mode: SyncMode,
    pub timeout: u32,
    /// Whether a later commit may change its sources, which only the end of its retries lets through.
    pub has_changing_sources: bool,
    pub options: &'a [&'a str],
}

fn automated(retries: i64, longest_wait: u32, options: &[&str]) -> Value {
    json!({
        "automated": {"prune": true, "selfHeal": true},
        // Foreground deletion would collect what a resource owns before its finalizer has run.
        "syncOptions": ([&["PrunePropagationPolicy=background"], options].concat()),
        "retry": {"limit": retries, "refresh": true, "backoff": {"duration": "5s", "factor": 2, "maxDuration": format!("{longest_wait}s")}},
    })
}

/// The root writes only Applications and AppProjects, so it is automated whatever they are.
pub fn of_root(timeout: u32) -> Value {
    /// Each retry takes the newest commit; with the default timeout they last four hours.
    const RETRIES: i64 = 240;
    automated(RETRIES, timeout.div_ceil(10), &[])
}

/// For an Application that must neither sync nor delete anything.
pub fn inert() -> Value {
    json!({"syncOptions": ["Prune=false", "Delete=false"]})
}

pub fn of_child(Needs { mode, timeout, has_changing_sources, options }: Needs) -> Value {
    const WITHOUT_END: i64 = -1;
    const FEWEST_RETRIES: u32 = 5;
    const OPTIONS: [&str; 3] = [
        // Argo CD would otherwise wait, without end, for a workload that is unready and has not even changed.
        "ApplyOutOfSyncOnly=true",
        "SkipDryRunOnMissingResource=true",
        "RespectIgnoreDifferences=true",
    ];
    let options = [OPTIONS.as_slice(), options].concat();
    if mode == SyncMode::Manual {
        let retries = timeout.div_ceil(hooks::attempt_seconds(timeout, has_changing_sources)).max(FEWEST_RETRIES);
        let mut policy = automated(retries.into(), 5, &options);
        // With `refresh`, a retry would take a commit that nobody has approved.
        json_patch::merge(&mut policy, &json!({"automated": null, "retry": {"refresh": null}}));
        return policy;
    }
    let mut policy = if has_changing_sources {
        automated(timeout.div_ceil(10).into(), 5, &options)
    } else {
        automated(WITHOUT_END, timeout.div_ceil(20).clamp(5, 30), &options)
    };
    policy["automated"]["allowEmpty"] = true.into();
    policy
}

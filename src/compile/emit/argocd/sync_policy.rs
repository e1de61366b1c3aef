//! When an Application syncs, and how often it retries.

use serde_json::{Value, json};

use crate::language::SyncMode;

/// A closed gate fails the sync, so this is also how often a gate is checked.
const LONGEST_PAUSE_SECONDS: u32 = 10;

fn automated(retries: i64, longest_pause: u32, options: &[&str]) -> Value {
    const OPTIONS: [&str; 2] = [
        // Foreground deletion would collect what a resource owns before its finalizer has run.
        "PrunePropagationPolicy=background",
        // The root would otherwise replace every Application, and a child would wait for unchanged workloads.
        "ApplyOutOfSyncOnly=true",
    ];
    json!({
        "automated": {"prune": true, "selfHeal": true},
        "syncOptions": ([&OPTIONS, options].concat()),
        "retry": {"limit": retries, "refresh": true, "backoff": {"duration": "2s", "factor": 2, "maxDuration": format!("{longest_pause}s")}},
    })
}

/// The root writes only Applications and AppProjects, so it is automated even if they are manual.
pub fn of_root() -> Value {
    /// About four hours. Argo CD does not delete an Application while that is retrying.
    const RETRIES: i64 = 480;
    automated(RETRIES, 30, &[])
}

/// A manual sync gives up after about `timeout` seconds. An automated sync retries without end.
pub fn of_child(mode: SyncMode, timeout: u32, options: &[&str]) -> Value {
    const WITHOUT_END: i64 = -1;
    const FEWEST_RETRIES: u32 = 5;
    let options = [&["SkipDryRunOnMissingResource=true", "RespectIgnoreDifferences=true"], options].concat();
    let mut policy = automated(WITHOUT_END, LONGEST_PAUSE_SECONDS, &options);
    let changes = match mode {
        SyncMode::Automated => json!({"automated": {"allowEmpty": true}}),
        // With `refresh`, a retry would take a commit that nobody has approved.
        SyncMode::Manual => {
            let retries = timeout.div_ceil(LONGEST_PAUSE_SECONDS).max(FEWEST_RETRIES);
            json!({"automated": null, "retry": {"limit": retries, "refresh": null}})
        }
    };
    json_patch::merge(&mut policy, &changes);
    policy
}

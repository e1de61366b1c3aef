//! Generates an Application's `syncPolicy`: when it syncs, and how often it retries.

use serde_json::{Value, json};

use crate::language::{ApplicationSettings, SyncMode};

/// A closed gate fails the sync, so this is also how often a gate is checked.
const MAX_BACKOFF_SECONDS: u32 = 10;

fn automated(retries: i64, max_backoff: u32, options: &[&str]) -> Value {
    const OPTIONS: [&str; 2] = [
        // Foreground deletion would garbage-collect a resource's dependents before its finalizer has run.
        "PrunePropagationPolicy=background",
        // Otherwise the root Application would replace every child, and a child would wait for unchanged workloads.
        "ApplyOutOfSyncOnly=true",
    ];
    json!({
        "automated": {"prune": true, "selfHeal": true},
        "syncOptions": ([&OPTIONS, options].concat()),
        "retry": {"limit": retries, "refresh": true, "backoff": {"duration": "2s", "factor": 2, "maxDuration": format!("{max_backoff}s")}},
    })
}

/// The root Application applies only Applications and AppProjects, so it is automated even if its children are manual.
pub fn of_root() -> Value {
    /// About four hours. The limit is finite because Argo CD does not delete an Application that is retrying.
    const RETRIES: i64 = 480;
    automated(RETRIES, 30, &[])
}

/// A manual sync gives up after about `timeout` seconds. An automated sync retries forever.
pub fn of_child(settings: &ApplicationSettings, timeout: u32, options: &[&str]) -> Value {
    const UNLIMITED: i64 = -1;
    const MIN_RETRIES: u32 = 5;
    let options = [&["SkipDryRunOnMissingResource=true", "RespectIgnoreDifferences=true"], options].concat();
    let mut policy = automated(UNLIMITED, MAX_BACKOFF_SECONDS, &options);
    let changes = match settings.sync {
        SyncMode::Automated => json!({"automated": {"prune": settings.prune, "allowEmpty": true}}),
        // With `refresh`, a retry would sync a commit that nobody has approved.
        SyncMode::Manual => {
            let retries = timeout.div_ceil(MAX_BACKOFF_SECONDS).max(MIN_RETRIES);
            json!({"automated": null, "retry": {"limit": retries, "refresh": null}})
        }
    };
    json_patch::merge(&mut policy, &changes);
    policy
}

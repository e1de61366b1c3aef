//! Validation rules for workloads, autoscalers and storage.

use serde_json::Value;

use super::found::is_missing;
use crate::base::json::{items, text};
use crate::base::words::join;
use crate::kubernetes::schema::formats::matches;
use crate::kubernetes::schema::violation::Violations;

pub fn check(type_name: &str, value: &Value, found: &mut Violations) {
    match type_name {
        "DeploymentStrategy" | "StatefulSetUpdateStrategy" => {
            let is_valid =
                value["rollingUpdate"].is_null() || is_missing(&value["type"]) || value["type"] == "RollingUpdate";
            let problem = format!("cannot be set with `type: {}`", text(&value["type"]));
            found.require(is_valid, &["rollingUpdate"], &problem);
        }
        "RollingUpdateDeployment" => {
            let is_stuck = is_zero(&value["maxSurge"]) && is_zero(&value["maxUnavailable"]);
            found.require(!is_stuck, &["maxUnavailable"], "cannot be 0 when `maxSurge` is 0");
        }
        "DaemonSetUpdateStrategy" if value["type"] != "OnDelete" => {
            let (surge, unavailable) = (&value["rollingUpdate"]["maxSurge"], &value["rollingUpdate"]["maxUnavailable"]);
            let surges = !surge.is_null() && !is_zero(surge);
            let problem = "(default 1) must be 0 if `maxSurge` is above 0, and above 0 otherwise";
            found.require(surges == is_zero(unavailable), &["rollingUpdate", "maxUnavailable"], problem);
        }
        "CronJobSpec" => {
            let problem = "must have five fields: minute (0-59), hour (0-23), day (1-31), month (1-12), weekday (0-6)";
            found.require(is_schedule(text(&value["schedule"])), &["schedule"], problem);
        }
        "JobSpec" => {
            let policy = &value["template"]["spec"]["restartPolicy"];
            let is_valid = policy == "Never" || policy == "OnFailure";
            found.require(is_valid, &["template", "spec", "restartPolicy"], "must be Never or OnFailure");
        }
        "HorizontalPodAutoscalerSpec" => {
            let is_valid =
                value["maxReplicas"].is_null() || value["minReplicas"].as_i64() <= value["maxReplicas"].as_i64();
            found.require(is_valid, &["maxReplicas"], "is below `minReplicas`");
        }
        "PersistentVolumeClaimSpec" => {
            let has_size = !value["resources"]["requests"]["storage"].is_null();
            let is_valid = has_size || value["resources"].is_null();
            found.require(is_valid, &["resources", "requests", "storage"], "is required");
            check_access_modes(value, found);
        }
        "PersistentVolumeSpec" => {
            let is_valid = value["local"].is_null() || !value["nodeAffinity"].is_null();
            found.require(is_valid, &["nodeAffinity"], "is required for a local volume");
            check_access_modes(value, found);
        }
        "PriorityClass" if !text(&value["metadata"]["name"]).starts_with("system-") => {
            found.require(value["value"].as_i64() <= Some(1_000_000_000), &["value"], "must be at most 1000000000");
        }
        _ => {}
    }
}

fn is_zero(amount: &Value) -> bool {
    amount == 0 || amount == "0%"
}

/// Whether a cron schedule is valid. A schedule with `TZ=` passes, because existing CronJobs may still use it.
fn is_schedule(schedule: &str) -> bool {
    const MOST: [u32; 5] = [59, 23, 31, 12, 6];
    if schedule.is_empty() || schedule.contains(['@', '=']) {
        return true;
    }
    let fields: Vec<_> = schedule.split_whitespace().collect();
    let is_within = |(field, most): (&&str, u32)| {
        let without_steps = field.split(',').map(|range| range.split('/').next().unwrap_or_default());
        let mut ends = without_steps.flat_map(|range| range.split('-'));
        ends.all(|end| end.parse().map_or(matches(r"^([*?]|[A-Za-z]{3})$", end), |number: u32| number <= most))
    };
    fields.len() == MOST.len() && fields.iter().zip(MOST).all(is_within)
}

fn check_access_modes(spec: &Value, found: &mut Violations) {
    const MODES: [&str; 4] = ["ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany", "ReadWriteOncePod"];
    let is_valid = items(&spec["accessModes"]).iter().all(|mode| MODES.contains(&text(mode)));
    found.require(is_valid, &["accessModes"], &format!("may contain only {}", join(MODES)));
}

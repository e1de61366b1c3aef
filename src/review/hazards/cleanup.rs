//! Finds clean-up hooks that would delete what a removal promises to keep.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::base::json::{items, text};
use crate::base::words::pattern;
use crate::compile::plan::inputs::collect_strings;
use crate::compile::plan::usage::containers;
use crate::language::ComponentName;
use crate::review::hazard::{Hazard, HazardKind};
use crate::review::transition::Transition;

pub fn deleting_data(transition: Transition, name: &ComponentName) -> Vec<Hazard> {
    static DELETION: LazyLock<Regex> = LazyLock::new(|| {
        let kinds =
            "crds?|customresourcedefinitions?|pvcs?|persistentvolumeclaims?|pvs?|persistentvolumes?|ns|namespaces?";
        pattern(&format!(r"(?i)delete +(?:-[^ \n]+ +(?:[^- \n]+ +)?)*(?:[a-z]+,)*({kinds})(?:[ ,./\n]|$)"))
    });
    let mut hazards = Vec::new();
    for cleanup in transition.after.removed.get(name).into_iter().flat_map(|record| &record.cleanup) {
        let commands = cleanup.objects.iter().map(commands_in).collect::<Vec<_>>().join("\n");
        let Some(found) = DELETION.captures(&commands) else { continue };
        let job = cleanup.selector();
        let summary = format!(
            "the removal of {name} runs its chart's {job}, which deletes {}, and with them their data",
            &found[1]
        );
        let hazard = Hazard::new(HazardKind::Data, &job, &(name, &found[1]), summary)
            .first_commit_adds(name.as_str(), &format!("hooks: {{{job}: drop}}"))
            .step("second commit: remove the component");
        hazards.push(hazard);
    }
    hazards
}

/// Returns each container's command line, and every string of a ConfigMap.
fn commands_in(object: &Value) -> String {
    let pod = object.pointer("/spec/template/spec").unwrap_or(&object["spec"]);
    let mut scripts = BTreeSet::new();
    collect_strings(&object["data"], &mut scripts);
    let mut lines = Vec::from_iter(scripts.into_iter().map(str::to_owned));
    for container in containers(pod) {
        let words = ["command", "args"].into_iter().flat_map(|field| items(&container[field]));
        lines.push(words.map(text).collect::<Vec<_>>().join(" "));
    }
    lines.join("\n")
}

#[cfg(test)]
mod tests {
    use crate::testing::objects::{deployment, job};
    use crate::testing::sandbox::Sandbox;

    fn project(arguments: &str) -> Sandbox {
        let hook = job("erase", "post-delete", "").replace("name: main,", &format!("name: main, args: {arguments},"));
        Sandbox::of(&(deployment("app", "") + &hook))
    }

    #[test]
    fn a_hook_that_deletes_crds_or_volumes_stops_the_removal_until_it_is_dropped() {
        for arguments in ["[delete, crd, a]", "[sh, -c, 'kubectl delete -n w --wait=false pods,pvc --all']"] {
            assert!(project(arguments).hazard(|all| all.without("w")).steps[0].ends_with("hooks: {Job/erase: drop}"));
            project(arguments).set("w", "hooks: {Job/erase: drop}").assert_safe(|all| all.without("w"));
        }
        project("[delete, pods, --namespace, w, ns-cleaner]").assert_safe(|all| all.without("w"));
    }
}

//! What two inventories tell apart from their objects: charts, components and the cluster itself.

use super::hazard::{Hazard, HazardKind};
use super::{Findings, VersionChange, Versioned};
use crate::base::words::{count, join};
use crate::inventory::{ChartRecord, ComponentRecord, Inventory, Role};
use crate::kubernetes::apis::ADMISSION_POLICIES_SINCE;
use crate::kubernetes::{Scope, parse_version};
use crate::language::{ComponentName, Delivery, Target};

pub fn new_cluster(after: &Inventory) -> Findings {
    let note = format!(
        "new cluster with {}: {}; apply its bootstrap/ to start it",
        count(after.components.len(), "component"),
        join(after.components.keys())
    );
    Findings { notes: vec![note], ..Findings::default() }
}

pub fn cluster_removal(before: &Inventory) -> Hazard {
    let name = before.cluster.as_str();
    Hazard::new(
        HazardKind::RemovedCluster,
        name,
        &before.stages,
        format!("the cluster {name} is removed: its stack would run on, with nothing to update or safely remove it"),
    )
    .step(format!("run `aicr teardown {name}` first, while its output is still in Git, and then accept this"))
    .step("a renamed cluster is a removed one: keep the old name if you can")
}

/// The step that makes a controller let go of a stack.
fn detaching(target: Target) -> String {
    let how = match target {
        Target::ArgoCd => "take the finalizers off each Application and delete it",
        Target::Flux => "suspend each Kustomization and HelmRelease and delete it",
    };
    format!("first let go of the stack without deleting it: starting with the root, {how}")
}

pub fn target_switch(old: Target, new: Target) -> Hazard {
    let summary = format!(
        "the {old} output is gone while {new} takes over: deleting what is left of {old} would delete the stack"
    );
    Hazard::new(HazardKind::TargetSwitch, &format!("{old}-to-{new}"), &(old, new), summary)
        .step(detaching(old))
        .step(format!("then accept this, merge, and bootstrap {new}"))
}

pub fn compare(before: &Inventory, after: &Inventory, findings: &mut Findings) {
    let bootstrap = |inventory: &Inventory| {
        inventory.files.clone().into_iter().filter(|(path, _)| path.starts_with("bootstrap/")).collect::<Vec<_>>()
    };
    if bootstrap(before) != bootstrap(after) {
        findings.notes.push("bootstrap/ changes: apply it again by hand".into());
    }
    if before.destination != after.destination {
        let summary =
            "the destination changes: the stack would be installed there, and left unmanaged where it is".into();
        let hazard = Hazard::new(
            HazardKind::Destination,
            after.cluster.as_str(),
            &(&before.destination, &after.destination),
            summary,
        );
        findings.hazards.push(hazard.step("for another cluster, add a new Cluster and tear this one down; for a new address of the same one, accept this"));
    }
    if before.controller != after.controller {
        let (old, new) = (&before.controller, &after.controller);
        let summary = format!(
            "the controller's namespace changes from {old} to {new}: the root in {old} would prune every stage"
        );
        let hazard = Hazard::new(HazardKind::Destination, new.as_str(), &old, summary);
        findings
            .hazards
            .push(hazard.step(detaching(after.target)).step("then accept this, merge, and bootstrap again"));
    }
    for (name, new) in &after.components {
        match before.components.get(name) {
            Some(old) => {
                compare_component(name, old, new, after.target, findings);
                compare_exclusive(name, old, new, after.target, findings);
            }
            None => findings.notes.push(format!(
                "{name} is added{}",
                new.chart.as_ref().map(|chart| format!(", at {}", chart.version)).unwrap_or_default()
            )),
        }
    }
    for (name, old) in before.components.iter().filter(|(name, _)| !after.components.contains_key(*name)) {
        removal(name, old, after, findings);
        let successors = after.components.iter().filter(|(other, _)| !before.components.contains_key(*other));
        for (other, (old, new)) in
            successors.filter_map(|(other, new)| Some((other, old.chart.as_ref().zip(new.chart.as_ref())?)))
        {
            if old.name == new.name && [old.delivery, new.delivery].contains(&Delivery::Linked) {
                let summary =
                    format!("{name} is renamed to {other}: its linked chart would be uninstalled and installed again");
                findings
                    .hazards
                    .push(Hazard::new(HazardKind::Move, name.as_str(), &other, summary).step("keep the old name"));
            }
        }
    }
    if findings.hazards.is_empty()
        && findings.versions.is_empty()
        && findings.notes.is_empty()
        && findings.objects.is_empty()
        && before.files != after.files
    {
        findings.notes.push("only the controller's own objects change".into());
    }
}

fn compare_component(
    name: &ComponentName,
    old: &ComponentRecord,
    new: &ComponentRecord,
    target: Target,
    findings: &mut Findings,
) {
    let mut is_reinstalled = old.namespace != new.namespace;
    if let Some((before, after)) = old.chart.as_ref().zip(new.chart.as_ref()) {
        compare_chart(name, before, after, findings);
        let is_helm_release = target == Target::Flux && [before.delivery, after.delivery] == [Delivery::Linked; 2];
        is_reinstalled |= is_helm_release && (&before.release, &before.name) != (&after.release, &after.name);
    }
    if is_reinstalled {
        let identity = |record: &ComponentRecord| match &record.chart {
            Some(chart) => format!("the release {} of {} in {}", chart.release, chart.name, record.namespace),
            None => record.namespace.to_string(),
        };
        let summary =
            format!("{name} would be deleted and installed anew, without its resources' state or its volumes");
        let details = [format!("from {}", identity(old)), format!("to {}", identity(new))];
        let hazard = Hazard::new(HazardKind::Reinstall, name.as_str(), &details, summary).details(details.clone());
        findings
            .hazards
            .push(hazard.step("keep it as it is, or remove the component in one change and add it in another"));
    }
    let released: Vec<_> = old
        .guarded_kinds
        .iter()
        .filter(|hold| !new.retained && new.guarded_kinds.iter().all(|each| each.kind != hold.kind))
        .collect();
    if !released.is_empty() {
        let kinds = join(released.iter().map(|hold| hold.kind.kind()));
        let summary = format!("{name} stops looking after {kinds}: any that are left could stay Terminating");
        findings.hazards.push(
            Hazard::new(HazardKind::Removal, name.as_str(), &released, summary)
                .details(released.iter().map(|hold| format!("kubectl get {} -A", hold.crd)))
                .step("first commit: change nothing else, and take the output's own out with `omit`")
                .step("second commit, once none is left on the cluster: make this change, and accept it"),
        );
    }
}

fn compare_exclusive(
    name: &ComponentName,
    old: &ComponentRecord,
    new: &ComponentRecord,
    target: Target,
    findings: &mut Findings,
) {
    for (kind, was) in old.exclusive.iter().filter(|(kind, _)| !new.exclusive.contains_key(*kind)) {
        for (rival, is) in new.exclusive.iter().filter(|(rival, _)| was.excludes.contains(*rival)) {
            let (kind, rival) = (kind.kind(), rival.kind());
            if was.retained {
                let summary = format!("the {kind} is retained, so it would stay and the {rival} be denied for ever");
                let hazard =
                    Hazard::new(HazardKind::ExclusiveSwitch, name.as_str(), &(kind, rival, "retained"), summary);
                findings
                    .hazards
                    .push(hazard.step(format!("first commit: change nothing else, and stop retaining the {kind}")));
                continue;
            }
            if was.role < is.role || (target == Target::ArgoCd && [was.role, is.role] == [Role::Resources; 2]) {
                findings.notes.push(format!("the {kind} is deleted and finalized, and then the {rival} is created"));
                continue;
            }
            let summary = format!("the {rival} would be applied before the {kind} is pruned, and be denied for ever");
            findings.hazards.push(
                Hazard::new(HazardKind::ExclusiveSwitch, name.as_str(), &(kind, rival), summary)
                    .step(format!("first commit: leave the mode as it is, add `omit: [{kind}]` to {name}, and wait until the {kind} is gone"))
                    .step("second commit: switch the mode and take `omit` out"),
            );
        }
    }
}

fn compare_chart(name: &ComponentName, before: &ChartRecord, after: &ChartRecord, findings: &mut Findings) {
    if before.delivery != after.delivery {
        findings.notes.push(format!("{name} goes from {} to {}", before.delivery, after.delivery));
    }
    for (what, old, new) in [
        ("source", before.source.as_str(), after.source.as_str()),
        ("release", before.release.as_str(), after.release.as_str()),
    ] {
        findings.notes.extend((old != new).then(|| format!("the {what} of {name} goes from {old} to {new}")));
    }
    if (&before.name, &before.version) == (&after.name, &after.version) {
        return;
    }
    let shown = |chart: &ChartRecord| {
        if before.name == after.name { chart.version.clone() } else { format!("{} {}", chart.name, chart.version) }
    };
    findings.versions.push(VersionChange {
        kind: Versioned::Chart,
        name: name.to_string(),
        before: shown(before),
        after: shown(after),
    });
    if before.name == after.name && parse_version(&after.version) < parse_version(&before.version) {
        let summary = format!(
            "{name} goes back from {} to {}: the older operator may not read what the newer one stored",
            before.version, after.version
        );
        let hazard = Hazard::new(HazardKind::Downgrade, name.as_str(), &[&before.version, &after.version], summary);
        findings.hazards.push(
            hazard.step("prefer a fix forward; else check in the release notes that this step back is supported"),
        );
    }
}

fn removal(name: &ComponentName, old: &ComponentRecord, after: &Inventory, findings: &mut Findings) {
    let kinds = join(old.guarded_kinds.iter().map(|hold| hold.kind.kind()));
    // Under Flux an admission policy is the only guard, and it sees neither other namespaces nor other clusters.
    let has_no_policies = after.destination.is_remote() || after.kubernetes.minor() < ADMISSION_POLICIES_SINCE;
    let is_blind = old.guarded_kinds.iter().any(|hold| hold.scope == Scope::Namespaced || has_no_policies);
    if after.target == Target::Flux && (!old.own_resources.is_empty() || (is_blind && !old.resources_disabled)) {
        let summary = format!(
            "{name} is removed while resources may still need it: Flux deletes in no order, so they could stay Terminating"
        );
        findings.hazards.push(
            Hazard::new(HazardKind::Removal, name.as_str(), &(&old.guarded_kinds, &old.own_resources), summary)
                .details([format!("kinds that need it: {kinds}")].into_iter().chain(old.own_resources.iter().cloned()))
                .step(format!("first commit: keep {name} and set `resources: false` on it"))
                .step(format!("once that has synced, run `aicr preflight CLUSTER --component {name}` until it is clear: the cluster alone cannot protect users' resources in other namespaces"))
                .step(format!("second commit: remove {name}")),
        );
    }
    let guard = if old.guarded_kinds.is_empty() || after.target == Target::Flux {
        String::new()
    } else {
        format!(" once users have no {kinds} left")
    };
    findings.notes.push(format!("{name} is removed{guard}; its CRDs and namespace stay"));
}

//! Property test: no stage waits for an object that needs a later stage.
//!
//! Each case is a random set of components whose true needs are known. A model cluster applies a stage once the stages
//! before it are done, and makes an object ready once everything that it needs exists.

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::stage::Stage;
use crate::kubernetes::Object;
use crate::store::JOB_NAME;
use crate::testing::objects::{claim, crd, deployment, job, manifest, resource};
use crate::testing::sandbox::Sandbox;

const COMPONENTS: usize = 4;

/// An object that a pod cannot start without, from the component with this number.
#[derive(Clone, Copy, Debug)]
enum Need {
    PriorityClass(usize),
    /// A PVC of that component's StorageClass, which binds only once that component's custom resource exists.
    Storage(usize),
    /// A Secret that that component's operator creates for a custom resource in the pod's own component.
    Secret(usize),
}

#[derive(Clone, Debug)]
struct Component {
    /// Only earlier components, since a cycle of these is refused.
    depends_on: Vec<usize>,
    operator_need: Option<Need>,
    client_need: Option<Need>,
    /// This component has one resource, which nothing needs, of the kind of each of these components.
    monitors: Vec<usize>,
    has_setup_job: bool,
}

fn component() -> impl Strategy<Value = Component> {
    let other = || 0..COMPONENTS;
    let need = || {
        let any = prop_oneof![
            other().prop_map(Need::PriorityClass),
            other().prop_map(Need::Storage),
            other().prop_map(Need::Secret)
        ];
        proptest::option::of(any)
    };
    let some = || proptest::collection::vec(other(), 0..3);
    (some(), need(), need(), some(), any::<bool>()).prop_map(
        |(depends_on, operator_need, client_need, monitors, has_setup_job)| Component {
            depends_on,
            operator_need,
            client_need,
            monitors,
            has_setup_job,
        },
    )
}

/// By `Kind/name`, the objects that must exist for each workload to start.
type Needs = BTreeMap<String, Vec<String>>;

/// Returns a workload and the objects that `need` requires in the same component.
fn workload(name: &str, need: Option<Need>, needs: &mut Needs) -> String {
    let (pod, objects, needed) = match need {
        None => (String::new(), String::new(), Vec::new()),
        Some(Need::PriorityClass(of)) => {
            (format!("priorityClassName: p{of}"), String::new(), vec![format!("PriorityClass/p{of}")])
        }
        Some(Need::Storage(of)) => (
            format!("volumes: [{{name: v, persistentVolumeClaim: {{claimName: {name}}}}}]"),
            claim(name, &format!("s{of}")),
            vec![format!("StorageClass/s{of}"), format!("K{of}Secret/own")],
        ),
        Some(Need::Secret(of)) => (
            format!("volumes: [{{name: v, secret: {{secretName: {name}}}}}]"),
            resource(&format!("K{of}Secret"), name, ""),
            vec![format!("K{of}Secret/{name}")],
        ),
    };
    needs.insert(format!("Deployment/{name}"), needed);
    deployment(name, &pod) + &objects
}

fn project(components: &[Component], needs: &mut Needs) -> Sandbox {
    let mut project = Sandbox::new();
    for (number, each) in components.iter().enumerate() {
        let kind = format!("K{number}Secret");
        let mut manifests = [
            crd(&kind, "").replace("scope: Cluster", "scope: Namespaced"),
            resource(&kind, "own", ""),
            manifest("scheduling.k8s.io/v1", "PriorityClass", &format!("p{number}"), "", "value: 1"),
            manifest("storage.k8s.io/v1", "StorageClass", &format!("s{number}"), "", "provisioner: example.com/d"),
            workload(&format!("operator{number}"), each.operator_need, needs),
            workload(&format!("client{number}"), each.client_need, needs),
        ]
        .concat();
        for of in BTreeSet::from_iter(&each.monitors) {
            manifests += &resource(&format!("K{of}Secret"), &format!("monitor{number}"), "");
        }
        if each.has_setup_job {
            manifests += &job(&format!("prepare{number}"), "pre-install,pre-upgrade", "");
        }
        let earlier: BTreeSet<_> = each.depends_on.iter().filter(|other| **other < number).collect();
        let earlier: Vec<_> = earlier.iter().map(|other| format!("c{other}")).collect();
        let name = format!("c{number}");
        project = project.manifests(&name, &manifests).set(&name, &format!("dependsOn: [{}]", earlier.join(", ")));
    }
    project
}

fn selector(object: &Object) -> String {
    format!("{}/{}", object.id.kind.kind(), object.annotation(JOB_NAME).unwrap_or(&object.id.name))
}

/// The stages that the model cluster never gets to apply.
fn stuck_stages(stages: &[Stage], needs: &Needs) -> Vec<String> {
    let (mut applied, mut done, mut existing) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
    for _ in 0..=2 * stages.len() {
        for stage in stages {
            if !stage.after.keys().all(|earlier| done.contains(earlier)) {
                continue;
            }
            applied.insert(&stage.id);
            existing.extend(stage.objects().iter().map(|planned| selector(&planned.object)));
            let mut needed = stage.waits.keys().filter_map(|id| needs.get(&id.selector())).flatten();
            if needed.all(|each| existing.contains(each)) {
                done.insert(&stage.id);
            }
        }
    }
    stages.iter().filter(|stage| !applied.contains(&stage.id)).map(|stage| stage.id.to_string()).collect()
}

proptest! {
    #![proptest_config(Config { cases: 48, rng_seed: RngSeed::Fixed(11), failure_persistence: None, ..Config::default() })]

    #[test]
    fn every_stage_of_any_plan_gets_applied(components in proptest::collection::vec(component(), COMPONENTS)) {
        let mut needs = Needs::new();
        let plan = project(&components, &mut needs).plan();
        prop_assert_eq!(stuck_stages(&plan.prepared.plan.stages, &needs), [""; 0]);
    }
}

#[test]
fn the_model_sticks_on_a_wait_for_a_workload_that_needs_a_later_stage() {
    let plain = Component {
        depends_on: vec![],
        operator_need: None,
        client_need: None,
        monitors: vec![],
        has_setup_job: false,
    };
    let mut needs = Needs::new();
    let plan = project(&[plain], &mut needs).plan();
    needs.insert("Deployment/operator0".into(), vec!["K0Secret/own".into()]);
    assert_eq!(stuck_stages(&plan.prepared.plan.stages, &needs), ["c0-resources"]);
}

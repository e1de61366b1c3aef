//! Seeded property tests.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::Value;

use crate::support::{Project, crd, deployment, job, resource};

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(2026), failure_persistence: None, ..Config::default() }
}

proptest! {
    #![proptest_config(seeded(40))]

    /// Each component has an operator, and uses and depends on any of the others, so cycles occur too.
    #[test]
    fn every_edge_points_to_an_earlier_wave(shapes in prop::collection::vec((0..6usize, prop::option::weighted(0.4, 0..6usize), any::<bool>()), 1..6)) {
        let project = Project::with("");
        let mut entries = Vec::new();
        for (index, (uses, needs, has_job)) in shapes.iter().enumerate() {
            let setup = if *has_job { job("prepare", "pre-install", "") } else { String::new() };
            let used = resource(&format!("Kind{}", uses % shapes.len()), &format!("of{index}"), "");
            project.write(&format!("recipes/m{index}.yaml"), &[crd(&format!("Kind{index}"), ""), deployment("operator", ""), setup, used].concat());
            let needs = needs.map(|other| other % shapes.len()).filter(|other| *other != index).map(|other| format!("p{other}"));
            entries.push(format!("p{index}: {{manifests: [m{index}.yaml], dependsOn: [{}]}}", needs.unwrap_or_default()));
        }
        project.components(&entries.join(", "));
        let next = |index: usize| shapes[index].1.map(|other| other % shapes.len()).filter(|other| *other != index);
        let has_cycle = (0..shapes.len()).any(|start| std::iter::successors(Some(start), |index| next(*index)).nth(shapes.len()).is_some());
        let run = project.aicr("plan c --format json");
        if has_cycle {
            run.refused("in a cycle");
            return Ok(());
        }
        let plan = run.ok().json();
        let stages = plan["stages"].as_array().unwrap();
        let waves: BTreeMap<_, _> = stages.iter().map(|stage| (stage["name"].as_str().unwrap().to_owned(), stage["wave"].as_u64().unwrap())).collect();
        for stage in stages {
            let earlier = stage["after"].as_array().unwrap().iter().map(|edge: &Value| waves[edge["stage"].as_str().unwrap()]);
            prop_assert_eq!(stage["wave"].as_u64(), Some(earlier.max().map_or(0, |wave| wave + 1)));
        }
        for (index, (uses, ..)) in shapes.iter().enumerate() {
            let holds_it = |stage: &&Value| stage["objects"].to_string().contains(&format!("\"of{index}\""));
            let wave = stages.iter().find(holds_it).unwrap()["wave"].as_u64().unwrap();
            let operator = format!("c-p{}", uses % shapes.len());
            prop_assert!(wave > waves[&operator]);
        }
    }
}

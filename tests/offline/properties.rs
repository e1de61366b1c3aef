//! Seeded property tests.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use crate::support::{Project, crd, deployment, job, parse, resource};

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(2026), failure_persistence: None, ..Config::default() }
}

/// Any text, with a good share of what YAML gives a meaning to.
pub fn awkward_text() -> impl Strategy<Value = String> {
    let words = "(y|N|on|Off|yes|null|~|=|<<|---|\\.\\.\\.|\\.inf|\\.NaN|0x1F|0o7|0b1|089|1_000|1e3|1:30|2024-01-02|2024-01-02 03:04:05)";
    prop_oneof![
        any::<String>(),
        words,
        "[-+0-9._exo:]{1,6}",
        "[ a\n\r\t#:'\"|>&*!%@`{}\\[\\],?\\\\\u{85}\u{2028}\u{feff}-]{0,8}"
    ]
}

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn any_text_survives_our_yaml(text in awkward_text()) {
        let document = json!({"value": text, "list": [text, {"inner": text}], "keys": {&text: 1}});
        prop_assert_eq!(parse(&aicr::yaml::write(&document)), document);
    }

    #[test]
    fn no_text_makes_the_reader_panic(text in "[a-c0 \n:#'\"|>&*!{}\\[\\],?<é-]{0,40}") {
        let source = aicr::source::Source::detached("input", &text);
        if let Err(report) = aicr::yaml::read_nodes(&source, &mut Default::default()) {
            prop_assert!(report.to_string().contains("input"));
        }
    }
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
            let (resources, operator) = (format!("c-p{index}-resources"), format!("c-p{}", uses % shapes.len()));
            prop_assert!(waves[&resources] > waves[&operator]);
        }
    }
}

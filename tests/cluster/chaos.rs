//! A seeded random walk of commits and faults, after which the rules of the order must have held throughout.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use aicr::Target;
use serde_json::Value;

use crate::charts::*;
use crate::harness::api::{Api, is_rolled_out};
use crate::harness::kubelet::BROKEN;
use crate::harness::world::{Setup, World};
use crate::harness::{Loop, until};
use crate::support::{resource, sha256};

crate::on_both_targets!(the_rules_hold_on_a_random_walk);

const STEPS: u32 = 16;
/// Each component is the operator of one kind, and has a resource of its own kind and of each earlier kind.
const OPERATORS: [(&str, &str); 3] = [("apple", "Apple"), ("berry", "Berry"), ("cherry", "Cherry")];

/// An operator's version, which is also the size of each resource of its kind.
#[derive(Clone, Copy, Debug)]
struct Release {
    version: u32,
    is_broken: bool,
}

type Recipes = BTreeMap<&'static str, Release>;

fn operator_path(name: &str) -> String {
    deployment_path(name, &format!("{name}-operator"))
}

fn publish(world: &World, recipes: &Recipes, step: u32) {
    let mut templates = vec![("bystander", settings("step", &step.to_string()))];
    for (name, kind) in OPERATORS {
        let Some(release) = recipes.get(name) else { continue };
        let tag = format!("operator:{}{}", release.version, if release.is_broken { BROKEN } else { "" });
        let mut template = operator(kind).replace("operator:1", &tag);
        if name == "apple" {
            template += &webhook(name, "apple-operator", "example.com", "apples", "");
        }
        for (other, kind) in OPERATORS.into_iter().filter(|(other, _)| *other <= name) {
            template.extend(recipes.get(other).map(|its| resource(kind, "one", &format!("size: {}", its.version))));
        }
        templates.push((name, template));
    }
    world.deploy("dra", &charts(world, &templates));
}

/// The resources that have a finalizer although their operator is gone.
fn stranded(api: &Api) -> Vec<Value> {
    let mut found = Vec::new();
    for (name, _) in OPERATORS.into_iter().filter(|(name, _)| !api.exists(&operator_path(name))) {
        let mut resources = api.list(&format!("/apis/example.com/v1/{name}s"));
        resources.retain(|each| each["metadata"]["finalizers"].is_array() && !api.exists(&operator_path(name)));
        found.extend(resources);
    }
    found
}

/// No resource may get a size before its operator has been ready in that version.
fn assert_resources_followed_their_operators(api: &Api, start: u64) {
    let mut checked = 0;
    for (name, _) in OPERATORS {
        let rollouts = api.history(&operator_path(name), start);
        for (user, _) in OPERATORS
            .into_iter()
            .filter(|(user, _)| *user >= name && api.exists(&format!("/apis/example.com/v1/{name}s")))
        {
            for event in api.history(&resource_path(user, &format!("{name}s"), "one"), start) {
                let image = format!("operator:{}\"", event.object["spec"]["size"]);
                let mut earlier = rollouts.iter().filter(|each| each.revision < event.revision);
                let was_ready =
                    earlier.any(|each| is_rolled_out(&each.object) && each.object["spec"].to_string().contains(&image));
                assert!(was_ready, "out of order: the {name} of {user} came before {image}");
                checked += 1;
            }
        }
    }
    assert!(checked > 0, "the walk created no resource");
}

fn the_rules_hold_on_a_random_walk(target: Target) {
    let seed = std::env::var("AICR_TEST_SEED").unwrap_or_else(|_| "1".into());
    let roll = |step: u32, what: &str, sides: usize| {
        usize::from_str_radix(&sha256(format!("{seed} {step} {what}"))[..8], 16).unwrap() % sides
    };
    let world = World::start(Setup { start_up: Duration::from_secs(2), ..Setup::of(target) });
    let api = &world.api;
    let start = api.revision();
    let mut history = vec![Recipes::from(OPERATORS.map(|(name, _)| (name, Release { version: 1, is_broken: false })))];
    publish(&world, &history[0], 0);
    world.settle();
    let theirs = users_resource(&world, "Berry");
    let seen_stranded = Arc::new(Mutex::new(Vec::new()));
    let (watcher, found) = (api.clone(), seen_stranded.clone());
    let _watch = Loop::start(move || found.lock().unwrap().extend(stranded(&watcher)));

    for step in 2..STEPS + 2 {
        let mut recipes = history[history.len() - 1].clone();
        let (name, _) = OPERATORS[roll(step, "component", OPERATORS.len())];
        let moves = ["upgrade", "break", "remove", "revert", "crash", "recover", "delete a resource"];
        let action = if recipes.contains_key(name) { moves[roll(step, "action", moves.len())] } else { "add" };
        println!("step {step}: {action} {name}");
        match action {
            "remove" => drop(recipes.remove(name)),
            "revert" => recipes = history[history.len().saturating_sub(2)].clone(),
            "crash" | "recover" => world.crash(&format!("{name}-operator"), action == "crash"),
            "delete a resource" => drop(api.delete(&resource_path(name, &format!("{name}s"), "one"))),
            _ => drop(recipes.insert(name, Release { version: step, is_broken: action == "break" })),
        }
        publish(&world, &recipes, step);
        history.push(recipes);
        // Some commits follow each other at once.
        if roll(step, "pause", 3) > 0 {
            let pushed = Instant::now();
            until("the unrelated change", || {
                api.get(&settings_path("bystander", "step")).unwrap()["data"]["value"].as_str()
                    == Some(&step.to_string())
            });
            assert!(pushed.elapsed() < Duration::from_secs(60), "trouble delayed an unrelated component");
            std::thread::sleep(Duration::from_secs(3 * roll(step, "length", 3) as u64));
        }
    }

    let mut recipes = history.pop().unwrap();
    for (name, _) in OPERATORS {
        world.crash(&format!("{name}-operator"), false);
        recipes.entry(name).and_modify(|release| *release = Release { version: 99, is_broken: false });
    }
    publish(&world, &recipes, 99);
    assert!(api.exists(&operator_path("berry")), "stranded: a user's resource did not keep its operator");
    api.delete(&theirs).unwrap();
    world.settle();
    for (name, _) in OPERATORS {
        let own = api.get(&resource_path(name, &format!("{name}s"), "one")).map(|mut live| live["spec"]["size"].take());
        assert_eq!(
            (api.exists(&operator_path(name)), own),
            (recipes.contains_key(name), recipes.get(name).map(|_| 99.into()))
        );
    }
    assert_eq!(*seen_stranded.lock().unwrap(), Vec::<Value>::new(), "stranded");
    assert_resources_followed_their_operators(api, start);
}

//! Measures whole processes against `helmfile template`, on the same charts and values, in one run.
//! `cargo bench` runs it. It needs helm, helmfile, git, GNU time and the third-party test data.

#[path = "../tests/support/mod.rs"]
mod support;

use std::process::Stdio;
use std::time::Instant;

use serde_json::{Value, json};
use support::stacks::imported_training_recipe;
use support::{Project, Run, test_data, text, to_yaml};

const RUNS: usize = 7;
const FLEET_RUNS: usize = 3;
const VALUE_SETS: usize = 20;

/// The median time and the highest peak of memory over some runs.
#[derive(Clone, Copy)]
struct Measure {
    seconds: f64,
    mebibytes: f64,
}

fn measure(project: &Project, runs: usize, program: &str, arguments: &str, mut before: impl FnMut(usize)) -> Measure {
    let peak = project.home.path().join("peak");
    let (mut times, mut mebibytes) = (Vec::new(), 0.0);
    for run in 0..runs {
        before(run);
        let mut command = project.command("time");
        command.args(["-f", "%M", "-o"]).arg(&peak).arg(program).args(arguments.split(' ')).stdout(Stdio::null());
        let started = Instant::now();
        Run::of(&mut command).ok();
        times.push(started.elapsed().as_secs_f64());
        let kibibytes: f64 =
            std::fs::read_to_string(&peak).expect("GNU time's report").trim().parse().expect("a number");
        mebibytes = f64::max(mebibytes, kibibytes / 1024.0);
    }
    times.sort_by(f64::total_cmp);
    Measure { seconds: times[runs / 2], mebibytes }
}

fn aicr(project: &Project, runs: usize, arguments: &str, before: impl FnMut(usize)) -> Measure {
    measure(project, runs, env!("CARGO_BIN_EXE_aicr"), arguments, before)
}

fn delete(project: &Project, path: &str) {
    if project.exists(path) {
        project.remove(path);
    }
}

/// The imported training recipe, with a cache of its own and its decisions in an overlay.
fn stack() -> Project {
    let mut project = imported_training_recipe();
    project.environment.insert("AICR_CACHE_DIR", project.root.join("cache").to_string_lossy().into());
    project.write(".gitignore", "/cache\n");
    let decisions = project.yaml("recipes/c/cluster.yaml")["components"].take();
    project.write("overlays/decisions.yaml", &to_yaml(&json!({"kind": "Overlay", "components": decisions})));
    project
}

fn helmfile(project: &Project) -> Measure {
    let recipe = project.yaml("recipes/c/recipe.yaml");
    let components = recipe["components"].as_object().into_iter().flatten();
    let releases = components.filter_map(|(name, spec)| {
        let archive = test_data("charts").join(format!(
            "{}-{}.tgz",
            text(&spec["chart"]["name"]),
            text(&spec["chart"]["version"])
        ));
        archive.exists().then(|| {
            project.write(&format!("peer/{name}.yaml"), &project.aicr(&format!("values c {name}")).ok().stdout);
            json!({"name": name, "namespace": spec["namespace"], "chart": archive, "values": [format!("{name}.yaml")]})
        })
    });
    let releases: Vec<Value> = releases.collect();
    assert_eq!(releases.len(), 11);
    let file = json!({"kubeVersion": "1.34.0", "apiVersions": ["resource.k8s.io/v1"], "releases": releases});
    project.write("peer/helmfile.yaml", &to_yaml(&file));
    measure(project, RUNS, "helmfile", "--quiet --file peer/helmfile.yaml template --include-crds --skip-deps", |_| ())
}

fn fleet(size: usize) -> Project {
    let project = stack();
    let cluster = |index: usize| {
        let values = json!({"driver": {"version": format!("580.{}.1", index % VALUE_SETS)}});
        json!({
            "kind": "Cluster", "name": format!("gpu-{index}"), "recipe": "imported-c", "kubernetes": "1.34",
            "destination": {"server": format!("https://gpu-{index}.example.com")},
            "components": {"gpu-operator": {"values": values}},
        })
    };
    project.remove("recipes/c/cluster.yaml");
    for index in 0..size {
        project.write(&format!("recipes/fleet/gpu-{index}.yaml"), &to_yaml(&cluster(index)));
    }
    project.compile();
    project
}

fn main() {
    let one = stack();
    let peer = helmfile(&one);
    println!("| Case | Time | Peak memory | Ratio | Target | Met |\n|---|---|---|---|---|---|");
    println!("| `helmfile template` | {:.3} s | {:.0} MiB | H | | |", peer.seconds, peer.mebibytes);
    let ratio = |times: f64| {
        if times < 0.5 { format!("H / {:.1}", 1.0 / times) } else { format!("{times:.1} H") }.replace(".0", "")
    };
    let verdict = |is_met: bool| if is_met { "yes" } else { "**no**" };
    let row = |case: &str, found: Measure, target: f64| {
        let times = found.seconds / peer.seconds;
        println!(
            "| {case} | {:.3} s | {:.0} MiB | {} | {} | {} |",
            found.seconds,
            found.mebibytes,
            ratio(times),
            ratio(target),
            verdict(times <= target)
        );
    };
    let figure = |case: &str, found: f64, target: f64, unit: &str| {
        println!("| {case} | | | {found:.1}{unit} | {target}{unit} | {} |", verdict(found <= target))
    };

    row(
        "One cluster, empty cache",
        aicr(&one, RUNS, "compile", |_| {
            delete(&one, "cache");
            delete(&one, "out");
        }),
        2.0,
    );
    row("One cluster, warm cache, output deleted", aicr(&one, RUNS, "compile", |_| delete(&one, "out")), 1.0 / 8.0);
    one.commit_all();
    row("One cluster, nothing changed", aicr(&one, RUNS, "compile", |_| ()), 1.0 / 20.0);
    row("The same with `--check`", aicr(&one, RUNS, "compile --check", |_| ()), 1.0 / 20.0);
    let change = |project: &Project, run: usize| {
        let values = json!({"gpu-operator": {"values": {"operator": {"logging": {"level": format!("level-{run}")}}}}});
        project.write("overlays/change.yaml", &to_yaml(&json!({"kind": "Overlay", "components": values})));
    };
    row("One GPU Operator value changed", aicr(&one, RUNS, "compile", |run| change(&one, run)), 1.0 / 3.0);
    let linked = Project::starter();
    row("The linked example, output deleted", aicr(&linked, RUNS, "compile", |_| delete(&linked, "out")), 1.0 / 60.0);

    let (hundred, thousand) = (fleet(100), fleet(1000));
    let [small, large] =
        [&hundred, &thousand].map(|project| aicr(project, FLEET_RUNS, "compile", |_| delete(project, "out")));
    row("1,000 clusters, warm cache, output deleted", large, 15.0);
    figure("Its peak memory", large.mebibytes, 512.0, " MiB");
    thousand.commit_all();
    thousand.git("repack -adq");
    row("1,000 clusters, nothing changed", aicr(&thousand, FLEET_RUNS, "compile", |_| ()), 3.0);
    row(
        "1,000 clusters, `diff` after a shared value changed",
        aicr(&thousand, FLEET_RUNS, "diff --base HEAD", |run| change(&thousand, run)),
        3.0,
    );
    figure("From 100 to 1,000 clusters, time", large.seconds / small.seconds, 11.0, " times");
    figure("From 100 to 1,000 clusters, memory", large.mebibytes / small.mebibytes, 3.0, " times");
    let megabytes = |path: &str| {
        let usage = thousand.run("du", &format!("-sk {path}"));
        usage.split_whitespace().next().and_then(|kibibytes| kibibytes.parse::<f64>().ok()).expect("a size") * 1024.0
            / 1e6
    };
    figure("1,000 clusters' output on disk", megabytes("out"), 500.0, " MB");
    figure("Its packed commit", megabytes(".git/objects/pack"), 25.0, " MB");
}

//! Times whole processes, and prints the rows of the table.

use std::process::Stdio;
use std::time::Instant;

use crate::support::{Project, Run};

/// The median time and the highest peak of memory over some runs.
#[derive(Clone, Copy)]
pub struct Measure {
    pub seconds: f64,
    pub mebibytes: f64,
    /// Of the process and its children, on average.
    pub cpu_seconds: f64,
}

impl Measure {
    pub fn in_cpu(self) -> Self {
        Self { seconds: self.cpu_seconds, ..self }
    }

    /// The cost of running one command and then another.
    pub fn then(self, next: Self) -> Self {
        let (seconds, cpu_seconds) = (self.seconds + next.seconds, self.cpu_seconds + next.cpu_seconds);
        Self { seconds, cpu_seconds, mebibytes: self.mebibytes.max(next.mebibytes) }
    }
}

pub fn measure(
    project: &Project,
    runs: usize,
    program: &str,
    arguments: &str,
    mut before: impl FnMut(usize),
) -> Measure {
    let peak = project.home.path().join("peak");
    let (mut times, mut mebibytes, mut cpu_seconds) = (Vec::new(), 0.0, 0.0);
    for run in 0..runs {
        before(run);
        // What an earlier step has written must not be flushed at this run's cost.
        project.run("sync", "");
        let mut command = project.command("time");
        command.args(["-f", "%M %U %S", "-o"]).arg(&peak).arg(program).args(arguments.split(' ')).stdout(Stdio::null());
        let started = Instant::now();
        Run::of(&mut command).ok();
        times.push(started.elapsed().as_secs_f64());
        let report = std::fs::read_to_string(&peak).expect("GNU time's report");
        let numbers = Vec::from_iter(report.split_whitespace().map(|word| word.parse::<f64>().expect("a number")));
        mebibytes = f64::max(mebibytes, numbers[0] / 1024.0);
        cpu_seconds += (numbers[1] + numbers[2]) / runs as f64;
    }
    times.sort_by(f64::total_cmp);
    Measure { seconds: times[runs / 2], mebibytes, cpu_seconds }
}

pub fn aicr(project: &Project, runs: usize, arguments: &str, before: impl FnMut(usize)) -> Measure {
    measure(project, runs, env!("CARGO_BIN_EXE_aicr"), arguments, before)
}

/// What a folder takes on disk.
pub fn megabytes(project: &Project, path: &str) -> f64 {
    let usage = project.run("du", &format!("-sk {path}"));
    usage.split_whitespace().next().and_then(|kibibytes| kibibytes.parse::<f64>().ok()).expect("a size") * 1024.0 / 1e6
}

/// What other times are given as multiples of.
pub struct Yardstick {
    letter: &'static str,
    seconds: f64,
}

impl Yardstick {
    pub fn new(case: &str, letter: &'static str, found: Measure) -> Self {
        println!("| {case} | {:.3} s | {:.0} MiB | {letter} | | |", found.seconds, found.mebibytes);
        Self { letter, seconds: found.seconds }
    }

    pub fn row(&self, case: &str, found: Measure, target: f64) {
        let times = found.seconds / self.seconds;
        let (ratio, wanted, verdict) = (self.ratio(times), self.ratio(target), verdict(times <= target));
        println!("| {case} | {:.3} s | {:.0} MiB | {ratio} | {wanted} | {verdict} |", found.seconds, found.mebibytes);
    }

    fn ratio(&self, times: f64) -> String {
        let rounded = |number: f64, scale: f64| (number * scale).round() / scale;
        if times < 0.1 {
            return format!("{} / {}", self.letter, rounded(1.0 / times, 10.0));
        }
        format!("{} {}", rounded(times, 100.0), self.letter)
    }
}

/// A row that is no time.
pub fn figure(case: &str, found: f64, target: f64, unit: &str) {
    println!("| {case} | | | {found:.1} {unit} | {target} {unit} | {} |", verdict(found <= target));
}

fn verdict(is_met: bool) -> &'static str {
    if is_met { "yes" } else { "**no**" }
}

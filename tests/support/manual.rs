//! Follows a page of the manual as a reader would. CONTRIBUTING.md says what each kind of code block means.

use std::fs;

use super::{Project, Run, real_charts, repository_root};

/// The URL that the tutorial gives its repository.
const EXAMPLE_URL: &str = "https://git.example.com/platform/gitops.git";

pub const GUIDES: [&str; 5] = ["hotfix", "tenants", "secrets", "remove-component", "kubernetes-upgrade"];

pub struct Reader {
    pub project: Project,
    /// The URL from which the controller can read the repository. With `None`, there is no cluster.
    served_at: Option<String>,
}

impl Reader {
    /// Starts in an empty folder. Pushes go to the bare repository `remote`, which this creates.
    pub fn new(remote: &std::path::Path, served_at: Option<String>) -> Self {
        let mut project = Project::empty();
        project.environment.insert("AICR_CHART_DIR", real_charts().display().to_string());
        let url = served_at.as_deref().unwrap_or(EXAMPLE_URL);
        project.git(&format!("init --quiet --bare --initial-branch main {}", remote.display()));
        project.git(&format!("config --global url.{}.insteadOf {url}", remote.display()));
        Self { project, served_at }
    }

    pub fn follow(&self, page: &str) {
        let text = fs::read_to_string(repository_root().join(page)).unwrap();
        let mut last: Option<Run> = None;
        for block in text.split("\n```").skip(1).step_by(2) {
            let (language, code) = block.split_once('\n').unwrap();
            if language == "text" {
                assert_shows(&last.take().expect("a command comes before its output").text(), code);
                continue;
            }
            // A command may fail only if the page shows its error.
            last.take().map(Run::ok);
            if language == "sh" {
                last = self.run(code);
            } else if let Some(path) = code.lines().next().and_then(|line| line.strip_prefix("# ")) {
                self.project.write(path, &format!("{code}\n"));
            }
        }
        last.map(Run::ok);
    }

    fn run(&self, commands: &str) -> Option<Run> {
        let needs_a_cluster = ["kubectl ", "aicr status", "aicr preflight"].iter().any(|each| commands.contains(each));
        if needs_a_cluster && self.served_at.is_none() {
            return None;
        }
        let commands = commands.replace(EXAMPLE_URL, self.served_at.as_deref().unwrap_or(EXAMPLE_URL));
        let script = format!("aicr() {{ \"$AICR\" \"$@\"; }}\n{commands}");
        let binary = self.project.aicr_command("").get_program().to_owned();
        Some(Run::of(self.project.command("sh").args(["-ec", &script]).env("AICR", binary)))
    }
}

/// Asserts that the output has the lines of `shown`. A line `…` stands for any omitted lines.
#[track_caller]
pub fn assert_shows(output: &str, shown: &str) {
    let mut rest = output;
    for part in shown.split("…\n").map(|part| part.trim_end_matches('…').trim()) {
        let Some((_, after)) = rest.split_once(part) else { panic!("expected:\n{part}\nin:\n{output}") };
        rest = after;
    }
}

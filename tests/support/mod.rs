//! A project in a temporary folder, and `aicr` run in a sealed environment.

// Each test binary uses its own part of this.
#![allow(dead_code, unused_imports)]

mod data;
pub mod git;
pub mod manual;
#[path = "../../src/testing/objects.rs"]
mod objects;
mod released;
pub mod server;
mod sops;
pub mod stacks;

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use serde_json::Value;
use tempfile::TempDir;

pub use {data::*, objects::*};

pub fn repository_root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// A folder of third-party test data, which the repository does not hold.
pub fn test_data(name: &str) -> PathBuf {
    let root = std::env::var_os("AICR_TEST_DATA").map_or(repository_root().join("../shared"), PathBuf::from);
    root.join(name).canonicalize().unwrap_or_else(|_| panic!("this test needs {name}/ in {}", root.display()))
}

/// One folder with links to the archives of all public charts in the test data.
pub fn real_charts() -> &'static Path {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(&sha256(test_data("").display().to_string())[..8]);
        fs::create_dir_all(&folder).unwrap();
        for name in ["charts", "more-charts", "wide-charts"] {
            for file in test_data(name).read_dir().unwrap().flatten() {
                let link = folder.join(file.file_name());
                // Another test binary may have made the link.
                assert!(symlink(file.path(), &link).is_ok() || link.exists());
            }
        }
        folder
    });
    &FOLDER
}

pub fn code_blocks(page: &str, language: &str) -> Vec<String> {
    let page = fs::read_to_string(repository_root().join(page)).unwrap();
    let opening = format!("```{language}\n");
    page.split(&opening).skip(1).map(|rest| rest.split("```").next().unwrap().to_owned()).collect()
}

/// Every file under a folder, by its path there.
pub fn tree(folder: &Path) -> BTreeMap<String, String> {
    let files = walkdir::WalkDir::new(folder).into_iter().flatten().filter(|entry| entry.file_type().is_file());
    let entry = |file: walkdir::DirEntry| {
        let text = String::from_utf8_lossy(&fs::read(file.path()).unwrap()).into_owned();
        (file.path().strip_prefix(folder).unwrap().to_string_lossy().into_owned(), text)
    };
    files.map(entry).collect()
}

#[derive(Debug)]
pub struct Run {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { status: output.status.code().unwrap_or(-1), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    pub fn text(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, status, "{}", self.text());
        self
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn says(self, wanted: &str) -> Self {
        assert!(self.text().contains(wanted), "expected `{wanted}` in:\n{}", self.text());
        self
    }

    #[track_caller]
    pub fn omits(self, unwanted: &str) -> Self {
        assert!(!self.text().contains(unwanted), "did not expect `{unwanted}` in:\n{}", self.text());
        self
    }

    #[track_caller]
    pub fn refused(self, wanted: &str) -> Self {
        self.exits(1).says(wanted)
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error} in:\n{}", self.text()))
    }

    /// The names of the hazards that `compile` offers to accept.
    pub fn hazards(&self) -> Vec<String> {
        self.stderr.split("accept: [").skip(1).map(|rest| rest.split(']').next().unwrap().to_owned()).collect()
    }
}

pub struct Project {
    pub home: TempDir,
    pub root: PathBuf,
    pub environment: BTreeMap<&'static str, String>,
}

impl Project {
    pub fn empty() -> Self {
        let home = TempDir::new().unwrap();
        let root = home.path().join("project");
        fs::create_dir(&root).unwrap();
        let identity =
            "[user]\nname = Tester\nemail = tester@example.com\n[init]\ndefaultBranch = main\n[gc]\nauto = 0\n";
        fs::write(home.path().join(".gitconfig"), identity).unwrap();
        Self { home, root, environment: BTreeMap::from([("PATH", std::env::var("PATH").unwrap())]) }
    }

    /// A project whose only recipe file holds `recipes`.
    pub fn with(recipes: &str) -> Self {
        let project = Self::empty();
        project.write("aicr.yaml", "repository: https://git.example.com/ops.git\n");
        project.write("recipes/main.yaml", recipes);
        project
    }

    /// The starter project.
    pub fn starter() -> Self {
        let project = Self::empty();
        project.aicr("init").ok();
        project
    }

    /// The starter, with the cluster of `examples/dra` under its name.
    pub fn starter_with_dra() -> Self {
        let project = Self::starter();
        let example = std::fs::read_to_string(repository_root().join("examples/dra/recipes/h100-dra.yaml")).unwrap();
        project.write("recipes/clusters/h100-eks.yaml", &example.replace("h100-dra", "h100-eks"));
        project
    }

    pub fn copy_fleet_example(&self) {
        for (path, text) in tree(&repository_root().join("examples/fleet")) {
            self.write(&path, &text);
        }
    }

    /// A cluster `c` with a component `w` of these manifests, and any further `fields`.
    pub fn of_manifests(manifests: &str, fields: &str) -> Self {
        let project = Self::with("");
        project.write("recipes/objects.yaml", manifests);
        project.define(&format!("manifests: [objects.yaml], {fields}"));
        project
    }

    /// A cluster `c` with a component `w` of a local chart that has one template.
    pub fn of_chart(template: &str, fields: &str) -> Self {
        let project = Self::with("");
        project.chart("w", template);
        project.define(&format!("chart: {{path: w}}, {fields}"));
        project
    }

    /// Replaces the recipe file by a cluster `c` whose component `w` has these fields.
    pub fn define(&self, fields: &str) {
        self.components(&format!("w: {{{fields}}}"));
    }

    /// Replaces the recipe file by a cluster `c` with these components.
    pub fn components(&self, components: &str) {
        self.write(
            "recipes/main.yaml",
            &format!("kind: Cluster\nname: c\nkubernetes: 1.34\ncomponents: {{{components}}}\n"),
        );
    }

    pub fn chart(&self, name: &str, template: &str) {
        self.write(&format!("recipes/{name}/Chart.yaml"), &format!("apiVersion: v2\nname: {name}\nversion: 1.0.0\n"));
        self.write(&format!("recipes/{name}/templates/all.yaml"), template);
    }

    /// Takes charts from the test data, and never from a network.
    pub fn using_real_charts(mut self) -> Self {
        self.environment.insert("AICR_CHART_DIR", real_charts().to_string_lossy().into());
        // One cache for all tests: rendering the real charts is most of their time.
        self.environment.insert("AICR_CACHE_DIR", concat!(env!("CARGO_TARGET_TMPDIR"), "/cache").into());
        self
    }

    pub fn write(&self, path: &str, text: &str) {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    pub fn append(&self, path: &str, text: &str) {
        self.write(path, &(self.read(path) + text));
    }

    #[track_caller]
    pub fn replace(&self, path: &str, from: &str, to: &str) {
        let text = self.read(path);
        assert!(text.contains(from), "no `{from}` in {path}:\n{text}");
        self.write(path, &text.replace(from, to));
    }

    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.root.join(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
    }

    #[track_caller]
    pub fn yaml(&self, path: &str) -> Value {
        parse(&self.read(path))
    }

    pub fn exists(&self, path: &str) -> bool {
        self.root.join(path).exists()
    }

    pub fn remove(&self, path: &str) {
        let path = self.root.join(path);
        fs::remove_dir_all(&path).or_else(|_| fs::remove_file(&path)).unwrap();
    }

    pub fn tree(&self, folder: &str) -> BTreeMap<String, String> {
        tree(&self.root.join(folder))
    }

    /// The objects under a cluster's `manifests/`, each with its stage's folder.
    pub fn objects(&self, target: &str, cluster: &str) -> Vec<(String, Value)> {
        let files = self.tree(&format!("out/{target}/{cluster}/manifests")).into_iter();
        let files = files.filter(|(path, _)| {
            let ours = ["/kustomization.yaml", "/needs-kustomize.json", "/aicr-order.yaml", "/aicr-handed-over.yaml"];
            !path.contains("aicr-marker") && !ours.iter().any(|file| path.ends_with(file))
        });
        files.map(|(path, text)| (path.rsplit_once('/').unwrap().0.to_owned(), parse(&text))).collect()
    }

    /// The stage's folder and the object, in the Argo CD output of `c`, whose name starts as given.
    pub fn find(&self, kind: &str, name: &str) -> Option<(String, Value)> {
        let is_it =
            |object: &Value| object["kind"] == kind && object["metadata"]["name"].as_str().unwrap().starts_with(name);
        self.objects("argocd", "c").into_iter().find(|(_, object)| is_it(object))
    }

    #[track_caller]
    pub fn object(&self, kind: &str, name: &str) -> Value {
        self.find(kind, name).unwrap_or_else(|| panic!("no {kind}/{name} in the output")).1
    }

    #[track_caller]
    pub fn wave(&self, cluster: &str, stage: &str) -> i64 {
        let inventory = self.yaml(&format!("out/argocd/{cluster}/inventory.yaml"));
        items(&inventory["stages"]).iter().find(|each| each["name"] == stage).unwrap()["wave"].as_i64().unwrap()
    }

    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.root).env_clear().env("HOME", self.home.path()).env("GIT_CONFIG_NOSYSTEM", "1");
        command.env("KUBECONFIG", self.home.path().join("no-kubeconfig")).envs(&self.environment);
        command
    }

    pub fn aicr_command(&self, arguments: &str) -> Command {
        let mut command = self.command(std::env::var("AICR_TEST_BINARY").unwrap_or(env!("CARGO_BIN_EXE_aicr").into()));
        command.args(shlex::split(arguments).unwrap());
        command
    }

    pub fn aicr(&self, arguments: &str) -> Run {
        Run::of(&mut self.aicr_command(arguments))
    }

    #[track_caller]
    pub fn compile(&self) -> Run {
        self.aicr("compile").ok()
    }

    /// Runs a program that must succeed, and returns what it printed.
    #[track_caller]
    pub fn run(&self, program: &str, arguments: &str) -> String {
        Run::of(self.command(program).args(shlex::split(arguments).unwrap())).ok().stdout.trim_end().to_owned()
    }

    #[track_caller]
    pub fn git(&self, arguments: &str) -> String {
        self.run("git", arguments)
    }

    /// Commits everything, in a new repository if need be.
    pub fn commit_all(&self) {
        if Run::of(self.command("git").arg("rev-parse")).status != 0 {
            self.git("init --quiet");
        }
        self.git("add --all");
        self.git("commit --quiet --allow-empty --message change");
    }
}

//! Builds bases with the installed `kustomize`, or else with `kubectl kustomize`.

pub mod inputs;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use super::cache::{Cache, Section};
use super::files::private_folder;
use super::program::{MAX_OUTPUT_BYTES, NULL_DEVICE, identity, run_within_limit};
use crate::base::diagnostic::{Context, Diagnostic, Result};
use crate::base::digest::Digest;
use crate::base::paths::relative_path;
use crate::base::words::pattern;
use crate::compile::world::kustomize::{Base, is_commit};
use crate::secrets::{Mask, without_possible_secrets};
use inputs::Inputs;

pub struct Kustomize {
    path: PathBuf,
    build_command: &'static str,
    version: String,
}

impl Kustomize {
    pub fn find(cache: &Cache) -> Result<Self> {
        let (path, build_command, version_command) = match (which::which("kustomize"), which::which("kubectl")) {
            (Ok(path), _) => (path, "build", ["version"].as_slice()),
            (_, Ok(path)) => (path, "kustomize", ["version", "--client"].as_slice()),
            _ => {
                let error =
                    Diagnostic::error("a Kustomize base needs `kustomize` or `kubectl`, and neither is on PATH");
                return error.hint("install Kustomize 5 or later, or kubectl").into();
            }
        };
        let identity = identity(&path);
        if let Some(version) = identity.as_ref().and_then(|key| cache.get(Section::Notes, key)) {
            return Ok(Self { path, build_command, version });
        }
        let output = Command::new(&path).args(version_command).env("KUBECONFIG", NULL_DEVICE).output();
        let output = output.context(|| format!("cannot run {}", path.display()))?;
        let version = String::from_utf8_lossy(&output.stdout).trim().to_owned();
        // Before Kustomize 5, generators could read environment variables.
        if !output.status.success() || pattern(r"(?i)kustomize[^\n]*\bv[1-4]\.").is_match(&version) {
            let error = Diagnostic::error(format!("{} is not Kustomize 5 or later\n{version}", path.display()));
            return error.hint("upgrade it to a current release").into();
        }
        if let Some(key) = identity {
            cache.put(Section::Notes, &key, &version);
        }
        Ok(Self { path, build_command, version })
    }

    /// Returns the YAML that Kustomize builds for a base, from the cache if its inputs are unchanged.
    pub fn build(&self, cache: &Cache, project: &Path, base: &Base, inputs: &Inputs) -> Result<String> {
        let digest = inputs.digest();
        let key = Digest::of_data(&("kustomize", &self.version, base.to_string(), &digest));
        if let Some(printed) = cache.get(Section::Objects, &key) {
            return Ok(printed);
        }
        let printed = self.run(project, base, inputs)?;
        if inputs.digest() == digest {
            cache.put(Section::Objects, &key, &printed);
        }
        Ok(printed)
    }

    /// Builds a kustomization that exists only in memory. `resources` are YAML, and `base` is a folder.
    pub fn build_over(&self, kustomization: &Value, resources: &str, base: Option<&Path>) -> Result<String> {
        let failure = || "cannot write a temporary kustomization".to_owned();
        let folder = private_folder().context(failure)?;
        let path = folder.path().canonicalize().context(failure)?;
        let mut kustomization = kustomization.clone();
        kustomization["resources"] = json!([base.map_or("all.yaml".into(), |base| relative_path(&path, base))]);
        fs::write(path.join("all.yaml"), resources).context(failure)?;
        fs::write(path.join("kustomization.yaml"), kustomization.to_string()).context(failure)?;
        self.run(&path, &Base::Folder(String::new()), &Inputs::default())
    }

    /// Runs Kustomize with the user's environment, so that Git has their credentials.
    fn run(&self, project: &Path, base: &Base, inputs: &Inputs) -> Result<String> {
        let git_trace = tempfile::NamedTempFile::new().context(|| "cannot create a temporary file".into())?;
        let mut command = Command::new(&self.path);
        command.arg(self.build_command).env("KUBECONFIG", NULL_DEVICE).env("GIT_TRACE", git_trace.path());
        match base {
            Base::Folder(folder) => command.arg(project.join(folder)),
            Base::Remote(url) => command.arg(url),
        };
        let output = run_within_limit(command, "").context(|| format!("cannot run {}", self.path.display()))?;
        if output.stdout.len() > MAX_OUTPUT_BYTES {
            let error =
                Diagnostic::error(format!("the build of {base} exceeds the limit of {} MiB", MAX_OUTPUT_BYTES >> 20));
            return error.hint("split the base into several components").into();
        }
        if !output.status.success() {
            let mask = Mask { payloads: inputs.possible_payloads(), ..Mask::default() };
            return failure(project, base, &mask, &String::from_utf8_lossy(&output.stderr)).into();
        }
        refuse_unpinned_bases(base, &fs::read_to_string(git_trace.path()).unwrap_or_default())?;
        String::from_utf8(output.stdout).context(|| format!("the build of {base} is not valid UTF-8"))
    }
}

fn failure(project: &Path, base: &Base, mask: &Mask, stderr: &str) -> Diagnostic {
    let lines = stderr.lines().filter(|line| !line.starts_with("# Warning"));
    let stderr = lines.collect::<Vec<_>>().join("\n").replace(&format!("{}/", project.display()), "");
    let masked = without_possible_secrets(&mask.words(stderr.trim_start_matches("Error: ")));
    let message = format!("Kustomize cannot build {base}\n{masked}");
    if stderr.contains("git fetch") {
        return Diagnostic::unverified(message).hint("check the network, the commit and your Git credentials");
    }
    Diagnostic::error(message)
        .hint("Kustomize runs without plugins, and a kustomization can only read files under its own folder")
}

/// Fails if Kustomize fetched a branch or tag. Only Git's trace shows the bases that a remote base refers to.
fn refuse_unpinned_bases(base: &Base, git_trace: &str) -> Result<()> {
    let fetches = git_trace.lines().filter_map(|line| Some(line.split_once("built-in: git fetch --depth=1 ")?.1));
    for fetch in fetches {
        if !is_commit(fetch.rsplit(' ').next().unwrap_or_default()) {
            let message = format!("{base} indirectly uses a remote base that is not pinned to a commit: {fetch}");
            let hint = "copy the base that refers to it into your repository, and set `?ref=` to a full commit hash";
            return Diagnostic::error(message).hint(hint).into();
        }
    }
    Ok(())
}

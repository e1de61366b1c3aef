//! Runs the installed `helm`.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use serde_json::Value;

use super::Request;
use crate::base::diagnostic::{Context, Diagnostic, Result};
use crate::base::digest::Digest;
use crate::base::json::{items, text};
use crate::base::yaml;
use crate::host::cache::{Cache, Shelf};
use crate::kubernetes::parse_version;

const MAX_OUTPUT_BYTES: usize = 256 << 20;

pub struct Binary {
    path: PathBuf,
    version: String,
}

pub struct Printed {
    pub text: String,
    /// The unknown hook events for which Helm left an object out, one on a line.
    pub notes: String,
}

impl Binary {
    pub fn find(cache: &Cache) -> Result<Self> {
        let Ok(path) = which::which("helm") else {
            return Diagnostic::error("rendering a chart needs Helm 3 or 4, and there is no `helm` on PATH")
                .hint("install it from https://helm.sh, or use `--charts linked`, which needs none")
                .into();
        };
        let identity = identity(&path);
        if let Some(version) = identity.as_ref().and_then(|key| cache.get(Shelf::Notes, key)) {
            return Ok(Self { path, version });
        }
        let output = Command::new(&path).args(["version", "--template", "{{.Version}}"]).output();
        let output = output.context(|| format!("cannot run {}", path.display()))?;
        let version = String::from_utf8_lossy(&output.stdout).trim().to_owned();
        if !parse_version(&version).is_some_and(|version| (3..=4).contains(&version.major)) {
            let message = format!("{} is not Helm 3 or 4\n{version}{}", path.display(), complaint(&output));
            return Diagnostic::error(message).hint("install a current Helm from https://helm.sh").into();
        }
        identity.inspect(|key| cache.put(Shelf::Notes, key, &version));
        Ok(Self { path, version })
    }

    pub fn version(&self) -> &str {
        &self.version
    }

    pub fn minor_version(&self) -> String {
        parse_version(&self.version).map(|version| format!("{}.{}", version.major, version.minor)).unwrap_or_default()
    }

    /// Downloads an archive, with the user's environment, so that their logins and proxies work.
    pub fn pull(&self, address: &str, name: &str, version: &str) -> Result<Vec<u8>> {
        let folder = tempfile::tempdir().context(|| "cannot make a temporary folder".into())?;
        let mut command = Command::new(&self.path);
        command.args(["pull", "--version", version, "--destination"]).arg(folder.path());
        if let Some(registry) = address.strip_prefix("oci://") {
            command.arg(format!("{address}/{name}"));
            command.args(is_loopback(registry).then_some("--plain-http"));
        } else if let Some(alias) = self.added_repository(address) {
            command.arg(format!("{alias}/{name}"));
        } else {
            command.args([name, "--repo", address]);
        }
        let output = command.stdin(Stdio::null()).output().context(|| "cannot run helm".into())?;
        let archive = std::fs::read_dir(folder.path()).ok().and_then(|mut entries| entries.next()?.ok());
        if let Some(archive) = archive.filter(|_| output.status.success()) {
            return std::fs::read(archive.path()).context(|| "cannot read the downloaded chart".into());
        }
        let cause = complaint(&output);
        if ["not found in", "no chart version found", "no chart name found", ": not found"]
            .iter()
            .any(|sign| cause.contains(sign))
        {
            let error = Diagnostic::error(format!("{address} has no chart {name} {version}\n{cause}"));
            return error.hint("check the chart's name and version").into();
        }
        Diagnostic::unverified(format!("cannot fetch {name} {version} from {address}\n{cause}"))
            .hint("check the network, or log in with `helm registry login` or `helm repo add`")
            .hint("to work offline, use `--chart-dir DIR`, or `mirrors` in aicr.yaml")
            .into()
    }

    /// The name under which the user added a repository, freshly indexed. Helm uses its credentials only by that name.
    fn added_repository(&self, address: &str) -> Option<String> {
        let listed = Command::new(&self.path).args(["repo", "list", "--output", "json"]).output().ok()?;
        let listed: Value = serde_json::from_slice(&listed.stdout).ok()?;
        let alias =
            text(&items(&listed).iter().find(|each| text(&each["url"]).trim_end_matches('/') == address)?["name"]);
        Command::new(&self.path).args(["repo", "update", alias]).output().ok()?;
        Some(alias.to_owned())
    }

    /// Renders with nothing from the environment: no kubeconfig, namespace, plugin or time zone.
    pub fn template(&self, chart: &Path, request: &Request) -> Result<Printed> {
        let mut command = Command::new(&self.path);
        // Version managers' shims need these two to find the real binary.
        command.env_clear().envs(["PATH", "HOME"].into_iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
        let nothing = if cfg!(windows) { "NUL" } else { "/dev/null" };
        command.envs(["KUBECONFIG", "HELM_PLUGINS", "HELM_REPOSITORY_CONFIG"].map(|name| (name, nothing)));
        // A repeat runs in another zone, so that a template which prints the time differs even within a second.
        command.env("TZ", if request.is_repeat { "Etc/GMT-14" } else { "UTC" });
        // Helm lives for a moment; collecting less garbage makes it a third faster.
        command.env("GOGC", "400");
        command
            .args(["template", request.release.as_str()])
            .arg(std::path::absolute(chart).context(|| "cannot locate the chart".into())?);
        command.args([
            "--namespace",
            request.namespace.as_str(),
            "--kube-version",
            &request.kubernetes,
            "--include-crds",
            "--values",
            "-",
        ]);
        command.args(request.apis.iter().map(|api| format!("--api-versions={api}")));
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = child.context(|| "cannot run helm".into())?;
        // If Helm stops before it has read the values, its own message says why.
        let _ = child.stdin.take().map(|mut input| input.write_all(yaml::write(&request.values).as_bytes()));
        let output = child.wait_with_output().context(|| "cannot run helm".into())?;
        let label = &request.chart.label;
        if !output.status.success() {
            return Diagnostic::error(format!("Helm cannot render {label}\n{}", complaint(&output)))
                .hint(format!("see the values that it got with `aicr values CLUSTER {} --explain`", request.release))
                .into();
        }
        if output.stdout.len() > MAX_OUTPUT_BYTES {
            let error =
                Diagnostic::error(format!("{label} renders more than the limit of {} MiB", MAX_OUTPUT_BYTES >> 20));
            return error.hint("switch parts of the chart off").into();
        }
        let stderr = String::from_utf8_lossy(&output.stderr);
        let skipped = stderr
            .lines()
            .filter_map(|line| line.contains("skipping unknown hook").then(|| line.rsplit(['=', ' ']).next())?);
        let notes = skipped.collect::<Vec<_>>().join("\n");
        Ok(Printed {
            text: String::from_utf8(output.stdout)
                .context(|| format!("{label} renders something that is not UTF-8"))?,
            notes,
        })
    }
}

/// A key that changes whenever the binary does. A shim has none: its target can change behind it.
fn identity(path: &Path) -> Option<Digest> {
    const SMALLEST_HELM: u64 = 10 << 20;
    let real = path.canonicalize().ok().filter(|real| real.file_stem().is_some_and(|stem| stem == "helm"))?;
    let file = real.metadata().ok().filter(|file| file.len() > SMALLEST_HELM)?;
    Some(Digest::of([format!("{real:?} {} {:?} {:?}", file.len(), file.modified().ok()?, file.created().ok())]))
}

/// Registries on this machine speak plain HTTP, as container tools assume too.
fn is_loopback(registry: &str) -> bool {
    matches!(registry.split([':', '/']).next(), Some("localhost" | "127.0.0.1"))
}

fn complaint(output: &Output) -> String {
    let stderr = String::from_utf8_lossy(&output.stderr);
    let lines = stderr.lines().filter(|line| !line.trim().is_empty() && !line.starts_with("Use --debug"));
    lines.map(|line| line.trim_start_matches("Error: ")).collect::<Vec<_>>().join("\n")
}

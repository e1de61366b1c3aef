//! Runs the installed `helm`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::OnceLock;

use serde_json::Value;
use tempfile::TempDir;

use super::error::HelmError;
use super::output::Printed;
use crate::base::diagnostic::{Context, Diagnostic, Result};
use crate::base::json::{items, text};
use crate::base::yaml;
use crate::compile::helm::chart::Chart;
use crate::compile::helm::render::RenderRequest;
use crate::host::cache::{Cache, Section};
use crate::host::files::private_folder;
use crate::host::program::{MAX_OUTPUT_BYTES, NOTHING, identity, run_within_limit};
use crate::kubernetes::parse_version;
use crate::secrets::{Mask, doubtful_in};

pub struct Binary {
    path: PathBuf,
    pub version: String,
    /// Holds [`LATER_ZONE`], once a repeat needs it.
    zones: OnceLock<Result<TempDir>>,
}

const LATER_ZONE: &str = "later";

impl Binary {
    pub fn find(cache: &Cache) -> Result<Self> {
        let Ok(path) = which::which("helm") else { return Err(HelmError::NotInstalled.into()) };
        let identity = identity(&path);
        if let Some(version) = identity.as_ref().and_then(|key| cache.get(Section::Notes, key)) {
            return Ok(Self { path, version, zones: OnceLock::new() });
        }
        let output = Command::new(&path).args(["version", "--template", "{{.Version}}"]).output();
        let output = output.context(|| format!("cannot run {}", path.display()))?;
        let version = String::from_utf8_lossy(&output.stdout).trim().to_owned();
        if !parse_version(&version).is_some_and(|version| (3..=4).contains(&version.major)) {
            return Err(HelmError::Unsupported { path, version, complaint: complaint(&output) }.into());
        }
        if let Some(key) = identity {
            cache.put(Section::Notes, &key, &version);
        }
        Ok(Self { path, version, zones: OnceLock::new() })
    }

    /// Downloads an archive, with the user's environment, so that their logins and proxies work.
    pub fn pull(&self, address: &str, chart: &Chart) -> Result<Vec<u8>> {
        let name = &chart.name;
        let folder = private_folder().context(|| "cannot create a temporary folder".into())?;
        let mut command = Command::new(&self.path);
        command.args(["pull", "--version", &chart.version, "--destination"]).arg(folder.path());
        if let Some(registry) = address.strip_prefix("oci://") {
            command.arg(format!("{address}/{name}"));
            if is_loopback(registry) {
                command.arg("--plain-http");
            }
        } else if let Some(alias) = self.added_repository(address) {
            command.arg(format!("{alias}/{name}"));
        } else {
            command.args([name, "--repo", address]);
        }
        let output = command.stdin(Stdio::null()).output().context(|| "cannot run helm".into())?;
        if output.status.success()
            && let Ok(mut entries) = fs::read_dir(folder.path())
            && let Some(Ok(archive)) = entries.next()
        {
            return fs::read(archive.path()).context(|| "cannot read the downloaded chart".into());
        }
        // Helm's exit status is the same for every failure.
        const NOT_FOUND: [&str; 4] = ["not found in", "no chart version found", "no chart name found", ": not found"];
        let (address, chart, complaint) = (address.to_owned(), chart.clone(), complaint(&output));
        if NOT_FOUND.iter().any(|sign| complaint.contains(sign)) {
            return Err(HelmError::NoSuchChart { address, chart, complaint }.into());
        }
        Err(HelmError::Unreachable { address, chart, complaint }.into())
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

    /// Renders the chart at `path`.
    pub fn template(&self, path: &Path, request: &RenderRequest) -> Result<Printed> {
        let path = std::path::absolute(path).context(|| "cannot locate the chart".into())?;
        let mut command = self.sealed_command(request.is_repeat)?;
        command.args(["template", request.release.as_str()]).arg(path);
        command.args(["--namespace", request.namespace.as_str(), "--kube-version", &request.kubernetes]);
        command.args(["--include-crds", "--values", "-"]);
        if request.occasion.is_upgrade() {
            command.arg("--is-upgrade");
        }
        command.args(request.apis.iter().map(|api| format!("--api-versions={api}")));
        let chart = request.chart.clone();
        let broken = |why: String| Diagnostic::unverified(format!("Helm did not finish rendering {chart}: {why}"));
        let output =
            run_within_limit(command, &yaml::write(&request.values)).map_err(|cause| broken(cause.to_string()))?;
        if output.stdout.len() > MAX_OUTPUT_BYTES {
            return Err(HelmError::TooLarge { chart }.into());
        }
        if output.status.code().is_none() {
            return broken(output.status.to_string()).hint("the machine may have run out of memory").into();
        }
        if !output.status.success() {
            let release = request.release.clone();
            // A schema or a template may quote the value that it refuses.
            let complaint =
                Mask { payloads: doubtful_in(&request.values), ..Mask::default() }.words(&complaint(&output));
            return Err(HelmError::RenderFailed { chart, release, complaint }.into());
        }
        let unknown_hooks = unknown_hooks(&output);
        let text = String::from_utf8(output.stdout).context(|| format!("the output of {chart} is not valid UTF-8"))?;
        Ok(Printed { text, unknown_hooks })
    }

    /// Helm with nothing from the environment: no kubeconfig, namespace, plugin or time zone.
    fn sealed_command(&self, is_repeat: bool) -> Result<Command> {
        let mut command = Command::new(&self.path);
        command.env_clear().envs(std::env::vars_os().filter(|(name, _)| is_passed_on(&name.to_string_lossy())));
        command.envs(["KUBECONFIG", "HELM_PLUGINS", "HELM_REPOSITORY_CONFIG"].map(|name| (name, NOTHING)));
        // In that zone any date differs, even the one that `date` falls back on when it is given no time.
        command.env("TZ", if is_repeat { self.later_zone()? } else { "UTC".into() });
        // Helm lives for a moment; collecting less garbage makes it a third faster.
        command.env("GOGC", "400");
        Ok(command)
    }

    /// The file of a time zone that is over a year ahead, in the format of RFC 8536.
    fn later_zone(&self) -> Result<PathBuf> {
        const SECONDS_AHEAD: u32 = ((400 * 24 + 7) * 60 + 11) * 60 + 5;
        let write = || {
            // No transitions, one type of time, and four bytes for its name.
            let counts = [0, 0, 0, 0, 1, 4, SECONDS_AHEAD].map(u32::to_be_bytes).concat();
            let folder = private_folder()?;
            fs::write(folder.path().join(LATER_ZONE), [&b"TZif"[..], &[0; 16], &counts, b"\0\0LTR\0"].concat())?;
            std::io::Result::Ok(folder)
        };
        let folder = self.zones.get_or_init(|| write().context(|| "cannot write a temporary file".into()));
        Ok(folder.as_ref().map_err(Clone::clone)?.path().join(LATER_ZONE))
    }
}

/// Version managers' shims need the first two to find the real binary. With the others, Helm fetches
/// what a values schema refers to.
fn is_passed_on(variable: &str) -> bool {
    const NAMES: [&str; 8] =
        ["PATH", "HOME", "SSL_CERT_FILE", "SSL_CERT_DIR", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"];
    NAMES.contains(&variable.to_uppercase().as_str())
}

/// Registries on this machine speak plain HTTP, as container tools assume too.
pub fn is_loopback(registry: &str) -> bool {
    matches!(registry.split([':', '/']).next(), Some("localhost" | "127.0.0.1"))
}

/// The hook events that Helm does not know, and for which it left an object out.
fn unknown_hooks(output: &Output) -> Vec<String> {
    let stderr = String::from_utf8_lossy(&output.stderr);
    let warnings = stderr.lines().filter(|line| line.contains("skipping unknown hook"));
    warnings.filter_map(|line| line.rsplit(['=', ' ']).next()).map(str::to_owned).collect()
}

fn complaint(output: &Output) -> String {
    let stderr = String::from_utf8_lossy(&output.stderr);
    let lines = stderr.lines().filter(|line| !line.trim().is_empty() && !line.starts_with("Use --debug"));
    lines.map(|line| line.trim_start_matches("Error: ")).collect::<Vec<_>>().join("\n")
}

//! Runs the installed `helm`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use serde_json::Value;

use super::charts;
use super::error::HelmError;
use super::output::HelmOutput;
use crate::base::diagnostic::{Context, Diagnostic, Result};
use crate::base::digest::Digest;
use crate::base::json::{items, text};
use crate::base::yaml;
use crate::compile::helm::chart::Chart;
use crate::compile::helm::render::RenderRequest;
use crate::host::cache::{Cache, Section};
use crate::host::files::private_folder;
use crate::host::program::{MAX_OUTPUT_BYTES, NULL_DEVICE, identity, run_within_limit};
use crate::host::retry::retry_while_busy;
use crate::kubernetes::parse_version;
use crate::language::registry::Registry;
use crate::secrets::{Mask, possible_secrets_in};

pub struct Binary {
    path: PathBuf,
    pub version: String,
}

impl Binary {
    pub fn find(cache: &Cache) -> Result<Self> {
        let Ok(path) = which::which("helm") else { return Err(HelmError::NotInstalled.into()) };
        let identity = identity(&path);
        if let Some(version) = identity.as_ref().and_then(|key| cache.get(Section::Notes, key)) {
            return Ok(Self { path, version });
        }
        let output = Command::new(&path).args(["version", "--template", "{{.Version}}"]).output();
        let output = output.context(|| format!("cannot run {}", path.display()))?;
        let version = String::from_utf8_lossy(&output.stdout).trim().to_owned();
        if !parse_version(&version).is_some_and(|version| (3..=4).contains(&version.major)) {
            return Err(HelmError::Unsupported { path, version, stderr: error_message(&output) }.into());
        }
        if let Some(key) = identity {
            cache.put(Section::Notes, &key, &version);
        }
        Ok(Self { path, version })
    }

    /// Downloads a chart archive. Runs with the user's environment, so that their credentials and proxies apply.
    pub fn pull(&self, url: &str, chart: &Chart, pinned: Option<&Digest>) -> Result<Vec<u8>> {
        let name = &chart.name;
        let folder = private_folder().context(|| "cannot create a temporary folder".into())?;
        let mut command = Command::new(&self.path);
        let downloads = folder.path().join("downloads");
        fs::create_dir(&downloads).context(|| "cannot create a temporary folder".into())?;
        command.args(["pull", "--version", &chart.version, "--destination"]).arg(&downloads);
        if let Some(registry) = Registry::parse(url) {
            command.arg(format!("oci://{}/{name}", registry.location));
            if registry.is_plain_http {
                command.arg("--plain-http");
            }
        } else if let Some(alias) = self.added_repository(url) {
            self.update_index(&alias, folder.path())?;
            command.arg("--repository-cache").arg(folder.path());
            command.arg(format!("{alias}/{name}"));
        } else {
            command.args([name, "--repo", url]);
        }
        let output = command.stdin(Stdio::null()).output().context(|| "cannot run helm".into())?;
        if output.status.success()
            && let Ok(mut entries) = fs::read_dir(&downloads)
            && let Some(Ok(archive)) = entries.next()
        {
            let bytes = fs::read(archive.path()).context(|| "cannot read the downloaded chart".into())?;
            // Helm takes `1.0.0` as a range, which also matches `1.0.0+up2`. A lock may already pin such an archive.
            let (_, found) = charts::identify(&archive.path())?;
            let is_exact = found == chart.version
                || parse_version(&found).is_some_and(|version| Some(version) == parse_version(&chart.version));
            if !is_exact && pinned != Some(&Digest::of([&bytes])) {
                return Err(HelmError::OtherVersion { url: url.to_owned(), chart: chart.clone(), found }.into());
            }
            return Ok(bytes);
        }
        // Helm's exit status is the same for every failure.
        const NOT_FOUND: [&str; 4] = ["not found in", "no chart version found", "no chart name found", ": not found"];
        let (url, chart, stderr) = (url.to_owned(), chart.clone(), error_message(&output));
        if NOT_FOUND.iter().any(|phrase| stderr.contains(phrase)) {
            return Err(HelmError::NoSuchChart { url, chart, stderr }.into());
        }
        Err(HelmError::Unreachable { url, chart, stderr }.into())
    }

    /// Returns a repository's `helm repo add` name. Helm uses the stored login and certificates only by that name.
    pub fn added_repository(&self, url: &str) -> Option<String> {
        let listed = Command::new(&self.path).args(["repo", "list", "--output", "json"]).output().ok()?;
        let listed: Value = serde_json::from_slice(&listed.stdout).ok()?;
        let entry = items(&listed).iter().find(|each| text(&each["url"]).trim_end_matches('/') == url)?;
        Some(text(&entry["name"]).to_owned())
    }

    /// Downloads the index of an added repository into `folder`, and returns its path.
    pub fn update_index(&self, alias: &str, folder: &Path) -> Result<PathBuf> {
        let index = folder.join(format!("{alias}-index.yaml"));
        let update = || {
            let mut command = Command::new(&self.path);
            command.args(["repo", "update", alias, "--repository-cache"]).arg(folder);
            let output = command.stdin(Stdio::null()).output().context(|| "cannot run helm".into())?;
            Ok(String::from_utf8_lossy(&output.stdout).into_owned() + &error_message(&output))
        };
        let is_busy =
            |message: &String| !index.exists() && [": 429 ", ": 503 "].iter().any(|code| message.contains(code));
        let message = retry_while_busy(update, |message| is_busy(message).then_some(0))?;
        if !index.exists() {
            let error = Diagnostic::unverified(format!("cannot read the Helm repository {alias}\n{message}"));
            return error.hint("check the network, and the login that `helm repo add` stored").into();
        }
        Ok(index)
    }

    /// Renders the chart at `path`, with any further `flags`.
    pub fn template(&self, path: &Path, request: &RenderRequest, flags: &[String]) -> Result<HelmOutput> {
        let path = std::path::absolute(path).context(|| "cannot locate the chart".into())?;
        let mut command = self.isolated_command();
        command.args(["template", request.release.as_str()]).arg(path);
        command.args(["--namespace", request.namespace.as_str(), "--kube-version", &request.kubernetes]);
        command.args(["--include-crds", "--values", "-"]).args(flags);
        if request.mode.is_upgrade() {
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
            // A schema or template error may quote a secret value.
            let stderr = Mask { payloads: possible_secrets_in(&request.values), ..Mask::default() }
                .words(&error_message(&output));
            return Err(HelmError::RenderFailed { chart, release, stderr }.into());
        }
        let unknown_hooks = unknown_hooks(&output);
        let text = String::from_utf8(output.stdout).context(|| format!("the output of {chart} is not valid UTF-8"))?;
        Ok(HelmOutput { text, unknown_hooks })
    }

    /// Builds a Helm command that ignores the user's kubeconfig, namespace, plugins and time zone.
    fn isolated_command(&self) -> Command {
        let mut command = Command::new(&self.path);
        command.env_clear().envs(std::env::vars_os().filter(|(name, _)| is_inherited(&name.to_string_lossy())));
        command.envs(["KUBECONFIG", "HELM_PLUGINS", "HELM_REPOSITORY_CONFIG"].map(|name| (name, NULL_DEVICE)));
        command.env("TZ", "UTC");
        // Helm is short-lived, and less garbage collection makes it a third faster.
        command.env("GOGC", "400");
        command
    }
}

/// Whether Helm inherits an environment variable. Version managers' shims need `PATH` and `HOME` to find the real
/// binary. Helm needs the others to fetch the `$ref` URLs in a values schema.
fn is_inherited(variable: &str) -> bool {
    const NAMES: [&str; 8] =
        ["PATH", "HOME", "SSL_CERT_FILE", "SSL_CERT_DIR", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"];
    NAMES.contains(&variable.to_uppercase().as_str())
}

/// Returns the unknown hook events that made Helm skip an object.
fn unknown_hooks(output: &Output) -> Vec<String> {
    let stderr = String::from_utf8_lossy(&output.stderr);
    let warnings = stderr.lines().filter(|line| line.contains("skipping unknown hook"));
    warnings.filter_map(|line| line.rsplit(['=', ' ']).next()).map(str::to_owned).collect()
}

fn error_message(output: &Output) -> String {
    let stderr = String::from_utf8_lossy(&output.stderr);
    let lines = stderr.lines().filter(|line| !line.trim().is_empty() && !line.starts_with("Use --debug"));
    lines.map(|line| line.trim_start_matches("Error: ")).collect::<Vec<_>>().join("\n")
}

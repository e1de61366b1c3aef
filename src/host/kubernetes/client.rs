//! The connection to an API server, and the retry policy. An unexpected error is retried and then reported as
//! unverified, so that it is not mistaken for "not found".

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use http::Response;
use kube::client::ClientBuilder;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::core::Status;
use kube::discovery::{ApiCapabilities, ApiResource};
use kube::{Client, Config};
use tokio::runtime::Runtime;
use tower::util::MapResponseLayer;

use super::self_signed;
use crate::base::diagnostic::{Context, Diagnostic, Report, Result};
use crate::host::tls;
use secrecy::ExposeSecret;

const ATTEMPTS: u32 = 6;
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(60);
/// Transient failures are retried for this many request timeouts.
const RETRY_TIMEOUTS: u32 = 3;

/// How to reach a cluster. The defaults are the same as kubectl's.
#[derive(Clone)]
pub struct ClusterAccess {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    pub request_timeout: Duration,
}

pub struct ApiClient {
    pub(crate) access: ClusterAccess,
    runtime: Runtime,
    client: RefCell<Client>,
    has_answered: Cell<bool>,
    last_response: Arc<LastResponse>,
    /// The kinds that discovery has found so far, by `apiVersion`.
    pub(super) discovered: RefCell<BTreeMap<String, Vec<(ApiResource, ApiCapabilities)>>>,
    /// The context's name and server URL, for messages.
    pub description: String,
}

/// The parts of the last HTTP response that kube's errors do not carry.
#[derive(Default)]
struct LastResponse {
    status: AtomicU16,
    retry_after_seconds: AtomicU64,
}

/// A response, or an error status that the caller expects, such as NotFound.
pub(super) type Answer<T> = std::result::Result<T, Box<Status>>;

/// Returns the error for a successful response that no API server would give, so that the request is retried.
pub(super) fn foreign_response() -> kube::Error {
    kube::Error::SerdeError(serde::de::Error::custom("not a Kubernetes object"))
}

pub(super) fn unverified(cause: impl std::fmt::Display) -> Report {
    let error = Diagnostic::unverified(format!("could not verify: {cause}"));
    error.hint("check the kubeconfig, the context and your permissions, then run the command again").into()
}

/// Loads the default kubeconfig. Like kubectl, skips files in `KUBECONFIG` that do not exist.
fn load_kubeconfig() -> std::result::Result<Kubeconfig, kube::config::KubeconfigError> {
    let listed = std::env::var_os("KUBECONFIG").unwrap_or_default();
    let existing: Vec<_> = std::env::split_paths(&listed).filter(|path| path.is_file()).collect();
    if existing.is_empty() {
        return Kubeconfig::read();
    }
    existing.iter().try_fold(Kubeconfig::default(), |merged, path| merged.merge(Kubeconfig::read_from(path)?))
}

/// Accepts what kubectl accepts: a server without a scheme, and a token that ends in a newline.
fn read_like_kubectl(config: &mut Config) -> Result<()> {
    let user = &mut config.auth_info;
    if config.cluster_url.scheme().is_none() {
        let has_certificate = user.client_certificate.is_some() || user.client_certificate_data.is_some();
        let uses_tls = has_certificate || config.root_cert.is_some() || config.accept_invalid_certs;
        let url = format!("{}://{}", if uses_tls { "https" } else { "http" }, config.cluster_url);
        config.cluster_url = url.parse().map_err(unverified)?;
        // Nobody has asked for plain HTTP, so no credential is sent over it.
        if !uses_tls {
            *user = Default::default();
        }
    }
    let in_file = user.token_file.as_ref().and_then(|path| std::fs::read_to_string(path).ok());
    if let Some(token) = in_file.or(user.token.as_ref().map(|token| token.expose_secret().to_owned())) {
        if token.trim().contains(char::is_control) {
            return Diagnostic::error("the token in the kubeconfig contains a line break or another control character")
                .into();
        }
        user.token = Some(token.trim().into());
    }
    Ok(())
}

/// Returns a layer that stores the status and `Retry-After` of each response.
fn recorder<B>(last: Arc<LastResponse>) -> MapResponseLayer<impl Fn(Response<B>) -> Response<B> + Clone> {
    MapResponseLayer::new(move |response: Response<B>| {
        let header = response.headers().get(http::header::RETRY_AFTER);
        let seconds = header.and_then(|value| value.to_str().ok()?.parse().ok());
        last.retry_after_seconds.store(seconds.unwrap_or(0), Ordering::Relaxed);
        last.status.store(response.status().as_u16(), Ordering::Relaxed);
        response
    })
}

impl ClusterAccess {
    /// Returns the name of the context that is used.
    pub(crate) fn context_name(&self) -> Result<String> {
        let file = self.kubeconfig.as_ref().map_or_else(load_kubeconfig, Kubeconfig::read_from).map_err(unverified)?;
        self.context.clone().or(file.current_context).ok_or_else(|| unverified("the kubeconfig has no current context"))
    }

    async fn connect(&self, last_response: Arc<LastResponse>) -> Result<(Client, String)> {
        let file = self.kubeconfig.as_ref().map_or_else(load_kubeconfig, Kubeconfig::read_from).map_err(unverified)?;
        tls::allow_v1_client_certificates();
        let context = self.context.clone().or(file.current_context.clone());
        let options = KubeConfigOptions { context: context.clone(), ..Default::default() };
        let mut config = Config::from_custom_kubeconfig(file, &options).await.map_err(unverified)?;
        config.default_retry = false;
        read_like_kubectl(&mut config)?;
        let description = format!("context {} at {}", context.unwrap_or_default(), config.cluster_url);
        let client = match self_signed::client(&config).map_err(unverified)? {
            Some(client) => {
                ClientBuilder::new(client, &config.default_namespace).with_layer(&recorder(last_response)).build()
            }
            None => ClientBuilder::try_from(config).map_err(unverified)?.with_layer(&recorder(last_response)).build(),
        };
        Ok((client, description))
    }
}

impl ApiClient {
    pub fn connect(access: ClusterAccess) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .context(|| "cannot start the Kubernetes client".into())?;
        let last_response = Arc::new(LastResponse::default());
        let (client, description) = runtime.block_on(access.connect(last_response.clone()))?;
        let (client, discovered) = (client.into(), RefCell::default());
        Ok(Self { access, runtime, client, has_answered: false.into(), last_response, discovered, description })
    }

    /// Returns `kubectl` with the flags that select this cluster.
    pub fn kubectl(&self) -> String {
        format!("kubectl{}", self.flags())
    }

    /// Returns the kubectl and flux flags that select this cluster, each with a leading space.
    pub(crate) fn flags(&self) -> String {
        let kubeconfig = self.access.kubeconfig.as_ref().map(|path| path.to_string_lossy());
        let mut flags = String::new();
        for (flag, value) in [("kubeconfig", kubeconfig.as_deref()), ("context", self.access.context.as_deref())] {
            if let Some(Ok(quoted)) = value.map(shlex::try_quote) {
                flags += &format!(" --{flag} {quoted}");
            }
        }
        flags
    }

    /// Retries `call` until it succeeds or fails with an expected status. `what` names the request in errors.
    pub(super) fn request<T>(
        &self,
        what: &str,
        is_expected: fn(&Status) -> bool,
        call: impl AsyncFn(Client) -> kube::Result<T>,
    ) -> Result<Answer<T>> {
        let (started, timeout) = (Instant::now(), self.access.request_timeout);
        let mut attempts = 0;
        loop {
            attempts += 1;
            let client = self.client.borrow().clone();
            let result = self.runtime.block_on(async { tokio::time::timeout(timeout, call(client)).await });
            let (code, failure) = match result {
                Ok(Ok(value)) => {
                    self.has_answered.set(true);
                    return Ok(Ok(value));
                }
                Ok(Err(kube::Error::Api(status))) if is_expected(&status) => return Ok(Err(status)),
                Ok(Err(kube::Error::Api(status))) => {
                    let code = self.last_response.status.load(Ordering::Relaxed);
                    (Some(code), format!("status {code}: {:.300}", status.message))
                }
                Ok(Err(kube::Error::SerdeError(_))) => (Some(200), "the response is not from an API server".into()),
                Ok(Err(error)) => (None, error.to_string()),
                Err(_) => (None, "the request timed out".into()),
            };
            self.has_answered.set(self.has_answered.get() || code.is_some());
            // A server that has never answered is more likely the wrong one than a server that is restarting.
            let is_transient = code.map_or(self.has_answered.get(), |code| code == 429 || code >= 500);
            let keeps_retrying = is_transient && started.elapsed() < timeout * RETRY_TIMEOUTS;
            if matches!(code, Some(403 | 422)) || (attempts >= ATTEMPTS && !keeps_retrying) {
                return Err(unverified(format!("cannot {what} on {}\n{failure}", self.description)));
            }
            if code == Some(401) {
                // Reading the kubeconfig again picks up a token that has been renewed.
                self.client.replace(self.runtime.block_on(self.access.connect(self.last_response.clone()))?.0);
            }
            let backoff = (FIRST_PAUSE * (1 << (attempts - 1).min(ATTEMPTS))).min(LONGEST_PAUSE);
            let asked = Duration::from_secs(self.last_response.retry_after_seconds.swap(0, Ordering::Relaxed));
            std::thread::sleep(asked.clamp(backoff, LONGEST_RETRY_AFTER));
        }
    }

    /// Runs a request for which no error status is expected.
    pub(super) fn require<T>(&self, what: &str, call: impl AsyncFn(Client) -> kube::Result<T>) -> Result<T> {
        self.request(what, |_| false, call)?.map_err(unverified)
    }
}

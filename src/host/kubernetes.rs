//! Requests to an API server. Whatever is not a clear answer is tried again and then reported
//! as unverified: an error never passes for "nothing there".

use std::cell::{Cell, RefCell};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use http::{Method, Request, StatusCode};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use serde_json::Value;
use tokio::runtime::Runtime;

use super::tls;
use crate::base::diagnostic::{Context, Diagnostic, Report, Result};
use crate::base::json::{items, text};

const ATTEMPTS: u32 = 6;
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_ASKED_PAUSE: Duration = Duration::from_secs(60);
/// For how many request timeouts a fault that may pass is waited out.
const PATIENCE: u32 = 3;
const PAGE_SIZE: usize = 500;
const WHOLE: &str = "application/json";
const METADATA_ONLY: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

pub const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

/// How to reach a cluster. With nothing given, as kubectl would.
#[derive(Clone)]
pub struct ClusterAccess {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    pub request_timeout: Duration,
}

pub struct ApiClient {
    access: ClusterAccess,
    runtime: Runtime,
    client: RefCell<Client>,
    has_answered: Cell<bool>,
    /// The context and its server, for showing what is about to be touched.
    pub description: String,
}

struct Answer {
    status: StatusCode,
    body: Value,
    retry_after: Option<Duration>,
}

enum Reply {
    Found(Value),
    /// The API server itself says that there is no such thing.
    NotFound,
    /// A list was read too slowly, and must start over.
    Expired,
    /// The server's verdict on the object of a dry run.
    Refused(String),
}

#[derive(Clone, Copy)]
enum Payload<'a> {
    None,
    Options(&'a Value),
    MergePatch(&'a Value),
    DryRun(&'static str, &'a Value),
}

impl Payload<'_> {
    fn content_type_and_body(self) -> (&'static str, Vec<u8>) {
        match self {
            Self::None => (WHOLE, Vec::new()),
            Self::Options(body) => (WHOLE, body.to_string().into()),
            Self::MergePatch(body) => ("application/merge-patch+json", body.to_string().into()),
            Self::DryRun(content_type, body) => (content_type, body.to_string().into()),
        }
    }
}

/// What an API server would make of an object.
pub enum DryRun {
    Stored(Value),
    Refused(String),
}

/// Whether a failure is about the object that was sent, and not about the server or our rights.
fn is_about_the_object(status: StatusCode, answer: &Value) -> bool {
    const OUR_RIGHTS: [&str; 2] = [" is forbidden: User ", "attempting to grant RBAC permissions"];
    const DESPITE_500: [&str; 2] = ["failed to create typed", "failed calling webhook"];
    let says = |signs: [&str; 2]| signs.iter().any(|sign| text(&answer["message"]).contains(sign));
    match status.as_u16() {
        _ if answer["kind"] != "Status" => false,
        400 | 404 | 409 | 413 | 422 => true,
        403 => !says(OUR_RIGHTS),
        500 => says(DESPITE_500),
        _ => false,
    }
}

/// Why there is no clear answer.
#[derive(Debug, thiserror::Error)]
enum ApiError {
    #[error(transparent)]
    Kubeconfig(#[from] kube::config::KubeconfigError),
    #[error(transparent)]
    Client(#[from] kube::Error),
    #[error(transparent)]
    InvalidRequest(#[from] http::Error),
    #[error("no answer in time")]
    Timeout,
    #[error("{}", format!("{status} {message}").trim())]
    Status { status: StatusCode, message: String },
    #[error("{method} {path} on {cluster}\n{cause}")]
    Request { method: Method, path: String, cluster: String, cause: Box<ApiError> },
    #[error("{path} gives no clear answer")]
    Unclear { path: String },
    #[error("{path} cannot be listed on {cluster}")]
    NotAList { path: String, cluster: String },
    #[error("{crd} serves no version")]
    NoVersion { crd: String },
}

fn unverified(cause: impl Into<ApiError>) -> Report {
    let error = Diagnostic::unverified("could not verify").caused_by(cause.into());
    error.hint("check the kubeconfig, the context and your access, and run again").into()
}

/// As for kubectl, a file in `KUBECONFIG` that does not exist is passed over.
fn usual_kubeconfig() -> std::result::Result<Kubeconfig, kube::config::KubeconfigError> {
    let listed = std::env::var_os("KUBECONFIG").unwrap_or_default();
    let existing: Vec<_> = std::env::split_paths(&listed).filter(|path| path.is_file()).collect();
    if existing.is_empty() {
        return Kubeconfig::read();
    }
    existing.iter().try_fold(Kubeconfig::default(), |merged, path| merged.merge(Kubeconfig::read_from(path)?))
}

impl ClusterAccess {
    async fn connect(&self) -> Result<(Client, String)> {
        let file = self.kubeconfig.as_ref().map_or_else(usual_kubeconfig, Kubeconfig::read_from).map_err(unverified)?;
        tls::take_any_client_certificate();
        let context = self.context.clone().or(file.current_context.clone());
        let options = KubeConfigOptions { context: context.clone(), ..Default::default() };
        let mut config = Config::from_custom_kubeconfig(file, &options).await.map_err(unverified)?;
        config.default_retry = false;
        let description = format!("context {} at {}", context.unwrap_or_default(), config.cluster_url);
        Ok((Client::try_from(config).map_err(unverified)?, description))
    }
}

impl ApiClient {
    pub fn connect(access: ClusterAccess) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .context(|| "cannot start the network runtime".into())?;
        let (client, description) = runtime.block_on(access.connect())?;
        Ok(Self { access, runtime, client: client.into(), has_answered: false.into(), description })
    }

    /// The start of a command that reaches the same cluster.
    pub fn kubectl(&self) -> String {
        format!("kubectl{}", self.flags())
    }

    /// The flags by which kubectl and flux reach it, each after a space.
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

    /// Sends a request once. A body that is not JSON reads as null.
    fn send(&self, request: Request<Vec<u8>>) -> std::result::Result<Answer, ApiError> {
        let client = self.client.borrow().clone();
        let exchange = async {
            let response = client.send(request.map(Into::into)).await?;
            let status = response.status();
            let seconds =
                response.headers().get(http::header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
            let body = serde_json::from_slice(&response.into_body().collect_bytes().await?).unwrap_or_default();
            Ok(Answer { status, body, retry_after: seconds.map(Duration::from_secs) })
        };
        let in_time =
            self.runtime.block_on(async { tokio::time::timeout(self.access.request_timeout, exchange).await });
        in_time.unwrap_or(Err(ApiError::Timeout))
    }

    fn request(&self, method: Method, path: &str, accept: &str, payload: Payload) -> Result<Reply> {
        let (content_type, body) = payload.content_type_and_body();
        let started = Instant::now();
        let mut failure = ApiError::Timeout;
        let mut retry_after: Option<Duration> = None;
        for attempt in 0.. {
            if attempt >= ATTEMPTS
                && !(self.may_pass(&failure) && started.elapsed() < self.access.request_timeout * PATIENCE)
            {
                break;
            }
            if attempt > 0 {
                let usual = (FIRST_PAUSE * (1 << (attempt - 1).min(ATTEMPTS))).min(LONGEST_PAUSE);
                std::thread::sleep(retry_after.take().unwrap_or_default().clamp(usual, LONGEST_ASKED_PAUSE));
            }
            let request = Request::builder()
                .method(&method)
                .uri(path)
                .header("Accept", accept)
                .header("Content-Type", content_type);
            let (status, answer) = match self.send(request.body(body.clone()).map_err(unverified)?) {
                Ok(answer) => {
                    self.has_answered.set(true);
                    retry_after = answer.retry_after;
                    (answer.status, answer.body)
                }
                Err(error) => {
                    failure = error;
                    continue;
                }
            };
            failure = ApiError::Status { status, message: text(&answer["message"]).to_owned() };
            match status {
                _ if status.is_success() && answer["kind"].is_string() => return Ok(Reply::Found(answer)),
                _ if matches!(payload, Payload::DryRun(..)) && is_about_the_object(status, &answer) => {
                    return Ok(Reply::Refused(text(&answer["message"]).to_owned()));
                }
                StatusCode::NOT_FOUND if answer["reason"] == "NotFound" => return Ok(Reply::NotFound),
                StatusCode::GONE => return Ok(Reply::Expired),
                StatusCode::UNAUTHORIZED => self.reconnect()?,
                StatusCode::FORBIDDEN | StatusCode::UNPROCESSABLE_ENTITY => break,
                _ => {}
            }
        }
        let path = path.split('?').next().unwrap_or(path).to_owned();
        Err(unverified(ApiError::Request { method, path, cluster: self.description.clone(), cause: Box::new(failure) }))
    }

    /// Whether the server is only busy or restarting. One that has never answered is more likely the wrong one.
    fn may_pass(&self, failure: &ApiError) -> bool {
        match failure {
            ApiError::Status { status, .. } => status.is_server_error() || *status == StatusCode::TOO_MANY_REQUESTS,
            _ => self.has_answered.get(),
        }
    }

    /// Reading the kubeconfig again picks up a token that has been renewed.
    fn reconnect(&self) -> Result<()> {
        let (client, _) = self.runtime.block_on(self.access.connect())?;
        self.client.replace(client);
        Ok(())
    }

    pub(crate) fn get(&self, path: &str) -> Result<Option<Value>> {
        match self.request(Method::GET, path, WHOLE, Payload::None)? {
            Reply::Found(object) => Ok(Some(object)),
            Reply::NotFound => Ok(None),
            Reply::Expired | Reply::Refused(_) => Err(unverified(ApiError::Unclear { path: path.to_owned() })),
        }
    }

    /// Every item, across pages. `path` may end in a query.
    pub(crate) fn list(&self, path: &str) -> Result<Vec<Value>> {
        self.pages(path, WHOLE)
    }

    /// As [`Self::list`], with only each item's metadata.
    pub(crate) fn list_metadata(&self, path: &str) -> Result<Vec<Value>> {
        self.pages(path, METADATA_ONLY)
    }

    fn pages(&self, path: &str, accept: &str) -> Result<Vec<Value>> {
        let (mut all, mut token, mut restarts) = (Vec::new(), String::new(), 0);
        loop {
            let query = form_urlencoded::Serializer::new(String::new())
                .append_pair("limit", &PAGE_SIZE.to_string())
                .append_pair("continue", &token)
                .finish();
            let separator = if path.contains('?') { '&' } else { '?' };
            match self.request(Method::GET, &format!("{path}{separator}{query}"), accept, Payload::None)? {
                Reply::Found(mut page) if text(&page["kind"]).ends_with("List") => {
                    if let Value::Array(found) = page["items"].take() {
                        all.extend(found);
                    }
                    token = text(&page["metadata"]["continue"]).to_owned();
                    if token.is_empty() {
                        return Ok(all);
                    }
                }
                Reply::Expired if restarts < ATTEMPTS => {
                    (all, token, restarts) = (Vec::new(), String::new(), restarts + 1)
                }
                _ => {
                    return Err(unverified(ApiError::NotAList {
                        path: path.to_owned(),
                        cluster: self.description.clone(),
                    }));
                }
            }
        }
    }

    /// Deletes in the background, so that what an object owns outlives its finalizer. One that is gone is no error.
    pub(crate) fn delete(&self, path: &str) -> Result<()> {
        self.request(
            Method::DELETE,
            path,
            WHOLE,
            Payload::Options(&serde_json::json!({"propagationPolicy": "Background"})),
        )
        .map(drop)
    }

    pub(crate) fn patch(&self, path: &str, merge: &Value) -> Result<()> {
        self.request(Method::PATCH, path, WHOLE, Payload::MergePatch(merge)).map(drop)
    }

    /// A server-side apply as `manager`, of which nothing is stored.
    pub(crate) fn try_apply(&self, path: &str, object: &Value, manager: &str) -> Result<DryRun> {
        self.dry_run(
            path,
            &format!("force=true&fieldManager={manager}"),
            Payload::DryRun("application/apply-patch+yaml", object),
        )
    }

    /// The change from one state of an object to another, of which nothing is stored.
    pub(crate) fn try_update(&self, path: &str, [from, to]: [&Value; 2], manager: &str) -> Result<DryRun> {
        let operations = serde_json::json!(json_patch::diff(from, to));
        self.dry_run(
            path,
            &format!("fieldValidation=Strict&fieldManager={manager}"),
            Payload::DryRun("application/json-patch+json", &operations),
        )
    }

    fn dry_run(&self, path: &str, query: &str, payload: Payload) -> Result<DryRun> {
        match self.request(Method::PATCH, &format!("{path}?dryRun=All&{query}"), WHOLE, payload)? {
            Reply::Found(stored) => Ok(DryRun::Stored(stored)),
            Reply::Refused(reason) => Ok(DryRun::Refused(reason)),
            Reply::NotFound | Reply::Expired => Err(unverified(ApiError::Unclear { path: path.to_owned() })),
        }
    }

    /// The metadata of every resource of a CRD, in all namespaces; none if the CRD is not installed.
    pub(crate) fn resources_of(&self, crd: &str) -> Result<Vec<Value>> {
        let Some((base, plural)) = self.api_of(crd)? else { return Ok(Vec::new()) };
        let listed = self.list_metadata(&format!("{base}/{plural}"))?;
        Ok(listed.into_iter().map(|mut item| item["metadata"].take()).collect())
    }

    pub(crate) fn delete_resource(&self, crd: &str, namespace: Option<&str>, name: &str) -> Result<()> {
        let Some((base, plural)) = self.api_of(crd)? else { return Ok(()) };
        let scope = namespace.map(|namespace| format!("/namespaces/{namespace}")).unwrap_or_default();
        self.delete(&format!("{base}{scope}/{plural}/{name}"))
    }

    /// The path of a CRD's group and version, and its plural, if it is installed.
    fn api_of(&self, crd: &str) -> Result<Option<(String, String)>> {
        let Some(definition) = self.get(&format!("{CRDS}/{crd}"))? else { return Ok(None) };
        let spec = &definition["spec"];
        // The stored version needs no conversion webhook, which may be gone.
        let served = items(&spec["versions"]).iter().filter(|version| version["served"] == true);
        let version = served
            .max_by_key(|version| version["storage"] == true)
            .ok_or_else(|| unverified(ApiError::NoVersion { crd: crd.to_owned() }))?;
        let base = format!("/apis/{}/{}", text(&spec["group"]), text(&version["name"]));
        Ok(Some((base, text(&spec["names"]["plural"]).to_owned())))
    }
}

//! Requests to an API server. Whatever is not a clear answer is tried again and then reported
//! as unverified: an error never passes for "nothing there".

use std::cell::RefCell;
use std::path::PathBuf;
use std::time::Duration;

use http::{Method, Request, StatusCode};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use serde_json::Value;
use tokio::runtime::Runtime;

use crate::base::diagnostic::{Context, Diagnostic, Report, Result};
use crate::base::json::{items, text};

const ATTEMPTS: u32 = 6;
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const PAGE_SIZE: usize = 500;
const WHOLE: &str = "application/json";
const METADATA_ONLY: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

pub const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

/// How to reach a cluster. With nothing given, as kubectl would.
#[derive(Clone)]
pub struct Access {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    pub request_timeout: Duration,
}

pub struct Api {
    access: Access,
    runtime: Runtime,
    client: RefCell<Client>,
    /// The context and its server, for showing what is about to be touched.
    pub description: String,
}

enum Reply {
    Found(Value),
    /// The API server itself says that there is no such thing.
    NotFound,
    /// A list was read too slowly, and must start over.
    Expired,
}

fn unverified(cause: impl std::fmt::Display) -> Report {
    Diagnostic::unverified(format!("could not verify: {cause}"))
        .hint("check the kubeconfig, the context and your access, and run again")
        .into()
}

impl Access {
    async fn connect(&self) -> Result<(Client, String)> {
        let file = self.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from).map_err(unverified)?;
        let context = self.context.clone().or(file.current_context.clone());
        let options = KubeConfigOptions { context: context.clone(), ..Default::default() };
        let mut config = Config::from_custom_kubeconfig(file, &options).await.map_err(unverified)?;
        config.default_retry = false;
        let description = format!("context {} at {}", context.unwrap_or_default(), config.cluster_url);
        Ok((Client::try_from(config).map_err(unverified)?, description))
    }
}

impl Api {
    pub fn connect(access: Access) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .context(|| "cannot start the network runtime".into())?;
        let (client, description) = runtime.block_on(access.connect())?;
        Ok(Self { access, runtime, client: client.into(), description })
    }

    async fn exchange(
        client: Client,
        request: Request<Vec<u8>>,
    ) -> std::result::Result<(StatusCode, Value), kube::Error> {
        let response = client.send(request.map(Into::into)).await?;
        let status = response.status();
        Ok((status, serde_json::from_slice(&response.into_body().collect_bytes().await?).unwrap_or_default()))
    }

    fn request(&self, method: Method, path: &str, accept: &str, body: Option<&Value>) -> Result<Reply> {
        let content_type = if method == Method::PATCH { "application/merge-patch+json" } else { WHOLE };
        let mut problem = String::new();
        for attempt in 0..ATTEMPTS {
            if attempt > 0 {
                std::thread::sleep(FIRST_PAUSE * (1 << (attempt - 1)));
            }
            let request = Request::builder()
                .method(&method)
                .uri(path)
                .header("Accept", accept)
                .header("Content-Type", content_type);
            let request =
                request.body(body.map(|body| body.to_string().into_bytes()).unwrap_or_default()).map_err(unverified)?;
            let exchange = Self::exchange(self.client.borrow().clone(), request);
            let (status, answer) = match self
                .runtime
                .block_on(async { tokio::time::timeout(self.access.request_timeout, exchange).await })
            {
                Ok(Ok(reply)) => reply,
                Ok(Err(error)) => {
                    problem = error.to_string();
                    continue;
                }
                Err(_) => {
                    problem = "no answer in time".into();
                    continue;
                }
            };
            problem = format!("{status} {}", text(&answer["message"]));
            match status {
                _ if status.is_success() && answer["kind"].is_string() => return Ok(Reply::Found(answer)),
                StatusCode::NOT_FOUND if answer["reason"] == "NotFound" => return Ok(Reply::NotFound),
                StatusCode::GONE => return Ok(Reply::Expired),
                // Reading the kubeconfig again picks up a token that has been renewed.
                StatusCode::UNAUTHORIZED => drop(self.client.replace(self.runtime.block_on(self.access.connect())?.0)),
                StatusCode::FORBIDDEN | StatusCode::UNPROCESSABLE_ENTITY => break,
                _ => {}
            }
        }
        Err(unverified(format!(
            "{method} {} on {}\n{}",
            path.split('?').next().unwrap_or(path),
            self.description,
            problem.trim()
        )))
    }

    pub fn get(&self, path: &str) -> Result<Option<Value>> {
        match self.request(Method::GET, path, WHOLE, None)? {
            Reply::Found(object) => Ok(Some(object)),
            Reply::NotFound => Ok(None),
            Reply::Expired => Err(unverified(format!("{path} answers 410 Gone"))),
        }
    }

    /// Every item, across pages. `path` may end in a query.
    pub fn list(&self, path: &str) -> Result<Vec<Value>> {
        self.pages(path, WHOLE)
    }

    /// As [`Self::list`], with only each item's metadata.
    pub fn list_metadata(&self, path: &str) -> Result<Vec<Value>> {
        self.pages(path, METADATA_ONLY)
    }

    fn pages(&self, path: &str, accept: &str) -> Result<Vec<Value>> {
        let (mut all, mut token, mut restarts) = (Vec::new(), String::new(), 0);
        loop {
            let query = form_urlencoded::Serializer::new(String::new())
                .append_pair("limit", &PAGE_SIZE.to_string())
                .append_pair("continue", &token)
                .finish();
            match self.request(
                Method::GET,
                &format!("{path}{}{query}", if path.contains('?') { '&' } else { '?' }),
                accept,
                None,
            )? {
                Reply::Found(page) if text(&page["kind"]).ends_with("List") => {
                    all.extend(items(&page["items"]).iter().cloned());
                    token = text(&page["metadata"]["continue"]).to_owned();
                    if token.is_empty() {
                        return Ok(all);
                    }
                }
                Reply::Expired if restarts < ATTEMPTS => {
                    (all, token, restarts) = (Vec::new(), String::new(), restarts + 1)
                }
                _ => return Err(unverified(format!("{path} cannot be listed on {}", self.description))),
            }
        }
    }

    /// Deletes in the background, so that what an object owns outlives its finalizer. One that is gone is no error.
    pub fn delete(&self, path: &str) -> Result<()> {
        self.request(Method::DELETE, path, WHOLE, Some(&serde_json::json!({"propagationPolicy": "Background"})))
            .map(drop)
    }

    pub fn patch(&self, path: &str, merge: &Value) -> Result<()> {
        self.request(Method::PATCH, path, WHOLE, Some(merge)).map(drop)
    }

    /// The metadata of every resource of a CRD, in all namespaces; none if the CRD is not installed.
    pub fn resources_of(&self, crd: &str) -> Result<Vec<Value>> {
        let Some(definition) = self.get(&format!("{CRDS}/{crd}"))? else { return Ok(Vec::new()) };
        let spec = &definition["spec"];
        // The stored version needs no conversion webhook, which may be gone.
        let served = items(&spec["versions"]).iter().filter(|version| version["served"] == true);
        let version = served
            .max_by_key(|version| version["storage"] == true)
            .ok_or_else(|| unverified(format!("{crd} serves no version")))?;
        let listed = self.list_metadata(&format!(
            "/apis/{}/{}/{}",
            text(&spec["group"]),
            text(&version["name"]),
            text(&spec["names"]["plural"])
        ))?;
        Ok(listed.into_iter().map(|mut item| item["metadata"].take()).collect())
    }
}

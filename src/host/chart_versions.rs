//! Lists a chart's published versions, from a Helm repository's index or an OCI registry's tags.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use http::Response;
use serde_json::Value;
use ureq::Agent;
use ureq::tls::{RootCerts, TlsConfig};
use url::Url;

use super::cache::Cache;
use super::files::private_folder;
use super::helm::binary::Binary;
use super::retry::retry_while_busy;
use super::{credentials, tls};
use crate::base::diagnostic::{Context, Diagnostic, Report, Result};
use crate::base::json::{items, text};
use crate::base::memo::Memo;
use crate::base::yaml;
use crate::kubernetes::parse_version;
use crate::language::registry::{Registry, is_loopback};
use crate::secrets::without_login;

const TIMEOUT: Duration = Duration::from_secs(120);
const TAGS_PER_PAGE: usize = 1000;
const MAX_RESPONSE_BYTES: u64 = 256 << 20;

pub struct Repositories<'a> {
    agent: Agent,
    helm: Option<Binary>,
    /// A folder of chart archives to search instead of the network.
    chart_dir: Option<&'a Path>,
    indexes: Memo<String, Result<Arc<Value>>>,
}

fn unreadable(url: &str, cause: impl std::fmt::Display) -> Report {
    Diagnostic::unverified(format!("cannot read {}: {cause}", without_login(url)))
        .hint("check the network and `mirrors` in aicr.yaml, or log in with `helm registry login` or `helm repo add`")
        .into()
}

impl<'a> Repositories<'a> {
    pub fn new(cache: &Cache, chart_dir: Option<&'a Path>) -> Self {
        tls::allow_v1_client_certificates();
        let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build();
        let settings =
            Agent::config_builder().tls_config(tls).http_status_as_error(false).timeout_global(Some(TIMEOUT));
        Self { agent: settings.build().into(), helm: Binary::find(cache).ok(), chart_dir, indexes: Memo::default() }
    }

    /// Returns a chart's versions that are not deprecated. A missing chart is an error, or updates could go unnoticed.
    pub fn versions(&self, url: &str, chart: &str) -> Result<Vec<String>> {
        let mut deprecated = Vec::new();
        let mut versions = match (self.chart_dir, Registry::parse(url)) {
            (Some(folder), _) => in_folder(folder, chart)?,
            (None, Some(registry)) => self.tags(&registry, chart)?,
            (None, None) => {
                let index = self.indexes.get(url.to_owned(), || self.index(url))?;
                let entries = items(&index["entries"][chart]);
                let marked = entries.iter().filter(|each| each["deprecated"] == true);
                deprecated.extend(marked.map(|each| text(&each["version"]).to_owned()));
                entries.iter().filter_map(|each| each["version"].as_str()).map(str::to_owned).collect()
            }
        };
        if versions.is_empty() {
            let place = self.chart_dir.map_or(without_login(url), |folder| folder.display().to_string());
            return Diagnostic::unverified(format!("{place} has no chart {chart}")).into();
        }
        versions.retain(|version| !deprecated.contains(version));
        Ok(versions)
    }

    fn get(&self, url: &str, authorization: Option<&str>) -> Result<Response<String>> {
        let retry_after = |response: &Response<String>| {
            let is_busy = matches!(response.status().as_u16(), 429 | 502..=504);
            is_busy.then(|| header(response, "Retry-After").parse().unwrap_or(0))
        };
        retry_while_busy(|| self.get_once(url, authorization), retry_after)
    }

    fn get_once(&self, url: &str, authorization: Option<&str>) -> Result<Response<String>> {
        let mut request = self.agent.get(url);
        if let Some(authorization) = authorization {
            request = request.header("Authorization", authorization);
        }
        let mut response = request.call().map_err(|cause| unreadable(url, cause))?;
        let body = response.body_mut().with_config().limit(MAX_RESPONSE_BYTES).read_to_string();
        Ok(Response::from_parts(response.into_parts().0, body.map_err(|cause| unreadable(url, cause))?))
    }

    fn index(&self, repository: &str) -> Result<Arc<Value>> {
        let url = format!("{repository}/index.yaml");
        let body = match self.helm.as_ref().and_then(|helm| Some((helm, helm.added_repository(repository)?))) {
            Some((helm, alias)) => {
                let folder = private_folder().context(|| "cannot create a temporary folder".into())?;
                let index = helm.update_index(&alias, folder.path())?;
                std::fs::read_to_string(index).map_err(|cause| unreadable(&url, cause))?
            }
            None => body_of(self.get(&url, None)?, &url)?,
        };
        match yaml::read_value("index.yaml", &body) {
            Ok(index) if index["entries"].is_object() => Ok(Arc::new(index)),
            _ => Err(unreadable(&url, "the response is not a Helm repository index")),
        }
    }

    fn tags(&self, registry: &Registry, chart: &str) -> Result<Vec<String>> {
        let (host, path) = registry
            .location
            .split_once('/')
            .map_or((registry.location, chart.to_owned()), |(host, path)| (host, format!("{path}/{chart}")));
        let scheme = if registry.is_plain_http { "http" } else { "https" };
        let server = if host == "docker.io" { "registry-1.docker.io" } else { host };
        let first = format!("{scheme}://{server}/v2/{path}/tags/list?n={TAGS_PER_PAGE}");
        let mut page = Url::parse(&first).map_err(|cause| unreadable(&first, cause))?;
        let (mut tags, mut authorization, mut seen) = (BTreeSet::new(), None, BTreeSet::new());
        let mut has_links = false;
        while seen.insert(page.clone()) {
            let mut response = self.get(page.as_str(), authorization.as_deref())?;
            if response.status() == 401 {
                authorization =
                    self.authorize(registry.is_plain_http, host, &path, header(&response, "WWW-Authenticate"))?;
                response = self.get(page.as_str(), authorization.as_deref())?;
            }
            let mut next = next_page(header(&response, "Link"), &page);
            let list: Value =
                serde_json::from_str(&body_of(response, &first)?).map_err(|cause| unreadable(&first, cause))?;
            let (listed, known) = (items(&list["tags"]), tags.len());
            // OCI tags cannot contain `+`, so Helm stores it as `_`.
            tags.extend(listed.iter().map(|tag| text(tag).replace('_', "+")));
            has_links |= next.is_some();
            // A registry need not send `Link`, and may limit a page to a smaller round number.
            if !has_links
                && tags.len() > known
                && listed.len().is_multiple_of(10)
                && let Some(last) = listed.last()
            {
                next = Url::parse_with_params(&first, [("last", text(last))]).ok();
            }
            match next {
                Some(next) if next.host() != page.host() => break,
                Some(next) => page = next,
                None => return Ok(Vec::from_iter(tags)),
            }
        }
        Err(unreadable(&first, "the registry's pagination links form a loop or point to another host"))
    }

    /// Returns the `Authorization` header that answers a registry's `WWW-Authenticate` challenge.
    fn authorize(&self, is_plain_http: bool, host: &str, path: &str, challenge: &str) -> Result<Option<String>> {
        let login = credentials::for_registry(host);
        let parameter = |name: &str| challenge.split_once(&format!("{name}=\""))?.1.split('"').next();
        if !challenge.to_lowercase().starts_with("bearer") {
            return Ok(login);
        }
        let Some(realm) = parameter("realm") else { return Ok(login) };
        let scope = format!("repository:{path}:pull");
        let query = [("service", parameter("service").unwrap_or(host)), ("scope", &scope)];
        let service = Url::parse_with_params(realm, query).map_err(|cause| unreadable(realm, cause))?;
        let is_secure = service.scheme() == "https"
            || is_loopback(service.authority())
            || (is_plain_http && service.authority() == host);
        let login = if is_secure { login.as_deref() } else { None };
        let body = body_of(self.get(service.as_str(), login)?, realm)?;
        let granted: Value = serde_json::from_str(&body).unwrap_or_default();
        Ok(granted["token"].as_str().or(granted["access_token"].as_str()).map(|token| format!("Bearer {token}")))
    }
}

fn header<'r>(response: &'r Response<String>, name: &str) -> &'r str {
    response.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

fn body_of(response: Response<String>, url: &str) -> Result<String> {
    let status = response.status().as_u16();
    if status == 200 { Ok(response.into_body()) } else { Err(unreadable(url, format!("status {status}"))) }
}

fn next_page(links: &str, current: &Url) -> Option<Url> {
    let (next, _) = links.split('<').filter_map(|link| link.split_once('>')).find(|(_, rest)| rest.contains("next"))?;
    current.join(next).ok()
}

fn in_folder(folder: &Path, chart: &str) -> Result<Vec<String>> {
    let mut versions = Vec::new();
    for entry in folder.read_dir().context(|| format!("cannot read {}", folder.display()))?.flatten() {
        let file = entry.file_name().to_string_lossy().into_owned();
        let version = file.strip_prefix(&format!("{chart}-")).and_then(|rest| rest.strip_suffix(".tgz"));
        versions.extend(version.filter(|text| parse_version(text).is_some()).map(str::to_owned));
    }
    Ok(versions)
}

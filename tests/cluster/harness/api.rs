//! A plain client for the test API server, independent of the product's.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use ureq::tls::TlsConfig;

use crate::support::{items, text};

pub const TOKEN: &str = "test-admin";

#[derive(Clone)]
pub struct Api {
    pub address: String,
    agent: ureq::Agent,
    user: Option<String>,
    /// The plural of each kind, and whether it is namespaced.
    discovered: Arc<Mutex<BTreeMap<String, (String, bool)>>>,
}

/// One change to an object. Revisions are etcd's, so they order all changes in the cluster.
pub struct Event {
    pub action: String,
    pub revision: u64,
    pub object: Value,
}

#[allow(
    deprecated,
    reason = "the product's client uses this provider, and a second one would make the choice ambiguous"
)]
pub fn tls_provider() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

impl Api {
    pub fn new(port: u16) -> Self {
        let tls =
            TlsConfig::builder().unversioned_rustls_crypto_provider(tls_provider()).disable_verification(true).build();
        let agent =
            ureq::Agent::config_builder().tls_config(tls).proxy(None).http_status_as_error(false).build().into();
        Self { address: format!("https://127.0.0.1:{port}"), agent, user: None, discovered: Arc::default() }
    }

    pub fn as_account(&self, namespace: &str, account: &str) -> Self {
        Self { user: Some(format!("system:serviceaccount:{namespace}:{account}")), ..self.clone() }
    }

    /// The status and the body; status 0 if there was no answer.
    pub fn raw(&self, method: &str, path: &str, headers: [(&str, &str); 2], body: &[u8]) -> (u16, String) {
        let mut request = http::Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.address))
            .header("Authorization", format!("Bearer {TOKEN}"));
        for (name, value) in headers.into_iter().chain(self.user.as_deref().map(|user| ("Impersonate-User", user))) {
            request = request.header(name, value);
        }
        match self.agent.run(request.body(body).unwrap()) {
            Ok(mut response) => (
                response.status().as_u16(),
                response.body_mut().with_config().limit(u64::MAX).read_to_string().unwrap_or_default(),
            ),
            Err(error) => (0, error.to_string()),
        }
    }

    fn send(&self, method: &str, path: &str, content_type: &str, body: &Value) -> Result<Value, (u16, String)> {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        match self.raw(method, path, [("Content-Type", content_type), ("Accept", "application/json")], body.as_bytes())
        {
            (200..300, text) => Ok(serde_json::from_str(&text).unwrap_or_default()),
            failure => Err(failure),
        }
    }

    /// `None` only if the server says that there is no such object.
    pub fn get(&self, path: &str) -> Option<Value> {
        let mut failure = None;
        for _ in 0..20 {
            match self.send("GET", path, "application/json", &Value::Null) {
                Ok(object) => return Some(object),
                Err((404, _)) => return None,
                Err(other) => failure = Some(other),
            }
            std::thread::sleep(std::time::Duration::from_millis(500));
        }
        panic!("GET {path}: {failure:?}")
    }

    pub fn has_no_crd_for(&self, object: &Value) -> bool {
        let path = self.path_of(object).unwrap();
        let plural = path.rsplit('/').nth(1).unwrap();
        let group = text(&object["apiVersion"]).split('/').next().unwrap();
        !self.exists(&format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{plural}.{group}"))
    }

    pub fn exists(&self, path: &str) -> bool {
        self.get(path).is_some()
    }

    pub fn list(&self, path: &str) -> Vec<Value> {
        self.get(path).map(|list| items(&list["items"]).to_vec()).unwrap_or_default()
    }

    pub fn post(&self, path: &str, body: &Value) -> Result<Value, (u16, String)> {
        self.send("POST", path, "application/json", body)
    }

    pub fn patch(&self, path: &str, merge: &Value) -> Result<Value, (u16, String)> {
        self.send("PATCH", path, "application/merge-patch+json", merge)
    }

    pub fn delete(&self, path: &str) -> Result<Value, (u16, String)> {
        self.send("DELETE", path, "application/json", &json!({"propagationPolicy": "Background"}))
    }

    /// As a kubelet does once a pod has stopped.
    pub fn delete_at_once(&self, path: &str) {
        let _ = self.send("DELETE", path, "application/json", &json!({"gracePeriodSeconds": 0}));
    }

    /// Where an object lives, if the server knows its kind.
    pub fn path_of(&self, object: &Value) -> Option<String> {
        let (version, kind) = (text(&object["apiVersion"]), text(&object["kind"]));
        let base = if version == "v1" { "/api/v1".into() } else { format!("/apis/{version}") };
        let known = self.discovered.lock().unwrap().get(&format!("{version}/{kind}")).cloned();
        let (plural, is_namespaced) = known.or_else(|| {
            let resources = self.get(&base)?;
            let found = items(&resources["resources"])
                .iter()
                .find(|each| each["kind"] == kind && !text(&each["name"]).contains('/'))?;
            Some((text(&found["name"]).to_owned(), found["namespaced"] == true))
        })?;
        self.discovered.lock().unwrap().insert(format!("{version}/{kind}"), (plural.clone(), is_namespaced));
        let scope = if is_namespaced {
            format!("/namespaces/{}", text(&object["metadata"]["namespace"]))
        } else {
            String::new()
        };
        Some(format!("{base}{scope}/{plural}/{}", text(&object["metadata"]["name"])))
    }

    /// Applies on the server, with strict validation.
    pub fn try_apply(&self, object: &Value, query: &str) -> Result<Value, (u16, String)> {
        let path =
            self.path_of(object).ok_or((404, format!("no API for {} {}", object["apiVersion"], object["kind"])))?;
        self.send(
            "PATCH",
            &format!("{path}?fieldManager=test&force=true&fieldValidation=Strict{query}"),
            "application/apply-patch+yaml",
            object,
        )
    }

    /// As [`Self::try_apply`], giving a new CRD the moment that it needs.
    #[track_caller]
    pub fn apply(&self, object: &Value) -> Value {
        let mut result = self.try_apply(object, "");
        for _ in 0..60 {
            if !matches!(result, Err((404 | 429 | 503, _))) {
                break;
            }
            std::thread::sleep(std::time::Duration::from_millis(250));
            result = self.try_apply(object, "");
        }
        result.unwrap_or_else(|failure| {
            panic!("{} {} was rejected: {failure:?}", object["kind"], object["metadata"]["name"])
        })
    }

    #[track_caller]
    pub fn apply_all(&self, objects: &[Value]) {
        for object in objects {
            self.apply(object);
        }
    }

    pub fn revision(&self) -> u64 {
        text(&self.get("/api/v1/namespaces?limit=1").unwrap()["metadata"]["resourceVersion"]).parse().unwrap()
    }

    /// Every change to one object after a revision, replayed from etcd by a watch.
    pub fn history(&self, path: &str, since: u64) -> Vec<Event> {
        self.replay(path, since, 1)
    }

    /// The changes to every object of a collection.
    pub fn history_of_collection(&self, collection: &str, since: u64) -> Vec<Event> {
        self.replay(&format!("{collection}/"), since, 3)
    }

    fn replay(&self, path: &str, since: u64, seconds: u32) -> Vec<Event> {
        let (collection, name) = path.rsplit_once('/').unwrap();
        let selector = if name.is_empty() { String::new() } else { format!("metadata.name%3D{name}") };
        let query = format!(
            "{collection}?watch=true&resourceVersion={since}&timeoutSeconds={seconds}&fieldSelector={selector}"
        );
        let (status, lines) =
            self.raw("GET", &query, [("Accept", "application/json"), ("Content-Type", "application/json")], b"");
        assert_eq!(status, 200, "{lines}");
        let events = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let event = |mut event: Value| Event {
            action: text(&event["type"]).into(),
            revision: text(&event["object"]["metadata"]["resourceVersion"]).parse().unwrap(),
            object: event["object"].take(),
        };
        events.filter(|event| event["type"] != "ERROR").map(event).collect()
    }

    /// The revision of the first change after `since` that passes a test.
    #[track_caller]
    pub fn first(&self, path: &str, since: u64, test: impl Fn(&Event) -> bool) -> u64 {
        // A busy server may not get through the history in a second.
        let mut replays =
            [1, 3, 15].into_iter().filter_map(|seconds| self.replay(path, since, seconds).into_iter().find(&test));
        replays.next().unwrap_or_else(|| panic!("the expected change to {path} never happened")).revision
    }

    #[track_caller]
    pub fn created(&self, path: &str, since: u64) -> u64 {
        self.first(path, since, |event| event.action == "ADDED")
    }

    #[track_caller]
    pub fn deleted(&self, path: &str, since: u64) -> u64 {
        self.first(path, since, |event| event.action == "DELETED")
    }

    #[track_caller]
    pub fn uid(&self, path: &str) -> String {
        text(&self.get(path).unwrap_or_else(|| panic!("there is no {path}"))["metadata"]["uid"]).into()
    }

    pub fn is_terminating(&self, path: &str) -> bool {
        self.get(path).is_some_and(|object| object["metadata"]["deletionTimestamp"].is_string())
    }
}

/// Whether an object's controller has seen its present spec.
pub fn is_observed(object: &Value) -> bool {
    object["status"]["observedGeneration"] == object["metadata"]["generation"]
}

/// Whether all of a Deployment's or StatefulSet's pods are of its present spec, and ready.
pub fn is_rolled_out(workload: &Value) -> bool {
    let counts = ["replicas", "updatedReplicas", "availableReplicas"]
        .map(|field| workload["status"][field].as_u64().unwrap_or(0));
    is_observed(workload) && counts.iter().all(|count| workload["spec"]["replicas"] == *count)
}

pub fn has_condition(object: &Value, condition: &str) -> bool {
    items(&object["status"]["conditions"]).iter().any(|each| each["type"] == condition && each["status"] == "True")
}

pub fn namespace(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
}

pub fn kubeconfig(server: &str, token: &str) -> String {
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "clusters": [{"name": "test", "cluster": {"server": server, "insecure-skip-tls-verify": true}}],
        "users": [{"name": "test", "user": {"token": token}}],
    })
    .to_string()
}

//! Answers the API server's calls to admission webhooks.
//!
//! The API server reaches every Service through a tunnel on a Unix socket, so it dials no address. A Service answers
//! only while it has a ready pod. It then admits every object that does not have the annotation [`REJECT`].
//! A pod that runs its real program answers for itself.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::{Value, json};

use super::api::{Api, has_condition};
use super::{Loop, real_pods, sealed};
use crate::support::{Run, items, text};

pub const REJECT: &str = "test/reject";

/// For each call: the Service's namespace, and `down`, `allowed` or `rejected`.
pub type Calls = Arc<Mutex<Vec<(String, &'static str)>>>;

pub struct Webhooks {
    pub calls: Calls,
    _loop: Loop,
}

struct Backend {
    api: Api,
    folder: PathBuf,
    calls: Calls,
    issuing: Mutex<()>,
}

impl Webhooks {
    /// Writes `egress.json` and `ca.crt` for the API server into `folder`.
    pub fn start(api: Api, folder: &Path) -> Self {
        let socket = folder.join("tunnel");
        let listener = UnixListener::bind(&socket).unwrap();
        listener.set_nonblocking(true).unwrap();
        let connection = json!({"proxyProtocol": "HTTPConnect", "transport": {"uds": {"udsName": socket}}});
        let egress = json!({
            "apiVersion": "apiserver.k8s.io/v1beta1",
            "kind": "EgressSelectorConfiguration",
            "egressSelections": [{"name": "cluster", "connection": connection}],
        });
        std::fs::write(folder.join("egress.json"), egress.to_string()).unwrap();
        let calls = Calls::default();
        let backend = Arc::new(Backend { api, folder: folder.into(), calls: calls.clone(), issuing: Mutex::new(()) });
        backend.issue("ca", &[]);
        let accept = move || {
            while let Ok((stream, _)) = listener.accept() {
                let backend = backend.clone();
                std::thread::spawn(move || backend.serve(stream));
            }
        };
        Self { calls, _loop: Loop::start(accept) }
    }
}

/// The lines of an HTTP request up to its body.
fn read_head(reader: &mut impl BufRead) -> Vec<String> {
    reader.lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect()
}

impl Backend {
    fn issue(&self, name: &str, signing: &[&str]) {
        let _only_one = self.issuing.lock().unwrap();
        if !self.folder.join(format!("{name}.crt")).exists() {
            let request = format!(
                "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test-{} -keyout {name}.key -out {name}.crt",
                signing.len()
            );
            Run::of(sealed("openssl", &self.folder).args(request.split(' ')).args(signing)).ok();
        }
    }

    fn tls_for(&self, host: &str) -> rustls::ServerConnection {
        self.issue(host, &["-CA", "ca.crt", "-CAkey", "ca.key", "-addext", &format!("subjectAltName=DNS:{host}")]);
        let certificate = CertificateDer::from_pem_file(self.folder.join(format!("{host}.crt"))).unwrap();
        let key = PrivateKeyDer::from_pem_file(self.folder.join(format!("{host}.key"))).unwrap();
        let builder = rustls::ServerConfig::builder_with_provider(super::api::tls_provider());
        let config = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        rustls::ServerConnection::new(Arc::new(config.with_single_cert(vec![certificate], key).unwrap())).unwrap()
    }

    fn ready_pod(&self, service: &Value) -> Option<Value> {
        let labels = service["spec"]["selector"].as_object().into_iter().flatten();
        let selector = Vec::from_iter(labels.map(|(key, value)| format!("{key}%3D{}", text(value)))).join(",");
        let path =
            format!("/api/v1/namespaces/{}/pods?labelSelector={selector}", text(&service["metadata"]["namespace"]));
        let is_serving = |pod: &Value| has_condition(pod, "Ready") && pod["metadata"]["deletionTimestamp"].is_null();
        self.api.list(&path).into_iter().find(is_serving)
    }

    /// `None` if the API server hangs up.
    fn serve(&self, mut stream: UnixStream) -> Option<()> {
        stream.set_nonblocking(false).ok()?;
        let head = read_head(&mut BufReader::new(&stream));
        let (address, port) = head.first()?.split(' ').nth(1)?.split_once(':')?;
        let service =
            self.api.list("/api/v1/services").into_iter().find(|each| each["spec"]["clusterIP"] == address)?;
        let (name, namespace) = (text(&service["metadata"]["name"]), text(&service["metadata"]["namespace"]));
        let record = |answer| self.calls.lock().unwrap().push((namespace.to_owned(), answer));
        let Some(pod) = self.ready_pod(&service) else {
            record("down");
            return stream.write_all(b"HTTP/1.1 503 no endpoints available for service\r\n\r\n").ok();
        };
        stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").ok()?;
        let port = items(&service["spec"]["ports"]).iter().find(|each| each["port"].as_u64() == port.parse().ok())?;
        if real_pods::connect(&self.folder, &pod, &port["targetPort"], &stream).is_some() {
            return Some(());
        }
        let mut tls =
            BufReader::new(rustls::StreamOwned::new(self.tls_for(&format!("{name}.{namespace}.svc")), stream));
        let head = read_head(&mut tls);
        let mut body = vec![0; head.iter().find_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok())?];
        tls.read_exact(&mut body).ok()?;
        let review: Value = serde_json::from_slice(&body).ok()?;
        let is_allowed = review["request"]["object"]["metadata"]["annotations"][REJECT].is_null();
        record(if is_allowed { "allowed" } else { "rejected" });
        let response = json!({"uid": review["request"]["uid"], "allowed": is_allowed});
        let reply =
            json!({"apiVersion": review["apiVersion"], "kind": review["kind"], "response": response}).to_string();
        let headers = format!("Content-Type: application/json\r\nConnection: close\r\nContent-Length: {}", reply.len());
        write!(tls.get_mut(), "HTTP/1.1 200 OK\r\n{headers}\r\n\r\n{reply}").ok()?;
        tls.get_mut().flush().ok()
    }
}

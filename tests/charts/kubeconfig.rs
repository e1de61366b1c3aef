//! `aicr` reaches a server with each kubeconfig that kubectl accepts, and with no other.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::{Value, json};

use crate::support::{CONFIG_MAP, Project, Run};

/// Creates a certificate that is its own CA, and returns its path.
fn self_signed(project: &Project, name: &str, address: &str) -> String {
    let path = project.home.path().join(name).display().to_string();
    let options = "-x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -addext basicConstraints=CA:TRUE";
    let names = format!("-subj /CN=server -addext subjectAltName=IP:{address}");
    project.run("openssl", &format!("req {options} {names} -keyout {path}.key -out {path}"));
    path
}

/// Starts a server that records each request and denies it. Returns its address and the requests.
fn start(certificate: Option<&str>) -> (String, Arc<Mutex<String>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, requests) = (listener.local_addr().unwrap().to_string(), Arc::new(Mutex::new(String::new())));
    let tls = certificate.map(|path| {
        let chain = vec![CertificateDer::from_pem_file(path).unwrap()];
        let key = PrivateKeyDer::from_pem_file(format!("{path}.key")).unwrap();
        #[expect(deprecated, reason = "the one provider that is linked will do")]
        let builder = rustls::ServerConfig::builder();
        Arc::new(builder.with_no_client_auth().with_single_cert(chain, key).unwrap())
    });
    let seen = requests.clone();
    std::thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            match &tls {
                Some(tls) => {
                    deny(rustls::StreamOwned::new(rustls::ServerConnection::new(tls.clone()).unwrap(), socket), &seen)
                }
                None => deny(socket, &seen),
            }
        }
    });
    (address, requests)
}

fn deny(mut stream: impl Read + Write, seen: &Mutex<String>) {
    let mut request = [0; 4096];
    let Ok(length) = stream.read(&mut request) else { return };
    *seen.lock().unwrap() += &String::from_utf8_lossy(&request[..length]);
    let _ = stream.write_all(b"HTTP/1.1 403 Forbidden\r\nConnection: close\r\nContent-Length: 0\r\n\r\n");
}

#[test]
#[ignore = "needs kubectl and openssl"]
fn aicr_and_kubectl_agree_on_each_kubeconfig() {
    let project = Project::of_manifests(CONFIG_MAP, "");
    project.compile();
    project.commit_all();
    project.write("../token", "example\n");
    let [right, other, misnamed] = [("right", "127.0.0.1"), ("other", "127.0.0.1"), ("misnamed", "127.0.0.2")]
        .map(|(name, address)| self_signed(&project, name, address));
    let trusting = |path: &str| json!({"certificate-authority": path});
    let cases: [(Option<&str>, &str, Value, bool); 6] = [
        (Some(&right), "https://", json!({"insecure-skip-tls-verify": true}), true),
        (Some(&right), "https://", trusting(&right), true),
        (Some(&right), "", trusting(&right), true),
        (None, "", json!({}), true),
        (Some(&other), "https://", trusting(&right), false),
        (Some(&misnamed), "https://", trusting(&misnamed), false),
    ];
    for (certificate, scheme, mut cluster, is_reached) in cases {
        let (address, requests) = start(certificate);
        cluster["server"] = format!("{scheme}{address}").into();
        let in_file = json!({"tokenFile": project.home.path().join("token")});
        let user = if scheme.is_empty() { json!({"token": "example\n"}) } else { in_file };
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "c"}}],
            "clusters": [{"name": "c", "cluster": cluster}], "users": [{"name": "c", "user": user}],
        });
        project.write("../config", &config.to_string());
        let take_requests = || std::mem::take(&mut *requests.lock().unwrap());
        Run::of(project.command("kubectl").args(["--kubeconfig", "../config", "get", "--raw", "/apis"]));
        let is_reached_by_kubectl = take_requests().starts_with("GET");
        project.aicr("status --kubeconfig ../config").exits(3);
        let from_aicr = take_requests();
        assert!(is_reached || !is_reached_by_kubectl, "{cluster}");
        assert_eq!(from_aicr.starts_with("GET"), is_reached, "{cluster}");
        assert_eq!(from_aicr.contains("Bearer example\r\n"), is_reached && certificate.is_some(), "{cluster}");
    }
}

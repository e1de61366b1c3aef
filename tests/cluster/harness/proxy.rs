//! A proxy in front of an API server, which notes each request and injects faults.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::api::{Api, kubeconfig};
use crate::support::Project;
use crate::support::server::{Reply, Server, header};

/// In place of a status: no answer for three seconds.
pub const HANG: u16 = 0;

/// Answers with `status` to the requests whose address contains `part`, so many `times`.
#[derive(Clone, Copy, Default)]
pub struct Fault {
    pub part: &'static str,
    pub status: u16,
    pub times: usize,
}

pub struct Proxy {
    _server: Server,
    pub fault: Arc<Mutex<Fault>>,
    /// As `METHOD ADDRESS`.
    requests: Arc<Mutex<Vec<String>>>,
}

impl Proxy {
    /// Also points the project's kubeconfig at it.
    pub fn start(api: &Api, project: &mut Project) -> Self {
        let (fault, requests) = (Arc::new(Mutex::new(Fault::default())), Arc::new(Mutex::new(Vec::new())));
        let (current, seen, upstream) = (fault.clone(), requests.clone(), api.clone());
        let server = Server::start(move |request, body| {
            seen.lock().unwrap().push(format!("{} {}", request.method(), request.url()));
            let mut fault = current.lock().unwrap();
            if fault.times > 0 && request.url().contains(fault.part) {
                fault.times -= 1;
                let status = fault.status;
                drop(fault);
                std::thread::sleep(Duration::from_secs(if status == HANG { 3 } else { 0 }));
                return Reply::new(status.max(200), "text/html", "<html>a gateway</html>");
            }
            let headers =
                [("Accept", &*header(request, "Accept")), ("Content-Type", &*header(request, "Content-Type"))];
            let (status, text) = upstream.raw(request.method().as_str(), request.url(), headers, &body);
            Reply::new(status, "application/json", text)
        });
        project.write("../proxied", &kubeconfig(&format!("http://{}", server.address), "any"));
        project.environment.insert("KUBECONFIG", project.home.path().join("proxied").to_string_lossy().into());
        Self { _server: server, fault, requests }
    }

    pub fn fail(&self, part: &'static str, status: u16, times: usize) {
        *self.fault.lock().unwrap() = Fault { part, status, times };
    }

    /// Those since the last call.
    pub fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }
}

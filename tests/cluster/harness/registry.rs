//! A real OCI registry on loopback.

use std::net::TcpStream;
use std::path::Path;

use serde_json::json;

use super::kubernetes::Kubernetes;
use super::{Process, free_port, until};
use crate::support::Run;

pub struct Registry {
    /// `127.0.0.1:PORT/charts`.
    pub path: String,
    _process: Process,
}

impl Registry {
    pub fn start(home: &Kubernetes, archives: &[&Path]) -> Self {
        let address = format!("127.0.0.1:{}", free_port());
        let storage = json!({"filesystem": {"rootdirectory": home.folder().join("registry")}});
        let settings = json!({"version": 0.1, "storage": storage, "http": {"addr": address}});
        std::fs::write(home.folder().join("registry.json"), settings.to_string()).unwrap();
        let mut process = home.spawn(home.command("docker-registry").args(["serve", "registry.json"]), "registry");
        until("the registry", || TcpStream::connect(&address).is_ok());
        assert!(process.0.try_wait().unwrap().is_none(), "something else has the registry's port");
        let path = format!("{address}/charts");
        for archive in archives {
            Run::of(home.command("helm").arg("push").arg(archive).args([&format!("oci://{path}"), "--plain-http"]))
                .ok();
        }
        Self { path, _process: process }
    }
}

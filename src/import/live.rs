//! Reads a live cluster: its version, its APIs and its Helm releases.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::Value;

use super::programs::run;
use crate::base::diagnostic::{Context, Result};
use crate::base::json::{items, text};
use crate::host::kubernetes::{ApiClient, ClusterAccess};
use crate::kubernetes::{Object, parse_version};
use crate::review::against::objects_in;

pub struct LiveCluster {
    pub api: ApiClient,
    /// The minor version, such as `1.34`.
    pub kubernetes: String,
    /// Each API that is not built in, as `group/version/Kind`.
    pub apis: BTreeSet<String>,
    /// The entries of `helm list`.
    pub releases: Vec<Value>,
}

impl LiveCluster {
    pub fn read(access: &ClusterAccess) -> Result<Self> {
        let api = ApiClient::connect(access.clone())?;
        let version = parse_version(&api.version()?).context(|| format!("{} has no version", api.description))?;
        let kubernetes = format!("{}.{}", version.major, version.minor);
        let mut cluster = Self { kubernetes, apis: api.custom_apis()?, releases: Vec::new(), api };
        let listed =
            cluster.helm_json(&["list", "--all-namespaces", "--max", "0", "--deployed", "--failed", "--pending"])?;
        cluster.releases = items(&listed).to_vec();
        Ok(cluster)
    }

    pub fn has_release(&self, name: &str, namespace: &str) -> bool {
        self.releases.iter().any(|each| each["name"] == name && each["namespace"] == namespace)
    }

    /// Returns the version of the chart that a release runs.
    pub fn chart_version(&self, name: &str, namespace: &str) -> Result<Option<String>> {
        if !self.has_release(name, namespace) {
            return Ok(None);
        }
        Ok(Some(text(&self.get("metadata", name, namespace)?["version"]).to_owned()))
    }

    /// Runs `helm get`.
    pub fn get(&self, what: &str, name: &str, namespace: &str) -> Result<Value> {
        self.helm_json(&["get", what, name, "--namespace", namespace])
    }

    /// Returns the objects of a release, with its hooks.
    pub fn objects_of(&self, name: &str, namespace: &str) -> Result<Vec<Object>> {
        let mut objects = Vec::new();
        for what in ["manifest", "hooks"] {
            objects.extend(objects_in(name, &self.helm(&["get", what, name, "--namespace", namespace])?)?);
        }
        Ok(objects)
    }

    fn helm_json(&self, arguments: &[&str]) -> Result<Value> {
        let printed = self.helm(&[arguments, &["--output", "json"]].concat())?;
        serde_json::from_str(&printed).context(|| format!("cannot read the output of `helm {}`", arguments[0]))
    }

    fn helm(&self, arguments: &[&str]) -> Result<String> {
        let (mut command, access) = (Command::new("helm"), &self.api.access);
        command.args(arguments);
        if let Some(context) = &access.context {
            command.arg(format!("--kube-context={context}"));
        }
        if let Some(kubeconfig) = &access.kubeconfig {
            command.arg("--kubeconfig").arg(kubeconfig);
        }
        run(command, "", &format!("read the releases of {}", self.api.description))
    }
}

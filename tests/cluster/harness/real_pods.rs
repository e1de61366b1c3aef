//! Runs the real program of an operator's pod, with the pod's own arguments, variables, volumes and ServiceAccount.
//!
//! Each pod has a network namespace with only a loopback interface, so a program that listens on every address is
//! not exposed, and can reach nothing but the API server. This needs Linux, root, `bwrap`, `ip`, `socat` and `curl`.

use std::collections::BTreeMap;
use std::fs;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Command;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::api::Api;
use super::{Process, sealed, until};
use crate::support::{items, text};

pub struct RealPods {
    api: Api,
    /// The cluster's folder.
    folder: PathBuf,
    /// Each program in this folder is named after the last segment of its image's repository.
    programs: PathBuf,
    running: BTreeMap<String, RunningPod>,
    _to_api_server: Process,
}

struct RunningPod {
    container: Option<Process>,
    _network: Process,
}

fn folder_of(cluster_folder: &Path, pod: &Value) -> PathBuf {
    cluster_folder.join("pods").join(text(&pod["metadata"]["name"]))
}

/// Returns a command that runs in the pod's network namespace, or `None` if the pod has no real program.
fn in_network_of(cluster_folder: &Path, pod: &Value) -> Option<Command> {
    let id = fs::read_to_string(folder_of(cluster_folder, pod).join("network.pid")).ok()?;
    let mut command = sealed("nsenter", cluster_folder);
    command.args(["--net", "--target", id.trim()]);
    Some(command)
}

/// Returns the number of a port, which a Service or a probe may give by name.
fn port_number<'a>(pod: &'a Value, port: &'a Value) -> &'a Value {
    let ports = items(&pod["spec"]["containers"][0]["ports"]);
    ports.iter().find(|each| each["name"] == *port).map_or(port, |each| &each["containerPort"])
}

/// Connects a stream to a port of a pod until either side closes. Returns `None` if the pod has no real program.
pub fn connect(cluster_folder: &Path, pod: &Value, port: &Value, stream: &UnixStream) -> Option<()> {
    let mut command = in_network_of(cluster_folder, pod)?;
    command.args(["socat", "STDIO", &format!("TCP:127.0.0.1:{}", port_number(pod, port))]);
    let end = || OwnedFd::from(stream.try_clone().unwrap());
    command.stdin(end()).stdout(end()).output().unwrap();
    Some(())
}

impl RealPods {
    pub fn new(api: Api, folder: PathBuf, programs: PathBuf) -> Self {
        let mut command = sealed("socat", &folder);
        command.args(["UNIX-LISTEN:api.socket,fork", &api.address.replace("https://", "TCP:")]);
        let to_api_server = Process::start(&mut command, &folder.join("socat.log"));
        Self { api, folder, programs, running: BTreeMap::new(), _to_api_server: to_api_server }
    }

    pub fn stop_all_but(&mut self, is_alive: impl Fn(&str) -> bool) {
        self.running.retain(|uid, _| is_alive(uid));
    }

    fn program_of(&self, pod: &Value) -> PathBuf {
        let name = text(&pod["spec"]["containers"][0]["image"]).rsplit('/').next().unwrap();
        self.programs.join(name.split([':', '@']).next().unwrap())
    }

    pub fn has_program_for(&self, pod: &Value) -> bool {
        self.program_of(pod).is_file()
    }

    /// Starts or restarts the pod's program, updates its volumes, and returns whether the pod is ready.
    pub fn step(&mut self, pod: &Value) -> bool {
        let uid = text(&pod["metadata"]["uid"]);
        let mut running = self.running.remove(uid).unwrap_or_else(|| self.create(pod));
        let mounts = self.write_volumes(pod);
        let is_running = running.container.as_mut().is_some_and(|process| process.0.try_wait().unwrap().is_none());
        if !is_running {
            let log = self.folder.join(format!("{}.log", text(&pod["metadata"]["name"])));
            running.container = Some(Process::start(&mut self.container_command(pod, &mounts), &log));
        }
        self.running.insert(uid.into(), running);
        is_running && self.passes_probe(pod)
    }

    fn create(&self, pod: &Value) -> RunningPod {
        let (folder, namespace) = (folder_of(&self.folder, pod), text(&pod["metadata"]["namespace"]));
        let account = text(&pod["spec"]["serviceAccountName"]);
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token");
        let token = self.api.post(&path, &json!({"spec": {}})).unwrap();
        fs::create_dir_all(folder.join("account")).unwrap();
        fs::write(folder.join("account/token"), text(&token["status"]["token"])).unwrap();
        fs::write(folder.join("account/namespace"), namespace).unwrap();
        fs::copy(self.folder.join("certificates/apiserver.crt"), folder.join("account/ca.crt")).unwrap();

        // The process that forwards to the API server also keeps the namespace alive.
        let script = "ip link set lo up && echo $$ > pid && mv pid network.pid && \
                      exec socat TCP-LISTEN:6443,bind=127.0.0.1,fork UNIX-CONNECT:../../api.socket";
        let mut command = sealed("unshare", &folder);
        let network = Process::start(command.args(["--net", "sh", "-c", script]), &folder.join("network.log"));
        until("the pod's network", || folder.join("network.pid").exists());
        RunningPod { container: None, _network: network }
    }

    /// Returns each folder or file to mount, with its path in the container.
    fn write_volumes<'a>(&self, pod: &'a Value) -> Vec<(PathBuf, &'a str)> {
        let namespace = format!("/api/v1/namespaces/{}", text(&pod["metadata"]["namespace"]));
        let mut mounts = Vec::new();
        for mount in items(&pod["spec"]["containers"][0]["volumeMounts"]) {
            let volume = items(&pod["spec"]["volumes"]).iter().find(|each| each["name"] == mount["name"]).unwrap();
            let name =
                if text(&mount["name"]).starts_with("kube-api-access") { "account" } else { text(&mount["name"]) };
            let folder = folder_of(&self.folder, pod).join(name);
            fs::create_dir_all(&folder).unwrap();
            let source = if let Some(secret) = volume["secret"]["secretName"].as_str() {
                self.api.get(&format!("{namespace}/secrets/{secret}"))
            } else if let Some(config_map) = volume["configMap"]["name"].as_str() {
                self.api.get(&format!("{namespace}/configmaps/{config_map}"))
            } else {
                None
            };
            let source = source.unwrap_or_default();
            for (key, value) in source["data"].as_object().into_iter().flatten() {
                let bytes =
                    if source["kind"] == "Secret" { STANDARD.decode(text(value)).unwrap() } else { text(value).into() };
                if fs::read(folder.join(key)).ok().as_ref() != Some(&bytes) {
                    fs::write(folder.join(key), bytes).unwrap();
                }
            }
            mounts.push((
                mount["subPath"].as_str().map_or(folder.clone(), |file| folder.join(file)),
                text(&mount["mountPath"]),
            ));
        }
        mounts
    }

    fn container_command(&self, pod: &Value, mounts: &[(PathBuf, &str)]) -> Command {
        let container = &pod["spec"]["containers"][0];
        let mut command = in_network_of(&self.folder, pod).unwrap();
        command.args(["bwrap", "--dev", "/dev", "--tmpfs", "/tmp", "--setenv", "TMPDIR", "/tmp"]);
        command.arg("--ro-bind").arg(self.program_of(pod)).arg("/program");
        for (source, path) in mounts {
            command.arg("--bind").arg(source).arg(path);
        }
        command.envs([("KUBERNETES_SERVICE_HOST", "127.0.0.1"), ("KUBERNETES_SERVICE_PORT", "6443")]);
        let after_program = items(&container["command"]).iter().skip(1).chain(items(&container["args"]));
        let mut arguments = Vec::from_iter(after_program.map(|argument| text(argument).to_owned()));
        for variable in items(&container["env"]) {
            let value = match variable["valueFrom"]["fieldRef"]["fieldPath"].as_str() {
                Some(path) => text(pod.pointer(&format!("/{}", path.replace('.', "/"))).unwrap()),
                None => text(&variable["value"]),
            };
            command.env(text(&variable["name"]), value);
            for argument in &mut arguments {
                *argument = argument.replace(&format!("$({})", text(&variable["name"])), value);
            }
        }
        command.arg("/program").args(arguments);
        command
    }

    fn passes_probe(&self, pod: &Value) -> bool {
        let probe = &pod["spec"]["containers"][0]["readinessProbe"]["httpGet"];
        if probe.is_null() {
            return true;
        }
        let (scheme, port) = (text(&probe["scheme"]), port_number(pod, &probe["port"]));
        let url = format!("{scheme}://127.0.0.1:{port}{}", text(&probe["path"]));
        let mut command = in_network_of(&self.folder, pod).unwrap();
        command.args(["curl", "--fail", "--insecure", "--max-time", "5", &url]).output().unwrap().status.success()
    }
}

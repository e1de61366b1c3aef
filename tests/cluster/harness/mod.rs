//! A cluster made of local processes, and the controllers and stand-ins that run against it.

pub mod api;
pub mod argocd;
mod driver;
mod flux;
pub mod gpu_nodes;
pub mod kubelet;
pub mod kubernetes;
pub mod operators;
pub mod proxy;
pub mod real_pods;
mod registry;
pub mod sabotage;
pub mod trainer;
pub mod webhooks;
pub mod world;

use std::collections::BTreeSet;
use std::fs::File;
use std::net::{TcpListener, TcpStream};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

pub use argocd::crds as argocd_crds;
pub use flux::installation as flux_installation;

/// A child process, killed with its own children when dropped.
pub struct Process(pub Child);

impl Process {
    pub fn start(command: &mut Command, log: &Path) -> Self {
        let log = File::create(log).unwrap();
        let child = command.process_group(0).stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log).spawn();
        Self(child.unwrap_or_else(|error| panic!("cannot start {:?}: {error}", command.get_program())))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Ok(None) = self.0.try_wait() {
            let _ = rustix::process::kill_process_group(
                rustix::process::Pid::from_child(&self.0),
                rustix::process::Signal::KILL,
            );
            let _ = self.0.wait();
        }
    }
}

/// A command with nothing of the environment but `PATH`, at home in `folder`.
pub fn sealed(program: impl AsRef<std::ffi::OsStr>, folder: &Path) -> Command {
    let mut command = Command::new(program);
    command
        .env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap())
        .env("HOME", folder)
        .env("TMPDIR", folder)
        // The servers are written in Go, and short of CPU rather than of memory.
        .env("GOGC", "300")
        .current_dir(folder);
    command
}

/// An optional program: at the path in `variable`, or on `PATH`.
pub fn program(name: &str, variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable).map(PathBuf::from).or_else(|| which::which(name).ok())
}

/// A port from the system, which this process has not been given before.
pub fn free_port() -> u16 {
    static GIVEN: Mutex<BTreeSet<u16>> = Mutex::new(BTreeSet::new());
    loop {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        // A connection that this side closes first keeps the port out of the system's own choices for a minute.
        let client = TcpStream::connect(address).unwrap();
        drop(listener.accept().unwrap());
        drop(client);
        if GIVEN.lock().unwrap().insert(address.port()) {
            return address.port();
        }
    }
}

/// A thread that repeats a step until dropped.
pub struct Loop(Arc<AtomicBool>, Option<JoinHandle<()>>);

impl Loop {
    pub fn start(mut step: impl FnMut() + Send + 'static) -> Self {
        let stop = Arc::new(AtomicBool::new(false));
        let stopped = stop.clone();
        let thread = std::thread::spawn(move || {
            while !stopped.load(Ordering::Relaxed) {
                step();
                std::thread::sleep(Duration::from_millis(400));
            }
        });
        Self(stop, Some(thread))
    }
}

impl Drop for Loop {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
        let has_failed = self.1.take().unwrap().join().is_err();
        assert!(!has_failed || std::thread::panicking(), "a background loop panicked");
    }
}

/// Waits until `check` passes, and else panics with what it last said.
#[track_caller]
pub fn eventually(what: &str, check: impl FnMut() -> Result<(), String>) {
    within(300, what, check);
}

#[track_caller]
pub fn within(seconds: u64, what: &str, mut check: impl FnMut() -> Result<(), String>) {
    let started = Instant::now();
    while let Err(state) = check() {
        assert!(started.elapsed() < Duration::from_secs(seconds), "waited in vain for {what}: {state}");
        std::thread::sleep(Duration::from_millis(400));
    }
}

#[track_caller]
pub fn until(what: &str, mut is_done: impl FnMut() -> bool) {
    eventually(what, || if is_done() { Ok(()) } else { Err("not yet".into()) });
}

/// Asserts that `holds` is true again and again for some seconds.
#[track_caller]
pub fn throughout(seconds: u64, what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while started.elapsed() < Duration::from_secs(seconds) {
        assert!(holds(), "no longer true: {what}");
        std::thread::sleep(Duration::from_millis(500));
    }
}

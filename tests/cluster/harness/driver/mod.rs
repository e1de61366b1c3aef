//! Stands in for a controller whose binary is not at hand. It reads only the committed output, and waits
//! for what that controller would wait for, for as long as it would. Only the real one shows that we are right about that.

mod argocd;
mod cel;
mod flux;
mod git;
mod objects;
mod sync;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use aicr::Target;
use serde_json::Value;

use super::Loop;
use super::api::Api;
use git::Repository;
use objects::Applied;

/// What a test and the driver tell each other.
#[derive(Default)]
pub struct Shared {
    /// The last commit that the driver has seen, and what has not synced it.
    pub commit: String,
    pub unsynced: Vec<String>,
    /// The Applications or Kustomizations below the root.
    pub children: Vec<Value>,
    /// By name; the root's is that of the cluster.
    pub paused: BTreeSet<String>,
    pub is_root_deleted: bool,
    pub must_resync: bool,
    /// As if `argocd-cm` overrode the health check of Jobs.
    pub is_every_job_healthy: bool,
}

pub struct Driver {
    pub shared: Arc<Mutex<Shared>>,
    _loop: Loop,
}

/// What either controller works with.
struct Context {
    git: Repository,
    applied: Applied,
}

impl Driver {
    pub fn start(api: Api, target: Target, repository: PathBuf) -> Self {
        let shared = Arc::new(Mutex::new(Shared::default()));
        let control = shared.clone();
        let mut context = Context { git: Repository::new(repository), applied: Applied::new(api) };
        let (mut argocd, mut flux) = (argocd::ArgoCd::default(), flux::Flux::default());
        let step = move || {
            let mut control = control.lock().unwrap();
            control.commit = context.git.fetch();
            if std::mem::take(&mut control.must_resync) {
                context.applied.doubt_everything();
            }
            context.applied.is_every_job_healthy = control.is_every_job_healthy;
            match target {
                Target::ArgoCd => argocd.step(&mut context, &mut control),
                Target::Flux => flux.step(&mut context, &mut control),
            }
        };
        Self { shared, _loop: Loop::start(step) }
    }
}

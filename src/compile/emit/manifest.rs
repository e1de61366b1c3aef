//! An object as the controller receives it, with the policy by which the controller applies and prunes it.

use std::collections::BTreeMap;

use crate::compile::plan::stage::Planned;
use crate::kubernetes::{Object, sops};
use crate::language::Target;
use crate::store::{ENV_FILE, Files, Folder, JOB_NAME, Text, file_name};

pub const ARGOCD_HOOK: &str = "argocd.argoproj.io/hook";
pub const ARGOCD_SYNC_OPTIONS: &str = "argocd.argoproj.io/sync-options";
pub const FLUX_FORCE: &str = "kustomize.toolkit.fluxcd.io/force";
pub const FLUX_PRUNE: &str = "kustomize.toolkit.fluxcd.io/prune";
pub const FLUX_APPLY: &str = "kustomize.toolkit.fluxcd.io/ssa";
pub const FLUX_CREATE_ONLY: &str = "IfNotPresent";

pub struct Manifest {
    pub object: Object,
    pub policy: ObjectPolicy,
    /// The object as YAML. An encrypted object is stored as part of its original file instead.
    pub text: Text,
}

/// What the controller does with one object.
#[derive(Clone, Default)]
pub struct ObjectPolicy {
    /// The object is never pruned or deleted.
    pub is_retained: bool,
    /// The object is an Argo CD hook, which Argo CD does not prune.
    pub is_hook: bool,
    /// If the API server rejects an update, the controller deletes the object and creates it again.
    pub is_replaced: bool,
    /// The controller never updates the object once it exists.
    pub is_create_only: bool,
    pub is_server_side: bool,
    /// For a Job, its name without the hash of its spec.
    pub job_name: Option<String>,
}

impl ObjectPolicy {
    /// Reads the policy from an object's annotations. The object may come from a chart or from stored output.
    pub fn from_annotations(target: Target, object: &Object) -> Self {
        let job_name = object.annotation(JOB_NAME).map(str::to_owned);
        let has_option = |option| object.annotation(ARGOCD_SYNC_OPTIONS).is_some_and(|all| all.contains(option));
        match target {
            Target::ArgoCd => Self {
                is_retained: has_option("Prune=false") && has_option("Delete=false"),
                is_hook: object.annotation(ARGOCD_HOOK).is_some(),
                is_replaced: has_option("Force=true"),
                is_create_only: false,
                is_server_side: has_option("ServerSideApply=true"),
                job_name,
            },
            Target::Flux => Self {
                is_retained: object.annotation(FLUX_PRUNE) == Some("disabled"),
                is_hook: false,
                is_replaced: object.annotation(FLUX_FORCE) == Some("enabled"),
                is_create_only: object.annotation(FLUX_APPLY) == Some(FLUX_CREATE_ONLY),
                is_server_side: true,
                job_name,
            },
        }
    }
}

/// Returns a planned object, and the policy that its chart or a patch asks for. The emitter adds the plan's policy.
pub(super) fn requested(target: Target, Planned { object, job_policy, .. }: &Planned) -> (Object, ObjectPolicy) {
    let job_name = job_policy.as_ref().map(|job_policy| job_policy.original.name.clone());
    let policy = ObjectPolicy { job_name, ..ObjectPolicy::from_annotations(target, object) };
    (object.clone(), policy)
}

impl Manifest {
    pub(super) fn new(object: Object, policy: ObjectPolicy) -> Self {
        Self { text: Text::object(&object), object, policy }
    }
}

/// Returns a stage's files. An encrypted file is named after its first object, and is written once for each use.
pub(super) fn folder_of(manifests: &[Manifest]) -> Folder {
    let mut files = Files::new();
    let mut by_copy: BTreeMap<(&str, usize), Vec<&Object>> = BTreeMap::new();
    let mut uses: BTreeMap<String, usize> = BTreeMap::new();
    for Manifest { object, text, .. } in manifests {
        let Some(file) = object.encrypted_file() else {
            files.insert(file_name(&object.id), text.clone());
            continue;
        };
        let copy = uses.entry(object.origin.to_string()).and_modify(|count| *count += 1).or_default();
        by_copy.entry((&file.text, *copy)).or_default().push(object);
    }
    for ((text, _), objects) in by_copy {
        let name = file_name(&objects[0].id);
        let name = if sops::is_env_file(text) { name + ENV_FILE } else { name };
        files.insert(name, Text::encrypted(text, &objects));
    }
    Folder::new(files)
}

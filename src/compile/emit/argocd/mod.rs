//! The Argo CD emitter: a root Application whose children are the stages.
//!
//! A child that follows a branch would take a commit at once, whatever its wave. So every child's
//! spec depends on its content: through a shared folder's name, through inline values, or through
//! a second source under `revisions/` that is named after the content. When the content changes,
//! that path is gone and the child cannot sync until the root, in wave order, gives it the new one.

pub mod common;
mod guard;
mod health;
pub mod objects;
mod projects;

use serde_json::{Value, json};

use super::emitter::Emitter;
use crate::base::digest::Digest;
use crate::base::yaml;
use crate::compile::plan::stage::{Content, Stage};
use crate::compile::sources::block::Block;
use crate::compile::sources::link::{ChartLink, Link};
use crate::inventory::{ComponentRecord, Inventory, Role, Text};
use crate::kubernetes::{Injected, InjectedField, apis};
use crate::language::{ComponentName, Destination, Layout};
use common::{API_VERSION, CASCADE, REMOVAL_WAVE, WAVE, chart_repository, destination, git_source};

/// What differs between the children.
#[derive(Default)]
struct Child<'a> {
    stage: String,
    component: Option<&'a ComponentName>,
    wave: i64,
    sources: Vec<Value>,
    options: Vec<&'static str>,
    injected: Vec<(Injected, Option<&'a str>)>,
    /// Whether it holds custom resources whose CRDs an earlier stage has applied.
    has_resources: bool,
    /// Whether it is meant to have no objects.
    is_empty: bool,
    /// `pre-delete` or `post-delete`, for the hooks that it has.
    delete_hooks: Vec<&'static str>,
    /// Says why the root is waiting, for a child that may take any time.
    waiting: Option<String>,
}

pub(super) fn emit(emitter: &mut Emitter, previous: Option<&Inventory>) {
    match &emitter.cluster.destination {
        Destination { server: Some(_), name: Some(_), .. } => {
            emitter.refuse_destination("only one of `server` and `name`")
        }
        Destination { server: None, name: None, kubeconfig_secret: Some(_) } => {
            emitter.refuse_destination("`server` or `name`")
        }
        _ => {}
    }
    projects::grant(emitter, previous);
    for stage in emitter.stages.clone() {
        let child = stage_child(emitter, stage);
        application(emitter, child);
    }
    for (name, record) in
        emitter.inventory.removed.clone().iter().filter(|(_, record)| !record.guarded_kinds.is_empty())
    {
        let child = removal_child(emitter, name, record);
        application(emitter, child);
    }
    emitter.output.files.insert(guard::PROGRAM_FILE.into(), Text::generated(guard::PROGRAM));
    projects::write(emitter);
    root(emitter);
    let patch = health::patch(emitter.options.project);
    emitter.write("bootstrap/argocd-cm/patch.yaml", &patch);
}

/// A source without objects, which exists only while `digest` is current.
fn revision_source(emitter: &mut Emitter, name: &str, digest: &Digest) -> Value {
    let folder = format!("revisions/{name}-{}", digest.short());
    emitter.output.files.insert(
        format!("{folder}/current"),
        Text::generated(&format!("{name} syncs only while this folder exists.\n")),
    );
    git_source(emitter, &emitter.path(&folder))
}

fn stage_child<'a>(emitter: &mut Emitter<'a>, stage: &'a Stage) -> Child<'a> {
    let mut child = Child {
        stage: stage.id.to_string(),
        component: stage.id.component.as_ref(),
        wave: stage.wave.into(),
        ..Child::default()
    };
    match (&stage.content, child.component) {
        (Content::Objects(policies), Some(component)) if stage.id.role == Role::Guard => {
            let mut objects: Vec<_> = policies.iter().map(|planned| planned.object.to_value()).collect();
            let record = &emitter.inventory.components[component];
            if !record.guarded_kinds.is_empty() {
                objects.extend(guard::before_deletion(emitter, component, record));
                child.delete_hooks.push("pre-delete");
            }
            child.is_empty = objects.is_empty();
            emitter.record(stage, &json!(objects));
            child.sources.push(guard::inline_source(emitter, &objects));
        }
        (Content::Objects(objects), _) => {
            let (folder, layout) = (&emitter.prepared.folders[&stage.id], emitter.inventory.layout);
            let path = emitter.place(stage, folder, layout);
            child.sources.push(git_source(emitter, &path));
            if layout == Layout::Own {
                child.sources.push(revision_source(emitter, &child.stage, &folder.digest));
            }
            child.injected = objects
                .iter()
                .filter_map(|each| Some((each.object.injected()?, each.object.id.namespace.as_deref())))
                .collect();
            child.has_resources = stage.content.kinds().into_iter().any(apis::is_custom);
            child.options.extend((stage.id.role == Role::Crds).then_some("ServerSideApply=true"));
        }
        (Content::Block(Block { link: Link::CrdFolders(folders), .. }), _) => {
            child.sources.extend(
                folders
                    .paths
                    .iter()
                    .map(|path| json!({"repoURL": folders.repository, "targetRevision": folders.tag, "path": path})),
            );
            child.options.push("ServerSideApply=true");
            emitter.record(stage, &json!(child.sources));
        }
        (Content::Block(Block { link: Link::Chart(link), .. }), _) => {
            child.sources.push(chart_source(link));
            child.options.extend(link.has_crds.then_some("ServerSideApply=true"));
            child.has_resources = !link.has_crds && link.has_resources;
            child.injected = link.contract.injected.iter().map(|each| (each.clone(), None)).collect();
            child.delete_hooks =
                ["pre-delete", "post-delete"].into_iter().filter(|event| link.has_hook_for(event)).collect();
            emitter.record(stage, &json!(child.sources));
        }
    }
    child
}

fn chart_source(link: &ChartLink) -> Value {
    // As text, because `valuesObject` loses nulls.
    let mut helm = json!({"releaseName": link.release, "values": yaml::write(&link.values)});
    if link.skips_crd_folders {
        helm["skipCrds"] = true.into();
    }
    json!({"repoURL": chart_repository(link), "chart": link.contract.chart, "targetRevision": link.contract.version, "helm": helm})
}

/// Holds a removal before anything is deleted, so that a revert finds everything in place. Its
/// second source vanishes with any change to the cluster, which sends the root to the newest commit.
fn removal_child<'a>(emitter: &mut Emitter, name: &'a ComponentName, record: &ComponentRecord) -> Child<'a> {
    let whole = Digest::of_data(&(&emitter.inventory.stages, &emitter.inventory.components));
    let stage = format!("{name}-removal");
    let objects = guard::before_removal(emitter, name, record);
    Child {
        sources: vec![guard::inline_source(emitter, &objects), revision_source(emitter, &stage, &whole)],
        stage,
        component: Some(name),
        wave: REMOVAL_WAVE,
        options: vec!["CreateNamespace=true"],
        waiting: Some(format!(
            "{name} stays until no resource needs it; see them with: aicr preflight {} --component {name}",
            emitter.name()
        )),
        ..Child::default()
    }
}

fn sync_policy(retries: u32, longest_wait: u32, options: &[&str]) -> Value {
    json!({
        "automated": {"prune": true, "selfHeal": true},
        // Foreground deletion would collect what a resource owns before its finalizer has run.
        "syncOptions": ([&["PrunePropagationPolicy=background"], options].concat()),
        "retry": {"limit": retries, "refresh": true, "backoff": {"duration": "5s", "factor": 2, "maxDuration": format!("{longest_wait}s")}},
    })
}

fn application(emitter: &mut Emitter, mut child: Child) {
    /// A retry keeps its old sources, so a child's retries must end before a fix can reach it.
    const RETRIES: u32 = 20;
    let settings = &emitter.options.project.settings;
    let mut metadata = emitter.stage_metadata("Application", &child.stage, child.component);
    metadata["annotations"] = json!({WAVE: child.wave.to_string()});
    match child.waiting {
        Some(reason) => metadata["annotations"][health::WAITING] = reason.into(),
        None => metadata["annotations"][health::TIMEOUT] = settings.timeout_seconds.to_string().into(),
    }
    let own_paths = child
        .sources
        .iter()
        .filter(|source| source["repoURL"] == settings.repository)
        .filter_map(|source| source["path"].as_str());
    let own_paths: Vec<_> = own_paths.map(|path| format!("/{path}")).collect();
    if !own_paths.is_empty() {
        metadata["annotations"]["argocd.argoproj.io/manifest-generate-paths"] = own_paths.join(";").into();
    }
    if child.has_resources {
        // Only the server knows which defaults a CRD adds.
        metadata["annotations"]["argocd.argoproj.io/compare-options"] = "ServerSideDiff=true".into();
    }
    // Argo CD adds these itself; listing them keeps the root from taking them for drift and removing them.
    let for_hooks = child
        .delete_hooks
        .iter()
        .flat_map(|event| ["", "/cleanup"].map(|part| format!("{event}-finalizer.argocd.argoproj.io{part}")));
    metadata["finalizers"] = [format!("{CASCADE}/background")].into_iter().chain(for_hooks).collect();

    let record =
        child.component.and_then(|name| emitter.inventory.components.get(name).or(emitter.inventory.removed.get(name)));
    let mut spec = json!({
        "project": projects::name(emitter, child.component),
        "destination": destination(emitter, record.map_or(projects::NO_NAMESPACE, |record| record.namespace.as_str())),
    });
    match &mut child.sources[..] {
        [only] => spec["source"] = only.take(),
        _ => spec["sources"] = child.sources.into(),
    }
    child.options.extend((!child.injected.is_empty()).then_some("RespectIgnoreDifferences=true"));
    spec["syncPolicy"] = sync_policy(RETRIES, settings.timeout_seconds.div_ceil(RETRIES), &child.options);
    if child.is_empty {
        spec["syncPolicy"]["automated"]["allowEmpty"] = true.into();
    }
    if !child.injected.is_empty() {
        spec["ignoreDifferences"] =
            child.injected.iter().map(|(injected, namespace)| ignore_rule(injected, *namespace)).collect();
    }
    emitter.write(
        format!("apps/{}.yaml", child.stage),
        &json!({"apiVersion": API_VERSION, "kind": "Application", "metadata": metadata, "spec": spec}),
    );
}

fn ignore_rule(injected: &Injected, namespace: Option<&str>) -> Value {
    let mut rule = json!({"group": injected.kind.group(), "kind": injected.kind.kind(), "name": injected.name, "namespace": namespace});
    let (syntax, path) = match injected.field {
        InjectedField::WebhookCaBundle => ("jqPathExpressions", ".webhooks[]?.clientConfig.caBundle"),
        InjectedField::ConversionCaBundle => ("jsonPointers", "/spec/conversion/webhook/clientConfig/caBundle"),
        InjectedField::ServiceCaBundle => ("jsonPointers", "/spec/caBundle"),
        InjectedField::SecretData => ("jsonPointers", "/data"),
        InjectedField::AggregatedRules => ("jsonPointers", "/rules"),
    };
    rule[syntax] = json!([path]);
    // Argo CD drops empty fields from the live Application, which would leave the root OutOfSync.
    rule.as_object()
        .into_iter()
        .flatten()
        .filter(|(_, value)| !value.is_null() && *value != "")
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect()
}

fn root(emitter: &mut Emitter) {
    /// Each retry takes the newest commit; with the default timeout they last four hours.
    const RETRIES: u32 = 240;
    let path = emitter.path("apps");
    let mut metadata = emitter.metadata("Application", emitter.name().as_str());
    metadata["annotations"] = json!({"argocd.argoproj.io/manifest-generate-paths": format!("/{path}")});
    metadata["finalizers"] = json!([format!("{CASCADE}/background")]);
    let spec = json!({
        "project": projects::root_name(emitter),
        "destination": {"server": Destination::IN_CLUSTER, "namespace": emitter.inventory.controller},
        "source": git_source(emitter, &path),
        "syncPolicy": sync_policy(RETRIES, emitter.options.project.settings.timeout_seconds.div_ceil(10), &[]),
    });
    emitter.write(
        "bootstrap/root.yaml",
        &json!({"apiVersion": API_VERSION, "kind": "Application", "metadata": metadata, "spec": spec}),
    );
}

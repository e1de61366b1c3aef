//! The plan's policies as Argo CD's annotations.

use serde_json::json;

use super::common::WAVE;
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::digest::Digest;
use crate::compile::plan::stage::{Planned, Policy, Stage};
use crate::compile::stack::Stack;
use crate::inventory::{Folder, MARKER};
use crate::kubernetes::Object;
use crate::kubernetes::apis::CRD;

const SYNC_OPTIONS: &str = "argocd.argoproj.io/sync-options";
const SOURCE_LIMIT: usize = 10_000_000;
/// Client-side apply copies an object into an annotation, and those hold 262,144 bytes in all.
const LARGEST_CLIENT_SIDE: usize = 200_000;
const SKIP_MARK: &str = "+argocd:skip-file-rendering";

pub fn folder(stack: &Stack, stage: &Stage) -> Result<Folder> {
    let component = stage.id.component.as_ref().map(|name| &stack.components[name]);
    let place = component.map_or(&stack.cluster.node.span, |component| component.place(&["chart"]));
    let home = component.map_or("default", |component| component.namespace.as_str());
    let files = Folder::files_of(stage.objects().iter().flat_map(|planned| annotated(planned, home)));
    let size: usize = files.values().map(|text| text.size()).sum();
    if size > SOURCE_LIMIT {
        let error = Diagnostic::error(format!(
            "the stage {} is {size} bytes, above Argo CD's limit of 10,000,000 for one source",
            stage.id
        ));
        return error.at(place).hint("split the component, or switch parts of its chart off").into();
    }
    if let Some((name, _)) = files.iter().find(|(_, text)| text.parts().iter().any(|part| part.contains(SKIP_MARK))) {
        let error =
            Diagnostic::error(format!("{name} of {} holds the text `{SKIP_MARK}`, so Argo CD would skip it", stage.id));
        return error.at(place).hint("take that text out, with `patches` if it is the chart's").into();
    }
    Ok(Folder::new(files))
}

pub fn is_retained(object: &Object) -> bool {
    object
        .annotation(SYNC_OPTIONS)
        .is_some_and(|options| options.contains("Prune=false") && options.contains("Delete=false"))
}

fn add_option(object: &mut Object, annotation: &str, option: &str) {
    let name = option.split('=').next();
    let others = object.annotation(annotation).into_iter().flat_map(|options| options.split(',')).map(str::trim);
    let options: Vec<_> = others.filter(|other| other.split('=').next() != name).chain([option]).collect();
    object.annotate(annotation, options.join(","));
}

/// The object as Argo CD needs it, and a marker beside it if its policy takes one.
fn annotated(planned: &Planned, home: &str) -> Vec<Object> {
    let mut object = planned.object.clone();
    if object.id.is(CRD) || object.body.json().len() > LARGEST_CLIENT_SIDE {
        add_option(&mut object, SYNC_OPTIONS, "ServerSideApply=true");
    }
    let marker = |purpose: &str| {
        let id = &planned.object.id;
        Object::generated(json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": format!("{MARKER}{}", Digest::of_data(id).prefix(10)), "namespace": id.namespace.as_deref().unwrap_or(home)},
            "data": {"object": id.selector(), "purpose": purpose},
        }))
    };
    match planned.policy {
        Policy::Managed => vec![object],
        Policy::Retained => {
            add_option(&mut object, SYNC_OPTIONS, "Prune=false");
            add_option(&mut object, SYNC_OPTIONS, "Delete=false");
            add_option(&mut object, "argocd.argoproj.io/compare-options", "IgnoreExtraneous");
            vec![object]
        }
        // A hook that succeeded stays, so applying it again does nothing; one that failed is deleted
        // and made again by the retry. Hooks are never compared, so the marker is what starts a sync.
        Policy::Task => {
            object.annotate("argocd.argoproj.io/hook", "Sync");
            object.annotate("argocd.argoproj.io/hook-delete-policy", "HookFailed");
            vec![object, marker("Starts a sync when this Job changes.")]
        }
        // Argo CD prunes in reverse among the pruned waves. Pruned together, the resource takes the
        // marker's wave, and is gone before wave 0 creates the other kind: in either direction, and after a revert.
        Policy::Exclusive => {
            let mut marker = marker("Has this resource pruned before anything takes its place.");
            marker.annotate(WAVE, "-1");
            vec![object, marker]
        }
    }
}

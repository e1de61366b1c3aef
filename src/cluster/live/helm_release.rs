//! Finds the objects that a component's Helm release has on the cluster, and that the output lacks.

use std::io::Read;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::Value;

use crate::base::diagnostic::{Context, Result};
use crate::base::json::text;
use crate::base::words::join;
use crate::compile::trace::{Trace, TracedObject};
use crate::host::kubernetes::ApiClient;
use crate::host::program::MAX_OUTPUT_BYTES;
use crate::kubernetes::ObjectId;
use crate::review::against::objects_in;
use crate::review::live::{LiveAction, LiveChange};
use crate::store::Inventory;

pub fn left_out(api: &ApiClient, trace: &Trace, inventory: &Inventory) -> Result<Vec<LiveChange>> {
    let rendered = inventory.components.iter().filter(|(name, _)| !trace.linked.contains(*name));
    let releases = Vec::from_iter(
        rendered.filter_map(|(name, record)| Some((name, &record.chart.as_ref()?.release, &record.namespace))),
    );
    let mut changes = Vec::new();
    if releases.is_empty() {
        return Ok(changes);
    }
    // Flux keeps a release's record in the HelmRelease's namespace, which may be any.
    let selector =
        format!("owner=helm,status=deployed,name in ({})", join(releases.iter().map(|(_, release, _)| release)));
    for secret in api.collection("v1", "Secret", None)?.list_labelled(&selector)? {
        let record =
            decode(&secret).context(|| format!("cannot read Helm's record in the {}", ObjectId::of(&secret)))?;
        let found = releases.iter().find(|(_, release, namespace)| {
            record["name"] == release.as_str() && record["namespace"] == namespace.as_str()
        });
        let Some((component, release, namespace)) = found else { continue };
        for mut object in objects_in(release.as_str(), text(&record["manifest"]))? {
            if object.id.namespace.is_none() {
                object.set_namespace(Some(namespace.as_str()));
            }
            // A Secret that is generated or omitted stays on purpose.
            let has_it = |traced: &TracedObject| {
                let id = &traced.edited.id;
                (&id.kind, &id.name) == (&object.id.kind, &object.id.name)
                    && (id.namespace.is_none() || id.namespace == object.id.namespace)
                    && (traced.planned.is_some() || id.is("Secret"))
            };
            if !trace.objects.iter().any(has_it)
                && let Some(live) = api.get(&object.api_version, &object.id)?
            {
                object.set_namespace(live["metadata"]["namespace"].as_str());
                let reason = Some(format!("the Helm release {release} has it, and nothing would manage it any more"));
                changes
                    .push(LiveChange { reason, ..LiveChange::new(component.as_str(), &object, LiveAction::Abandoned) });
            }
        }
    }
    Ok(changes)
}

/// Helm stores a release as JSON, compressed and then encoded. The Secret encodes that once more.
fn decode(secret: &Value) -> Option<Value> {
    let compressed = BASE64.decode(BASE64.decode(text(&secret["data"]["release"])).ok()?).ok()?;
    let json = flate2::read::GzDecoder::new(&compressed[..]).take(MAX_OUTPUT_BYTES as u64);
    serde_json::from_reader(std::io::BufReader::new(json)).ok()
}

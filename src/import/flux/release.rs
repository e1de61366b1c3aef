//! Converts a HelmRelease into a component.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::tree::{Builder, Variable};
use crate::base::diagnostic::{Context, Report, Result};
use crate::base::json::{items, text};
use crate::base::yaml;
use crate::compile::sources::substitute::{Piece, pieces_of};
use crate::import::credentials::UNRESOLVED;
use crate::import::model::{OldCluster, OldComponent, OldRelease};
use crate::import::places::{place, report_other_fields};
use crate::import::programs::with_flags;
use crate::import::values::{escaped, map_strings, merge_values};
use crate::kubernetes::Object;
use crate::secrets;

/// The fields that are imported, or that only say how Flux runs Helm.
const KNOWN_FIELDS: &str = "chart chartRef releaseName targetNamespace storageNamespace values valuesFrom postRenderers \
    commonMetadata dependsOn suspend interval timeout install upgrade rollback uninstall test maxHistory driftDetection \
    persistentClient waitStrategy healthCheckExprs";

/// Returns the component, and the values that it has from Secrets.
pub fn convert(
    builder: &Builder,
    release: &Object,
    templated_values: &Value,
    cluster: &OldCluster,
    report: &mut Report,
) -> Result<(OldComponent, BTreeSet<String>)> {
    let (spec, own_namespace) = (release.field("spec"), release.id.namespace.as_deref().unwrap_or("default"));
    report_other_fields(&release.id.to_string(), spec, KNOWN_FIELDS, report);
    let default_name = spec["targetNamespace"]
        .as_str()
        .map_or(release.id.name.clone(), |target| format!("{target}-{}", release.id.name));
    let name = spec["releaseName"].as_str().map_or(default_name, str::to_owned);
    let record_namespace = spec["storageNamespace"].as_str().unwrap_or(own_namespace);
    let running = cluster.live.as_ref().map(|live| live.chart_version(&name, record_namespace)).transpose()?.flatten();
    let chart = chart_of(builder, release, running, report)?;

    let (mut values, mut flags, mut from_secrets) = (json!({}), Vec::new(), BTreeSet::new());
    for reference in items(&spec["valuesFrom"]) {
        let (key, kind, source) = (
            reference["valuesKey"].as_str().unwrap_or("values.yaml"),
            text(&reference["kind"]),
            text(&reference["name"]),
        );
        let found = builder.data_of(release, reference, cluster)?.and_then(|mut data| data.remove(key));
        if found.is_none() && reference["optional"] == true && cluster.live.is_some() {
            continue;
        }
        let stand_in = format!("{UNRESOLVED}{}://{source}", kind.to_lowercase());
        let layer = match (reference["targetPath"].as_str(), found) {
            (Some(path), found) => {
                let value = found.unwrap_or(stand_in);
                let quoted = ['"', '\''].iter().find_map(|quote| value.strip_prefix(*quote)?.strip_suffix(*quote));
                let (flag, value) = quoted.map_or(("--set", value.as_str()), |inner| ("--set-string", inner));
                flags.push(format!("{flag}={path}={value}"));
                from_secrets.extend((kind == "Secret").then(|| value.to_owned()));
                continue;
            }
            (None, Some(found)) => yaml::documents_in(&found).into_iter().next().unwrap_or(json!({})),
            (None, None) => json!({format!("valuesFrom{kind}"): stand_in}),
        };
        if kind == "Secret" {
            from_secrets.extend(secrets::all_strings_in(&json!({"data": layer})));
        }
        merge_values(&mut values, &layer);
    }
    let mut shown = escaped(&values);
    for (all, inline) in [(&mut values, &spec["values"]), (&mut shown, templated_values)] {
        if inline.is_object() {
            merge_values(all, inline);
        }
        *all = with_flags(all, &flags)?;
    }
    let post_renderers = post_renderers_of(spec);
    let namespace = spec["targetNamespace"].as_str().unwrap_or(own_namespace).to_owned();
    let old = OldRelease { name, namespace, values, post_renderers, record_namespace: Some(record_namespace.into()) };
    let mut component = OldComponent { values: shown, ..OldComponent::of_release(chart, old) };
    for rule in items(&spec["driftDetection"]["ignore"]) {
        let target = &rule["target"];
        component.ignore.push(json!({"target": format!("{}/{}", target["kind"].as_str().unwrap_or("*"), target["name"].as_str().unwrap_or("*")), "paths": rule["paths"]}));
    }
    component.skips_crds = spec["install"]["crds"] == "Skip" || spec["install"]["skipCRDs"] == true;
    if spec["install"]["disableHooks"] == true {
        component.set("hooks", json!({"*": "drop"}));
    }
    Ok((component, from_secrets))
}

/// Returns the post-renderers and `commonMetadata` as kustomizations.
fn post_renderers_of(spec: &Value) -> Vec<Value> {
    let mut post_renderers = Vec::from_iter(items(&spec["postRenderers"]).iter().map(|each| each["kustomize"].clone()));
    if let Value::Object(_) = &spec["commonMetadata"] {
        let transformer = |kind: &str, field: &str| {
            let entries = Some(&spec["commonMetadata"][field]).filter(|entries| entries.is_object())?;
            let places = json!([{"path": format!("metadata/{field}"), "create": true}]);
            Some(json!({"apiVersion": "builtin", "kind": kind, "metadata": {"name": field}, field: entries, "fieldSpecs": places}).to_string())
        };
        let transformers =
            [transformer("LabelTransformer", "labels"), transformer("AnnotationsTransformer", "annotations")];
        post_renderers.push(json!({"transformers": Vec::from_iter(transformers.into_iter().flatten())}));
    }
    post_renderers
}

fn chart_of(builder: &Builder, release: &Object, running: Option<String>, report: &mut Report) -> Result<Value> {
    let find = |owner: &Object, reference: &Value| {
        builder.find(owner, reference).context(|| {
            format!("the {} {} is not in the repository", text(&reference["kind"]), text(&reference["name"]))
        })
    };
    let (mut owner, mut spec) = (release, &release.field("spec")["chart"]["spec"]);
    if let reference @ Value::Object(_) = &release.field("spec")["chartRef"] {
        owner = find(release, reference)?;
        spec = owner.field("spec");
        if reference["kind"] == "OCIRepository" {
            let wanted = spec["ref"]["semver"].as_str().unwrap_or(text(&spec["ref"]["tag"])).replace('_', "+");
            // Flux appends the artifact's digest to the version of the chart.
            let running = running.map(|version| version.split('+').next().unwrap_or_default().to_owned());
            let address = text(&spec["url"]).rsplit_once('/').unwrap_or_default();
            return Ok(builder.importer.chart(address, if wanted == "latest" { "" } else { &wanted }, running, report));
        }
    }
    if !spec["valuesFiles"].is_null() {
        report.push(place(
            format!("{} takes other values files from its chart, which were not imported", release.id),
            "add those files to the component's `valuesFiles`",
        ));
    }
    if spec["sourceRef"]["kind"] == "HelmRepository" {
        let url = text(&find(owner, &spec["sourceRef"])?.field("spec")["url"]);
        return Ok(builder.importer.chart((url, text(&spec["chart"])), text(&spec["version"]), running, report));
    }
    let tree = builder.tree_of(owner, &spec["sourceRef"], report)?;
    builder.importer.chart_in(&tree, &tree.join(text(&spec["chart"]))?)
}

/// Rewrites each `${name}` as `{{vars.name}}`, or as its default if the variable is not set.
pub fn with_references(value: &Value, vars: &BTreeMap<String, Variable>) -> Value {
    map_strings(value, &mut |text| {
        let pieces = pieces_of(text);
        let mut written = String::new();
        for piece in &pieces {
            match *piece {
                Piece::Text(text) | Piece::Unsupported(text) => written += text,
                Piece::Variable { name, default: Some(default) }
                    if vars.get(name).is_none_or(|set| set.value.is_empty()) =>
                {
                    match with_references(&default.into(), vars) {
                        Value::String(plain) if pieces.len() == 1 => return yaml::plain_scalar(&plain),
                        other => written += crate::base::json::text(&other),
                    }
                }
                Piece::Variable { name, .. } => written += &format!("{{{{vars.{name}}}}}"),
            }
        }
        written.into()
    })
}

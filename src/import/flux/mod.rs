//! Reads Flux's tree for each cluster. A HelmRelease becomes a component, and so do a Kustomization's other objects.

mod release;
mod tree;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use super::credentials;
use super::importer::{Importer, absolute};
use super::model::{OldCluster, OldComponent};
use super::places::{for_cluster, not_imported, place, report_other_fields};
use super::values::{escaped, replace_outside_references};
use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::json::{items, text};
use crate::base::words::join;
use crate::base::yaml;
use crate::kubernetes::{Object, ObjectId};
use crate::secrets::is_setting;
use tree::{Builder, GENERATOR, KUSTOMIZATION, ROOT, SOURCES, Unit, variables_in};

const RELEASE: &str = "helm.toolkit.fluxcd.io/HelmRelease";
/// The fields of a Kustomization that are imported, or that only say how Flux waits and retries.
const KNOWN_FIELDS: &str = "path sourceRef prune dependsOn postBuild decryption suspend patches images components \
    targetNamespace namePrefix nameSuffix commonMetadata interval retryInterval timeout wait healthChecks \
    healthCheckExprs deletionPolicy";

pub fn read(importer: &Importer, report: &mut Report) -> Result<Vec<OldCluster>> {
    let folders = importer.options.paths.iter().map(|path| absolute(path)).collect::<Result<Vec<_>>>()?;
    if folders.is_empty() {
        return Diagnostic::error("name the folder of each cluster").hint("aicr import --from flux clusters/*").into();
    }
    let mut clusters = Vec::from_iter(
        folders.iter().map(|folder| OldCluster::named(&folder.file_name().unwrap_or_default().to_string_lossy())),
    );
    importer.connect(&mut clusters)?;
    for (cluster, folder) in clusters.iter_mut().zip(&folders) {
        for_cluster(&cluster.name.clone(), report, |report| {
            let builder = Builder::build_all(importer, folder, cluster, report)?;
            convert(&builder, cluster, report);
            Ok::<_, Report>(())
        })?;
    }
    Ok(clusters)
}

fn convert(builder: &Builder, cluster: &mut OldCluster, report: &mut Report) {
    let all = || builder.units.iter().flat_map(|unit| &unit.objects).map(|(_, filled)| filled);
    let consumed = only_for_values(&Vec::from_iter(all()), builder);
    let is_for_flux = |id: &ObjectId| {
        id.kind.group() == SOURCES
            || [KUSTOMIZATION, RELEASE, GENERATOR].iter().any(|kind| id.is(kind))
            || consumed.contains(id)
    };
    // The components that stand for each Kustomization and HelmRelease.
    let mut names: BTreeMap<&ObjectId, Vec<String>> = BTreeMap::new();
    for unit in &builder.units {
        report_other_fields(&unit.kustomization.id.to_string(), unit.kustomization.field("spec"), KNOWN_FIELDS, report);
        let has_variables = share_variables(unit, cluster);
        for (raw, release) in unit.objects.iter().filter(|(_, each)| each.id.is(RELEASE)) {
            let values = match &unit.vars {
                Some(vars) if has_variables && !variables_in(std::slice::from_ref(raw)).is_empty() => {
                    release::with_references(&escaped(&raw.field("spec")["values"]), vars)
                }
                _ => escaped(&release.field("spec")["values"]),
            };
            let converted = release::convert(builder, release, &values, cluster, report);
            let Some((component, from_secrets)) = report.keep(not_imported(&release.id, converted)) else { continue };
            cluster.known_secrets.extend(from_secrets);
            let qualified = format!("{}-{}", release.id.namespace.as_deref().unwrap_or_default(), release.id.name);
            let name = cluster.add(&[&release.id.name, &qualified], component);
            for owner in [&unit.kustomization.id, &release.id] {
                names.entry(owner).or_default().push(name.clone());
            }
        }
        let plain = Vec::from_iter(unit.objects.iter().filter(|(_, each)| !is_for_flux(&each.id)));
        if !plain.is_empty() {
            let name = if unit.kustomization.id == builder.units[0].kustomization.id {
                "cluster"
            } else {
                &unit.kustomization.id.name
            };
            let is_taken = all().any(|each| each.id.is(RELEASE) && each.id.name == name);
            let component = plain_component(builder, unit, &plain, has_variables);
            let name = cluster.add(&[&if is_taken { format!("{name}-manifests") } else { name.to_owned() }], component);
            names.entry(&unit.kustomization.id).or_default().push(name);
        }
    }
    let mut owners = Vec::from_iter(
        builder.units.iter().map(|unit| &unit.kustomization).chain(all().filter(|each| each.id.is(RELEASE))),
    );
    for name in suspended(builder, &owners).iter().filter_map(|id| names.get(id)).flatten() {
        cluster.components[name].set("enabled", json!(false));
    }
    let awaited = with_nested(builder, &names);
    for owner in &owners {
        apply_settings(owner, names.get(&owner.id).map_or(&[], Vec::as_slice), &awaited, cluster, report);
    }
    refer_to_left_out_variables(cluster, report);
    keep_root_source(builder, cluster, report);
    // A HelmRelease that was not imported keeps running.
    owners.retain(|owner| !owner.id.is(RELEASE) || names.contains_key(&owner.id));
    cluster.detach = detach_commands(&owners);
}

/// Returns the ConfigMaps that HelmReleases take values from, and that no workload or value names.
fn only_for_values<'a>(objects: &[&'a Object], builder: &'a Builder) -> BTreeSet<&'a ObjectId> {
    let (mut found, mut mentions) = (BTreeSet::new(), String::new());
    for object in objects {
        if object.id.is(RELEASE) {
            let references =
                items(&object.field("spec")["valuesFrom"]).iter().filter(|each| each["kind"] == "ConfigMap");
            found.extend(references.filter_map(|each| builder.find(object, each)).map(|each| &each.id));
            mentions += &object.field("spec")["values"].to_string();
        } else if object.body.crd.is_none() && !object.id.kind.group().ends_with(".fluxcd.io") {
            mentions += object.body.json();
        }
    }
    found.retain(|id| !mentions.contains(&format!("\"{}\"", id.name)));
    found
}

/// Keeps the URL, the branch and the credentials of the GitRepository that the root reads.
fn keep_root_source(builder: &Builder, cluster: &mut OldCluster, report: &mut Report) {
    let root = &builder.units[0].kustomization;
    let source =
        builder.find(root, &root.field("spec")["sourceRef"]).filter(|each| each.id.kind.kind() == "GitRepository");
    let Some(source) = source else { return };
    let spec = source.field("spec");
    report_other_fields(
        &source.id.to_string(),
        spec,
        "url ref secretRef interval timeout ignore sparseCheckout",
        report,
    );
    cluster.repository = spec["url"].as_str().map(str::to_owned);
    cluster.branch = spec["ref"]["branch"].as_str().map(str::to_owned);
    let namespace = root.id.namespace.as_ref().filter(|namespace| *namespace != ROOT);
    let mut settings = json!({});
    json_patch::merge(&mut settings, &json!({"secret": spec["secretRef"]["name"], "namespace": namespace}));
    cluster.fields.extend((settings != json!({})).then(|| ("flux".to_owned(), settings)));
}

/// Makes a Kustomization with `wait` stand for the components of its nested Kustomizations too.
fn with_nested<'a>(
    builder: &'a Builder,
    names: &BTreeMap<&'a ObjectId, Vec<String>>,
) -> BTreeMap<&'a ObjectId, Vec<String>> {
    let mut all = names.clone();
    for unit in builder.units.iter().rev().filter(|unit| unit.kustomization.field("spec")["wait"] == true) {
        let nested =
            unit.objects.iter().filter(|(_, each)| each.id.is(KUSTOMIZATION) && each.id != unit.kustomization.id);
        let nested = Vec::from_iter(nested.filter_map(|(_, each)| all.get(&each.id)).flatten().cloned());
        all.entry(&unit.kustomization.id).or_default().extend(nested);
    }
    all
}

/// Returns the suspended `owners`, and everything below them.
fn suspended<'a>(builder: &'a Builder, owners: &[&'a Object]) -> BTreeSet<&'a ObjectId> {
    // A Kustomization comes after the one that has it.
    let mut suspended =
        BTreeSet::from_iter(owners.iter().filter(|each| each.field("spec")["suspend"] == true).map(|each| &each.id));
    for unit in &builder.units {
        if suspended.contains(&unit.kustomization.id) {
            suspended.extend(unit.objects.iter().map(|(_, object)| &object.id));
        }
    }
    suspended
}

/// Makes a Kustomization's variables the cluster's. Returns `false` if another has given one of them another value.
fn share_variables(unit: &Unit, cluster: &mut OldCluster) -> bool {
    let Some(vars) = &unit.vars else { return false };
    let raw = Vec::from_iter(unit.objects.iter().map(|(raw, _)| raw.clone()));
    let used = BTreeSet::from_iter(variables_in(&raw).into_iter().map(|(name, _)| name));
    let known = |name: &String| cluster.vars.get(name).or(cluster.left_out.get(name));
    let wanted = |name: &String| vars.get(name).map(|variable| yaml::plain_scalar(&variable.value));
    let disagrees = used.iter().any(|name| known(name).is_some_and(|value| Some(value) != wanted(name).as_ref()));
    let left_out =
        used.iter().filter_map(|name| vars.get(name)).filter(|each| each.is_left_out && !is_setting(&each.value));
    cluster.embedded_secrets.extend(left_out.map(|each| each.value.clone()));
    if disagrees {
        return false;
    }
    for (name, variable) in vars.iter().filter(|(name, _)| used.contains(*name)) {
        let value = yaml::plain_scalar(&variable.value);
        let is_left_out =
            variable.is_left_out || !credentials::paths_in(&json!({name: value}), &BTreeSet::new()).is_empty();
        if is_left_out { &mut cluster.left_out } else { &mut cluster.vars }.insert(name.clone(), value);
    }
    true
}

fn plain_component(builder: &Builder, unit: &Unit, objects: &[&(Object, Object)], has_variables: bool) -> OldComponent {
    let spec = unit.kustomization.field("spec");
    let (raw, filled): (Vec<_>, Vec<_>) = objects.iter().map(|pair| (*pair).clone()).unzip();
    let mut component = OldComponent::default();
    let is_substituted =
        has_variables && raw.iter().zip(&filled).any(|(raw, filled)| raw.to_value() != filled.to_value());
    let namespace = spec["targetNamespace"].as_str().unwrap_or("default");
    let wanted = if is_substituted { &raw } else { &filled };
    builder.importer.add_manifests(&mut component, (&unit.tree, unit.folder.as_deref()), wanted, namespace);
    if is_substituted && let Some(vars) = &unit.vars {
        component.set("substitute", json!(true));
        component.substituted.extend(variables_in(&raw).into_iter().map(|(name, _)| name));
        if let Some(patches) = component.fields.get_mut("patches") {
            *patches = release::with_references(patches, vars);
        }
    }
    if spec["decryption"].is_object() && filled.iter().any(super::manifests::is_encrypted) {
        component.set("flux", json!({"decryption": spec["decryption"]}));
    }
    OldComponent { manifests: filled, ..component }
}

/// Carries the `dependsOn`, `prune` and `suspend` of a Kustomization or a HelmRelease over to its components.
fn apply_settings(
    owner: &Object,
    own: &[String],
    awaited: &BTreeMap<&ObjectId, Vec<String>>,
    cluster: &mut OldCluster,
    report: &mut Report,
) {
    let spec = owner.field("spec");
    let mut needed = Vec::new();
    for reference in items(&spec["dependsOn"]) {
        let namespace = reference["namespace"].as_str().map(str::to_owned).or(owner.id.namespace.clone());
        let id = ObjectId { kind: owner.id.kind.clone(), namespace, name: text(&reference["name"]).into() };
        needed.extend(awaited.get(&id).into_iter().flatten());
    }
    // Namespaces always come first.
    let has_only_namespaces =
        |each: &OldComponent| each.release.is_none() && each.manifests.iter().all(|object| object.id.is("Namespace"));
    needed.retain(|name| !has_only_namespaces(&cluster.components[*name]) && !cluster.components[*name].is_disabled());
    for name in own {
        let component = &mut cluster.components[name];
        let is_unordered = has_only_namespaces(component);
        for other in needed.iter().filter(|other| !is_unordered && **other != name) {
            component.push("dependsOn", json!(other));
        }
        component.is_prune_off |= spec["prune"] == false && component.release.is_none();
    }
    if spec["suspend"] == true {
        let message =
            format!("{} is suspended, so its objects may not be what runs, and its components are disabled", owner.id);
        report.push(place(message, "to deploy them, remove `enabled: false`"));
    }
}

/// Puts a reference back wherever Flux has filled in a left-out variable, as in a ConfigMap of values.
fn refer_to_left_out_variables(cluster: &mut OldCluster, report: &mut Report) {
    const SHORTEST: usize = 6;
    for (name, value) in &cluster.left_out {
        if text(value).len() < SHORTEST {
            continue;
        }
        for component in cluster.components.values_mut() {
            component.values =
                replace_outside_references(&component.values, text(value), &format!("{{{{vars.{name}}}}}"));
        }
    }
    if !cluster.left_out.is_empty() {
        report.push(place(
            format!("these variables are credentials or could not be read, and were not written: {}", join(cluster.left_out.keys())),
            "set those that are not secret under `vars`, or in a file under `varsFiles`; replace each credential with a reference to a Secret",
        ));
    }
}

/// Flux neither prunes nor uninstalls anything when it deletes a suspended object. Parents come first.
fn detach_commands(owners: &[&Object]) -> Vec<String> {
    let name = |owner: &Object| {
        let (kind, namespace) = (&owner.id.kind, owner.id.namespace.as_deref().unwrap_or("default"));
        format!("--namespace {namespace} {}.{}/{}", kind.kind().to_lowercase(), kind.group(), owner.id.name)
    };
    let suspend = owners
        .iter()
        .map(|owner| format!(r#"patch {} --type merge --patch '{{"spec":{{"suspend":true}}}}'"#, name(owner)));
    suspend.chain(owners.iter().map(|owner| format!("delete {}", name(owner)))).collect()
}

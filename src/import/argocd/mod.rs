//! Reads Argo CD's Applications, from files or from the cluster that runs Argo CD.

mod kustomize;
mod sources;

use std::collections::{BTreeSet, VecDeque};
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::importer::{Importer, Tree, absolute};
use super::live::LiveCluster;
use super::manifests::has_kustomization;
use super::model::{OldCluster, OldComponent, as_label};
use super::places::{for_cluster, not_imported, place, report_other_fields};
use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::json::{entries, items, text};
use crate::kubernetes::{Object, Origin};
use crate::language::{IN_CLUSTER, is_variable_name};
use crate::review::against::objects_in;
use crate::secrets;
pub use sources::is_for_argocd;
use sources::{APPLICATION, APPLICATION_SET, Application, objects_in_folder};

const API_VERSION: &str = "argoproj.io/v1alpha1";
const SECRET_TYPE: &str = "argocd.argoproj.io/secret-type";

pub fn read(importer: &Importer, report: &mut Report) -> Result<Vec<OldCluster>> {
    let options = importer.options;
    let hub = options
        .live
        .iter()
        .find(|(name, _)| name.is_none())
        .map(|(_, access)| LiveCluster::read(access))
        .transpose()?;
    let first = options.paths.first().map(|path| absolute(path)).transpose()?;
    let own = Tree::around(first.as_ref().unwrap_or(&importer.checkout), &importer.checkout)?;
    let mut by_path = Vec::new();
    for path in &options.paths {
        let path = absolute(path)?;
        let objects = if has_kustomization(&path) {
            objects_in("the base", &kustomize::build(importer, (&own, &path), &Value::Null)?)?
        } else {
            objects_in_folder(&path, &json!({"recurse": true}))?
        };
        by_path.push((path, objects));
    }
    let live = match &hub {
        Some(hub) => objects_on(hub, options.paths.is_empty())?,
        None => Vec::new(),
    };
    let mut clusters = Vec::new();
    for (local_name, objects) in instances(by_path) {
        let objects = [objects, live.clone()].concat();
        let is_cluster =
            |each: &&Object| each.metadata.get("labels").is_some_and(|labels| labels[SECRET_TYPE] == "cluster");
        let registered = objects.iter().filter(is_cluster).cloned().collect();
        let mut reader = Reader {
            importer,
            own: &own,
            local_name,
            registered,
            clusters: IndexMap::new(),
            seen: Vec::new(),
            parents: Vec::new(),
        };
        reader.read_all(objects.into_iter().filter(is_for_argocd).collect(), report);
        clusters.extend(reader.finish(report));
    }
    for (name, access) in &options.live {
        let Some(name) = name else { continue };
        let Some(cluster) = clusters.iter_mut().find(|cluster| cluster.name == as_label(name)) else {
            return Diagnostic::unknown("cluster", name, clusters.iter().map(|cluster| &cluster.name)).into();
        };
        cluster.live = Some(LiveCluster::read(access)?);
    }
    if let Some(local) =
        clusters.iter_mut().find(|cluster| !cluster.fields.contains_key("destination") && cluster.live.is_none())
    {
        local.live = hub;
    }
    Ok(clusters)
}

/// Returns the Secrets that register clusters, and the Applications if asked, apart from those that `aicr` generated.
fn objects_on(hub: &LiveCluster, with_applications: bool) -> Result<Vec<Object>> {
    let mut listed = hub.api.collection("v1", "Secret", None)?.list_labelled(&format!("{SECRET_TYPE}=cluster"))?;
    if with_applications {
        for kind in ["ApplicationSet", "Application"] {
            listed.extend(hub.api.collection(API_VERSION, kind, None)?.list()?);
        }
    }
    listed.retain(|each| each["metadata"]["labels"][crate::store::CLUSTER_LABEL].is_null());
    Ok(listed.into_iter().flat_map(|each| Object::new(each, Origin::Compiler)).collect())
}

/// Returns the objects of each instance of Argo CD, with a name for the cluster that the instance runs on.
/// Paths that have an Application of the same name cannot be for one instance.
fn instances(by_path: Vec<(PathBuf, Vec<Object>)>) -> Vec<(String, Vec<Object>)> {
    let names_in = |objects: &[Object]| {
        BTreeSet::from_iter(objects.iter().filter(|each| is_for_argocd(each)).map(|each| each.id.clone()))
    };
    let names = Vec::from_iter(by_path.iter().flat_map(|(_, objects)| names_in(objects)));
    if BTreeSet::from_iter(&names).len() == names.len() {
        return vec![("in-cluster".into(), by_path.into_iter().flat_map(|(_, objects)| objects).collect())];
    }
    // The last part of the paths that tells them apart.
    let part = |path: &Path, depth: usize| {
        path.ancestors().nth(depth).and_then(Path::file_stem).unwrap_or_default().to_string_lossy().into_owned()
    };
    let differs = |depth: &usize| BTreeSet::from_iter(by_path.iter().map(|(path, _)| part(path, *depth))).len() > 1;
    let depth = (0..by_path[0].0.iter().count()).find(differs).unwrap_or_default();
    by_path.into_iter().map(|(path, objects)| (part(&path, depth), objects)).collect()
}

struct Reader<'a> {
    importer: &'a Importer<'a>,
    own: &'a Tree,
    /// The name for the cluster that runs Argo CD, if no Secret names it.
    local_name: String,
    /// The Secrets that register clusters.
    registered: Vec<Object>,
    /// By the server's URL, or else by the cluster's name. Each has its Applications.
    clusters: IndexMap<String, (OldCluster, Vec<Object>)>,
    seen: Vec<Object>,
    /// The ApplicationSets, and the Applications that deploy Applications.
    parents: Vec<Object>,
}

impl Reader<'_> {
    fn read_all(&mut self, mut pending: VecDeque<Object>, report: &mut Report) {
        while let Some(object) = pending.pop_front() {
            if self.has_seen(&object, report) {
                continue;
            }
            self.seen.push(object.clone());
            if object.id.is(APPLICATION_SET) {
                self.parents.push(object);
                continue;
            }
            let key = self.cluster_of(&object);
            let application = Application { importer: self.importer, own: self.own, object: &object };
            let (cluster, applications) = &mut self.clusters[&key];
            if let Some(source) = application.own_source() {
                cluster.repository.get_or_insert(text(&source["repoURL"]).to_owned());
            }
            let converted = for_cluster(&cluster.name.clone(), report, |report| {
                let components = not_imported(&object.id, application.components(report));
                let mut components = report.keep(components)?;
                for component in &mut components {
                    apply_settings(&object, component, report);
                }
                Some(components)
            });
            for mut component in converted.into_iter().flatten() {
                let children = Vec::from_iter(component.manifests.extract_if(.., |each| is_for_argocd(each)));
                component.has_children = !children.is_empty();
                if component.has_children {
                    self.parents.push(object.clone());
                }
                pending.extend(children);
                if component.release.is_some() || !component.manifests.is_empty() {
                    // A fleet's Applications have the cluster's name in theirs, and its components must not.
                    let dashed = format!("-{}-", object.id.name).replacen(&format!("-{}-", cluster.name), "-", 1);
                    let release = component
                        .release
                        .as_ref()
                        .map(|release| release.name.clone())
                        .filter(|name| *name != object.id.name);
                    let short = release.unwrap_or(dashed.trim_matches('-').to_owned());
                    cluster.add(&[if short.is_empty() { &object.id.name } else { &short }, &object.id.name], component);
                    applications.push(object.clone());
                }
            }
        }
    }

    /// An Application may be both on the cluster and in a file, or both in a path and under its parent.
    fn has_seen(&self, object: &Object, report: &mut Report) -> bool {
        let is_same = |each: &&Object| {
            each.id.selector() == object.id.selector() && (each.id == object.id || object.id.namespace.is_none())
        };
        let Some(first) = self.seen.iter().find(is_same) else { return false };
        if !matches!(first.origin, Origin::Compiler) && first.field("spec") != object.field("spec") {
            let error = Diagnostic::error(format!("{} is defined twice, and only the first was imported", object.id));
            report.push(error.hint(
                "if the two are for different instances of Argo CD, name the folder of each as a path of its own",
            ));
        }
        true
    }

    /// Returns the key of an Application's destination in `clusters`.
    fn cluster_of(&mut self, application: &Object) -> String {
        let destination = &application.field("spec")["destination"];
        let field = |secret: &Object, key: &str| {
            secrets::decoded(text(&secret.field("data")[key]))
                .filter(|value| !value.is_empty())
                .unwrap_or(text(&secret.field("stringData")[key]).into())
        };
        let secret = self
            .registered
            .iter()
            .find(|secret| ["name", "server"].iter().any(|key| destination[key] == field(secret, key)));
        let [name, server] =
            ["name", "server"].map(|key| secret.map_or(text(&destination[key]).into(), |secret| field(secret, key)));
        let is_local = server == IN_CLUSTER || (server.is_empty() && name == "in-cluster");
        let key =
            if is_local { IN_CLUSTER } else { Some(&server).filter(|server| !server.is_empty()).unwrap_or(&name) };
        self.clusters.entry(key.to_owned()).or_insert_with(|| {
            let host = server.rsplit("://").next().and_then(|rest| rest.split(['.', ':']).next()).unwrap_or_default();
            let mut cluster = OldCluster::named(match name.as_str() {
                "" | "in-cluster" if is_local => &self.local_name,
                "" => host,
                name => name,
            });
            if !is_local {
                cluster.fields.insert(
                    "destination".into(),
                    if name.is_empty() { json!({"server": server}) } else { json!({"name": name}) },
                );
            }
            if let Some(namespace) = application.id.namespace.as_ref().filter(|namespace| *namespace != "argocd") {
                cluster.fields.insert("argocd".into(), json!({"namespace": namespace}));
            }
            let metadata = json!(secret.map(|secret| &secret.metadata));
            let is_plain = |(name, _): &(&String, &Value)| is_variable_name(name) && !secrets::is_sensitive_name(name);
            cluster.labels.extend(
                entries(&metadata["labels"]).filter(is_plain).map(|(name, value)| (name.clone(), text(value).into())),
            );
            cluster.vars.extend(
                entries(&metadata["annotations"]).filter(is_plain).map(|(name, value)| (name.clone(), value.clone())),
            );
            (cluster, Vec::new())
        });
        key.to_owned()
    }

    fn finish(self, report: &mut Report) -> Vec<OldCluster> {
        let is_expanded = |set: &Object| {
            self.seen.iter().any(|each| {
                json!(each.metadata.get("ownerReferences")).to_string().contains(&format!("\"{}\"", set.id.name))
            })
        };
        for set in self
            .parents
            .iter()
            .filter(|each| each.id.is(APPLICATION_SET) && !self.importer.options.paths.is_empty() && !is_expanded(each))
        {
            let error = Diagnostic::error(format!("{} was not imported: only Argo CD can expand it", set.id));
            report
                .push(error.hint("import without a path, to read the Applications from the cluster that runs Argo CD"));
        }
        let mut clusters = Vec::new();
        for (mut cluster, applications) in
            self.clusters.into_values().filter(|(cluster, _)| !cluster.components.is_empty())
        {
            // Applications go before ApplicationSets, because an Application may deploy one.
            let (sets, parents): (Vec<&Object>, Vec<_>) =
                self.parents.iter().partition(|each| each.id.is(APPLICATION_SET));
            cluster.detach = detach_commands(&parents, &sets, &applications);
            clusters.push(cluster);
        }
        clusters
    }
}

fn apply_settings(application: &Object, component: &mut OldComponent, report: &mut Report) {
    let (spec, id) = (application.field("spec"), &application.id);
    report_other_fields(
        &id.to_string(),
        spec,
        "project source sources destination syncPolicy ignoreDifferences revisionHistoryLimit info",
        report,
    );
    let automated = &spec["syncPolicy"]["automated"];
    if automated.is_null() || automated["enabled"] == false {
        component.set("argocd", json!({"sync": "manual"}));
    } else {
        component.is_prune_off = automated["prune"] != true;
        if automated["selfHeal"] != true {
            let hint = "name any field that people or other controllers change under `ignore`; `aicr diff --live` shows what would be reverted";
            report.push(place("some Applications did not self-heal, and aicr's Applications do", hint));
        }
    }
    if !["", "default"].contains(&text(&spec["project"])) {
        let message = format!(
            "the AppProject {} is not used, because aicr generates one for each component",
            text(&spec["project"])
        );
        report.push(place(message, "to keep its roles and sync windows, set `argocd.project`"));
    }
    if let labels @ Value::Object(_) = &spec["syncPolicy"]["managedNamespaceMetadata"]["labels"] {
        component.set("namespaceLabels", labels.clone());
    }
    for rule in items(&spec["ignoreDifferences"]) {
        let target = format!("{}/{}", text(&rule["kind"]), rule["name"].as_str().unwrap_or("*"));
        if !items(&rule["jsonPointers"]).is_empty() {
            component.ignore.push(json!({"target": target, "paths": rule["jsonPointers"]}));
        }
        let has_other_expression =
            items(&rule["jqPathExpressions"]).iter().any(|each| !text(each).ends_with(".caBundle"));
        if has_other_expression || !rule["managedFieldsManagers"].is_null() {
            let message = format!(
                "an Application ignores fields of {target} by an expression or a manager, which was not imported"
            );
            report.push(place(
                message,
                "aicr ignores CA bundles and autoscaled replicas itself; list any other field under `ignore`",
            ));
        }
    }
}

/// Argo CD deletes an Application's objects only through its finalizers, and adds some of those again while it reconciles.
fn detach_commands(parents: &[&Object], sets: &[&Object], applications: &[Object]) -> Vec<String> {
    const RELEASE: &str =
        r#"{"metadata":{"finalizers":null,"annotations":{"argocd.argoproj.io/skip-reconcile":"true"}}}"#;
    let mut commands = indexmap::IndexSet::new();
    for object in parents.iter().chain(sets).copied().chain(applications) {
        let namespace = object.id.namespace.as_deref().unwrap_or("argocd");
        let name =
            format!("--namespace {namespace} {}.argoproj.io/{}", object.id.kind.kind().to_lowercase(), object.id.name);
        if object.id.is(APPLICATION) {
            commands.insert(format!("patch {name} --type merge --patch '{RELEASE}'"));
        }
        commands.insert(format!("delete {name} --cascade=orphan"));
    }
    commands.into_iter().collect()
}

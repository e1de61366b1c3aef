//! Builds a cluster's Kustomizations with the `flux` command, from its folder down to the last nested one.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::base::diagnostic::{Context, Diagnostic, Report, Result};
use crate::base::json::{entries, items, text};
use crate::base::paths::{join_path, normal_path, rest_after, slashed};
use crate::base::yaml;
use crate::compile::sources::substitute::{Piece, is_substituted, pieces_of};
use crate::host::files::private_folder;
use crate::host::new_files::{copy_into, write_file};
use crate::host::program::NULL_DEVICE;
use crate::import::importer::{Importer, Tree};
use crate::import::manifests::is_encrypted;
use crate::import::model::{OldCluster, as_label};
use crate::import::places::{not_imported, place};
use crate::import::programs::run;
use crate::kubernetes::{GroupKind, Object, ObjectId};
use crate::review::against::objects_in;
use crate::secrets;

pub const KUSTOMIZATION: &str = "kustomize.toolkit.fluxcd.io/Kustomization";
pub const SOURCES: &str = "source.toolkit.fluxcd.io";
pub const GENERATOR: &str = "source.extensions.fluxcd.io/ArtifactGenerator";
/// The name and the namespace of the root Kustomization and of its source.
pub const ROOT: &str = "flux-system";

/// A Kustomization and its objects.
pub struct Unit {
    pub kustomization: Object,
    pub tree: Tree,
    /// The folder in `tree` that it builds.
    pub folder: Option<PathBuf>,
    /// Each object before and after `postBuild` has filled it in.
    pub objects: Vec<(Object, Object)>,
    /// The variables of `postBuild`, if it has that.
    pub vars: Option<BTreeMap<String, Variable>>,
}

#[derive(Clone)]
pub struct Variable {
    pub value: String,
    /// Whether the value is a credential, or only stands in for one that is unknown.
    pub is_left_out: bool,
}

pub struct Builder<'a> {
    pub importer: &'a Importer<'a>,
    own: Tree,
    /// The folder of the checkout that a pipeline pushes as the OCIRepository or Bucket `flux-system`.
    pushed: Option<Tree>,
    pub units: Vec<Unit>,
}

impl<'a> Builder<'a> {
    pub fn build_all(importer: &'a Importer, folder: &Path, cluster: &OldCluster, report: &mut Report) -> Result<Self> {
        let own = Tree::around(folder, folder.parent().and_then(Path::parent).unwrap_or(folder))?;
        let path = slashed(folder.strip_prefix(&own.root).unwrap_or(folder));
        let mut builder = Self { importer, own, pushed: None, units: Vec::new() };
        let spec = json!({"path": path, "prune": true, "sourceRef": {"kind": "GitRepository", "name": ROOT}});
        let metadata = json!({"name": ROOT, "namespace": ROOT});
        let root = json!({"apiVersion": "kustomize.toolkit.fluxcd.io/v1", "kind": "Kustomization", "metadata": metadata, "spec": spec});
        let mut root = builder.build(Object::generated(root), cluster, report)?;
        let builds_folder = |each: &Object| {
            each.id.is(KUSTOMIZATION) && normal_path(text(&each.field("spec")["path"]).trim_end_matches('/')) == path
        };
        if let Some((_, declared)) = root.objects.iter().find(|(_, each)| builds_folder(each)) {
            let declared = declared.clone();
            builder.units.push(root);
            root = builder.build(declared, cluster, report)?;
        }
        // Flux keeps running as it is.
        let is_flux_itself = |object: &Object| {
            object.metadata.get("labels").is_some_and(|labels| labels["app.kubernetes.io/part-of"] == "flux")
        };
        root.objects.retain(|(_, object)| !is_flux_itself(object));
        builder.units = vec![root];
        builder.pushed = builder.find_pushed_folder(folder, report);
        let mut failed = Vec::new();
        loop {
            let is_new = |each: &&Object| {
                builder.units.iter().all(|unit| unit.kustomization.id != each.id) && !failed.contains(&each.id)
            };
            let pending = Vec::from_iter(builder.objects().filter(|each| each.id.is(KUSTOMIZATION)).filter(is_new));
            // A source or a ConfigMap of variables may be among the objects of another Kustomization.
            let Some(next) = pending.iter().find(|each| builder.has_inputs_of(each)).or(pending.first()) else {
                return Ok(builder);
            };
            let next = (*next).clone();
            let id = next.id.clone();
            let unit = not_imported(&id, builder.build(next, cluster, report));
            match report.keep(unit) {
                Some(unit) => builder.units.push(unit),
                None => failed.push(id),
            }
        }
    }

    /// Returns the folder above a cluster's folder that has the paths which are read from the root's artifact.
    fn find_pushed_folder(&self, folder: &Path, report: &mut Report) -> Option<Tree> {
        let specs = self.objects().filter(|each| each.id.is(KUSTOMIZATION)).map(|each| each.field("spec"));
        let specs = Vec::from_iter(specs.filter(|spec| is_pushed(&spec["sourceRef"])));
        let kind = text(&specs.first()?["sourceRef"]["kind"]);
        let has_paths =
            |tree: &Tree| specs.iter().all(|spec| tree.join(text(&spec["path"])).is_ok_and(|path| path.is_dir()));
        let tree =
            folder.ancestors().take_while(|top| top.starts_with(&self.own.root)).map(Tree::at).find(has_paths)?;
        let inner = slashed(tree.root.strip_prefix(&self.own.root).ok()?);
        report.push(place(
            format!("the {kind} {ROOT} was read from the folder ./{inner} of this checkout"),
            "check that your pipeline pushes this folder as it is",
        ));
        Some(tree)
    }

    fn objects(&self) -> impl Iterator<Item = &Object> {
        self.units.iter().flat_map(|unit| &unit.objects).map(|(_, filled)| filled)
    }

    /// Returns the object that a reference of `owner` names.
    pub fn find(&self, owner: &Object, reference: &Value) -> Option<&Object> {
        let namespace = reference["namespace"].as_str().or(owner.id.namespace.as_deref());
        self.objects().find(|each| {
            reference["kind"] == each.id.kind.kind()
                && reference["name"] == each.id.name
                && each.id.namespace.as_deref() == namespace
        })
    }

    fn has_inputs_of(&self, kustomization: &Object) -> bool {
        let spec = kustomization.field("spec");
        let mut sources = [&spec["sourceRef"]]
            .into_iter()
            .filter(|source| source["kind"] != "ExternalArtifact" && source["name"] != ROOT);
        let has_artifact =
            spec["sourceRef"]["kind"] != "ExternalArtifact" || self.artifact(&spec["sourceRef"]).is_some();
        let is_found = |reference: &Value| self.find(kustomization, reference).is_some();
        has_artifact && sources.all(is_found) && items(&spec["postBuild"]["substituteFrom"]).iter().all(is_found)
    }

    /// Returns the entry of an ArtifactGenerator that makes an artifact, and that generator.
    fn artifact(&self, reference: &Value) -> Option<(&Value, &Object)> {
        self.objects().filter(|each| each.id.is(GENERATOR)).find_map(|generator| {
            Some((
                items(&generator.field("spec")["artifacts"]).iter().find(|each| each["name"] == reference["name"])?,
                generator,
            ))
        })
    }

    /// Returns the files of the GitRepository that a reference of `owner` names.
    pub fn tree_of(&self, owner: &Object, reference: &Value, report: &mut Report) -> Result<Tree> {
        if is_pushed(reference)
            && let Some(tree) = &self.pushed
        {
            return Ok(tree.clone());
        }
        if reference["kind"] != "GitRepository" {
            let (kind, name) = (text(&reference["kind"]), text(&reference["name"]));
            let error = Diagnostic::error(format!("aicr cannot read its source, the {kind} {name}"));
            return error.hint("copy the files into the repository, and add a component for them").into();
        }
        let Some(source) = self.find(owner, reference) else {
            let is_own = self
                .units
                .first()
                .is_none_or(|root| root.kustomization.field("spec")["sourceRef"]["name"] == reference["name"]);
            return is_own
                .then(|| self.own.clone())
                .context(|| format!("the GitRepository {} is not in the repository", text(&reference["name"])));
        };
        let (url, revision) = (text(&source.field("spec")["url"]), &source.field("spec")["ref"]);
        let pinned = ["commit", "name", "tag"].iter().find_map(|field| revision[field].as_str());
        if pinned.is_none()
            && let Some(range) = revision["semver"].as_str()
        {
            let error = Diagnostic::error(format!("{} follows the range {range} of tags", source.id));
            return error.hint("set its `ref.tag` to the tag that runs, and import again").into();
        }
        let is_root = self
            .units
            .first()
            .is_some_and(|root| root.kustomization.field("spec")["sourceRef"]["name"] == source.id.name);
        if is_root || (pinned.is_none() && self.own.is_checkout_of(url)) {
            return Ok(self.own.clone());
        }
        self.importer.fetch(url, pinned.or(revision["branch"].as_str()).unwrap_or("master"), report)
    }

    /// Returns a ConfigMap's or a Secret's data, from the repository or else from the live cluster.
    pub fn data_of(
        &self,
        owner: &Object,
        reference: &Value,
        cluster: &OldCluster,
    ) -> Result<Option<BTreeMap<String, String>>> {
        let id = ObjectId {
            kind: GroupKind::new(text(&reference["kind"])),
            name: text(&reference["name"]).into(),
            ..owner.id.clone()
        };
        let mut document = self.find(owner, reference).filter(|found| !is_encrypted(found)).map(Object::to_value);
        if let (None, Some(live)) = (&document, &cluster.live) {
            document = live.api.get("v1", &id)?;
        }
        Ok(document.map(|document| {
            let decode = |value: &Value| if id.is("Secret") { secrets::decoded(text(value)) } else { None };
            let data = entries(&document["data"])
                .map(|(key, value)| (key.clone(), decode(value).unwrap_or(text(value).into())));
            data.chain(entries(&document["stringData"]).map(|(key, value)| (key.clone(), text(value).into()))).collect()
        }))
    }

    fn build(&self, kustomization: Object, cluster: &OldCluster, report: &mut Report) -> Result<Unit> {
        let spec = kustomization.field("spec");
        if spec["kubeConfig"].is_object() {
            return Diagnostic::error("it deploys to another cluster")
                .hint("import its folder as a cluster of its own")
                .into();
        }
        let path = normal_path(text(&spec["path"]).trim_matches('/'));
        let artifact = private_folder().context(|| "cannot create a temporary folder".into())?;
        let (tree, folder, built) = if spec["sourceRef"]["kind"] == "ExternalArtifact" {
            let (tree, folder) = self.assemble(&spec["sourceRef"], &path, artifact.path(), report)?;
            (tree, folder, artifact.path().join(&path))
        } else {
            let tree = self.tree_of(&kustomization, &spec["sourceRef"], report)?;
            let folder = tree.join(&path)?;
            let copy = self.importer.in_scratch_copy(&tree, &folder)?;
            (tree, Some(folder), copy)
        };
        let raw = flux_build(&kustomization, &built, None)?;
        let vars =
            spec["postBuild"].is_object().then(|| self.variables(&kustomization, &raw, cluster, report)).transpose()?;
        let filled = vars.as_ref().map_or(Ok(raw.clone()), |vars| flux_build(&kustomization, &built, Some(vars)))?;
        let objects = raw.into_iter().zip(filled).collect();
        Ok(Unit { kustomization, tree, folder, objects, vars })
    }

    /// Copies an artifact's files into `to`. Returns their repository, and where the artifact's `path` is in it.
    fn assemble(
        &self,
        reference: &Value,
        path: &str,
        to: &Path,
        report: &mut Report,
    ) -> Result<(Tree, Option<PathBuf>)> {
        let (artifact, generator) =
            self.artifact(reference).context(|| format!("no ArtifactGenerator makes {}", text(&reference["name"])))?;
        let mut origin = (self.own.clone(), None);
        for rule in items(&artifact["copy"]) {
            let split = |field: &str| text(&rule[field]).trim_start_matches('@').split_once('/').unwrap_or_default();
            let ((alias, from), (_, into)) = (split("from"), split("to"));
            let (from, into) = (from.trim_end_matches("**"), into.trim_end_matches('/'));
            let source = items(&generator.field("spec")["sources"]).iter().find(|each| each["alias"] == alias);
            let is_plain = !from.contains('*') && rule["exclude"].is_null() && rule["strategy"].is_null();
            let source = match source {
                Some(source) if is_plain => source,
                _ => return Diagnostic::error(format!("only plain copies of {} can be read", generator.id)).into(),
            };
            let tree = self.tree_of(generator, source, report)?;
            // As with `cp`, a folder without `**` is copied under its own name.
            let name = if text(&rule["from"]).ends_with("**") || !text(&rule["to"]).ends_with('/') {
                ""
            } else {
                from.trim_end_matches('/').rsplit('/').next().unwrap_or_default()
            };
            let into = join_path(into, name);
            copy_into(&tree.join(from)?, &Tree::at(to).join(&into)?)?;
            // Flux finds a folder that is below the Kustomization's path too.
            let below = rest_after(&into, path).map(|_| "");
            if let Some(rest) = if into.is_empty() { Some(path) } else { rest_after(path, &into).or(below) } {
                origin = (
                    tree.clone(),
                    Some(tree.join(&join_path(from.trim_end_matches('/'), rest.trim_start_matches('/')))?),
                );
            }
        }
        Ok(origin)
    }

    fn variables(
        &self,
        kustomization: &Object,
        raw: &[Object],
        cluster: &OldCluster,
        report: &mut Report,
    ) -> Result<BTreeMap<String, Variable>> {
        let settings = &kustomization.field("spec")["postBuild"];
        let (mut vars, mut is_complete) = (BTreeMap::new(), true);
        for reference in items(&settings["substituteFrom"]) {
            let Some(data) = self.data_of(kustomization, reference, cluster)? else {
                is_complete &= reference["optional"] == true && cluster.live.is_some();
                continue;
            };
            vars.extend(
                data.into_iter()
                    .map(|(name, value)| (name, Variable { value, is_left_out: reference["kind"] == "Secret" })),
            );
        }
        vars.extend(
            entries(&settings["substitute"])
                .map(|(name, value)| (name.clone(), Variable { value: text(value).into(), is_left_out: false })),
        );
        for (name, has_default) in variables_in(raw) {
            if !vars.contains_key(&name) && !has_default {
                // Flux fills in an empty string for a variable that nothing defines.
                let value = if is_complete { String::new() } else { as_label(&format!("unknown-{name}")) };
                vars.insert(name, Variable { value, is_left_out: !is_complete });
            }
        }
        if !is_complete {
            let sources = items(&settings["substituteFrom"])
                .iter()
                .filter(|each| self.find(kustomization, each).is_none_or(is_encrypted));
            for source in sources {
                let message = format!(
                    "the variables in the {} {} could not be read",
                    text(&source["kind"]),
                    text(&source["name"])
                );
                report.push(place(
                    message,
                    "import with `--context`, or check that it overrides no default such as ${name:=default}",
                ));
            }
        }
        Ok(vars)
    }
}

fn is_pushed(source: &Value) -> bool {
    source["name"] == ROOT && (source["kind"] == "OCIRepository" || source["kind"] == "Bucket")
}

/// Returns the variables that objects refer to, each with whether that reference has a default.
pub fn variables_in(objects: &[Object]) -> Vec<(String, bool)> {
    let mut found = Vec::new();
    for object in objects.iter().filter(|object| is_substituted(object)) {
        for piece in pieces_of(&object.to_value().to_string()) {
            if let Piece::Variable { name, default } = piece {
                found.push((name.to_owned(), default.is_some()));
            }
        }
    }
    found
}

fn flux_build(kustomization: &Object, folder: &Path, vars: Option<&BTreeMap<String, Variable>>) -> Result<Vec<Object>> {
    let scratch = private_folder().context(|| "cannot create a temporary folder".into())?;
    let (mut document, file) = (kustomization.to_value(), scratch.path().join("kustomization.yaml"));
    document["spec"]["postBuild"] = Value::Null;
    if let Some(vars) = vars {
        // Without any variable, Flux would not even fill in the defaults.
        let values = vars.iter().map(|(name, variable)| (name.as_str(), variable.value.as_str())).chain([("_", "")]);
        document["spec"]["postBuild"] = json!({"substitute": BTreeMap::from_iter(values)});
    }
    write_file(&file, &yaml::write(&document))?;
    fs::metadata(folder).context(|| format!("its path {} is not in the repository", document["spec"]["path"]))?;
    let id = &kustomization.id;
    let mut command = Command::new("flux");
    command.args([
        "build",
        "kustomization",
        &id.name,
        "--dry-run",
        "--namespace",
        id.namespace.as_deref().unwrap_or("default"),
    ]);
    command.arg("--path").arg(folder).arg("--kustomization-file").arg(file).env("KUBECONFIG", NULL_DEVICE);
    let mut objects = objects_in(&id.name, &run(command, "", &format!("build {id}"))?)?;
    for object in &mut objects {
        let mut metadata = Value::from(object.metadata.clone());
        json_patch::merge(
            &mut metadata,
            &json!({"labels": {"kustomize.toolkit.fluxcd.io/name": null, "kustomize.toolkit.fluxcd.io/namespace": null}}),
        );
        object.metadata = entries(&metadata)
            .filter(|(_, field)| **field != json!({}))
            .map(|(key, field)| (key.clone(), field.clone()))
            .collect();
    }
    Ok(objects)
}

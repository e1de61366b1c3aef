//! Turns the objects that an old tool builds from a folder into a component's `kustomize` or `files`.

use std::path::Path;

use serde_json::{Value, json};

use super::importer::{Importer, Tree};
use super::model::OldComponent;
use super::values::escaped;
use crate::base::diagnostic::Result;
use crate::base::json::entries;
use crate::compile::load::files::is_yaml;
use crate::compile::world::ProjectFiles;
use crate::compile::world::kustomize::{Base, KUSTOMIZATION_FILES};
use crate::kubernetes::{Object, Scope, apis, sops};
use crate::review::against::objects_in;

pub fn has_kustomization(folder: &Path) -> bool {
    KUSTOMIZATION_FILES.iter().any(|name| folder.join(name).is_file())
}

/// Whether an object is encrypted with SOPS. `flux build` replaces such a Secret's data with a mark, in base64 or not.
pub fn is_encrypted(object: &Object) -> bool {
    let is_mark = |value: &Value| value == "**SOPS**" || value == "KipTT1BTKio=";
    let mut payload = entries(object.field("data")).chain(entries(object.field("stringData")));
    object.id.is("Secret")
        && (sops::is_encrypted(&object.to_value())
            || payload.any(|(_, value)| is_mark(value) || sops::has_ciphertext(value)))
}

impl Importer<'_> {
    /// Gives a component the `wanted` objects. The component names their `folder` if patches can cover every difference.
    /// Otherwise the objects go into a new file. `namespace` is for the objects that name none.
    pub fn add_manifests(
        &self,
        component: &mut OldComponent,
        (tree, folder): (&Tree, Option<&Path>),
        wanted: &[Object],
        namespace: &str,
    ) {
        let lacks_namespace =
            |object: &Object| object.id.namespace.is_none() && apis::scope_of(&object.id.kind) != Some(Scope::Cluster);
        let found = folder.and_then(|folder| {
            if component.fields.contains_key("kustomize") {
                return None;
            }
            let (written, path) = self.in_place(tree, folder)?;
            let own = self.objects_at(&path, has_kustomization(folder)).ok()?;
            Some((
                written,
                has_kustomization(folder),
                patches_between(&own, wanted, namespace)?,
                own.iter().any(lacks_namespace),
            ))
        });
        if found.as_ref().is_some_and(|(.., lacks_one)| *lacks_one) || wanted.iter().any(lacks_namespace) {
            component.fields.entry("namespace").or_insert(json!(namespace));
        }
        let Some((written, is_base, patches, _)) = found else {
            let (encrypted, plain): (Vec<&Object>, _) = wanted.iter().partition(|object| is_encrypted(object));
            component.objects.extend(plain.into_iter().map(Object::to_value));
            for secret in encrypted {
                match self.encrypted_file_of(tree, folder, secret) {
                    Some(file) => component.push("files", json!(file)),
                    None => component.objects.push(secret.to_value()),
                }
                component
                    .fields
                    .entry("namespace")
                    .or_insert(json!(secret.id.namespace.as_deref().unwrap_or(namespace)));
            }
            return;
        };
        if is_base {
            component.set("kustomize", json!(written));
        } else {
            component.push("files", json!(written));
        }
        for patch in patches {
            component.push("patches", patch);
        }
    }

    fn objects_at(&self, path: &str, is_base: bool) -> Result<Vec<Object>> {
        if is_base {
            return objects_in(path, &self.host.kustomize(&Base::Folder(path.to_owned()))?.output.text);
        }
        let mut objects = Vec::new();
        for file in self.host.list_files(path, &|_| false) {
            let file = file?;
            if is_yaml(&file) || file.ends_with(".json") {
                objects.extend(objects_in(&file, &self.host.read_file(&file)?.text)?);
            }
        }
        Ok(objects)
    }

    /// Returns the encrypted file that has a Secret of this name. Of several, the one nearest to `folder` is taken.
    fn encrypted_file_of(&self, tree: &Tree, folder: Option<&Path>, secret: &Object) -> Option<String> {
        let has_it = |path: &Path| {
            let text =
                std::fs::read_to_string(path).ok().filter(|text| sops::may_be_encrypted(text)).unwrap_or_default();
            objects_in("file", &text).is_ok_and(|all| all.iter().any(|each| each.id.selector() == secret.id.selector()))
        };
        for top in folder?.ancestors().take_while(|top| top.starts_with(&tree.root)) {
            let files =
                walkdir::WalkDir::new(top).sort_by_file_name().into_iter().flatten().map(walkdir::DirEntry::into_path);
            match &Vec::from_iter(files.filter(|path| is_yaml(&path.to_string_lossy()) && has_it(path)))[..] {
                [] => {}
                [only] => return Some(self.keep(tree, only)),
                _ => return None,
            }
        }
        None
    }
}

/// Returns the patches that turn each of `before` into its counterpart in `after`.
/// Returns `None` if the two have different objects, or if a patch could not tell its object from another.
pub fn patches_between(before: &[Object], after: &[Object], default_namespace: &str) -> Option<Vec<Value>> {
    let placed = |object: &Object| {
        let mut object = object.clone();
        object.set_namespace(Some(object.id.namespace.clone().as_deref().unwrap_or(default_namespace)));
        object
    };
    let mut patches = Vec::new();
    for old in before.iter().map(placed) {
        let new = placed(after.iter().find(|new| placed(new).id == old.id)?);
        let [from, to] = [&old, &new].map(Object::to_value);
        if from == to || is_encrypted(&old) {
            continue;
        }
        if before.iter().filter(|other| other.id.selector() == old.id.selector()).count() > 1 {
            return None;
        }
        let target = old.id.selector();
        patches.push(escaped(&match merge_patch(&from, &to) {
            Some(merge) => json!({"target": target, "merge": merge}),
            None => json!({"target": target, "json": json_patch::diff(&from, &to)}),
        }));
    }
    (before.len() == after.len()).then_some(patches)
}

/// Returns `None` if a list changes. A merge patch would have to repeat that list, and so would freeze the rest of it.
fn merge_patch(from: &Value, to: &Value) -> Option<Value> {
    let (Value::Object(old), Value::Object(new)) = (from, to) else { return (!from.is_array()).then(|| to.clone()) };
    let mut patch = json!({});
    for key in old.keys().chain(new.keys()).filter(|key| from[key] != to[key]) {
        patch[key] = merge_patch(&from[key], &to[key])?;
    }
    Some(patch)
}

//! Checks SOPS-encrypted files. Such a file is copied whole, so all its objects must be deployed, and only by Flux.

use std::collections::BTreeMap;

use super::blame::Owned;
use crate::base::diagnostic::{Diagnostic, Report};
use crate::base::json::entries;
use crate::base::yaml;
use crate::compile::stack::Stack;
use crate::kubernetes::{Object, Origin, sops};
use crate::language::{Target, with_overrides};

/// Checks the encrypted files among the objects of one component.
pub fn check(target: Target, stack: &Stack, own: &[Owned], report: &mut Report) {
    let mut by_file: BTreeMap<String, Vec<Owned>> = BTreeMap::new();
    for owned in own {
        if let Some(file) = owned.object.encrypted_file() {
            by_file.entry(file.name.clone()).or_default().push(*owned);
        } else if !keys_with_encrypted_files(owned.object).is_empty() {
            by_file.entry(owned.object.id.to_string()).or_default().push(*owned);
        }
    }
    for (name, objects) in by_file {
        let component = objects[0].component;
        let settings =
            with_overrides(&stack.settings.flux.kustomizations, &component.spec.flux.clone().unwrap_or_default());
        let manifests = objects[0].object.encrypted_file().filter(|file| !sops::is_env_file(&file.text));
        let documents = manifests.map_or(1, |file| yaml::documents_in(&file.text).len());
        let error = if target == Target::ArgoCd {
            Diagnostic::error(format!("{name} is encrypted with SOPS, which Argo CD cannot decrypt"))
                .hint("use a SealedSecret or an ExternalSecret, or create the Secret outside Git")
                .hint("or deploy this cluster with Flux: `--target flux`")
        } else if settings.decryption.is_none() {
            Diagnostic::error(format!("{name} is encrypted with SOPS, but `flux.decryption` is not set")).hint(format!(
                "name the Secret that holds the decryption keys, by adding to `{}`:  flux: {{decryption: {{provider: sops, secretRef: {{name: sops-age}}}}}}",
                component.name
            ))
        } else if !has_each_equally_often(&objects, documents) || objects.iter().any(|owned| is_edited(owned.object)) {
            Diagnostic::error(format!(
                "{name} is encrypted as a whole, so every object in it must be deployed unchanged"
            ))
            .hint("patch only metadata, and move each unencrypted, omitted or shared object to a separate file")
        } else {
            continue;
        };
        report.push(objects[0].object.origin.point(error, &[]));
    }
}

/// Whether every document of a file is deployed equally often. Several Kustomize overlays may each use the file.
fn has_each_equally_often(objects: &[Owned], documents: usize) -> bool {
    let mut uses: BTreeMap<String, usize> = BTreeMap::new();
    for owned in objects {
        *uses.entry(owned.object.origin.to_string()).or_default() += 1;
    }
    uses.values().all(|count| count * documents == objects.len())
}

fn is_edited(object: &Object) -> bool {
    let Origin::Encrypted(original) = &object.origin else { return false };
    let original = Object::new(original.to_value(), Origin::Compiler);
    !original.is_ok_and(|original| original.id.kind == object.id.kind && original.body.value() == object.body.value())
}

/// Returns an object with its encrypted values blanked, so that the other checks see only the plaintext.
pub fn without_ciphertext(object: &Object) -> Object {
    let with_files = keys_with_encrypted_files(object);
    if object.encrypted_file().is_none() && with_files.is_empty() {
        return object.clone();
    }
    let mut document = object.to_value();
    sops::blank_ciphertext(&mut document);
    for key in with_files {
        document["data"][key] = "".into();
    }
    object.with_document(document)
}

fn keys_with_encrypted_files(object: &Object) -> Vec<&String> {
    if !object.id.is("Secret") {
        return Vec::new();
    }
    entries(object.field("data")).filter(|(_, value)| sops::is_encoded_file(value)).map(|(key, _)| key).collect()
}

#[cfg(test)]
mod tests {

    use crate::language::Target;
    use crate::testing::sandbox::Sandbox;

    fn encrypted(name: &str, payload: &str) -> String {
        format!(
            "---\napiVersion: v1\nkind: Secret\nmetadata: {{name: {name}}}\ndata: {{a: 'ENC[AES256_GCM,data:{payload}]'}}\nsops: {{mac: x}}\n"
        )
    }

    fn project(file: &str) -> Sandbox {
        let project = Sandbox::new().target(Target::Flux).settings("flux: {decryption: {provider: sops}}");
        project.file("recipes/secret.yaml", file).set("w", "files: [secret.yaml]")
    }

    #[test]
    fn it_needs_no_allowing_but_flux_with_decryption() {
        let file = encrypted("login", "1");
        assert!(project(&file).plan().has("Secret/login"));
        assert!(project(&file).set("w", "files: [], manifests: [secret.yaml]").plan().has("Secret/login"));
        project(&file).target(Target::ArgoCd).assert_refused(&["Argo CD cannot decrypt", "SealedSecret"]);
        project(&file).settings("flux: null").assert_refused(&["`flux.decryption` is not set"]);
    }

    #[test]
    fn what_is_in_the_clear_is_checked_and_what_would_break_the_file_is_refused() {
        let file = encrypted("login", "1");
        project(&file.replace("{a:", "{b: aHVudGVyMg==, a:")).assert_refused(&["contains data"]);
        project(&file.replace("login", "'ENC[AES256_GCM,]'")).assert_refused(&["--encrypted-regex"]);
        project(&file.replace("kind: Secret", "kind: Service")).assert_refused(&["only Secrets and ConfigMaps"]);
        let both = project(&(file + &encrypted("other", "2")));
        both.clone().set("w", "omit: [Secret/other]").assert_refused(&["as a whole"]);
        both.set("w", "patches: [{target: Secret/other, merge: {type: a/b}}]").assert_refused(&["as a whole"]);
    }

    #[test]
    fn review_sees_each_object_of_a_file() {
        let [one, other, changed] =
            [("one", "1"), ("other", "2"), ("other", "3")].map(|(name, data)| encrypted(name, data));
        let changes = |after: String| {
            let review = project(&(one.clone() + &other)).review(|project| project.file("recipes/secret.yaml", &after));
            Vec::from_iter(review.objects.iter().map(|each| format!("{:?} {}", each.change.action, each.change.object)))
        };
        assert_eq!(changes(one.clone() + &changed), ["Changed Secret/other in w"]);
        assert_eq!(changes(other.clone()), ["Removed Secret/one in w"]);
    }
}

//! Whether the controller is new enough for the output.

use std::cell::RefCell;
use std::collections::BTreeMap;

use semver::Version;

use super::blocker::{Blocker, State};
use super::committed::Committed;
use crate::base::diagnostic::Result;
use crate::base::json::{items, text};
use crate::host::kubernetes::ApiClient;
use crate::kubernetes::image::name_and_tag;
use crate::kubernetes::parse_version;
use crate::language::Target;

/// The controllers' versions, which are read once for each namespace.
#[derive(Default)]
pub struct Versions(RefCell<BTreeMap<String, Result<Option<Version>>>>);

impl Versions {
    /// Returns a blocker if the controller is too old, or an error if its Deployments cannot be listed.
    /// A managed controller has no Deployment, and passes.
    pub fn too_old(&self, api: &ApiClient, output: &Committed) -> Result<Option<Blocker>> {
        let (target, namespace) = (output.inventory.target, output.inventory.controller.as_str());
        let mut known = self.0.borrow_mut();
        let found = known.entry(format!("{target} {namespace}")).or_insert_with(|| running(api, target, namespace));
        let Some(version) = found.clone()? else { return Ok(None) };
        let is_before = |major, minor| (version.major, version.minor) < (major, minor);
        let (controller, needed) = match target {
            Target::ArgoCd if is_before(3, 3) => ("Argo CD", "Argo CD 3.3 or later"),
            Target::Flux if is_before(1, 8) => ("kustomize-controller", "Flux 2.8 or later"),
            Target::Flux if is_before(1, 9) && ignores_fields(output)? => {
                ("kustomize-controller", "Flux 2.9 or later, because it ignores fields that other controllers own")
            }
            _ => return Ok(None),
        };
        let blocker = Blocker::new(
            State::OldController,
            format!("{controller} {version}"),
            format!("this output needs {needed}"),
        );
        Ok(Some(blocker.hint(format!("upgrade the controller in the namespace {namespace}"))))
    }
}

/// Returns the version in the tag of the controller's image.
fn running(api: &ApiClient, target: Target, namespace: &str) -> Result<Option<Version>> {
    let images: &[&str] = match target {
        Target::ArgoCd => &["argocd", "argo-cd"],
        Target::Flux => &["kustomize-controller"],
    };
    for deployment in api.collection("apps/v1", "Deployment", Some(namespace))?.list()? {
        for container in items(&deployment["spec"]["template"]["spec"]["containers"]) {
            let (name, tag) = name_and_tag(text(&container["image"]));
            if images.contains(&name.rsplit('/').next().unwrap_or_default())
                && let Some(version) = tag.strip_prefix(':').and_then(|tag| parse_version(tag.split('@').next()?))
            {
                return Ok(Some(version));
            }
        }
    }
    Ok(None)
}

/// Whether a Kustomization has `spec.ignore`.
fn ignores_fields(output: &Committed) -> Result<bool> {
    let files = output.place.store.files(&output.folder("apps"))?;
    Ok(files.iter().any(|(name, text)| name.ends_with(".stage.yaml") && text.contains("\n  ignore:\n")))
}

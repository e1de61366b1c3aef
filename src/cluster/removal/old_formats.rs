//! The teardown steps that only clusters with inventory format 1 or 2 need.

use serde_json::json;

use super::rounds::Child;
use super::selection::Removal;
use crate::base::diagnostic::Result;
use crate::base::json::{items, text};
use crate::host::kubernetes::{ApiClient, Collection};
use crate::store::resource_in_key;

/// Deletes the custom resources of an operator's Application directly. In format 2, the Application would delete its
/// operator as soon as those resources are gone, even if their dependents still exist.
pub fn delete_own_resources(workloads: &ApiClient, removal: &Removal, child: &Child) -> Result<()> {
    if !child.may_have_operator() {
        return Ok(());
    }
    let Some(record) = child.component.as_ref().and_then(|name| removal.components.get(name)) else { return Ok(()) };
    let resources = child.stages.iter().flat_map(|stage| &stage.resources);
    for resource in resources.filter(|resource| record.own_resources.contains(*resource)) {
        let (crd, namespace, name) = resource_in_key(resource);
        if let Some(collection) = workloads.collection_of_crd(crd, namespace)? {
            collection.delete(name)?;
        }
    }
    Ok(())
}

/// Skips the PreDelete hook of formats 1 and 2. It repeats teardown's own check, and may be unable to run.
pub fn skip_delete_hooks(applications: &Collection, name: &str) -> Result<()> {
    let Some(application) = applications.get(name)? else { return Ok(()) };
    let mut finalizers = items(&application["metadata"]["finalizers"]).to_vec();
    finalizers.retain(|each| !text(each).starts_with("pre-delete-finalizer."));
    applications.patch(name, &json!({"metadata": {"finalizers": finalizers}}))
}

/// Deletes the admission policies that guard an operator. In formats 1 and 2, Flux orphans them.
pub fn delete_orphaned_policies(workloads: &ApiClient, removal: &Removal) -> Result<()> {
    for kind in ["ValidatingAdmissionPolicyBinding", "ValidatingAdmissionPolicy"] {
        removal.delete_from(&workloads.collection("admissionregistration.k8s.io/v1", kind, None)?)?;
    }
    Ok(())
}

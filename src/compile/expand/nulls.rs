//! Nulls that a CRD does not allow. The API server drops them on creation, but refuses them in a server-side apply.

use super::Expanded;
use crate::kubernetes::schema::defaults::drop_forbidden_nulls;
use crate::kubernetes::{Object, apis};

/// Drops them from every resource whose CRD is written out.
pub fn drop_forbidden(all: &mut [Expanded]) {
    let definitions: Vec<_> =
        all.iter().flat_map(|each| &each.objects).filter(|object| object.body.crd.is_some()).cloned().collect();
    let resources = all.iter_mut().flat_map(|each| &mut each.objects);
    for object in resources.filter(|object| apis::is_custom(&object.id.kind) && object.body.json().contains(":null")) {
        let Some(version) = definitions.iter().find_map(|definition| definition.crd_version_for(object)) else {
            continue;
        };
        let mut value = object.to_value();
        drop_forbidden_nulls(&version["schema"]["openAPIV3Schema"], &mut value);
        *object = Object { origin: object.origin.clone(), ..Object::generated(value) };
    }
}

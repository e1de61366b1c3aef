//! Finds the images that change, both in pod specs and in the resources from which an operator starts pods.

use std::collections::{BTreeMap, BTreeSet};

use super::findings::{NO_VERSION, VersionChange, Versioned};
use super::objects::{ObjectDiff, Placed};
use super::transition::Transition;
use crate::compile::load::project::Project;
use crate::compile::stack::Stack;
use crate::compile::transform::images::Locator;
use crate::kubernetes::Object;
use crate::kubernetes::image::name_and_tag;
use crate::store::StageRecord;

type Images = BTreeSet<String>;

/// Returns the images that change or are new. A removed component has none.
pub fn changed_images(
    project: &Project,
    transition: Transition,
    diff: &ObjectDiff,
    stack: &Stack,
) -> Vec<VersionChange> {
    let images_of = |stage: &StageRecord, object: &Object| {
        let name = stage.component.as_ref().filter(|name| transition.after.components.contains_key(*name));
        let locator = name.map(|name| Locator { project, component: &stack.components[name] });
        locator.map(|locator| locator.find(object).located).unwrap_or_default()
    };
    let mut changes = Vec::new();
    // An image can move between objects, as when a Job is renamed, so leftovers are paired for each component.
    let mut unpaired: BTreeMap<_, [Images; 2]> = BTreeMap::new();
    for edited in &diff.edited {
        let [before, after] = [&edited.before, &edited.after].map(|side| images_of(edited.stage, side));
        let [removed, added] = pair(&before, &after, &mut changes);
        if let (1, 1, Some((old, new))) = (removed.len(), added.len(), removed.first().zip(added.first())) {
            changes.extend(change(old, new));
            continue;
        }
        let [all_removed, all_added] = unpaired.entry(&edited.stage.component).or_default();
        all_removed.extend(removed);
        all_added.extend(added);
    }
    for (side, objects) in [&diff.removed, &diff.added].into_iter().enumerate() {
        for Placed { stage, object, .. } in objects {
            unpaired.entry(&stage.component).or_default()[side].extend(images_of(stage, object));
        }
    }
    for [before, after] in unpaired.values() {
        let [_, added] = pair(before, after, &mut changes);
        for image in &added {
            let (name, tag) = name_and_plain_tag(image);
            let is_known = changes.iter().any(|each| each.name == name && each.after == tag);
            if !is_known {
                changes.push(version_change(name, NO_VERSION, tag));
            }
        }
    }
    changes
}

/// Pairs images by name, in any registry, and adds them to `changes`. Returns the unpaired old and new images.
fn pair(before: &Images, after: &Images, changes: &mut Vec<VersionChange>) -> [Images; 2] {
    let (mut removed, mut added) = (before - after, Images::new());
    for new in after - before {
        let same_name = removed.iter().find(|old| name_and_tag(old).0 == name_and_tag(&new).0);
        match same_name.or(removed.iter().find(|old| short_name(old) == short_name(&new))).cloned() {
            Some(old) => {
                changes.extend(change(&old, &new));
                removed.remove(&old);
            }
            None => added.extend([new]),
        }
    }
    [removed, added]
}

/// Returns `None` if only the registry or repository prefix changes.
fn change(old: &str, new: &str) -> Option<VersionChange> {
    let ((old_name, old_tag), (name, tag)) = (name_and_plain_tag(old), name_and_plain_tag(new));
    let is_mirror = old_tag == tag && short_name(old) == short_name(new);
    let before = if old_name == name { old_tag } else { old };
    if is_mirror { None } else { Some(version_change(name, before, tag)) }
}

fn version_change(name: &str, before: &str, after: &str) -> VersionChange {
    VersionChange { kind: Versioned::Image, name: name.into(), before: before.into(), after: after.into() }
}

fn name_and_plain_tag(image: &str) -> (&str, &str) {
    let (name, tag) = name_and_tag(image);
    (name, if tag.is_empty() { "latest" } else { tag.trim_start_matches(':') })
}

fn short_name(image: &str) -> &str {
    name_and_tag(image).0.rsplit('/').next().unwrap_or_default()
}

#[cfg(test)]
mod tests {

    use crate::testing::objects::{deployment, job};
    use crate::testing::sandbox::Sandbox;

    fn versions(project: &Sandbox, edit: impl FnOnce(Sandbox) -> Sandbox) -> Vec<String> {
        let all = project.review(edit).versions.into_iter().map(|each| each.change);
        all.map(|each| format!("{} {} {}", each.name, each.before, each.after)).collect()
    }

    fn of_replacing(manifests: &str, from: &str, to: &str) -> Vec<String> {
        versions(&Sandbox::of(manifests), |project| project.manifests("w", &manifests.replace(from, to)))
    }

    #[test]
    fn an_image_that_an_operator_starts_is_a_version() {
        let project = Sandbox::new().cluster("charts: linked").set("gpu-operator", "");
        let pin = |project: Sandbox| project.set("gpu-operator", "values: {driver: {version: 580.105.08}}");
        assert_eq!(versions(&project, pin), ["nvcr.io/nvidia/driver 595.91.07 580.105.08"]);
    }

    #[test]
    fn an_image_is_followed_to_another_name_or_object_and_a_mirror_is_no_change() {
        let app = deployment("app", "");
        assert_eq!(of_replacing(&app, "example.com/app", "mirror.example.com/x/app"), [""; 0]);
        assert_eq!(of_replacing(&app, "app:1", "fork:2"), ["example.com/fork example.com/app:1 2"]);
        assert_eq!(of_replacing(&job("task", "", ""), "task:1", "task:2"), ["example.com/task 1 2"]);
        let sidecar = r#"containers: [{name: side, image: "example.com/side:3"}, "#;
        assert_eq!(of_replacing(&app, "containers: [", sidecar), ["example.com/side none 3"]);
    }
}

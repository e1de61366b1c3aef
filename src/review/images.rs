//! The images that change: those of containers, and those that an operator will start.

use std::collections::{BTreeMap, BTreeSet};

use super::findings::{VersionChange, Versioned};
use super::objects::{ObjectDiff, Placed};
use super::transition::Transition;
use crate::compile::load::project::Project;
use crate::compile::stack::Stack;
use crate::compile::transform::images::Locator;
use crate::kubernetes::Object;
use crate::kubernetes::image::name_and_tag;
use crate::store::StageRecord;

type Images = BTreeSet<String>;

/// A component that comes or goes as a whole has none.
pub fn changed_images(
    project: &Project,
    transition: Transition,
    diff: &ObjectDiff,
    stack: &Stack,
) -> Vec<VersionChange> {
    let images_of = |stage: &StageRecord, object: &Object| {
        let name = stage.component.as_ref().filter(|name| transition.update_of(name).is_some());
        let locator = name.map(|name| Locator { project, component: &stack.components[name] });
        locator.map(|locator| locator.find(object).located).unwrap_or_default()
    };
    let mut changes = Vec::new();
    // What an object gains may have come from another, as when a Job gets a new name.
    let mut unpaired: BTreeMap<_, [Images; 2]> = BTreeMap::new();
    for edited in &diff.edited {
        let [before, after] = [&edited.before, &edited.after].map(|side| images_of(edited.stage, side));
        let [going, coming] = pair(&before, &after, &mut changes);
        if let (1, 1, Some((old, new))) = (going.len(), coming.len(), going.first().zip(coming.first())) {
            changes.extend(change(old, new));
            continue;
        }
        let [all_going, all_coming] = unpaired.entry(&edited.stage.component).or_default();
        all_going.extend(going);
        all_coming.extend(coming);
    }
    for (side, objects) in [&diff.removed, &diff.added].into_iter().enumerate() {
        for Placed { stage, object, .. } in objects {
            unpaired.entry(&stage.component).or_default()[side].extend(images_of(stage, object));
        }
    }
    for [before, after] in unpaired.values() {
        let [_, coming] = pair(before, after, &mut changes);
        for image in &coming {
            let (name, tag) = name_and_plain_tag(image);
            let is_known = changes.iter().any(|each| each.name == name && each.after == tag);
            if !is_known {
                changes.push(version_change(name, "none", tag));
            }
        }
    }
    changes
}

/// Pairs images by their names, in whichever registry. Returns those that only go, and those that only come.
fn pair(before: &Images, after: &Images, changes: &mut Vec<VersionChange>) -> [Images; 2] {
    let (mut going, mut coming) = (before - after, Images::new());
    for new in after - before {
        let same_name = going.iter().find(|old| name_and_tag(old).0 == name_and_tag(&new).0);
        match same_name.or(going.iter().find(|old| short_name(old) == short_name(&new))).cloned() {
            Some(old) => {
                changes.extend(change(&old, &new));
                going.remove(&old);
            }
            None => coming.extend([new]),
        }
    }
    [going, coming]
}

/// `None` if it only comes from another registry.
fn change(old: &str, new: &str) -> Option<VersionChange> {
    let ((old_name, old_tag), (name, tag)) = (name_and_plain_tag(old), name_and_plain_tag(new));
    let is_only_moved = old_tag == tag && short_name(old) == short_name(new);
    let before = if old_name == name { old_tag } else { old };
    if is_only_moved { None } else { Some(version_change(name, before, tag)) }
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

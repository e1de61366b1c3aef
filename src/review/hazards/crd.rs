//! Finds CRD changes that lose data or that the API server rejects.

use std::collections::{BTreeMap, BTreeSet};

use crate::base::words::join;
use crate::compile::load::project::Project;
use crate::language::Delivery;
use crate::review::crd_changes::CrdChange;
use crate::review::hazard::{Hazard, HazardKind};
use crate::review::narrowing::Loss;
use crate::review::note::Note;
use crate::review::transition::{Update, chart_version};
use crate::store::left_behind::LeftBehind;

/// Returns one hazard for each component whose CRDs change harmfully. `left_behind` is what stays after the change.
pub fn harmful_changes(changes: &[CrdChange], left_behind: &LeftBehind) -> Vec<Hazard> {
    let mut by_component: BTreeMap<_, (Vec<String>, BTreeSet<&str>)> = BTreeMap::new();
    for change in changes {
        for (detail, step) in problems(change, left_behind) {
            let (details, steps) = by_component.entry(change.component).or_default();
            details.push(format!("{}: {detail}", change.crd.name()));
            steps.insert(step);
        }
    }
    let mut hazards = Vec::new();
    for (component, (details, steps)) in by_component {
        let summary =
            format!("the CRDs of {component} change so that existing resources could lose fields or be rejected");
        let hazard = Hazard::new(HazardKind::Crd, component.as_str(), &details, summary).details(&details);
        hazards.push(steps.into_iter().fold(hazard, Hazard::step));
    }
    hazards
}

/// Returns each problem of one CRD, with the safe way to deal with it.
fn problems(change: &CrdChange, left_behind: &LeftBehind) -> Vec<(String, &'static str)> {
    const FIX: &str = "fix the affected resources, and then accept this hazard; to list them, run `aicr diff --live --charts rendered`";
    const MIGRATE: &str = "to drop a stored version, first deploy a CRD that serves both versions, rewrite every resource, \
        and remove the old version from the CRD's status.storedVersions";
    const FREE_NAME: &str = "to free a name, delete the old CRD with its resources, or edit its names on the cluster; \
        then accept this hazard";
    let mut found = Vec::new();
    for loss in change.losses.iter().filter(|loss| loss.is_harmful()) {
        found.push((loss.to_string(), if matches!(loss, Loss::StoredVersion(_)) { MIGRATE } else { FIX }));
    }
    if !change.are_fields_known {
        found.push(("its schema changes, and a contract does not list its fields".into(), REGENERATE));
    }
    for (name, old) in &left_behind.crds {
        let taken = old.crd.names_shared_with(&change.crd);
        if !taken.is_empty() {
            let detail = format!(
                "it would never be established, because {name} stays on the cluster and has the name {}",
                join(taken)
            );
            found.push((detail, FREE_NAME));
        }
    }
    found
}

const REGENERATE: &str =
    "run `aicr contract COMPONENT --version VERSION` for the old and the new version of the linked chart";

/// Returns a hazard if a linked chart with CRDs changes its version, and the old version's contract is gone.
pub fn missing_contract(project: &Project, update: Update) -> Option<Hazard> {
    let ((old, new), name) = (update.charts()?, update.name);
    let is_unknown = old.delivery == Delivery::Linked && project.contract_of(old).is_none();
    if !is_unknown || update.before.crds.is_empty() || chart_version(update).is_none() {
        return None;
    }
    let summary =
        format!("the CRDs of {name} cannot be compared, because {} {} has no contract", old.name, old.version);
    Some(Hazard::new(HazardKind::Crd, name.as_str(), &[&old.version, &new.version], summary).step(REGENERATE))
}

/// Returns a note for each CRD that narrows in ways that rarely affect an existing resource.
pub fn notes(changes: &[CrdChange]) -> Vec<Note> {
    let mut notes = Vec::new();
    for CrdChange { crd, losses, .. } in changes {
        let details = Vec::from_iter(losses.iter().filter(|loss| !loss.is_harmful()).map(Loss::to_string));
        if !details.is_empty() {
            notes.push(Note::StricterCrd { crd: crd.name(), details });
        }
    }
    notes
}

#[cfg(test)]
mod tests {

    use super::*;
    use crate::testing::objects::{crd, deployment};
    use crate::testing::sandbox::{Sandbox, hazards_of_replacing};

    /// What is lost when the schema of the field `f` changes. A loss that stops the merge starts with `!`.
    fn lost(from: &str, to: &str) -> Vec<String> {
        let project = |schema: &str| Sandbox::of(&crd("Widget", &format!("f: {{ {schema} }}")));
        let review = project(from).review(|_| project(to));
        let stopping = review.hazards.into_iter().flat_map(|hazard| hazard.change.details);
        let noted = review.notes.into_iter().flat_map(|note| match note.change {
            Note::StricterCrd { details, .. } => details,
            _ => Vec::new(),
        });
        stopping
            .chain(noted)
            .map(|detail| detail.replace("widgets.example.com: ", "!").replace("v1.spec.", ""))
            .collect()
    }

    #[test]
    fn each_narrowing_is_a_hazard_or_a_note_and_its_reverse_is_neither() {
        let open = "x-kubernetes-preserve-unknown-fields: true";
        let cases = [
            ("", "type: string", "f becomes string"),
            ("type: number", "type: integer", "f becomes integer"),
            ("type: string, x-kubernetes-int-or-string: true", "type: integer", "f becomes integer"),
            ("enum: [a, b]", "enum: [a]", r#"f no longer allows "b""#),
            ("", "enum: [a]", r#"f is limited to ["a"]"#),
            ("", "pattern: a", r#"f gets pattern "a""#),
            ("format: int64", "format: int32", r#"f gets format "int32""#),
            ("", "multipleOf: 2", "f gets multipleOf 2"),
            ("exclusiveMinimum: false", "exclusiveMinimum: true", "f gets exclusiveMinimum true"),
            ("x-kubernetes-list-type: atomic", "x-kubernetes-list-type: set", r#"f gets x-kubernetes-list-type "set""#),
            ("", "x-kubernetes-validations: [{rule: self > 1}]", "f gets the rule self > 1"),
            ("minimum: 1", "minimum: 2", "f gets minimum 2"),
            ("maxLength: 2", "maxLength: 1", "f gets maxLength 1"),
            ("", "maxItems: 1", "f gets maxItems 1"),
            (open, "", "!f loses all of its fields"),
            (open, "properties: {a: {}}", "f no longer keeps unknown fields"),
            ("additionalProperties: {}", "", "!f loses all of its fields"),
            ("", "required: [a]", "!f.a becomes required"),
            ("properties: {a: {}}", "", "!f.a is removed"),
            ("properties: {status: {}}", "", "!f.status is removed"),
            ("", "oneOf: [{required: [a]}]", r#"f gets oneOf [{"required":["a"]}]"#),
            (
                "x-kubernetes-list-map-keys: [a, b]",
                "x-kubernetes-list-map-keys: [a]",
                r#"f gets x-kubernetes-list-map-keys ["a"]"#,
            ),
            (open, "additionalProperties: {type: string}", "f[] becomes string"),
            (open, &format!("{open}, properties: {{a: {{type: string}} }}"), "f.a becomes string"),
            ("", "x-kubernetes-int-or-string: true", "f becomes an integer or a string"),
            ("items: {nullable: true}", "items: {}", "f[] no longer allows null"),
            (
                "required: [a], properties: {a: {nullable: true}}",
                "required: [a], properties: {a: {}}",
                "f.a no longer allows null",
            ),
            ("items: {}", "items: {type: string}", "f[] becomes string"),
            ("additionalProperties: {}", "additionalProperties: {type: string}", "f[] becomes string"),
        ];
        for (wide, narrow, loss) in cases {
            assert_eq!(lost(wide, narrow), [loss]);
            assert_eq!(lost(narrow, wide), [""; 0], "{loss}");
        }
    }

    #[test]
    fn what_no_resource_can_notice_is_no_hazard() {
        let constraints =
            "minimum: 1, maximum: 2, pattern: a, required: [a], x-kubernetes-validations: [{rule: 'true'}]";
        assert_eq!(lost(constraints, &format!("{constraints}, description: new")), [""; 0]);
        assert_eq!(lost("", "required: [a], properties: {a: {default: 1}}"), [""; 0]);
        assert_eq!(lost("properties: {a: {}}", "x-kubernetes-preserve-unknown-fields: true"), [""; 0]);
        assert_eq!(
            lost("", "properties: {a: {}}, x-kubernetes-validations: [{rule: '!has(self.a) || self.a > 1'}]"),
            [""; 0]
        );
        let rule = |rule: &str| format!("x-kubernetes-validations: [{{rule: \"{rule}\"}}]");
        assert_eq!(lost("type: string, enum: [a, b]", "type: string, pattern: '^[a-z]$', maxLength: 1"), [""; 0]);
        assert_eq!(lost(&rule("self in ['a']"), &rule("self in ['a', 'b']")), [""; 0]);
        assert_eq!(lost("required: [a]", &rule("has(self.a) || has(self.b)")), [""; 0]);
        assert_eq!(lost("", &rule("self == oldSelf")), [""; 0]);
        assert_eq!(lost("", "minLength: 0"), [""; 0]);
        assert_eq!(lost("nullable: true", ""), [""; 0]);
        let with_status = crd("Widget", "") + "            status: {type: object}\n";
        assert_eq!(hazards_of_replacing(&with_status, "status: {type: object}", ""), []);
    }

    #[test]
    fn the_crds_of_one_component_are_one_hazard() {
        let crds = crd("Widget", "size: {}") + &crd("Gadget", "size: {}");
        let [hazard] = &hazards_of_replacing(&crds, "size: {}", "")[..] else { panic!() };
        assert_eq!(
            hazard.details,
            ["gadgets", "widgets"].map(|name| format!("{name}.example.com: v1.spec.size is removed"))
        );
    }

    #[test]
    fn a_crd_that_was_left_behind_is_remembered() {
        let with_names = |kind, fields| crd(kind, fields).replace("names: {", "names: {shortNames: [wd], ");
        let first = Sandbox::of(&(with_names("Widget", "size: {}") + &deployment("web", "")))
            .manifests("other", &deployment("other", ""));
        let left = first.clone().committed().without("w").committed().set("other", "timeoutSeconds: 99").committed();
        let details = |project: &Sandbox, crd: String| {
            let review = project.clone().manifests("w", &(crd + &deployment("web", ""))).compile_on_last().1;
            let of_crds = review.hazards.into_iter().filter(|hazard| hazard.change.kind == HazardKind::Crd);
            of_crds.flat_map(|hazard| hazard.change.details).collect::<String>()
        };
        for project in [&first.committed(), &left] {
            assert_eq!(details(project, with_names("Widget", "size: {}, colour: {}")), "");
            assert!(details(project, with_names("Widget", "")).ends_with("v1.spec.size is removed"));
            assert!(details(project, with_names("Gadget", "")).ends_with("has the name wd"));
            assert_eq!(
                details(
                    project,
                    with_names("Gadget", "").replace("example.com", "example.org").replace("org/web", "com/web")
                ),
                ""
            );
        }
    }

    #[test]
    fn a_new_storage_version_must_keep_the_fields_unless_a_webhook_converts_them() {
        let old = crd("Widget", "size: {}, colour: {}");
        let in_v2 = |fields: &str, conversion: &str| {
            let mut new = crate::base::yaml::documents_in(&old).remove(0);
            let mut v2 = crate::base::yaml::documents_in(&crd("Widget", fields))[0]["spec"]["versions"][0].take();
            (v2["name"], new["spec"]["versions"][0]["storage"]) = ("v2".into(), false.into());
            new["spec"]["versions"].as_array_mut().unwrap().push(v2);
            new["spec"]["conversion"] = serde_json::json!({"strategy": conversion});
            Sandbox::of(&new.to_string())
        };
        let hazard = Sandbox::of(&old).hazard(|_| in_v2("size: {}", "None"));
        assert_eq!(hazard.details, ["widgets.example.com: v2.spec.colour is removed"]);
        Sandbox::of(&old).assert_safe(|_| in_v2("size: {}", "Webhook"));
        Sandbox::of(&old).assert_safe(|_| in_v2("size: {type: string}, colour: {}", "None"));
    }

    #[test]
    fn two_crds_of_one_group_cannot_share_a_name() {
        let named = |kind| crd(kind, "").replace("names: {", "names: {shortNames: [wd], ");
        let project = Sandbox::of(&named("Widget")).manifests("other", &named("Gadget"));
        project.assert_refused(&["gadgets.example.com and widgets.example.com both have the name wd"]);
    }

    #[test]
    fn a_linked_upgrade_is_compared_by_its_contracts() {
        let contract = |spec: &str, outlines: &str| {
            let summary = "kind: example.com/Widget, plural: widgets, scope: Cluster, versions: [v1]";
            format!("workloads: true, crds: [{{{summary}, spec: {spec}, outlines: {{{outlines}}}}}]")
        };
        let details = |outlines: &str| {
            let hazards =
                Sandbox::new().linked("w", &contract("old", "v1: 'deep;size inner:0;spec:1'")).hazards(|project| {
                    let next = format!("kind: Contract, chart: w, version: 2.0.0, {}", contract("new", outlines));
                    project.document(&next).set("w", "chart: {version: 2.0.0}")
                });
            hazards.into_iter().flat_map(|hazard| hazard.details).collect::<String>()
        };
        assert_eq!(details("v1: 'deep added;size inner:0;spec:1'"), "");
        assert_eq!(details("v1: 'added;size inner:0;spec:1'"), "widgets.example.com: v1.spec.inner.deep is removed");
        assert_eq!(details("v1: 'deep;size! inner:0;spec:1'"), "widgets.example.com: v1.spec.size becomes required");
        assert!(details("").ends_with("a contract does not list its fields"));
    }

    #[test]
    fn a_new_scope() {
        let hazards = hazards_of_replacing(&crd("Widget", ""), "scope: Cluster", "scope: Namespaced");
        assert_eq!(hazards[0].name.as_str(), "crd/w@bbd3e957");
        assert_eq!(hazards[0].steps.len(), 1);
    }

    #[test]
    fn only_a_stored_version_may_not_go_and_only_a_served_one_may_not_narrow() {
        let hazards = hazards_of_replacing(&crd("Widget", ""), "name: v1", "name: v2");
        assert_eq!(hazards[0].details, ["widgets.example.com: v1, in which its resources are stored, is dropped"]);
        assert!(hazards[0].steps[0].starts_with("to drop a stored version"));
        let unserved = "    - {name: v0, served: false, storage: false, schema: {openAPIV3Schema: {type: object} } }\n";
        let with_unserved = crd("Widget", "") + unserved;
        assert_eq!(hazards_of_replacing(&with_unserved, unserved, ""), []);
        assert_eq!(hazards_of_replacing(&with_unserved, "{type: object}", "{type: string}"), []);
    }

    #[test]
    fn a_version_that_once_stored_may_not_go_releases_later() {
        let release = |project: Sandbox, versions: &[&str]| {
            let entry = |name: &&str| {
                format!("{{name: {name}, served: true, storage: {}, schema: {{}} }}", Some(name) == versions.last())
            };
            let text = crd("Widget", "");
            let head = text.split("  versions:").next().unwrap();
            project.manifests("w", &format!("{head}  versions: [{}]\n", join(versions.iter().map(entry))))
        };
        let hazards_after = |releases: &[&[&str]]| {
            let deployed = releases.iter().fold(Sandbox::new(), |project, each| release(project, each).committed());
            release(deployed, &["v2"]).compile_on_last().1.hazards.len()
        };
        assert_eq!(hazards_after(&[&["v1"], &["v1", "v2"]]), 1);
        assert_eq!(hazards_after(&[&["v1beta1"], &["v1beta1", "v2"], &["v1beta1", "v1", "v2"]]), 1);
        assert_eq!(hazards_after(&[&["v1", "v2"]]), 0);
    }
}

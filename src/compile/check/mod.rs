//! Refuses a plan that the API server would reject, that would leak a Secret, or that changes on every compile.
//! Changes that are unsafe only relative to earlier output are hazards, which `review` finds.

mod blame;
pub mod certificates;
mod credentials;
mod encrypted;
mod existing_secret;
mod leaks;
mod objects;
pub mod policies;
mod resources;
mod trial;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use serde_json::json;

use super::load::project::Project;
use super::plan::Plan;
use super::plan::stage::Planned;
use super::stack::Stack;
use super::transform::Expanded;
use super::transform::formula::GeneratedSecret;
use super::transform::images::Locator;
use super::world::World;
use crate::base::diagnostic::{Diagnostic, Report};
use crate::base::digest::Digest;
use crate::base::memo::Memo;
use crate::compile::transform::random::is_annotation;
use crate::kubernetes::{GroupKind, Object, Origin, apis};
use crate::language::Target;
use crate::secrets;
use blame::{Owned, original_id};
use leaks::Leak;

pub struct Checker<'a> {
    pub world: &'a dyn World,
    pub project: &'a Project,
    pub target: Target,
    pub stack: &'a Stack,
}

pub fn check(checker: &Checker, expanded: &[Expanded], plan: &Plan, report: &mut Report) {
    let Checker { world, project, target, stack } = *checker;
    let mut by_kind: BTreeMap<&GroupKind, Vec<Owned>> = BTreeMap::new();
    for each in expanded {
        let component = each.component;
        let own = plan.objects().filter(|(stage, _)| stage.id.component.as_ref() == Some(&component.name));
        let own: Vec<_> = own.map(|(_, Planned { object, .. })| Owned { component, object }).collect();
        for owned in own.iter().copied() {
            objects::refuse_unserved_version(owned, stack, &plan.operators, report);
            if !stack.settings.images.is_empty() {
                Locator { project, component }.warn_of_unmirrored(&stack.settings.images, owned.object, report);
            }
            if apis::is_custom(&owned.object.id.kind) {
                by_kind.entry(&owned.object.id.kind).or_default().push(owned);
            }
        }
        encrypted::check(target, stack, &own, report);
        let outlines = Vec::from_iter(each.generated.iter().map(GeneratedSecret::outline));
        let undeployed =
            outlines.iter().chain(plan.cleanup_objects(&component.name)).map(|object| Owned { component, object });
        let mut all = Vec::from_iter(own.iter().copied().chain(undeployed));
        let is_unstable = |owned: &Owned| each.unstable.contains_key(&original_id(owned.object));
        let unstable = Vec::from_iter(all.iter().copied().filter(is_unstable));
        // An object whose checksum varies is checked now, so that its other faults need no second round.
        all.retain(|owned| {
            each.unstable.get(&original_id(owned.object)).is_none_or(|fields| {
                !trial::has_payload(owned.object) && !fields.is_empty() && fields.iter().all(is_annotation)
            })
        });
        let leaks = check_contents(world, stack, each, &all, report);
        credentials::refuse(world, each, &unstable, &leaks, report);
        objects::warn_of_variations(each, plan, report);
    }
    policies::check_stages(stack, plan, report);
    warn_of_ineffective_pauses(target, stack, report);
    resources::refuse_shared_names(stack, &plan.operators, report);
    for (kind, of_kind) in by_kind {
        let is_its_crd = |object: &&Object| object.body.crd.as_ref().is_some_and(|crd| crd.kind == *kind);
        match plan.objects().map(|(_, planned)| &planned.object).find(is_its_crd) {
            Some(definition) => resources::check_against_crd(world, definition, &of_kind, report),
            None => resources::check_against_linked_charts(expanded, kind, &of_kind, report),
        }
    }
}

/// Warns of a setting for the other controller whose author does not expect changes to be applied.
fn warn_of_ineffective_pauses(target: Target, stack: &Stack, report: &mut Report) {
    const TO_PAUSE: &str = "to pause, use `argocd: {sync: manual}` with Argo CD and `flux: {suspend: true}` with Flux";
    const TO_KEEP: &str = "to keep Flux from deleting a component's objects, add to the component:  retain: [\"*\"]";
    let ineffective = match target {
        Target::ArgoCd => vec![(["flux", "suspend"], json!(true), TO_PAUSE)],
        Target::Flux => {
            vec![(["argocd", "sync"], json!("manual"), TO_PAUSE), (["argocd", "prune"], json!(false), TO_KEEP)]
        }
    };
    for owner in stack.components.values().map(|component| &component.spec.node).chain([&stack.settings.node]) {
        for (keys, pausing, hint) in &ineffective {
            if let Some(setting) = owner.find(keys).filter(|setting| setting.to_value() == *pausing) {
                let message = format!("`{}` has no effect, because the controller is {target}", keys.join("."));
                report.push(Diagnostic::warning(message).at(&setting.span).hint(*hint));
            }
        }
    }
}

/// Runs the checks that read every field of a component's objects. Returns the credentials without reporting them.
fn check_contents<'a>(
    world: &dyn World,
    stack: &Stack,
    expanded: &Expanded,
    own: &[Owned<'a>],
    report: &mut Report,
) -> Vec<Leak<'a>> {
    let kubernetes = &stack.cluster.kubernetes;
    // Skip the CRDs of charts. They are nine tenths of the YAML, and a generator wrote them.
    let is_generated = |object: &Object| object.body.crd.is_some() && matches!(object.origin, Origin::Chart(_));
    let checked: Vec<_> = own.iter().copied().filter(|owned| !is_generated(owned.object)).collect();
    let mut known = stack.settings.secret_vars();
    known.extend(secrets::distinctive_secrets(&expanded.component.values.to_value()));
    let settings = json!([kubernetes, expanded.component.spec.allow_secrets, known]).to_string();
    let digest_of = |Owned { object, .. }: &Owned| {
        let head = format!("{settings}{}{}", object.encrypted_file().is_some(), object.head());
        Digest::of([&head, object.body.json()])
    };
    let digests = Vec::from_iter(checked.iter().map(digest_of));
    let mut inputs = Vec::from_iter(digests.iter().map(|digest| digest.full().to_owned()));
    if checked.iter().any(|owned| trial::has_payload(owned.object)) {
        inputs.extend(expanded.renders.iter().map(|render| json!([render.chart_digest, render.values]).to_string()));
    }
    let mut leaks = Vec::new();
    world.run_check(&Digest::of(inputs), &mut || {
        let found_before = report.diagnostics().len();
        for (owned, digest) in checked.iter().copied().zip(&digests) {
            let plaintext = Owned { object: &encrypted::without_ciphertext(owned.object), ..owned };
            if passes_alone(plaintext, digest, stack, &known) {
                continue;
            }
            // What aicr adds for a generated Secret holds only what is in that Secret's outline.
            if !matches!(owned.object.origin, Origin::Compiler) {
                let unexplained =
                    Owned { object: &leaks::without_settings(world, expanded, plaintext.object, &known), ..owned };
                leaks.extend(leaks::find(unexplained, &known, &checked).into_iter().map(|path| Leak { owned, path }));
            }
            objects::refuse_invalid(plaintext, kubernetes, report);
        }
        leaks.is_empty() && report.diagnostics().len() == found_before
    });
    leaks
}

/// Whether an object passes the checks of its contents whatever is beside it. Clusters that differ in one object of a
/// component share the answers for all its other objects.
fn passes_alone(owned: Owned, inputs: &Digest, stack: &Stack, known: &BTreeSet<String>) -> bool {
    static ANSWERS: LazyLock<Memo<Digest, bool>> = LazyLock::new(|| Memo::of_last(16_384));
    !trial::has_payload(owned.object)
        && ANSWERS.get(inputs.clone(), || {
            let mut report = Report::default();
            objects::refuse_invalid(owned, &stack.cluster.kubernetes, &mut report);
            report.diagnostics().is_empty() && leaks::find(owned, known, &[]).is_empty()
        })
}

#[cfg(test)]
mod tests {

    use serde_json::json;

    use crate::language::Target;
    use crate::testing::memory::RANDOM;
    use crate::testing::objects::{crd, job, manifest, resource};
    use crate::testing::sandbox::Sandbox;

    #[test]
    fn an_object_that_differs_between_renders_is_refused_unless_it_is_dropped() {
        let map = manifest("v1", "ConfigMap", "m", "", &format!("data: {{a: {RANDOM}}}"));
        Sandbox::new().chart("w", &map).assert_refused(&["`data.a` of ConfigMap/m in w"]);
        Sandbox::new().chart("w", &job("j", "", &format!("hostname: {RANDOM}"))).assert_refused(&["of Job/j in w"]);
        assert!(!Sandbox::new().chart("w", &map).set("w", "omit: [ConfigMap]").plan().has("ConfigMap/m"));
    }

    #[test]
    fn a_secret_with_data_needs_allow_secrets() {
        let secret =
            |data: &str| Sandbox::of(&manifest("v1", "Secret", "login", "", &format!("stringData: {{key: '{data}'}}")));
        secret("word").assert_refused(&["allowSecrets: [login]"]);
        secret("word").set("w", "allowSecrets: [other]").assert_refused(&["allowSecrets: [login]"]);
        assert!(secret("word").set("w", "allowSecrets: [Secret/log*]").plan().has("Secret/login"));
        assert!(secret("").plan().has("Secret/login"));
    }

    #[test]
    fn an_api_version_must_be_served_or_declared() {
        let project = Sandbox::of(&manifest("policy/v1beta1", "PodDisruptionBudget", "b", "", ""));
        project.assert_refused(&["which Kubernetes 1.34 does not serve", "use policy/v1"]);
        for change in ["kubernetes: '1.24'", "provides: [policy/v1beta1]"] {
            assert!(project.clone().target(Target::Flux).cluster(change).plan().has("PodDisruptionBudget/b"));
        }
    }

    #[test]
    fn a_null_stays_only_where_its_crd_allows_one() {
        let properties = "plain: {type: object}, nullable: {type: string, nullable: true}, \
                          open: {type: object, x-kubernetes-preserve-unknown-fields: true}";
        let widget = resource("Widget", "one", "plain: null, nullable: null, open: {a: null}");
        let plan = Sandbox::of(&(crd("Widget", properties) + &widget)).plan();
        assert_eq!(plan.object("Widget/one")["spec"], json!({"nullable": null, "open": {"a": null}}));
    }
}

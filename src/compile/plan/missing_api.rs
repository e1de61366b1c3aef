//! Refuses a custom resource whose API nothing provides.

use std::collections::BTreeSet;

use super::brought_kinds::BroughtKinds;
use super::operators::Operators;
use super::stage::{Contents, CustomResource};
use crate::base::diagnostic::{Diagnostic, Report};
use crate::base::words::{join, typos_between};
use crate::compile::load::project::Project;
use crate::compile::stack::{Component, Stack};
use crate::kubernetes::{GroupKind, Origin, apis};
use crate::language::{ChartDocument, ComponentDocument};

/// Returns the APIs that it has refused, as `group/version/Kind`.
pub fn refuse_missing_apis(
    project: &Project,
    stack: &Stack,
    (operators, brought): (&Operators, &BroughtKinds),
    contents: &Contents,
    report: &mut Report,
) -> BTreeSet<String> {
    let mut missing = BTreeSet::new();
    for (id, content) in contents {
        let Some(name) = &id.component else { continue };
        for resource in content.custom_resources() {
            let is_defined =
                operators.definitions.contains_key(resource.kind) || brought.get(id, resource.kind).is_some();
            if !is_defined && !stack.provides(&resource.api_version, resource.kind.kind()) {
                let mut error = missing_api(project, stack, operators, &stack.components[name], &resource);
                let brings_any = |kind: &GroupKind| {
                    project.all_kind_facts(kind).any(|facts| facts.brings_kinds.iter().any(|each| each == "*"))
                };
                for (other, content) in contents {
                    if let (Some(other), Some(kind)) =
                        (&other.component, content.kinds().into_iter().find(|kind| brings_any(kind)))
                    {
                        let hint = format!(
                            "or, if the {} of `{other}` brings the CRD, add to `{name}`:  dependsOn: [{other}]",
                            kind.kind()
                        );
                        error = error.hint(hint);
                    }
                }
                report.push(error);
                missing.insert(format!("{}/{}", resource.api_version, resource.kind.kind()));
            }
        }
    }
    missing
}

fn missing_api(
    project: &Project,
    stack: &Stack,
    operators: &Operators,
    component: &Component,
    resource: &CustomResource,
) -> Diagnostic {
    let kind = resource.kind.kind();
    let api = format!("{}/{kind}", resource.api_version);
    let place = match resource.object.map(|object| &object.origin) {
        Some(Origin::Manifest(node)) => node.place(&["kind"]),
        _ => component.place(&["chart"]),
    };
    let mut error =
        Diagnostic::error(format!("`{}` has a resource of kind {kind}, but nothing provides {api}", component.name))
            .at(place);
    if let Some((api_version, near)) = similar_api(stack, operators, kind) {
        error = error.hint(format!("did you mean `apiVersion: {api_version}` and `kind: {near}`?"));
    }
    let serves_it = |chart: &ChartDocument| chart.kinds.as_ref().is_some_and(|kinds| kinds.contains_key(resource.kind));
    let installs_it = |component: &ComponentDocument| {
        component.spec.chart_names().filter_map(|name| project.chart_document_of(name)).any(|chart| serves_it(chart))
    };
    error = match join(project.components.values().filter(|each| installs_it(each)).map(|each| &each.name)) {
        names if names.is_empty() => error.hint("add the component that installs the CRD"),
        names => error.hint(format!("add or enable a component that installs the CRD, such as {names}")),
    };
    error = error
        .hint(format!("or, if you are removing the CRD's component, add to `{}`:  enabled: false", component.name));
    let (plural, version) = (format!("{}s", kind.to_lowercase()), resource.api_version.rsplit('/').next());
    error = error.hint(format!(
        "or, if a Job or an operator creates the CRD, add this to its component, and correct the plural and the scope (Namespaced or Cluster):  \
         installsCrds: [{{kind: {}, plural: {plural}, version: {}, scope: Namespaced}}]",
        resource.kind,
        version.unwrap_or_default()
    ));
    error.hint(format!("or, if the CRD is already installed, add to the Cluster:  provides: [{api}]"))
}

/// Returns the `apiVersion` and name of a known kind that is at most one typo away from `kind`.
fn similar_api<'a>(stack: &Stack, operators: &'a Operators, kind: &str) -> Option<(String, &'a str)> {
    let built_in = apis::served_by(&stack.cluster.kubernetes).map(|api| (api.api_version.to_owned(), api.kind.kind()));
    let crds = operators.definitions.values().map(|definition| &definition.crd);
    let custom = crds.filter_map(|crd| Some((crd.api_versions().next()?, crd.kind.kind())));
    built_in.chain(custom).find(|(_, name)| typos_between(name, kind) <= 1)
}

#[cfg(test)]
mod tests {

    use crate::testing::objects::{crd, resource};
    use crate::testing::sandbox::Sandbox;

    #[test]
    fn a_resource_needs_a_crd_or_a_declaration_of_its_api() {
        let project = Sandbox::of(&resource("Widget", "one", ""));
        project.assert_refused(&["recipes/w.yaml:3", "provides: [example.com/v1/Widget]"]);
        for api in ["example.com/v1/Widget", "example.com/v1"] {
            assert!(project.clone().cluster(&format!("provides: [{api}]")).plan().has("Widget/one"));
        }
        for api in ["example.com/v1/Gadget", "example.com/v2"] {
            project.clone().cluster(&format!("provides: [{api}]")).assert_refused(&["nothing provides"]);
        }
    }

    #[test]
    fn a_resource_in_a_linked_chart_needs_a_crd_too() {
        let project =
            Sandbox::new().linked("w", "workloads: true, resources: [{kind: example.com/Widget, version: v1}]");
        project.assert_refused(&["`w` has a resource of kind Widget, but nothing provides example.com/v1/Widget"]);
    }

    #[test]
    fn the_hints_name_a_similar_kind_and_the_component_that_serves_it() {
        Sandbox::of(&(crd("Widget", "") + &resource("Widgit", "one", ""))).assert_refused(&["`kind: Widget`?"]);
        let project = Sandbox::of(&resource("Widget", "one", "")).facts("maker", "kinds: {example.com/Widget: {}}");
        let chart = "chart: {repository: 'https://charts.example.com', name: maker, version: 1.0.0}";
        project.document(&format!("kind: Component, name: widgets, {chart}")).assert_refused(&["such as widgets"]);
    }
}

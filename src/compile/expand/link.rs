//! Holds a linked chart to its contract.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value;

use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::json::{items, text};
use crate::base::secrets;
use crate::compile::load::project::{Loaded, Project};
use crate::compile::resolve::Component;
use crate::compile::resolve::link::Linking;
use crate::kubernetes::{Namespace, apis, glob};
use crate::language::{
    Contract, CrdSummary, HookSummary, KindFacts, LinkFacts, ReleaseName, ResourceSummary, Shipped, ValuePath,
};

/// A chart that the controller renders, and what it will ship under these values.
#[derive(Clone)]
pub struct Link {
    pub repository: String,
    pub contract: Arc<Loaded<Contract>>,
    pub release: ReleaseName,
    pub namespace: Namespace,
    /// Every namespace that it writes to, its own included.
    pub namespaces: BTreeSet<Namespace>,
    pub values: Value,
    pub crds: Vec<CrdSummary>,
    pub crd_folders: Option<CrdFolders>,
    pub resources: Vec<ResourceSummary>,
    /// Hooks that stay in the chart, each with the reason it is harmless.
    pub hooks: Vec<(HookSummary, String)>,
}

/// A chart's `crds/` folders in its publisher's Git repository.
#[derive(Clone)]
pub struct CrdFolders {
    pub repository: String,
    pub tag: String,
    pub paths: BTreeSet<String>,
}

pub fn check(project: &Project, component: &Component, linking: &Linking) -> Result<Link> {
    fn shipped<'a, T>(all: &'a [Shipped<T>], values: &'a Value) -> impl Iterator<Item = &'a Shipped<T>> {
        all.iter().filter(|each| each.is_on(values))
    }
    let Linking { contract, effective, .. } = linking;
    let no_facts = LinkFacts::default();
    let facts = component.facts.as_ref().map_or(&no_facts, |facts| &facts.linked);
    let tolerated = |kind: &str, name: &str| {
        facts.tolerated.iter().find(|(pattern, _)| pattern.matches(kind, name)).map(|(_, reason)| reason.clone())
    };
    let mut report = Report::default();
    let mut refuse = |what: String, switches: [&std::collections::BTreeMap<ValuePath, bool>; 2]| {
        let [when, unless] = switches;
        let culprit = when.keys().find_map(|path| Some((path, component.values.find(&path.keys())?)));
        let mut error =
            Diagnostic::error(format!("`{}` cannot be linked: its chart would ship {what}", component.name))
                .at(culprit.map_or(component.place(&["chart"]), |(_, node)| &node.span));
        let cure = culprit
            .map(|(path, _)| (path, !when[path]))
            .or(unless.iter().next_back().map(|(path, value)| (path, *value)));
        if let Some((path, value)) = cure {
            error = error.hint(format!("set `{path}` to {value}"));
        }
        report.push(error.hint(
            "or set `charts: rendered`; or, if it is harmless, list it under `linked.tolerated` in a `kind: Chart`",
        ));
    };

    let mut hooks = Vec::new();
    for hook in shipped(&contract.hooks, effective) {
        let HookSummary { kind, name, events } = &hook.item;
        match tolerated(kind, name) {
            Some(reason) => hooks.push((hook.item.clone(), reason)),
            None => refuse(format!("the {events} hook {kind}/{name}"), [&hook.when, &hook.unless]),
        }
    }
    let crds: Vec<_> = shipped(&contract.crds, effective).map(|each| each.item.clone()).collect();
    let is_described = component.facts.as_ref().is_some_and(|facts| facts.kinds.is_some());
    for resource in shipped(&contract.resources, effective) {
        let kind = &resource.item.kind;
        let is_own = crds.iter().any(|each| each.crd.kind == *kind);
        let may_hang = component.kind_facts(kind).map_or(is_own && !is_described, KindFacts::holds_operator);
        let danger = match apis::is_custom(kind) {
            true => may_hang.then_some("beside the operator that may have to finalize it"),
            false => Some("that cannot be protected from pruning"),
        };
        if let Some(danger) = danger.filter(|_| tolerated(kind.kind(), "*").is_none()) {
            refuse(format!("a {} {danger}", kind.kind()), [&resource.when, &resource.unless]);
        }
    }
    refuse_credentials(component, &mut report);
    report.checkpoint()?;

    let crd_folders = facts.source.as_ref().map(|source| CrdFolders {
        repository: project.settings.mirrored(&source.repository),
        tag: source.tag.replace("VERSION", contract.version.trim_start_matches('v')),
        paths: crds.iter().filter_map(|each| Some(format!("{}/{}", source.path, each.folder.as_ref()?))).collect(),
    });
    Ok(Link {
        repository: linking.repository.clone(),
        contract: contract.clone(),
        release: component.release.clone(),
        namespace: component.namespace.clone(),
        namespaces: contract
            .namespaces
            .iter()
            .chain(&component.spec.extra_namespaces)
            .chain([&component.namespace])
            .cloned()
            .collect(),
        values: component.values.to_value(),
        crds,
        crd_folders: crd_folders.filter(|folders| !folders.paths.is_empty()),
        resources: shipped(&contract.resources, effective)
            .map(|each| each.item.clone())
            .filter(|each| apis::is_custom(&each.kind))
            .collect(),
        hooks,
    })
}

/// A linked chart's Secrets cannot be seen, but what they are made from is written to Git with its values.
fn refuse_credentials(component: &Component, report: &mut Report) {
    for (keys, node) in component.values.leaves() {
        let (path, value) = (ValuePath::from_keys(&keys), node.to_value());
        let is_credential = keys.last().is_some_and(|key| secrets::is_credential(key)) && !text(&value).is_empty();
        let has_secret = items(&value).iter().chain([&value]).any(secrets::is_embedded_secret);
        if (is_credential || has_secret)
            && !component.spec.allow_secrets.iter().any(|pattern| glob(pattern, path.as_str()))
        {
            report.push(
                Diagnostic::error(format!(
                    "`{path}` of `{}`, at {}, looks secret and would be written to the output",
                    component.name, node.span
                ))
                .hint("create a Secret outside Git, and use the chart's option for an existing one")
                .hint(format!("or, if it holds nothing secret, add:  allowSecrets: [{path}]")),
            );
        }
    }
}

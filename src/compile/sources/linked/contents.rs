//! Uses a linked chart's contract to check that the chart is safe to link, and to summarize what it creates.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::Value;

use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::yaml;
use crate::compile::load::project::Loaded;
use crate::compile::resolve::Resolved;
use crate::compile::sources::link::{ChartLink, CrdFolders, Link};
use crate::compile::sources::linked_summary::LinkedChartSummary;
use crate::kubernetes::{GroupKind, apis};
use crate::language::{Contract, HookSummary, ResourceSummary, Settings, Shipped, Submodules, Target, ValuePath};
use crate::secrets;
use crate::store::Role;

/// The contents of a linked chart: its contract, evaluated with the component's values.
pub struct ChartContents<'a> {
    pub component: &'a Resolved,
    pub contract: &'a Arc<Loaded<Contract>>,
    /// The values that the chart receives, merged over its defaults.
    pub values: &'a Value,
}

impl ChartContents<'_> {
    fn shipped<'s, T>(&'s self, all: &'s [Shipped<T>]) -> impl Iterator<Item = &'s Shipped<T>> {
        all.iter().filter(|each| each.is_on(self.values))
    }

    /// Returns the reason that `linked.tolerated` in the `Chart` document gives for allowing an object.
    fn tolerated_reason(&self, kind: &str, name: &str) -> Option<&String> {
        let tolerated = &self.component.facts.as_ref()?.linked.tolerated;
        tolerated.iter().find(|(pattern, _)| pattern.matches(kind, name)).map(|(_, reason)| reason)
    }

    /// Fails if the chart would create a hook or resource that is only safe in a stage of its own.
    pub fn require_safe(&self, secret_vars: &BTreeSet<String>) -> Result<()> {
        let mut report = Report::default();
        for hook in self.shipped(&self.contract.hooks) {
            let HookSummary { kind, name, events } = &hook.item;
            if self.tolerated_reason(kind, name).is_none() {
                report.push(self.refusal(&format!("the {events} hook {kind}/{name}"), &format!("{kind}/{name}"), hook));
            }
        }
        for resource in self.shipped(&self.contract.resources) {
            let ResourceSummary { kind, name, .. } = &resource.item;
            if let Some(danger) = self.danger_of(kind)
                && self.tolerated_reason(kind.kind(), name).is_none()
            {
                let what = format!("{} objects {danger}", kind.kind());
                let selector = format!("{}/{name}", kind.kind());
                report.push(self.refusal(&what, selector.trim_end_matches('/'), resource));
            }
        }
        refuse_credentials(self.component, secret_vars, &mut report);
        report.checkpoint()
    }

    fn danger_of(&self, kind: &GroupKind) -> Option<&'static str> {
        // A contract lists a built-in kind only if it holds data, as a PVC does.
        if !apis::is_custom(kind) {
            return Some("that cannot be protected from pruning");
        }
        let may_need_operator = match self.component.kind_facts(kind) {
            Some(facts) => facts.keeps_operator(),
            None => {
                !self.component.describes_kinds()
                    && self.shipped(&self.contract.crds).any(|each| each.item.crd.kind == *kind)
            }
        };
        if may_need_operator { Some("that could get stuck in Terminating on removal") } else { None }
    }

    /// Builds an error that points at the value that enabled the object, or else names a value that disables it.
    fn refusal<T>(&self, what: &str, selector: &str, shipped: &Shipped<T>) -> Diagnostic {
        let (component, name) = (self.component, &self.component.name);
        let mut error = Diagnostic::error(format!("`{name}` cannot be linked: its chart would create {what}"));
        let switched_on =
            shipped.when.iter().find_map(|(path, value)| Some((path, value, component.values.find(&path.keys())?)));
        if let Some((path, value, written)) = switched_on {
            error = error.at(&written.span).hint(format!("set `{path}` to {}", !value));
        } else {
            error = error.at(component.place(&["chart"]));
            if let Some((path, value)) = shipped.unless.last_key_value() {
                error = error.hint(format!("set `{path}` to {value}"));
            }
        }
        error.hint(format!("to compile the chart into ordered stages, set `charts: rendered` on `{name}`")).hint(
            format!(
                "or, if this is harmless, add to the `Chart` document:  linked: {{tolerated: {{{selector}: REASON}}}}"
            ),
        )
    }

    /// Returns the chart's summary, preceded by one for its `crds/` folders if the controller can clone them from Git.
    pub fn linked_charts(&self, repository: &str, settings: &Settings, target: Target) -> Vec<LinkedChartSummary> {
        let Some(folders) = self.crd_folders(settings, target) else {
            return vec![self.chart_block(repository, false)];
        };
        let in_folders = self.shipped(&self.contract.crds).filter(|each| each.item.folder.is_some());
        let crds = LinkedChartSummary {
            role: Role::Crds,
            description: format!("CRDs from {} at {}", folders.repository, folders.tag),
            crds: in_folders.map(|each| each.item.crd.clone()).collect(),
            resources: Vec::new(),
            has_workloads: false,
            namespaces: BTreeSet::new(),
            hooks: Vec::new(),
            field_names: BTreeMap::new(),
            link: Link::CrdFolders(Box::new(folders)),
        };
        vec![crds, self.chart_block(repository, true)]
    }

    fn crd_folders(&self, settings: &Settings, target: Target) -> Option<CrdFolders> {
        let source = self.component.facts.as_ref()?.source_in_git(&self.contract.version)?;
        let repository = settings.mirrored(&source.repository);
        let can_clone_submodules = match source.submodules {
            Some(Submodules::Broken) => false,
            Some(Submodules::Elsewhere) => repository == source.repository,
            None => true,
        };
        if target == Target::ArgoCd && !can_clone_submodules {
            return None;
        }
        let folders = self.shipped(&self.contract.crds).filter_map(|each| each.item.folder.as_ref());
        let paths: BTreeSet<_> = folders.map(|folder| format!("{}/{folder}", source.path)).collect();
        if paths.is_empty() {
            return None;
        }
        let tag = source.tag.replace("VERSION", self.contract.version.trim_start_matches('v'));
        Some(CrdFolders { repository, tag, paths })
    }

    fn chart_block(&self, repository: &str, skips_crd_folders: bool) -> LinkedChartSummary {
        let (component, contract) = (self.component, self.contract);
        let crds = self.shipped(&contract.crds).filter(|each| !skips_crd_folders || each.item.folder.is_none());
        let crds: Vec<_> = crds.map(|each| each.item.crd.clone()).collect();
        let mut resources: Vec<ResourceSummary> = Vec::new();
        for Shipped { item, .. } in self.shipped(&contract.resources) {
            if resources.iter().all(|other| (&other.kind, &other.version) != (&item.kind, &item.version)) {
                resources.push(item.clone());
            }
        }
        let resources = resources.into_iter();
        let resources: Vec<_> = resources.filter(|each| apis::is_custom(&each.kind)).collect();
        let mut hooks = Vec::new();
        for Shipped { item: hook, .. } in self.shipped(&contract.hooks) {
            if let Some(reason) = self.tolerated_reason(&hook.kind, &hook.name) {
                hooks.push((hook.clone(), reason.clone()));
            }
        }
        let mut namespaces = contract.namespaces.clone();
        namespaces.extend(component.spec.extra_namespaces.iter().chain([&component.namespace]).cloned());
        let link = ChartLink {
            repository: repository.to_owned(),
            contract: contract.clone(),
            release: component.release.clone(),
            namespace: component.namespace.clone(),
            namespaces: namespaces.clone(),
            values: component.values.to_value(),
            skips_crd_folders,
            has_crds: !crds.is_empty(),
            resources: resources.clone(),
            injected: self.shipped(&contract.injected).map(|each| each.item.clone()).collect(),
            hook_events: hooks.iter().map(|(hook, _)| hook.events.clone()).collect(),
        };
        LinkedChartSummary {
            role: if contract.workloads || skips_crd_folders { Role::Operator } else { Role::Crds },
            description: format!("linked chart {} {}", contract.chart, contract.version),
            crds,
            resources,
            has_workloads: contract.workloads,
            namespaces: if contract.workloads { namespaces } else { BTreeSet::new() },
            hooks,
            field_names: contract.fields.clone(),
            link: Link::Chart(Box::new(link)),
        }
    }
}

/// Refuses values that are certainly secret, because a linked chart's values are written to Git.
fn refuse_credentials(component: &Resolved, known: &BTreeSet<String>, report: &mut Report) {
    let found = secrets::find_certain_secrets(&component.values.to_value(), known, &yaml::documents_in);
    for (keys, node) in component.values.leaves() {
        let path = ValuePath::from_keys(&keys);
        let is_secret =
            found.iter().any(|inner| inner.len() >= keys.len() && inner.iter().zip(&keys).all(|(a, b)| a == b));
        if is_secret && !component.spec.allows_secret_value(&path) {
            let (name, place) = (&component.name, &node.span);
            report.push(
                Diagnostic::error(format!(
                    "`{path}` of `{name}`, at {place}, looks secret and would be written to the output"
                ))
                .hint("create a Secret outside Git, and set the chart's value for an existing Secret")
                .hint(format!("or, if the value is not secret, add:  allowSecrets: [{path}]")),
            );
        }
    }
}

#[cfg(test)]
mod tests {

    use crate::language::Target;
    use crate::testing::sandbox::Sandbox;

    #[test]
    fn crds_come_from_git_only_if_the_controller_can_clone_it_with_its_submodules() {
        let uses_git = |target, version: &str, mirrors: &str| {
            let project = Sandbox::new().target(target).settings(&format!("mirrors: {{{mirrors}}}"));
            let output =
                project.set("gpu-operator", &format!("charts: linked, chart: {{version: {version}}}")).output();
            output.values().any(|file| file.contains("deployments/gpu-operator/crds"))
        };
        let mirror = "'https://github.com': 'https://git.example.com'";
        assert!(uses_git(Target::ArgoCd, "v26.7.0", ""));
        assert!(!uses_git(Target::ArgoCd, "v26.7.0", mirror) && !uses_git(Target::ArgoCd, "v25.10.1", ""));
        assert!(uses_git(Target::Flux, "v26.7.0", mirror) && uses_git(Target::Flux, "v25.10.1", ""));
    }
}

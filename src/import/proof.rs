//! Compiles an imported cluster, and compares its objects with those of the old tool.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::json;

use super::argocd::is_for_argocd;
use super::manifests::patches_between;
use super::model::{OldCluster, OldComponent, OldRelease};
use super::places::place;
use crate::base::diagnostic::{Report, Result};
use crate::base::json::text;
use crate::base::yaml;
use crate::compile::check::certificates::bundle_removal;
use crate::compile::helm::Helm;
use crate::compile::helm::render::{RenderRequest, crds_folder};
use crate::compile::load::project::Project;
use crate::compile::resolve::overrides::Overrides;
use crate::compile::trace::{Trace, TracedObject};
use crate::compile::{BuildOptions, Compiler};
use crate::host::world::Host;
use crate::kubernetes::{Namespace, Object, Pattern, apis};
use crate::language::{ClusterName, ComponentName, ReleaseName, Target};
use crate::review::against::{Comparison, objects_in};
use crate::secrets::all_strings_in;
use crate::store::history::Baselines;

pub struct Proof {
    pub comparison: Comparison,
    /// The components that could not be compiled, and so were not compared.
    pub unproved: Vec<String>,
    pub(super) trace: Trace,
    pub(super) old_objects: Vec<Object>,
    pub(super) secrets: BTreeSet<String>,
}

pub struct Prover<'a> {
    pub host: &'a Host<'a>,
    pub project: &'a Project,
    pub target: Target,
}

impl Prover<'_> {
    pub fn prove(&self, cluster: &OldCluster, report: &mut Report) -> Result<Proof> {
        let overrides = Overrides { vars: cluster.left_out.clone(), skips_broken: true, ..Overrides::default() };
        let options = BuildOptions { clusters: vec![cluster.name.clone()], overrides, ..BuildOptions::default() };
        let compiler = Compiler::new(self.host, self.project, &options, self.target, &Baselines::default())?;
        let (trace, emitted) = compiler.compile_one("", report);
        report.keep(emitted);
        let (mut old_objects, mut unproved) = (Vec::new(), Vec::new());
        for (name, component) in cluster.components.iter().filter(|(_, each)| !each.is_disabled()) {
            let objects =
                trace.renders.get(name.as_str()).map(|requests| self.old_objects(cluster, component, requests.first()));
            match objects.and_then(|objects| report.keep(objects)) {
                Some(objects) => {
                    let skipped = skipped_crds(&trace, name, component);
                    let is_replaced = |object: &Object| component.has_children && is_for_argocd(object);
                    old_objects.extend(
                        objects.into_iter().filter(|each| !skipped.contains(&each.id.selector()) && !is_replaced(each)),
                    );
                }
                None => unproved.push(name.clone()),
            }
        }
        let mut secrets = &cluster.known_secrets | &cluster.embedded_secrets;
        secrets.extend(all_strings_in(&json!({"data": cluster.left_out})));
        let mut comparison = Comparison::new(&ClusterName::new(&cluster.name), &trace, secrets.clone(), &old_objects);
        let is_unproved = |name: &ComponentName| unproved.contains(&name.to_string());
        comparison.differences.retain(|each| !each.component.as_ref().is_some_and(is_unproved));
        Ok(Proof { comparison, unproved, trace, old_objects, secrets })
    }

    /// Returns what the release has on the cluster, or else what Helm renders for the old tool from the unaltered chart.
    fn old_objects(
        &self,
        cluster: &OldCluster,
        component: &OldComponent,
        request: Option<&RenderRequest>,
    ) -> Result<Vec<Object>> {
        let mut objects = Vec::new();
        if let Some((release, request)) = component.release.as_ref().zip(request) {
            let record = cluster.live.as_ref().zip(release.record_namespace.as_ref());
            objects = match record.filter(|(live, namespace)| live.has_release(&release.name, namespace)) {
                Some((live, namespace)) => live.objects_of(&release.name, namespace)?,
                None => self.post_render(release, self.render(release, request)?)?,
            };
            for object in objects.iter_mut().filter(|object| object.id.namespace.is_none()) {
                object.set_namespace(Some(&release.namespace));
            }
        }
        Ok([objects, component.manifests.clone()].concat())
    }

    fn render(&self, release: &OldRelease, request: &RenderRequest) -> Result<Vec<Object>> {
        let (release_name, namespace) = (ReleaseName::new(&release.name), Namespace::new(&release.namespace));
        let request = RenderRequest {
            release: release_name,
            namespace,
            values: Arc::new(release.values.clone()),
            ..request.clone()
        };
        let chart = self.host.helm.open(&request.chart, None)?;
        objects_in(&release.name, &self.host.helm.binary()?.template(&chart.path()?, &request, &[])?.text)
    }

    /// Helm gives no hook to a post-renderer.
    fn post_render(&self, release: &OldRelease, objects: Vec<Object>) -> Result<Vec<Object>> {
        let (hooks, mut objects): (Vec<_>, Vec<_>) =
            objects.into_iter().partition(|each| each.annotation("helm.sh/hook").is_some());
        for kustomization in &release.post_renderers {
            let stream: String =
                objects.iter().map(|object| format!("---\n{}", yaml::write(&object.to_value()))).collect();
            objects =
                objects_in(&release.name, &self.host.kustomize_program()?.build_over(kustomization, &stream, None)?)?;
        }
        Ok([objects, hooks].concat())
    }

    /// Adds what only a first compile can show: `provides`, and patches for post-renderers and for random checksums.
    pub fn amend(&self, cluster: &mut OldCluster, first: &Proof, report: &mut Report) {
        let provides = self.provided_apis(cluster, first, report);
        cluster.fields.shift_remove("provides");
        cluster.fields.extend((!provides.is_empty()).then(|| ("provides".to_owned(), json!(provides))));
        for (name, component) in &mut cluster.components {
            add_ignore_rules(&first.trace, name, component);
            let Some(release) = &component.release else { continue };
            let is_running = cluster
                .live
                .as_ref()
                .zip(release.record_namespace.as_ref())
                .is_some_and(|(live, namespace)| live.has_release(&release.name, namespace));
            let (mut patches, skipped) = (Vec::new(), skipped_crds(&first.trace, name, component));
            if !release.post_renderers.is_empty() {
                let request = first.trace.renders.get(name.as_str()).and_then(|requests| requests.first());
                // The proof reports any error.
                let plain = request.and_then(|request| self.render(release, request).ok());
                let patched = plain.clone().and_then(|plain| self.post_render(release, plain).ok());
                match plain.zip(patched).and_then(|(plain, patched)| patches_between(&plain, &patched, &release.namespace)) {
                    Some(found) => patches = found,
                    None => component.set("refuse", json!("its post-renderers or patches were not imported; write them under `patches`, and delete this line")),
                }
            }
            for allowed in first
                .comparison
                .allowed
                .iter()
                .filter(|each| is_running && each.component.as_ref().is_some_and(|own| own.as_str() == name))
            {
                if let Some(patch) = &allowed.patch {
                    patches.push(patch.clone());
                    let message = format!(
                        "a patch of `{name}` keeps the present checksum of {}, so that its pods do not restart",
                        allowed.object
                    );
                    report.push(place(message, "delete the patch when a restart suits you; until then, a change to the Secret's settings restarts nothing"));
                }
            }
            keep_random_secrets(&first.trace, name, component, report);
            for patch in patches {
                component.push("patches", patch);
            }
            for crd in skipped {
                component.push("omit", json!(crd));
            }
        }
    }

    /// Returns the APIs that the components use or ask for, and that they do not install.
    fn provided_apis(&self, cluster: &OldCluster, first: &Proof, report: &mut Report) -> BTreeSet<String> {
        let Trace { objects, renders, crds, missing_apis, .. } = &first.trace;
        let Some(live) = &cluster.live else {
            // A component that could not be compiled may be the one that installs them.
            if !first.unproved.is_empty() || missing_apis.is_empty() {
                return BTreeSet::new();
            }
            let message = "`provides` lists the APIs that resources use and that no component installs";
            report.push(place(
                message,
                "if an operator or a Job of a component creates such a CRD, move it to that component's `installsCrds`",
            ));
            return missing_apis.clone();
        };
        let is_custom = objects.iter().map(|traced| &traced.edited).filter(|object| apis::is_custom(&object.id.kind));
        let used =
            BTreeSet::from_iter(is_custom.map(|object| format!("{}/{}", object.api_version, object.id.kind.kind())));
        let files = renders.values().flatten().flat_map(|request| self.host.chart_files(&request.chart)).flatten();
        let texts = files.map(|(_, bytes)| String::from_utf8_lossy(&bytes).into_owned());
        let questions: String = texts
            .flat_map(|text| {
                Vec::from_iter(text.lines().filter(|line| line.contains("APIVersions")).map(str::to_owned))
            })
            .collect();
        let mut provided = BTreeSet::new();
        for api in &live.apis {
            let (group_version, kind) = api.rsplit_once('/').unwrap_or_default();
            if crds
                .iter()
                .any(|crd| crd.kind.kind() == kind && group_version.starts_with(&format!("{}/", crd.kind.group())))
            {
                continue;
            }
            if used.contains(api) || questions.contains(api.as_str()) {
                provided.insert(api.clone());
            } else if questions.contains(&format!("\"{group_version}\"")) {
                provided.insert(group_version.to_owned());
            }
        }
        provided
    }
}

fn objects_of<'a>(trace: &'a Trace, name: &'a str) -> impl Iterator<Item = &'a TracedObject> {
    trace.objects.iter().filter(move |traced| traced.component.as_ref().is_some_and(|each| each.as_str() == name))
}

/// The old tools accept a rule that matches nothing, and the compiler does not.
fn add_ignore_rules(trace: &Trace, name: &str, component: &mut OldComponent) {
    let is_in_git = |traced: &&TracedObject| traced.planned.is_some() && !is_random_secret(traced);
    for rule in std::mem::take(&mut component.ignore) {
        let target = Pattern::new(text(&rule["target"]));
        let has_match = objects_of(trace, name).filter(is_in_git).any(|traced| traced.edited.id.matches(&target));
        if has_match || !trace.renders.contains_key(name) {
            component.push("ignore", rule);
        }
    }
}

fn is_random_secret(traced: &TracedObject) -> bool {
    traced.edited.id.is("Secret") && !traced.random_fields.is_empty()
}

/// Leaves to the cluster each certificate or key that a chart generates, and that a Job could not generate.
fn keep_random_secrets(trace: &Trace, name: &str, component: &mut OldComponent, report: &mut Report) {
    let random = objects_of(trace, name).filter(|traced| traced.planned.is_some() && !traced.random_fields.is_empty());
    let (secrets, others): (Vec<_>, Vec<_>) = random.partition(|traced| is_random_secret(traced));
    if secrets.is_empty() {
        return;
    }
    for secret in secrets {
        let id = &secret.edited.id;
        component.push("omit", json!(id.selector()));
        report.push(place(
            format!("the chart of `{name}` generates a certificate or a key, so {id} is under `omit`, and the cluster keeps the Secret that it has"),
            "nothing renews that Secret, and a new cluster would lack it; after the handover, delete the entry and any patch for `caBundle`, and follow the hints of `aicr plan`",
        ));
    }
    for holder in
        others.iter().filter(|traced| traced.random_fields.iter().any(|field| field.last_name() == "caBundle"))
    {
        component.push("patches", bundle_removal(&holder.edited));
    }
}

/// Returns the objects of a chart's `crds/` folder as `Kind/name`, if the old tool leaves that folder out.
fn skipped_crds(trace: &Trace, name: &str, component: &OldComponent) -> BTreeSet<String> {
    let skipped =
        objects_of(trace, name).filter(|traced| component.skips_crds && crds_folder(&traced.edited).is_some());
    skipped.map(|traced| traced.edited.id.selector()).collect()
}

impl Proof {
    /// Lists the hooks that run once more, because the controller has no record of their first run.
    pub(super) fn report_hooks(&self, report: &mut Report) {
        for traced in &self.trace.objects {
            if traced.planned.is_none() || traced.is_added() || !traced.edited.is_job_or_pod() {
                continue;
            }
            let events = traced.edited.annotation("helm.sh/hook").unwrap_or_default();
            if events.contains("-install")
                && !events.contains("-upgrade")
                && let Some(component) = &traced.component
            {
                let job = traced.edited.id.selector();
                report.push(place(
                    format!("{job} of `{component}` is an install hook, and runs once more at the handover"),
                    format!("if it must not, add to `{component}`:  hooks: {{{job}: drop}}"),
                ));
            }
        }
    }
}

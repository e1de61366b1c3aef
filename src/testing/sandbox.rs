//! A project with one cluster, `c`, built up step by step. Fields are given as YAML in flow style.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

use super::memory::MemoryWorld;
use super::objects::crd;
use super::outcome::PlanOutcome;
use crate::base::diagnostic::{Report, Result};
use crate::base::digest::Digest;
use crate::base::yaml;
use crate::compile::emit::emitter::Prepared;
use crate::compile::load::project::SETTINGS_FILE;
use crate::compile::{BuildOptions, Compiler, load_project};
use crate::language::Target;
use crate::review::findings::Review;
use crate::review::fleet::compile_and_review;
use crate::review::hazard::Hazard;
use crate::store::baseline::OutputLocation;
use crate::store::history::{Baselines, Purpose};
use crate::store::snapshot::Snapshot;
use crate::store::{SHARED, TargetOutput};

#[derive(Clone)]
pub struct Sandbox {
    pub world: MemoryWorld,
    /// The cluster's fields, and under `components` each component's.
    cluster: Value,
    settings: Value,
}

fn mapping(fields: &str) -> Value {
    yaml::read_value("fields", &format!("{{{fields}}}")).unwrap()
}

impl Sandbox {
    pub fn new() -> Self {
        Self {
            world: MemoryWorld::default(),
            cluster: mapping("kind: Cluster, name: c, kubernetes: '1.34', components: {}"),
            settings: mapping("repository: 'https://git.example.com/ops.git'"),
        }
    }

    /// With a component `w` of these manifests.
    pub fn of(manifests: &str) -> Self {
        Self::new().manifests("w", manifests)
    }

    pub fn file(mut self, path: &str, text: &str) -> Self {
        self.world.work_tree.insert(path.into(), text.into());
        self
    }

    /// Adds a Recipe, an Overlay, a Chart or the like.
    pub fn document(mut self, fields: &str) -> Self {
        let all = self.world.work_tree.entry("recipes/documents.yaml".into()).or_default();
        *all += &format!("---\n{}", yaml::write(&mapping(fields)));
        self
    }

    pub fn settings(mut self, fields: &str) -> Self {
        json_patch::merge(&mut self.settings, &mapping(fields));
        self
    }

    pub fn target(self, target: Target) -> Self {
        self.settings(&format!("target: {target}"))
    }

    /// Merges fields into the cluster; `null` removes a field.
    pub fn cluster(mut self, fields: &str) -> Self {
        json_patch::merge(&mut self.cluster, &mapping(fields));
        self
    }

    /// Merges fields into the cluster's entry for a component.
    pub fn set(self, component: &str, fields: &str) -> Self {
        self.cluster(&format!("components: {{{component}: {{{fields}}}}}"))
    }

    pub fn without(self, component: &str) -> Self {
        self.cluster(&format!("components: {{{component}: null}}"))
    }

    pub fn manifests(self, component: &str, manifests: &str) -> Self {
        self.file(&format!("recipes/{component}.yaml"), manifests)
            .set(component, &format!("manifests: [{component}.yaml]"))
    }

    /// A component with a local chart of its own name, at version 1.0.0.
    pub fn chart(self, component: &str, template: &str) -> Self {
        self.file(
            &format!("recipes/{component}/Chart.yaml"),
            &format!("apiVersion: v2\nname: {component}\nversion: 1.0.0\n"),
        )
        .file(&format!("recipes/{component}/templates/all.yaml"), template)
        .set(component, &format!("chart: {{path: {component}, repository: null, version: null}}, charts: null"))
    }

    pub fn facts(self, chart: &str, fields: &str) -> Self {
        self.document(&format!("kind: Chart, name: {chart}, {fields}"))
    }

    /// A component with a linked chart of its own name, at version 1.0.0, whose contract has these fields.
    pub fn linked(self, component: &str, contract: &str) -> Self {
        let chart = "chart: {path: null, repository: 'https://charts.example.com', version: 1.0.0}, charts: linked";
        self.document(&format!("kind: Contract, chart: {component}, version: 1.0.0, {contract}")).set(component, chart)
    }

    /// The world, with the cluster and the settings written to it.
    pub fn finished_world(&self) -> MemoryWorld {
        let written = self.clone().file("recipes/cluster.yaml", &yaml::write(&self.cluster));
        written.file(SETTINGS_FILE, &yaml::write(&self.settings)).world
    }

    fn run<T>(
        &self,
        baselines: &Baselines,
        work: impl FnOnce(&Compiler, &mut Report) -> Result<T>,
    ) -> (Option<T>, Report) {
        let world = self.finished_world();
        let mut report = Report::default();
        let result = load_project(&world, &mut report).and_then(|project| {
            let options = BuildOptions::default();
            work(&Compiler::new(&world, &project, &options, project.settings.target, baselines)?, &mut report)
        });
        (report.keep(result), report)
    }

    fn build(&self) -> (Option<Arc<Prepared>>, Report) {
        self.run(&Baselines::default(), |run, report| Ok(run.plans(report, Arc::new)?.remove(0).1))
    }

    /// The plan of `c`, which must have no errors.
    #[track_caller]
    pub fn plan(&self) -> PlanOutcome {
        let (build, report) = self.build();
        let Some(build) = build else { panic!("{report}") };
        PlanOutcome { prepared: build, warnings: report.to_string() }
    }

    /// Asserts that there is an error, with all of these strings.
    #[track_caller]
    pub fn assert_refused(&self, texts: &[&str]) {
        let (build, report) = self.build();
        assert!(build.is_none(), "it compiles, and was to say {texts:?}");
        for wanted in texts {
            assert!(report.to_string().contains(wanted), "expected `{wanted}` in:\n{report}");
        }
    }

    #[track_caller]
    pub fn compile_in(&self, baselines: &Baselines) -> (TargetOutput, Review) {
        let (compiled, report) = self.run(baselines, |run, report| compile_and_review(run, "", report));
        let Some(compiled) = compiled else { panic!("{report}") };
        compiled
    }

    /// The errors and warnings of a compile.
    pub fn diagnostics_in(&self, baselines: &Baselines) -> String {
        self.run(baselines, |run, report| compile_and_review(run, "", report)).1.to_string()
    }

    /// The files of a first compile, by their paths in the project.
    #[track_caller]
    pub fn output(&self) -> BTreeMap<String, String> {
        files_of(&self.compile_in(&Baselines { purpose: Purpose::Branch(Snapshot::Empty), ..Baselines::default() }).0)
    }

    /// Compiles on top of the commit `last`.
    #[track_caller]
    pub fn compile_on_last(&self) -> (TargetOutput, Review) {
        self.compile_in(&Baselines { committed: vec![committed_output("last")], ..Baselines::default() })
    }

    /// With what it compiles to now as the commit `last`.
    #[track_caller]
    pub fn committed(mut self) -> Self {
        let files =
            if self.world.commits.contains_key("last") { files_of(&self.compile_on_last().0) } else { self.output() };
        self.world.commits.insert("last".into(), files);
        self
    }

    /// What an edit changes, once this project's output is committed.
    #[track_caller]
    pub fn review(&self, edit: impl FnOnce(Self) -> Self) -> Review {
        let mut after = edit(self.clone());
        after.world.commits.insert("last".into(), self.output());
        after.compile_on_last().1
    }

    /// The hazards of an edit.
    #[track_caller]
    pub fn hazards(&self, edit: impl FnOnce(Self) -> Self) -> Vec<Hazard> {
        self.review(edit).hazards.into_iter().map(|finding| finding.change).collect()
    }

    /// The only hazard of an edit.
    #[track_caller]
    pub fn hazard(&self, edit: impl FnOnce(Self) -> Self) -> Hazard {
        let mut hazards = self.hazards(edit);
        assert_eq!(hazards.len(), 1, "{hazards:#?}");
        hazards.remove(0)
    }

    #[track_caller]
    pub fn assert_safe(&self, edit: impl FnOnce(Self) -> Self) {
        assert_eq!(self.hazards(edit), []);
    }
}

/// The output in one of a [`MemoryWorld`]'s commits.
pub fn committed_output(commit: &str) -> OutputLocation {
    OutputLocation {
        snapshot: Snapshot::Commit { id: commit.into(), folder: String::new() },
        out: "out".into(),
        is_on_output_branch: false,
    }
}

/// The clusters' files and the shared folders that they use, by their paths in the project.
fn files_of(compiled: &TargetOutput) -> BTreeMap<String, String> {
    let mut files = BTreeMap::new();
    for (cluster, output) in &compiled.outputs {
        for (path, text) in &output.files {
            files.insert(format!("{}/{cluster}/{path}", compiled.folder), text.whole());
        }
        for (name, folder) in &output.shared {
            for (path, text) in &folder.files {
                files.insert(format!("{}/{SHARED}/{name}/{path}", compiled.folder), text.whole());
            }
        }
    }
    files
}

/// The hazards of replacing some text in a component's manifests.
#[track_caller]
pub fn hazards_of_replacing(manifests: &str, from: &str, to: &str) -> Vec<Hazard> {
    assert!(manifests.contains(from), "no `{from}` in:\n{manifests}");
    Sandbox::of(manifests).hazards(|project| project.manifests("w", &manifests.replace(from, to)))
}

/// A contract's entry for the CRD that [`crd`](super::objects::crd) gives for Widgets, with any further fields.
pub fn widget_summary(fields: &str) -> String {
    let spec = Digest::of_data(&yaml::read_value("crd", &crd("Widget", "")).unwrap()["spec"]);
    format!(
        "{{kind: example.com/Widget, plural: widgets, scope: Cluster, versions: [v1], spec: '{}', {fields}}}",
        spec.short()
    )
}

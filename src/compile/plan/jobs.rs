//! Names each Job so that it runs again exactly when it should. A Job is immutable, so a new run needs a new name.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::hook_table::{self, Events};
use super::lookup::Lookup;
use super::stage::{JobPolicy, Rerun};
use super::usage;
use crate::base::digest::Digest;
use crate::base::json::{entries, items, text};
use crate::compile::transform::Expanded;
use crate::kubernetes::{Object, Origin};
use crate::language::HookAction;
use crate::store::JOB_NAME;

/// A pod annotation for Jobs that keep their name. It hashes what the Job reads, so that a change alters the spec.
const READS: &str = "aicr.dev/reads";
/// A Job's name becomes a label of its pods.
const LONGEST_NAME: usize = 63;

/// Returns the Job to write for the object at `index`. `job` is that object without Helm's annotations.
pub fn prepare_job(
    expanded: &Expanded,
    index: usize,
    job: &Object,
    awaited_jobs: &BTreeSet<String>,
) -> (Object, JobPolicy) {
    let original = &expanded.objects[index];
    let name = &original.id.name;
    let mut document = job.to_value();
    if let Some(spec) = document["spec"].as_object_mut() {
        // Argo CD or Flux would recreate the Job, and so run it again, each time that it expired.
        spec.shift_remove("ttlSecondsAfterFinished");
    }
    if let Some(annotations) = document.pointer_mut("/spec/template/metadata/annotations") {
        hook_table::remove_overruled(annotations);
    }
    let events = Events::of(original);
    let runs_on_upgrades = events.as_ref().is_some_and(Events::at_upgrade)
        || (events.is_some() && hook_table::is_run_by_name(expanded.component, original));
    let is_chosen = matches!(hook_table::chosen_action(expanded.component, original), Some((HookAction::Run, _)));
    let rerun = match &events {
        Some(events) if !events.at_install() && !is_chosen => Rerun::OnUpgrade,
        _ if expanded.install_only_jobs.contains(&original.id) && !is_chosen => Rerun::Never,
        Some(_) if !runs_on_upgrades => Rerun::Never,
        _ => Rerun::OnChange,
    };
    let mut job_policy = JobPolicy {
        original: original.id.clone(),
        spec_name: spec_name(name, &document["spec"]),
        rerun,
        keeps_name: original.id.is("batch/Job") && awaited_jobs.contains(name) && rerun != Rerun::OnUpgrade,
        can_be_adopted: name.len() <= LONGEST_NAME && !job.metadata.contains_key("generateName"),
        is_hook: events.is_some(),
        used_alone: Vec::new(),
        is_post_hook: events.is_some_and(|events| !events.before_workloads()),
    };
    let mut reads = if runs_on_upgrades { digest_of_reads(&expanded.objects, index) } else { None };
    if rerun == Rerun::OnUpgrade {
        let used = usage::only_used_by(&expanded.objects, &BTreeSet::from([index]));
        job_policy.used_alone = used.keys().map(|each| expanded.objects[*each].id.clone()).collect();
        if !matches!(original.origin, Origin::Compiler) {
            reads = Some(Digest::of_data(&(reads, versions_of(expanded))));
        }
    }
    let written_name = match (job_policy.keeps_name, reads) {
        (true, Some(reads)) => {
            let annotation = json!({"spec": {"template": {"metadata": {"annotations": {READS: reads.short()}}}}});
            json_patch::merge(&mut document, &annotation);
            name.clone()
        }
        (true, None) => name.clone(),
        (false, Some(reads)) => Digest::of_data(&(&job_policy.spec_name, reads)).name_after(name),
        (false, None) => job_policy.spec_name.clone(),
    };
    document["metadata"]["name"] = written_name.into();
    let mut written = job.with_document(document);
    written.metadata.shift_remove("generateName");
    written.annotate(JOB_NAME, name);
    (written, job_policy)
}

/// Returns the version of a component's chart, and the images of its workloads. A change to these is an upgrade.
fn versions_of<'a>(expanded: &'a Expanded) -> BTreeSet<&'a str> {
    let pods = expanded.objects.iter().filter(|object| !object.is_job_or_pod()).filter_map(Object::pod_spec);
    let images = pods.flat_map(usage::containers).map(|container| text(&container["image"]));
    images.chain(expanded.component.chart.as_ref().map(|chart| chart.version.as_str())).collect()
}

/// Returns `name` with a hash of the spec. The hash must never change, or finished Jobs would run again.
fn spec_name(name: &str, spec: &Value) -> String {
    const DEADLINE_IN_HASH: u32 = 3600;
    let mut hashed = spec.clone();
    if hashed.is_object() && hashed["activeDeadlineSeconds"].is_null() {
        hashed["activeDeadlineSeconds"] = DEADLINE_IN_HASH.into();
    }
    Digest::of_data(&(name, hashed)).name_after(name)
}

/// Returns a hash of the component's ConfigMaps and Secrets that a Job mounts or reads, if there are any.
fn digest_of_reads(objects: &[Object], job: usize) -> Option<Digest> {
    let mut read = Vec::new();
    for index in usage::needed_by(objects, &Lookup::of(objects), job) {
        let object = &objects[index];
        if object.id.is("ConfigMap") || object.id.is("Secret") {
            read.push((&object.id, object.body.value()));
        }
    }
    read.sort_by_key(|(id, _)| *id);
    if read.is_empty() { None } else { Some(Digest::of_data(&read)) }
}

/// Returns the names that any pod may use to refer to a Job, as in `kubectl wait job/NAME`.
pub fn awaited_jobs(all: &[Expanded]) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for Expanded { objects, .. } in all {
        let lookup = Lookup::of(objects);
        for (index, object) in objects.iter().enumerate() {
            let Some(pod) = object.pod_spec() else { continue };
            let mut named: Vec<_> = usage::containers(pod).flat_map(jobs_named_in).collect();
            for needed in usage::needed_by(objects, &lookup, index) {
                let lines = entries(objects[needed].field("data")).flat_map(|(_, script)| text(script).lines());
                named.extend(
                    lines.filter(|line| line.contains("kubectl")).flat_map(|line| job_names_in_command([line])),
                );
            }
            names.extend(named.into_iter().filter(|name| *name != object.id.name));
        }
    }
    names
}

fn jobs_named_in(container: &Value) -> Vec<String> {
    let mut names =
        job_names_in_command(items(&container["command"]).iter().chain(items(&container["args"])).map(text));
    for variable in items(&container["env"]) {
        if text(&variable["name"]).split('_').any(|part| part == "JOB" || part == "JOBS") {
            names.extend(usage::words(text(&variable["value"])).map(str::to_owned));
        }
    }
    names
}

fn job_names_in_command<'a>(command: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    /// The words that precede a Job's name in a command, and how many words of flags may come between.
    const KEYWORDS: [&str; 5] = ["job", "jobs", "job-name", "job-wr", "job-we"];
    const MOST_BETWEEN: usize = 3;
    let words: Vec<_> = command.into_iter().flat_map(usage::words).collect();
    let mut names = Vec::new();
    for (index, word) in words.iter().enumerate() {
        if KEYWORDS.contains(word) {
            names.extend(words[index + 1..].iter().take(MOST_BETWEEN + 1).map(ToString::to_string));
        }
    }
    names
}

#[cfg(test)]
mod tests {

    use crate::testing::objects::{deployment, job, manifest};
    use crate::testing::sandbox::Sandbox;

    const MOUNT: &str = "volumes: [{name: v, configMap: {name: steps}}]";

    fn steps(script: &str) -> String {
        manifest("v1", "ConfigMap", "steps", "", &format!("data: {{run: {script}}}"))
    }

    #[test]
    fn a_job_has_no_ttl_and_is_named_after_its_spec() {
        let written = |manifest: &str| Sandbox::of(manifest).plan().object("Job/j");
        let plain = job("j", "", "");
        let first = written(&plain);
        assert_eq!(first["spec"].get("ttlSecondsAfterFinished"), None);
        assert_ne!(written(&plain.replace("j:1", "j:2"))["metadata"]["name"], first["metadata"]["name"]);
        assert_eq!(written(&plain.replace("name: j,", "generateName: j,"))["metadata"].get("generateName"), None);
        let annotated = written(&(plain + "    metadata: {annotations: {helm.sh/hook: test}}\n"));
        assert_eq!(annotated["spec"]["template"]["metadata"]["annotations"], serde_json::json!({}));
    }

    #[test]
    fn only_an_upgrade_hook_gets_a_new_name_when_what_it_reads_changes() {
        for (events, is_renamed) in [("post-install,post-upgrade", true), ("post-install", false), ("", false)] {
            let name = |script| {
                Sandbox::of(&(steps(script) + &job("j", events, MOUNT))).plan().object("Job/j")["metadata"]["name"]
                    .take()
            };
            assert_eq!(name("one") != name("two"), is_renamed, "{events}");
        }
    }

    #[test]
    fn a_script_that_a_pod_mounts_may_ask_for_a_job_too() {
        let manifests = steps("kubectl wait job/step") + &job("step", "post-install", "") + &deployment("web", MOUNT);
        assert_eq!(Sandbox::of(&manifests).plan().object("Job/step")["metadata"]["name"], "step");
    }

    #[test]
    fn a_job_that_a_pod_asks_for_keeps_its_name_and_changes_its_spec_instead() {
        let cases = [
            ("args: [wait, --for=condition=complete, job/step]", true),
            ("args: [job-wr, step]", true),
            ("command: [sh, -c, 'kubectl wait jobs.batch -n w step']", true),
            ("env: [{name: WAIT_FOR_JOB, value: step}]", true),
            ("args: [--mode=step]", false),
        ];
        for (container, keeps_name) in cases {
            let written = |script| {
                let waiting = deployment("web", &format!("initContainers: [{{name: hold, image: a, {container}}}]"));
                let manifests = steps(script) + &job("step", "post-install,post-upgrade", MOUNT) + &waiting;
                Sandbox::of(&manifests).plan().object("Job/step")
            };
            assert_eq!(written("one")["metadata"]["name"] == "step", keeps_name, "{container}");
            assert_eq!(written("one")["spec"] != written("two")["spec"], keeps_name, "{container}");
        }
    }
}

//! `render` and `diff --against`: one cluster's objects, printed or compared with another tool's.

use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::yaml;
use crate::compile::BuildOptions;
use crate::compile::emit::manifest::Manifest;
use crate::host::workspace::Workspace;
use crate::kubernetes::ObjectId;
use crate::publish::one_cluster::{OneCluster, compile_one};
use crate::review::against::{Comparison, objects_in};
use crate::review::hiding::Hider;

/// Returns the objects of the one cluster in `options` as a YAML stream, in the order of their stages.
pub fn render(
    workspace: &Workspace,
    options: &BuildOptions,
    component: Option<&str>,
    shows_secrets: bool,
    report: &mut Report,
) -> Result<String> {
    let host = workspace.host(options.chart_dir.as_deref());
    let cluster = compile_one(&host, &workspace.load_with(&host, report)?, options, report)?;
    let OneCluster { trace, emitted, .. } = &cluster;
    let wanted = component.map(|name| emitted.stack.component(name)).transpose()?.map(|component| &component.name);
    cluster.require_rendered(component)?;
    let hider = Hider::new(trace, emitted.stack.settings.possibly_secret_vars(), [].into_iter());
    let mut stream = String::new();
    for stage in emitted.staged.stages.iter().filter(|stage| wanted.is_none() || stage.id.component.as_ref() == wanted)
    {
        for Manifest { object, policy, .. } in emitted.manifests_in(&stage.id.to_string()) {
            stream += &format!("---\n# Stage: {}\n", stage.id);
            if shows_secrets || object.body.crd.is_some() {
                stream += &(object.head_yaml() + object.body.yaml());
            } else {
                let name = policy.job_name.clone().unwrap_or(object.id.name.clone());
                stream += &yaml::write(&hider.hidden(&ObjectId { name, ..object.id.clone() }, &object.to_value()));
            }
        }
    }
    Ok(stream)
}

/// Compares the one cluster in `options` with `manifests`, which are the name and the text of each file.
pub fn diff_against(
    workspace: &Workspace,
    options: &BuildOptions,
    manifests: &[(String, String)],
    report: &mut Report,
) -> Result<Comparison> {
    let mut theirs = Vec::new();
    for (name, text) in manifests {
        let objects = objects_in(name, text)?;
        if objects.is_empty() {
            let error = Diagnostic::error(format!("{name} has no Kubernetes object"));
            return error
                .hint("pass the other tool's rendered manifests, such as the output of `helm template`")
                .into();
        }
        theirs.extend(objects);
    }
    let host = workspace.host(options.chart_dir.as_deref());
    let cluster = compile_one(&host, &workspace.load_with(&host, report)?, options, report)?;
    cluster.require_rendered(None)?;
    let OneCluster { trace, emitted, .. } = &cluster;
    Ok(Comparison::new(&emitted.inventory.cluster, trace, emitted.stack.settings.possibly_secret_vars(), &theirs))
}

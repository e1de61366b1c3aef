//! The steps that hand a cluster over from its old tool, without deleting or restarting anything.

use super::model::OldCluster;
use super::request::OldTool;
use crate::host::kubernetes::ApiClient;
use crate::language::Target;

/// Returns the steps as Markdown. `controller` reaches the cluster that runs Argo CD, if that is known.
pub fn steps(cluster: &OldCluster, (tool, target): (OldTool, Target), out: &str, controller: Option<String>) -> String {
    let name = &cluster.name;
    let flags = cluster.live.as_ref().map(|live| live.api.flags()).unwrap_or_default();
    let kubectl = cluster.live.as_ref().map_or("kubectl".into(), |live| ApiClient::kubectl(&live.api));
    let controller = controller.unwrap_or(kubectl.clone());
    let mut steps = vec![
        ("Check that nothing would restart or be refused.".to_owned(), vec![format!("aicr diff --live {name}{flags}")]),
        (
            "Commit the sources and the output, and push them.".into(),
            vec!["git add --all && git commit --message 'Import into aicr'".into(), "aicr compile --push".into()],
        ),
    ];
    let detach = Vec::from_iter(cluster.detach.iter().map(|command| format!("{controller} {command}")));
    steps.push(match tool {
        OldTool::Helm | OldTool::Helmfile => (format!("Stop whatever runs {tool} on this cluster. Never uninstall or destroy a release."), detach),
        OldTool::Flux => ("Suspend every Kustomization and HelmRelease, and only then delete them. Deleting one that is not suspended deletes its objects. Flux itself keeps running.".into(), detach),
        OldTool::Argocd => ("Remove each Application's finalizers, and only then delete it. Deleting one with its finalizers deletes its objects. An Application of another cluster that has the same parent keeps running.".into(), detach),
    });
    let apply = format!(
        "{controller} apply {} {out}/{target}/{name}/bootstrap",
        if target == Target::Flux { "-k" } else { "-f" }
    );
    steps.push((
        "Start the new root, and repeat the second command until it succeeds.".into(),
        vec![apply, format!("aicr status {name}{flags}")],
    ));
    let releases =
        cluster.components.values().filter(|each| !each.is_disabled()).filter_map(|each| each.release.as_ref());
    let records = Vec::from_iter(releases.filter_map(|release| {
        Some(format!(
            "{kubectl} delete secret --namespace {} --selector owner=helm,name={}",
            release.record_namespace.as_ref()?,
            release.name
        ))
    }));
    if !records.is_empty() {
        steps.push(("Delete Helm's records, so that nobody can uninstall a release.".into(), records));
    }
    let mut text = format!("## Hand {name} over from {tool}\n");
    for (index, (step, commands)) in steps.iter().enumerate() {
        text += &format!("\n{}. {step}\n", index + 1);
        if !commands.is_empty() {
            text += &format!(
                "\n   ```sh\n{}   ```\n",
                String::from_iter(commands.iter().map(|command| format!("   {command}\n")))
            );
        }
    }
    text
}

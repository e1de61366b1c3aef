//! `import --from`, on files. The old tools themselves evaluate them.

mod argocd;
mod flux;
mod helmfile;

use serde_json::Value;

use crate::support::{Project, deployment, manifest};

const PASSWORD: &str = "hunter2hunter2";

/// A repository named `project` with a chart that prints its values.
fn repository() -> Project {
    let project = Project::empty();
    project.write("charts/app/Chart.yaml", "apiVersion: v2\nname: app\nversion: 1.0.0\n");
    let values = "data: {values: {{ omit .Values \"password\" | toJson | quote }}}";
    let secret =
        manifest("v1", "Secret", "'{{ .Release.Name }}'", "", "stringData: {password: '{{ .Values.password }}'}");
    let template = manifest("v1", "ConfigMap", "'{{ .Release.Name }}'", "", values) + &deployment("web", "");
    project.write(
        "charts/app/templates/all.yaml",
        &format!("{template}{{{{ if .Values.password }}}}\n{secret}{{{{ end }}}}\n"),
    );
    project.commit_all();
    project.git("remote add origin https://git.example.com/team/project.git");
    project
}

#[track_caller]
fn values_of(project: &Project, cluster: &str, component: &str) -> Value {
    crate::support::parse(&project.aicr(&format!("values {cluster} {component}")).ok().stdout)
}

fn only_new_files(project: &Project) -> bool {
    let changed = project.git("status --porcelain");
    changed.lines().all(|line| ["?? aicr.yaml", "?? recipes/", "?? overlays/"].contains(&line))
}

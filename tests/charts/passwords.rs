//! Charts that make up their own passwords.

use crate::support::{Project, Run};

/// A Secret that is made unless `condition` holds, and a Deployment with its checksum that reads `name`.
fn chart(secret: &str, condition: &str, name: &str) -> String {
    format!(
        r#"{{{{ if not ({condition}) }}}}
apiVersion: v1
kind: Secret
metadata: {{name: {secret}}}
stringData: {{password: {{{{ randAlphaNum 20 | quote }}}}, unused: x}}
{{{{ end }}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{name: {secret}}}
spec:
  selector: {{matchLabels: {{app: a}}}}
  template:
    metadata:
      labels: {{app: a}}
      annotations: {{checksum/secret: {{{{ if {condition} }}}}none{{{{ else }}}}x{{{{ randAlphaNum 8 }}}}{{{{ end }}}} }}
    spec:
      containers:
        - {{name: a, image: a, env: [{{name: A, valueFrom: {{secretKeyRef: {{name: {{{{ {name} | default "{secret}" }}}}, key: password}}}}}}]}}
---
"#
    )
}

fn project(template: &str, defaults: &str) -> Project {
    let project = Project::with("kind: Cluster\nname: c\nkubernetes: 1.34\ncomponents:\n  w:\n    chart: {path: w}\n");
    project.chart("w", template);
    project.write("recipes/w/values.yaml", defaults);
    project
}

/// Pastes each distinct line that is offered, and compiles.
#[track_caller]
fn paste(project: &Project, refusal: &Run) {
    let mut lines: Vec<_> =
        refusal.stderr.lines().filter_map(|line| Some(line.split_once("hint: ")?.1.split_once(":  ")?.1)).collect();
    lines.sort();
    lines.dedup();
    for line in lines {
        project.append("recipes/main.yaml", &format!("    {line}\n"));
    }
    project.compile();
}

#[test]
#[ignore = "needs helm"]
fn one_message_names_the_value_and_the_keys_and_its_line_works() {
    for (condition, name, defaults, value) in [
        (
            ".Values.auth.existingSecret",
            ".Values.auth.existingSecret",
            "auth: {existingSecret: ''}\ntls: {existingSecret: ''}",
            "auth.existingSecret",
        ),
        (".Values.loginSecretName", ".Values.loginSecretName", "# loginSecretName:", "loginSecretName"),
        ("not .Values.secret.create", ".Values.secret.name", "secret: {create: true, name: ''}", "secret.name"),
    ] {
        let project = project(&chart("db", condition, name), defaults);
        let refusal = project
            .aicr("compile")
            .refused(&format!("the chart's `{value}`"))
            .says("with the keys: password\n")
            .omits("allowSecrets");
        assert_eq!(refusal.stderr.matches("error").count(), 1, "{}", refusal.stderr);
        paste(&project, &refusal);
    }
}

#[test]
#[ignore = "needs helm"]
fn each_cause_has_its_message_and_one_without_a_value_is_left_out() {
    let with_value = |secret: &str| {
        let value = format!(".Values.{secret}.existingSecret");
        chart(secret, &value, &value)
    };
    let all = with_value("db") + &with_value("cache") + &chart("fixed", "false", r#""""#);
    let project = project(&all, "db: {existingSecret: ''}\ncache: {existingSecret: ''}");
    let refusal = project.aicr("compile").refused("omit: [Secret/fixed]").says("Secret fixed in w");
    assert_eq!(refusal.stderr.matches("error").count(), 3, "{}", refusal.stderr);
    paste(&project, &refusal);
}

#[test]
#[ignore = "needs helm and the test data"]
fn real_grafana_is_told_its_own_value() {
    let chart = "{repository: 'https://charts.example.com', name: kube-prometheus-stack, version: 82.8.0}";
    let cluster = format!("kind: Cluster\nname: c\nkubernetes: 1.34\ncomponents:\n  w:\n    chart: {chart}\n");
    let project = Project::with(&cluster).using_real_charts();
    let refusal = project
        .aicr("compile")
        .refused("`grafana.admin.existingSecret`")
        .says("with the keys: admin-password, admin-user");
    paste(&project, &refusal);
}

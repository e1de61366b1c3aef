//! Charts that generate passwords, keys and certificates.

use crate::support::{CONFIG_MAP, Project, Run, deployment, job};

/// A Secret that is made unless `condition` holds, and a Deployment with its checksum that reads `name`.
fn chart(secret: &str, condition: &str, name: &str) -> String {
    format!(
        r#"{{{{ if not ({condition}) }}}}
apiVersion: v1
kind: Secret
metadata: {{name: {secret}}}
stringData: {{password: {{{{ genPrivateKey "ed25519" | quote }}}}, unused: x}}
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
      annotations: {{checksum/secret: {{{{ if {condition} }}}}none{{{{ else }}}}x{{{{ genPrivateKey "ed25519" | sha256sum }}}}{{{{ end }}}} }}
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

const GENERATED: &str = r#"
{{ define "secret" }}
apiVersion: v1
kind: Secret
metadata: {name: db}
stringData: {password: {{ PASSWORD | quote }}, user: {{ .Values.user }}}
{{ end }}
{{ include "secret" . }}
"#;

fn generating(password: &str, annotations: &str) -> Project {
    let workload = deployment("app", "volumes: [{name: v, configMap: {name: settings}}]");
    let workload = workload.replace("      labels:", &format!("      annotations: {{{annotations} }}\n      labels:"));
    project(&format!("{}{workload}---\n{CONFIG_MAP}", GENERATED.replace("PASSWORD", password)), "user: app")
}

#[test]
#[ignore = "needs helm"]
fn a_checksum_follows_the_settings_and_a_random_annotation_the_configuration() {
    let project =
        generating("randAlphaNum 20", r#"checksum: '{{ include "secret" . | sha1sum }}', rollme: {{ randAlpha 5 }}"#);
    let annotations = || {
        project.compile().omits("warning");
        let all = project.object("Deployment", "app")["spec"]["template"]["metadata"]["annotations"].take();
        [all["checksum"].clone(), all["rollme"].clone()]
    };
    let first = annotations();
    project.aicr("plan").ok().says("generated Secret/db").says("it needs a backup");
    Run::of(project.aicr_command("compile --check").env("AICR_CACHE_DIR", project.home.path().join("new"))).ok();
    project.write("recipes/w/values.yaml", "user: root");
    let second = annotations();
    assert!(second[0] != first[0] && second[1] == first[1]);
    project.replace("recipes/w/templates/all.yaml", "{a: b}", "{a: c}");
    assert_ne!(annotations()[1], first[1]);
}

#[test]
#[ignore = "needs helm"]
fn a_value_that_the_job_would_get_wrong_or_that_leaves_the_secret_is_refused() {
    for password in [
        "randAlphaNum 20 | shuffle",
        "randBytes 24 | urlquery",
        "htpasswd `a` (randAlpha 9)",
        "print (randAlpha 9) now.Year",
        "randInt 0 99999 | toString",
    ] {
        generating(password, "").aicr("compile").refused("a Job cannot generate");
    }
    let project = generating("randAlphaNum 20", "");
    project.replace("recipes/w/templates/all.yaml", "{a: b}", "{a: {{ randAlpha 9 }} }");
    project.aicr("compile").refused("`data.a` of ConfigMap/settings");
    generating("randAlpha 9", "config: 'token {{ randAlpha 9 }}'").aicr("compile").refused("annotations.config`");
    let shared = generating("$.Values.token", "token: {{ $.Values.token }}");
    shared.replace(
        "recipes/w/templates/all.yaml",
        "{{ include",
        "{{ $_ := set .Values `token` (randAlpha 12) }}{{ include",
    );
    shared.aicr("compile").refused("annotations.token`");
}

#[test]
#[ignore = "needs helm"]
fn a_credential_of_the_user_never_reaches_git_beside_a_generated_one() {
    let project = generating("randAlphaNum 20", "");
    project.append("recipes/main.yaml", "    values: {user: 'x9Kq2mPz7Lw4Rt8Vb3Nc'}\n");
    project.aicr("compile").refused("the Secret db of `w` contains data").omits("x9Kq");
    project.define("chart: {path: w}, patches: [{target: Secret, merge: {stringData: {bind: plainwords}}}]");
    project.aicr("compile").refused("the Secret db of `w` contains data");
    project.define("chart: {path: w}");
    project.replace("recipes/w/templates/all.yaml", "stringData:", "type: kubernetes.io/basic-auth\nstringData:");
    project.compile();
}

#[test]
#[ignore = "needs helm"]
fn a_secret_that_leaves_git_must_be_retained_first() {
    let project = generating("default (randAlphaNum 20) .Values.password", "");
    let with = |fields: &str| project.define(&format!("chart: {{path: w}}, {fields}"));
    with("values: {password: hunter2}, allowSecrets: [db]");
    project.compile();
    project.commit_all();
    with("");
    project.aicr("compile").refused("retain: [Secret/db]");
    with("values: {password: hunter2}, allowSecrets: [db], retain: [Secret/db]");
    project.compile();
    project.commit_all();
    with("");
    project.compile();
}

#[test]
#[ignore = "needs helm"]
fn a_value_that_strands_another_reader_is_not_offered() {
    let both = ".Values.global.existingSecret | default .Values.auth.existingSecret";
    let reader = deployment(
        "parent",
        "volumes: [{name: v, secret: {secretName: '{{ .Values.auth.existingSecret | default `db` }}'}}]",
    );
    let project = project(
        &(chart("db", &format!("({both})"), both) + &reader),
        "global: {existingSecret: ''}\nauth: {existingSecret: ''}",
    );
    project.aicr("compile").refused("`auth.existingSecret`");
    project.replace(
        "recipes/w/templates/all.yaml",
        ".Values.auth.existingSecret | default `db`",
        ".Values.global.existingSecret | default `db`",
    );
    project.aicr("compile").refused("`global.existingSecret`");
}

const WEBHOOK: &str = r#"
{{ $ca := genCA "gate" 365 }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: gate}
webhooks:
- name: gate.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig:
    service: {name: gate, namespace: w}
    {{ if not (CONDITION) }}caBundle: {{ $ca.Cert | b64enc }}{{ end }}
---
{{ if CONDITION }}
{apiVersion: cert-manager.io/v1, kind: Certificate, metadata: {name: gate}, spec: {secretName: tls}}
{{ else }}
{apiVersion: v1, kind: Secret, metadata: {name: tls}, data: {tls.crt: {{ b64enc $ca.Cert }}, tls.key: {{ b64enc $ca.Key }} }}
{{ end }}
"#;

fn with_webhook(condition: &str, defaults: &str) -> Project {
    let project = project(&WEBHOOK.replace("CONDITION", condition), defaults);
    project.replace("recipes/main.yaml", "components:", "provides: [cert-manager.io/v1]\ncomponents:");
    project
}

#[test]
#[ignore = "needs helm"]
fn the_switch_for_cert_manager_is_found_whatever_its_form() {
    for (condition, defaults, values) in [
        (".Values.pki.external", "pki: {external: false}\ntls: {insecure: false}", "{pki: {external: true}}"),
        (r#"eq .Values.tls.engine "cert-manager""#, "tls: {engine: helm}", "{tls: {engine: cert-manager}}"),
        (
            "and .Values.certManager (not .Values.generate)",
            "certManager: false\ngenerate: true",
            "{certManager: true, generate: false}",
        ),
    ] {
        let project = with_webhook(condition, defaults);
        paste(&project, &project.aicr("compile").refused(&format!("values: {values}")));
    }
}

#[test]
#[ignore = "needs helm"]
fn without_a_switch_the_certificate_to_add_is_printed() {
    let project = with_webhook("false", "");
    let mut refusal = project.aicr("compile").refused("save this as w-certificate.yaml:  ");
    let line = refusal.stderr.lines().find(|line| line.contains("save this")).unwrap().to_owned();
    project.write("recipes/w-certificate.yaml", line.split_once(":  ").unwrap().1);
    refusal.stderr = refusal.stderr.replace(&line, "");
    paste(&project, &refusal);
    assert_eq!(project.object("Certificate", "tls")["spec"]["dnsNames"][0], "gate.w.svc");
    let webhook = project.object("ValidatingWebhookConfiguration", "gate");
    assert_eq!(webhook["metadata"]["annotations"]["cert-manager.io/inject-ca-from"], "w/tls");
}

#[test]
#[ignore = "needs helm"]
fn a_job_with_a_random_name_or_for_upgrades_only_needs_no_setting() {
    let only_on_upgrade = format!(
        "{{{{ if .Release.IsUpgrade }}}}\n{}{{{{ else }}}}\n{}{{{{ end }}}}\n",
        job("migrate", "", ""),
        job("init", "", "")
    );
    let random = job("seed", "post-install", "").replace("name: seed,", "name: 'seed-{{ randAlpha 5 | lower }}',");
    let project = project(&(deployment("app", "") + &only_on_upgrade), "");
    project.write("recipes/w/templates/seed.yaml", &random);
    project.compile().omits("warning");
    assert!(project.find("Job", "seed-").is_some() && project.find("Job", "migrate").is_none());
    project.commit_all();
    project.replace("recipes/w/Chart.yaml", "1.0.0", "1.1.0");
    project.replace("recipes/w/templates/all.yaml", "init:1", "init:2");
    project.compile();
    project.commit_all();
    assert!(project.find("Job", "migrate").is_some());
    assert_eq!(project.object("Job", "init")["metadata"]["name"], "init");
    project.aicr("compile --tidy").ok();
    assert!(project.find("Job", "migrate").is_none());
}

#[test]
#[ignore = "needs helm and the test data"]
fn real_grafana_needs_no_setting() {
    let chart = "{repository: 'https://charts.example.com', name: kube-prometheus-stack, version: 82.8.0}";
    let cluster = format!("kind: Cluster\nname: c\nkubernetes: 1.34\ncomponents:\n  w:\n    chart: {chart}\n");
    Project::with(&cluster).using_real_charts().aicr("plan").ok().says("generated Secret/w-grafana");
}

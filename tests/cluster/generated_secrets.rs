//! The Jobs that generate Secrets, run with their own ServiceAccounts against a real API server.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::harness::api::namespace;
use crate::harness::kubelet::command_as;
use crate::harness::kubernetes::Kubernetes;
use crate::harness::until;
use crate::support::{Project, Run, items, sha256, text};

/// The text around the password has every character that a shell or a kubelet would act on.
const TEMPLATE: &str = r#"
{{ $password := randAlphaNum 24 }}
apiVersion: v1
kind: Secret
metadata: {name: db, labels: {team: a}, annotations: {note: "$(HOME) $$"}}
data:
  password: {{ $password | b64enc }}
  hash: {{ $password | sha256sum | trunc 40 | upper | b64enc }}
  fernet: {{ randAlphaNum 32 | b64enc | b64enc }}
  raw: {{ randBytes 16 }}
  pin: {{ randNumeric 6 | b64enc }}
  id: {{ uuidv4 | b64enc }}
  hex: {{ $hex := "" }}{{ range until 32 }}{{ $hex = print $hex (mod (randNumeric 4 | atoi) 16 | printf "%x") }}{{ end }}{{ b64enc $hex }}
  short: {{ $short := uuidv4 | replace "-" "" | substr 2 22 }}{{ b64enc $short }}
  suffixed: {{ printf "%s-prod" uuidv4 | b64enc }}
  safe: {{ randBytes 30 | replace "+" "-" | replace "/" "_" | b64enc }}
  optional: "{{ if .Values.auth }}{{ randAlpha 8 | b64enc }}{{ end }}"
  user: {{ .Values.user | b64enc }}
---
apiVersion: v1
kind: Secret
metadata: {name: client}
stringData:
  app.conf: |
    level = {{ .Values.level }} # '$(HOME)' "`id`" \ * é
    login = "{{ $password }}"
    peer = "{{ randAlpha 1 | lower }}{{ randAlphaNum 9 }}"
"#;

struct Lab {
    cluster: Kubernetes,
    project: Project,
}

impl Lab {
    /// Compiles and commits, applies the output, and runs its Jobs. Returns the Jobs' runs.
    fn deploy(&self, values: &str) -> Vec<Run> {
        self.project.define(&format!("chart: {{path: w}}, values: {{{values}}}"));
        self.project.compile();
        self.project.commit_all();
        let objects = self.project.objects("argocd", "c").into_iter().map(|(_, object)| object);
        let (jobs, others): (Vec<_>, Vec<_>) = objects.partition(|object| object["kind"] == "Job");
        self.cluster.api.apply(&namespace("w"));
        self.cluster.api.apply_all(&others);
        jobs.iter().map(|job| self.run(job)).collect()
    }

    fn run(&self, job: &Value) -> Run {
        let pod = &job["spec"]["template"]["spec"];
        let words: Vec<_> = items(&pod["containers"][0]["command"]).iter().map(text).collect();
        assert!(!pod.to_string().contains("$(") && !pod.to_string().contains("$$"), "a kubelet would rewrite this");
        let mut command = command_as(&self.cluster.api, self.cluster.folder(), job, pod, words[0]).unwrap();
        Run::of(command.args(&words[1..]))
    }

    fn data(&self, name: &str) -> BTreeMap<String, Vec<u8>> {
        let secret = self.cluster.api.get(&path(name)).unwrap();
        secret["data"]
            .as_object()
            .unwrap()
            .iter()
            .map(|(key, value)| (key.clone(), STANDARD.decode(text(value)).unwrap()))
            .collect()
    }

    fn value(&self, name: &str, key: &str) -> String {
        String::from_utf8(self.data(name)[key].clone()).unwrap()
    }
}

fn path(name: &str) -> String {
    format!("/api/v1/namespaces/w/secrets/{name}")
}

#[track_caller]
fn assert_shape(value: &str, shape: &str) {
    assert!(regex::Regex::new(&format!("^{shape}$")).unwrap().is_match(value), "{value:?} is not {shape}");
}

#[test]
#[ignore = "needs a cluster"]
fn a_secret_is_generated_once_and_only_its_settings_change_later() {
    let lab = Lab { cluster: Kubernetes::bare(), project: Project::of_chart(TEMPLATE, "") };
    let api = &lab.cluster.api;
    lab.project.write("recipes/w/values.yaml", "user: app\nlevel: info\n");
    let runs = lab.deploy("");
    assert_eq!(runs.len(), 1, "a first install has no Job that can update a Secret");
    let password = lab.value("db", "password");
    for run in runs {
        run.ok().omits(&password);
    }
    assert_shape(&password, "[A-Za-z0-9]{24}");
    assert!(!password.contains("aB3aB3") && lab.project.tree("out").values().all(|file| !file.contains("aB3aB3")));
    assert_eq!(lab.value("db", "hash"), sha256(&password)[..40].to_uppercase());
    assert_eq!([STANDARD.decode(lab.value("db", "fernet")).unwrap().len(), lab.data("db")["raw"].len()], [32, 16]);
    assert_shape(&lab.value("db", "pin"), "[0-9]{6}");
    assert_shape(&lab.value("db", "hex"), "[0-9a-f]{32}");
    assert_shape(&lab.value("db", "id"), "[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}");
    assert_shape(&lab.value("db", "short"), "[0-9a-f]{20}");
    assert_shape(&lab.value("db", "safe"), "[A-Za-z0-9_-]{40}");
    let start = regex::escape(&format!("level = info # '$(HOME)' \"`id`\" \\ * é\nlogin = \"{password}\"\n"));
    assert_shape(&lab.value("client", "app.conf"), &format!("{start}peer = \"[a-z][A-Za-z0-9]{{9}}\"\n"));
    let metadata = api.get(&path("db")).unwrap()["metadata"].take();
    assert_eq!([&metadata["labels"]["team"], &metadata["annotations"]["note"]], ["a", "$(HOME) $$"]);

    let generator = api.as_account("w", "aicr-create-secrets-w");
    let other = json!({"metadata": {"name": "other"}});
    until("the policy", || generator.post("/api/v1/namespaces/w/secrets?dryRun=All", &other).is_err());
    assert!(generator.patch(&path("db"), &json!({})).is_err() && generator.delete(&path("db")).is_err());

    // A lost Secret gets the password that the other still has, even if that was changed by hand.
    api.delete(&path("client")).unwrap();
    api.patch(&path("db"), &json!({"stringData": {"password": "r0tated &$"}})).unwrap();
    let db = lab.data("db");
    lab.deploy("").remove(0).ok();
    let file = lab.value("client", "app.conf");
    assert!(file.contains("login = \"r0tated &$\"\n") && lab.data("db") == db, "{file}");

    lab.project.replace(
        "recipes/w/templates/all.yaml",
        "  user:",
        "  url: {{ print \"db://app:\" $short \"@db\" | b64enc }}\n  user:",
    );
    for run in lab.deploy("user: root, level: debug") {
        run.ok();
    }
    assert_eq!(lab.value("client", "app.conf"), file.replace("info", "debug"));
    let mut wanted = db.clone();
    wanted.insert("user".into(), "root".into());
    wanted.insert("url".into(), format!("db://app:{}@db", lab.value("db", "short")).into());
    assert_eq!(lab.data("db"), wanted);

    for run in lab.deploy("level: debug, auth: true") {
        run.ok();
    }
    let optional = lab.value("db", "optional");
    assert_shape(&optional, "[A-Za-z]{8}");
    lab.project.replace("recipes/w/templates/all.yaml", "  user: {{ .Values.user | b64enc }}\n", "");
    for run in lab.deploy("level: debug") {
        run.ok();
    }
    assert!(!lab.data("db").contains_key("user") && lab.data("db")["password"] == db["password"]);
    assert_eq!(lab.value("db", "optional"), optional);

    let file = lab.value("client", "app.conf");
    lab.project.replace("recipes/w/templates/all.yaml", "peer = ", "member = ");
    lab.deploy("level: debug").remove(1).exits(1).says("Cannot find the generated value in the key app.conf");
    assert_eq!(lab.value("client", "app.conf"), file);

    // A password cannot be made to match its stored hash.
    api.delete(&path("client")).unwrap();
    api.patch(&path("db"), &json!({"data": {"password": null}})).unwrap();
    lab.deploy("level: debug").remove(1).exits(1).says("cannot be computed from the key hash");
}

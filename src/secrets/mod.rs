//! Detects credentials by their location, name and format.
//! Certainly secret values are refused in the output. Possibly secret values are hidden in reports and messages.

mod diagnostics;
mod mask;
mod names;
mod redact;
pub mod settings;
mod shapes;

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::base::json::{entries, items, text};
use crate::base::words::{pattern, typos_between};
pub use mask::Mask;
use names::{Meaning, meaning_of};
pub use redact::without_possible_secrets;
pub use shapes::{HIDDEN, decoded, has_login, is_setting, is_url_with_credential, without_credentials, without_login};
use shapes::{SHORTEST_SECRET, holds_credential, is_certainly_secret, is_substituted, looks_like_secret};

const SHORTEST_CIPHERTEXT: usize = 24;

pub fn is_sensitive_name(name: &str) -> bool {
    meaning_of(name) != Meaning::Harmless
}

/// Whether YAML or JSON text appears to contain a Secret, even a misspelt Secret.
pub fn mentions_secret(text: &str) -> bool {
    static SIGN: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"(?i-u)\bkind\\?["']?\s*:\s*\\?["']?Secrets?\b|\bstring_?data\\?["']?\s*:"#));
    SIGN.is_match(text)
}

/// Returns the `data` field of a Secret and the `stringData` field of any mapping, allowing for one typo.
fn payload_fields(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    let is_secret = value["kind"].as_str().is_some_and(|kind| kind.len() < 9 && typos_between(kind, "Secret") <= 1);
    entries(value).filter(move |(key, _)| {
        (is_secret && typos_between(key, "data") <= 1)
            || (key.len() > 8 && key.len() < 12 && typos_between(key, "stringData") <= 1)
    })
}

/// A string or number, with what its location says about it.
#[derive(Clone, Copy, Default)]
struct Leaf<'a> {
    path: &'a [String],
    text: &'a str,
    /// What the scalar's name suggests. The name is its key, or the environment variable or flag that it sets.
    meaning: Meaning,
    is_under_sensitive_name: bool,
    is_payload: bool,
}

/// Calls `visitor` with each string and number in `value`. `around` is what the keys above `value` say about it.
fn visit(value: &Value, around: Leaf, path: &mut Vec<String>, visitor: &mut dyn FnMut(Leaf)) {
    let Leaf { meaning, is_under_sensitive_name, is_payload, .. } = around;
    if value.is_string() || value.is_number() {
        let text = value.as_str().map_or_else(|| value.to_string().into(), std::borrow::Cow::from);
        return visitor(Leaf { path, text: &text, ..around });
    }
    let payload_keys: Vec<_> = payload_fields(value).map(|(key, _)| key).collect();
    for (key, field) in entries(value) {
        let name = if key == "value" { value["name"].as_str().or(value["key"].as_str()).unwrap_or(key) } else { key };
        // A Secret reference has a name, key and namespace. The other fields configure how a token or key is made.
        const HARMLESS: [&str; 7] = ["name", "key", "namespace", "audience", "algorithm", "encoding", "rotationPolicy"];
        let is_reference = HARMLESS.contains(&name) || name.ends_with("Name");
        // An `auth` section is mostly settings that reviewers need, and its credentials have recognizable names.
        let is_in_section =
            meaning != Meaning::Harmless && !path.last().is_some_and(|last| last.to_lowercase().contains("auth"));
        // A policy that generates a Secret nests the whole object, including these fields, under `data`.
        let is_head = ["apiVersion", "kind", "metadata", "type"].contains(&name);
        let inner = Leaf {
            // In `password: {value: …}`, the parent key names the value.
            meaning: if name == "value" { meaning } else { meaning_of(name) },
            is_under_sensitive_name: !is_reference && (is_under_sensitive_name || is_in_section),
            is_payload: (is_payload && !is_head) || payload_keys.contains(&key),
            ..around
        };
        path.push(key.clone());
        visit(field, inner, path, visitor);
        path.pop();
    }
    for (index, item) in items(value).iter().enumerate() {
        let flag = text(&value[index.wrapping_sub(1)]);
        let follows_flag = flag.starts_with("--") && !flag.contains('=') && !text(item).starts_with('-');
        let meaning = if follows_flag { meaning_of(flag) } else { meaning };
        // The argument after a flag may be a subcommand instead of the flag's value.
        let meaning =
            if follows_flag && looks_like_secret(text(item)) { meaning } else { meaning.min(Meaning::Possible) };
        path.push(index.to_string());
        visit(item, Leaf { meaning, ..around }, path, visitor);
        path.pop();
    }
}

/// Returns the scalars in `value` that `is_wanted` accepts, as strings.
fn strings_where(value: &Value, is_wanted: impl Fn(Leaf) -> bool) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    visit(value, Leaf::default(), &mut Vec::new(), &mut |leaf| {
        if is_wanted(leaf) {
            found.insert(leaf.text.to_owned());
        }
    });
    found
}

/// Returns the paths of the values that certainly are or contain credentials, including the `known` credentials.
/// `parse` parses YAML that is embedded in a string.
pub fn find_certain_secrets(
    value: &Value,
    known: &BTreeSet<String>,
    parse: &dyn Fn(&str) -> Vec<Value>,
) -> Vec<Vec<String>> {
    let mut found = Vec::new();
    visit(value, Leaf::default(), &mut Vec::new(), &mut |leaf| {
        let embeds_secret = || {
            let has_payload = |document: &Value| !payloads_in(document).is_empty();
            mentions_secret(leaf.text) && parse(&without_template_actions(leaf.text)).iter().any(has_payload)
        };
        let is_encrypted = leaf.path.iter().any(|key| key == "encryptedData" || key == "sops")
            || leaf.path.last().is_some_and(|key| key.starts_with("encrypted"))
            || (leaf.path.iter().any(|key| key.starts_with("encrypted")) && leaf.text.len() >= SHORTEST_CIPHERTEXT);
        if is_encrypted {
            return;
        }
        let is_named = is_certainly_secret(leaf.meaning, leaf.text) && !leaf.text.trim().contains('\n');
        // In a `…Ref`, a "known credential" may be just the name of a Secret's key.
        let is_in_reference =
            leaf.path.iter().nth_back(1).is_some_and(|parent| parent.ends_with("Ref")) || names_a_secret(leaf.path);
        let is_known = !is_in_reference && known.iter().any(|credential| is_found_in(leaf.text, credential));
        let is_literal_payload = leaf.is_payload && !is_substituted(leaf.text);
        if is_literal_payload || is_named || is_known || holds_credential(leaf.text) || embeds_secret() {
            found.push(leaf.path.to_vec());
        }
    });
    found
}

/// Returns the names of the Secrets that an object refers to.
pub fn secret_names_in(value: &Value) -> BTreeSet<String> {
    strings_where(value, |leaf| names_a_secret(leaf.path))
}

fn names_a_secret(path: &[String]) -> bool {
    let mut keys = path.iter().rev().filter(|key| key.parse::<usize>().is_err()).map(|key| key.to_lowercase());
    let (last, parent) = (keys.next().unwrap_or_default(), keys.next().unwrap_or_default());
    last.ends_with("secretname") || last == "existingsecret" || (last == "name" && parent.contains("secret"))
}

/// Makes a Go template parseable as YAML: drops lines that are only an action, and replaces other actions.
fn without_template_actions(template: &str) -> String {
    static LINE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?m)^[ \t]*\{\{[^\n]*\}\}[ \t]*$"));
    static ACTION: LazyLock<Regex> = LazyLock::new(|| pattern(r"\{\{.*?\}\}"));
    ACTION.replace_all(&LINE.replace_all(template, ""), "$$(filled)").into()
}

/// Whether `text` contains `credential`. A plain word such as `postgres` is too common, so it must match exactly.
fn is_found_in(text: &str, credential: &str) -> bool {
    let is_plain_word = credential.len() < 12 && credential.bytes().all(|byte| byte.is_ascii_lowercase());
    if is_plain_word { text == credential } else { text.contains(credential) }
}

/// Returns the [`certain_secrets`] that mix letters and digits, and so are unlikely to occur by chance.
pub fn distinctive_secrets(value: &Value) -> BTreeSet<String> {
    certain_secrets(value).into_iter().filter(|text| looks_like_secret(text)).collect()
}

/// Returns all strings except names, images and simple settings. For values known to contain a credential somewhere.
pub fn all_strings_in(value: &Value) -> BTreeSet<String> {
    strings_where(value, |leaf| {
        let is_name = leaf.path.first().is_none_or(|key| key != "data")
            && leaf.path.last().is_some_and(|key| key == "name" || key == "image");
        !is_name && !is_setting(leaf.text)
    })
}

/// Returns the strings that are certainly secret by their name, and long enough to be recognized elsewhere.
pub fn certain_secrets(value: &Value) -> BTreeSet<String> {
    strings_where(value, |leaf| leaf.text.len() >= SHORTEST_SECRET && is_certainly_secret(leaf.meaning, leaf.text))
}

/// Returns the payloads of all Secrets nested in a value, both as written and base64-decoded.
pub fn payloads_in(value: &Value) -> BTreeSet<String> {
    let written = strings_where(value, |leaf| leaf.is_payload && !is_substituted(leaf.text));
    written.into_iter().flat_map(|payload| decoded(&payload).into_iter().chain([payload])).collect()
}

/// Returns the strings that are possibly secret by their location or name.
pub fn possible_secrets_in(value: &Value) -> BTreeSet<String> {
    strings_where(value, |leaf| {
        let is_named = leaf.is_under_sensitive_name || leaf.meaning != Meaning::Harmless;
        ((leaf.is_payload || is_named) && !is_setting(leaf.text)) || mentions_secret(leaf.text)
    })
}

#[cfg(test)]
mod tests {

    use serde_json::json;

    use super::*;

    const RANDOM: &str = "q7Zx2Lp9Rt4Vb8Nc3Kd6Wf1H";

    fn is_refused(value: &Value) -> bool {
        !find_certain_secrets(value, &BTreeSet::new(), &crate::base::yaml::documents_in).is_empty()
    }

    fn shown(value: &Value) -> String {
        Mask { values: possible_secrets_in(value), payloads: BTreeSet::new() }.value(value).to_string()
    }

    fn assert_refused_and_hidden(value: &Value) {
        assert!(is_refused(value), "{value}");
        assert!(!shown(value).contains("hunter"), "{}", shown(value));
    }

    #[test]
    fn certain_secrets_are_refused_and_hidden() {
        let secret = json!({"kind": "Secret", "stringData": {"a": "hunter"}});
        for value in [
            json!({"dbPassword": "hunter"}),
            json!({"env": [{"name": "SMTP_PASSWD", "value": "hunter"}]}),
            json!({"args": ["--admin-token", "hunter2"]}),
            json!({"AWS_SECRET_ACCESS_KEY": format!("/hunter{RANDOM}")}),
            json!({"REGISTRY_PULL_PASSWORD": "super-secret-hunter"}),
            json!({"DB_PASS": "$2a$hunter"}),
            json!({"a": {"kind": "Secret", "stringData": {"a": "hunter in ${HOME}"}}}),
            json!({"a": "app:hunter2@tcp(db:3306)/app"}),
            json!({"a": "curl -u admin:hunter2 localhost"}),
            json!({"a": "mysql -h db -phunter2"}),
            json!({"a": "<password>hunter2</password>"}),
            json!({"a": "port 1\nrequirepass hunter2\n"}),
            json!({"a": "- name: DB_PASSWORD\n  value: hunter2\n"}),
            json!({"args": ["--admin-token=hunter2"]}),
            json!({"ini": "user = a\npassword = hunter2\n"}),
            json!({"a": "postgres://app:hunter@db/app"}),
            json!({"a": "https://bob@example.com:hun/hunter@git.example.com/"}),
            json!({"a": format!("https://hunter{RANDOM}@git.example.com/")}),
            json!({"a": format!("see hf_hunter{RANDOM}")}),
            json!({"a": format!("-----BEGIN RSA {0} KEY-----\nhunter{RANDOM}\n-----END", "PRIVATE")}),
            json!({"signingKey": format!("hunter{RANDOM}")}),
            json!({"extraObjects": [secret]}),
            json!({"policy": {"object": {"kind": "secret", "Data": {"a": "hunter"}}}}),
            json!({"text": secret.to_string()}),
            json!({"text": "kind: Secret\nmetadata:\n  name: {{ .Release.Name }}\n{{- if .a }}\nstringData:\n  a: hunter\n{{- end }}"}),
            json!({"a": "db:\n  password: \"hunter-of-horses\"\n"}),
            json!({"a": "password = 'Tr0u&b(hunter'"}),
            json!({"args": ["--password=hunter-of-horses"]}),
            json!({"DB_PASSWORD": "hunterPassword!"}),
            json!({"DB_PASSWORD": "huntermonkey"}),
            json!({"DB_PASSWORD": format!("hunterxxx{RANDOM}")}),
            json!({"DB_PASSWORD": format!("hunter%s{RANDOM}")}),
            json!({"DB_PASSWORD": format!("hunter${{{RANDOM}")}),
            json!({"a": {"kind": "Secret", "stringData": {"a": "hunter{{2"}}}),
            json!({"DB_PASSWORD_PROD": "hunter"}),
            json!({"MINIO_SECRET_KEY": "Xhunter2"}),
            json!({"MIN_IO_PASSWORD": "hunter", "maxMindLicenseKey": "hunter"}),
            json!({"OPENAI_KEY": format!("sk-hunter{RANDOM}")}),
            json!({"password": {"value": "hunter"}}),
            json!({"apiKeys": [format!("hunter{RANDOM}")]}),
            json!({"encryptedVolume": {"passphrase": "hunter"}}),
        ] {
            assert_refused_and_hidden(&value);
        }
    }

    #[test]
    fn certain_secrets_in_other_syntaxes_are_refused_and_hidden() {
        for value in [
            json!({"a": "[OUTPUT]\n    HTTP_Passwd hunter2\n"}),
            json!({"a": "CREATE USER app WITH PASSWORD 'hunter2';"}),
            json!({"a": "CREATE USER app IDENTIFIED BY 'hunter2';"}),
            json!({"a": "<name>db.ConnectionPassword</name><value>hunter2</value>"}),
            json!({"a": "port 1\nbindpw hunter2"}),
            json!({"a": "mysql \\\n  --password \\\n  hunter2"}),
            json!({"a": "args:\n- --password\n- hunter2\n"}),
            json!({"a": "<password>\n  hunter2\n</password>"}),
            json!({"a": "redis-cli -h db -a hunter2 ping"}),
            json!({"a": "'dbpassword' => 'hunter2',"}),
            json!({"a": "docker login -u bob -p hunter2 example.com"}),
            json!({"a": "jdbc:oracle:thin:app/hunter2@db:1521/a"}),
            json!({"a": "https://example.com/hook?token=hunter2"}),
            json!({"a": format!("hf_hunter{}", "QzXw".repeat(7))}),
            json!({"a": "password = hunter2.horse", "b": "date -u && curl -u bob:hunter2 example.com"}),
            json!({"NEXT_TOKEN_SECRET": format!("hunter{RANDOM}")}),
            json!({"FIRST_TOKEN_PASSWORD": "hunter"}),
            json!({"DB_PASSWORD": "$hunter.Rain2024"}),
            json!({"DB_PASSWORD": "~/Xhunter2"}),
            json!({"FIRST_ADMIN_TOKEN": "hunter", "DB_PASSWORD": "12345678"}),
        ] {
            assert_refused_and_hidden(&value);
        }
    }

    #[test]
    fn possible_secrets_are_only_hidden() {
        for value in [
            json!({"pin": "hunter"}),
            json!({"VAULT_SECRET_ID": "hunter"}),
            json!({"credentials": {"first": "hunter"}}),
            json!({"unheardOf": format!("hunter{RANDOM}")}),
            json!({"yaml": "auth:\n  first: hunter\n"}),
            json!({"yaml": "tokens:\n- hunter\n\n- hunter\n"}),
            json!({"json": "\"tokens\": [\n  \"hunter\"\n]"}),
            json!({"args": ["--auth=Bearer hunter", "--pass -hunter", "--pass='$hunter'", "--auth a hunter"]}),
            json!({"a": "--auth: hunter", "b": r#"{"--auth": "hunter"}"#}),
            json!({"command": "login --pass hunter"}),
            json!({"command": "login --pass 'the hunter' --quiet"}),
        ] {
            assert!(!is_refused(&value), "{value}");
            assert!(!shown(&value).contains("hunter"), "{}", shown(&value));
        }
    }

    #[test]
    fn references_and_placeholders_are_not_refused() {
        for value in [
            json!({"password": "$(PASSWORD)", "token": "", "apiKey": "ENC[AES256_GCM,data:a1]"}),
            json!({"secretKeys": {"adminPassword": "admin-password"}, "secretKey": "token"}),
            json!({"url": "postgres://app:${PASSWORD}@db", "maxToken": 4096}),
            json!({"AUTH_TOKEN": "jwt,key-file=/certs/a.pem,ttl=10m", "INITIAL_CLUSTER_TOKEN": "store-a1"}),
            json!({"generate": {"kind": "Secret", "data": {"a": "{{ request.object.data.a }}"}}}),
            json!({"a": "password: \"$email-password\"\npassword = \"@{store:word}\"\npassword: \"os.environ/WORD\""}),
            json!({"a": "\"password\": \"Wachtwoord\"", "b": "# Password SHA256 hashes", "c": "/?token=$oauth2_token;"}),
            json!({"a": "docker login --password-stdin $HOST && mkdir -p ~/.s3cache", "DB_SECRET_KEY": "connection-string"}),
            json!({"a": "# Use password scram-sha-256", "b": r#"{"resetPassword": "auth.reset"}"#}),
            json!({"a": "requirepass {{.Values.redis1.word | quote}}", "dbPassword": "v1-{{ .Values.word }}"}),
            json!({"encryptedSecrets": {"password": RANDOM}}),
            json!({"a": "mysql --host=db --port=3306", "b": "mysqladmin ping -h mysql-primary-0.mysql"}),
            json!({"OPENAI_API_KEY": "EMPTY", "MAX_TOKEN": "131072", "FASTCGI_PASS": "php:9000"}),
            json!({"agent-inject-secret-db-password": "secret/data/prod/db", "TLS_SECRET_KEY": "tls.crt"}),
            json!({"a": "password: \"${DB_PASSWORD}\"\n\"password\": \"Password\"\n--password=$(cat /run/word)"}),
            json!({"text": "kind: Secret\nstringData:\n  a: {{ .Values.a | quote }}\n"}),
            json!({"encryptedData": {"password": RANDOM}}),
            json!({"AUTH_CLIENT_ID": RANDOM, "secret-hash": RANDOM, "EOS_TOKEN": "[EOS]", "idToken": "24h"}),
            json!({"TLS_PRIVATE_KEY": "certs/tls.key", "DB_PASSWORD": "op://prod/db/field", "DISABLE_PASSWORD": "always"}),
            json!({"args": ["--service-account-token", "serve", "hf_hub_enable_hf_transfer_flag"]}),
            json!({"a": format!("docker://nginx:1.25-a@sha256:{}", "1a2b".repeat(16))}),
            json!({"pattern": {"kind": "Secret", "data": {"password": "?*"}}, "b": {"kind": "Secret", "data": {"type": "Opaque"}}}),
            json!({"script": "token=$(cat /var/run/token)\nbearer_token_file: /var/run/k8s/token"}),
        ] {
            assert!(!is_refused(&value), "{value}");
        }
    }

    #[test]
    fn ordinary_settings_of_a_model_server_are_not_refused() {
        for text in [
            "input_cost_per_token: 2.5e-06\noutput_cost_per_token: 1.25e-05",
            "echo $(date -u +%Y-%m-%dT%H:%M:%S.%3NZ) $(date -u '+%H:00:00Z')",
            "--model /models/hf_Llama-3-70B-Instruct-FP8 --adapter hf_Qwen2-5-VL-72B-Instruct-AWQ",
            "tokenizer.pad_token = gpt2_tokenizer.eos_token\ntoken = oauth2_client.access_token",
            "clientSecret: $oidc.auth0.clientSecret\nclientSecret: $argocd-oauth2:client",
            "password = remote.kubernetes.secret.s3.data.password\napi_key: os.environ/GPT4_API_KEY",
            r#"{"title": "Time to first token: p99_latency", "legend": "cost per token: gpt4o_mini"}"#,
            "token=./secrets/k8s-token\npassword: ~/s3-login",
        ] {
            assert!(!is_refused(&json!({"file": text})), "{text}");
        }
        for (name, value) in [
            ("COST_PER_TOKEN", "0.000002"),
            ("kvBytesPerToken", "327680"),
            ("SLO_TIME_TO_FIRST_TOKEN", "1.5s"),
            ("EOS_TOKEN", "<|im_end|>a"),
            ("DB_PASSWORD", "arn:aws:secretsmanager:us-east-1:111122223333:secret:db-Ab12Cd"),
        ] {
            assert!(!is_refused(&json!({"env": [{"name": name, "value": value}]})), "{name}");
        }
    }

    #[test]
    fn a_list_of_tokens_is_hidden_however_it_is_written() {
        for form in [
            "tokens: # who may call\n  - @\n",
            "tokens:\n# nightly\n- @\n",
            "tokens: &all !!seq\n- @\n",
            "tokens:\r\n- @\r\n\r\n- @\r\n",
            "tokens = [\n\"@\",\n]\n",
            "tokens = [\"a\", # first\n\"@\"]\n",
            "passwords = {\nbob = \"@\"\n}\n",
            "secret = \"\"\"\n@\n\"\"\"\n",
            "secret = <<EOT\n@\nEOT\n",
            "secret: |2-\n   @\n",
            "secret: first\n  @\n",
            "secrets = first,\\\n@\n",
            "[tokens]\nbob = @\n[server]\n",
        ] {
            let shown = without_possible_secrets(&(form.replace('@', "hunter-horse") + "port: 80"));
            assert!(!shown.contains("hunter") && shown.ends_with("port: 80"), "{form:?} gives {shown:?}");
        }
    }

    #[test]
    fn what_a_reviewer_needs_is_shown() {
        let value = json!({
            "image": format!("nvcr.io/nvidia/k8s/dcgm-exporter:4.2.3-4.1.3-ubuntu22.04@sha256:{}", "1a2b".repeat(16)),
            "valueFrom": {"secretKeyRef": {"name": "login", "key": "word"}},
            "volumes": [{"secret": {"secretName": "tls"}}],
            "existingSecret": "login",
            "privateKey": {"algorithm": "ECDSA", "rotationPolicy": "Always"},
            "command": format!("serve --api-key $KEY --model large --max-num-batched-tokens=131072 --revision={}", "1a2b".repeat(10)),
            "config": "auth:\n  anonymous: false",
            "auth": {"issuer": "https://login.example.com", "replicas": 1, "enabled": "true"},
            "flags": ["--anonymous-auth=false", "--max-num-batched-tokens=8192", "subnet-0a1b2c3d4e5f67a8b"],
            "images": ["ghcr.io/external-secrets/external-secrets:v0.9.1", format!("app:{}", "1a2b".repeat(10))],
            "repository": "ssh://git@git.example.com/ops.git",
            "args": ["--leader-elect", "--metrics-bind-address=:8443", "p5.48xlarge", "NVIDIA-H100-80GB-HBM3"],
        });
        assert!(!is_refused(&value));
        assert_eq!(shown(&value), value.to_string());
    }

    #[test]
    fn a_part_of_a_payload_is_hidden_too() {
        let mask = Mask { payloads: ["user bob\nword hunter2\n".into(), "*hunter3".into()].into(), ..Mask::default() };
        assert_eq!(mask.words("bob cannot use 'hunter2' or hunter3"), "bob cannot use '(hidden)' or (hidden)");
    }

    #[test]
    fn a_known_credential_that_is_a_plain_word_is_found_only_alone() {
        let known = BTreeSet::from(["postgres".to_owned(), "hunter2".to_owned()]);
        let value = json!({"image": "postgres:16", "alone": "postgres", "inside": "-a hunter2", "secretKeyRef": {"key": "hunter2"}});
        assert_eq!(find_certain_secrets(&value, &known, &|_| Vec::new()), [["alone"], ["inside"]]);
    }

    #[test]
    fn the_whole_login_is_removed_from_a_url() {
        assert_eq!(without_login("https://bob@example.com:a/b@git.example.com/g.git"), "https://git.example.com/g.git");
        assert_eq!(without_login("ssh://git:word@git.example.com/g.git"), "ssh://git@git.example.com/g.git");
        for odd in [
            "https://bob:a,b@m.example.com/c",
            "https://bob:12/a@m.example.com/c",
            "https://m.example.com/c?private_token=a",
        ] {
            assert!(is_url_with_credential(odd), "{odd}");
            assert_eq!(without_login(odd), "https://m.example.com/c");
        }
        for plain in ["git@example.com:g.git", "https://git.example.com:8443/g@v1"] {
            assert_eq!(without_login(plain), plain);
        }
    }
}

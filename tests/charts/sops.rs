//! Encrypted files, with the real `sops` and `kustomize`.

use serde_json::json;

use crate::support::{Project, parse_all};

/// Two objects, with keys out of order, a comment, and no namespace.
const SECRETS: &str = "kind: Secret\napiVersion: v1\nmetadata: {name: a.login}\nstringData:\n  user: admin\n  # rotated yearly\n  password: hunter2\n\
                       ---\nkind: ConfigMap\napiVersion: v1\nmetadata: {name: hosts}\ndata: {b: two, a: one}\n";

fn project(layout: &str, fields: &str) -> Project {
    let project = Project::with("");
    project.append("aicr.yaml", &format!("target: flux\nlayout: {layout}\nflux: {{decryption: {{provider: sops}}}}\n"));
    project.define(fields);
    project
}

/// Asserts that an encrypted file of the output decrypts, and returns the metadata that Flux would build.
#[track_caller]
fn deployed(project: &Project) -> Vec<serde_json::Value> {
    project.compile().omits("warning");
    let output = project.tree("out");
    let encrypted: Vec<_> = output.iter().filter(|(_, text)| text.contains("ENC[")).map(|(path, _)| path).collect();
    assert!(output.values().all(|text| !text.contains("hunter2")));
    let decrypted = project.decrypt(&format!("out/{}", encrypted[0])).ok().says("hunter2");
    // SOPS logs each plain comment of an env file.
    assert!(encrypted[0].ends_with(".env") || !decrypted.stderr.contains("level=warn"), "{}", decrypted.stderr);
    let folder = project.yaml("out/flux/c/apps/w.stage.yaml")["spec"]["path"].take();
    parse_all(&project.run("kustomize", &format!("build {folder}")))
        .iter()
        .map(|object| object["metadata"].clone())
        .collect()
}

#[test]
#[ignore = "needs sops, age and kustomize"]
fn an_encrypted_file_stays_whole_and_still_gets_its_namespace_and_policy() {
    for layout in ["own", "shared"] {
        let project = project(layout, "files: [secrets.yaml], retain: [Secret]");
        project.write_encrypted("recipes/secrets.yaml", SECRETS);
        let retained = json!({"name": "a.login", "namespace": "w", "annotations": {"kustomize.toolkit.fluxcd.io/prune": "disabled"}});
        assert_eq!(deployed(&project), [json!({"name": "hosts", "namespace": "w"}), retained]);
        project.aicr("compile --check").ok();
    }
}

#[test]
#[ignore = "needs sops, age and kustomize"]
fn so_does_one_in_json_or_with_windows_line_ends() {
    let project = project("own", "files: [secret.json]");
    project.write_encrypted("recipes/secret.json", &parse_all(SECRETS)[0].to_string());
    assert_eq!(deployed(&project).len(), 1);

    project.define("files: [secrets.yaml]");
    project.write_encrypted("recipes/secrets.yaml", SECRETS);
    project.replace("recipes/secrets.yaml", "\n", "\r\n");
    assert_eq!(deployed(&project).len(), 2);
}

#[test]
#[ignore = "needs sops, age and kustomize"]
fn and_one_in_a_base_unless_its_ciphertext_would_be_used() {
    let project = project("own", "kustomize: base, allowSecrets: ['*']");
    project.write_encrypted("recipes/base/secrets.yaml", SECRETS);
    project.write("recipes/base/kustomization.yaml", "namespace: team\nnamePrefix: our-\nresources: [secrets.yaml]\n");
    assert_eq!(deployed(&project)[1], json!({"name": "our-a.login", "namespace": "team"}));

    project.write("recipes/base/kustomization.yaml", "resources: [secrets.yaml]\n");
    for team in ["a", "b"] {
        project.write(
            &format!("recipes/{team}/kustomization.yaml"),
            &format!("namespace: {team}\nresources: [../base]\n"),
        );
    }
    project.write("recipes/teams/kustomization.yaml", "resources: [../a, ../b]\n");
    project.define("kustomize: teams");
    let namespaces: Vec<_> = deployed(&project).iter().map(|metadata| metadata["namespace"].clone()).collect();
    assert_eq!(namespaces, ["a", "b", "a", "b"]);

    project.define("kustomize: base, allowSecrets: ['*']");
    project.write("recipes/base/kustomization.yaml", "configMapGenerator: [{name: s, files: [secrets.yaml]}]\n");
    project.aicr("compile").refused("use its ciphertext");
}

#[test]
#[ignore = "needs sops, age and kustomize"]
fn a_secret_generator_may_read_encrypted_files() {
    for layout in ["own", "shared"] {
        let project = project(layout, "kustomize: base, retain: [Secret]");
        project.write_all_encrypted("recipes/base/login.env", "user=admin\npassword=hunter2\n");
        project.write("recipes/base/kustomization.yaml", "secretGenerator: [{name: login, envs: [login.env]}]\n");
        let name = parse_all(&project.run("kustomize", "build recipes/base"))[0]["metadata"]["name"].take();
        let retained = json!({"kustomize.toolkit.fluxcd.io/prune": "disabled"});
        assert_eq!(deployed(&project), [json!({"name": name, "namespace": "w", "annotations": retained})]);
        project.commit_all();
        project.aicr("compile --check").ok();
        project.write_all_encrypted("recipes/base/login.env", "password=hunter3\n");
        project.aicr("diff").says(&format!("Secret/{}", name.as_str().unwrap())).omits("ENC[");

        project.write_all_encrypted("recipes/base/settings.yaml", "password: hunter2\n");
        project.write("recipes/base/kustomization.yaml", "secretGenerator: [{name: s, files: [settings.yaml]}]\n");
        project.compile();
        project.aicr("compile --target argocd").refused("which Argo CD cannot decrypt");
        project.replace("recipes/base/kustomization.yaml", "files:", "literals: [plain=hunter2], files:");
        project.aicr("compile").refused("would be written to Git");
        project.replace("recipes/base/kustomization.yaml", "files: [settings.yaml]", "envs: [login.env]");
        project.aicr("compile").refused("move all keys");
    }
}

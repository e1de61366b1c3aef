//! `import`, on a small recipe and a small bundle of our own.

use serde_json::json;

use crate::support::{CONFIG_MAP, Project, parse};

const IMPORT: &str = "import recipe.yaml --data data --name c";

fn upstream(reference: &str) -> Project {
    let project = Project::with("");
    project.write(
        "data/registry.yaml",
        "components:\n  - name: gpu-operator\n    helm: {defaultNamespace: gpus}\n    nodeScheduling: {system: {tolerationPaths: [operator.tolerations]}}\n",
    );
    project.write("data/components/gpu-operator/values.yaml", "a: {b: 1, c: 1}\nmode: on\n");
    project.write("data/components/gpu-operator/site.yaml", "a: {c: 2, d: 2}\n");
    let head = "kind: RecipeResult\napiVersion: aicr.run/v1alpha2\nconstraints: [{name: K8s.server.version, value: '>= 1.35.2'}]\ncomponentRefs:\n";
    let common = "name: gpu-operator, source: 'https://charts.example.com', version: v25.10.1, valuesFile: components/gpu-operator/site.yaml";
    project.write("recipe.yaml", &format!("{head}  - {{{common}, {reference}}}\n"));
    project
}

#[test]
fn values_are_upstreams_and_none_of_the_catalogs() {
    let project = upstream("type: Helm, overrides: {a: {d: null}}");
    project.aicr(IMPORT).ok().says("cluster.yaml says 1.35.2");
    let expected =
        json!({"a": {"b": 1, "c": 2, "d": null}, "mode": "on", "operator": {"tolerations": [{"operator": "Exists"}]}});
    assert_eq!(parse(&project.aicr("values c gpu-operator").ok().stdout), expected);
    let before = project.tree("recipes");
    project.aicr(IMPORT).refused("the cluster `c` already exists");
    assert!(project.tree("recipes") == before);
}

#[test]
fn what_cannot_be_carried_over_is_named() {
    let cases = [
        ("type: Kustomize", "type Kustomize"),
        ("patches: [a.yaml]", "`patches`"),
        ("novel: 1", "`novel`"),
        ("manifestFiles: [../recipe.yaml]", "has no file"),
    ];
    for (reference, named) in cases {
        let project = upstream(reference);
        project.aicr(IMPORT).refused(named).says("recipe.yaml:5");
        assert!(!project.exists("recipes/c"));
    }
}

#[test]
fn a_current_result_keeps_what_shapes_the_cluster_and_notes_the_rest() {
    let fields = "healthCheckAsserts: 'a: b', healthCheckSkip: true, expectedResources: [{kind: Deployment}], \
                  preManifestFiles: [components/early.yaml], overrides: {operator: {tolerations: [{key: own}]}}";
    let project = upstream(fields);
    project.write("data/components/early.yaml", CONFIG_MAP);
    project.replace("data/registry.yaml", "    helm:", "    gkeCriticalPriority: true\n    helm:");
    project.replace("recipe.yaml", "v1alpha2", "v1beta2");
    project.append("recipe.yaml", "  - {name: extra, source: '', overrides: {install: false}}\n");
    project.append(
        "recipe.yaml",
        "criteria: {service: gke}\nconfiguration: {gke: {a: b}}\nmetadata: {selectedProfile: {name: pool}}\n",
    );
    project.aicr("import recipe.yaml --name c").refused("needs `--data`");
    project.aicr(IMPORT).ok().says("`healthCheckAsserts`, `healthCheckSkip`, `expectedResources`");
    let recipe = project.read("recipes/c/recipe.yaml");
    assert!(recipe.contains("#   selectedProfile:") && recipe.contains("#   configuration:"));
    let components = &parse(&recipe)["components"];
    assert_eq!(components["extra"]["enabled"], false);
    assert_eq!(
        components["gpu-operator"]["values"]["operator"]["tolerations"],
        json!([{"key": "own"}, {"operator": "Exists"}])
    );
    let templates = project.tree("recipes/c/manifests/gpu-operator/templates");
    assert_eq!(Vec::from_iter(templates.keys()), ["early.yaml", "gke-quota.yaml"]);

    project.replace("recipe.yaml", "metadata: {", "metadata: {artifacts: {a: b}, ");
    project.aicr("import recipe.yaml --data data --name d").refused("`metadata.artifacts`");
}

fn bundle() -> Project {
    let project = Project::with("");
    let references =
        "[{name: op, valuesFile: gone.yaml}, {name: app, dependencyRefs: [op, unbundled]}, {name: unbundled}]";
    project
        .write("b/recipe.yaml", &format!("kind: RecipeResult\napiVersion: aicr.run/v1\ncomponentRefs: {references}\n"));
    let mut info = "build: {deployer: helm}\nlayout:\n  releases:\n".to_owned();
    for release in ["op-pre", "op", "op-post", "op-readiness", "app"] {
        let component = release.split('-').next().unwrap();
        info += &format!("    - {{component: {component}, name: {release}, namespace: site, path: n-{release}}}\n");
        project.write(&format!("b/n-{release}/values.yaml"), "# Generated\n---\na: {b: 1, c: 1}\n");
        if release != component {
            project.write(&format!("b/n-{release}/Chart.yaml"), "name: wrapper\n");
            project.write(&format!("b/n-{release}/templates/map.yaml"), &CONFIG_MAP.replace("settings", release));
        }
    }
    project.write("b/bundle-info.yaml", &info);
    project.write(
        "b/n-op/upstream.env",
        "CHART='oci://registry.example.com/charts/operator'\nREPO=''\nVERSION='v1.0.0'\n",
    );
    project.write("b/n-op/cluster-values.yaml", "a: {c: 2}\n");
    project.write("b/n-app/upstream.env", "CHART='web'\r\nREPO='https://charts.example.com'\r\nVERSION='1.10.0'\r\n");
    project.write("b/n-app/cluster-values.yaml", "# Nothing yet\n---\n");
    project
}

#[test]
fn a_bundle_needs_no_data_folder() {
    let project = bundle();
    project.aicr("import b --name c").ok().says("`op-readiness` is skipped").says("`unbundled` is skipped");
    let expected = json!({
        "op": {
            "standalone": true, "namespace": "site", "manifestChart": "manifests/op", "values": {"a": {"b": 1, "c": 2}},
            "chart": {"repository": "oci://registry.example.com/charts", "name": "operator", "version": "v1.0.0"},
        },
        "app": {
            "standalone": true, "namespace": "site", "dependsOn": ["op"], "values": {"a": {"b": 1, "c": 1}},
            "chart": {"repository": "https://charts.example.com", "name": "web", "version": "1.10.0"},
        },
    });
    assert_eq!(project.yaml("recipes/c/recipe.yaml")["components"], expected);
    let files = project.tree("recipes/c/manifests/op");
    assert_eq!(Vec::from_iter(files.keys()), ["Chart.yaml", "templates/op-post/map.yaml", "templates/op-pre/map.yaml"]);
    project.aicr("values c op").ok();
}

#[test]
fn a_bundle_that_cannot_be_carried_over_whole_is_refused() {
    type Spoil = fn(&Project);
    let cases: [(Spoil, &str); 7] = [
        (|project| project.write("b/bundle-info.yaml", ""), "lists no release"),
        (|project| project.replace("b/bundle-info.yaml", "helm", "argocd"), "the deployer argocd"),
        (|project| project.replace("b/bundle-info.yaml", "path: n-app", "path: ../b/n-app"), "no release in"),
        (|project| project.replace("b/bundle-info.yaml", "component: app", "component: other"), "`other`"),
        (|project| project.write("b/n-op-pre/charts/op.tgz", ""), "vendored chart"),
        (|project| project.remove("b/n-app/values.yaml"), "n-app/values.yaml"),
        (|project| project.remove("b/bundle-info.yaml"), "is not a bundle"),
    ];
    for (spoil, named) in cases {
        let project = bundle();
        spoil(&project);
        project.aicr("import b --name c").refused(named);
        assert!(!project.exists("recipes/c"));
    }
}

#[test]
fn no_credential_is_written_and_none_is_dropped_in_silence() {
    let values = "{db: {password: hunterhorse}, env: [{name: API_TOKEN, value: hunter2}], ports: {'0': {token: hunter3}}, \
                  notes: {example.com/~a: {token: hunter6}}, grafana: {adminPassword: admin}}";
    let project = upstream(&format!("overrides: {values}"));
    project.replace("recipe.yaml", "https://", "https://bob:hunter4@");
    project.append("recipe.yaml", "configuration: {apiKey: hunter5}\n");
    let run = project
        .aicr(IMPORT)
        .ok()
        .says("`db.password`")
        .says("`env.0.value`")
        .says("removed the credentials from the chart URL");
    let recipe = project.read("recipes/c/recipe.yaml");
    assert!(!recipe.contains("hunter") && !run.stderr.contains("hunter"), "{recipe}");
    assert!(recipe.contains("adminPassword: admin") && recipe.contains("https://charts.example.com"), "{recipe}");

    project.aicr("values c gpu-operator").refused("vars.credentialLeftOutByImport");
    project.write("recipes/c/recipe.yaml", &recipe.replace("{{vars.credentialLeftOutByImport}}", "$(FROM_A_SECRET)"));
    project.aicr("values c gpu-operator").ok();
}

#[test]
fn a_credential_in_a_bundles_manifests_stops_the_import() {
    let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: login}\nstringData:\n  word: WORD\n";
    for (word, values) in [("hunter2", "a: 1"), ("{{ .Values.password }}", "password: hunter2")] {
        let project = bundle();
        project.write("b/n-op-pre/templates/login.yaml", &secret.replace("WORD", word));
        project.write("b/n-op-pre/values.yaml", values);
        let run = project.aicr("import b --name c").refused("in the manifests of `op` contains a credential");
        assert!(!project.exists("recipes/c") && !run.stderr.contains("hunter"));
    }
}

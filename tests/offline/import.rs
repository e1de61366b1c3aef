//! `import`, on a small recipe of our own.

use serde_json::json;

use crate::support::{Project, parse};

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
    project.aicr(IMPORT).refused("exists already");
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

//! Policies that are evaluated when compiling give the verdicts of a real API server.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::harness::api::{Api, namespace};
use crate::harness::kubernetes::Kubernetes;
use crate::harness::until;
use crate::support::stacks::imported_training_recipe;
use crate::support::{Project, deployment, items, manifest, parse, parse_all, repository_root, text, to_yaml};

/// Returns `POLICY/Kind/name` for each denial. The bindings take turns, because one denial hides the others.
fn denied_by_server(cluster: &Kubernetes, policies: &str, objects: &[Value]) -> BTreeSet<String> {
    let api = &cluster.api;
    for name in BTreeSet::from_iter(objects.iter().filter_map(|each| each["metadata"]["namespace"].as_str())) {
        api.apply(&namespace(name));
    }
    let mut denied = BTreeSet::new();
    let documents = parse_all(policies);
    let (bindings, others): (Vec<_>, Vec<_>) =
        documents.into_iter().partition(|each| text(&each["kind"]).ends_with("Binding"));
    api.apply_all(&others);
    for binding in bindings {
        let path = api.path_of(&api.apply(&binding)).unwrap();
        await_policies(api);
        for object in objects {
            if let Err((_, message)) = api.try_apply(object, "&dryRun=All")
                && message.contains("ValidatingAdmissionPolicy")
            {
                let [policy, kind, name] =
                    [&binding["spec"]["policyName"], &object["kind"], &object["metadata"]["name"]].map(text);
                let name = object["metadata"]["annotations"]["aicr.dev/task"].as_str().unwrap_or(name);
                denied.insert(format!("policy/{policy}/{kind}/{name}"));
            }
        }
        api.delete(&path).unwrap();
    }
    denied
}

/// The server reloads all policies together, so a new marker policy is in force only when the others are too.
fn await_policies(api: &Api) {
    let name = format!("marker-{}", api.revision());
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["configmaps"], "resourceNames": [name]});
    let object = |kind: &str, spec: Value| json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec});
    api.apply(&object(
        "ValidatingAdmissionPolicy",
        json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": "false"}]}),
    ));
    api.apply(&object("ValidatingAdmissionPolicyBinding", json!({"policyName": name, "validationActions": ["Deny"]})));
    let probe = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "namespace": "default"}});
    until("the policies to be in force", || api.try_apply(&probe, "&dryRun=All").is_err());
}

/// Compiles a project without the policies and with them. Returns the denials, which both judges must agree on.
fn agreed_denials(project: &Project, policies: &str) -> BTreeSet<String> {
    project.aicr("compile --target flux").ok();
    let mut objects = Vec::from_iter(project.tree("out/flux").values().flat_map(|file| parse_all(file)));
    let inventory = project.yaml("out/flux/c/inventory.yaml");
    let at_removal = inventory["components"].as_object().unwrap().values().flat_map(|each| items(&each["cleanup"]));
    objects.extend(at_removal.flat_map(|each| items(&each["objects"])).cloned());
    objects.retain(|each| each["metadata"]["name"].is_string() && each["kind"] != "CustomResourceDefinition");
    let of_server = denied_by_server(&Kubernetes::bare(), policies, &objects);

    project.write("policies/all.yaml", policies);
    project.append("aicr.yaml", "policies: [policies/]\n");
    let run = project.aicr("compile --target flux").exits(1).omits("was not evaluated");
    let errors = run.stderr.split("\nwarning").flat_map(|part| part.split("error: ").skip(1));
    let ours = BTreeSet::from_iter(
        errors.map(|error| error.split("accept: [").nth(1).unwrap().split(']').next().unwrap().to_owned()),
    );
    assert_eq!(ours, of_server, "{}", run.stderr);
    ours
}

#[test]
#[ignore = "needs a cluster and the test data"]
fn real_catalog_gets_the_servers_verdicts_from_the_three_examples() {
    let project = imported_training_recipe();
    let mut own = deployment("latest", "").replace("latest:1", "latest:latest")
        + &deployment("untagged", "").replace("untagged:1", "untagged");
    own += &deployment("labelled", "")
        .replacen("name: labelled", "name: labelled, labels: {team: a}", 1)
        .replace("example.com", "ghcr.io");
    project.write("recipes/own.yaml", &own);
    project.append("aicr.yaml", "components: {own: {files: [recipes/own.yaml]}}\n");
    let examples = ["no-latest", "approved-registries", "required-labels"];
    let read =
        |name: &str| std::fs::read_to_string(repository_root().join(format!("examples/policies/{name}.yaml"))).unwrap();
    let denied = agreed_denials(&project, &examples.map(read).join("---\n"));
    for name in examples {
        assert!(denied.iter().any(|each| each.starts_with(&format!("policy/{name}/"))), "{denied:#?}");
    }
    assert!(denied.len() > 20 && !denied.iter().any(|each| each.ends_with("/labelled")), "{denied:#?}");
}

#[test]
#[ignore = "needs a cluster"]
fn defaults_selectors_parameters_and_errors_are_read_as_the_server_reads_them() {
    let pod = "object.spec.template.spec";
    let cases = [
        ("object.spec.replicas > 1".to_owned(), json!({})),
        (format!("{pod}.containers.all(c, c.imagePullPolicy == 'Always')"), json!({})),
        (format!("!has({pod}.hostNetwork)"), json!({})),
        (format!("{pod}.containers.all(c, c.securityContext.runAsNonRoot)"), json!({})),
        (format!("{pod}.containers.all(c, c.securityContext.runAsNonRoot)"), json!({"failurePolicy": "Ignore"})),
        (format!("{pod}.containers.all(c, c.?securityContext.?runAsNonRoot.orValue(false))"), json!({})),
        (
            format!(
                "{pod}.containers.all(c, has(c.resources.limits) && quantity(c.resources.limits.memory).isLessThan(quantity('1Gi')))"
            ),
            json!({}),
        ),
        (
            "object.spec.replicas <= int(params.data.most)".to_owned(),
            json!({"paramKind": {"apiVersion": "v1", "kind": "ConfigMap"}}),
        ),
        ("false".to_owned(), json!({"matchConstraints": {"objectSelector": {"matchLabels": {"tier": "web"}}}})),
        ("false".to_owned(), json!({"matchConditions": [{"name": "a", "expression": "request.name.startsWith('p')"}]})),
        ("namespaceObject.metadata.name == 'w' && object.metadata.name.split('-').size() == 1".to_owned(), json!({})),
    ];
    let mut policies = manifest("v1", "ConfigMap", "limits", "namespace: default", "data: {most: '2'}");
    for (index, (expression, fields)) in cases.iter().enumerate() {
        let rule = json!({"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["deployments"]});
        let mut spec =
            json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": expression}]});
        json_patch::merge(&mut spec, fields);
        let reference = json!({"name": "limits", "namespace": "default", "parameterNotFoundAction": "Deny"});
        let binding = json!({"policyName": format!("p{index}"), "validationActions": ["Deny"], "paramRef": reference});
        for (kind, spec) in [("ValidatingAdmissionPolicy", spec), ("ValidatingAdmissionPolicyBinding", binding)] {
            let document = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": format!("p{index}")}, "spec": spec});
            policies += &format!("---\n{}", to_yaml(&document));
        }
    }
    let mut strict = parse(&deployment("strict-one", "hostNetwork: true"));
    json_patch::merge(&mut strict, &json!({"metadata": {"labels": {"tier": "web"}}, "spec": {"replicas": 3}}));
    let container = json!({"image": "example.com/a", "securityContext": {"runAsNonRoot": true}, "resources": {"limits": {"memory": "512Mi"}}});
    json_patch::merge(&mut strict["spec"]["template"]["spec"]["containers"][0], &container);
    let project =
        Project::of_manifests(&format!("{}---\n{}", deployment("plain", "hostNetwork: false"), to_yaml(&strict)), "");
    assert_eq!(agreed_denials(&project, &policies).len(), cases.len() - 1);
}

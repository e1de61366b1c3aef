//! `diff --live`, against a real API server and against `kubectl diff`.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::charts::{settings, with_container_fields};
use crate::harness::api::{Api, kubeconfig, namespace};
use crate::harness::kubernetes::Kubernetes;
use crate::harness::proxy::Proxy;
use crate::support::{Project, Run, crd, deployment, items, job, manifest, parse, resource, text};

/// The folders of a cluster's stages, in order.
fn folders(project: &Project, target: &str, cluster: &str) -> Vec<String> {
    let inventory = project.yaml(&format!("out/{target}/{cluster}/inventory.yaml"));
    let folder = |stage: &Value| match stage["shared"].as_str() {
        Some(shared) => format!("out/{target}/_shared/{shared}"),
        None => format!("out/{target}/{cluster}/{}", text(&stage["folder"])),
    };
    items(&inventory["stages"])
        .iter()
        .filter(|stage| stage["role"] != "guard" && stage["role"] != "ready")
        .map(folder)
        .collect()
}

fn apply(project: &Project, target: &str, cluster: &str, how: &str) {
    for folder in folders(project, target, cluster) {
        project.run("kubectl", &format!("apply {how} -k {folder}"));
        if folder.contains("crds") {
            project.run("kubectl", "wait crd --all --for condition=Established");
        }
    }
}

const AS_FLUX: &str = "--server-side --force-conflicts --field-manager kustomize-controller";

/// As `Kind name`.
fn changed_for_kubectl(project: &Project, cluster: &str) -> BTreeSet<String> {
    let mut changed = BTreeSet::new();
    for folder in folders(project, "flux", cluster) {
        let run = Run::of(project.command("kubectl").args(format!("diff {AS_FLUX} -k {folder}").split(' ')));
        assert!(run.status <= 1, "{}", run.text());
        // Each file is named GROUP.VERSION.KIND.NAMESPACE.NAME.
        for file in
            run.stdout.lines().filter(|line| line.starts_with("diff -u")).filter_map(|line| line.rsplit('/').next())
        {
            let parts = Vec::from_iter(file.split('.').skip_while(|part| !part.starts_with(char::is_uppercase)));
            changed.insert(format!("{} {}", parts[0], parts[2..].join(".")));
        }
    }
    changed
}

fn actions(report: &Value) -> Vec<String> {
    items(&report["objects"])
        .iter()
        .map(|each| format!("{} {}", text(&each["action"]), text(&each["object"])))
        .collect()
}

#[test]
#[ignore = "needs a cluster and the real charts"]
fn real_example_fleet_differs_as_kubectl_says() {
    let cluster = Kubernetes::bare();
    let mut project = Project::empty().using_real_charts();
    project.environment.insert("KUBECONFIG", cluster.kubeconfig.to_string_lossy().into());
    project.copy_fleet_example();
    let compile = |name: &str| project.aicr(&format!("compile --target flux --cluster {name}")).ok();
    let live = |name: &str| project.aicr(&format!("diff --live {name} --format json"));
    compile("eks-staging");
    assert!(actions(&live("eks-staging").exits(1).json()).iter().all(|each| each.starts_with("added ")));
    apply(&project, "flux", "eks-staging", AS_FLUX);
    assert_eq!(changed_for_kubectl(&project, "eks-staging"), BTreeSet::new());
    assert_eq!(actions(&live("eks-staging").ok().json()), [""; 0]);

    // Other clusters of the fleet stand for changes to this one: another ring, and another provider.
    for name in ["eks-canary", "gke-train-1"] {
        compile(name);
        let report = live(name).exits(1).json();
        let ours = items(&report["objects"])
            .iter()
            .map(|each| text(&each["object"]).split(" in ").next().unwrap().replacen('/', " ", 1));
        let theirs = changed_for_kubectl(&project, name);
        assert!(theirs.len() >= 3, "{theirs:?}");
        assert_eq!(BTreeSet::from_iter(ours), theirs);
    }
    project
        .aicr("diff --live eks-canary")
        .says("1 workload would restart")
        .says("spec.version: 580.105.08 -> 580.126.20");
}

fn secret(password: &str) -> String {
    manifest("v1", "Secret", "login", "", &format!("stringData: {{password: {password}}}"))
}

fn deny_red(api: &Api) {
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["*"], "resources": ["configmaps"]});
    let check =
        json!({"expression": "object.?data.?value.orValue('') != 'red'", "message": "no red", "reason": "Forbidden"});
    let specs = [
        ("", json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [check]})),
        ("Binding", json!({"policyName": "colours", "validationActions": ["Deny"]})),
    ];
    for (ending, spec) in specs {
        let kind = format!("ValidatingAdmissionPolicy{ending}");
        api.apply(&json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": "colours"}, "spec": spec}));
    }
}

#[test]
#[ignore = "needs a cluster"]
fn says_what_would_change_restart_or_be_refused_and_stores_nothing() {
    let cluster = Kubernetes::bare();
    let api = &cluster.api;
    deny_red(api);
    let before = [
        crd("Widget", "size: {type: integer}, old: {type: string}"),
        resource("Widget", "ours", "old: a"),
        deployment("app", "nodeSelector: {a: b}"),
        deployment("fixed", ""),
        deployment("scaled", "").replace("spec:\n  selector", "spec:\n  replicas: 1\n  selector"),
        job("task", "", ""),
        secret("hunter-one"),
        settings("colour", "blue") + &settings("going", "blue"),
    ];
    let fields = "allowSecrets: [login], ignore: [{target: Deployment/scaled, paths: [/spec/replicas]}]";
    let mut project = Project::of_manifests(&before.concat(), fields);
    project.environment.insert("KUBECONFIG", cluster.kubeconfig.to_string_lossy().into());
    project.compile();
    project.commit_all();
    project.aicr("diff --live c").refused("cannot validate it until Namespace/w is applied").omits("Refused");
    apply(&project, "argocd", "c", "--field-manager argocd-controller");
    api.patch("/apis/apps/v1/namespaces/w/deployments/scaled", &json!({"spec": {"replicas": 5}})).unwrap();
    project.aicr("diff --live c").ok().says("no changes");
    api.apply_all(
        &[("big", "size: 9"), ("old", "old: a"), ("fine", "size: 1")]
            .map(|(name, spec)| parse(&resource("Widget", name, spec))),
    );

    let mut after = before.clone();
    after[0] = crd("Widget", "size: {type: integer, maximum: 5}, new: {type: string}");
    after[1] = resource("Widget", "ours", "new: a");
    after[2] = deployment("app", "");
    after[3] = deployment("fixed", "").replace("app: ", "other: ");
    after[6] = secret("hunter-two");
    after[7] = settings("colour", "red");
    project.write("recipes/objects.yaml", &after.concat());
    let proxy = Proxy::start(api, &mut project);
    let revision = api.get("/api/v1/namespaces/w/secrets/login").unwrap()["metadata"]["resourceVersion"].take();
    let report = project.aicr("diff --live c --format json").exits(1).omits("hunter").omits("aHVudGVy").json();
    let expected = [
        "changed CustomResourceDefinition/widgets.example.com",
        "refused ConfigMap/colour in w",
        "changed Deployment/app in w",
        "refused Deployment/fixed in w",
        "changed Secret/login in w",
        "changed Widget/ours",
        "removed ConfigMap/going in w",
    ];
    assert_eq!(BTreeSet::from_iter(actions(&report)), expected.map(String::from).into());
    let unfit = json!([
        {"resource": "Widget/big", "problems": ["spec.size must be at most 5"]},
        {"resource": "Widget/old", "problems": ["spec.old is not a field of its CRD"]},
    ]);
    assert_eq!(report["unfit"], unfit);
    let text = project.aicr("diff --live c").says("no red").says("field is immutable").says("data.password: (hidden)");
    println!(
        "{}",
        text.says("Restarts\n  Deployment/app in w\n\n").says("-     spec.template.spec.nodeSelector.a: b").stdout
    );
    assert!(proxy.take_requests().iter().all(|each| each.starts_with("GET ") || each.contains("dryRun=All")));
    assert_eq!(api.get("/api/v1/namespaces/w/secrets/login").unwrap()["metadata"]["resourceVersion"], revision);

    for (part, status) in [("dryRun", 403), ("dryRun", 404), ("/widgets?", 403), ("/secrets/", 403)] {
        proxy.fail(part, status, usize::MAX);
        project.aicr("diff --live c").exits(3).says("could not verify");
    }
}

#[test]
#[ignore = "needs a cluster"]
fn an_object_is_applied_as_its_controller_applies_it() {
    let cluster = Kubernetes::bare();
    let manifests = |port: u16, probe: &str, variable: &str| {
        let fields = format!("livenessProbe: {{{probe}: {{port: 80}} }}, env: [{{name: A, {variable}}}]");
        let ports = format!("spec: {{ports: [{{name: web, port: {port}}}]}}");
        with_container_fields(&deployment("app", ""), &fields) + &manifest("v1", "Service", "app", "", &ports)
    };
    let mut project = Project::of_manifests(&manifests(80, "httpGet", "value: a"), "");
    project.environment.insert("KUBECONFIG", cluster.kubeconfig.to_string_lossy().into());
    project.compile();
    apply(&project, "argocd", "c", "--field-manager argocd-controller");
    project.aicr("diff --live c").ok();
    project.write(
        "recipes/objects.yaml",
        &manifests(81, "tcpSocket", "valueFrom: {fieldRef: {fieldPath: metadata.name} }"),
    );
    project.aicr("diff --live c").refused("2 changed; 1 workload would restart");
    project.compile();
    apply(&project, "argocd", "c", "--field-manager argocd-controller");
    project.aicr("diff --live c").ok();

    project.run("kubectl", "-n w delete deployment,service app");
    project.aicr("compile --target flux").ok();
    apply(&project, "flux", "c", AS_FLUX);
    project.run("kubectl", "-n w set env deployment/app BY_HAND=1");
    project.aicr("diff --live c --target flux").refused("1 workload would restart").says("env[BY_HAND]");
}

#[test]
#[ignore = "needs a cluster"]
fn what_it_cannot_see_or_may_not_try_is_not_fine() {
    let cluster = Kubernetes::bare();
    let api = &cluster.api;
    let mut linked = Project::starter();
    linked.environment.insert("KUBECONFIG", cluster.kubeconfig.to_string_lossy().into());
    linked.aicr("diff --live h100-eks").exits(3).says("objects of linked charts: gpu-operator, kubeflow-trainer");

    let account =
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "reader", "namespace": "w"}});
    let rbac = |kind: &str| json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": kind, "metadata": {"name": "reader"}});
    let (mut role, mut binding) = (rbac("ClusterRole"), rbac("ClusterRoleBinding"));
    role["rules"] = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}]);
    binding["roleRef"] = json!({"kind": "ClusterRole", "name": "reader"});
    binding["subjects"] = json!([{"kind": "ServiceAccount", "name": "reader", "namespace": "w"}]);
    api.apply_all(&[namespace("w"), account, role, binding]);
    let token = api.post("/api/v1/namespaces/w/serviceaccounts/reader/token", &json!({"spec": {}})).unwrap();
    let project = Project::of_manifests(&settings("colour", "blue"), "");
    project.write("../reader", &kubeconfig(&api.address, text(&token["status"]["token"])));
    project.aicr("diff --live c --kubeconfig ../reader").exits(3).says("cannot patch");
}

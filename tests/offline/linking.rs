//! Linked charts are held to their contracts.

use serde_json::json;

use crate::support::{CONFIG_MAP, Project, deployment, parse};

const CLUSTER: &str = "recipes/clusters/h100-eks.yaml";

fn starter_with(components: &str) -> Project {
    let project = Project::starter_with_dra();
    project.append(CLUSTER, &format!("components:\n  {components}\n"));
    project
}

#[test]
fn the_driver_version_reaches_our_template_and_nulls_reach_helm() {
    let project = starter_with("gpu-operator: {values: {operator: {resources: {limits: null}}}}");
    project.aicr("compile --set gpu-operator:driver.version=580.10").ok();
    let driver = project
        .objects("argocd", "h100-eks")
        .into_iter()
        .find(|(_, object)| object["kind"] == "NVIDIADriver")
        .unwrap()
        .1;
    assert_eq!(driver["spec"]["version"], "580.10");
    let application = project.yaml("out/argocd/h100-eks/apps/gpu-operator.yaml");
    let values = parse(application["spec"]["sources"][0]["helm"]["values"].as_str().unwrap());
    assert_eq!(values["operator"]["resources"], json!({"limits": null}));
    assert_eq!(
        [&values["gpuCluster"]["deployCR"], &values["driver"]["nvidiaDriverCRD"]["deployDefaultCR"]],
        [false, false]
    );
}

#[test]
fn what_would_make_a_link_unsafe_is_refused() {
    let cases = [
        ("gpu-operator: {values: {operator: {cleanupCRD: true}}}", "`operator.cleanupCRD` must be false"),
        ("gpu-operator: {values: {operator: null}}", "must be false"),
        (
            "kubeflow-trainer: {values: {runtimes: {torchDistributed: {enabled: true}}}}",
            "set `runtimes.torchDistributed.enabled` to false",
        ),
        ("gpu-operator: {chart: {version: v26.9.0}}", "aicr contract gpu-operator --version v26.9.0"),
        ("gpu-operator: {values: {driver: {verison: x}}}", "did you mean `driver.version`"),
        ("gpu-operator: {values: {hostPaths: {rootFS: /}}}", "`hostPaths.rootFS` would be ignored"),
        ("gpu-operator: {patches: [{target: Deployment/gpu-operator, merge: {}}]}", "charts: rendered"),
    ];
    for (components, reason) in cases {
        starter_with(components).aicr("compile").refused(reason);
    }
}

#[test]
fn a_field_that_the_crd_lacks_is_found_without_the_chart() {
    let patch = "gpu-operator:\n    patches:\n      - target: GPUCluster\n        merge:\n          spec:\n            hostPaths:\n              rootFS: /";
    insta::assert_snapshot!(starter_with(patch).aicr("compile").exits(1).stderr);
}

#[test]
fn own_configuration_precedes_a_linked_chart_and_own_workloads_follow_it() {
    let project = starter_with("gpu-operator: {manifests: [extra.yaml]}");
    project.write("recipes/clusters/extra.yaml", &format!("{CONFIG_MAP}{}", deployment("helper", "")));
    project.compile();
    let stage_of = |kind: &str| {
        project.objects("argocd", "h100-eks").into_iter().find(|(_, object)| object["kind"] == kind).unwrap().0
    };
    assert_eq!([stage_of("ConfigMap"), stage_of("Deployment")], ["gpu-operator/setup", "gpu-operator/resources"]);
    assert!(project.wave("h100-eks", "gpu-operator-setup") < project.wave("h100-eks", "gpu-operator"));
}

#[test]
fn a_credential_in_a_linked_charts_values_needs_a_decision() {
    let values = "values: {registry: {password: hunter22, existingToken: name}}";
    let refusal = starter_with(&format!("kubeflow-trainer: {{{values}}}")).aicr("compile");
    refusal.refused("allowSecrets: [registry.password]").omits("hunter22").omits("existingToken");
    starter_with(&format!("kubeflow-trainer: {{{values}, allowSecrets: [registry.password]}}")).compile();
}

#[test]
fn a_large_number_reaches_a_linked_chart_only_in_a_form_that_it_prints_correctly() {
    let with_values = |values: &str| starter_with(&format!("kubeflow-trainer: {{values: {{{values}}}}}"));
    let project = with_values("image: {tag: 4651090}, manager: {securityContext: {runAsUser: 1000680000}}");
    project.compile();
    let application = project.read("out/argocd/h100-eks/apps/kubeflow-trainer.yaml");
    assert!(application.contains("tag: \"4651090\"") && application.contains("runAsUser: 1000680000"), "{application}");
    with_values("manager: {replicas: 1000000}").aicr("compile").refused("with an exponent");
}

#[test]
fn a_certificate_is_left_to_the_cluster_only_if_the_values_ask_for_that() {
    for (is_on, target) in [(true, "argocd"), (false, "argocd"), (true, "flux"), (false, "flux")] {
        let project = Project::with("");
        project.define(&format!("charts: linked, chart: {{repository: 'https://example.com', version: 1.0.0}}, values: {{certManager: {is_on}}}"));
        let injected = "{kind: admissionregistration.k8s.io/ValidatingWebhookConfiguration, name: hooked, field: webhookCaBundle, when: {certManager: true}}";
        project.write(
            "recipes/contract.yaml",
            &format!("{{kind: Contract, chart: w, version: 1.0.0, workloads: true, injected: [{injected}]}}"),
        );
        project.aicr(&format!("compile --target {target}")).ok();
        assert_eq!(project.tree("out").values().any(|text| text.contains("name: hooked")), is_on);
    }
}

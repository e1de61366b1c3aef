//! Policies, image pairs and a site's own Git server.

use crate::support::{Project, deployment, manifest, repository_root};

fn with_example(name: &str, manifests: &str) -> Project {
    let project = Project::of_manifests(manifests, "");
    let example = std::fs::read_to_string(repository_root().join(format!("examples/policies/{name}.yaml"))).unwrap();
    project.write("policies/policy.yaml", &example);
    project.append("aicr.yaml", "policies: [policies/]\n");
    project
}

#[test]
fn a_denial_has_its_place_and_the_policys_message() {
    let project = with_example("no-latest", &deployment("web", ""));
    project.compile().omits("warning");
    project.replace("recipes/objects.yaml", "web:1", "web:latest");
    let run = project.aicr("compile").refused("the policy no-latest denies Deployment/web");
    let name = run.says("pin the version of example.com/web:latest").says("recipes/objects.yaml:").hazards().remove(0);
    project.append("recipes/main.yaml", &format!("accept: [{name}]\n"));
    project.compile();

    // An edit to the policy alone is seen, although the cluster's output is cached.
    project.replace("policies/policy.yaml", "name: no-latest", "name: pinned");
    project.replace("policies/policy.yaml", "policyName: no-latest", "policyName: pinned");
    project.aicr("compile").refused("the policy pinned denies");
}

#[test]
fn our_own_objects_are_checked_for_both_controllers() {
    for target in ["argocd", "flux"] {
        let project = with_example("required-labels", &deployment("web", ""));
        let compile = format!("compile --target {target}");
        project.aicr(&compile).refused("denies Namespace/w: add the label team");
        project.append("aicr.yaml", "labels: {team: platform}\n");
        project.aicr(&compile).ok().omits("warning");
        project.replace("policies/policy.yaml", "'team'", "'owner'");
        let own =
            "[argoproj.io, kustomize.toolkit.fluxcd.io], apiVersions: ['*'], operations: [CREATE], resources: ['*']";
        project.replace("policies/policy.yaml", "[apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments, statefulsets, daemonsets]", own);
        project.aicr(&compile).refused(if target == "flux" {
            "denies Kustomization/c-w"
        } else {
            "denies Application/c-w"
        });
    }
}

#[test]
fn a_policy_in_the_stack_counts_and_what_needs_a_cluster_is_said() {
    let policy = |expression: &str| {
        let rule = "{apiGroups: [apps], apiVersions: [v1], operations: [CREATE], resources: [deployments]}";
        let spec = format!(
            "spec: {{matchConstraints: {{resourceRules: [{rule}]}}, validations: [{{expression: \"{expression}\"}}]}}"
        );
        let binding = "spec: {policyName: p, validationActions: [Deny]}";
        manifest("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy", "p", "", &spec)
            + &manifest("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicyBinding", "p", "", binding)
            + &deployment("web", "")
    };
    let compile = |expression: &str| Project::of_manifests(&policy(expression), "").aicr("compile");
    compile("object.spec.replicas == 1").ok().omits("warning");
    compile("object.spec.replicas > 1").refused("failed expression: object.spec.replicas > 1");
    compile("request.userInfo.username == 'a'").ok().says("the policy p was not evaluated").says("Deployment/web");
}

#[test]
fn a_policy_sees_the_spec_of_a_crd() {
    let rule = "{apiGroups: [apiextensions.k8s.io], apiVersions: ['*'], operations: [CREATE], resources: ['*']}";
    let compile = |group: &str| {
        let validation = format!("{{expression: \"object.spec.group == '{group}'\"}}");
        let spec = format!("spec: {{matchConstraints: {{resourceRules: [{rule}]}}, validations: [{validation}]}}");
        let binding = "spec: {policyName: p, validationActions: [Deny]}";
        let manifests = manifest("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy", "p", "", &spec)
            + &manifest("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicyBinding", "p", "", binding)
            + &crate::support::crd("Widget", "");
        Project::of_manifests(&manifests, "").aicr("compile")
    };
    compile("example.com").ok().omits("warning");
    compile("other.io").refused("failed expression");
}

#[test]
fn a_linked_chart_does_not_pass_in_silence() {
    let project = Project::starter();
    project.write("policies/a.yaml", &with_example("no-latest", "").read("policies/policy.yaml"));
    project.append("aicr.yaml", "policies: [policies/]\n");
    project.compile().says("no policy was evaluated on the chart of `gpu-operator`");
}

#[test]
fn pairs_are_complete_and_a_site_has_its_own_repository() {
    let digest = format!("sha256:{}", "ab".repeat(32));
    let project = Project::of_manifests(
        &(deployment("web", "") + &deployment("db", "").replace("db:1", &format!("db:1@{digest}"))),
        "",
    );
    project.aicr("images --pairs").refused("no image has a mirror");
    project.append(
        "recipes/main.yaml",
        "repository: https://git.site.example/ops.git\nimages: {example.com: site.example/x}\n",
    );
    project.aicr("images --pairs").refused("has no mirror on c");
    project.replace("recipes/main.yaml", "images: {", "images: {docker.io: site.example/hub, ");
    let pairs = project.aicr("images --pairs").ok().says("example.com/web:1 site.example/x/web:1\n");
    let pairs =
        pairs.says(&format!("example.com/db@{digest} site.example/x/db:1\n")).says(" site.example/hub/alpine/kubectl:");
    assert_eq!(pairs.stdout.lines().count(), project.aicr("images").ok().stdout.lines().count());
    project.aicr("images --pairs=skopeo").ok().says("docker://example.com/web:1 docker://site.example/x/web:1\n");

    for target in ["argocd", "flux"] {
        project.aicr(&format!("compile --target {target}")).ok();
        let output: String = project.tree(&format!("out/{target}")).into_values().collect();
        assert!(output.contains("git.site.example") && !output.contains("git.example.com"));
    }
}

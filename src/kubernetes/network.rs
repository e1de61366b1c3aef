//! Recognises a CNI plugin, and the workloads that cannot start without one.

use serde_json::Value;

use super::object::Object;
use crate::base::json::{items, text};

/// Whether an object may be the DaemonSet of a CNI plugin, which starts before its node is Ready.
/// An exporter or a CSI driver may start that early too, but mounts host paths that have nothing to do with CNI.
pub fn may_be_cni(object: &Object) -> bool {
    if !object.id.is("apps/DaemonSet") {
        return false;
    }
    let Some(pod) = object.pod_spec() else { return false };
    let host_paths: Vec<_> =
        items(&pod["volumes"]).iter().filter_map(|each| each["hostPath"]["path"].as_str()).collect();
    let has_other_purpose = !host_paths.is_empty() && !host_paths.iter().any(|path| path.contains("cni"));
    pod["hostNetwork"] == true && items(&pod["tolerations"]).iter().any(tolerates_unready_node) && !has_other_purpose
}

pub fn needs_pod_network(object: &Object) -> bool {
    object.pod_spec().is_some_and(|pod| pod["hostNetwork"] != true)
}

fn tolerates_unready_node(toleration: &Value) -> bool {
    ["", "node.kubernetes.io/not-ready"].contains(&text(&toleration["key"]))
        && ["", "NoSchedule"].contains(&text(&toleration["effect"]))
}

#[cfg(test)]
mod tests {

    use crate::testing::objects::{deployment, manifest, resource, widget_operator};
    use crate::testing::sandbox::Sandbox;

    fn agent(host_path: &str) -> String {
        let volumes = format!("volumes: [{{name: v, hostPath: {{path: {host_path}}}}}]");
        let pod = format!("hostNetwork: true, tolerations: [{{operator: Exists}}], {volumes}");
        deployment("agent", &pod).replace("Deployment", "DaemonSet")
    }

    fn with_operator(manifests: &str) -> Sandbox {
        Sandbox::new().chart("op", &widget_operator()).manifests("cni", manifests)
    }

    #[test]
    fn a_cni_goes_before_its_own_custom_resources_and_an_exporter_does_not() {
        let plan = |host_path| with_operator(&(agent(host_path) + &resource("Widget", "one", ""))).plan();
        assert_eq!(plan("/etc/cni/net.d").stage_of("Widget/one"), "cni-resources");
        assert_eq!(plan("/etc/cni/net.d").edges_of("cni"), ["namespaces: the namespace cni must exist first"]);
        assert_eq!(
            plan("/etc/cni/net.d").waits_of("op"),
            ["Deployment/operator: the operator for Widget must be ready"]
        );
        assert_eq!(plan("/proc").stage_of("Widget/one"), "cni");
    }

    #[test]
    fn a_cni_waits_for_no_workload_on_the_pod_network() {
        let waits =
            |host_path| with_operator(&agent(host_path)).set("cni", "dependsOn: [op]").plan().waits_of("op-ready");
        assert_eq!([waits("/opt/cni/bin").len(), waits("/proc").len()], [0, 1]);

        let asking = manifest("v1", "ConfigMap", "ca", "annotations: {example.com/inject: ca}", "");
        let project = with_operator(&(agent("/opt/cni/bin") + &asking));
        let plan = project.facts("op", "kinds: {}, injects: [example.com/inject]").plan();
        assert_eq!(plan.edges_of("cni"), ["namespaces: the namespace cni must exist first"]);
    }
}

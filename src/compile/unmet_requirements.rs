//! Reports unmet requirements: an error for a new cluster, and a warning for a deployed one, which must keep compiling.

use std::collections::BTreeMap;

use super::group::Group;
use super::groups::by_name;
use crate::base::diagnostic::{Report, Result};
use crate::store::history::History;

pub fn report_unmet_requirements(groups: &[Group], history: &History, report: &mut Report) -> Result<()> {
    let mut by_requirement = BTreeMap::new();
    for (cluster, group) in by_name(groups) {
        for obstacle in group.obstacles(cluster) {
            let key = (obstacle.name(), history.is_deployed(cluster.name.as_str())?);
            let (_, clusters) = by_requirement.entry(key).or_insert((obstacle, Vec::new()));
            clusters.push(&**cluster);
        }
    }
    for ((_, are_deployed), (obstacle, clusters)) in by_requirement {
        report.push(obstacle.diagnostic(&clusters, are_deployed));
    }
    Ok(())
}

#[cfg(test)]
mod tests {

    use crate::language::Target;
    use crate::store::history::Baselines;
    use crate::testing::sandbox::{Sandbox, committed_output};

    fn training(kubernetes: &str, criteria: &str) -> Sandbox {
        let fields = format!("recipe: training, charts: linked, kubernetes: '{kubernetes}', criteria: {{{criteria}}}");
        Sandbox::new().cluster(&fields)
    }

    fn first_compile(project: &Sandbox) -> String {
        project.diagnostics_in(&Baselines::default())
    }

    #[test]
    fn a_new_cluster_is_refused_with_the_nearest_choice_and_a_deployed_one_is_warned_with_the_fix() {
        let project = training("1.34", "gpuMode: dra");
        let refusal = first_compile(&project);
        assert!(refusal.starts_with("error: c cannot run a TrainJob") && refusal.contains("`gpuMode: device-plugin`"));

        let accepting = project.cluster("accept: [obstacle/trainjob-under-dra]");
        assert_eq!(first_compile(&accepting), "");
        let deployed = accepting.committed().cluster("accept: null");
        for target in Target::ALL {
            let baselines = Baselines { committed: vec![committed_output("last")], ..Baselines::default() };
            let warning = deployed.clone().target(target).diagnostics_in(&baselines);
            assert!(warning.starts_with("warning: c cannot run a TrainJob") && warning.contains("upgrade it to"));
        }
    }

    #[test]
    fn a_version_or_a_criterion_meets_the_requirement() {
        for (kubernetes, criteria, refusal) in [
            ("1.36", "gpuMode: dra", ""),
            ("1.34.1", "gpuMode: dra", "before 1.34.2"),
            ("1.36", "gpuMode: dra, service: gke, os: cos", "on GKE"),
            ("1.36", "gpuMode: dra, service: oke", "twice"),
            ("1.36", "gpuMode: dra, service: oke, os: ubuntu, gpuStack: operator", ""),
            ("1.34", "service: gke", "criterion `os`"),
            ("1.34", "service: eks", "criterion `os`"),
            ("1.34", "service: eks, gpuStack: provider", ""),
            ("1.34", "service: aks", ""),
            ("1.34", "service: oke, os: oraclelinux, gpuStack: operator", "no driver image"),
        ] {
            let diagnostics = first_compile(&training(kubernetes, criteria));
            assert!(
                diagnostics.contains(refusal) && diagnostics.is_empty() == refusal.is_empty(),
                "{criteria}: {diagnostics}"
            );
        }
    }
}

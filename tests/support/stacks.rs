//! Large projects on the real charts.

use aicr::diagnostic::Report;
use aicr::kubernetes::{items, text};
use serde_json::json;

use super::{Project, test_data};

/// NVIDIA AICR's H100 training recipe as the cluster `c`, with the decisions that the errors ask for.
pub fn imported_training_recipe() -> Project {
    let project = Project::with("").using_real_charts();
    let data = test_data("upstream-aicr");
    project
        .aicr(&format!(
            "import {0}/resolved/h100-eks-ubuntu-training-kubeflow.yaml --data {0}/data --name c --kubernetes 1.34",
            data.display()
        ))
        .ok();
    let decisions = "components:\n  nvsentinel: {enabled: false}\n  kube-prometheus-stack:\n    allowSecrets: [alertmanager-*, grafana]\n";
    project.append("recipes/c/cluster.yaml", decisions);
    project
}

/// One cluster for each distinct stack that some recipe and criteria resolve to. A criterion may also be left out.
pub fn combinations() -> Project {
    let project = Project::with("").using_real_charts();
    project.append("aicr.yaml", "layout: shared\n");
    let catalog = project.aicr("list --format json").ok().json();
    let mut clusters: Vec<_> = items(&catalog["recipes"])
        .iter()
        .map(|recipe| json!({"kind": "Cluster", "kubernetes": "1.34", "recipe": recipe["name"], "criteria": {}}))
        .collect();
    for criterion in items(&catalog["criteria"]) {
        for (cluster, value) in clusters
            .clone()
            .iter()
            .flat_map(|cluster| text(&criterion["values"]).split(", ").map(move |value| (cluster, value)))
        {
            clusters.push(cluster.clone());
            clusters.last_mut().unwrap()["criteria"][text(&criterion["name"])] = value.into();
        }
    }
    let write = |clusters: &[&serde_json::Value]| {
        project.write(
            "recipes/main.yaml",
            &clusters.iter().map(|cluster| format!("---\n{}", aicr::yaml::write(cluster))).collect::<String>(),
        )
    };
    clusters.iter_mut().enumerate().for_each(|(index, cluster)| cluster["name"] = format!("c{index}").into());
    write(&Vec::from_iter(&clusters));

    let loaded = aicr::load::load(&project.root, &mut Report::default()).unwrap();
    let mut distinct = std::collections::BTreeMap::new();
    for cluster in &clusters {
        match aicr::resolve::resolve(
            &loaded,
            &loaded.clusters[text(&cluster["name"])],
            &Default::default(),
            &mut Report::default(),
        ) {
            Ok(stack) => drop(
                distinct
                    .entry(
                        json!(stack.components.values().map(|each| (&each.name, &each.spec.data)).collect::<Vec<_>>())
                            .to_string(),
                    )
                    .or_insert(cluster),
            ),
            Err(errors) => assert!(
                errors.messages().all(|message| message.contains("cannot")),
                "{cluster} fails without saying why:\n{errors}"
            ),
        }
    }
    eprintln!("{} combinations give {} stacks", clusters.len(), distinct.len());
    write(&Vec::from_iter(distinct.into_values()));
    project
}

/// A component of the catalog, and all that it depends on.
pub fn with_what_it_needs(name: &str) -> Vec<String> {
    let catalog = aicr::load::catalog_only(&mut Report::default()).unwrap();
    let needed = catalog.components[name].spec.depends_on.iter().flat_map(|other| with_what_it_needs(other.as_str()));
    needed.chain([name.to_owned()]).collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}

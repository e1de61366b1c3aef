//! Large projects on the real charts.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{Project, items, parse, repository_root, test_data, text, to_yaml};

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
    let write = |clusters: &[&Value]| {
        project.write(
            "recipes/main.yaml",
            &clusters.iter().map(|cluster| format!("---\n{}", to_yaml(cluster))).collect::<String>(),
        )
    };
    clusters.iter_mut().enumerate().for_each(|(index, cluster)| cluster["name"] = format!("c{index}").into());
    write(&Vec::from_iter(&clusters));

    let cache = aicr::Cache::new(project.home.path().join("cache"));
    let workspace = aicr::Workspace { root: project.root.clone(), cache, progress: &|_| {} };
    let fingerprints = aicr::fingerprints(&workspace, &mut aicr::Report::default()).unwrap();
    let mut distinct = BTreeMap::new();
    for cluster in &clusters {
        match &fingerprints[text(&cluster["name"])] {
            Ok(fingerprint) => drop(distinct.insert(fingerprint, cluster)),
            Err(errors) => assert!(
                errors.diagnostics().iter().all(|each| each.message.contains("cannot")),
                "{cluster} fails without saying why:\n{errors}"
            ),
        }
    }
    eprintln!("{} combinations give {} stacks", clusters.len(), distinct.len());
    write(&Vec::from_iter(distinct.into_values()));
    project
}

/// A component of the catalog, and all that it depends on.
pub fn with_what_it_needs(name: &str) -> BTreeSet<String> {
    let file = repository_root().join(format!("recipes/{name}/{name}.yaml"));
    let component = parse(&std::fs::read_to_string(file).unwrap());
    let mut names = BTreeSet::from([name.to_owned()]);
    for needed in items(&component["dependsOn"]) {
        names.extend(with_what_it_needs(text(needed)));
    }
    names
}

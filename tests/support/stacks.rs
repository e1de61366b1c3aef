//! Large projects on the real charts.

use std::collections::{BTreeMap, BTreeSet};

use aicr::base::diagnostic::Report;
use aicr::base::digest::Digest;
use rayon::prelude::*;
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

    let cache = aicr::host::cache::Cache::new(project.home.path().into());
    let host = aicr::host::world::Host::new(&project.root, &cache, None, &|_| {});
    let loaded = aicr::compile::load::load(&host, &mut Report::default()).unwrap();
    let stack_of = |cluster: &Value| {
        let cluster = &loaded.clusters[text(&cluster["name"])];
        match aicr::compile::stack::Stack::resolve(&host, &loaded, cluster, &Default::default(), &mut Report::default())
        {
            Ok(stack) => Some(Digest::of_data(&Vec::from_iter(
                stack.components.values().map(|each| (&each.name, &each.spec.data)),
            ))),
            Err(errors) => {
                assert!(
                    errors.diagnostics().iter().all(|each| each.message.contains("cannot")),
                    "{} fails without saying why:\n{errors}",
                    cluster.name
                );
                None
            }
        }
    };
    let distinct: BTreeMap<_, _> =
        clusters.par_iter().filter_map(|cluster| Some((stack_of(cluster)?, cluster))).collect();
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

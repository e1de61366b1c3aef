//! `examples/fleet`, and the edits that `docs/guides/fleet.md` shows.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::{Project, code_blocks, items, text};

/// The review of an edit, which is then taken back.
fn review(project: &Project, target: &str, edit: impl FnOnce()) -> Value {
    edit();
    let review = project.aicr(&format!("diff --base HEAD --target {target} --format json")).ok().json();
    assert_eq!(review["hazards"], json!([]));
    project.git("stash --quiet --include-untracked");
    review
}

fn changed_clusters(review: &Value) -> BTreeSet<&str> {
    let findings = ["versions", "notes", "objects"].into_iter().flat_map(|list| items(&review[list]));
    findings.flat_map(|finding| items(&finding["clusters"])).map(text).collect()
}

fn changed_fields(review: &Value) -> BTreeSet<&str> {
    assert!(items(&review["objects"]).iter().all(|object| object["action"] == "changed"), "{review:#}");
    items(&review["objects"])
        .iter()
        .flat_map(|object| items(&object["fields"]))
        .map(|field| text(&field["path"]))
        .collect()
}

#[test]
#[ignore = "needs helm, kustomize and the test data"]
fn real_fleet_compiles_and_each_edit_shows_just_that() {
    let project = Project::empty().using_real_charts();
    project.copy_fleet_example();
    let edits = code_blocks("docs/guides/fleet.md", "yaml");
    for target in ["argocd", "flux"] {
        project.aicr(&format!("compile --target {target}")).ok().says("12 clusters").omits("warning");
    }
    project.commit_all();
    project.aicr("values eks-train-1 portal").ok().says("arn:aws:iam::011112222003:role/eks-train-1-portal");

    let added = review(&project, "argocd", || project.write("recipes/clusters/eks-train-2.yaml", &edits[0]));
    assert_eq!((changed_clusters(&added), changed_fields(&added).len()), (["eks-train-2"].into(), 0));

    let promoted = review(&project, "flux", || {
        let rings = project.read("overlays/rings.yaml");
        project.write("overlays/rings.yaml", &rings.replacen(&edits[1].replace("1.5.0", "1.4.2"), &edits[1], 1));
    });
    assert_eq!(changed_clusters(&promoted), ["aks-staging", "eks-staging", "gke-staging"].into());
    assert_eq!(changed_fields(&promoted), ["spec.template.spec.containers[portal].image"].into());

    project
        .aicr("images eks-canary --outside")
        .exits(1)
        .says("docker.io/alpine/kubectl:")
        .says("nvcr.io/nvidia/driver:580");
    let mirrored = review(&project, "argocd", || {
        project.append("aicr.yaml", &edits[2]);
        assert_eq!(project.aicr("images --outside").ok().text(), "");
    });
    assert_eq!((changed_clusters(&mirrored).len(), &mirrored["versions"]), (12, &json!([])));
    let is_image = |path: &&str| {
        path.to_lowercase().contains("image")
            || path.ends_with("repository")
            || path.contains("[cert-manager-controller].args[")
    };
    assert!(changed_fields(&mirrored).iter().all(is_image), "{:#?}", changed_fields(&mirrored));
}

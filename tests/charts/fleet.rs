//! `examples/fleet`, and the edits that the guides show.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::support::{Project, Run, code_blocks, items, text};

/// The review of an edit, which is then taken back.
fn review(project: &Project, target: &str, edit: impl FnOnce()) -> Value {
    edit();
    let review = project.aicr(&format!("diff --base HEAD --target {target} --format json")).ok().json();
    assert_eq!(review["hazards"], json!([]));
    project.git("stash --quiet --include-untracked");
    review
}

pub fn changed_clusters(review: &Value) -> BTreeSet<&str> {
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

    let promoted = review(&project, "flux", || drop(project.aicr("promote ring=canary ring=staging portal").ok()));
    assert_eq!(changed_clusters(&promoted), ["aks-staging", "eks-staging", "gke-staging"].into());
    assert_eq!(changed_fields(&promoted), ["spec.template.spec.containers[portal].image"].into());

    project
        .aicr("images eks-canary --outside")
        .exits(1)
        .says("docker.io/alpine/kubectl:")
        .says("nvcr.io/nvidia/driver:580");
    let mirrored = review(&project, "argocd", || {
        project.append("aicr.yaml", code_blocks("docs/guides/air-gap.md", "yaml")[0].split_once('\n').unwrap().1);
        project.aicr("images --pairs").refused("depends on the nodes");
        let driver = "nvcr.io/nvidia/driver:580.126.20-ubuntu22.04 registry.example.com/nvcr/nvidia/driver:580.126.20-ubuntu22.04";
        project.aicr("images --pairs --node os=ubuntu22.04 --node arch=amd64").ok().says(driver);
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

#[test]
#[ignore = "needs helm, kustomize and the test data"]
fn real_fleet_takes_a_driver_upgrade_ring_by_ring() {
    let project = Project::empty().using_real_charts();
    project.copy_fleet_example();
    project.append("aicr.yaml", "target: flux\nlayout: shared\n");
    project.append(
        "recipes/clusters/gke-train-1.yaml",
        "components:\n  gpu-operator: {values: {driver: {version: 580.95.05}}}\n",
    );
    project.compile();
    project.commit_all();
    let drivers = || {
        let groups = project.aicr("versions --format json").ok().json();
        let mut found = BTreeMap::<_, usize>::new();
        for group in items(&groups["groups"]) {
            let driver = text(&group["images"]["gpu-operator"]["nvcr.io/nvidia/driver"]).to_owned();
            *found.entry(driver).or_default() += items(&group["clusters"]).len();
        }
        json!(found)
    };
    assert_eq!(drivers(), json!({"580.105.08": 8, "580.126.20": 3, "580.95.05": 1}));
    let rings = project.read("overlays/rings.yaml");

    project.aicr("promote ring=canary ring=staging gpu-operator --commit").ok().says("Disruptive").omits("warning");
    assert_eq!(project.read("overlays/rings.yaml"), rings.replacen("580.105.08", "580.126.20", 1));
    project
        .aicr("promote ring=staging ring=production --commit")
        .ok()
        .says("gke-train-1 stays at 580.95.05: its own override");
    assert_eq!(project.read("overlays/rings.yaml"), rings.replace("580.105.08", "580.126.20"));
    assert_eq!(drivers(), json!({"580.126.20": 11, "580.95.05": 1}));
    project.aicr("compile --check").ok();
}

#[test]
#[ignore = "needs helm, kustomize and the test data"]
fn real_fleet_compiles_from_its_vendored_charts_alone() {
    let mut project = Project::empty().using_real_charts();
    project.copy_fleet_example();
    for path in project.tree("recipes/clusters").keys().filter(|name| *name != "eks-canary.yaml") {
        project.remove(&format!("recipes/clusters/{path}"));
    }
    project.aicr("vendor").refused("run `aicr compile` first");
    project.compile();
    project.write("vendor/charts/old-1.0.0.tgz", "");
    project.aicr("vendor").ok().says("deleted old-1.0.0.tgz").omits("warning");

    project.environment.retain(|name, _| *name == "PATH");
    let isolated = || {
        let mut command = project.command("unshare");
        command.args(["--map-root-user", "--net"]);
        command
    };
    let can_isolate = isolated().arg("true").output().is_ok_and(|output| output.status.success());
    let check = || match can_isolate {
        true => Run::of(isolated().args([env!("CARGO_BIN_EXE_aicr"), "compile", "--check"])),
        // Any download then fails at a closed port of this machine.
        false => Run::of(project.aicr_command("compile --check").env("HTTPS_PROXY", "http://127.0.0.1:0")),
    };
    check().ok().says("up to date");
    let archive = project.tree("vendor/charts").into_keys().next().unwrap();
    project.write(&format!("vendor/charts/{archive}"), "changed");
    project.aicr("cache clear").ok();
    check().refused("is not the archive that aicr.lock pins");
}

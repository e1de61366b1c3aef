//! A review starts from what each cluster really has, and shows what matters.

use crate::support::git::with_origin;
use crate::support::{CONFIG_MAP, Project, claim, crd, deployment, job, manifest};

fn deploy(project: &Project) {
    project.compile();
    project.commit_all();
}

fn deployed(manifests: &str, settings: &str) -> Project {
    let project = Project::of_manifests(manifests, "");
    project.append("aicr.yaml", settings);
    deploy(&project);
    project
}

fn edit_by_hand(project: &Project, folder: &str, from: &str, to: &str) {
    for (path, text) in project.tree(folder) {
        project.write(&format!("{folder}/{path}"), &text.replace(from, to));
    }
    project.commit_all();
}

#[test]
fn an_edit_to_the_output_is_reviewed_before_it_is_undone() {
    for settings in ["target: argocd\nlayout: own\n", "target: flux\nlayout: shared\n"] {
        let project = deployed(&(claim("data", "fast") + &deployment("web", "")), settings);
        project.aicr("diff").ok().says("no changes");
        edit_by_hand(&project, "out", "web:1", "web:hotfix");
        project.aicr("diff").ok().says("hotfix -> 1").says("edits by hand to the output are undone");
        edit_by_hand(&project, "out", "1Gi", "9Gi");
        project.aicr("compile").refused("immutable/PersistentVolumeClaim/data");
        project.replace("recipes/objects.yaml", "1Gi", "9Gi");
        project.replace("recipes/objects.yaml", "web:1", "web:hotfix");
        project.aicr("diff").ok().omits("->");
    }
}

#[test]
fn a_patch_that_was_added_by_hand_is_not_undone_unasked() {
    for settings in ["target: argocd\nlayout: own\n", "target: flux\nlayout: shared\n"] {
        let project = deployed(&deployment("web", ""), settings);
        edit_by_hand(&project, "out", "kind: Kustomization\nresources:", "kind: Kustomization\n# a note\nresources:");
        project.aicr("diff").ok();
        edit_by_hand(&project, "out", "# a note", "images: [{name: web, newTag: hotfix}]");
        project.aicr("compile").refused("hand-edit/").says("the file has `images`");
    }
}

#[test]
fn objects_that_were_added_or_taken_out_by_hand_count() {
    let project = deployed(CONFIG_MAP, "");
    let folder = "out/argocd/c/manifests/w/operator";
    project.write(&format!("{folder}/hotfix.yaml"), &deployment("hotfix", ""));
    project.replace(&format!("{folder}/kustomization.yaml"), "configmap_w_settings.yaml", "hotfix.yaml");
    project.commit_all();
    project.aicr("diff").ok().says("- Deployment/hotfix").says("+ ConfigMap/settings");
}

#[test]
fn each_cluster_is_compared_with_its_own_files() {
    let mut project = Project::of_manifests(&claim("data", "fast"), "");
    project.environment.insert("RAYON_NUM_THREADS", "1".into());
    for name in ["a", "d"] {
        project.write(
            &format!("recipes/{name}.yaml"),
            &project.read("recipes/main.yaml").replace("name: c", &format!("name: {name}")),
        );
    }
    deploy(&project);
    edit_by_hand(&project, "out/argocd/c", "1Gi", "9Gi");
    project.replace("recipes/objects.yaml", "1Gi", "2Gi");
    let review = project.aicr("diff --format json").exits(1).json();
    assert_eq!((&review["openHazards"], &review["hazards"][0]["clusters"]), (&1.into(), &serde_json::json!(["c"])));
}

#[test]
fn an_object_that_stayed_on_the_cluster_is_not_new_when_it_comes_back() {
    let secret = manifest("v1", "Secret", "login", "", "stringData: {word: hunter}");
    let objects = claim("data", "fast") + &deployment("web", "") + &secret;
    for settings in ["target: argocd\n", "target: flux\nlayout: shared\n"] {
        let project = Project::of_manifests(&objects, "retain: [Deployment/web, Secret/login], allowSecrets: [login]");
        project.append("aicr.yaml", settings);
        deploy(&project);
        let cluster = project.read("recipes/main.yaml");
        project.components("");
        deploy(&project);
        project.aicr("compile --tidy --commit").ok();
        project.aicr("compile --check").ok();
        assert!(project.tree("out").values().all(|text| !text.contains("hunter")));

        project.write("recipes/main.yaml", &cluster);
        project.write("recipes/objects.yaml", &objects.replace("fast", "slow").replace("app: web", "app: other"));
        project.aicr("compile").refused("immutable/PersistentVolumeClaim/data").says("immutable/Deployment/web");
        project.write("recipes/objects.yaml", &objects);
        project.compile();
        assert!(project.tree("out").keys().all(|path| !path.ends_with("left-behind.yaml")));
    }
}

#[test]
fn an_operator_that_no_longer_ships_its_crd_stays_guarded() {
    let rules = "rules: [{apiGroups: [example.com], resources: [widgets], verbs: [watch, update]}]";
    let operator =
        deployment("operator", "") + &manifest("rbac.authorization.k8s.io/v1", "ClusterRole", "operator", "", rules);
    let project = deployed(&(crd("Widget", "") + &operator), "");
    project.write("recipes/objects.yaml", &deployment("operator", ""));
    project.aicr("compile").refused("would stop finalizing Widget");
    project.write("recipes/objects.yaml", &operator);
    deploy(&project);
    project.aicr("compile --check").ok();
    project.components("");
    project.aicr("diff").ok().says("once users have deleted every Widget");
}

#[test]
fn an_accept_is_reported_only_once_its_change_is_merged() {
    let project = deployed(&deployment("web", ""), "");
    with_origin(&project);
    project.git("fetch --quiet");
    project.replace("recipes/objects.yaml", "app: web", "app: other");
    let name = project.aicr("compile").hazards().remove(0);
    project.append("recipes/main.yaml", &format!("accept: [{name}]\n"));
    deploy(&project);
    for command in ["compile", "diff", "diff --base HEAD"] {
        project.aicr(command).ok().omits("no longer matches");
    }
    project.git("push --quiet origin main");
    for command in ["compile", "diff"] {
        project.aicr(command).ok().says(&format!("`{name}` no longer matches")).says("recipes/main.yaml:5");
    }
}

#[test]
fn a_warning_about_something_intended_can_be_accepted() {
    let project = deployed(&manifest("apps/v1", "Deployment", "dns", "", "spec: {replicas: 3}"), "");
    let name = project.compile().says("lacks its selector").hazards().remove(0);
    project.append("recipes/main.yaml", &format!("accept: [{name}]\n"));
    for command in ["compile", "compile", "plan", "diff"] {
        project.aicr(command).ok().omits("warning");
    }
    project.write("recipes/objects.yaml", CONFIG_MAP);
    project.compile().says("no longer matches");
}

#[test]
fn one_compile_reports_everything_that_there_is_to_decide() {
    let project = deployed(&deployment("web", ""), "");
    let secret = manifest("v1", "Secret", "login", "", "stringData: {word: hunter}");
    let unserved = manifest("example.com/v1", "Widget", "one", "", "");
    let objects = deployment("web", "").replace("app: web", "app: other") + &secret;
    project.write("recipes/objects.yaml", &(objects + &unserved));
    project.aicr("compile").refused("Secret login").says("Widget").says("immutable/Deployment/web");

    project.write("recipes/broken.yaml", "a: {{vars.missing}}");
    project.components("w: {manifests: [objects.yaml]}, broken: {manifests: [broken.yaml]}");
    project.aicr("compile").refused("vars.missing").says("Secret login");
    assert_eq!(project.git("status --porcelain out"), "");
}

#[test]
fn the_review_shows_what_a_job_and_a_new_component_will_run() {
    let migration = |argument: &str| {
        job("migrate", "pre-install,pre-upgrade", "").replace("image:", &format!("args: [{argument}], image:"))
    };
    let project = deployed(&migration("--check"), "");
    project.write("recipes/objects.yaml", &migration("--drop-tables"));
    project.aicr("diff").ok().says("--check").says("--drop-tables");
    project.write("recipes/extra.yaml", &(migration("--seed") + &deployment("stranger", "").replace(":1", "")));
    project.components("w: {manifests: [objects.yaml]}, extra: {manifests: [extra.yaml]}");
    project.aicr("diff --format markdown").ok().says("--seed").says("image example.com/stranger: none -> latest");
}

#[test]
fn a_crd_version_takes_one_line() {
    let fields: String = (0..50).map(|number| format!("field{number}: {{type: string}}, ")).collect();
    let first = crd("Widget", &fields);
    let version = &first[first.find("    - name: v1").unwrap()..];
    let with = |name: &str| {
        first.clone()
            + &version.replace("name: v1", &format!("name: {name}")).replace("storage: true", "storage: false")
    };
    let project = deployed(&with("v1beta1"), "");
    project.write("recipes/objects.yaml", &with("v2"));
    let report = project.aicr("diff").ok().says("spec.versions[v2]: a version").says("v1beta1 is no longer served");
    assert!(report.stdout.lines().count() < 15, "{}", report.stdout);
}

#[test]
fn deleting_queues_or_quotas_in_bulk_is_disruptive() {
    let tenants = |names: &[&str]| -> String {
        let objects = |name: &&str| {
            manifest("v1", "ResourceQuota", name, "", "") + &manifest("example.com/v1", "TeamQueue", name, "", "")
        };
        crd("TeamQueue", "") + &names.iter().map(objects).collect::<String>()
    };
    let project = deployed(&tenants(&["red", "green", "blue"]), "");
    project.write("recipes/objects.yaml", &tenants(&["red", "green"]));
    project.aicr("diff").ok().omits("Disruptive");
    project.write("recipes/objects.yaml", &tenants(&["new"]));
    project
        .aicr("diff")
        .ok()
        .says("Disruptive")
        .says("list of ResourceQuota objects")
        .says("TeamQueue/blue is removed");
}

//! `kustomize`, with the real program.

use crate::support::{CONFIG_MAP, Project, deployment, resource, widget_operator};

/// An overlay under `recipes/` on a base outside it.
fn project() -> Project {
    let project = Project::with("");
    project.write(
        "base/kustomization.yaml",
        "resources: [all.yaml]\nconfigMapGenerator: [{name: conf, files: [a=conf/a.txt]}]\n",
    );
    project.write("base/all.yaml", &(widget_operator() + &resource("Widget", "one", "")));
    project.write("base/conf/a.txt", "first");
    project.write("recipes/site/kustomization.yaml", "resources: [../../base]\ncomponents: [../../extra]\n");
    project.write(
        "extra/kustomization.yaml",
        "kind: Component\napiVersion: kustomize.config.k8s.io/v1alpha1\ntransformers: [tune.yaml]\n",
    );
    project.write(
        "extra/tune.yaml",
        "apiVersion: builtin\nkind: PatchTransformer\nmetadata: {name: t}\npath: deep/patch.yaml\n",
    );
    project.write(
        "extra/deep/patch.yaml",
        "{apiVersion: apps/v1, kind: Deployment, metadata: {name: operator}, spec: {replicas: 2}}",
    );
    project.define("kustomize: ./site");
    project
}

/// Has only these programs on its `PATH`.
fn with_programs(mut project: Project, names: &[&str]) -> Project {
    let folder = project.home.path().join(names.concat());
    std::fs::create_dir_all(&folder).unwrap();
    for name in names {
        std::os::unix::fs::symlink(which::which(name).unwrap(), folder.join(name)).unwrap();
    }
    project.environment.insert("PATH", folder.display().to_string());
    project
}

#[test]
#[ignore = "needs kustomize"]
fn a_base_is_ordered_like_a_chart_and_the_cache_sees_each_file_that_it_reads() {
    let project = project();
    project.compile().omits("warning");
    assert_eq!(project.find("Widget", "one").unwrap().0, "w/resources");

    project.write("base/conf/a.txt", "second");
    project.replace("extra/deep/patch.yaml", "2", "3");
    project.compile();
    assert_eq!(project.object("ConfigMap", "conf-")["data"]["a"], "second");
    project.replace("extra/deep/patch.yaml", "3", "4");
    project.compile();
    assert_eq!(project.object("Deployment", "operator")["spec"]["replicas"], 4);
}

#[test]
#[ignore = "needs kustomize and kubectl"]
fn kubectl_stands_in_for_kustomize() {
    let project = project();
    project.compile();
    let project = with_programs(project, &["kubectl"]);
    project.aicr("compile --check").ok();
    with_programs(project, &["git"]).aicr("compile").refused("needs `kustomize` or `kubectl`");
}

#[test]
#[ignore = "needs kustomize"]
fn a_remote_base_must_name_a_commit_at_any_depth() {
    let project = project();
    let publish = |name: &str, kustomization: &str| {
        project.write(&format!("../{name}.git/kustomization.yaml"), kustomization);
        project.write(&format!("../{name}.git/map.yaml"), CONFIG_MAP);
        for step in ["init --quiet", "add --all", "commit --quiet --message base"] {
            project.git(&format!("-C ../{name}.git {step}"));
        }
        (
            format!("file://{}/{name}.git", project.home.path().display()),
            project.git(&format!("-C ../{name}.git rev-parse HEAD")),
        )
    };
    let (inner, commit) = publish("inner", "resources: [map.yaml]");
    project.write("base/kustomization.yaml", &format!("resources:\n  - all.yaml\n  - {inner}?ref=main\n"));
    project.aicr("compile").refused("is not pinned to a commit").says("base/kustomization.yaml:3");
    project.replace("base/kustomization.yaml", "main", &commit);
    project.compile();
    assert!(project.find("ConfigMap", "settings").is_some());
    project.replace("base/kustomization.yaml", &commit, &"0".repeat(40));
    project.aicr("compile").exits(3);

    let (outer, commit) = publish("outer", &format!("resources: ['{inner}?ref=main']"));
    project.define(&format!("kustomize: '{outer}?ref={commit}'"));
    project.aicr("compile").refused("indirectly uses a remote base that is not pinned to a commit");
}

#[test]
#[ignore = "needs kustomize"]
fn mistakes_name_their_cause() {
    for (kustomization, cause) in [
        ("resources: [missing.yaml]", "base/missing.yaml"),
        ("resources: [conf]", "base/conf has no kustomization.yaml"),
        ("helmCharts: [{name: a}]", "under the component's `chart`"),
        ("resources: []", "the build of base is empty"),
        ("secretGenerator: [{name: s, literals: [a=hunter2]}]", "contains data, which would be written to Git"),
        ("secretGenerator: [{name: s, literals: ['a: hunter2']}]", "cannot build"),
        ("patches: [{patch: \"kind: Secret\\n stringData:\\n  a: hunter2\"}]", "cannot build"),
        ("resources: [bad.yaml]", "the object comes from the build of base"),
    ] {
        let project = project();
        project.write("base/bad.yaml", &deployment("bad", "replicas: 2"));
        project.write("base/kustomization.yaml", kustomization);
        project.define("kustomize: ../base/kustomization.yaml");
        project.aicr("compile").refused(cause).omits("hunter2");
    }
}

#[test]
#[ignore = "needs kustomize"]
fn a_push_needs_every_base_committed() {
    let project = project();
    project.commit_all();
    project.git("init --quiet --bare ../remote.git");
    project.git("remote add origin ../remote.git");
    project.git("push --quiet origin main");
    project.replace("extra/deep/patch.yaml", "2", "3");
    project.aicr("compile --push").refused("extra/deep/patch.yaml");
}

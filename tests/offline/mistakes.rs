//! Bad input names its file, line, text and repair.

use crate::support::{CONFIG_MAP, Project, deployment};

const CLUSTER: &str = "kind: Cluster\nname: c\nkubernetes: 1.34\n";

fn errors(recipes: &str) -> String {
    Project::with(recipes).aicr("compile").exits(1).stderr
}

#[test]
fn one_run_reports_every_mistake_of_form() {
    insta::assert_snapshot!(errors(
        "kind: Cluster\nname: Train_1\nkubernetes: latest\ncharts: linkd\ncomponents:\n  gpu-operator:\n    value: {a: 1}\n    dependsOn: cert-manager\n\
         ---\nkind: Overlays\nmatch: {}\n---\nkind: Component\nnamespace: x\n---\nname: forgot\nrecipe: training\n"
    ));
}

#[test]
fn unknown_names_come_with_the_nearest() {
    let cases = [
        "recipe: trainig",
        "criteria: {servce: eks, accelerator: h10}",
        "components: [gpu-operatr]",
        "components: {gpu-operator: {dependsOn: [cert-manger]}}",
    ];
    insta::assert_snapshot!(cases.map(|case| errors(&format!("{CLUSTER}{case}\n"))).join("\n"));
}

#[test]
fn combinations_that_cannot_work_say_why() {
    let dra = "components: {gpu-operator: {chart: {version: VERSION}}}\ncriteria: {gpuMode: dra}\n";
    assert!(
        errors(&(CLUSTER.replace("1.34", "1.32") + &dra.replace("VERSION", "v26.7.0")))
            .contains("do not serve Dynamic Resource Allocation")
    );
    assert!(
        errors(&format!("{CLUSTER}{}", dra.replace("VERSION", "v25.10.1")))
            .contains("earlier versions have no GPUCluster")
    );
    let needs = "components: {gpu-operator: {dependsOn: [cert-manager]}, cert-manager: {enabled: false}}";
    assert!(
        errors(&format!("{CLUSTER}{needs}"))
            .contains("`gpu-operator` needs `cert-manager`, which this cluster does not run")
    );
    assert!(
        errors(&format!("{CLUSTER}criteria: {{service: gke}}\ncomponents: [aws-efa]")).contains("it needs EC2 nodes")
    );
    let both = "charts: linked\ncomponents: {gpu-operator: {values: {gpuCluster: {deployCR: true}}}}";
    assert!(errors(&format!("{CLUSTER}{both}")).contains("cannot have both a ClusterPolicy and a GPUCluster"));
}

#[test]
fn broken_yaml_is_placed() {
    let cases = ["components:\n\tgpu-operator: {}", "recipe: a\nrecipe: b", "criteria: {service: eks", "x-a: &a [*a]"];
    insta::assert_snapshot!(cases.map(|case| errors(&format!("{CLUSTER}{case}\n"))).join("\n"));
}

#[test]
fn input_past_a_limit_is_refused() {
    let level = |n: usize| format!("x-{}: &a{} [{}]\n", n + 1, n + 1, format!("*a{n},").repeat(10));
    assert!(
        errors(&format!("{CLUSTER}x-0: &a0 [a]\n{}", (0..12).map(level).collect::<String>()))
            .contains("aliases expand past the limit")
    );
    let wide = format!("{CLUSTER}x-0: &a {}\nx-1: [{}]", "a".repeat(100_000), "*a,".repeat(1000));
    assert!(errors(&wide).contains("aliases expand past the limit"));
    assert!(
        errors(&format!("{CLUSTER}x-0: {}{}", "[".repeat(200), "]".repeat(200)))
            .contains("deeper than the limit of 100")
    );
    let stacked: String =
        (0..5).map(|n| format!("x-{}: &a{} {}*a{n}{}\n", n + 1, n + 1, "[".repeat(40), "]".repeat(40))).collect();
    assert!(errors(&format!("{CLUSTER}x-0: &a0 a\n{stacked}")).contains("deeper than the limit of 100"));
    assert!(errors(&"#".repeat(17 << 20)).contains("larger than the limit of 16 MiB"));
}

#[test]
fn a_file_that_is_not_utf8_is_named() {
    let project = Project::with("");
    std::fs::write(project.root.join("recipes/main.yaml"), b"\xff\xfek\0i\0").unwrap();
    project.aicr("compile").refused("recipes/main.yaml is not UTF-8").says("save it as UTF-8");
}

#[test]
fn nothing_can_be_written_outside_the_output_folder() {
    assert!(errors(&CLUSTER.replace("name: c", "name: ../up")).contains("not a valid name"));
    assert!(errors(&format!("{CLUSTER}components: {{../up: {{manifests: []}}}}")).contains("not a valid name"));
    for out in ["../elsewhere", "/tmp", ".", "recipes"] {
        let project = Project::with(CLUSTER);
        project.append("aicr.yaml", &format!("out: {out}\n"));
        project.aicr("compile").refused("`out` must be a folder of its own");
    }
    let project = Project::of_manifests(
        "apiVersion: rbac.authorization.k8s.io/v1\nkind: Role\nmetadata: {name: ../../../../../x, labels: {a: b} }",
        "",
    );
    project.compile();
    let mut everything = crate::support::tree(project.home.path());
    everything.retain(|path, _| !path.starts_with("project/recipes/") && !path.starts_with(".cache/"));
    let with_the_object: Vec<_> =
        everything.iter().filter(|(_, text)| text.contains("a: b")).map(|(path, _)| path).collect();
    assert_eq!(with_the_object.len(), 1, "{with_the_object:?}");
    assert_eq!(with_the_object[0].rsplit_once('/').unwrap().0, "project/out/argocd/c/manifests/w/operator");
}

#[test]
fn a_missing_helm_names_the_way_out() {
    let mut project = Project::starter();
    project.environment.insert("PATH", String::new());
    project.aicr("compile --charts rendered").refused("there is no `helm` on PATH").says("--charts linked");
}

#[test]
fn a_failed_compile_leaves_the_output_whole() {
    let project = Project::starter();
    project.compile();
    let before = project.tree("");
    project.aicr("compile --set gpu-operator:driver.version=1 --set gpu-operator:operator.upgradeCRD=true").exits(1);
    assert!(project.tree("") == before);
}

#[test]
fn credentials_in_addresses_are_refused_without_being_shown() {
    let project = Project::with(CLUSTER);
    project.write("aicr.yaml", "repository: https://me:hunter22@git.example.com/ops.git\n");
    project.aicr("compile").refused("holds a password").omits("hunter22");
    let project = Project::with(&format!(
        "{CLUSTER}components: {{w: {{chart: {{repository: 'https://me:hunter22@example.com', version: 1.0.0}}}}}}"
    ));
    project.aicr("compile").refused("holds credentials").omits("hunter22");
}

#[test]
fn what_would_be_silently_ignored_is_refused() {
    let cases = [
        (format!("apiVersion: aicr.dev/v1\n{CLUSTER}"), "would be treated as a Kubernetes object"),
        (format!("{CLUSTER}components: {{gpu-operator: null}}"), "`null` does not remove a component"),
        (format!("{CLUSTER}---\nkind: Chart\nname: w\nkinds: {{example.com/v1/Widget: {{}}}}"), "without a version"),
    ];
    for (recipes, reason) in cases {
        Project::with(&recipes).aicr("compile").refused(reason);
    }
    Project::of_manifests("", "").aicr("compile").refused("is empty");
}

#[test]
fn typos_in_a_manifest_come_with_their_repair() {
    let cases = [
        (CONFIG_MAP.replace("a: b", "port: 8080"), "put the value in quotes"),
        (deployment("app", "").replace("apps/v1", "app/v1"), "did you mean `apiVersion: apps/v1`"),
        (CONFIG_MAP.replace("{a: b}", "\n  a: {{ .Values.a }}"), "write `{{values.x}}`"),
    ];
    for (manifest, repair) in cases {
        Project::of_manifests(&manifest, "").aicr("compile").refused(repair);
    }
}

#[test]
fn values_cannot_nest_past_the_limit_by_adding_up() {
    let nested = |inner: &str| format!("{}{inner}{}", "[".repeat(60), "]".repeat(60));
    let manifest = format!("{CONFIG_MAP}more: {}\n", nested(" {{values.a}} "));
    let project = Project::of_manifests(&manifest, &format!("values: {{a: {}}}", nested("1")));
    project.aicr("compile").refused("deeper than the limit of 100");
    project.aicr(&format!("compile --set w:{}a=1", "a.".repeat(200))).exits(2).says("deeper than the limit");
}

#[test]
fn an_error_in_a_secret_does_not_quote_it() {
    let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: login}\nstringData: {key: hunter22, key: hunter23}\n";
    Project::of_manifests(secret, "").aicr("compile").refused("recipes/objects.yaml:4").omits("hunter2");
}

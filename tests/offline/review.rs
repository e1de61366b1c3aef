//! `diff` and its three formats.

use serde_json::json;

use crate::support::{CONFIG_MAP, Project, crd, deployment};

fn base(manifests: &str, fields: &str) -> Project {
    let project = Project::of_manifests(manifests, fields);
    project.compile();
    project.commit_all();
    project
}

#[test]
fn a_report_leads_with_hazards_and_folds_churn() {
    let labelled = |name: &str, version: u8| {
        deployment(name, "").replace(
            &format!("{{name: {name}}}\nspec"),
            &format!("{{name: {name}, labels: {{helm.sh/chart: w-{version}}}}}\nspec"),
        )
    };
    let config = |line: &str| {
        format!("---\n{}", CONFIG_MAP.replace("{a: b}", &format!("{{file: \"one\\n{line}\\nthree\\n\"}}")))
    };
    let ordered =
        |variables: &str| deployment("ordered", "").replace("name: main,", &format!("name: main, env: [{variables}],"));
    let project = base(
        &[
            crd("Widget", "a: {type: string, description: old}"),
            labelled("app", 1),
            labelled("quiet", 1),
            deployment("gone", ""),
            config("two"),
            ordered("{name: B, value: b}"),
        ]
        .concat(),
        "",
    );
    project.aicr("diff --base HEAD").ok().says("argocd: no changes");
    let app = labelled("app", 2).replace("app:1", "app:2").replace("app: app", "app: new");
    let after = [
        crd("Widget", "a: {type: string, description: new}, b: {type: integer}"),
        app,
        labelled("quiet", 2),
        deployment("come", ""),
        config("2"),
        ordered("{name: A, value: a}, {name: B, value: b}"),
    ];
    project.write("recipes/objects.yaml", &after.concat());
    insta::assert_snapshot!("text", project.aicr("diff --base HEAD").exits(1).stdout);
    insta::assert_snapshot!("markdown", project.aicr("diff --base main --format markdown").exits(1).stdout);
    let report = project.aicr("diff --base HEAD --format json").exits(1).json();
    assert_eq!(report["openHazards"], 1);
    assert_eq!(
        report["versions"][0],
        json!({"kind": "image", "name": "example.com/app", "before": "1", "after": "2", "target": "argocd", "clusters": ["c"]})
    );
}

#[test]
fn secret_values_show_nowhere() {
    let manifests = "apiVersion: v1\nkind: Secret\nmetadata: {name: login}\nstringData:\n  key: {{values.a}}\n"
        .to_owned()
        + &deployment("app", "").replace(
            "name: main,",
            "name: main, args: [\"--use={{values.a}}\"], env: [{name: API_TOKEN, value: \"{{values.b}}\"}],",
        );
    let project = base(&manifests, "allowSecrets: [login, Deployment/app], values: {a: hunter-one, b: hunter-two}");
    project.replace("recipes/main.yaml", "hunter-", "hunter-new-");
    for format in ["text", "markdown", "json"] {
        project
            .aicr(&format!("diff --base HEAD --format {format}"))
            .ok()
            .says("stringData.key")
            .says("API_TOKEN")
            .omits("hunter");
    }
    project.aicr("compile --commit").ok();
    let message = project.git("log -1 --format=%B");
    assert!(message.contains("Secret/login") && !message.contains("hunter"), "{message}");
}

#[test]
fn a_value_stays_hidden_when_it_goes_with_its_permission() {
    let project = Project::with("");
    project.components("sealed-secrets: {charts: linked, allowSecrets: [extra.conn], values: {extra: {conn: hunter}}}");
    project.compile();
    project.commit_all();
    project.components("sealed-secrets: {charts: linked}");
    project.aicr("diff --base HEAD").ok().says("extra.conn: (hidden)").omits("hunter");
}

#[test]
fn text_from_a_chart_stays_text() {
    let project = base(CONFIG_MAP, "");
    project.replace("recipes/objects.yaml", "{a: b}", "{a: \"\\n```\\n# @everyone <img>\\e[2J\\n\"}");
    project.aicr("diff --base HEAD").ok().says("@everyone").omits("\x1b");
    let comment = project.aicr("diff --base HEAD --format markdown").ok().stdout;
    let inside = comment.split("````diff\n").nth(1).unwrap().split("\n````\n").next().unwrap();
    assert!(inside.contains("@everyone") && !comment.replace(inside, "").contains("@everyone"));
}

#[test]
fn nothing_is_cut_while_there_is_room() {
    let with = |keys: usize, value: &str| {
        let data = Vec::from_iter((0..keys).map(|index| format!("k{index}: {}", value.repeat(400))));
        CONFIG_MAP.replace("a: b", &data.join(", "))
    };
    let project = base(&with(30, "a"), "");
    project.write("recipes/objects.yaml", &with(30, "b"));
    for format in ["text", "markdown"] {
        let report = project.aicr(&format!("diff --base HEAD --format {format}")).ok().omits("…").stdout;
        assert_eq!(report.matches(&"b".repeat(400)).count(), 30);
    }
    project.write("recipes/objects.yaml", &(with(300, "b") + &deployment("app", "hostPID: true")));
    let comment = project.aicr("diff --base HEAD --format markdown").ok().says("more fields").stdout;
    assert!((30_000..=65_536).contains(&comment.len()));
    assert!(comment.find("+ uses hostPID").unwrap() < comment.find("<details>").unwrap());
}

#[test]
fn a_long_comment_is_cut_but_keeps_every_hazard() {
    let many = |selector: &str| {
        (0..400).map(|index| deployment(&format!("app{index}"), "").replace("app: ", selector)).collect::<String>()
    };
    let project = base(&many("app: "), "");
    project.write("recipes/objects.yaml", &many("other: "));
    let comment = project.aicr("diff --base HEAD --format markdown").exits(1).stdout;
    assert!(comment.len() <= 65_536);
    assert_eq!(comment.matches("immutable/Deployment/app").count(), 400);
}

#[test]
fn an_unknown_base_names_its_cause() {
    base(CONFIG_MAP, "").aicr("diff --base nowhere").refused("`nowhere` is not a commit");
    Project::starter().aicr("diff --base main").refused("not in a Git repository");
}

#[test]
fn credentials_inside_other_text_are_hidden() {
    let data = "{url: 'postgres://app:hunter1@db/app', ini: \"user=app\\npassword=hunter1\\n\", embedded: \"kind: Secret\\nstringData: {a: hunter1}\"}";
    let project = base(&CONFIG_MAP.replace("{a: b}", data), "allowSecrets: [ConfigMap/settings]");
    project.replace("recipes/objects.yaml", "hunter1", "hunter2");
    project.aicr("diff --base HEAD").ok().says("data.url").says("data.ini").says("data.embedded").omits("hunter");
}

#[test]
fn a_role_is_compared_by_what_it_grants() {
    let role = |rules: &str| {
        format!("apiVersion: rbac.authorization.k8s.io/v1\nkind: Role\nmetadata: {{name: r}}\nrules: [{rules}]\n")
    };
    let project = base(&role("{apiGroups: [''], resources: [pods, secrets], verbs: [list, get]}"), "");
    let rules = "{apiGroups: [apps], resources: [deployments], resourceNames: [app], verbs: [patch]}, \
                 {apiGroups: [''], resources: [secrets], verbs: [get, delete]}, {apiGroups: [''], resources: [pods], verbs: [get, list]}";
    project.write("recipes/objects.yaml", &role(rules));
    project
        .aicr("diff --base HEAD")
        .ok()
        .says("rules.secrets: get, list -> delete, get")
        .says("rules[\"apps/deployments named app\"]: patch")
        .omits("pods");
}

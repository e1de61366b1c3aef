//! Inputs that must not be skipped, misread, leaked or allowed to run away.

use serde_json::json;

use crate::support::{CONFIG_MAP, Project, deployment, manifest};

#[test]
fn a_document_that_looks_like_ours_is_never_skipped() {
    let overlay = "components: {w: {enabled: false}}\n";
    let template = "apiVersion: v1\nkind: ConfigMap\n{{#if a}}\nmetadata: {}\n{{/if}}\n";
    for (text, problem) in [
        (format!("apiVersion: v1\nkind: Overlay\n{overlay}"), "with an `apiVersion`"),
        (format!("{CONFIG_MAP}---\nkind: overlay\n{overlay}"), "did you mean `Overlay`?"),
        (format!("{CONFIG_MAP}---\n{overlay}"), "has no `kind`"),
        ("knid: Criterion\nname: a\nvalues: [b]\n".into(), "has no `kind`"),
        (format!("{template}---\nkind: Overlay\n{overlay}"), "overlays/site.yaml"),
        ("{kind: Overlay, vars: {a: {{cluster.name}} }}".into(), "a key must be a string"),
        ("  kind: Overlay\n  vars:\n    a: {{cluster.name}}\n".into(), "a key must be a string"),
        ("--- {kind: Overlay, typo: a}\n".into(), "`typo`"),
        ("# For old Macs\rkind: Overlay\rtypo: a\r".into(), "`typo`"),
        ("apiVersion: v1\nkind: overlay\nmetadata: {name: a}\nspec: {}\n".into(), "with an `apiVersion`"),
        ("apiVersion: example.com/v1\nkind: Overlay\nvars: {a: b}\n".into(), "with an `apiVersion`"),
        ("kind: Overlay\n---\nimages: {docker.io: example.com/hub}\n".into(), "has no `kind`"),
        ("name: other\nkubernetes: '1.34'\n".into(), "has no `kind`"),
        ("kind: Overlay\nvars: {enabled:false}\n".into(), "put a space after the colon"),
        (format!("- kind: Overlay\n  {overlay}"), "cannot be an item of a list"),
        (format!("kind: Overlay\nmatch: {{service: ekss}}\n{overlay}"), "did you mean `eks`?"),
    ] {
        let project = Project::of_manifests(CONFIG_MAP, "");
        project.write("overlays/site.yaml", &text);
        project.aicr("compile").refused(problem);
    }
    for path in
        ["overlays/site.yam", "overlays/site.yaml.txt", "overlay/site.yaml", "clusters/eu/site.yaml", "site.yaml"]
    {
        let project = Project::of_manifests(CONFIG_MAP, "");
        project.write(path, &format!("kind: Overlay\n{overlay}"));
        project.compile().says(&format!("{path} holds an aicr document, but is not read"));
    }
    let project = Project::of_manifests(CONFIG_MAP, "");
    project.write("overlays/site.yaml.off", &format!("kind: Overlay\n{overlay}"));
    project.write(
        "recipes/kustomization.yaml",
        "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\ncomponents: [a]\n",
    );
    project.write("recipes/kind.yaml", "kind: Cluster\napiVersion: kind.x-k8s.io/v1alpha4\nname: local\nnodes: []\n");
    project.write("recipes/template.yaml", template);
    project.compile().omits("warning");
}

#[test]
fn no_cluster_changes_anothers_output() {
    let variants = [
        "",
        "scheduling: {system: {tolerations: []}}",
        "scheduling: {gpu: {tolerations: []}}",
        "scheduling: {gpu: {nodeSelector: {a: b, c: d}}}",
        "scheduling: {gpu: {nodeSelector: {c: d, a: b}}}",
        "components: {gpu-operator: {values: {daemonsets: null}}}",
        "components: {gpu-operator: {values: {daemonsets: }}}",
    ];
    let cluster = |(index, fields): (usize, &&str)| {
        format!("---\nkind: Cluster\nname: c{index}\nkubernetes: 1.34\ncharts: linked\nrecipe: base\n{fields}\n")
    };
    let base = "kind: Recipe\nname: base\ncomponents: {gpu-operator: {values: {daemonsets: {tolerations: [{key: a, operator: Exists}]}}}}\n";
    let project = Project::with(&(base.to_owned() + &variants.iter().enumerate().map(cluster).collect::<String>()));
    project.compile();
    for index in 0..variants.len() {
        project.aicr(&format!("compile --check --cluster c{index}")).ok();
    }
}

#[test]
fn no_cluster_gets_anothers_name() {
    for name in ["{{cluster.[name]}}", "{{cluster/name}}", r#"{{#with (lookup this "cluster")}}{{name}}{{/with}}"#] {
        let project = Project::of_manifests(&CONFIG_MAP.replace("a: b", &format!("a: 'of-{name}'")), "");
        project.write("recipes/first.yaml", &project.read("recipes/main.yaml").replace("name: c", "name: a"));
        project.compile();
        assert_eq!(project.object("ConfigMap", "settings")["data"]["a"], "of-c");
    }
}

#[test]
fn a_slip_in_a_template_is_not_taken_for_a_missing_value() {
    for (expression, problem) in [
        ("{{optional valeus.a}}", "did you mean `values`?"),
        ("{{#if (eq vrs.a 1)}}{{/if}}", "did you mean `vars`?"),
        ("{{optional values.a 1}}", "`optional` takes one value"),
        (r#"{{#if (satisfies cluster.kubernetes "=> 1.30")}}{{/if}}"#, "is not a version range"),
    ] {
        let project = Project::of_manifests(&CONFIG_MAP.replace("a: b", &format!("a: '{expression}'")), "");
        project.aicr("compile").refused(problem).says("recipes/objects.yaml");
    }
    let project = Project::of_manifests(CONFIG_MAP, "");
    project.aicr("compile --set w:a=false,b=2").exits(2).says("a `--set` of its own");
    project
        .aicr(r"values c w --set w:gates=A=true,B=false --set 'w:text=a\,b=c'")
        .ok()
        .says("A=true,B=false")
        .says("a,b=c");
}

#[test]
fn a_key_left_empty_deletes_nothing_inside_a_patchs_lists() {
    let app = deployment("app", "").replace("name: main,", "name: main, args: [a],");
    let strategic = "{spec: {template: {spec: {containers: [{name: main, args: }]}}}}";
    let project = Project::of_manifests(&app, &format!("patches: [{{target: Deployment, strategic: {strategic}}}]"));
    project.compile();
    assert_eq!(project.object("Deployment", "app")["spec"]["template"]["spec"]["containers"][0]["args"], json!(["a"]));
    let json = "patches: [{target: Deployment, json: [{op: add, path: /spec/replicas, value: }]}]";
    Project::of_manifests(&app, json).aicr("compile").refused("`value` is left empty");
}

#[test]
fn a_null_that_cannot_delete_is_reported() {
    for field in ["patches", "values", "namespace", "hooks"] {
        let written = Project::of_manifests(CONFIG_MAP, &format!("{field}: null"));
        written.compile().says(&format!("`{field}: null` does not remove what lower layers set"));
        Project::of_manifests(CONFIG_MAP, &format!("{field}: ")).compile().omits("warning");
    }
    Project::of_manifests(CONFIG_MAP, "kustomize: null, values: {a: null}").compile().omits("warning");
}

#[test]
fn a_grafana_legend_must_say_whose_braces_it_has() {
    let dashboard = |legend: &str| {
        let data = format!(
            "\n  a.json: |\n    {{\"expr\": \"up\", \"legendFormat\": \"{legend}\", \"title\": \"{{{{namespace}}}}\"}}"
        );
        Project::of_manifests(&CONFIG_MAP.replace(" {a: b}", &data), "")
    };
    for legend in ["{{namespace}}", r"\{{pod}} in {{ namespace }}", "{{name}}", r#"in \"{{namespace}}\""#] {
        dashboard(legend)
            .aicr("compile")
            .refused("could be a Grafana label or an aicr variable")
            .says("write \\{{name");
    }
    let folded = "\n  a: |\n    legendFormat: >\n      pods in\n      {{namespace}}";
    Project::of_manifests(&CONFIG_MAP.replace(" {a: b}", folded), "")
        .aicr("compile")
        .refused("could be a Grafana label");
    let project = dashboard(r"\{{namespace}} of {{@root.namespace}}");
    project.compile();
    let expected = "{\"expr\": \"up\", \"legendFormat\": \"{{namespace}} of w\", \"title\": \"w\"}\n";
    assert_eq!(project.object("ConfigMap", "settings")["data"]["a.json"], expected);
}

#[test]
fn a_merge_patch_may_not_lose_an_image() {
    let patch = |form: &str| {
        format!(
            "patches: [{{target: Deployment, {form}: {{spec: {{template: {{spec: {{containers: [{{name: main, args: [a]}}]}}}}}}}}}}]"
        )
    };
    Project::of_manifests(&deployment("app", ""), &patch("merge"))
        .aicr("compile")
        .refused("without an image")
        .says("`strategic`");
    let project = Project::of_manifests(&deployment("app", ""), &patch("strategic"));
    project.compile();
    let containers = json!([{"name": "main", "image": "example.com/app:1", "args": ["a"]}]);
    assert_eq!(project.object("Deployment", "app")["spec"]["template"]["spec"]["containers"], containers);
}

#[test]
fn only_kubernetes_own_namespaces_are_left_to_it() {
    for (name, is_created) in [("kube-vip", true), ("kube-system", false), ("kube-public", false)] {
        let project = Project::of_manifests(CONFIG_MAP, &format!("namespace: {name}"));
        project.compile();
        assert_eq!(project.find("Namespace", name).is_some(), is_created);
    }
    // A controller's namespace is there only where that controller runs.
    for (name, fields, is_created) in
        [("argocd", "", false), ("argocd", "destination: {name: spoke}\n", true), ("flux-system", "", true)]
    {
        let project = Project::of_manifests(CONFIG_MAP, &format!("namespace: {name}"));
        project.append("recipes/main.yaml", fields);
        project.compile();
        assert_eq!(project.find("Namespace", name).is_some(), is_created);
    }
}

#[test]
fn an_object_is_written_so_that_it_can_be_applied() {
    let with_variables = |variables: &str| {
        Project::of_manifests(
            &deployment("app", "").replace("name: main,", &format!("name: main, env: [{variables}],")),
            "",
        )
    };
    let project = with_variables("{name: A, value: one}, {name: B, value: b}, {name: A, value: two}");
    project.compile();
    let variables = json!([{"name": "B", "value": "b"}, {"name": "A", "value": "two"}]);
    assert_eq!(project.object("Deployment", "app")["spec"]["template"]["spec"]["containers"][0]["env"], variables);
    with_variables("{name: A, value: one}, {name: A, value: '$(A):two'}")
        .aicr("compile")
        .refused("same name as an earlier item: \"A\"");

    let exported = manifest("v1", "ConfigMap", "a", "uid: a1, resourceVersion: '7', managedFields: [{manager: a}]", "");
    let project = Project::of_manifests(&exported, "");
    project.compile();
    let metadata = project.object("ConfigMap", "a")["metadata"].take();
    assert!(["uid", "resourceVersion", "managedFields"].iter().all(|key| metadata.get(key).is_none()), "{metadata}");

    for kind in ["List", "ConfigMapList"] {
        let list =
            manifest("v1", kind, "both", "", "items: [{apiVersion: v1, kind: ConfigMap, metadata: {name: one} }]");
        let project = Project::of_manifests(&list, "");
        project.compile();
        project.object("ConfigMap", "one");
    }
    for (text, is_on_the_server) in [("<td>1</td>", true), ("(td)1(/td)", false)] {
        let project = Project::of_manifests(&CONFIG_MAP.replace("a: b", &format!("a: '{}'", text.repeat(15_000))), "");
        project.compile();
        assert_eq!(
            project.object("ConfigMap", "settings").to_string().contains("ServerSideApply=true"),
            is_on_the_server
        );
    }
}

#[test]
fn a_field_is_checked_against_the_clusters_version() {
    let misplaced = deployment("app", "").replace("  selector:", "  nodeSelector: {a: b}\n  selector:");
    Project::of_manifests(&misplaced, "")
        .aicr("compile")
        .refused("`spec.nodeSelector` is not a field")
        .says("objects.yaml:6");
    let project = Project::of_manifests(&deployment("app", "hostnameOverride: a"), "");
    project.compile();
    project.replace("recipes/main.yaml", "1.34", "1.30");
    project.aicr("compile").refused("this field was added in Kubernetes 1.34");
    let project = Project::of_manifests(&deployment("app", "notInventedYet: a"), "");
    project.replace("recipes/main.yaml", "1.34", "1.99");
    project.compile();
    let project = Project::of_manifests(&manifest("resource.k8s.io/v1", "DeviceTaintRule", "a", "", ""), "");
    project.replace("recipes/main.yaml", "1.34", "1.37");
    project.compile();
}

#[test]
fn no_credential_reaches_the_output_or_an_error() {
    let login = "https://bob@example.com:hunter1@example.com";
    for (file, text) in [
        ("aicr.yaml", format!("mirrors: {{'https://charts.example.com': '{login}'}}\n")),
        ("aicr.yaml", format!("flux: {{repositories: {{'{login}': {{}}}}}}\n")),
        ("recipes/main.yaml", format!("destination: {{server: '{login}'}}\n")),
        ("aicr.yaml", "mirrors: {'https://charts.example.com': 'https://bob:a,hunter1@example.com'}\n".into()),
        ("aicr.yaml", "mirrors: {'https://charts.example.com': 'https://example.com?private_token=hunter1'}\n".into()),
        ("recipes/main.yaml", "x-a: {password: hunter1, [a]: b}\n".into()),
        ("recipes/main.yaml", "x-a:\n  user: a\n  password:hunter1\n  port: 1\n".into()),
        (
            "recipes/objects.yaml",
            manifest(
                "v1",
                "Pod",
                "a",
                "",
                "spec:\n  containers:\n  - name: a\n    image: a\n    env:\n    - name: DB_PASSWORD\n      # To rotate.\n      \"value\": hunter1",
            ),
        ),
        ("recipes/objects.yaml", manifest("v1", "Secret", "a", "", "stringdata: {a: hunter1}")),
        ("recipes/objects.yaml", manifest("v1", "secret", "a", "", "data: {a: hunter1}")),
        (
            "recipes/objects.yaml",
            manifest("v1", "ConfigMap", "a", "", "data:\n  a: |\n    kind: Secret\n    data: {a: hunter1}"),
        ),
        (
            "recipes/objects.yaml",
            deployment("app", "").replace("name: main,", "name: main, env: [{name: DB_PASSWORD, value: hunter1}],"),
        ),
    ] {
        let project = Project::of_manifests(CONFIG_MAP, "");
        project.append(file, &text);
        project.aicr("compile").exits(1).omits("hunter1");
    }
    let command = CONFIG_MAP.replace("a: b", "a: 'redis-cli -a {{values.auth.password}}'");
    let project = Project::of_manifests(&command, "values: {auth: {password: hunter1}}");
    project.aicr("compile").refused("`data.a` of ConfigMap/settings").omits("hunter1");
    project.aicr("compile --set w.password=hunter1").exits(2).says("w.password").omits("hunter1");
    let linked = |values: &str| {
        Project::with(&format!(
            "kind: Cluster\nname: c\nkubernetes: 1.34\ncharts: linked\ncomponents:\n  kubeflow-trainer: {{{values}}}\n"
        ))
    };
    for values in [&format!("proxy: '{login}'"), "extra: [{env: [{name: HF_TOKEN, value: hunter1}]}]"] {
        linked(&format!("values: {{{values}}}")).aicr("compile").refused("allowSecrets").omits("hunter1");
    }
    let project = Project::empty();
    project.git("init --quiet");
    project.git(&format!("remote add origin {login}/ops.git"));
    project.aicr("init").ok();
    assert_eq!(project.yaml("aicr.yaml")["repository"], "https://example.com/ops.git");
}

#[test]
fn what_is_allowed_into_git_is_still_hidden_in_every_view() {
    let secret = manifest("v1", "Secret", "login", "", "stringData:\n  a: 'user:{{values.word}}'");
    let rendered = Project::of_manifests(&secret, "allowSecrets: [login], values: {word: hunter-one}");
    let linked = Project::with(
        "kind: Cluster\nname: c\nkubernetes: 1.34\ncharts: linked\ncomponents:\n  kubeflow-trainer: {allowSecrets: [word], values: {word: hunter-one}}\n",
    );
    for (project, component) in [(rendered, "w"), (linked, "kubeflow-trainer")] {
        project.compile();
        project.commit_all();
        project.replace("recipes/main.yaml", "hunter-one", "hunter-two");
        for command in
            ["diff --base HEAD --format json", "plan c --format json", &format!("values c {component} --explain")]
        {
            project.aicr(command).ok().omits("hunter");
        }
        project.aicr(&format!("values c {component} --show-secrets")).ok().says("hunter-two");
    }
}

#[test]
fn so_is_any_other_object_or_value_that_is_allowed_and_what_it_was_before() {
    let login = CONFIG_MAP.replace("a: b", "pgpass: 'db:5432:app:hunter-one'");
    let project = Project::of_manifests(&login, "allowSecrets: [ConfigMap/settings]");
    project.commit_all();
    project.aicr("compile --commit").ok();
    project.replace("recipes/objects.yaml", "hunter-one", "none");
    for fields in ["allowSecrets: [ConfigMap/settings]", ""] {
        project.define(&format!("manifests: [objects.yaml], {fields}"));
        project.aicr("diff --base HEAD").ok().says("data.pgpass").omits("hunter");
    }

    // Our template copies this value of the linked chart into a resource.
    let project = Project::starter();
    let fields = "allowSecrets: [driver.env], values: {driver: {env: [{name: PROXY_LOGIN, value: hunter-one}]}}";
    project.append("recipes/clusters/h100-eks.yaml", &format!("components: {{gpu-operator: {{{fields}}}}}\n"));
    project.commit_all();
    project.aicr("compile --commit").ok();
    project.replace("recipes/clusters/h100-eks.yaml", "hunter-one", "hunter-two");
    project.aicr("diff --base HEAD").ok().says("PROXY_LOGIN").omits("hunter");

    let secret = manifest("v1", "Secret", "hooks", "", "stringData:\n  a: '{{values.hooks.[0].url}}/post'");
    let project = Project::of_manifests(&secret, "allowSecrets: [hooks], values: {hooks: [{url: example.com/hunter}]}");
    project.aicr("values c w").ok().says("url").omits("hunter");
}

#[test]
fn a_runaway_input_is_refused_under_a_cap_on_memory() {
    let nested = |open: &str, inner: &str, close: &str, times: usize| open.repeat(times) + inner + &close.repeat(times);
    let doubling = ["{op: copy, from: /data, path: /data/a}, {op: copy, from: /data, path: /data/b}"; 40].join(", ");
    for (template, fields, limit) in [
        (nested("{{#if name}}", "", "{{/if}}", 5000), String::new(), "limit of 30 levels"),
        (format!("{{{{#if a}}}}{}{{{{/if}}}}", "{{else if a}}".repeat(5000)), String::new(), "limit of 30 levels"),
        (format!("{{{{#if {}}}}}{{{{/if}}}}", nested("(not ", "a", ")", 5000)), String::new(), "limit of 30 levels"),
        (
            format!("{{{{#if {}}}}}{{{{/if}}}}", nested("(eq \")\" ", "a", ")", 5000)),
            String::new(),
            "limit of 30 levels",
        ),
        (nested(r"\\{{#if name}}", "", "{{/if}}", 5000), String::new(), "limit of 30 levels"),
        ("{{#if name}}{{/if}}".repeat(20_000), String::new(), "limit of 10000 expressions"),
        (format!("# {} {{{{name}}}}\n", "x".repeat(300)).repeat(6000), String::new(), "limit of 5000 expressions"),
        (nested("&a [", &"1,".repeat(100_000), "]", 90), String::new(), "anchors hold more than the limit"),
        (format!("[{}]", "1,".repeat(2_000_000)), String::new(), "limit of 500000 values"),
        (CONFIG_MAP.into(), format!("patches: [{{target: ConfigMap, json: [{doubling}]}}]"), "or 500000 values"),
        (nested("{{#each @root.values.l}}", "", "{{/each}}", 12), String::new(), "limit of 250000 blocks"),
        (nested("{{#each @root.values.l}}", &"#".repeat(10_000), "{{/each}}", 5), String::new(), "limit of 16 MiB"),
        (
            nested("{{#each @root.values.l}}", "- {{@root.values.long}}\n", "{{/each}}", 5),
            String::new(),
            "limit of 16 MiB",
        ),
        (
            CONFIG_MAP.replace("a: b", "c: '{{values.long}}'"),
            format!("patches: [{{target: ConfigMap, json: [{doubling}]}}]"),
            "limit of 16 MiB",
        ),
    ] {
        let values = format!("values: {{l: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9], long: {}}}", "x".repeat(100_000));
        let project = Project::of_manifests(&template, &format!("{values}, {fields}"));
        let capped = format!("ulimit -d 1500000; exec {} compile", env!("CARGO_BIN_EXE_aicr"));
        crate::support::Run::of(project.command("sh").args(["-c", &capped])).refused(limit);
    }
    let project = Project::of_manifests(&nested("{{#if name}}\n", CONFIG_MAP, "{{/if}}\n", 30), "");
    project.compile();
}

#[test]
fn a_linked_charts_contract_shows_which_values_it_cannot_read() {
    let compile = |values: &str| {
        let project = Project::starter();
        project.append(
            "recipes/clusters/h100-eks.yaml",
            &format!("components: {{gpu-operator: {{values: {{{values}}}}}}}\n"),
        );
        project.aicr("compile")
    };
    compile("toolkt: {enabled: false}").ok().says("did you mean `toolkit`?");
    compile("toolkit: {enabeld: false}").ok().says("did you mean `toolkit.enabled`?");
    compile("driver.version: a").ok().says("does not read the value");
    compile("gds: {enabled: 'false'}").refused("does not treat as false");
    compile("toolkit: {enabled: false, env: []}, operator: {labels: {a: b} }").ok().omits("warning");
}

#[test]
fn an_existing_job_is_adopted_under_its_own_name_and_runs_again_only_if_it_changes() {
    let project = Project::of_manifests(&crate::support::job("train", "", ""), "");
    let name = || project.object("Job", "train")["metadata"]["name"].take();
    project.commit_all();
    project.compile();
    project.replace("recipes/objects.yaml", "train:1", "train:2");
    project.compile();
    assert_eq!(name(), "train");
    project.commit_all();
    project.aicr("compile --check").ok();

    project.replace("recipes/objects.yaml", "train:2", "train:3");
    // The Job changes and moves at once, then only moves, and then gets another controller.
    project.components("v: {namespace: w, manifests: [objects.yaml]}");
    project.aicr("diff").ok().omits("does not run");
    project.compile();
    let second = name();
    assert_ne!(second, "train");
    project.commit_all();
    project.components("u: {namespace: w, manifests: [objects.yaml]}");
    project.compile();
    project.aicr("compile --target flux").ok();
    assert_eq!(name(), second);
    assert!(project.objects("flux", "c").iter().any(|(_, object)| object["metadata"]["name"] == second));
}

#[test]
fn one_allowed_field_leaves_the_rest_of_its_object_checked_and_visible() {
    let env = "env: [{name: DB_PASSWORD, value: hunter-one}, {name: REGION, value: north}], image:";
    let project = Project::of_manifests(&crate::support::deployment("app", "").replace("image:", env), "");
    let field = "Deployment/app#spec.template.spec.containers.main.env.DB_PASSWORD.value";
    project.aicr("compile").refused(field);
    project.define(&format!("manifests: [objects.yaml], allowSecrets: ['{field}']"));
    project.compile();
    project.commit_all();
    project.replace(
        "recipes/objects.yaml",
        "hunter-one}, {name: REGION, value: north",
        "hunter-two}, {name: REGION, value: south",
    );
    project.aicr("diff").ok().says("north -> south").omits("hunter");
    project.replace("recipes/objects.yaml", "REGION", "API_TOKEN");
    project.aicr("compile").refused("(API_TOKEN)");

    let secret = crate::support::manifest("v1", "Secret", "login", "", "stringData: {user: bob, settings.ini: plain}");
    Project::of_manifests(&secret, "allowSecrets: ['login#stringData.user']").aicr("compile").refused("contains data");
    Project::of_manifests(&secret, "allowSecrets: ['login#*.user', 'login#stringData.settings.ini']").compile();
}

#[test]
fn the_name_of_a_secret_is_no_credential() {
    let volume = "volumes: [{name: a, secret: {secretName: oauth2-proxy-v2}}]";
    let config = CONFIG_MAP.replace("{a: b}", "{clientSecret: oauth2-proxy-v2}");
    Project::of_manifests(&config, "").aicr("compile").refused("holds a credential");
    Project::of_manifests(&(config + &crate::support::deployment("app", volume)), "values: {token: oauth2-proxy-v2}")
        .compile();
}

#[test]
fn a_warning_from_the_cache_quotes_no_more_than_the_first() {
    let partial = "spec: {template: {spec: {containers: [{name: main, args: [unlock, hunter-of-horses]}]}} }";
    let manifest = crate::support::manifest("apps/v1", "Deployment", "web", "", partial);
    for allowed in ["Deployment/web", "Deployment/web#spec"] {
        let project = Project::of_manifests(&manifest, &format!("allowSecrets: ['{allowed}']"));
        let first = project.compile().says("lacks its selector").omits("hunter");
        project.commit_all();
        assert_eq!(project.compile().stderr, first.stderr);
    }
}

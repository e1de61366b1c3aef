//! The output is what was written, and the same sources give the same bytes.

use serde_json::Value;

use crate::rendering::printing;
use crate::support::{CONFIG_MAP, Project, parse};

fn printed(project: &Project) -> String {
    project.object("ConfigMap", "settings")["data"]["a"].as_str().unwrap().to_owned()
}

/// What the installed Helm renders from the unchanged chart.
fn from_helm(project: &Project, chart: &str) -> Value {
    parse(&project.run("helm", &format!("template w {chart}")))["data"].take()
}

#[test]
#[ignore = "needs helm"]
fn a_number_is_printed_as_it_was_typed() {
    for (expression, values, wanted) in [
        (r#"print "app:" .Values.tag"#, "tag: 4651090", "app:4651090"),
        (
            r#"toString (index .Values "a.b,c" 1 0).id | b64enc"#,
            "'a.b,c': [x, [{id: 123456789012}]]",
            "MTIzNDU2Nzg5MDEy",
        ),
        ("toString .Values.id", "id: -9007199254740993", "-9007199254740993"),
        ("toString .Values.id", "id: 18446744073709551615", "18446744073709551615"),
        (r#"printf "%s:%d" .Values.tag .Values.port"#, "tag: 16, port: 80", "16:80"),
        ("toString (.Values | toYaml | fromYaml).id", "id: 1000000", "1000000"),
        ("toToml .Values | trim", "port: 8080", "port = 8080"),
        (r#"printf "%.0f" .Values.size"#, "size: 5000000", "5000000"),
        (
            r#"printf "%.2f %s" .Values.ratio (pick .Values "port" | toToml | trim)"#,
            "ratio: 2, port: 80",
            "2.00 port = 80",
        ),
        // These charts work only with floats.
        ("toString (gt .Values.size 1.0)", "size: 2000000", "true"),
        (r#"kindIs "float64" .Values.size | ternary "number" "other""#, "size: 2000000", "number"),
        (r#"kindIs "float64" 1 | ternary "" (toString .Values.id | b64enc)"#, "id: 4651090", "NDY1MTA5MA=="),
    ] {
        let project = Project::of_chart(&printing(expression), &format!("values: {{{values}}}"));
        project.compile();
        assert_eq!(printed(&project), format!("\"{wanted}\""), "{expression}");
    }
    let impossible = printing("print (gt .Values.size 1.0) .Values.size");
    Project::of_chart(&impossible, "values: {size: 2000000}").aicr("compile").refused("2000000 of `size`");
    let parsing = printing("print (fromYaml .Values.text).id");
    Project::of_chart(&parsing, "values: {text: 'id: 4651090'}").aicr("compile").refused("prints 4651090 with");

    let own = Project::of_chart(&printing("print .Values.image.tag .Values.image.name"), "values: {image: {name: b}}");
    own.write("recipes/w/values.yaml", "image: {tag: 4651090, name: a}");
    own.compile();
    assert_eq!(printed(&own), "\"4651090b\"");
}

#[test]
#[ignore = "needs helm"]
fn tables_of_gpu_names_give_the_same_bytes_with_any_cache() {
    let table = "{a10g: 1, a30: {note: \"two\\nlines\\n\"}, a100: [{l4: 1, l40: 2, l4s: 3, l5: 4}], \"100\": 5}";
    let expressions = [
        "toYaml .Values.gpus",
        "toYaml (dict `outer` (list .Values.gpus 1))",
        ".Values.text | fromYaml | toYaml",
        "tpl .Values.template .",
        "toYaml .Values.gpus | sha256sum",
        "(.Files.Glob `gpus/*`).AsConfig | sha256sum",
        "tpl `{{ keys .Values.gpus }}` .",
        "keys (dict `z` 1) .Values.gpus | join `,`",
        ".Values.gpus.a100 | first | values | join `,`",
    ];
    let all = expressions.map(|each| format!("({each})")).join(" ");
    let values = format!("gpus: {table}, text: '{table}', template: '{{{{ toYaml .Values.gpus }}}}'");
    let project = Project::of_chart(&printing(&format!("list {all}")), &format!("values: {{{values}}}"));
    for name in ["a10g", "a30", "a100"] {
        project.write(&format!("recipes/w/gpus/{name}"), name);
    }
    project.compile().omits("warning");
    let results: Vec<String> = serde_json::from_str(&printed(&project)).unwrap();
    assert_eq!(parse(&results[1])["outer"][0], parse(table));
    for index in [0, 2, 3] {
        assert_eq!(parse(&results[index]), parse(table));
    }
    assert_eq!(results[6..], ["[100 a100 a10g a30]", "z,100,a100,a10g,a30", "1,2,3,4"]);
    for _ in 0..6 {
        project.aicr("cache clear").ok();
        project.aicr("compile --check").ok();
    }
}

#[test]
#[ignore = "needs helm"]
fn keys_that_have_one_order_keep_helms_order() {
    let project = Project::of_chart(&printing("toYaml .Values"), "");
    project.write("recipes/w/values.yaml", "{a10g: 1, a100: 2, h20: 3, h100: 4, l4: 5, l40s: 6}");
    project.compile();
    assert_eq!(printed(&project), from_helm(&project, "recipes/w")["a"]);
}

#[test]
#[ignore = "needs helm"]
fn neither_the_clock_nor_chance_reaches_the_output() {
    for expression in [
        r#"dateInZone "2006" .Release.Time "UTC""#,
        r#""soon" | date "Monday""#,
        "htmlDate nil",
        "now.Year",
        r#"toDate "2006" "2020" | durationRound"#,
        r#"now.After (toDate "2006" "2050")"#,
        "randInt 0 2",
        "randNumeric 1",
        r#"shuffle "ab""#,
    ] {
        Project::of_chart(&printing(expression), "").aicr("compile").refused("`data.a` of ConfigMap/settings");
    }
    let fixed =
        r#"list (toDate "2006-01-02" "2031-05-01" | unixEpoch) (toDate "2006" "2031" | date "06") (htmlDate 86400)"#;
    let project = Project::of_chart(&printing(fixed), "");
    project.compile();
    assert_eq!(printed(&project), r#"["1935360000","31","1970-01-02"]"#);
}

#[test]
#[ignore = "needs helm"]
fn a_rewritten_chart_keeps_the_bytes_of_its_other_files() {
    let template = CONFIG_MAP.replace("{a: b}", "\n{{ (.Files.Glob `files/**`).AsSecrets | indent 2 }}");
    let project = Project::of_chart(&format!("# {{{{ toYaml 1 }}}} {{{{ empty now }}}}\n{template}"), "");
    project.chart("inner", CONFIG_MAP);
    project.run("helm", "package recipes/inner --destination recipes/w/files/charts");
    project.write("recipes/w/files/templates/mail.txt", "Subject: {{ now }}\r\n\r\n{{ keys . }}\r");
    std::fs::write(project.root.join("recipes/w/files/binary"), b"\xff{{ now }}\xfe").unwrap();
    project.run("helm", "package recipes/w --destination recipes");
    for path in ["w", "w-1.0.0.tgz"] {
        project.define(&format!("chart: {{path: {path}}}"));
        project.compile();
        assert_eq!(project.object("ConfigMap", "settings")["data"], from_helm(&project, &format!("recipes/{path}")));
    }
}

#[test]
#[ignore = "needs helm"]
fn a_value_that_tpl_runs_is_treated_like_a_template() {
    let with_value = |action: &str| {
        let values = format!("values: {{list: ['{} {{{{ {action} }}}}']}}", "long ".repeat(14));
        Project::of_chart(&printing("tpl (toYaml .Values.list) ."), &values)
    };
    with_value(r#"lookup "v1" "Namespace" "" "kube-system" | len"#).compile().says("calls `lookup`");
    with_value(".Release.IsUpgrade").compile().says("differently on an upgrade");
    let project = with_value(r#".Capabilities.APIVersions.Has "policy/v1beta1""#);
    project.compile();
    assert!(printed(&project).contains("false"));
}

#[test]
#[ignore = "needs helm"]
fn an_object_that_looks_itself_up_gives_no_warning() {
    let guarded = |condition: &str| format!("{{{{ if {condition} }}}}\n{CONFIG_MAP}{{{{ end }}}}");
    for condition in [
        r#"not (lookup "v1" "ConfigMap" .Release.Namespace "settings")"#,
        r#"lookup "v1" "ConfigMap" "w" "settings" | dig "metadata" "uid" "" | empty"#,
    ] {
        let project = Project::of_chart(&guarded(condition), "");
        project.compile().omits("warning");
        project.object("ConfigMap", "settings");
    }
    Project::of_chart(&guarded(r#"not (lookup "v1" "Service" "w" "other")"#), "").compile().says("may not render");
}

//! How Helm is run, and the cache in front of it.

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use serde_json::json;

use crate::support::git::{clone_of, script, with_origin};
use crate::support::{CONFIG_MAP, Project, Run, crd, deployment};

/// Puts a `helm` in front of the real one that notes each render's release. Returns a reader of those notes.
pub fn spy_on_helm(project: &mut Project) -> impl Fn() -> Vec<String> + use<> {
    let log = project.home.path().join("log");
    before_each_render(project, &format!("echo $2 >> {}", log.display()));
    move || {
        let notes = std::fs::read_to_string(&log).unwrap_or_default();
        std::fs::write(&log, "").unwrap();
        notes.lines().map(str::to_owned).collect()
    }
}

pub fn printing(expression: &str) -> String {
    CONFIG_MAP.replace("{a: b}", &format!("\n  a: {{{{ {expression} | toJson | quote }}}}"))
}

#[test]
#[ignore = "needs helm"]
fn nothing_of_the_environment_reaches_a_render() {
    let mut project =
        Project::of_chart(&printing("list .Release.Namespace .Release.Name .Capabilities.KubeVersion.Version"), "");
    project.write("../no-kubeconfig", "not: [a kubeconfig");
    project.environment.extend([("HELM_NAMESPACE", "leaked".into()), ("HELM_DEBUG", "true".into())]);
    project.compile();
    assert_eq!(project.object("ConfigMap", "settings")["data"]["a"], r#"["w","w","v1.34.0"]"#);
}

#[test]
#[ignore = "needs helm"]
fn a_chart_sees_only_the_apis_that_its_cluster_serves() {
    let helper = r#"{{ define "apiVersions.has" }}{{ .context.Capabilities.APIVersions.Has .api }}{{ end }}"#;
    let questions = [
        (r#".Capabilities.APIVersions.Has "policy/v1beta1""#, "false"),
        (r#""autoscaling/v2beta2" | $.Capabilities.APIVersions.Has"#, "false"),
        (r#"$served.APIVersions.Has "policy/v1beta1""#, "false"),
        (r#"has "batch/v1beta1" .Capabilities.APIVersions"#, "false"),
        (r#"include "apiVersions.has" (dict "context" $ "api" "resource.k8s.io/v1")"#, r#""false""#),
        (r#".Capabilities.APIVersions.Has "resource.k8s.io/v1beta2""#, "true"),
        (r#".Capabilities.APIVersions.Has "policy/v1""#, "true"),
        (r#".Capabilities.APIVersions.Has "apps/v1/Deployment""#, "true"),
        (r#".Capabilities.APIVersions.Has "v1""#, "true"),
        (r#"print ".Capabilities.APIVersions""#, r#"".Capabilities.APIVersions""#),
    ];
    let asked = questions.map(|(question, _)| format!("({question})")).join(" ");
    let project =
        Project::of_chart(&format!("{{{{ $served := .Capabilities }}}}\n{}", printing(&format!("list {asked}"))), "");
    project.write("recipes/w/templates/_helpers.tpl", helper);
    project.replace("recipes/main.yaml", "1.34", "1.33");
    project.append("recipes/main.yaml", "provides: [resource.k8s.io/v1beta2]\n");
    project.compile();
    let answers = questions.map(|(_, answer)| answer).join(",");
    assert_eq!(project.object("ConfigMap", "settings")["data"]["a"], format!("[{answers}]"));
}

#[test]
#[ignore = "needs helm"]
fn a_packed_chart_keeps_the_files_that_a_helmignore_around_it_names() {
    let question = r#"list (.Capabilities.APIVersions.Has "policy/v1beta1") (.Files.Get "data.txt")"#;
    let project = Project::of_chart("", "");
    project.write("recipes/w/.helmignore", "*.txt\n");
    project.chart("inner", &printing(question));
    project.write("recipes/inner/data.txt", "kept");
    // Together they are more than Helm takes in one file.
    for name in ["first", "second"] {
        project.write(&format!("recipes/inner/{name}"), &"large\n".repeat(500_000));
    }
    project.run("helm", "package recipes/inner --destination recipes/w/charts");
    project.compile();
    assert_eq!(project.object("ConfigMap", "settings")["data"]["a"], r#"[false,"kept"]"#);

    project.run("helm", "package recipes/w --destination recipes");
    project.remove("out");
    project.define("chart: {path: w-1.0.0.tgz}");
    project.compile();
    assert_eq!(project.object("ConfigMap", "settings")["data"]["a"], r#"[false,"kept"]"#);
}

#[test]
#[ignore = "needs helm"]
fn helms_own_failure_is_passed_on() {
    let project = Project::of_chart("{{ required \"give a licence\" .Values.licence }}", "");
    project.aicr("compile").refused("give a licence").says("recipes/main.yaml:4").says("aicr values");
}

#[test]
#[ignore = "needs helm"]
fn any_text_reaches_a_chart_unchanged() {
    let words = "(y|on|Off|null|~|=|<<|0x1F|0o7|089|1_000|1e3|1:30|2024-01-02)";
    let texts = prop::collection::vec(
        prop_oneof![words, "[-+0-9._exo:]{1,6}", "[ a\n\t#:'\"|>&*!%@`{}\\[\\],?\\\\é-]{0,8}"],
        2000,
    );
    let texts = texts.new_tree(&mut proptest::test_runner::TestRunner::deterministic()).unwrap().current();
    let values = json!({"list": texts, "keys": texts.iter().map(|text| (text.clone(), json!(1))).collect::<serde_json::Value>()});
    let project = Project::of_chart(&printing(".Values"), &format!("values: {values}"));
    project.compile();
    let seen: serde_json::Value =
        serde_json::from_str(project.object("ConfigMap", "settings")["data"]["a"].as_str().unwrap()).unwrap();
    assert!(seen == values, "{:?}", json_patch::diff(&values, &seen).first());
}

#[test]
#[ignore = "needs helm"]
fn the_cache_saves_renders_and_never_changes_a_result() {
    let template = printing("list .Values .Release.Namespace .Capabilities.KubeVersion.Minor (randAlpha 0)");
    let mut project = Project::of_chart(&template, "");
    project.chart("other", &crd("Widget", ""));
    project.components("w: {chart: {path: w}, values: {a: 1}}, other: {chart: {path: other}}");
    let renders = spy_on_helm(&mut project);
    project.compile();
    assert_eq!(renders().len(), 3, "the chart that could make something up twice, and the other once");
    let cold = project.tree("out");
    project.remove("out");
    project.compile();
    assert!(renders().is_empty() && project.tree("out") == cold);

    for (path, bytes) in crate::support::tree(&project.home.path().join(".cache"))
        .keys()
        .zip([b"".as_slice(), b"damaged"].iter().cycle())
    {
        std::fs::write(project.home.path().join(".cache").join(path), bytes).unwrap();
    }
    project.aicr("compile --check").ok();
    assert_eq!(renders().len(), 3);

    let edits = [
        ("recipes/main.yaml", "a: 1", "a: 2", 2),
        ("recipes/main.yaml", "w: {chart", "w: {namespace: moved, chart", 2),
        ("recipes/w/templates/all.yaml", "list", "list 1", 2),
        ("recipes/main.yaml", "1.34", "1.33", 3),
    ];
    for (path, from, to, count) in edits {
        let before = project.objects("argocd", "c");
        project.replace(path, from, to);
        project.remove("out");
        project.compile();
        assert_eq!(renders().len(), count, "{to}");
        assert_ne!(project.objects("argocd", "c"), before, "{to}");
    }
    project.aicr("cache clear").ok();
    assert!(crate::support::tree(&project.home.path().join(".cache")).is_empty());
}

/// Clusters `c0`, `c1` and so on of one chart, each with the values that `values_of` gives for its number.
fn fleet_of(template: &str, size: usize, values_of: impl Fn(usize) -> String) -> Project {
    let project = Project::with("");
    project.append("aicr.yaml", "layout: own\n");
    project.chart("w", template);
    for index in 0..size {
        let component = format!("{{chart: {{path: w}}, values: {{{}}}}}", values_of(index));
        let cluster = format!("kind: Cluster\nname: c{index}\nkubernetes: '1.34'\ncomponents: {{w: {component}}}\n");
        project.write(&format!("recipes/c{index}.yaml"), &cluster);
    }
    project
}

#[test]
#[ignore = "needs helm"]
fn one_cluster_that_makes_a_password_up_is_refused_among_a_hundred_stable_ones() {
    let template =
        printing(r#"list .Values.name (eq .Values.mode "generate" | ternary (randAlphaNum 16) .Values.mode)"#);
    let values_of = |index| format!("name: gpu-{index}, mode: {}", if index == 73 { "generate" } else { "fixed" });
    let mut project = fleet_of(&template, 101, values_of);
    let renders = spy_on_helm(&mut project);
    project.aicr("compile").refused("`data.a` of ConfigMap/settings").says("recipes/c73.yaml").omits("c72.yaml");
    let count = renders().len();
    assert!(count < 25, "{count} runs of Helm, although the clusters can be batched");

    project.replace("recipes/c73.yaml", "generate", "given");
    project.compile();
    for (cluster, wanted) in [("c0", r#"["gpu-0","fixed"]"#), ("c73", r#"["gpu-73","given"]"#)] {
        assert!(
            project.objects("argocd", cluster).iter().any(|(_, object)| object["data"]["a"] == wanted),
            "{cluster}"
        );
    }
}

#[test]
#[ignore = "needs helm"]
fn a_value_that_decides_a_trial_is_tried_for_each_cluster() {
    let template = printing(r#"list .Values.mode (and .Release.IsUpgrade (eq .Values.mode "migrate"))"#);
    let values_of = |index| format!("mode: {}", if index == 2 { "migrate".into() } else { format!("plain-{index}") });
    fleet_of(&template, 3, values_of).compile().says("renders differently on an upgrade").says("recipes/c2.yaml");
}

#[test]
#[ignore = "needs helm"]
fn a_chart_that_prints_any_part_of_the_date_is_refused() {
    for expression in [r#"now | date "2006""#, r#"dateInZone "01-02" now "UTC""#] {
        Project::of_chart(&printing(expression), "").aicr("compile").refused("`data.a` of ConfigMap/settings");
    }
    for text in [r#"{{ dateInZone "2006" now "UTC" }}"#, "{{ div (now | unixEpoch) 3600 }}"] {
        let in_defaults = Project::of_chart(&printing("tpl .Values.stamp ."), "");
        in_defaults.write("recipes/w/values.yaml", &format!("stamp: '{text}'\n"));
        let in_values = Project::of_chart(&printing("tpl .Values.stamp ."), &format!("values: {{stamp: '{text}'}}"));
        let in_a_file = Project::of_chart(&printing(r#"tpl (.Files.Get "stamp") ."#), "");
        in_a_file.write("recipes/w/stamp", text);
        for project in [in_defaults, in_values, in_a_file] {
            project.aicr("compile").refused("`data.a` of ConfigMap/settings");
        }
    }
}

#[test]
#[ignore = "needs helm"]
fn keys_that_helm_prints_in_any_order_are_written_in_one() {
    let template = CONFIG_MAP.replace("{a: b}", "{{ toYaml .Values | nindent 2 }}");
    let project = Project::of_chart(&template, "values: {a10g: x, a30: x, a100: x, l4: x, l40: x, l40s: x}");
    for _ in 0..5 {
        project.aicr("cache clear").ok();
        project.compile();
        let data = project.object("ConfigMap", "settings")["data"].take();
        assert!(data.as_object().unwrap().keys().eq(["a100", "a10g", "a30", "l4", "l40", "l40s"]), "{data}");
    }
}

#[test]
#[ignore = "needs helm"]
fn another_tools_template_is_neither_a_clock_nor_a_lookup() {
    let expression = r#"list (empty now) (tpl "a" .) .Values.mail (.Files.Get "files/templates/mail") `{{ now }} {{ (lookup "v1" "Secret" "a" "b").data }}` (lookup "v1" "Secret" "a" "b" | len | lt -1)"#;
    let project = Project::of_chart(&printing(expression), "values: {mail: 'At {{ now }}'}");
    project.write("recipes/w/files/templates/mail", "Sent {{ now }}");
    project.compile().omits("warning");
}

#[test]
#[ignore = "needs helm"]
fn a_file_that_comes_and_goes_during_a_compile_does_not_outlive_it() {
    let mut project = fleet_of(CONFIG_MAP, 2, |index| format!("a: {index}"));
    project.write("recipes/plain/one.yaml", &CONFIG_MAP.replace("settings", "one"));
    project.replace("recipes/c1.yaml", "{w: ", "{plain: {files: [plain]}, w: ");
    project.write("../scratch.yaml", &CONFIG_MAP.replace("settings", "scratch"));
    before_each_render(&mut project, "mv ../scratch.yaml recipes/plain/ 2> /dev/null");
    project.aicr("compile").refused("added or deleted while compiling");
    project.remove("recipes/plain/scratch.yaml");
    project.compile();
    assert!(project.tree("out").keys().all(|path| !path.contains("scratch")));
}

#[test]
#[ignore = "needs helm"]
fn a_helm_that_is_killed_in_a_trial_is_not_taken_for_a_refusal() {
    let mut project = Project::of_chart(&printing(".Release.IsUpgrade"), "");
    before_each_render(&mut project, "case \"$*\" in *--is-upgrade*) kill -9 $$ ;; esac");
    project.aicr("compile").exits(3).says("Helm did not finish rendering w");
}

#[test]
#[ignore = "needs helm"]
fn projects_can_fill_one_cache_at_once() {
    let cache = tempfile::tempdir().unwrap();
    let projects = [(); 4].map(|()| Project::of_chart(CONFIG_MAP, ""));
    let arguments = format!("compile --cache-dir {}", cache.path().display());
    std::thread::scope(|scope| {
        for project in &projects {
            scope.spawn(|| project.aicr(&arguments).ok());
        }
    });
    assert!(projects[0].find("ConfigMap", "settings").is_some());
    assert!(projects.iter().all(|project| project.tree("out") == projects[0].tree("out")));
}

#[test]
#[ignore = "needs helm"]
fn another_helm_needs_an_explicit_update() {
    let project = Project::of_chart(CONFIG_MAP, "");
    project.compile();
    let version = project.yaml("aicr.lock")["helm"].take();
    project.replace("aicr.lock", version.as_str().unwrap(), "3.1");
    project.aicr("compile").refused("was made with Helm 3.1");
    project.aicr("compile --update-lock").ok();
}

#[test]
#[ignore = "needs helm"]
fn imported_templates_keep_a_false_that_helms_default_would_replace() {
    let project = Project::with("");
    project.write("data/registry.yaml", "components: []\n");
    let body = "\n{{- $w := index .Values \"w\" }}\n  a: \"{{ $w.off | default true }} {{ default \"d\" $w.none }} {{ .Chart.Version }} {{ .Release.Namespace }}\"";
    project.write("data/map.yaml", &CONFIG_MAP.replace(" {a: b}", body));
    let reference = "{name: w, namespace: there, source: '', overrides: {'off': false}, manifestFiles: [map.yaml]}";
    project.write(
        "recipe.yaml",
        &format!("kind: RecipeResult\napiVersion: aicr.nvidia.com/v1alpha1\ncomponentRefs: [{reference}]\n"),
    );
    project.aicr("import recipe.yaml --data data --name c").ok();
    project.compile();
    assert_eq!(project.object("ConfigMap", "settings")["data"]["a"], "false d 0.1.0 there");
}

#[test]
#[ignore = "needs helm and actionlint"]
fn the_github_workflow_passes_actionlint() {
    let project = Project::empty();
    project.git("init --quiet");
    project.aicr("-C 'platform/gpu: a' init --ci github").ok();
    Run::of(project.command("actionlint").arg(".github/workflows/aicr.yaml")).ok();
    let ours = crate::support::repository_root().join(".github/workflows");
    Run::of(project.command("actionlint").args(crate::support::tree(&ours).keys().map(|name| ours.join(name)))).ok();
}

#[test]
#[ignore = "needs helm"]
fn a_typo_in_a_charts_facts_does_not_leave_a_kind_unguarded() {
    let project = Project::of_chart(&(crd("Widget", "") + &deployment("operator", "")), "");
    project.write("recipes/facts.yaml", "kind: Chart\nname: w\nkinds: {example.com/Widgit: {finalizer: a/b}}\n");
    project.aicr("compile").refused("did you mean `example.com/Widget`?");
}

/// Puts a `helm` in front of the real one that runs some commands before each render.
fn before_each_render(project: &mut Project, commands: &str) {
    let real = which::which("helm").unwrap();
    script(project, "../bin/helm", &format!("[ $1 = template ] && {{ {commands}; }}\nexec {} \"$@\"", real.display()));
    let path = format!("{}/bin:{}", project.home.path().display(), project.environment["PATH"]);
    project.environment.insert("PATH", path);
}

#[test]
#[ignore = "needs helm"]
fn an_edit_during_a_compile_does_not_outlive_it() {
    for is_archive in [false, true] {
        let mut project = Project::of_chart(CONFIG_MAP, "");
        let pack = "tar czf recipes/w.tgz -C recipes w";
        if is_archive {
            project.run("sh", &format!("-c '{pack}'"));
            project.define("chart: {path: w.tgz}");
        }
        let edit = "sed -i 's/a: b/a: edited/' recipes/w/templates/all.yaml";
        let commands = format!("cd {}; {edit}; {pack}", project.root.display());
        before_each_render(&mut project, &commands);
        project.compile();
        assert_eq!(project.object("ConfigMap", "settings")["data"]["a"], "b");
    }
}

#[test]
#[ignore = "needs helm"]
fn a_local_chart_gives_the_same_output_in_every_checkout() {
    let project = Project::of_chart(&printing("list (.Files.Get \"unix\") (.Files.Get \"windows\")"), "");
    project.write("recipes/w/unix", "a\n");
    project.write("recipes/w/windows", "a\r\n");
    project.write(".gitignore", ".DS_Store\n");
    project.commit_all();
    project.aicr("compile --commit").ok();
    assert_eq!(project.object("ConfigMap", "settings")["data"]["a"], r#"["a\n","a\r\n"]"#);
    let clone = clone_of(&with_origin(&project), "--config core.autocrlf=true");
    clone.write("recipes/w/.DS_Store", "");
    clone.aicr("compile --check").ok();
    clone.aicr("compile --push").ok();
    clone.append(".git/info/exclude", "local.conf\n");
    clone.write("recipes/w/local.conf", "");
    clone.aicr("compile --push").refused("recipes/w/local.conf");
    clone.write("recipes/w/templates/new.yaml", "");
    clone.aicr("compile --push").refused("recipes/w/templates/new.yaml");
}

#[test]
#[ignore = "needs helm"]
fn helm_is_ended_once_it_has_printed_too_much() {
    let mut project = Project::of_chart("", "");
    before_each_render(&mut project, "exec cat /dev/zero");
    project.aicr("compile").refused("renders more than the limit of 256 MiB");
}

#[test]
#[ignore = "needs helm"]
fn proxies_and_trusted_certificates_reach_helm() {
    let mut project = Project::of_chart("", "");
    before_each_render(&mut project, "echo \"saw $SSL_CERT_FILE $no_proxy $OTHER.\" >&2; exit 1");
    project.environment.extend([("SSL_CERT_FILE", "ca".into()), ("no_proxy", "here".into()), ("OTHER", "x".into())]);
    project.aicr("compile").refused("saw ca here .");
}

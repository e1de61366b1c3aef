//! Manifests as Handlebars templates.

use serde_json::json;

use crate::support::Project;

const HEAD: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {{name}}-settings\n";

#[test]
fn a_value_stays_one_value_wherever_it_is_put() {
    let hostile = "a\"'\n---\nkind: Secret\nx: {y}} #<&>=";
    let body = "data:\n  plain: {{values.v}}\n  quoted: \"<{{values.v}}>\"\n  raw: {{{values.v}}}\n  looked-up: {{lookup values \"v\"}}\n  block: |\n    {{values.v}}\n";
    let project = Project::of_manifests(&format!("{HEAD}{body}"), &format!("values: {{v: {}}}", json!(hostile)));
    project.compile();
    let expected = json!({"plain": hostile, "quoted": format!("<{hostile}>"), "raw": hostile, "looked-up": hostile, "block": format!("{hostile}\n")});
    assert_eq!(project.object("ConfigMap", "w-settings")["data"], expected);
    assert_eq!(project.objects("argocd", "c").len(), 2);
}

#[test]
fn a_lone_expression_keeps_its_type_and_quotes_make_text() {
    let body = "spec:\n  number: {{values.n}}\n  text: \"{{values.n}}\"\n  map: {{values.m}}\n  absent: {{optional values.none}}\n  kept: '\\{{ $labels.x }}'\n  \
                list:\n  {{#each values.m}}\n    - {{@key}}={{this}}\n  {{/each}}\n  cluster: {{cluster.name}}\n";
    let head = HEAD.replace("v1\nkind: ConfigMap", "example.com/v1\nkind: Widget");
    let project = Project::of_manifests(&format!("{head}{body}"), "values: {n: 5, m: {a: 'on'}}");
    project.append("recipes/main.yaml", "provides: [example.com/v1]\n");
    project.compile();
    let expected = json!({"number": 5, "text": "5", "map": {"a": "on"}, "kept": "{{ $labels.x }}", "list": ["a=on"], "cluster": "c"});
    assert_eq!(project.object("Widget", "w")["spec"], expected);
}

#[test]
fn mistakes_point_into_the_template() {
    let cases = [
        "data:\n  a: {{values.missing}}",
        "data:\n  a: x{{values.m}}",
        "{{#if values.none}}\na: 1\n{{/if}}\ndata:\n  a: 1\n  a: 2",
        "data: {{#if}",
    ];
    let errors = cases.map(|body| {
        Project::of_manifests(&format!("{HEAD}{body}\n"), "values: {m: {a: 1}}").aicr("compile").exits(1).stderr
    });
    insta::assert_snapshot!(errors.join("\n"));
}

#[test]
fn each_kind_of_missing_name_gets_its_own_hint() {
    for (expression, hint) in [
        ("{{namespace}}{{/each}}", "write `@root.namespace`"),
        ("{{@root.vars.region}}{{/each}}", "under `vars`"),
        ("{{@root.values.team}}{{/each}}", "did you mean `teams`?"),
        ("{{this.gpus}}{{/each}}", "an item of the loop"),
        ("{{this.name}}", "is never closed"),
    ] {
        let manifest = format!(
            "apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: a}}\ndata:\n  a: \"{{{{#each values.teams}}}}{expression}\"\n"
        );
        Project::of_manifests(&manifest, "values: {teams: [{name: a}]}").aicr("plan").refused(hint);
    }
}

#[test]
fn the_clusters_names_keep_their_meaning_inside_a_block() {
    let lines = [
        "{{#if vars.strict}}if: x{{/if}}",
        "{{#unless vars.strict}}unless: x{{/unless}}",
        "{{#if vars.absent}}absent: x{{/if}}",
        "{{#if (eq cluster.name \"c\")}}equal: x{{/if}}",
        "optional: {{optional vars.zone}}",
        "{{#with vars.owner}}with: \"{{team}}-{{vars.zone}}\"{{/with}}",
        "{{#each vars.ports}}port{{this}}: {{vars.zone}}{{/each}}",
        "own: {{values.size}}",
    ];
    let head = "---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {{id}}\ndata:";
    let template = format!("{{{{#each vars.items}}}}\n{head}\n  {}\n{{{{/each}}}}\n", lines.join("\n  "));
    let project = Project::of_manifests(&template, "values: {size: outer}");
    let items = "[{id: first}, {id: second, values: {size: inner}}]";
    project.append(
        "aicr.yaml",
        &format!("vars: {{strict: true, zone: z, owner: {{team: t}}, ports: [1], items: {items}}}\n"),
    );
    project.compile();
    for (name, size) in [("first", "outer"), ("second", "inner")] {
        let wanted =
            serde_json::json!({"if": "x", "equal": "x", "optional": "z", "with": "t-z", "port1": "z", "own": size});
        assert_eq!(project.object("ConfigMap", name)["data"], wanted);
    }
    project.replace("recipes/objects.yaml", "values.size", "vars.zoen");
    project.aicr("compile").refused("`vars.zoen` has no value").says("did you mean `zone`?");
}

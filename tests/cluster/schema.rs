//! Our schema check agrees with a real API server, over generated valid and invalid resources.

use std::io::Write;

use proptest::prelude::*;
use proptest::test_runner::TestRng;
use serde_json::{Value, json};

use crate::harness::api::Api;
use crate::harness::kubernetes::Kubernetes;
use crate::support::{Project, crd, items, parse, text};

/// A value that mostly follows its schema.
fn generate(schema: &Value, depth: u32, random: &mut TestRng) -> Value {
    let samples = [
        json!("a"),
        json!("ab"),
        json!("10%"),
        json!("1Gi"),
        json!("2026-01-02T03:04:05Z"),
        json!(""),
        json!(0),
        json!(3),
        json!(-1),
        json!(70000),
        json!(1.5),
        json!(true),
        json!([]),
        json!({}),
        json!(null),
    ];
    let pick = |from: &[Value], random: &mut TestRng| from[random.random_range(0..from.len())].clone();
    match text(&schema["type"]) {
        _ if random.random_ratio(1, 30) => pick(&samples, random),
        _ if schema["enum"].is_array() => pick(items(&schema["enum"]), random),
        "object" => {
            let fields = schema["properties"].as_object().cloned().unwrap_or_default();
            let mut value = json!({});
            for (name, field) in &fields {
                let is_required = items(&schema["required"]).contains(&json!(name));
                if if is_required {
                    random.random_ratio(29, 30)
                } else {
                    depth < 5 && random.random_ratio(2, fields.len().max(3) as u32)
                } {
                    value[name] = generate(field, depth + 1, random);
                }
            }
            if schema["additionalProperties"].is_object() || random.random_ratio(1, 30) {
                value["extra"] = generate(&schema["additionalProperties"], depth + 1, random);
            }
            value
        }
        "array" => (0..random.random_range(0..3)).map(|_| generate(&schema["items"], depth + 1, random)).collect(),
        "string" => pick(&samples[..6], random),
        "integer" => pick(&samples[6..10], random),
        "number" => pick(&samples[6..11], random),
        "boolean" => random.random::<bool>().into(),
        _ => pick(&samples[..8], random),
    }
}

fn assert_agreement(api: &Api, definition: &Value, cases: usize) {
    api.apply(definition);
    let (spec, mut random) = (&definition["spec"], TestRng::deterministic_rng(Default::default()));
    let version = items(&spec["versions"]).iter().find(|version| version["storage"] == true).unwrap();
    let head = json!({"apiVersion": format!("{}/{}", text(&spec["group"]), text(&version["name"])), "kind": spec["names"]["kind"], "metadata": {"name": "gpu-cluster", "namespace": "default"}});
    crate::harness::until("the CRD to be served", || api.path_of(&head).is_some());
    let collection = api.path_of(&head).unwrap().replace("/gpu-cluster", "?dryRun=All&fieldValidation=Strict");
    let (mut valid, mut undecided) = (0, 0);
    for _ in 0..cases {
        let mut resource = head.clone();
        resource["spec"] = generate(&version["schema"]["openAPIV3Schema"]["properties"]["spec"], 0, &mut random);
        let (ours, servers) = (aicr::validate_resource(version, resource.clone()), api.post(&collection, &resource));
        assert!(matches!(servers, Ok(_) | Err((400 | 422, _))), "{servers:?}");
        // The CEL library does not always tell a rule that fails to evaluate from one that it cannot run.
        if ours.is_empty() && servers.as_ref().is_err_and(|(_, reason)| reason.contains("evaluating rule")) {
            undecided += 1;
            continue;
        }
        assert_eq!(ours.is_empty(), servers.is_ok(), "{resource}\nours: {ours:?}\nthe server's: {:?}", servers.err());
        valid += usize::from(ours.is_empty());
    }
    let _ = writeln!(
        std::io::stderr(),
        "{}: agreed on {valid} valid and {} invalid resources; {undecided} left to the server",
        head["kind"],
        cases - valid - undecided
    );
    assert!(undecided <= cases / 50, "too many rules are left to the server");
    assert!(valid > cases / 30 && valid < cases - cases / 30, "the sample is one-sided");
}

#[test]
#[ignore = "needs a cluster"]
fn on_a_crd_with_every_kind_of_rule() {
    let properties = "low: {type: integer, minimum: 0, default: 1}, high: {type: integer, maximum: 3, exclusiveMaximum: true}, step: {type: number, multipleOf: 3},
        when: {type: string, format: date-time}, short: {type: string, minLength: 1, maxLength: 2, nullable: true}, size: {x-kubernetes-int-or-string: true, pattern: '%$'},
        set: {type: array, items: {type: string}, x-kubernetes-list-type: set, maxItems: 2}, open: {type: object, x-kubernetes-preserve-unknown-fields: true},
        keyed: {type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [k], items: {type: object, required: [k], properties: {k: {type: string, enum: [a, b]}}}},
        one: {type: object, properties: {a: {type: string}, b: {type: string}}, oneOf: [{required: [a]}, {required: [b]}]},
        range: {type: object, properties: {a: {type: integer, default: 0}, b: {type: integer}}, x-kubernetes-validations: [{rule: 'self.a <= self.b'}, {rule: 'self == oldSelf'}]}";
    assert_agreement(&Kubernetes::bare().api, &parse(&crd("Widget", &properties.replace('\n', " "))), 1500);
}

#[test]
#[ignore = "needs a cluster and the real charts"]
fn real_crds() {
    let project = Project::with("").using_real_charts();
    project.components("gpu-operator: {}, kubeflow-trainer: {}, k8s-nim-operator: {}");
    project.compile();
    let cluster = Kubernetes::bare();
    for name in ["gpuclusters", "nvidiadrivers", "nimservices", "clustertrainingruntimes", "trainjobs"] {
        assert_agreement(&cluster.api, &project.object("CustomResourceDefinition", name), 300);
    }
}

/// Where Go and Rust differ. Each schema has values separated by `|`.
#[test]
#[ignore = "needs a cluster"]
fn on_patterns_formats_and_rules_that_are_easily_misread() {
    let rule = |schema: &str, rule: &str| format!("{schema}, x-kubernetes-validations: [{{rule: \"{rule}\"}}]");
    let of_two = |inner: &str| format!("type: object, properties: {{a: {{{inner}}}, b: {{{inner}}} }}");
    let (word, text_as) = ("type: string, maxLength: 9", |keyword: &str| format!("type: string, {keyword}"));
    let items = format!("type: array, maxItems: 9, items: {{{} }}", of_two(word));
    let exact = [
        (text_as("pattern: '^[+--]+$'"), "'+,-' | a"),
        (text_as("pattern: '^[a-z--9]+$'"), "'a.5' | A"),
        (text_as("pattern: '^[a&&b~~c]+$'"), "'a&~c' | d"),
        (text_as(r"pattern: '^\<[[a]\>$'"), "'<[>' | a"),
        (text_as(r"pattern: '^[\w-.]+\d$'"), "a-.1 | é1 | a٣"),
        (text_as("pattern: '^[]a[:digit:]-]+$'"), "']1-' | b"),
        (text_as("format: duration"), "1h30m | 1.5s | '3 days' | '0' | '5' | soon"),
        (
            text_as("format: uuid"),
            "123e4567-e89b-12d3-a456-426614174000 | 123E4567E89B12D3A456426614174000 | 123e4567-x",
        ),
        (text_as("format: cidr"), "10.0.0.1/8 | 010.0.0.0/8 | '::/0' | 10.0.0.0/33 | 10.0.0.0"),
        (text_as("format: date"), "'2024-02-29' | '2025-02-29' | '20240229'"),
        (
            text_as("format: date-time"),
            "'2024-02-29t01:02:03.5+01:00' | '2024-02-29 01:02:03Z' | '2024-02-29T24:00:00Z'",
        ),
        (text_as("format: uri"), "'https://a/b c' | /a | 'urn:a' | a/b | ''"),
        (text_as("format: hostname"), "a | a-b.example.com | ab-c | a_b | a.b1 | -a.com | é.com"),
        (text_as("format: ipv4"), "01.2.3.4 | '::1'"),
        (rule(&of_two("type: number"), "self.a / 2.0 == self.b"), "{a: 1, b: 0.5} | {a: 2, b: 1} | {a: 1, b: 0}"),
        (rule(word, "size(self) <= 2"), "ab | abc | éé"),
    ];
    let all_valid = [
        (
            rule(
                &format!("type: object, properties: {{namespace: {{{word}}} }}"),
                "has(self.namespace) && self.namespace == 'a'",
            ),
            "{namespace: a}",
        ),
        (rule(&items, "self.exists(each, each.a == 'a')"), "[{b: a}, {a: a}]"),
        (rule(&of_two(word), "self.a == 'a' || self.b == 'b'"), "{b: b}"),
        (
            rule(
                &of_two(&format!("type: array, maxItems: 9, items: {{{word}}}, x-kubernetes-list-type: set")),
                "self.a == self.b",
            ),
            "{a: [a, b], b: [b, a]}",
        ),
        (rule(&of_two(&format!("{word}, nullable: true")), "!has(self.a)"), "{a: null}"),
        (rule(word, "self.matches('^[a&&b]$')"), "a"),
    ];
    let cases: Vec<_> = exact.iter().chain(&all_valid).collect();
    let properties: Vec<_> =
        cases.iter().enumerate().map(|(index, (schema, _))| format!("f{index}: {{{schema} }}")).collect();
    let (cluster, definition) = (Kubernetes::bare(), parse(&crd("Widget", &properties.join(", "))));
    cluster.api.apply(&definition);
    let widget = |spec: &str| parse(&crate::support::resource("Widget", "one", spec));
    cluster.api.apply(&widget(""));
    cluster.api.delete(&cluster.api.path_of(&widget("")).unwrap()).unwrap();
    let mut disagreements = Vec::new();
    for (index, (schema, values)) in cases.iter().enumerate() {
        for value in values.split(" | ") {
            let resource = widget(&format!("f{index}: {value}"));
            let ours = aicr::validate_resource(&definition["spec"]["versions"][0], resource.clone());
            if ours.is_empty() != cluster.api.try_apply(&resource, "&dryRun=All").is_ok() {
                disagreements.push(format!("{value} under {schema}: {ours:?}"));
            }
        }
    }
    assert!(disagreements.is_empty(), "{disagreements:#?}");
}

//! Generates an Application's `ignoreDifferences`: the fields that Argo CD must neither compare nor revert.

use serde_json::{Value, json};

use crate::compile::emit::jobs;
use crate::compile::emit::record::chart_link;
use crate::compile::plan::stage::{IgnoredFields, Stage};
use crate::kubernetes::{Injected, InjectedField};

pub fn rules(stage: &Stage) -> Vec<Value> {
    let mut rules: Vec<_> = stage.ignored.iter().map(rule).collect();
    for planned in stage.objects() {
        let id = &planned.object.id;
        rules.extend(planned.object.injected().map(|injected| injected_rule(&injected, id.namespace.as_deref())));
        if planned.job_policy.as_ref().is_some_and(|job_policy| !jobs::is_replaced(job_policy)) {
            rules.push(rule(&IgnoredFields::of(id, vec!["/spec".into()])));
        }
    }
    for injected in chart_link(stage).into_iter().flat_map(|link| &link.injected) {
        rules.push(injected_rule(injected, None));
    }
    rules
}

pub fn rule(ignored: &IgnoredFields) -> Value {
    let IgnoredFields { group, kind, namespace, name, paths } = ignored;
    let group = group.as_deref().unwrap_or("*");
    let rule = json!({"group": group, "kind": kind, "name": name, "namespace": namespace, "jsonPointers": paths});
    without_empty_fields(rule)
}

fn injected_rule(injected: &Injected, namespace: Option<&str>) -> Value {
    let mut rule = json!({"group": injected.kind.group(), "kind": injected.kind.kind(), "name": injected.name, "namespace": namespace});
    let (syntax, path) = match injected.field {
        InjectedField::WebhookCaBundle => ("jqPathExpressions", ".webhooks[]?.clientConfig.caBundle"),
        InjectedField::ConversionCaBundle => ("jsonPointers", "/spec/conversion/webhook/clientConfig/caBundle"),
        InjectedField::ServiceCaBundle => ("jsonPointers", "/spec/caBundle"),
        InjectedField::SecretData => ("jsonPointers", "/data"),
        InjectedField::AggregatedRules => ("jsonPointers", "/rules"),
    };
    rule[syntax] = json!([path]);
    without_empty_fields(rule)
}

/// Argo CD drops empty fields from the live Application, which would leave the root Application OutOfSync.
fn without_empty_fields(mut rule: Value) -> Value {
    if let Some(fields) = rule.as_object_mut() {
        fields.retain(|_, value| !value.is_null() && *value != "");
    }
    rule
}

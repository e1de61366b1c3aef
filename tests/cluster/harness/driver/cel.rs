//! Evaluates the CEL expressions in a Kustomization's spec.

use serde_json::Value;

/// Whether an expression holds with the fields of `variables` as its variables. An error in evaluating counts as false.
pub fn holds(expression: &str, variables: &Value) -> bool {
    let parsed = cel::parser::Parser::new().enable_optional_syntax(true).parse(expression);
    let parsed = parsed.unwrap_or_else(|errors| panic!("{expression} is not CEL: {errors}"));
    let mut context = cel::Context::default();
    for (name, value) in variables.as_object().into_iter().flatten() {
        context.add_variable(name, value).unwrap();
    }
    matches!(context.resolve(&parsed), Ok(cel::Value::Bool(true)))
}

#[test]
fn an_optional_field_may_be_missing_and_a_boolean_becomes_a_string() {
    let object = serde_json::json!({"status": {"ready": true, "replicas": 1}});
    assert!(holds("status.?updated.orValue(0) == 0 && status.?replicas.orValue(0) > 0", &object));
    assert!(holds("string(status[?'ready'].orValue('')) in [\"true\"] // a comment", &object));
    assert!(!holds("status.?conditions.orValue([]).exists(c, c.type == 'Ready')", &object));
    assert!(!holds("status.missing == 0", &object));
}

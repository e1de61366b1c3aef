//! Evaluates a policy's CEL. An input that only the cluster has is an undeclared name, so it counts only if the result
//! depends on it.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use kube_cel::KubeCelExt;
use kube_cel::cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue, operators};
use kube_cel::cel::parser::Parser;
use kube_cel::cel::{self, Context, ExecutionError, IdedExpr};
use serde_json::Value;

use crate::base::memo::Memo;

#[derive(Clone)]
pub enum Failure {
    /// The API server would fail with this error too.
    Error(String),
    /// Why the result cannot be known offline.
    Unknown(String),
}

/// The inputs of one evaluation of a policy.
pub struct Scope {
    context: Context<'static>,
    /// The policy's variables that have no value. Kubernetes fails only if an expression reads one of them.
    failures: BTreeMap<String, Failure>,
}

impl Scope {
    pub fn new() -> Self {
        static FUNCTIONS: LazyLock<Context> = LazyLock::new(|| Context::default().with_all());
        Self { context: FUNCTIONS.new_inner_scope(), failures: BTreeMap::new() }
    }

    /// A field of `request` is set under its dotted name.
    pub fn set(&mut self, name: &str, value: &Value) {
        self.context.add_variable_from_value(name, to_cel(value));
    }

    pub fn add_variable(&mut self, name: &str, expression: &str) {
        let name = format!("variables.{name}");
        match self.evaluate(expression) {
            Ok(value) => self.context.add_variable_from_value(name, value),
            Err(failure) => drop(self.failures.insert(name, failure)),
        }
    }

    pub fn holds(&self, expression: &str) -> Result<bool, Failure> {
        match self.evaluate(expression)? {
            cel::Value::Bool(result) => Ok(result),
            _ => Err(Failure::Unknown("an expression does not give a boolean".into())),
        }
    }

    pub fn string(&self, expression: &str) -> Option<String> {
        let Ok(cel::Value::String(text)) = self.evaluate(expression) else { return None };
        Some(text.to_string()).filter(|text| !text.trim().is_empty())
    }

    fn evaluate(&self, expression: &str) -> Result<cel::Value, Failure> {
        static PARSED: LazyLock<Memo<String, Option<Arc<IdedExpr>>>> = LazyLock::new(Memo::default);
        let parsed = PARSED.get(expression.to_owned(), || {
            let mut parsed = Parser::new().enable_optional_syntax(true).parse(expression).ok()?;
            rewrite(&mut parsed).map(|()| Arc::new(parsed))
        });
        let parsed =
            parsed.ok_or(Failure::Unknown("an expression is invalid, or has syntax that aicr lacks".into()))?;
        self.context.resolve(&parsed).map_err(|error| match error {
            // Kubernetes ignores an error in one item if a later item decides the result.
            ExecutionError::NoSuchKey(key) if !expression.contains("exists(") => {
                Failure::Error(format!("no such key: {key}"))
            }
            ExecutionError::NoSuchKey(key) => {
                Failure::Unknown(format!("an expression reads the missing field `{key}`"))
            }
            ExecutionError::UndeclaredReference(name) => {
                self.failures.get(name.as_str()).cloned().unwrap_or(Failure::Unknown(format!("it needs `{name}`")))
            }
            // Other errors may quote a Secret.
            _ => Failure::Unknown("an expression has an operation that aicr cannot evaluate".into()),
        })
    }
}

/// Turns each field selection into an index. The CEL library selects wrongly from optional values, and indexes rightly.
/// Returns `None` if the library cannot evaluate the expression.
fn rewrite(node: &mut IdedExpr) -> Option<()> {
    let id = node.id;
    let call =
        |name: &str, target, args| IdedExpr { id, expr: Expr::Call(CallExpr { func_name: name.into(), target, args }) };
    let mut children: Vec<&mut IdedExpr> = Vec::new();
    if let Expr::Select(select) = &node.expr {
        let field = IdedExpr { id, expr: Expr::Literal(LiteralValue::String(select.field.as_str().into())) };
        let args = vec![(*select.operand).clone(), field];
        *node = match &select.operand.expr {
            Expr::Ident(name) if name == "variables" || name == "request" => {
                let name = if select.test {
                    format!("has({name}.{})", select.field)
                } else {
                    format!("{name}.{}", select.field)
                };
                IdedExpr { id, expr: Expr::Ident(name) }
            }
            _ if select.test => call("hasValue", Some(Box::new(call(operators::OPT_INDEX, None, args))), Vec::new()),
            _ => call(operators::INDEX, None, args),
        };
    }
    match &mut node.expr {
        Expr::Call(CallExpr { func_name, target, args }) => {
            if func_name == operators::OPT_SELECT {
                *func_name = operators::OPT_INDEX.into();
            }
            children.extend(target.as_deref_mut().into_iter().chain(args));
        }
        Expr::Comprehension(each) => {
            children.extend([
                &mut each.iter_range,
                &mut each.accu_init,
                &mut each.loop_cond,
                &mut each.loop_step,
                &mut each.result,
            ]);
        }
        Expr::List(list) => children.extend(&mut list.elements),
        Expr::Map(map) => {
            for entry in &mut map.entries {
                let EntryExpr::MapEntry(entry) = &mut entry.expr else { return None };
                children.extend([&mut entry.key, &mut entry.value]);
            }
        }
        Expr::Struct(_) | Expr::Unspecified => return None,
        Expr::Ident(_) | Expr::Literal(_) | Expr::Select(_) => {}
    }
    children.into_iter().map(rewrite).collect()
}

#[expect(clippy::disallowed_types, reason = "the CEL library takes no other map")]
fn to_cel(value: &Value) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(flag) => cel::Value::Bool(*flag),
        Value::Number(number) => {
            number.as_i64().map_or(cel::Value::Float(number.as_f64().unwrap_or_default()), cel::Value::Int)
        }
        Value::String(text) => text.as_str().into(),
        Value::Array(all) => cel::Value::List(Arc::new(all.iter().map(to_cel).collect())),
        Value::Object(fields) => std::collections::HashMap::<String, cel::Value>::from_iter(
            fields.iter().map(|(key, field)| (key.clone(), to_cel(field))),
        )
        .into(),
    }
}

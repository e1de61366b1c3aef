//! Lets `vars`, `values`, `cluster` and `chart` keep their meaning inside `{{#each}}` and `{{#with}}`.
//!
//! Handlebars looks a name up only in the current item, so `{{#if vars.x}}` would be false there.

use handlebars::template::{HelperTemplate, Parameter, Subexpression, TemplateElement};
use handlebars::{
    Context, Handlebars, Helper, HelperDef, RenderContext, RenderError, RenderErrorReason, ScopedJson, Template,
};

use super::parse::INSERT;
use crate::base::json::text;

/// The helper that looks a path up in the item, or else in the template's data.
pub const ITEM_OR_ROOT: &str = "$item-or-root";

/// Rewrites the paths inside each block that changes the context.
pub fn resolve_outer_names(template: &mut Template, is_nested: bool) {
    for element in &mut template.elements {
        let (TemplateElement::Expression(call)
        | TemplateElement::HtmlExpression(call)
        | TemplateElement::HelperBlock(call)) = element
        else {
            continue;
        };
        if is_nested {
            rewrite_parameters(call);
        }
        let changes_context = matches!(call.name.as_name(), Some("each" | "with"));
        for branch in call.template.iter_mut().chain(&mut call.inverse) {
            resolve_outer_names(branch, is_nested || changes_context);
        }
    }
}

fn rewrite_parameters(call: &mut HelperTemplate) {
    let is_required = matches!(call.name.as_name(), Some(INSERT | "each" | "with")) && call.inverse.is_none();
    for parameter in &mut call.params {
        if let Parameter::Subexpression(inner) = parameter {
            if let TemplateElement::Expression(inner_call) = &mut *inner.element {
                rewrite_parameters(inner_call);
            }
        } else if let Some(path) = parameter.as_name().filter(|path| is_outer_path(path)) {
            let arguments = vec![Parameter::Literal(path.into()), Parameter::Literal(is_required.into())];
            let lookup = Subexpression::new(Parameter::Name(ITEM_OR_ROOT.into()), arguments, Default::default());
            *parameter = Parameter::Subexpression(lookup);
        }
    }
}

/// A bare `cluster`, `chart` or `values` is more likely an optional field of the item.
fn is_outer_path(path: &str) -> bool {
    let first = path.split_once(['.', '/']).map(|(first, _)| first);
    path == "vars" || matches!(first, Some("vars" | "values" | "cluster" | "chart"))
}

pub struct ItemOrRoot;

impl HelperDef for ItemOrRoot {
    fn call_inner<'reg: 'rc, 'rc>(
        &self,
        helper: &Helper<'rc>,
        _: &'reg Handlebars<'reg>,
        data: &'rc Context,
        context: &mut RenderContext<'reg, 'rc>,
    ) -> Result<ScopedJson<'rc>, RenderError> {
        let [path, is_required] = [0, 1].map(|index| helper.params()[index].value());
        let first = text(path).split(['.', '/']).next().unwrap_or_default();
        let is_in_item = context.evaluate(data, first).is_ok_and(|found| !found.is_missing());
        let found = context.evaluate(data, &format!("{}{}", if is_in_item { "" } else { "@root." }, text(path)))?;
        if found.is_missing() && is_required == true {
            return Err(RenderErrorReason::MissingVariable(Some(text(path).into())).into());
        }
        // In strict mode a helper must return a value.
        Ok(if found.is_missing() { ScopedJson::Derived(serde_json::Value::Null) } else { found })
    }
}

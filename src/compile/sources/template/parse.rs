//! Parses a template, and rewrites it to print tokens instead of values.

use std::sync::{Arc, LazyLock};

use handlebars::Template;
use handlebars::template::{HelperTemplate, Parameter, Subexpression, TemplateElement};
use regex::Regex;

use super::limits::{refuse_deep_nesting, refuse_too_many_expressions};
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::memo::Memo;
use crate::base::source::SourceFile;
use crate::base::words::pattern;

/// A token is a value's index between these two Unicode private-use characters.
pub const OPEN: char = '\u{f0000}';
pub const CLOSE: char = '\u{f0001}';

/// The helpers that print tokens.
pub const INSERT: &str = "$insert";
pub const OPTIONAL: &str = "optional";

/// The helper that counts each execution of a block.
pub const STEP: &str = "aicr-step";

pub const ESCAPE_HINT: &str = "to keep braces as text, as in a Prometheus rule, write \\{{";

/// Parses each distinct template once, however many clusters and phases use it.
pub fn parse_once(source: &Arc<SourceFile>) -> Result<Template> {
    static COMPILED: LazyLock<Memo<(String, String), Result<Template>>> = LazyLock::new(Memo::default);
    COMPILED.get((source.name.clone(), source.text.clone()), || parse(source))
}

/// Refuses `{{name}}`, `{{namespace}}` and `{{release}}` in a Grafana legend, where they may be series labels.
fn refuse_ambiguous_legend(source: &Arc<SourceFile>) -> Result<()> {
    // A legend ends at the end of its line or at an unescaped quote. A block scalar ends at the next key.
    static LEGEND: LazyLock<Regex> = LazyLock::new(|| {
        let key = r#"(?:(?:legend|title|text)Format|legend)"#;
        let in_escaped_json = r#"\\+"\s*:\s*\\+"(?:[^"\n]*?[^\\"\n])??"#;
        let on_its_line = r#"["']?\s*:\s*["']?(?:(?:[^"\n]|\\")*?(?:[^\\"\n]|\\"))??"#;
        let in_a_block = r#":\s*[|>][-+]?\n(?:[^\n]*?[^\\\n]|(?:[^:\n]*\n)+?[^:\n]*?[^:\\\n])"#;
        pattern(&format!(
            r"{key}(?:{in_escaped_json}|{on_its_line}|{in_a_block})(\{{\{{\s*(namespace|name|release)\s*\}}\}})"
        ))
    });
    let Some(found) = LEGEND.captures(&source.text) else { return Ok(()) };
    let name = &found[2];
    Diagnostic::error(format!("`{{{{{name}}}}}` in a legend could be a Grafana label or an aicr variable"))
        .at(&source.span(found.get(1).map_or(0..0, |braces| braces.range())))
        .hint(format!(
            "write \\{{{{{name}}}}} to leave it to Grafana, or {{{{@root.{name}}}}} for the component's {name}"
        ))
        .into()
}

fn parse(source: &Arc<SourceFile>) -> Result<Template> {
    refuse_too_many_expressions(source)?;
    refuse_deep_nesting(source)?;
    refuse_ambiguous_legend(source)?;
    Template::compile(&source.text).map_err(|error| {
        let line = error.pos().map_or(1, |(line, _)| line);
        let place = source.line_span(line);
        if place.text().contains(".Values") {
            return Diagnostic::error("this is a Go template, but `manifests` are Handlebars templates")
                .at(&place)
                .hint("write `{{values.x}}`, or use `manifestChart`")
                .into();
        }
        if source.text.matches("{{#").count() > source.text.matches("{{/").count() {
            let error = Diagnostic::error("a block is never closed").at(&place);
            return error.hint("end each `{{#each}}` with `{{/each}}`, and each `{{#if}}` with `{{/if}}`").into();
        }
        Diagnostic::error(format!("invalid template: {}", error.reason())).at(&place).hint(ESCAPE_HINT).into()
    })
}

pub fn call_in(element: &TemplateElement) -> Option<&HelperTemplate> {
    match element {
        TemplateElement::Expression(call)
        | TemplateElement::HtmlExpression(call)
        | TemplateElement::HelperBlock(call) => Some(call),
        _ => None,
    }
}

/// Rewrites every expression to call the token helper, and adds the step counter to every block.
pub fn tokenise(template: &mut Template, source: &Arc<SourceFile>) -> Result<()> {
    for (index, element) in template.elements.iter_mut().enumerate() {
        match element {
            TemplateElement::RawString(_) | TemplateElement::Comment(_) => {}
            TemplateElement::HelperBlock(block) => {
                for branch in block.template.iter_mut().chain(&mut block.inverse) {
                    tokenise(branch, source)?;
                    let step = Subexpression::new(Parameter::Name(STEP.into()), Vec::new(), Default::default());
                    branch.elements.push(*step.element);
                }
            }
            TemplateElement::Expression(call) | TemplateElement::HtmlExpression(call) => {
                if call.name.as_name() != Some(OPTIONAL) {
                    let name = std::mem::replace(&mut call.name, Parameter::Name(INSERT.into()));
                    let (params, hash) = (std::mem::take(&mut call.params), std::mem::take(&mut call.hash));
                    call.params = vec![if params.is_empty() {
                        name
                    } else {
                        Parameter::Subexpression(Subexpression::new(name, params, hash))
                    }];
                }
            }
            _ => {
                let line = template.mapping.get(index).map_or(1, |place| place.0);
                let error = Diagnostic::error("partials and decorators are not supported").at(&source.line_span(line));
                return error.hint("write the content inline").into();
            }
        }
    }
    Ok(())
}

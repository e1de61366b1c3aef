//! Parses a template, and makes it print tokens in place of values.

use std::sync::{Arc, LazyLock};

use handlebars::Template;
use handlebars::template::{Parameter, Subexpression, TemplateElement};
use regex::Regex;

use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::memo::Memo;
use crate::base::source::SourceFile;

/// A token is the number of a value between these two characters, which are for private use.
pub const OPEN: char = '\u{f0000}';
pub const CLOSE: char = '\u{f0001}';

/// The helpers that print tokens.
pub const INSERT: &str = "$insert";
pub const OPTIONAL: &str = "optional";

/// The helper that counts each run of a block.
pub const STEP: &str = "aicr-step";

/// Of blocks, counting each `else if`, and of brackets in one expression.
const MAX_NESTING: usize = 30;

pub const ESCAPE_HINT: &str = "to keep braces as text, as in a Prometheus rule, write \\{{";

/// Parses each distinct template once, however many stacks and phases ask for it.
pub fn parse_once(source: &Arc<SourceFile>) -> Result<Template> {
    static COMPILED: LazyLock<Memo<(String, String), Result<Template>>> = LazyLock::new(Memo::default);
    COMPILED.get((source.name.clone(), source.text.clone()), || parse(source))
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("these patterns are constant")
}

/// The parser and the renderer both recurse, and would overflow the stack.
fn refuse_deep_nesting(source: &Arc<SourceFile>) -> Result<()> {
    static TAG: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(?s)\\?\{\{+~?\s*((?:"[^"\n]*"|'[^'\n]*'|.)*?)\}\}"#));
    let mut levels_of_blocks: Vec<usize> = Vec::new();
    for found in TAG.captures_iter(&source.text).filter(|found| !found[0].starts_with('\\')) {
        let tag = &found[1];
        match tag.chars().next() {
            Some('!') => continue,
            Some('/') => drop(levels_of_blocks.pop()),
            Some('#') => levels_of_blocks.push(1),
            _ if tag.starts_with("else") || tag.starts_with('^') => *levels_of_blocks.last_mut().unwrap_or(&mut 0) += 1,
            _ => {}
        }
        let (mut brackets, mut most_brackets) = (0_usize, 0);
        for character in tag.chars() {
            brackets = (brackets + usize::from("([{".contains(character)))
                .saturating_sub(usize::from(")]}".contains(character)));
            most_brackets = most_brackets.max(brackets);
        }
        if levels_of_blocks.iter().sum::<usize>().max(most_brackets) > MAX_NESTING {
            let error = Diagnostic::error(format!("the template nests deeper than the limit of {MAX_NESTING} levels"));
            return error
                .at(&source.span(found.get_match().range()))
                .hint("flatten it; each `else if` is a level")
                .into();
        }
    }
    Ok(())
}

/// In a Grafana legend these names are labels of a series, and to us they are the component's.
fn refuse_ambiguous_legend(source: &Arc<SourceFile>) -> Result<()> {
    static LEGEND: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r#"(?:(?:legend|title|text)Format|legend)\\*["']?\s*:\s*(?:[|>]-?\s+)?\\*["']?(?:[^"\n]*?[^\\"\n])??(\{\{\s*(namespace|name|release)\s*\}\})"#,
        )
    });
    let Some(found) = LEGEND.captures(&source.text) else { return Ok(()) };
    let name = &found[2];
    Diagnostic::error(format!("`{{{{{name}}}}}` in a legend could be Grafana's or ours"))
        .at(&source.span(found.get(1).map_or(0..0, |braces| braces.range())))
        .hint(format!(
            "write \\{{{{{name}}}}} to leave it to Grafana, or {{{{@root.{name}}}}} for the component's {name}"
        ))
        .into()
}

fn parse(source: &Arc<SourceFile>) -> Result<Template> {
    refuse_deep_nesting(source)?;
    refuse_ambiguous_legend(source)?;
    Template::compile(&source.text).map_err(|error| {
        let line = error.pos().map_or(1, |(line, _)| line);
        let place = source.line_span(line);
        if place.text().contains(".Values") {
            return Diagnostic::error("this is a Go template, and manifests are Handlebars")
                .at(&place)
                .hint("write `{{values.x}}`, or use `manifestChart`")
                .into();
        }
        Diagnostic::error(format!("invalid template: {}", error.reason())).at(&place).hint(ESCAPE_HINT).into()
    })
}

fn step() -> TemplateElement {
    *Subexpression::new(Parameter::Name(STEP.into()), Vec::new(), Default::default()).element
}

/// Routes everything that a template prints through the helper that prints tokens.
pub fn tokenise(template: &mut Template, source: &Arc<SourceFile>) -> Result<()> {
    for (index, element) in template.elements.iter_mut().enumerate() {
        match element {
            TemplateElement::RawString(_) | TemplateElement::Comment(_) => {}
            TemplateElement::HelperBlock(block) => {
                for branch in block.template.iter_mut().chain(&mut block.inverse) {
                    tokenise(branch, source)?;
                    branch.elements.push(step());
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
                return error.hint("write the text out").into();
            }
        }
    }
    Ok(())
}

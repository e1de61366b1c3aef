//! Handlebars over YAML, without letting a value near the YAML parser.
//!
//! Every `{{…}}` prints a numbered token. The text is parsed with the tokens in it, and only
//! then are they replaced, so no value can add a key, close a quote or start a document.

pub mod fill;
pub mod reads;

use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use handlebars::template::{Parameter, Subexpression, TemplateElement};
use handlebars::{
    Context, Handlebars, Helper, HelperResult, Output, RenderContext, RenderErrorReason, Template, handlebars_helper,
};
use serde_json::Value;

use super::load::conform::keep_version_digits;
use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::json::is_truthy;
use crate::base::memo::Memo;
use crate::base::source::SourceFile;
use crate::base::yaml;
use crate::kubernetes::{Object, Origin, VersionRange};
use fill::Filler;

const OPEN: char = '\u{f0000}';
const CLOSE: char = '\u{f0001}';
const INSERT: &str = "$insert";
const OPTIONAL: &str = "optional";
const ESCAPE_HINT: &str = "to keep braces as text, as in a Prometheus rule, write \\{{";

handlebars_helper!(satisfies: |version: str, range: str| VersionRange::parse(range).is_some_and(|range| range.allows(version)));

/// The objects of a manifest.
pub fn render(source: &Arc<SourceFile>, data: &Value, warnings: &mut Report) -> Result<Vec<Object>> {
    if source.text.trim().is_empty() {
        return Diagnostic::error(format!("{} is empty", source.name))
            .hint("to remove its objects, take it out of `manifests`")
            .into();
    }
    // `None` stands for an optional value that is empty.
    let inserted: Mutex<Vec<Option<Value>>> = Mutex::default();
    let inserter = |is_optional: bool| {
        let inserted = &inserted;
        move |helper: &Helper,
              _: &Handlebars,
              _: &Context,
              _: &mut RenderContext,
              out: &mut dyn Output|
              -> HelperResult {
            let value = helper.param(0).ok_or(RenderErrorReason::ParamNotFoundForIndex(OPTIONAL, 0))?;
            if value.is_value_missing() && !is_optional {
                return Err(RenderErrorReason::MissingVariable(value.relative_path().cloned()).into());
            }
            let mut inserted = inserted.lock().unwrap_or_else(PoisonError::into_inner);
            out.write(&format!("{OPEN}{}{CLOSE}", inserted.len()))?;
            inserted.push(Some(value.value().clone()).filter(|value| !is_optional || is_truthy(value)));
            Ok(())
        }
    };
    let mut registry = Handlebars::new();
    registry.set_strict_mode(true);
    registry.register_escape_fn(handlebars::no_escape);
    registry.register_helper(INSERT, Box::new(inserter(false)));
    registry.register_helper(OPTIONAL, Box::new(inserter(true)));
    registry.register_helper("satisfies", Box::new(satisfies));
    let mut template = parse_once(source)?;
    tokenise(&mut template, source)?;
    registry.register_template("manifest", template);
    let printed = registry.render("manifest", data).map_err(|error| {
        let problem = match error.reason() {
            RenderErrorReason::MissingVariable(Some(path)) => format!("`{path}` has no value"),
            other => other.to_string(),
        };
        Diagnostic::error(problem)
            .at(&source.line_span(error.line_no.unwrap_or(1)))
            .hint("set it under `values`, since a chart's own defaults are not visible; or use `{{optional …}}`")
            .hint(ESCAPE_HINT)
    })?;
    drop(registry);

    let printed = SourceFile::detached(&source.name, &printed);
    let filler = Filler::new(source, &printed, inserted.into_inner().unwrap_or_else(PoisonError::into_inner));
    let retrace = |mut diagnostic: Diagnostic| {
        diagnostic.spans = diagnostic.spans.iter().map(|span| filler.trace(span)).collect();
        diagnostic
    };
    let mut objects = Vec::new();
    for document in yaml::read_nodes(&printed, warnings).map_err(|errors| errors.map(retrace))? {
        let Some(mut node) = filler.fill(document)? else { continue };
        keep_version_digits(&mut node, "", warnings);
        objects.extend(Object::all_in(node.to_value(), &Origin::Manifest(Arc::new(node)))?);
    }
    Ok(objects)
}

/// Parses each distinct template once, however many stacks and phases ask for it.
fn parse_once(source: &Arc<SourceFile>) -> Result<Template> {
    static COMPILED: LazyLock<Memo<(String, String), Result<Template>>> = LazyLock::new(Memo::default);
    COMPILED.get((source.name.clone(), source.text.clone()), || parse(source))
}

fn parse(source: &Arc<SourceFile>) -> Result<Template> {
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

/// Routes everything that a template prints through the helper that prints tokens.
fn tokenise(template: &mut Template, source: &Arc<SourceFile>) -> Result<()> {
    for (index, element) in template.elements.iter_mut().enumerate() {
        match element {
            TemplateElement::RawString(_) | TemplateElement::Comment(_) => {}
            TemplateElement::HelperBlock(block) => {
                block.template.iter_mut().chain(&mut block.inverse).try_for_each(|inner| tokenise(inner, source))?;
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

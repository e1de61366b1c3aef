//! Handlebars over YAML, without letting a value near the YAML parser.
//!
//! Every `{{…}}` prints a numbered token. The text is parsed with the tokens in it, and only
//! then are they replaced, so no value can add a key, close a quote or start a document.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use handlebars::template::{HelperTemplate, Parameter, Subexpression, TemplateElement};
use handlebars::{
    Context, Handlebars, Helper, HelperResult, Output, RenderContext, RenderErrorReason, Template, handlebars_helper,
};
use serde_json::Value;

use crate::diagnostic::{Diagnostic, Report, Result};
use crate::kubernetes::{Object, Origin, text};
use crate::language::{ValuePath, VersionRange, is_truthy};
use crate::load::keep_version_digits;
use crate::source::{Source, Span};
use crate::yaml::{self, Content, Node};

const OPEN: char = '\u{f0000}';
const CLOSE: char = '\u{f0001}';
const INSERT: &str = "$insert";
const OPTIONAL: &str = "optional";
const ESCAPE_HINT: &str = "to keep braces as text, as in a Prometheus rule, write \\{{";

handlebars_helper!(satisfies: |version: str, range: str| VersionRange::parse(range).is_some_and(|range| range.allows(version)));

/// The objects of a manifest.
pub fn render(source: &Arc<Source>, data: &Value, warnings: &mut Report) -> Result<Vec<Object>> {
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
    let mut template = compile(source)?;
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

    let printed = Source::detached(&source.name, &printed);
    let filler = Filler {
        source,
        printed: &printed,
        lines: trace_lines(&source.text, &printed.text),
        inserted: inserted.into_inner().unwrap_or_else(PoisonError::into_inner),
    };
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

fn compile(source: &Arc<Source>) -> Result<Template> {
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
fn tokenise(template: &mut Template, source: &Arc<Source>) -> Result<()> {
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

/// The paths under `values` that a template can read for one version of its chart.
pub fn values_read(source: &Arc<Source>, chart_version: &str) -> BTreeSet<ValuePath> {
    paths_read(source, Some(chart_version))
        .iter()
        .filter_map(|path| path.strip_prefix("values."))
        .map(ValuePath::new)
        .collect()
}

/// Whether a template can see the cluster's name, by that path or through all of `cluster`.
pub fn reads_cluster_name(source: &Arc<Source>) -> bool {
    source.text.contains("cluster")
        && paths_read(source, None).iter().any(|path| path.ends_with("cluster") || path.ends_with("cluster.name"))
}

/// Every path in a template. With a version, those in branches for other versions are left out.
fn paths_read(source: &Arc<Source>, chart_version: Option<&str>) -> BTreeSet<String> {
    fn visit_call(call: &HelperTemplate, version: Option<&str>, found: &mut BTreeSet<String>) {
        let mut branches = [call.template.as_ref(), call.inverse.as_ref()];
        for parameter in call.params.iter().chain([&call.name]) {
            match parameter {
                Parameter::Subexpression(inner) => {
                    if let (TemplateElement::Expression(test), Some("if"), Some(version)) =
                        (inner.as_element(), call.name.as_name(), version)
                        && let (Some("satisfies"), [_, Parameter::Literal(range)]) =
                            (test.name.as_name(), &test.params[..])
                    {
                        branches[usize::from(
                            VersionRange::parse(text(range)).is_some_and(|range| range.allows(version)),
                        )] = None;
                    }
                    visit(std::slice::from_ref(inner.as_element()), version, found);
                }
                other => found.extend(other.as_name().map(str::to_owned)),
            }
        }
        branches.into_iter().flatten().for_each(|branch| visit(&branch.elements, version, found));
    }
    fn visit(elements: &[TemplateElement], version: Option<&str>, found: &mut BTreeSet<String>) {
        for element in elements {
            if let TemplateElement::Expression(call)
            | TemplateElement::HtmlExpression(call)
            | TemplateElement::HelperBlock(call) = element
            {
                visit_call(call, version, found);
            }
        }
    }
    let mut found = BTreeSet::new();
    // A template that does not compile is reported when it is rendered.
    compile(source).into_iter().for_each(|template| visit(&template.elements, chart_version, &mut found));
    found
}

struct Filler<'a> {
    source: &'a Arc<Source>,
    printed: &'a Arc<Source>,
    inserted: Vec<Option<Value>>,
    lines: Vec<(usize, Range<usize>)>,
}

impl Filler<'_> {
    /// The node with its tokens replaced, or `None` if it was an optional value that is empty.
    fn fill(&self, node: Node) -> Result<Option<Node>> {
        let span = self.trace(&node.span);
        let content = match node.content {
            Content::List(items) => {
                Content::List(items.into_iter().filter_map(|item| self.fill(item).transpose()).collect::<Result<_>>()?)
            }
            Content::Map(entries) => {
                let mut filled = indexmap::IndexMap::new();
                for (key, value) in entries {
                    let (Some(key), Some(value)) = (self.interpolate(&key, &span)?, self.fill(value)?) else {
                        continue;
                    };
                    if let Some(earlier) = filled.insert(key.clone(), value) {
                        return Diagnostic::error(format!("the key `{key}` is given twice"))
                            .at(&earlier.span)
                            .hint("keep one")
                            .into();
                    }
                }
                Content::Map(filled)
            }
            Content::Scalar { value: Value::String(text), .. } => {
                let is_unquoted =
                    self.printed.text.get(..node.span.range.end).is_some_and(|before| before.ends_with(CLOSE));
                match self.whole_token(&text).filter(|_| is_unquoted) {
                    Some(value) => return Ok(value.clone().map(|value| Node::new(value, &span))),
                    None => return Ok(self.interpolate(&text, &span)?.map(|text| Node::new(text.into(), &span))),
                }
            }
            other => other,
        };
        Ok(Some(Node { content, span }))
    }

    fn whole_token(&self, text: &str) -> Option<&Option<Value>> {
        self.inserted.get(text.strip_prefix(OPEN)?.strip_suffix(CLOSE)?.parse::<usize>().ok()?)
    }

    fn interpolate(&self, text: &str, span: &Span) -> Result<Option<String>> {
        if self.whole_token(text) == Some(&None) {
            return Ok(None);
        }
        let mut filled = String::new();
        for piece in text.split_inclusive(CLOSE) {
            let (literal, token) = piece.split_at(piece.rfind(OPEN).unwrap_or(piece.len()));
            filled += literal;
            match self.whole_token(token) {
                None => filled += token,
                Some(None) => {}
                Some(Some(Value::String(text))) => filled += text,
                Some(Some(value @ (Value::Number(_) | Value::Bool(_)))) => filled += &value.to_string(),
                Some(Some(_)) => {
                    let error = Diagnostic::error("a null, list or mapping cannot be part of a text").at(span);
                    return error.hint("write `key: {{…}}`, alone and unquoted, to insert it as data").into();
                }
            }
        }
        Ok(Some(filled))
    }

    /// The template line that printed a place.
    fn trace(&self, printed: &Span) -> Span {
        let line = self.lines.partition_point(|(start, _)| *start <= printed.range.start).saturating_sub(1);
        self.source.span(self.lines.get(line).map_or(0..0, |(_, range)| range.clone()))
    }
}

/// For each printed line, its offset and the text of the template line that printed it. Blocks add
/// and remove lines, so that is the next template line that starts the same way, or else the last.
fn trace_lines(template: &str, printed: &str) -> Vec<(usize, Range<usize>)> {
    fn lines(text: &str) -> impl Iterator<Item = (Range<usize>, &str)> {
        text.split_inclusive('\n').scan(0, |offset, line| {
            let start = std::mem::replace(offset, *offset + line.len());
            let indent = line.len() - line.trim_start_matches(' ').len();
            let opening = line.split([OPEN, '{', '\\']).next().unwrap_or_default();
            Some((start + indent..start + line.trim_end().len().max(indent), opening))
        })
    }
    let mut alike: BTreeMap<&str, Vec<Range<usize>>> = BTreeMap::new();
    lines(template).for_each(|(range, opening)| alike.entry(opening).or_default().push(range));
    let mut latest = 0..0;
    let traced = lines(printed).map(|(range, opening)| {
        let candidates = alike.get(opening).map_or(&[][..], Vec::as_slice);
        let next = candidates.partition_point(|candidate| candidate.start < latest.end);
        latest = candidates.get(next).or(candidates.last()).unwrap_or(&latest).clone();
        (range.start, latest.clone())
    });
    traced.collect()
}

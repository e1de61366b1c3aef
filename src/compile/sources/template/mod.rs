//! Renders Handlebars templates of YAML so that no value reaches the YAML parser.
//!
//! Every `{{…}}` prints a numbered token. The YAML is parsed with the tokens in it, and only
//! then are they replaced, so no value can add a key, close a quote or start a document.

mod fill;
mod limits;
mod mistakes;
mod parse;
pub mod reads;
mod scope;

use std::sync::{Arc, Mutex, PoisonError};

use handlebars::{
    Context, Handlebars, Helper, HelperDef, HelperResult, Output, RenderContext, RenderErrorReason, handlebars_helper,
};
use serde_json::Value;

use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::json::{entries, is_truthy};
use crate::base::source::SourceFile;
use crate::base::words::nearest;
use crate::base::yaml;
use crate::compile::load::conform::keep_version_digits;
use crate::kubernetes::{Object, Origin, VersionRange};
use fill::{Filler, Inserted};
use limits::{Capped, require_within_limit, step_counter};
use parse::{CLOSE, ESCAPE_HINT, INSERT, OPEN, OPTIONAL, STEP, parse_once, tokenise};

handlebars_helper!(satisfies: |version: str, range: str| VersionRange::parse(range).is_some_and(|range| range.allows(version)));

/// The values that the helpers collect while a template renders.
#[derive(Default)]
struct Recorded {
    inserted: Inserted,
    inserted_bytes: usize,
}

pub fn render(source: &Arc<SourceFile>, data: &Value, warnings: &mut Report) -> Result<Vec<Object>> {
    if source.text.trim().is_empty() {
        let error = Diagnostic::error(format!("{} is empty", source.name));
        return error.hint("to delete its objects, remove the file from `manifests`").into();
    }
    let recorded = Mutex::default();
    let printed = SourceFile::detached(&source.name, &print_with_tokens(source, data, &recorded)?);
    let Recorded { inserted, .. } = recorded.into_inner().unwrap_or_else(PoisonError::into_inner);
    let filler = Filler::new(source, &printed, inserted);
    let point_into_template = |mut diagnostic: Diagnostic| {
        diagnostic.spans = diagnostic.spans.iter().map(|span| filler.trace(span)).collect();
        diagnostic
    };
    let mut objects = Vec::new();
    for document in yaml::read_nodes(&printed, warnings).map_err(|errors| errors.map(point_into_template))? {
        let Some(mut node) = filler.fill(document)? else { continue };
        keep_version_digits(&mut node, "", warnings);
        objects.extend(Object::all_in(node.to_value(), &Origin::Manifest(Arc::new(node)))?);
    }
    Ok(objects)
}

fn print_with_tokens(source: &Arc<SourceFile>, data: &Value, recorded: &Mutex<Recorded>) -> Result<String> {
    let mut template = parse_once(source)?;
    mistakes::refuse_mistakes(&template, Some(data), source)?;
    tokenise(&mut template, source)?;
    scope::resolve_outer_names(&mut template, false);
    let mut registry = Handlebars::new();
    registry.set_strict_mode(true);
    registry.register_escape_fn(handlebars::no_escape);
    registry.register_helper(INSERT, Box::new(token_printer(recorded, false)));
    registry.register_helper(OPTIONAL, Box::new(token_printer(recorded, true)));
    registry.register_helper("satisfies", Box::new(satisfies));
    registry.register_helper(scope::ITEM_OR_ROOT, Box::new(scope::ItemOrRoot));
    registry.register_helper(STEP, Box::new(step_counter()));
    registry.register_template("manifest", template);
    let mut printed = Capped(Vec::new());
    let Err(error) = registry.render_to_write("manifest", data, &mut printed) else {
        return Ok(String::from_utf8_lossy(&printed.0).into());
    };
    let diagnostic = match error.reason() {
        RenderErrorReason::IOError(limit) => {
            let error = Diagnostic::error(format!("{} {limit}", source.name));
            return error.hint("loop over fewer items, or split the file").into();
        }
        RenderErrorReason::MissingVariable(Some(path)) => missing_value(path, data),
        other => Diagnostic::error(other.to_string()).hint(ESCAPE_HINT),
    };
    diagnostic.at(&source.line_span(error.line_no.unwrap_or(1))).into()
}

fn missing_value(path: &str, data: &Value) -> Diagnostic {
    let error = Diagnostic::error(format!("`{path}` has no value"));
    let keys = Vec::from_iter(path.trim_start_matches("@root.").split('.'));
    let (last, parents) = keys.split_last().unwrap_or((&path, &[]));
    let parent = parents.iter().fold(data, |value, key| &value[key]);
    if parent.get(last).is_some() {
        return error.hint(format!("inside `{{{{#each}}}}` or `{{{{#with}}}}`, write `@root.{path}`"));
    }
    if let Some(near) = nearest(last, entries(parent).map(|(key, _)| key.as_str())) {
        return error.hint(format!("did you mean `{near}`?"));
    }
    error.hint(match keys[0] {
        "this" => "an item of the loop is null or lacks this field; `aicr values CLUSTER COMPONENT --explain` shows the items, and `@key` is the key of a map's item",
        "vars" => "define the variable under `vars` in the Cluster or another layer",
        "values" => "set it under the component's `values`, since a template cannot see a chart's defaults; or write `{{optional …}}`",
        _ => ESCAPE_HINT,
    })
}

/// Returns the helper that prints a token and records its value.
fn token_printer(recorded: &Mutex<Recorded>, is_optional: bool) -> impl HelperDef + Send + Sync {
    move |helper: &Helper, _: &Handlebars, _: &Context, _: &mut RenderContext, out: &mut dyn Output| -> HelperResult {
        let parameter = helper.param(0).ok_or(RenderErrorReason::ParamNotFoundForIndex(OPTIONAL, 0))?;
        if parameter.is_value_missing() && !is_optional {
            return Err(RenderErrorReason::MissingVariable(parameter.relative_path().cloned()).into());
        }
        let value = parameter.value();
        let mut recorded = recorded.lock().unwrap_or_else(PoisonError::into_inner);
        recorded.inserted_bytes += value.to_string().len();
        require_within_limit(recorded.inserted_bytes)?;
        out.write(&format!("{OPEN}{}{CLOSE}", recorded.inserted.len()))?;
        let is_left_out = is_optional && !is_truthy(value) && !value.is_number() && !value.is_boolean();
        recorded.inserted.push(if is_left_out { None } else { Some(value.clone()) });
        Ok(())
    }
}

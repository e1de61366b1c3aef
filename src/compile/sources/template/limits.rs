//! Limits the call stack, memory and time that a template can use.

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use handlebars::{Context, Handlebars, Helper, HelperDef, HelperResult, Output, RenderContext};
use regex::{Captures, Regex};

use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::source::{MAX_FILE_BYTES, SourceFile};
use crate::base::words::pattern;

/// The deepest nesting of blocks, counting each `else if`, and of brackets in one expression.
const MAX_NESTING: usize = 30;

/// The limit for a 1 MiB file. The parser rescans the file for each expression, so N MiB may have an Nth of this.
const MAX_EXPRESSIONS: usize = 10_000;

const STRING_LITERAL: &str = r#""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"#;

/// How many blocks one template may run.
const MAX_STEPS: usize = 250_000;
/// How many bytes one template may print, and how many it may insert.
const MAX_BYTES: usize = MAX_FILE_BYTES as usize;

/// Returns each unescaped `{{…}}`. Capture group 2 is its content.
fn tags_in(text: &str) -> impl Iterator<Item = Captures<'_>> {
    static TAG: LazyLock<Regex> =
        LazyLock::new(|| pattern(&format!(r"(?s)(\\*)\{{\{{+~?\s*((?:{STRING_LITERAL}|.)*?)\}}\}}")));
    // Only a single backslash escapes the braces. Of several, the last is itself escaped.
    TAG.captures_iter(text).filter(|found| found[1].len() != 1)
}

pub fn refuse_too_many_expressions(source: &Arc<SourceFile>) -> Result<()> {
    let most = MAX_EXPRESSIONS / source.text.len().div_ceil(1 << 20).max(1);
    if tags_in(&source.text).nth(most).is_none() {
        return Ok(());
    }
    Diagnostic::error(format!("{} has more than the limit of {most} expressions for its size", source.name))
        .hint("split the file, or list it under `files` if it is not a Handlebars template")
        .into()
}

/// Refuses nesting that would overflow the stack, because the parser and the renderer both recurse.
pub fn refuse_deep_nesting(source: &Arc<SourceFile>) -> Result<()> {
    let mut levels_of_blocks: Vec<usize> = Vec::new();
    for found in tags_in(&source.text) {
        let tag = &found[2];
        match tag.chars().next() {
            Some('!') => continue,
            Some('/') => drop(levels_of_blocks.pop()),
            Some('#') => levels_of_blocks.push(1),
            _ if tag.starts_with("else") || tag.starts_with('^') => *levels_of_blocks.last_mut().unwrap_or(&mut 0) += 1,
            _ => {}
        }
        if levels_of_blocks.iter().sum::<usize>().max(depth_of_brackets(tag)) > MAX_NESTING {
            let error = Diagnostic::error(format!("the template nests deeper than the limit of {MAX_NESTING} levels"));
            return error
                .at(&source.span(found.get_match().range()))
                .hint("use fewer nested blocks and brackets; each `else if` counts as a level")
                .into();
        }
    }
    Ok(())
}

fn depth_of_brackets(tag: &str) -> usize {
    // Brackets do not count inside a string literal or a `[quoted name]`.
    static OPAQUE: LazyLock<Regex> = LazyLock::new(|| pattern(&format!(r"{STRING_LITERAL}|\[[^\[\]]*\]")));
    let (mut depth, mut deepest) = (0_usize, 0);
    for character in OPAQUE.replace_all(tag, "").chars() {
        if "([{".contains(character) {
            depth += 1;
        } else if ")]}".contains(character) {
            depth = depth.saturating_sub(1);
        }
        deepest = deepest.max(depth);
    }
    deepest
}

pub fn require_within_limit(bytes: usize) -> io::Result<()> {
    if bytes > MAX_BYTES {
        return Err(io::Error::other(format!("renders more than the limit of {} MiB", MAX_BYTES >> 20)));
    }
    Ok(())
}

/// A buffer that refuses to grow past the limit.
pub struct Capped(pub Vec<u8>);

impl io::Write for Capped {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        require_within_limit(self.0.len() + bytes.len())?;
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Returns the helper that counts executed blocks. It stops long loops that print nothing.
pub fn step_counter() -> impl HelperDef + Send + Sync {
    let steps = AtomicUsize::new(0);
    move |_: &Helper, _: &Handlebars, _: &Context, _: &mut RenderContext, _: &mut dyn Output| -> HelperResult {
        if steps.fetch_add(1, Ordering::Relaxed) >= MAX_STEPS {
            return Err(io::Error::other(format!("runs more than the limit of {MAX_STEPS} blocks")).into());
        }
        Ok(())
    }
}

//! Finds `{{vars.…}}` and `{{cluster.…}}` references in strings. All other braces are left for other tools.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use crate::base::words::pattern;

pub struct Reference<'a> {
    /// The byte range in the string, including any backslash before the braces.
    pub range: Range<usize>,
    /// The text between the braces, which may be malformed.
    pub path: &'a str,
    pub is_escaped: bool,
}

pub fn references_in(text: &str) -> Vec<Reference<'_>> {
    static REFERENCE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(\\?)\{\{([-~]? *(?:vars|cluster)\.[^{}\n]*)\}\}"));
    if !text.contains("{{") {
        return Vec::new();
    }
    let mut references = Vec::new();
    for found in REFERENCE.captures_iter(text) {
        let (_, [backslash, path]) = found.extract();
        references.push(Reference {
            range: found.get_match().range(),
            path: path.trim(),
            is_escaped: !backslash.is_empty(),
        });
    }
    references
}

pub fn is_variable_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}

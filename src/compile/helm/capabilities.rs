//! `.Capabilities.APIVersions` lists every built-in API that Helm knows, and `--api-versions` only adds to that list.
//! If a chart may check for an API that the cluster lacks, it is rendered from a copy that sees only the added APIs.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::chart::ChartFiles;
use super::template_text::{EXACT_ACTION, TOKEN, actions, is_template, quoted_in, templates};
use crate::base::words::pattern;
use crate::kubernetes::apis::is_built_in_group;

const LIST: &str = ".APIVersions";

/// Returns the built-in API versions named in the templates that check the cluster's APIs.
pub fn built_in_apis_asked_for(files: &ChartFiles) -> BTreeSet<String> {
    // Library charts wrap the check in helpers with names such as `capabilities.apiVersions.has`.
    static CHECKS_APIS: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i-u)\.apiVersions\b"));
    static PRINTS_A_LITERAL: LazyLock<Regex> = LazyLock::new(|| pattern(r#"^\{\{-?\s*print\s+"[^"]*"\s*-?\}\}$"#));
    static GROUP_VERSION: LazyLock<Regex> = LazyLock::new(|| pattern(r"^([a-z0-9.]+)/v[0-9][a-z0-9]*$"));
    let mut asked_for = BTreeSet::new();
    for (_, template) in templates(files).filter(|(name, text)| is_template(name) && CHECKS_APIS.is_match(text)) {
        for quoted in actions(&template).filter(|action| !PRINTS_A_LITERAL.is_match(action)).flat_map(quoted_in) {
            if GROUP_VERSION.captures(quoted).is_some_and(|found| is_built_in_group(&found[1])) {
                asked_for.insert(quoted.to_owned());
            }
        }
    }
    asked_for
}

/// Returns the templates that read the API list, edited to see only the last `count` entries: the `--api-versions`.
pub fn seeing_only_the_last(count: usize, files: &ChartFiles) -> ChartFiles {
    let mut changed = ChartFiles::new();
    for (name, template) in templates(files).filter(|(name, text)| is_template(name) && text.contains(LIST)) {
        let narrowed = EXACT_ACTION.replace_all(&template, |action: &Captures| narrow(&action[0], count));
        changed.insert(name.clone(), narrowed.as_bytes().to_vec());
    }
    changed
}

/// Replaces the API list in an action with a slice of it. The slice keeps the list's type, and so its `Has` method.
fn narrow(action: &str, count: usize) -> String {
    let narrow_token = |token: &Captures| {
        let is_chain = token[0].starts_with(['.', '$']) && !action[..token.get_match().start()].ends_with(')');
        let Some((owner, method)) = token[0].split_once(LIST) else { return token[0].to_owned() };
        // Only the API list has `Has`, whichever variable holds the capabilities.
        if is_chain && (method == ".Has" || (method.is_empty() && owner.ends_with(".Capabilities"))) {
            format!("(slice {owner}{LIST} (sub (len {owner}{LIST}) {count})){method}")
        } else {
            token[0].to_owned()
        }
    };
    TOKEN.replace_all(action, narrow_token).into_owned()
}

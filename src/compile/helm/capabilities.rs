//! `.Capabilities.APIVersions` lists every built-in API that Helm knows, and `--api-versions` only adds to that list.
//! If a chart may check for an API that the cluster lacks, it is rendered from a copy that sees only the added APIs.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::template_text::{TOKEN, quoted_in};
use crate::base::words::pattern;
use crate::kubernetes::apis::is_built_in_group;

const LIST: &str = ".APIVersions";

/// Returns the built-in API versions that a template's actions name, if any of them checks the cluster's APIs.
pub fn built_in_apis_asked_for(actions: &[&str]) -> BTreeSet<String> {
    // Library charts wrap the check in helpers with names such as `capabilities.apiVersions.has`.
    static CHECKS_APIS: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i-u)\.apiVersions\b"));
    static PRINTS_A_LITERAL: LazyLock<Regex> = LazyLock::new(|| pattern(r#"^\{\{-?\s*print\s+"[^"]*"\s*-?\}\}$"#));
    static GROUP_VERSION: LazyLock<Regex> = LazyLock::new(|| pattern(r"^([a-z0-9.]+)/v[0-9][a-z0-9]*$"));
    let mut asked_for = BTreeSet::new();
    if actions.iter().any(|action| CHECKS_APIS.is_match(action)) {
        let conditions = actions.iter().filter(|action| !PRINTS_A_LITERAL.is_match(action));
        for quoted in conditions.flat_map(|action| quoted_in(action)) {
            if GROUP_VERSION.captures(quoted).is_some_and(|found| is_built_in_group(&found[1])) {
                asked_for.insert(quoted.to_owned());
            }
        }
    }
    asked_for
}

/// Edits an action to see only the last `count` APIs. A slice keeps the list's type, and so its `Has` method.
pub fn narrow_api_list(action: &str, count: usize) -> String {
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

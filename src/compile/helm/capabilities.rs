//! `.Capabilities.APIVersions` lists every built-in API that Helm knows, and `--api-versions` only adds to that list.
//! So a chart is rendered from a copy that sees only the added APIs.

use regex::Captures;

use super::template_text::TOKEN;

const LIST: &str = ".APIVersions";

/// Edits an action to see only the last `count` APIs. A slice keeps the list's type, and so its `Has` method.
pub fn narrow_api_list(action: &str, count: usize) -> String {
    if !action.contains(LIST) {
        return action.to_owned();
    }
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

//! Tells a Secret's key that holds only settings, such as a log shipper's configuration, from one that may be secret.

use std::collections::BTreeSet;

use serde_json::Value;

use super::names::{Meaning, meaning_of};
use super::shapes::{assignments_in, holds_credential, is_placeholder, is_random, is_setting, looks_like_secret};
use super::{Leaf, find_certain_secrets, strings_where};
use crate::base::words::words_in;
use crate::base::yaml;

/// The last words of the names under which a user's value is taken for a setting.
const PLAIN_NAMES: &str = "address bucket class cluster cpu database db domain endpoint format host hostname image interval \
                           level memory mode name namespace path port region registry repository size tag timeout \
                           timezone type url user username version";
/// A word of this length that the chart does not have is unlikely to be a setting.
const LONGEST_WORD: usize = 24;
const SHORTEST_WORD: usize = 4;

/// The origin of a Secret's content.
pub struct Authors<'a> {
    /// Whether the chart's own files have a string.
    pub chart_has: &'a dyn Fn(&str) -> bool,
    /// The values that the user has given.
    pub values: &'a Value,
    /// The strings that are secret wherever they are.
    pub known: &'a BTreeSet<String>,
}

/// In doubt, a key is secret. `has_generated` is set if the text is only the frame around generated values.
pub fn holds_only_settings(key: &str, text: &str, has_generated: bool, authors: &Authors) -> bool {
    let Authors { chart_has, values, known } = authors;
    let is_added_by_user = values.to_string().contains(key) && !chart_has(key);
    let is_named_secret =
        meaning_of(key) != Meaning::Harmless || words_in(key).last().is_some_and(|last| last == "key");
    let is_one_word = !text.trim().contains(char::is_whitespace) && !text.contains("://");
    if is_added_by_user
        || (!has_generated && (is_named_secret || (is_one_word && looks_like_secret(text) && !is_plain(key))))
    {
        return false;
    }
    let is_new =
        |word: &str| word.len() >= SHORTEST_WORD && !is_setting(word) && text.contains(word) && !chart_has(word);
    let may_be_secret = |leaf: Leaf| {
        let name = leaf.path.iter().rfind(|key| key.parse::<usize>().is_err());
        leaf.is_under_sensitive_name || !name.is_some_and(|name| is_plain(name))
    };
    // Quoting may have changed the characters between the words.
    let has_given_secret = strings_where(values, may_be_secret)
        .iter()
        .any(|given| (given == text && !is_setting(given)) || given.split([' ', '\n', '"', '\'', '\\']).any(is_new))
        && !(is_plain(key) && is_one_word);
    let is_suspect =
        |word: &str| is_random(word) || ((looks_like_secret(word) || word.len() > LONGEST_WORD) && !chart_has(word));
    let assigns_secret = |(name, value): (&str, &str)| match meaning_of(name) {
        _ if is_placeholder(value) => false,
        Meaning::Harmless => false,
        Meaning::Credential => true,
        _ => !chart_has(value),
    };
    let has_certain_secret = |document: &Value| !find_certain_secrets(document, known, &yaml::documents_in).is_empty();
    !(has_given_secret
        || holds_credential(text)
        || text.split(|each: char| !each.is_alphanumeric()).any(is_suspect)
        || assignments_in(text).any(assigns_secret)
        || has_certain_secret(&Value::from(text))
        || yaml::documents_in(text).iter().any(has_certain_secret))
}

fn is_plain(name: &str) -> bool {
    words_in(name).last().is_some_and(|last| PLAIN_NAMES.split(' ').any(|each| each == last))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn is_settings(key: &str, text: &str, values: Value) -> bool {
        let chart = "app.yaml, user, url, extra, password, tls.key, level: info, sha256sum, auth: basic, changeme";
        let authors = Authors { chart_has: &|word| chart.contains(word), values: &values, known: &BTreeSet::new() };
        holds_only_settings(key, text, false, &authors)
    }

    #[test]
    fn settings_are_plain_whether_the_chart_or_the_user_gives_them() {
        assert!(is_settings(
            "app.yaml",
            "level: info\nhash: sha256sum\nauth: basic\npassword: ${PASSWORD}\n",
            json!({})
        ));
        assert!(is_settings(
            "app.yaml",
            "level: debug\nurl: http://loki.logs:3100/api/v1/push\n",
            json!({"level": "debug"})
        ));
        assert!(is_settings("user", "root", json!({"admin": "root"})));
        assert!(is_settings("url", "http://web:8080", json!({})));
    }

    #[test]
    fn anything_that_may_be_a_credential_is_not() {
        for (key, text, values) in [
            ("password", "changeme", json!({})),
            ("tls.key", "changeme", json!({})),
            ("extra", "hunter2", json!({})),
            ("extra", "correcthorse", json!({"extra": "correcthorse"})),
            ("ADDED", "a: b\nc: d", json!({"env": {"ADDED": "a: b\nc: d"}})),
            ("app.yaml", "level: info\npassword: changeme\n", json!({})),
            ("app.yaml", "level: info\nauth: correcthorse\n", json!({})),
            ("app.yaml", "level: info\nlogin correcthorse\n", json!({"db": {"pass": "correcthorse"}})),
            ("app.yaml", "level: info\nhook: https://example.com/T0k3n42x\n", json!({})),
            ("passwords", "level: info\nauth: basic\n", json!({})),
            ("app.yaml", "level: info\napp on >Winter-2024! ~*\n", json!({"acl": "app on >Winter-2024! ~*"})),
            ("app.yaml", "level: info\nalice: correcthorse\n", json!({"users": {"alice": "correcthorse"}})),
            ("url", "postgres://app:changeme@db", json!({})),
        ] {
            assert!(!is_settings(key, text, values), "{key}: {text}");
        }
    }
}

//! What looks like a credential, so that it stays out of Git, reports and messages.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

pub const HIDDEN: &str = "(hidden)";

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("these patterns are constant")
}

fn plain(name: &str) -> String {
    name.to_lowercase().replace(['_', '-', '.'], "")
}

/// Whether a key of this name holds a credential itself, and not the name of a Secret.
pub fn is_credential(name: &str) -> bool {
    let name = plain(name);
    let endings = ["password", "passwd", "passphrase", "token", "apikey", "privatekey"];
    !name.starts_with("existing") && endings.iter().any(|ending| name.ends_with(ending))
}

/// Whether a key or a variable of this name may hold one. For hiding, where a false alarm costs little.
pub fn may_be_credential(name: &str) -> bool {
    let endings = ["pass", "secret", "secretkey", "accesskey", "credentials"];
    is_credential(name) || endings.iter().any(|ending| plain(name).ends_with(ending))
}

/// Whether YAML or JSON text has a Secret in it.
pub fn mentions_secret(text: &str) -> bool {
    static KIND: LazyLock<Regex> = LazyLock::new(|| pattern(r#"\bkind["']?\s*:\s*["']?Secret\b"#));
    text.contains("Secret") && KIND.is_match(text)
}

/// Whether a value is a Secret with a payload, as data or as text.
pub fn is_embedded_secret(value: &Value) -> bool {
    match value {
        Value::String(text) => mentions_secret(text) && (text.contains("data") || text.contains("stringData")),
        other => other["kind"] == "Secret" && (other.get("data").is_some() || other.get("stringData").is_some()),
    }
}

/// Text without what follows `password=` and the like, and without the password of an address.
pub fn without_credentials(text: &str) -> Cow<'_, str> {
    static ASSIGNED: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r#"(?i)((?:pass(?:word|wd|phrase)?|token|secret|(?:api|private|access|secret)[_-]?key)["']?[ \t]*[:=][ \t]*)\S.*|(://[^/\s:@]*:)[^/\s@]+(@)"#,
        )
    });
    ASSIGNED.replace_all(text, format!("${{1}}${{2}}{HIDDEN}${{3}}"))
}

/// An address without its login. One for SSH keeps its user, which is no secret and which it needs.
pub fn without_login(address: &str) -> String {
    let Some((scheme, rest)) = address.split_once("://") else { return address.to_owned() };
    match rest.rsplit_once('@') {
        Some((login, place)) if scheme.contains("ssh") => {
            format!("{scheme}://{}@{place}", login.split(':').next().unwrap_or_default())
        }
        Some((login, place)) if !login.split(':').next().unwrap_or_default().contains('/') => {
            format!("{scheme}://{place}")
        }
        _ => address.to_owned(),
    }
}

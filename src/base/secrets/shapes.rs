//! What a text looks like, whatever it is called.

use std::borrow::Cow;
use std::sync::LazyLock;

use base64::Engine;
use regex::{Captures, Regex};

use super::names::{Meaning, meaning_of};

pub const HIDDEN: &str = "(hidden)";

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("these patterns are constant")
}

/// Forms that their issuers made recognisable.
static ISSUED: LazyLock<Regex> = LazyLock::new(|| {
    let forms = [
        r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:\\n|\s)+[A-Za-z0-9+/][^-]{20}[^-]*",
        r"AGE-SECRET-KEY-1[A-Z0-9]{20}[A-Z0-9]*",
        r"(?-u:\b)(?:gh[pousr]_|github_pat_|glpat-|gldt-|glrt-|hf_|nvapi-|npm_|pypi-Ag|dckr_pat_|glsa_|glc_|hvs\.|xox[abprs]-|[sr]k_live_|sk-ant-|sk-proj-|AIza|ya29\.)[A-Za-z0-9_-]{20}[A-Za-z0-9_.-]*",
        r"eyJ[A-Za-z0-9_-]{8}[A-Za-z0-9_-]*\.eyJ[A-Za-z0-9_-]+\.[A-Za-z0-9_-]{10}[A-Za-z0-9_-]*",
        r"hooks\.slack\.com/services/T[A-Z0-9]+/B[A-Z0-9]+/[A-Za-z0-9]+",
        r"discord(?:app)?\.com/api/webhooks/[0-9]+/[A-Za-z0-9_-]+",
        r"AccountKey=[A-Za-z0-9+/=]{20}[A-Za-z0-9+/=]*",
    ];
    pattern(&forms.join("|"))
});

/// The last `@` before the path ends the login, since a user's name may have one too. A password may have a slash.
static LOGIN: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"://([^/\s"'<>,:]+:[0-9]*[^\s"'<>,@0-9/][^\s"'<>,@]*/[^\s"'<>,@]*|[^/\s"'<>,]+)@"#));

static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"([A-Za-z][A-Za-z0-9_.-]*)(\\?["']?[ \t]*[:=][ \t]*\\?["']?(?:Bearer |Basic )?)([^\s"'\\&;,{}\[\]]+)"#)
});

/// Whether a text only stands for a credential that comes from elsewhere, or is encrypted.
pub fn is_placeholder(text: &str) -> bool {
    const SIGNS: [&str; 7] = ["{{", "${", "$(", "%s", "***", "xxx", "XXX"];
    const STARTS: [&str; 10] = ["$", "<", "/", "%", "(", "ENC[", "vault:", "ref+", "file:", "env:"];
    const WORDS: [&str; 9] = ["", "true", "false", "yes", "no", "none", "null", "auto", "required"];
    SIGNS.iter().any(|sign| text.contains(sign))
        || STARTS.iter().any(|start| text.starts_with(start))
        || WORDS.contains(&text.trim().to_lowercase().as_str())
}

/// Whether a word was made up by a machine: it keeps going between digits, capitals and small letters.
pub fn is_random(word: &str) -> bool {
    let class = |byte: &u8| (byte.is_ascii_digit(), byte.is_ascii_uppercase());
    let alphanumerics: Vec<_> = word.bytes().filter(u8::is_ascii_alphanumeric).collect();
    let switches = alphanumerics.windows(2).filter(|pair| class(&pair[0]) != class(&pair[1])).count();
    let is_unbroken = alphanumerics.len() * 8 >= word.len() * 7;
    alphanumerics.len() >= 16
        && is_unbroken
        && switches * 3 >= alphanumerics.len()
        && alphanumerics.iter().any(u8::is_ascii_digit)
}

/// Whether a value is surely a credential, given what it is called.
pub fn is_clear(meaning: Meaning, value: &str) -> bool {
    // As in `secretKeys: {password: admin-password}`.
    let names_a_key = || meaning_of(value) != Meaning::Harmless && !value.contains(|c: char| c.is_ascii_digit());
    match meaning {
        _ if is_placeholder(value) => false,
        Meaning::Credential => !names_a_key(),
        Meaning::Doubtful => is_random(value.trim_start_matches("Bearer ").trim_start_matches("Basic ")),
        Meaning::Harmless => false,
    }
}

fn is_clear_login(login: &str) -> bool {
    match login.split_once(':') {
        Some((user, password)) => is_clear(Meaning::Credential, password) || is_random(user),
        None => is_random(login) || ISSUED.is_match(login),
    }
}

pub fn has_login(text: &str) -> bool {
    text.contains('@') && LOGIN.captures_iter(text).any(|found| is_clear_login(&found[1]))
}

/// Whether a text surely has a credential somewhere in it.
pub fn holds_credential(text: &str) -> bool {
    const START_OF_ENCODED_PEM: &str = "LS0tLS1CRUdJTi";
    // In running text a word such as `token:` is followed by anything, so the value must look the part too.
    let is_assigned = |found: Captures| {
        let (meaning, value) = (meaning_of(&found[1]), &found[3]);
        let is_mixed =
            value.contains(|c: char| c.is_ascii_digit()) && value.contains(char::is_alphabetic) && !value.contains('(');
        value.len() >= 6 && is_mixed && is_clear(meaning, value)
    };
    let has_encoded_key =
        text.starts_with(START_OF_ENCODED_PEM) && decoded(text).is_some_and(|pem| ISSUED.is_match(&pem));
    let is_issued = ISSUED.find_iter(text).any(|found| !is_placeholder(found.as_str()));
    is_issued
        || has_login(text)
        || has_encoded_key
        || (may_assign(text) && ASSIGNMENT.captures_iter(text).any(is_assigned))
}

/// Much quicker than trying each assignment of a dashboard.
fn may_assign(text: &str) -> bool {
    static SIGN: LazyLock<Regex> = LazyLock::new(|| pattern("(?i-u)pass|token|secret|apikey|[_-]key|auth"));
    SIGN.is_match(text)
}

pub fn decoded(base64: &str) -> Option<String> {
    String::from_utf8(base64::engine::general_purpose::STANDARD.decode(base64.trim()).ok()?).ok()
}

/// A message without logins and issued tokens.
pub fn without_credentials(text: &str) -> Cow<'_, str> {
    let hide_login = |found: &Captures| match found[1].split_once(':') {
        Some((user, _)) if !is_random(user) => format!("://{user}:{HIDDEN}@"),
        None if !is_clear_login(&found[1]) => found[0].to_owned(),
        _ => format!("://{HIDDEN}@"),
    };
    match LOGIN.replace_all(text, hide_login) {
        Cow::Borrowed(_) => ISSUED.replace_all(text, HIDDEN),
        Cow::Owned(text) => ISSUED.replace_all(&text, HIDDEN).into_owned().into(),
    }
}

/// A value without anything that may be a credential.
pub fn without_doubtful(text: &str) -> String {
    static NAMED: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r#"([A-Za-z][A-Za-z0-9_.-]*)\\?["']?[ \t]*[:=][ \t]*|--([A-Za-z][A-Za-z0-9_.-]*)[ \t]+"#)
    });
    static WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r"(sha[0-9]+:)?[A-Za-z0-9+/_-]{16}[A-Za-z0-9+/_-]*=*"));
    let hide_word = |found: &Captures| {
        let is_hidden =
            found.get(1).is_none() && (is_random(&found[0]) || found[0].split(['/', '-', '_']).any(is_random));
        if is_hidden { HIDDEN.to_owned() } else { found[0].to_owned() }
    };
    let mut lines = Vec::new();
    // The indentation of a line whose name hides the lines under it.
    let mut hidden_block = None;
    for line in without_credentials(text).split('\n') {
        let indent = line.len() - line.trim_start().len();
        let is_doubtful = |found: &Captures| {
            found.iter().skip(1).flatten().any(|name| meaning_of(name.as_str()) != Meaning::Harmless)
        };
        if hidden_block.is_some_and(|outer| indent > outer) {
            lines.push(format!("{}{HIDDEN}", &line[..indent]));
        } else if let Some(found) = NAMED.captures_iter(line).find(is_doubtful) {
            let (name, value) = line.split_at(found.get_match().end());
            hidden_block = value.trim_matches(['|', '>', '-', ' ']).is_empty().then_some(indent);
            lines.push(format!("{}{}", WORD.replace_all(name, hide_word), if value.is_empty() { "" } else { HIDDEN }));
        } else {
            hidden_block = None;
            lines.push(WORD.replace_all(line, hide_word).into_owned());
        }
    }
    lines.join("\n")
}

/// An address without its login. One for SSH keeps its user, which is no secret and which it needs.
pub fn without_login(address: &str) -> String {
    let Some(found) = LOGIN.captures(address) else { return address.to_owned() };
    let user = found[1].split(':').next().unwrap_or_default();
    let kept = if address.starts_with("ssh:") { format!("://{user}@") } else { "://".into() };
    address.replacen(&found[0], &kept, 1)
}

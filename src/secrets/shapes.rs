//! What a text looks like, whatever it is called.

use std::sync::LazyLock;

use base64::Engine;
use regex::{Captures, Regex};

use super::names::{Meaning, meaning_of, words_in};
use crate::base::words::pattern;

pub const HIDDEN: &str = "(hidden)";

/// Forms that their issuers made recognisable.
static ISSUED: LazyLock<Regex> = LazyLock::new(|| {
    let forms = [
        r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:\\n|\s)+(?:Proc-Type[^\n]*\s+DEK-Info[^\n]*\s+)?[A-Za-z0-9+/][^-]{20}[^-]*",
        r"AGE-SECRET-KEY-1[A-Z0-9]{20}[A-Z0-9]*",
        r"(?-u:\b)(?:gh[pousr]_|github_pat_|glpat-|gldt-|glrt-|hf_|nvapi-|npm_|pypi-Ag|dckr_pat_|glsa_|glc_|hvs\.|xox[abprs]-|[sr]k_live_|sk-ant-|sk-proj-|AIza|ya29\.)[A-Za-z0-9_-]{20}[A-Za-z0-9_.-]*",
        r"(?-u:\b)sk-[A-Za-z0-9]{20}[A-Za-z0-9]*",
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

/// Passwords where common programs take them. The first group that matches is the password.
pub static PLACED: LazyLock<Regex> = LazyLock::new(|| {
    let forms = [
        r#"[A-Za-z0-9_]+:([^\s"':@/]+)@(?:tcp|unix)\("#,
        r#"\s(?:-u|--user)[ =]["']?[^\s"':]+:([^\s"']+)"#,
        r#"mysql[a-z]*(?: [^\n]*?)?\s-p([^\s"'-][^\s"']*)"#,
        r#" login(?: [^\n&;|]*?)? -p +["']?([^\s"']+)"#,
        r"jdbc:oracle:[a-z]+:[^/\s]+/([^@\s]+)@",
        r#"(?i-u:identified by|with (?:[a-z]+ )*password|password['"] *=>) +['"]([^'"\s]+)"#,
        r"(?i-u:(?:password|secret\.key)</name>\s*<value>)([^<\s]+)<",
        r#"[?&](?i-u:[a-z_]*(?:token|password|api_?key)|sig)=([^\s"'&${][^\s"'&]*)"#,
        r#"(?i-u:<[a-z]*password>)([^<\s]+)<"#,
        r#"(?:\s|^)(?:(?:--[a-z-]*)?password|requirepass|masterauth|bindpw|rootpw|[A-Za-z]+_(?i-u:passw(?:or)?d)) +["']?([^\s"'=:-][^\s"']*)"#,
        r#"name["']?: *["']?[A-Za-z0-9_]*(?i-u:password|token|api_key)["']?,?\s+["']?value["']?: *["']?([^\s"',}]+)"#,
    ];
    pattern(&forms.join("|"))
});

static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"([A-Za-z][A-Za-z0-9_.-]*)\\?["']?[ \t]*[:=][ \t]*\\?["']?(?:Bearer |Basic )?([^\s"'\\&;,{}\[\]]+)"#)
});

/// A password that is set off from the text around it, so that it need not look like one.
static DELIMITED: LazyLock<Regex> = LazyLock::new(|| {
    let name = "(?i-u:password|passwd|passphrase)";
    pattern(&format!(
        r#"{name}["']?[ \t]*[:=][ \t]*(?:"([^"\s]{{8,}})"|'([^'\s]{{8,}})')|--[a-z.-]*{name}=([^\s"'$]{{8,}})"#
    ))
});

/// Whether a payload is filled in by someone else, is encrypted, or is a policy's wildcard.
pub fn is_filled_in(text: &str) -> bool {
    static FORM: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?s:\{\{.*\}\})|^(?:[?*]*|ENC\[.*|<[^>]*>|\$\{[^}]*\}|\$\(.*|\$[A-Z_][A-Z0-9_]*|\$[a-z_]*|\$[a-z0-9]+_[a-z0-9_]+|\$__.*|(?:vault:|ref\+|file:|env:).*)$",
        )
    });
    FORM.is_match(text.trim())
}

/// Whether a value is a switch, a small number or a duration, which tells nothing whatever it is called.
pub fn is_setting(text: &str) -> bool {
    static FORM: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"^(?i-u:true|false|yes|no|on|off|none|null|auto|required|optional|enabled|disabled|[0-9.]{0,5}|(?:[0-9]+(?:ms|s|m|h|d))+)$",
        )
    });
    FORM.is_match(text.trim())
}

/// Whether a value under the name of a credential only says where to find one.
fn is_placeholder(text: &str) -> bool {
    // A reference that a command line or a config file has may have been cut at a space.
    const SIGNS: [&str; 4] = ["{{", "${", "$(", "%s"];
    // Brackets, a file, a path in a store, a word for none or for a method, or something blotted out.
    static FORM: LazyLock<Regex> = LazyLock::new(|| {
        let forms = [
            r"\[.*\]|\(.*|%.*%",
            r"/.*|[A-Za-z0-9_./-]+\.(?:key|pem|crt|json|txt)",
            r"[a-z0-9_-]+(?:/[a-z0-9_.#-]+){2,}",
            r"(?i-u:empty|dummy|unused|not[-_]needed|placeholder|scram-sha-[0-9]+)",
            r".*(?:\*\*\*|xxx|XXX).*",
        ];
        pattern(&format!("^(?:{})$", forms.join("|")))
    });
    // A generated password has such signs by chance, and then closes no bracket.
    let is_generated = || is_random(text) && !text.contains(['}', ')']);
    is_filled_in(text)
        || is_setting(text)
        || text.contains("://")
        || (SIGNS.iter().any(|sign| text.contains(sign)) && !is_generated())
        || (FORM.is_match(text) && !is_random(text))
}

/// In running text a word such as `token` is followed by anything, so there a value must look the part too.
pub fn is_mixed(value: &str) -> bool {
    let has = |test: fn(&u8) -> bool| value.as_bytes().iter().any(test);
    value.len() >= 6 && has(u8::is_ascii_digit) && has(u8::is_ascii_alphabetic) && !value.contains('(')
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
    match meaning {
        _ if is_placeholder(value) => false,
        Meaning::Credential => !names_a_key(value),
        Meaning::Likely => {
            is_random(value)
                || (is_mixed(value) && value.contains(char::is_uppercase))
                || value.contains(['!', '#', '*'])
        }
        Meaning::Doubtful => is_random(value.trim_start_matches("Bearer ").trim_start_matches("Basic ")),
        Meaning::Harmless => false,
    }
}

/// As in `secretKeys: {password: admin-password}`.
fn names_a_key(value: &str) -> bool {
    const LAST_WORDS: [&str; 3] = ["key", "accesskey", "secretkey"];
    let is_name = value.chars().all(|each| each.is_ascii_alphanumeric() || "-._".contains(each)) && !is_mixed(value);
    let is_of_a_key = words_in(value).last().is_some_and(|last| LAST_WORDS.contains(&last.as_str()));
    is_name && (is_of_a_key || meaning_of(value) == Meaning::Credential)
}

fn is_clear_login(login: &str) -> bool {
    match login.split_once(':') {
        Some((user, password)) => is_clear(Meaning::Credential, password) || is_random(user),
        None => is_random(login) || ISSUED.is_match(login),
    }
}

/// An image's `name:tag@sha256:…` only looks like one.
fn logins_in(text: &str) -> impl Iterator<Item = Captures<'_>> {
    LOGIN.captures_iter(text).filter(|found| !text[found.get_match().end()..].starts_with("sha256:"))
}

pub fn has_login(text: &str) -> bool {
    text.contains('@') && logins_in(text).any(|found| is_clear_login(&found[1]))
}

/// Whether a text that is one address has any password, however odd, or a token.
pub fn is_address_with_credential(address: &str) -> bool {
    // What follows a port may have an `@` too, but then no host comes after that.
    static ANY_PASSWORD: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^[a-z+]+://[^/\s:\[]+:\S+@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)*\.[A-Za-z]+(?:[:/]|$)"));
    static IN_QUERY: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^[a-z+]+://\S*[?&](?i-u:[a-z_]*(?:token|password|key)|sig)=."));
    has_login(address) || ANY_PASSWORD.is_match(address) || IN_QUERY.is_match(address)
}

/// Some prefixes of tokens start ordinary names too.
fn is_issued(found: &str) -> bool {
    let is_example = found.contains("XXX") || found.contains("xxx");
    found.contains(|c: char| c.is_ascii_digit()) && found.contains(char::is_uppercase) && !is_example
}

/// Whether a text surely has a credential somewhere in it.
pub fn holds_credential(text: &str) -> bool {
    const START_OF_ENCODED_PEM: &str = "LS0tLS1CRUdJTi";
    const SHORTEST: usize = 10;
    if text.len() < SHORTEST {
        return false;
    }
    let has_encoded_key = text.match_indices(START_OF_ENCODED_PEM).any(|(start, _)| {
        let word = text[start..].split(|c: char| !c.is_ascii_alphanumeric() && !"+/=".contains(c)).next();
        word.and_then(decoded).is_some_and(|pem| ISSUED.is_match(&pem))
    });
    let is_password = |meaning, value: &str| is_mixed(value) && is_clear(meaning, value);
    let is_assigned = || ASSIGNMENT.captures_iter(text).any(|found| is_password(meaning_of(&found[1]), &found[2]));
    let is_placed = || PLACED.captures_iter(text).any(|found| is_password(Meaning::Credential, password_in(&found)));
    let is_delimited = || DELIMITED.captures_iter(text).any(|found| is_literal_password(password_in(&found)));
    ISSUED.find_iter(text).any(|found| is_issued(found.as_str()))
        || has_login(text)
        || has_encoded_key
        || (may_assign(text) && (is_assigned() || is_placed() || is_delimited()))
}

/// Each tool has signs of its own for a reference, and a lone word may be the label of a form.
fn is_literal_password(value: &str) -> bool {
    let may_refer =
        value.contains(['$', '@', '{', '[', '<', '%', '/', '\\', '.']) || value.to_lowercase().contains("pass");
    !may_refer && !value.chars().all(char::is_alphabetic) && is_clear(Meaning::Credential, value)
}

pub fn password_in<'t>(placed: &Captures<'t>) -> &'t str {
    placed.iter().skip(1).flatten().next().map_or("", |found| found.as_str())
}

/// Much quicker than trying each assignment of a dashboard.
fn may_assign(text: &str) -> bool {
    static SIGN: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            "(?i-u)pass|pwd|token|secret|apikey|[_-]key|auth|mysql|@tcp|@unix| -u|--user|[dt]pw| login |oracle|identified|sig=",
        )
    });
    SIGN.is_match(text)
}

pub fn decoded(base64: &str) -> Option<String> {
    String::from_utf8(base64::engine::general_purpose::STANDARD.decode(base64.trim()).ok()?).ok()
}

/// A message without logins and issued tokens.
pub fn without_credentials(text: &str) -> String {
    let hide_login = |found: &Captures| match found[1].split_once(':') {
        Some((user, _)) if !is_random(user) => format!("://{user}:{HIDDEN}@"),
        None if !is_clear_login(&found[1]) => found[0].to_owned(),
        _ => format!("://{HIDDEN}@"),
    };
    let hide_token = |found: &Captures| if is_issued(&found[0]) { HIDDEN.to_owned() } else { found[0].to_owned() };
    let text = if logins_in(text).next().is_some() { LOGIN.replace_all(text, hide_login) } else { text.into() };
    ISSUED.replace_all(&text, hide_token).into_owned()
}

/// An address without its login. One for SSH keeps its user, which is no secret and which it needs.
pub fn without_login(address: &str) -> String {
    if !LOGIN.is_match(address)
        && is_address_with_credential(address)
        && let Some((scheme, rest)) = address.split_once("://")
    {
        let after_login = rest.rsplit('@').next().unwrap_or_default();
        return format!("{scheme}://{}", after_login.split('?').next().unwrap_or_default());
    }
    let Some(found) = LOGIN.captures(address) else { return address.to_owned() };
    let user = found[1].split(':').next().unwrap_or_default();
    let kept = if address.starts_with("ssh:") { format!("://{user}@") } else { "://".into() };
    address.replacen(&found[0], &kept, 1)
}

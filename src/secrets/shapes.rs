//! Recognizes credentials and placeholders by the format of the value.

use std::sync::LazyLock;

use base64::Engine;
use regex::{Captures, Regex};

use super::names::{Meaning, meaning_of};
use crate::base::words::{pattern, words_in};

pub const HIDDEN: &str = "(hidden)";
/// The minimum length of a secret that is searched for as a substring. Hiding every `1` or `true` would ruin a report.
pub const SHORTEST_SECRET: usize = 6;

/// Private keys and tokens with a well-known format.
static KNOWN_TOKEN: LazyLock<Regex> = LazyLock::new(|| {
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

/// The `user:password@` of a URL. It ends at the last `@` before the path, because a user name may contain `@`.
/// A password may contain a slash.
static LOGIN: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"://([^/\s"'<>,:]+:[0-9]*[^\s"'<>,@0-9/][^\s"'<>,@]*/[^\s"'<>,@]*|[^/\s"'<>,]+)@"#));

/// The ways that common programs take a password. The first capture group that matches is the password.
pub static PASSWORD_SYNTAX: LazyLock<Regex> = LazyLock::new(|| {
    let forms = [
        r#"[A-Za-z0-9_]+:([^\s"':@/]+)@(?:tcp|unix)\("#,
        r#"\s(?:-u|--user)[ =]["']?[^\s"':+%]+:([^\s"']+)"#,
        r#"mysql[a-z]*(?: [^\n]*?)?\s-p([^\s"'-][^\s"']*)"#,
        r#" login(?: [^\n&;|]*?)? -p +["']?([^\s"']+)"#,
        r"jdbc:oracle:[a-z]+:[^/\s]+/([^@\s]+)@",
        r#"(?i-u:identified by|with (?:[a-z]+ )*password|password['"] *=>) +['"]([^'"\s]+)"#,
        r"(?i-u:(?:password|secret\.key)</name>\s*<value>)([^<\s]+)<",
        r#"[?&](?i-u:[a-z_]*(?:token|password|api_?key)|sig)=([^\s"'&${][^\s"'&]*)"#,
        r#"(?i-u:<[a-z]*password>)\s*([^<\s]+)\s*<"#,
        r#"redis-cli(?: [^\n]*?)? -a +["']?([^\s"']+)"#,
        r#"--[a-z-]*password["']?(?: *\\\s+|\s+- +)["']?([^\s"'-][^\s"']*)"#,
        r#"(?:\s|^)(?:(?:--[a-z-]*)?password|requirepass|masterauth|bindpw|rootpw|[A-Za-z]+_(?i-u:passw(?:or)?d)) +["']?([^\s"'=:\\-][^\s"']*)"#,
        r#"name["']?: *["']?[A-Za-z0-9_]*(?i-u:password|token|api_key)["']?,?\s+["']?value["']?: *["']?([^\s"',}]+)"#,
    ];
    pattern(&forms.join("|"))
});

static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"((?:(?:[Pp]er|[Ff]irst|[Nn]ext) )?[A-Za-z][A-Za-z0-9_.-]*)\\?["']?[ \t]*[:=][ \t]*\\?["']?(?:Bearer |Basic )?([^\s"'\\&;,{}\[\]]+)"#,
    )
});

/// A password in quotes or after `--password=`. The syntax is evidence enough, so the value need not contain digits.
static DELIMITED: LazyLock<Regex> = LazyLock::new(|| {
    let name = "(?i-u:password|passwd|passphrase)";
    pattern(&format!(
        r#"{name}["']?[ \t]*[:=][ \t]*(?:"([^"\s]{{8,}})"|'([^'\s]{{8,}})')|--[a-z.-]*{name}=([^\s"'$]{{8,}})"#
    ))
});

/// Whether a Secret's value is a template or variable reference, ciphertext, or a policy's wildcard.
pub fn is_substituted(text: &str) -> bool {
    static FORM: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?s:\{\{.*\}\})|^(?:[?*]*|ENC\[.*|<[^>]*>|\$\{[^}]*\}|\$\(.*|\$[A-Z_][A-Z0-9_]*|\$[a-z_]*|\$[a-z0-9]+_[a-z0-9_]+|\$__.*|(?:vault:|os\.environ/|ref\+|file:|env:).*)$",
        )
    });
    FORM.is_match(text.trim())
}

/// Whether a value is a switch, a small number or a duration. Such a value is not secret under any name.
pub fn is_setting(text: &str) -> bool {
    static FORM: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"^(?i-u:true|false|yes|no|on|off|none|null|auto|required|optional|enabled|disabled|[0-9.]{0,5}|0\.[0-9]+|[0-9.]{1,5}e-[0-9]{1,2}|(?:[0-9.]+(?:ms|s|m|h|d))+)$",
        )
    });
    FORM.is_match(text.trim())
}

/// Whether the value of a credential field is only a reference or a placeholder.
pub fn is_placeholder(text: &str) -> bool {
    // A reference in a command line or config file may have been cut at a space, so only its start is matched.
    const SIGNS: [&str; 4] = ["{{", "${", "$(", "%s"];
    // Bracketed text, a file path, a path in a secret store, Argo CD's `$a.b`, a dummy word or method name,
    // a masked value, or a method with its options.
    static FORM: LazyLock<Regex> = LazyLock::new(|| {
        let forms = [
            r"\[.*\]|\(.*|%.*%",
            r"/.*|(?:\.{1,2}|~)/[a-z0-9_./-]+|[A-Za-z0-9_./-]+\.(?:key|pem|crt|json|txt)",
            r"[a-z0-9_-]+(?:/[a-z0-9_.#-]+){2,}|arn:[a-z-]+:.*",
            r"\$[a-z][a-z0-9-]*(?:[.:][a-z][a-z0-9_-]*)*[.:][a-z][A-Za-z_-]*",
            r"(?i-u:empty|dummy|unused|not[-_]needed|placeholder|scram-sha-[0-9]+)",
            r".*(?:\*\*\*|xxx|XXX).*",
            r"[a-z]+(?:,[a-z-]+=[A-Za-z0-9_./-]+){2,}",
        ];
        pattern(&format!("^(?:{})$", forms.join("|")))
    });
    // A random password may contain these signs by chance, but then has no closing bracket.
    let is_generated = || is_random(text) && !text.contains(['}', ')']);
    is_substituted(text)
        || is_setting(text)
        || text.contains("://")
        || (SIGNS.iter().any(|sign| text.contains(sign)) && !is_generated())
        || (FORM.is_match(text) && !is_random(text))
}

/// Whether a value has 6 or more bytes, both letters and digits, and no `(`.
/// In free text, anything can follow a word such as `token`, so the value must also look like a credential.
pub fn looks_like_secret(value: &str) -> bool {
    let has = |test: fn(&u8) -> bool| value.as_bytes().iter().any(test);
    value.len() >= 6 && has(u8::is_ascii_digit) && has(u8::is_ascii_alphabetic) && !value.contains('(')
}

/// Whether a word looks random: it is long and often switches between digits, upper case and lower case.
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

/// Whether a value is certainly a credential, given what its name suggests.
pub fn is_certainly_secret(meaning: Meaning, value: &str) -> bool {
    match meaning {
        _ if is_placeholder(value) => false,
        Meaning::Credential => !names_a_key(value) && !is_field_access(value),
        Meaning::Likely => {
            is_random(value)
                || (looks_like_secret(value) && value.contains(char::is_uppercase))
                || value.contains(['!', '#', '*'])
        }
        Meaning::Possible => is_random(value.trim_start_matches("Bearer ").trim_start_matches("Basic ")),
        Meaning::Harmless => false,
    }
}

/// Whether a value is the name of a Secret's key, as in `secretKeys: {password: admin-password}`.
fn names_a_key(value: &str) -> bool {
    const LAST_WORDS: [&str; 3] = ["key", "accesskey", "secretkey"];
    let is_name =
        value.chars().all(|each| each.is_ascii_alphanumeric() || "-._".contains(each)) && !looks_like_secret(value);
    let is_of_a_key = words_in(value).last().is_some_and(|last| LAST_WORDS.contains(&last.as_str()));
    is_name && (is_of_a_key || meaning_of(value) == Meaning::Credential)
}

/// Whether a value is code that reads a credential, as in `settings.db2.password` or `os.environ/API_KEY`.
fn is_field_access(value: &str) -> bool {
    static FORM: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^[a-z_][A-Za-z0-9_]*(?:\.[A-Za-z_][A-Za-z0-9_]*)*[./]([A-Za-z0-9_]*[A-Za-z])$"));
    let names_a_token = |last: &str| meaning_of(last) == Meaning::Credential || last.ends_with("_token");
    FORM.captures(value).is_some_and(|found| names_a_token(&found[1])) && !is_random(value)
}

fn is_secret_login(login: &str) -> bool {
    match login.split_once(':') {
        Some((user, password)) => is_certainly_secret(Meaning::Credential, password) || is_random(user),
        None => is_random(login) || KNOWN_TOKEN.is_match(login),
    }
}

/// Finds the logins of URLs. Skips images such as `name:tag@sha256:…`, which only look like logins.
fn logins_in(text: &str) -> impl Iterator<Item = Captures<'_>> {
    LOGIN.captures_iter(text).filter(|found| !text[found.get_match().end()..].starts_with("sha256:"))
}

pub fn has_login(text: &str) -> bool {
    text.contains('@') && logins_in(text).any(|found| is_secret_login(&found[1]))
}

/// Whether a URL contains a token or a password, even a password with unusual characters.
pub fn is_url_with_credential(url: &str) -> bool {
    // The path after a port may also contain `@`, but then no host name follows the `@`.
    static ANY_PASSWORD: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^[a-z+]+://[^/\s:\[]+:\S+@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)*\.[A-Za-z]+(?:[:/]|$)"));
    static IN_QUERY: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^[a-z+]+://\S*[?&](?i-u:[a-z_]*(?:token|password|key)|sig)=."));
    has_login(url) || ANY_PASSWORD.is_match(url) || IN_QUERY.is_match(url)
}

/// Whether a match of [`KNOWN_TOKEN`] is a real token. Some token prefixes also start ordinary names.
fn is_real_token(found: &str) -> bool {
    let is_example = found.contains("XXX") || found.contains("xxx");
    // A model's name, such as `hf_Llama-3-70B-Instruct`, is made of short words. Hugging Face's tokens have no digits.
    let longest_word = found.split(['-', '_', '.']).map(str::len).max().unwrap_or(0);
    let is_mixed = found.contains(|c: char| c.is_ascii_digit()) || (found.starts_with("hf_") && longest_word == 34);
    is_mixed && found.contains(char::is_uppercase) && !is_example && (longest_word >= 12 || is_random(found))
}

/// Whether a string certainly contains a credential.
pub fn holds_credential(text: &str) -> bool {
    const START_OF_ENCODED_PEM: &str = "LS0tLS1CRUdJTi";
    const SHORTEST: usize = 10;
    if text.len() < SHORTEST {
        return false;
    }
    let has_encoded_key = text.match_indices(START_OF_ENCODED_PEM).any(|(start, _)| {
        let word = text[start..].split(|c: char| !c.is_ascii_alphanumeric() && !"+/=".contains(c)).next();
        word.and_then(decoded).is_some_and(|pem| KNOWN_TOKEN.is_match(&pem))
    });
    let is_password = |meaning, value: &str| looks_like_secret(value) && is_certainly_secret(meaning, value);
    let is_assigned = || assignments_in(text).any(|(name, value)| is_password(meaning_of(name), value));
    let is_in_syntax =
        || PASSWORD_SYNTAX.captures_iter(text).any(|found| is_password(Meaning::Credential, password_in(&found)));
    let is_delimited = || DELIMITED.captures_iter(text).any(|found| is_literal_password(password_in(&found)));
    KNOWN_TOKEN.find_iter(text).any(|found| is_real_token(found.as_str()))
        || has_login(text)
        || has_encoded_key
        || (may_assign(text) && (is_assigned() || is_in_syntax() || is_delimited()))
}

/// Returns the name and the value of each `name: value` or `name=value` in a string.
pub fn assignments_in(text: &str) -> impl Iterator<Item = (&str, &str)> {
    ASSIGNMENT.captures_iter(text).map(|found| found.extract::<2>().1.into())
}

/// Rejects possible references, whose syntax differs between tools, and plain words, which may be UI labels.
fn is_literal_password(value: &str) -> bool {
    let may_refer =
        value.contains(['$', '@', '{', '[', '<', '%', '/', '\\', '.']) || value.to_lowercase().contains("pass");
    !may_refer && !value.chars().all(char::is_alphabetic) && is_certainly_secret(Meaning::Credential, value)
}

pub fn password_in<'t>(found: &Captures<'t>) -> &'t str {
    found.iter().skip(1).flatten().next().map_or("", |found| found.as_str())
}

/// A quick pre-check, much faster than testing each assignment in a large string such as a dashboard.
fn may_assign(text: &str) -> bool {
    static SIGN: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            "(?i-u)pass|pwd|token|secret|apikey|[_-]key|auth|mysql|redis-cli|@tcp|@unix| -u|--user|[dt]pw| login |oracle|identified|sig=",
        )
    });
    SIGN.is_match(text)
}

pub fn decoded(base64: &str) -> Option<String> {
    String::from_utf8(base64::engine::general_purpose::STANDARD.decode(base64.trim()).ok()?).ok()
}

/// Hides URL passwords and well-known token formats in a message.
pub fn without_credentials(text: &str) -> String {
    let hide_login = |found: &Captures| match found[1].split_once(':') {
        Some((user, _)) if !is_random(user) => format!("://{user}:{HIDDEN}@"),
        None if !is_secret_login(&found[1]) => found[0].to_owned(),
        _ => format!("://{HIDDEN}@"),
    };
    let hide_token = |found: &Captures| if is_real_token(&found[0]) { HIDDEN.to_owned() } else { found[0].to_owned() };
    let text = if logins_in(text).next().is_some() { LOGIN.replace_all(text, hide_login) } else { text.into() };
    KNOWN_TOKEN.replace_all(&text, hide_token).into_owned()
}

/// Removes the login from a URL. An SSH URL keeps its user name, which is required and is not secret.
pub fn without_login(url: &str) -> String {
    if !LOGIN.is_match(url)
        && is_url_with_credential(url)
        && let Some((scheme, rest)) = url.split_once("://")
    {
        let after_login = rest.rsplit('@').next().unwrap_or_default();
        return format!("{scheme}://{}", after_login.split('?').next().unwrap_or_default());
    }
    let Some(found) = LOGIN.captures(url) else { return url.to_owned() };
    let user = found[1].split(':').next().unwrap_or_default();
    let kept = if url.starts_with("ssh:") { format!("://{user}@") } else { "://".into() };
    url.replacen(&found[0], &kept, 1)
}

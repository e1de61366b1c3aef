//! Checks a string against an OpenAPI `pattern` or `format`, as the API server does.

use std::net::{IpAddr, Ipv6Addr};
use std::sync::{Arc, LazyLock};

use k8s_openapi::jiff::civil::Date;
use regex::Regex;

use crate::base::memo::Memo;
use crate::base::words::pattern;

/// Whether `value` matches a Go regular expression. True if the pattern does not compile here: the API server decides.
pub fn matches(pattern: &str, value: &str) -> bool {
    // The `Arc` is needed because a cloned `Regex` starts with empty caches.
    static COMPILED: LazyLock<Memo<String, Option<Arc<Regex>>>> = LazyLock::new(Memo::default);
    let compiled = COMPILED.get(pattern.to_owned(), || Regex::new(&from_go(pattern)).ok().map(Arc::new));
    compiled.is_none_or(|regex| regex.is_match(value))
}

/// Translates a Go regular expression for the `regex` crate.
/// In Go, character classes are ASCII and have no set operators, and any escaped punctuation is literal.
fn from_go(pattern: &str) -> String {
    let mut out = String::new();
    let mut rest = pattern;
    // The offset in `out` of the character class that is open.
    let mut class = None;
    while let Some(first) = rest.chars().next() {
        let second = rest[first.len_utf8()..].chars().next();
        let mut taken = first.len_utf8();
        match (first, second, class) {
            ('\\', Some(escaped), _) => {
                taken += escaped.len_utf8();
                out += &escape_from_go(escaped);
            }
            ('[', Some(':'), Some(_)) if rest.contains(":]") => {
                taken = rest.find(":]").unwrap_or_default() + 2;
                out += &rest[..taken];
            }
            ('[', _, None) => {
                taken += usize::from(second == Some('^'));
                out += &rest[..taken];
                class = Some(out.len());
            }
            (']', _, Some(start)) if out.len() > start => {
                out.push(']');
                class = None;
            }
            ('-', _, Some(start)) => out += dash_in_class(&out[start..], second),
            ('[' | ']' | '&' | '~', _, Some(_)) => out.extend(['\\', first]),
            _ => out.push(first),
        }
        rest = &rest[taken..];
    }
    out
}

fn escape_from_go(escaped: char) -> String {
    match escaped {
        'd' => "[0-9]".into(),
        'D' => "[^0-9]".into(),
        'w' => "[0-9A-Za-z_]".into(),
        'W' => "[^0-9A-Za-z_]".into(),
        's' => r"[\t\n\f\r ]".into(),
        'S' => r"[^\t\n\f\r ]".into(),
        'b' | 'B' => format!(r"(?-u:\{escaped})"),
        '<' | '>' => escaped.into(),
        _ => format!(r"\{escaped}"),
    }
}

/// Escapes a dash in a character class, unless the dash forms a range between two single characters.
/// `before` is the class so far, in which only range dashes are unescaped.
fn dash_in_class(before: &str, next: Option<char>) -> &'static str {
    static NO_START: LazyLock<Regex> = LazyLock::new(|| pattern(r"(^|[^\\]\]|[^\\]-(\\?.)?)$"));
    if next == Some(']') || NO_START.is_match(before) { r"\-" } else { "-" }
}

pub fn is_base64(text: &str) -> bool {
    let packed = text.replace(['\n', '\r'], "");
    let digits = packed.trim_end_matches('=');
    let is_digit = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'+' || byte == b'/';
    packed.len().is_multiple_of(4) && packed.len() - digits.len() <= 2 && digits.bytes().all(is_digit)
}

/// Whether `value` has the OpenAPI format. Unknown formats are ignored, as in the API server.
pub fn has_format(format: &str, value: &str) -> bool {
    match format {
        "byte" => is_base64(value),
        "date" => is_date(value),
        "date-time" | "datetime" => value.split_once(['T', 't']).is_some_and(|(date, time)| {
            is_date(date) && matches(r"^([01]\d|2[0-3]):[0-5]\d:[0-5]\d(.\d+)?([zZ]|[+-]\d\d:\d\d)$", time)
        }),
        "duration" => is_duration(value),
        "ipv4" => parse_ip(value).is_some() && value.contains('.'),
        "ipv6" => value.parse::<Ipv6Addr>().is_ok(),
        "cidr" => value.split_once('/').is_some_and(|(address, length)| {
            let longest = parse_ip(address).map(|address| if address.is_ipv4() { 32 } else { 128 });
            matches(r"^\d+$", length)
                && length.parse::<u32>().ok().zip(longest).is_some_and(|(length, most)| length <= most)
        }),
        "uuid" => matches("(?i)^[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}$", value),
        "uri" => matches(r"^(\*$|/|[A-Za-z][A-Za-z0-9+.-]*:)", value) && !value.contains(char::is_control),
        "hostname" => is_hostname(value),
        _ => true,
    }
}

fn is_date(text: &str) -> bool {
    matches(r"^\d{4}-\d\d-\d\d$", text) && text.parse::<Date>().is_ok()
}

/// Parses an IP address. Like the API server, accepts leading zeros in an IPv4 address.
fn parse_ip(text: &str) -> Option<IpAddr> {
    let parts: Option<Vec<u8>> =
        text.split('.').map(|part| if part.starts_with('+') { None } else { part.parse().ok() }).collect();
    let four = parts.and_then(|parts| <[u8; 4]>::try_from(parts).ok());
    four.map(IpAddr::from).or(text.parse().ok())
}

/// Accepts a Go duration, or any string that contains a number with a unit, such as `3 days`.
fn is_duration(text: &str) -> bool {
    let whole_unit = "(ns|us|µs|ms|s|m|h|hr|d|w|wk)($|[^a-zµ])";
    let start_of_unit = "nano|micro|milli|sec|min|hour|day|week";
    matches(r"^[+-]?(0|((\d+\.?\d*|\.\d+)(ns|us|µs|μs|ms|s|m|h))+)$", text)
        || matches(&format!(r"(?i)\d\s*({whole_unit}|{start_of_unit})"), text)
}

/// A name without dots may have a dash only as its second character. A name with dots must end in letters.
fn is_hostname(text: &str) -> bool {
    let is_plain =
        |part: &str| part.chars().all(|c| c.is_ascii_alphanumeric() || !c.is_ascii() || "$+<=>^`|~".contains(c));
    let is_label = |part: &str| {
        !part.is_empty() && !part.starts_with('-') && !part.ends_with('-') && part.split('-').all(is_plain)
    };
    let is_well_formed = match text.rsplit_once('.') {
        Some((rest, last)) => {
            rest.split('.').all(is_label) && last.chars().count() >= 2 && last.chars().all(char::is_alphabetic)
        }
        None => {
            let rest: String = text.chars().skip(1).collect();
            text.chars().next().is_some_and(|first| is_plain(&first.to_string()))
                && is_plain(rest.strip_prefix('-').unwrap_or(&rest))
        }
    };
    is_well_formed && text.len() <= 255 && text.split('.').all(|part| part.len() <= 63)
}

//! What the name of a field, variable or flag says about its value.

use crate::base::words::words_in;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Meaning {
    #[default]
    Harmless,
    /// A credential in some charts, and the name of a Secret or of a key in others.
    Possible,
    /// A credential, unless the value looks like a name.
    Likely,
    Credential,
}

/// Suffixes that mark a credential, however the name is split into words.
const CREDENTIALS: &str =
    "password passwd passphrase token apikey privatekey clientsecret secretaccesskey sharedsecret requirepass";
const POSSIBLY_SECRET: &str = "pass pwd pw pin psk secret secrets credential credentials creds passwords tokens auth \
                               authorization bearer cookie salt dsn license licence community";
/// Words that make a name ending in `key` possibly secret.
const KEY_QUALIFIERS: &str =
    "access account admin api app encryption hmac integration master routing service shared signing storage";
/// First words of a boolean option's name.
const SWITCHES: &str = "use enable disable allow automount";
/// Last words of names that only refer to a credential or configure it.
const REFERENCES: &str =
    "name names namespace ref file path dir url type mode method enabled id ids hash count ttl image";
/// Words before `token` that make it a language model's token.
const MODEL_TOKENS: &str = "per first next inter pad eos bos unk sep cls mask stop";
/// Last words that only say which of several credentials is meant.
const ENVIRONMENTS: &str = "prod production staging dev test old new";

pub fn meaning_of(name: &str) -> Meaning {
    let words = words_in(name);
    let has = |wanted: &str| wanted.split(' ').any(|each| words.iter().any(|word| word == each));
    let (joined, last) = (words.concat(), words.last().map_or("", String::as_str));
    let names_a_secret = (has("existing pull") && has("secret secrets")) || joined == "existingtoken";
    let is_switch = words.first().is_some_and(|first| SWITCHES.split(' ').any(|each| each == first));
    let is_model_token =
        |pair: &[String]| MODEL_TOKENS.split(' ').any(|each| each == pair[0]) && pair[1].starts_with("token");
    let counts_tokens = (has("max min num") && has("token tokens") && !has("mind io"))
        || (words.windows(2).any(is_model_token) && !has("password passwd secret key"));
    // This token of etcd's only tells one cluster from another.
    let is_cluster_id = joined.ends_with("initialclustertoken");
    let is_upstream = last == "pass" && has("fastcgi grpc uwsgi");
    // In Vault, a `secret_id` is a password.
    let is_reference =
        (REFERENCES.split(' ').any(|each| each == last) && !joined.ends_with("vaultsecretid")) || names_a_secret;
    let stem = if ENVIRONMENTS.split(' ').any(|each| each == last) { joined.trim_end_matches(last) } else { &joined };
    if is_reference || is_switch || counts_tokens || is_upstream || is_cluster_id || has("checksum") {
        Meaning::Harmless
    } else if name.ends_with("SECRET_KEY") {
        Meaning::Likely
    } else if CREDENTIALS.split(' ').any(|ending| stem.ends_with(ending))
        || last == "pwd"
        || (last == "pass" && words.len() > 1)
    {
        Meaning::Credential
    } else if has(POSSIBLY_SECRET)
        || has(CREDENTIALS)
        || joined.ends_with("connectionstring")
        || (["key", "keys"].contains(&last) && has(KEY_QUALIFIERS))
    {
        Meaning::Possible
    } else {
        Meaning::Harmless
    }
}

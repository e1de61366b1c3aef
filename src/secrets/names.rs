//! What the name of a field, variable or flag says about its value.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Meaning {
    #[default]
    Harmless,
    /// A credential in some charts, and the name of a Secret or of a key in others.
    Doubtful,
    /// A credential, unless its value reads as a name.
    Likely,
    Credential,
}

/// Endings, however the name is divided into words.
const CREDENTIALS: &str =
    "password passwd passphrase token apikey privatekey clientsecret secretaccesskey sharedsecret requirepass";
const DOUBTFUL: &str = "pass pwd pw pin psk secret secrets credential credentials creds passwords tokens auth \
                        authorization bearer cookie salt dsn license licence community";
/// Words that make a `key` doubtful.
const OF_KEYS: &str =
    "access account admin api app encryption hmac integration master routing service shared signing storage";
/// First words of a switch.
const SWITCHES: &str = "use enable disable allow automount";
/// Last words of what only points to a credential, or switches it on.
const REFERENCES: &str =
    "name names namespace ref file path dir url type mode method enabled id ids hash count ttl image";
/// Last words that only say which of several credentials it is.
const STAGES: &str = "prod production staging dev test old new";

/// The words in `dbPassword`, `DB_PASSWORD` or `--db.password`, in lower case.
pub fn words_in(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for (previous, letter) in [' '].into_iter().chain(name.chars()).zip(name.chars()) {
        if previous.is_ascii_lowercase() && letter.is_ascii_uppercase() {
            spaced.push(' ');
        }
        spaced.push(if letter.is_ascii_alphabetic() { letter.to_ascii_lowercase() } else { ' ' });
    }
    spaced.split_whitespace().map(str::to_owned).collect()
}

pub fn meaning_of(name: &str) -> Meaning {
    let words = words_in(name);
    let has = |wanted: &str| wanted.split(' ').any(|each| words.iter().any(|word| word == each));
    let (joined, last) = (words.concat(), words.last().map_or("", String::as_str));
    let names_a_secret = (has("existing pull") && has("secret secrets")) || joined == "existingtoken";
    let is_switch = words.first().is_some_and(|first| SWITCHES.split(' ').any(|each| each == first));
    let counts_tokens = has("max min num") && has("token tokens") && !has("mind io");
    let is_upstream = last == "pass" && has("fastcgi grpc uwsgi");
    // To Vault a `secret_id` is a password.
    let is_reference =
        (REFERENCES.split(' ').any(|each| each == last) && !joined.ends_with("vaultsecretid")) || names_a_secret;
    let stem = if STAGES.split(' ').any(|stage| stage == last) { joined.trim_end_matches(last) } else { &joined };
    if is_reference || is_switch || counts_tokens || is_upstream || has("checksum") {
        Meaning::Harmless
    } else if name.ends_with("SECRET_KEY") {
        Meaning::Likely
    } else if CREDENTIALS.split(' ').any(|ending| stem.ends_with(ending))
        || last == "pwd"
        || (last == "pass" && words.len() > 1)
    {
        Meaning::Credential
    } else if has(DOUBTFUL)
        || has(CREDENTIALS)
        || joined.ends_with("connectionstring")
        || (["key", "keys"].contains(&last) && has(OF_KEYS))
    {
        Meaning::Doubtful
    } else {
        Meaning::Harmless
    }
}

//! How a chart builds a string from random values. It is read from the tokens of a traced render.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use regex::Regex;
use serde_json::{Value, json};

use crate::base::digest::Digest;
use crate::base::json::text;
use crate::base::words::pattern;
use crate::compile::helm::rewrite::SAMPLE_UUID;
use crate::kubernetes::Object;

/// A Secret that is created in the cluster.
pub struct GeneratedSecret {
    /// The Secret as it is rendered, with samples.
    pub object: Object,
    pub keys: BTreeMap<String, Formula>,
}

impl GeneratedSecret {
    /// Returns the Secret with only the text that Git will hold, for the checks.
    pub fn outline(&self) -> Object {
        let mut document = self.object.to_value();
        json_patch::merge(&mut document, &json!({"data": null, "stringData": null}));
        let outline = |formula: &Formula| if formula.has_text() { formula.outline() } else { String::new() };
        document["stringData"] = self.keys.iter().map(|(key, formula)| (key.clone(), outline(formula))).collect();
        self.object.with_document(document)
    }
}

/// The parts are concatenated.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Formula(pub Vec<Part>);

#[derive(Clone, Debug, PartialEq)]
pub enum Part {
    Text(String),
    Random(Random),
    Call(Function, Formula),
}

/// The result of one call of a random function. Equal values have the same `id`, which differs between renders.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Random {
    pub id: String,
    pub source: Source,
    pub length: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    /// Also stands for `randAscii`, so that a value needs no escaping wherever the chart puts it.
    Alphanumeric,
    Letters,
    Digits,
    Hexadecimal,
    /// `length` bytes, in Base64.
    Bytes,
    Uuid,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Function {
    Base64Encode,
    Base64Decode,
    Sha256,
    Lower,
    Upper,
    /// The bytes from one offset up to another.
    Slice(usize, usize),
    /// Replaces or deletes a punctuation mark.
    Replace(u8, Option<u8>),
}

impl Random {
    /// Returns what the function gives in the render for output. See `aicr.sample` in `helpers.tpl`.
    fn sample(&self) -> String {
        let repeated = |pattern: &str| String::from_iter(pattern.chars().cycle().take(self.length));
        match self.source {
            Source::Alphanumeric => repeated("aB3"),
            Source::Letters => repeated("aB"),
            Source::Digits => repeated("9"),
            Source::Hexadecimal => repeated("f"),
            // These bytes give `+/+/`, so that a function which changes such characters shows.
            Source::Bytes => BASE64.encode(Vec::from_iter([0xfb, 0xff, 0xbf].into_iter().cycle().take(self.length))),
            Source::Uuid => SAMPLE_UUID.trim_matches('"').to_owned(),
        }
    }
}

impl Formula {
    /// Returns `None` if a token is damaged, or records a call that cannot be repeated in the cluster.
    pub fn parse(traced: &str) -> Option<Self> {
        static TOKEN: LazyLock<Regex> = LazyLock::new(|| pattern("AICR0TRACE0([0-9a-f]+)Z"));
        let (mut formula, mut done) = (Self::default(), 0);
        for token in TOKEN.captures_iter(traced) {
            formula.push_text(&traced[done..token.get_match().start()]);
            done = token.get_match().end();
            let call: Vec<Value> = serde_json::from_slice(&hex::decode(&token[1]).ok()?).ok()?;
            formula.0.extend(Self::of_call(&call)?.0);
        }
        formula.push_text(&traced[done..]);
        Some(formula)
    }

    fn push_text(&mut self, text: &str) {
        if !text.is_empty() {
            self.0.push(Part::Text(text.to_owned()));
        }
    }

    fn of_call(call: &[Value]) -> Option<Self> {
        let (name, last) = (text(call.first()?), text(call.last()?));
        let number = || usize::try_from(call.get(1)?.as_u64()?).ok();
        let random = |source| Some(Self(vec![Part::Random(Random { id: last.to_owned(), source, length: number()? })]));
        let function = match name {
            "randAlphaNum" | "randAscii" => return random(Source::Alphanumeric),
            "randAlpha" => return random(Source::Letters),
            "randNumeric" => return random(Source::Digits),
            "randBytes" => return random(Source::Bytes),
            "uuidv4" => return random(Source::Uuid),
            "b64enc" => Function::Base64Encode,
            "b64dec" => return Self::parse(last)?.decoded(),
            "sha256sum" => Function::Sha256,
            "lower" => Function::Lower,
            "upper" => Function::Upper,
            "trunc" => Function::Slice(0, number()?),
            "substr" => Function::Slice(number()?, usize::try_from(call.get(2)?.as_u64()?).ok()?),
            _ => match [text(call.get(1)?).as_bytes(), text(call.get(2)?).as_bytes()] {
                [[old], new @ ([] | [_])] if [*old].iter().chain(new).all(|mark| b"-+/=_.".contains(mark)) => {
                    Function::Replace(*old, new.first().copied())
                }
                _ => return None,
            },
        };
        let argument = Self::parse(last)?;
        // The Job keeps each result in a shell variable, which would lose a final newline.
        let is_one_line = || argument.0.iter().all(|part| !matches!(part, Part::Text(text) if text.contains('\n')));
        let is_encoded = matches!(function, Function::Base64Encode | Function::Sha256);
        if is_encoded || is_one_line() { Some(Self(vec![Part::Call(function, argument)])) } else { None }
    }

    /// Returns the formula of this string decoded from Base64. Returns `None` for a constant that is not UTF-8.
    pub fn decoded(self) -> Option<Self> {
        match &self.0[..] {
            [] => Some(self),
            [Part::Call(Function::Base64Encode, inner)] => Some(inner.clone()),
            [Part::Text(encoded)] => {
                let bytes = BASE64.decode(encoded.replace(['\r', '\n'], "").as_bytes()).ok()?;
                Some(Self(vec![Part::Text(String::from_utf8(bytes).ok()?)]))
            }
            _ => Some(Self(vec![Part::Call(Function::Base64Decode, self)])),
        }
    }

    /// Returns what the formula gives if each random function returns its sample.
    pub fn sample(&self) -> Option<Vec<u8>> {
        let mut result = Vec::new();
        for part in &self.0 {
            result.extend(match part {
                Part::Text(text) => text.clone().into_bytes(),
                Part::Random(random) => random.sample().into_bytes(),
                Part::Call(function, argument) => {
                    let argument = argument.sample()?;
                    match function {
                        Function::Base64Encode => BASE64.encode(&argument).into_bytes(),
                        Function::Base64Decode => BASE64.decode(&argument).ok()?,
                        Function::Sha256 => Digest::of([argument]).full().into(),
                        Function::Lower => argument.to_ascii_lowercase(),
                        Function::Upper => argument.to_ascii_uppercase(),
                        Function::Slice(start, end) => argument.into_iter().take(*end).skip(*start).collect(),
                        Function::Replace(old, new) => argument
                            .into_iter()
                            .filter_map(|byte| if byte == *old { *new } else { Some(byte) })
                            .collect(),
                    }
                }
            });
        }
        Some(result)
    }

    /// Returns every part that is not a call, at any depth and in order.
    pub fn leaves(&self) -> Vec<&Part> {
        let mut leaves = Vec::new();
        for part in &self.0 {
            match part {
                Part::Call(_, argument) => leaves.extend(argument.leaves()),
                leaf => leaves.push(leaf),
            }
        }
        leaves
    }

    pub fn randoms(&self) -> BTreeSet<&Random> {
        self.leaves()
            .into_iter()
            .filter_map(|part| if let Part::Random(random) = part { Some(random) } else { None })
            .collect()
    }

    pub fn has_text(&self) -> bool {
        self.leaves().iter().any(|part| matches!(part, Part::Text(_)))
    }

    /// Returns the text, with a placeholder for each random value.
    pub fn outline(&self) -> String {
        self.leaves().iter().map(|part| if let Part::Text(text) = part { text.as_str() } else { PLACEHOLDER }).collect()
    }
}

pub const PLACEHOLDER: &str = "${GENERATED}";

//! Translates the formulas of a component's generated Secrets into shell scripts. See `secrets.sh` for the functions.
//!
//! The chart's own text never enters a script. It is stored in a Secret, and reaches the script in variables.

use std::collections::BTreeSet;

use crate::compile::transform::formula::{Formula, Function, GeneratedSecret, Part, Random, Source};

const FUNCTIONS: &str = include_str!("secrets.sh");

pub struct Scripts {
    /// Creates each Secret that does not exist.
    pub create: String,
    /// Brings the settings of each existing Secret up to date, and adds its missing keys.
    pub update: String,
    /// Whether `create` reads the Secrets. It must, so that a new Secret gets the value that an existing one has.
    pub create_reads: bool,
    /// The text in the variable `TEXT_N`, where N counts from 1.
    pub texts: Vec<TextPiece>,
}

pub struct TextPiece {
    /// The index of the Secret that the text belongs to.
    pub secret: usize,
    /// The key of that Secret, with a number if the key has several pieces.
    pub name: String,
    pub text: String,
}

struct Key<'a> {
    secret: usize,
    /// The command that selects the key's Secret.
    select: String,
    name: &'a str,
    formula: &'a Formula,
}

/// The Secret with the index N - 1 has its manifest in the variable `MANIFEST_N`.
pub fn write(secrets: &[GeneratedSecret]) -> Scripts {
    let select = |secret: &GeneratedSecret| {
        format!("secret {} {}", secret.object.id.namespace.as_deref().unwrap_or_default(), secret.object.id.name)
    };
    let mut keys = Vec::new();
    for (index, secret) in secrets.iter().enumerate() {
        keys.extend(secret.keys.iter().map(|(name, formula)| Key {
            secret: index,
            select: select(secret),
            name,
            formula,
        }));
    }
    let stored = keys.iter().flat_map(|key| runs(key.formula)).collect();
    let mut writer = Writer { stored, variables: Vec::new(), texts: Vec::new() };
    let (mut exists, mut creates, mut updates) = (String::new(), String::new(), String::new());
    for (index, secret) in secrets.iter().enumerate() {
        let additions: String = keys.iter().filter(|key| key.secret == index).map(|key| writer.addition(key)).collect();
        let (select, number) = (select(secret), index + 1);
        let names = Vec::from_iter(secret.keys.keys().map(String::as_str)).join(" ");
        exists += &format!("{select}; load; [ -n \"$stored\" ] || missing=yes\n");
        creates += &format!("{select}\n{additions}create \"$MANIFEST_{number}\"\n");
        updates += &format!("{select}; load\n{additions}update \"$MANIFEST_{number}\" '{names}'\n");
    }
    let new: String = writer.variables.iter().map(|variable| variable.assignment.as_str()).collect();
    let stored_or_new = writer.variables.iter().flat_map(|variable| [&variable.assignment[..], &variable.recoveries]);
    let stored_or_new = consistency_checks(&keys) + &String::from_iter(stored_or_new);
    let create_reads =
        keys.iter().any(|key| keys.iter().any(|other| other.secret != key.secret && are_related(key, other)));
    let values =
        if create_reads { format!("{exists}[ -n \"${{missing-}}\" ] || exit 0\n{stored_or_new}") } else { new };
    Scripts {
        create: format!("{FUNCTIONS}\n{values}{creates}"),
        update: format!("{FUNCTIONS}\n{stored_or_new}{updates}"),
        create_reads,
        texts: writer.texts,
    }
}

fn are_related(key: &Key, other: &Key) -> bool {
    !key.formula.randoms().is_disjoint(&other.formula.randoms())
}

/// Returns the commands that refuse to add a key which could not agree with a stored key, such as a password whose
/// hash is stored.
fn consistency_checks(keys: &[Key]) -> String {
    let mut checks = String::new();
    for key in keys {
        let follows_from = |other: &Key| {
            let readable = Vec::from_iter(runs(other.formula));
            let unknown: BTreeSet<_> = runs(key.formula).flat_map(|run| unknown_randoms(run, &readable)).collect();
            unknown.is_disjoint(&other.formula.randoms())
        };
        for other in keys.iter().filter(|other| !std::ptr::eq(key, *other) && !follows_from(other)) {
            let sources =
                keys.iter().filter(|each| !std::ptr::eq(key, *each) && are_related(key, each) && follows_from(each));
            checks += "found=no\n";
            for each in sources.chain([key]) {
                checks += &format!("{}; load; if has {}; then found=yes; fi\n", each.select, each.name);
            }
            checks +=
                &format!("{}; load; [ $found = yes ] || refuse_beside {} {}\n", other.select, other.name, key.name);
        }
    }
    checks
}

/// Returns the random values that are needed to compute `parts` from the `known` parts.
fn unknown_randoms<'a>(parts: &'a [Part], known: &[&[Part]]) -> BTreeSet<&'a Random> {
    match parts {
        _ if known.contains(&parts) => BTreeSet::new(),
        [Part::Text(_)] => BTreeSet::new(),
        [Part::Random(random)] => BTreeSet::from([random]),
        [Part::Call(_, argument)] => unknown_randoms(&argument.0, known),
        _ => parts.chunks(1).flat_map(|part| unknown_randoms(part, known)).collect(),
    }
}

fn is_text(part: &Part) -> bool {
    matches!(part, Part::Text(_))
}

/// Returns each stretch of generated parts between a formula's texts. These can be read back from a stored Secret.
fn runs(formula: &Formula) -> impl Iterator<Item = &[Part]> {
    formula.0.split(is_text).filter(|run| !run.is_empty())
}

/// A shell variable cannot hold every byte.
fn may_be_binary(parts: &[Part]) -> bool {
    parts.iter().any(|part| matches!(part, Part::Call(Function::Base64Decode, _)))
}

struct Variable<'a> {
    parts: &'a [Part],
    /// The line that gives the variable a new value.
    assignment: String,
    /// The lines that replace that value with a stored one.
    recoveries: String,
}

struct Writer<'a> {
    /// The runs of all keys.
    stored: Vec<&'a [Part]>,
    /// The variables `value_N`, where N counts from 1. Each comes after those that it is computed from.
    variables: Vec<Variable<'a>>,
    texts: Vec<TextPiece>,
}

impl<'a> Writer<'a> {
    /// Whether other stored values are enough to compute these parts.
    fn is_computable(&self, parts: &[Part]) -> bool {
        let others = Vec::from_iter(self.stored.iter().copied().filter(|run| *run != parts && !may_be_binary(run)));
        unknown_randoms(parts, &others).is_empty()
    }

    /// Returns the lines that add a key to its Secret.
    fn addition(&mut self, key: &Key<'a>) -> String {
        let Key { name, formula, .. } = key;
        if formula.0.is_empty() {
            return format!("blank {name}\n");
        }
        // New text must not cost a stored value, so it is written only if the values can be read back.
        let follows_git = formula.0.iter().any(is_text) || (formula.has_text() && self.is_computable(&formula.0));
        let function = if follows_git { "setting" } else { "generated" };
        format!("value=`{{ {}}} | encode`\n{function} {name} \"$value\"\n", self.commands_for_key(key))
    }

    fn commands_for_key(&mut self, key: &Key<'a>) -> String {
        let groups: Vec<_> = key.formula.0.chunk_by(|a, b| is_text(a) == is_text(b)).collect();
        let (outline, mut commands) = (key.formula.outline(), String::new());
        // The shell words for the start and the end of each group of text.
        let mut edges = vec![["''".to_owned(), "''".to_owned()]; groups.len() + 2];
        for (index, group) in groups.iter().enumerate() {
            if !is_text(&group[0]) {
                commands += &self.print(key, group);
                continue;
            }
            let text = Formula(group.to_vec()).outline();
            let (start, end) =
                text.split_at(if index + 1 < groups.len() { start_of_anchor(&text, &outline) } else { 0 });
            let pieces = Vec::from_iter(
                [start, end].into_iter().filter(|piece| !piece.is_empty()).map(|piece| self.text(key, piece)),
            );
            commands += &format!("printf %s {}; ", pieces.concat());
            edges[index + 1] = [pieces[0].clone(), pieces[pieces.len() - 1].clone()];
        }
        for (index, run) in groups.into_iter().enumerate().filter(|(_, group)| !is_text(&group[0])) {
            if self.is_computable(run) {
                continue;
            }
            let Some(number) = self.variables.iter().position(|each| each.parts == run) else { continue };
            let length = Formula(run.to_vec()).sample().unwrap_or_default().len();
            let place = format!("{} {} {} {length}", key.name, edges[index][1], edges[index + 2][0]);
            self.variables[number].recoveries +=
                &format!("{}; load; recover value_{} {place}\n", key.select, number + 1);
        }
        commands
    }

    /// Returns the commands that print some parts, through a variable where that is possible.
    fn print(&mut self, key: &Key, parts: &'a [Part]) -> String {
        if let Some(index) = self.variables.iter().position(|known| known.parts == parts) {
            return format!("printf %s \"$value_{}\"; ", index + 1);
        }
        let commands = match parts {
            [Part::Text(text)] => return format!("printf %s {}; ", self.text(key, text)),
            [Part::Random(random)] => draw(random),
            [Part::Call(function, argument)] => {
                let printed: String = argument.0.chunks(1).map(|part| self.print(key, part)).collect();
                format!("{{ {printed}}} | {}; ", filter(*function))
            }
            _ => parts.chunks(1).map(|part| self.print(key, part)).collect(),
        };
        if may_be_binary(parts) {
            return commands;
        }
        let assignment = format!("value_{}=`{commands}`\n", self.variables.len() + 1);
        self.variables.push(Variable { parts, assignment, recoveries: String::new() });
        self.print(key, parts)
    }

    /// Returns the shell word that stands for a text.
    fn text(&mut self, key: &Key, text: &str) -> String {
        let is_of_key =
            |piece: &&TextPiece| piece.secret == key.secret && piece.name.split("..").next() == Some(key.name);
        let name = match self.texts.iter().filter(is_of_key).count() {
            0 => key.name.to_owned(),
            earlier => format!("{}..{}", key.name, earlier + 1),
        };
        self.texts.push(TextPiece { secret: key.secret, name, text: text.to_owned() });
        format!("\"$TEXT_{}\"", self.texts.len())
    }
}

/// Returns where the shortest ending of `text` starts that occurs only once in the key. A stored value is found after
/// that ending, so a short one survives more changes to the settings.
fn start_of_anchor(text: &str, whole: &str) -> usize {
    const SHORTEST: usize = 8;
    let mut starts = text.char_indices().rev().map(|(start, _)| start).skip(SHORTEST - 1);
    starts.find(|start| whole.matches(&text[*start..]).count() == 1).unwrap_or(0)
}

fn draw(Random { source, length, .. }: &Random) -> String {
    match source {
        Source::Alphanumeric => format!("random A-Za-z0-9 {length}"),
        Source::Letters => format!("random A-Za-z {length}"),
        Source::Digits => format!("random 0-9 {length}"),
        Source::Hexadecimal => format!("random a-f0-9 {length}"),
        Source::Bytes => format!("bytes {length}"),
        Source::Uuid => "uuid".into(),
    }
}

fn filter(function: Function) -> String {
    match function {
        Function::Base64Encode => "encode".into(),
        Function::Base64Decode => "base64 -d".into(),
        Function::Sha256 => "sha256".into(),
        Function::Lower => "tr A-Z a-z".into(),
        Function::Upper => "tr a-z A-Z".into(),
        Function::Slice(start, end) => format!("head -c {end} | tail -c +{}", start + 1),
        Function::Replace(old, Some(new)) => format!("tr -- '{}' '{}'", char::from(old), char::from(new)),
        Function::Replace(old, None) => format!("tr -d -- '{}'", char::from(old)),
    }
}

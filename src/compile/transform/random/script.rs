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

/// The Secret with the index N - 1 has its manifest in the variable `MANIFEST_N`.
pub fn write(secrets: &[GeneratedSecret]) -> Scripts {
    let mut writer = Writer::default();
    let formulas = || secrets.iter().flat_map(|secret| secret.keys.values());
    let recoverable: BTreeSet<_> = formulas().flat_map(runs).filter_map(single_random).collect();
    let is_shared = |random: &&Random| {
        secrets.iter().filter(|secret| secret.keys.values().any(|key| key.randoms().contains(random))).count() > 1
    };
    let create_reads = formulas().flat_map(Formula::randoms).any(|random| is_shared(&random));
    let (mut reads, mut creates, mut updates) = (String::new(), String::new(), String::new());
    for (index, secret) in secrets.iter().enumerate() {
        let select =
            format!("secret {} {}\n", secret.object.id.namespace.as_deref().unwrap_or_default(), secret.object.id.name);
        let mut additions = String::new();
        for (key, formula) in &secret.keys {
            (writer.secret, writer.key) = (index, key.clone());
            // A new setting must not cost a stored value, so it is written only if the values can be read back.
            let is_setting = is_embedded(formula) || (formula.has_text() && formula.randoms().is_subset(&recoverable));
            let function = if is_setting || formula.0.is_empty() { "setting" } else { "generated" };
            additions += &format!("value=`{{ {}}} | encode`\n{function} {key} \"$value\"\n", writer.key(formula));
        }
        let (number, keys) = (index + 1, Vec::from_iter(secret.keys.keys().map(String::as_str)).join(" "));
        reads += &format!("{select}load\n[ -n \"$stored\" ] || missing=yes\n");
        creates += &format!("{select}{additions}create \"$MANIFEST_{number}\"\n");
        updates += &format!("{select}load\n{additions}update \"$MANIFEST_{number}\" '{keys}'\n");
        for variables in [&mut writer.random, &mut writer.derived] {
            if !variables.recovery.is_empty() {
                variables.recoveries += &format!("{select}load\n{}", std::mem::take(&mut variables.recovery));
            }
        }
    }
    let Writer { random, derived, .. } = &writer;
    let stored_or_new = format!("{}{}{}{}", random.draws, random.recoveries, derived.draws, derived.recoveries);
    let values = match create_reads {
        true => format!("{reads}[ -n \"${{missing-}}\" ] || exit 0\n{stored_or_new}"),
        false => format!("{}{}", random.draws, derived.draws),
    };
    Scripts {
        create: format!("{FUNCTIONS}\n{values}{creates}"),
        update: format!("{FUNCTIONS}\n{stored_or_new}{updates}"),
        create_reads,
        texts: writer.texts,
    }
}

fn is_text(part: &Part) -> bool {
    matches!(part, Part::Text(_))
}

/// Whether a key has text of its own, as a configuration file does.
fn is_embedded(formula: &Formula) -> bool {
    formula.0.iter().any(is_text)
}

/// Returns each stretch of generated parts between a formula's texts.
fn runs(formula: &Formula) -> impl Iterator<Item = &[Part]> {
    formula.0.split(is_text).filter(|run| !run.is_empty())
}

fn single_random(run: &[Part]) -> Option<&Random> {
    if let [Part::Random(random)] = run { Some(random) } else { None }
}

#[derive(Default)]
struct Assignments {
    /// The lines that give each variable a new value.
    draws: String,
    /// The lines that replace those values with the ones stored in the current Secret, and in the earlier Secrets.
    recovery: String,
    recoveries: String,
}

#[derive(Default)]
struct Writer {
    /// The parts in the variable `value_N`, where N counts from 1.
    variables: Vec<Vec<Part>>,
    random: Assignments,
    /// The variables that are computed from the random ones.
    derived: Assignments,
    texts: Vec<TextPiece>,
    secret: usize,
    key: String,
}

impl Writer {
    /// Returns the commands that print a key's value.
    fn key(&mut self, formula: &Formula) -> String {
        if !is_embedded(formula) {
            if single_random(&formula.0).is_some() {
                let variable = self.variable(&formula.0);
                self.random.recovery += &format!("recover {variable} {} '' ''\n", self.key);
            }
            return self.commands(&formula.0);
        }
        let groups: Vec<_> = formula.0.chunk_by(|a, b| is_text(a) == is_text(b)).collect();
        let (outline, mut commands) = (formula.outline(), String::new());
        // The words that the shell replaces with each group's start and end.
        let mut edges: Vec<[String; 2]> = Vec::new();
        for (index, group) in groups.iter().enumerate() {
            if !is_text(&group[0]) {
                let variable = self.variable(group);
                commands += &format!("printf %s \"${variable}\"; ");
                edges.push([variable.clone(), variable]);
                continue;
            }
            let text = Formula(group.to_vec()).outline();
            let (start, end) =
                text.split_at(if index + 1 < groups.len() { start_of_anchor(&text, &outline) } else { 0 });
            let pieces = Vec::from_iter(
                [start, end].into_iter().filter(|piece| !piece.is_empty()).map(|piece| self.text(piece)),
            );
            commands += &format!("printf %s {}; ", pieces.concat());
            edges.push([pieces[0].clone(), pieces[pieces.len() - 1].clone()]);
        }
        for index in (0..groups.len()).filter(|index| !is_text(&groups[*index][0])) {
            let before = edges.get(index.wrapping_sub(1)).map_or("''", |[_, end]| end);
            let after = edges.get(index + 1).map_or("''", |[start, _]| start);
            let line = format!("recover {} {} {before} {after}\n", edges[index][0], self.key);
            self.assignments_of(groups[index]).recovery += &line;
        }
        commands
    }

    fn commands(&mut self, parts: &[Part]) -> String {
        let mut commands = String::new();
        for part in parts {
            commands += &match part {
                Part::Text(text) => format!("printf %s {}; ", self.text(text)),
                Part::Random(_) => format!("printf %s \"${}\"; ", self.variable(std::slice::from_ref(part))),
                Part::Call(function, argument) => {
                    format!("{{ {}}} | {}; ", self.commands(&argument.0), filter(*function))
                }
            };
        }
        if commands.is_empty() { ":; ".into() } else { commands }
    }

    /// Returns the name of the variable that holds these parts.
    fn variable(&mut self, parts: &[Part]) -> String {
        if let Some(index) = self.variables.iter().position(|known| known == parts) {
            return format!("value_{}", index + 1);
        }
        let commands = single_random(parts).map_or_else(|| self.commands(parts), draw);
        self.variables.push(parts.to_vec());
        let name = format!("value_{}", self.variables.len());
        self.assignments_of(parts).draws += &format!("{name}=`{commands}`\n");
        name
    }

    fn assignments_of(&mut self, parts: &[Part]) -> &mut Assignments {
        if single_random(parts).is_some() { &mut self.random } else { &mut self.derived }
    }

    /// Returns the shell word that stands for a text.
    fn text(&mut self, text: &str) -> String {
        let is_of_key =
            |piece: &&TextPiece| piece.secret == self.secret && piece.name.split("..").next() == Some(&self.key);
        let name = match self.texts.iter().filter(is_of_key).count() {
            0 => self.key.clone(),
            earlier => format!("{}..{}", self.key, earlier + 1),
        };
        self.texts.push(TextPiece { secret: self.secret, name, text: text.to_owned() });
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
        Function::Truncate(length) => format!("head -c {length}"),
    }
}

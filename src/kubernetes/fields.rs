//! The fields of the built-in kinds in each Kubernetes version, loaded from `fields.txt`.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::LazyLock;

pub struct Field {
    pub name: &'static str,
    pub shape: Shape,
    /// The fields that identify a list item. Server-side apply rejects two items with the same values for these.
    pub keys: Vec<&'static str>,
    pub patching: Patching,
    pub minors: Range<u64>,
}

#[derive(Clone, Copy)]
pub enum Patching {
    /// A mapping merges, and a list is replaced.
    Usual,
    Replace,
    MergeValues,
    MergeBy(&'static str),
}

/// A type name from `fields.txt`, such as `string`, `[]ITEM` or `{}VALUE`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Shape(pub &'static str);

impl Shape {
    pub const ANY: Self = Self("any");

    pub fn of_kind(api_version: &str, kind: &str) -> Option<Self> {
        TABLE.kinds.get(format!("{api_version}/{kind}").as_str()).copied()
    }

    pub fn item(self) -> Option<Self> {
        self.0.strip_prefix("[]").map(Self)
    }

    /// Returns the value type, if this is a mapping with arbitrary keys.
    pub fn entry(self) -> Option<Self> {
        self.0.strip_prefix("{}").map(Self)
    }

    /// Returns the type's fields across all Kubernetes versions. Empty unless the type has named fields.
    pub fn fields(self) -> &'static [Field] {
        TABLE.types.get(self.0).map_or(&[], Vec::as_slice)
    }

    /// Returns the type's name without its group and version.
    pub fn name(self) -> &'static str {
        self.0.rsplit('.').next().unwrap_or_default()
    }
}

/// Returns the newest minor version that `fields.txt` covers.
pub fn newest_minor() -> u64 {
    TABLE.newest
}

#[derive(Default)]
struct Table {
    newest: u64,
    kinds: BTreeMap<&'static str, Shape>,
    types: BTreeMap<&'static str, Vec<Field>>,
}

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let mut table = Table::default();
    let mut current = "";
    for line in include_str!("fields.txt").lines().filter(|line| !line.starts_with('#')) {
        match line.split(' ').collect::<Vec<_>>()[..] {
            ["newest", minor] => table.newest = minor.parse().unwrap_or_default(),
            ["", name, shape, ref notes @ ..] => {
                table.types.entry(current).or_default().push(field(name, shape, notes))
            }
            [name, ref kinds @ ..] => {
                current = name;
                table.kinds.extend(kinds.iter().map(|kind| (*kind, Shape(name))));
            }
            [] => {}
        }
    }
    table
});

fn field(name: &'static str, shape: &'static str, notes: &[&'static str]) -> Field {
    let note = |start: &str| notes.iter().find_map(|each| each.strip_prefix(start));
    let minor = |start: &str| note(start).and_then(|number| number.parse().ok());
    Field {
        name,
        shape: Shape(shape),
        keys: note("keys=").map_or(Vec::new(), |keys| keys.split(',').collect()),
        patching: match note("merge=") {
            Some("") => Patching::MergeValues,
            Some(key) => Patching::MergeBy(key),
            None if notes.contains(&"replace") => Patching::Replace,
            None => Patching::Usual,
        },
        minors: minor("since=").unwrap_or(0)..minor("until=").unwrap_or(u64::MAX),
    }
}

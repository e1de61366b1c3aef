//! Recognizes a CEL rule that is only a looser form of what a CRD's previous schema required.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::base::json::{items, text};

/// Whether every resource that passed `old_rules` and has the fields that `old_schema` required also passes `rule`.
/// A rule that reads `oldSelf` counts too, because it restricts updates and not what is stored.
pub fn is_implied(rule: &str, old_rules: &[&str], old_schema: &Value) -> bool {
    let required = items(&old_schema["required"]).iter().map(|field| format!("has(self.{})", text(field)));
    let facts: Vec<_> = old_rules.iter().map(|rule| (*rule).to_owned()).chain(required).collect();
    rule.contains("oldSelf") || split(rule, "&&").iter().all(|part| facts.iter().any(|fact| implies(fact, part)))
}

fn implies(fact: &str, rule: &str) -> bool {
    let (fact, rule) = (unbracketed(fact), unbracketed(rule));
    let [fact_choices, rule_choices] = [fact, rule].map(|each| split(each, "||"));
    let [fact_parts, rule_parts] = [fact, rule].map(|each| split(each, "&&"));
    if fact_choices.len() > 1 {
        fact_choices.iter().all(|choice| implies(choice, rule))
    } else if rule_parts.len() > 1 {
        rule_parts.iter().all(|part| implies(fact, part))
    } else {
        fact.split_whitespace().eq(rule.split_whitespace())
            || (rule_choices.len() > 1 && rule_choices.iter().any(|choice| implies(fact, choice)))
            || (fact_parts.len() > 1 && fact_parts.iter().any(|part| implies(part, rule)))
            || membership(fact)
                .zip(membership(rule))
                .is_some_and(|(old, new)| old.0 == new.0 && old.1.is_subset(&new.1))
    }
}

/// Reads `FIELD in [A, B]` or `FIELD == A`.
fn membership(rule: &str) -> Option<(&str, BTreeSet<&str>)> {
    match (&split(rule, " in ")[..], &split(rule, "==")[..]) {
        ([field, list], _) => {
            Some((field, split(list.strip_prefix('[')?.strip_suffix(']')?, ",").into_iter().collect()))
        }
        (_, [field, value]) => Some((field, [*value].into())),
        _ => None,
    }
}

fn unbracketed(rule: &str) -> &str {
    let rule = rule.trim();
    let is_one_group = rule.starts_with('(') && top_level(rule).count() == 1;
    if is_one_group { rule.strip_suffix(')').map_or(rule, |inner| unbracketed(&inner[1..])) } else { rule }
}

/// Splits a rule at an operator. Returns the whole rule if it has an operator that binds less tightly.
fn split<'r>(rule: &'r str, operator: &str) -> Vec<&'r str> {
    let find = |wanted: &str| Vec::from_iter(top_level(rule).filter(|index| rule[*index..].starts_with(wanted)));
    let looser = ["? ", "||", "&&"].into_iter().take_while(|each| *each != operator);
    let has_looser = looser.into_iter().any(|each| !find(each).is_empty());
    let (mut parts, mut start) = (Vec::new(), 0);
    for index in find(operator) {
        if !has_looser && index >= start {
            parts.push(rule[start..index].trim());
            start = index + operator.len();
        }
    }
    parts.push(rule[start..].trim());
    parts
}

/// Returns the offsets of the characters that are outside all brackets and strings. An opening bracket counts.
fn top_level(rule: &str) -> impl Iterator<Item = usize> {
    let (mut depth, mut quote, mut is_escaped) = (0_usize, None, false);
    rule.char_indices().filter_map(move |(index, character)| {
        let is_outside = depth == 0 && quote.is_none();
        match (quote, character) {
            _ if is_escaped => {}
            (Some(open), _) if open == character => quote = None,
            (None, '"' | '\'') => quote = Some(character),
            (None, '(' | '[' | '{') => depth += 1,
            (None, ')' | ']' | '}') => depth = depth.saturating_sub(1),
            _ => {}
        }
        is_escaped = !is_escaped && character == '\\';
        is_outside.then_some(index)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_looser_rule_is_implied_and_its_reverse_is_not() {
        for (strict, loose) in [
            ("self in ['a', 'b,c']", "self in ['a', 'd', 'b,c']"),
            ("self == 'a'", "self in ['a', 'b']"),
            ("has(self.a)", "has(self.b) || (has(self.a))"),
            ("has(self.a) && self.b > 1", "self.b  > 1"),
            ("!has(self.a) || self.a in [1]", "!has(self.a) || self.a in [1, 2] || self.b"),
            ("(self.a || self.b) && self.c", "self.a || self.b && self.c || self.b"),
        ] {
            assert!(is_implied(loose, &[strict], &Value::Null), "{loose}");
            assert!(!is_implied(strict, &[loose], &Value::Null), "{strict}");
        }
        assert!(!is_implied("self.a || self.b ? self.c : false", &["self.a"], &Value::Null));
        assert!(!is_implied("!(self in [1, 2])", &["!(self in [1])"], &Value::Null));
    }
}

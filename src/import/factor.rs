//! Sorts the settings of several clusters into layers: what they share, what follows a label, and what is left.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};

use super::model::{OldCluster, OldComponent};
use super::values::{leaves, merge_values, replace_outside_references};
use crate::base::yaml;
use crate::kubernetes::ObjectId;

/// The key under which a component's objects for a new file are kept, each by its identity.
pub const OBJECTS: &str = "objects";

/// The clusters that a setting is for.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    /// A Component document, for a component that only some clusters have and that no label selects.
    Component(String),
    All,
    /// A label, and the values that select the clusters.
    Label(String, BTreeSet<String>),
    Cluster(usize),
}

/// The fields of each layer, with `components` among them.
pub type Layers = BTreeMap<Scope, Value>;

type Path = Vec<String>;
/// A setting's value on each cluster that has it, by the cluster's index.
type Setting = BTreeMap<usize, Value>;

pub fn factor(clusters: &[OldCluster]) -> Layers {
    let mut factoring = Factoring { clusters, layers: Layers::new() };
    let all = BTreeSet::from_iter(0..clusters.len());
    let documents = clusters.iter().map(|cluster| Value::from(cluster.fields.clone())).enumerate();
    for (path, setting) in settings_of(documents) {
        if path[0] == "destination" {
            factoring.set_for_each(&path, &setting);
            continue;
        }
        for (scope, value) in factoring.scopes(&setting, &all, path[0] == "kubernetes") {
            factoring.set(scope, &path, value);
        }
    }
    let names = IndexSet::<_>::from_iter(clusters.iter().flat_map(|cluster| cluster.components.keys()));
    for name in names {
        factoring.add_component(name);
    }
    factoring.layers
}

fn settings_of(documents: impl Iterator<Item = (usize, Value)>) -> IndexMap<Path, Setting> {
    let mut settings: IndexMap<Path, Setting> = IndexMap::new();
    for (index, document) in documents {
        for (path, value) in leaves(&document) {
            settings.entry(path).or_default().insert(index, value.clone());
        }
    }
    settings
}

struct Factoring<'a> {
    clusters: &'a [OldCluster],
    layers: Layers,
}

impl Factoring<'_> {
    fn set(&mut self, scope: Scope, path: &[String], value: Value) {
        let nested = path.iter().rev().fold(value, |inner, key| json!({key: inner}));
        merge_values(self.layers.entry(scope).or_insert(json!({})), &nested);
    }

    fn set_for_each(&mut self, path: &[String], setting: &Setting) {
        for (index, value) in setting {
            self.set(Scope::Cluster(*index), path, value.clone());
        }
    }

    fn add_component(&mut self, name: &String) {
        let copies = BTreeMap::from_iter(
            self.clusters
                .iter()
                .enumerate()
                .filter_map(|(index, cluster)| Some((index, cluster.components.get(name)?))),
        );
        let (members, all) = (BTreeSet::from_iter(copies.keys().copied()), BTreeSet::from_iter(0..self.clusters.len()));
        let top = ["components".to_owned(), name.clone()];
        let base = match self.scope_of(&members, &all) {
            // An overlay would have the same rank as the overlays that adjust the component.
            Some(scope @ (Scope::All | Scope::Cluster(_))) => scope,
            selected => {
                for scope in
                    selected.map_or(members.iter().map(|index| Scope::Cluster(*index)).collect(), |scope| vec![scope])
                {
                    self.set(scope, &top, json!({}));
                }
                Scope::Component(name.clone())
            }
        };
        self.set(base.clone(), &top, json!({}));
        let shared_files = self.shared_values_files(&copies);
        if !shared_files.is_empty() {
            self.set(base.clone(), &[&top[..], &["valuesFiles".into()]].concat(), json!(shared_files));
        }
        let documents = copies.iter().map(|(index, component)| (*index, document_of(component, shared_files.len())));
        let mut settings = settings_of(documents);
        for (_, setting) in settings
            .iter_mut()
            .filter(|(path, _)| ["values", "patches", "namespace", "release"].contains(&path[0].as_str()))
        {
            *setting = self.with_references(setting).unwrap_or(setting.clone());
        }
        for (path, setting) in &settings {
            let full = [&top[..], path].concat();
            let is_overridden = |index: &usize| {
                let mut own_files = copies[index].values_files[shared_files.len()..].iter();
                path[0] == "values" && own_files.any(|(_, content)| overlaps(content, &path[1..]))
            };
            let is_nested = |other: &Path| other != path && (other.starts_with(path) || path.starts_with(other));
            if path[0] == "valuesFiles" || setting.keys().any(is_overridden) || settings.keys().any(is_nested) {
                self.set_for_each(&full, setting);
                continue;
            }
            for (scope, value) in self.scopes(setting, &members, path[0] == "values" || path[0] == "chart") {
                if matches!(scope, Scope::Label(..)) && !self.selected_by(&scope, &all).is_subset(&members) {
                    self.set(scope.clone(), &[&top[..], &["ifPresent".into()]].concat(), json!(true));
                }
                let is_base = scope == Scope::All || members.len() == 1;
                self.set(if is_base { base.clone() } else { scope }, &full, value);
            }
        }
    }

    /// Returns the entries that start every cluster's `valuesFiles`, with variables where the paths follow a convention.
    fn shared_values_files(&self, copies: &BTreeMap<usize, &OldComponent>) -> Vec<Value> {
        let mut shared = Vec::new();
        loop {
            let next = copies
                .iter()
                .map(|(index, component)| Some((*index, component.values_files.get(shared.len())?.0.clone())));
            let Some(entry) =
                next.collect::<Option<Setting>>().and_then(|setting| self.with_references(&setting)?.pop_first())
            else {
                return shared;
            };
            shared.push(entry.1);
        }
    }

    /// Returns a setting with the same value on each cluster, if references to names, labels and variables can make it so.
    fn with_references(&self, setting: &Setting) -> Option<Setting> {
        let first = &self.clusters[*setting.keys().next()?];
        let mut references = vec!["cluster.name".to_owned()];
        references.extend(first.labels.keys().map(|name| format!("cluster.criteria.{name}")));
        references.extend(first.vars.keys().map(|name| format!("vars.{name}")));
        let value_of = |index: &usize, reference: &str| {
            let cluster = &self.clusters[*index];
            let value = match reference.rsplit_once('.') {
                Some(("vars", name)) => cluster.vars.get(name)?.as_str()?,
                Some(("cluster.criteria", name)) => cluster.labels.get(name)?,
                _ => &cluster.name,
            };
            Some(value).filter(|value| value.len() > 1)
        };
        references.sort_by_key(|reference| {
            std::cmp::Reverse(value_of(setting.keys().next().unwrap_or(&0), reference).map(str::len))
        });
        let is_uniform = |setting: &Setting| setting.values().all(|value| Some(value) == setting.values().next());
        let mut result = setting.clone();
        for reference in references {
            let values = BTreeSet::from_iter(setting.keys().map(|index| value_of(index, &reference)));
            if is_uniform(&result) || values.len() < 2 {
                continue;
            }
            let replaced = result.iter().map(|(index, value)| {
                let changed =
                    replace_outside_references(value, value_of(index, &reference)?, &format!("{{{{{reference}}}}}"));
                (changed != *value).then_some((*index, changed))
            });
            result = replaced.collect::<Option<_>>().unwrap_or(result);
        }
        is_uniform(&result).then_some(result)
    }

    /// Returns where to write each value of a setting. `Scope::All` stands for all of `members`.
    fn scopes(&self, setting: &Setting, members: &BTreeSet<usize>, can_be_overridden: bool) -> Vec<(Scope, Value)> {
        let mut groups: Vec<(&Value, BTreeSet<usize>)> = Vec::new();
        for (index, value) in setting {
            match groups.iter_mut().find(|(other, _)| *other == value) {
                Some((_, group)) => drop(group.insert(*index)),
                None => groups.push((value, BTreeSet::from([*index]))),
            }
        }
        let mut scopes = Vec::new();
        for (value, group) in groups {
            let is_default = can_be_overridden && setting.len() == members.len() && group.len() * 2 > members.len();
            match if is_default { Some(Scope::All) } else { self.scope_of(&group, members) } {
                Some(scope) => scopes.push((scope, value.clone())),
                None => scopes.extend(group.iter().map(|index| (Scope::Cluster(*index), value.clone()))),
            }
        }
        scopes
    }

    /// Returns the scope that selects exactly `group` among `members`.
    fn scope_of(&self, group: &BTreeSet<usize>, members: &BTreeSet<usize>) -> Option<Scope> {
        let first = *group.first()?;
        if group == members {
            return Some(Scope::All);
        } else if group.len() == 1 {
            return Some(Scope::Cluster(first));
        }
        let candidates = self.clusters[first].labels.keys().filter_map(|name| {
            let values: BTreeSet<_> =
                group.iter().map(|index| self.clusters[*index].labels.get(name).cloned()).collect::<Option<_>>()?;
            Some((values.len(), Scope::Label(name.clone(), values)))
        });
        candidates.filter(|(_, scope)| self.selected_by(scope, members) == *group).min().map(|(_, scope)| scope)
    }

    fn selected_by(&self, scope: &Scope, members: &BTreeSet<usize>) -> BTreeSet<usize> {
        let Scope::Label(name, values) = scope else { return members.clone() };
        members
            .iter()
            .copied()
            .filter(|index| self.clusters[*index].labels.get(name).is_some_and(|value| values.contains(value)))
            .collect()
    }
}

/// Returns a component's fields, with the values that its files do not have, and with its files after the shared ones.
fn document_of(component: &OldComponent, shared_files: usize) -> Value {
    let mut document = Value::from(component.fields.clone());
    let mut in_files = json!({});
    for (_, content) in &component.values_files {
        merge_values(&mut in_files, content);
    }
    for (path, value) in leaves(&component.values) {
        if path.iter().try_fold(&in_files, |inner, key| inner.get(key)) != Some(value) {
            merge_values(
                &mut document["values"],
                &path.iter().rev().fold(value.clone(), |inner, key| json!({key: inner})),
            );
        }
    }
    if component.values_files.len() > shared_files {
        document["valuesFiles"] =
            component.values_files[shared_files..].iter().map(|(entry, _)| entry.clone()).collect();
    }
    for object in &component.objects {
        // As a string, an object stays whole.
        document[OBJECTS][ObjectId::of(object).to_string()] = yaml::write(object).into();
    }
    document
}

/// Whether values set the field at `path`, or replace one of its parents.
fn overlaps(values: &Value, path: &[String]) -> bool {
    match (values, path) {
        (Value::Object(fields), [key, rest @ ..]) => fields.get(key).is_some_and(|inner| overlaps(inner, rest)),
        _ => true,
    }
}

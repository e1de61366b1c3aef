//! The objects in a folder of the branch's tip.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::Value;

use crate::support::{items, parse_all, text};

pub type Objects = Vec<Arc<Value>>;

pub struct Repository {
    path: PathBuf,
    tip: git2::Oid,
    parsed: BTreeMap<git2::Oid, Objects>,
    /// At the tip.
    built: BTreeMap<String, Option<Objects>>,
}

impl Repository {
    pub fn new(path: PathBuf) -> Self {
        let tip = git2::Repository::open(&path).unwrap().refname_to_id("refs/heads/main").unwrap();
        Self { path, tip, parsed: BTreeMap::new(), built: BTreeMap::new() }
    }

    pub fn fetch(&mut self) -> String {
        let tip = git2::Repository::open(&self.path).unwrap().refname_to_id("refs/heads/main").unwrap();
        if std::mem::replace(&mut self.tip, tip) != tip {
            self.built.clear();
        }
        self.commit()
    }

    pub fn commit(&self) -> String {
        self.tip.to_string()
    }

    /// What a folder's `kustomization.yaml` lists, or else all its YAML. `None` if any of that is missing.
    pub fn build(&mut self, folder: &str) -> Option<Objects> {
        if !self.built.contains_key(folder) {
            let objects = self.read(&git2::Repository::open(&self.path).unwrap(), folder);
            self.built.insert(folder.to_owned(), objects);
        }
        self.built[folder].clone()
    }

    fn read(&mut self, repository: &git2::Repository, path: &str) -> Option<Objects> {
        let mut parts = Vec::new();
        for part in path.split('/').filter(|part| *part != ".") {
            if part == ".." { parts.truncate(parts.len() - 1) } else { parts.push(part) }
        }
        let entry =
            repository.find_commit(self.tip).unwrap().tree().unwrap().get_path(parts.join("/").as_ref()).ok()?;
        let Ok(tree) = repository.find_tree(entry.id()) else {
            let parse = || parse_all(str::from_utf8(repository.find_blob(entry.id()).unwrap().content()).unwrap());
            return Some(
                self.parsed.entry(entry.id()).or_insert_with(|| parse().into_iter().map(Arc::new).collect()).clone(),
            );
        };
        let names: Vec<_> = match self.read(repository, &format!("{path}/kustomization.yaml")) {
            Some(listing) => items(&listing[0]["resources"]).iter().map(|name| text(name).to_owned()).collect(),
            None => {
                let all = tree.iter().map(|file| String::from_utf8_lossy(file.name_bytes()).into_owned());
                all.filter(|name| name.ends_with(".yaml")).collect()
            }
        };
        let mut objects = Vec::new();
        for name in names {
            objects.extend(self.read(repository, &format!("{path}/{name}"))?);
        }
        Some(objects)
    }
}

//! Remembers a group's output by all that went into it, so that a cluster which nobody touched is not planned again.
//! What clusters have in common is held once, in the cache and in memory.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::base::diagnostic::{Diagnostic, Report};
use crate::base::digest::Digest;
use crate::base::memo::Memo;
use crate::base::parallel::FILES_FOR_ONE_CORE;
use crate::base::source::SourceFile;
use crate::compile::build::{Builder, Group, Ingredients};
use crate::compile::emit::emitter::EmitOptions;
use crate::inventory::{Files, Folder, Output, Text};

/// What compiling a group gave.
pub struct Made {
    /// One for each of its clusters.
    pub outputs: Vec<Output>,
    pub ingredients: Ingredients,
    pub warnings: Report,
}

/// The texts of the inventories that a cluster's new output builds on.
#[derive(PartialEq)]
pub struct Heritage<'a> {
    pub inherited: Option<&'a str>,
    pub merged: Option<&'a str>,
    pub is_committed: bool,
}

impl<'a> Heritage<'a> {
    /// That of a cluster with this inventory in the last commit.
    pub fn of(inventory: &'a str) -> Self {
        Self { inherited: Some(inventory), merged: None, is_committed: true }
    }
}

pub struct OutputMemory<'a> {
    builder: &'a Builder<'a>,
    /// A hash of what goes into every cluster.
    common: Digest,
    texts: Memo<Digest, Text>,
    folders: Memo<Digest, Arc<Folder>>,
    sources: Memo<Digest, Arc<SourceFile>>,
}

/// A [`Made`] in the cache. A hash stands for what is kept under it.
#[derive(Serialize, Deserialize)]
struct KeptGroup {
    outputs: Vec<KeptOutput>,
    ingredients: Ingredients,
    warnings: Vec<KeptWarning>,
}

#[derive(Serialize, Deserialize)]
struct KeptOutput {
    files: KeptFiles,
    shared: Vec<(String, Digest)>,
    names: BTreeSet<String>,
}

type KeptFiles = Vec<(String, KeptText)>;

#[derive(Serialize, Deserialize)]
enum KeptText {
    Here(Text),
    Apart(Digest),
}

#[derive(Serialize, Deserialize)]
struct KeptWarning {
    message: String,
    spans: Vec<(Digest, Range<usize>)>,
    hints: Vec<String>,
}

impl<'a> OutputMemory<'a> {
    pub fn new(builder: &'a Builder, options: &EmitOptions) -> Self {
        let EmitOptions { project, target, path, is_tidying } = options;
        let overrides = builder.overrides.digest();
        let common =
            Digest::of_written(&(&project.common_files, overrides, target, path, is_tidying, options.layout_by_size()));
        Self { builder, common, texts: Memo::default(), folders: Memo::default(), sources: Memo::default() }
    }

    /// A large group shares one plan, and emitting from that is as quick as reading the cache.
    pub fn is_worthwhile_for(group: &Group) -> bool {
        const LARGEST: usize = 8;
        group.clusters.len() <= LARGEST
    }

    fn key(&self, group: &Group, heritages: &[Heritage]) -> Digest {
        let mut clusters = Vec::new();
        for (cluster, Heritage { inherited, merged, is_committed }) in group.clusters.iter().zip(heritages) {
            let inventories = [inherited, merged].map(|text| text.map(|text| Digest::of([text])));
            clusters.push((&cluster.name, cluster.node.span.source.digest(), inventories, is_committed));
        }
        Digest::of_written(&(&self.common, &group.files_read, clusters))
    }

    pub fn recall(&self, group: &Group, heritages: &[Heritage]) -> Option<Made> {
        if !Self::is_worthwhile_for(group) {
            return None;
        }
        let KeptGroup { outputs, ingredients, warnings } = self.read(&self.read(&self.key(group, heritages))?)?;
        if !self.builder.still_has(&ingredients) {
            return None;
        }
        let mut made = Made { outputs: Vec::new(), ingredients, warnings: Report::default() };
        for KeptOutput { files, shared, names } in outputs {
            let mut output = Output { files: self.read_files(files)?, shared: BTreeMap::new(), names };
            for (name, digest) in shared {
                output.shared.insert(name, self.read_folder(digest)?);
            }
            made.outputs.push(output);
        }
        for KeptWarning { message, spans, hints } in warnings {
            let mut warning = Diagnostic { hints, ..Diagnostic::warning(message) };
            for (file, range) in spans {
                warning.spans.push(self.sources.get_or_load(&file, || self.read(&file))?.span(range));
            }
            made.warnings.push(warning);
        }
        Some(made)
    }

    fn read_folder(&self, digest: Digest) -> Option<Arc<Folder>> {
        self.folders.get_or_load(&digest, || {
            Some(Arc::new(Folder { files: self.read_files(self.read(&digest)?)?, digest: digest.clone() }))
        })
    }

    fn read_files(&self, kept: KeptFiles) -> Option<Files> {
        let read_one = |(path, text)| match text {
            KeptText::Here(text) => Some((path, text)),
            KeptText::Apart(digest) => Some((path, self.texts.get_or_load(&digest, || self.read(&digest))?)),
        };
        kept.into_par_iter().with_min_len(FILES_FOR_ONE_CORE).map(read_one).collect()
    }

    fn read<T: DeserializeOwned>(&self, key: &Digest) -> Option<T> {
        postcard::from_bytes(&self.builder.world.recall(key)?).ok()
    }

    /// Keeps what was made for each of the `fitting` histories. Its files become those that other clusters hold already.
    pub fn remember(&self, group: &Group, fitting: &[Vec<Heritage>], made: &mut Made) {
        let mut kept = KeptGroup { outputs: Vec::new(), ingredients: made.ingredients.clone(), warnings: Vec::new() };
        for Output { files, shared, names } in &mut made.outputs {
            let shared = shared.iter_mut().map(|(name, folder)| (name.clone(), self.keep_folder(folder))).collect();
            kept.outputs.push(KeptOutput { files: self.keep_files(files), shared, names: names.clone() });
        }
        for Diagnostic { message, spans, hints, .. } in made.warnings.diagnostics() {
            let spans = spans.iter().map(|span| (self.keep_source(&span.source), span.range.clone())).collect();
            kept.warnings.push(KeptWarning { message: message.clone(), spans, hints: hints.clone() });
        }
        let bytes = encoded(&kept);
        let content = Digest::of([&bytes]);
        self.builder.world.remember(&content, &bytes);
        for heritages in fitting {
            self.write(&self.key(group, heritages), &content);
        }
    }

    fn keep_folder(&self, folder: &mut Arc<Folder>) -> Digest {
        let digest = folder.digest.clone();
        *folder = self.folders.get(digest.clone(), || {
            let mut files = folder.files.clone();
            self.write(&digest, &self.keep_files(&mut files));
            Arc::new(Folder { files, digest: digest.clone() })
        });
        digest
    }

    fn keep_files(&self, files: &mut Files) -> KeptFiles {
        let mut kept = KeptFiles::new();
        for (path, text) in files {
            let Some(digest) = text.object_digest().cloned() else {
                kept.push((path.clone(), KeptText::Here(text.clone())));
                continue;
            };
            *text = self.texts.get(digest.clone(), || {
                self.write(&digest, text);
                text.clone()
            });
            kept.push((path.clone(), KeptText::Apart(digest)));
        }
        kept
    }

    fn keep_source(&self, file: &Arc<SourceFile>) -> Digest {
        self.sources.get(file.digest().clone(), || {
            self.write(file.digest(), file);
            file.clone()
        });
        file.digest().clone()
    }

    fn write(&self, key: &Digest, entry: &impl Serialize) {
        self.builder.world.remember(key, &encoded(entry));
    }
}

fn encoded(entry: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(entry).expect("these types have no field of unknown length")
}

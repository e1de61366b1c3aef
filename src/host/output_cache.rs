//! Caches the output of each group of clusters. Identical files are stored once, on disk and in memory.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::cache::{Cache, Section};
use crate::base::diagnostic::{Diagnostic, Report};
use crate::base::digest::Digest;
use crate::base::memo::Memo;
use crate::base::parallel::FILES_FOR_ONE_CORE;
use crate::base::source::SourceFile;
use crate::compile::world::group_output::{GroupOutput, PinnedInputs};
use crate::store::{Files, Folder, Output, Text};

pub struct OutputCache<'a> {
    cache: &'a Cache,
    texts: Memo<Digest, Text>,
    folders: Memo<Digest, Arc<Folder>>,
    sources: Memo<Digest, Arc<SourceFile>>,
}

/// The cached form of a [`GroupOutput`]. Each digest is the key of another cache entry.
#[derive(Serialize, Deserialize)]
struct CachedGroup {
    outputs: Vec<CachedOutput>,
    pinned: PinnedInputs,
    warnings: Vec<CachedWarning>,
}

#[derive(Serialize, Deserialize)]
struct CachedOutput {
    files: CachedFiles,
    shared: Vec<(String, Digest)>,
    names: BTreeSet<String>,
}

type CachedFiles = Vec<(String, CachedText)>;

#[derive(Serialize, Deserialize)]
enum CachedText {
    Inline(Text),
    ByDigest(Digest),
}

#[derive(Serialize, Deserialize)]
struct CachedWarning {
    message: String,
    spans: Vec<(Digest, Range<usize>)>,
    hints: Vec<String>,
    shows_source: bool,
    name: Option<String>,
}

impl<'a> OutputCache<'a> {
    pub fn new(cache: &'a Cache) -> Self {
        Self { cache, texts: Memo::default(), folders: Memo::default(), sources: Memo::default() }
    }

    pub fn get(&self, key: &Digest) -> Option<GroupOutput> {
        let CachedGroup { outputs, pinned, warnings } = self.read(&self.read(key)?)?;
        let mut group = GroupOutput { outputs: Vec::new(), pinned, warnings: Report::default() };
        for CachedOutput { files, shared, names } in outputs {
            let mut output = Output { files: self.read_files(files)?, shared: BTreeMap::new(), names };
            for (name, digest) in shared {
                output.shared.insert(name, self.read_folder(digest)?);
            }
            group.outputs.push(output);
        }
        for CachedWarning { message, spans, hints, shows_source, name } in warnings {
            let mut warning = Diagnostic { hints, shows_source, name, ..Diagnostic::warning(message) };
            for (file, range) in spans {
                warning.spans.push(self.sources.get_or_load(&file, || self.read(&file))?.span(range));
            }
            group.warnings.push(warning);
        }
        Some(group)
    }

    fn read_folder(&self, digest: Digest) -> Option<Arc<Folder>> {
        self.folders.get_or_load(&digest, || {
            Some(Arc::new(Folder { files: self.read_files(self.read(&digest)?)?, digest: digest.clone() }))
        })
    }

    fn read_files(&self, cached: CachedFiles) -> Option<Files> {
        let read_one = |(path, text)| match text {
            CachedText::Inline(text) => Some((path, text)),
            CachedText::ByDigest(digest) => Some((path, self.texts.get_or_load(&digest, || self.read(&digest))?)),
        };
        cached.into_par_iter().with_min_len(FILES_FOR_ONE_CORE).map(read_one).collect()
    }

    fn read<T: DeserializeOwned>(&self, key: &Digest) -> Option<T> {
        self.cache.get(Section::Outputs, key)
    }

    /// Stores `group` under several keys. To save memory, replaces its files with identical ones already loaded.
    pub fn put(&self, keys: &[Digest], group: &mut GroupOutput) {
        let mut cached = CachedGroup { outputs: Vec::new(), pinned: group.pinned.clone(), warnings: Vec::new() };
        for Output { files, shared, names } in &mut group.outputs {
            let shared = shared.iter_mut().map(|(name, folder)| (name.clone(), self.put_folder(folder))).collect();
            cached.outputs.push(CachedOutput { files: self.put_files(files), shared, names: names.clone() });
        }
        for warning in group.warnings.diagnostics() {
            // Every field is named, so that a new one cannot be forgotten here.
            let Diagnostic { message, spans, hints, shows_source, name, severity: _, clusters: _, cause: _ } =
                warning.clone();
            let spans = spans.iter().map(|span| (self.put_source(&span.source), span.range.clone())).collect();
            cached.warnings.push(CachedWarning { message, spans, hints, shows_source, name });
        }
        let bytes = postcard::to_stdvec(&cached).expect("these types have no field of unknown length");
        let content = Digest::of([&bytes]);
        self.cache.put_bytes(Section::Outputs, &content, &bytes);
        for key in keys {
            self.write(key, &content);
        }
    }

    fn put_folder(&self, folder: &mut Arc<Folder>) -> Digest {
        let digest = folder.digest.clone();
        *folder = self.folders.get(digest.clone(), || {
            let mut files = folder.files.clone();
            self.write(&digest, &self.put_files(&mut files));
            Arc::new(Folder { files, digest: digest.clone() })
        });
        digest
    }

    fn put_files(&self, files: &mut Files) -> CachedFiles {
        let mut cached = CachedFiles::new();
        for (path, text) in files {
            let Some(digest) = text.object_digest().cloned() else {
                cached.push((path.clone(), CachedText::Inline(text.clone())));
                continue;
            };
            *text = self.texts.get(digest.clone(), || {
                self.write(&digest, text);
                text.clone()
            });
            cached.push((path.clone(), CachedText::ByDigest(digest)));
        }
        cached
    }

    fn put_source(&self, file: &Arc<SourceFile>) -> Digest {
        self.sources.get(file.digest().clone(), || {
            self.write(file.digest(), file);
            file.clone()
        });
        file.digest().clone()
    }

    fn write(&self, key: &Digest, entry: &impl Serialize) {
        self.cache.put(Section::Outputs, key, entry);
    }
}

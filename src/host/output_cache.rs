//! Caches the output of each group of clusters. Files that clusters have in common are stored once, on disk and in memory.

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

/// A [`GroupOutput`] in the cache. A hash stands for what is kept under it.
#[derive(Serialize, Deserialize)]
struct KeptGroup {
    outputs: Vec<KeptOutput>,
    pinned: PinnedInputs,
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

impl<'a> OutputCache<'a> {
    pub fn new(cache: &'a Cache) -> Self {
        Self { cache, texts: Memo::default(), folders: Memo::default(), sources: Memo::default() }
    }

    pub fn get(&self, key: &Digest) -> Option<GroupOutput> {
        let KeptGroup { outputs, pinned, warnings } = self.read(&self.read(key)?)?;
        let mut made = GroupOutput { outputs: Vec::new(), pinned, warnings: Report::default() };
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
        self.cache.get(Section::Outputs, key)
    }

    /// Stores one output under several keys. Its files are replaced by the equal ones that other clusters hold already.
    pub fn put(&self, keys: &[Digest], made: &mut GroupOutput) {
        let mut kept = KeptGroup { outputs: Vec::new(), pinned: made.pinned.clone(), warnings: Vec::new() };
        for Output { files, shared, names } in &mut made.outputs {
            let shared = shared.iter_mut().map(|(name, folder)| (name.clone(), self.keep_folder(folder))).collect();
            kept.outputs.push(KeptOutput { files: self.keep_files(files), shared, names: names.clone() });
        }
        for Diagnostic { message, spans, hints, .. } in made.warnings.diagnostics() {
            let spans = spans.iter().map(|span| (self.keep_source(&span.source), span.range.clone())).collect();
            kept.warnings.push(KeptWarning { message: message.clone(), spans, hints: hints.clone() });
        }
        let bytes = postcard::to_stdvec(&kept).expect("these types have no field of unknown length");
        let content = Digest::of([&bytes]);
        self.cache.put_bytes(Section::Outputs, &content, &bytes);
        for key in keys {
            self.write(key, &content);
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
        self.cache.put(Section::Outputs, key, entry);
    }
}

//! What goes into a Kustomize build, and what comes out.

use std::fmt;
use std::sync::{Arc, LazyLock};

use regex::Regex;

use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::source::SourceFile;
use crate::base::words::pattern;

/// The names by which Kustomize knows a folder.
pub const KUSTOMIZATION_FILES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Base {
    /// From the project's root.
    Folder(String),
    /// An address that names a commit.
    Remote(String),
}

impl fmt::Display for Base {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Folder(name) | Self::Remote(name)) = self;
        f.write_str(if name.is_empty() { "." } else { name })
    }
}

pub struct Built {
    /// What Kustomize printed.
    pub output: Arc<SourceFile>,
    /// The files that its kustomizations name and that SOPS has encrypted.
    pub encrypted_inputs: Vec<Arc<SourceFile>>,
}

/// Whether Kustomize would fetch an entry.
pub fn is_remote(entry: &str) -> bool {
    static REMOTE: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?i)^(git::|[a-z]+://|[\w.-]+@[\w.-]+[:/]|github\.com[:/])\S*$"));
    REMOTE.is_match(entry)
}

pub fn is_commit(reference: &str) -> bool {
    [40, 64].contains(&reference.len()) && reference.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// A repository has the commit as its `ref`, and the address of one file has it in its path.
pub fn require_commit(address: &str) -> Result<()> {
    let (path, query) = address.split_once('?').unwrap_or((address, ""));
    let mut references =
        query.split('&').filter_map(|each| each.strip_prefix("ref=").or(each.strip_prefix("version=")));
    if references.next().map_or_else(|| path.split('/').any(is_commit), is_commit) {
        return Ok(());
    }
    Diagnostic::error(format!("`{address}` is not pinned to a commit, so its content could change"))
        .hint("end a repository URL with `?ref=FULL_COMMIT_SHA`; for a single file, download and commit it")
        .into()
}

#[cfg(test)]
mod tests {

    use super::*;

    #[test]
    fn only_a_whole_commit_pins_an_address() {
        let commit = "a1".repeat(20);
        for (address, is_pinned) in [
            (format!("https://git.example.com/org/repo//base?ref={commit}"), true),
            (format!("git@git.example.com:org/repo.git/base?timeout=9&version={commit}"), true),
            (format!("https://raw.example.com/org/repo/{commit}/install.yaml"), true),
            (format!("https://git.example.com/{commit}/repo?ref=main"), false),
            ("github.com/org/repo/base?ref=v1.2.3".into(), false),
            ("ssh://git@git.example.com/repo?ref=a1a1a1a".into(), false),
            ("https://example.com/latest/install.yaml".into(), false),
        ] {
            assert_eq!((is_remote(&address), require_commit(&address).is_ok()), (true, is_pinned), "{address}");
        }
        assert!(!is_remote("../base") && !is_remote("app@v2"));
    }
}

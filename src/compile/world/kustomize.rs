//! The input and output of a Kustomize build.

use std::fmt;
use std::sync::{Arc, LazyLock};

use regex::Regex;

use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::source::SourceFile;
use crate::base::words::pattern;

/// The file names that Kustomize looks for in a folder.
pub const KUSTOMIZATION_FILES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Base {
    /// A path relative to the project root.
    Folder(String),
    /// A URL that is pinned to a commit.
    Remote(String),
}

impl fmt::Display for Base {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Folder(name) | Self::Remote(name)) = self;
        f.write_str(if name.is_empty() { "." } else { name })
    }
}

pub struct Built {
    /// The output of `kustomize build`.
    pub output: Arc<SourceFile>,
    /// The SOPS-encrypted files that the kustomization files refer to.
    pub encrypted_inputs: Vec<Arc<SourceFile>>,
}

/// Returns whether Kustomize would fetch an entry over the network.
pub fn is_remote(entry: &str) -> bool {
    static REMOTE: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?i)^(git::|[a-z]+://|[\w.-]+@[\w.-]+[:/]|github\.com[:/])\S*$"));
    REMOTE.is_match(entry)
}

pub fn is_commit(reference: &str) -> bool {
    [40, 64].contains(&reference.len()) && reference.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Fails unless a URL has a full commit SHA: in `ref` for a repository, or in the path for a single file.
pub fn require_commit(url: &str) -> Result<()> {
    let (path, query) = url.split_once('?').unwrap_or((url, ""));
    let mut references =
        query.split('&').filter_map(|each| each.strip_prefix("ref=").or(each.strip_prefix("version=")));
    if references.next().map_or_else(|| path.split('/').any(is_commit), is_commit) {
        return Ok(());
    }
    Diagnostic::error(format!("`{url}` is not pinned to a commit, so its content could change"))
        .hint("end a repository URL with `?ref=FULL_COMMIT_SHA`; for a single file, download and commit it")
        .into()
}

#[cfg(test)]
mod tests {

    use super::*;

    #[test]
    fn only_a_full_commit_sha_pins_a_url() {
        let commit = "a1".repeat(20);
        for (url, is_pinned) in [
            (format!("https://git.example.com/org/repo//base?ref={commit}"), true),
            (format!("git@git.example.com:org/repo.git/base?timeout=9&version={commit}"), true),
            (format!("https://raw.example.com/org/repo/{commit}/install.yaml"), true),
            (format!("https://git.example.com/{commit}/repo?ref=main"), false),
            ("github.com/org/repo/base?ref=v1.2.3".into(), false),
            ("ssh://git@git.example.com/repo?ref=a1a1a1a".into(), false),
            ("https://example.com/latest/install.yaml".into(), false),
        ] {
            assert_eq!((is_remote(&url), require_commit(&url).is_ok()), (true, is_pinned), "{url}");
        }
        assert!(!is_remote("../base") && !is_remote("app@v2"));
    }
}

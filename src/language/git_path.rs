//! A path in another Git repository, written as Kustomize writes one: `URL//PATH?ref=TAG`.

use crate::base::paths::{GIT_PREFIX, inner_path, join_path};

/// A repository at a tag or a commit.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct GitSource {
    pub repository: String,
    /// `repository` with `mirrors` applied.
    pub url: String,
    pub reference: String,
}

impl GitSource {
    /// Returns the repository and the path in it, or `None` if `written` is not of this form.
    pub fn parse(written: &str) -> Option<(Self, &str)> {
        let (address, reference) = written.trim_start_matches("git::").split_once("?ref=")?;
        let after_host = address.find("://").map(|scheme| scheme + "://".len()).or(address.find(':'))?;
        let (repository, path) = match address[after_host..].find("//") {
            Some(slashes) => (&address[..after_host + slashes], &address[after_host + slashes + "//".len()..]),
            None => (address, ""),
        };
        Some((Self { repository: repository.into(), url: repository.into(), reference: reference.into() }, path))
    }

    pub fn lock_key(&self) -> String {
        format!("{}@{}", self.repository, self.reference)
    }

    pub fn of_lock_key(key: &str) -> Option<Self> {
        // A URL may have an `@` before its host, and a tag may have one too.
        let path_start =
            key.find("://").map_or(key.find(':'), |scheme| key[scheme + 3..].find('/').map(|at| at + scheme + 3))?;
        let (repository, reference) = key.split_at(path_start + key[path_start..].find('@')?);
        Some(Self { repository: repository.into(), url: repository.into(), reference: reference[1..].into() })
    }

    /// Returns the name under which the compiler reads a path of the repository. Returns `None` if the path leaves it.
    pub fn path_of(&self, inner: &str) -> Option<String> {
        let name = self.repository.rsplit("://").next().unwrap_or_default().trim_matches('/');
        Some(join_path(&format!("{GIT_PREFIX}{name}@{}", self.reference), &inner_path(inner)?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn path(written: &str) -> Option<String> {
        GitSource::parse(written).and_then(|(source, inner)| source.path_of(inner))
    }

    #[test]
    fn a_url_is_split_into_its_repository_path_and_tag() {
        assert_eq!(path("https://host/a/b.git//crds/*.yaml?ref=v1").unwrap(), "git:host/a/b.git@v1/crds/*.yaml");
        assert_eq!(path("git@host:a/b.git?ref=web/v1").unwrap(), "git:git@host:a/b.git@web/v1");
        assert_eq!(path("https://host/a/b.git//../other?ref=v1"), None);
        assert_eq!(path("crds/all.yaml"), None);
    }
}

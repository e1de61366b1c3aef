//! A temporary repository that holds one commit of another repository.

use std::fs;
use std::path::Path;

use tempfile::TempDir;

use super::command::{GitCommand, error_message};
use crate::base::diagnostic::{Context, Diagnostic, Result};
use crate::compile::world::kustomize::is_commit;
use crate::host::files::private_folder;
use crate::language::GitSource;
use crate::secrets::without_credentials;

const MAX_ARCHIVE_BYTES: usize = 256 << 20;

pub struct Bare {
    folder: TempDir,
    pub commit: String,
}

impl Bare {
    fn new(commit: &str) -> Result<Self> {
        let failure = || "cannot create a temporary repository".to_owned();
        let bare = Self { folder: private_folder().context(failure)?, commit: commit.to_owned() };
        bare.git(&["init", "--quiet", "--bare", "--template="]).text()?;
        // These attributes override the repository's and the user's, which could leave files out or convert them.
        let attributes = "* -export-ignore -export-subst -text -eol -filter -ident -working-tree-encoding\n";
        let info = bare.folder.path().join("info");
        fs::create_dir_all(&info).and_then(|()| fs::write(info.join("attributes"), attributes)).context(failure)?;
        Ok(bare)
    }

    fn git(&self, arguments: &[&str]) -> GitCommand {
        GitCommand::new(self.folder.path(), arguments)
    }

    /// Git runs with the user's credentials.
    pub fn fetch(source: &GitSource) -> Result<Self> {
        let (GitSource { url, reference, .. }, mut bare) = (source, Self::new("")?);
        let wanted = if is_commit(reference) { reference.clone() } else { format!("refs/tags/{reference}") };
        let fetched = bare
            .git(&["fetch", "--quiet", "--depth=1", "--no-tags", "--", url, &wanted])
            .env("LC_ALL", "C")
            .output()?;
        if !fetched.status.success() {
            let cause = without_credentials(&error_message(&fetched));
            if cause.contains("couldn't find remote ref") {
                let error = Diagnostic::error(format!("{} has no tag `{reference}`", source.repository));
                return error.hint("name a tag or a full commit SHA; a branch could change without review").into();
            }
            let error = Diagnostic::unverified(format!("cannot fetch {}\n{cause}", source.lock_key()));
            return error
                .hint(
                    "check the network and your Git credentials, and that `//` separates the repository from the path",
                )
                .into();
        }
        bare.commit = bare.git(&["rev-parse", "FETCH_HEAD^{commit}"]).text()?;
        Ok(bare)
    }

    pub fn of_pack(path: &Path, commit: &str) -> Result<Self> {
        let (bare, pack) = (Self::new(commit)?, fs::read(path).context(|| format!("cannot read {}", path.display()))?);
        bare.git(&["index-pack", "--stdin"]).input(pack).output()?;
        if !bare.git(&["cat-file", "-e", "--end-of-options", commit]).output()?.status.success() {
            let error = Diagnostic::error(format!("{} does not hold the pinned commit", path.display()));
            return error.hint("delete the file, and run `aicr vendor`").into();
        }
        Ok(bare)
    }

    pub fn pack(&self) -> Result<Vec<u8>> {
        self.git(&["pack-objects", "--quiet", "--revs", "--stdout"]).input(format!("{}\n", self.commit)).bytes()
    }

    /// Returns the commit, and a compressed tar archive of its files as they are stored.
    pub fn archive(self, source: &GitSource) -> Result<(String, Vec<u8>)> {
        let archive = self.git(&["archive", "--format=tar", "--end-of-options", &self.commit]).bytes()?;
        if archive.len() > MAX_ARCHIVE_BYTES {
            let message = format!("{} is larger than the limit of {} MiB", source.lock_key(), MAX_ARCHIVE_BYTES >> 20);
            return Diagnostic::error(message).hint("copy the files that you need into the project").into();
        }
        Ok((self.commit, lz4_flex::block::compress_prepend_size(&archive)))
    }
}

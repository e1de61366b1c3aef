//! Fetches and pushes a remote branch with the installed `git`. Never force-pushes.

use std::time::Duration;

use git2::Oid;

use super::command::error_message;
use super::error::GitError;
use super::repository::Git;
use crate::base::diagnostic::Result;
use crate::secrets::without_login;

/// Enough for a dozen concurrent publishers to all succeed.
const MAX_ATTEMPTS: u32 = 20;
/// A concurrent push locks the branch before moving it, so a single rejection may be only a race.
const MAX_REFUSALS_AT_ONE_TIP: u32 = 3;

pub struct Remote<'a> {
    pub git: &'a Git,
    /// A remote's name or URL.
    pub name: &'a str,
    pub branch: &'a str,
}

enum Push {
    Accepted,
    /// The branch has moved to this tip.
    Overtaken(Option<Oid>),
}

impl Remote<'_> {
    /// Fetches the branch and returns its tip, if the branch exists.
    pub fn fetch(&self) -> Result<Option<Oid>> {
        self.fetch_reference(&format!("refs/heads/{}", self.branch))
    }

    /// Fetches the remote's default branch and returns its tip.
    pub fn fetch_default(&self) -> Result<Option<Oid>> {
        self.fetch_reference("HEAD")
    }

    /// Fetches the history that a shallow clone lacks.
    pub fn deepen(&self) -> Result<()> {
        let fetch = self.git.command(&["fetch", "--quiet", "--no-tags", "--unshallow", "--", self.name]);
        fetch.bytes_or(|stderr| GitError::CannotUnshallow { stderr })?;
        Ok(())
    }

    fn fetch_reference(&self, reference: &str) -> Result<Option<Oid>> {
        let listed = self.contact(&["ls-remote", "--", self.name, reference])?;
        let found = listed.lines().filter_map(|line| line.split_once('\t')).find(|(_, name)| *name == reference);
        let Some(Ok(tip)) = found.map(|(id, _)| self.git.parse_id(id)) else { return Ok(None) };
        let is_known = self.git.time_of(tip).is_some();
        if !is_known {
            self.contact(&["fetch", "--quiet", "--no-tags", "--", self.name, reference])?;
        }
        Ok(Some(tip))
    }

    /// Runs a command that reads from the remote, and returns its stdout.
    fn contact(&self, arguments: &[&str]) -> Result<String> {
        let unreachable = |stderr| GitError::Unreachable { remote: without_login(self.name), stderr };
        let printed = self.git.command(arguments).bytes_or(unreachable)?;
        Ok(String::from_utf8_lossy(&printed).into_owned())
    }

    /// Pushes the commit that `prepare` builds on the remote's tip, and retries whenever the tip has moved. `prepare`
    /// returns the commit, if there is anything to push, and a value for the caller. If the push fails, that value goes
    /// to `abandon`.
    pub fn publish<T>(
        &self,
        mut prepare: impl FnMut(Option<Oid>) -> Result<(Option<Oid>, T)>,
        abandon: impl Fn(T) -> Result<()>,
    ) -> Result<T> {
        let mut tip = self.fetch()?;
        for attempt in 1..=MAX_ATTEMPTS {
            let (commit, value) = prepare(tip)?;
            let Some(commit) = commit.filter(|commit| Some(*commit) != tip) else { return Ok(value) };
            let outcome = self.push(commit, tip, attempt);
            if let Ok(Push::Accepted) = outcome {
                return Ok(value);
            }
            abandon(value)?;
            if let Push::Overtaken(new_tip) = outcome? {
                tip = new_tip;
            }
        }
        Err(GitError::KeepsMoving { branch: self.branch.to_owned(), attempts: MAX_ATTEMPTS }.into())
    }

    fn push(&self, commit: Oid, tip: Option<Oid>, attempt: u32) -> Result<Push> {
        let refspec = format!("{commit}:refs/heads/{}", self.branch);
        let mut rejection = String::new();
        for _ in 0..MAX_REFUSALS_AT_ONE_TIP {
            let output = self.git.command(&["push", "--quiet", "--", self.name, &refspec]).output()?;
            if output.status.success() {
                return Ok(Push::Accepted);
            }
            rejection = error_message(&output);
            // The process id adds jitter, so that concurrent publishers retry at different times.
            std::thread::sleep(Duration::from_millis(u64::from(attempt * (20 + std::process::id() % 60))));
            let new_tip = self.fetch()?;
            if new_tip != tip {
                return Ok(Push::Overtaken(new_tip));
            }
        }
        let (remote, branch) = (without_login(self.name), self.branch.to_owned());
        Err(GitError::PushRejected { remote, branch, stderr: rejection }.into())
    }

    /// Merges `tip` into the checked-out commit, so that what is compiled next includes what others have pushed.
    pub fn catch_up(&self, tip: Option<Oid>) -> Result<()> {
        let (git, branch) = (self.git, self.branch.to_owned());
        let is_published = git.head().zip(tip).is_some_and(|(head, tip)| git.contains(tip, head));
        if git.current_branch().is_none() && !is_published {
            return Err(GitError::DetachedHead { branch }.into());
        }
        let Some(tip) = tip else { return Ok(()) };
        if git.head().is_some_and(|head| git.contains(head, tip)) {
            return Ok(());
        }
        if !is_published && git.has_been_at(&branch, tip) {
            return Err(GitError::Rewritten(branch).into());
        }
        let output = git.command(&["merge", "--quiet", "--no-edit", "--ff", &tip.to_string()]).output()?;
        if !output.status.success() {
            git.command(&["merge", "--abort"]).output()?;
            return Err(GitError::MergeFailed { branch, stderr: error_message(&output) }.into());
        }
        Ok(())
    }
}

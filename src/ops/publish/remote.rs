//! A branch of a remote repository, reached through the installed `git`. It is never forced.

use std::time::Duration;

use git2::Oid;

use super::git::{Git, complaint, without_credentials};
use crate::base::diagnostic::{Diagnostic, Result};

/// Enough for every one of a dozen racing publishers to have its turn.
const MAX_ATTEMPTS: u32 = 20;
/// A rival's push holds the branch's lock before it moves the tip, so one refusal proves nothing.
const MAX_REFUSALS_AT_ONE_TIP: u32 = 3;

pub struct Remote<'a> {
    pub git: &'a Git,
    /// A remote's name, or an address.
    pub name: &'a str,
    pub branch: &'a str,
}

impl Remote<'_> {
    /// The name or address, without any credentials in it.
    fn shown(&self) -> String {
        without_credentials(self.name)
    }

    /// Fetches the branch and returns its tip, if the branch exists.
    pub fn fetch(&self) -> Result<Option<Oid>> {
        let reference = format!("refs/heads/{}", self.branch);
        let run = |arguments: &[&str]| {
            let output = self.git.run(&[arguments, &["--", self.name, &reference]].concat(), "")?;
            if output.status.success() {
                return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
            }
            Diagnostic::unverified(format!("cannot reach the remote {}\n{}", self.shown(), complaint(&output)))
                .hint("check `git remote -v`, the network and your credentials; `--remote` names another")
                .into()
        };
        let listed: Result<String> = run(&["ls-remote"]);
        let tip = listed?
            .lines()
            .filter_map(|line| line.split_once('\t'))
            .find(|(_, name)| *name == reference)
            .and_then(|(id, _)| id.parse().ok());
        if tip.is_some_and(|tip| self.git.repository.find_commit(tip).is_err()) {
            run(&["fetch", "--quiet", "--no-tags"])?;
        }
        Ok(tip)
    }

    /// Pushes what `prepare` makes on top of the remote's tip, and starts over whenever that has moved.
    /// `prepare` gives the commit, if there is anything to push, and a value to return.
    pub fn publish<T>(&self, mut prepare: impl FnMut(Option<Oid>) -> Result<(Option<Oid>, T)>) -> Result<T> {
        let mut tip = self.fetch()?;
        let mut refusals = 0;
        for attempt in 1..=MAX_ATTEMPTS {
            let (commit, value) = prepare(tip)?;
            let Some(commit) = commit.filter(|commit| Some(*commit) != tip) else { return Ok(value) };
            let output = self
                .git
                .run(&["push", "--quiet", "--", self.name, &format!("{commit}:refs/heads/{}", self.branch)], "")?;
            if output.status.success() {
                return Ok(value);
            }
            // Rivals wait for different times, since their process ids differ.
            std::thread::sleep(Duration::from_millis(u64::from(attempt * (20 + std::process::id() % 60))));
            let earlier = std::mem::replace(&mut tip, self.fetch()?);
            refusals = if earlier == tip { refusals + 1 } else { 0 };
            if refusals == MAX_REFUSALS_AT_ONE_TIP {
                return Diagnostic::error(format!(
                    "{} rejects the push to {}\n{}",
                    self.shown(),
                    self.branch,
                    complaint(&output)
                ))
                .hint("the branch has not moved, so this is no race: check its protection rules and your access")
                .into();
            }
        }
        Diagnostic::error(format!("the branch {} moved during each of {MAX_ATTEMPTS} attempts to push", self.branch))
            .hint("run again when it is quieter")
            .into()
    }

    /// Brings the checked-out commit up to `tip`, so that what is compiled next includes what others have pushed.
    pub fn catch_up(&self, tip: Option<Oid>) -> Result<()> {
        let git = self.git;
        let is_published = git.head().zip(tip).is_some_and(|(head, tip)| git.contains(tip, head));
        if git.current_branch().is_none() && !is_published {
            return Diagnostic::error(format!(
                "HEAD is detached at a commit that is not on {}, and a push would put it there",
                self.branch
            ))
            .hint("check out the branch, or publish only the output with `--branch NAME`")
            .into();
        }
        let Some(tip) = tip.filter(|tip| !git.head().is_some_and(|head| git.contains(head, *tip))) else {
            return Ok(());
        };
        let output = git.run(&["merge", "--quiet", "--no-edit", "--ff", &tip.to_string()], "")?;
        if output.status.success() {
            return Ok(());
        }
        git.run(&["merge", "--abort"], "")?;
        Diagnostic::error(format!(
            "{} has moved, and cannot be merged into this work tree\n{}",
            self.branch,
            complaint(&output)
        ))
        .hint("run `git pull`, settle what it reports, and compile again")
        .into()
    }
}

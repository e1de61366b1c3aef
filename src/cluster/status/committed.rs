//! Reads the committed output, and checks whether a revision that a controller reports contains it.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

use git2::Oid;

use super::blocker::{Blocker, State};
use crate::base::diagnostic::{Diagnostic, Report, Result, Severity};
use crate::base::paths::join_path;
use crate::compile::load::files::DOCUMENT_FOLDERS;
use crate::compile::load::project::{Project, SETTINGS_FILE};
use crate::host::git::remote::Remote;
use crate::host::git::repository::Git;
use crate::host::workspace::{followed_remote, is_published_elsewhere};
use crate::host::world::Host;
use crate::kubernetes::ObjectId;
use crate::language::{ComponentName, Target};
use crate::publish::baseline::BaselineFinder;
use crate::review::transition::Transition;
use crate::store::baseline::OutputFolder;
use crate::store::snapshot::{Snapshot, Store};
use crate::store::{INVENTORY_FILE, Inventory, SHARED, inventory_path, target_folder};

pub struct Commits<'a> {
    host: &'a Host<'a>,
    git: &'a Git,
    finder: BaselineFinder<'a>,
    /// A remote's name or URL.
    remote: String,
    branch: &'a str,
    /// The newest known commit of the branch that the clusters follow.
    tip: Cell<Option<Oid>>,
    /// The unknown revisions that have already triggered a fetch.
    fetched_for: RefCell<BTreeSet<Oid>>,
}

/// One cluster's output in one commit.
pub struct Committed<'a> {
    commits: &'a Commits<'a>,
    pub commit: Oid,
    pub place: OutputFolder<'a>,
    pub inventory: Inventory,
}

impl<'a> Commits<'a> {
    pub fn new(host: &'a Host<'a>, git: &'a Git, project: &'a Project) -> Self {
        let settings = &project.settings;
        let own_remote = if is_published_elsewhere(project, git) { None } else { followed_remote(project, git) };
        Self {
            host,
            git,
            finder: BaselineFinder::new(host, git, project),
            remote: own_remote.unwrap_or_else(|| settings.repository.clone()),
            branch: &settings.branch,
            tip: Cell::new(None),
            fetched_for: RefCell::default(),
        }
    }

    /// Fetches the followed branch and returns its tip. Returns the local tip if that has unpushed commits.
    pub fn tip(&self, project: &Project, report: &mut Report) -> Result<Option<Oid>> {
        let is_elsewhere = is_published_elsewhere(project, self.git);
        let own = if is_elsewhere { None } else { self.finder.tip_of(self.branch)? };
        let has_no_remote = own.is_some() && self.git.origin_url().is_none();
        let theirs = match if has_no_remote { Ok(None) } else { self.fetch() } {
            Err(errors) if own.is_some() => {
                let hint = "using the newest commit in this clone instead";
                let as_warning = |error| Diagnostic { severity: Severity::Warning, hints: vec![hint.into()], ..error };
                report.merge(errors.map(as_warning));
                None
            }
            fetched => fetched?,
        };
        let is_unpushed = own.zip(theirs).is_some_and(|(own, theirs)| {
            self.git.contains(own, theirs) && self.git.fetched_tip(self.branch) != Some(own)
        });
        self.tip.set(if is_unpushed { own } else { theirs.or(own) });
        Ok(self.tip.get())
    }

    fn fetch(&self) -> Result<Option<Oid>> {
        Remote { git: self.git, name: &self.remote, branch: self.branch }.fetch()
    }

    /// Returns the names of the clusters that have output for any of the controllers.
    pub fn clusters(&self, commit: Oid, targets: &[Target]) -> Result<BTreeSet<String>> {
        let mut names = BTreeSet::new();
        let Some(location) = self.finder.in_commit(Some(commit))? else { return Ok(names) };
        let store = Store { world: self.host, snapshot: location.snapshot };
        for target in targets {
            names.extend(store.names(&target_folder(&location.out, *target))?);
        }
        names.retain(|name| name != SHARED && !name.contains('.'));
        Ok(names)
    }

    pub fn output(&'a self, commit: Oid, target: Target, cluster: &str) -> Result<Option<Committed<'a>>> {
        let Some(location) = self.finder.in_commit(Some(commit))? else { return Ok(None) };
        let store = Store { world: self.host, snapshot: location.snapshot.clone() };
        let place = OutputFolder { folder: target_folder(&location.out, target), store, location };
        let path = inventory_path(&place.folder, cluster);
        let Some(text) = place.store.read(&path)? else { return Ok(None) };
        Ok(Some(Committed { commits: self, commit, place, inventory: Inventory::parse(&path, &text)? }))
    }

    /// Resolves a revision that a controller reports. Fetches once if it is not on the branch, as it may be newer.
    fn resolve(&self, revision: &str) -> Option<Oid> {
        let commit = self.git.parse_id(commit_in(revision)).ok()?;
        if !self.is_on_the_branch(commit) && self.fetched_for.borrow_mut().insert(commit) {
            // If the fetch fails, the commit stays unknown and is never mistaken for the committed output.
            self.tip.set(self.fetch().ok().flatten().or(self.tip.get()));
        }
        self.git.time_of(commit).map(|_| commit)
    }

    /// False for a commit that a force push has removed.
    fn is_on_the_branch(&self, commit: Oid) -> bool {
        self.tip.get().is_some_and(|tip| self.git.contains(tip, commit))
    }
}

/// Returns the commit ID in a revision. Flux writes `BRANCH@sha1:COMMIT`.
fn commit_in(revision: &str) -> &str {
    revision.rsplit(':').next().unwrap_or_default()
}

impl<'a> Committed<'a> {
    fn at(&self, commit: Oid) -> Result<Option<Self>> {
        self.commits.output(commit, self.inventory.target, self.inventory.cluster.as_str())
    }

    /// Returns the output at `revision` if that is a later commit. The controller will never report this commit then.
    pub fn later(&self, revision: &str) -> Result<Option<Self>> {
        match self.commits.resolve(revision) {
            Some(commit) if self.comes_before(commit) => self.at(commit),
            _ => Ok(None),
        }
    }

    fn comes_before(&self, commit: Oid) -> bool {
        commit != self.commit && self.commits.git.contains(commit, self.commit) && self.commits.is_on_the_branch(commit)
    }

    /// Whether `revision` contains this output: for one component, or for the whole cluster if `component` is `None`.
    pub fn is_in(&self, revision: &str, component: Option<&ComponentName>) -> Result<bool> {
        let Some(commit) = self.commits.resolve(revision) else { return Ok(false) };
        if commit == self.commit || self.comes_before(commit) {
            return Ok(true);
        }
        let Some(Self { inventory: before, .. }) = &self.at(commit)? else { return Ok(false) };
        let transition = Transition { before, after: &self.inventory };
        Ok(component.map_or(*before == self.inventory, |component| !transition.changes_stages_of(component)))
    }

    /// Returns the blocker for an object that is still at `revision`. `failure` is the controller's error, or empty.
    pub fn not_fetched(&self, object: &ObjectId, revision: &str, failure: &str) -> Blocker {
        let mut reason = match commit_in(revision) {
            "" => "it has not fetched a commit yet".to_owned(),
            commit if self.commits.resolve(revision).is_none() => {
                format!("it is at {commit:.12}, which is not in this clone")
            }
            commit => format!("it is at {commit:.12}"),
        };
        if !failure.is_empty() {
            reason += &format!(": {failure}");
        }
        let hint =
            format!("make sure that the commit is pushed to {}, which the controller polls", self.commits.branch);
        Blocker::new(State::NotFetched, object, reason).since(self.time()).hint(hint)
    }

    /// Whether a source was committed after the last commit that changed any generated file.
    pub fn has_newer_sources(&self) -> bool {
        const MOST_COMMITS: usize = 50;
        let (git, location) = (self.commits.git, &self.place.location);
        let changes = |commit: Oid, path: &str| git.changes(commit, &join_path(&git.prefix, path));
        let mut newer =
            git.history(self.commit).take(MOST_COMMITS).take_while(|commit| !changes(*commit, &location.out));
        !location.is_on_output_branch
            && newer.any(|commit| DOCUMENT_FOLDERS.iter().chain([&SETTINGS_FILE]).any(|path| changes(commit, path)))
    }

    /// Returns the commit time, in Unix seconds.
    pub fn time(&self) -> Option<i64> {
        self.commits.git.time_of(self.commit)
    }

    /// Returns the time of the last commit that changed the cluster's output.
    pub fn changed_at(&self) -> Option<i64> {
        const MOST_COMMITS: usize = 1000;
        let Snapshot::Commit { folder, .. } = &self.place.location.snapshot else { return None };
        let (git, path) = (self.commits.git, join_path(folder, &self.folder(INVENTORY_FILE)));
        git.time_of(git.history(self.commit).take(MOST_COMMITS).find(|commit| git.changes(*commit, &path))?)
    }

    /// Returns a path in the cluster's output, relative to the project folder.
    pub fn folder(&self, inner: &str) -> String {
        format!("{}/{}/{inner}", self.place.folder, self.inventory.cluster)
    }

    /// Returns the names of the Applications or Kustomizations below the root, without the cluster prefix.
    pub fn children(&self) -> impl Iterator<Item = &str> {
        let ending = if self.inventory.target == Target::Flux { ".stage.yaml" } else { ".yaml" };
        let names =
            self.inventory.files.keys().filter_map(move |path| path.strip_prefix("apps/")?.strip_suffix(ending));
        names.filter(|name| !name.contains('.'))
    }
}

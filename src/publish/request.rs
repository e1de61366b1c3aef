//! The options and results of `aicr compile`.

use crate::language::Target;

/// Where compiled output goes.
pub struct Publishing<'a> {
    pub action: PublishAction,
    /// A branch to use in place of the work tree.
    pub branch: Option<&'a str>,
    /// For a check, a commit whose output is trusted. A cluster that is the same as there is not compiled.
    pub base: Option<&'a str>,
    /// A remote's name or URL.
    pub remote: &'a str,
    /// Whether Git's commit hooks run.
    pub runs_hooks: bool,
    /// Called with each hand-edited file before it is overwritten.
    pub on_overwrite: &'a dyn Fn(&str),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PublishAction {
    /// Only finds the differences.
    Check,
    Write,
    Commit,
    Push,
}

/// How the work tree or the branch differed from the sources.
pub struct Compilation {
    pub target: Target,
    /// The controller's output folder. All paths here are relative to the project.
    pub folder: String,
    pub cluster_count: usize,
    pub changed_files: Vec<ChangedFile>,
    pub hand_edits: Vec<String>,
    /// The folders of the clusters that had no output before.
    pub new_clusters: Vec<String>,
    /// The commit that was made, if any.
    pub commit: Option<String>,
    /// Without `--target`, the other controllers that have output. Each is compiled separately.
    pub(super) other_targets: Vec<Target>,
}

pub struct ChangedFile {
    pub path: String,
    pub is_deleted: bool,
}

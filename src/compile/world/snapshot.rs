//! One state of the project's folder, in which earlier output may be stored.

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Snapshot {
    WorkTree,
    /// A folder of a commit, from the repository's top.
    Commit {
        id: String,
        folder: String,
    },
    /// A branch without commits.
    Empty,
}

//! One state of the project's folder, in which earlier output may be stored.

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Snapshot {
    WorkTree,
    /// The folder in a commit, by the id of its tree.
    GitTree(String),
    /// A branch without commits, or a commit without the folder.
    Empty,
}

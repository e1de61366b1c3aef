//! Progress events for the terminal.

pub enum Progress<'a> {
    /// An operation that may be slow has started.
    Started(&'a str),
    Finished(&'a str),
    /// A slow Git command has started, and may prompt for a password on the terminal.
    HandedToGit(&'a str),
    /// The number of clusters compiled so far.
    Clusters {
        done: usize,
        total: usize,
    },
}

pub type OnProgress<'a> = &'a (dyn Fn(Progress) + Sync);

pub fn during<T>(show: OnProgress, label: &str, work: impl FnOnce() -> T) -> T {
    show(Progress::Started(label));
    let result = work();
    show(Progress::Finished(label));
    result
}

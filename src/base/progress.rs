//! What a person who waits is told.

pub enum Progress<'a> {
    /// Something that may be slow has begun.
    Started(&'a str),
    Finished(&'a str),
    /// Git has begun something slow, and may ask for a password on the terminal.
    HandedToGit(&'a str),
    /// So many clusters have been compiled.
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

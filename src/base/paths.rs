//! Paths as Git writes them: relative, with slashes, on every platform.

use std::path::{Component, Path};

/// Starts a path in another Git repository. Such a path is not relative to any file.
pub const GIT_PREFIX: &str = "git:";

pub fn slashed(path: &Path) -> String {
    path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")
}

/// Joins two parts of a path, either of which may be empty.
pub fn join_path(folder: &str, name: &str) -> String {
    if folder.is_empty() || name.is_empty() { format!("{folder}{name}") } else { format!("{folder}/{name}") }
}

/// Returns the path that leads from a folder to `path`. Both must be relative to the same folder, or absolute.
pub fn relative_path(folder: &Path, path: &Path) -> String {
    let levels_up = folder.ancestors().position(|ancestor| path.starts_with(ancestor)).unwrap_or_default();
    let common = folder.ancestors().nth(levels_up).unwrap_or(folder);
    "../".repeat(levels_up) + &slashed(path.strip_prefix(common).unwrap_or(path))
}

/// Removes `.` segments, and resolves each `..` that follows a name.
pub fn normal_path(text: &str) -> String {
    let mut names: Vec<&str> = Vec::new();
    for name in text.split('/').filter(|name| *name != ".") {
        if name == ".." && names.last().is_some_and(|last| *last != "..") {
            names.pop();
        } else {
            names.push(name);
        }
    }
    names.join("/")
}

/// Normalizes a relative path. Returns `None` if the path could escape its folder.
pub fn inner_path(text: &str) -> Option<String> {
    let mut names = Vec::new();
    for part in Path::new(text).components() {
        match part {
            Component::CurDir => {}
            Component::Normal(name) => names.push(name.to_str()?),
            _ => return None,
        }
    }
    let path = names.join("/");
    // Windows reads `\` as a separator, and Argo CD splits a list of paths at `;`.
    if path.contains(['\\', ';']) { None } else { Some(path) }
}

/// Strips the prefix `start` from a URL, image name or path. The prefix must end at a path segment boundary.
pub fn rest_after<'a>(url: &'a str, start: &str) -> Option<&'a str> {
    let rest = url.strip_prefix(start.trim_end_matches('/'))?;
    (rest.is_empty() || rest.starts_with('/')).then_some(rest)
}

//! Remotes, clones and hooks.

use std::os::unix::fs::PermissionsExt;

use super::Project;

/// Gives a repository a bare `origin`, and returns that one's address.
pub fn with_origin(project: &Project) -> String {
    project.git("clone --quiet --bare --config uploadpack.allowFilter=true . ../origin.git");
    let address = format!("file://{}", project.home.path().join("origin.git").display());
    project.git(&format!("remote add origin {address}"));
    address
}

pub fn clone_of(address: &str, options: &str) -> Project {
    let project = Project::empty();
    project.git(&format!("clone --quiet {options} {address} ."));
    project
}

pub fn script(project: &Project, path: &str, text: &str) {
    project.write(path, &format!("#!/bin/sh\n{text}\n"));
    std::fs::set_permissions(project.root.join(path), std::fs::Permissions::from_mode(0o755)).unwrap();
}

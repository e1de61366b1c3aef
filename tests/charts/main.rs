//! Tests that need Helm. Those in `real` also need third-party charts and recipes. `scripts/test` runs them.

mod fetching;
mod fidelity;
mod fleet;
mod folders;
mod importing;
mod kubeconfig;
mod kustomize;
mod large_fleets;
mod manual;
mod misreading;
mod other_repositories;
mod passwords;
mod platforms;
mod proving;
mod real;
mod rendering;
mod renovate;
mod sops;
#[path = "../support/mod.rs"]
mod support;
mod traps;
mod versions;
mod workflows;

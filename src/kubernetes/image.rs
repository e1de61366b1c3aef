//! Container image references.

use std::sync::LazyLock;

use regex::Regex;

use crate::base::words::pattern;

const DOCKER_HUB: &str = "docker.io";

/// Registries where anyone can publish, so only a path in the registry identifies an owner.
pub const PUBLIC_REGISTRIES: [&str; 7] =
    [DOCKER_HUB, "gcr.io", "ghcr.io", "nvcr.io", "public.ecr.aws", "quay.io", "registry.gitlab.com"];

/// Whether a string is an image reference. A policy's pattern is not, nor is `auto`, which a webhook replaces.
pub fn is_image(text: &str) -> bool {
    static IMAGE: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?-u)^(\w[\w.-]*(:\d+)?/)?[a-z0-9][a-z0-9._/-]*(:\w[\w.-]*)?(@\w+:\w+)?$"));
    IMAGE.is_match(text) && text != "auto"
}

/// Splits an image into its name and its tag or digest, which keeps the leading `:` or `@`. A port is part of the name.
pub fn name_and_tag(image: &str) -> (&str, &str) {
    let last_part = image.rfind('/').map_or(0, |slash| slash + 1);
    image.split_at(image[last_part..].find([':', '@']).map_or(image.len(), |offset| last_part + offset))
}

/// Whether the first segment of an image name is a registry host.
pub fn is_registry(part: &str) -> bool {
    part.contains(['.', ':']) || part == "localhost"
}

/// Expands an image name as a container runtime does: `nginx:1` becomes `docker.io/library/nginx:1`.
pub fn fully_qualified(image: &str) -> String {
    let (registry, path) = image.split_once('/').filter(|(first, _)| is_registry(first)).unwrap_or((DOCKER_HUB, image));
    let registry = canonical_host(registry);
    let is_official = registry == DOCKER_HUB && !path.contains('/');
    format!("{registry}/{}{path}", if is_official { "library/" } else { "" })
}

fn canonical_host(registry: &str) -> &str {
    if ["index.docker.io", "registry-1.docker.io"].contains(&registry) { DOCKER_HUB } else { registry }
}

/// Returns both expansions of an image prefix. On Docker Hub, a single word is either a user or an official image.
pub fn prefixes_in_full(prefix: &str) -> [String; 2] {
    let prefix = prefix.trim_end_matches('/');
    let (first, rest) = prefix.split_at(prefix.find('/').unwrap_or(prefix.len()));
    let plain =
        if is_registry(first) { format!("{}{rest}", canonical_host(first)) } else { format!("{DOCKER_HUB}/{prefix}") };
    let as_image = fully_qualified(&plain);
    [plain, as_image]
}

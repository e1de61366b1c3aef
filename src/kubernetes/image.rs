//! The names of container images.

use std::sync::LazyLock;

use regex::Regex;

use crate::base::words::pattern;

const DOCKER_HUB: &str = "docker.io";

/// Registries on which anyone has an account, so that only a path there is one team's.
pub const PUBLIC_REGISTRIES: [&str; 7] =
    [DOCKER_HUB, "gcr.io", "ghcr.io", "nvcr.io", "public.ecr.aws", "quay.io", "registry.gitlab.com"];

/// Not so a policy's pattern, or `auto`, which a webhook replaces.
pub fn is_image(text: &str) -> bool {
    static IMAGE: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?-u)^(\w[\w.-]*(:\d+)?/)?[a-z0-9][a-z0-9._/-]*(:\w[\w.-]*)?(@\w+:\w+)?$"));
    IMAGE.is_match(text) && text != "auto"
}

/// A digest counts as a tag, and a registry's port does not. The tag keeps its `:` or `@`.
pub fn name_and_tag(image: &str) -> (&str, &str) {
    let last_part = image.rfind('/').map_or(0, |slash| slash + 1);
    image.split_at(image[last_part..].find([':', '@']).map_or(image.len(), |offset| last_part + offset))
}

/// Whether the first part of a name is a registry's address.
pub fn is_registry(part: &str) -> bool {
    part.contains(['.', ':']) || part == "localhost"
}

/// As a container runtime reads it: `nginx:1` is `docker.io/library/nginx:1`.
pub fn in_full(image: &str) -> String {
    let (registry, path) = image.split_once('/').filter(|(first, _)| is_registry(first)).unwrap_or((DOCKER_HUB, image));
    let registry = usual_name_of(registry);
    let is_official = registry == DOCKER_HUB && !path.contains('/');
    format!("{registry}/{}{path}", if is_official { "library/" } else { "" })
}

fn usual_name_of(registry: &str) -> &str {
    if ["index.docker.io", "registry-1.docker.io"].contains(&registry) { DOCKER_HUB } else { registry }
}

/// What the start of a name can stand for. On Docker Hub one word is an account, or an official image.
pub fn prefixes_in_full(prefix: &str) -> [String; 2] {
    let prefix = prefix.trim_end_matches('/');
    let (first, rest) = prefix.split_at(prefix.find('/').unwrap_or(prefix.len()));
    let plain =
        if is_registry(first) { format!("{}{rest}", usual_name_of(first)) } else { format!("{DOCKER_HUB}/{prefix}") };
    let as_image = in_full(&plain);
    [plain, as_image]
}

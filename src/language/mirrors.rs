//! The `images` setting: mirrors to pull from instead of the original registries.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::base::paths::rest_after;
use crate::kubernetes::image::{PUBLIC_REGISTRIES, fully_qualified, name_and_tag, prefixes_in_full};

/// A map from image prefix to mirror prefix.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct ImageMirrors(pub BTreeMap<String, String>);

impl ImageMirrors {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns the image's name in its mirror. `None` if no prefix matches, or if the image is already in a mirror.
    pub fn mirrored(&self, image: &str) -> Option<String> {
        let full = fully_qualified(image);
        let (name, tag) = name_and_tag(&full);
        let matching = self.0.iter().filter_map(|(prefix, mirror)| Some((after_prefix(name, prefix)?, mirror)));
        let (rest, mirror) = matching.min_by_key(|(rest, _)| rest.len())?;
        // A mirror may itself match a prefix, as `docker.io/ours` matches `docker.io`.
        let is_mirrored = self.0.values().filter_map(|each| after_prefix(name, each)).any(|own| own.len() < rest.len());
        (!is_mirrored).then(|| format!("{}{rest}{tag}", mirror.trim_end_matches('/')))
    }

    /// Whether an image is in a mirror, or in the same private registry as a mirror.
    pub fn serve(&self, image: &str) -> bool {
        let full = fully_qualified(image);
        let contains_image = |mirror: &String| {
            let private_registry = mirror.split('/').next().filter(|registry| !PUBLIC_REGISTRIES.contains(registry));
            after_prefix(name_and_tag(&full).0, private_registry.unwrap_or(mirror)).is_some()
        };
        self.mirrored(image).is_none() && self.0.values().any(contains_image)
    }
}

fn after_prefix<'a>(name: &'a str, prefix: &str) -> Option<&'a str> {
    prefixes_in_full(prefix).iter().find_map(|each| rest_after(name, each))
}

#[cfg(test)]
mod tests {

    use super::*;

    #[test]
    fn the_longest_prefix_of_whole_parts_wins_and_short_names_count() {
        let mirrors = [
            ("nvcr.io", "m.example/nvcr/"),
            ("nvcr.io/nvidia/k8s", "m.example/k8s"),
            ("docker.io", "docker.io/ours"),
            ("redis", "m.example/cache"),
            ("bitnami", "m.example/b"),
            ("localhost:5000", "m.example"),
        ];
        let mirrors = ImageMirrors(mirrors.into_iter().map(|(from, to)| (from.into(), to.into())).collect());
        for (image, expected) in [
            ("nvcr.io/nvidia/k8s/a:1@sha256:ab", "m.example/k8s/a:1@sha256:ab"),
            ("nvcr.io/nvidia/k8s-plugin", "m.example/nvcr/nvidia/k8s-plugin"),
            ("nginx:1", "docker.io/ours/library/nginx:1"),
            ("index.docker.io/pytorch/pytorch", "docker.io/ours/pytorch/pytorch"),
            ("docker.io/redis:7", "m.example/cache:7"),
            ("bitnami/kubectl", "m.example/b/kubectl"),
            ("localhost:5000/a:1", "m.example/a:1"),
            ("ours/library/nginx:1", ""),
            ("nvcr.io.example.com/a", ""),
        ] {
            assert_eq!(mirrors.mirrored(image).unwrap_or_default(), expected);
        }
        let mirrors =
            ImageMirrors([("a.io", "ghcr.io/ours"), ("b.io", "m.example/b")].map(|(a, b)| (a.into(), b.into())).into());
        let served =
            ["ghcr.io/ours/x:1", "m.example/own", "ghcr.io/theirs/x", "a.io/x"].map(|image| mirrors.serve(image));
        assert_eq!(served, [true, true, false, false]);
    }
}

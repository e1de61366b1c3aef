//! The logins that `helm repo add`, `helm registry login` and `docker login` have stored.

use std::fs;
use std::path::PathBuf;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use docker_credential::DockerCredential;

use crate::base::json::{items, text};
use crate::base::yaml;

/// A file of Helm's configuration, unless `variable` names another.
fn helm_file(variable: &str, name: &str) -> Option<PathBuf> {
    let named = |variable: &str| std::env::var_os(variable).map(PathBuf::from);
    let of_all_programs = || Some(named("XDG_CONFIG_HOME").or(dirs::preference_dir())?.join("helm"));
    named(variable).or_else(|| Some(named("HELM_CONFIG_HOME").or_else(of_all_programs)?.join(name)))
}

fn basic(user: &str, password: &str) -> String {
    format!("Basic {}", STANDARD.encode(format!("{user}:{password}")))
}

/// The `Authorization` header for an HTTP repository.
pub fn for_repository(address: &str) -> Option<String> {
    let file = fs::read_to_string(helm_file("HELM_REPOSITORY_CONFIG", "repositories.yaml")?).ok()?;
    let added = yaml::read_value("repositories.yaml", &file).ok()?;
    let is_it = |each: &&serde_json::Value| {
        text(&each["url"]).trim_end_matches('/') == address && !text(&each["password"]).is_empty()
    };
    let entry = items(&added["repositories"]).iter().find(is_it)?;
    Some(basic(text(&entry["username"]), text(&entry["password"])))
}

/// The `Authorization` header for a registry, or for its token service.
pub fn for_registry(host: &str) -> Option<String> {
    let of_helm = helm_file("HELM_REGISTRY_CONFIG", "registry/config.json")
        .and_then(|path| docker_credential::get_credential_from_reader(fs::File::open(path).ok()?, host).ok());
    match of_helm.or_else(|| docker_credential::get_credential(host).ok())? {
        DockerCredential::UsernamePassword(user, password) => Some(basic(&user, &password)),
        // Azure's registries take it as the password of this user.
        DockerCredential::IdentityToken(token) => Some(basic("00000000-0000-0000-0000-000000000000", &token)),
    }
}

//! Reads the credentials that `helm registry login` and `docker login` have stored.

use std::fs;
use std::path::PathBuf;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use docker_credential::DockerCredential;

/// Returns the path of a Helm configuration file. The environment variable `variable` overrides it.
fn helm_file(variable: &str, name: &str) -> Option<PathBuf> {
    let named = |variable: &str| std::env::var_os(variable).map(PathBuf::from);
    let default_home = || Some(named("XDG_CONFIG_HOME").or(dirs::preference_dir())?.join("helm"));
    named(variable).or_else(|| Some(named("HELM_CONFIG_HOME").or_else(default_home)?.join(name)))
}

fn basic(user: &str, password: &str) -> String {
    format!("Basic {}", STANDARD.encode(format!("{user}:{password}")))
}

/// Returns the `Authorization` header for an OCI registry or its token service.
pub fn for_registry(host: &str) -> Option<String> {
    let from_helm = helm_file("HELM_REGISTRY_CONFIG", "registry/config.json")
        .and_then(|path| docker_credential::get_credential_from_reader(fs::File::open(path).ok()?, host).ok());
    match from_helm.or_else(|| docker_credential::get_credential(host).ok())? {
        DockerCredential::UsernamePassword(user, password) => Some(basic(&user, &password)),
        // Azure Container Registry accepts an identity token as this user's password.
        DockerCredential::IdentityToken(token) => Some(basic("00000000-0000-0000-0000-000000000000", &token)),
    }
}

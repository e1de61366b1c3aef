//! The URLs of OCI registries that hold charts.

/// A chart repository that starts with `oci://`, or with `oci+http://` for a registry without TLS.
pub struct Registry<'a> {
    /// The host and path, without the scheme.
    pub location: &'a str,
    pub is_plain_http: bool,
}

impl<'a> Registry<'a> {
    /// Returns `None` for any other URL.
    pub fn parse(url: &'a str) -> Option<Self> {
        let (scheme, location) = url.split_once("://").filter(|(scheme, _)| ["oci", "oci+http"].contains(scheme))?;
        Some(Self { location, is_plain_http: scheme == "oci+http" || is_loopback(location) })
    }
}

/// Whether a server is on this machine. Like other container tools, aicr uses plain HTTP for such a registry.
pub fn is_loopback(location: &str) -> bool {
    matches!(location.split([':', '/']).next(), Some("localhost" | "127.0.0.1"))
}

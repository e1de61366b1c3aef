//! Lets rustls present X.509 v1 client certificates, which `openssl x509 -req` creates and kubectl accepts.
//!
//! rustls cannot parse v1, and parses the client's certificate only to check that it matches the private key. It skips
//! that check for a key that does not expose its public key. The server still verifies both.

use std::sync::Arc;

use rustls::crypto::{CryptoProvider, KeyProvider, ring};
use rustls::pki_types::PrivateKeyDer;
use rustls::sign::{Signer, SigningKey};
use rustls::{SignatureAlgorithm, SignatureScheme};

pub fn allow_v1_client_certificates() {
    // This fails only if a provider is already installed.
    let _ = CryptoProvider { key_provider: &OpaqueKeys, ..ring_provider() }.install_default();
}

#[expect(deprecated, reason = "it is the one that the kube crate is built with")]
fn ring_provider() -> CryptoProvider {
    ring::default_provider()
}

#[derive(Debug)]
struct OpaqueKeys;

impl KeyProvider for OpaqueKeys {
    fn load_private_key(&self, key: PrivateKeyDer<'static>) -> Result<Arc<dyn SigningKey>, rustls::Error> {
        Ok(Arc::new(OpaqueKey(ring_provider().key_provider.load_private_key(key)?)))
    }
}

#[derive(Debug)]
struct OpaqueKey(Arc<dyn SigningKey>);

impl SigningKey for OpaqueKey {
    fn choose_scheme(&self, offered: &[SignatureScheme]) -> Option<Box<dyn Signer>> {
        self.0.choose_scheme(offered)
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        self.0.algorithm()
    }
}

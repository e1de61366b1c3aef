//! Lets rustls present an X.509 v1 client certificate, as `openssl x509 -req` signs and kubectl presents.
//!
//! rustls parses a client's own certificate only to compare it with the key, and cannot parse such a one.
//! It skips the comparison for a key that does not show its public half. The server still checks both.

use std::sync::Arc;

use rustls::crypto::{CryptoProvider, KeyProvider, ring};
use rustls::pki_types::PrivateKeyDer;
use rustls::sign::{Signer, SigningKey};
use rustls::{SignatureAlgorithm, SignatureScheme};

pub fn take_any_client_certificate() {
    // It fails only if it has been done.
    let _ = CryptoProvider { key_provider: &OpaqueKeys, ..usual_provider() }.install_default();
}

#[expect(deprecated, reason = "it is the one that the kube crate is built with")]
fn usual_provider() -> CryptoProvider {
    ring::default_provider()
}

#[derive(Debug)]
struct OpaqueKeys;

impl KeyProvider for OpaqueKeys {
    fn load_private_key(&self, key: PrivateKeyDer<'static>) -> Result<Arc<dyn SigningKey>, rustls::Error> {
        Ok(Arc::new(OpaqueKey(usual_provider().key_provider.load_private_key(key)?)))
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

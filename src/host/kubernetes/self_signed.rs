//! Connects to an API server whose certificate is its own CA, as `openssl req -x509` creates it.
//!
//! kubectl accepts such a certificate. rustls refuses any CA as a server's certificate, and kube has no setting for it.

use std::sync::Arc;

use http::{Request, Response};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use kube::Config;
use kube::client::{Body, ConfigExt};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use tower::util::BoxService;
use tower::{BoxError, ServiceBuilder};

type Service = BoxService<Request<Body>, Response<hyper::body::Incoming>, BoxError>;

/// Returns `None` unless a CA of the kubeconfig is also issued for the server's name.
pub fn client(config: &Config) -> Result<Option<Service>, BoxError> {
    let host = config.tls_server_name.as_deref().or(config.cluster_url.host()).unwrap_or_default();
    let Ok(name) = ServerName::try_from(host.trim_matches(['[', ']']).to_owned()) else { return Ok(None) };
    let authorities: Vec<_> = config.root_cert.iter().flatten().cloned().map(CertificateDer::from).collect();
    let is_for_server = |certificate: &&CertificateDer| {
        ParsedCertificate::try_from(*certificate).is_ok_and(|parsed| verify_server_name(&parsed, &name).is_ok())
    };
    let own: Vec<_> = authorities.iter().filter(is_for_server).filter(|each| may_serve(each)).cloned().collect();
    if own.is_empty() || config.accept_invalid_certs || config.proxy_url.is_some() {
        return Ok(None);
    }
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(authorities);
    let mut tls = config.rustls_client_config()?;
    let usual = WebPkiServerVerifier::builder_with_provider(roots.into(), tls.crypto_provider().clone()).build()?;
    let verifier = Verifier { own, usual };
    tls.dangerous().set_certificate_verifier(Arc::new(verifier));
    let connector = hyper_rustls::HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
    let connector = connector.with_server_name_resolver(hyper_rustls::FixedServerNameResolver::new(name));
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(Client::builder(TokioExecutor::new()).build(connector.enable_http1().build()));
    Ok(Some(BoxService::new(service)))
}

/// Whether a certificate has no extended key usage, or lists server authentication there.
fn may_serve(certificate: &[u8]) -> bool {
    const EXTENDED_KEY_USAGE: &[u8] = b"\x06\x03\x55\x1d\x25";
    const SERVER_AUTHENTICATION: &[u8] = b"\x06\x08\x2b\x06\x01\x05\x05\x07\x03\x01";
    let has = |object_id: &[u8]| certificate.windows(object_id.len()).any(|bytes| bytes == object_id);
    !has(EXTENDED_KEY_USAGE) || has(SERVER_AUTHENTICATION)
}

#[derive(Debug)]
struct Verifier {
    /// The trusted certificates that name the server.
    own: Vec<CertificateDer<'static>>,
    usual: Arc<WebPkiServerVerifier>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self.usual.verify_server_cert(certificate, intermediates, name, ocsp, now) {
            // The dates are checked first, and an expired certificate has another error.
            Err(Error::InvalidCertificate(CertificateError::Other(cause)))
                if cause.0.downcast_ref() == Some(&webpki::Error::CaUsedAsEndEntity)
                    && self.own.contains(certificate) =>
            {
                Ok(ServerCertVerified::assertion())
            }
            other => other,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.usual.supported_verify_schemes()
    }
}

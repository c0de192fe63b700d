use std::sync::Arc;

use anyhow::Result;
use k8s_openapi::api::core::v1::Secret;
use rcgen::{
    BasicConstraints, Certificate, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair,
};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use serde_json::json;
use tokio_rustls::TlsAcceptor;

/// A certificate authority for mutual TLS.
#[derive(Debug)]
pub struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    /// One with a new key.
    pub fn new(name: &str) -> Result<Self> {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, name);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Ok(Self(CertifiedIssuer::self_signed(params, KeyPair::generate()?)?))
    }

    /// A client's Secret with a certificate from this authority, which trusts `server`.
    pub fn client_secret(&self, name: &str, server: &Self) -> Result<Secret> {
        let (certificate, key) = self.issue("operator.invalid")?;
        Ok(serde_json::from_value(json!({
            "metadata": {"name": name},
            "type": "kubernetes.io/tls",
            "stringData": {
                "ca.crt": server.0.pem(),
                "tls.crt": certificate.pem(),
                "tls.key": key.serialize_pem(),
            },
        }))?)
    }

    /// Demands a client certificate. Its own names no pod, since real nodes all share one.
    pub(super) fn acceptor(&self) -> Result<TlsAcceptor> {
        self.acceptor_named("elsewhere.invalid")
    }

    /// Demands a client certificate, and shows one for `host`.
    #[allow(deprecated, reason = "loopback needs no post-quantum key exchange")]
    pub fn acceptor_named(&self, host: &str) -> Result<TlsAcceptor> {
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let mut roots = RootCertStore::empty();
        roots.add(self.0.der().clone())?;
        let clients = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
        let (certificate, key) = self.issue(host)?;
        let key = PrivatePkcs8KeyDer::from(key.serialize_der());
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(clients.build()?)
            .with_single_cert(vec![certificate.der().clone()], key.into())?;
        Ok(Arc::new(config).into())
    }

    fn issue(&self, name: &str) -> Result<(Certificate, KeyPair)> {
        let key = KeyPair::generate()?;
        Ok((CertificateParams::new([name.to_owned()])?.signed_by(&key, &self.0)?, key))
    }
}

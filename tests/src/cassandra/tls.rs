use std::sync::Arc;

use anyhow::{Context, Result};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, SigningKey,
};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::server::WebPkiClientVerifier;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{RootCertStore, ServerConfig};
use serde_json::json;
use tokio_rustls::TlsAcceptor;

/// A certificate authority for mutual TLS.
#[derive(Debug)]
pub struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    version_1: bool,
}

impl Authority {
    /// One with a new key.
    pub fn new(name: &str) -> Result<Self> {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, name);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate()?)?;
        Ok(Self { issuer, version_1: false })
    }

    /// One that issues X.509 v1 certificates, as `openssl x509 -req` can.
    pub fn of_version_1(name: &str) -> Result<Self> {
        Ok(Self { version_1: true, ..Self::new(name)? })
    }

    /// A client's Secret with a certificate from this authority, which trusts `server`.
    pub fn client_secret(&self, name: &str, server: &Self) -> Result<Secret> {
        let (certificate, key) = self.issue("operator.invalid")?;
        Ok(serde_json::from_value(json!({
            "metadata": {"name": name},
            "type": "kubernetes.io/tls",
            "stringData": {
                "ca.crt": server.issuer.pem(),
                "tls.crt": pem(&certificate),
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
        roots.add(self.issuer.der().clone())?;
        let clients = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
        let (certificate, key) = self.issue(host)?;
        let key = PrivatePkcs8KeyDer::from(key.serialize_der());
        // Unlike `with_single_cert`, this does not parse the certificate.
        let key = provider.key_provider.load_private_key(key.into())?;
        let identity = SingleCertAndKey::from(CertifiedKey::new(vec![certificate.into()], key));
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(clients.build()?)
            .with_cert_resolver(Arc::new(identity));
        Ok(Arc::new(config).into())
    }

    /// A certificate in DER, and its key.
    fn issue(&self, name: &str) -> Result<(Vec<u8>, KeyPair)> {
        let key = KeyPair::generate()?;
        if !self.version_1 {
            let certificate =
                CertificateParams::new([name.to_owned()])?.signed_by(&key, &self.issuer)?;
            return Ok((certificate.der().to_vec(), key));
        }
        // rcgen writes only v3. One with no extensions is v1 once its first field, the version, is gone.
        let modern = CertificateParams::default().signed_by(&key, &self.issuer)?;
        let (fields, rest) = split(split(modern.der())?.0)?;
        let signed = element(SEQUENCE, split(fields)?.1);
        let algorithm = element(SEQUENCE, split(rest)?.0);
        let signature = element(BIT_STRING, &[vec![0], self.issuer.key().sign(&signed)?].concat());
        Ok((element(SEQUENCE, &[signed, algorithm, signature].concat()), key))
    }
}

const SEQUENCE: u8 = 0x30;
const BIT_STRING: u8 = 0x03;

/// The content of the first DER element, and what follows that element.
fn split(der: &[u8]) -> Result<(&[u8], &[u8])> {
    let parts = match der {
        [_, 0x82, high, low, rest @ ..] => {
            rest.split_at_checked(u16::from_be_bytes([*high, *low]).into())
        }
        [_, 0x81, length, rest @ ..] | [_, length, rest @ ..] => {
            rest.split_at_checked((*length).into())
        }
        _ => None,
    };
    parts.context("the DER is cut short")
}

fn element(tag: u8, content: &[u8]) -> Vec<u8> {
    let head = match (content.len() as u16).to_be_bytes() {
        [0, length @ ..0x80] => vec![tag, length],
        [0, length] => vec![tag, 0x81, length],
        [high, low] => vec![tag, 0x82, high, low],
    };
    [&head, content].concat()
}

fn pem(der: &[u8]) -> String {
    let base64 = json!(ByteString(der.to_vec()));
    let base64 = base64.as_str().unwrap_or_default();
    format!("-----BEGIN CERTIFICATE-----\n{base64}\n-----END CERTIFICATE-----\n")
}

use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::{ClientConfig, RootCertStore};

use super::Error;
use super::verifier::{Check, Verifier};

/// How to speak TLS to a pod: whom to trust, and which certificate to show.
///
/// By default the pod's certificate must come from the CA and name the pod's IP. Few do name it,
/// so most callers want [`server_name`](Self::server_name) or [`any_name`](Self::any_name). The
/// system's CAs are never trusted. The client's certificate, and a server's that is verified, must be
/// X.509 v3.
///
/// ```
/// use k8s_openapi::api::core::v1::Secret;
/// use kube_tasks::http::{Error, PodHttp, Tls};
///
/// fn client(secret: &Secret) -> Result<PodHttp, Error> {
///     PodHttp::builder().port("admin").tls(Tls::from_secret(secret)?.any_name()).build()
/// }
/// ```
///
/// # The crypto provider
///
/// TLS uses the process's default rustls provider, which is the application's choice. Making a
/// `kube::Client` with rustls installs one. Without one, only plain HTTP works:
///
/// ```standalone_crate
/// use kube_tasks::http::{PodHttp, Tls};
///
/// let plain = PodHttp::builder().port(8443);
/// assert!(plain.clone().build().is_ok());
///
/// let secure = plain.tls(Tls::insecure());
/// assert!(secure.clone().build().unwrap_err().to_string().contains("install_default"));
///
/// # #[allow(deprecated)]
/// rustls::crypto::ring::default_provider().install_default().unwrap();
/// assert!(secure.build().is_ok());
/// ```
#[derive(Clone)]
#[must_use]
pub struct Tls {
    ca: Option<Vec<u8>>,
    identity: Option<(Vec<u8>, Vec<u8>)>,
    server_name: Option<String>,
    check: Check,
}

impl Tls {
    /// Trusts the CA certificates in `pem`, and no others.
    pub fn with_ca(pem: impl AsRef<[u8]>) -> Self {
        Self { ca: Some(pem.as_ref().to_vec()), check: Check::ChainAndName, ..Self::insecure() }
    }

    /// Encrypts, but accepts any certificate. Whoever is on the path can pose as the pod.
    pub fn insecure() -> Self {
        Self { ca: None, identity: None, server_name: None, check: Check::Nothing }
    }

    /// Shows the `tls.crt` and `tls.key` of a `kubernetes.io/tls` Secret, and trusts its `ca.crt`.
    ///
    /// A Secret without `ca.crt` needs [`ca`](Self::ca) or
    /// [`skip_verification`](Self::skip_verification). The values are copied: after a rotation,
    /// build a new client.
    ///
    /// # Errors
    ///
    /// If `tls.crt` or `tls.key` is missing or empty.
    pub fn from_secret(secret: &Secret) -> Result<Self, Error> {
        let optional = |key: &str| {
            let value = secret.data.as_ref()?.get(key)?;
            (!value.0.is_empty()).then(|| value.0.clone())
        };
        let required = |key: &str| {
            let name = secret.metadata.name.as_deref().unwrap_or_default();
            optional(key).ok_or_else(|| Error::invalid(format!("Secret {name:?} has no {key}")))
        };
        let identity = Some((required("tls.crt")?, required("tls.key")?));
        Ok(Self { ca: optional("ca.crt"), identity, server_name: None, check: Check::ChainAndName })
    }

    /// Trusts the CA certificates in `pem` instead, and verifies again if that was off.
    pub fn ca(mut self, pem: impl AsRef<[u8]>) -> Self {
        self.ca = Some(pem.as_ref().to_vec());
        if self.check == Check::Nothing {
            self.check = Check::ChainAndName;
        }
        self
    }

    /// Shows this client certificate, followed by any intermediates, to a pod that asks for one.
    pub fn identity(self, chain_pem: impl AsRef<[u8]>, key_pem: impl AsRef<[u8]>) -> Self {
        Self { identity: Some((chain_pem.as_ref().to_vec(), key_pem.as_ref().to_vec())), ..self }
    }

    /// Asks for this name by SNI, and expects it in the certificate instead of the pod's IP.
    pub fn server_name(self, name: impl Into<String>) -> Self {
        Self { server_name: Some(name.into()), ..self }
    }

    /// Verifies the chain but not the name, so any server with a certificate from the CA passes.
    pub fn any_name(self) -> Self {
        Self { check: Check::Chain, ..self }
    }

    /// Accepts any certificate, as [`Tls::insecure`] does, but keeps the other settings.
    pub fn skip_verification(self) -> Self {
        Self { check: Check::Nothing, ..self }
    }

    pub(super) fn is_encryption_only(&self) -> bool {
        self.check == Check::Nothing && self.identity.is_none() && self.server_name.is_none()
    }

    pub(super) fn fixed_name(&self) -> Result<Option<ServerName<'static>>, Error> {
        let parse = |name: &String| {
            ServerName::try_from(name.clone())
                .map_err(|_| Error::invalid(format!("{name:?} is not a TLS server name")))
        };
        self.server_name.as_ref().map(parse).transpose()
    }

    pub(super) fn client_config(&self) -> Result<ClientConfig, Error> {
        // `ClientConfig::builder` would panic here.
        let provider = CryptoProvider::get_default().ok_or_else(|| {
            Error::invalid(
                "TLS needs a rustls crypto provider: call CryptoProvider::install_default first",
            )
        })?;
        let verifier = Verifier {
            check: self.check,
            roots: self.roots()?,
            algorithms: provider.signature_verification_algorithms,
        };
        let config = ClientConfig::builder_with_provider(Arc::clone(provider))
            .with_safe_default_protocol_versions()
            .map_err(|error| Error::invalid(format!("the crypto provider is unusable: {error}")))?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));

        let Some((chain, key)) = &self.identity else {
            return Ok(config.with_no_client_auth());
        };
        let key = PrivateKeyDer::from_pem_slice(key)
            .map_err(|_| Error::invalid("the client key is not an unencrypted PEM private key"))?;
        let chain = certificates("the client certificate", chain)?;
        config.with_client_auth_cert(chain, key).map_err(|error| {
            let other = || format!("the client certificate or key is unusable: {error}");
            Error::invalid(outdated("client", &error.to_string()).unwrap_or_else(other))
        })
    }

    fn roots(&self) -> Result<RootCertStore, Error> {
        let mut roots = RootCertStore::empty();
        if self.check != Check::Nothing {
            let pem = self.ca.as_ref().ok_or_else(|| {
                Error::invalid("there is no CA (ca.crt) to verify the server's certificate with")
            })?;
            for certificate in certificates("the CA", pem)? {
                let added = roots.add(certificate);
                added.map_err(|error| Error::invalid(format!("the CA is unusable: {error}")))?;
            }
        }
        Ok(roots)
    }
}

/// The cause and the cure, if rustls's `error` is about the version of a certificate. Only its text
/// tells, since the type inside belongs to a crate that rustls does not export.
pub(super) fn outdated(side: &str, error: &str) -> Option<String> {
    let cure = "issue it again as v3, for example with openssl x509 -req -extfile";
    (error.contains("UnsupportedCertVersion"))
        .then(|| format!("the {side} certificate is X.509 v1, which is not supported; {cure}"))
}

fn certificates(what: &str, pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, Error> {
    // The parser's error quotes its input, which may be a key in the wrong place.
    match CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>() {
        Ok(certificates) if !certificates.is_empty() => Ok(certificates),
        _ => Err(Error::invalid(format!("{what} is not a list of PEM certificates"))),
    }
}

crate::runtime::debug_fields!(Tls, |it| {
    check: it.check,
    server_name: it.server_name,
    has_identity: it.identity.is_some(),
});

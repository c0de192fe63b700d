use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::version::{TLS12, TLS13};
use rustls::{RootCertStore, ServerConfig, SupportedProtocolVersion};
use tokio::net::TcpListener;

use super::server::{Server, pod_at, reply};
use super::{assert_unsent, install_provider};
use crate::http::{Error, ErrorKind, PodHttp, Response, Tls, UrlHttp};

struct Ca(CertifiedIssuer<'static, KeyPair>);

impl Ca {
    fn new(name: &str) -> Self {
        install_provider();
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, name);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    /// A certificate and its key, in PEM.
    fn issue(&self, name: &str) -> (String, String) {
        let key = KeyPair::generate().unwrap();
        let params = CertificateParams::new([name.to_owned()]).unwrap();
        (params.signed_by(&key, &self.0).unwrap().pem(), key.serialize_pem())
    }

    fn trust(&self) -> Tls {
        Tls::with_ca(self.0.pem())
    }
}

async fn serve(
    (certificate, key): (String, String),
    client_ca: Option<&Ca>,
    version: &'static SupportedProtocolVersion,
) -> Server {
    let provider = CryptoProvider::get_default().unwrap();
    let config = ServerConfig::builder_with_provider(Arc::clone(provider));
    let config = config.with_protocol_versions(&[version]).unwrap();
    let config = match client_ca {
        None => config.with_no_client_auth(),
        Some(ca) => {
            let mut roots = RootCertStore::empty();
            roots.add(ca.0.der().clone()).unwrap();
            let verifier =
                WebPkiClientVerifier::builder_with_provider(roots.into(), Arc::clone(provider));
            config.with_client_cert_verifier(verifier.build().unwrap())
        }
    };
    let chain = vec![CertificateDer::from_pem_slice(certificate.as_bytes()).unwrap()];
    let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).unwrap();
    let key = rustls::crypto::ring::sign::any_supported_type(&key).unwrap();
    // Unlike `with_single_cert`, this takes a key that is not the certificate's.
    let identity = SingleCertAndKey::from(CertifiedKey::new(chain, key));
    let config = Arc::new(config.with_cert_resolver(Arc::new(identity)));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    Server::on(listener, Some(config.into()), [reply(200, "ok")])
}

async fn call(server: &Server, tls: Tls) -> Result<Response, Error> {
    PodHttp::builder().port("admin").tls(tls).build()?.post(&server.pod(), "/").send().await
}

fn secret(entries: &[(&str, &str)]) -> Secret {
    let data = entries.iter().map(|&(key, pem)| (key.to_owned(), ByteString(pem.into())));
    Secret { data: Some(data.collect()), ..Secret::default() }
}

#[tokio::test]
async fn each_mode_checks_what_it_says() {
    let (ca, other) = (Ca::new("ours"), Ca::new("other"));
    for version in [&TLS12, &TLS13] {
        let by_ip = serve(ca.issue("127.0.0.1"), None, version).await;
        call(&by_ip, ca.trust()).await.unwrap();

        let server = serve(ca.issue("db.test"), None, version).await;
        for tls in [
            ca.trust(),
            ca.trust().server_name("wrong.test"),
            other.trust().server_name("db.test"),
            other.trust().any_name(),
            Tls::insecure().ca(other.0.pem()),
        ] {
            let text = assert_unsent(call(&server, tls).await, ErrorKind::Connect);
            assert!(text.contains("invalid peer certificate"), "{text}");
        }
        assert!(server.requests().is_empty());

        for tls in [
            ca.trust().server_name("db.test"),
            ca.trust().any_name(),
            other.trust().skip_verification(),
            Tls::insecure(),
        ] {
            assert_eq!(call(&server, tls).await.unwrap().text().unwrap(), "ok");
        }
    }
}

#[tokio::test]
async fn a_server_must_hold_the_key_of_its_certificate() {
    let ca = Ca::new("ours");
    for version in [&TLS12, &TLS13] {
        let server = serve((ca.issue("db.test").0, ca.issue("db.test").1), None, version).await;
        assert_unsent(call(&server, ca.trust().any_name()).await, ErrorKind::Connect);
    }
}

#[tokio::test]
async fn mutual_tls_works_from_a_secret_and_a_refused_client_did_not_arrive() {
    let (ca, other) = (Ca::new("ours"), Ca::new("other"));
    for version in [&TLS12, &TLS13] {
        let server = serve(ca.issue("db.test"), Some(&ca), version).await;
        let (certificate, key) = other.issue("operator");
        for tls in [ca.trust(), ca.trust().identity(certificate, key)] {
            assert_unsent(call(&server, tls.any_name()).await, ErrorKind::Connect);
        }
        assert!(server.requests().is_empty());

        let (certificate, key) = ca.issue("operator");
        let secret =
            secret(&[("ca.crt", &ca.0.pem()), ("tls.crt", &certificate), ("tls.key", &key)]);
        call(&server, Tls::from_secret(&secret).unwrap().any_name()).await.unwrap();
        assert_eq!(server.requests().len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_hung_handshake_ends_early_and_did_not_arrive() {
    install_provider();
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let pod = pod_at(silent.local_addr().unwrap());
    let http = PodHttp::builder().port("admin").tls(Tls::insecure()).build().unwrap();
    for (timeout, end) in [(1, "within 1s"), (86_400, "within 10s")] {
        let result = http.post(&pod, "/").timeout(Duration::from_secs(timeout)).send().await;
        assert!(assert_unsent(result, ErrorKind::Timeout).ends_with(end));
    }
}

#[test]
fn unusable_material_is_named_at_once() {
    let ca = Ca::new("ours");
    let (certificate, key) = ca.issue("operator");
    let no_key = Tls::from_secret(&secret(&[("tls.crt", &certificate), ("tls.key", "")]));
    assert!(assert_unsent(no_key, ErrorKind::Invalid).ends_with("has no tls.key"));

    let no_ca = Tls::from_secret(&secret(&[("tls.crt", &certificate), ("tls.key", &key)])).unwrap();
    let build = |tls| PodHttp::builder().port(1).tls(tls).build();
    assert!(build(no_ca.clone().ca(ca.0.pem())).is_ok());
    for (tls, cause) in [
        (no_ca, "no CA"),
        (Tls::insecure().any_name(), "no CA"),
        (Tls::with_ca(&key), "the CA is not"),
        (ca.trust().identity(&key, &key), "the client certificate is not"),
        (ca.trust().identity(&certificate, &certificate), "the client key is not"),
        (ca.trust().identity(&certificate, ca.issue("else").1), "certificate or key is unusable"),
        (ca.trust().server_name("a b"), "server name"),
    ] {
        let text = assert_unsent(build(tls), ErrorKind::Invalid);
        assert!(text.contains(cause), "{text}");
    }
}

#[tokio::test]
async fn a_url_s_host_is_the_name_that_is_checked() {
    let ca = Ca::new("ours");
    let server = serve(ca.issue("localhost"), Some(&ca), &TLS13).await;
    let (certificate, key) = ca.issue("client");
    let http = UrlHttp::with_tls(&ca.trust().identity(certificate, key)).unwrap();
    let get = |host: &str| http.get(format!("https://{host}:{}", server.address.port())).send();
    assert_eq!(get("localhost").await.unwrap().text().unwrap(), "ok");
    assert_unsent(get("127.0.0.1").await, ErrorKind::Connect);
}

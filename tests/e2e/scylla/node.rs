//! A stand-in for the API of a Scylla node behind its manager agent.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

pub const CONFIG: &str = "auth_token: open-sesame\n";
pub const STOP: &str = "POST /compaction_manager/stop_compaction?type=CLEANUP";
pub const LIST: &str = "GET /storage_service/keyspaces";

type Log = Arc<Mutex<Vec<String>>>;

/// The cleanup of the keyspace `broken` fails, and that of `endless` never ends.
pub struct Node {
    log: Log,
    _server: JoinSet<()>,
}

pub fn cleanup(keyspace: &str) -> String {
    format!("POST /storage_service/keyspace_cleanup/{keyspace}")
}

impl Node {
    #[allow(deprecated, reason = "a test needs no post-quantum key exchange")]
    pub async fn start(address: &str, keyspaces: &'static [&str]) -> Self {
        let own = rcgen::generate_simple_self_signed(["elsewhere.invalid".to_owned()]).unwrap();
        let key = PrivatePkcs8KeyDer::from(own.signing_key.serialize_der());
        let config =
            ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
        let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let config = config.with_single_cert(vec![own.cert.der().clone()], key.into()).unwrap();
        let tls = TlsAcceptor::from(Arc::new(config));
        let listener = TcpListener::bind((address, 10001)).await.unwrap();
        let mut node = Self { log: Log::default(), _server: JoinSet::new() };
        let log = node.log.clone();
        node._server.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((tcp, _)) = listener.accept().await {
                let Ok(stream) = tls.accept(tcp).await else { continue };
                let log = log.clone();
                let service = service_fn(move |request| answer(request, keyspaces, log.clone()));
                connections
                    .spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
            }
        });
        node
    }

    pub fn calls(&self) -> Vec<String> {
        self.log.lock().unwrap().clone()
    }
}

async fn answer(
    request: Request<Incoming>,
    keyspaces: &[&str],
    log: Log,
) -> Result<Response<String>, Infallible> {
    let call = format!("{} {}", request.method(), request.uri());
    log.lock().unwrap().push(call.clone());
    let status = match call {
        _ if request.headers()["authorization"] != "Bearer open-sesame" => 401,
        call if call == cleanup("broken") => 500,
        call if call == cleanup("endless") => std::future::pending().await,
        _ => 200,
    };
    Ok(Response::builder().status(status).body(serde_json::json!(keyspaces).to_string()).unwrap())
}

//! The route to a pod's IP, or to a URL's host.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::Full;
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::{Connect, HttpConnector, capture_connection};
use hyper_util::client::legacy::{self, Client, ResponseFuture};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use k8s_openapi::api::core::v1::Pod;
use rustls::AlertDescription as Alert;
use tokio::time::{sleep, timeout};

use super::error::root_cause;
use super::response::Listener;
use super::tls::outdated;
use super::{Error, ErrorKind, Port, Request, Response, Tls};
use crate::error::chain;
use crate::runtime::lock::lock;

/// An operation may be allowed hours, but reaching the pod should not take them.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Keeps a long, silent call alive in NAT tables, and notices a node that has died.
const TCP_KEEPALIVE: Duration = Duration::from_secs(30);
/// A request that crosses the server's closing of an idle connection has an unknown outcome. Many
/// servers close after 5 s, so we let go first.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);
/// A quick task reaches thousands of pods in that time, each of which would keep a socket.
pub(super) const ADDRESSES: usize = 64;

/// hyper-util tries another connection only for a request of which it has written nothing.
#[derive(Clone)]
pub(super) enum Direct {
    Plain(Connections<HttpConnector>),
    Tls(Connections<HttpsConnector<HttpConnector>>),
}

impl Direct {
    pub(super) fn plain() -> Self {
        Self::Plain(Connections::new(tcp()))
    }

    pub(super) fn new(tls: Option<&Tls>) -> Result<Self, Error> {
        let Some(tls) = tls else {
            return Ok(Self::plain());
        };
        let mut https =
            HttpsConnectorBuilder::new().with_tls_config(tls.client_config()?).https_only();
        if let Some(name) = tls.fixed_name()? {
            https = https.with_server_name_resolver(FixedServerNameResolver::new(name));
        }
        Ok(Self::Tls(Connections::new(https.enable_http1().wrap_connector(tcp()))))
    }

    /// `address` is a host, with or without a port.
    pub(super) async fn send(
        &self,
        request: &Request<'_>,
        address: &str,
        listener: Listener<'_>,
    ) -> Result<Response, Error> {
        let scheme = if matches!(self, Self::Tls(_)) { "https" } else { "http" };
        let mut outgoing = request.to_http(&format!("{scheme}://{address}"))?.map(Full::new);
        // Filled in by the future below before it writes anything.
        let connection = capture_connection(&mut outgoing);
        let connected = || connection.connection_metadata().is_some();

        let exchange = async {
            let answer = match self {
                Self::Plain(connections) => connections.send(address, outgoing).await,
                Self::Tls(connections) => connections.send(address, outgoing).await,
            };
            Response::read(answer.map_err(|error| classify(&error, address))?, request, listener)
                .await
        };
        let limit = tokio::select! {
            result = timeout(request.timeout, exchange) => match result {
                Ok(result) => return result,
                Err(_) => request.timeout,
            },
            true = async { sleep(CONNECT_TIMEOUT).await; !connected() } => CONNECT_TIMEOUT,
        };
        Err(if connected() {
            Error::sent(ErrorKind::Timeout, format!("no complete answer within {limit:?}"))
        } else {
            let message = format!("no connection to {address} within {limit:?}");
            Error::unsent(ErrorKind::Timeout, message)
        })
    }
}

/// By address, the latest first.
type Pools<C> = VecDeque<(String, Client<C, Full<Bytes>>)>;

/// hyper-util bounds a pool only for each address, so each gets its own, and the one that was used
/// longest ago is closed. Its requests under way go on.
#[derive(Clone)]
pub(super) struct Connections<C> {
    connector: C,
    pools: Arc<Mutex<Pools<C>>>,
}

impl<C: Connect + Clone + Send + Sync + 'static> Connections<C> {
    fn new(connector: C) -> Self {
        Self { connector, pools: Arc::default() }
    }

    fn send(&self, address: &str, request: http::Request<Full<Bytes>>) -> ResponseFuture {
        let mut pools = lock(&self.pools);
        let known = pools.iter().position(|(to, _)| to == address).and_then(|at| pools.remove(at));
        let (address, pool) = known.unwrap_or_else(|| {
            let mut pool = Client::builder(TokioExecutor::new());
            pool.pool_timer(TokioTimer::new()).pool_idle_timeout(IDLE_TIMEOUT);
            (address.to_owned(), pool.build(self.connector.clone()))
        });
        let response = pool.request(request);
        pools.push_front((address, pool));
        pools.truncate(ADDRESSES);
        response
    }
}

fn tcp() -> HttpConnector {
    let mut tcp = HttpConnector::new();
    tcp.set_nodelay(true);
    tcp.set_keepalive(Some(TCP_KEEPALIVE));
    tcp.enforce_http(false);
    tcp
}

pub(super) fn pod_address(pod: &Pod, port: &Port) -> Result<String, Error> {
    let ip = crate::address::pod_ip(pod).map_err(Error::no_address)?;
    Ok(SocketAddr::new(ip, port.resolve(pod)?).to_string())
}

fn classify(error: &legacy::Error, address: &str) -> Error {
    if error.is_connect() || refused_our_certificate(error) {
        let cause = root_cause(error);
        let cause = outdated("server", &cause).unwrap_or(cause);
        Error::unsent(ErrorKind::Connect, format!("cannot connect to {address}: {cause}"))
    } else {
        Error::interrupted(error)
    }
}

/// In TLS 1.3 a client writes its request before the server has judged its certificate, so that
/// verdict comes as a failed read. A server sends these alerts only to end a handshake.
fn refused_our_certificate(error: &legacy::Error) -> bool {
    chain(error).any(|cause| {
        matches!(
            cause.downcast_ref(),
            Some(rustls::Error::AlertReceived(
                Alert::BadCertificate
                    | Alert::CertificateExpired
                    | Alert::CertificateRequired
                    | Alert::CertificateRevoked
                    | Alert::CertificateUnknown
                    | Alert::DecryptError
                    | Alert::HandshakeFailure
                    | Alert::UnknownCA
                    | Alert::UnsupportedCertificate
            ))
        )
    })
}

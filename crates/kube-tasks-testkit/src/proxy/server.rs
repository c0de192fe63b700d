use std::io;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use futures::future::{BoxFuture, OptionFuture};
use http::header::{
    ACCEPT_ENCODING, AUTHORIZATION, CONNECTION, CONTENT_TYPE, HOST, TRANSFER_ENCODING, UPGRADE,
};
use http::request::Parts;
use http::{HeaderValue, Response, StatusCode};
use http_body_util::BodyExt;
use hyper::body::{Frame, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use jiff::Timestamp;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::fault::Action;
use super::line::{Line, Visit};
use super::relay::Relay;
use super::reply::{self, Body};
use super::watches::Orders;
use super::{Fault, Request, Tunnels, Verb};

pub(super) type Chooser = Box<dyn FnMut(&Request) -> Fault + Send>;

type Observer = Box<dyn Fn(Request, Timestamp, serde_json::Value) -> BoxFuture<'static, ()> + Send>;

#[derive(Default)]
pub(super) struct Log {
    pub(super) requests: Vec<Request>,
    pub(super) forgotten: usize,
}

pub(super) struct Server {
    /// Has no credentials, and does not retry.
    pub(super) upstream: kube::Client,
    pub(super) admin: HeaderValue,
    pub(super) chooser: Mutex<Option<Chooser>>,
    pub(super) observer: Mutex<Option<Observer>>,
    pub(super) log: Mutex<Log>,
    pub(super) reply_bytes: Arc<AtomicU64>,
    pub(super) orders: watch::Sender<Orders>,
    pub(super) line: Line,
    pub(super) tunnels: Tunnels,
    /// Ending this set ends the tunnels, and the hooks that still wait.
    pub(super) exchanges: Mutex<JoinSet<()>>,
}

impl Server {
    pub(super) async fn serve(self: Arc<Self>, listener: TcpListener) {
        let mut connections = JoinSet::new();
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                // Most likely out of file descriptors, which spinning would not help.
                tokio::time::sleep(Duration::from_millis(50)).await;
                continue;
            };
            let _ = stream.set_nodelay(true);
            let server = self.clone();
            let service = service_fn(move |request| server.clone().answer(request));
            let connection = http1::Builder::new().serve_connection(TokioIo::new(stream), service);
            connections.spawn(connection.with_upgrades());
            while connections.try_join_next().is_some() {}
        }
    }

    /// On an error, hyper closes the connection without a reply.
    async fn answer(
        self: Arc<Self>,
        request: http::Request<Incoming>,
    ) -> io::Result<Response<Body>> {
        let (head, body) = request.into_parts();
        let body = body.collect().await.map_err(io::Error::other)?.to_bytes();
        let (send, reply) = tokio::sync::oneshot::channel();
        {
            // hyper drops this future when the client dies, which must not stop the exchange.
            let mut exchanges = lock(&self.exchanges);
            while exchanges.try_join_next().is_some() {}
            let server = self.clone();
            exchanges.spawn(async move { drop(send.send(server.exchange(head, body).await)) });
        }
        let reply = reply.await.ok().flatten().ok_or(io::ErrorKind::ConnectionAborted)?;
        let total = self.reply_bytes.clone();
        let count = move |frame: &Frame<Bytes>| {
            total.fetch_add(frame.data_ref().map_or(0, Bytes::len) as u64, Ordering::Relaxed);
        };
        Ok(reply.map(|body| body.inspect_frame(count).boxed_unsync()))
    }

    async fn exchange(&self, head: Parts, body: Bytes) -> Option<Response<Body>> {
        let request = Request::parse(&head.method, &head.uri, &body);
        let (arrived, visit) = (Timestamp::now(), self.line.open(&request));
        let relay =
            (request.verb == Verb::Watch).then(|| Relay::new(&self.orders, &request.resource));
        let (index, fault) = {
            // Held across both, so that the closure sees requests in the order of the log.
            let mut chooser = lock(&self.chooser);
            let index = self.record(request.clone());
            (index, chooser.as_mut().map_or_else(Fault::pass, |choose| choose(&request)))
        };

        OptionFuture::from(fault.before).await;
        let reply = match fault.action {
            Action::Pass | Action::LoseReply => self.forward(head, body, relay).await,
            Action::Refuse(code) => Some(reply::refusal(code)),
            Action::Cut => None,
        };
        let reply = match reply {
            Some(reply) if request.is_write() && reply.status().is_success() => {
                self.show(request.clone(), arrived, reply).await
            }
            reply => reply,
        };
        self.record_code(index, reply.as_ref().map(|reply| reply.status().as_u16()));
        OptionFuture::from(fault.after).await;
        let reply = reply.filter(|_| !matches!(fault.action, Action::LoseReply));
        self.line.settle(&request, reply.as_ref().map(|reply| reply.status().as_u16()));
        reply.map(|reply| match request.verb {
            Verb::Watch if reply.status().is_success() => reply.map(|body| serve(body, visit)),
            _ => reply,
        })
    }

    fn record(&self, request: Request) -> usize {
        let mut log = lock(&self.log);
        log.requests.push(request);
        log.forgotten + log.requests.len() - 1
    }

    fn record_code(&self, index: usize, code: Option<u16>) {
        let mut log = lock(&self.log);
        if let Some(entry) =
            index.checked_sub(log.forgotten).and_then(|at| log.requests.get_mut(at))
        {
            entry.code = code;
        }
    }

    async fn show(
        &self,
        request: Request,
        arrived: Timestamp,
        reply: Response<Body>,
    ) -> Option<Response<Body>> {
        if lock(&self.observer).is_none() {
            return Some(reply);
        }
        let (head, body) = reply.into_parts();
        let bytes = body.collect().await.ok()?.to_bytes();
        let stored = serde_json::from_slice(&bytes).unwrap_or_default();
        let observing =
            lock(&self.observer).as_ref().map(|observe| observe(request, arrived, stored));
        OptionFuture::from(observing).await;
        Some(Response::from_parts(head, kube::client::Body::from(bytes).boxed_unsync()))
    }

    /// `None` if the API server is unreachable, which the client should see as such.
    async fn forward(
        &self,
        mut head: Parts,
        body: Bytes,
        relay: Option<Relay>,
    ) -> Option<Response<Body>> {
        // Compression would hide where a watch event ends.
        for name in [ACCEPT_ENCODING, CONNECTION, HOST, TRANSFER_ENCODING] {
            head.headers.remove(name);
        }
        if head.headers.contains_key(UPGRADE) {
            head.headers.insert(CONNECTION, HeaderValue::from_static("Upgrade"));
        }
        let client = head.extensions.remove::<OnUpgrade>();
        // kubectl sends no credentials over plain HTTP.
        head.headers.entry(AUTHORIZATION).or_insert_with(|| self.admin.clone());
        let reply = self.upstream.send(http::Request::from_parts(head, body.into())).await.ok()?;
        let mut reply = reply.map(BodyExt::boxed_unsync);
        if let (Some(client), StatusCode::SWITCHING_PROTOCOLS) = (client, reply.status()) {
            let tunnel = self.tunnels.carry(client, hyper::upgrade::on(&mut reply));
            lock(&self.exchanges).spawn(tunnel);
        }
        let is_json = reply
            .headers()
            .get(CONTENT_TYPE)
            .is_some_and(|kind| kind.as_bytes().starts_with(b"application/json"));
        Some(match relay {
            Some(relay) if is_json && reply.status().is_success() => {
                reply.map(|events| relay.carry(events))
            }
            _ => reply,
        })
    }
}

/// Keeps the visit open for as long as the watch lasts. hyper drops `events` when its client dies.
fn serve(events: Body, visit: Visit) -> Body {
    visit.serve();
    let events = events.map_frame(move |frame| {
        let _open = &visit;
        frame
    });
    events.boxed_unsync()
}

/// A panic in a test's closure fails that one request, not the proxy.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

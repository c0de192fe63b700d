//! A Cloud Controller that records callbacks, and answers as it is told.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use anyhow::Result;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{HeaderMap, Request, Response};
use hyper_util::rt::TokioIo;
use kube_tasks_testkit::eventually;
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

#[derive(Clone, Debug)]
pub struct Callback {
    pub at: Instant,
    /// Such as `POST /path?query`.
    pub line: String,
    pub headers: HeaderMap,
    pub body: Value,
}

impl Callback {
    pub fn key(&self) -> &str {
        self.headers["idempotency-key"].to_str().unwrap()
    }
}

/// Gives a status, or `None` to hang.
type Answer = Box<dyn FnMut(&Callback) -> Option<u16> + Send>;
type Shared = Arc<Mutex<(Vec<Callback>, Answer)>>;

pub struct Receiver {
    pub url: String,
    shared: Shared,
    _server: JoinSet<()>,
}

impl Receiver {
    pub async fn start(tls: Option<TlsAcceptor>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let scheme = if tls.is_some() { "https" } else { "http" };
        let url = format!("{scheme}://{}", listener.local_addr().unwrap());
        let shared: Shared = Arc::new(Mutex::new((Vec::new(), Box::new(|_| Some(200)))));
        let (state, mut server) = (shared.clone(), JoinSet::new());
        server.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((tcp, _)) = listener.accept().await {
                let (tls, state) = (tls.clone(), state.clone());
                connections.spawn(async move {
                    match tls {
                        Some(tls) => serve(tls.accept(tcp).await?, state).await,
                        None => serve(tcp, state).await,
                    }
                });
            }
        });
        Self { url, shared, _server: server }
    }

    pub fn answer(&self, answer: impl FnMut(&Callback) -> Option<u16> + Send + 'static) {
        self.shared.lock().unwrap().1 = Box::new(answer);
    }

    /// Those whose path has `guid` as a segment.
    pub fn of(&self, guid: &str) -> Vec<Callback> {
        let callbacks = self.shared.lock().unwrap().0.clone();
        callbacks.into_iter().filter(|it| it.line.split('/').any(|part| part == guid)).collect()
    }

    pub async fn until(&self, guid: &str, count: usize) -> Vec<Callback> {
        let enough = || async { Some(self.of(guid)).filter(|all| all.len() >= count) };
        eventually(&format!("callback {count} of {guid}"), enough).await.unwrap()
    }
}

async fn serve(stream: impl AsyncRead + AsyncWrite + Unpin, shared: Shared) -> Result<()> {
    let service = service_fn(move |request| respond(request, shared.clone()));
    Ok(http1::Builder::new().serve_connection(TokioIo::new(stream), service).await?)
}

async fn respond(request: Request<Incoming>, shared: Shared) -> Result<Response<String>> {
    let (head, body) = request.into_parts();
    let body = serde_json::from_slice(&body.collect().await?.to_bytes())?;
    let line = format!("{} {}", head.method, head.uri);
    let callback = Callback { at: Instant::now(), line, headers: head.headers, body };
    let status = {
        let (callbacks, answer) = &mut *shared.lock().unwrap();
        callbacks.push(callback.clone());
        answer(&callback)
    };
    let Some(status) = status else { return std::future::pending().await };
    let response = Response::builder().status(status);
    Ok(response.header("location", format!("/moved{}", head.uri)).body("so I say".to_owned())?)
}

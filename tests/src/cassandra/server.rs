//! Carries requests to a node's [`Api`](super::api::Api), and its replies back, or not.

use std::future::pending;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::header::CONTENT_TYPE;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use kube_tasks_testkit::eventually_within;
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

use super::Request;
use super::api::Reply;
use super::node::{Mishap, Shared, State};

/// How long the real server waits for Cassandra, except in a drain. The job goes on regardless.
const PATIENCE: Duration = Duration::from_secs(30);

pub(super) async fn run(listener: TcpListener, tls: Option<TlsAcceptor>, state: Shared) {
    let mut connections = JoinSet::new();
    while let Ok((tcp, _)) = listener.accept().await {
        while connections.try_join_next().is_some() {}
        let (tls, state) = (tls.clone(), state.clone());
        connections.spawn(async move {
            match tls {
                Some(tls) => serve(tls.accept(tcp).await?, state).await,
                None => serve(tcp, state).await,
            }
        });
    }
}

async fn serve(stream: impl AsyncRead + AsyncWrite + Unpin, state: Shared) -> Result<()> {
    let service = service_fn(move |request| respond(request, state.clone()));
    Ok(http1::Builder::new().serve_connection(TokioIo::new(stream), service).await?)
}

async fn respond(
    request: hyper::Request<Incoming>,
    state: Shared,
) -> Result<hyper::Response<String>> {
    let request = read(request).await?;
    let patience =
        if request.path().ends_with("/drain") { Duration::from_hours(24) } else { PATIENCE };
    let reply = receive(&mut state.lock(), request)?;
    let Some(mut reply) = reply else { return pending().await };
    if let Some(job) = reply.after.take() {
        let ended = || async { (!state.lock().api.jobs.is_waiting(&job)).then_some(()) };
        if eventually_within(patience, "the job", ended).await.is_err() {
            reply = Reply::new(500, "Query timed out after PT30S");
        }
    }
    let kind = if reply.body.starts_with('{') { "application/json" } else { "text/plain" };
    Ok(hyper::Response::builder().status(reply.code).header(CONTENT_TYPE, kind).body(reply.body)?)
}

/// `None` leaves the sender waiting, and an error closes its connection.
fn receive(state: &mut State, request: Request) -> Result<Option<Reply>> {
    state.requests.push(request.clone());
    if state.silent {
        return Ok(None);
    }
    let mishap = if request.method == "POST" { state.mishaps.pop_front() } else { None };
    if let Some(Mishap::Refuse(code, text)) = mishap {
        return Ok(Some(Reply::new(code, text)));
    }
    let reply = state.api.answer(&request);
    match mishap {
        Some(Mishap::LoseReply) => bail!("the reply is lost"),
        Some(Mishap::WithholdReply) => Ok(None),
        _ => Ok(Some(reply)),
    }
}

async fn read(request: hyper::Request<Incoming>) -> Result<Request> {
    let (head, body) = request.into_parts();
    let body = String::from_utf8(body.collect().await?.to_bytes().into())?;
    let content_type = head.headers.get(CONTENT_TYPE).map(|value| value.to_str()).transpose()?;
    Ok(Request {
        at: Instant::now(),
        method: head.method.to_string(),
        target: head.uri.to_string(),
        content_type: content_type.map(str::to_owned),
        body: match body.as_str() {
            "" => Value::Null,
            text => serde_json::from_str(text).unwrap_or_else(|_| text.into()),
        },
    })
}

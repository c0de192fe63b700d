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
use super::node::{Mishap, Shared};

/// How long the real server waits for Cassandra, except in a drain. The job goes on regardless.
const PATIENCE: Duration = Duration::from_secs(30);
const FOR_EVER: Duration = Duration::from_hours(24);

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
    let (mishap, patience) = {
        let mut state = state.lock();
        state.requests.push(request.clone());
        let mishap = match request.method.as_str() {
            _ if state.silent => Some(Mishap::Ignore),
            "POST" => state.mishaps.pop_front(),
            _ => None,
        };
        let drains = request.path().ends_with("/drain");
        (mishap, if drains { FOR_EVER } else { state.patience.unwrap_or(PATIENCE) })
    };
    let says_json = request.method == "GET" && !request.path().contains("/probes/");
    let stall = match mishap {
        Some(Mishap::Ignore) => return pending().await,
        Some(Mishap::Refuse(code, text)) => return response(Reply::new(code, text), says_json),
        Some(Mishap::Stall(duration)) => Some(duration),
        _ => None,
    };
    // A task of its own, because Cassandra carries a call out even if nobody waits for it any more.
    let call = tokio::spawn(call(request, stall, state));
    let reply = match tokio::time::timeout(patience, call).await {
        Ok(reply) => reply??,
        Err(_) => Reply::new(500, "Query timed out after PT30S"),
    };
    match mishap {
        Some(Mishap::LoseReply) => bail!("the reply is lost"),
        Some(Mishap::WithholdReply) => pending().await,
        _ => response(reply, says_json),
    }
}

/// Calls reach Cassandra one at a time, so each waits behind a blocking call or a drain.
async fn call(request: Request, stall: Option<Duration>, state: Shared) -> Result<Reply> {
    if let Some(stall) = stall {
        tokio::time::sleep(stall).await;
    }
    let turn = || async {
        let api = &mut state.lock().api;
        (!api.jobs.is_blocked()).then(|| api.answer(&request))
    };
    let reply = eventually_within(FOR_EVER, "the call's turn", turn).await?;
    if let Some(job) = &reply.after {
        let ended = || async { (!state.lock().api.jobs.is_waiting(job)).then_some(()) };
        eventually_within(FOR_EVER, "the job", ended).await?;
    }
    Ok(reply)
}

/// An endpoint that answers in JSON labels its plain-text errors as JSON too.
fn response(reply: Reply, says_json: bool) -> Result<hyper::Response<String>> {
    let mut response = hyper::Response::builder().status(reply.code);
    if !reply.body.is_empty() {
        let kind = if says_json { "application/json" } else { "text/plain;charset=UTF-8" };
        response = response.header(CONTENT_TYPE, kind);
    }
    Ok(response.body(reply.body)?)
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

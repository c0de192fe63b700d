//! `/metrics`, `/healthz` and `/readyz`.

use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use http::header::CONTENT_TYPE;
use http::{Response, StatusCode};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use prometheus_client::encoding::text::encode;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use crate::runtime::Health;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) async fn serve(listener: TcpListener, registry: Registry, health: Health) {
    let (registry, mut connections) = (Arc::new(registry), JoinSet::new());
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // Most likely the process is out of file descriptors.
            tokio::time::sleep(Duration::from_secs(1)).await;
            continue;
        };
        while connections.try_join_next().is_some() {}
        let (registry, health) = (registry.clone(), health.clone());
        let service = service_fn(move |request: http::Request<_>| {
            ready(answer(request.uri().path(), &registry, &health))
        });
        let connection =
            http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service);
        connections.spawn(tokio::time::timeout(CONNECTION_TIMEOUT, connection));
    }
}

fn answer(path: &str, registry: &Registry, health: &Health) -> http::Result<Response<String>> {
    let (response, mut body) = (Response::builder(), String::new());
    let verdict = match path {
        "/healthz" => health.live().map_err(|why| why.to_string()),
        "/readyz" => health.ready().map_err(|why| why.to_string()),
        "/metrics" => match encode(&mut body, registry) {
            Ok(()) => return response.header(CONTENT_TYPE, OPEN_METRICS).body(body),
            Err(error) => Err(error.to_string()),
        },
        _ => return response.status(StatusCode::NOT_FOUND).body(body),
    };
    match verdict {
        Ok(()) => response.body("ok\n".to_owned()),
        Err(why) => response.status(StatusCode::SERVICE_UNAVAILABLE).body(why + "\n"),
    }
}

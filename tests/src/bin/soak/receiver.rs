//! The server behind every pod, which reports each effect to the checker.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use kube_tasks_testkit::Promises;
use tokio::net::TcpListener;

use crate::Count;

pub struct Receiver {
    pub port: u16,
    pub effects: Arc<Count>,
}

impl Receiver {
    pub async fn start(promises: Promises, mut rng: Rng) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let this = Self { port: listener.local_addr()?.port(), effects: Arc::default() };
        let effects = this.effects.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let (promises, effects) = (promises.clone(), effects.clone());
                let rng = std::sync::Mutex::new(rng.fork());
                let service = service_fn(move |request| {
                    let rng = rng.lock().map_or_else(|_| Rng::new(), |mut rng| rng.fork());
                    // The work goes on when its caller dies, as a database's would.
                    let work = tokio::spawn(work(request, promises.clone(), effects.clone(), rng));
                    async {
                        let mut response = Response::new(String::new());
                        *response.status_mut() = work.await.unwrap_or(StatusCode::BAD_GATEWAY);
                        Ok::<_, Infallible>(response)
                    }
                });
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
            }
        });
        Ok(this)
    }
}

/// One in thirty fails. A request without a key is a gate's.
async fn work<B>(
    request: Request<B>,
    promises: Promises,
    effects: Arc<Count>,
    mut rng: Rng,
) -> StatusCode {
    let key = request.headers().get("kube-tasks-attempt").and_then(|key| key.to_str().ok());
    let effect = key.map(|key| promises.effect(key));
    effect.iter().for_each(|_| effects.add());
    tokio::time::sleep(Duration::from_millis(rng.u64(..if effect.is_some() { 200 } else { 5 })))
        .await;
    if rng.u8(..30) == 0 {
        return StatusCode::INTERNAL_SERVER_ERROR;
    }
    effect.into_iter().for_each(kube_tasks_testkit::Effect::succeed);
    StatusCode::OK
}

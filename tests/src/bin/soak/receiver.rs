//! The server behind every pod, which reports each effect and each hook.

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
use tokio::time::{Instant, sleep, sleep_until};

use crate::Count;
use crate::hooks::Hooks;

pub const KEY_HEADER: &str = "kube-tasks-attempt";

pub struct Receiver {
    pub port: u16,
    pub effects: Count,
    pub hooks: Arc<Hooks>,
    promises: Promises,
    /// When the faults stop.
    end: std::sync::OnceLock<Instant>,
}

impl Receiver {
    pub async fn start(promises: Promises, mut rng: Rng) -> Result<Arc<Self>> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let (port, (effects, hooks, end)) = (listener.local_addr()?.port(), Default::default());
        let this = Arc::new(Self { port, effects, hooks, promises, end });
        let receiver = this.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let (receiver, rng) = (receiver.clone(), std::sync::Mutex::new(rng.fork()));
                let service = service_fn(move |request| {
                    let rng = rng.lock().map_or_else(|_| Rng::new(), |mut rng| rng.fork());
                    // The work goes on when its caller dies, as a database's would.
                    let work = tokio::spawn(receiver.clone().answer(request, rng));
                    async {
                        let mut response = Response::new(String::new());
                        *response.status_mut() = match work.await {
                            Ok(true) => StatusCode::OK,
                            Ok(false) => StatusCode::INTERNAL_SERVER_ERROR,
                            Err(_) => StatusCode::BAD_GATEWAY,
                        };
                        Ok::<_, Infallible>(response)
                    }
                });
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
            }
        });
        Ok(this)
    }

    /// Until `end` some work is slow, and `after` has its outages.
    pub fn struggle_until(&self, end: Instant) {
        self.end.get_or_init(|| end);
    }

    /// Says whether it went well. One in thirty fails.
    async fn answer<B>(self: Arc<Self>, request: Request<B>, mut rng: Rng) -> bool {
        let (succeeds, now) = (rng.u8(..30) > 0, Instant::now());
        let end = self.end.get().map_or(now, |&end| end.max(now));
        if let ["", hook, uid, job] = request.uri().path().split('/').collect::<Vec<_>>()[..] {
            // For four seconds in twenty, which outlasts the retries of a pod's work.
            let succeeds = succeeds && (hook != "after" || (end - now).as_secs() % 20 < 16);
            self.hooks.called(hook, uid, job.parse().unwrap_or_default(), succeeds);
            return succeeds;
        }
        let Some(key) = request.headers().get(KEY_HEADER).and_then(|key| key.to_str().ok()) else {
            // It is a gate's.
            sleep(Duration::from_millis(rng.u64(..5))).await;
            return succeeds;
        };
        let effect = self.promises.effect(key);
        self.effects.add();
        self.hooks.worked(key);
        if rng.u8(..40) == 0 {
            // Long enough for the cluster to change between two steps.
            sleep_until(end.min(now + Duration::from_millis(rng.u64(7000..9000)))).await;
        }
        sleep(Duration::from_millis(rng.u64(..200))).await;
        if succeeds {
            effect.succeed();
        }
        succeeds
    }
}

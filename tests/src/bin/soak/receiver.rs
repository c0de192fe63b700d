//! The server behind every pod, which reports each effect and each hook.

use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use kube_tasks_testkit::{Promises, SimulatedPod};
use tokio::net::TcpListener;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use crate::Count;
use crate::hooks::Hooks;
use crate::site::TRAFFIC;

pub const KEY_HEADER: &str = "kube-tasks-attempt";
/// The paths of the calls that do something to their pod.
pub const DISRUPT: &str = "/disrupt";
pub const DRAIN: &str = "/drain";
pub const UNDRAIN: &str = "/undrain";

pub struct Receiver {
    pub port: u16,
    pub effects: Count,
    pub taken_out: Count,
    pub drains: Count,
    pub hooks: Arc<Hooks>,
    /// The name of the pod of each call that is under way.
    working: Mutex<Vec<String>>,
    promises: Promises,
    /// When the faults stop.
    end: std::sync::OnceLock<Instant>,
}

impl Receiver {
    pub async fn start(promises: Promises, mut rng: Rng) -> Result<Arc<Self>> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let (port, (effects, taken_out, drains, hooks, working, end)) =
            (listener.local_addr()?.port(), Default::default());
        let this =
            Arc::new(Self { port, effects, taken_out, drains, hooks, working, promises, end });
        let receiver = this.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let (receiver, rng) = (receiver.clone(), Mutex::new(rng.fork()));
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

    pub fn is_working_on(&self, pod: &str) -> bool {
        self.working().iter().any(|name| name == pod)
    }

    fn working(&self) -> MutexGuard<'_, Vec<String>> {
        self.working.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Does to the pod what the path says.
    async fn touch(&self, path: &str, pod: &SimulatedPod, rng: &mut Rng) -> Result<()> {
        match path {
            DISRUPT => take_out(pod, rng).await.map(|()| self.taken_out.add())?,
            DRAIN => pod.set_label(TRAFFIC, Some("off")).await.map(|()| self.drains.add())?,
            UNDRAIN => pod.set_label(TRAFFIC, Some("on")).await?,
            _ => {}
        }
        Ok(())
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
        let path = request.uri().path().to_owned();
        let effect = self.promises.effect(key);
        self.effects.add();
        self.hooks.worked(key);
        let Some(pod) = effect.pod() else { return false };
        self.working().push(pod.name().to_owned());
        // The pod or the API server may be away.
        let touch = timeout(Duration::from_secs(1), self.touch(&path, &pod, &mut rng));
        let succeeds = matches!(touch.await, Ok(Ok(()))) && succeeds;
        if rng.u8(..40) == 0 {
            // Long enough for the cluster to change between two steps.
            sleep_until(end.min(now + Duration::from_millis(rng.u64(7000..9000)))).await;
        }
        sleep(Duration::from_millis(rng.u64(..200))).await;
        if succeeds {
            effect.succeed();
        }
        let mut working = self.working();
        if let Some(at) = working.iter().position(|name| name == pod.name()) {
            working.swap_remove(at);
        }
        succeeds
    }
}

/// For up to four seconds, behind a probe that lags or by a restart in place.
pub async fn take_out(pod: &SimulatedPod, rng: &mut Rng) -> Result<()> {
    let length = Duration::from_millis(rng.u64(300..3500));
    match rng.bool() {
        true => Ok(pod.stop_serving_for(length).await?),
        false => Ok(pod.restart_in_place(length).await?),
    }
}

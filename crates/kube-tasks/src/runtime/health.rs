//! Whether the watches of a process are alive.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use kube_tasks_core::format;
use tokio::time::Instant;

use crate::runtime::lock::lock;

/// How long the API server keeps a watch open, so even a quiet one is heard from this often.
pub(crate) const WATCH_SECONDS: u32 = 60;
/// Two renewals were missed, or the longest backoff is long over.
const DEAD_AFTER: Duration = Duration::from_secs(150);

/// The state of every watch of an [`Environment`](crate::Environment), for health endpoints.
///
/// ```
/// # fn example(environment: kube_tasks::Environment) {
/// let status = if environment.health().live().is_ok() { 200 } else { 503 };
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct Health(Arc<Mutex<BTreeMap<String, Weak<Heartbeat>>>>);

/// A watch that is failing or silent. The text names it, and says why.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{url}: {problem}")]
pub struct Unhealthy {
    url: String,
    problem: String,
}

/// The watches of one URL, which count for as long as this is kept.
#[derive(Debug)]
pub(crate) struct Heartbeat(Mutex<Signs>);

#[derive(Debug)]
struct Signs {
    heard: Instant,
    error: Option<String>,
}

impl Health {
    /// An error, which names the watch, if one has been out of touch with the API server for 150
    /// seconds. A 403 or 404 does not count, because a restart would not fix it.
    pub fn live(&self) -> Result<(), Unhealthy> {
        self.check(|_| None)
    }

    /// Like [`live`](Self::live), and also an error while the last try of a watch has failed.
    pub fn ready(&self) -> Result<(), Unhealthy> {
        self.check(|signs| signs.error.clone())
    }

    fn check(&self, also: impl Fn(&Signs) -> Option<String>) -> Result<(), Unhealthy> {
        for (url, heartbeat) in &*lock(&self.0) {
            let Some(heartbeat) = heartbeat.upgrade() else { continue };
            let signs = lock(&heartbeat.0);
            let silence = signs.heard.elapsed();
            let dead = || format!("not heard from for {}", format::duration(silence));
            if let Some(problem) = (silence >= DEAD_AFTER).then(dead).or_else(|| also(&signs)) {
                return Err(Unhealthy { url: url.clone(), problem });
            }
        }
        Ok(())
    }

    pub(crate) fn new() -> Self {
        Self(Arc::default())
    }

    pub(crate) fn track(&self, url: &str) -> Arc<Heartbeat> {
        let mut heartbeats = lock(&self.0);
        heartbeats.retain(|_, heartbeat| heartbeat.strong_count() > 0);
        let slot = heartbeats.entry(url.to_owned()).or_default();
        let fresh =
            || Arc::new(Heartbeat(Mutex::new(Signs { heard: Instant::now(), error: None })));
        let heartbeat = slot.upgrade().unwrap_or_else(fresh);
        *slot = Arc::downgrade(&heartbeat);
        heartbeat
    }

    pub(crate) fn tracked(&self, url: &str) -> Option<Arc<Heartbeat>> {
        lock(&self.0).get(url)?.upgrade()
    }
}

/// The status code, if the API server answered, and the text.
pub(crate) type Failure = (Option<u16>, String);

pub(crate) fn failure(error: kube::Error) -> Failure {
    match error {
        kube::Error::Api(status) => (Some(status.code), status.message),
        error => (None, crate::Error::from(error).to_string()),
    }
}

impl Heartbeat {
    pub fn beat(&self) {
        *lock(&self.0) = Signs { heard: Instant::now(), error: None };
    }

    /// `code` is that of the API server's answer, if there was one.
    pub fn fail(&self, code: Option<u16>, error: String) {
        let mut signs = lock(&self.0);
        if matches!(code, Some(403 | 404)) {
            signs.heard = Instant::now();
        }
        signs.error = Some(error);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn silence_and_failures_kill_a_watch_but_a_refusal_only_makes_it_unready() {
        for (code, survives) in [(None, false), (Some(500), false), (Some(403), true)] {
            let health = Health::new();
            let heartbeat = health.track("/pods");
            tokio::time::advance(DEAD_AFTER / 2).await;
            assert_eq!(health.ready(), Ok(()));
            if code.is_some() {
                heartbeat.fail(code, "no".to_owned());
                assert_eq!(health.live(), Ok(()));
                assert_eq!(health.ready().unwrap_err().to_string(), "/pods: no");
            }
            tokio::time::advance(DEAD_AFTER / 2).await;
            assert_eq!(health.live().is_ok(), survives);
            heartbeat.beat();
            assert_eq!(health.ready(), Ok(()));
            drop(heartbeat);
            tokio::time::advance(DEAD_AFTER).await;
            assert_eq!(health.ready(), Ok(()));
        }
    }
}

//! Whether the watches of a process are alive.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use kube_tasks_core::format;
use tokio::time::Instant;

use crate::Error;
use crate::error::StdError;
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

/// The watches of one URL, which count for as long as this is kept.
#[derive(Debug)]
pub(crate) struct Heartbeat {
    /// For an environment that serves only some namespaces.
    namespace: Option<String>,
    signs: Mutex<Signs>,
}

#[derive(Debug)]
struct Signs {
    heard: Instant,
    error: Option<String>,
    /// The last try was answered with 403 or 404, which no further try will change.
    is_refused: bool,
}

impl Health {
    /// An error, which names the watch, if one has been out of touch with the API server for 150
    /// seconds. A 403 or 404 does not count, because a restart would not fix it.
    pub fn live(&self) -> Result<(), StdError> {
        self.check(|_, _| None)
    }

    /// Like [`live`](Self::live), and also an error while the last try of a watch has failed.
    ///
    /// Of [several namespaces](crate::Environment::namespaces), one that is deleted or forbidden
    /// does not count while all the watches of another work.
    pub fn ready(&self) -> Result<(), StdError> {
        let serves_some = self.serves_a_namespace();
        self.check(|heartbeat, signs| {
            signs.error.clone().filter(|_| !(serves_some && heartbeat.namespace.is_some()))
        })
    }

    fn serves_a_namespace(&self) -> bool {
        let heartbeats: Vec<_> = lock(&self.0).values().filter_map(Weak::upgrade).collect();
        let (mut all, mut failing) = (BTreeSet::new(), BTreeSet::new());
        for Heartbeat { namespace, signs } in heartbeats.iter().map(Arc::as_ref) {
            all.extend(namespace);
            failing.extend(namespace.iter().filter(|_| lock(signs).error.is_some()));
        }
        all.len() > failing.len()
    }

    fn check(&self, also: impl Fn(&Heartbeat, &Signs) -> Option<String>) -> Result<(), StdError> {
        for (url, heartbeat) in &*lock(&self.0) {
            let Some(heartbeat) = heartbeat.upgrade() else { continue };
            let signs = lock(&heartbeat.signs);
            let silence = signs.heard.elapsed();
            let dead = || format!("not heard from for {}", format::duration(silence));
            if let Some(problem) =
                (silence >= DEAD_AFTER).then(dead).or_else(|| also(&heartbeat, &signs))
            {
                return Err(Error::unknown(problem).context(url).into());
            }
        }
        Ok(())
    }

    pub(crate) fn new() -> Self {
        Self(Arc::default())
    }

    pub(crate) fn track(&self, url: &str, namespace: Option<&str>) -> Arc<Heartbeat> {
        let mut heartbeats = lock(&self.0);
        heartbeats.retain(|_, heartbeat| heartbeat.strong_count() > 0);
        let slot = heartbeats.entry(url.to_owned()).or_default();
        let fresh = || {
            let signs = Mutex::new(Signs { heard: Instant::now(), error: None, is_refused: false });
            Arc::new(Heartbeat { namespace: namespace.map(str::to_owned), signs })
        };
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
        error => (None, Error::from(error).to_string()),
    }
}

impl Heartbeat {
    pub fn beat(&self) {
        *lock(&self.signs) = Signs { heard: Instant::now(), error: None, is_refused: false };
    }

    pub fn is_refused(&self) -> bool {
        lock(&self.signs).is_refused
    }

    /// `code` is that of the API server's answer, if there was one.
    pub fn fail(&self, code: Option<u16>, error: String) {
        // The selector of one task's target is at fault, and that task says so.
        if matches!(code, Some(400 | 422)) {
            return self.beat();
        }
        let mut signs = lock(&self.signs);
        signs.is_refused = matches!(code, Some(403 | 404));
        if signs.is_refused {
            signs.heard = Instant::now();
        }
        signs.error = Some(error);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_namespace_that_fails_counts_only_if_no_other_is_served() {
        let health = Health::new();
        let watches = [("/a/pods", "a"), ("/b/pods", "b"), ("/b/tasks", "b")];
        let [a, b, _tasks] = watches.map(|(url, namespace)| health.track(url, Some(namespace)));
        let lease = health.track("/lease", None);
        a.fail(Some(403), "no".to_owned());
        assert!(health.ready().is_ok());
        lease.fail(Some(403), "no".to_owned());
        assert_eq!(health.ready().unwrap_err().to_string(), "/lease: no");
        lease.beat();
        b.fail(Some(403), "no".to_owned());
        assert_eq!(health.ready().unwrap_err().to_string(), "/a/pods: no");
    }

    #[tokio::test(start_paused = true)]
    async fn a_selector_that_is_refused_leaves_the_operator_live_and_ready() {
        let health = Health::new();
        let heartbeat = health.track("/pods?labelSelector=app=db-", None);
        tokio::time::advance(DEAD_AFTER).await;
        heartbeat.fail(Some(400), "invalid label value".to_owned());
        assert!(health.ready().is_ok());
    }

    #[tokio::test(start_paused = true)]
    async fn silence_and_failures_kill_a_watch_but_a_refusal_only_makes_it_unready() {
        for (code, survives) in [(None, false), (Some(500), false), (Some(403), true)] {
            let health = Health::new();
            let heartbeat = health.track("/pods", None);
            tokio::time::advance(DEAD_AFTER / 2).await;
            assert!(health.ready().is_ok());
            if code.is_some() {
                heartbeat.fail(code, "no".to_owned());
                assert!(health.live().is_ok());
                assert_eq!(health.ready().unwrap_err().to_string(), "/pods: no");
            }
            tokio::time::advance(DEAD_AFTER / 2).await;
            assert_eq!(health.live().is_ok(), survives);
            heartbeat.beat();
            assert!(health.ready().is_ok());
            drop(heartbeat);
            tokio::time::advance(DEAD_AFTER).await;
            assert!(health.ready().is_ok());
        }
    }
}

//! Leader election on a Lease.

mod candidate;

use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use candidate::Candidate;
use tokio::time::Instant;

use crate::runtime::leader_deadline::LeaderDeadline;
use crate::runtime::metrics::Metric;
use crate::{Environment, Error, Result};

pub(crate) const LEASE_SECONDS: RangeInclusive<u64> = 1..=3600;

/// Lets one of several processes work at a time.
///
/// Every write to the Lease is conditional, and no wall clock is compared. A standby takes over when
/// it has seen the Lease unchanged for its duration. The leader gives up when two thirds of that
/// have passed since it sent its last successful renewal; from then on its environment sends no
/// request and the engine calls no handler.
///
/// It needs `get`, `create` and `update` on `leases`.
#[derive(Clone, Debug)]
#[must_use = "an election does nothing until `lead` is called"]
pub struct Election {
    namespace: String,
    name: String,
    duration: Duration,
}

impl Election {
    /// On the Lease `name`, which is created if need be.
    pub fn new(namespace: impl Into<String>, name: impl Into<String>) -> Self {
        Self { namespace: namespace.into(), name: name.into(), duration: Duration::from_secs(15) }
    }

    /// How long a dead leader is waited for, in whole seconds from 1 to 3600. Any other is cut to
    /// fit. The default is 15.
    pub fn lease_duration(self, duration: Duration) -> Self {
        let seconds = duration.as_secs().clamp(*LEASE_SECONDS.start(), *LEASE_SECONDS.end());
        Self { duration: Duration::from_secs(seconds), ..self }
    }

    /// Waits to become the leader, runs `work`, and releases the Lease when that returns.
    ///
    /// If the Lease is lost, `work` is dropped and the result is an error. A
    /// [shutdown](Environment::shut_down) while waiting returns `Ok`.
    pub async fn lead<F: Future<Output = Result<()>>>(
        self,
        environment: impl Into<Environment>,
        work: impl FnOnce(Environment) -> F,
    ) -> Result<()> {
        let (environment, patience) = (environment.into(), self.duration * 2 / 3);
        let mut candidate = Candidate::new(&self, &environment);
        environment.metrics.record(Metric::Leader(false));
        let sent = tokio::select! {
            sent = candidate.acquire(patience) => sent?,
            () = environment.shutting_down() => return Ok(()),
        };
        tracing::info!(self.namespace, self.name, "this process is the leader");
        environment.metrics.record(Metric::Leader(true));
        let deadline = Arc::new(LeaderDeadline(Mutex::new(sent + patience)));
        let result = tokio::select! {
            biased;
            cause = candidate.keep_renewing(&deadline, patience) => {
                Err(Error::unknown(format!("lost the Lease {}/{}: {cause}", self.namespace, self.name)))
            }
            result = work(environment.clone().led_by(deadline.clone())) => result,
        };
        let held = deadline.holds();
        deadline.set_end(Instant::now());
        environment.metrics.record(Metric::Leader(false));
        if held {
            candidate.release().await;
        }
        result
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;
    use std::sync::atomic::{AtomicUsize, Ordering};

    use futures::FutureExt;
    use kube::client::Body;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_deadline_that_has_passed_stops_requests_and_handlers_for_good() {
        static SENT: AtomicUsize = AtomicUsize::new(0);
        let server = tower::service_fn(|_| async {
            SENT.fetch_add(1, Ordering::SeqCst);
            Ok::<_, Infallible>(http::Response::new(Body::empty()))
        });
        let second = Duration::from_secs(1);
        let deadline = Arc::new(LeaderDeadline(Mutex::new(Instant::now() + second)));
        let environment = Environment::new(kube::Client::new(server, "")).led_by(deadline.clone());
        let acts = async || {
            let sent = environment.client().send(http::Request::new(Body::empty())).await;
            (sent.is_ok(), environment.fence().now_or_never().is_some())
        };
        assert_eq!(acts().await, (true, true));
        tokio::time::advance(second).await;
        deadline.set_end(Instant::now() + second);
        assert_eq!((acts().await, SENT.load(Ordering::SeqCst)), ((false, false), 1));
    }
}

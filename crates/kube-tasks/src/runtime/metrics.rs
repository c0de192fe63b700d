//! Prometheus metrics. Without their feature, what records them does nothing.

#[cfg(feature = "metrics")]
mod board;
#[cfg(feature = "metrics")]
mod families;
#[cfg(feature = "metrics")]
mod origins;

use std::time::Duration;

#[cfg(feature = "metrics")]
pub use families::Metrics;
use jiff::Timestamp;
use kube_tasks_core::history::AttemptEnd;

use crate::Phase;
use crate::status::Reason;

/// Something that the metrics count.
#[cfg_attr(not(feature = "metrics"), expect(dead_code, reason = "only the metrics read it"))]
pub(crate) enum Metric<'a> {
    /// A controller runs this command, so its counters start from zero.
    Registered { kind: &'a str, command: &'a str },
    /// Of a task that a worker has. `since` is its last progress, or its end.
    Standing {
        kind: &'a str,
        uid: &'a str,
        phase: Phase,
        since: Option<Timestamp>,
        wait: Option<Reason>,
    },
    /// A task has failed. It may be told more than once.
    Failure { origin: Origin<'a>, at: Timestamp },
    /// Its worker has let go of it.
    Released { uid: &'a str },
    /// A task that needs no worker any more.
    Finished { kind: &'a str, uid: &'a str, phase: Phase, at: Timestamp },
    /// A finished task was deleted.
    Gone { uid: &'a str },
    /// A task was admitted, so long after it was due.
    Admitted { kind: &'a str, waited: Duration },
    /// A task has ended, so long after its admission.
    Ended { kind: &'a str, phase: Phase, took: Duration },
    /// An attempt has ended.
    Attempt { kind: &'a str, end: &'a AttemptEnd },
    /// A schedule has created tasks and skipped ticks, this many of each.
    #[cfg_attr(not(feature = "schedule"), allow(dead_code, reason = "only schedules tick"))]
    Ticks { kind: &'a str, created: u64, skipped: u64 },
    /// A schedule has been served. One that is gone has none of the times.
    #[cfg_attr(not(feature = "schedule"), allow(dead_code, reason = "only schedules tick"))]
    Schedule {
        origin: Origin<'a>,
        next_tick: Option<Timestamp>,
        last_success: Option<Timestamp>,
        success_due: Option<Timestamp>,
    },
    /// An agent has started, so its counters start from zero.
    AgentStarted { kind: &'a str },
    /// An agent's run has ended on this replica.
    AgentRun { kind: &'a str, succeeded: bool, took: Duration },
    /// So many pods of a namespace are left out of service until a person puts them back.
    LeftOut { namespace: &'a str, pods: usize },
    /// Since when an owner's pods have held a node's drain, if they do.
    DrainHeld { origin: Origin<'a>, since: Option<Timestamp> },
    /// A completion will never be delivered.
    CallbackGivenUp,
    /// Whether this process holds the Lease.
    Leader(bool),
}

/// A kind, a namespace, and the name of a schedule or an owner, or nothing.
pub(crate) type Origin<'a> = [&'a str; 3];

#[derive(Clone, Default)]
pub(crate) struct Recorder(#[cfg(feature = "metrics")] pub Option<Metrics>);

impl Recorder {
    pub fn is_on(&self) -> bool {
        #[cfg(feature = "metrics")]
        return self.0.is_some();
        #[cfg(not(feature = "metrics"))]
        false
    }

    #[cfg_attr(not(feature = "metrics"), expect(unused_variables, reason = "nothing is counted"))]
    pub fn record(&self, metric: Metric<'_>) {
        #[cfg(feature = "metrics")]
        if let Some(metrics) = &self.0 {
            metrics.record(metric);
        }
    }
}

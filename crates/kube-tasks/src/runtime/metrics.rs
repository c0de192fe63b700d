//! Prometheus metrics. Without their feature, what records them does nothing.

#[cfg(feature = "metrics")]
mod board;
#[cfg(feature = "metrics")]
mod families;

use std::time::Duration;

use jiff::Timestamp;
use kube_tasks_core::planner::AttemptEnd;

use crate::Phase;
#[cfg(feature = "metrics")]
pub use families::Metrics;

/// Something that the metrics count.
#[cfg_attr(not(feature = "metrics"), expect(dead_code, reason = "only the metrics read it"))]
pub(crate) enum Metric<'a> {
    /// A controller runs this command, so its counters start from zero.
    Registered {
        kind: &'a str,
        command: &'a str,
    },
    /// Of a task that a worker has. `since` is its last progress, or its end.
    Standing {
        kind: &'a str,
        uid: &'a str,
        phase: Phase,
        since: Option<Timestamp>,
    },
    /// Its worker has let go of it.
    Released {
        uid: &'a str,
    },
    /// A task that needs no worker any more.
    Finished {
        kind: &'a str,
        uid: &'a str,
        phase: Phase,
        at: Timestamp,
    },
    /// A finished task was deleted.
    Gone {
        uid: &'a str,
    },
    Admitted {
        kind: &'a str,
        waited: Duration,
    },
    Ended {
        kind: &'a str,
        phase: Phase,
        took: Duration,
    },
    Attempt {
        kind: &'a str,
        end: &'a AttemptEnd,
    },
    CallbackGivenUp,
    Leader(bool),
}

#[derive(Clone, Default)]
pub(crate) struct Recorder(#[cfg(feature = "metrics")] pub Option<Metrics>);

impl Recorder {
    #[cfg_attr(not(feature = "metrics"), expect(unused_variables, reason = "nothing is counted"))]
    pub fn record(&self, metric: Metric<'_>) {
        #[cfg(feature = "metrics")]
        if let Some(metrics) = &self.0 {
            metrics.record(metric);
        }
    }
}

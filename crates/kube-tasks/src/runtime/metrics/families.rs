//! The counters and histograms.

use std::sync::Arc;

use kube_tasks_core::planner::AttemptOutcome;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use super::Metric;
use super::board::{Board, Shelf};

pub(super) type Labels = Vec<(&'static str, String)>;

/// The library's Prometheus metrics, all named `kube_tasks_*`. No label holds the name of a task, a
/// pod or a namespace.
///
/// ```
/// # fn example(client: kube::Client) {
/// use kube_tasks::{Environment, Metrics, prometheus_client};
///
/// let mut registry = prometheus_client::registry::Registry::default();
/// let environment = Environment::new(client).metrics(Metrics::register(&mut registry));
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct Metrics {
    board: Arc<Board>,
    attempts: Family<Labels, Counter>,
    attempt_duration: Family<Labels, Histogram>,
    task_duration: Family<Labels, Histogram>,
    queue_wait: Family<Labels, Histogram>,
    ended: Family<Labels, Counter>,
    given_up: Counter,
    leader: Gauge,
}

impl Metrics {
    /// Adds them to your registry, which is of [`prometheus_client`] 0.26.
    pub fn register(registry: &mut Registry) -> Self {
        // From 50 ms to two and a half days.
        let seconds = || {
            let histogram: fn() -> Histogram =
                || Histogram::new(exponential_buckets(0.05, 4.0, 12));
            Family::new_with_constructor(histogram)
        };
        let this = Self {
            board: Arc::default(),
            attempts: Family::default(),
            attempt_duration: seconds(),
            task_duration: seconds(),
            queue_wait: seconds(),
            ended: Family::default(),
            given_up: Counter::default(),
            leader: Gauge::default(),
        };
        // Without an election, the process works.
        this.leader.set(1);
        let registry = registry.sub_registry_with_prefix("kube_tasks");
        registry.register_collector(Box::new(this.board.clone()));
        registry.register("attempts", "Attempts by how they ended", this.attempts.clone());
        registry.register("ended", "Tasks by the phase that they ended in", this.ended.clone());
        registry.register(
            "callbacks_given_up",
            "Completions never delivered",
            this.given_up.clone(),
        );
        registry.register("leader", "1 if this process does the work", this.leader.clone());
        for (name, help, family) in [
            (
                "attempt_duration_seconds",
                "From an attempt's intent to its end",
                &this.attempt_duration,
            ),
            ("task_duration_seconds", "From a task's admission to its end", &this.task_duration),
            ("queue_wait_seconds", "From when a task was due to its admission", &this.queue_wait),
        ] {
            registry.register(name, help, family.clone());
        }
        this
    }

    pub(super) fn record(&self, metric: Metric<'_>) {
        match metric {
            Metric::Registered { kind, command } => {
                self.board.register(kind);
                for outcome in AttemptOutcome::ALL {
                    drop(self.attempts.get_or_create(&of_attempt(kind, command, outcome)));
                }
                for phase in super::board::PHASES.into_iter().filter(|phase| phase.is_final()) {
                    drop(self.ended.get_or_create(&of_phase(kind, phase)));
                }
            }
            Metric::Standing { kind, uid, phase, since } => {
                self.board.set(Shelf::Driven, kind, uid, phase, since)
            }
            Metric::Finished { kind, uid, phase, at } => {
                self.board.set(Shelf::Finished, kind, uid, phase, Some(at))
            }
            Metric::Released { uid } => self.board.remove(Shelf::Driven, uid),
            Metric::Gone { uid } => self.board.remove(Shelf::Finished, uid),
            Metric::Admitted { kind, waited } => {
                self.queue_wait.get_or_create(&of_kind(kind)).observe(waited.as_secs_f64());
            }
            Metric::Ended { kind, phase, took } => {
                self.ended.get_or_create(&of_phase(kind, phase)).inc();
                self.task_duration.get_or_create(&of_kind(kind)).observe(took.as_secs_f64());
            }
            Metric::Attempt { kind, end } => {
                let mut labels = of_attempt(kind, &end.command, end.outcome);
                // An edited ledger can name any command, which must not become a label.
                if self.attempts.get(&labels).map(|attempts| attempts.inc()).is_some() {
                    labels.pop();
                    self.attempt_duration.get_or_create(&labels).observe(end.took.as_secs_f64());
                }
            }
            Metric::CallbackGivenUp => drop(self.given_up.inc()),
            Metric::Leader(leads) => drop(self.leader.set(leads.into())),
        }
    }
}

pub(super) fn of_kind(kind: &str) -> Labels {
    vec![("kind", kind.to_owned())]
}

pub(super) fn of_phase(kind: &str, phase: crate::Phase) -> Labels {
    vec![("kind", kind.to_owned()), ("phase", format!("{phase:?}"))]
}

fn of_attempt(kind: &str, command: &str, outcome: AttemptOutcome) -> Labels {
    let outcome = format!("{outcome:?}").to_lowercase();
    vec![("kind", kind.to_owned()), ("command", command.to_owned()), ("outcome", outcome)]
}

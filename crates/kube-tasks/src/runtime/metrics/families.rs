//! The counters and histograms.

use std::sync::Arc;

use kube_tasks_core::AttemptOutcome::{Failed, Refused, Skipped, Succeeded, Unknown};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{self, Registry};

use super::Metric;
use super::board::{Board, Labels, PHASES, Shelf, of_kind, of_phase};
use super::origins::Origins;
use crate::status::AttemptOutcome;

/// The library's Prometheus metrics, all named `kube_tasks_*`. No label holds the name of a task or
/// a pod. Four gauges name namespaces and schedules, in at most 500 series each, one names the
/// namespaces that have pods left out, and one the owners that hold a node's drain.
///
/// ```
/// # fn example(client: kube::Client) {
/// use kube_tasks::runtime::{Metrics, prometheus_client};
/// use kube_tasks::Environment;
///
/// let mut registry = prometheus_client::registry::Registry::default();
/// let environment = Environment::new(client).metrics(Metrics::register(&mut registry));
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct Metrics {
    board: Arc<Board>,
    origins: Arc<Origins>,
    ticks: Family<Labels, Counter>,
    agent_runs: Family<Labels, Counter>,
    agent_run_duration: Family<Labels, Histogram>,
    attempts: Family<Labels, Counter>,
    attempt_duration: Family<Labels, Histogram>,
    task_duration: Family<Labels, Histogram>,
    queue_wait: Family<Labels, Histogram>,
    ended: Family<Labels, Counter>,
    left_out: Family<Labels, Gauge>,
    drains: Family<Labels, Gauge>,
    given_up: Counter,
    leader: Gauge,
}

impl Metrics {
    /// Adds them to your registry, which is of [`prometheus_client`] 0.26.
    pub fn register(registry: &mut Registry) -> Self {
        let registry = registry.sub_registry_with_prefix("kube_tasks");
        let board = Arc::<Board>::default();
        registry.register_collector(Box::new(board.clone()));
        let origins = Arc::<Origins>::default();
        registry.register_collector(Box::new(origins.clone()));
        let ticks = add(registry, "schedule_ticks", "Ticks that created a task or were skipped");
        let agent_runs = add(registry, "agent_runs", "This replica's runs by how they ended");
        let attempts = add(registry, "attempts", "Attempts by how they ended");
        let ended = add(registry, "ended", "Tasks by the phase that they ended in");
        let left_out =
            add(registry, "pods_left_out", "Pods that wait for a person to put them back");
        let drains = add(
            registry,
            "drain_held_since_timestamp_seconds",
            "Since when an owner's pods have held a node's drain",
        );
        let given_up = add(registry, "callbacks_given_up", "Completions never delivered");
        let leader: Gauge = add(registry, "leader", "1 if this process does the work");
        // Without an election, the process works.
        leader.set(1);
        let [attempt_duration, task_duration, queue_wait, agent_run_duration] = [
            ("attempt_duration_seconds", "From an attempt's intent to its end"),
            ("task_duration_seconds", "From a task's admission to its end"),
            ("queue_wait_seconds", "From when a task was due to its admission"),
            ("agent_run_duration_seconds", "How long this replica's runs took"),
        ]
        .map(|(name, help)| {
            // From 50 ms to two and a half days.
            let new: fn() -> Histogram = || Histogram::new(exponential_buckets(0.05, 4.0, 12));
            let family = Family::new_with_constructor(new);
            registry.register(name, help, family.clone());
            family
        });
        Self {
            board,
            origins,
            ticks,
            agent_runs,
            agent_run_duration,
            attempts,
            attempt_duration,
            task_duration,
            queue_wait,
            ended,
            left_out,
            drains,
            given_up,
            leader,
        }
    }

    pub(super) fn record(&self, metric: Metric<'_>) {
        match metric {
            Metric::Registered { kind, command } => {
                self.board.register(kind);
                for outcome in [Succeeded, Failed, Skipped, Refused, Unknown] {
                    drop(self.attempts.get_or_create(&of_attempt(kind, command, outcome)));
                }
                for phase in PHASES.into_iter().filter(|phase| phase.is_final()) {
                    drop(self.ended.get_or_create(&of_phase(kind, phase)));
                }
            }
            Metric::Standing { kind, uid, phase, since, wait } => {
                self.board.set(Shelf::Driven, kind, uid, phase, since, wait)
            }
            Metric::Failure { origin, at } => self.origins.note_failure(origin, at),
            Metric::Schedule { origin, next_tick, last_success, success_due } => {
                self.origins.set_schedule(origin, [next_tick, last_success, success_due]);
            }
            Metric::Ticks { kind, created, skipped } => {
                self.ticks.get_or_create(&of_outcome(kind, "created")).inc_by(created);
                self.ticks.get_or_create(&of_outcome(kind, "skipped")).inc_by(skipped);
            }
            Metric::AgentStarted { kind } => {
                for outcome in ["succeeded", "failed"] {
                    drop(self.agent_runs.get_or_create(&of_outcome(kind, outcome)));
                }
            }
            Metric::AgentRun { kind, succeeded, took } => {
                let outcome = if succeeded { "succeeded" } else { "failed" };
                self.agent_runs.get_or_create(&of_outcome(kind, outcome)).inc();
                self.agent_run_duration.get_or_create(&of_kind(kind)).observe(took.as_secs_f64());
            }
            Metric::Finished { kind, uid, phase, at } => {
                self.board.set(Shelf::Finished, kind, uid, phase, Some(at), None)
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
            Metric::LeftOut { namespace, pods } => {
                let labels = vec![("task_namespace", namespace.to_owned())];
                if pods == 0 {
                    self.left_out.remove(&labels);
                } else {
                    self.left_out.get_or_create(&labels).set(pods as i64);
                }
            }
            Metric::DrainHeld { origin, since } => {
                let names = ["kind", "task_namespace", "owner"];
                let labels = names.into_iter().zip(origin.map(str::to_owned)).collect();
                match since {
                    Some(since) => _ = self.drains.get_or_create(&labels).set(since.as_second()),
                    None => _ = self.drains.remove(&labels),
                }
            }
            Metric::CallbackGivenUp => drop(self.given_up.inc()),
            Metric::Leader(leads) => drop(self.leader.set(leads.into())),
        }
    }
}

fn add<M: registry::Metric + Clone + Default>(to: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    to.register(name, help, metric.clone());
    metric
}

fn of_outcome(kind: &str, outcome: &str) -> Labels {
    vec![("kind", kind.to_owned()), ("outcome", outcome.to_owned())]
}

fn of_attempt(kind: &str, command: &str, outcome: AttemptOutcome) -> Labels {
    let outcome = format!("{outcome:?}").to_lowercase();
    vec![("kind", kind.to_owned()), ("command", command.to_owned()), ("outcome", outcome)]
}

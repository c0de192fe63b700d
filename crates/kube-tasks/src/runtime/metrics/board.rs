//! The gauges, which are worked out from where each task stands when they are scraped.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::{Arc, Mutex};

use jiff::Timestamp;
use kube_tasks_core::time::between;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType;

use super::families::{Labels, of_kind, of_phase};
use crate::Phase::{self, *};
use crate::runtime::lock::lock;

pub(super) const PHASES: [Phase; 8] =
    [Pending, Running, Blocked, Stopping, Succeeded, Failed, Cancelled, Planned];

#[derive(Debug, Default)]
pub(super) struct Board(Mutex<State>);

/// Workers and the dispatcher report apart, since either may lag behind the other.
pub(super) enum Shelf {
    Driven,
    Finished,
}

#[derive(Debug, Default)]
struct State {
    shelves: [HashMap<String, Row>; 2],
    /// Of every kind, and outliving the task.
    last_success: BTreeMap<Arc<str>, Option<Timestamp>>,
}

#[derive(Debug)]
struct Row {
    kind: Arc<str>,
    phase: Phase,
    since: Option<Timestamp>,
}

impl Board {
    pub fn register(&self, kind: &str) {
        lock(&self.0).last_success.entry(kind.into()).or_default();
    }

    pub fn set(&self, shelf: Shelf, kind: &str, uid: &str, phase: Phase, since: Option<Timestamp>) {
        let mut state = lock(&self.0);
        let entry = state.last_success.entry(kind.into());
        let row = Row { kind: entry.key().clone(), phase, since };
        let last = entry.or_default();
        *last = since.filter(|_| phase == Succeeded).max(*last);
        state.shelves[shelf as usize].insert(uid.to_owned(), row);
    }

    pub fn remove(&self, shelf: Shelf, uid: &str) {
        lock(&self.0).shelves[shelf as usize].remove(uid);
    }
}

impl Collector for Board {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let (mut tasks, mut stalls, mut successes) = (Vec::new(), Vec::new(), Vec::new());
        let state = lock(&self.0);
        let [driven, finished] = &state.shelves;
        let driven = driven.iter().filter(|(uid, _)| !finished.contains_key(*uid));
        let all = driven.map(|(_, row)| row).chain(finished.values());
        for (kind, last_success) in &state.last_success {
            let rows = || all.clone().filter(|row| row.kind == *kind);
            let count = |phase| rows().filter(|row| row.phase == phase).count() as i64;
            tasks.extend(PHASES.map(|phase| (of_phase(kind, phase), count(phase))));
            let oldest =
                rows().filter(|row| !row.phase.is_final()).filter_map(|row| row.since).min();
            let stall = oldest.map_or(0, |since| between(since, Timestamp::now()).as_secs());
            stalls.push((of_kind(kind), stall.cast_signed()));
            successes.extend(last_success.map(|at| (of_kind(kind), at.as_second())));
        }
        let mut gauge = |name, help, series: Vec<(Labels, i64)>| {
            let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            series.iter().try_for_each(|(labels, n)| family.encode_family(labels)?.encode_gauge(n))
        };
        gauge("tasks", "Tasks that exist, by phase.", tasks)?;
        gauge(
            "seconds_since_progress",
            "The longest that a started task has finished no pod.",
            stalls,
        )?;
        gauge("last_success_timestamp_seconds", "When a task last succeeded.", successes)
    }
}

//! The gauges, which are worked out from where each task stands when they are scraped.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::{Arc, Mutex};

use jiff::Timestamp;
use kube_tasks_core::time::between;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType;

use crate::Phase::{self, *};
use crate::runtime::lock::lock;
use crate::status::Reason::{
    self, AwaitingApproval, AwaitingPool, Frozen, OutsideWindow, PauseBetweenPods, Paused, Soaking,
};

pub(super) type Labels = Vec<(&'static str, String)>;

pub(super) const PHASES: [Phase; 8] =
    [Pending, Running, Blocked, Stopping, Succeeded, Failed, Cancelled, Planned];
/// Waits that do not count as a stall.
const ASKED_FOR: [Reason; 7] =
    [OutsideWindow, Paused, Frozen, Soaking, PauseBetweenPods, AwaitingApproval, AwaitingPool];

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
    /// Since when it has been free to go on. `None` while it waits because somebody wants that.
    free: Option<Timestamp>,
}

impl Board {
    pub fn register(&self, kind: &str) {
        lock(&self.0).last_success.entry(kind.into()).or_default();
    }

    pub fn set(
        &self,
        shelf: Shelf,
        kind: &str,
        uid: &str,
        phase: Phase,
        since: Option<Timestamp>,
        wait: Option<Reason>,
    ) {
        let mut state = lock(&self.0);
        let on_purpose = wait.is_some_and(|wait| ASKED_FOR.contains(&wait));
        let freed = state.shelves[Shelf::Driven as usize].get(uid).and_then(|row| row.free);
        let free = (!on_purpose).then(|| freed.unwrap_or_else(Timestamp::now));
        let entry = state.last_success.entry(kind.into());
        let row = Row { kind: entry.key().clone(), phase, since, free };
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
        let [mut tasks, mut stalls, mut successes] = [const { Vec::new() }; 3];
        let state = lock(&self.0);
        let [driven, finished] = &state.shelves;
        let driven = driven.iter().filter(|(uid, _)| !finished.contains_key(*uid));
        let all = driven.map(|(_, row)| row).chain(finished.values());
        for (kind, last_success) in &state.last_success {
            let rows = || all.clone().filter(|row| row.kind == *kind);
            let count = |phase| rows().filter(|row| row.phase == phase).count() as i64;
            tasks.extend(PHASES.map(|phase| (of_phase(kind, phase), count(phase))));
            let unfinished = rows().filter(|row| !row.phase.is_final());
            let oldest = unfinished.filter_map(|row| Some(row.since?.max(row.free?))).min();
            let age = oldest.map_or(0, |since| between(since, Timestamp::now()).as_secs());
            stalls.push((of_kind(kind), age.cast_signed()));
            successes.extend(last_success.map(|at| (of_kind(kind), at.as_second())));
        }
        let mut gauge = |name, help, series: Vec<(Labels, i64)>| {
            let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            series.iter().try_for_each(|(labels, n)| family.encode_family(labels)?.encode_gauge(n))
        };
        gauge("tasks", "Tasks that exist, by phase.", tasks)?;
        gauge(
            "seconds_stalled",
            "The longest that a started task has finished no pod, without waits that were asked for.",
            stalls,
        )?;
        gauge("last_success_timestamp_seconds", "When a task last succeeded.", successes)
    }
}

pub(super) fn of_kind(kind: &str) -> Labels {
    vec![("kind", kind.to_owned())]
}

pub(super) fn of_phase(kind: &str, phase: Phase) -> Labels {
    vec![("kind", kind.to_owned()), ("phase", format!("{phase:?}"))]
}

#[test]
fn a_stall_counts_only_from_the_end_of_a_wait_that_was_asked_for() {
    let (board, last_week) =
        (Arc::<Board>::default(), Timestamp::now() - std::time::Duration::from_hours(168));
    let mut registry = prometheus_client::registry::Registry::default();
    registry.register_collector(Box::new(board.clone()));
    let stalled = |wait| {
        board.set(Shelf::Driven, "Chore", "t", Running, Some(last_week), Some(wait));
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &registry).unwrap();
        let value =
            text.lines().find_map(|line| line.strip_prefix(r#"seconds_stalled{kind="Chore"} "#));
        value.unwrap().parse::<u64>().unwrap() > 3600
    };
    stalled(Reason::GateClosed);
    lock(&board.0).shelves[0].values_mut().for_each(|row| row.free = Some(last_week));
    let waits = [Reason::GateClosed, Reason::OutsideWindow, Reason::GateClosed];
    assert_eq!(waits.map(stalled), [true, false, false]);
}

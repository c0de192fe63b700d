//! Timestamps by namespace and schedule, whose number users decide and we therefore bound.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Mutex;

use jiff::Timestamp;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType;

use super::Origin;
use crate::runtime::lock::lock;

const SERIES: usize = 500;

type Times = BTreeMap<[String; 3], Timestamp>;

#[derive(Debug, Default)]
pub(super) struct Origins {
    failures: Mutex<Times>,
    next_ticks: Mutex<Times>,
    successes: Mutex<Times>,
    successes_due: Mutex<Times>,
}

impl Origins {
    /// The failure that is longest ago makes room.
    pub fn note_failure(&self, origin: Origin<'_>, at: Timestamp) {
        let mut all = lock(&self.failures);
        all.entry(origin.map(str::to_owned)).and_modify(|last| *last = at.max(*last)).or_insert(at);
        trim(&mut all, |at| at.as_second());
    }

    /// Sets its next tick, its last success, and when the next is due. The latest time makes room, so
    /// none that is overdue does.
    pub fn set_schedule(&self, origin: Origin<'_>, times: [Option<Timestamp>; 3]) {
        for (all, at) in
            [&self.next_ticks, &self.successes, &self.successes_due].into_iter().zip(times)
        {
            let (mut all, origin) = (lock(all), origin.map(str::to_owned));
            match at {
                Some(at) => all.insert(origin, at),
                None => all.remove(&origin),
            };
            trim(&mut all, |at| -at.as_second());
        }
    }
}

fn trim(all: &mut Times, worth: impl Fn(&Timestamp) -> i64) {
    if all.len() > SERIES
        && let Some(least) = all.iter().min_by_key(|(_, at)| worth(at)).map(|(key, _)| key.clone())
    {
        all.remove(&least);
    }
}

impl Collector for Origins {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        for (name, help, times) in [
            ("last_failure_timestamp_seconds", "When a task last failed.", &self.failures),
            ("schedule_next_tick_timestamp_seconds", "When a schedule is due.", &self.next_ticks),
            (
                "schedule_last_success_timestamp_seconds",
                "When a schedule's task last succeeded.",
                &self.successes,
            ),
            (
                "schedule_success_due_timestamp_seconds",
                "By when a schedule has to succeed.",
                &self.successes_due,
            ),
        ] {
            let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            for (origin, at) in lock(times).iter() {
                let names = ["kind", "task_namespace", "schedule"];
                let labels: Vec<_> = names.into_iter().zip(origin.clone()).collect();
                family.encode_family(&labels)?.encode_gauge(&at.as_second())?;
            }
        }
        Ok(())
    }
}

#[test]
fn the_latest_failures_and_the_nearest_ticks_are_kept() {
    let (origins, at) = (Origins::default(), |second| Timestamp::from_second(second).unwrap());
    for n in 0..600 {
        origins.note_failure(["Chore", &n.to_string(), ""], at(n));
        origins.set_schedule(["Chore", &n.to_string(), "nightly"], [Some(at(n)); 3]);
    }
    let span = |times: &Mutex<Times>| lock(times).values().min().copied();
    assert_eq!((span(&origins.failures), span(&origins.next_ticks)), (Some(at(100)), Some(at(0))));
    assert_eq!([lock(&origins.failures).len(), lock(&origins.next_ticks).len()], [SERIES; 2]);
}

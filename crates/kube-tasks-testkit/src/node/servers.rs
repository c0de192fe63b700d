//! When each pod has really served, whatever its status said.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;

use super::status;
use crate::proxy::lock;

/// A kubelet looks at its containers once a second, so it takes about this long to find one dead.
const NOTICE: Duration = Duration::from_millis(500);
/// The write of a failed probe begins this early, so that it is stored when the lag is over.
const HEAD_START: Duration = Duration::from_millis(250);

/// By the pod's UID. Clones share it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Servers(Arc<Mutex<HashMap<String, Server>>>);

/// The process in one pod.
#[derive(Clone, Debug, Default)]
pub(crate) struct Server {
    pub started: Timestamp,
    /// How long the pod's readiness probe takes to fail, if it has one.
    pub lag: Option<Duration>,
    /// Oldest first. The first is its start-up.
    pub outages: Vec<Outage>,
    /// When the kubelet finds the container dead, and the restart count that follows.
    pub crash: Option<(Timestamp, i32)>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Outage {
    pub from: Timestamp,
    pub until: Timestamp,
}

impl Servers {
    pub fn get(&self, uid: &str) -> Option<Server> {
        lock(&self.0).get(uid).cloned()
    }

    /// Returns the server that the pod has by now, which is `new` only the first time.
    pub fn start(&self, uid: &str, new: Server) -> Server {
        lock(&self.0).entry(uid.to_owned()).or_insert(new).clone()
    }

    pub fn change(&self, uid: &str, change: impl FnOnce(&mut Server)) {
        change(lock(&self.0).entry(uid.to_owned()).or_default());
    }
}

impl Server {
    pub(super) fn new(pod: &Pod, now: Timestamp, start_up: Duration) -> Self {
        let containers = pod.spec.iter().flat_map(|spec| &spec.containers);
        let probes = containers.filter_map(|container| container.readiness_probe.as_ref());
        let count = |field: Option<i32>| u64::from(field.unwrap_or(1).unsigned_abs());
        let seconds = probes.map(|it| count(it.period_seconds) * count(it.failure_threshold)).min();
        let outages = vec![Outage { from: now, until: later(now, start_up) }];
        Self { started: now, lag: seconds.map(Duration::from_secs), outages, crash: None }
    }

    pub fn serves(&self, at: Timestamp) -> bool {
        self.outages_at(at).next().is_none()
    }

    pub fn outages_at(&self, at: Timestamp) -> impl Iterator<Item = &Outage> {
        self.outages.iter().filter(move |outage| (outage.from..outage.until).contains(&at))
    }

    pub fn stop(&mut self, now: Timestamp, length: Duration) {
        self.outages.push(Outage { from: now, until: later(now, length) });
    }

    pub(super) fn resume(&mut self, now: Timestamp) {
        self.outages.iter_mut().for_each(|outage| outage.until = outage.until.min(now));
    }

    pub(super) fn crash(&mut self, pod: &Pod, now: Timestamp, start_up: Duration) {
        self.resume(now);
        self.stop(now, NOTICE.saturating_add(start_up));
        self.crash = Some((later(now, NOTICE), status::restarts(pod) + 1));
    }

    pub(super) fn is_due_to_restart(&self, pod: &Pod, now: Timestamp) -> bool {
        self.crash.is_some_and(|(noticed, count)| noticed <= now && status::restarts(pod) < count)
    }

    /// What the kubelet believes.
    pub(super) fn seems_ready(&self, pod: &Pod, now: Timestamp) -> bool {
        let mut failures = self.outages_at(now).filter_map(|outage| self.probe_fails(outage));
        failures.all(|failure| status::is_ready(pod) && now < failure)
    }

    /// How long until the kubelet may have something to write, by time alone.
    pub(super) fn next_change(&self, now: Timestamp) -> Option<Duration> {
        let times = self.outages.iter().flat_map(|it| [self.probe_fails(it), Some(it.until)]);
        let times = times.flatten().chain(self.crash.map(|(noticed, _)| noticed));
        let next = times.filter(|&at| now < at && at < Timestamp::MAX).min()?;
        Some(next.duration_since(now).unsigned_abs())
    }

    fn probe_fails(&self, outage: &Outage) -> Option<Timestamp> {
        Some(later(outage.from, self.lag?.saturating_sub(HEAD_START)))
    }
}

pub(crate) fn later(time: Timestamp, by: Duration) -> Timestamp {
    time.checked_add(by).unwrap_or(Timestamp::MAX)
}

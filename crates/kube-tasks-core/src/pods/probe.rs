//! How far a pod's Ready condition can be believed.

use std::time::Duration;

use k8s_openapi::api::core::v1::{Container, PodSpec};

/// The lag that is assumed of a container without a readiness probe.
const UNPROBED: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq, educe::Educe)]
#[educe(Default)]
pub struct Probe {
    /// How long the pod may stay Ready once it has stopped serving.
    #[educe(Default = UNPROBED)]
    pub lag: Duration,
    /// It becomes Ready only once it serves, and not as soon as its containers run.
    pub proves_start: bool,
}

impl Probe {
    /// Any container may be the one that serves, so the weakest counts.
    pub fn of(spec: &PodSpec) -> Self {
        let sidecars = spec.init_containers.iter().flatten();
        let lags = spec.containers.iter().map(|it| lag(it).unwrap_or(UNPROBED));
        let is_probed = |it: &Container| it.readiness_probe.is_some() || it.startup_probe.is_some();
        Self {
            lag: lags.chain(sidecars.filter_map(lag)).max().unwrap_or(UNPROBED),
            proves_start: spec.containers.iter().all(is_probed),
        }
    }

    /// How long a pod that has only just become Ready has to stay so.
    pub(crate) fn after_start(self) -> Duration {
        if self.proves_start { Duration::ZERO } else { self.lag }
    }
}

fn lag(container: &Container) -> Option<Duration> {
    let probe = container.readiness_probe.as_ref()?;
    let or = |value: Option<i32>, default| u64::from(value.unwrap_or(default).unsigned_abs());
    let (period, timeout) = (or(probe.period_seconds, 10), or(probe.timeout_seconds, 1));
    // A probe that hangs delays the next one.
    Some(Duration::from_secs(period.max(timeout) * or(probe.failure_threshold, 3) + timeout))
}

#[test]
fn the_weakest_container_counts() {
    use serde_json::json;
    let quick = json!({"name": "a", "readinessProbe": {"periodSeconds": 2, "failureThreshold": 2}});
    for (containers, seconds, proves_start) in [
        (json!([{"name": "a"}]), 30, false),
        (json!([{"name": "a", "readinessProbe": {}}]), 31, true),
        (json!([{"name": "a", "startupProbe": {}}]), 30, true),
        (json!([quick]), 5, true),
        (json!([quick, {"name": "b"}]), 30, false),
    ] {
        let probe = Probe::of(&serde_json::from_value(json!({"containers": containers})).unwrap());
        assert_eq!(probe, Probe { lag: Duration::from_secs(seconds), proves_start });
    }
}

//! Random tasks.

use std::ops::Range;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::chore::{Step, with_paths};
use crate::receiver::{DRAIN, UNDRAIN};
use crate::site::{Kind, SETS, Site, TRAFFIC};

/// The milliseconds of an outage, which is longer than every deadline below.
pub const OUTAGE: Range<u64> = 31_000..40_000;

/// What kind of pods a target has.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Pods {
    Named,
    /// They are selected by the label that a drain flips.
    Drainable,
    /// A restart gives them new names, so it has to be the last thing that a task does.
    Renamed,
}

pub fn random(site: &Site<'_>, rng: &mut Rng) -> Value {
    let set = SETS[rng.usize(..SETS.len())];
    let (target, pods) = target(site, set, rng);
    let count = rng.usize(1..3);
    let jobs = (0..count).map(|index| job(site.kind, pods, index, index + 1 == count, rng));
    let mut spec = json!({
        "jobs": jobs.collect::<Value>(),
        "concurrencyPolicy": if rng.bool() { "Allow" } else { "Forbid" },
        "maxInFlight": rng.u8(1..4),
        "maxUnavailable": rng.u8(1..3),
        "stopAfterFailures": rng.u8(..2),
        "retryDelay": "100ms",
        "timeouts": {
            "call": "3s",
            "grace": "5s",
            "attempt": "20s",
            "target": "20s",
            "pod": "20s",
            "unknown": "20s",
            "hook": "20s",
            "cleanup": "20s",
            // Without these two, a wait that never ends shows as a stuck task.
            "gate": (rng.u8(..4) == 0).then_some("20s"),
            "task": (rng.u8(..4) == 0).then_some("30s"),
        },
    });
    match site.kind {
        Kind::Chore => (spec["set"], spec["port"]) = (json!(set), json!(site.receiver.port)),
        Kind::PodTask => {
            spec["target"] = target;
            if rng.u8(..4) == 0 {
                spec["gate"] = json!({"http": {"port": "admin"}, "pods": "Next"});
            }
        }
    }
    spec
}

/// Each selector overlaps with a workload's name, and with other selectors.
fn target(site: &Site<'_>, set: &str, rng: &mut Rng) -> (Value, Pods) {
    let named = |kind, name| json!({"kind": kind, "name": name});
    let selector = |labels: Value| json!({"selector": {"matchLabels": labels}});
    let Some(other) = rng.choice(site.renaming()) else {
        return (named("StatefulSet", set), Pods::Named);
    };
    match rng.u8(..14) {
        0..4 => (named("StatefulSet", set), Pods::Named),
        4 | 5 => (selector(json!({"app": set})), Pods::Named),
        6 => (selector(json!({"tier": "data"})), Pods::Named),
        7 => (selector(json!({"app": set, TRAFFIC: "on"})), Pods::Drainable),
        8 => (selector(json!({"app": other.name})), Pods::Renamed),
        9 => (selector(json!({"tier": "edge"})), Pods::Renamed),
        _ => (named(other.kind, other.name), Pods::Renamed),
    }
}

/// Each has a call, so that the checker can expect an effect of every success.
fn job(kind: Kind, pods: Pods, index: usize, is_last: bool, rng: &mut Rng) -> Value {
    let [first, last] = [rng.bool(), rng.bool()].map(|repeatable| Step::Call { repeatable });
    let steps = match rng.u8(..8) {
        0..4 if pods == Pods::Renamed && is_last => vec![first, Step::Restart],
        _ if pods == Pods::Renamed => vec![first],
        0 => vec![first, Step::Restart, last],
        1 => vec![first, Step::Restart],
        2 => vec![Step::Restart, last],
        3 => vec![first, last],
        _ => vec![first],
    };
    let (disruptive, repair) = (rng.u8(..3) == 0, rng.u8(..8) == 0);
    if kind == Kind::Chore {
        let args =
            json!({"job": index, "steps": steps, "disruptive": disruptive, "repair": repair});
        return json!({"command": "steps", "name": format!("job-{index}"), "args": args});
    }
    let post = |path| json!({"port": "admin", "method": "POST", "path": path});
    let steps = with_paths(&steps, disruptive).map(|(step, path)| match step {
        Step::Call { repeatable } => json!({"http": post(path), "repeatable": repeatable}),
        Step::Restart => json!({"restart": {}}),
    });
    if pods == Pods::Drainable {
        let steps = [json!({"http": post(DRAIN), "repeatable": true})].into_iter().chain(steps);
        let finally = [json!({"http": post(UNDRAIN)})];
        return json!({"steps": steps.collect::<Value>(), "finally": finally, "disruptive": true});
    }
    json!({"steps": steps.collect::<Value>(), "disruptive": disruptive, "repair": repair})
}

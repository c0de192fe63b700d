//! Random tasks.

use std::ops::Range;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::chore::Step;
use crate::site::{Kind, SETS, Site};

/// The milliseconds of an outage, which is longer than every deadline below.
pub const OUTAGE: Range<u64> = 31_000..40_000;

pub fn random(site: &Site<'_>, rng: &mut Rng) -> Value {
    let set = SETS[rng.usize(..SETS.len())];
    let mut spec = json!({
        "jobs": (0..rng.usize(1..3)).map(|index| job(site.kind, index, rng)).collect::<Value>(),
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
            // Without these two, a wait that never ends shows as a stuck task.
            "gate": (rng.u8(..4) == 0).then_some("20s"),
            "task": (rng.u8(..4) == 0).then_some("30s"),
        },
    });
    match site.kind {
        Kind::Chore => (spec["set"], spec["port"]) = (json!(set), json!(site.port)),
        Kind::PodTask => {
            spec["target"] = json!({"kind": "StatefulSet", "name": set});
            if rng.u8(..4) == 0 {
                spec["gate"] = json!({"http": {"port": "admin"}, "pods": "Next"});
            }
        }
    }
    spec
}

/// Each has a call, so that the checker can expect an effect of every success.
fn job(kind: Kind, index: usize, rng: &mut Rng) -> Value {
    let [first, last] = [rng.bool(), rng.bool()].map(|repeatable| Step::Call { repeatable });
    let steps = match rng.u8(..8) {
        0 => vec![first, Step::Restart, last],
        1 => vec![first, Step::Restart],
        2 => vec![Step::Restart, last],
        3 => vec![first, last],
        _ => vec![first],
    };
    let (disruptive, repair) = (rng.u8(..4) == 0, rng.u8(..8) == 0);
    if kind == Kind::Chore {
        let args =
            json!({"job": index, "steps": steps, "disruptive": disruptive, "repair": repair});
        return json!({"command": "steps", "name": format!("job-{index}"), "args": args});
    }
    let steps = steps.into_iter().map(|step| match step {
        Step::Call { repeatable } => {
            json!({"http": {"port": "admin", "method": "POST"}, "repeatable": repeatable})
        }
        Step::Restart => json!({"restart": {}}),
    });
    json!({"steps": steps.collect::<Value>(), "disruptive": disruptive, "repair": repair})
}

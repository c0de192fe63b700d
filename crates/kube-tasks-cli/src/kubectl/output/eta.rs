//! How long a task still needs.

use std::time::Duration;

use jiff::Timestamp;
use kube_tasks::status::Reason;
use kube_tasks_core::time::between;

use crate::kubectl::snapshot::{TaskSnapshot, done};

/// With fewer pods than this seen to end, the whole run's average is the better guess.
const SAMPLE: u32 = 3;

/// Measures the time that pods take, without the time for which the task is held.
#[derive(Default)]
pub struct Eta {
    /// When the task was last seen, how many pods had been worked on, and whether it was moving.
    last: Option<(Timestamp, u32, bool)>,
    seen: u32,
    /// Up to the last pod's end, and since then.
    spent: Duration,
    current: Duration,
    /// Every pod to come has this before it, which the first did not.
    pause: Duration,
}

impl Eta {
    /// Takes note of the task, and returns the time that is left if that can be told.
    pub fn observe(&mut self, task: &TaskSnapshot, now: Timestamp) -> Option<Duration> {
        let (run, counts) = (task.run.as_ref()?, task.counts()?);
        let worked = counts.succeeded + counts.failed;
        let routine = |reason| matches!(reason, Reason::PauseBetweenPods | Reason::RetryBackoff);
        let moving = task.end.is_none() && task.wait.iter().all(|wait| routine(wait.reason));
        if let Some((then, before, was_moving)) = self.last.replace((now, worked, moving)) {
            self.current += if was_moving { between(then, now) } else { Duration::ZERO };
            if worked > before {
                self.seen += worked - before;
                self.spent += std::mem::take(&mut self.current);
            }
        }
        if let Some(wait) = task.wait.as_ref().filter(|it| it.reason == Reason::PauseBetweenPods) {
            self.pause = between(wait.since, wait.until.unwrap_or(wait.since));
        }
        let each = if self.seen >= worked.min(SAMPLE) {
            self.spent.saturating_add(self.pause).checked_div(self.seen)?
        } else {
            between(run.started, run.last_end.unwrap_or(now)).saturating_add(self.pause) / worked
        };
        let left = each.saturating_mul(counts.total.saturating_sub(done(counts)));
        left.checked_sub(self.current).filter(|left| moving && left.as_secs() > 0)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::kubectl::snapshot::sample;
    use crate::kubectl::snapshot::sample::{at, task};

    #[test]
    fn a_pause_has_no_estimate_and_spoils_no_later_one() {
        let (mut eta, one) = (Eta::default(), task("s3p", json!({})));
        let mut paused = one.clone();
        paused = sample::waiting(&paused, Reason::Paused, at(0), None);
        let mut left = |task, second| eta.observe(task, at(second)).map(|left| left.as_secs());
        let (fresh, two) = (task("4p", json!({})), task("2s2p", json!({})));
        assert_eq!(left(&fresh, 0), None);
        assert_eq!(left(&one, 10), Some(30));
        assert_eq!(left(&paused, 12), None);
        assert_eq!(left(&one, 5000), Some(28));
        assert_eq!(left(&two, 5008), Some(20));
    }

    #[test]
    fn the_pauses_between_pods_count_from_the_first() {
        let mut task = task("s3p", json!({"lastEnd": at(10)}));
        task = sample::waiting(&task, Reason::PauseBetweenPods, at(10), Some(at(60)));
        assert_eq!(Eta::default().observe(&task, at(10)), Some(Duration::from_secs(180)));
    }

    #[test]
    fn a_late_watcher_goes_by_the_ledger() {
        let task = task("s3p", json!({"lastEnd": at(60)}));
        assert_eq!(Eta::default().observe(&task, at(61)), Some(Duration::from_secs(180)));
    }
}

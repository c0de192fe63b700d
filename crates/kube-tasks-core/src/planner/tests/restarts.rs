//! What the `Restart` executor does, in either order of old and new pod.

use std::time::Duration;

use jiff::Timestamp;

use super::effects::Effect;
use super::world::{Event, World};
use crate::planner::{AttemptCall, Report, Verb};
use crate::workload::Successor;

impl World {
    /// Evicts or retires the pod of the last effect. Its successor is created when that ends.
    pub fn begin_restart(&mut self, lingers: Duration) {
        let effect = self.effects.last().unwrap().clone();
        let Some(uid) = effect.evicts.clone().filter(|_| !effect.needless && !effect.is_skipped())
        else {
            return;
        };
        let Effect { subject, place, ends, new_first, .. } = effect;
        if new_first {
            self.edit_pod(&subject, |pod| pod.retired = true);
        } else {
            self.schedule(self.now + lingers, Event::PodStops(subject, uid));
        }
        if ends < Timestamp::MAX {
            self.schedule(ends, Event::PodDue(place));
        }
    }

    /// How the restart with this index has ended, if it has.
    pub fn poll_restart(&mut self, index: usize, call: &AttemptCall) -> Option<Report> {
        let effect = self.effects[index].clone();
        let old = self.cluster.pods.get(&effect.subject);
        let is_retired = old.is_some_and(|pod| pod.retired);
        let report = match &call.successor {
            _ if call.verb == Verb::Recover => return None,
            Some(Successor::Never(why)) if effect.result == Report::Succeeded => {
                Some(Report::Skipped(why.clone()))
            }
            _ if effect.ends > self.now => None,
            _ if effect.result != Report::Succeeded => Some(effect.result.clone()),
            Some(Successor::Available) => self.confirm(&effect).then_some(Report::Succeeded),
            Some(Successor::Replaced(new)) => {
                self.cluster.ready_since(new).map(|_| Report::Succeeded)
            }
            _ => None,
        };
        match report {
            report if !is_retired => report,
            Some(Report::Succeeded) => {
                self.check_relieved(&effect, call);
                self.put_pod(&effect.subject, None);
                None
            }
            None if call.verb != Verb::Cancel => None,
            Some(Report::Skipped(_)) => report,
            failure => {
                self.hand_back(&effect);
                let stopped =
                    Report::Failed { message: "the old pod was kept".into(), retry: false };
                let effect = &mut self.effects[index];
                (effect.ends, effect.result) = (self.now, failure.unwrap_or(stopped));
                Some(effect.result.clone())
            }
        }
    }

    /// Its ReplicaSet has one pod too many then, and drops the new one.
    fn hand_back(&mut self, Effect { subject, place, .. }: &Effect) {
        self.delete_pod(place);
        match self.cluster.wants(place) {
            true => self.edit_pod(subject, |pod| pod.retired = false),
            false => self.put_pod(subject, None),
        }
    }

    /// Reads the pod live before it believes the cache's good news.
    fn confirm(&self, Effect { task, subject, .. }: &Effect) -> bool {
        let seen = self.operators[self.tasks[*task].operator].pods();
        let seen = seen.and_then(|pods| pods.by_name.get(subject));
        let ready_since = self.cluster.ready_since(subject).map(|since| since + self.cluster.skew);
        let unchanged = seen.is_some_and(|seen| {
            seen.is_available(self.now)
                && seen.uid.as_deref() == self.cluster.uid_of(subject)
                && seen.health.ready_since == ready_since
        });
        if unchanged {
            self.check_restarted(subject);
        }
        unchanged
    }
}

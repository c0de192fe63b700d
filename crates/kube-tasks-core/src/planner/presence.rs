//! Planned pods that are missing or not Ready when their turn comes.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::runner::Runner;
use crate::ledger::{Ending, Scope};
use crate::time::after;
use crate::{Reason, wording};

/// Since when each pod has been awaited, by position.
pub(super) type Awaited = BTreeMap<usize, Timestamp>;

pub(super) enum Presence {
    There,
    Awaited,
    GivenUp,
}

impl Runner<'_, '_, '_> {
    /// What keeps work off the pod at `position`, if anything.
    pub fn absence(&self, position: usize, must_be_up: bool) -> Option<(Reason, &'static str)> {
        let (pods, name) = (self.pods?, self.pod(position));
        match self.job.scope {
            Scope::Target => None,
            Scope::Set if !must_be_up => None,
            _ if pods.uid(name).is_none() => Some((Reason::PodMissing, "missing")),
            _ if must_be_up && !pods.is_up(name) => Some((Reason::PodNotReady, "not Ready")),
            _ => None,
        }
    }

    pub fn await_pod(&mut self, position: usize, must_be_up: bool, awaited: &Awaited) -> Presence {
        let Some((reason, state)) = self.absence(position, must_be_up) else {
            return Presence::There;
        };
        let (name, timeout) = (self.pod(position), self.turn.rules.pod_timeout);
        let since = awaited.get(&position).copied().unwrap_or(self.turn.now);
        let deadline = after(since, timeout);
        if !self.turn.reached(deadline) {
            self.run.awaited.insert(position, since);
            self.turn.wait(reason, format!("pod {name} is {state}"), Some(deadline));
            return Presence::Awaited;
        }
        let shrunk = self.pods.and_then(|pods| pods.shrunk_set(name));
        match shrunk.filter(|_| self.job.scope == Scope::Pod) {
            Some(set) => self.skip_shed_pods(position, set),
            None => {
                let why = format!("{state} for {}", wording::duration(timeout));
                self.finish(position, Ending::Failed, Some(why));
            }
        }
        // The pods behind it have waited too, and keep their clocks.
        let open = |at: usize| self.run.states.as_slice().get(at) == Some(&None);
        let behind: Vec<_> = awaited.range(position + 1..).filter(|(at, _)| open(**at)).collect();
        self.run.awaited.extend(behind);
        Presence::GivenUp
    }

    /// One wait serves all the pods that `set` has shed, or a large scale-down would take days.
    fn skip_shed_pods(&mut self, first: usize, set: &str) {
        let Some(pods) = self.pods else { return };
        let behind = |&at: &usize| self.next_pending(at + 1);
        let shed: Vec<usize> = std::iter::successors(Some(first), behind)
            .filter(|&at| {
                let name = self.pod(at);
                at == first || (pods.uid(name).is_none() && pods.shrunk_set(name) == Some(set))
            })
            .collect();
        for position in shed {
            self.finish(position, Ending::Skipped, Some(format!("StatefulSet {set} has shrunk")));
        }
    }
}

//! Planned pods that are missing or not Ready when their turn comes.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::clearance::{Ask, Permit};
use super::runner::Runner;
use crate::ledger::{Ending, Scope};
use crate::time::after;
use crate::{Reason, format};

/// Since when each pod has been awaited, by position.
pub(super) type Awaited = BTreeMap<usize, Timestamp>;

pub(super) enum Presence {
    There,
    Awaited,
    /// It seems to be gone for good, and a live read is to confirm that.
    Unconfirmed,
    GivenUp,
}

impl Runner<'_, '_, '_> {
    /// What keeps work off the pod at `position`, if anything.
    pub fn absence(&self, position: usize, must_be_up: bool) -> Option<(Reason, &'static str)> {
        let (pods, name) = (self.pods?, self.pod(position));
        match self.job.scope {
            Scope::Target => None,
            Scope::Set if !must_be_up || pods.shrunk_set(name).is_some() => None,
            _ if pods.uid(name).is_none() => Some((Reason::PodMissing, "missing")),
            _ if must_be_up && !pods.is_ready(name) => Some((Reason::PodNotReady, "not Ready")),
            _ => None,
        }
    }

    pub fn await_pod(
        &mut self,
        position: usize,
        awaited: &Awaited,
        permit: &mut Permit,
    ) -> Presence {
        let name = self.pod(position);
        if self.job.scope == Scope::Pod
            && self.pods.is_some_and(|p| p.gone_for_good(name).is_some())
        {
            return self.skip_gone_pods(position, awaited, permit);
        }
        let must_be_up = !self.job.repair && self.step(position) == 0;
        let Some((reason, state)) = self.absence(position, must_be_up) else {
            return Presence::There;
        };
        let timeout = self.planner.rules.pod_timeout;
        let since = awaited.get(&position).copied().unwrap_or(self.planner.now);
        let deadline = after(since, timeout);
        if !self.planner.reached(deadline) {
            self.run.awaited.insert(position, since);
            self.planner.wait(reason, format!("pod {name} is {state}"), Some(deadline));
            return Presence::Awaited;
        }
        let why = format!("{state} for {}", format::duration(timeout));
        self.finish(position, Ending::Failed, Some(why));
        self.keep_waiting(position, awaited);
        Presence::GivenUp
    }

    /// The pods behind `position` have waited too, and keep their clocks.
    fn keep_waiting(&mut self, position: usize, awaited: &Awaited) {
        let open = |at: usize| self.run.states.as_slice().get(at) == Some(&None);
        let behind: Vec<_> = awaited.range(position + 1..).filter(|(at, _)| open(**at)).collect();
        self.run.awaited.extend(behind);
    }

    /// Skips `first` and all pending pods that are gone for good. A cache that is older than the
    /// plan lacks pods too, so only a census is believed.
    fn skip_gone_pods(&mut self, first: usize, awaited: &Awaited, permit: &mut Permit) -> Presence {
        if permit.live().is_none() {
            self.consult(first, Ask { gate: false, census: true }, permit);
        }
        let behind = |&at: &usize| self.next_pending(at + 1);
        let gone: Option<Vec<(usize, String)>> = permit.live().map(|(live, _)| {
            let pending = std::iter::successors(Some(first), behind);
            pending.filter_map(|at| Some((at, live.gone_for_good(self.pod(at))?))).collect()
        });
        let presence = match gone {
            Some(gone) if gone.first().is_some_and(|(at, _)| *at == first) => {
                gone.into_iter().for_each(|(at, why)| self.finish(at, Ending::Skipped, Some(why)));
                Presence::GivenUp
            }
            Some(_) => {
                let message =
                    format!("the operator's watch has yet to show pod {}", self.pod(first));
                self.set_back(first, Reason::PodMissing, message, permit);
                Presence::Unconfirmed
            }
            None => Presence::Unconfirmed,
        };
        self.keep_waiting(first, awaited);
        presence
    }
}

//! The budget of unavailable pods, which all tasks on a target share through the claim.

use std::collections::BTreeSet;

use super::Pods;
use super::runner::Runner;
use crate::ledger::{Part, Run, Scope};
use crate::wording;

/// The positions of the pods that a run keeps down, or may.
pub(super) fn disrupted(run: &Run) -> impl Iterator<Item = usize> {
    let slots = run.slots.iter().filter(|(_, slot)| run.part == Part::Work && slot.occupies());
    slots.map(|(&position, _)| position)
}

impl Runner<'_, '_, '_> {
    /// Why the budget has no room for the pod at `position`.
    pub fn shortage(&self, position: usize, census: Option<&Pods>, ours: bool) -> Option<String> {
        let (pods, name) = (self.pods?, self.pod(position));
        let uid = &self.turn.task.id.uid;
        // A release counts once it is stored, since only that makes us count the pods anew.
        let claims = [&self.turn.snapshot.claim.claim, self.turn.next_claim];
        let others = || claims.iter().flat_map(|c| &c.holders).filter(|o| o.task.uid != *uid);
        if let Some(other) = others().find(|other| other.pods.contains(name)) {
            return Some(format!("{} {} is disrupting {name}", other.task.kind, other.task.name));
        }
        let live = census.unwrap_or(pods);
        if self.job.scope == Scope::Pod {
            if live.uid(name) != pods.uid(name) || live.is_up(name) != pods.is_up(name) {
                return Some(format!("pod {name} has just changed"));
            }
            if self.job.repair && !pods.is_up(name) {
                return None;
            }
        }
        let mut down: BTreeSet<&str> = pods.down().chain(live.down()).collect();
        // A repeat is in everybody's count already. If it waited for pods that merely may be down,
        // two repeats would wait for each other.
        let repeat = self.is_in_doubt(position);
        if !repeat {
            down.extend(others().flat_map(|other| &other.pods).map(String::as_str));
        }
        let counted = |at: &usize| !repeat || self.run.slots.get(at).is_some_and(|s| !s.rests());
        for own in disrupted(self.run).filter(counted).map(|at| self.pod(at)) {
            if ours {
                down.insert(own);
            } else {
                down.remove(own);
            }
        }
        if self.job.scope == Scope::Pod {
            down.remove(name);
        } else if self.job.repair {
            self.span(position).for_each(|member| _ = down.remove(self.pod(member)));
        }
        let budgets = others().filter_map(|other| other.max_unavailable);
        let budget = budgets.fold(self.budget(), usize::min);
        (down.len() >= budget).then(|| {
            let (subject, down) = (self.subject(position), wording::list(down));
            format!("{subject} has to wait: maxUnavailable is {budget}, and down are {down}")
        })
    }

    pub fn budget(&self) -> usize {
        self.turn.rules.max_unavailable.of(self.pods.map_or(0, |pods| pods.by_name.len()))
    }

    /// Asks for the pod in the claim. Returns whether the stored claim has it.
    pub fn reserve(&mut self, position: usize) -> bool {
        if self.run.plan.exclusive {
            return true;
        }
        let name = self.pod(position);
        if let Some(holder) = &mut self.turn.holder {
            holder.pods.insert(name.to_owned());
        }
        let reserved = self.turn.stored_holder().is_some_and(|holder| holder.pods.contains(name));
        if !reserved {
            self.turn.await_write("reserve the next pod", self.turn.snapshot.claim.error.as_ref());
        }
        reserved
    }

    /// Tells the other holders which pods are down by our hand. A pod leaves the claim only after
    /// the end of its work is stored.
    pub fn declare_disruptions(&mut self) {
        let stored = self.turn.task.run().into_iter();
        let names = |run: &Run| -> Vec<String> {
            let disruptive = run.plan.job(run.job()).is_some_and(|(job, _)| job.disruptive);
            let pods = disrupted(run).filter(|_| disruptive);
            pods.filter_map(|at| run.pod_name(run.job(), at).map(str::to_owned)).collect()
        };
        let pods: Vec<String> = stored.chain([&*self.run]).flat_map(names).collect();
        let budget = self.job.disruptive.then(|| self.budget());
        if let Some(holder) = self.turn.holder.as_mut().filter(|holder| !holder.exclusive) {
            holder.pods.extend(pods);
            holder.max_unavailable = budget;
        }
    }
}

//! The budget of unavailable pods, which all tasks on a target share through the claim.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::runner::Runner;
use super::waiting::Unstored;
use super::{Impact, Pods};
use crate::claim::Holder;
use crate::format;
use crate::ledger::{Part, Run, Scope, Slot};

/// The positions of the pods that a run keeps down, or may.
pub(super) fn disrupted(run: &Run) -> impl Iterator<Item = usize> {
    let slots = run.slots.iter().filter(|(_, slot)| run.part == Part::Work && slot.occupies());
    slots.map(|(&position, _)| position)
}

/// Whether the pods that the task itself has in flight count as down.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Own {
    Counted,
    Ignored,
}

impl Runner<'_, '_, '_> {
    /// Why the pod at `position` may not be disrupted now. `live` is a census with its time.
    pub fn budget_violation(
        &self,
        position: usize,
        live: Option<(&Pods, Timestamp)>,
        own: Own,
    ) -> Option<String> {
        let (pods, name, now) = (self.pods?, self.pod(position), self.planner.now);
        let (live, read_at) = live.unwrap_or((pods, now));
        if let Some(other) = self.other_holders().find(|other| other.pods.contains(name)) {
            return Some(format!("{} {} is disrupting {name}", other.task.kind, other.task.name));
        }
        let resumes = self.step(position) > 0;
        if self.job.scope == Scope::Pod {
            let state = |pods: &Pods| (pods.is_ready(name), pods.shrunk_set(name));
            if live.uid(name) != pods.uid(name) || state(live) != state(pods) {
                return Some(format!("pod {name} has just changed"));
            }
            if (self.job.repair || resumes) && !pods.is_ready(name) {
                return None;
            }
        }
        let has_to_wait = |why| format!("{} has to wait: {why}", self.subject(position));
        if let Some(workload) = live.rolling.as_ref().or(pods.rolling.as_ref()) {
            return Some(has_to_wait(format!("{workload} is rolling out a change of its own")));
        }

        let mut down: BTreeSet<&str> = pods.down(now).chain(live.down(read_at)).collect();
        self.leave_out(position, own, &mut down);
        let missing = pods.missing().max(live.missing());
        if let Some(why) = self.broken_order(position, live, &down) {
            return Some(has_to_wait(why));
        }
        // Sequences that began under a larger budget would otherwise wait for each other for ever.
        if resumes && down.is_empty() && missing == 0 && self.goes_first() {
            return None;
        }
        down.extend(self.claimed(position));
        self.leave_out(position, own, &mut down);
        let why =
            self.overdraft(&down, missing).or_else(|| self.second_zone(position, &down, missing));
        why.map(has_to_wait)
    }

    /// Whether nothing of this task's is under way, and no task before it in the claim has a pod.
    fn goes_first(&self) -> bool {
        let holders = self.planner.snapshot.claim.claim.holders.iter();
        let mut earlier = holders.take_while(|other| other.task.uid != self.planner.task.id.uid);
        self.run.slots.values().all(Slot::rests) && earlier.all(|other| other.pods.is_empty())
    }

    /// The other tasks' entries. A release counts once it is stored, since only that makes us count
    /// the pods anew.
    fn other_holders(&self) -> impl Iterator<Item = &Holder> {
        let claims = [&self.planner.snapshot.claim.claim, self.planner.next_claim];
        let holders = claims.into_iter().flat_map(|claim| &claim.holders);
        holders.filter(|other| other.task.uid != self.planner.task.id.uid)
    }

    /// The pods that tasks are disrupting, and that may look healthy all the same.
    fn claimed(&self, position: usize) -> impl Iterator<Item = &str> {
        // A repeat is in everybody's count already. If it waited for pods that merely may be down,
        // two repeats would wait for each other.
        let repeat = self.is_in_doubt(position);
        let theirs = self.other_holders().filter(move |_| !repeat).flat_map(|other| &other.pods);
        let counted =
            move |at: &usize| !repeat || self.run.slots.get(at).is_some_and(|s| !s.rests());
        let ours = disrupted(self.run).filter(counted).map(|at| self.pod(at));
        theirs.map(String::as_str).chain(ours)
    }

    /// Drops the pods that need no room beside the one at `position`.
    fn leave_out(&self, position: usize, own: Own, down: &mut BTreeSet<&str>) {
        let busy = self.run.slots.iter().filter(|(_, slot)| own == Own::Ignored && !slot.rests());
        let itself =
            self.span(position).filter(|_| self.job.scope == Scope::Pod || self.job.repair);
        for at in busy.map(|(&at, _)| at).chain(itself) {
            down.remove(self.pod(at));
        }
    }

    fn overdraft(&self, down: &BTreeSet<&str>, missing: usize) -> Option<String> {
        let budgets = self.other_holders().filter_map(|other| other.max_unavailable);
        let budget = budgets.fold(self.budget(), usize::min);
        let nameless = (missing > 0).then(|| format::count(missing, "missing pod"));
        (down.len() + missing >= budget).then(|| {
            let down = format::list(nameless.as_deref().into_iter().chain(down.iter().copied()));
            format!("maxUnavailable is {budget}, and down are {down}")
        })
    }

    /// Why the pod's StatefulSet would not bring it back.
    fn broken_order(&self, position: usize, pods: &Pods, down: &BTreeSet<&str>) -> Option<String> {
        let mut ahead = self.last_census()?.impacts.iter().skip(self.step(position));
        let replaces = ahead.any(|&impact| impact >= Impact::Evicts);
        let first =
            down.iter().find(|other| replaces && pods.waits_for(self.pod(position), other))?;
        Some(format!(
            "its StatefulSet is OrderedReady, and would not bring it back while {first} is down"
        ))
    }

    fn second_zone(
        &self,
        position: usize,
        down: &BTreeSet<&str>,
        missing: usize,
    ) -> Option<String> {
        let applies = self.planner.rules.one_zone && self.job.scope != Scope::Target;
        let zones = &self.last_census().filter(|_| applies)?.zones;
        // A pod that is absent now may have had a zone at admission.
        let planned = |name: &str| {
            let mut members = self.roster.members().iter().filter(|_| self.job.scope == Scope::Pod);
            members.find(|member| member.name == name).map_or("", |member| &*member.group)
        };
        let zone = |name: &str| zones.get(name).map_or_else(|| planned(name), String::as_str);
        let own = zone(self.pod(position));
        let planned = self.roster.members().iter().filter(|_| self.job.scope == Scope::Pod);
        let mut known = zones.values().map(String::as_str).chain(planned.map(|pod| &*pod.group));
        if missing > 0 && known.any(|zone| zone != own) {
            return Some(
                "a missing pod may be of another zone, and zonePolicy is OneAtATime".into(),
            );
        }
        let other = down.iter().find(|other| zone(other) != own)?;
        Some(format!("{other} is down in another zone, and zonePolicy is OneAtATime"))
    }

    pub fn budget(&self) -> usize {
        self.planner.rules.max_unavailable.of(self.pods.map_or(0, Pods::size))
    }

    /// Asks for the pod in the claim. Returns whether the stored claim has it.
    pub fn reserve(&mut self, position: usize) -> bool {
        if self.run.plan.exclusive {
            return true;
        }
        let name = self.pod(position);
        if let Some(holder) = &mut self.planner.holder {
            holder.pods.insert(name.to_owned());
        }
        let reserved =
            self.planner.stored_holder().is_some_and(|holder| holder.pods.contains(name));
        if !reserved {
            let error = self.planner.snapshot.claim.error.as_ref();
            self.planner.await_write(Unstored::new("reserve the next pod", error));
        }
        reserved
    }

    /// Tells the other holders which pods are down by our hand. A pod leaves the claim only after
    /// the end of its work is stored.
    pub fn declare_disruptions(&mut self) {
        let stored = self.planner.task.run().into_iter();
        let names = |run: &Run| -> Vec<String> {
            let disruptive = run.plan.job(run.job()).is_some_and(|(job, _)| job.disruptive);
            let pods = disrupted(run).filter(|_| disruptive);
            pods.filter_map(|at| run.pod_name(run.job(), at).map(str::to_owned)).collect()
        };
        let pods: Vec<String> = stored.chain([&*self.run]).flat_map(names).collect();
        let budget = self.job.disruptive.then(|| self.budget());
        if let Some(holder) = self.planner.holder.as_mut().filter(|holder| !holder.exclusive) {
            holder.pods.extend(pods);
            holder.max_unavailable = budget;
        }
    }
}

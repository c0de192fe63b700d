//! The budget of unavailable pods, which all tasks on a target share through the claim.

use std::collections::BTreeSet;

use jiff::Timestamp;

use crate::claim::Holder;
use crate::format;
use crate::ledger::{Part, Run, Scope, Slot};
use crate::mark::Mark;
use crate::planner::call::Impact;
use crate::planner::job::JobPlanner;
use crate::planner::pods::Pods;
use crate::planner::waiting::Proceed;

/// The positions of the pods that a run keeps down, or may.
pub(super) fn disrupted(run: &Run) -> impl Iterator<Item = usize> {
    let slots = run.slots.iter().filter(|(_, slot)| run.part == Part::Work && slot.occupies());
    slots.map(|(&position, _)| position)
}

/// The task's own `maxUnavailable`, in pods.
pub(in crate::planner) fn max_unavailable(job: &JobPlanner<'_, '_, '_>) -> usize {
    job.task.policy.max_unavailable.of(job.pods.map_or(0, Pods::size))
}

/// The question whether the pod at `position` may be disrupted now.
#[derive(Clone, Copy)]
pub(in crate::planner) struct Budget<'b, 't, 'r, 'a> {
    job: &'b JobPlanner<'t, 'r, 'a>,
    position: usize,
    /// A live reading with its time, which counts beside the cache.
    live: Option<(&'b Pods, Timestamp)>,
    counts_own_work: bool,
}

impl<'b, 't, 'r, 'a> Budget<'b, 't, 'r, 'a> {
    pub fn new(job: &'b JobPlanner<'t, 'r, 'a>, position: usize) -> Self {
        Self { job, position, live: None, counts_own_work: true }
    }

    pub fn with_live(self, live: Option<(&'b Pods, Timestamp)>) -> Self {
        Self { live, ..self }
    }

    /// Leaves out the pods that the task itself has under way.
    pub fn without_own_work(self) -> Self {
        Self { counts_own_work: false, ..self }
    }

    /// Why the pod has to wait, if it has to.
    pub fn violation(&self) -> Option<String> {
        let Self { job, position, .. } = *self;
        let (pods, name, now) = (job.pods?, job.pod(position), job.task.now);
        let (live, read_at) = self.live.unwrap_or((pods, now));
        if let Some(other) = self.other_holders().find(|other| other.pods.contains(name)) {
            return Some(format!("{} {} is disrupting {name}", other.task.kind, other.task.name));
        }
        if let Some((_, mark)) = self.foreign_marks().find(|(pod, _)| *pod == name) {
            return Some(format!("{} is disrupting {name}", mark.by));
        }
        let resumes = job.is_prepared(position);
        if job.plan.scope == Scope::Pod {
            let state = |pods: &Pods| (pods.is_ready(name), pods.shrunk_set(name));
            if live.uid(name) != pods.uid(name) || state(live) != state(pods) {
                return Some(format!("pod {name} has just changed"));
            }
            if (job.plan.repair || resumes) && !pods.is_ready(name) {
                return None;
            }
        }
        let has_to_wait = |why| format!("{} has to wait: {why}", job.subject(position));
        if let Some(workload) = live.rolling.as_ref().or(pods.rolling.as_ref()) {
            return Some(has_to_wait(format!("{workload} is rolling out a change of its own")));
        }

        let mut down: BTreeSet<&str> = pods.down(now).chain(live.down(read_at)).collect();
        self.leave_out(&mut down);
        let missing = pods.missing().max(live.missing());
        if let Some(why) = self.broken_order(live, &down) {
            return Some(has_to_wait(why));
        }
        // Sequences that began under a larger budget would otherwise wait for each other for ever.
        if resumes && down.is_empty() && missing == 0 && self.goes_first() {
            return None;
        }
        down.extend(self.claimed());
        self.leave_out(&mut down);
        self.too_many(&down, missing).or_else(|| self.second_zone(&down, missing)).map(has_to_wait)
    }

    /// Whether nothing of this task's is under way, and no task before it in the claim has a pod.
    fn goes_first(&self) -> bool {
        let holders = self.job.task.snapshot.claim.claim.holders.iter();
        let mut earlier = holders.take_while(|other| other.task.uid != self.job.task.state.id.uid);
        !self.job.run.slots.values().any(Slot::is_busy)
            && earlier.all(|other| other.pods.is_empty())
    }

    /// The other tasks' entries. A release counts once it is stored, since only that makes us count
    /// the pods anew.
    fn other_holders(&self) -> impl Iterator<Item = &Holder> {
        let task = &*self.job.task;
        let holders = task.snapshot.claim.claim.holders.iter().chain(&task.next_claim.holders);
        holders.filter(|other| other.task.uid != task.state.id.uid)
    }

    /// The pods that tasks on other targets are disrupting.
    pub fn foreign_marks(&self) -> impl Iterator<Item = (&str, &Mark)> {
        let (target, now) = (&self.job.run.plan.target.uid, self.job.task.now);
        let views = self.job.pods.into_iter().chain(self.live.map(|(live, _)| live));
        let marks =
            views.flat_map(|pods| &pods.marks).filter(move |(_, mark)| mark.bars(target, now));
        marks.map(|(pod, mark)| (pod.as_str(), mark))
    }

    /// The pods that tasks are disrupting, and that may look healthy all the same.
    fn claimed(&self) -> impl Iterator<Item = &str> {
        // A repeat is in everybody's count already. If it waited for pods that merely may be down,
        // two repeats would wait for each other.
        let (job, repeat) = (self.job, self.job.is_in_doubt(self.position));
        let theirs = self.other_holders().flat_map(|other| &other.pods).map(String::as_str);
        let theirs =
            theirs.chain(self.foreign_marks().map(|(pod, _)| pod)).filter(move |_| !repeat);
        let ours = job.slots(|slot| if repeat { slot.is_busy() } else { slot.occupies() });
        theirs.chain(ours.into_iter().map(|at| job.pod(at)))
    }

    /// Drops the pods that need no room beside this one.
    fn leave_out(&self, down: &mut BTreeSet<&str>) {
        let (job, plan) = (self.job, self.job.plan);
        let own = job.slots(|slot| !self.counts_own_work && slot.is_busy());
        let itself = job.span(self.position).filter(|_| plan.scope == Scope::Pod || plan.repair);
        own.into_iter().chain(itself).for_each(|at| _ = down.remove(job.pod(at)));
    }

    fn too_many(&self, down: &BTreeSet<&str>, missing: usize) -> Option<String> {
        let budgets = self.other_holders().filter_map(|other| other.max_unavailable);
        let budget = budgets.fold(max_unavailable(self.job), usize::min);
        let nameless = (missing > 0).then(|| format::count(missing, "missing pod"));
        (down.len() + missing >= budget).then(|| {
            let down = format::list(nameless.as_deref().into_iter().chain(down.iter().copied()));
            format!("maxUnavailable is {budget}, and down are {down}")
        })
    }

    /// Why the pod's StatefulSet would not bring it back.
    fn broken_order(&self, pods: &Pods, down: &BTreeSet<&str>) -> Option<String> {
        let Self { job, position, .. } = *self;
        let mut ahead = job.last_reading()?.impacts.iter().skip(job.step(position));
        let replaces = ahead.any(|&impact| impact >= Impact::Restarts);
        let first =
            down.iter().find(|other| replaces && pods.waits_for(job.pod(position), other))?;
        Some(format!(
            "its StatefulSet is OrderedReady, and would not bring it back while {first} is down"
        ))
    }

    fn second_zone(&self, down: &BTreeSet<&str>, missing: usize) -> Option<String> {
        let job = self.job;
        let applies = job.task.policy.one_zone && job.plan.scope != Scope::Target;
        let zones = &job.last_reading().filter(|_| applies)?.zones;
        // A pod that is absent now may have had a zone at admission.
        let planned = || job.roster.members().iter().filter(|_| job.plan.scope == Scope::Pod);
        let zone = |name: &str| match zones.get(name) {
            Some(zone) => zone.as_str(),
            None => planned().find(|member| member.name == name).map_or("", |member| &member.group),
        };
        let own = zone(job.pod(self.position));
        let mut known = zones.values().map(String::as_str).chain(planned().map(|pod| &*pod.group));
        if missing > 0 && known.any(|zone| zone != own) {
            return Some(
                "a missing pod may be of another zone, and zonePolicy is OneAtATime".into(),
            );
        }
        let other = down.iter().find(|other| zone(other) != own)?;
        Some(format!("{other} is down in another zone, and zonePolicy is OneAtATime"))
    }
}

/// Asks for the pod in the claim, and waits until the stored claim has it.
pub(super) fn reserve(job: &mut JobPlanner<'_, '_, '_>, position: usize) -> Proceed {
    if job.run.plan.exclusive {
        return Ok(());
    }
    let name = job.pod(position);
    job.task.holder.iter_mut().for_each(|holder| _ = holder.pods.insert(name.to_owned()));
    if job.task.stored_holder().is_some_and(|holder| holder.pods.contains(name)) {
        return Ok(());
    }
    job.task.await_write("reserve the next pod", job.task.snapshot.claim.error.as_ref())
}

/// Tells the other holders which pods are down by our hand. A pod leaves the claim only after the
/// end of its work is stored.
pub(in crate::planner) fn declare_disruptions(job: &mut JobPlanner<'_, '_, '_>) {
    let names = |run: &Run| -> Vec<String> {
        let disruptive = run.plan.job(run.job()).is_some_and(|(job, _)| job.disruptive);
        let pods = disrupted(run).filter(|_| disruptive);
        pods.filter_map(|at| run.pod_name(run.job(), at).map(str::to_owned)).collect()
    };
    let budget = job.plan.disruptive.then(|| max_unavailable(job));
    if let Some(holder) = job.task.holder.as_mut().filter(|holder| !holder.exclusive) {
        holder.pods.extend(job.task.state.run().into_iter().chain([&*job.run]).flat_map(names));
        holder.max_unavailable = budget;
    }
}

//! The budget of unavailable pods: those that are down, and those that any task has out.

use std::collections::BTreeSet;

use jiff::Timestamp;

use crate::claim::Holder;
use crate::ledger::{Scope, Slot};
use crate::planner::holding;
use crate::planner::job::JobPlanner;
use crate::pods::Pods;
use crate::workload::{Replacement, WorkloadId, split_name};
use crate::{Reason, format};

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
    pub fn violation(&self) -> Option<(Reason, String)> {
        let Self { job, position, .. } = *self;
        let (pods, name, now) = (job.pods?, job.pod(position), job.task.now);
        let (live, read_at) = self.live.unwrap_or((pods, now));
        let wait = |why: String| {
            Some((Reason::PodsUnavailable, format!("{} has to wait: {why}", job.subject(position))))
        };
        // Work on a set is listed under its last pod, which differs if the set was scaled between plans.
        let begins_set = job.plan.scope == Scope::Set
            && !job.run.slots.get(&position).is_some_and(Slot::occupies);
        let is_in_set = |pod| split_name(pod).is_some_and(|(set, _)| set == job.group(position));
        let overlaps = |pod| pod == name || (begins_set && is_in_set(pod));
        let is_rival = |pod, uid| overlaps(pod) && job.may_cure(pod) != Some(uid);
        if let Some((pod, _, by)) = self.taken().find(|&(pod, uid, _)| is_rival(pod, uid)) {
            return Some((Reason::PodsUnavailable, format!("{by} is disrupting {pod}")));
        }
        let resumes = job.is_prepared(position);
        if job.plan.scope == Scope::Pod {
            let state = |pods: &Pods| (pods.is_ready(name), pods.shrunk_set(name).is_some());
            if live.uid(name) != pods.uid(name) || state(live) != state(pods) {
                return Some((Reason::PodsUnavailable, format!("pod {name} has just changed")));
            }
            let awaited = pods.awaited(name, now).or(live.awaited(name, read_at));
            if let Some(first) = awaited.filter(|it| self.would_strand(it)) {
                return wait(format!(
                    "its StatefulSet is OrderedReady, and would not bring it back while {first} is down"
                ));
            }
            if (job.plan.repair || resumes) && !pods.is_ready(name) {
                return None;
            }
        }
        if let Some(workload) = live.rolling.as_ref().or(pods.rolling.as_ref()) {
            return wait(format!("{workload} is rolling out a change of its own"));
        }

        let left = holding::left_out(job);
        let mut down: BTreeSet<&str> = pods.down(now).chain(live.down(read_at)).collect();
        down.extend(left.iter().map(|left| left.pod.as_str()));
        self.leave_out(&mut down);
        let missing = self.missing(pods);
        // Sequences that began under a larger budget would otherwise wait for each other for ever.
        let is_out =
            resumes || job.run.slots.get(&position).is_some_and(|it| it.disruption.is_some());
        if is_out && down.is_empty() && missing.0 == 0 && self.goes_first() {
            return None;
        }
        down.extend(self.claimed());
        self.leave_out(&mut down);
        let why = self.too_many(&down, &missing).or_else(|| self.second_zone(&down, missing.0))?;
        match left.iter().find(|left| down.contains(left.pod.as_str())) {
            Some(left) => {
                let left = holding::describe(job, left);
                Some((Reason::PodLeftOut, format!("{} has to wait: {left}", job.subject(position))))
            }
            None => wait(why),
        }
    }

    /// When the answer may change by the passing of time alone.
    pub fn next_change(&self) -> Option<Timestamp> {
        let (pods, now) = (self.job.pods?, self.job.task.now);
        let marks = pods.marks.values().map(|mark| mark.until).filter(|&until| until > now);
        marks.chain(pods.next_available(now)).min()
    }

    /// Whether the work would make the pod go while its workload waits for `other`.
    fn would_strand(&self, other: &str) -> bool {
        let job = self.job;
        let is_own = || job.slots(Slot::is_busy).into_iter().any(|at| job.pod(at) == other);
        job.plan.replaces_from(job.step(self.position)) && (self.counts_own_work || !is_own())
    }

    /// How many pods are missing that have no name, and whose they are. Only a live reading has the
    /// size of a workload that is of no known kind.
    fn missing(&self, cached: &Pods) -> (usize, Vec<String>) {
        let planned = &self.job.run.plan.workloads;
        let views = [Some(cached.missing(&[])), self.live.map(|(live, _)| live.missing(planned))];
        let views = views.map(|view| {
            let mut missing = view.unwrap_or_default();
            missing.retain(|&(workload, _)| !self.is_sharded() || self.may_have_shard(workload));
            missing
        });
        let total = |missing: &Vec<(_, usize)>| missing.iter().map(|(_, count)| count).sum();
        let missing = views.into_iter().max_by_key::<usize, _>(total).unwrap_or_default();
        let named = missing.iter().map(|&(workload, count)| {
            let whose = workload.map(|workload| format!(" of {workload}")).unwrap_or_default();
            format::count(count, "missing pod") + &whose
        });
        (total(&missing), named.collect())
    }

    /// Whether nothing of this task's is under way, and no task with a pod comes before it.
    fn goes_first(&self) -> bool {
        let own = &self.job.task.state.id.uid;
        let has_pods = |other: &Holder| !other.pods.is_empty() || !other.elsewhere.is_empty();
        !self.job.run.slots.values().any(Slot::is_busy)
            && !self.other_holders().any(|other| other.task.uid < *own && has_pods(other))
    }

    /// The other tasks' entries. A release counts once it is stored, since only that makes us count
    /// the pods anew.
    fn other_holders(&self) -> impl Iterator<Item = &Holder> {
        let task = &*self.job.task;
        let holders = task.snapshot.claim.claims.entries().chain(task.next_claims.entries());
        holders.filter(|other| other.task.uid != task.state.id.uid)
    }

    /// The pods that other tasks have out, each with that task's UID and what messages call it.
    fn taken(&self) -> impl Iterator<Item = (&str, &str, String)> {
        let (job, task) = (self.job, &*self.job.task);
        let by = |holder: &Holder| format!("{} {}", holder.task.kind, holder.task.name);
        let claims = [&task.snapshot.claim.claims, task.next_claims].into_iter();
        let claimed = claims.flat_map(|claims| &claims.0).flat_map(move |(uid, claim)| {
            let others = claim.holders.iter().filter(|it| it.task.uid != task.state.id.uid);
            others.flat_map(move |other| {
                let own = other.pods.iter().filter(move |pod| holding::concerns(job, uid, pod));
                // Its limit is on all of its pods, and binds this task too.
                own.chain(&other.elsewhere)
                    .map(move |pod| (pod.as_str(), other.task.uid.as_str(), by(other)))
            })
        });
        let views = job.pods.into_iter().chain(self.live.map(|(live, _)| live));
        let marks = views.flat_map(|pods| &pods.marks);
        let marks = marks.filter(|(_, mark)| mark.bars(&task.state.id.uid, task.now));
        claimed.chain(marks.map(|(pod, mark)| (pod.as_str(), mark.task.as_str(), mark.by.clone())))
    }

    /// The pods that tasks are disrupting, and that may look healthy all the same.
    fn claimed(&self) -> impl Iterator<Item = &str> {
        // A repeat is in everybody's count already. If it waited for pods that merely may be down,
        // two repeats would wait for each other.
        let (job, repeat) = (self.job, self.job.is_in_doubt(self.position));
        let theirs = self.taken().map(|(pod, ..)| pod).filter(move |_| !repeat);
        let ours = job.slots(|slot| if repeat { slot.is_busy() } else { slot.occupies() });
        theirs.chain(ours.into_iter().map(|at| job.pod(at)))
    }

    /// Drops the pods that need no room beside this one.
    fn leave_out(&self, down: &mut BTreeSet<&str>) {
        let (job, plan) = (self.job, self.job.plan);
        let own = job.slots(|slot| !self.counts_own_work && slot.is_busy());
        let itself = job.span(self.position).filter(|_| plan.scope == Scope::Pod || plan.repair);
        own.into_iter().chain(itself).for_each(|at| _ = down.remove(job.pod(at)));
        if self.is_sharded() {
            down.retain(|pod| self.shares_shard(pod));
        }
    }

    /// A task that shares the target may have a limit on all of it, which binds this one too.
    fn is_sharded(&self) -> bool {
        self.job.plan.shard_label.is_some()
            && self.other_holders().all(|other| other.max_unavailable.is_none() || other.yields)
    }

    /// Whether `pod` is of this pod's shard, or may be, by the plan or by the labels as last read.
    fn shares_shard(&self, pod: &str) -> bool {
        let job = self.job;
        let workload_of = |pod| job.pods?.family(pod).map(|family| &family.workload.id);
        // The strategy of a Deployment or a DaemonSet counts all of its pods.
        if job.plan.renames && workload_of(pod) == workload_of(job.pod(self.position)) {
            return true;
        }
        if job.roster.around(self.position).any(|at| job.pod(at) == pod) {
            return true;
        }
        // No pod starts before the first reading, which tells of the others.
        let Some(reading) = job.last_reading() else { return false };
        match reading.shards.get(pod) {
            Some(shard) => self.is_own_shard(shard),
            None if let Some(planned) = job.roster.members().iter().find(|it| it.name == pod) => {
                self.is_own_shard(&planned.shard)
            }
            None => self.may_have_shard(workload_of(pod)),
        }
    }

    fn is_own_shard(&self, shard: &str) -> bool {
        let job = self.job;
        let labelled = job.last_reading().and_then(|it| it.shards.get(job.pod(self.position)));
        shard == job.shard_of(self.position) || labelled.is_some_and(|own| own == shard)
    }

    /// Whether a pod of `workload` whose labels are not known may be of this pod's shard.
    fn may_have_shard(&self, workload: Option<&WorkloadId>) -> bool {
        let Some(reading) = self.job.last_reading() else { return false };
        let shard = workload.and_then(|workload| reading.template_shards.get(&workload.uid));
        shard.is_none_or(|shard| self.is_own_shard(shard))
    }

    /// The lowest limit of the tasks that share the pods, and of the strategy that a restart follows.
    fn limit(&self) -> (usize, String) {
        let job = self.job;
        let budgets = self.other_holders().filter(|_| !job.run.plan.exclusive);
        let budgets = budgets.filter_map(|other| other.max_unavailable);
        let budget = budgets.fold(job.max_unavailable(), usize::min);
        let family =
            job.pods.filter(|_| job.plan.renames).and_then(|it| it.family(job.pod(self.position)));
        match family.map(|family| (family.workload.kind.replacement(), &family.workload.id)) {
            Some((Replacement::OldFirst { at_once } | Replacement::NewFirst { at_once }, id))
                if at_once < budget =>
            {
                (at_once, format!("the strategy of {id} allows {at_once}"))
            }
            _ if self.is_sharded() => (
                budget,
                format!("maxUnavailable is {budget} in shard {}", job.shard_of(self.position)),
            ),
            _ => (budget, format!("maxUnavailable is {budget}")),
        }
    }

    fn too_many(&self, down: &BTreeSet<&str>, missing: &(usize, Vec<String>)) -> Option<String> {
        let (limit, rule) = self.limit();
        (down.len() + missing.0 >= limit).then(|| {
            let cause = |pod| self.job.pods.map(|pods| pods.cause(pod)).unwrap_or_default();
            let named = down.iter().map(|pod| format!("{pod}{}", cause(pod)));
            format!("{rule}, and down are {}", format::list(missing.1.iter().cloned().chain(named)))
        })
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
        // No pod tells the zone of a workload that has lost them all.
        let is_emptied = |pods: &Pods| {
            let census = pods.census();
            pods.missing(&[]).iter().flat_map(|it| it.0).any(|id| !census.contains_key(&*id.uid))
        };
        let mut views = job.pods.into_iter().chain(self.live.map(|(live, _)| live));
        let mut is_unknown = || !own.is_empty() && views.any(is_emptied);
        if missing > 0 && (known.any(|zone| zone != own) || is_unknown()) {
            return Some(
                "a missing pod may be of another zone, and zonePolicy is OneAtATime".into(),
            );
        }
        let other = down.iter().find(|other| zone(other) != own)?;
        Some(format!("{other} is down in another zone, and zonePolicy is OneAtATime"))
    }
}

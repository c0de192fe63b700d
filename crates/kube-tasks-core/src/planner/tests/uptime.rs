//! The promise that no pod is taken down while too many others do not serve.
//!
//! A pod that a task has taken down counts until it really serves, whatever Ready says and whatever
//! has become of the task. One that others have taken down counts once Kubernetes shows it.

use std::collections::BTreeSet;

use super::cluster::{Kind, ordinal, set_of, shard_of};
use super::effects::Effect;
use super::promises::UNSEEN;
use super::world::World;
use crate::ledger::{Impact, JobPlan, Run, Scope};
use crate::planner::AttemptCall;
use crate::workload::Successor;

impl World {
    /// Whether the place is of the target that `new` works on.
    fn concerns(&self, new: &Effect, place: &str) -> bool {
        let only = &self.only[self.tasks[new.task].operator];
        only.as_ref().is_none_or(|only| only == set_of(place))
    }

    /// The places beside that of `new` that are down, and that the operator had to know of.
    fn known_down(&self, new: &Effect) -> BTreeSet<&str> {
        let (cluster, now) = (&self.cluster, self.now);
        let shown = cluster
            .falls
            .iter()
            .filter(|&(it, &at)| at + UNSEEN < now && !cluster.looks_up(it, now));
        let blamed = cluster.blamed.iter().filter(|place| !cluster.is_up(place, now));
        let down = shown.map(|(place, _)| place).chain(blamed).map(String::as_str);
        down.filter(|&it| it != new.place && cluster.wants(it) && self.concerns(new, it)).collect()
    }

    /// Disruptive work that still runs on other pods, though its task has given up on it.
    fn runaways<'a>(&'a self, new: &'a Effect) -> impl Iterator<Item = &'a Effect> {
        self.work().filter(move |e| {
            let runs = e.ends > self.now && e.host.is_some() && !e.overtaken && !e.is_skipped();
            runs && e.impact == Impact::Disrupts && e.place != new.place
        })
    }

    pub fn check_availability(&self, new: &Effect, run: &Run) {
        let (job, name) = (run.plan.job(new.job).unwrap().0, new.subject.as_str());
        let (on_pod, slot) = (job.scope == Scope::Pod, &run.slots[&new.position]);
        if new.evicts.is_some() {
            self.check_return(new);
        }
        let begun = new.step > 0 || new.rewinds > 0 || slot.prepared;
        let was_up = self.was_ready(name) && self.cluster.pods[name].labelled;
        if (job.repair || begun) && !was_up {
            return;
        }
        let rules = self.tasks[new.task].state.policy.as_ref();
        let Ok(rules) = rules else { return };
        let mut down = self.known_down(new);
        for (set, state) in self.cluster.sets.iter().filter(|(set, _)| self.concerns(new, set)) {
            let rolling = state.revised + UNSEEN < self.now && self.cluster.outdated(set).is_some();
            assert!(!rolling, "{name} was disrupted during a rollout of {set}");
        }
        if new.evicts.is_some()
            && self.cluster.ordered
            && self.cluster.kind(name) == Kind::StatefulSet
        {
            let lower = |pod: &&str| set_of(pod) == set_of(name) && ordinal(pod) < ordinal(name);
            // Two tasks that share the budget may each take a pod at the same moment.
            let is_rivals = |pod: &str| {
                self.beside(new)
                    .any(|e| e.task != new.task && e.place == pod && self.now <= e.started + UNSEEN)
            };
            let awaited =
                |pod: &&str| lower(pod) && !self.cluster.looks_up(pod, self.now) && !is_rivals(pod);
            assert!(!down.iter().any(awaited), "{name} cannot return while {down:?} are down");
        }
        // A pod that has begun was in everybody's count, and waits only for what has gone wrong.
        let is_fresh = !begun && !slot.doubt && slot.disruption.is_none();
        down.retain(|place| is_fresh || !self.is_under_way(place));
        // The test's own policy says whether there are shards, and the world which pod is in which.
        let label = self.shard_label(new.task, job);
        let is_near = |place: &&str| shard_of(label, place) == shard_of(label, name);
        if on_pod && rules.one_zone {
            assert!(
                down.iter().copied().filter(is_near).all(|pod| set_of(pod) == set_of(name)),
                "{name} beside {down:?}"
            );
        }
        if is_fresh {
            let prepared =
                self.prepared(new.task).into_iter().filter(|e| on_pod && e.subject != name);
            let beside = || self.beside(new).filter(|e| e.disruptive);
            assert!(beside().all(|e| e.subject != name), "two tasks disrupt {name}");
            let places =
                prepared.chain(beside()).chain(self.runaways(new)).map(|e| e.place.as_str());
            down.extend(places.filter(|place| self.concerns(new, place)));
        }
        let size = self.cluster.wanted().filter(|place| self.concerns(new, place)).count();
        let budget = rules.max_unavailable.of(size);
        assert!(
            down.iter().copied().filter(is_near).count() < budget,
            "{name} was disrupted while {down:?} were down"
        );
        if let Some(Kind::Deployment(most)) = new.evicts.as_ref().map(|_| self.cluster.kind(name)) {
            let own = down.iter().filter(|place| set_of(place) == set_of(name)).count();
            assert!(own < most.max(1), "{name} went against its strategy, beside {down:?}");
        }
    }

    pub fn shard_label<'a>(&'a self, task: usize, job: &JobPlan) -> Option<&'a str> {
        let own = self.commands[&job.command].job.shard_label.as_deref();
        own.or(self.tasks[task].shard_label.as_deref()).filter(|_| job.scope == Scope::Pod)
    }

    /// Whether a running task still has the pod in `place` in hand.
    fn is_under_way(&self, place: &str) -> bool {
        self.work().filter(|e| e.place == place && self.tasks[e.task].is_active()).any(|e| {
            let run = self.tasks[e.task].state.run().filter(|run| run.job() == e.job);
            run.is_some_and(|run| run.slots.contains_key(&e.position))
        })
    }

    fn was_ready(&self, pod: &str) -> bool {
        self.cluster.ready_since(pod).is_some_and(|since| since + UNSEEN < self.now)
    }

    /// Judges an eviction by the rules of the pod's workload.
    fn check_return(&self, new: &Effect) {
        let (name, kind) = (&new.subject, self.cluster.kind(&new.subject));
        let repelled =
            self.cluster.tainted.get(&new.place).is_some_and(|&at| at + UNSEEN < self.now);
        assert!(!repelled, "{name} was taken from a node that takes no new pod");
        assert_ne!(kind, Kind::Recreate, "{name} may overlap with its successor");
        let serves = self.was_ready(name) && self.cluster.serves(name, self.now);
        let too_early = kind == Kind::Deployment(0) && serves && !new.new_first;
        assert!(!too_early, "{name} went before its successor came");
    }

    pub fn check_restarted(&self, pod: &str) {
        assert!(self.cluster.is_available(pod, self.now), "{pod} counts as restarted while down");
    }

    /// Judges the removal of a retired pod: the one that is to stand for it has come to serve.
    pub fn check_relieved(&self, old: &Effect, call: &AttemptCall) {
        let Some(Successor::Replaced(new)) = &call.successor else { return };
        let pod = &self.cluster.pods[new];
        let has_started =
            pod.created + self.cluster.boot <= self.now || self.cluster.serves(new, self.now);
        assert!(has_started, "{} was removed before {new} served", old.subject);
    }
}

//! Puts a target's pods into the terms of the decision.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use kube::ResourceExt;
use kube_tasks_core::claim::{Claims, Left};
use kube_tasks_core::drain::{self, Out, RUN};
use kube_tasks_core::planner::left_until;

use super::budgets::{Layout, is_for_held_pods};
use super::roles::Survey;
use crate::Target;
use crate::drains::Roles;
use crate::runtime::nodes::Nodes;
use crate::task::driver::disruption_budgets::lists;
use crate::task::packed_pod::PackedPod;
use crate::task::target_snapshot::TargetSnapshot;

pub(super) struct Sources<'a, G> {
    pub snapshot: &'a TargetSnapshot<G>,
    /// All that the selector matches, since a budget knows no other test.
    pub selected: &'a [Arc<PackedPod>],
    pub claims: &'a Claims,
    /// The names of the owner's runs, by their UIDs.
    pub runs: &'a BTreeMap<String, String>,
    pub watched_since: Timestamp,
    pub nodes: &'a Nodes,
    pub survey: &'a Survey,
    pub layout: &'a Layout<'a>,
}

impl<G: Target> Sources<'_, G> {
    pub fn pods(&self, now: Timestamp) -> Vec<drain::Pod> {
        let (view, mut out) = (self.snapshot.view(), self.out(now));
        let strangers =
            self.selected.iter().filter(|pod| self.snapshot.member(pod.name()).is_none());
        let members = self.snapshot.members().map(|pod| (pod, true));
        let mut pods = Vec::new();
        for (pod, is_member) in members.chain(strangers.map(|pod| (&**pod, false))) {
            let uid = pod.uid().filter(|_| pod.metadata.deletion_timestamp.is_none());
            let is_free = self.layout.is_free(pod);
            let answer = uid.as_ref().and_then(|uid| self.survey.answers.get(uid));
            let (needs_hand_over, silence) = match self.layout.roles {
                Roles::Label(..) => (Some(!is_free), None),
                Roles::Asked(_) => {
                    (answer.and_then(|it| it.clone().ok()), answer.and_then(|it| it.clone().err()))
                }
            };
            // A drain leaves a daemon where it is.
            let is_daemon =
                view.family(pod.name()).is_some_and(|it| it.workload.id.kind == "DaemonSet");
            // No budget holds a pod that has ended.
            let node = pod.node.as_deref().filter(|_| !is_daemon && (is_member || !pod.ended));
            let draining = node.filter(|node| self.nodes.is_draining(node));
            pods.push(drain::Pod {
                name: pod.name_any(),
                uid,
                is_member,
                shard: self.layout.shard_of(pod),
                draining: draining.map(str::to_owned),
                is_ready: pod.health.ready_since.is_some(),
                is_available: view.by_name.get(pod.name()).is_some_and(|it| it.is_available(now)),
                needs_hand_over,
                silence,
                is_free,
                out: out.remove(pod.name()),
                is_entered_as_held: self.is_entered_as_held(pod.name()),
            });
        }
        // Work on the whole target, and pods whose successors have other names.
        pods.extend(out.into_iter().map(|(name, out)| drain::Pod {
            name: name.to_owned(),
            out: Some(out),
            ..Default::default()
        }));
        pods
    }

    /// When the next pod that was left out is back by itself.
    pub fn next_return(&self, now: Timestamp) -> Option<Timestamp> {
        self.left(now).filter_map(|(_, until)| until).min()
    }

    /// The record of a pod that is back stays in the claim until the next disruptive task.
    fn left(&self, now: Timestamp) -> impl Iterator<Item = (&Left, Option<Timestamp>)> {
        let (view, watched) = (self.snapshot.view(), self.watched_since);
        let all = self.claims.left().map(move |(_, left)| (left, left_until(left, &view, watched)));
        all.filter(move |(_, until)| until.is_none_or(|until| now < until))
    }

    fn is_entered_as_held(&self, pod: &str) -> bool {
        let mut listing = self.layout.own.iter().filter(|budget| lists(budget, pod)).peekable();
        listing.peek().is_some() && listing.all(|budget| is_for_held_pods(budget))
    }

    fn out(&self, now: Timestamp) -> BTreeMap<&str, Out> {
        let left = self.left(now).map(|(left, _)| (left.pod.as_str(), Out::Left(left.by.clone())));
        let taken = self.claims.entries().flat_map(|holder| {
            let by = format!("{} {}", holder.task.kind, holder.task.name);
            let out = match self.runs.get(&holder.task.uid) {
                Some(name) if name == RUN => Out::Drain(by),
                Some(_) => Out::Run(by),
                None => Out::Task(by),
            };
            holder.pods.iter().map(move |pod| (pod.as_str(), out.clone()))
        });
        left.chain(taken).collect()
    }
}

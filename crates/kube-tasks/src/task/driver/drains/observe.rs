//! Puts a target's pods into the terms of the decision.

use std::collections::BTreeMap;
use std::sync::Arc;

use kube::ResourceExt;
use kube_tasks_core::claim::Claims;
use kube_tasks_core::drain::{self, Out, RUN};

use super::budgets::Layout;
use super::roles::Survey;
use crate::Target;
use crate::drains::Roles;
use crate::runtime::clock::now;
use crate::runtime::nodes::Nodes;
use crate::task::packed_pod::PackedPod;
use crate::task::target_snapshot::TargetSnapshot;

pub(super) struct Sources<'a, G> {
    pub snapshot: &'a TargetSnapshot<G>,
    /// All that the selector matches, since a budget knows no other test.
    pub selected: &'a [Arc<PackedPod>],
    pub claims: &'a Claims,
    /// The names of the owner's runs, by their UIDs.
    pub runs: &'a BTreeMap<String, String>,
    pub nodes: &'a Nodes,
    pub survey: &'a Survey,
    pub layout: &'a Layout<'a>,
}

impl<G: Target> Sources<'_, G> {
    pub fn pods(&self) -> Vec<drain::Pod> {
        let (view, now, mut out) = (self.snapshot.view(), now(), self.out());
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
            let draining =
                pod.node.as_deref().filter(|node| !is_daemon && self.nodes.is_draining(node));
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

    fn out(&self) -> BTreeMap<&str, Out> {
        let left =
            self.claims.left().map(|(_, left)| (left.pod.as_str(), Out::Left(left.by.clone())));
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
